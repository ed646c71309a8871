"""Choose again from other cells, and try the panel in a worse assay."""

from __future__ import annotations

from typing import get_args

import streamlit as st

from panelsmith.app.views.check_widgets import (
    SCORE_HELP,
    answer,
    results_table,
    score_column,
    tested,
)
from panelsmith.app.widgets import chart, notes, percent_column
from panelsmith.app.workspace import Workspace
from panelsmith.evaluation.settings import Scheme
from panelsmith.evaluation.stability import RESAMPLES, stability_of
from panelsmith.evaluation.stress import NO_COUNTS, stress_of
from panelsmith.report.robustness_figures import failure_bars, frequency_bars, stress_curve


def stability(work: Workspace) -> None:
    """One of the SepSolve paper's two experiments."""
    scheme: Scheme = st.radio(
        "Choose the genes again from",
        get_args(Scheme) if work.reference.has_counts else get_args(Scheme)[:1],
        format_func=lambda scheme: RESAMPLES[scheme].capitalize(),
        horizontal=True,
        help="A random half of each type, or raw counts that are changed by about 5%.",
    )
    result = tested(
        work,
        f"Choosing again from {RESAMPLES[scheme]}",
        lambda candidate, settings, progress: stability_of(candidate, settings, scheme, progress),
        work.study.evaluation.runs,
    )
    if result is None:
        return
    answer(result.sentences)
    chart(
        frequency_bars(result),
        "selection frequency",
        f"The genes were chosen {len(result.panels)} times, with your settings.",
    )
    if len(result.fragile):
        results_table(
            result.fragile,
            "fragile pairs",
            "These pairs are told apart better by some of the repeated panels than by others. If "
            "yours is far from the best, require the genes named.",
            first="Type",
            second="Against",
            overlap=percent_column("Overlap, your panel"),
            best=percent_column("Best panel"),
            worst=percent_column("Worst panel"),
            genes="Genes that decide it",
        )
    results_table(
        result.genes.reset_index(),
        "gene frequencies",
        "Every gene of your panel, then those that came in instead.",
        frequency=percent_column("Chosen"),
        in_panel="In your panel",
        swaps_with="Interchangeable with",
    )
    notes(result.notes)


def stress(work: Workspace) -> None:
    """Lower detection, spill-over and failed probes."""
    if (result := tested(work, "Stressing the panel", stress_of)) is None:
        return
    answer(result.sentences)
    left, right = st.columns(2)
    with left:
        if result.detection:
            help = "An assay that finds fewer molecules than the reference did."
            chart(stress_curve(result, "detection"), "lower detection", help)
        else:
            st.info(NO_COUNTS)
    with right:
        help = "Imperfect cell outlines give each cell some of another's signal."
        chart(stress_curve(result, "spill"), "spill-over", help)
    chart(
        failure_bars(result),
        "failed probes",
        "What the hardest-hit type loses when one probe fails. Red: a type depends on that gene "
        "alone, so give it a second marker.",
    )
    results_table(
        result.probes,
        "probe failures",
        SCORE_HELP,
        gene="Failed probe",
        macro_f1=score_column("Score without it"),
        hardest_hit="Hardest-hit type",
        its_loss=score_column("That type loses"),
    )
    if len(result.hangs_on):
        results_table(
            result.hangs_on,
            "types that depend on one gene",
            "Each would no longer be identified if that probe failed.",
            gene="Depends on",
            f1_without=score_column("Without it"),
        )
    notes(note for note in result.notes if note != NO_COUNTS)
