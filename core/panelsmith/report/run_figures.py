"""Figures of a run: its tissue, its types and its probes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evidence import probes as verdicts
from panelsmith.evidence.run_calls import OUTCOMES
from panelsmith.reference.lineages import Lineages
from panelsmith.report.evidence_figures import LEGEND_ON_TOP
from panelsmith.report.style import (
    BLUE,
    GREY,
    ORANGE,
    VERMILION,
    escaped,
    name_axis,
    new_figure,
    rows_height,
    short,
    type_colours,
)

PALE = "rgba(138, 138, 138, 0.35)"
OUTCOME_COLOURS = dict(zip(OUTCOMES, (BLUE, "#8CC4E8", VERMILION, GREY, PALE), strict=True))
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
MOST_NAMED = 12


def some_of(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of these cells, always the same ones."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _tissue(traces: Sequence[go.Scattergl], height: int) -> go.Figure:
    return new_figure(
        *traces,
        height=height,
        legend={"itemsizing": "constant"},
        xaxis={"visible": False},
        yaxis={"visible": False, "scaleanchor": "x", "autorange": "reversed"},
    )


def _dots(xy: np.ndarray, cells: int, **marker: object) -> go.Scattergl:
    x, y = xy.astype(np.float32).T
    size = float(np.clip(380 / np.sqrt(max(cells, 1)), 2.5, 12))
    steady = {"marker": {"opacity": 1}}
    return go.Scattergl(
        x=x, y=y, mode="markers", marker={"size": size, **marker}, unselected=steady
    )


def _marks(tree: Lineages) -> dict[str, tuple[str, str]]:
    """The colour and symbol of each group. Lineages are diamonds, and greys differ by symbol."""
    colours, types = type_colours(tree.names[:-1]), tree.names[: tree.inner.start]
    named = {name: (colours[name], "circle" if name in types else "diamond") for name in colours}
    return UNNAMED_MARKS | named


def calls_map(
    xy: np.ndarray, calls: np.ndarray, tree: Lineages, height: int = 620
) -> tuple[go.Figure, list[np.ndarray]]:
    """Cells by their call, and the cells of each trace."""
    marks = _marks(tree)
    groups = {name: rows for name in marks if len(rows := np.flatnonzero(calls == name))}
    traces = [
        _dots(xy[rows], len(xy), color=marks[name][0], symbol=marks[name][1]).update(
            name=short(name, 34),
            hovertemplate="%{fullData.name}<extra></extra>",
            showlegend=True,
        )
        for name, rows in groups.items()
    ]
    return _tissue(traces, height), list(groups.values())


def values_map(
    xy: np.ndarray, values: np.ndarray, title: str
) -> tuple[go.Figure, list[np.ndarray]]:
    """Cells by a number, the highest on top; and the cells of its one trace."""
    order = np.argsort(values, kind="stable")
    top = np.quantile(values[values > 0], 0.98) if (values > 0).any() else 1
    scale = [[0, PALE], [0.02, "#F3D27A"], [0.5, ORANGE], [1, "#B3261E"]]
    dots = _dots(
        xy[order],
        len(xy),
        color=values[order].astype(np.float32),
        colorscale=scale,
        cmin=0,
        cmax=top,
        colorbar={"title": {"text": short(title, 20)}, "thickness": 12},
    )
    return _tissue([dots.update(hovertemplate="%{marker.color:.3~g}<extra></extra>")], 620), [order]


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
    ring = {"symbol": "circle-open-dot", "size": 26, "color": VERMILION, "line": {"width": 3}}
    here = go.Scatter(x=[0], y=[0], mode="markers+text", marker=ring, text=["this cell"])
    here.update(textposition="bottom center", hoverinfo="skip")
    return _tissue([dots, here], 420).update_layout(showlegend=False, dragmode=False)


def paired_bars(table: pd.DataFrame, axis: Mapping[str, object]) -> go.Figure:
    """Two columns side by side for each row: the run's in blue, and what it is held against."""
    bars = [
        go.Bar(
            y=np.arange(len(table)),
            x=table[column].to_numpy(),
            orientation="h",
            name=column,
            marker={"color": colour},
            hovertext=[escaped(name) for name in table.index],
            hovertemplate="%{hovertext}: %{x}<extra></extra>",
        )
        for column, colour in zip(table, (BLUE, GREY), strict=True)
    ]
    rows = name_axis(list(table.index), reverse=True)
    height = rows_height(len(table), 120)
    return new_figure(*bars, height=height, legend=LEGEND_ON_TOP, xaxis=axis, yaxis=rows)


def shares_figure(shares: pd.DataFrame) -> go.Figure:
    """Each type's share of the run, beside its share of the reference."""
    table = shares.sort_values("share", ascending=False, kind="stable")
    table = table[["share", "share_in_reference"]].set_axis(["This run", "Reference"], axis=1)
    return paired_bars(table, {"title": {"text": "Share of cells"}, "tickformat": ".0%"})


def outcomes_figure(shares: pd.DataFrame) -> go.Figure:
    """Cells by their best type, stacked by outcome."""
    counts = shares.sort_values("share", ascending=False, kind="stable")
    traces = [
        go.Bar(
            y=np.arange(len(counts)),
            x=counts[outcome].to_numpy(),
            orientation="h",
            name=outcome,
            marker={"color": colour},
            hovertext=[f"{escaped(name)}: {n:,} {outcome}" for name, n in counts[outcome].items()],
            hoverinfo="text",
        )
        for outcome, colour in OUTCOME_COLOURS.items()
    ]
    return new_figure(
        *traces,
        height=rows_height(len(counts), 120),
        barmode="stack",
        legend=LEGEND_ON_TOP,
        xaxis={"title": {"text": "Cells"}},
        yaxis=name_axis(list(counts.index), reverse=True),
    )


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
