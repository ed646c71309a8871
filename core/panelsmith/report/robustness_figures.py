"""Scores across resamples, worse assays, sizes, separations and named panels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evaluation import stability
from panelsmith.evaluation.compare import Comparison
from panelsmith.evaluation.stress import Stress
from panelsmith.evaluation.sweep import Sweep
from panelsmith.report import charts
from panelsmith.report.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    VERMILION,
    escaped,
    name_axis,
    new_figure,
    rows_height,
)

FINDING_COLOURS = {
    stability.REQUIRED: GREY,
    stability.KEPT: GREY,
    stability.STEADY: BLUE,
    stability.INTERCHANGEABLE: GREEN,
    stability.DISPENSABLE: ORANGE,
    stability.NEEDED: VERMILION,
}
STRESS_AXES = {
    "detection": {"title": "Molecules still detected", "type": "log", "autorange": "reversed"},
    "spill": {"title": "Signal that comes from another cell"},
}
MAX_BARS = 100


def frequency_bars(result: stability.Stability) -> go.Figure:
    """How often each gene of the panel was chosen again; of a large panel, the least steady."""
    genes = result.genes[result.genes["in_panel"]].tail(MAX_BARS).reset_index()
    # A dot on a stem, since a bar would hide a gene that never came back.
    dots = [
        go.Scatter(
            x=rows.index,
            y=rows["frequency"],
            mode="markers",
            marker={"size": 10, "color": colour},
            error_y={"value": 0, "valueminus": 100, "width": 0, "thickness": 4, "color": colour},
            name=finding.capitalize(),
            **charts.hover(rows["gene"], "%{y:.0%}"),
        )
        for finding, colour in FINDING_COLOURS.items()
        if len(rows := genes[genes["finding"] == finding])
    ]
    return new_figure(
        *dots,
        height=300,
        showlegend=True,
        xaxis={**name_axis(list(genes["gene"])), "tickangle": -60},
        yaxis={"title": "Chosen again", "tickformat": ".0%", "range": [-0.05, 1.07]},
        legend=charts.LEGEND_ABOVE,
    )


def _score_curve(
    x: pd.Series, scores: pd.DataFrame, worst: go.Scatter, xaxis: dict[str, Any]
) -> go.Figure:
    """Macro F1 with its spread at each `x`, and a dotted line for the `worst` type or pair."""
    points = {"x": x.tolist(), "mode": "lines+markers", "marker_size": 10}
    mean = go.Scatter(
        y=scores["macro_f1"],
        error_y={"array": scores["spread"]},
        name="Score, as the mean of the types",
        line_color=BLUE,
        hovertemplate="%{x}: %{y:.3f}<extra></extra>",
    )
    return new_figure(
        mean.update(points),
        worst.update(points, line={"color": ORANGE, "dash": "dot"}),
        height=320,
        xaxis={**xaxis, "tickvals": x.tolist()},
        yaxis={"range": [0, 1.05]},
        legend=charts.LEGEND_ABOVE,
    )


def stress_curve(stress: Stress, kind: str) -> go.Figure:
    """Macro F1 and the weakest type against the level of "detection" or of "spill"."""
    rows = stress.curves[stress.curves["stress"] == kind]
    names = charts.hover(rows["weakest_type"], "%{y:.3f}")
    weakest = go.Scatter(y=rows["weakest_f1"], name="Weakest type", **names)
    return _score_curve(rows["level"], rows, weakest, {**STRESS_AXES[kind], "tickformat": ".0%"})


def failure_bars(stress: Stress) -> go.Figure:
    """What the hardest-hit type loses when each probe fails."""
    probes = stress.probes.head(MAX_BARS)
    critical = probes["gene"].isin(stress.hangs_on["gene"])
    return new_figure(
        go.Bar(
            y=probes["its_loss"],
            marker_color=[VERMILION if alone else BLUE for alone in critical],
            **charts.hover(probes["hardest_hit"] + " without " + probes["gene"], "loses %{y:.2f}"),
        ),
        height=270,
        xaxis={**name_axis(list(probes["gene"])), "tickangle": -60},
        yaxis={"title": "Score lost", "range": [0, max(0.3, 1.05 * probes["its_loss"].max())]},
    )


def size_curve(sweep: Sweep, target: float, current_m: int) -> go.Figure:
    """Macro F1 and the worst confusion against m, for a sweep at one c."""
    rows = sweep.table
    pairs = (rows["type"] + " taken for " + rows["taken_for"]).where(rows["share"] > 0, "Confused")
    title = "Share mistaken in the most confused pair"
    worst = go.Scatter(y=rows["share"], name=title, **charts.hover(pairs, "%{y:.0%}"))
    figure = _score_curve(rows["m"], rows, worst, {"title": "Number of genes m", "type": "log"})
    guide = {"color": GREY, "dash": "dash", "width": 1}
    figure.add_hline(target, line=guide, annotation_text="target", annotation_position="top left")
    figure.add_vline(current_m, line=guide)
    return figure.add_annotation(
        x=np.log10(current_m), y=0.55, text=" your m", xanchor="left", showarrow=False
    )


def sweep_map(sweep: Sweep, current: tuple[int, float | None]) -> go.Figure:
    """Macro F1 for every m (rows) and c (columns), both ascending. `current` is outlined."""
    grid = sweep.table.dropna(subset="c").pivot(index="m", columns="c", values="macro_f1")
    f1, sizes, separations = grid.to_numpy(), list(grid.index), list(grid.columns)
    texts = [
        f"m = {sizes[row]}, c = {separations[column]:g}: {f1[row, column]:.3f}"
        for row, column in np.argwhere(np.isfinite(f1))
    ]
    # A narrower scale would paint noise as a difference.
    scale = {"zmin": min(np.nanmin(f1), np.nanmax(f1) - 0.1), "zmax": np.nanmax(f1)}
    style = {"colorscale": "Blues", "texttemplate": "%{z:.3f}", "hoverinfo": "skip"}
    figure = new_figure(
        charts.heat_map(f1, {"title": "Score"}, **scale, **style),
        charts.click_targets(np.isfinite(f1), texts, 50),
        height=100 + 60 * len(sizes),
        xaxis={**name_axis([f"{c:g}" for c in separations]), "title": "Separation c"},
        yaxis={**name_axis([str(m) for m in sizes]), "title": "Number of genes m"},
        hoverdistance=100,
    )
    if current[0] in sizes and current[1] and current[1] in separations:
        charts.outline(figure, separations.index(current[1]), sizes.index(current[0]))
    return figure


def comparison_heatmap(comparison: Comparison) -> go.Figure:
    """F1 of every type (rows) with every panel (columns)."""
    f1 = comparison.per_type.dropna(how="all")
    cells = charts.heat_map(
        f1.to_numpy(),
        {"title": "Score"},
        zmin=0,
        zmax=1,
        colorscale="Cividis",
        texttemplate="%{z:.2f}",
        hovertext=[[escaped(f"{name} with {panel}") for panel in f1] for name in f1.index],
        hovertemplate="%{hovertext}: %{z:.3f}<extra></extra>",
    )
    return new_figure(
        cells,
        height=rows_height(len(f1), margin=70),
        xaxis={**name_axis(list(f1)), "side": "top"},
        yaxis=name_axis(list(f1.index), reverse=True),
    )
