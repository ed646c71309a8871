"""The coefficients of SepSolve's program (Borozan et al. 2025, doi 10.1101/2025.02.12.637849).

With T_k the variance of type k summed over all candidate genes:

    minimise  sum over pairs of weight_ij * beta_ij
    for each pair i < j, and k in {i, j}:
        sum_g alpha_g * ((mu_ig - mu_jg)^2 - c^2/2 * v_kg) + beta_ij * T_k/2  >=  c^2/4 * T_k
    sum_g alpha_g = m,   0 <= alpha_g <= 1,   beta_ij >= 0
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.reference.reference import Reference
from panelsmith.selection.fill import dimmest_genes
from panelsmith.selection.panel import squared_distances
from panelsmith.selection.problem import Problem

FEWEST_CELLS = 10
VARIABLE_GENES = 2_000
BINS = 20


@dataclass(frozen=True, eq=False)
class Program:
    """Genes are positions in `columns`; the first `fixed` of them have alpha = 1.

    `pairs` has a row (i, j) for each pair that counts. `load` has no rows without a budget, and
    `affordable` is a panel that keeps it.
    """

    columns: np.ndarray
    fixed: int
    size: int
    c: float
    mean: np.ndarray
    variance: np.ndarray
    total_variance: np.ndarray
    pairs: np.ndarray
    weights: np.ndarray
    load: np.ndarray
    max_load: float
    affordable: np.ndarray

    @property
    def target(self) -> float:
        """The right-hand side of every row, in units of T_k/2."""
        return self.c**2 / 2

    def coefficients(self, pairs: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Those of alpha, as pairs by the two types of the pair by genes."""
        types, mean = self.pairs[pairs], self.mean[:, genes]
        gap = (mean[types[:, 0]] - mean[types[:, 1]]) ** 2
        return gap[:, None] - self.c**2 / 2 * self.variance[:, genes][types]

    def margins(self, alpha: np.ndarray) -> np.ndarray:
        """For each pair, the smaller of its two left-hand sides without beta, in units of T_k/2."""
        used = np.flatnonzero(alpha > 0)
        gaps = squared_distances(self.mean[:, used] * np.sqrt(alpha[used]))
        spread = self.c**2 / 2 * self.variance[:, used] @ alpha[used]
        sides = gaps[self.pairs[:, 0], self.pairs[:, 1], None] - spread[self.pairs]
        return (sides / (self.total_variance[self.pairs] / 2)).min(axis=1)

    def objective(self, alpha: np.ndarray) -> float:
        """The weighted sum of the smallest betas that `alpha` allows."""
        shortfall = self.target - self.margins(alpha)
        return float(self.weights @ np.where(shortfall > 1e-10, shortfall, 0))

    def worth(self, pairs: np.ndarray, duals: np.ndarray) -> np.ndarray:
        """Each gene's coefficients summed with `duals` (pairs by 2), never building the rows.

        The duals are edge weights of a graph on the types; with its Laplacian L, the squared
        differences sum to diag(mu' L mu).
        """
        types, count = self.pairs[pairs], len(self.mean)
        edges = np.zeros((count, count))
        edges[types[:, 0], types[:, 1]] = duals.sum(axis=1)
        edges += edges.T
        laplacian = np.diag(edges.sum(axis=1)) - edges
        by_type = np.bincount(types.ravel(), duals.ravel(), minlength=count)
        gaps = ((laplacian @ self.mean) * self.mean).sum(axis=0)
        return gaps - self.c**2 / 2 * by_type @ self.variance

    def indicator(self, genes: np.ndarray) -> np.ndarray:
        """alpha for a panel of whole genes, the fixed ones added."""
        alpha = np.zeros(len(self.columns))
        alpha[: self.fixed] = alpha[genes] = 1
        return alpha


def write_program(problem: Problem) -> Program:
    """The program for a problem. T is fixed before any exclusion, so that c keeps its meaning."""
    design, summary = problem.design, problem.reference.summary
    candidates = paper_candidates(problem.reference, all_genes=design.all_genes)
    total_variance = summary.variance[:, candidates].sum(axis=1)
    # A list of the user's, or a short one of the assay's, takes the place of the filter.
    listed = design.choose_from or (design.assay and problem.allowed.sum() <= candidates.sum())
    free = problem.by_name(np.flatnonzero(problem.allowed & (True if listed else candidates)))
    if len(free) < problem.slots:
        remedy = "Lower m" if design.all_genes else "Lower m, let it use all genes"
        raise PanelsmithError(
            f"m is {design.m}, but SepSolve has only {len(free):,} usable genes to choose from "
            f"(the variable ones seen in ten cells). {remedy}, or choose the refined method."
        )
    columns = np.concatenate([problem.by_name(problem.fixed), free])
    budget = problem.budget
    affordable = dimmest_genes(problem, free) if budget else free[:0]
    pairs = np.argwhere(np.triu(problem.weights) > 0)
    return Program(
        columns=columns,
        fixed=len(problem.fixed),
        size=len(problem.fixed) + problem.slots,
        c=design.c,
        mean=summary.mean[:, columns],
        variance=summary.variance[:, columns],
        # The floor keeps beta defined for a type without any spread.
        total_variance=np.maximum(total_variance, 1e-6 * total_variance.max() or 1.0),
        pairs=pairs,
        weights=problem.weights[pairs[:, 0], pairs[:, 1]],
        load=budget.load[:, columns] if budget else np.zeros((0, len(columns))),
        max_load=budget.max_load if budget else 0.0,
        affordable=np.flatnonzero(np.isin(columns, affordable)),
    )


def paper_candidates(reference: Reference, *, all_genes: bool = False) -> np.ndarray:
    """Mask of the genes seen in ten cells; of those the 2,000 most variable, unless `all_genes`.

    Variability is Seurat's: log dispersion as a z-score among genes of similar mean. It is computed
    from the summary, where scanpy would need the whole matrix.
    """
    summary = reference.summary
    seen = summary.detected.sum(axis=0) >= min(FEWEST_CELLS, summary.sizes.sum() // 4)
    if all_genes or seen.sum() <= VARIABLE_GENES:
        return seen
    mean, variance = (np.maximum(moment[seen], 1e-12) for moment in summary.linear_moments())
    dispersion = pd.Series(np.log(variance / mean), index=reference.genes.names[seen])
    bins = dispersion.groupby(pd.cut(np.log1p(mean), BINS), observed=True)
    # A gene alone in its bin has no z-score; Seurat gives it 1.
    score = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1).round(9)
    best = score.sort_index().sort_values(ascending=False, kind="stable").index[:VARIABLE_GENES]
    return reference.genes.names.isin(best)
