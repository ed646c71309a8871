"""The main controls, m, c and the method, and the separation that they reach."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import isclose
from typing import Any

import streamlit as st

from panelsmith.app.widgets import (
    action,
    described,
    lead,
    linked,
    notes,
    number_box,
    slider,
    steady,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.selection.panel import Panel, justified_sentence, separation_sentence
from panelsmith.selection.refined import C_STEP
from panelsmith.selection.select import c_range

METHOD_NAMES = {
    "refined": "Panelsmith (recommended)",
    "sepsolve": "SepSolve, as published",
    "sepsolve-ilp": "SepSolve, exact and slower",
    "top-de": "Top markers of each type",
}
C_SCALE = "At 1 about 16% of a pair's cells are misassigned, and at 2 about 2%."
C_HELP = (
    "The panel first takes genes that separate the closest types, until every pair reaches c. The "
    "other places go to specific, well-known genes. Raise c to separate those types further, or "
    f"lower it for a list that is easier to read. {C_SCALE}"
)
SEPSOLVE_C_HELP = (
    "SepSolve's target: a small c spends the panel on the hardest pairs, and a large one widens "
    "the margins of all. Top markers ignore it."
)


def controls(work: Workspace) -> Any:
    """m and the method. Returns the column between them, for `c_slider`."""
    design = work.design
    size, exact, separation, method = st.columns([3, 2.2, 3, 3.2])
    most = 100 if design.m <= 100 else 500 if design.m <= 500 else 1000
    slider(work, "Number of genes m", "design.m", where=size, max_value=most)
    number_box(work, "Type a number", "design.m", where=exact, key="exact m")
    method.selectbox(
        "Method",
        list(METHOD_NAMES),
        format_func=METHOD_NAMES.__getitem__,
        help="Panelsmith's own method ('refined' in files) scores best in our benchmarks. SepSolve "
        "is the linear or integer program of Borozan et al. (2025). Top markers are each type's "
        "best genes by a t-test, in turn.",
        **linked(work, "design.method", design.method, partial(_choose_with, work, "method")),
    )
    if design.is_sepsolve:
        with st.expander("SepSolve's options"):
            st.checkbox("Choose among all genes", **described(work, "design.all_genes"))
            number_box(work, "Time limit in seconds", "design.time_limit", step=10.0)
    return separation


def c_slider(work: Workspace) -> None:
    """At its default the slider leaves c to the data, so that it follows the other choices."""
    design, is_ours = work.design, work.design.method == "refined"
    lowest, default, highest = work.cached(c_range, work.reference, replace(design, c=None))
    c = design.c or default

    def store(value: float) -> None:
        _choose_with(work, "c", None if isclose(value, default) else value)

    st.slider(
        "Separation c",
        min_value=min(lowest, c),
        max_value=max(highest, c),
        step=C_STEP if is_ours else C_STEP / 2,
        help=f"{C_HELP if is_ours else SEPSOLVE_C_HELP} The default here is {default:g}.",
        format="%g",
        disabled=design.method == "top-de",
        **steady(work, "design.c", c, store),
    )


def _choose_with(work: Workspace, name: str, value: Any) -> None:
    """Change c or the method, and release the genes that edits held in place.

    SepSolve has its own scale for c, so a switch to or from it resets c.
    """
    design, sentences = work.design, []
    changed = replace(design, keep=(), **{name: value})
    if design.keep or work.study.genes:
        sentences.append(f"The panel was chosen again with the new {name}. Keeps and vetoes hold.")
    if design.c and changed.is_sepsolve != design.is_sepsolve:
        changed = replace(changed, c=None)
        sentences.append("This method has another scale for c, which is back at its default.")
    work.change(" ".join(sentences), changed)


def headline(work: Workspace, panel: Panel) -> None:
    lead(separation_sentence(panel))
    trade = "" if panel.saved or panel.design.keep else panel.trade
    notes([f"{trade} {justified_sentence(panel)}"])
    if work.study.genes or work.design.keep:
        held_genes(work)


def held_genes(work: Workspace) -> None:
    """Say that the genes are saved ones, or held in place by edits, and offer to choose again."""
    text = "You edited the list, so its other genes stay in place."
    if saved := work.study.genes:
        text = f"These are the {counted(len(saved), 'gene')} that were saved with the project."
    afresh = replace(work.design, keep=())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(text, width="content")
        st.button(
            ":small[Choose again]",
            type="tertiary",
            help="All places are filled afresh. Required genes stay, and excluded ones stay out.",
            on_click=action(work, work.change, "The panel was chosen again.", afresh),
        )
