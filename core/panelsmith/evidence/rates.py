"""Estimate q, the chance of detecting each gene in each type, at any depth.

    logit q[k, g] = intercept[k, g] + slope[g] * (depth - centre[k])

Depth is the logarithm of a cell's total, and centre[k] its mean over type k.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from panelsmith.evidence.detection import Observed

LIMIT = 9.0  # No q comes nearer to 0 or 1 than about 1 in 8,000.
SLOPE_PRIOR, SLOPE_PRECISION = 1.0, 2.0  # Twice the depth doubles the odds of seeing a rare gene.
EVEN_PSEUDO_CELLS, TYPICAL_PSEUDO_CELLS, EXPECTED_PSEUDO_CELLS = 0.5, 1.0, 5.0
MOST_STEPS, CONVERGED = 40, 1e-4


@dataclass(frozen=True, eq=False)
class Rates:
    """Arrays are by type, by gene, or types by genes. `hits` and `misses` include the smoothing."""

    intercept: np.ndarray
    slope: np.ndarray
    centre: np.ndarray
    cells: np.ndarray
    hits: np.ndarray
    misses: np.ndarray
    information: np.ndarray
    slope_variance: np.ndarray

    def logits(self, depth: float | np.ndarray, types: np.ndarray | None = None) -> np.ndarray:
        """logit q of all types at one depth, or of `types` each at its own depth."""
        rows = slice(None) if types is None else types
        away = (depth - self.centre[rows])[:, None]
        return np.clip(self.intercept[rows] + self.slope * away, -LIMIT, LIMIT)

    def errors(self, depth: float | np.ndarray, types: np.ndarray) -> np.ndarray:
        """The standard errors of `logits`."""
        away = (depth - self.centre[types])[:, None]
        return np.sqrt(1 / self.information[types] + self.slope_variance * away**2)

    def logits_without(self, cells: Observed, types: np.ndarray) -> np.ndarray:
        """logit q of each cell's own type, as if that cell had not been counted.

        The odds move by the ratio of observed to expected hits among the other cells, over the same
        ratio for misses. That is exact without depth, and close to a new fit with it.
        """
        logits, hits, misses = self.logits(cells.depth, types), self.hits[types], self.misses[types]
        q, seen = expit(logits), cells.detected
        shift = np.log((hits - seen) * (misses - 1 + q) / ((hits - q) * (misses - 1 + seen)))
        stretch = hits * misses / (hits + misses) / self.information[types]
        return np.clip(logits + stretch * shift, -LIMIT, LIMIT)


@dataclass(frozen=True, eq=False)
class Tally:
    """Cells and detections in groups of one type and one depth: all that a fit needs.

    `expected` is q by type and gene, where it is known beforehand.
    """

    types: np.ndarray
    depth: np.ndarray
    cells: np.ndarray
    hits: np.ndarray
    type_count: int
    expected: np.ndarray | None = None

    def without(self, cell: Observed, code: int) -> Tally:
        """The tally less one of its cells."""
        group = (self.types == code) & (self.depth == cell.depth[0])
        return replace(
            self, cells=self.cells - group, hits=self.hits - group[:, None] * cell.detected
        )


def count_detections(observed: Observed, codes: np.ndarray, type_count: int) -> Tally:
    """Group cells by type and depth."""
    depths, level = np.unique(observed.depth, return_inverse=True)
    groups, group_of = np.unique(codes.astype(np.intp) * len(depths) + level, return_inverse=True)
    hits = _members(group_of, len(groups)) @ observed.detected
    types, levels = np.divmod(groups, len(depths))
    return Tally(types, depths[levels], np.bincount(group_of), hits, type_count)


def fit_rates(tally: Tally, slope: np.ndarray | None = None) -> Rates:
    """Maximum likelihood by Newton's method, for all genes at once. A given `slope` is kept.

    For smoothing, each type gets imagined cells at its mean depth: half a cell in which every gene
    is as often detected as not, and one cell with each gene's mean rate over the types, or
    five with the rates that are expected.
    """
    count = tally.type_count
    members = _members(tally.types, count)
    sizes, found = members @ tally.cells, members @ tally.hits
    centre = members @ (tally.cells * tally.depth) / np.maximum(sizes, 1)
    centre[sizes == 0] = np.average(tally.depth, weights=tally.cells)
    typical = (found[sizes > 0] / sizes[sizes > 0, None]).mean(axis=0)
    known = (TYPICAL_PSEUDO_CELLS, typical)
    weight, q = known if tally.expected is None else (EXPECTED_PSEUDO_CELLS, tally.expected)
    pseudo_cells, pseudo_hits = EVEN_PSEUDO_CELLS + weight, EVEN_PSEUDO_CELLS / 2 + weight * q
    hits = found + pseudo_hits
    misses = (sizes + pseudo_cells)[:, None] - hits

    away = tally.depth - centre[tally.types]
    moments = sparse.csr_matrix(members.multiply(away))
    intercept, free = np.log(hits / misses), slope is None
    slope = np.zeros(len(typical)) if slope is None else slope
    for _ in range(MOST_STEPS):
        q, central = expit(intercept[tally.types] + away[:, None] * slope), expit(intercept)
        expected = tally.cells[:, None] * q
        residual, spread = tally.hits - expected, expected * (1 - q)
        gradient = members @ residual + pseudo_hits - pseudo_cells * central
        information = members @ spread + pseudo_cells * central * (1 - central)
        # Each gene's Hessian is diagonal but for the slope, so that is solved for first.
        lever = moments @ spread / information
        precision = away**2 @ spread - (lever**2 * information).sum(axis=0) + SLOPE_PRECISION
        pull = away @ residual - SLOPE_PRECISION * (slope - SLOPE_PRIOR)
        turn = np.clip((pull - (lever * gradient).sum(axis=0)) / precision, -0.5, 0.5) * free
        turn = np.maximum(turn, -slope)  # More depth never hides a gene.
        step = np.clip(gradient / information - lever * turn, -1, 1)
        intercept, slope = intercept + step, slope + turn
        if max(np.abs(step).max(), np.abs(turn).max()) < CONVERGED:
            break
    return Rates(
        intercept, slope, centre, sizes, hits, misses, information, (slope > 0) / precision
    )


def fit_weighted(tally: Tally, depth_weight: float) -> Rates:
    """Rates in which depth has only a share of its fitted effect."""
    if depth_weight == 0:
        return fit_rates(tally, np.zeros(tally.hits.shape[1]))
    full = fit_rates(tally)
    return full if depth_weight == 1 else fit_rates(tally, depth_weight * full.slope)


def _members(groups: np.ndarray, count: int) -> sparse.csr_matrix:
    """The matrix that sums rows by group."""
    rows = np.arange(len(groups))
    return sparse.csr_matrix((np.ones(len(groups)), (groups, rows)), shape=(count, len(groups)))


@dataclass(frozen=True, eq=False)
class Scored:
    """Each cell's log likelihood under each type.

    Cells that helped to estimate the rates carry their `own` type, and its logits without them.
    """

    rates: Rates
    cells: Observed
    scores: np.ndarray
    own: np.ndarray | None = None
    own_logits: np.ndarray | None = None

    def logits(self, types: np.ndarray) -> np.ndarray:
        """logit q for each cell under the type given for it."""
        logits = self.rates.logits(self.cells.depth, types)
        if self.own_logits is None:
            return logits
        return np.where((types == self.own)[:, None], self.own_logits, logits)

    def strongest_besides(self, types: np.ndarray) -> np.ndarray:
        """Each cell's best type other than the one given for it."""
        is_given = np.arange(self.scores.shape[1]) == types[:, None]
        return np.where(is_given, -np.inf, self.scores).argmax(axis=1)

    def oddity(self) -> Oddity:
        """How each cell departs from its best type."""
        best = self.scores.argmax(axis=1)
        detected, logits = self.cells.detected, self.logits(best)
        partner = np.empty(len(best), dtype=np.intp)
        for rows, table in _by_depth(self.rates, self.cells):
            partner[rows] = likeliest_partner(detected[rows], logits[rows], best[rows], table)
        gain = doublet_gain(detected, logits, self.logits(partner))
        return Oddity(misfit(detected, logits), gain, partner)


