"""What each gene says about each pair of types, and how much genes repeat one another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln, xlog1py, xlogy

from panelsmith.genes.families import established_markers
from panelsmith.reference.cells import Cells, sample_per_type
from panelsmith.reference.reference import Reference
from panelsmith.selection.profiles import Levels, across_donors, highest_other, profiles_of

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
REMEMBERED = 6
MOST_CELLS = 6_000
"""Correlations are shrunk, and gain nothing from more."""
CORRELATION_FLOOR = 0.1
NEAREST = 0.3
COUNTED, SPILL, BACKGROUND, DISPERSION = 0.7, 0.2, 0.05, 0.12
ESTABLISHED_GAP, ESTABLISHED_LEAD = 0.15, 0.6
"""How much more of an established marker's difference is expected in another experiment."""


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


def thinned_moments(cells: Cells, types: int, efficiency: float) -> np.ndarray:
    """Three arrays of types by genes: the mean, the variance, and what thinning adds to it."""
    moments = np.zeros((3, types, cells.raw.shape[1]))
    for code in np.flatnonzero(np.bincount(cells.codes) >= 2):
        rows = np.flatnonzero(cells.codes == code)
        values, noise = thinned_values(cells.raw[rows], cells.factors[rows], efficiency)
        mean, squares, added = (
            np.bincount(values.indices, x, minlength=values.shape[1]) / len(rows)
            for x in (values.data, values.data**2, noise.data)
        )
        spread = np.maximum(squares - mean**2, 0) * len(rows) / (len(rows) - 1)
        moments[:, code] = mean, spread + added, added
    return moments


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

    def joined(self, other: Pairs, shift: int, weight: float) -> Pairs:
        """With other pairs after these, as if among further types, numbered from `shift`."""
        return Pairs(
            np.append(self.first, other.first + shift),
            np.append(self.second, other.second + shift),
            np.append(self.weight, other.weight * weight),
        )

    def take(self, which: np.ndarray | slice) -> Pairs:
        return Pairs(self.first[which], self.second[which], self.weight[which])


@dataclass(frozen=True, eq=False)
class Moments:
    """Means, steadied variances and squared standard errors, types by genes.

    `unit` is the variance of a typical marker within a type. Floors are given in that unit.
    `imaged` is a type's level in a simulated imaging assay, in standard deviations, for RNA.
    `established` is one row, with a 1 for each marker that many studies have confirmed.
    """

    mean: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    imaged: np.ndarray | None
    established: np.ndarray
    unit: float

    def take(self, columns: np.ndarray) -> Moments:
        def some(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values[:, columns])

        imaged = None if self.imaged is None else some(self.imaged)
        mean, variance, error = some(self.mean), some(self.variance), some(self.error)
        return Moments(mean, variance, error, imaged, some(self.established), self.unit)

    def gaps(self, pairs: Pairs, floor: float) -> np.ndarray:
        """Differences of means in standard deviations, pairs by genes, less what chance explains.

        gap^2 = max(0, (mean_i - mean_j)^2 - se_i^2 - se_j^2) / ((var_i + var_j) / 2 + floor)
        """
        first, second = pairs.first, pairs.second
        spread = (self.variance + floor * self.unit) / 2
        difference = self.mean[first] - self.mean[second]
        squared = np.maximum(difference**2 - self.error[first] - self.error[second], 0)
        return np.copysign(np.sqrt(squared / (spread[first] + spread[second])), difference)

    def leads(self, weights: np.ndarray, types: np.ndarray, floor: float) -> np.ndarray:
        """How far each of `types` is above its rivals, in standard deviations, or 0 if it is not.

        The rivals' level is a blend of their mean and the highest of them.
        """
        rivals = (weights[types] > 0).astype(np.float32)
        rivals /= rivals.sum(axis=1, keepdims=True)
        usual = rivals @ self.mean
        spread = (rivals @ (self.variance + self.mean**2) - usual**2).clip(0)
        level = usual + NEAREST * (highest_other(self.mean, weights, types) - usual)
        lead = (self.mean[types] - level).clip(0) ** 2 - self.error[types]
        noise = (1 - NEAREST) * self.variance[types] + NEAREST * spread + floor * self.unit
        trust = np.isfinite(self.error).all(axis=0) * (1 + ESTABLISHED_LEAD * self.established)
        return np.sqrt(lead.clip(0) / noise) * trust

    def lasting_gaps(self, pairs: Pairs, floor: float) -> np.ndarray:
        """What is left of the gaps in another experiment, whose noise adds to the reference's.

        1 / lasting^2 = 1 / gap^2 + 1 / (imaged_i - imaged_j)^2
        """
        gaps = self.gaps(pairs, floor)
        if self.imaged is None:
            return gaps
        imaged = (self.imaged[pairs.first] - self.imaged[pairs.second]) ** 2
        trust = 1 + ESTABLISHED_GAP * self.established
        return gaps * np.sqrt(imaged / (imaged + gaps**2 + 1e-9)) * trust


