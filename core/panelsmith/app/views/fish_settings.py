"""The FISH half of the Assay page: the platform, its rules and the crowding budget."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import (
    action,
    bound,
    chart,
    errors_shown,
    lead,
    linked,
    notes,
    number_box,
    plain,
    table,
    upload_once,
)
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.assay import cost_of_budget
from panelsmith.assays.fish.crowding import PanelLoad, budget_in_force, panel_load
from panelsmith.assays.fish.platforms import FAMILY_SOURCES, PRESETS, LimitName
from panelsmith.assays.fish.rules import Screen, removed_genes, screen_genes
from panelsmith.assays.fish.vendor_names import order_names, read_designable
from panelsmith.errors import counted
from panelsmith.genes.families import FAMILIES
from panelsmith.report.load_figure import LOAD_HELP, load_figure
from panelsmith.selection.panel import Panel

EDITABLE = ("min_counts", "max_counts", "min_length", "max_genes", "families")
TITLES = {
    "cell_type": "Cell type",
    "load": "Load",
    "from_base": "From the base panel",
    "brightest": "Brightest genes",
    "f1_within": "F1 within the budget",
    "f1_without": "F1 without it",
    "cost": "Cost",
}


def limit_input(
    work: Workspace, name: LimitName, title: str, value: float | None, *, step: float, help: str
) -> None:
    """Show the `value` in force, with where the preset comes from. An empty box is no limit."""
    path, source = f"fish.{name}", work.study.fish.preset.limits[name].source
    st.number_input(
        title,
        min_value=0.0,
        value=None,
        step=float(step),
        format="%g",
        placeholder="No limit",
        help=plain(f"{help} Empty the box for no limit. The preset: {source}"),
        **linked(work, path, None if value is None else float(value), partial(work.set, path)),
    )


def rules_tab(work: Workspace) -> None:
    """The limits, their effect on this reference, and the way around them."""
    _limits(work)
    with errors_shown():
        screen = screen_genes(work.reference, work.study.fish)
        allowed = screen.allowed
        st.markdown(f"**{allowed.sum():,} of {counted(len(allowed), 'gene')} may be chosen.**")
        table(
            screen.table.rename(columns=str.capitalize),
            "rules",
            "A gene may break several rules. Double-click a cell to read all of it.",
            height="content",
            column_config={"Removed": st.column_config.NumberColumn(format="localized")},
        )
        _rescue(work, screen)
    _rare_options(work)


def _limits(work: Workspace) -> None:
    fish = work.study.fish
    dim, bright, length, efficiency = st.columns(4)
    with dim:
        purpose = "A gene is too dim to detect if no type reaches this mean in the reference."
        title, value = "Lowest counts per cell", fish.limit("min_counts")
        limit_input(work, "min_counts", title, value, step=0.1, help=purpose)
    with bright:
        purpose = "A gene crowds cells on its own if any type passes this mean in the reference."
        title, value = "Highest counts per cell", fish.limit("max_counts")
        limit_input(work, "max_counts", title, value, step=10, help=purpose)
    with length:
        purpose = "Short transcripts hold few probes. This is the length of all exons together."
        title, value = "Shortest gene (nucleotides)", fish.limit("min_length")
        limit_input(work, "min_length", title, value, step=100, help=purpose)
    number_box(
        work,
        "Detection efficiency",
        "fish.efficiency",
        where=efficiency,
        min_value=0.01,
        max_value=1.0,
        step=0.1,
        format="%g",
        help="The share of the reference's counts that your assay detects: 0.2 is a fifth. The "
        "refined method then prefers genes that still show, and scores 'as measured' assume it. "
        "Leave it at 1 if your assay detects as much or more. It does not change the limits.",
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
            "Back to the preset",
            on_click=action(work, work.set, "fish", preset),
            disabled=preset == fish,
            help="Undo your edits to these limits. Rescued genes stay rescued.",
        )


def _rescue(work: Workspace, screen: Screen) -> None:
    rescued, store = work.study.fish.rescue, partial(work.set, "fish.rescue")
    st.subheader("Rescue genes", anchor=False)
    # The rules that remove few genes come first: theirs are the ones that people miss.
    in_use = sorted((r for r in screen.rules if r.broken.any()), key=lambda r: r.broken.sum())
    if rules := {rule.title: rule for rule in in_use}:
        title = st.selectbox(
            "Rule", list(rules), key="rescue rule", help="Lists the genes that this rule removes."
        )
        genes = removed_genes(work.reference, screen, rules[title])
        picked = table(
            genes.rename(columns=str.capitalize),
            "removed genes",
            "Those that differ most between types come first. Tick the ones to rescue.",
            # Ticks are kept by position, so they must not outlive the rows that they were made on.
            key=f"removed {hash((tuple(genes['gene']), rescued))}",
            on_select="rerun",
            height=min(38 + 35 * max(len(genes), 1), 250),
        )
        ticked = list(genes["gene"].iloc[picked.selection.rows])
        st.button(
            "Rescue the ticked genes",
            on_click=action(work, store, (*rescued, *ticked)),
            disabled=not ticked,
            help="They may then be chosen. To insist on a gene, require it instead.",
        )
    gene_list_input(
        work,
        "Rescued genes",
        rescued,
        store,
        key="rescue",
        help="These may be chosen whatever rule they break. The checklist still names them.",
    )


def _rare_options(work: Workspace) -> None:
    fish = work.study.fish
    with st.expander("The size of the order"):
        size, cells, megabytes = st.columns(3)
        with size:
            most = fish.most_genes(on_base=bool(work.study.design.base))
            purpose = "The checklist warns of a larger panel."
            limit_input(work, "max_genes", "Most genes in an order", most, step=10, help=purpose)
        if not fish.preset.takes_reference:
            return
        title = "Most cells in the reference"
        number_box(work, title, "fish.max_cells", where=cells, min_value=100, step=5000)
        title = "Largest reference, in MB"
        number_box(work, title, "fish.max_megabytes", where=megabytes, min_value=1.0, step=50.0)


def crowding_tab(work: Workspace, panel: Panel | None, load: PanelLoad | None) -> None:
    """The budget stays editable when there is no panel, as it may be the cause."""
    _budget(work)
    if panel is None or load is None:
        return
    chart(load_figure(load), "load", LOAD_HELP)
    if load.max_load is not None:
        _cost(work, panel)
    st.subheader("Load of each type", anchor=False)
    table(
        load.table.round().rename(columns=TITLES),
        "load by type",
        "Counts per 10,000 in the reference, summed over the panel and the base panel.",
    )


def _budget(work: Workspace) -> None:
    fish = work.study.fish
    box, source = st.columns([1, 2], vertical_alignment="bottom")
    with box:
        limit_input(
            work,
            "max_load",
            "Crowding budget, per 10,000",
            budget_in_force(work.reference, fish),
            step=100,
            help="The most that the panel, base included, may add up to in any cell type. Genes "
            "are chosen so that it holds.",
        )
    if fish.max_load == "auto":
        source.caption(plain(fish.source("max_load")))
    else:
        source.button(
            "Back to our default",
            on_click=action(work, work.set, "fish.max_load", "auto"),
            help=plain(fish.preset.limits["max_load"].source),
        )


def _cost(work: Workspace, panel: Panel) -> None:
    reference, settings = work.reference, work.study.evaluation
    st.subheader("What does the budget cost?", anchor=False)
    cost = in_background(
        work,
        "Scoring with and without the budget",
        (panel.design, settings.split),
        lambda progress: cost_of_budget(reference, panel, settings=settings, progress=progress),
        button="Measure the cost in F1",
    )
    if cost is None:
        st.caption("Chooses genes with and without the budget, and scores both on held-out cells.")
        return
    st.markdown(f"**{plain(cost.verdict)}**")
    if cost.within.panels == cost.without.panels:
        return
    table(
        cost.table.round(3).rename(columns=TITLES),
        "cost of the budget",
        "F1 is 1 when a type is always recognised and never mistaken. Crowding itself is not "
        "simulated, so this is the budget's price and not its benefit.",
    )
    notes(cost.within.notes)


def fish_settings(work: Workspace) -> None:
    """The platform and its answer, then crowding, the rules for genes and the vendor's lists."""
    st.radio(
        "Platform",
        list(PRESETS),
        format_func=lambda platform: PRESETS[platform].title,
        horizontal=True,
        help="Sets the limits that you have not edited, and the format of the order.",
        **bound(work, "fish.platform"),
    )
    with st.container():
        panel = panel_if_ready(work)
        load = panel_load(work.reference, panel, work.study.fish) if panel else None
        if panel and load:
            lead(load.verdict)
            notes(panel.notes)
    crowding, rules, lists = st.tabs(
        ["Crowding", "Rules for genes", "Base panel and vendor's list"],
        key="fish tab",
        on_change="rerun",
    )
    if crowding.open:
        with crowding:
            crowding_tab(work, panel, load)
    if rules.open:
        with rules:
            rules_tab(work)
    if lists.open:
        with lists:
            _base_panel(work)
            _designable(work)


