"""The verdict of the Separation page: its scores, its confusions and its maps of the cells."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.scoring import F1_HELP, answer, clickable_chart, score_column
from panelsmith.app.widgets import action, chart, csv_button, linked, percent_column, plain, table
from panelsmith.app.workspace import Change, Workspace
from panelsmith.evaluation.embedding import embed
from panelsmith.evaluation.folds import first_of_each_type, shuffled
from panelsmith.evaluation.separation import ALL_GENES, Separation, judge_panel
from panelsmith.evaluation.stability import separating_genes
from panelsmith.progress import Progress
from panelsmith.reference.cells import Cells, cells_per_type
from panelsmith.report.score_figures import (
    MOST_WITH_NUMBERS,
    cell_maps,
    confusion_heatmap,
    most_confused_types,
    pair_distributions,
    score_bars,
)
from panelsmith.selection.alternatives import best_additions
from panelsmith.selection.panel import Panel

MAPPED_CELLS = 1_500
MERGES_OFFERED = 3
Pair = tuple[str, str]
GENES_DRAWN = 5


def current_separation(work: Workspace, panel: Panel) -> Separation | None:
    """The verdict on the current panel, or None while it is being reached."""
    reference, settings = work.reference, work.study.evaluation
    return in_background(
        work,
        "Testing on held-out cells",
        (panel.design, panel.measured, settings.split),
        lambda progress: judge_panel(reference, panel, settings, progress),
    )


def verdict(work: Workspace, separation: Separation) -> None:
    """The verdict in words, and an offer to merge what cannot be told apart."""

    answer(separation.sentences)
    if separation.evaluation.optimistic:
        st.warning(plain(separation.notes[0]), icon=":material/warning:")
    offers = separation.verdict.inseparable[:MERGES_OFFERED] * (len(work.reference.types) > 2)
    with st.container(horizontal=True):
        for pair in offers:
            st.button(
                plain(f"Merge {pair[0]} with {pair[1]}"),
                key=f"merge {pair}",
                icon=":material/merge:",
                help="Treat the two as one type, so that no genes are spent on parting them.",
                on_click=action(work, _merge, work, pair),
            )


def _merge(work: Workspace, pair: Pair) -> None:
    genes = work.panel.genes if work.panel else ()
    change = Change(f"Merged {pair[0]} with {pair[1]}.", work.reference, work.study, genes)
    work.merge_types(list(pair))
    work.last_change = change


def scores(separation: Separation) -> None:
    """The panel beside its baselines, and type by type."""
    chart(
        score_bars(separation),
        "scores",
        "Whiskers show the spread over the folds. As measured uses the panel's own counts alone, "
        "as a real assay must. The exact list has already seen the held-out cells.",
    )
    table(
        separation.per_type.reset_index(),
        "scores by type",
        F1_HELP,
        placeholder="",
        column_config={
            "type": "Type",
            "cells": "Cells scored",
            "recall": score_column("Recall", "The share of the type's cells that is found."),
            "precision": score_column("Precision", "The share of the calls that is right."),
            "f1": score_column("F1"),
            "f1_as_measured": score_column("F1 as measured", "From the panel's own counts alone."),
            "f1_all_genes": score_column("F1 with all genes"),
            "finding": "Finding",
        },
    )


def maps(work: Workspace, panel: Panel) -> None:
    """The cells as the panel sees them, beside the same cells by all genes."""
    reference, seed = work.reference, work.study.evaluation.seed

    def whole_map(progress: Progress) -> tuple[Cells, np.ndarray]:
        progress(0.3, "by all genes")
        cap = cells_per_type(np.bincount(reference.sample.codes), MAPPED_CELLS)
        order = shuffled(reference, np.random.default_rng(seed))
        cells = reference.sample.take(first_of_each_type(reference, order, cap))
        return cells, embed(cells, None, seed=seed)

    def panel_map(progress: Progress) -> np.ndarray:
        progress(0.6, "by the panel's genes")
        return embed(cells, reference.genes.positions(panel.measured), seed=seed)

    if (whole := in_background(work, "Mapping the cells", seed, whole_map)) is None:
        return
    cells, by_all = whole
    by_panel = in_background(work, "Mapping the cells again", (seed, panel.measured), panel_map)
    if by_panel is not None:
        chart(
            cell_maps(reference, cells, {"The panel's genes": by_panel, "All genes": by_all}),
            "cell maps",
            f"t-SNE of {len(cells):,} cells, up to {np.bincount(cells.codes).max():,} of each "
            "type. Types that mix on the left but not on the right need more genes. Distances "
            "between islands mean little.",
        )


def confusions(work: Workspace, panel: Panel, separation: Separation) -> None:
    """The heat map and the open pair, which is at first the most confused one."""
    scores = separation.evaluation.logistic
    pair = work.scratch.get("open pair")
    if not pair or not set(pair) <= set(scores.types):
        pair = tuple(scores.pairs.iloc[0][["type", "taken_for"]])
    types = list(scores.types)
    if len(types) > MOST_WITH_NUMBERS and not st.toggle(
        f"Show all {len(types)} types", help=f"Otherwise the {MOST_WITH_NUMBERS} most confused."
    ):
        types = most_confused_types(scores, MOST_WITH_NUMBERS)

    def open_cell(column: int, row: int) -> None:
        # A click on the diagonal opens the type with its closest rival.
        shares = scores.confusion.loc[types[row]].drop(types[row])
        work.scratch["open pair"] = types[row], shares.idxmax() if row == column else types[column]

    side_by_side = len(types) <= MOST_WITH_NUMBERS
    left, right = st.columns([4, 3]) if side_by_side else (st.container(), st.container())
    with left:
        clickable_chart(
            work,
            confusion_heatmap(scores, types, pair),
            "confusion",
            "Percent of each row's held-out cells. Off the diagonal they are mistakes. Click a "
            "square to open that pair.",
            open_cell,
        )
        csv_button(scores.confusion_table, "confusion", "Cell numbers as CSV", type="tertiary")
    genes = separating_genes(work.reference, panel.measured, pair)
    with right:
        _choose_pair(work, pair)
        st.markdown(plain(_mistakes(separation, pair)))
        chart(
            pair_distributions(work.reference, list(genes["gene"][:GENES_DRAWN]), pair),
            "pair",
            "The panel's best genes for this pair. The less the halves overlap, the better.",
        )
    left, right = st.columns(2)
    with left:
        _present_genes(genes)
    with right:
        _additions(work, panel, pair)
    if len(separation.verdict.pairs):
        _confused_pairs(separation.verdict.pairs)


def _choose_pair(work: Workspace, pair: Pair) -> None:
    def first_is(name: str) -> None:
        work.scratch["open pair"] = name, pair[0] if name == pair[1] else pair[1]

    def second_is(name: str) -> None:
        work.scratch["open pair"] = pair[0], name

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


def _mistakes(separation: Separation, pair: Pair) -> str:
    panel, whole, sentences = separation.evaluation.logistic, separation.logistic[ALL_GENES], []
    for true, called in (pair, pair[::-1]):
        place = panel.types.index(true), panel.types.index(called)
        sentences.append(
            f"{true} is not scored ({separation.unscored[true]})."
            if np.isnan(panel.shares[place])
            else f"{panel.shares[place]:.0%} of {true} is taken for {called} "
            f"({whole.shares[place]:.0%} with all genes)."
        )
    return " ".join(sentences)


def _present_genes(genes: pd.DataFrame) -> None:
    st.markdown("**The panel's genes for this pair**")
    table(
        genes,
        "genes of the pair",
        "The gap between the two means, in standard deviations. From 2, one gene goes a long way.",
        height=215,
        column_config={
            "gene": "Gene",
            "higher_in": st.column_config.TextColumn("Higher in", width=130),
            "effect": st.column_config.NumberColumn("Gap", format="%.2f"),
            "detected_first": percent_column("Seen in first", "The share of its cells with it."),
            "detected_second": percent_column("In second"),
        },
    )


def _additions(work: Workspace, panel: Panel, pair: Pair) -> None:
    def add(gene: str) -> None:
        kept = (*panel.genes, gene)
        work.change(f"Added {gene}.", replace(panel.design, m=len(kept), keep=kept))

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
    table(
        found,
        "genes to add",
        f"Each was tried on top of the panel, on which the two overlap by about "
        f"{found['confused_now'].iloc[0]:.1f}%. These are estimates, not held-out scores.",
        height=215,
        column_order=["gene", "higher", "confused"],
        column_config={
            "gene": "Gene",
            "higher": st.column_config.TextColumn("Higher in", width="medium"),
            "confused": st.column_config.NumberColumn("Overlap with it", format="%.1f%%"),
        },
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        gene = st.selectbox("Gene to add", found["gene"], help="One of those in the table.")
        st.button(
            "Add to the panel",
            help="The panel grows by this one gene, and all of its others stay.",
            on_click=action(work, add, gene),
        )


def _confused_pairs(pairs: pd.DataFrame) -> None:
    st.markdown("**Every confused pair**")
    table(
        pairs,
        "confused pairs",
        "Pairs in which a tenth or more of one type is taken for the other.",
        column_config={
            "type": "Type",
            "taken_for": "Taken for",
            "share": percent_column("Share of its cells"),
            "cells": "Cells",
            "all_genes": percent_column("With all genes"),
            "finding": "Finding",
        },
    )