def imaged_levels(amount: np.ndarray) -> np.ndarray:
    """Counts per 10,000 as an assay would count them, on a scale where their noise is 1.

    Part of a cell's counts come from its neighbours. The arcsinh steadies a negative binomial.
    """
    counts = COUNTED * ((1 - SPILL) * amount + SPILL * amount.mean(axis=0)) + BACKGROUND
    return 2 * np.arcsinh(np.sqrt(counts * DISPERSION)) / DISPERSION**0.5


@dataclass(eq=False)
class Signal:
    """A reference as an assay with some detection `efficiency` sees it.

    `noise` is the variance that thinning adds to each gene, pooled over the types. `screened` and
    `correlated` remember recent work, which a slider does not change.
    """

    cells: Cells
    moments: Moments
    efficiency: float
    noise: np.ndarray
    screened: dict[bytes, np.ndarray] = field(default_factory=dict)
    correlated: tuple[pd.Index, np.ndarray] | None = None

    def correlation(self, columns: np.ndarray) -> np.ndarray:
        """Correlations within types and donors, pooled over the types and shrunk towards zero."""
        known = self.correlated
        if known and (places := known[0].get_indexer(columns)).min(initial=0) >= 0:
            return known[1][places].take(places, axis=1)
        cells = self.cells
        sizes = np.bincount(cells.codes)
        scales = np.sqrt(_type_shares(sizes) / (sizes - 1))
        residuals, groups = (
            self._values(columns),
            cells.codes + len(sizes) * cells.block.astype(int),
        )
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            block = residuals[rows]
            residuals[rows] = (block - block.mean(axis=0)) * scales[group % len(sizes)]
        pooled = residuals.T @ residuals
        share = CORRELATION_SHARE * len(cells) / (len(cells) + CORRELATION_CELLS)
        variance = pooled.diagonal() + self.noise[columns] + CORRELATION_FLOOR * self.moments.unit
        pooled *= np.sqrt(share / variance)
        pooled *= np.sqrt(share / variance)[:, None]
        np.fill_diagonal(pooled, 1)
        pooled = pooled.astype(np.float32)
        if pd.Index(columns).is_unique and (not known or len(columns) > 0.8 * len(known[0])):
            self.correlated = pd.Index(columns), pooled.copy()
        return pooled

    def _values(self, columns: np.ndarray) -> np.ndarray:
        cells = self.cells
        if self.efficiency < 1:
            return thinned_values(cells.raw[:, columns], cells.factors, self.efficiency)[
                0
            ].toarray()
        if cells.transform.is_rna:
            return replace(cells, raw=cells.raw[:, columns]).sparse_values().toarray()
        return cells.values(columns)


_SIGNALS: WeakKeyDictionary[Reference, dict[float, Signal]] = WeakKeyDictionary()