def _base_panel(work: Workspace) -> None:
    gene_list_input(
        work,
        "Base panel",
        work.study.design.base,
        partial(work.set, "design.base"),
        key="base",
        help="A catalogue panel that yours adds to: its gene_panel.json, or any list. Its genes "
        "are not ordered again and cost nothing of m, but they count towards the load.",
    )


def _designable(work: Workspace) -> None:
    designable = work.study.fish.designable
    st.subheader("The vendor's designable genes", anchor=False)
    if not designable:
        st.caption(
            "Without this list, a chosen gene may turn out to have no probes. Download it from "
            "the vendor's site; we may not ship it."
        )
        upload_once(
            work,
            "List of designable genes",
            lambda name, content: work.set("fish.designable", read_designable(content, name)),
            key="designable file",
            help="CSV or Excel with Ensembl ids and the vendor's symbols, joined by the ids.",
            max_upload_size=50,
        )
        return
    genes = work.reference.genes
    names = order_names(genes, designable)
    renamed = int((names.listed & (names.symbols != genes.symbols)).sum())
    st.markdown(
        f"The list has {counted(len(designable), 'gene')}, and {names.listed.sum():,} of the "
        f"reference's {len(genes):,} are on it. For {renamed:,} of those the vendor has another "
        "symbol, and the order uses the vendor's."
    )
    st.button(
        "Remove the list",
        on_click=action(work, work.set, "fish.designable", {}),
        help="Any gene may be chosen again, and another list can be loaded.",
    )
