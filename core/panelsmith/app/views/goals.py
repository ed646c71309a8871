"""What a panel is for, besides its gene lists: some types, variation, gene sets."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import streamlit as st

from panelsmith.app.widgets import (
    action,
    bound,
    described,
    linked,
    number_box,
    plain,
    steady,
    table,
    upload_once,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.genes.sets import parse_gene_sets, read_gene_sets
from panelsmith.reference.labels import label_columns
from panelsmith.selection.condition import MOST_LEVELS
from panelsmith.selection.design import Priorities
from panelsmith.selection.panel import Panel

WEIGHTS = {3.0: "matters more (×3)", 10.0: "matters most (×10)", 0.0: "need not be told apart"}
SETS_TAKEN_UNASKED = 6


def type_goals(work: Workspace) -> None:
    """The types that must stand out, and their markers."""
    targets, markers = st.columns([3, 2])
    targets.multiselect(
        "Types that must stand out",
        list(dict.fromkeys([*work.reference.types, *work.design.targets])),
        placeholder="All of them",
        **described(work, "design.targets"),
    )
    number_box(
        work,
        "Clear markers for each type",
        "design.markers_per_type",
        where=markers,
        placeholder="One, if there is room",
    )


def variation_goals(work: Workspace) -> None:
    """States, and a condition."""
    share, condition = st.columns(2)
    number_box(
        work,
        "Genes for variation within types, in % of the panel",
        "design.states",
        where=share,
        scale=100,
        step=10.0,
        format="%g",
        placeholder="The places that the types do not need",
    )
    obs, settings = work.reference.source.obs, work.reference.decided
    columns = [
        name
        for name in label_columns(obs)
        if name not in (work.reference.reading.label, settings.donor)
        and obs[name].nunique() <= MOST_LEVELS
    ]
    condition.selectbox(
        "Also show the condition in",
        list(dict.fromkeys([*columns, *filter(None, [work.design.condition])])),
        index=None,
        placeholder="No column" if columns else "This file has no such column",
        **described(work, "design.condition"),
    )
    st.caption(
        "Once the types are told apart, further genes can show what differs among the cells of one "
        "type, such as activation or subtypes that have no label. Types told apart shows how much "
        "of that the panel keeps."
    )


def gene_sets(work: Workspace) -> None:
    """Paste or load sets, and choose among them. The design holds only those in use."""
    text, pasted = work.scratch.get("pasted sets", ("", {}))
    known = {**work.scratch.get("loaded sets", {}), **pasted, **work.design.gene_sets}

    def use(new: dict[str, list[str]], without: Collection[str] = ()) -> None:
        rest = {name: genes for name, genes in work.design.gene_sets.items() if name not in without}
        if len(new) > SETS_TAKEN_UNASKED:
            work.notices.append(f"{counted(len(new), 'set')} were read. Choose under Sets in use.")
        work.set("design.gene_sets", rest if len(new) > SETS_TAKEN_UNASKED else rest | new)

    def paste(typed: str) -> None:
        work.scratch["pasted sets"] = typed, pasted  # A line that is refused stays to be corrected.
        work.scratch["pasted sets"] = typed, (new := parse_gene_sets(typed))
        use(new, without=pasted)

    def load(name: str, content: bytes) -> None:
        work.scratch["loaded sets"] = known | (new := read_gene_sets(content, name))
        use(new)

    def choose(names: list[str]) -> None:
        work.scratch["loaded sets"] = known
        work.set("design.gene_sets", {name: known[name] for name in names})

    left, right = st.columns([3, 2])
    left.text_area(
        "Paste gene sets",
        placeholder="hypoxia: CA9, VEGFA, SLC2A1\ninterferon: ISG15, IFI6, MX1",
        help="One set a line: its name, a colon and its genes.",
        height=110,
        **steady(work, "pasted sets", text, paste),
    )
    with right:
        help = "A GMT file, or a table with a column of set names and one of genes."
        upload_once(work, "Or load them", load, key="sets", help=help, max_upload_size=50)
    left, right = st.columns([3, 2])
    left.multiselect(
        "Sets in use",
        list(known),
        placeholder="None yet",
        help="From each, the panel takes genes that are detectable and vary in this tissue.",
        **linked(work, "sets in use", list(work.design.gene_sets), choose),
    )
    number_box(work, "Genes from each set", "design.per_set", where=right)


def sets_met(panel: Panel) -> None:
    if len(panel.sets):
        titles = ("Set", "Asked for", "In the panel", "Genes", "Why there are no more")
        help = "A gene that the panel has for another goal counts too."
        columns = dict(zip(panel.sets, titles, strict=True))
        table(panel.sets, "gene sets", help, height=320, column_config=columns)


def passed_over(panel: Panel) -> None:
    if len(panel.passed_over):
        columns = {"gene": "Passed over", "reason": "Why", "stand_in": "Most like it in the panel"}
        help = "The preferred genes that are not in the panel. To insist on one, require it."
        table(panel.passed_over, "passed over", help, height=250, column_config=columns)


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
            "How much",
            [weight for weight in WEIGHTS if weight or second],
            format_func=WEIGHTS.__getitem__,
            help="Against an ordinary pair of types.",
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
        placeholder="No column" if coarser else "This file has no coarser label column",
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
