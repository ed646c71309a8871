"""How an assay sees a cell.

A cell whose genes are at `levels`, in counts of the reference, is expected to show

    mean = efficiency * ((1 - spill) * levels + spill * neighbours) + background

and its counts are negative binomial, with a variance of `mean + dispersion * mean**2`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincinv, gammainc, gammaincinv, ndtr

COVARIANCE_RIDGE = 0.1
"""Added to each gene's variance within types, as a share of the mean variance."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """An assay's noise. The default is an assay just like the reference's.

    Arrays have genes on their last axis, and broadcast: `efficiency` and `background` may be given
    by gene, and `spill` by cell, as a column.
    """

    efficiency: float | np.ndarray = 1.0
    """Counts in the assay for each count in the reference."""
    background: float | np.ndarray = 0.0
    """Counts of a gene in a cell that lacks it."""
    spill: float | np.ndarray = 0.0
    """The share of a cell's signal that comes from other cells."""
    dispersion: float = 0.0
    """How much cells of one type differ, as a squared coefficient of variation. 0 is Poisson."""

    def mean(self, levels: np.ndarray, neighbours: np.ndarray | None = None) -> np.ndarray:
        """Expected counts. Spill comes from the levels of `neighbours`, or from the average row."""
        if np.any(self.spill):
            others = levels.mean(axis=0) if neighbours is None else neighbours
            levels = (1 - self.spill) * levels + self.spill * others
        return self.efficiency * levels + self.background

    def variance(self, mean: np.ndarray) -> np.ndarray:
        """The variance of counts with this `mean`."""
        return mean + self.dispersion * mean**2

    def draw(self, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Simulated counts with this `mean`."""
        if self.dispersion:
            mean = mean * rng.gamma(1 / self.dispersion, self.dispersion, mean.shape)
        return rng.poisson(mean)

    def likelihood_terms(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`per_count` and `at_zero`, such that ln P(x) = x * per_count + at_zero + f(x).

        f(x) does not depend on the mean, so it cancels between types. Being linear in x, the
        likelihood of many cells under many types is one matrix product.
        """
        if not self.dispersion:
            return np.log(mean), -mean
        log_miss = -np.log1p(self.dispersion * mean)
        return np.log(mean) + log_miss, log_miss / self.dispersion

    def detection(self, mean: np.ndarray, thresholds: float | np.ndarray = 0) -> np.ndarray:
        """The chance of a count above the threshold."""
        least = np.floor(thresholds) + 1
        if not self.dispersion:
            return gammainc(least, mean)
        odds = self.dispersion * mean
        return betainc(least, 1 / self.dispersion, odds / (1 + odds))

    def mean_for(self, detection: np.ndarray, thresholds: float | np.ndarray = 0) -> np.ndarray:
        """The mean that has this chance of a count above the threshold."""
        least = np.floor(thresholds) + 1
        if not self.dispersion:
            return gammaincinv(least, detection)
        share = betaincinv(least, 1 / self.dispersion, detection)
        return share / (1 - share) / self.dispersion

    def remeasure(
        self, counts: np.ndarray, rng: np.random.Generator, neighbours: np.ndarray | None = None
    ) -> np.ndarray:
        """Real cells as this assay would count them, molecule by molecule.

        Each cell takes the spilled molecules of the row that `neighbours` gives for it, by default
        at random. Real cells differ already, so `dispersion` adds nothing, and an efficiency above
        1 counts as 1.
        """
        kept = rng.binomial(np.rint(counts).astype(np.int64), np.minimum(self.efficiency, 1))
        if np.any(self.spill):
            spilled = rng.binomial(kept, self.spill)
            givers = rng.permutation(len(kept)) if neighbours is None else neighbours
            kept += spilled[givers] - spilled
        if np.any(self.background):
            kept += rng.poisson(self.background, kept.shape)
        return kept.astype(float)


def pair_confusion(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For every pair of types, the share of cells on the wrong side of their best boundary.

    `values` are cells by genes, on a log scale, and every code up to the largest has cells. They
    are projected on the pair's linear discriminant; with a gap g between the two means and spreads
    s1 and s2 along it, the share is Phi(-g / (s1 + s2)). No classifier is fitted, so two panels can
    be compared without the noise of a split.
    """
    members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    means = np.stack([values[rows].mean(axis=0) for rows in members])
    residuals = values - means[codes]
    within = residuals.T @ residuals / len(values)
    within += (COVARIANCE_RIDGE * within.diagonal().mean() + 1e-9) * np.eye(len(within))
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
