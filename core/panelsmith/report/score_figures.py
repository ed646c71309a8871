"""Held-out scores, confusions, and the cells behind them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from panelsmith.evaluation.baselines import AS_MEASURED, T_TEST, Baselines
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.separation import Separation
from panelsmith.reference.cells import Cells
from panelsmith.reference.reference import Reference
from panelsmith.report.style import (
    BLUE,
    GREY,
    ORANGE,
    escaped,
    name_axis,
    new_figure,
    pair_colours,
    rows_height,
    short,
    type_colours,
)

# Most confusions are under 20%, so the colours change fastest there.
SHARE_COLOURS = [[0, "#F1F4F8"], [0.05, "#CFE0F1"], [0.2, "#7FB2DB"], [0.5, BLUE], [1, "#08306B"]]
MOST_WITH_NUMBERS = 20
PLAIN_NAMES = {AS_MEASURED: "Panel, own counts alone", T_TEST: "Top markers of each type"}
ABOVE = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}


def click_targets(
    x: Sequence[int], y: Sequence[int], texts: Sequence[str], size: float
) -> go.Scatter:
    """Invisible squares over a heat map, whose own cells report no clicks."""
    hidden = {"marker": {"opacity": 0}}
    return go.Scatter(
        x=list(x),
        y=list(y),
        mode="markers",
        marker={"symbol": "square", "size": size, "opacity": 0},
        selected=hidden,
        unselected=hidden,
        hovertext=list(texts),
        hoverinfo="text",
        showlegend=False,
    )


def outline(figure: go.Figure, x: float, y: float) -> None:
    """Mark one cell of a heat map."""
    line = {"color": ORANGE, "width": 3}
    figure.add_shape(type="rect", x0=x - 0.5, x1=x + 0.5, y0=y - 0.5, y1=y + 0.5, line=line)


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
    numbers = [[f"{100 * share:.0f}" if share >= 0.005 else "" for share in row] for row in shares]
    few = len(types) <= MOST_WITH_NUMBERS
    cells = go.Heatmap(
        z=shares,
        zmin=0,
        zmax=1,
        colorscale=SHARE_COLOURS,
        text=numbers if few else None,
        texttemplate="%{text}" if few else None,
        hoverinfo="skip",
        xgap=1,
        ygap=1,
        showscale=not few,
        colorbar={"thickness": 12, "tickformat": ".0%"},
    )
    rows, columns = np.nonzero(np.isfinite(shares) if few else shares > 0)
    texts = [
        escaped(f"{shares[row, column]:.1%} of {types[row]} taken for {types[column]}")
        for row, column in zip(rows, columns, strict=True)
    ]
    height = max(rows_height(len(types), margin=190), 420)
    figure = new_figure(
        cells,
        click_targets(columns.tolist(), rows.tolist(), texts, (height - 190) / len(types)),
        height=height,
        xaxis={**name_axis(types), "tickangle": -45, "title": "Taken for", "fixedrange": few},
        yaxis={**name_axis(types, reverse=True), "title": "True type", "fixedrange": few},
        hoverdistance=100 if len(types) < 8 else 20,
    )
    for row in np.flatnonzero(np.isnan(shares[:, 0])):
        figure.add_annotation(x=(len(types) - 1) / 2, y=row, text="not scored", showarrow=False)
    if pair and set(pair) <= set(types):
        outline(figure, types.index(pair[1]), types.index(pair[0]))
    return figure


def expected_ranges(separation: Separation) -> go.Figure:
    """The score in the reference above each range to expect, with a dot for each donor and file."""
    expectation, names = separation.expectation, ["This reference"]
    dot = {"mode": "markers", "hovertemplate": "%{hovertext}: %{x:.2f}<extra></extra>"}
    marker = {"size": 13, "symbol": "diamond", "color": GREY}
    here = separation.evaluation.as_measured.macro_f1
    traces = [go.Scatter(x=[here], y=[0], hovertext=names[0], marker=marker, **dot)]
    for name, groups in (
        (f"Each {expectation.unit}", expectation.by_donor),
        ("Each file", expectation.by_file),
    ):
        if len(groups := groups.dropna()):
            place = {"x": groups["macro_f1"], "y": [len(names)] * len(groups)}
            marker = {"size": 10, "opacity": 0.7, "color": ORANGE}
            traces.append(
                go.Scatter(**place, hovertext=groups["name"].map(escaped), marker=marker, **dot)
            )
            names.append(name)
    for name, score, low, high in expectation.table.to_numpy():
        line, row = {"color": BLUE, "width": 9}, len(names)
        traces.append(
            go.Scatter(
                x=[low, high], y=[row, row], mode="lines", line=line, opacity=0.45, hoverinfo="skip"
            )
        )
        marker = {"size": 13, "color": BLUE}
        traces.append(go.Scatter(x=[score], y=[row], hovertext="Likeliest", marker=marker, **dot))
        names.append(name)
    return new_figure(
        *traces,
        height=95 + 36 * len(names),
        showlegend=False,
        xaxis={"title": "How well the types are identified", "range": [0, 1.02], "showgrid": True},
        yaxis=name_axis(names, reverse=True),
    )


def variation_bars(reference: Reference, kept: pd.DataFrame) -> go.Figure:
    """The share of each type's variation that a panel recovers."""
    bars = go.Bar(
        orientation="h",
        x=kept["share"],
        y=list(range(len(kept))),
        marker_color=kept["type"].map(type_colours(reference.types)),
        texttemplate="%{x:.0%}",
        textposition="outside",
        hovertext=kept["type"].map(escaped),
        hovertemplate="%{hovertext}: %{x:.0%}<extra></extra>",
    )
    return new_figure(
        bars,
        height=rows_height(len(kept), margin=90),
        xaxis={"title": "Variation recovered", "tickformat": ".0%", "range": [0, 1.1]},
        yaxis=name_axis(list(kept["type"]), reverse=True),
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
        legend=ABOVE,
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
        legend=ABOVE,
    )


def cell_maps(reference: Reference, cells: Cells, maps: dict[str, np.ndarray]) -> go.Figure:
    """The same cells on each of the `maps`, side by side."""
    figure = make_subplots(cols=len(maps), subplot_titles=list(maps), horizontal_spacing=0.04)
    colours = type_colours(reference.types)
    for place, points in enumerate(maps.values(), start=1):
        traces = [
            go.Scatter(
                x=points[cells.codes == code, 0].round(2),
                y=points[cells.codes == code, 1].round(2),
                mode="markers",
                marker={"color": colours[name], "size": 5, "opacity": 0.8},
                name=short(name),
                legendgroup=str(code),
                showlegend=place == 1,
                hovertext=escaped(name),
                hoverinfo="text",
            )
            for code, name in enumerate(reference.types)
        ]
        figure.add_traces(traces, rows=1, cols=place)
    figure.update_xaxes(visible=False).update_yaxes(visible=False)
    legend = {"itemsizing": "constant", "tracegroupgap": 0}
    return figure.update_layout(new_figure(height=440, legend=legend).layout)
