"""Each cell type's optical load, stacked by gene."""

from __future__ import annotations

from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from panelsmith.assays.fish.crowding import PanelLoad
from panelsmith.errors import counted
from panelsmith.report.style import GREY, PALETTE, VERMILION, escaped, name_axis, new_figure, short

SEGMENTS = 8
ROW_HEIGHT = 25  # Any less, and the names of the genes no longer fit in the bars.
SMALLEST_LABELLED = 0.045
BASE_COLOUR, REST_COLOUR = "#5F6B7A", "#B9BEC6"
LOAD_HELP = (
    "Each bar shows how many of a type's transcripts the panel lights up. Its brightest genes are "
    "drawn one by one, and the rest together in grey. Spots that crowd a cell cannot be told "
    "apart, and then every gene is undercounted there."
)


def load_figure(load: PanelLoad) -> go.Figure:
    """One bar for each type, the most crowded on top, with the budget as a line.

    A legend of 400 genes would be useless, so each type names its own brightest genes in place.
    """
    totals = load.totals
    by_gene = load.by_gene.loc[totals.index]
    values, genes = by_gene.to_numpy(), by_gene.columns.to_numpy()
    rows, order = np.arange(len(totals)), np.argsort(-values, axis=1, kind="stable")[:, :SEGMENTS]
    # A gene keeps its colour from bar to bar; the first to appear get the most distinct ones.
    colours = dict(zip(pd.unique(order.ravel()), cycle(PALETTE)))
    # A budget far beyond every bar would squeeze them all into a corner.
    budget = load.max_load if load.max_load and load.max_load <= 2.5 * totals.max() else 0
    width = max(totals.max(), budget, 1e-9)
    types = [escaped(name) for name in totals.index]
    in_base = by_gene.columns.isin(load.base)

    bars, rest = [], values.copy()
    for columns in order.T:
        amounts = values[rows, columns]
        rest[rows, columns] = 0
        names = [escaped(genes[k]) + (" (base panel)" if in_base[k] else "") for k in columns]
        labels = [
            short(gene, 14) if amount > SMALLEST_LABELLED * width else ""
            for gene, amount in zip(genes[columns], amounts, strict=True)
        ]
        colour = [colours[column] for column in columns]
        ink = {"color": [_ink_on(shade) for shade in colour]}
        bars.append(
            _bar(amounts, types, names, colour, text=labels, textfont=ink, showlegend=False)
        )
    for title, members, shade in (
        ("Other genes of the base panel", in_base, BASE_COLOUR),
        ("Other genes", ~in_base, REST_COLOUR),
    ):
        if (pooled := rest[:, members]).any():
            names = [counted(number, "other gene") for number in (pooled > 0).sum(axis=1)]
            bars.append(_bar(pooled.sum(axis=1), types, names, shade, name=title, showlegend=True))

    figure = new_figure(
        *bars,
        height=110 + ROW_HEIGHT * max(len(types), 4),
        barmode="stack",
        bargap=0.15,
        uniformtext={"minsize": 9, "mode": "hide"},
        legend={"orientation": "h", "traceorder": "normal", "y": 0, "yanchor": "top"},
        xaxis={
            "title": f"Transcripts lit up, per 10,000{' (dashed: the budget)' if budget else ''}",
            "range": [0, 1.04 * width],
            "side": "top",
            "automargin": True,
        },
        yaxis={**name_axis(list(totals.index), reverse=True), "tickfont": {"size": 12}},
    )
    if budget:
        figure.add_vline(budget, line={"color": VERMILION, "dash": "dash", "width": 2})
    return figure


def _ink_on(colour: str) -> str:
    return "black" if np.dot(hex_to_rgb(colour), (0.3, 0.59, 0.11)) > 115 else "white"


def _bar(
    amounts: np.ndarray, types: list[str], names: list[str], colour: object, **options: object
) -> go.Bar:
    return go.Bar(
        x=amounts,
        y=np.arange(len(types)),
        orientation="h",
        marker={"color": colour, "line": {"color": GREY, "width": 0.5}},
        customdata=list(zip(names, types, strict=True)),
        hovertemplate="%{customdata[0]} in %{customdata[1]}: %{x:,.1f}<extra></extra>",
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        **options,
    )
