"""Learn how a run's counts relate to the reference's, and score its cells for each type.

A cell's score for type k is a weighted mean of two log likelihoods, each a sum over the genes:

    COUNT_WEIGHT * ln NB(x | size * profile[k]) + (1 - COUNT_WEIGHT) * ln N(z | centre[k], Sigma)

`profile[k]` starts as the run's `Measurement` of the reference's mean, and z is the log count,
standardised within its own file. The first knows what a few molecules prove; the second does not
count correlated genes twice. Both are fitted by expectation maximisation (EM). The constants were
chosen on pairs of studies, which benchmarks/transfer.py scores.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from panelsmith.progress import Progress
from panelsmith.reference.measurement import Measurement

COUNT_WEIGHT = 0.54
TEMPERING = 0.65
"""What a score is multiplied by when EM assigns cells to types."""
TYPE_SHARE_WEIGHT = 0.77
"""The weight of the log of a type's share of the run."""
CELL_NOISE = Measurement(dispersion=1 / 1.5)
LOG_SIZES, LOG_SIZE_SD = np.linspace(-2.4, 2.4, 13), 0.7
"""A cell's size is the best on this grid, under a log-normal prior."""
LOG_PSEUDOCOUNT, DEPTH_POWER, SD_FLOOR = 3.0, 0.75, 0.2
COUNT_ONLY_ROUNDS, EM_ROUNDS = 3, 9
PRIOR_COUNTS, PRIOR_CELLS, PRIOR_CONTRAST = 15.0, 10.0, 0.25
PROFILE_STEP, CENTRE_STEP, COVARIANCE_STEP = 0.5, 0.8, 0.3
"""How far each moves from the reference's value to the run's own."""
COVARIANCE_SHRINKAGE = 0.6
RARE_TYPE_SHARE = 0.02
SMALL_PANEL, LARGEST_SMALL_PANEL_BOOST = 14, 2.0
SCORES_AT_ONCE = 5_000_000


@dataclass(frozen=True, eq=False)
class LogScale:
    """Counts as standardised logs. A cell's depth is partly divided out, by the `power`."""

    usual_total: float
    power: float
    gain: float = 1.0
    mean: np.ndarray | float = 0.0
    sd: np.ndarray | float = 1.0

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        totals = counts.sum(axis=1, keepdims=True) / self.gain
        factors = ((self.usual_total + LOG_PSEUDOCOUNT) / (totals + LOG_PSEUDOCOUNT)) ** self.power
        return (np.log1p(counts * (factors / self.gain / LOG_PSEUDOCOUNT)) - self.mean) / self.sd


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
        sd = np.sqrt(np.maximum(weights @ self.squares - mean**2, 0)) + SD_FLOOR
        scale = replace(self.scale, mean=mean, sd=sd)
        return scale, (self.means - mean) / sd, self.within / np.outer(sd, sd)


def _moments(counts: np.ndarray, chances: np.ndarray, power: float) -> Moments:
    scale = LogScale(float(np.median(counts.sum(axis=1))), power)
    logs, cells = scale(counts), chances.sum(axis=0) + 1e-9
    means, squares = (chances.T @ values / cells[:, None] for values in (logs, logs**2))
    return Moments(scale, means, squares, (logs.T @ logs - (means.T * cells) @ means) / len(logs))


