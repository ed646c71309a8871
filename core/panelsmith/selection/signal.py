"""What each gene says about each type, as an assay that counts a few genes would see it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from panelsmith.reference.cells import sample_per_type
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.reference import Reference
from panelsmith.reference.summary import TypeSummary
from panelsmith.selection import constants
from panelsmith.selection.donors import across_donors
from panelsmith.selection.profiles import highest_other, most_varying_first

TYPICAL_MARKERS = 200
FACTOR_GENES, FACTOR_CELLS = 500, 4_000
"""The samples from which correlations are estimated. Larger ones give the same panels."""


@dataclass(frozen=True, eq=False)
class Signal:
    """`mean`, `variance` and what chance adds to a squared difference (`error`) are types by genes.

    Two genes correlate within types by the product of their `loadings`, which are genes by factors.
    Single precision is faster, and drops the rounding that the order of cells leaves behind.
    """

    mean: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    loadings: np.ndarray

    def take(self, columns: np.ndarray) -> Signal:
        mean, variance, error = (
            x.take(columns, axis=1) for x in (self.mean, self.variance, self.error)
        )
        return Signal(mean, variance, error, self.loadings[columns])

    def gaps(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Signed differences of means in standard deviations, pairs by genes.

        gap^2 = max(0, (mean_i - mean_j)^2 - error_i - error_j) / ((variance_i + variance_j) / 2)
        """
        difference = self.mean[first] - self.mean[second]
        squared = np.maximum(difference**2 - self.error[first] - self.error[second], 0)
        squared *= 2 / (self.variance[first] + self.variance[second])
        return np.copysign(np.sqrt(squared, out=squared), difference, out=squared)

    def leads(self, weights: np.ndarray, types: np.ndarray) -> np.ndarray:
        """The gap of each of `types` above the types that it is to be told from; 0 if below."""
        rivals = (weights[types] > 0).astype(np.float32)
        rivals /= rivals.sum(axis=1, keepdims=True)
        level = rivals @ self.mean
        spread = np.maximum(rivals @ (self.variance + self.mean**2) - level**2, 0)
        level += constants.NEAREST_RIVAL * (highest_other(self.mean, weights, types) - level)
        squared = np.maximum(np.maximum(self.mean[types] - level, 0) ** 2 - self.error[types], 0)
        measured = np.isfinite(self.error).all(axis=0)
        return measured * np.sqrt(2 * squared / (self.variance[types] + spread))


def signal_of(reference: Reference, efficiency: float = 1.0) -> Signal:
    """Only RNA counts can be thinned to a detection `efficiency`, and none can be added."""
    is_counted = reference.transform.kind == "counts"
    return reference.derived(_signal, min(efficiency, 1.0) if is_counted else 1.0)


def _signal(reference: Reference, efficiency: float) -> Signal:
    summary, blocks = reference.summary, reference.blocks
    if reference.transform.kind == "counts":
        depth = np.median(summary.raw_mean.sum(axis=1))
        depths = (np.sqrt(depth * block.raw_mean.sum(axis=1, keepdims=True)) for block in blocks)
        moments = [
            as_counted(block, total / reference.transform.total, Measurement(efficiency))
            for block, total in zip(blocks, depths, strict=True)
        ]
    else:
        moments = [(block.mean, block.variance) for block in blocks]
    means, variances = zip(*moments, strict=True)
    levels = across_donors(np.broadcast_arrays(*(b.cells for b in blocks)), means, variances)

    markers = reference.derived(_most_varying)[:TYPICAL_MARKERS]
    markers = markers[np.ptp(summary.mean[:, markers], axis=0) > 1e-9]
    typical = np.average(levels.within[:, markers], axis=0, weights=np.sqrt(summary.sizes))
    # One log unit is the most: a few very noisy genes must not drown a precise one.
    unit = np.clip(np.median(typical), 1e-6, 1) if len(markers) else 1
    variance = levels.within.astype(np.float32) + np.float32(constants.VARIANCE_FLOOR * unit)
    error = variance / np.maximum(levels.cells, 1).astype(np.float32)
    error *= constants.CHANCE
    error += levels.donor_error
    variance += levels.between
    return Signal(levels.mean.astype(np.float32), variance, error, reference.derived(_loadings))


def as_counted(
    summary: TypeSummary, scales: np.ndarray, measurement: Measurement
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of log1p(counts), from those of log1p(counts per 10,000).

    An assay of few genes cannot divide by a cell's total, and a count of 1 is no large step there.
    A type's cells are taken as a share without the gene and a share around one typical count, which
    `scales` converts. At an efficiency under 1, some of those lose all their molecules.
    """
    seen, mean, variance, scales = (
        x.astype(np.float32)
        for x in (summary.detection_rate, summary.mean, summary.variance, scales)
    )
    typical = mean / np.maximum(seen, 1e-9)
    spread = np.maximum((variance + mean**2) / np.maximum(seen, 1e-9) - typical**2, 0)
    count = scales * np.expm1(typical)
    spread *= ((count + scales) / (1 + count)) ** 2
    if (lost := 1 - measurement.efficiency) > 0:
        still_seen = 1 - lost ** np.maximum(count, 1)
        seen, count = seen * still_seen, measurement.mean(count) / still_seen
        spread += lost * measurement.variance(np.maximum(count - 1, 0)) / (1 + count) ** 2
    level = np.log1p(count)
    return seen * level, seen * (spread + (1 - seen) * level**2)


def _most_varying(reference: Reference) -> np.ndarray:
    return most_varying_first(reference, np.arange(len(reference.genes)))[:FACTOR_GENES]


def _loadings(reference: Reference) -> np.ndarray:
    """Every gene's correlation with the markers' principal components, within types and donors."""
    cells, markers = reference.sample, reference.derived(_most_varying)
    ids = reference.source.obs.index[cells.rows]
    cells = cells.take(sample_per_type(cells.codes, ids, FACTOR_CELLS))
    groups = cells.codes + len(reference.types) * cells.block.astype(int)
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    basis = sparse.csr_array((sizes[groups] ** -0.5, (groups, np.arange(len(cells)))))
    values = cells.sparse_values()
    total, between = (
        np.bincount(x.indices, x.data**2, values.shape[1]) for x in (values, basis @ values)
    )
    within = np.maximum(total - between, 0)
    norms = np.sqrt(within + 0.05 * np.median(within[markers]) + 1e-9)
    residuals = values[:, markers].toarray()
    residuals -= basis.T @ (basis @ residuals)
    residuals = np.divide(residuals, norms[markers], dtype=np.float32)
    strengths, axes = np.linalg.eigh(residuals.T @ residuals)
    rank = min(constants.FACTORS, (len(cells) - len(sizes)) // 10, (strengths > 1e-4).sum())
    scores = residuals @ (axes[:, ::-1][:, :rank] / np.sqrt(strengths[::-1][:rank]))
    shrunk = np.sqrt(constants.CORRELATION_SHARE) / norms[:, None]
    return (values.T @ scores * shrunk).astype(np.float32)
