"""What the user asks of a sort, and the plan's gates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.experiment_facs import antibody_list
from panelsmith.app.widgets import (
    action,
    bound,
    chart,
    csv_button,
    download,
    linked,
    number_box,
    percent_column,
    plain,
    slider,
    steady,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.assays.facs.gate_tree import GateNode
from panelsmith.assays.facs.gates import MIN_DONOR_CELLS, Gate
from panelsmith.assays.facs.gating_ml import gating_ml, is_cytometry
from panelsmith.assays.facs.markers import antibody_layer, with_antibodies
from panelsmith.assays.facs.own_strategy import EXAMPLE
from panelsmith.assays.facs.plan import OwnStrategy, SortPlan, percent
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sorting import current_targets, design_sort
from panelsmith.options import declared
from panelsmith.reference.donors import donor_columns
from panelsmith.report.sort_sheet import (
    gate_caption,
    gate_figure,
    sort_sheet,
    sort_workbook,
    tree_diagram,
)

SEARCH, NEEDED = "Finding gates", "marker options needed"
MIN_PERCENT = 0.0001
MAX_PLOTS = 9


@dataclass
class Shown:
    """Of several targets, the one whose figures are shown."""

    target: str = ""


def sort_controls(work: Workspace) -> None:
    """The targets, the colours, and the trade between purity and recovery."""
    settings = work.study.sort

    def store_targets(targets: list[str]) -> None:
        shares = settings.frequencies_of(targets)
        work.set("sort", replace(work.study.sort, targets=tuple(targets), frequencies=shares))

    targets = current_targets(work.reference, settings)
    chosen = [name for name in settings.targets if name in targets]
    who, colours, reserved, trade = st.columns([4, 1.6, 2, 3])
    who.multiselect(
        "Populations to sort",
        work.reference.types,
        placeholder=f"Showing {targets[0]}. Choose your own",
        help="Each gets its own gates and its own tube. They share the colours.",
        **linked(work, "sort targets", chosen, store_targets),
    )
    number_box(work, "Colours", "sort.colours", where=colours)
    number_box(work, "Kept for viability", "sort.reserved", where=reserved)
    slider(
        work,
        "Favour recovery (left) or purity (right)",
        "sort.purity_weight",
        where=trade,
        min_value=0.05,
        max_value=0.95,
        step=0.05,
        help="Looser gates lose fewer of your cells. Tighter gates let fewer others through.",
    )
    boxes = (
        ("Markers that must be used", "require", "For example CD45, CD3"),
        ("Dump channel", "dump", "For example CD14, CD19; or auto"),
        ("Markers to avoid", "exclude", "For example CD16"),
    )
    for column, (label, name, example) in zip(st.columns(3), boxes, strict=True):
        store = partial(work.set, f"sort.{name}")
        column.text_input(
            label,
            placeholder=example,
            help=declared(SortSettings)[name].description,
            **steady(work, f"sort {name}", ", ".join(getattr(settings, name)), store),
        )


def marker_options(work: Workspace) -> None:
    """The rarer choices: the lab's antibodies, the matrix and the samples."""
    reference = work.reference
    # A search that failed is mended here, and the box stays open while that is done.
    search = work.jobs.get(SEARCH)
    if search and search.failed and not search.cancelled and work.study.facs.antibodies:
        st.session_state[NEEDED] = True
    with st.expander("Your lab's antibodies, and more", st.session_state.get(NEEDED, False)):
        protein = work.study.sort.prefer_antibodies
        antibody_list(work, reference.derived(with_antibodies) if protein else reference)
        if antibody_layer(reference):
            st.checkbox(
                "Use the file's antibody counts",
                help="Untick to plan from RNA, which covers more markers but is only a hypothesis.",
                **bound(work, "sort.prefer_antibodies"),
            )
        donor = work.study.sort.donor
        columns = donor_columns(reference.source.obs, reference.reading.label)
        columns = [*columns, *filter(None, [reference.donors.column, donor])]
        if len(choices := [*dict.fromkeys(["auto", *columns]), None]) > 2:
            words = {"auto": "Let Panelsmith choose", None: "Treat each file as one sample"}
            choice_of = {words.get(choice, choice): choice for choice in choices}
            st.selectbox(
                "Set the gates anew for each",
                list(choice_of),
                help="A sorter sets gates for each sample. Purity and recovery are given for each.",
                width=400,
                **linked(
                    work,
                    "sort donor",
                    words.get(donor, donor),
                    lambda word: work.set("sort.donor", choice_of[word]),
                ),
            )


