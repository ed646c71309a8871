"""The main controls, m, c and the method, and the separation that they reach."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import isclose
from typing import Any
from uuid import uuid4

import streamlit as st

from panelsmith.app.widgets import chart, described, lead, linked, notes, number_box, slider, steady
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.report.panel_figures import closest_pairs
from panelsmith.selection.panel import Panel, justified_sentence, separation_sentence
from panelsmith.selection.refined import C_STEP
from panelsmith.selection.select import c_range

METHOD_NAMES = {
    "refined": "Panelsmith (recommended)",
    "sepsolve": "SepSolve, as published",
    "sepsolve-ilp": "SepSolve, exact and slower",
    "top-de": "Top markers of each type",
}
C_HELP = {
    True: "The panel first takes genes that part the closest types, until every pair reaches c. "
    "The other places go to specific, well-known genes. Raise c to part the closest types further, "
    "or lower it for a list that is easier to read. At 1 about 16% of a pair's cells are "
    "misassigned, and at 2 about 2%. The slider spans what changes the panel.",
    False: "SepSolve's target: a small c spends the panel on the hardest pairs, and a large one "
    "widens the margins of all. Top markers ignore it.",
}


def design_controls(work: Workspace) -> None:
    """m, c and the method."""
    design = work.study.design
    size, exact, separation, method = st.columns([3, 1.8, 3, 3.2])
    most = 100 if design.m <= 100 else 500 if design.m <= 500 else 1000
    slider(work, "Number of genes m", "design.m", where=size, max_value=most)
    # The box is made anew when the slider moves. One that is only updated lags behind, and sends
    # its old number back as if it had been typed.
    box = st.session_state.get("m box", "exact m")
    if st.session_state.get(box) not in (None, design.m):
        box = st.session_state["m box"] = f"exact m {uuid4().hex}"
    number_box(work, "Type a number", "design.m", where=exact, key=box)
    with separation:
        _c_slider(work)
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


def _c_slider(work: Workspace) -> None:
    """At its default the slider leaves c to the data, so that it follows the other choices."""
    design = work.study.design
    lowest, default, highest = work.cached(c_range, work.reference, replace(work.design, c=None))
    c = design.c or default
    st.slider(
        "Separation c",
        min_value=min(lowest, c),
        max_value=max(highest, c),
        step=C_STEP if design.method == "refined" else C_STEP / 2,
        help=f"{C_HELP[design.method == 'refined']} The default here is {default:g}.",
        format="%g",
        disabled=design.method == "top-de",
        **steady(
            work,
            "design.c",
            c,
            lambda c: _choose_with(work, "c", None if isclose(c, default) else c),
        ),
    )


def _choose_with(work: Workspace, name: str, value: Any) -> None:
    """Change c or the method. Neither would do anything while edits hold the other genes.

    The methods have different scales for c, so a new one starts from its own default.
    """
    design = work.design
    changed = replace(design, keep=(), **{name: value})
    if changed.is_sepsolve != design.is_sepsolve:
        changed = replace(changed, c=None)
    if design.keep:
        what = f"Changed {'the ' if name == 'method' else ''}{name}. Your keeps and vetoes hold."
        work.change(what, changed)
    elif name == "method" and changed.c != design.c:
        work.change("Changed the method. c is back at its default.", changed)
    else:
        work.set(f"design.{name}", value)


def separation_headline(panel: Panel) -> None:
    lead(separation_sentence(panel))
    trade = "" if panel.saved or panel.design.keep else panel.trade
    notes([text] if (text := f"{trade} {justified_sentence(panel)}".strip()) else [])


def closest_pairs_chart(panel: Panel) -> None:
    scale = (
        "This is the SepSolve paper's figure, which falls as genes for other pairs are added."
        if panel.design.is_sepsolve
        else "At 1 about 16% of their cells are misassigned, and at 2 about 2%."
    )
    help = f"The pairs of types that are hardest to tell apart. {scale}"
    chart(closest_pairs(panel), "closest pairs", help)


def held_genes(work: Workspace) -> None:
    """Say so when genes are saved or kept from an earlier panel, and offer to choose again."""
    design, saved = work.design, work.study.genes
    if not saved and not design.keep:
        return
    text = (
        f"These are the {counted(len(saved), 'gene')} that were saved. They stay until you change "
        "the design."
        if saved
        else "Your edits leave the other genes in place."
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(text, width="content")
        st.button(
            ":small[Choose again]",
            type="tertiary",
            help="All places are filled afresh. Required genes stay, and excluded ones stay out.",
            on_click=work.change,
            args=("The panel was chosen again.", replace(design, keep=())),
        )
