"""The waterfall: from zero, through each gene's contribution, to their sum."""

from __future__ import annotations

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.qtable import NOTICEABLE, REST, QTable
from panelsmith.report.evidence_figures import LEGEND_ON_TOP, candidate_colours, undecided_band
from panelsmith.report.style import GREY, VERMILION, escaped, new_figure, short

MOST_BARS, MOST_LABELS, MOST_LARGE_LABELS = 30, 70, 16
WEAK_SHARE = 0.08
"""A gene is weak if it adds less than this share of what the strongest adds."""
HATCHED = {"shape": "/", "size": 5, "solidity": 0.25, "fillmode": "replace"}


def waterfall_steps(table: QTable, every_gene: bool = False) -> pd.DataFrame:
    """The bars in order: genes for the favoured candidate, those against it, and the sum.

    Weak genes are pooled, one bar for each side. Of very many, contradictions are pooled last.
    """
    genes = table.frame()[table.counted]
    genes = genes.sort_values("contribution", key=abs, ascending=False, kind="stable")
    sizes = genes["contribution"].abs()
    genes["kind"] = np.where(genes["detected"].astype(bool), "detected", "not detected")
    genes["opposes"] = genes["contribution"] * (1 - 2 * table.favoured) < 0
    first = genes.index[genes["contradicts"]][: MOST_BARS // 2]
    strong = genes.index[sizes >= max(NOTICEABLE, WEAK_SHARE * sizes.max())]
    shown = genes.index.isin([*first, *strong.difference(first, sort=False)][: MOST_BARS - 2])
    if not every_gene and (~shown).sum() > 2:
        weak = genes[~shown].groupby("opposes", as_index=False)["contribution"]
        pooled = weak.agg(contribution="sum", gene=lambda adds: f"{len(adds)} more")
        genes = pd.concat([genes[shown], pooled.assign(kind="pooled", contradicts=False)])
    ends = pd.DataFrame({"gene": [REST, "Added up"], "contribution": [table.rest, table.log_lr]})
    ends = ends.assign(kind=["rest", "sum"], contradicts=False)[0 if table.rest else 1 :]
    steps = pd.concat([genes.sort_values("opposes", kind="stable"), ends], ignore_index=True)
    starts = steps["contribution"].cumsum() - steps["contribution"]
    return steps.assign(start=starts.where(steps["kind"] != "sum", 0))


def waterfall_figure(weighing: Weighing, *, every_gene: bool = False) -> go.Figure:
    """Solid bars are detected genes and hatched ones undetected; contradictions are flagged."""
    table, colours = weighing.table, candidate_colours(weighing)
    steps = waterfall_steps(table, every_gene)
    adds, kinds, flagged = steps["contribution"], steps["kind"], steps[steps["contradicts"]]
    ends, is_short = (steps["start"] + adds).to_numpy(), len(steps) <= MOST_LARGE_LABELS
    fill = [colours[int(value < 0)] for value in adds]
    numbers = [f"{value:+z.{2 if is_short else 1}f}" for value in adds[:-1]]
    bars = go.Bar(
        x=steps.index.to_numpy(),
        y=adds.to_numpy(),
        base=steps["start"].to_numpy(),
        marker={
            "color": fill,
            "line": {"color": fill, "width": 1},
            "pattern": HATCHED | {"shape": np.where(kinds == "not detected", "/", "")},
            "opacity": np.where(kinds.isin(["pooled", "rest"]), 0.4, 1),
        },
        text=[*numbers, f"<b>{table.log_lr:+.2f}</b>"],
        textposition=np.where((kinds == "sum") | (len(steps) <= MOST_LABELS), "outside", "none"),
        textfont={"size": 12 if is_short else 10},
        constraintext="none",
        cliponaxis=False,
        hovertext=[_hover(row, table) for _, row in steps.iterrows()],
        hoverinfo="text",
        showlegend=False,
    )
    links = go.Scatter(
        x=np.ravel([[k, k + 1, np.nan] for k in steps.index[:-1]]),
        y=np.repeat(ends[:-1], 3),
        mode="lines",
        line={"color": GREY, "width": 1},
        hoverinfo="skip",
        showlegend=False,
        zorder=-1,
    )
    # A bar's number stands at its end, so the flag stands at its start.
    side, symbol = ((1, "triangle-down"), (-1, "triangle-up"))[table.favoured]
    gap = side * 0.05 * max(np.abs(ends).max(), weighing.least_decisive_sum)
    flags = go.Scatter(
        x=flagged.index.to_numpy(),
        y=flagged["start"].to_numpy() + gap,
        mode="markers",
        marker={"symbol": symbol, "size": 11, "color": VERMILION},
        name="contradicts",
        hoverinfo="skip",
    )
    legend = {
        f"↑ for {short(table.a)}": {"color": colours[0]},
        f"↓ for {short(table.b)}": {"color": colours[1]},
        "detected": {"color": GREY},
        "not detected": {"color": GREY, "pattern": HATCHED},
    }
    keys = [go.Bar(x=[None], y=[None], name=name, marker=look) for name, look in legend.items()]
    return new_figure(
        bars,
        links,
        *keys,
        flags,
        height=320,
        barmode="overlay",
        shapes=[{**undecided_band(weighing, "y"), "name": "undecided", "showlegend": True}],
        legend={**LEGEND_ON_TOP, "itemclick": False},
        xaxis=_gene_axis(steps),
        yaxis={"title": {"text": "Evidence (log likelihood ratio)"}, "zerolinecolor": GREY},
    )


def _hover(step: pd.Series, table: QTable) -> str:
    text = f"{escaped(step['gene'])}: {step['contribution']:+.2f}"
    if pd.isna(step["q_a"]):
        return text
    q = f"q {step['q_a']:.3g} in {short(table.a)}, {step['q_b']:.3g} in {short(table.b)}"
    return f"{text}, {step['kind']}<br>{q}"


def _gene_axis(steps: pd.DataFrame) -> dict[str, object]:
    """Names under every bar; with very many bars, only under some. The sum always has one."""
    labelled = steps.iloc[:: -1 - len(steps) // MOST_LABELS]
    names = labelled["gene"].replace(REST, "size, shares").map(lambda gene: short(gene, 14))
    red = f'<b><span style="color:{VERMILION}">' + names + "</span></b>"
    return {
        "tickvals": list(labelled.index),
        "ticktext": list(red.where(labelled["contradicts"], names)),
        "tickangle": -45 if len(steps) > 10 else 0,
        "range": [-0.6, 1.03 * len(steps) - 0.4],
        "automargin": True,
    }
