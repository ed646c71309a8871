"""What each type expresses, with one vote for each donor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtr

from panelsmith.genes.families import FAMILIES, family_members
from panelsmith.reference.reference import Reference

HALF_A_VOTE = 20
"""A donor with this many cells of a type counts half."""
ROUNDS = 8
DISAGREEMENT = 2.0
"""Variance between donors counts this much more than that between cells: it never averages out."""

UNSPECIFIC = ("mitochondrial", "ribosomal", "stress", "sex", "ubiquitous", "unnamed")
TITLES = {**{name: FAMILIES[name].title for name in UNSPECIFIC}, "everywhere": "High everywhere"}
BRIGHTEST_SHARE, FEWEST_GENES, FEWEST_CELLS = 0.03, 200, 20
FLAT = math.log(4)


@dataclass(frozen=True, eq=False)
class Levels:
    """Types by genes: the `mean` log value, and its variance `within` a donor and `between` donors.

    A mean is as sure as that of so many `cells` of one donor, and then has `doubt` added to its
    squared standard error: the donors' disagreement, or infinity where it was not measured.
    """

    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray
    cells: np.ndarray
    doubt: np.ndarray


def across_donors(
    cells: Sequence[np.ndarray], means: Sequence[np.ndarray], variances: Sequence[np.ndarray]
) -> Levels:
    """Combine donors by the model mean[donor, type] = level[type] + offset[donor].

    The offsets take out a batch effect, so that types are compared within donors. What the model
    leaves, beyond chance, is the donors' disagreement.
    """
    if len(cells) == 1:
        doubt = np.where(cells[0] >= 2, 0, np.inf)
        return Levels(means[0], variances[0], np.zeros((len(doubt), 1)), cells[0], doubt)
    counts, mean, variance = (np.array(x, dtype=np.float32) for x in (cells, means, variances))
    votes = _votes(counts)
    if votes.shape[2] > 1:
        mean, variance = _at_one_depth(mean, variance, votes)
    level, offset = _fitted(mean, votes)
    within = _average(variance, votes, 0)
    chance = _average(variance / np.maximum(counts, 1), votes, 0)
    donors = votes.sum(axis=0) ** 2 / np.maximum((votes**2).sum(axis=0), 1e-9)
    spare = np.maximum(donors - 1, 0)
    scatter = np.maximum(
        _average((mean - offset - level) ** 2, votes, 0) * donors - chance * spare, 0
    )
    # What one donor alone has seen is taken to vary as the others do, or it would look the surest.
    usual = scatter.sum() / max((within * spare).sum(), 1e-9)
    between = (scatter + usual * within / 2) / (spare + 1 / 2)
    worth = donors / np.maximum(_average(1 / np.maximum(counts, 1), votes, 0), 1e-9)
    doubt = np.where(donors > 0, between / np.maximum(donors, 1), np.inf)
    return Levels(level.clip(mean.min()), within, DISAGREEMENT * between, worth, doubt)


def _fitted(mean: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level = _average(mean, votes, 0)
    for _ in range(ROUNDS):
        offset = _average(mean - level, votes, 1)[:, None]
        level = _average(mean - offset, votes, 0)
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
        (weights * (x - _average(x, weights, 1)[:, None]) ** 2).sum(axis=(1, 2))
        for x in (mean[..., shared], level)
    ]
    noise = _average(variance[..., shared], weights * level.var(axis=0), (1, 2))
    ratios = np.sqrt((spreads[0] + 1e-9) / (spreads[1] + 1e-9)), noise + 1e-9
    signal, noise = ((x / x.mean()).clip(1 / 3, 3)[:, None, None] for x in ratios)
    return mean / signal, variance / noise


def _votes(cells: np.ndarray) -> np.ndarray:
    return np.where(cells >= 2, cells / (cells + HALF_A_VOTE), 0)


def _average(values: np.ndarray, votes: np.ndarray, axis: int | tuple[int, int]) -> np.ndarray:
    return (values * votes).sum(axis=axis) / np.maximum(votes.sum(axis=axis), 1e-9)


@dataclass(frozen=True, eq=False)
class Profiles:
    """`seen` is the share of cells that show a gene, and `surely_seen` that share less its spread
    between donors. `amount` is in counts per 10,000, for RNA only."""

    levels: Levels
    seen: np.ndarray
    surely_seen: np.ndarray
    amount: np.ndarray | None
    unspecific: dict[str, np.ndarray]
    """A mask for each family of genes that nobody would sign for."""


_PROFILES: WeakKeyDictionary[Reference, Profiles] = WeakKeyDictionary()


def profiles_of(reference: Reference) -> Profiles:
    """Computed once for each reference."""
    if reference in _PROFILES:
        return _PROFILES[reference]
    blocks, is_rna = reference.blocks, reference.transform.is_rna
    cells = np.broadcast_arrays(*(block.cells for block in blocks))
    levels = across_donors(cells, [b.mean for b in blocks], [b.variance for b in blocks])
    seen = surely = shares_seen(reference)
    if is_rna and len(blocks) > 1:
        counts = np.array(cells, dtype=np.float32)
        rates = np.array([block.detection_rate for block in blocks], dtype=np.float32)
        seen = _average(rates, _votes(counts), 0)
        excess = (rates - seen) ** 2 - seen * (1 - seen) / np.maximum(counts, 1)
        surely = seen - np.sqrt(np.maximum(_average(excess, _votes(counts), 0), 0))
    unspecific = {name: family_members(reference.genes, name) for name in UNSPECIFIC}
    unspecific["everywhere"] = _high_everywhere(reference) & ~np.any([*unspecific.values()], axis=0)
    # Log values without zeros have been scaled or imputed, and no longer tell amounts.
    has_amounts = is_rna and (reference.transform.kind != "log" or seen.mean() < 0.9)
    amount = reference.summary.per_10k if has_amounts else None
    _PROFILES[reference] = Profiles(levels, seen, surely, amount, unspecific if is_rna else {})
    return _PROFILES[reference]


def highest_other(values: np.ndarray, weights: np.ndarray, types: np.ndarray) -> np.ndarray:
    """For each of `types`, the highest value among those that it is to be told from."""
    ordered = np.partition(values, -2, axis=0)
    second, first = ordered[-2], ordered[-1]
    highest = np.where(values[types] == first, second, first)
    for row, rivals in enumerate(weights[types] > 0):
        if rivals.sum() < len(values) - 1:
            highest[row] = values[rivals].max(axis=0)
    return highest


def shares_seen(reference: Reference) -> np.ndarray:
    """Detection rates. A stain is never zero, so it is seen in the upper half of its range."""
    summary = reference.summary
    if reference.transform.is_rna:
        return summary.detection_rate
    middle = (summary.mean.min(axis=0) + summary.mean.max(axis=0)) / 2
    return ndtr((summary.mean - middle) / np.sqrt(summary.variance + 1e-9))


def _high_everywhere(reference: Reference) -> np.ndarray:
    """The brightest genes that most cells of every type show, at much the same level."""
    summary = reference.summary
    if len(reference.genes) < FEWEST_GENES:  # A panel's genes were all chosen for a reason.
        return np.zeros(len(reference.genes), dtype=bool)
    sure = summary.sizes >= min(FEWEST_CELLS, np.sort(summary.sizes)[-2])
    lowest = summary.mean[sure].min(axis=0).round(9)
    bright = lowest > np.quantile(lowest, 1 - BRIGHTEST_SHARE)
    flat = summary.mean.max(axis=0) - lowest < FLAT
    return bright & flat & (summary.detection_rate[sure].min(axis=0) > 0.5)
