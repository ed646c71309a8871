"""Figures for the sensitivity of a verdict, and for finding a cell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evidence.decision import Weighing
from panelsmith.report.style import (
    GREY,
    VERMILION,
    escaped,
    name_axis,
    new_figure,
    rows_height,
    short,
    type_colours,
)
from panelsmith.report.waterfall import candidate_colours, undecided_band

TORNADO_BARS = 12
MOST_IN_LEGEND = 20
LEGEND_ON_TOP = {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}


def _sum_layout(weighing: Weighing, sums: np.ndarray) -> dict[str, object]:
    """An x axis for these plain sums, with a line at the present one.

    It reaches into the undecided band, unless that would squeeze the data into a corner.
    """
    table, edge = weighing.table, weighing.least_decisive_sum
    low, high = (
        min(sums.min(initial=np.inf), table.log_lr),
        max(sums.max(initial=-np.inf), table.log_lr),
    )
    span = max(high - low, 0.2)
    low = edge if 0 < low - edge < 2 * span else low
    high = -edge if 0 < -edge - high < 2 * span else high
    axis = {"range": [low - span / 5, high + span / 5], "zeroline": True, "zerolinecolor": GREY}
    now = {
        "type": "line",
        "x0": table.log_lr,
        "x1": table.log_lr,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }
    title = f"← {short(table.b, 20)}     evidence     {short(table.a, 20)} →"
    return {
        "xaxis": {"title": {"text": title}, **axis},
        "shapes": [undecided_band(weighing, "x"), {**now, "line": {"color": GREY, "dash": "dot"}}],
    }


def tornado_figure(weighing: Weighing, swings: pd.DataFrame) -> go.Figure:
    """The widest swings of `sensitivity.tornado`, coloured by the type whose q moves."""
    top = swings.head(TORNADO_BARS)
    traces = []
    for name, colour in zip(weighing.table.names, candidate_colours(weighing), strict=True):
        rows = top[top["type"] == name]
        hovers = [
            f"{escaped(row.gene)} in {short(name)}<br>q {row.low:.2g} gives {row.total_at_low:+.2f}"
            f"<br>q {row.high:.2g} gives {row.total_at_high:+.2f}"
            for row in rows.itertuples()
        ]
        traces.append(
            go.Bar(
                y=rows.index.to_numpy(),
                base=rows["total_at_low"].to_numpy(),
                x=(rows["total_at_high"] - rows["total_at_low"]).to_numpy(),
                orientation="h",
                width=0.7,
                name=f"q under {short(name, 20)}",
                marker={"color": colour},
                hovertext=hovers,
                hoverinfo="text",
            )
        )
    return new_figure(
        *traces,
        barmode="overlay",
        showlegend=True,
        legend=LEGEND_ON_TOP,
        yaxis=name_axis(list(top["gene"]), reverse=True),
        height=380,
        **_sum_layout(weighing, top[["total_at_low", "total_at_high"]].to_numpy()),
    )


def totals_figure(weighing: Weighing, totals: np.ndarray) -> go.Figure:
    """The histogram of `sensitivity.plausible_totals`. Zero is always the edge of a bar."""
    width = max(float(np.ptp(totals)) / 40, 0.01)
    bins, counts = np.unique(np.floor(totals / width), return_counts=True)
    colours = candidate_colours(weighing)
    bars = go.Bar(
        x=(bins + 0.5) * width,
        y=counts / len(totals),
        width=width,
        marker={"color": [colours[int(edge < 0)] for edge in bins]},
        hovertemplate="%{y:.1%} of the tables give about %{x:+.1f}<extra></extra>",
    )
    shares = {"title": {"text": "Share of plausible tables"}, "tickformat": ".0%"}
    return new_figure(bars, height=380, yaxis=shares, **_sum_layout(weighing, totals))


def sums_figure(weighing: Weighing, names: Sequence[str], sums: Sequence[float]) -> go.Figure:
    """One bar for each named plain sum."""
    colours = candidate_colours(weighing)
    bars = go.Bar(
        y=np.arange(len(names)),
        x=list(sums),
        orientation="h",
        marker={"color": [colours[int(total < 0)] for total in sums]},
        text=[f"{total:+.2f}" for total in sums],
        hovertext=[escaped(name) for name in names],
        hoverinfo="text",
    )
    axis, height = name_axis(names, reverse=True), rows_height(len(names), 90)
    return new_figure(
        bars, height=height, yaxis=axis, **_sum_layout(weighing, np.array([0, *sums]))
    )


def ranking_figure(ranking: pd.DataFrame, types: Sequence[str], most: int = 12) -> go.Figure:
    """The calibrated chances of the best types."""
    top, colours = ranking.head(most), type_colours(types)
    bars = go.Bar(
        y=np.arange(len(top)),
        x=top["probability"].to_numpy(),
        orientation="h",
        marker={"color": [colours[name] for name in top["type"]]},
        hovertext=[f"{escaped(row.type)}: {row.probability:.1%}" for row in top.itertuples()],
        hoverinfo="text",
    )
    return new_figure(
        bars,
        height=rows_height(len(top), 90),
        xaxis={"title": {"text": "Chance of being right"}, "tickformat": ".0%", "range": [0, 1]},
        yaxis=name_axis(list(top["type"]), reverse=True),
    )


def cell_map_figure(cells: pd.DataFrame, types: Sequence[str], chosen: str) -> go.Figure:
    """A map to click on. `cells` has `cell`, `type`, `x` and `y`; customdata holds the id."""
    traces = []
    for name, colour in type_colours(types).items():
        rows = cells[cells["type"] == name]
        traces.append(
            go.Scatter(
                x=rows["x"].to_numpy(),
                y=rows["y"].to_numpy(),
                customdata=[[cell] for cell in rows["cell"]],
                mode="markers",
                marker={"color": colour, "size": 6},
                unselected={"marker": {"opacity": 1}},
                name=short(name, 20),
                hovertext=[f"{escaped(cell)}<br>{short(name)}" for cell in rows["cell"]],
                hoverinfo="text",
            )
        )
    here = cells[cells["cell"] == chosen]
    ring = {"symbol": "circle-open-dot", "size": 20, "color": VERMILION, "line": {"width": 3}}
    traces.append(
        go.Scatter(
            x=here["x"],
            y=here["y"],
            mode="markers",
            marker=ring,
            name="this cell",
            hoverinfo="skip",
        )
    )
    return new_figure(
        *traces,
        height=420,
        showlegend=len(types) <= MOST_IN_LEGEND,
        legend={"orientation": "h", "itemsizing": "constant"},
        xaxis={"visible": False},
        yaxis={"visible": False},
    )
