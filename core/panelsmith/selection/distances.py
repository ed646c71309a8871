"""Distances between types as genes join and leave a panel, and the search that widens them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from panelsmith.selection.contrasts import Pairs, Signal

NOISE_FLOOR = 0.1
"""Added to every variance, so that a gene that is barely expressed cannot look precise."""
FAR_TAIL = 1e-5
STEP_WORK = 150_000
"""Pairs times genes on a shortlist, at most."""
SHORTEST_LIST = 64
LATE_STEP = 64
"""From here on one gene changes little, and short lists do."""
SWAP_PASSES = 2
LAST_RESORT = -1e30
"""The worth of a gene that is taken only if no other can be."""


@dataclass(frozen=True, eq=False)
class Distances:
    """The `squared` distance of each pair so far, and what further genes would add.

    A pair's distance on a panel S is d^2 = gaps[S] @ inv(covariance[S, S]) @ gaps[S]. Here `gaps`
    (pairs by genes) and `covariance` hold only what the genes counted so far leave unexplained.
    """

    squared: np.ndarray
    gaps: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, signal: Signal, pairs: Pairs, columns: np.ndarray) -> Distances:
        """An empty panel, with these columns on offer."""
        gaps = signal.moments.take(columns).gaps(pairs, NOISE_FLOOR)
        correlation = signal.correlation(columns)
        return cls(np.zeros(len(pairs), dtype=np.float32), gaps, correlation)

    def __len__(self) -> int:
        return len(self.covariance)

    def take(self, genes: np.ndarray) -> Distances:
        """The same panel with only these genes on offer."""
        covariance = self.covariance[genes].take(genes, axis=1)
        return Distances(self.squared, self.gaps.take(genes, axis=1), covariance)

    def given(self, genes: np.ndarray) -> Distances:
        """The panel with these genes added. They keep their places, with nothing left to add."""
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariance[np.ix_(genes, genes)]))
        gaps, loadings = self.gaps[:, genes] @ whiten.T, whiten @ self.covariance[genes]
        return Distances(
            self.squared + (gaps**2).sum(axis=1),
            self.gaps - np.dot(gaps, loadings),
            self.covariance - np.dot(loadings.T.copy(), loadings),
        )

    def after(self, count: int) -> Distances:
        """The panel with the first `count` genes added, and the others on offer."""
        return self.given(np.arange(count)).take(np.arange(count, len(self))) if count else self

    def with_each(self) -> np.ndarray:
        """Squared distances, pairs by genes, if that one gene were added."""
        return _with_each(self.squared[:, None], self.gaps, self.covariance.diagonal())


class Exchanges:
    """A panel of `members`, from which any one may leave and another gene take its place."""

    def __init__(self, distances: Distances, members: np.ndarray) -> None:
        covariance = distances.covariance[members]
        precision = np.linalg.inv(covariance[:, members])
        gaps = distances.gaps[:, members]
        # Scaled so that a member's leaving is one rank-one update.
        leaving = precision / np.sqrt(precision.diagonal())
        slopes = precision @ covariance
        self._own_gaps = gaps @ leaving
        self._own_loadings = leaving.T @ covariance
        self._gaps = distances.gaps - gaps @ slopes
        self._variances = distances.covariance.diagonal() - (slopes * covariance).sum(axis=0)
        self.squared = distances.squared + ((gaps @ precision) * gaps).sum(axis=1)

    @cached_property
    def without_each(self) -> np.ndarray:
        """Squared distances, pairs by members, if that one member left."""
        return np.maximum(self.squared[:, None] - self._own_gaps**2, 0)

    def replacing(
        self, member: int, pairs: np.ndarray | slice = slice(None), genes: slice = slice(None)
    ) -> np.ndarray:
        """Squared distances, pairs by genes, if that gene took the place of the n-th member."""
        loadings = self._own_loadings[member, genes]
        gaps = self._gaps[pairs, genes] + self._own_gaps[pairs, member, None] * loadings
        variances = self._variances[genes] + loadings**2
        return _with_each(self.without_each[pairs, member, None], gaps, variances)

    def joining(self, gene: int) -> np.ndarray:
        """Squared distances, pairs by members, if this gene took the place of that member."""
        loadings = self._own_loadings[:, gene]
        gaps = self._gaps[:, gene, None] + self._own_gaps * loadings
        return _with_each(self.without_each, gaps, self._variances[gene] + loadings**2)


def _with_each(squared: np.ndarray, gaps: np.ndarray, variances: np.ndarray) -> np.ndarray:
    # Shrinkage keeps every variance far above this bound, but for genes already in the panel.
    added = np.square(gaps)
    added /= np.maximum(variances, 1e-3)
    added += squared
    return added


class Confusion:
    """The loss: the weighted mean over types of log(1 + the type's summed errors).

    A pair at distance d errs by 1 / (1 + exp(steepness * d)). The logarithm keeps a type that is
    lost among many neighbours from drawing every gene.
    """

    def __init__(self, pairs: Pairs, steepness: float) -> None:
        self.steepness = np.float32(steepness)
        _, types = np.unique(np.concatenate([pairs.first, pairs.second]), return_inverse=True)
        weights = np.tile(pairs.weight / pairs.weight.max(), 2)
        heaviest = np.zeros(types.max() + 1)
        np.maximum.at(heaviest, types, weights)
        places = (types, np.tile(np.arange(len(pairs)), 2))
        self._by_type = sparse.csr_array((weights / heaviest[types], places), dtype=np.float32)
        self._shares = heaviest / heaviest.sum()

    def errors(self, squared: np.ndarray) -> np.ndarray:
        """Each pair's error. A faint slow tail still orders pairs that are very far apart."""
        # In place, because most of a selection's time is spent here.
        odds = np.sqrt(squared)
        odds *= self.steepness
        np.exp(np.clip(odds, 0, 60, out=odds), out=odds)
        odds += 1
        tail = squared + 1
        np.divide(FAR_TAIL, tail, out=tail)
        return np.add(np.divide(1, odds, out=odds), tail, out=odds)

    def __call__(self, squared: np.ndarray) -> np.ndarray:
        """The loss for each column of squared distances, which has a row for each pair."""
        return self._shares @ np.log1p(self._by_type @ self.errors(squared), dtype=np.float64)


class Limits(Protocol):
    """Whatever restricts the search. Genes are positions among those on offer."""

    def worth(self, genes: np.ndarray, gains: np.ndarray) -> np.ndarray: ...
    def spend(self, gene: int) -> None: ...
    def may_replace(self, leaving: int, genes: np.ndarray) -> np.ndarray: ...
    def exchange(self, leaving: int, joining: int) -> None: ...


def grow(
    distances: Distances,
    loss: Confusion,
    count: int,
    *,
    taken: np.ndarray | None = None,
    limits: Limits | None = None,
) -> Iterator[int]:
    """Yield up to `count` genes, each the one that lowers the loss most, or else the earlier.

    `taken` genes are already in the panel. After the first steps, all genes are scored only now
    and then, and the steps between choose among those that were best.
    """
    everything = np.arange(len(distances))
    free = np.ones(len(distances), dtype=bool)
    if taken is not None and len(taken):
        distances, free[taken] = distances.given(taken), False

    def worth(state: Distances, genes: np.ndarray) -> np.ndarray:
        gains = loss(state.squared) - loss(state.with_each())
        gains = limits.worth(genes, gains) if limits else gains
        return np.where(free[genes], gains, -np.inf)

    done = 0
    while done < count:
        steps = min(1 + done // 4, SHORTEST_LIST // 4, count - done)
        size = min(_shortlist_size(distances), SHORTEST_LIST * (steps if done < LATE_STEP else 4))
        scores = worth(distances, everything)
        if scores.max() == -np.inf:
            return
        shortlist = np.sort(np.argsort(-scores, kind="stable")[:size])
        state, scores, batch = distances.take(shortlist), scores[shortlist], []
        while True:
            best = int(scores.argmax())
            gene = int(shortlist[best])
            free[gene] = False
            batch.append(gene)
            if limits:
                limits.spend(gene)
            yield gene
            if len(batch) == steps:
                break
            state = state.given(np.array([best]))
            scores = worth(state, shortlist)
            if scores.max() <= LAST_RESORT:
                break
        done += len(batch)
        distances = distances.given(np.array(batch))


def polish(
    distances: Distances, loss: Confusion, chosen: np.ndarray, limits: Limits | None = None
) -> np.ndarray:
    """Swap each chosen gene in turn for the one that does best in its place."""
    losses = loss(distances.given(chosen).with_each())
    pool = np.union1d(chosen, np.argsort(losses, kind="stable")[: _shortlist_size(distances)])
    distances, members = distances.take(pool), np.searchsorted(pool, chosen)
    exchanges = Exchanges(distances, members)
    for _ in range(SWAP_PASSES):
        before = members.copy()
        for place, leaving in enumerate(before):
            losses = loss(exchanges.replacing(place))
            staying = losses[leaving]
            losses[members] = np.inf
            if limits:
                losses[~limits.may_replace(pool[leaving], pool)] = np.inf
            if losses.min() < staying * (1 - 1e-5):
                members[place] = losses.argmin()
                exchanges = Exchanges(distances, members)
                if limits:
                    limits.exchange(pool[leaving], pool[members[place]])
        if (members == before).all():
            break
    return pool[members]


def _shortlist_size(distances: Distances) -> int:
    return max(SHORTEST_LIST, STEP_WORK // len(distances.squared))
