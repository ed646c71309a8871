"""Search for the markers and thresholds that isolate some targets, on binned values.

A target's gates keep the cells that pass all of them, and are scored by

    F = 1 / (a / purity + (1 - a) / recovery) = hits / (a * kept + (1 - a) * wanted),

which is F1 at a = 0.5. The search maximises the sum of F over the targets, less a cost for each
gate and each marker, with at most `max_markers` markers between all targets. It grows a beam of
marker sets, moving every threshold again whenever a marker joins, and then exchanges markers of
the best set until no exchange helps.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from panelsmith.progress import Progress, silent

BINS = 128
MOST_GATES = 8  # Four plots, which leaves a sorter room for scatter, singlets and viability.
WIDEST_BEAM = 10
BEAM_EFFORT = 60  # Beam width times markers times targets.
TRIED_MARKERS = 8
# A gate must earn its place: a little F, and more than the few cells that chance would give it.
GATE_COST, CHANCE_CELLS, HIGHEST_GATE_COST = 0.002, 1.5, 0.1
TIE = 1e-9


class Cut(NamedTuple):
    """Keeps the cells whose bin for `marker` is above `level` if `positive`, else the rest."""

    marker: int
    positive: bool
    level: int


Cuts = frozenset[Cut]


@dataclass(frozen=True, eq=False)
class GateProblem:
    """`bins` is markers by cells, and `wanted` targets by cells.

    Markers with the same number in `antigens` stain the same molecule, so only one may be used.
    `costs` are what each marker must add to the summed F. With `two_sided`, a marker may be cut
    from both sides, to keep dim cells.
    """

    bins: np.ndarray
    weights: np.ndarray
    wanted: np.ndarray
    antigens: np.ndarray
    costs: np.ndarray
    max_markers: int
    purity_weight: float = 0.5
    two_sided: bool = True


class _Target:
    """Scores and improves one target's cuts. Cached, as the beam often meets the same cuts."""

    def __init__(self, problem: GateProblem, wanted: np.ndarray, one_hot: sparse.csr_matrix):
        self.bins, self.one_hot, self.two_sided = problem.bins, one_hot, problem.two_sided
        self.hits = problem.weights * wanted
        self.burden = problem.weights * problem.purity_weight
        self.constant = (1 - problem.purity_weight) * self.hits.sum()
        self.gate_cost = min(GATE_COST + CHANCE_CELLS / wanted.sum(), HIGHEST_GATE_COST)
        self.score = cache(self._score)
        self.best_cut = cache(self._best_cut)
        self.gains = cache(self._gains)

    def _inside(self, cuts: Iterable[Cut]) -> np.ndarray:
        inside = np.ones(self.bins.shape[1], dtype=bool)
        for marker, positive, level in cuts:
            inside &= self.bins[marker] > level if positive else self.bins[marker] <= level
        return np.flatnonzero(inside)

    def _score(self, cuts: Cuts) -> float:
        rows = self._inside(cuts)
        return float(self.hits[rows].sum() / (self.burden[rows].sum() + self.constant))

    def merit(self, cuts: Cuts) -> float:
        return self.score(cuts) - self.gate_cost * len(cuts)

    def _curve(self, hits: np.ndarray, burden: np.ndarray, positive: bool) -> np.ndarray:
        """F at every level, from cumulative histograms along the last axis."""
        if positive:
            hits, burden = hits[..., -1:] - hits, burden[..., -1:] - burden
        return hits / (burden + self.constant)

    def _best_cut(self, others: Cuts, marker: int, positive: bool) -> tuple[float, Cut]:
        rows = self._inside(others)
        bins = self.bins[marker, rows]
        hits, burden = (np.bincount(bins, w[rows], BINS).cumsum() for w in (self.hits, self.burden))
        curve = self._curve(hits, burden, positive)[:-1]
        # Of equally good levels take the middle one, which lies in the gap between populations.
        best = np.flatnonzero(curve >= curve.max() - TIE)
        level = int(best[len(best) // 2])
        return float(curve[level]), Cut(marker, positive, level)

    def _gains(self, cuts: Cuts) -> np.ndarray:
        """What one more cut on each marker would add to the merit."""
        rows = self._inside(cuts)
        block = self.one_hot[rows].T
        hits, burden = (_cumulative(block, w[rows]) for w in (self.hits, self.burden))
        above, below = (self._curve(hits, burden, side).max(axis=1) for side in (True, False))
        return np.maximum(above, below) - self.score(cuts) - self.gate_cost

    def tuned(self, cuts: Cuts) -> Cuts:
        """Move one threshold at a time to its best place, until none gains."""
        score, before = self.score(cuts), -1.0
        while score > before + TIE:
            before = score
            for cut in sorted(cuts):
                score, moved = self.best_cut(cuts - {cut}, cut.marker, cut.positive)
                cuts = cuts - {cut} | {moved}
        return cuts

    def extended(self, cuts: Cuts, markers: Iterable[int]) -> Cuts:
        """With the best new cut on one of these markers, if it pays for itself."""
        taken = {(cut.marker, cut.positive) for cut in cuts}
        if not self.two_sided:
            taken |= {(marker, not positive) for marker, positive in taken}
        sides = [(m, side) for m in markers for side in (True, False) if (m, side) not in taken]
        if not sides or len(cuts) >= MOST_GATES:
            return cuts
        _, cut = max((self.best_cut(cuts, *side) for side in sides), key=lambda found: found[0])
        return max(cuts, self.tuned(cuts | {cut}), key=self.merit)

    def settled(self, cuts: Cuts, markers: Iterable[int]) -> Cuts:
        """Add and remove cuts on these markers while that raises the merit."""
        while True:
            options = [self.tuned(cuts - {cut}) for cut in sorted(cuts)]
            best = max(self.extended(cuts, markers), *options, cuts, key=self.merit)
            if self.merit(best) <= self.merit(cuts) + TIE:
                return cuts
            cuts = best

    def in_order(self, cuts: Cuts) -> list[Cut]:
        """The marker that helps most comes first; its two cuts, if it has two, stay together."""
        ordered: list[Cut] = []
        while left := sorted(cuts - set(ordered), key=lambda cut: (cut.marker, not cut.positive)):
            groups = [[cut for cut in left if cut.marker == first.marker] for first in left]
            ordered += max(groups, key=lambda group: self.score(frozenset(ordered + group)))
        return ordered


Scheme = tuple[Cuts, ...]


def _markers(scheme: Scheme) -> tuple[int, ...]:
    return tuple(sorted({cut.marker for cuts in scheme for cut in cuts}))


class _Search:
    def __init__(self, problem: GateProblem) -> None:
        self.problem = problem
        one_hot = _one_hot(problem.bins)
        self.targets = [_Target(problem, wanted, one_hot) for wanted in problem.wanted]

    def merit(self, scheme: Scheme) -> float:
        earned = sum(target.merit(cuts) for target, cuts in zip(self.targets, scheme, strict=True))
        return earned - float(self.problem.costs[list(_markers(scheme))].sum())

    def settled(self, scheme: Scheme) -> Scheme:
        markers = _markers(scheme)
        return tuple(t.settled(cuts, markers) for t, cuts in zip(self.targets, scheme, strict=True))

    def without(self, scheme: Scheme, marker: int) -> Scheme:
        return tuple(
            target.tuned(frozenset(cut for cut in cuts if cut.marker != marker))
            for target, cuts in zip(self.targets, scheme, strict=True)
        )

    def successors(self, scheme: Scheme) -> list[Scheme]:
        """The scheme with each of the most promising new markers."""
        pairs = list(zip(self.targets, scheme, strict=True))
        gains = np.array([target.gains(cuts) for target, cuts in pairs])
        # A marker that pays for no target as the thresholds stand may do so once they have moved.
        promise = np.maximum(gains, 0).sum(axis=0) + np.minimum(gains.max(axis=0), 0)
        antigens = self.problem.antigens
        free = np.flatnonzero(~np.isin(antigens, antigens[list(_markers(scheme))]))
        tried = free[np.argsort((self.problem.costs - promise)[free], kind="stable")]
        return [
            tuple(target.extended(cuts, [int(marker)]) for target, cuts in pairs)
            for marker in tried[:TRIED_MARKERS]
        ]

    def best(self, schemes: Iterable[Scheme], count: int) -> list[Scheme]:
        """The best schemes, each on a different set of markers."""
        distinct: dict[tuple[int, ...], Scheme] = {}
        for scheme in sorted(schemes, key=self.merit, reverse=True):
            distinct.setdefault(_markers(scheme), scheme)
        return [self.settled(scheme) for scheme in list(distinct.values())[:count]]


def search_gates(problem: GateProblem, progress: Progress = silent) -> list[list[Cut]]:
    """Each target's cuts, in the order in which to draw them."""
    search = _Search(problem)
    depth = min(problem.max_markers, MOST_GATES * len(search.targets), len(problem.bins))
    width = int(np.clip(BEAM_EFFORT // (depth * len(search.targets)), 2, WIDEST_BEAM))
    best: Scheme = tuple(frozenset() for _ in search.targets)
    beam = [best]
    for size in range(depth):
        grown: list[Scheme] = []
        for place, scheme in enumerate(beam):
            progress(0.7 * (size + place / len(beam)) / depth, f"Choosing marker {size + 1}")
            grown += search.successors(scheme)
        beam = search.best(grown, width)
        best = max([best, *beam], key=search.merit)

    before = -np.inf
    while search.merit(best) > before + TIE:
        before = search.merit(best)
        for place, marker in enumerate(_markers(best)):
            progress(0.7 + 0.3 * place / depth, "Exchanging markers")
            if marker in _markers(best):
                fewer = search.without(best, marker)
                exchanged = search.best([fewer, *search.successors(fewer)], 2)
                best = max([best, *exchanged], key=search.merit)
    return [target.in_order(cuts) for target, cuts in zip(search.targets, best, strict=True)]


def _cumulative(one_hot: sparse.csc_matrix, weights: np.ndarray) -> np.ndarray:
    """Markers by bins: the summed weight of the cells in each bin or below it."""
    histogram = (one_hot @ weights).reshape(-1, BINS)
    histogram[:, 0] = weights.sum() - histogram.sum(axis=1)
    return histogram.cumsum(axis=1)


def _one_hot(bins: np.ndarray) -> sparse.csr_matrix:
    """Cells by (marker, bin), so that one product gives every histogram. Bin 0 is left implicit."""
    matrix = sparse.csr_matrix(bins.T)
    columns = matrix.indices * BINS + matrix.data
    shape = (bins.shape[1], len(bins) * BINS)
    return sparse.csr_matrix((np.ones(matrix.nnz), columns, matrix.indptr), shape=shape)