@dataclass(frozen=True, eq=False)
class Oddity:
    """For each cell: its `misfit`, and its `doublet_gain` with the likeliest `partner` type."""

    misfit: np.ndarray
    doublet_gain: np.ndarray
    partner: np.ndarray


def score(rates: Rates, cells: Observed, own: np.ndarray | None = None) -> Scored:
    """Score cells against every type. With `own`, each is left out of that type's rates."""
    scores = np.empty((len(cells), len(rates.cells)))
    for rows, table in _by_depth(rates, cells):
        scores[rows] = cells.detected[rows] @ table.T + log_miss(table).sum(axis=1)
    if own is None:
        return Scored(rates, cells, scores)
    own_logits = rates.logits_without(cells, own)
    scores[np.arange(len(cells)), own] = log_likelihood(cells.detected, own_logits)
    return Scored(rates, cells, scores, own, own_logits)


def log_miss(logits: np.ndarray) -> np.ndarray:
    """ln(1 - q)."""
    return -np.log1p(np.exp(logits))


def log_likelihood(detected: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The sum of ln q over detected genes and ln(1 - q) over the others, row by row."""
    return (detected * logits + log_miss(logits)).sum(axis=-1)


def misfit(detected: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """How many standard deviations the log likelihood lies below what the type's own cells get."""
    q = expit(logits)
    # The added 1 keeps a handful of near-certain genes from making any surprise look huge.
    variance = (q * (1 - q) * logits**2).sum(axis=-1) + 1
    return ((q - detected) * logits).sum(axis=-1) / np.sqrt(variance)


def doublet_gain(detected: np.ndarray, logits: np.ndarray, partner: np.ndarray) -> np.ndarray:
    """The log likelihood gained if half of the cell's molecules came from the partner type."""
    missed = (log_miss(logits) + log_miss(partner)) / 2
    mixed = np.where(detected, np.log(-np.expm1(missed)), missed).sum(axis=-1)
    return mixed - log_likelihood(detected, logits)


def likeliest_partner(
    detected: np.ndarray, logits: np.ndarray, best: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """The type in `table` that best explains the detections that the `best` type does not."""
    unexplained = detected * (1 - expit(logits)) ** 2
    merit = unexplained @ np.log(expit(table) + 0.02).T + ~detected @ log_miss(table).T / 2
    merit[np.arange(len(best)), best] = -np.inf
    return merit.argmax(axis=1)


def _by_depth(rates: Rates, cells: Observed) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for depth in np.unique(cells.depth):
        yield np.flatnonzero(cells.depth == depth), rates.logits(depth)
