"""The verdict, the waterfall and the sensitivity checks, for an estimated or a typed q-table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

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
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.qtable import plausible_totals, tornado, without_each_gene
from panelsmith.evidence.what_if import alternative_tables, simpler_rules
from panelsmith.reference.labels import label_columns
from panelsmith.report.evidence_figures import sums_figure, tornado_figure, totals_figure
from panelsmith.report.waterfall import MOST_BARS, waterfall_figure

SIGNED = st.column_config.NumberColumn(format="%+.2f")
REFUSED = "refused entry"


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
