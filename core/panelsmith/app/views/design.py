"""The controls of a design: m, c, the method and priorities."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import streamlit as st

from panelsmith.app.widgets import action, bound, described, number_box, plain, slider
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.reference.labels import label_columns
from panelsmith.selection.design import Priorities

METHOD_NAMES = {
    "refined": "Refined (recommended)",
    "sepsolve": "SepSolve, as published",
    "sepsolve-ilp": "SepSolve, integer program",
    "top-de": "t-test markers",
}
WEIGHTS = {3.0: "matters more (×3)", 10.0: "matters most (×10)", 0.0: "need not be told apart"}


def design_controls(work: Workspace) -> None:
    """m, c and the method."""
    design = work.study.design
    size, exact, separation, method = st.columns([3, 1.3, 3, 2.6], gap="medium")
    most = 100 if design.m <= 100 else 500 if design.m <= 500 else 1000
    slider(work, "Panel size m", "design.m", where=size, max_value=most)
    number_box(work, "Exact m", "design.m", where=exact, key="exact m")
    slider(
        work,
        "Separation c",
        "design.c",
        where=separation,
        min_value=0.1,
        max_value=2.0,
        step=0.025,
        format="%g",
        disabled=design.method == "top-de",
    )
    method.selectbox(
        "Method",
        list(METHOD_NAMES),
        format_func=METHOD_NAMES.__getitem__,
        help="Refined is Panelsmith's own, and scores best in our benchmark. SepSolve is the "
        "program of Borozan et al. (2025). t-test markers are each type's top genes in turn.",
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


def priorities_form(work: Workspace) -> None:
    priorities, types = work.study.design.priorities, work.reference.types
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = st.selectbox("Telling", types, index=None, placeholder="a type", help="Any type.")
        second = st.selectbox(
            "from",
            [name for name in types if name != first],
            index=None,
            placeholder="all other types",
            help="Leave this empty for every pair that the first type is in.",
        )
        weight = st.selectbox(
            "Weight",
            [weight for weight in WEIGHTS if weight or second],
            format_func=WEIGHTS.__getitem__,
            help="An ordinary pair weighs 1.",
        )
        if st.button("Add priority", disabled=first is None) and first is not None:
            work.set("design.priorities", _with(priorities, first, second, weight))
            st.rerun()

    rules: list[tuple[str, str | None, float]] = [
        *((name, None, weight) for name, weight in priorities.types.items()),
        *priorities.pairs,
        *((first, second, 0.0) for first, second in priorities.ignore),
    ]
    for number, (first, second, weight) in enumerate(rules):
        words = WEIGHTS.get(weight, f"weighs {weight:g}")
        remove = partial(work.set, "design.priorities", _without(priorities, first, second))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(f"{first} from {second or 'all others'}: {words}"), width="content")
            st.button(
                "Remove", key=f"rule {number}", type="tertiary", on_click=action(work, remove)
            )

    obs, label = work.reference.source.obs, work.reference.reading.label
    coarser = [name for name in label_columns(obs) if obs[name].nunique() < obs[label].nunique()]
    st.selectbox(
        "Lineages come apart first, as given by",
        list(dict.fromkeys([*coarser, *filter(None, [priorities.hierarchy])])),
        index=None,
        placeholder="No hierarchy" if coarser else "This file has no coarser label column",
        help="A coarser label column. Pairs from different lineages then weigh ten times more.",
        **bound(work, "design.priorities.hierarchy"),
    )


def _without(priorities: Priorities, first: str, second: str | None) -> Priorities:
    if second is None:
        return replace(priorities, types={k: w for k, w in priorities.types.items() if k != first})
    return replace(
        priorities,
        pairs=tuple(pair for pair in priorities.pairs if {*pair[:2]} != {first, second}),
        ignore=tuple(pair for pair in priorities.ignore if {*pair} != {first, second}),
    )


def _with(priorities: Priorities, first: str, second: str | None, weight: float) -> Priorities:
    rest = _without(priorities, first, second)
    if second is None:
        return replace(rest, types={**rest.types, first: weight})
    if weight:
        return replace(rest, pairs=(*rest.pairs, (first, second, weight)))
    return replace(rest, ignore=(*rest.ignore, (first, second)))
