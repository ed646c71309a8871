"""How well genes part two types, without fitting a classifier."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from panelsmith.reference.reference import Reference

RIDGE = 0.1


def gene_effects(reference: Reference, columns: np.ndarray, first: int, second: int) -> np.ndarray:
    """Each gene's difference of means, first type minus second, in standard deviations."""
    mean, variance = reference.summary.mean, reference.summary.variance
    spread = np.sqrt((variance[first, columns] + variance[second, columns]) / 2)
    known = np.broadcast_to(reference.summary.known, mean.shape)[[first, second]][:, columns]
    gap = (mean[first, columns] - mean[second, columns]) * known.all(axis=0)
    return gap / np.maximum(spread, 0.01)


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


def pair_overlaps(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For every pair of types, the share of cells on the wrong side of their best boundary.

    Cells are projected on the pair's linear discriminant; with a gap g between the two means and
    spreads s1 and s2 along it, the share is Phi(-g / (s1 + s2)). No classifier is fitted, so two
    panels can be told apart without the noise of a split.
    """
    members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    means = np.stack([values[rows].mean(axis=0) for rows in members])
    residuals = values - means[codes]
    within = residuals.T @ residuals / len(values)
    within += (RIDGE * within.diagonal().mean() + 1e-9) * np.eye(len(within))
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
