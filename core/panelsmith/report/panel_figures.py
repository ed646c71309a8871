"""The types of a reference, and what a panel's genes look like in each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.errors import name_some
from panelsmith.reference.cells import Cells
from panelsmith.reference.reference import SMALL_TYPE, Reference
from panelsmith.report import charts, style
from panelsmith.report.style import escaped, name_axis, new_figure, rows_height, short, type_colours
from panelsmith.selection.panel import WELL_APART, Panel, beside, weakest_pairs
from panelsmith.selection.profiles import shares_seen

MAX_CELLS_ON_MAP = 20_000
FAINTEST_DOT = 0.02
LABEL_ANGLE = 60
MAX_SLANTED_LABELS = 24
PAIRS_DRAWN = 8
MAX_GRID_TYPES = 60
DOT_PLOT_WIDTH = 480
"""What a window of 1,100 pixels, or a printed page, leaves for the dots."""
HIDDEN = {"visible": False}
LEVEL_COLOURS = ["rgba(138,138,138,0.2)", "rgba(56,160,225,0.7)", "rgba(0,100,200,1)"]
GOALS = {
    "required": ("Required", style.GREY),
    "kept": ("Kept", style.PALETTE[4]),
    "types": ("Cell types", style.BLUE),
    "states": ("Variation within types", style.GREEN),
    "condition": ("Condition", style.PALETTE[3]),
    "sets": ("Gene set", style.ORANGE),
    "together": ("Pair", style.VERMILION),
}
GOAL_WORDS = {goal: words for goal, (words, _) in GOALS.items()}


def panel_symbols(reference: Reference, panel: Panel) -> dict[str, str]:
    """What to call each gene, base panel included. An assay may have its own symbol for it."""
    base = reference.genes.symbols[reference.genes.positions(panel.base)]
    return {**dict(zip(panel.base, base, strict=True)), **panel.table["symbol"]}


def spending_bar(panel: Panel) -> go.Figure:
    """One bar of all the panel's places, parted by the goal that each serves."""
    bars = [
        go.Bar(
            x=[genes],
            y=[0],
            orientation="h",
            name=f"{GOAL_WORDS[str(goal)]}: {genes}",
            marker_color=GOALS[str(goal)][1],
            hovertext=escaped(name_some(panel.table["symbol"][panel.table["goal"] == goal])),
            hoverinfo="text",
        )
        for goal, genes in panel.spent.items()
    ]
    return new_figure(
        *bars,
        height=70,
        barmode="stack",
        showlegend=True,
        legend={"orientation": "h", "traceorder": "normal", "x": 0, "y": 0, "itemclick": False},
        xaxis={"visible": False, "range": [0, len(panel.genes)], "fixedrange": True},
        yaxis={"visible": False, "fixedrange": True},
        margin={"l": 0, "r": 0, "t": 0, "b": 36, "autoexpand": False},
    )


def closest_pairs(panel: Panel) -> go.Figure:
    """The least separated of the pairs that matter, against a line at the design's c."""
    pairs = weakest_pairs(panel.separation, panel.weights, panel.tiny).head(PAIRS_DRAWN)
    c = panel.c if panel.design.method == "refined" else 0
    names = list(zip(pairs.iloc[:, 0], pairs.iloc[:, 1], strict=True))
    reached = [beside(value, c) for value in pairs["c"]]
    bars = go.Bar(
        x=pairs["c"].to_numpy(),
        orientation="h",
        marker_color=[style.ORANGE if value < c else style.BLUE for value in pairs["c"]],
        text=reached,
        textposition="none",
        **charts.hover([f"{first} against {second}" for first, second in names], "%{text}"),
    )
    labels = [f"{short(first, 20)}<br>{short(second, 20)}" for first, second in names]
    dashes = {"color": style.VERMILION, "dash": "dash", "width": 3}
    line = {"type": "line", "x0": c, "x1": c, "y0": 0, "y1": 1, "yref": "paper", "line": dashes}
    label = {"text": f"c = {c:g}", "x": c, "y": 1, "yref": "paper", "yanchor": "bottom"}
    # Beside the plot, where the line cannot cross them.
    numbers: list[dict[str, Any]] = [
        {"text": text, "x": 1, "xref": "paper", "xanchor": "left", "y": row}
        for row, text in enumerate(reached)
    ]
    return new_figure(
        bars,
        height=max(150, 80 + 36 * len(pairs)),
        xaxis={"title": "Separation reached", "range": [0, 1.1 * max(WELL_APART, c, *pairs["c"])]},
        yaxis={**name_axis(labels, reverse=True), "ticktext": labels, "automargin": False},
        shapes=[line] if c else [],
        annotations=[{**text, "showarrow": False} for text in [*numbers, *([label] if c else [])]],
        margin={"l": 135, "r": 50, "t": 30, "b": 50, "autoexpand": False},
    )


