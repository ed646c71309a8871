"""The verdict on each type, the scores behind it, and the variation that the panel keeps."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.check_widgets import (
    SCORE_HELP,
    add_genes,
    answer,
    current_verdict,
    results_table,
    score_column,
    warn_if_optimistic,
)
from panelsmith.app.widgets import action, chart, csv_button, lead, notes, percent_column, plain
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evaluation.baselines import score_baselines
from panelsmith.evaluation.embedding import embed
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.folds import draw_cells
from panelsmith.evaluation.variation import variation_kept, variation_sentence
from panelsmith.evaluation.verdict import HEADINGS, OUTCOMES, Verdict
from panelsmith.progress import Progress
from panelsmith.reference.cells import cells_per_type
from panelsmith.report.score_figures import cell_maps, expected_ranges, score_bars, variation_bars

MAPPED_CELLS, MAX_MERGES_OFFERED = 1_500, 3
ROWS_IN_VIEW, TABLE_HEIGHT = 14, 520
LINK = ":material/arrow_forward:"
OUTCOME_COLOURS = dict(zip(OUTCOMES, ("red", "orange", "gray", "blue", "green"), strict=True))


def verdict(work: Workspace) -> None:
    """One row for each type, and a button for each action that the table names."""
    if (separation := current_verdict(work)) is None:
        return
    found = separation.verdict
    answer([found.headline, found.advice])
    if work.design.assay is None:
        st.page_link("pages/experiment.py", label="Choose your experiment", icon=LINK)
    caveats = warn_if_optimistic(separation.notes)
    rows = found.table
    # Unlike the usual table, this one wraps its text.
    shown = rows[[name for name in HEADINGS if rows[name].astype(bool).any()]].fillna("")
    shown = shown.map(lambda cell: f"{cell:.2f}" if isinstance(cell, float) else plain(cell))
    shown["outcome"] = [f":{OUTCOME_COLOURS[it]}-badge[{it}]" for it in rows["outcome"]]
    height: Any = TABLE_HEIGHT if len(rows) > ROWS_IN_VIEW else "content"
    st.table(shown.rename(columns=HEADINGS), border="horizontal", hide_index=True, height=height)
    with st.container(horizontal=True, wrap=False):
        more = f"Scroll for all {len(rows)} types. " if len(rows) > ROWS_IN_VIEW else ""
        st.caption(f"{more}Judged from the panel's own counts alone. {SCORE_HELP}")
        csv_button(rows, "verdict", "CSV", type="tertiary")
    _actions(work, found)
    with st.expander("What this rests on"):
        notes(caveats)


def _actions(work: Workspace, found: Verdict) -> None:
    with st.container(horizontal=True):
        if genes := found.additions:
            st.button(
                f"Add the {counted(len(genes), 'gene')} named",
                icon=":material/add:",
                help="The panel grows by these, and all of its other genes stay.",
                on_click=action(work, add_genes, work, genes),
            )
        for pair in found.inseparable[:MAX_MERGES_OFFERED] if len(work.reference.types) > 2 else ():
            st.button(
                plain(f"Merge {pair[0]} with {pair[1]}"),
                key=f"merge {pair}",
                icon=":material/merge:",
                help="Treat the two as one type, so that no genes are spent on parting them.",
                on_click=action(work, work.merge_types, list(pair)),
            )


def scores(work: Workspace) -> None:
    """The score to expect, then the scores in the reference by type, donor and choice of genes."""
    if (separation := current_verdict(work)) is None:
        return
    evaluation, expectation = separation.evaluation, separation.expectation
    answer(separation.sentences[2:])
    chart(expected_ranges(separation), "expected score", SCORE_HELP)
    results_table(
        evaluation.as_measured.per_type.assign(f1_expected=expectation.planned.f1).reset_index(),
        "scores by type",
        "On unseen cells of this reference, from the panel's own counts alone.",
        recall=percent_column("Found", "The share of its cells that is found (recall)."),
        precision=percent_column("Calls right", "Of the cells given its name (precision)."),
        f1_expected=score_column(f"Expected in {expectation.where}"),
    )
    for kind, groups in expectation.groups.items():
        if len(groups):
            results_table(
                groups,
                f"scores by {kind}",
                f"The worst {kind} first. One with too few cells has no score.",
                height=320,
                name=kind.capitalize(),
                weakest_type="Weakest type",
                weakest_f1=score_column("Its score"),
            )
    compute = partial(score_baselines, evaluation)
    if baselines := in_background(work, "Scoring other choices of genes", evaluation, compute):
        chart(
            score_bars(baselines),
            "scores",
            "Except for “own counts alone”, these scores use each cell's total over all genes, "
            "as papers do and an assay cannot. Whiskers show how the rounds of testing differ.",
        )


def variation(work: Workspace) -> None:
    """The variation within types that the panel recovers, beside two maps of the cells."""
    if (separation := current_verdict(work)) is None:
        return
    evaluation, headline = separation.evaluation, st.empty()
    bars, pictures = st.columns([1, 2])
    with bars:
        compute = partial(variation_kept, evaluation)
        kept = in_background(work, "Measuring the variation", evaluation, compute)
        if kept is not None:
            with headline:
                lead(variation_sentence(kept))
            chart(
                variation_bars(work.reference, kept),
                "variation kept",
                "How well the panel predicts the main ways in which cells of one type differ, "
                "donor, batch and depth aside. A type whose cells hardly differ is low too.",
            )
    with pictures:
        _maps(work, evaluation)
    label = "Give more of the panel to variation within types"
    st.page_link("pages/cells_of_interest.py", label=label, icon=LINK)


def _maps(work: Workspace, evaluation: Evaluation) -> None:
    """The cells as the panel sees them, beside the same cells by all genes."""
    reference, seed, maps = work.reference, evaluation.settings.seed, {}
    cap = cells_per_type(np.bincount(reference.sample.codes), MAPPED_CELLS)
    cells = reference.sample.take(draw_cells(reference, seed, cap))

    def draw(columns: np.ndarray | None, progress: Progress) -> np.ndarray:
        progress(0.5, "")
        return embed(cells, columns, seed=seed)

    for title, columns in ("The panel's genes", evaluation.candidate.columns), ("All genes", None):
        key = seed, columns is None or tuple(columns)
        points = in_background(work, f"Mapping by {title.lower()}", key, partial(draw, columns))
        if points is None:
            return
        maps[title] = points
    chart(
        cell_maps(reference, cells, maps),
        "cell maps",
        f"A map (t-SNE) of {len(cells):,} cells, up to {np.bincount(cells.codes).max():,} of each "
        "type. Types that mix on the left but not on the right need more genes. Distances between "
        "islands mean little.",
    )