def signal_of(reference: Reference, efficiency: float = 1.0) -> Signal:
    """Computed once for each reference. Only RNA counts can be thinned, and none can be added."""
    efficiency = min(efficiency, 1.0) if reference.transform.kind == "counts" else 1.0
    known = _SIGNALS.get(reference, {})
    if efficiency in known:
        return known[efficiency]
    cells, profiles = reference.sample, profiles_of(reference)
    sizes, levels, noise = reference.summary.sizes, profiles.levels, np.zeros(len(reference.genes))
    if efficiency < 1:
        sizes = np.bincount(cells.codes)
        levels, noise = _thinned_levels(reference, efficiency)
    variance, unit = _steadied(sizes, levels, TREND_SHARE if reference.transform.is_rna else 0)
    error = levels.doubt + variance / np.maximum(levels.cells, 1)
    # Single precision is faster, and drops the rounding that the order of cells leaves behind.
    mean, variance, error = (
        x.astype(np.float32) for x in (levels.mean, variance + levels.between, error)
    )
    imaged = (
        None
        if profiles.amount is None
        else imaged_levels((efficiency * profiles.amount).astype(np.float32))
    )
    if len(cells) > (most := max(MOST_CELLS, 40 * len(sizes))):
        cells = cells.take(
            sample_per_type(cells.codes, reference.source.obs.index[cells.rows], most)
        )
    established = established_markers(reference.genes)[None].astype(np.float32)
    moments = Moments(mean, variance, error, imaged, established, unit)
    signal = Signal(cells, moments, efficiency, noise)
    # Keep the plain signal and the latest thinned one.
    others = {key: other for key, other in known.items() if 1 in (key, efficiency)}
    _SIGNALS[reference] = {**others, efficiency: signal}
    return signal


def _thinned_levels(reference: Reference, efficiency: float) -> tuple[Levels, np.ndarray]:
    """The levels of the sample after thinning, and each gene's pooled variance from it."""
    cells, types = reference.sample, len(reference.types)
    counts, moments = [], []
    for block, file in enumerate(reference.donors.block_files):
        some = cells.take(cells.block == block)
        counts.append(
            np.outer(np.bincount(some.codes, minlength=types), reference.donors.measured[file])
        )
        moments.append(thinned_moments(some, types, efficiency))
    means, variances, added = zip(*moments, strict=True)
    pooled = sum(map(np.multiply, counts, added)) / np.maximum(sum(counts), 1)
    return across_donors(counts, means, variances), _type_shares(np.bincount(cells.codes)) @ pooled


def _steadied(sizes: np.ndarray, levels: Levels, trend_share: float) -> tuple[np.ndarray, float]:
    """Variances drawn towards those of genes of like mean, and that of a typical marker."""
    mean, variance = levels.mean, levels.within
    own = (1 - trend_share) * (sizes[:, None] - 1) / (sizes[:, None] - 1 + TREND_CELLS)
    trend = np.array([variance_trend(*row) for row in zip(mean, variance, strict=True)])
    between = mean.var(axis=0).round(9)
    markers = between >= max(np.sort(between)[-TYPICAL_MARKERS:][0], 1e-9)
    within = _type_shares(sizes) @ variance[:, markers]
    # One log unit is the most: a few very noisy genes must not drown a precise one.
    unit = np.clip(np.median(within), 1e-6, 1) if markers.any() else 1
    return own * variance + (1 - own) * trend, float(np.float32(unit))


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
    key = b"".join(np.asarray(x).tobytes() for x in (*vars(pairs).values(), columns, count))
    if (best := signal.screened.get(key)) is None:
        best = _screened(signal, pairs, columns, count)
        signal.screened = {**dict([*signal.screened.items()][-REMEMBERED:]), key: best}
    return best


def _screened(signal: Signal, pairs: Pairs, columns: np.ndarray, count: int) -> np.ndarray:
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