def dot_plot(
    reference: Reference, genes: Sequence[str], *, names: Mapping[str, str] | None = None
) -> go.Figure:
    """Size is the share of cells that show a gene; colour is its mean, relative to its top type.

    `names` replace the genes' symbols.
    """
    columns = reference.genes.positions(genes)
    columns = columns[np.argsort(reference.summary.mean[:, columns].argmax(axis=0), kind="stable")]
    mean, rate = reference.summary.mean[:, columns], reference.summary.detection_rate[:, columns]
    floor = np.minimum(mean.min(axis=0), 0)
    relative = (mean - floor) / np.maximum(mean.max(axis=0) - floor, 1e-12)
    y, x = np.nonzero(rate >= FAINTEST_DOT)
    own = zip(reference.genes.names[columns], reference.genes.symbols[columns], strict=True)
    symbols = [(names or {}).get(gene, symbol) for gene, symbol in own]
    row = rows_height(len(reference.types), margin=0) / len(reference.types)
    widest = min(20, row, DOT_PLOT_WIDTH / len(columns))
    dots = go.Scatter(
        x=x,
        y=y,
        mode="markers",
        marker={
            "size": widest * np.sqrt(rate[y, x]),
            "color": relative[y, x],
            "colorscale": ["rgba(86,180,233,0.05)", "rgba(56,160,225,0.45)", "rgba(0,114,200,1)"],
            "cmin": 0,
            "cmax": 1,
            "opacity": 1,
            "line": {"width": 0.5, "color": style.GREY},
            "colorbar": {"title": "Mean", "thickness": 12, "tickformat": ".0%"},
        },
        hovertext=[
            escaped(f"{symbols[gene]} in {reference.types[code]}: {rate[code, gene]:.0%} of cells")
            for code, gene in zip(y, x, strict=True)
        ],
        hoverinfo="text",
    )
    return new_figure(dots, **_grid(symbols, reference.types))


def gene_by_type(reference: Reference, gene: str) -> go.Figure:
    """The share of each type's cells that show a gene, and its level there, the highest first."""
    column, types = reference.genes.names.get_loc(gene), np.array(reference.types, dtype=object)
    mean, seen = reference.summary.mean[:, column], shares_seen(reference)[:, column]
    order = np.argsort(-mean, kind="stable")
    axis = {"range": [0, 1], "tickformat": ".0%", "side": "top"}
    bars = {"x": seen[order], "marker": {"color": mean[order], "colorscale": LEVEL_COLOURS}}
    figure = charts.named_bars(list(types[order]), "%{x:.0%} of cells", axis, **bars)
    return figure.update_layout(height=50 + 17 * len(order), yaxis_tickfont_size=11)


