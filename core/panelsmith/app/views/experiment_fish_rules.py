"""The rules that a FISH platform sets for genes: their limits, their effect and exceptions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import action, errors_shown, linked, number_box, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.platforms import FAMILY_SOURCES, LimitName
from panelsmith.assays.fish.rules import Screen, removed_genes, screen_genes
from panelsmith.errors import PanelsmithError, counted
from panelsmith.genes.families import FAMILIES

EDITABLE = ("min_counts", "max_counts", "min_length", "max_genes", "families")
# The label, step and help of each limit's box.
LIMITS: dict[LimitName, tuple[str, float, str]] = {
    "min_counts": ("Dimmest gene (counts per cell)", 0.1, "Some type must reach this mean."),
    "max_counts": ("Brightest gene (counts per cell)", 10, "Only best markers may pass this mean."),
    "min_length": ("Shortest gene (nucleotides)", 100, "Short transcripts hold few probes."),
    "max_genes": ("Most genes in an order", 10, "The checklist warns of a larger panel."),
    "max_load": (
        "Crowding budget (transcripts per 10,000)",
        100,
        "The most that the panel, base included, may light up in any cell type.",
    ),
}
RULE_TITLES = {
    "rule": "Rule",
    "removed": "Genes left out",
    "rescued": "Let back in, or a best marker",
    "demand": "What it asks",
    "source": "Where it comes from",
}


def limit_input(work: Workspace, name: LimitName, value: float | None, where: Any) -> None:
    """Show the `value` in force, with where the preset comes from. An empty box is no limit."""
    path, source = f"fish.{name}", work.study.fish.preset.limits[name].source
    title, step, help = LIMITS[name]

    def store(typed: float | None) -> None:
        if typed == 0 and name.startswith("max"):
            raise PanelsmithError(f"'{title}' must be above 0. For no limit, empty the box.")
        work.set(path, typed)

    where.number_input(
        title,
        min_value=0.0,
        value=None,
        step=float(step),
        format="%g",
        placeholder="No limit",
        help=plain(f"{help} Empty the box for no limit. The platform's value: {source}"),
        **linked(work, path, None if value is None else float(value), store),
    )


def rules_tab(work: Workspace) -> None:
    """The limits, their effect on this reference, and the way around them."""
    _limits(work)
    with errors_shown():
        screen = screen_genes(work.reference, work.study.fish, work.design)
        allowed = screen.allowed
        st.markdown(f"**{allowed.sum():,} of {counted(len(allowed), 'gene')} pass these rules.**")
        table(
            screen.table.rename(columns=RULE_TITLES),
            "rules",
            "A gene may break several rules. Double-click a cell to read all of it.",
            height="content",
            column_config={"Genes left out": st.column_config.NumberColumn(format="localized")},
        )
        _rescue(work, screen)
    _order_size(work)


def _limits(work: Workspace) -> None:
    fish = work.study.fish
    *boxes, efficiency = st.columns(4)
    limit_input(work, "min_counts", fish.limit("min_counts"), boxes[0])
    limit_input(work, "max_counts", fish.limit("max_counts"), boxes[1])
    limit_input(work, "min_length", fish.limit("min_length"), boxes[2])
    number_box(
        work,
        "Detection efficiency",
        "fish.efficiency",
        where=efficiency,
        min_value=0.01,
        max_value=1.0,
        step=0.1,
        format="%g",
        help="The share of the reference's counts that your assay detects; 1 if as much or more. "
        "The default method and the scores allow for it. The limits stay as they are.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.multiselect(
            "Families to avoid",
            list(FAMILY_SOURCES),
            format_func=lambda name: FAMILIES[name].title,
            help="Recognised by their symbols. The table says who advises against each.",
            **linked(work, "fish.families", list(fish.avoided), partial(work.set, "fish.families")),
        )
        preset = replace(fish, **dict.fromkeys(EDITABLE, "auto"))  # type: ignore[arg-type]
        st.button(
            "Back to the platform's limits",
            on_click=action(work, work.set, "fish", preset),
            disabled=preset == fish,
            help="Undo your edits to these limits. Genes that you let back in stay so.",
        )


def _rescue(work: Workspace, screen: Screen) -> None:
    rescued, store = work.study.fish.rescue, partial(work.set, "fish.rescue")
    st.subheader("Let genes back in", anchor=False)
    # The rules that remove few genes come first: theirs are the ones that people miss.
    in_use = sorted((r for r in screen.rules if r.broken.any()), key=lambda r: r.broken.sum())
    if rules := {rule.title: rule for rule in in_use}:
        title = st.selectbox(
            "Genes left out by the rule",
            list(rules),
            key="rescue rule",
            help="Lists the genes that this rule removes.",
        )
        genes = removed_genes(work.reference, screen, rules[title])
        picked = table(
            genes.rename(columns=str.capitalize),
            "removed genes",
            "Those that differ most between types come first. Tick the ones to let back in.",
            # Ticks are kept by position, so they must not outlive the rows that they were made on.
            key=f"removed {hash((tuple(genes['gene']), rescued))}",
            on_select="rerun",
            height=min(38 + 35 * max(len(genes), 1), 250),
        )
        ticked = list(genes.index[picked.selection.rows])
        st.button(
            "Let the ticked genes back in",
            on_click=action(work, store, (*rescued, *ticked)),
            disabled=not ticked,
            help="They may then be chosen. To insist on a gene, require it instead.",
        )
    gene_list_input(
        work,
        "Genes let back in",
        rescued,
        store,
        key="rescue",
        help="These may be chosen whatever rule they break. The checklist still names them.",
    )


def _order_size(work: Workspace) -> None:
    fish = work.study.fish
    with st.expander("The size of the order"):
        size, cells, megabytes = st.columns(3)
        most = fish.size_limit(on_base=bool(work.study.design.base))
        limit_input(work, "max_genes", most.value, size)
        if not fish.preset.has_designer:
            return
        title = "Most cells in the reference"
        number_box(work, title, "fish.max_cells", where=cells, min_value=100, step=5000)
        title = "Largest reference, in MB"
        number_box(work, title, "fish.max_megabytes", where=megabytes, min_value=1.0, step=50.0)
