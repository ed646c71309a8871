"""The FISH half of the Experiment page: the platform, what it leaves out, and crowding."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.views.experiment_fish_rules import limit_input, rules_tab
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
from panelsmith.assays.fish.budget_cost import budget_cost
from panelsmith.assays.fish.crowding import PanelLoad, budget_in_force, panel_load
from panelsmith.assays.fish.platforms import PRESETS
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.assays.fish.vendor_names import read_designable, read_probe_sets, vendor_names
from panelsmith.errors import counted, name_some
from panelsmith.report.load_figure import LOAD_HELP, load_figure
from panelsmith.report.panel_figures import dot_plot, panel_symbols
from panelsmith.selection.markers import type_signatures
from panelsmith.selection.panel import Panel

DOTS = (
    "A good marker is a large vivid dot in one type. A very bright one also spills into others. "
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
    in_use = work.study.experiment if work.study.experiment in PRESETS else None
    st.radio(
        label,
        list(PRESETS),
        index=None,
        format_func=lambda platform: PRESETS[platform].title,
        horizontal=True,
        help="Sets which genes can be imaged, and the format of the order. RNAscope and HCR take "
        "a handful of genes, read by eye; the others take hundreds.",
        **linked(work, "platform", in_use, work.use_experiment),
    )
    if in_use and work.study.fish.by_eye:
        targets, size = st.columns([3, 1])
        targets.multiselect(
            "Types that you are after",
            work.reference.types,
            placeholder="All types",
            **described(work, "design.targets"),
        )
        number_box(work, "Number of genes", "design.m", where=size, key="handful")


def gene_setting(work: Workspace, name: str, gene: str, symbol: str, unset: object = None) -> Any:
    """Keyword arguments that tie a widget to one gene's entry in a FISH setting, such as its round.

    A project may hold the entry under the gene's `symbol`, in any letter case.
    """
    path, chosen = f"fish.{name}", getattr(work.study.fish, name)
    entry = next((entry for entry in chosen if entry.casefold() == symbol.casefold()), gene)

    def store(value: object) -> None:
        others = {other: old for other, old in chosen.items() if other != entry}
        work.set(path, others if value == unset else {**others, gene: value})

    return linked(work, path, chosen.get(entry, unset), store)


def _crowding(work: Workspace, panel: Panel | None, load: PanelLoad | None) -> None:
    """The budget stays editable when there is no panel, as it may be the cause."""
    _budget(work)
    if panel is None or load is None:
        return
    chart(load_figure(load), "load", LOAD_HELP)
    if work.study.fish.preset.probe_sets:
        _probe_sets(work, panel, load)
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
    limit_input(work, "max_load", budget_in_force(work.reference, fish, work.design), box)
    if fish.max_load == "auto":
        source.caption(plain(fish.source("max_load")))
    else:
        source.button(
            "Back to our default",
            on_click=action(work, work.set, "fish.max_load", "auto"),
            help=plain(fish.preset.limits["max_load"].source),
        )


def _probe_sets(work: Workspace, panel: Panel, load: PanelLoad) -> None:
    ordered = load.by_gene.drop(columns=list(load.base)).max()
    names = dict(zip(ordered.index, panel.measured[len(load.base) :], strict=True))
    st.subheader("Dim a bright gene", anchor=False)
    genes, sets, full = st.columns(3)
    if gene := genes.selectbox(
        "Gene",
        ordered.sort_values(ascending=False).index,
        key="gene to dim",
        help="The genes that you order, the brightest first.",
    ):
        sets.number_input(
            "Its probe sets",
            min_value=1,
            value=None,
            placeholder=f"{load.probe_sets.get(gene, load.full)}, as the budget allows",
            help="Goes into the order's column 'Probe sets'. We estimate that half the sets give "
            "half the spots. Leave it empty, and a marker gets fewer only if the budget needs it.",
            **gene_setting(work, "probe_sets", names[gene], gene),
        )
    usual = f"{work.study.fish.preset.probe_sets}, as in the vendor's panels"
    number_box(work, "Sets of a full gene", "fish.full_probe_sets", where=full, placeholder=usual)


def _cost(work: Workspace, panel: Panel) -> None:
    reference, settings = work.reference, work.study.evaluation
    st.subheader("What does the budget cost?", anchor=False)
    cost = in_background(
        work,
        "Scoring with and without the budget",
        (panel.design, settings.split),
        lambda progress: budget_cost(reference, None, panel, settings=settings, progress=progress),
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
            lead(_by_eye(work, panel) if fish.by_eye else load.verdict)
            notes(note for note in panel.notes if note != load.verdict)
    tabs = {
        "Markers": partial(_markers, work, panel),
        "Crowding": partial(_crowding, work, panel, load),
        "Rules for genes": partial(rules_tab, work),
        "Base panel and vendor's list": partial(_lists, work),
    }
    if not fish.by_eye:
        del tabs["Markers"]
    elif fish.limit("max_load") is None:
        del tabs["Crowding"]
    drawn = st.tabs(list(tabs), key=f"fish tab {next(iter(tabs))}", on_change="rerun")
    for tab, show in zip(drawn, tabs.values(), strict=True):
        if tab.open:
            with tab:
                show()


def _by_eye(work: Workspace, panel: Panel) -> str:
    unmarked = list(type_signatures(work.reference, panel).query("not clear")["cell_type"])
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
    base_panel(work)
    vendors_list(work)


def base_panel(work: Workspace) -> None:
    """The box for a base panel. A Xenium panel's file also gives its numbers of probe sets."""
    earlier = work.study.fish.base_probe_sets if work.design.base else {}

    def keep_probe_sets(name: str, content: bytes) -> None:
        work.set("fish.base_probe_sets", {**earlier, **read_probe_sets(content, name)})

    gene_list_input(
        work,
        "Base panel",
        work.study.design.base,
        partial(work.set, "design.base"),
        key="base",
        on_file=keep_probe_sets,
        help="Genes that you already own: a vendor's table, a gene_panel.json or any list. They "
        "are measured too, but are not ordered again and take no place in your panel.",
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
    names = vendor_names(work.reference, designable)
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
