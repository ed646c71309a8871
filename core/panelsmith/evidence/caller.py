"""Learn how a run's counts relate to the reference's, and score its cells for each type.

A cell's score for type k adds up two views of its counts, each of them one term a gene:

    COUNT_WEIGHT * ln NB(x | size * profile[k])  +  PATTERN_WEIGHT * ln N(z | centre[k], covariance)

`profile[k, g]` starts as `efficiency[g] * reference mean[k, g] + background[g]`, and z is the log
count, standardised within its own file. The first view knows what a few molecules prove; the
second does not count correlated genes twice. Both are fitted by expectation and maximisation.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from panelsmith.progress import Progress

COUNT_WEIGHT, PATTERN_WEIGHT, SHARE_WEIGHT = 0.35, 0.3, 0.5
DISPERSION = 1.5  # The negative binomial's size.
LOG_SIZES, SIZE_SPREAD = np.linspace(-2.4, 2.4, 13), 0.7
COUNT_UNIT, DEPTH_POWER, LEAST_SPREAD = 3.0, 0.75, 0.2
COUNT_ROUNDS, ALL_ROUNDS = 3, 9
PRIOR_COUNTS, PRIOR_CELLS, PRIOR_CONTRAST = 15.0, 10.0, 0.25
PROFILE_PULL, CENTRE_PULL, COVARIANCE_PULL = 0.5, 0.8, 0.3  # How far each moves toward the run.
MANY_GENES, SHARPEST = 14, 2.0
SHRINKAGE, RARE = 0.6, 0.02


@dataclass(frozen=True, eq=False)
class LogScale:
    """Counts as standardised logs. A cell's depth is partly divided out, by the `power`."""

    usual_total: float
    power: float
    gain: float = 1.0
    mean: np.ndarray | float = 0.0
    spread: np.ndarray | float = 1.0

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        totals = counts.sum(axis=1, keepdims=True) / self.gain
        factors = ((self.usual_total + COUNT_UNIT) / (totals + COUNT_UNIT)) ** self.power
        return (np.log1p(counts * (factors / self.gain / COUNT_UNIT)) - self.mean) / self.spread


@dataclass(frozen=True, eq=False)
class Moments:
    """Log counts by type: their means and mean squares, and their covariance within types."""

    scale: LogScale
    means: np.ndarray
    squares: np.ndarray
    within: np.ndarray

    def standardised(self, weights: np.ndarray) -> tuple[LogScale, np.ndarray, np.ndarray]:
        """The scale, means and covariance for types mixed by these weights."""
        mean = weights @ self.means
        spread = np.sqrt(np.maximum(weights @ self.squares - mean**2, 0)) + LEAST_SPREAD
        scale = replace(self.scale, mean=mean, spread=spread)
        return scale, (self.means - mean) / spread, self.within / np.outer(spread, spread)


def _moments(counts: np.ndarray, chances: np.ndarray, power: float) -> Moments:
    scale = LogScale(float(np.median(counts.sum(axis=1))), power)
    logs, cells = scale(counts), chances.sum(axis=0) + 1e-9
    means, squares = (chances.T @ values / cells[:, None] for values in (logs, logs**2))
    return Moments(scale, means, squares, (logs.T @ logs - (means.T * cells) @ means) / len(logs))


@dataclass(frozen=True, eq=False)
class KnownCells:
    """The reference's cells on the run's genes. Without `has_depth`, totals say nothing."""

    counts: np.ndarray
    codes: np.ndarray
    types: int
    has_depth: bool

    @cached_property
    def members(self) -> np.ndarray:
        return np.eye(self.types)[self.codes]

    @cached_property
    def profiles(self) -> np.ndarray:
        """Mean counts by type, never zero."""
        sums = self.members.T @ self.counts + 0.1 + 0.02 * self.counts.mean(axis=0)
        return sums / np.maximum(self.members.sum(axis=0), 1)[:, None]

    @cached_property
    def moments(self) -> Moments:
        return _moments(self.counts, self.members, DEPTH_POWER * self.has_depth)