def plan_if_ready(work: Workspace) -> SortPlan | None:
    """The plan for the current choices. Editing a threshold or a frequency starts no new search."""
    reference, facs, settings = work.reference, work.study.facs, work.study.sort
    asked = settings.for_search()
    search = partial(design_sort, reference, facs, asked)
    found = in_background(work, SEARCH, (facs, asked), search)
    return found and work.cached(_with_settings, found, settings)


def _with_settings(plan: SortPlan, settings: SortSettings) -> SortPlan:
    return replace(plan, settings=settings)


def departure(work: Workspace, plan: SortPlan) -> None:
    """Unusual gates that do clearly better, or the way back from them."""
    usual = plan.settings.usual_gates
    if usual and not plan.departure:
        return
    words, button = st.columns([4, 1], vertical_alignment="center")
    chosen = "These gates were chosen for purity and recovery alone, usual or not."
    words.info(plain(plan.departure_offer or chosen))
    switched = replace(plan.settings, usual_gates=not usual, thresholds={})
    button.button(
        "Use these gates" if usual else "Back to the usual gates",
        on_click=action(work, work.set, "sort", switched),
        help=declared(SortSettings)["usual_gates"].description,
    )


def _shown_target(work: Workspace, plan: SortPlan) -> str:
    shown = work.view(Shown).target
    return shown if shown in plan.targets else plan.targets[0]


def choose_target(work: Workspace, plan: SortPlan) -> str:
    """Of several targets, the one whose figures are shown."""
    shown = _shown_target(work, plan)
    if len(plan.targets) > 1:
        st.radio(
            "Show the figures of",
            plan.targets,
            format_func=plain,
            horizontal=True,
            help="One stain serves all of them; each has its own gates.",
            **linked(work, "sort shown", shown, partial(setattr, work.view(Shown), "target")),
        )
    return shown


def gating_tree(work: Workspace, plan: SortPlan) -> None:
    """The stains, the tree, and a plot for each of its steps."""
    if not plan.markers:
        return
    stains = [
        " + ".join((same["marker"] + " " + same["fluorophore"]).str.strip())
        + (" (one dump colour)" if same["dump"].any() else "")
        for _, same in plan.stains.groupby("colour")
    ]
    spare = plan.settings.max_markers - len(plan.colours)
    unused = f" Colours left free, as more markers would add little: {spare}." if spare else ""
    st.markdown(f"**Stain with** {plain(', '.join(stains) + '.' + unused)}")
    st.html(tree_diagram(plan))
    nodes = plan.tree
    if len(nodes) > MAX_PLOTS:
        target = _shown_target(work, plan)
        nodes = [node for node in nodes if target in node.targets]
        st.caption(plain(f"The plots are those of {target}. Choose another below them."))
    across = 2 if len(nodes) in (1, 2, 4) else 3
    for start in range(0, len(nodes), across):
        for node, column in zip(nodes[start:], st.columns(across), strict=False):
            with column:
                view = plan.view(node)
                chart(gate_figure(view, plan), f"gate {node.number}", gate_caption(view))
                _thresholds(work, plan, node)
    if plan.settings.thresholds:
        reset = action(work, work.set, "sort.thresholds", {})
        st.button("Reset the thresholds", on_click=reset, help="Back to the proposed ones.")


def _thresholds(work: Workspace, plan: SortPlan, node: GateNode) -> None:
    def store(gate: Gate, value: float | None) -> None:
        edits = dict(work.study.sort.thresholds)
        for target in node.targets:
            moved = {**edits.get(target, {}), gate.key: value}
            edits[target] = {key: level for key, level in moved.items() if level is not None}
        work.set("sort.thresholds", {target: some for target, some in edits.items() if some})

    for gate, column in zip(node.gates, st.columns(max(len(node.gates), 2)), strict=False):
        placed = plan.channels[gate.marker].placement
        typical = f", for a typical {plan.donor_kind}" if placed else ""
        key = f"threshold {node.targets[0]} {gate.key}"
        column.number_input(
            plain(f"{gate.name} {gate.side}"),
            value=None,
            step={"intensity": 100.0, "log value": 0.1}.get(plan.unit, 1.0),
            format="%g",
            help=plain(f"In {plan.unit}{typical}. Empty it to get the proposed threshold back."),
            **linked(work, key, gate.threshold, partial(store, gate)),
        )


