"""Scores across resamples, worse assays, sizes, separations and named panels."""

from __future__ import annotations

import numpy as np
import plotly.graph_objects as go

from panelsmith.evaluation import stability as swaps
from panelsmith.evaluation.compare import Comparison
from panelsmith.evaluation.stability import Stability
from panelsmith.evaluation.stress import Stress
from panelsmith.evaluation.sweep import Sweep
from panelsmith.report.score_figures import ABOVE, click_targets, outline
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
    swaps.REQUIRED: GREY,
    swaps.KEPT: GREY,
    swaps.STEADY: BLUE,
    swaps.SWAPS: GREEN,
    swaps.SPARE: ORANGE,
    swaps.NEEDED: VERMILION,
}
STRESS_AXES = {
    "detection": {"title": "Molecules still detected", "type": "log", "autorange": "reversed"},
    "spill": {"title": "Signal that comes from another cell"},
}
MOST_BARS = 100


def frequency_bars(stability: Stability) -> go.Figure:
    """How often each gene of the panel was chosen again; of a large panel, the least steady."""
    genes = stability.genes[stability.genes["in_panel"]].tail(MOST_BARS).reset_index()
    traces, stem = [], len(genes) / 200  # About five pixels, however many genes there are.
    for finding, colour in FINDING_COLOURS.items():
        rows = genes[genes["finding"] == finding]
        if len(rows):
            shared = {"x": rows.index, "y": rows["frequency"], "marker_color": colour}
            # The dot on each bar keeps a gene that never came back visible.
            traces += [
                go.Bar(
                    **shared, width=stem, showlegend=False, legendgroup=finding, hoverinfo="skip"
                ),
                go.Scatter(
                    **shared,
                    mode="markers",
                    marker_size=10,
                    name=finding.capitalize(),
                    legendgroup=finding,
                    hovertext=rows["gene"].map(escaped),
                    hovertemplate="%{hovertext}: %{y:.0%}<extra></extra>",
                ),
            ]
    return new_figure(
        *traces,
        height=300,
        barmode="overlay",
        showlegend=True,
        xaxis={**name_axis(list(genes["gene"])), "tickangle": -60},
        yaxis={"title": "Chosen again", "tickformat": ".0%", "range": [-0.05, 1.07]},
        legend=ABOVE,
    )


def stress_curve(stress: Stress, kind: str) -> go.Figure:
    """Macro F1 and the weakest type against the level of "detection" or of "spill"."""
    rows = stress.curves[stress.curves["stress"] == kind]
    return new_figure(
        go.Scatter(
            x=rows["level"],
            y=rows["macro_f1"],
            error_y={"array": rows["spread"]},
            name="Mean of the types",
            line_color=BLUE,
            hovertemplate="%{y:.3f}<extra></extra>",
        ),
        go.Scatter(
            x=rows["level"],
            y=rows["weakest_f1"],
            name="Weakest type",
            line={"color": ORANGE, "dash": "dot"},
            hovertext=rows["weakest_type"].map(escaped),
            hovertemplate="%{hovertext}: %{y:.3f}<extra></extra>",
        ),
        height=290,
        xaxis={**STRESS_AXES[kind], "tickformat": ".0%", "tickvals": list(rows["level"])},
        yaxis={"title": "Score", "range": [0, 1.03]},
        legend=ABOVE,
    )


def failure_bars(stress: Stress) -> go.Figure:
    """What the hardest-hit type loses when each probe fails."""
    probes = stress.probes.head(MOST_BARS)
    critical = probes["gene"].isin(stress.hangs_on["gene"])
    return new_figure(
        go.Bar(
            x=probes.index,
            y=probes["its_loss"],
            marker_color=[VERMILION if alone else BLUE for alone in critical],
            hovertext=(probes["gene"] + ": " + probes["hardest_hit"]).map(escaped),
            hovertemplate="%{hovertext} loses %{y:.2f}<extra></extra>",
        ),
        height=270,
        xaxis={**name_axis(list(probes["gene"])), "tickangle": -60},
        yaxis={"title": "Score lost", "range": [0, max(0.3, 1.05 * probes["its_loss"].max())]},
    )


def size_curve(sweep: Sweep, target: float, current_m: int) -> go.Figure:
    """Macro F1 and the worst confusion against m, for a sweep at one c."""
    rows = sweep.table
    pairs = [
        escaped(f"{row.share:.0%} of {row.type} taken for {row.taken_for}")
        if row.share
        else "no confusion"
        for row in rows.itertuples()
    ]
    points = {"x": rows["m"].tolist(), "mode": "lines+markers", "marker_size": 11}
    figure = new_figure(
        go.Scatter(
            **points,
            y=rows["macro_f1"],
            error_y={"array": rows["spread"]},
            name="Score",
            line_color=BLUE,
            hovertemplate="m = %{x}: %{y:.3f}<extra></extra>",
        ),
        go.Scatter(
            **points,
            y=rows["share"],
            name="Share mistaken in the most confused pair",
            line={"color": ORANGE, "dash": "dot"},
            hovertext=pairs,
            hovertemplate="m = %{x}: %{hovertext}<extra></extra>",
        ),
        height=340,
        xaxis={"title": "Number of genes m", "type": "log", "tickvals": rows["m"].tolist()},
        yaxis={"range": [0, 1.05]},
        legend=ABOVE,
    )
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
    rows, columns = np.nonzero(np.isfinite(f1))
    texts = [
        f"m = {sizes[row]}, c = {separations[column]:g}: {f1[row, column]:.3f}"
        for row, column in zip(rows, columns, strict=True)
    ]
    cells = go.Heatmap(
        z=f1,
        # A narrower scale would paint noise as a difference.
        zmin=min(np.nanmin(f1), np.nanmax(f1) - 0.1),
        zmax=np.nanmax(f1),
        colorscale="Blues",
        texttemplate="%{z:.3f}",
        hoverinfo="skip",
        xgap=2,
        ygap=2,
        colorbar={"title": "Score", "thickness": 12},
    )
    figure = new_figure(
        cells,
        click_targets(columns.tolist(), rows.tolist(), texts, 50),
        height=100 + 60 * len(sizes),
        xaxis={**name_axis([f"{c:g}" for c in separations]), "title": "Separation c"},
        yaxis={**name_axis([str(m) for m in sizes]), "title": "Number of genes m"},
        hoverdistance=100,
    )
    if current[0] in sizes and current[1] and current[1] in separations:
        outline(figure, separations.index(current[1]), sizes.index(current[0]))
    return figure


def comparison_heatmap(comparison: Comparison) -> go.Figure:
    """F1 of every type (rows) with every panel (columns)."""
    f1 = comparison.per_type.dropna(how="all")
    cells = go.Heatmap(
        z=f1.to_numpy(),
        zmin=0,
        zmax=1,
        colorscale="Cividis",
        texttemplate="%{z:.2f}",
        hovertext=[[escaped(f"{name} with {panel}") for panel in f1] for name in f1.index],
        hovertemplate="%{hovertext}: %{z:.3f}<extra></extra>",
        xgap=2,
        ygap=1,
        colorbar={"title": "Score", "thickness": 12},
    )
    return new_figure(
        cells,
        height=rows_height(len(f1), margin=70),
        xaxis={**name_axis(list(f1)), "side": "top"},
        yaxis=name_axis(list(f1.index), reverse=True),
    )
