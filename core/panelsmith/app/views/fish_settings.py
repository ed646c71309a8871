"""The FISH half of the Assay page: the platform, what it leaves out, and crowding."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.views.fish_rules import limit_input, rules_tab
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import (
    action,
    chart,
    described,
    lead,
    linked,
    notes,
    number_box,
    plain,
    table,
    upload_once,
)
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.assay import Fish, cost_of_budget
from panelsmith.assays.fish.crowding import PanelLoad, budget_in_force, panel_load
from panelsmith.assays.fish.platforms import PRESETS
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.assays.fish.stand_ins import LostMarkers, keeping, lost_markers, overfilled_by
from panelsmith.assays.fish.vendor_names import order_names, read_designable
from panelsmith.errors import counted, name_some
from panelsmith.report.load_figure import LOAD_HELP, load_figure
from panelsmith.report.panel_figures import dot_plot, panel_symbols
from panelsmith.selection.markers import type_signatures
from panelsmith.selection.panel import Panel

MOST_OFFERS = 8
DOTS = (
    "A good marker is a large dark dot in one type. A very bright one also spills into the others. "
    "Size: the share of cells that show the gene. Colour: how strongly."
)
TITLES = {
    "cell_type": "Cell type",
    "load": "Transcripts per 10,000",
    "from_base": "From the base panel",
    "brightest": "Brightest genes",
    "f1_within": "Score within the budget",
    "f1_without": "Score without it",
    "cost": "Cost",
}


def platform_choice(work: Workspace, label: str) -> None:
    """Choose FISH on some platform and, for a handful of genes, the types that they are for."""
    st.radio(
        label,
        list(PRESETS),
        index=None,
        format_func=lambda platform: PRESETS[platform].title,
        horizontal=True,
        help="Sets which genes can be imaged, and the format of the order. RNAscope and HCR take "
        "a handful of genes, read by eye; the others take hundreds.",
        **linked(
            work,
            "platform",
            work.study.fish.platform if work.study.assay == Fish.kind else None,
            work.use_experiment,
        ),
    )
    if work.study.assay == Fish.kind and work.study.fish.preset.handful:
        _handful(work)


def lost_markers_offer(work: Workspace, panel: Panel) -> list[str]:
    """Name the best markers that the limits left out, each with a button that keeps it.

    Returns the panel's other notes, which are still to be shown.
    """
    if work.study.assay != Fish.kind:
        return list(panel.notes)
    lost = lost_markers(work.reference, panel, work.study.fish)

    def button(marker: LostMarkers, gene: str, symbol: str) -> None:
        design, budget = keeping(work.reference, panel, work.study.fish, gene, marker.stand_in)
        label, what = f"Keep {symbol}", f"{symbol} is now required."
        if budget:
            design = replace(design, assay=replace(work.study.fish, max_load=budget))
            label += f" (budget {budget:,.0f})"
            what += f" The crowding budget rose to {budget:,.0f}."
        elif crowded := overfilled_by(work.reference, panel, work.study.fish, gene):
            label += " (over the budget)"
            what += f" That puts {name_some(crowded)} over the crowding budget."
        st.button(
            f":small[{plain(label)}]",
            type="tertiary",
            icon=":material/add_circle:",
            key=f"keep {gene} for {marker.cell_type}",
            on_click=action(work, work.change, what, design),
            help="Require this gene" + ", and raise the crowding budget to fit it" * bool(budget),
        )

    def offer(marker: LostMarkers) -> None:
        with st.container(horizontal=True, vertical_alignment="center", gap="small"):
            st.markdown(f":small[{plain(marker.sentence)}]")
            for gene, symbol in marker.genes.items():
                button(marker, gene, symbol)

    with st.container(gap=None):
        for marker in lost[:MOST_OFFERS]:
            offer(marker)
        if more := lost[MOST_OFFERS:]:
            with st.expander(f"The best markers of {counted(len(more), 'more type')} are left out"):
                for marker in more:
                    offer(marker)
    return [note for note in panel.notes if note not in {marker.sentence for marker in lost}]


def crowding_tab(work: Workspace, panel: Panel | None, load: PanelLoad | None) -> None:
    """The budget stays editable when there is no panel, as it may be the cause."""
    _budget(work)
    if panel is None or load is None:
        return
    chart(load_figure(load), "load", LOAD_HELP)
    if load.max_load is not None:
        _cost(work, panel)
    st.subheader("Crowding in each type", anchor=False)
    table(
        load.table.round().rename(columns=TITLES),
        "load by type",
        "Of every 10,000 transcripts of a type in the reference, those that the panel and any "
        "base panel light up.",
    )


def _budget(work: Workspace) -> None:
    fish = work.study.fish
    box, source = st.columns([1, 2], vertical_alignment="bottom")
    with box:
        limit_input(
            work,
            "max_load",
            "Crowding budget (transcripts per 10,000)",
            budget_in_force(work.reference, fish),
            step=100,
            help="The most that the panel, base included, may light up in any cell type. Genes "
            "are chosen to fit, and you are told if genes that you insist on do not.",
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
        button="Find out",
    )
    if cost is None:
        st.caption("Chooses genes with and without the budget, and tests both on other cells.")
        return
    st.markdown(f"**{plain(cost.verdict)}**")
    if cost.within.panels == cost.without.panels:
        return
    table(
        cost.table.round(3).rename(columns=TITLES),
        "cost of the budget",
        "The score (F1) is 1 when a type is always recognised and never mistaken. Crowding itself "
        "is not simulated, so this is the budget's price and not its benefit.",
    )
    notes(cost.within.notes)


def fish_settings(work: Workspace) -> None:
    """The platform and its answer, then crowding, the rules for genes and the vendor's lists."""
    fish = work.study.fish
    platform_choice(work, "Platform")
    with st.container():
        panel = panel_if_ready(work)
        load = panel_load(work.reference, panel, fish) if panel else None
        if panel and load:
            lead(_by_eye(work, panel) if fish.preset.handful else load.verdict)
            notes(lost_markers_offer(work, panel))
    tabs = {
        "Markers": partial(_markers, work, panel),
        "Crowding": partial(crowding_tab, work, panel, load),
        "Rules for genes": partial(rules_tab, work),
        "Base panel and vendor's list": partial(_lists, work),
    }
    if not fish.preset.handful:
        del tabs["Markers"]
    elif fish.limit("max_load") is None:
        del tabs["Crowding"]
    drawn = st.tabs(list(tabs), key=f"fish tab {next(iter(tabs))}", on_change="rerun")
    for tab, show in zip(drawn, tabs.values(), strict=True):
        if tab.open:
            with tab:
                show()


