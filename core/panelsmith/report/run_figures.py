"""Figures of a run: its tissue, its types and its probes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evidence import probes as verdicts
from panelsmith.evidence.run_calls import OUTCOMES
from panelsmith.reference.lineages import Lineages
from panelsmith.report.evidence_figures import LEGEND_ON_TOP, bar_chart
from panelsmith.report.style import (
    BLUE,
    GREY,
    ORANGE,
    VERMILION,
    escaped,
    new_figure,
    short,
    type_colours,
)

PALE = "rgba(138, 138, 138, 0.35)"
OUTCOME_COLOURS = BLUE, "#8CC4E8", VERMILION, GREY, PALE
UNNAMED_MARKS = {
    "unnamed": (PALE, "circle"),
    "no type": (GREY, "circle-open"),
    "doublet": (GREY, "x"),
}
PROBE_MARKS = {
    verdicts.WORKED: (BLUE, "circle"),
    verdicts.CANNOT_TELL: (GREY, "circle-open"),
    verdicts.WEAK: (ORANGE, "triangle-down"),
    verdicts.UNSPECIFIC: ("#CC79A7", "diamond"),
    verdicts.FAILED: (VERMILION, "x"),
}
MOST_NAMED, MAP_HEIGHT = 12, 620


def some_of(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of these cells, always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _tissue(traces: Sequence[go.Scattergl], height: int) -> go.Figure:
    return new_figure(
        *traces,
        height=height,
        legend={"itemsizing": "constant"},
        xaxis={"visible": False},
        yaxis={"visible": False, "scaleanchor": "x", "autorange": "reversed"},
    )


def _dots(xy: np.ndarray, rows: np.ndarray, **marker: object) -> go.Scattergl:
    x, y = xy[rows].astype(np.float32).T
    marker["size"] = float(np.clip(380 / np.sqrt(max(len(xy), 1)), 2.5, 12))
    dots = go.Scattergl(x=x, y=y, customdata=rows.tolist(), mode="markers", marker=marker)
    return dots.update(unselected={"marker": {"opacity": 1}})


def _marks(tree: Lineages) -> dict[str, tuple[str, str]]:
    """The colour and symbol of each group. Lineages are diamonds, and greys differ by symbol."""
    colours, types = type_colours(tree.names[:-1]), tree.names[: tree.inner.start]
    named = {name: (colours[name], "circle" if name in types else "diamond") for name in colours}
    return UNNAMED_MARKS | named


def calls_map(
    xy: np.ndarray, calls: np.ndarray, tree: Lineages, height: int = MAP_HEIGHT
) -> go.Figure:
    """Cells by their call. Each point's `customdata` is its position in `xy`."""
    traces = [
        _dots(xy, rows, color=colour, symbol=symbol).update(
            name=short(name, 34), hovertemplate="%{fullData.name}<extra></extra>", showlegend=True
        )
        for name, (colour, symbol) in _marks(tree).items()
        if len(rows := np.flatnonzero(calls == name))
    ]
    return _tissue(traces, height)


def values_map(xy: np.ndarray, values: np.ndarray, title: str) -> go.Figure:
    """As `calls_map`, but coloured by a number, with the highest on top."""
    order = np.argsort(values, kind="stable")
    dots = _dots(
        xy,
        order,
        color=values[order].astype(np.float32),
        colorscale=[[0, PALE], [0.02, "#F3D27A"], [0.5, ORANGE], [1, "#B3261E"]],
        cmin=0,
        cmax=np.quantile(values[values > 0], 0.98) if (values > 0).any() else 1,
        colorbar={"title": {"text": short(title, 20)}, "thickness": 12},
    )
    return _tissue([dots.update(hovertemplate="%{marker.color:.3~g}<extra></extra>")], MAP_HEIGHT)


def with_ring(figure: go.Figure, xy: np.ndarray) -> go.Figure:
    """A map with a ring round the inspected cell."""
    ring = {"symbol": "circle-open-dot", "size": 24, "color": VERMILION, "line": {"width": 3}}
    x, y = xy.T
    return figure.add_scattergl(
        x=x, y=y, mode="markers", marker=ring, name="this cell", hoverinfo="skip"
    )


