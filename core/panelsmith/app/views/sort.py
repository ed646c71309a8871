"""What the user asks of a sort, and the plan's gates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.facs_settings import antibody_list
from panelsmith.app.widgets import (
    action,
    bound,
    chart,
    csv_button,
    linked,
    percent_column,
    plain,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.assays.facs.assay import antibody_layer
from panelsmith.assays.facs.gates import Gate
from panelsmith.assays.facs.plan import SortPlan, describe, percent
from panelsmith.assays.facs.settings import MOST_COLOURS
from panelsmith.assays.facs.sorting import current_targets, design_sort
from panelsmith.genes.lists import parse_gene_list
from panelsmith.report.sort_sheet import gate_figure, sort_sheet

SEARCH, NEEDED = "Finding gates", "marker options needed"
LEAST_PERCENT = 0.0001


def sort_controls(work: Workspace) -> None:
    """The targets, the colours, and the trade between purity and recovery."""
    settings = work.study.sort

    def store_targets(targets: list[str]) -> None:
        shares = settings.frequencies_of(targets)
        work.set("sort", replace(work.study.sort, targets=tuple(targets), frequencies=shares))

    targets = current_targets(work.reference, settings)
    chosen = [name for name in settings.targets if name in targets]
    who, colours, reserved, trade = st.columns([4, 1.7, 1.7, 3])
    who.multiselect(
        "Populations to sort",
        work.reference.types,
        placeholder=f"Showing {targets[0]}. Choose your own",
        help="Each gets its own gates and its own tube. They share the colours.",
        **linked(work, "sort targets", chosen, store_targets),
    )
    colours.number_input(
        "Colours",
        1,
        MOST_COLOURS,
        help="The fluorescence channels that you can use. Scatter needs none.",
        **bound(work, "sort.colours"),
    )
    reserved.number_input(
        "Reserved",
        0,
        MOST_COLOURS,
        help="Colours kept for a viability dye, a dump channel or a reporter.",
        **bound(work, "sort.reserved"),
    )
    trade.slider(
        "Favour recovery (left) or purity (right)",
        0.05,
        0.95,
        step=0.05,
        help="Looser gates lose fewer of your cells. Tighter gates let fewer others through.",
        **bound(work, "sort.purity_weight"),
    )


def marker_options(work: Workspace) -> None:
    """The rarer choices: which markers may be used, and from which matrix."""

    def store_excluded(text: str) -> None:
        work.set("sort.exclude", tuple(parse_gene_list(text)))

    # A search that failed is mended here, and the box stays open while that is done.
    if (search := work.jobs.get(SEARCH)) and search.failed and not search.cancelled:
        st.session_state[NEEDED] = True
    needed = st.session_state.get(NEEDED, False)
    with st.expander("Your antibodies, and markers to avoid", expanded=needed):
        antibody_list(work)
        st.text_input(
            "Markers to avoid",
            placeholder="CD3, CD16",
            help="Those that you cannot buy, that activate the cells, or that digestion cuts.",
            **linked(work, "sort exclude", ", ".join(work.study.sort.exclude), store_excluded),
        )
        if antibody_layer(work.reference.reading):
            st.checkbox(
                "Use the file's antibody counts",
                help="Untick to plan from RNA, which covers more markers but is only a hypothesis.",
                **bound(work, "sort.prefer_antibodies"),
            )


def plan_if_ready(work: Workspace) -> SortPlan | None:
    """The plan for the current choices. Editing a threshold or a frequency starts no new search."""
    reference, facs, settings = work.reference, work.study.facs, work.study.sort
    asked = settings.for_search()
    plan = in_background(
        work,
        SEARCH,
        (facs, asked),
        lambda progress: design_sort(reference, facs, asked, progress),
    )
    return plan and replace(plan, settings=settings)


def choose_target(work: Workspace, plan: SortPlan) -> str:
    """Of several targets, the one whose gates are shown."""
    shown = work.scratch.get("sort shown")
    shown = shown if shown in plan.targets else plan.targets[0]
    if len(plan.targets) > 1:
        st.radio(
            "Show the gates of",
            plan.targets,
            format_func=plain,
            horizontal=True,
            help="One stain serves all of them; each has its own gates.",
            **linked(work, "sort shown", shown, partial(work.scratch.__setitem__, "sort shown")),
        )
    return shown


def gate_plots(work: Workspace, plan: SortPlan, target: str) -> None:
    """Each pair of markers, with its thresholds beneath."""
    views = plan.views(target)
    across = 3 if len(views) == 3 else 2
    for start in range(0, len(views), across):
        for number, column in zip(range(start, len(views)), st.columns(across), strict=False):
            view, last = views[number], views[number].steps[-1]
            cells = f"the cells kept by plot {number}" if number else "all held-out cells"
            with column:
                chart(
                    gate_figure(view, plan.types),
                    f"gate {number + 1}",
                    f"The box keeps {percent(view.passed)} of {cells}: purity "
                    f"{percent(last.purity)}, recovery {percent(last.recovery)}.",
                )
                _thresholds(work, plan, target, [step.gate for step in view.steps])
    if any(gate.edited for gate in plan.gates[target]):
        others = {name: edits for name, edits in plan.settings.thresholds.items() if name != target}
        reset = action(work, work.set, "sort.thresholds", others)
        st.button("Reset the thresholds", on_click=reset, help="Back to the proposed ones.")


def _thresholds(work: Workspace, plan: SortPlan, target: str, gates: Sequence[Gate]) -> None:
    def store(gate: Gate, value: float) -> None:
        edits = work.study.sort.thresholds
        work.set("sort.thresholds", {**edits, target: {**edits.get(target, {}), gate.key: value}})

    unit = plan.measured.scale.unit
    for gate, column in zip(gates, st.columns(max(len(gates), 2)), strict=False):
        column.number_input(
            plain(f"{gate.name} {gate.side}"),
            step={"intensity": 100.0, "log value": 0.1}.get(unit, 1.0),
            format="%g",
            help=f"In the reference's unit ({unit}). On the sorter, go by your controls.",
            **linked(work, f"threshold {target} {gate.key}", gate.threshold, partial(store, gate)),
        )


def target_figures(work: Workspace, plan: SortPlan, target: str) -> None:
    """Purity and recovery gate by gate, the target's real frequency, and the contaminants."""
    outcome = plan.outcomes[target]
    words, frequency = st.columns([3, 1.3], vertical_alignment="center")
    words.markdown(plain(describe(outcome)))
    with frequency:
        _frequency(work, plan, target)
    steps, contaminants = st.columns([3, 2])
    with steps:
        frame = plan.table.query("target == @target")[["gate", "passed", "purity", "recovery"]]
        table(
            frame,
            "gates of one target",
            "Purity is the target's share of the tube; recovery is the share of the target kept.",
            column_config=_columns(frame),
        )
    with contaminants:
        if len(outcome.contaminants):
            frame = outcome.contaminants.rename_axis("contaminant").reset_index(name="share")
            table(
                frame,
                "contaminants",
                "What else is in the sorted tube.",
                column_config=_columns(frame),
                height=240,
            )


