"""The controls of a design: m, c and the method."""

from __future__ import annotations

from dataclasses import replace
from uuid import uuid4

import streamlit as st

from panelsmith.app.widgets import bound, described, number_box, slider
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted

METHOD_NAMES = {
    "refined": "Panelsmith (recommended)",
    "sepsolve": "SepSolve, as published",
    "sepsolve-ilp": "SepSolve, exact and slower",
    "top-de": "Top markers of each type",
}
C_HELP = {
    True: "The separation that every pair of types should reach: the dashed line in the picture. "
    "Genes are exchanged to lift the pairs that fall short of it. At 1 two types overlap a little, "
    "and at 2 they are apart.",
    False: "SepSolve's target: a small c spends the panel on the hardest pairs, and a large one "
    "widens the margins of all. Top markers ignore it.",
}


def design_controls(work: Workspace) -> None:
    """m, c and the method."""
    design = work.study.design
    size, exact, separation, method = st.columns([3, 1.3, 3, 2.6], gap="medium")
    most = 100 if design.m <= 100 else 500 if design.m <= 500 else 1000
    slider(work, "Number of genes m", "design.m", where=size, max_value=most)
    # The box is made anew when the slider moves. One that is only updated lags behind, and sends
    # its old number back as if it had been typed.
    box = st.session_state.get("m box", "exact m")
    if st.session_state.get(box) not in (None, design.m):
        box = st.session_state["m box"] = f"exact m {uuid4().hex}"
    number_box(work, "Type a number", "design.m", where=exact, key=box)
    slider(
        work,
        "Separation c",
        "design.c",
        where=separation,
        min_value=0.1,
        max_value=2.0,
        step=0.025,
        help=C_HELP[design.method == "refined"],
        format="%g",
        disabled=design.method == "top-de",
    )
    method.selectbox(
        "Method",
        list(METHOD_NAMES),
        format_func=METHOD_NAMES.__getitem__,
        help="Panelsmith's own method ('refined' in files) scores best in our benchmarks. SepSolve "
        "is the linear or integer program of Borozan et al. (2025). Top markers are each type's "
        "best genes by a t-test, in turn.",
        **bound(work, "design.method"),
    )
    if design.method.startswith("sepsolve"):
        with st.expander("SepSolve's options"):
            st.checkbox("Choose among all genes", **described(work, "design.all_genes"))
            number_box(work, "Time limit in seconds", "design.time_limit", step=10.0)


def held_genes(work: Workspace) -> None:
    """Say so when genes are saved or kept from an earlier panel, and offer to choose again."""
    design, saved = work.design, work.study.genes
    if not saved and not design.keep:
        return
    text = (
        f"These are the {counted(len(saved), 'gene')} that were saved. They stay until you change "
        "the design."
        if saved
        else f"Kept from an earlier panel: {counted(len(design.keep), 'gene')}. Only the other "
        "places are chosen."
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(text, width="content")
        st.button(
            "Choose again",
            help="All places are filled afresh. Required genes stay, and excluded ones stay out.",
            on_click=work.change,
            args=("The panel was chosen again.", replace(design, keep=())),
        )
