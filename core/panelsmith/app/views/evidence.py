"""What the pages of a cell, a typed table and a run share: models, controls and the verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from panelsmith.evidence.detection import open_query
from panelsmith.evidence.fit import find_suspects, marker_columns
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.model import DetectionModel, annotate_chosen, fit_model, markers
from panelsmith.evidence.qtable import plausible_totals, tornado, without_each_gene
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.evidence.what_if import alternative_tables, simpler_rules
from panelsmith.genes.lists import parse_gene_list
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress, part
from panelsmith.reference.labels import label_columns
from panelsmith.report.evidence_figures import sums_figure, tornado_figure, totals_figure
from panelsmith.report.waterfall import MOST_BARS, waterfall_figure

SIGNED = st.column_config.NumberColumn(format="%+.2f")
REFUSED = "refused entry"
SECOND_SOURCE = "second source"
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


def answer(weighing: Weighing) -> None:
    """The verdict, and the waterfall with what it means."""
    with st.container(gap="xxsmall"):
        lead(weighing.verdict.sentence)
        notes(weighing.verdict.doubts)
    many = weighing.table.counted.sum() > MOST_BARS
    every_gene = many and st.toggle(
        "A bar for every gene", help="Otherwise the weakest genes share one bar for each side."
    )
    figure = waterfall_figure(weighing, every_gene=every_gene)
    chart(figure, "waterfall", f"{weighing.meaning} {weighing.calibration_sentence}")


def details(work: Workspace, weighing: Weighing) -> None:
    """The notes on depth and correlated markers, and the prior."""
    told, asked = st.columns([4, 1])
    with told:
        notes(weighing.notes)
        if weighing.prior_sentence:
            st.markdown(f"**{plain(weighing.prior_sentence)}**")
    number_box(
        work,
        "Prior for A, in %",
        "inspector.prior",
        where=asked,
        scale=100,
        min_value=0.01,
        max_value=99.99,
        step=5.0,
        format="%g",
        placeholder="optional",
        help="Among cells like this that are A or B, how many are A? It turns the ratio into a "
        "probability, and does not change the verdict.",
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
            "The plain sum as one q moves through its interval or range, widest swings first. The "
            "dotted line is the sum now; the grey band is undecided.",
        )
    with right:
        chart(
            totals_figure(weighing, totals),
            "plausible totals",
            "The plain sum when every q is drawn at random from its interval or range.",
        )
    without = without_each_gene(q_table).drop(columns="flips")
    factor = weighing.factor or 1
    without["call"] = [call_of(factor * total, q_table.names) for total in without["total_without"]]
    table(
        without.set_axis(["Gene", "Adds", "Sum without it", "Call without it"], axis="columns"),
        "sum without each gene",
        "What is left when one gene is ignored. The gene that the verdict needs most is first.",
        column_config={"Adds": SIGNED, "Sum without it": SIGNED},
        height=250,
    )


def alternatives_tab(work: Workspace, weighing: Weighing) -> None:
    """Other q-tables side by side, and the verdicts of two simpler rules."""
    settings, column = work.study.inspector, None
    left, right = st.columns(2)
    label = "Lower detection: the share of molecules seen"
    slider(work, label, "inspector.efficiency", where=left, min_value=0.05, step=0.05)
    if isinstance(weighing, Inspection) and (columns := _group_columns(work)):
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
        chart(figure, "alternative sums", "The plain sum of this cell under each q-table.")
    with right:
        table(
            totals.set_axis(["Table", "Plain sum", "Call"], axis="columns"),
            "alternative calls",
            "The call is between the two candidates only.",
            column_config={"Plain sum": SIGNED},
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


def _group_columns(work: Workspace) -> list[str]:
    """The annotations that could name donors or conditions, the likeliest first."""
    if "group columns" not in work.scratch:
        work.scratch["group columns"] = label_columns(work.reference.source.obs)[::-1]
    return [name for name in work.scratch["group columns"] if name != work.reference.reading.label]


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


def current_annotation(work: Workspace, source: Dataset) -> Annotation | None:
    """The annotation of the second file, or None while the page shows progress."""
    reference, settings = work.reference, work.study.inspector
    options = settings.second_file
    panel = panel_markers(work) if options.markers == "panel" else []
    if panel is None:
        return None

    def annotate(progress: Progress) -> Annotation:
        genes = panel if options.markers == "panel" else None
        return annotate_chosen(reference, genes, open_query(source, reference), settings, progress)

    key = (source, panel, options, _detection_key(settings))
    return in_background(work, "Annotating cells", key, annotate)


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
    if not (settings.file and settings.second_file.markers == "shared"):
        genes_box(
            work,
            "Add genes to the panel's",
            "inspector.added",
            placeholder="Symbols or Ensembl ids, separated by commas",
            help="Any gene of the reference. They count here and on the Annotate page; the panel "
            "itself does not change.",
        )
    detection_options(work)


def detection_options(work: Workspace) -> None:
    """The threshold and depth."""
    threshold = work.study.inspector.threshold
    rule = threshold if isinstance(threshold, str) else "value"

    def choose(chosen: str) -> None:
        work.set("inspector.threshold", 0.0 if chosen == "value" else chosen)

    with st.expander("Detection threshold and depth"):
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        left.selectbox(
            "What counts as detected",
            list(RULES),
            format_func=RULES.__getitem__,
            help="Automatic: any RNA above zero, but for a gene with a background in most cells, a "
            "count above that; protein is split into a low and a high group. The column 'Above' of "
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
            "Take depth into account",
            help="A miss in a shallow cell says less. Left-out cells decide how much less.",
            **bound(work, "inspector.use_depth"),
        )