def _handful(work: Workspace) -> None:
    targets, size = st.columns([3, 1])
    targets.multiselect(
        "Types that you are after",
        work.reference.types,
        placeholder="All types",
        **described(work, "design.targets"),
    )
    number_box(work, "Number of genes", "design.m", where=size, key="handful")


def _by_eye(work: Workspace, panel: Panel) -> str:
    signatures = type_signatures(work.reference, panel)
    unmarked = list(signatures["cell_type"][~signatures["clear"]])
    genes = name_some(panel.table["symbol"], 12)
    if not unmarked:
        return f"With {genes}, each type that you are after has a clear marker."
    advice = "" if panel.design.targets else " Pick the types that you are after above."
    return f"With {genes}, there is no clear marker for {name_some(unmarked, 6)}.{advice}"


def _markers(work: Workspace, panel: Panel | None) -> None:
    if panel:
        symbols = panel_symbols(work.reference, panel)
        chart(dot_plot(work.reference, panel.measured, names=symbols), "markers", DOTS)


def _lists(work: Workspace) -> None:
    _base_panel(work)
    vendors_list(work)


def _base_panel(work: Workspace) -> None:
    gene_list_input(
        work,
        "Base panel",
        work.study.design.base,
        partial(work.set, "design.base"),
        key="base",
        help="A catalogue panel that yours adds to: the vendor's table or gene_panel.json, or any "
        "list. Its genes are not ordered again and take no place in yours, but add to crowding.",
    )


def vendors_list(work: Workspace) -> None:
    """Load the list of the genes that the vendor has probes for, or remove it."""
    designable = work.study.fish.designable

    def use(what: str, listed: dict[str, str]) -> None:
        fish = replace(work.study.fish, designable=listed)
        screen_genes(work.reference, fish)  # Refuses a list that has none of these genes.
        work.change(what, replace(work.design, assay=fish))

    st.subheader("The genes that the vendor has probes for", anchor=False)
    if not designable:
        st.caption(
            "Without this list, a chosen gene may turn out to have no probes. Download it from "
            "the vendor's site."
        )
        upload_once(
            work,
            "List of designable genes",
            lambda name, content: use(f"Loaded {name}.", read_designable(content, name)),
            key="designable file",
            help="Text, CSV or Excel, with the vendor's symbols, Ensembl ids or both.",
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
        on_click=action(work, use, "Removed the vendor's list.", {}),
        help="Any gene may be chosen again, and another list can be loaded.",
    )
