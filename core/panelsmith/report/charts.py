"""The kinds of chart that several figures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from panelsmith.report.style import ORANGE, escaped, name_axis, new_figure, rows_height, short

LEGEND_ABOVE = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}


def hover(names: Sequence[str], value: str) -> dict[str, Any]:
    """Arguments of a trace that show each point's name and a `value` such as "%{x:.0%}"."""
    template = f"%{{hovertext}}: {value}<extra></extra>"
    return {"hovertext": [escaped(name) for name in names], "hovertemplate": template}


def named_bars(names: Sequence[str], value: str, xaxis: dict[str, Any], **bars: Any) -> go.Figure:
    """A horizontal bar for each name, the first on top. `value` is as in `hover`."""
    return new_figure(
        go.Bar(orientation="h", **hover(names, value), **bars),
        height=rows_height(len(names), margin=90),
        xaxis=xaxis,
        yaxis=name_axis(names, reverse=True),
    )


def heat_map(values: np.ndarray, key: dict[str, Any], **cells: Any) -> go.Heatmap:
    """Squares with gaps between them. `key` sets the colour bar."""
    return go.Heatmap(z=values, xgap=1, ygap=1, colorbar={"thickness": 12, **key}, **cells)


def click_targets(where: np.ndarray, texts: Sequence[str], size: float) -> go.Scatter:
    """Invisible markers on a mask of a heat map's squares, which themselves report no clicks."""
    hidden, (rows, columns) = {"marker": {"opacity": 0}}, np.nonzero(where)
    return go.Scatter(
        x=columns.tolist(),
        y=rows.tolist(),
        mode="markers",
        marker={"symbol": "square", "size": size, "opacity": 0},
        selected=hidden,
        unselected=hidden,
        hovertext=[escaped(text) for text in texts],
        hoverinfo="text",
        showlegend=False,
    )


def outline(figure: go.Figure, x: float, y: float) -> None:
    """Mark one square of a heat map."""
    line = {"color": ORANGE, "width": 3}
    figure.add_shape(type="rect", x0=x - 0.5, x1=x + 0.5, y0=y - 0.5, y1=y + 0.5, line=line)


def cell_dots(points: np.ndarray, name: str, colour: str, size: int) -> dict[str, Any]:
    """Arguments of a scatter trace for one group of cells on a map."""
    x, y = points[:, :2].astype(np.float32).T
    dots = {"mode": "markers", "marker": {"color": colour, "size": size}, "name": short(name)}
    return {"x": x, "y": y, **dots, "hovertext": escaped(name), "hoverinfo": "text"}
