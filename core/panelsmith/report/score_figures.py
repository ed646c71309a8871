"""Held-out scores, confusions, and the cells behind them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from panelsmith.evaluation.baselines import AS_MEASURED, T_TEST, Baselines
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.separation import Separation
from panelsmith.reference.cells import Cells
from panelsmith.reference.reference import Reference
from panelsmith.report import charts
from panelsmith.report.style import (
    BLUE,
    GREY,
    ORANGE,
    name_axis,
    new_figure,
    pair_colours,
    rows_height,
    short,
    type_colours,
)

# Most confusions are under 20%, so the colours change fastest there.
SHARE_COLOURS = [[0, "#F1F4F8"], [0.05, "#CFE0F1"], [0.2, "#7FB2DB"], [0.5, BLUE], [1, "#08306B"]]
RANGE_COLOUR = "rgba(0,114,178,0.45)"
MAX_TYPES_WITH_NUMBERS = 20
PLAIN_NAMES = {AS_MEASURED: "Panel, own counts alone", T_TEST: "Top markers of each type"}


def most_confused_types(scores: Scores, count: int) -> list[str]:
    """The types of the most confused pairs, in the reference's order."""
    in_turn = scores.pairs[["type", "taken_for"]].to_numpy().ravel()
    chosen = set(list(dict.fromkeys(in_turn))[:count])
    return [name for name in scores.types if name in chosen]


def confusion_heatmap(
    scores: Scores, types: Sequence[str] | None = None, pair: tuple[str, str] | None = None
) -> go.Figure:
    """The percentage of each row's cells taken for each column. `pair` is outlined."""
    types = list(types or scores.types)
    codes = [scores.types.index(name) for name in types]
    shares = scores.shares[np.ix_(codes, codes)]
    few = len(types) <= MAX_TYPES_WITH_NUMBERS
    squares = charts.heat_map(
        shares, {"tickformat": ".0%"}, zmin=0, zmax=1, colorscale=SHARE_COLOURS, hoverinfo="skip"
    )
    if few:
        numbers = [[f"{100 * it:.0f}" if it >= 0.005 else "" for it in row] for row in shares]
        squares.update(text=numbers, texttemplate="%{text}", showscale=False)
    clickable = np.isfinite(shares) if few else shares > 0
    texts = [
        f"{shares[row, column]:.1%} of {types[row]} taken for {types[column]}"
        for row, column in np.argwhere(clickable)
    ]
    height = max(rows_height(len(types), margin=190), 420)
    figure = new_figure(
        squares,
        charts.click_targets(clickable, texts, (height - 190) / len(types)),
        height=height,
        xaxis={**name_axis(types), "tickangle": -45, "title": "Taken for", "fixedrange": few},
        yaxis={**name_axis(types, reverse=True), "title": "True type", "fixedrange": few},
        hoverdistance=100 if len(types) < 8 else 20,
    )
    for row in np.flatnonzero(np.isnan(shares[:, 0])):
        figure.add_annotation(x=(len(types) - 1) / 2, y=row, text="not scored", showarrow=False)
    if pair and set(pair) <= set(types):
        charts.outline(figure, types.index(pair[1]), types.index(pair[0]))
    return figure


def expected_ranges(separation: Separation) -> go.Figure:
    """The score in the reference above each range to expect, with a dot for each donor and file."""
    expectation, rows = separation.expectation, dict[str, go.Scatter]()

    def add(row: str, scores: Sequence[float], names: Sequence[str], **style: Any) -> None:
        place = {"x": scores, "y": [len(rows)] * len(scores), "mode": "markers"}
        rows[row] = go.Scatter(**place, **charts.hover(names, "%{x:.2f}"), **style)

    here, diamond = separation.evaluation.as_measured, {"size": 13, "symbol": "diamond"}
    add("This reference", [here.macro_f1], ["Unseen cells"], marker={**diamond, "color": GREY})
    for kind, groups in expectation.groups.items():
        if len(groups := groups.dropna()):
            marker = {"size": 10, "opacity": 0.7, "color": ORANGE}
            add(f"Each {kind}", groups["macro_f1"], groups["name"], marker=marker)
    for name, score, low, high in expectation.table.to_numpy():
        ends = {"array": [high - score], "arrayminus": [score - low]}
        band = {**ends, "thickness": 9, "width": 0, "color": RANGE_COLOUR}
        add(name, [score], ["Likeliest"], marker={"size": 13, "color": BLUE}, error_x=band)
    return new_figure(
        *rows.values(),
        height=95 + 36 * len(rows),
        showlegend=False,
        xaxis={"title": "How well the types are identified", "range": [0, 1.02], "showgrid": True},
        yaxis=name_axis(list(rows), reverse=True),
    )


