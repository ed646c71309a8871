"""A sort plan as plots and a tree, and as a page and a workbook to take to the sorter."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.assays.facs.gate_tree import Axis, GateView
from panelsmith.assays.facs.plan import OwnStrategy, SortPlan, percent
from panelsmith.errors import name_all
from panelsmith.files.write import to_workbook
from panelsmith.parameters import public
from panelsmith.report.html_page import Section, fill_template
from panelsmith.report.style import (
    GREY,
    VERMILION,
    escaped,
    new_figure,
    pair_colours,
    short,
    type_colours,
)

PLOT_SIZE = 240
KEY = {
    "purity": "The target's share of the collected cells.",
    "recovery": "The share of the target that is collected.",
    "frequency": "The target's share of the sample before sorting.",
    "passed": "The share of the cells reaching a gate that it keeps.",
    "threshold": "In the reference's unit, not the sorter's. Place each gate by your controls.",
    "marker": "On the Gates sheet, the marker's name in the reference file.",
    "f1": "Purity and recovery in one number, 0 to 1 (their harmonic mean).",
    "works": "Whether purity is at least 70%, other cells are halved, and 10% is recovered.",
    "cells_to_stain": "Live cells for the number wanted, before any loss in washing or sorting.",
    "colour": "Markers with the same number share one fluorophore, as a dump channel.",
    "needs_fmo": "Whether to set the gate on a fluorescence-minus-one control.",
}


def gate_figure(view: GateView, plan: SortPlan) -> go.Figure:
    """The cells that reach a gate, with the gate as a box."""
    colours = _colours(view, plan)
    targets = view.node.targets
    dots = [
        go.Scatter(
            x=view.x.places[mask].round(3),
            y=view.y.places[mask].round(3),
            mode="markers",
            name=short(name or "other cells", 20),
            marker={
                "color": colours[name],
                "size": 3.5 if name is None else 4.5,
                "opacity": 0.4 if name is None else 0.8 if name in targets else 0.6,
                # With many types colours repeat, so the shape tells the two named ones apart too.
                "symbol": "circle" if name in (None, *targets) else "diamond",
            },
            hoverinfo="name",
        )
        for name, mask in view.groups
        if mask.any()
    ]
    figure = new_figure(
        *dots,
        height=340,
        title={"text": escaped(view.node.title), "font": {"size": 14}},
        xaxis=_axis(view.x),
        yaxis=_axis(view.y),
        showlegend=True,
        legend={"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
    ).update_legends(itemsizing="constant", traceorder="reversed")
    (x0, x1), (y0, y1) = view.x.kept, view.y.kept
    outline = {"color": GREY, "width": 2}
    return figure.add_shape(
        type="rect", x0=x0, x1=x1, y0=y0, y1=y1, line=outline, fillcolor="rgba(138,138,138,0.1)"
    )


def gate_caption(view: GateView) -> str:
    cells = f"gate {view.node.parent}" if view.node.parent else "all test cells"
    ends = f" It collects {name_all(view.node.ends)}." if view.node.ends else ""
    return f"The box keeps {percent(view.passed)} of {cells}.{ends}"


def _colours(view: GateView, plan: SortPlan) -> dict[str | None, str]:
    """Each type's own, but for an obstacle that looks like a target: that changes in all plots."""
    types, here = plan.reference.types, view.node.targets
    own = type_colours(types)
    colours: dict[str | None, str] = {None: GREY, **{name: own[name] for name in here}}
    for name, _ in view.groups:
        if name in own and name not in here:
            others = (pair_colours(types, t, name)[1] for t in (*here, *plan.targets) if t != name)
            taken = (own[name], *colours.values())
            colours[name] = next((colour for colour in others if colour not in taken), own[name])
        colours.setdefault(name, VERMILION)
    return colours


def _axis(axis: Axis) -> dict[str, Any]:
    return {
        "title": {"text": short(axis.title, 32), "standoff": 6},
        "range": axis.span,
        "tickvals": [place for place, _ in axis.ticks],
        "ticktext": [text for _, text in axis.ticks],
        "showgrid": False,
        "showline": True,
        "ticks": "outside",
        "zeroline": False,
        "automargin": True,
    }


def tree_diagram(plan: SortPlan) -> str:
    """The gating tree as a piece of HTML that takes its colour from the text around it."""
    return fill_template("gating_tree.html", {"percent": percent}, plan=plan, tree=plan.tree)


@public()
def sort_sheet(plan: SortPlan) -> str:
    """Self-contained HTML without scripts: the stains, the tree and its plots, and each target.

    Parameters
    ----------
    plan
        From `plan_sort`.
    """
    return fill_template(
        "sort_sheet.html",
        {"percent": percent, "across": _across, "dots": _dots, "caption": gate_caption},
        plan=plan,
        diagram=tree_diagram(plan),
        views=[plan.view(node) for node in plan.tree],
        colours_of=partial(_colours, plan=plan),
        size=PLOT_SIZE,
    )


def sort_sections(plan: SortPlan) -> list[Section]:
    """The plan as a part of the panel's report."""
    figures = [(gate_figure(view, plan), gate_caption(view)) for view in map(plan.view, plan.tree)]
    tables = [plan.stains.drop(columns=["in_file", "needs_fmo"]), plan.table.drop(columns="marker")]
    tables += [plan.by_donor.reset_index(names=plan.donor_kind)] if plan.donor_kind else []
    headline, *details = plan.sentences
    return [Section("Sort plan", headline, details, figures=figures, tables=tables)]


@public()
def sort_workbook(plan: SortPlan) -> bytes:
    """An Excel file of the gates, stains, tubes and donors, with the verdict and a key.

    Parameters
    ----------
    plan
        From `plan_sort`.
    """
    sheets = {
        "Gates (hypothesis)" if plan.is_hypothesis else "Gates": plan.table,
        "Stains": plan.stains,
        "Tubes": plan.summary,
    }
    if plan.donor_kind:
        sheets["By donor"] = plan.by_donor.reset_index()
    if plan.is_placed:
        sheets["Thresholds by donor"] = plan.thresholds_by_donor.reset_index()
    own = [one.plan for one in plan.own_strategies.values() if isinstance(one, OwnStrategy)]
    if own:
        sheets["Your gates"] = pd.concat(one.table for one in own)
    if own and plan.donor_kind:
        sheets["Your gates by donor"] = pd.concat(one.by_donor for one in own).reset_index()
    if len(plan.antibodies):
        sheets["Your antibodies"] = plan.antibodies
    sheets["Verdict"] = pd.DataFrame({"verdict": [*plan.sentences, *plan.notes]})
    sheets["Key"] = pd.DataFrame(KEY.items(), columns=["column", "meaning"])
    return to_workbook(sheets)


def _across(place: float, axis: Axis) -> float:
    """A place on an axis, in pixels from its start."""
    return round(float(np.interp(place, axis.span, (0, PLOT_SIZE))), 1)


def _dots(mask: np.ndarray, x: Axis, y: Axis) -> str:
    """An SVG path with one round-capped stroke of no length for each cell."""
    left = np.interp(x.places[mask], x.span, (0, PLOT_SIZE))
    top = np.interp(y.places[mask], y.span, (PLOT_SIZE, 0))
    return "".join(f"M{a:.1f} {b:.1f}h0" for a, b in zip(left, top, strict=True))
