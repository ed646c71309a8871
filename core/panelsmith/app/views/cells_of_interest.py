"""What a panel is for: some types, the user's own genes, variation within types, priorities."""

from __future__ import annotations

from functools import partial

import streamlit as st

from panelsmith.app.views.experiment_fish import base_panel
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import action, described, linked, number_box, statement, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_some
from panelsmith.reference.labels import label_columns
from panelsmith.selection.condition import MOST_LEVELS
from panelsmith.selection.design import Priorities
from panelsmith.selection.panel import Panel

WEIGHTS = {3.0: "matters more (×3)", 10.0: "matters most (×10)", 0.0: "need not be told apart"}
LISTS = {
    "require": ("Required genes", "Always in the panel, and counted in m."),
    "prefer": (
        "Preferred genes",
        "Markers from the literature, say. Each is taken if it does nearly as well as our choice.",
    ),
    "exclude": ("Excluded genes", "Never chosen."),
    "choose_from": ("Choose only from", "If you give a list, no other gene is chosen."),
}


def targets_sentence(work: Workspace) -> str:
    types, wanted = work.reference.types, work.design.targets
    if wanted and (others := len({*types} - {*wanted})):
        return f"The panel is for {name_some(wanted, 3)}, among {counted(others, 'other type')}."
    return f"The panel is for all {len(types)} types. With few genes, pick those that matter most."


def targets(work: Workspace) -> None:
    """The types that must stand out, one by one or by the lineage, and their markers."""
    tree, wanted = work.reference.lineages, work.design.targets
    lineages = {f"All of: {tree.names[node]}": tree.types_of(node) for node in tree.inner}

    def choose(names: list[str]) -> None:
        types = [name for entry in names for name in lineages.get(entry, [entry])]
        work.set("design.targets", tuple(dict.fromkeys(types)))

    types, markers, known = st.columns([4, 3, 3], vertical_alignment="bottom")
    types.multiselect(
        "Types that must stand out",
        list(dict.fromkeys([*work.reference.types, *wanted, *lineages])),
        placeholder="All of them",
        help="These are told from one another and from all the rest. No gene is spent on telling "
        "the rest apart.",
        **linked(work, "design.targets", list(wanted), choose),
    )
    number_box(
        work,
        "Clear markers for each type",
        "design.markers_per_type",
        where=markers,
        placeholder="One, if there is room",
    )
    known.checkbox("Favour well-known markers", **described(work, "design.known_markers"))


def gene_lists(work: Workspace) -> None:
    for name, (title, purpose) in LISTS.items():
        store = partial(work.set, f"design.{name}")
        gene_list_input(work, title, getattr(work.design, name), store, key=name, help=purpose)
        if name == "require":
            label = "Keep a place for a required name that is no known gene, such as GFP"
            st.checkbox(label, **described(work, "design.keep_absent"))
    base_panel(work)


def variation_goals(work: Workspace) -> None:
    """The share of the panel for cell states, and a condition that it should show."""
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
        "type, such as activation or subtypes that have no label."
    )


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
    """Pairs of types that matter more, or not at all."""
    priorities, types = work.design.priorities, work.reference.types
    rules: list[tuple[str, str | None, float]] = [
        *((name, None, weight) for name, weight in priorities.types.items()),
        *priorities.pairs,
        *((first, second, 0.0) for first, second in priorities.ignore),
    ]

    def set_weight(first: str, second: str | None, weight: float | None) -> None:
        new = [rule for rule in rules if {*rule[:2]} != {first, second}]
        new += [] if weight is None else [(first, second, weight)]
        changed = Priorities(
            types={one: weight for one, other, weight in new if not other},
            pairs=[(one, other, weight) for one, other, weight in new if other and weight],
            ignore=[(one, other) for one, other, weight in new if other and not weight],
            hierarchy=priorities.hierarchy,
        )
        work.set("design.priorities", changed)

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
        add = action(work, set_weight, first, second, weight)
        st.button("Add priority", disabled=first is None, on_click=add)

    for one, other, factor in dict.fromkeys(rules):
        words = f"{one} from {other or 'all others'}: {WEIGHTS.get(factor, f'weighs {factor:g}')}"
        statement(words, "Remove", action(work, set_weight, one, other, None))
    if column := priorities.hierarchy:
        remove = action(work, work.set, "design.priorities.hierarchy", None)
        statement(f"The lineages in '{column}' are separated first", "Remove", remove)