@dataclass(frozen=True, eq=False)
class LabelledCells:
    """The reference's cells on the run's genes.

    Without `has_depth`, as for intensities, totals say nothing. Without `use_depth`, every cell is
    also taken to be of the usual size.
    """

    counts: np.ndarray
    codes: np.ndarray
    types: int
    has_depth: bool = True
    use_depth: bool = True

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
        power = DEPTH_POWER if self.has_depth and self.use_depth else 0
        return _moments(self.counts, self.members, power)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores the cells of one run.

    `reference_centres` are on a `reference_scale` that matches `scale`. `centres` are those centres
    as learned, and `weights` the same times the inverse covariance.
    """

    measurement: Measurement
    profiles: np.ndarray
    log_sizes: np.ndarray
    log_shares: np.ndarray
    scale: LogScale
    reference_scale: LogScale
    reference_centres: np.ndarray
    centres: np.ndarray
    weights: np.ndarray

    @property
    def boost(self) -> float:
        """Scores allow for genes that repeat one another, which a handful of genes hardly do."""
        genes = self.profiles.shape[1]
        return float(np.clip(np.sqrt(SMALL_PANEL / genes), 1, LARGEST_SMALL_PANEL_BOOST))

    def scores(self, counts: np.ndarray, use: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Cells by types, from the genes in `use`."""
        weights = self.weights[:, use]
        pattern = self.scale(counts)[:, use] @ weights.T
        pattern -= (weights * self.centres[:, use]).sum(axis=1) / 2
        both = COUNT_WEIGHT * self.likelihood(counts, use) + (1 - COUNT_WEIGHT) * pattern
        return self.boost * both + self.log_shares

    def likelihood(self, counts: np.ndarray, use: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Cells by types: the log likelihood of the counts, at the best size for each type."""
        return np.vstack([scores.max(axis=1) for scores in self._by_size(counts, use)])

    def sizes(self, counts: np.ndarray) -> np.ndarray:
        """One cell's size under each type, where a usual cell of that type has 1."""
        scores = next(self._by_size(counts[None], slice(None)))[0]
        return np.exp(self.log_sizes[scores.argmax(axis=0)])

    def _by_size(self, counts: np.ndarray, use: np.ndarray | slice) -> Iterator[np.ndarray]:
        """Cells by sizes by types, in pieces. The grid makes the likelihood one matrix product."""
        means = np.exp(self.log_sizes)[:, None, None] * self.profiles[:, use]
        per_count, at_zero = self.measurement.likelihood_terms(means)
        constant = at_zero.sum(axis=2) - (self.log_sizes[:, None] / LOG_SIZE_SD) ** 2 / 2
        for piece in np.array_split(counts, 1 + len(counts) * constant.size // SCORES_AT_ONCE):
            scores = piece[:, use] @ per_count.reshape(constant.size, -1).T
            scores += constant.ravel()
            yield scores.reshape(len(piece), *constant.shape)

    def terms(self, counts: np.ndarray, first: int) -> np.ndarray:
        """Types by genes: each gene's part in one cell's lead for the `first` type over each other.

        The prior of the cell's size and the types' shares add the rest.
        """
        means = self.profiles * self.sizes(counts)[:, None]
        per_count, at_zero = self.measurement.likelihood_terms(means)
        likelihood = counts * per_count + at_zero
        past_midpoint = self.scale(counts[None]) - (self.centres[first] + self.centres) / 2
        pattern = (self.weights[first] - self.weights) * past_midpoint
        both = COUNT_WEIGHT * (likelihood[first] - likelihood) + (1 - COUNT_WEIGHT) * pattern
        return self.boost * both


def _discriminant(centres: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    sphere = np.eye(len(covariance)) * max(covariance.diagonal().mean(), 0.01)
    shrunk = covariance + COVARIANCE_SHRINKAGE * (sphere - covariance)
    return np.linalg.solve(shrunk, centres.T).T


def reference_scorer(known: LabelledCells, gain: float = 1, controls: float = 0) -> Scorer:
    """The scorer that takes the reference as it is, but for one `gain` of all genes.

    `controls` is the mean count of a negative control: the least background of any probe.
    """
    background = np.maximum(0.1 * gain * known.profiles.mean(axis=0), controls)
    efficiency = np.full(len(background), gain)
    measurement = replace(CELL_NOISE, efficiency=efficiency, background=background)
    scale, centres, covariance = known.moments.standardised(np.full(known.types, 1 / known.types))
    return Scorer(
        measurement=measurement,
        profiles=measurement.mean(known.profiles),
        log_sizes=LOG_SIZES if known.use_depth else np.zeros(1),
        log_shares=np.zeros(known.types),
        scale=replace(scale, gain=gain),
        reference_scale=scale,
        reference_centres=centres,
        centres=centres,
        weights=_discriminant(centres, covariance),
    )


def learn_from_run(
    scorer: Scorer,
    known: LabelledCells,
    counts: np.ndarray,
    controls: float,
    adaptation: float,
    progress: Progress,
) -> Scorer:
    """The scorer with each probe's efficiency and background, and each type's look in this run.

    The probes are fitted first, so that the types move only once cells have found their own. With
    an `adaptation` of 0 in place of 1, they do not move at all.
    """
    weight = COUNT_WEIGHT * scorer.boost
    scores = weight * scorer.likelihood(counts)
    for done in range(EM_ROUNDS):
        progress(done / EM_ROUNDS, "Learning each probe's efficiency and background")
        if done > COUNT_ONLY_ROUNDS:
            scores = scorer.scores(counts)
        elif done:
            scores = weight * scorer.likelihood(counts) + scorer.log_shares
        chances = softmax(TEMPERING * scores, axis=1)
        cells, sums = chances.sum(axis=0) + 1e-3, chances.T @ counts
        measurement = _fit_probes(scorer.measurement, known.profiles, sums, cells, controls)
        scorer = replace(
            scorer,
            measurement=measurement,
            profiles=measurement.mean(known.profiles),
            log_shares=TYPE_SHARE_WEIGHT * np.log(cells / cells.sum() + 1e-3),
        )
        if done >= COUNT_ONLY_ROUNDS:
            seen = _moments(counts, chances, known.moments.scale.power)
            scorer = _fit_types(scorer, known.moments, seen, sums, cells, adaptation)
    return scorer


def _fit_probes(
    assay: Measurement, means: np.ndarray, sums: np.ndarray, cells: np.ndarray, controls: float
) -> Measurement:
    """Damped multiplicative steps. Every type with many counts has the same weight, however common:
    its error is its difference from the reference, which more cells do not shrink."""
    for _ in range(8):
        profiles, efficiency = assay.mean(means), assay.efficiency
        expected = profiles * cells[:, None]
        weights = expected * PRIOR_COUNTS / (expected + PRIOR_COUNTS)
        signal, ratio = weights * efficiency * means / profiles, sums / expected
        noise, usual = weights - signal, np.exp(np.log(efficiency).mean())
        up = ((signal * ratio).sum(axis=0) + 0.5 * usual / efficiency) / (signal.sum(axis=0) + 0.5)
        noisier = ((noise * ratio).sum(axis=0) + 0.01) / (noise.sum(axis=0) + 0.01)
        background = np.maximum(assay.background * noisier**0.7, max(controls, 1e-5))
        assay = replace(assay, efficiency=efficiency * up**0.7, background=background)
    return assay


def _fit_types(
    scorer: Scorer,
    known: Moments,
    seen: Moments,
    sums: np.ndarray,
    cells: np.ndarray,
    adaptation: float,
) -> Scorer:
    """Both files are standardised over the same mix: the types that the run really holds."""
    mix = cells / (cells + RARE_TYPE_SHARE * cells.sum())
    mix /= mix.sum()
    reference_scale, expected, covariance = known.standardised(mix)
    scale, found, own_covariance = seen.standardised(mix)
    # A probe that shows none of the reference's contrast loses its weight.
    contrast = (mix @ (found * expected) + PRIOR_CONTRAST) / (mix @ expected**2 + PRIOR_CONTRAST)
    centres = np.maximum(contrast, 0) * expected
    centres += (adaptation * CENTRE_STEP * cells / (cells + PRIOR_CELLS))[:, None] * (
        found - centres
    )
    covariance += COVARIANCE_STEP * (own_covariance - covariance)
    surplus = (sums + PRIOR_COUNTS) / (scorer.profiles * cells[:, None] + PRIOR_COUNTS)
    return replace(
        scorer,
        profiles=scorer.profiles * surplus ** (adaptation * PROFILE_STEP),
        scale=scale,
        reference_scale=reference_scale,
        reference_centres=expected,
        centres=centres,
        weights=_discriminant(centres, covariance),
    )
