"""What the pages of a cell, a typed table and a run share: models, controls and the verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.widgets import (
    bound,
    chart,
    lead,
    linked,
    notes,
    number_box,
    plain,
    slider,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError
from panelsmith.evidence.decision import Weighing, call_of
from panelsmith.evidence.fit import find_suspects, marker_columns
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.model import DetectionModel, annotate_chosen, fit_model, markers
from panelsmith.evidence.qtable import plausible_totals, tornado, without_each_gene
from panelsmith.evidence.query import open_query
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.settings import MOST_MARKERS, InspectorSettings
from panelsmith.evidence.what_if import alternative_tables, simpler_rules
from panelsmith.genes.lists import parse_gene_list
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress, part
from panelsmith.reference.labels import label_columns
from panelsmith.report.evidence_figures import sums_figure, tornado_figure, totals_figure
from panelsmith.report.waterfall import MOST_BARS, waterfall_figure

SIGNED = st.column_config.NumberColumn(format="%+.2f")
REFUSED = "refused entry"
RUN_SOURCE, RUN_PANEL, NAMING = "run source", "run panel", "Naming the cells"
RULES = {"auto": "Automatic", "value": "Above one value", "split": "Split each gene in two"}


def share_column(label: str, help: str) -> Any:
    """A column of probabilities. It is text, because a number column turns a typed 80 into 1."""
    advice = f"{help} From 0 to 1, as 0.8, 0,8 or 80%."
    return st.column_config.TextColumn(label, help=advice, alignment="right")


def editor(frame: pd.DataFrame, store: Callable[[], None], **options: Any) -> None:
    """A table to edit. Why an entry was refused is said right under it, where the user looks."""

    def changed() -> None:
        try:
            store()
        except PanelsmithError as error:
            st.session_state[REFUSED] = f"Not changed. {error}"

    st.data_editor(frame, on_change=changed, hide_index=True, row_height=30, **options)
    with st.container():
        if refusal := st.session_state.pop(REFUSED, None):
            st.error(plain(refusal))


@contextmanager
def tabs(names: Sequence[str], key: str) -> Iterator[int]:
    """Tabs of which only the open one is drawn: the block, which is given its position."""
    made = st.tabs(names, key=key, on_change="rerun")
    position = next((k for k, tab in enumerate(made) if tab.open), 0)
    with made[position]:
        yield position


def answer(weighing: Weighing, remarks: Sequence[str] = ()) -> None:
    """The verdict, and the waterfall with what it means."""
    with st.container(gap="xxsmall"):
        lead(weighing.verdict.sentence)
        notes(weighing.verdict.doubts)
    with st.container():
        if remarks:
            st.info("  \n".join(map(plain, remarks)))
    picture = st.container()
    with st.container(horizontal=True):
        formula = st.toggle("Show the formula", help="The sum, with this cell's own numbers.")
        every_gene = weighing.table.counted.sum() > MOST_BARS and st.toggle(
            "A bar for every gene", help="Otherwise the weakest genes share one bar for each side."
        )
    with picture:
        figure = waterfall_figure(weighing, every_gene=every_gene)
        chart(figure, "waterfall", f"{weighing.meaning} {weighing.calibration_sentence}")
    with st.container():
        if formula:
            lines = weighing.formula
            st.code("\n".join(lines), language=None, height=300 if len(lines) > 12 else "content")


def details(work: Workspace, weighing: Weighing) -> None:
    """The notes on depth and correlated markers, and the prior."""
    told, asked = st.columns([4, 1])
    with told:
        notes(weighing.notes)
        if weighing.prior_sentence:
            st.markdown(f"**{plain(weighing.prior_sentence)}**")
    number_box(
        work,
        f"Expected share of {plain(weighing.table.a[:40])}, %",
        "inspector.prior",
        where=asked,
        scale=100,
        min_value=0.01,
        max_value=99.99,
        step=5.0,
        format="%g",
        placeholder="optional",
        help="The prior: of cells like this that are one of the two types, how many are the first? "
        "It turns the evidence into a chance, and does not change the verdict.",
    )


def sensitivity_tab(work: Workspace, weighing: Weighing) -> None:
    """The tornado, the spread over plausible tables, and the sum without each gene."""
    q_table = weighing.table
    totals = plausible_totals(q_table)
    st.markdown(plain(" ".join(weighing.sensitivity(totals))))
    left, right = st.columns(2, vertical_alignment="center")
    label = "Range of a typed or edited q, ±"
    slider(work, label, "inspector.spread", where=left, max_value=0.5, step=0.01)
    if isinstance(weighing, Inspection):
        right.checkbox(
            "Use this range for every q",
            help="In place of the 95% intervals, which cover only the chance of which cells were "
            "sampled, and not another assay or tissue.",
            **bound(work, "inspector.use_ranges"),
        )
    left, right = st.columns(2)
    with left:
        chart(
            tornado_figure(weighing, tornado(q_table)),
            "tornado",
            "The evidence as one q moves through its interval or range, widest swings first. The "
            "dotted line is the sum now; the grey band is undecided.",
        )
    with right:
        chart(
            totals_figure(weighing, totals),
            "plausible totals",
            "The evidence when every q is drawn at random from its interval or range.",
        )
    without = without_each_gene(q_table).drop(columns="flips")
    factor = weighing.factor or 1
    without["call"] = [call_of(factor * total, q_table.names) for total in without["total_without"]]
    table(
        without.set_axis(
            ["Gene", "Adds", "Evidence without it", "Call without it"], axis="columns"
        ),
        "sum without each gene",
        "What is left when one gene is ignored. The gene that the verdict needs most is first.",
        column_config={"Adds": SIGNED, "Evidence without it": SIGNED},
        height=250,
    )


def alternatives_tab(work: Workspace, weighing: Weighing) -> None:
    """Other q-tables side by side, and the verdicts of two simpler rules."""
    settings, column = work.study.inspector, None
    left, right = st.columns(2)
    label = "Lower detection: the share of molecules seen"
    slider(work, label, "inspector.efficiency", where=left, min_value=0.05, step=0.05)
    if isinstance(weighing, Inspection) and (columns := _group_columns(work, weighing)):
        column = settings.group_column if settings.group_column in columns else None
        right.selectbox(
            "A table for each donor or condition in",
            columns,
            index=None,
            placeholder="Choose a column",
            help="Estimates q from each group's cells alone.",
            **linked(work, "group column", column, lambda c: work.set("inspector.group_column", c)),
        )
    others = alternative_tables(weighing, efficiency=settings.efficiency, group_column=column)
    totals = others.totals()
    left, right = st.columns([3, 2])
    with left:
        figure = sums_figure(weighing, list(totals["table"]), list(totals["log_lr"]))
        chart(figure, "alternative sums", "The evidence of this cell under each q-table.")
    with right:
        table(
            totals.set_axis(["Table", "Evidence", "Call"], axis="columns"),
            "alternative calls",
            "The call is between the two candidates only.",
            column_config={"Evidence": SIGNED},
        )
    notes(others.notes)
    beside = others.side_by_side()
    numbers = st.column_config.NumberColumn(format="%.3f")
    table(
        beside,
        "alternative tables",
        "Both q-values, and what the gene adds, under each table.",
        column_config={
            "gene": st.column_config.TextColumn("Gene", width=110, pinned=True),
            **{name: SIGNED if "adds" in name[-4:] else numbers for name in beside.columns[1:]},
        },
        height=250,
    )
    st.subheader("What simpler rules would say", anchor=False)
    table(
        simpler_rules(weighing).rename(columns=str.capitalize),
        "simpler rules",
        "Counting positive markers ignores what is missing, and how rare each marker is. The veto "
        "rejects a type for one detected marker that at most 10% of its cells show.",
    )


def _group_columns(work: Workspace, inspection: Inspection) -> list[str]:
    """The annotations that could name donors or conditions, the likeliest first."""
    source = inspection.subject.model.source
    if work.scratch.get("group columns", (None,))[0] is not source:
        work.scratch["group columns"] = source, label_columns(source.obs)[::-1]
    return [
        name for name in work.scratch["group columns"][1] if name != work.reference.reading.label
    ]


def _detection_key(settings: InspectorSettings) -> object:
    return settings.threshold, dict(settings.thresholds), settings.use_depth


def panel_markers(work: Workspace) -> list[str] | None:
    """The current panel and the genes added to it, once the panel is chosen."""
    panel = panel_if_ready(work)
    return markers(work.reference, panel.measured, work.study.inspector) if panel else None


def current_model(work: Workspace) -> tuple[DetectionModel, pd.DataFrame] | None:
    """The reference's model and its ranked cells, or None while the page shows progress."""
    reference, settings, genes = work.reference, work.study.inspector, panel_markers(work)
    if genes is None:
        return None

    def fit(progress: Progress) -> tuple[DetectionModel, pd.DataFrame]:
        model = fit_model(reference, genes, settings, part(progress, 0, 0.7))
        return model, find_suspects(model, part(progress, 0.7, 1))

    return in_background(work, "Estimating q", (genes, _detection_key(settings)), fit)


