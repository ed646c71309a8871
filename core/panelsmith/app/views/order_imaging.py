"""The rounds and channels of RNAscope or HCR: the kit, the plan, and moving a gene."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.experiment_fish import gene_setting
from panelsmith.app.widgets import action, described, linked, number_box, plain, steady, table
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.imaging import ImagingPlan, imaged_genes, layout_of, plan_imaging
from panelsmith.assays.fish.kits import KITS, Imaging, KitName, Layout, kit_for
from panelsmith.assays.fish.vendor_names import panel_names
from panelsmith.errors import PanelsmithError
from panelsmith.genes.lists import parse_gene_list
from panelsmith.options import declared
from panelsmith.report.bench_sheet import (
    LEVELS_HELP,
    imaging_grid,
    plan_facts,
    plan_headline,
    plan_warnings,
)
from panelsmith.selection.panel import Panel


def plan_view(work: Workspace, panel: Panel) -> ImagingPlan | None:
    """The controls stay when there is no plan, as they may be the cause."""
    reference, fish = work.reference, work.study.fish
    genes, layout = imaged_genes(reference, panel), None
    with suppress(PanelsmithError):  # The plan says why.
        layout = layout_of(reference, panel, fish, fish.platform)
    st.subheader("Rounds and channels", anchor=False)
    _kit(work, len(genes), layout)
    _move(work, panel_names(reference, panel.design).labels(genes), layout)
    with st.container():
        plan = in_background(
            work,
            "Placing the genes",
            (panel.design, panel.genes),
            lambda _: plan_imaging(reference, panel),
        )
        if plan:
            st.markdown(f"**{plain(plan_headline(plan))}**")
            st.html(imaging_grid(plan, "places"))
            st.markdown("  \n".join(f"⚠ {plain(line)}" for line in plan_warnings(plan)))
    _further_options(work, layout)
    return plan


def _help(name: str) -> str:
    return plain(declared(Imaging)[name].description)


def _kits(work: Workspace) -> list[KitName]:
    kits: list[KitName] = ["hcr"] if work.study.fish.platform == "hcr" else ["multiplex", "hiplex"]
    return [name for name in KITS if name in (*kits, work.study.fish.kit)]


def _kit(work: Workspace, genes: int, layout: Layout | None) -> None:
    fish = work.study.fish
    kit = layout.kit if layout else kit_for(fish, fish.platform, genes)
    titles = {"auto": "The one that fits" + (f": {kit.title}" if fish.kit == "auto" else "")}
    titles |= {name: KITS[name].title for name in _kits(work)}
    kits, channels, rounds = st.columns([3, 5, 2])
    kits.selectbox(
        "Kit", list(titles), format_func=titles.__getitem__, **described(work, "fish.kit")
    )
    own = fish.channels if isinstance(fish.channels, tuple) else kit.dyes[: fish.channel_count]
    shown = list(layout.channels if layout else own)
    channels.multiselect(
        "Your channels",
        list(dict.fromkeys([*shown, *kit.dyes])),
        accept_new_options=True,
        help="Those that your microscope can image, besides DAPI. Remove one, or type your own, "
        "such as Cy3 or Opal 780.",
        **linked(work, "fish.channels", shown, partial(work.set, "fish.channels")),
    )
    number_box(work, "Rounds", "fish.rounds", where=rounds, placeholder="The fewest")


def _move(work: Workspace, symbols: dict[str, str], layout: Layout | None) -> None:
    fish = work.study.fish
    boxes = st.columns([3, 2, 3, 2, 2], vertical_alignment="bottom")
    gene = boxes[0].selectbox(
        "Move a gene",
        list(symbols),
        format_func=symbols.__getitem__,
        key="gene to move",
        help="Give it a round, a channel or both. The other genes are placed around it, and any "
        "risk shows under the grid.",
    )

    def choice(where: Any, title: str, name: str, among: Sequence[object], free: str) -> None:
        tied = gene_setting(work, name, gene, symbols[gene], free)
        options = dict.fromkeys([free, *among, st.session_state[tied["key"]]])
        where.selectbox(title, list(options), help=_help(name), **tied)

    choice(boxes[1], "To round", "in_round", range(1, layout.rounds + 1) if layout else (), "Any")
    choice(boxes[2], "To channel", "in_channel", layout.channels if layout else (), "Any")
    sold = [tag for name in _kits(work) if fish.kit in ("auto", name) for tag in KITS[name].tags]
    choice(boxes[3], "I own it as", "owned_probes", fish.probe_tags or sold, "Not owned")
    boxes[4].button(
        "Undo all moves",
        on_click=action(work, work.set, "fish", replace(fish, in_round={}, in_channel={})),
        disabled=not (fish.in_round or fish.in_channel),
        help="Probes that you own keep their place.",
    )


def _further_options(work: Workspace, layout: Layout | None) -> None:
    fish = work.study.fish

    def text(box: Any, title: str, name: str, value: str, parse: Any = str, **options: Any) -> None:
        store = steady(work, f"fish.{name}", value, lambda t: work.set(f"fish.{name}", parse(t)))
        box(title, help=_help(name), **options, **store)

    with st.expander("Genes read together, controls and background"):
        text(
            st.text_area,
            "Genes that you read together, one group a line",
            "read_together",
            "\n".join(", ".join(group) for group in fish.read_together),
            lambda typed: tuple(filter(None, map(parse_gene_list, typed.splitlines()))),
        )
        positive, negative, tags = (column.text_input for column in st.columns(3))
        text(positive, "Positive control", "positive_controls", ", ".join(fish.positive_controls))
        text(negative, "Negative control", "negative_control", fish.negative_control)
        own_tags = ", ".join(fish.probe_tags)
        text(tags, "Probes are sold as", "probe_tags", own_tags, placeholder="The kit's own")
        if layout:
            _backgrounds(work, layout)


def _backgrounds(work: Workspace, layout: Layout) -> None:
    def store(channel: str, level: float) -> None:
        work.set("fish.background", {**work.study.fish.background, channel: level})

    boxes, levels = st.columns(len(layout.channels)), layout.background.round(2).tolist()
    for box, channel, level in zip(boxes, layout.channels, levels, strict=True):
        box.number_input(
            plain(f"Background in {channel}"),
            step=0.1,
            help="How hard a dim gene is to see there: 0 as in far red, 1 as in green.",
            **linked(work, f"background {channel}", level, partial(store, channel)),
        )


def plan_details(plan: ImagingPlan) -> None:
    """The second grid, and what to buy."""
    st.subheader("What each cell type will look like", anchor=False)
    with st.container(height=480 if len(plan.levels) > 20 else "content", border=False):
        st.html(imaging_grid(plan, "levels"))
    st.caption(LEVELS_HELP)
    st.subheader("Probes and controls", anchor=False)
    order = plan.order.astype({"round": "string"}).fillna("")
    order = order.rename(columns={"tag": plan.layout.kit.tag_word}).rename(columns=str.capitalize)
    table(order, "probes", plan_facts(plan), height=400)
