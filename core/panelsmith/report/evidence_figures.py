"""Figures for the sensitivity of a verdict."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.inspection import Inspection
from panelsmith.report import style
from panelsmith.report.style import GREY, escaped, name_axis, new_figure, short

MOST_ROWS = 12
LEGEND_ON_TOP = {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}


def bar_chart(table: pd.DataFrame, colours: Iterable[object], **layout: Any) -> go.Figure:
    """Horizontal bars: a row for each name in the index, and a colour for each column."""
    bars = [
        go.Bar(
            y=np.arange(len(table)),
            x=table[column].to_numpy(),
            orientation="h",
            name=column,
            marker={"color": colour},
            hovertext=[escaped(name) for name in table.index],
            hovertemplate="%{hovertext}: %{x}<extra>%{fullData.name}</extra>",
        )
        for column, colour in zip(table, colours, strict=True)
    ]
    rows, height = name_axis(list(table.index), reverse=True), style.rows_height(len(table), 110)
    return new_figure(*bars, height=height, legend=LEGEND_ON_TOP, yaxis=rows, **layout)


def candidate_colours(weighing: Weighing) -> tuple[str, str]:
    """The colours that A and B have everywhere, unless they would look alike."""
    if isinstance(weighing, Inspection):
        return style.pair_colours(weighing.subject.types, *weighing.table.names)
    return style.BLUE, style.ORANGE


def undecided_band(weighing: Weighing, axis: str) -> dict[str, object]:
    """A shape over the sums that are too small for a verdict, along the axis "x" or "y"."""
    limit, across = weighing.least_decisive_sum, "x" if axis == "y" else "y"
    place = {f"{axis}0": -limit, f"{axis}1": limit, f"{across}0": 0, f"{across}1": 1}
    look = {"fillcolor": GREY, "opacity": 0.18, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", f"{across}ref": "paper", **place, **look}


def _sum_layout(weighing: Weighing, sums: np.ndarray) -> dict[str, Any]:
    """An x axis for these sums, with a line at the present one.

    It reaches into the undecided band, unless that would squeeze the data into a corner.
    """
    table, edge, now = weighing.table, weighing.least_decisive_sum, weighing.log_lr
    low, high = sums.min(initial=now), sums.max(initial=now)
    span = max(high - low, 0.2)
    low = edge if 0 < low - edge < 2 * span else low
    high = -edge if 0 < -edge - high < 2 * span else high
    axis = {"range": [low - span / 5, high + span / 5], "zeroline": True, "zerolinecolor": GREY}
    line = {"type": "line", "x0": now, "x1": now, "yref": "paper", "y0": 0, "y1": 1}
    title = f"← {short(table.b, 20)}     evidence     {short(table.a, 20)} →"
    return {
        "xaxis": {"title": {"text": title}, "hoverformat": "+.2f", **axis},
        "shapes": [undecided_band(weighing, "x"), {**line, "line": {"color": GREY, "dash": "dot"}}],
    }


def tornado_figure(weighing: Weighing, swings: pd.DataFrame) -> go.Figure:
    """The widest swings of `tornado`, coloured by the type whose q moves."""
    top, traces = swings.head(MOST_ROWS), []
    for name, colour in zip(weighing.table.names, candidate_colours(weighing), strict=True):
        rows = top[top["type"] == name]
        bars = go.Bar(
            y=rows.index.to_numpy(),
            base=rows["total_at_low"].to_numpy(),
            x=(rows["total_at_high"] - rows["total_at_low"]).to_numpy(),
            orientation="h",
            width=0.7,
            name=f"q in {short(name, 20)}",
            marker={"color": colour},
            hovertext=[f"q from {row.low:.2g} to {row.high:.2g}" for row in rows.itertuples()],
            hovertemplate="%{hovertext} gives %{base:+.2f} to %{x:+.2f}<extra></extra>",
        )
        traces.append(bars)
    return new_figure(
        *traces,
        barmode="overlay",
        showlegend=True,
        legend=LEGEND_ON_TOP,
        yaxis=name_axis(list(top["gene"]), reverse=True),
        **_sum_layout(weighing, top[["total_at_low", "total_at_high"]].to_numpy()),
    )


def totals_figure(weighing: Weighing, totals: np.ndarray) -> go.Figure:
    """The histogram of `plausible_totals`. Zero is always the edge of a bar."""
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
    return new_figure(bars, yaxis=shares, **_sum_layout(weighing, totals))


def sums_figure(weighing: Weighing, sums: pd.Series) -> go.Figure:
    """One bar for each named sum."""
    colours = np.take(candidate_colours(weighing), (sums < 0).astype(int))
    figure = bar_chart(
        sums.to_frame("evidence"), [colours], **_sum_layout(weighing, np.r_[0, sums])
    )
    return figure.update_traces(texttemplate="%{x:+.2f}")