def _frequency(work: Workspace, plan: SortPlan, target: str) -> None:
    def store(value: float | None) -> None:
        shares = work.study.sort.frequencies_of([name for name in plan.targets if name != target])
        work.set("sort.frequencies", shares if value is None else {**shares, target: value / 100})

    share = plan.settings.frequencies.get(target)
    st.number_input(
        "Frequency in your sample (%)",
        LEAST_PERCENT,
        100 - LEAST_PERCENT,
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


def plan_overview(plan: SortPlan) -> None:
    """The stain that all targets share, and the downloads."""
    if len(plan.targets) > 1:
        frame = plan.summary[["target", "gates", "purity", "recovery", "main_contaminant"]]
        table(frame, "sorted tubes", "The tube of every target.", column_config=_columns(frame))
    if plan.markers:
        stains = ", ".join(plan.names[marker] for marker in plan.markers)
        spare = plan.settings.max_markers - len(plan.markers)
        unused = f" Colours left free, as more markers would add little: {spare}." if spare else ""
        st.markdown(f"**Stain with** {plain(stains + '.' + unused)}")
    with st.container(horizontal=True):
        st.download_button(
            "Printable page",
            lambda: sort_sheet(plan),
            "sort plan.html",
            "text/html",
            on_click="ignore",
            type="primary",
            icon=":material/print:",
            help="The stains, plots and gates of every target, for the sorting facility.",
        )
        csv_button(plan.table, "sort plan", "Table of gates", help="Every target's gates, as CSV.")


def _columns(frame: pd.DataFrame) -> dict[str, Any]:
    """Headings as words, and shares as percentages. A long name leaves room for its share."""
    return {
        name: percent_column(name.capitalize())
        if pd.api.types.is_numeric_dtype(column)
        else st.column_config.TextColumn(
            name.replace("_", " ").capitalize(), width="medium" if name == "contaminant" else None
        )
        for name, column in frame.rename(columns=str).items()
    }
