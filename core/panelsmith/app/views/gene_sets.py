"""Biology that the reference cannot supply: shipped modules, the user's own sets, and pairs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import streamlit as st

from panelsmith.app.background import panel_soon
from panelsmith.app.widgets import action, linked, notes, number_box, steady, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.genes.modules import Group, gene_modules, group_name, parse_groups, read_groups
from panelsmith.genes.sets import parse_gene_sets, read_gene_sets

SETS_TAKEN_UNASKED = 6


@dataclass
class OwnSets:
    """The `text` in the box with the sets `pasted` there, and every set that is `known` by now."""

    text: str = ""
    pasted: Collection[str] = ()
    known: dict[str, Collection[str]] = field(default_factory=dict)


def modules_and_pairs(work: Workspace) -> None:
    """Choose among the shipped modules and the user's own. The design holds only those in use."""
    own, in_use = work.view(OwnSets), work.design.gene_sets
    own.known = {**own.known, **in_use}
    shipped = gene_modules("programme") | gene_modules("hallmark")
    offered = {**own.known, **shipped, **own.known}
    left, right = st.columns([3, 2])
    left.multiselect(
        "Sets in use",
        list(offered),
        placeholder="Checkpoints, cycling, a hallmark…",
        help="From each, the panel takes genes that are detectable and vary in this tissue. The "
        "hallmark sets are MSigDB's (Liberzon et al. 2015), and our other modules model-labelled.",
        **linked(
            work,
            "sets in use",
            list(in_use),
            lambda names: work.set("design.gene_sets", {name: offered[name] for name in names}),
        ),
    )
    number_box(work, "Genes from each set", "design.per_set", where=right)

    groups = {group_name(group): tuple(group) for group in work.design.together}
    pairs = gene_modules("pair") | groups

    def take_pairs(names: list[str]) -> None:
        work.set("design.together", tuple(tuple(pairs[name]) for name in names))

    def paste() -> None:
        _add_groups(work, parse_groups(st.session_state["pasted pairs"]))
        st.session_state["pasted pairs"] = ""  # Text that is refused stays to be corrected.

    left, right = st.columns([3, 2])
    left.multiselect(
        "Pairs and complexes",
        list(pairs),
        placeholder="CD47–SIRPA…",
        help="Each is taken whole or not at all. Those on offer are model-labelled.",
        **linked(work, "pairs in use", list(groups), take_pairs),
    )
    right.text_area(
        "Or paste your own",
        key="pasted pairs",
        placeholder="CXCL12, CXCR4",
        help="One pair or complex a line.",
        height=68,
        on_change=action(work, paste),
    )
    names = [*(f"'{name}'" for name in in_use), *map(" + ".join, groups.values())]
    with st.container():  # Say here, where they were chosen, which of them fell short.
        if names and (panel := panel_soon(work)):
            notes(note for note in panel.notes if any(name in note for name in names))


def _add_groups(work: Workspace, groups: list[Group]) -> None:
    work.set("design.together", tuple(dict.fromkeys([*map(tuple, work.design.together), *groups])))


def gene_sets(work: Workspace) -> None:
    """The modules and pairs, with boxes in which to paste or load sets."""
    own = work.view(OwnSets)

    def use(new: dict[str, list[str]], without: Collection[str] = ()) -> None:
        own.known = {name: own.known[name] for name in own.known if name not in without} | new
        rest = {name: genes for name, genes in work.design.gene_sets.items() if name not in without}
        work.notices += getattr(new, "notes", ())
        if len(new) > SETS_TAKEN_UNASKED:
            work.notices.append(f"{counted(len(new), 'set')} were read. Choose under Sets in use.")
        work.set("design.gene_sets", rest if len(new) > SETS_TAKEN_UNASKED else rest | new)

    def paste(typed: str) -> None:
        own.text = typed  # A line that is refused stays to be corrected.
        use(new := parse_gene_sets(typed), without=own.pasted)
        own.pasted = list(new)

    def load(name: str, content: bytes) -> None:
        use(read_gene_sets(content, name))

    def load_pairs(name: str, content: bytes) -> None:
        _add_groups(work, read_groups(content, name))

    modules_and_pairs(work)
    left, right = st.columns([3, 2])
    left.text_area(
        "Paste gene sets",
        placeholder="hypoxia: CA9, VEGFA, SLC2A1\ninterferon: ISG15, IFI6, MX1",
        help="One set a line: its name, a colon and its genes.",
        height=110,
        **steady(work, "pasted sets", own.text, paste),
    )
    with right:
        help = "A GMT file, a marker table, or any table with set names and genes."
        upload_once(work, "Or load them", load, key="sets", help=help, max_upload_size=50)
        help = "One pair a row, or a table with columns such as ligand and receptor."
        upload_once(work, "Load pairs", load_pairs, key="pairs", help=help, max_upload_size=50)