def gene_on_map(reference: Reference, gene: str, cells: Cells, points: np.ndarray) -> go.Figure:
    """A map of `cells`, coloured by a gene's level, with the brightest cells on top."""
    levels = cells.values(reference.genes.positions([gene]))[:, 0]
    order, types = np.argsort(levels, kind="stable"), np.array([*map(escaped, reference.types)])
    scale = {
        "colorscale": LEVEL_COLOURS,
        "cmin": min(levels.min(), 0),
        "cmax": max(levels.max(), 1),
    }
    dots = go.Scatter(
        x=points[order, 0],
        y=points[order, 1],
        mode="markers",
        marker={"size": 4, "color": levels[order], **scale},
        hovertext=types[cells.codes[order]],
        hoverinfo="text",
    )
    return new_figure(dots, height=240, xaxis=HIDDEN, yaxis=HIDDEN, margin=dict.fromkeys("lrtb", 0))


def separation_heatmap(separation: pd.DataFrame) -> go.Figure:
    """The c that each pair reaches, darkest where it is weakest. Of many types, the closest."""
    reached = np.where(np.eye(len(separation), dtype=bool), np.nan, separation)
    drawn = np.sort(np.argsort(np.nanmin(reached, axis=0), kind="stable")[:MAX_GRID_TYPES])
    types, reached = list(separation.index[drawn]), reached[np.ix_(drawn, drawn)]
    cells = charts.heat_map(
        reached,
        {"title": {"text": "Separation", "side": "right"}},
        zmin=0,
        zmax=WELL_APART,
        colorscale=["#8C2D04", "#F0913A", "#FDD9A8", "#EEF3F7"],
        texttemplate="%{z:.2f}" if len(types) <= 10 else None,
        hovertext=[[escaped(f"{first} and {second}") for second in types] for first in types],
        hovertemplate="%{hovertext}: %{z:.2f}<extra></extra>",
        hoverongaps=False,
    )
    title = f"The {len(types)} least separated types" if len(types) < len(separation) else ""
    return new_figure(cells, title={"text": title, "font_size": 13}, **_grid(types, types))


def _grid(columns: Sequence[str], rows: Sequence[str]) -> dict[str, Any]:
    """Axes with margins worked out here: Plotly's own would draw each move of a slider twice."""

    def length(names: Sequence[str]) -> int:
        # East Asian characters take three bytes and twice the width.
        cut = [name[: style.LONGEST_LABEL] for name in names]
        return round(3.6 * max(len(name) + len(name.encode()) for name in cut))

    angle = LABEL_ANGLE if len(columns) <= MAX_SLANTED_LABELS else 90
    below = round(length(columns) * np.sin(np.radians(angle)))
    return {
        "height": rows_height(len(rows), margin=max(170, 55 + below)),
        "xaxis": {**name_axis(columns), "tickangle": -angle, "automargin": False},
        "yaxis": {**name_axis(rows, reverse=True), "automargin": False},
        "margin": {"l": 15 + length(rows), "r": 85, "t": 30, "b": 25 + below, "autoexpand": False},
    }


def file_map(points: np.ndarray, groups: pd.Categorical, shown: Sequence[str]) -> go.Figure:
    """A sample of the cells on their file's own map, in a colour for each of the `shown` groups."""
    placed = np.flatnonzero(np.isfinite(points).all(axis=1))
    rows = np.random.default_rng(0).permutation(placed)[:MAX_CELLS_ON_MAP]
    groups, size = groups[rows], 3 if len(rows) > 3_000 else 5
    traces = [
        go.Scattergl(charts.cell_dots(points[own], name, colour, size))
        for name, colour in type_colours(shown).items()
        if len(own := rows[groups == name])
    ]
    legend = {"itemsizing": "constant", "font": {"size": 11}}
    return new_figure(*traces, height=440, xaxis=HIDDEN, yaxis=HIDDEN, legend=legend)


def type_size_bars(reference: Reference) -> go.Figure:
    """The number of cells of each type."""
    sizes = reference.summary.sizes
    return charts.named_bars(
        reference.types,
        "%{x:,} cells",
        {"title": "Cells", "range": [0, 1.2 * sizes.max()]},
        x=sizes,
        marker_color=list(type_colours(reference.types).values()),
        text=[f"{size:,}" + (" (small)" if size < SMALL_TYPE else "") for size in sizes],
        textposition="outside",
        cliponaxis=False,
    )
