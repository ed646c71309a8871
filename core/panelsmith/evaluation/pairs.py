"""How well single genes, and the best of all genes, part two types."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.sparsefuncs import mean_variance_axis

from panelsmith.evaluation.classify import fit_predict
from panelsmith.evaluation.folds import draw_cells
from panelsmith.reference.reference import Reference

PAIR_CELLS = 20, 500
"""The cells of each type without which a pair is not judged, and the most that are used."""
PAIR_PANELS = 5, 25, 100, 400
"""The numbers of best genes that are tried. With few cells, more genes can do worse."""
INSEPARABLE_SHARE = 0.2
CLEAR_EFFECT = 2.0
"""A gene with this effect parts a pair alone, but for 16% of the cells."""


def gene_effects(
    reference: Reference, columns: np.ndarray, first: np.ndarray | int, second: np.ndarray | int
) -> np.ndarray:
    """Pairs by genes: the difference of means, first type minus second, in standard deviations."""
    summary = reference.summary
    one, other = (np.ix_(np.atleast_1d(codes), columns) for codes in (first, second))
    gap = (summary.mean[one] - summary.mean[other]) * (summary.known[one] & summary.known[other])
    return gap / np.maximum(np.sqrt((summary.variance[one] + summary.variance[other]) / 2), 0.01)


def separating_genes(
    reference: Reference, genes: Sequence[str], pair: tuple[str, str]
) -> pd.DataFrame:
    """The `genes` by the `effect` that each has alone, the best first."""
    first, second = (reference.type_code(name) for name in pair)
    columns = reference.genes.positions(genes)
    effects = gene_effects(reference, columns, first, second)[0]
    table = pd.DataFrame({"gene": list(genes)}).assign(
        higher=np.select([effects > 0, effects < 0], list(pair), ""),
        effect=np.abs(effects),
        detected_first=reference.summary.detection_rate[first, columns],
        detected_second=reference.summary.detection_rate[second, columns],
    )
    return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)


def least_confusion(
    reference: Reference, first: int, second: int, seed: int
) -> tuple[float, float]:
    """The share of held-out cells that the best genes for this one pair still misassign, and its
    standard error. The two types count equally. NaN if either has too few cells."""
    wanted = np.isin(np.arange(len(reference.types)), [first, second])
    cells = reference.sample.take(draw_cells(reference, seed, wanted * PAIR_CELLS[1]))
    is_first, fold = cells.codes == first, np.arange(len(cells)) % 5
    sizes = np.bincount(is_first, minlength=2)
    if sizes.min() < PAIR_CELLS[0]:
        return np.nan, np.nan
    values, wrong = cells.sparse_values(), np.zeros((len(PAIR_PANELS), len(cells)))
    measured = cells.donors.measured[np.unique(cells.file)].all(axis=0)
    for test in fold == np.arange(5)[:, None]:
        one, other = (mean_variance_axis(values[~test & own], 0) for own in (is_first, ~is_first))
        effects = measured * np.abs(one[0] - other[0]) / np.sqrt(one[1] + other[1] + 0.01)
        best = np.argsort(-effects, kind="stable")[: PAIR_PANELS[-1]]
        chosen = values[:, best].toarray() * measured[best]
        for row, size in enumerate(PAIR_PANELS):
            model = RidgeClassifier(len(cells), class_weight="balanced")
            called = fit_predict(model, chosen[:, :size], is_first, ~test, test)
            wrong[row, test] = called != is_first[test]
    share = (wrong[:, is_first].mean(axis=1) + wrong[:, ~is_first].mean(axis=1)).min() / 2
    return share, np.sqrt(share * (1 - share) * (1 / sizes).sum()) / 2


def is_inseparable(reference: Reference, first: int, second: int, seed: int) -> bool:
    """Whether no choice of genes parts two types, beyond the doubt that few cells leave."""
    effects = gene_effects(reference, np.arange(len(reference.genes)), first, second)
    if np.abs(effects).max() >= CLEAR_EFFECT:
        return False
    share, error = least_confusion(reference, first, second, seed)
    return bool(share - error >= INSEPARABLE_SHARE)
