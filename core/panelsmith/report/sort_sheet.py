"""A sort plan's gates as dot plots, and as one printable page to take to the sorter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from panelsmith.assays.facs.gates import Axis, GateView
from panelsmith.assays.facs.plan import SortPlan, describe, percent
from panelsmith.report.html_page import fill_template
from panelsmith.report.style import GREY, VERMILION, escaped, new_figure, short, type_colours

PLOT_SIZE = 240


def gate_figure(view: GateView, types: Sequence[str]) -> go.Figure:
    """The cells that reach a gate, with the gate as a box. `types` are all of the reference's."""
    colours = type_colours(types)
    target = view.groups[-1][0]
    dots = [
        go.Scatter(
            x=view.x.places[mask].round(3),
            y=view.y.places[mask].round(3),
            mode="markers",
            name=short(name or "other cells", 20),
            marker={
                "color": GREY if name is None else colours.get(name, VERMILION),
                "size": 3.5 if name is None else 4.5,
                "opacity": 0.4 if name is None else 0.9 if name == target else 0.6,
                # With many types colours repeat, so the shape tells the two named ones apart too.
                "symbol": "circle" if name in (None, target) else "diamond",
            },
            hoverinfo="name",
        )
        for name, mask in view.groups
        if mask.any()
    ]
    figure = new_figure(
        *dots,
        height=340,
        title={"text": escaped(view.title), "font": {"size": 14}},
        xaxis=_axis(view.x),
        yaxis=_axis(view.y),
        showlegend=True,
        legend={
            **{"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
            **{"itemsizing": "constant", "traceorder": "reversed"},
        },
    )
    (x0, x1), (y0, y1) = view.x.kept, view.y.kept
    outline = {"color": GREY, "width": 2}
    return figure.add_shape(
        type="rect", x0=x0, x1=x1, y0=y0, y1=y1, line=outline, fillcolor="rgba(138,138,138,0.1)"
    )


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


def sort_sheet(plan: SortPlan) -> str:
    """Self-contained HTML without scripts: the stains, then each target's plots and gates."""
    filters = {"percent": percent, "across": _across, "dots": _dots}
    targets = [
        {
            "outcome": outcome,
            "details": describe(outcome),
            "views": plan.views(target),
        }
        for target, outcome in plan.outcomes.items()
    ]
    return fill_template("sort_sheet.html", filters, plan=plan, targets=targets, size=PLOT_SIZE)


def _across(place: float, axis: Axis) -> float:
    """A place on an axis, in pixels from its start."""
    return round(float(np.interp(place, axis.span, (0, PLOT_SIZE))), 1)


def _dots(mask: np.ndarray, x: Axis, y: Axis) -> str:
    """An SVG path with one round-capped stroke of no length for each cell."""
    left = np.interp(x.places[mask], x.span, (0, PLOT_SIZE))
    top = np.interp(y.places[mask], y.span, (PLOT_SIZE, 0))
    return "".join(f"M{a:.1f} {b:.1f}h0" for a, b in zip(left, top, strict=True))
