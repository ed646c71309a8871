"""Put held-out scores into words: which pairs are confused, and whether any gene parts them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.scores import Scores
from panelsmith.reference.cells import Cells
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design

RIDGE = 0.1
IDENTIFIED_F1 = 0.8
CONFUSED_SHARE = 0.1
INSEPARABLE_SHARE = 0.2
FEWEST_MISTAKES = 2
FEWEST_TO_ADVISE_MERGING = 5

CONFUSED, INSEPARABLE, IGNORED = "confused", "even by all genes", "need not be told apart"

Pairs = Collection[frozenset[str]]


def gene_effects(reference: Reference, columns: np.ndarray, first: int, second: int) -> np.ndarray:
    """Each gene's difference of means, first type minus second, in standard deviations."""
    mean, variance = reference.summary.mean, reference.summary.variance
    spread = np.sqrt((variance[first, columns] + variance[second, columns]) / 2)
    return (mean[first, columns] - mean[second, columns]) / np.maximum(spread, 0.01)


def separating_genes(
    reference: Reference, genes: Sequence[str], pair: tuple[str, str]
) -> pd.DataFrame:
    """The `genes` by how well each alone separates the pair, the best first.

    `effect` is the gap between the means in standard deviations.
    """
    first, second = (reference.type_code(name) for name in pair)
    columns = reference.genes.positions(genes)
    effects = gene_effects(reference, columns, first, second)
    table = pd.DataFrame(
        {
            "gene": list(genes),
            "higher_in": np.select([effects > 0, effects < 0], list(pair), ""),
            "effect": np.abs(effects),
            "detected_first": reference.summary.detection_rate[first, columns],
            "detected_second": reference.summary.detection_rate[second, columns],
        }
    )
    return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)


def pair_overlaps(cells: Cells, columns: np.ndarray, types: int) -> np.ndarray:
    """For every pair of types, the share of cells on the wrong side of their best boundary.

    Cells are projected on the pair's linear discriminant; with a gap g between the two means and
    spreads s1 and s2 along it, the share is Phi(-g / (s1 + s2)). No classifier is fitted, so two
    panels can be told apart without the noise of a split.
    """
    values = cells.values(columns)
    members = [np.flatnonzero(cells.codes == code) for code in range(types)]
    means = np.stack([values[rows].mean(axis=0) for rows in members])
    residuals = values - means[cells.codes]
    within = residuals.T @ residuals / len(values)
    within += (RIDGE * within.diagonal().mean() + 1e-9) * np.eye(len(columns))
    weights = np.linalg.solve(within, means.T)
    centres, scatter = means @ weights, residuals @ weights
    lead = centres.diagonal()[:, None] - centres
    spread = np.stack(
        [
            (scatter[rows, code, None] - scatter[rows]).std(axis=0)
            for code, rows in enumerate(members)
        ]
    )
    return ndtr(-(lead + lead.T) / np.maximum(spread + spread.T, 1e-12))


@dataclass(frozen=True, eq=False)
class Verdict:
    """The `headline` and its `details`, with the lists behind them.

    `pairs` are the confused pairs as in `Scores.pairs`, with the same share for `all_genes` and a
    `finding`.
    """

    headline: str
    details: tuple[str, ...]
    identified: tuple[str, ...]
    missed: tuple[str, ...]
    pairs: pd.DataFrame

    @property
    def inseparable(self) -> list[tuple[str, str]]:
        """The pairs that even all genes cannot tell apart."""
        rows = self.pairs[self.pairs["finding"] == INSEPARABLE]
        return list(zip(rows["type"], rows["taken_for"], strict=True))


def ignored_pairs(design: Design) -> Pairs:
    """The pairs that need not be told apart."""
    return {frozenset(pair) for pair in design.priorities.ignore}


def among(pairs: pd.DataFrame, chosen: Pairs) -> np.ndarray:
    """Mask of the rows of `Scores.pairs` that are in `chosen`."""
    rows = zip(pairs["type"], pairs["taken_for"], strict=True)
    return np.array([frozenset(pair) in chosen for pair in rows], dtype=bool)


def give_verdict(
    reference: Reference,
    genes: int,
    panel: Scores,
    all_genes: Scores,
    ignored: Pairs = (),
    *,
    base: int = 0,
) -> Verdict:
    """Which types a panel of so many `genes`, `base` of them owned, identifies and confuses."""
    f1 = panel.per_type["f1"].dropna()
    identified, missed = f1[f1 >= IDENTIFIED_F1], f1[f1 < IDENTIFIED_F1].sort_values(kind="stable")
    pairs = _confused_pairs(panel, all_genes, ignored)
    confused = pairs[pairs["finding"] != IGNORED]

    how_many = "all" if missed.empty else f"{len(identified)} of" if len(identified) else "none of"
    types = "types" if len(f1) == len(reference.types) else "types that can be scored"
    headline = counted(genes - base, "gene")
    headline += f" and the {base:,} of the base panel" if base else ""
    headline += " identifies " if genes == 1 else " identify "
    headline += (
        f"both {types}" if missed.empty and len(f1) == 2 else f"{how_many} {len(f1)} {types}"
    )
    if confused.empty:
        headline += ", and no pair that matters is often confused."
    else:
        true, called, share = confused.iloc[0][["type", "taken_for", "share"]]
        headline += f"; {share:.0%} of {true} is still taken for {called}"
        headline += f", the worst of {len(confused)} confused pairs." if len(confused) > 1 else "."

    def named(finding: str) -> str:
        rows = pairs[pairs["finding"] == finding].itertuples()
        return name_some(
            (
                f"{row.type} taken for {row.taken_for} "
                f"({row.share:.0%} of its cells; {row.all_genes:.0%} with all genes)"
                for row in rows
            ),
            3,
        )

    lines = {
        f"Identified, with an F1 of {IDENTIFIED_F1} or more": name_some(identified.index, 12),
        "Not reliably identified": name_some(_with_score(*entry) for entry in missed.items()),
        "Confused": named(CONFUSED),
        "Even all genes cannot tell these apart": named(INSEPARABLE),
        "Confused, but marked as not needing to be told apart": named(IGNORED),
    }
    details = tuple(f"{title}: {names}." for title, names in lines.items() if names)
    return Verdict(headline, details, tuple(identified.index), tuple(missed.index), pairs)


def _with_score(name: object, f1: float) -> str:
    # 0.797 must not read as the 0.80 that it misses.
    return f"{name} (F1 {min(f1, IDENTIFIED_F1 - 0.01):.2f})"


def _confused_pairs(panel: Scores, all_genes: Scores, ignored: Pairs) -> pd.DataFrame:
    pairs = panel.pairs
    pairs = pairs[(pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= FEWEST_MISTAKES)]
    types = pd.Index(panel.types)
    true, called = types.get_indexer(pairs["type"]), types.get_indexer(pairs["taken_for"])
    at_best = all_genes.shares[true, called]
    hopeless = np.minimum(pairs["share"].to_numpy(), at_best) >= INSEPARABLE_SHARE
    hopeless &= all_genes.confusion.to_numpy()[true, called] >= FEWEST_TO_ADVISE_MERGING
    finding = np.select([among(pairs, ignored), hopeless], [IGNORED, INSEPARABLE], CONFUSED)
    return pairs.assign(all_genes=at_best, finding=finding).reset_index(drop=True)