def target_figures(work: Workspace, plan: SortPlan, target: str) -> None:
    """Purity and recovery gate by gate, the target's real frequency, and the contaminants."""
    words, frequency = st.columns([3, 1.3], vertical_alignment="center")
    words.markdown("\n\n".join(map(plain, plan.details(target))))
    with frequency:
        number_box(work, "Cells you need", "sort.cells_wanted", step=10_000)
        _frequency(work, plan, target)
    _tables(plan, target, "")


def _tables(plan: SortPlan, target: str, whose: str) -> None:
    """One target's gates with their thresholds, its contaminants, and its figures by sample."""
    left, right = st.columns([3, 2])
    gates = plan.table[plan.table["target"] == target]
    limits = gates["threshold"].map("{:g}".format, na_action="ignore").fillna("").astype(str)
    gates = gates.assign(keep=gates["keep"] + " " + limits)
    with left:
        frame = gates[["gate", "keep", "passed", "purity", "recovery"]]
        help = "Purity is the target's share of the tube; recovery is the share of the target kept."
        _shares(frame, f"{whose}gates of one target", help)
    if len(others := plan.outcomes[target].contaminants):
        with right:
            frame = others.rename_axis("contaminant").reset_index(name="share")
            _shares(frame, f"{whose}contaminants", "What else is in the sorted tube.", height=240)
    if plan.donor_kind:
        frame = plan.donors_of(target).drop(columns="target").reset_index(names="sample")
        help = (
            f"{target} in each {plan.donor_kind}, the worst first. One with under "
            f"{MIN_DONOR_CELLS} cells of it is not judged while others have more."
        )
        _shares(frame, f"{whose}purity and recovery by sample", help, height=300)


def _shares(frame: pd.DataFrame, name: str, help: str, **options: Any) -> None:
    """A table with its shares as percentages. A long name leaves room for its share."""
    columns = {key: key.capitalize() for key in frame.columns} | {"cells": "Cells of the target"}
    columns |= {key: percent_column(columns[key]) for key in frame.select_dtypes(float).columns}
    wide = {"contaminant": st.column_config.TextColumn("Contaminant", width="medium")}
    table(frame, name, help, column_config=columns | wide, **options)


def own_strategy(work: Workspace, plan: SortPlan, target: str) -> None:
    """The user's gates beside the plan's."""

    def store(text: str) -> None:
        others = {k: gates for k, gates in work.study.sort.strategies.items() if k != target}
        work.set("sort.strategies", others | ({target: text.strip()} if text.strip() else {}))

    text = plan.settings.strategies.get(target, "")
    st.text_input(
        plain(f"Score my own strategy for {target}"),
        placeholder=EXAMPLE,
        help=plain("Markers, each with +, −, high, low or dim. Each gets its best threshold."),
        **steady(work, f"strategy {target}", text, store),
    )
    if isinstance(own := plan.own_strategies.get(target), OwnStrategy):
        st.markdown(plain(own.sentence))
        _tables(own.plan, target, "your ")
    elif own:
        st.error(plain(own))


def _frequency(work: Workspace, plan: SortPlan, target: str) -> None:
    def store(value: float | None) -> None:
        shares = work.study.sort.frequencies_of([name for name in plan.targets if name != target])
        work.set("sort.frequencies", shares if value is None else {**shares, target: value / 100})

    share = plan.settings.frequencies.get(target)
    st.number_input(
        "Frequency in your sample (%)",
        MIN_PERCENT,
        100 - MIN_PERCENT,
        value=None,
        step=1.0,
        format="%g",
        placeholder=f"{percent(plan.outcomes[target].frequency)} assumed",
        help="The same gates give a less pure tube when the target is rarer than in the reference.",
        **linked(work, f"frequency {target}", share and round(100 * share, 8), store),
    )
    if share:
        st.checkbox(
            "Choose the gates for it",
            help="Search again with the frequencies that you entered. Rarer means tighter gates.",
            **bound(work, "sort.tune_to_frequencies"),
        )


def downloads(plan: SortPlan) -> None:
    files: list[tuple[str, Any, str, str]] = [
        ("Printable page", sort_sheet, "html", "Stains, plots and gates, for the flow core."),
        ("Workbook", sort_workbook, "xlsx", "The gates, stains and figures, as an Excel file."),
        ("Gating-ML", gating_ml, "xml", "The gates, for software that imports Gating-ML 2.0."),
    ]
    with st.container(horizontal=True):
        for label, write, suffix, help in files if is_cytometry(plan) else files[:2]:
            download(
                label,
                partial(write, plan),
                f"sort plan.{suffix}",
                type="primary" if write is sort_sheet else "secondary",
                help=help,
            )
        csv_button(plan.table, "sort plan", "Table of gates", help="Every target's gates, as CSV.")
