"""What an inspected cell and a typed table share: the verdict, its waterfall and its checks."""

from __future__ import annotations

from collections.abc import Sequence

import streamlit as st

from panelsmith.app import widgets
from panelsmith.app.widgets import chart, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.qtable import plausible_totals, tornado, without_each_gene
from panelsmith.evidence.what_if import alternative_tables, simpler_rules
from panelsmith.io.dataset import Dataset
from panelsmith.reference.labels import label_columns
from panelsmith.report.evidence_figures import sums_figure, tornado_figure, totals_figure
from panelsmith.report.waterfall import waterfall_figure, waterfall_steps

SIGNED = st.column_config.NumberColumn(format="%+.2f")


def answer(weighing: Weighing, remarks: Sequence[str] = ()) -> None:
    """The verdict, and the waterfall with what it means."""
    with st.container(gap="xxsmall"):
        widgets.lead(weighing.verdict.sentence)
        notes(weighing.verdict.doubts)
    with st.container():
        if remarks:
            st.info("  \n".join(map(plain, remarks)))
    picture = st.container()
    with st.container(horizontal=True):
        formula = st.toggle("Show the formula", help="The sum, with this cell's own numbers.")
        every_gene = "pooled" in waterfall_steps(weighing.table)["kind"].values and st.toggle(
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
    """The notes on the table, and the prior."""
    told, asked = st.columns([4, 1])
    with told:
        notes(weighing.notes)
        if weighing.prior_sentence:
            st.markdown(f"**{plain(weighing.prior_sentence)}**")
    widgets.number_box(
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
        help="The prior: the first type's share of the cells of both types. It turns the evidence "
        "into a probability, and does not change the verdict.",
    )


def sensitivity_tab(work: Workspace, weighing: Weighing) -> None:
    """The tornado, the spread over plausible tables, and the sum without each gene."""
    q_table = weighing.table
    totals = plausible_totals(q_table)
    st.markdown(plain(" ".join(weighing.sensitivity(totals))))
    left, right = st.columns(2, vertical_alignment="center")
    label = "Range of a typed or edited q, ±"
    widgets.slider(work, label, "inspector.spread", where=left, max_value=0.5, step=0.01)
    if isinstance(weighing, Inspection):
        right.checkbox(
            "Use this range for every q",
            help="In place of the 95% intervals, which allow only for the sampling of cells.",
            **widgets.bound(work, "inspector.use_ranges"),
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
    without["call"] = without["total_without"].map(weighing.call_at)
    table(
        without.set_axis(["Gene", "Adds", "Evidence without it", "Favours"], axis="columns"),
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
    widgets.slider(work, label, "inspector.efficiency", where=left, min_value=0.05, step=0.05)
    source = weighing.subject.detections.source if isinstance(weighing, Inspection) else None
    if source and (columns := work.cached(_group_columns, source, work.reference.reading.label)):
        column = settings.group_column if settings.group_column in columns else None
        right.selectbox(
            "A table for each donor or condition in",
            columns,
            index=None,
            placeholder="Choose a column",
            help="Estimates q from each group's cells alone.",
            **widgets.linked(
                work, "group column", column, lambda c: work.set("inspector.group_column", c)
            ),
        )
    others = alternative_tables(weighing, efficiency=settings.efficiency, group_column=column)
    totals = others.totals()
    left, right = st.columns([3, 2])
    with left:
        figure = sums_figure(weighing, totals.set_index("table")["log_lr"])
        chart(figure, "alternative sums", "The evidence of this cell under each q-table.")
    with right:
        table(
            totals.set_axis(["Table", "Evidence", "Favours"], axis="columns"),
            "alternative calls",
            "Between the two candidates only.",
            column_config={"Evidence": SIGNED},
        )
    notes(others.notes)
    table(
        others.side_by_side().round(3),
        "alternative tables",
        "Both q-values, and what the gene adds, under each table.",
        column_config={"gene": st.column_config.TextColumn("Gene", width=110, pinned=True)},
        height=250,
    )
    st.subheader("What simpler rules would say", anchor=False)
    table(
        simpler_rules(weighing).rename(columns=str.capitalize),
        "simpler rules",
        "Counting positive markers ignores what is missing, and how rare each marker is. The veto "
        "rejects a type for one detected marker that at most 10% of its cells show.",
    )


def _group_columns(source: Dataset, label: str | None) -> list[str]:
    """The annotations that could name donors or conditions, the likeliest first."""
    return [name for name in label_columns(source.obs)[::-1] if name != label]
