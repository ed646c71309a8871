"""The types of a reference, and what a panel's genes look like in each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.reference.reference import SMALL_TYPE, Reference
from panelsmith.report.style import (
    LONGEST_LABEL,
    escaped,
    name_axis,
    new_figure,
    rows_height,
    type_colours,
)

WELL_APART = 2.0
FAINTEST_DOT = 0.02
LABEL_ANGLE = 60
MOST_SLANTED = 60


def dot_plot(reference: Reference, genes: Sequence[str], *, room: int = 780) -> go.Figure:
    """Size is the share of cells that show a gene; colour is its mean, relative to its top type.

    `room` is the width in pixels that the dots will have.
    """
    columns = reference.genes.positions(genes)
    columns = columns[np.argsort(reference.summary.mean[:, columns].argmax(axis=0), kind="stable")]
    mean, rate = reference.summary.mean[:, columns], reference.summary.detection_rate[:, columns]
    floor = np.minimum(mean.min(axis=0), 0)
    relative = (mean - floor) / np.maximum(mean.max(axis=0) - floor, 1e-12)
    y, x = np.nonzero(rate >= FAINTEST_DOT)
    symbols = list(reference.genes.symbols[columns])
    row = rows_height(len(reference.types), margin=0) / len(reference.types)
    widest = min(20, row, room / len(columns))
    dots = go.Scatter(
        x=x,
        y=y,
        mode="markers",
        marker={
            "size": widest * np.sqrt(rate[y, x]),
            "color": relative[y, x],
            "colorscale": ["#DCEAF5", "#56B4E9", "#0057A8"],
            "cmin": 0,
            "cmax": 1,
            "opacity": 1,
            "line": {"width": 0.5, "color": "#8A8A8A"},
            "colorbar": {"title": "Mean", "thickness": 12, "tickformat": ".0%"},
        },
        hovertext=[
            escaped(f"{symbols[gene]} in {reference.types[code]}: {rate[code, gene]:.0%} of cells")
            for code, gene in zip(y, x, strict=True)
        ],
        hoverinfo="text",
    )
    return new_figure(dots, **_grid(symbols, reference.types))


def separation_heatmap(separation: pd.DataFrame) -> go.Figure:
    """The c that each pair reaches, darkest where it is weakest."""
    types = list(separation.index)
    reached = np.where(np.eye(len(types), dtype=bool), np.nan, separation)
    cells = go.Heatmap(
        z=reached,
        zmin=0,
        zmax=WELL_APART,
        colorscale=["#8C2D04", "#F0913A", "#FDD9A8", "#EEF3F7"],
        texttemplate="%{z:.2f}" if len(types) <= 10 else None,
        hovertext=[[escaped(f"{first} and {second}") for second in types] for first in types],
        hovertemplate="%{hovertext}: c = %{z:.2f}<extra></extra>",
        hoverongaps=False,
        xgap=1,
        ygap=1,
        colorbar={"title": "c reached", "thickness": 12},
    )
    return new_figure(cells, **_grid(types, types))


def _grid(columns: Sequence[str], rows: Sequence[str]) -> dict[str, Any]:
    """Axes with margins worked out here: Plotly's own would draw each move of a slider twice."""

    def length(names: Sequence[str]) -> int:
        # East Asian characters take three bytes and twice the width.
        cut = [name[:LONGEST_LABEL] for name in names]
        return round(3.6 * max(len(name) + len(name.encode()) for name in cut))

    angle = LABEL_ANGLE if len(columns) <= MOST_SLANTED else 90
    below = round(length(columns) * np.sin(np.radians(angle)))
    return {
        "height": rows_height(len(rows), margin=max(170, 55 + below)),
        "xaxis": {**name_axis(columns), "tickangle": -angle, "automargin": False},
        "yaxis": {**name_axis(rows, reverse=True), "automargin": False},
        "margin": {"l": 15 + length(rows), "r": 85, "t": 30, "b": 25 + below, "autoexpand": False},
    }


def cells_per_type(reference: Reference) -> go.Figure:
    sizes = reference.summary.sizes
    bars = go.Bar(
        x=sizes,
        y=list(range(len(sizes))),
        orientation="h",
        marker_color=list(type_colours(reference.types).values()),
        text=[f"{size:,}" + (" (small)" if size < SMALL_TYPE else "") for size in sizes],
        textposition="outside",
        cliponaxis=False,
        hovertext=[escaped(name) for name in reference.types],
        hovertemplate="%{hovertext}: %{x:,} cells<extra></extra>",
    )
    return new_figure(
        bars,
        height=rows_height(len(sizes), margin=90),
        xaxis={"title": "Cells", "range": [0, 1.2 * sizes.max()]},
        yaxis=name_axis(reference.types, reverse=True),
    )
