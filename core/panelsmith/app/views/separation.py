"""The verdict of the Separation page: its scores, its confusions and its maps of the cells."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.scoring import (
    SCORE_HELP,
    clickable_chart,
    points,
    score_column,
    warn_if_optimistic,
)
from panelsmith.app.widgets import (
    action,
    chart,
    csv_button,
    lead,
    linked,
    percent_column,
    plain,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.evaluation.embedding import embed
from panelsmith.evaluation.folds import MANY_TYPES, first_of_each_type, shuffled
from panelsmith.evaluation.pairs import separating_genes
from panelsmith.evaluation.separation import ALL_GENES, Separation, first_look, judge_panel
from panelsmith.evaluation.variation import variation_kept, variation_sentence
from panelsmith.progress import Progress
from panelsmith.reference.cells import Cells, cells_per_type
from panelsmith.report.score_figures import (
    MOST_WITH_NUMBERS,
    cell_maps,
    confusion_heatmap,
    expected_ranges,
    most_confused_types,
    pair_distributions,
    score_bars,
    variation_bars,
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
    key, early = (panel.design, panel.measured, settings.split), None
    if len(reference.types) > MANY_TYPES:
        early = in_background(
            work, "A first look", key, partial(first_look, reference, panel, settings)
        )
        if early is None and not work.jobs["A first look"].failed:
            return None
    separation = in_background(
        work, "Testing the panel", key, partial(judge_panel, reference, panel, settings)
    )
    if early and separation is None:
        lead(f"A first estimate, while the full test runs. {early.headline}")
    return separation


def verdict(work: Workspace, separation: Separation) -> list[str]:
    """The verdict, and an offer to merge what cannot be told apart. Returns the notes left."""

    headline, *details = separation.sentences
    lead(headline)
    words, picture = st.columns([4, 3])
    with words:
        points(details)
    with picture:
        chart(expected_ranges(separation), "expected score", SCORE_HELP)
    caveats = warn_if_optimistic(separation.notes)
    offers = separation.verdict.inseparable[:MERGES_OFFERED] * (len(work.reference.types) > 2)
    with st.container(horizontal=True):
        for pair in offers:
            st.button(
                plain(f"Merge {pair[0]} with {pair[1]}"),
                key=f"merge {pair}",
                icon=":material/merge:",
                help="Treat the two as one type, so that no genes are spent on parting them.",
                on_click=action(work, work.merge_types, list(pair)),
            )
    return caveats


def scores(separation: Separation) -> None:
    """The panel beside its baselines, and type by type."""
    chart(
        score_bars(separation),
        "scores",
        "Whiskers show how the rounds of testing differ. A real assay has the panel's own signal "
        "alone. The exact list was chosen with the tested cells in view.",
    )
    table(
        separation.per_type.reset_index(),
        "scores by type",
        SCORE_HELP,
        placeholder="",
        column_order=["type", "f1_expected", *separation.per_type.columns.drop("f1_expected")],
        column_config={
            "type": "Type",
            "f1_expected": score_column(
                "Expected",
                "In FISH if that is your assay, or else in another study.",
            ),
            "cells": "Cells tested",
            "recall": percent_column(
                "Found", "The share of the type's cells that is found (recall)."
            ),
            "precision": percent_column(
                "Calls right", "The share of its calls that is right (precision)."
            ),
            "f1": score_column("Best case"),
            "f1_as_measured": score_column(
                "Own signal alone", "From the panel's own counts alone."
            ),
            "f1_all_genes": score_column("All genes"),
            "finding": "In the best case",
        },
    )
    expectation = separation.expectation
    for title, groups in (
        ("File", expectation.by_file),
        (expectation.unit.capitalize(), expectation.by_donor),
    ):
        if len(groups):
            table(
                groups,
                f"scores by {title.lower()}",
                f"The worst {title.lower()} first, from the panel's own signal alone. "
                "One with too few cells has no score.",
                height=320,
                placeholder="",
                column_config={
                    "name": title,
                    "cells": "Cells tested",
                    "macro_f1": score_column("Score"),
                    "weakest_type": "Weakest type",
                    "weakest_f1": score_column("Its score"),
                },
            )


def what_is_kept(work: Workspace, panel: Panel) -> None:
    """The variation within types that the panel recovers, beside two maps of the cells."""
    reference, settings, headline = work.reference, work.study.evaluation, st.empty()
    bars, pictures = st.columns([1, 2])
    with bars:
        key = panel.design, panel.measured, settings.split
        compute = partial(variation_kept, reference, panel, settings)
        if (kept := in_background(work, "Measuring the variation", key, compute)) is not None:
            with headline:
                lead(variation_sentence(kept))
            chart(
                variation_bars(reference, kept),
                "variation kept",
                "How well the panel predicts the main ways in which cells of one type differ, "
                "donor, batch and depth aside. A type whose cells hardly differ is low too.",
            )
    with pictures:
        _maps(work, panel)
    st.page_link(
        "pages/cells_of_interest.py", label="Give more of the panel to variation within types"
    )


def _maps(work: Workspace, panel: Panel) -> None:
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
            f"A map (t-SNE) of {len(cells):,} cells, up to {np.bincount(cells.codes).max():,} of "
            "each type. Types that mix on the left but not on the right need more genes. Distances "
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
            "Percent of each row's tested cells. Off the diagonal they are mistakes. Click a "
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
        _present_genes(genes, pair)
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


def _present_genes(genes: pd.DataFrame, pair: Pair) -> None:
    st.markdown("**The panel's genes for this pair**")
    table(
        genes,
        "genes of the pair",
        "The difference between the two types, against the spread within them. From 2, "
        "one gene goes a long way.",
        height=215,
        column_config={
            "gene": "Gene",
            "higher_in": st.column_config.TextColumn("Higher in", width=130),
            "effect": st.column_config.NumberColumn("Difference", format="%.2f"),
            "detected_first": percent_column(
                f"Seen in {pair[0]}", "The share of its cells with it."
            ),
            "detected_second": percent_column(f"Seen in {pair[1]}"),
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
        f"{found['confused_now'].iloc[0]:.1f}%. These are estimates, not tested scores.",
        height=215,
        column_order=["gene", "higher", "confused"],
        column_config={
            "gene": "Gene",
            "higher": st.column_config.TextColumn("Higher in", width="medium"),
            "confused": st.column_config.NumberColumn("Still confused if added", format="%.1f%%"),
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
