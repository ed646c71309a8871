"""Which types are taken for which, and the genes that would part them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.check_widgets import (
    add_genes,
    clickable_chart,
    current_verdict,
    results_table,
)
from panelsmith.app.widgets import action, chart, csv_button, lead, linked, percent_column, plain
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evaluation.pairs import separating_genes
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.verdict import CONFUSED_SHARE
from panelsmith.report import score_figures
from panelsmith.selection.alternatives import best_additions
from panelsmith.selection.panel import Panel

Pair = tuple[str, str]
GENES_DRAWN = 5


@dataclass
class OpenPair:
    pair: Pair | None = None


def confusions(work: Workspace) -> None:
    """The heat map and the open pair, which is at first the most confused one."""
    if (separation := current_verdict(work)) is None or (panel := work.panel) is None:
        return
    scores, opened = separation.evaluation.as_measured, work.view(OpenPair)
    confused, pair = separation.verdict.pairs, opened.pair
    if not pair or not set(pair) <= set(scores.types):
        first, second, *_ = next(iter(scores.pairs.to_numpy()), scores.types)
        pair = first, second
    pairs = counted(len(confused), "pair") if len(confused) else "no pair"
    lead(f"In {pairs} of types, {CONFUSED_SHARE:.0%} or more of one is taken for the other.")
    types, most = list(scores.types), score_figures.MAX_TYPES_WITH_NUMBERS
    help = f"Otherwise only the {most} most confused types are shown."
    if len(types) > most and not st.toggle(f"Show all {len(types)} types", help=help):
        types = score_figures.most_confused_types(scores, most)

    def open_cell(column: int, row: int) -> None:
        # A click on the diagonal opens the type with its closest rival.
        shares = scores.confusion.loc[types[row]].drop(types[row])
        opened.pair = types[row], shares.idxmax() if row == column else types[column]

    left, right = st.columns([4, 3]) if len(types) <= most else (st.container(), st.container())
    with left:
        clickable_chart(
            work,
            score_figures.confusion_heatmap(scores, types, pair),
            "confusion",
            "Percent of each row's unseen cells, from the panel's own counts alone. Off the "
            "diagonal they are mistakes. Click a square to open that pair.",
            open_cell,
        )
        csv_button(scores.confusion_table, "confusion", "Cell numbers as CSV", type="tertiary")
    genes = separating_genes(work.reference, panel.measured, pair)
    with right:
        _choose_pair(work, pair)
        st.markdown(plain(_mistakes(scores, pair)))
        chart(
            score_figures.pair_distributions(work.reference, genes["gene"][:GENES_DRAWN], pair),
            "pair",
            "The panel's best genes for this pair. The less the halves overlap, the better.",
        )
    left, right = st.columns(2)
    with left:
        _present_genes(genes, pair)
    with right:
        _additions(work, panel, pair)
    if len(confused):
        st.markdown("**Every confused pair**")
        help = "On unseen cells of this reference. An experiment confuses more."
        results_table(confused, "confused pairs", help, cells="Cells")


def _choose_pair(work: Workspace, pair: Pair) -> None:
    def first_is(name: str) -> None:
        work.view(OpenPair).pair = name, pair[0] if name == pair[1] else pair[1]

    def second_is(name: str) -> None:
        work.view(OpenPair).pair = pair[0], name

    types, (left, right) = work.reference.types, st.columns(2)
    left.selectbox(
        "Type", types, help="Any pair can be opened.", **linked(work, "first", pair[0], first_is)
    )
    right.selectbox(
        "Against",
        [name for name in types if name != pair[0]],
        help="The type to tell it from.",
        **linked(work, "second", pair[1], second_is),
    )


def _mistakes(scores: Scores, pair: Pair) -> str:
    sentences = []
    for true, called in (pair, pair[::-1]):
        share = scores.shares[scores.types.index(true), scores.types.index(called)]
        sentences.append(
            f"{true} is not scored ({scores.folds.unscored[true]})."
            if np.isnan(share)
            else f"{share:.0%} of {true} is taken for {called}."
        )
    return " ".join(sentences)


def _present_genes(genes: pd.DataFrame, pair: Pair) -> None:
    st.markdown("**The panel's genes for this pair**")
    results_table(
        genes,
        "genes of the pair",
        "Differences are in standard deviations. At 2, one gene alone sorts most of the cells.",
        height=215,
        effect=st.column_config.NumberColumn("Difference", format="%.2f"),
        detected_first=percent_column(f"Seen in {pair[0]}", "The share of its cells."),
        detected_second=percent_column(f"Seen in {pair[1]}"),
    )


def _additions(work: Workspace, panel: Panel, pair: Pair) -> None:
    st.markdown("**The best genes to add**")
    reference = work.reference
    found = in_background(
        work, "Trying other genes", (panel, pair), lambda _: best_additions(reference, panel, pair)
    )
    if found is None:
        return
    if found.empty:
        st.caption("No other gene that your settings allow differs between these two types.")
        return
    results_table(
        found,
        "genes to add",
        f"Each was tried on top of the panel, on which the two overlap by about "
        f"{found['confused_now'].iloc[0]:.1f}%. These are estimates, not tested scores.",
        height=215,
        confused=st.column_config.NumberColumn("Still confused if added", format="%.1f%%"),
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        gene = st.selectbox("Gene to add", found["gene"], help="One of those in the table.")
        st.button(
            "Add to the panel",
            help="The panel grows by this one gene, and all of its others stay.",
            on_click=action(work, add_genes, work, [gene]),
        )
