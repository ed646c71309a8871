"""Scores over a range of m and of c, to choose them by."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.background import in_background, panel_soon
from panelsmith.app.views.check_widgets import clickable_chart, results_table, warn_if_optimistic
from panelsmith.app.widgets import action, lead, notes, number_box
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evaluation.sweep import Sweep, named_c, sweep_design
from panelsmith.report.robustness_figures import size_curve, sweep_map
from panelsmith.selection.design import Design

BEST_CASE = (
    "These scores are from each panel's own counts alone, on unseen cells of this reference. An "
    "experiment scores lower: see the verdict."
)


def size_and_separation(work: Workspace) -> None:
    """The target and the range, then one of the two searches."""
    panel_soon(work)  # So that applying a point can show which genes came and went.
    searches = {"Number of genes m": _by_size, "Separation c": _by_separation}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help = "Whole panels are chosen and tested at each value."
        search = st.radio("Search for the best", list(searches), horizontal=True, help=help)
        number_box(
            work, "Score to reach", "evaluation.target", min_value=0.05, step=0.01, width=200
        )
        options: dict[str, Any] = {"step": 10, "placeholder": "Automatic", "width": 200}
        number_box(work, "Most genes to try", "evaluation.largest_m", **options)
        st.markdown(f"You have **m = {work.design.m}** and **{named_c(work.design.c)}**.")
    searches[search](work)


def _by_size(work: Workspace) -> None:
    """F1 and the most confused pair against m."""
    design, target, headline = work.design, work.study.evaluation.target, st.empty()
    sweep, row = _sweep(work, "Trying panel sizes", "Try a range of sizes", over_c=False)
    with headline:
        if sweep is None:
            lead("Test panels from one gene upwards, to find the smallest that will do.")
            return
        lead(sweep.advice_on_m(target))
    _offer(row, work, sweep.smallest_m(target) or sweep.enough_m, design.c)
    clickable_chart(
        work,
        size_curve(sweep, target, design.m),
        "score against m",
        "Click a point to use that many genes. Whiskers show how the rounds of testing differ.",
        lambda m, _: _apply(work, m, design.c),
    )
    _points(sweep, "scores by m")


def _by_separation(work: Workspace) -> None:
    """The map over c and m."""
    design, headline = work.design, st.empty()
    if design.method == "top-de":
        lead("The top markers of each type do not depend on c, so there is nothing to tune.")
        st.page_link("pages/design.py", label="Choose another method")
        return
    sweep, row = _sweep(work, "Trying values of c", "Try a range of c", over_c=True)
    with headline:
        if sweep is None:
            lead("Test c across its range, at several panel sizes.")
            return
        lead(sweep.advice_on_c(design.m, design.c))
    _offer(row, work, design.m, sweep.suggested_c(design.m, design.c))
    sizes, tried = (sorted(set(sweep.table[name].dropna().tolist())) for name in ("m", "c"))
    clickable_chart(
        work,
        sweep_map(sweep, (design.m, design.c)),
        "score over c and m",
        "Click a square to use its m and c. Differences under 0.01 are mostly noise.",
        lambda column, row: _apply(work, sizes[row], tried[column]),
    )
    _points(sweep, "scores by c and m")


def _sweep(work: Workspace, name: str, button: str, *, over_c: bool) -> tuple[Sweep | None, Any]:
    """The answer, and the row that holds its button or its progress."""
    # What is searched for is no part of the key, so applying a point keeps the result.
    reference, settings = work.reference, work.study.evaluation
    design = replace(work.design, m=Design.m, c=None if over_c else work.design.c, keep=())
    key = design, settings.split, settings.largest_m
    compute = partial(sweep_design, reference, design, settings, over_c=over_c)
    with (row := st.container(horizontal=True, vertical_alignment="center")):
        return in_background(work, name, key, compute, button=button), row


def _apply(work: Workspace, m: int, c: float | None) -> None:
    work.change(f"Now m = {m} and {named_c(c)}.", replace(work.design, m=m, c=c, keep=()))


def _offer(row: Any, work: Workspace, m: int, c: float | None) -> None:
    design = work.design
    if (m, c) != (design.m, design.c):
        title = f"Use {counted(m, 'gene')}" if m != design.m else f"Use {named_c(c)}"
        row.button(title, type="primary", on_click=action(work, _apply, work, m, c))


def _points(sweep: Sweep, name: str) -> None:
    caveats = warn_if_optimistic(sweep.notes)
    results_table(
        sweep.table,
        name,
        "All but the required genes are chosen again for each test, with your other settings.",
        m="Genes (m)",
        c=st.column_config.NumberColumn("c", help="Empty for the default c."),
        type="Most confused type",
    )
    notes([BEST_CASE, *caveats])
