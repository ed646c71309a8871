"""The default method's one loss, and the greedy search that lowers it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from panelsmith.selection import constants
from panelsmith.selection.distances import Distances, Pairs, euclidean_squared
from panelsmith.selection.signal import Signal

STEP_VALUES, SHORTEST_LIST = 60_000, 32
"""A step scores as many genes afresh as make this many values, those that were best before."""


@dataclass(frozen=True, eq=False)
class Loss:
    """The weighted mean over types of log(1 + the summed costs of the type's rows).

    There is a row for each of `pairs`, and one for each of `types`: its lead over the rest, which
    only positive genes can give. The logarithm keeps a type that is lost among many neighbours from
    drawing every gene. `by_type` is types by rows.
    """

    weights: np.ndarray
    pairs: Pairs
    types: np.ndarray
    by_type: sparse.csr_array
    shares: np.ndarray

    @classmethod
    def of(
        cls, signal: Signal, weights: np.ndarray, types: np.ndarray, say: np.ndarray | float = 1
    ) -> Loss:
        """A type weighs as its heaviest pair does, times its `say`."""
        pairs, heaviest = followed_pairs(signal, weights), weights.max(axis=1)
        owners = np.concatenate([pairs.first, pairs.second, types])
        rows = np.concatenate([np.arange(len(pairs)), np.arange(len(pairs) + len(types))])
        entries = np.concatenate([pairs.weight, pairs.weight, heaviest[types]]) / heaviest[owners]
        shape = len(weights), len(pairs) + len(types)
        by_type = sparse.csr_array((entries, (owners, rows)), shape, dtype=np.float32)
        return cls(weights, pairs, types, by_type, say * heaviest / (say * heaviest).sum())

    def gaps(self, signal: Signal) -> np.ndarray:
        """Rows by genes."""
        of_pairs = signal.gaps(self.pairs.first, self.pairs.second)
        return np.vstack([of_pairs, signal.leads(self.weights, self.types)])

    def __call__(self, squared: np.ndarray) -> float:
        costs = (1 + constants.STEEPNESS * squared) ** -2
        return float(self.shares @ np.log1p(self.by_type @ costs))

    def fall(self, squared: np.ndarray, added: np.ndarray) -> np.ndarray:
        """How much the loss falls for each column of `added` squared distances."""
        now = 1 / (1 + constants.STEEPNESS * squared[:, None].astype(np.float32))
        # With r = STEEPNESS * added * now, a cost falls by now^2 * (1 - (1 + r)^-2).
        saved = added * (constants.STEEPNESS * now)
        saved += 1
        saved *= saved
        np.reciprocal(saved, out=saved)
        np.subtract(1, saved, out=saved)
        saved *= now**2
        return -self.shares @ np.log1p(-(self.by_type @ saved) / (1 + self.by_type @ now**2))


def followed_pairs(signal: Signal, weights: np.ndarray) -> Pairs:
    """All pairs that matter or, of too many, the nearest and heaviest, and a spread of the rest."""
    pairs, half = Pairs.of(weights), max(constants.MOST_PAIRS // 2, 2 * len(weights))
    if len(pairs) <= 2 * half:
        return pairs
    apart = euclidean_squared(signal.mean) / np.maximum(weights, 1e-9)
    places = np.where(weights > 0, apart, np.inf).argsort(axis=1, kind="stable").argsort(axis=1)
    order = np.argsort(np.minimum(places, places.T)[pairs.first, pairs.second], kind="stable")
    far = np.linspace(half, len(pairs) - 1, constants.MOST_PAIRS // 2).astype(int)
    return pairs.take(np.sort(order[np.concatenate([np.arange(half), far])]))


class Search:
    """Forward selection: `best` is the gene that lowers the loss most, given those so far.

    `favour` multiplies each gene's gaps. Genes are columns of the signal, and a tie goes to the
    earlier of those `offered`. Nothing depends on how many will be asked for, so panels nest.
    """

    def __init__(
        self, signal: Signal, loss: Loss, favour: np.ndarray, offered: np.ndarray, given: np.ndarray
    ) -> None:
        self._signal, self._loss, self._favour = signal, loss, favour.astype(np.float32)
        self.distances = Distances.of(*self._rows(given))
        self._offered, self._steps = offered, 0
        self._candidates = offered[:0]

    def _rows(self, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signal = self._signal.take(genes)
        return self._loss.gaps(signal) * self._favour[genes], signal.loadings

    def add(self, gene: int) -> None:
        place = np.flatnonzero(self._candidates == gene)
        if len(place):
            self.distances = self.distances.plus(self._gaps[place].T, self._loadings[place])
        else:
            self.distances = self.distances.plus(*self._rows(np.array([gene])))

    def best(self, free: np.ndarray) -> int:
        """`free` masks the genes that may still be taken, and holds one that was offered."""
        if not free[self._candidates].any():
            self._candidates = self._screened(self._offered[free[self._offered]])
            gaps, self._loadings = self._rows(self._candidates)
            self._gaps, self._steps = np.ascontiguousarray(gaps.T), 0
            self._gains = np.zeros(len(self._candidates))
        open_places = np.flatnonzero(free[self._candidates])
        size = max(SHORTEST_LIST, STEP_VALUES // self._gaps.shape[1])
        # Gains change most at first, so all are scored again whenever the steps have doubled.
        if self._steps.bit_count() > 1:
            order = np.argsort(-self._gains[open_places], kind="stable")
            open_places = np.sort(open_places[order[:size]])
        for places in np.array_split(open_places, 1 + len(open_places) // (2 * size)):
            added = self.distances.added(self._gaps[places].T, self._loadings[places])
            self._gains[places] = self._loss.fall(self.distances.squared, added)
        self._steps += 1
        gains = self._gains[open_places]
        return int(self._candidates[open_places[np.argmax(gains >= gains.max() * (1 - 1e-5))]])

    def _screened(self, genes: np.ndarray) -> np.ndarray:
        """The genes that do most for some type, against the rest or against its nearest."""
        count, loss = max(constants.CANDIDATES, 4 * len(self._loss.types)), self._loss
        if len(genes) <= count:
            return genes
        apart = np.where(loss.weights > 0, euclidean_squared(self._signal.mean), np.inf)
        nearest, best = apart.argmin(axis=1)[loss.types], []
        for some in np.array_split(genes, 1 + len(genes) * len(nearest) // 10**6):
            signal = self._signal.take(some)
            leads, gaps = signal.leads(loss.weights, loss.types), signal.gaps(loss.types, nearest)
            best.append(np.maximum(leads, abs(gaps)) * self._favour[some])
        gaps = np.hstack(best)
        # A type that is hard to tell apart has weak genes, and needs them as much as any.
        scores = (gaps / (gaps.max(axis=1, keepdims=True) + 0.1)).max(axis=0)
        return genes[np.sort(np.argsort(-scores, kind="stable")[:count])]