def run_key(work: Workspace, source: Dataset | None) -> tuple[object, object]:
    """What a run's calls depend on, besides the reference and the panel."""
    run = work.study.inspector.second_file
    return source, (run.markers, run.left_out, run.fit_efficiency)


def current_run(work: Workspace, source: Dataset) -> Annotation | None:
    """The run with its calls and probes, or None while the page shows progress.

    Once version 2 is the panel, the run is still read by the genes of version 1.
    """
    reference, settings = work.reference, work.study.inspector
    of, panel = work.scratch.get(RUN_PANEL, (None, None))
    # An unsaved panel may lie inside a larger targeted run by chance.
    targeted = all(layer.matrix.shape[1] <= MOST_MARKERS for layer in source.layers.values())
    which, shared = settings.second_file.markers, replace(settings.second_file, markers="shared")
    if which == "shared" or (which == "auto" and targeted and not work.study.genes):
        panel = panel if which == "auto" and of is source else []
    elif of is not source or not panel:
        panel = panel_markers(work)
    if panel is None:
        return None

    def annotate(progress: Progress) -> Annotation:
        query = open_query(source, reference)
        chosen = settings if panel else replace(settings, second_file=shared)
        run = annotate_chosen(reference, panel, query, chosen, part(progress, 0, 0.85))
        progress(0.85, "Judging the probes")
        _ = run.probes, run.sections
        return run

    return in_background(work, NAMING, (*run_key(work, source), panel), annotate)


