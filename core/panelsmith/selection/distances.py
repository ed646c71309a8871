"""Mahalanobis distances between types as genes join and leave a panel, and the separation c."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from panelsmith.selection import constants
from panelsmith.selection.signal import Signal

BLOCK_VALUES = 200_000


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
class Distances:
    """The squared length z' C^-1 z of each row of gaps z, over the genes of a panel.

    The genes' correlation is C = D + F F', with loadings F and a diagonal D that completes it to 1.
    By Woodbury's identity the length is z' D^-1 z - u' M^-1 u, where u = F' D^-1 z and
    M = I + F' D^-1 F. These three are sums over genes, whatever their number.
    """

    independent: np.ndarray
    shared: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, gaps: np.ndarray, loadings: np.ndarray) -> Distances:
        """`gaps` are rows by genes, and `loadings` genes by factors."""
        rows, factors = len(gaps), loadings.shape[1]
        return cls(np.zeros(rows), np.zeros((rows, factors)), np.eye(factors)).plus(gaps, loadings)

    def plus(self, gaps: np.ndarray, loadings: np.ndarray) -> Distances:
        """The panel with these genes added."""
        inverse = 1 / _own_variance(loadings)
        scaled = loadings * inverse[:, None]
        return Distances(
            self.independent + gaps**2 @ inverse,
            self.shared + np.dot(gaps, scaled),
            self.precision + np.dot(loadings.T, scaled),
        )

    @cached_property
    def _covariance(self) -> np.ndarray:
        return np.linalg.inv(self.precision)

    @cached_property
    def _factors(self) -> np.ndarray:
        return self.shared @ self._covariance

    @cached_property
    def squared(self) -> np.ndarray:
        return np.maximum(self.independent - np.einsum("ij,ij->i", self._factors, self.shared), 0)

    def added(self, gaps: np.ndarray, loadings: np.ndarray, *, members: bool = False) -> np.ndarray:
        """Rows by genes: what each gene alone would add, or as one of the `members` does add."""
        unexplained = gaps - self._factors.astype(np.float32) @ loadings.T
        common = np.einsum("ij,ij->i", loadings @ self._covariance, loadings)
        variance = _own_variance(loadings) + (-common if members else common)
        unexplained *= unexplained
        unexplained /= variance.astype(np.float32)
        return unexplained


def _own_variance(loadings: np.ndarray) -> np.ndarray:
    return 1 - np.einsum("ij,ij->i", loadings, loadings)


def squared_distances(signal: Signal, pairs: Pairs, columns: np.ndarray) -> np.ndarray:
    """For each pair on these genes, in blocks that fit the processor's cache."""
    signal, squared = signal.take(np.sort(columns)), np.zeros(len(pairs))
    size = max(2 * constants.FACTORS, BLOCK_VALUES // max(len(columns), 1))
    for rows in (slice(start, start + size) for start in range(0, len(pairs), size)):
        gaps = signal.gaps(pairs.first[rows], pairs.second[rows])
        squared[rows] = Distances.of(gaps, signal.loadings).squared
    return squared


def separation(squared: np.ndarray) -> np.ndarray:
    """c = |mean_i - mean_j| / (sd_i + sd_j) along the best direction, from a squared distance.

    Between two normal clouds c is d / 2. Real types level off: 1 / c^2 = 4 / d^2 + MISLABELLED^2.
    """
    return np.sqrt(squared / (4 + constants.MISLABELLED**2 * squared))


def misassigned(c: np.ndarray | float) -> np.ndarray:
    """The share of two types' cells that fall on the wrong side at a separation c."""
    return ndtr(-c)


def confused(squared: np.ndarray) -> np.ndarray:
    """The same share, from a squared distance."""
    return misassigned(separation(squared))


def paper_separation(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """SepSolve's figure for every pair: |mean_i - mean_j| / sqrt(max(trace_i, trace_j))."""
    trace = variance.sum(axis=1)
    # The floor keeps c finite for types without any spread.
    return np.sqrt(euclidean_squared(mean) / np.maximum(np.maximum.outer(trace, trace), 1e-12))


def euclidean_squared(points: np.ndarray) -> np.ndarray:
    """Between all rows, from one Gram matrix."""
    points = points - points.mean(axis=0)
    gram = points @ points.T
    return np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 0)