@dataclass(frozen=True, eq=False)
class Caller:
    """Scores the cells of one run.

    `expected` are the reference's centres, on a `reference_scale` that matches `scale`. `centres`
    are those centres as learned, and `weights` the same over the covariance.
    """

    profiles: np.ndarray
    efficiency: np.ndarray
    background: np.ndarray
    log_shares: np.ndarray
    scale: LogScale
    reference_scale: LogScale
    expected: np.ndarray
    centres: np.ndarray
    weights: np.ndarray

    def scores(self, counts: np.ndarray, use: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Cells by types, from the genes in `use`."""
        weights = self.weights[:, use]
        pattern = self.scale(counts)[:, use] @ weights.T
        pattern -= (weights * self.centres[:, use]).sum(axis=1) / 2
        by_size = _count_scores(counts[:, use], self.profiles[:, use])
        both = COUNT_WEIGHT * by_size.max(axis=2) + PATTERN_WEIGHT * pattern
        return _sharpness(counts) * both + self.log_shares

    def terms(self, counts: np.ndarray, a: int, b: int) -> np.ndarray:
        """Each gene's part in one cell's score for `a` over `b`. Size and shares add the rest."""
        pair = [a, b]
        best = _count_scores(counts[None], self.profiles[pair])[0].argmax(axis=1)
        means = self.profiles[pair] * np.exp(LOG_SIZES[best])[:, None]
        per_count, at_zero = _negative_binomial(means)
        pattern = self.weights[pair] * (self.scale(counts[None]) - self.centres[pair] / 2)
        both = COUNT_WEIGHT * (counts * per_count + at_zero) + PATTERN_WEIGHT * pattern
        return _sharpness(counts) * (both[0] - both[1])


def _sharpness(counts: np.ndarray) -> float:
    """The weights allow for genes that repeat one another. A handful of genes hardly do."""
    return float(np.clip(np.sqrt(MANY_GENES / counts.shape[-1]), 1, SHARPEST))


def _negative_binomial(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ln P(x) is x times the first plus the second, but for a term that has no mean in it."""
    at_zero = -np.log1p(means / DISPERSION)
    return np.log(means / DISPERSION) + at_zero, DISPERSION * at_zero


def _count_scores(counts: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Cells by types by sizes. A grid of sizes turns the likelihood into one matrix product."""
    per_count, at_zero = _negative_binomial(profiles[:, None] * np.exp(LOG_SIZES)[:, None])
    scores = counts @ per_count.reshape(-1, counts.shape[1]).T
    scores = scores.reshape(len(counts), len(profiles), len(LOG_SIZES))
    scores += at_zero.sum(axis=2) - (LOG_SIZES / SIZE_SPREAD) ** 2 / 2
    return scores


def chance_of_more(profiles: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The chance of a count above each gene's threshold, in a cell of the usual size."""
    from scipy.stats import nbinom  # Slow to import.

    return nbinom.sf(thresholds, DISPERSION, DISPERSION / (DISPERSION + profiles))


def _discriminant(centres: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    even = np.eye(len(covariance)) * max(covariance.diagonal().mean(), 0.01)
    return np.linalg.solve((1 - SHRINKAGE) * covariance + SHRINKAGE * even, centres.T).T


def as_in_reference(known: KnownCells, counts: np.ndarray, controls: float = 0.0) -> Caller:
    """The caller that learns one gain for all genes, and nothing else.

    `controls` is the mean count of a negative control: the least background of any probe.
    """
    gain = max(counts.mean() / known.profiles.mean(), 1e-9) if len(counts) else 1.0
    efficiency = np.full(counts.shape[1], gain)
    background = np.maximum(0.1 * gain * known.profiles.mean(axis=0), controls)
    scale, centres, covariance = known.moments.standardised(np.full(known.types, 1 / known.types))
    return Caller(
        efficiency * known.profiles + background,
        efficiency,
        background,
        np.zeros(known.types),
        replace(scale, gain=gain),
        scale,
        centres,
        centres,
        _discriminant(centres, covariance),
    )


def learned(
    known: KnownCells, counts: np.ndarray, controls: float, freedom: float, progress: Progress
) -> Caller:
    """The caller with each probe's efficiency and background, and each type's look in this run.

    The probes are fitted first, so that the types move only once cells have found their own. With
    a `freedom` of 0 in place of 1, they do not move at all.
    """
    caller = as_in_reference(known, counts, controls)
    weight = COUNT_WEIGHT * _sharpness(counts)
    chances = softmax(weight * _count_scores(counts, caller.profiles).max(axis=2), axis=1)
    for done in range(ALL_ROUNDS):
        progress(done / ALL_ROUNDS, "Learning each probe's efficiency and background")
        cells, sums = chances.sum(axis=0) + 1e-3, chances.T @ counts
        caller = _fit_probes(caller, known.profiles, sums, cells, controls)
        if done < COUNT_ROUNDS:
            by_size = _count_scores(counts, caller.profiles)
            scores = weight * by_size.max(axis=2) + caller.log_shares
        else:
            seen = _moments(counts, chances, known.moments.scale.power)
            caller = _fit_types(caller, known.moments, seen, sums, cells, freedom)
            scores = caller.scores(counts)
        chances = softmax(scores, axis=1)
    return caller


def _fit_probes(
    caller: Caller, means: np.ndarray, sums: np.ndarray, cells: np.ndarray, controls: float
) -> Caller:
    """Damped multiplicative steps. Every type with many counts has the same voice, however common:
    its error is its difference from the reference, which more cells do not shrink."""
    efficiency, background = caller.efficiency, caller.background
    for _ in range(8):
        profiles = efficiency * means + background
        expected = profiles * cells[:, None]
        voice = expected * PRIOR_COUNTS / (expected + PRIOR_COUNTS)
        signal, ratio = voice * efficiency * means / profiles, sums / expected
        noise, usual = voice - signal, np.exp(np.log(efficiency).mean())
        up = ((signal * ratio).sum(axis=0) + 0.5 * usual / efficiency) / (signal.sum(axis=0) + 0.5)
        efficiency = efficiency * up**0.7
        up = ((noise * ratio).sum(axis=0) + 0.01) / (noise.sum(axis=0) + 0.01)
        background = np.maximum(background * up**0.7, max(controls, 1e-5))
    return replace(
        caller,
        profiles=efficiency * means + background,
        efficiency=efficiency,
        background=background,
        log_shares=SHARE_WEIGHT * np.log(cells / cells.sum() + 1e-3),
    )


def _fit_types(
    caller: Caller,
    known: Moments,
    seen: Moments,
    sums: np.ndarray,
    cells: np.ndarray,
    freedom: float,
) -> Caller:
    """Both files are standardised over the same mix: the types that the run really holds."""
    mix = cells / (cells + RARE * cells.sum())
    mix /= mix.sum()
    reference_scale, expected, covariance = known.standardised(mix)
    scale, found, own_covariance = seen.standardised(mix)
    # A probe that shows none of the reference's contrast, such as a failed one, loses its say.
    contrast = (mix @ (found * expected) + PRIOR_CONTRAST) / (mix @ expected**2 + PRIOR_CONTRAST)
    centres = np.maximum(contrast, 0) * expected
    centres += (freedom * CENTRE_PULL * cells / (cells + PRIOR_CELLS))[:, None] * (found - centres)
    covariance += COVARIANCE_PULL * (own_covariance - covariance)
    surplus = (sums + PRIOR_COUNTS) / (caller.profiles * cells[:, None] + PRIOR_COUNTS)
    return replace(
        caller,
        profiles=caller.profiles * surplus ** (freedom * PROFILE_PULL),
        scale=scale,
        reference_scale=reference_scale,
        expected=expected,
        centres=centres,
        weights=_discriminant(centres, covariance),
    )