def inspected_run(work: Workspace, source: Dataset) -> Annotation | None:
    """The run with the q-values for the inspector."""
    run, settings = current_run(work, source), work.study.inspector
    if run is None:
        return None

    def fit(_: Progress) -> Annotation:
        detecting = run.detecting(settings)
        detecting.subject(detecting.cell_id(0))  # It fits what later cells need.
        return detecting

    return in_background(work, "Learning q from the run", (run, _detection_key(settings)), fit)


def genes_box(work: Workspace, label: str, path: str, *, placeholder: str, help: str) -> None:
    """A line of genes of the reference, tied to the choice at `path`."""

    refused = f"{path} refused"

    def store(text: str) -> None:
        st.session_state[refused] = text  # So that one misspelt gene does not cost the whole line.
        entries = parse_gene_list(text)
        names = work.reference.genes.names
        work.set(path, tuple(names[marker_columns(work.reference, entries)]) if entries else ())
        del st.session_state[refused]

    shown = st.session_state.pop(refused, ", ".join(work.get(path)))
    st.text_input(label, placeholder=placeholder, help=help, **linked(work, path, shown, store))


def marker_controls(work: Workspace) -> None:
    """Genes beyond the panel, and the options for detection."""
    settings = work.study.inspector
    if not settings.file:
        genes_box(
            work,
            "Add genes to the panel's",
            "inspector.added",
            placeholder="Symbols or Ensembl ids, separated by commas",
            help="Any gene of the reference. They count here and in a run of this panel; the "
            "panel itself does not change.",
        )
    detection_options(work)


def detection_options(work: Workspace) -> None:
    """The threshold and depth."""
    threshold = work.study.inspector.threshold
    rule = threshold if isinstance(threshold, str) else "value"

    def choose(chosen: str) -> None:
        work.set("inspector.threshold", 0.0 if chosen == "value" else chosen)

    with st.expander("What counts as detected"):
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        left.selectbox(
            "Rule",
            list(RULES),
            format_func=RULES.__getitem__,
            help="Automatic: any RNA above zero, but for a gene with a background in most cells, a "
            "count above that; protein is split into a low and a high group. The "
            "column 'Detected above' of "
            "the inspector's q-table shows each gene's threshold, and can be edited.",
            **linked(work, "threshold rule", rule, choose),
        )
        if rule == "value":
            units = "In the units of the file. For counts, 1 means at least two molecules."
            path = "inspector.threshold"
            number_box(
                work, "Detected above", path, where=middle, step=1.0, format="%g", help=units
            )
        right.checkbox(
            "Allow for a cell's total counts",
            help="A missed gene says less in a cell with few counts.",
            **bound(work, "inspector.use_depth"),
        )