def variation_bars(reference: Reference, kept: pd.DataFrame) -> go.Figure:
    """The share of each type's variation that a panel recovers."""
    return charts.named_bars(
        list(kept["type"]),
        "%{x:.0%}",
        {"title": "Variation recovered", "tickformat": ".0%", "range": [0, 1.1]},
        x=kept["share"],
        marker_color=kept["type"].map(type_colours(reference.types)),
        texttemplate="%{x:.0%}",
        textposition="outside",
    )


def score_bars(baselines: Baselines) -> go.Figure:
    """Macro F1 and its spread for the panel and each baseline, by both classifiers."""
    names, bars = list(dict.fromkeys(name for name, _ in baselines)), []
    for title, colour, classifier in (
        ("By a weighted sum of the genes", BLUE, "logistic"),
        ("By the most similar cells", ORANGE, "neighbours"),
    ):
        by_name = {name: it for (name, used), it in baselines.items() if used == classifier}
        bars.append(
            go.Bar(
                name=title,
                orientation="h",
                y=[names.index(name) for name in by_name],
                x=[scores.macro_f1 for scores in by_name.values()],
                error_x={"array": [scores.spread for scores in by_name.values()], "color": GREY},
                marker_color=colour,
                texttemplate="%{x:.2f}",
                insidetextanchor="start",
                textangle=0,
                constraintext="none",
                hovertemplate="%{x:.3f}",
            )
        )
    return new_figure(
        *bars,
        height=390,
        xaxis={"title": "Score on unseen cells of this reference", "range": [0, 1.02]},
        yaxis=name_axis([PLAIN_NAMES.get(name, name) for name in names], reverse=True),
        legend=charts.LEGEND_ABOVE,
    )


def pair_distributions(
    reference: Reference, genes: Sequence[str], pair: tuple[str, str]
) -> go.Figure:
    """Each gene's log values in the two types, as the halves of a violin."""
    columns, colours = reference.genes.positions(genes), pair_colours(reference.types, *pair)
    values, halves = reference.sample.values(columns), []
    measured = reference.sample.measured(columns)
    for name, colour, side in zip(pair, colours, ("negative", "positive"), strict=True):
        cells = reference.sample.codes == reference.type_code(name)
        own = pd.DataFrame(values[cells]).where(measured[cells])
        # Evenly spaced quantiles draw the same shape as all of the cells would.
        shape = own.quantile(np.linspace(0, 1, min(len(own), 400))).to_numpy()
        halves.append(
            go.Violin(
                x=np.tile(np.arange(len(genes)), len(shape)),
                y=shape.ravel(),
                name=short(name),
                side=side,
                width=0.9,
                bandwidth=max(np.ptp(values) / 30, 1e-3),
                line={"color": colour, "width": 1},
                meanline_visible=True,
                points=False,
                hoverinfo="skip",
            )
        )
    return new_figure(
        *halves,
        height=290,
        xaxis=name_axis(list(reference.genes.symbols[columns])),
        yaxis={"title": "Expression (log)"},
        legend=charts.LEGEND_ABOVE,
    )


def cell_maps(reference: Reference, cells: Cells, maps: dict[str, np.ndarray]) -> go.Figure:
    """The same cells on each of the `maps`, side by side."""
    figure = make_subplots(cols=len(maps), subplot_titles=list(maps), horizontal_spacing=0.04)
    for place, points in enumerate(maps.values(), start=1):
        for code, (name, colour) in enumerate(type_colours(reference.types).items()):
            dots = charts.cell_dots(points[cells.codes == code], name, colour, size=5)
            figure.add_scatter(**dots, legendgroup=code, showlegend=place == 1, row=1, col=place)
    figure.update_xaxes(visible=False).update_yaxes(visible=False)
    legend = {"itemsizing": "constant", "tracegroupgap": 0}
    return figure.update_layout(new_figure(height=440, legend=legend).layout)
