"""What each gene says about each pair of types, and how much genes repeat one another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlog1py, xlogy

from panelsmith.reference.cells import Cells
from panelsmith.reference.reference import Reference

EXACT_UP_TO = 128
"""A larger count is thinned as this one, and shifted by the logarithm of their ratio."""
TREND_BINS = 16
TREND_SHARE = 0.4
"""The part of a gene's variance that is taken from genes of like mean, for RNA."""
TREND_CELLS = 3
"""Beyond that, the trend counts as this many cells, which matters for tiny types."""
CORRELATION_SHARE = 0.6
CORRELATION_CELLS = 30
"""With this many cells, correlations are halved once more."""
TYPICAL_MARKERS = 200
SCREEN_FLOOR = 0.7
SCREEN_BLOCK = 2_000_000


def thinned_values(
    raw: sparse.csr_matrix, factors: np.ndarray, efficiency: float
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Each entry's mean and variance of log1p(kept * factor / efficiency), over its thinnings.

    `kept` is Binomial(count, efficiency). Expectations, unlike draws, add no noise of their own
    and do not depend on the order of the cells.
    """
    kept = np.arange(EXACT_UP_TO + 1)
    lost = np.maximum(kept[:, None] - kept, 0)
    ways = gammaln(kept[:, None] + 1) - gammaln(kept + 1) - gammaln(lost + 1)
    chances = np.tril(np.exp(ways + xlogy(kept, efficiency) + xlog1py(lost, -efficiency)))
    outcomes = np.log1p(np.outer(factors / efficiency, kept))
    mean = outcomes @ chances.T
    variance = np.maximum(outcomes**2 @ chances.T - mean**2, 0)

    cells = np.repeat(np.arange(raw.shape[0]), np.diff(raw.indptr))
    counts = np.minimum(np.rint(raw.data), EXACT_UP_TO).astype(np.intp)
    ratio = np.maximum(raw.data.astype(float) / EXACT_UP_TO, 1)
    shift = np.log1p(ratio * EXACT_UP_TO * factors[cells]) - np.log1p(EXACT_UP_TO * factors)[cells]
    entries = mean[cells, counts] + shift, variance[cells, counts] / ratio
    means, variances = (sparse.csr_matrix((x, raw.indices, raw.indptr), raw.shape) for x in entries)
    return means, variances


def thinned_moments(cells: Cells, efficiency: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Types by genes: the mean, the variance, and the part of it that thinning adds."""

    def by_type() -> Iterator[tuple[np.ndarray, ...]]:
        for code in np.unique(cells.codes):
            rows = np.flatnonzero(cells.codes == code)
            values, noise = thinned_values(cells.raw[rows], cells.factors[rows], efficiency)
            mean, squares, added = (
                np.bincount(values.indices, x, minlength=values.shape[1]) / len(rows)
                for x in (values.data, values.data**2, noise.data)
            )
            spread = np.maximum(squares - mean**2, 0) * len(rows) / (len(rows) - 1)
            yield mean, spread + added, added

    mean, variance, added = map(np.array, zip(*by_type(), strict=True))
    return mean, variance, added


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs of types that matter, as two type codes and a weight each."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> Pairs:
        first, second = np.nonzero(np.triu(weights, k=1))
        return cls(first, second, weights[first, second])

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, which: np.ndarray | slice) -> Pairs:
        return Pairs(self.first[which], self.second[which], self.weight[which])


@dataclass(frozen=True, eq=False)
class Moments:
    """Means and steadied variances, types by genes.

    `unit` is the variance of a typical marker within a type. Floors are given in that unit.
    """

    sizes: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    unit: float

    def take(self, columns: np.ndarray) -> Moments:
        # Single precision is faster, and drops the rounding that the order of cells leaves behind.
        mean, variance = (
            np.ascontiguousarray(values[:, columns], dtype=np.float32)
            for values in (self.mean, self.variance)
        )
        return Moments(self.sizes, mean, variance, self.unit)

    def gaps(self, pairs: Pairs, floor: float) -> np.ndarray:
        """Differences of means in standard deviations, pairs by genes, less what chance explains.

        gap^2 = max(0, (mean_i - mean_j)^2 - se_i^2 - se_j^2) / ((var_i + var_j) / 2 + floor)
        """
        first, second = pairs.first, pairs.second
        error = self.variance / self.sizes[:, None].astype(self.variance.dtype)
        spread = (self.variance + floor * self.unit) / 2
        difference = self.mean[first] - self.mean[second]
        squared = np.maximum(difference**2 - error[first] - error[second], 0)
        return np.copysign(np.sqrt(squared / (spread[first] + spread[second])), difference)


