"""The types' levels over several donors or files, with one vote for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

HALF_VOTE_CELLS = 20
"""A donor with this many cells of a type counts half."""
FITTING_ROUNDS = 8
DONOR_VARIANCE_WEIGHT = 2.0
"""Variance between donors counts this much more than that between cells: it never averages out."""


@dataclass(frozen=True, eq=False)
class Levels:
    """Types by genes: the `mean` log value, and its variance `within` a donor and `between` donors.

    `cells` is the effective sample size. `donor_error` is what the donors' disagreement adds to a
    mean's squared standard error, or infinity where the gene was not measured.
    """

    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray
    cells: np.ndarray
    donor_error: np.ndarray


def across_donors(
    cells: Sequence[np.ndarray], means: Sequence[np.ndarray], variances: Sequence[np.ndarray]
) -> Levels:
    """Combine donors by the model mean[donor, type] = level[type] + offset[donor].

    The offsets take out a batch effect, so that types are compared within donors. What the model
    leaves, beyond chance, is the donors' disagreement.
    """
    if len(cells) == 1:
        donor_error = np.where(cells[0] >= 2, 0, np.inf)
        return Levels(
            means[0], variances[0], np.zeros((len(donor_error), 1)), cells[0], donor_error
        )
    counts, mean, variance = (np.array(x, dtype=np.float32) for x in (cells, means, variances))
    votes = donor_votes(counts)
    if votes.shape[2] > 1:
        mean, variance = _at_one_depth(mean, variance, votes)
    level, offset = _fitted(mean, votes)
    within = weighted_mean(variance, votes, 0)
    chance = weighted_mean(variance / np.maximum(counts, 1), votes, 0)
    donors = votes.sum(axis=0) ** 2 / np.maximum((votes**2).sum(axis=0), 1e-9)
    freedom = np.maximum(donors - 1, 0)
    scatter = np.maximum(
        weighted_mean((mean - offset - level) ** 2, votes, 0) * donors - chance * freedom, 0
    )
    # What one donor alone has seen is taken to vary as the others do, or it would look the surest.
    usual = scatter.sum() / max((within * freedom).sum(), 1e-9)
    between = (scatter + usual * within / 2) / (freedom + 1 / 2)
    effective = donors / np.maximum(weighted_mean(1 / np.maximum(counts, 1), votes, 0), 1e-9)
    donor_error = np.where(donors > 0, between / np.maximum(donors, 1), np.inf)
    return Levels(
        level.clip(mean.min()), within, DONOR_VARIANCE_WEIGHT * between, effective, donor_error
    )


def _fitted(mean: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level = weighted_mean(mean, votes, 0)
    for _ in range(FITTING_ROUNDS):
        offset = weighted_mean(mean - level, votes, 1)[:, None]
        level = weighted_mean(mean - offset, votes, 0)
    return level, offset


def _at_one_depth(
    mean: np.ndarray, variance: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scale each donor's differences and noise to the average, by the genes that all measured.

    Otherwise a gene that only the deepest file has would beat every gene that all of them show.
    """
    shared = (votes.max(axis=1) > 0).all(axis=0)
    if not shared.any():
        return mean, variance
    weights = votes[..., shared]
    level, _ = _fitted(mean[..., shared], weights)
    spreads = [
        (weights * (x - weighted_mean(x, weights, 1)[:, None]) ** 2).sum(axis=(1, 2))
        for x in (mean[..., shared], level)
    ]
    noise = weighted_mean(variance[..., shared], weights * level.var(axis=0), (1, 2))
    ratios = np.sqrt((spreads[0] + 1e-9) / (spreads[1] + 1e-9)), noise + 1e-9
    signal, noise = ((x / x.mean()).clip(1 / 3, 3)[:, None, None] for x in ratios)
    return mean / signal, variance / noise


def donor_votes(cells: np.ndarray) -> np.ndarray:
    return np.where(cells >= 2, cells / (cells + HALF_VOTE_CELLS), 0)


def weighted_mean(values: np.ndarray, votes: np.ndarray, axis: int | tuple[int, int]) -> np.ndarray:
    return (values * votes).sum(axis=axis) / np.maximum(votes.sum(axis=axis), 1e-9)