def neighbours_figure(neighbours: pd.DataFrame, tree: Lineages) -> go.Figure:
    """A cell, at the origin, among its neighbours."""
    colours, symbols = zip(*neighbours["group"].map(_marks(tree)), strict=True)
    dots = go.Scatter(
        x=neighbours["x"],
        y=neighbours["y"],
        mode="markers+text",
        marker={"size": 22, "color": colours, "symbol": symbols},
        text=[f"{short(row.group, 18)}, {row.distance:.0f} µm" for row in neighbours.itertuples()],
        textposition="top center",
        hovertext=[escaped(cell) for cell in neighbours.index],
        hoverinfo="text",
        cliponaxis=False,
    )
    figure = _tissue([dots.update(showlegend=False)], 420).update_layout(dragmode=False)
    return with_ring(figure, np.zeros((1, 2)))


def shares_figure(shares: pd.DataFrame) -> go.Figure:
    """Each type's share of the run, beside its share of the reference."""
    table = shares.sort_values("share", ascending=False, kind="stable")
    table = table[["share", "share_in_reference"]].set_axis(["This run", "Reference"], axis=1)
    axis = {"title": {"text": "Share of cells"}, "tickformat": ".0%"}
    return bar_chart(table, (BLUE, GREY), xaxis=axis)


def outcomes_figure(shares: pd.DataFrame) -> go.Figure:
    """Cells by their best type, stacked by outcome."""
    counts = shares.sort_values("share", ascending=False, kind="stable")[list(OUTCOMES)]
    return bar_chart(counts, OUTCOME_COLOURS, barmode="stack", xaxis={"title": {"text": "Cells"}})


def one_probe_figure(by_type: pd.DataFrame) -> go.Figure:
    """A probe's mean count in each type, beside what the reference predicts."""
    levels = by_type.sort_values("expected", ascending=False)
    levels = levels.set_axis(["This run", "Expected of a usual probe"], axis=1)
    axis = {"title": {"text": "Counts in a cell"}, "hoverformat": ".2f"}
    return bar_chart(levels, (BLUE, GREY), xaxis=axis)


def probes_figure(probes: pd.DataFrame, controls: float | None) -> go.Figure:
    """Each probe's counts where it is expected, against elsewhere. customdata holds the gene."""
    probes = probes.dropna(subset="elsewhere")
    levels = probes[["elsewhere", "where_expected"]]
    most = max(float(levels.to_numpy().max()), 1e-2)
    least = max(float(levels[levels > 0].min().fillna(most).min()) / 2, most * 1e-6)
    levels, traces = levels.clip(lower=least), []
    for verdict, (colour, symbol) in PROBE_MARKS.items():
        rows = levels[probes["verdict"] == verdict]
        blamed = verdict in verdicts.FAULTY
        traces.append(
            go.Scatter(
                x=rows["elsewhere"].to_numpy(),
                y=rows["where_expected"].to_numpy(),
                mode="markers+text" if blamed and len(rows) <= MOST_NAMED else "markers",
                text=[short(gene, 14) for gene in rows.index],
                textposition="middle right",
                customdata=[[gene] for gene in rows.index],
                marker={"color": colour, "symbol": symbol, "size": 10 if blamed else 8},
                unselected={"marker": {"opacity": 1}},
                name=verdict,
                hovertemplate="%{text}: %{y:.2g} against %{x:.2g}<extra></extra>",
            )
        )
    lines = [("no difference", [least, most], "solid")]
    lines += [("negative controls", [controls, controls], "dot")] if controls else []
    for name, y, dash in lines:
        line = {"color": GREY, "width": 1, "dash": dash}
        traces.append(
            go.Scatter(x=[least, most], y=y, mode="lines", line=line, name=name, hoverinfo="skip")
        )
    logs = {"type": "log", "dtick": 1}
    return new_figure(
        *traces,
        height=420,
        legend=LEGEND_ON_TOP,
        xaxis={"title": {"text": "Counts in a cell that should not show it"}, **logs},
        yaxis={"title": {"text": "Counts in a cell that should"}, **logs},
    )