@dataclass(frozen=True, eq=False)
class Signal:
    """A reference as an assay with some detection `efficiency` sees it.

    `noise` is the variance that thinning adds to each gene, pooled over the types.
    """

    cells: Cells
    moments: Moments
    efficiency: float
    noise: np.ndarray

    def correlation(self, columns: np.ndarray, floor: float) -> np.ndarray:
        """Correlations within types, pooled over the types and shrunk towards zero."""
        cells = self.cells
        sizes = np.bincount(cells.codes)
        scales = np.sqrt(_type_shares(sizes) / (sizes - 1))
        residuals = self._values(columns)
        for code, scale in enumerate(scales):
            rows = np.flatnonzero(cells.codes == code)
            block = residuals[rows]
            residuals[rows] = (block - block.mean(axis=0)) * scale
        pooled = residuals.T @ residuals
        share = CORRELATION_SHARE * len(cells) / (len(cells) + CORRELATION_CELLS)
        variance = pooled.diagonal() + self.noise[columns] + floor * self.moments.unit
        pooled *= np.sqrt(share / variance)
        pooled *= np.sqrt(share / variance)[:, None]
        np.fill_diagonal(pooled, 1)
        return pooled.astype(np.float32)

    def _values(self, columns: np.ndarray) -> np.ndarray:
        cells, raw = self.cells, self.cells.raw[:, columns]
        if self.efficiency < 1:
            return thinned_values(raw, cells.factors, self.efficiency)[0].toarray()
        return replace(cells, raw=raw).sparse_values().toarray()


_SIGNALS: WeakKeyDictionary[Reference, dict[float, Signal]] = WeakKeyDictionary()


def signal_of(reference: Reference, efficiency: float = 1.0) -> Signal:
    """Computed once for each reference. Only RNA counts can be thinned, and none can be added."""
    efficiency = min(efficiency, 1.0) if reference.transform.kind == "counts" else 1.0
    known = _SIGNALS.get(reference, {})
    if efficiency in known:
        return known[efficiency]
    cells, summary = reference.sample, reference.summary
    if efficiency < 1:
        sizes = np.bincount(cells.codes)
        mean, variance, added = thinned_moments(cells, efficiency)
        noise = _type_shares(sizes) @ added
    else:
        sizes, mean, variance = summary.sizes, summary.mean, summary.variance
        noise = np.zeros(len(reference.genes))
    trend_share = TREND_SHARE if reference.transform.is_rna else 0
    signal = Signal(cells, _steadied(sizes, mean, variance, trend_share), efficiency, noise)
    # Keep the plain signal and the latest thinned one.
    others = {key: other for key, other in known.items() if 1 in (key, efficiency)}
    _SIGNALS[reference] = {**others, efficiency: signal}
    return signal


def _steadied(
    sizes: np.ndarray, mean: np.ndarray, variance: np.ndarray, trend_share: float
) -> Moments:
    own = (1 - trend_share) * (sizes[:, None] - 1) / (sizes[:, None] - 1 + TREND_CELLS)
    trend = np.array([variance_trend(*row) for row in zip(mean, variance, strict=True)])
    between = mean.var(axis=0).round(9)
    markers = between >= max(np.sort(between)[-TYPICAL_MARKERS:][0], 1e-9)
    within = _type_shares(sizes) @ variance[:, markers]
    # One log unit is the most: a few very noisy genes must not drown a precise one.
    unit = np.clip(np.median(within), 1e-6, 1) if markers.any() else 1
    return Moments(sizes, mean, own * variance + (1 - own) * trend, float(np.float32(unit)))


def variance_trend(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """For each gene of one type, the variance that is usual at its mean."""
    place = (mean - mean.min()) / max(np.ptp(mean), 1e-12)
    bins = (place * TREND_BINS).round(6).astype(np.intp)
    genes = np.bincount(bins)
    centres, levels = (np.bincount(bins, x)[genes > 0] / genes[genes > 0] for x in (mean, variance))
    return np.interp(mean, centres, levels)


def screen(signal: Signal, pairs: Pairs, columns: np.ndarray, count: int) -> np.ndarray:
    """The `count` of `columns` that rank best for some pair, in their given order.

    A pair gets more of them the more it weighs and the weaker its best gene is.
    """
    if len(columns) <= count:
        return columns
    moments = signal.moments.take(columns)
    depth = min(len(columns), max(40, 4 * count // len(np.union1d(pairs.first, pairs.second))))
    turn = np.full(len(columns), np.inf)
    widest = np.zeros(len(columns), dtype=np.float32)
    step = max(1, SCREEN_BLOCK // len(columns))
    for start in range(0, len(pairs), step):
        block = pairs.take(slice(start, start + step))
        gaps = np.abs(moments.gaps(block, SCREEN_FLOOR))
        widest = np.maximum(widest, gaps.max(axis=0))
        for row, weight in zip(gaps, block.weight, strict=True):
            # Most gaps are zero, and partitioning many equal values is slow.
            best = np.flatnonzero(row > row.max() / 16)
            if len(best) > depth:
                best = best[np.argpartition(-row[best], depth)[:depth]]
            best = best[np.argsort(-row[best], kind="stable")]
            turns = np.arange(1, len(best) + 1) * (1 + row.max()) / np.sqrt(weight)
            turn[best] = np.minimum(turn[best], turns)
    return columns[np.sort(np.lexsort((-widest, turn))[:count])]


def _type_shares(sizes: np.ndarray) -> np.ndarray:
    """Weights for pooling, between one vote for each type and one for each cell."""
    return np.sqrt(sizes) / np.sqrt(sizes).sum()
