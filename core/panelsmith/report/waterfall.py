"""The waterfall: from zero, through each gene's contribution, to their sum."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.qtable import NOTICEABLE, QTable
from panelsmith.report.style import (
    BLUE,
    GREY,
    ORANGE,
    VERMILION,
    escaped,
    new_figure,
    pair_colours,
    short,
)

MOST_BARS = 30
MOST_LABELS = 70
WEAK_SHARE = 0.02
"""A gene is weak if it adds less than this share of what the strongest adds."""
BAND = "rgba(138, 138, 138, 0.18)"


def candidate_colours(weighing: Weighing) -> tuple[str, str]:
    """The colours that A and B have everywhere, unless they would look alike."""
    if not isinstance(weighing, Inspection):
        return BLUE, ORANGE
    return pair_colours(weighing.subject.types, weighing.table.a, weighing.table.b)


def undecided_band(weighing: Weighing, axis: str) -> dict[str, object]:
    """A shape over the sums that are too small for a verdict, along the axis "x" or "y"."""
    limit, across = weighing.least_decisive_sum, "x" if axis == "y" else "y"
    shape: dict[str, object] = {f"{axis}0": -limit, f"{axis}1": limit, f"{across}ref": "paper"}
    style = {"type": "rect", "fillcolor": BAND, "line": {"width": 0}, "layer": "below"}
    return {**shape, f"{across}0": 0, f"{across}1": 1, **style}


def waterfall_steps(table: QTable, every_gene: bool = False) -> pd.DataFrame:
    """The bars in order: genes for the favoured candidate, then those against it.

    Weak genes are pooled, one bar for each side. Of very many, contradictions are pooled last.
    """
    genes = table.frame()[table.counted].assign(pooled=False)
    genes["size"] = genes["contribution"].abs()
    genes["detected"] = genes["detected"].astype(bool)
    genes["opposes"] = genes["contribution"] * (1 - 2 * table.favoured) < 0
    genes = genes.sort_values("size", ascending=False, kind="stable")
    first = genes.index[genes["contradicts"]][: MOST_BARS // 2]
    strong = genes.index[genes["size"] >= max(NOTICEABLE, WEAK_SHARE * genes["size"].max())]
    shown = genes.index.isin([*first, *strong.difference(first, sort=False)][: MOST_BARS - 2])
    if not every_gene and (~shown).sum() > 2:
        rest = genes[~shown].groupby("opposes")["contribution"].agg(["sum", "size"]).reset_index()
        pooled = pd.DataFrame({"gene": [f"{n} more" for n in rest["size"]], "pooled": True})
        pooled = pooled.assign(contribution=rest["sum"], opposes=rest["opposes"])
        genes = pd.concat([genes[shown], pooled.assign(detected=False, contradicts=False)])
    steps = genes.sort_values(["opposes", "pooled"], kind="stable", ignore_index=True)
    if table.rest:
        rest = {"gene": ["size, shares"], "contribution": table.rest, "pooled": True}
        steps = pd.concat([steps, pd.DataFrame(rest).assign(detected=False, contradicts=False)])
    return steps.reset_index(drop=True).assign(
        start=(steps["contribution"].cumsum() - steps["contribution"]).to_numpy()
    )


def waterfall_figure(weighing: Weighing, *, every_gene: bool = False) -> go.Figure:
    """Solid bars are detected genes and hatched ones undetected; contradictions are flagged."""
    table, colours = weighing.table, candidate_colours(weighing)
    steps = waterfall_steps(table, every_gene)
    count, total = len(steps), table.log_lr
    ends = (steps["start"] + steps["contribution"]).to_numpy()

    digits = 2 if count <= 16 else 1

    def bars(rows: pd.DataFrame, hovers: Sequence[str], **marker: object) -> go.Bar:
        fill = [colours[int(value < 0)] for value in rows["contribution"]]
        return go.Bar(
            x=rows.index.to_numpy(),
            y=rows["contribution"].to_numpy(),
            base=rows["start"].to_numpy(),
            width=0.8,  # Plotly would widen the bars of a trace to the gaps between them.
            marker={"color": fill, "line": {"color": fill, "width": 1}, **marker},
            text=[f"{value:+z.{digits}f}" for value in rows["contribution"]],
            textposition="outside" if count <= MOST_LABELS else "none",
            textfont={"size": 12 if count <= 16 else 9},
            constraintext="none",
            cliponaxis=False,
            hovertext=list(hovers),
            hoverinfo="text",
            showlegend=False,
        )

    def described(rows: pd.DataFrame, outcome: str) -> list[str]:
        return [
            f"{escaped(row.gene)}: {outcome}, adds {row.contribution:+.2f}<br>q {row.q_a:.3g} in "
            f"{short(table.a)}, {row.q_b:.3g} in {short(table.b)}"
            for row in rows.itertuples()
        ]

    hit, pooled = steps[steps["detected"]], steps[steps["pooled"]]
    missed, flagged = steps[~steps["detected"] & ~steps["pooled"]], steps[steps["contradicts"]]
    hatched = {"shape": "/", "size": 5, "solidity": 0.25, "fillmode": "replace"}
    # A bar's number stands at its end, so the flag stands at its start.
    side, symbol = ((1, "triangle-down"), (-1, "triangle-up"))[table.favoured]
    warning = {"symbol": symbol, "size": 11, "color": VERMILION}
    last = pd.DataFrame({"contribution": [total], "start": [0.0]}, index=[count])
    reach = max(np.abs([*ends, total]).max(), weighing.least_decisive_sum)
    figure = new_figure(
        go.Scatter(
            x=np.ravel([[k, k + 1, np.nan] for k in range(count)]),
            y=np.repeat(ends, 3),
            mode="lines",
            line={"color": GREY, "width": 1},
            hoverinfo="skip",
            showlegend=False,
            zorder=-1,
        ),
        bars(hit, described(hit, "detected")),
        bars(missed, described(missed, "not detected"), pattern=hatched),
        bars(
            pooled,
            [f"{r.gene} add {r.contribution:+.2f}" for r in pooled.itertuples()],
            opacity=0.4,
        ),
        bars(last, [f"Added up: {total:+.2f}"]).update(
            text=[f"<b>{total:+.2f}</b>"],
            textposition="outside",
            textfont={"size": 12},
        ),
        *(
            go.Bar(x=[None], y=[None], name=name, marker=marker)
            for name, marker in (
                (f"↑ for {short(table.a)}", {"color": colours[0]}),
                (f"↓ for {short(table.b)}", {"color": colours[1]}),
                ("detected", {"color": GREY}),
                ("not detected", {"color": GREY, "pattern": hatched}),
            )
        ),
        go.Scatter(
            x=flagged.index.to_numpy(),
            y=flagged["start"].to_numpy() + side * 0.05 * reach,
            mode="markers",
            marker=warning,
            name="contradicts",
            hoverinfo="skip",
        ),
        height=320,
        barmode="overlay",
        shapes=[{**undecided_band(weighing, "y"), "name": "undecided", "showlegend": True}],
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom", "itemclick": False},
        xaxis=_gene_axis(steps),
        yaxis={"title": {"text": "Evidence (log likelihood ratio)"}, "zerolinecolor": GREY},
    )
    return figure


def _gene_axis(steps: pd.DataFrame) -> dict[str, object]:
    """Names under every bar; with very many bars, only under some."""
    labelled = steps.iloc[:: 1 + len(steps) // MOST_LABELS]
    names = [
        f'<b><span style="color:{VERMILION}">{name}</span></b>' if contradicts else name
        for name, contradicts in zip(
            (short(gene, 14) for gene in labelled["gene"]), labelled["contradicts"], strict=True
        )
    ]
    return {
        "tickvals": [*labelled.index, len(steps)],
        "ticktext": [*names, "<b>Added up</b>"],
        "tickangle": -45 if len(steps) > 10 else 0,
        "range": [-0.6, 1.03 * len(steps) + 0.6],
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
    }
