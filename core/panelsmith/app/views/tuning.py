"""The tabs of the page that helps to choose m and c."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.scoring import clickable_chart, score_column
from panelsmith.app.widgets import action, lead, notes, number_box, percent_column, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.evaluation.sweep import AUTHORS_C, Sweep, curve_sizes, map_sizes, sweep_design
from panelsmith.reference.reference import Reference
from panelsmith.report.robustness_figures import size_curve, sweep_map
from panelsmith.selection.design import Design

Sizes = Callable[[Reference, Design, int | None], list[int]]


def controls(work: Workspace) -> None:
    """The target and the range."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        number_box(
            work, "Target macro F1", "evaluation.target", min_value=0.05, step=0.01, width=200
        )
        options: dict[str, Any] = {"step": 10, "placeholder": "Automatic", "width": 200}
        number_box(work, "Largest m to try", "evaluation.largest_m", **options)
        st.markdown(f"You have **m = {work.design.m}** and **c = {work.design.c:g}**.")


def by_size(work: Workspace) -> None:
    """F1 and the most confused pair against m."""
    design, target, headline = work.design, work.study.evaluation.target, st.empty()
    sweep = _sweep(work, "Trying panel sizes", "Try a range of sizes", curve_sizes, [design.c])
    with headline:
        if sweep is None:
            lead(
                "Score about ten panel sizes on held-out cells, to find the smallest that will do."
            )
            return
        lead(sweep.advice_on_m(target))
    _offer(work, sweep.smallest_m(target) or sweep.enough_m, design.c)
    clickable_chart(
        work,
        size_curve(sweep, target, design.m),
        "F1 against m",
        "Click a point to use its m. Whiskers show the spread over the folds.",
        lambda m, _: _apply(work, m, design.c),
    )
    _points(sweep, "scores by m")


def by_separation(work: Workspace) -> None:
    """The map over c and m."""
    design, headline = work.design, st.empty()
    if design.method == "top-de":
        lead("t-test markers do not use c, so there is nothing to tune.")
        st.page_link("pages/design.py", label="Choose another method")
        return
    sweep = _sweep(work, "Trying values of c", "Try a range of c", map_sizes, AUTHORS_C)
    with headline:
        if sweep is None:
            lead(
                "Score the range of c that SepSolve's authors use, 0.2 to 1, at three panel sizes."
            )
            return
        lead(sweep.advice_on_c(design.m, design.c))
    _offer(work, design.m, sweep.suggested_c(design.m, design.c))
    sizes, separations = (sorted(set(sweep.table[name].tolist())) for name in ("m", "c"))
    clickable_chart(
        work,
        sweep_map(sweep, (design.m, design.c)),
        "F1 over c and m",
        "Click a square to use its m and c. Differences under 0.01 are mostly noise.",
        lambda column, row: _apply(work, sizes[row], separations[column]),
    )
    _points(sweep, "scores by c and m")


def _sweep(
    work: Workspace, name: str, button: str, sizes: Sizes, separations: Sequence[float]
) -> Sweep | None:
    # The user's own m and c are no part of the key, so applying a point keeps the result.
    reference, settings = work.reference, work.study.evaluation
    design = replace(work.design, m=Design.m, c=Design.c, keep=())
    return in_background(
        work,
        name,
        (design, separations, settings.split, settings.largest_m),
        lambda progress: sweep_design(
            reference,
            design,
            sizes(reference, design, settings.largest_m),
            separations,
            settings,
            progress,
        ),
        button=button,
    )


def _apply(work: Workspace, m: int, c: float) -> None:
    work.change(f"Now m = {m} and c = {c:g}.", replace(work.design, m=m, c=c, keep=()))


def _offer(work: Workspace, m: int, c: float) -> None:
    design = work.design
    if (m, c) != (design.m, design.c):
        title = f"Use m = {m}" if m != design.m else f"Use c = {c:g}"
        st.button(title, type="primary", on_click=action(work, _apply, work, m, c))


def _points(sweep: Sweep, name: str) -> None:
    if sweep.optimistic:
        st.warning(plain(sweep.notes[0]), icon=":material/warning:")
    table(
        sweep.table,
        name,
        "All but the required genes are chosen again in each fold, with your other settings.",
        column_config={
            "macro_f1": score_column("Macro F1"),
            "spread": score_column("Spread"),
            "type": "Most confused type",
            "taken_for": "Taken for",
            "share": percent_column("Share of its cells"),
        },
    )
    notes(sweep.notes[sweep.optimistic :])
