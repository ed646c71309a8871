"""Score and improve one target's gates, on binned values.

The gates keep the cells that pass all of them, and are scored by

    F = 1 / (a / purity + (1 - a) / recovery) = hits / (a * kept + (1 - a) * wanted),

which is F1 at a = 0.5. Scored by donor, half of that gives way to a mean in which the worst donors
count most: that of 2a(1 - purity) and 2(1 - a)(1 - recovery), each to the eighth power.
The merit adds what a sorter asks for, and takes off a cost for each gate.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from panelsmith.assays.facs.channels import BINS
from panelsmith.assays.facs.gates import LEAST_RECOVERY, purity_needed

MOST_GATES = 8  # Four plots, which leaves a sorter room for scatter, singlets and viability.
# A gate must earn its place: a little F, and more than the few cells that chance would give it.
GATE_COST, CHANCE_CELLS, HIGHEST_GATE_COST = 0.002, 1.5, 0.1
POSITIVE_WORTH = 0.2  # Negative gates alone also collect debris and unknown types.
USABLE_WORTH = 0.6
TELLING_CELLS = 50  # A donor with this many cells of the target counts half.
SHADE_COST = 0.01  # Plain + and - gates are easier to set on controls.
WORST_SHARE = 0.5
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
    `costs` are what each marker must add to the summed F. The rest have a row for each target.
    `allowed` and `shaded`, which marks the cuts called low or high, are markers by sides (below,
    above) by levels. `worth` is added to F for a cut on a marker and side, and `defining` marks the
    levels of a marker above which the target counts as positive.
    """

    bins: np.ndarray
    weights: np.ndarray
    donors: np.ndarray
    wanted: np.ndarray
    antigens: np.ndarray
    costs: np.ndarray
    allowed: np.ndarray
    shaded: np.ndarray
    defining: np.ndarray
    worth: np.ndarray
    max_markers: int
    purity_weight: float = 0.5

    @cached_property
    def one_hot(self) -> sparse.csr_matrix:
        """Cells by (marker, bin), so that one product gives every histogram."""
        markers, cells = self.bins.shape
        columns = (self.bins.T + BINS * np.arange(markers, dtype=np.int32)).ravel()
        entries = np.ones(len(columns), np.float32), columns, markers * np.arange(cells + 1)
        return sparse.csr_matrix(entries, (cells, markers * BINS))


class TargetScore:
    """Cached, as a search often meets the same cuts. One that `insists` values a usable tube."""

    def __init__(self, problem: GateProblem, target: int, *, by_donor: bool = False) -> None:
        self.problem, self.bins, self.insists = problem, problem.bins, False
        self.wanted = wanted = problem.wanted[target]
        self.defining, self.worth = problem.defining[target], problem.worth[target]
        self.allowed, self.shaded = problem.allowed[target], problem.shaded[target]
        self.hits, self.burden = problem.weights * wanted, problem.weights * problem.purity_weight
        self.donors = problem.donors * by_donor
        self.count, self.slots = self.donors.max() + 1, self.donors * BINS
        totals = np.bincount(self.donors, self.hits, self.count)
        cells = np.bincount(self.donors[wanted], minlength=self.count)
        self.totals = np.where(totals > 0, totals, 1)[:, None]
        self.constant = (1 - problem.purity_weight) * totals.sum()
        self.votes = cells / (cells + TELLING_CELLS)
        self.votes /= self.votes.sum()
        self.gate_cost = min(GATE_COST + CHANCE_CELLS / wanted.sum(), HIGHEST_GATE_COST)
        self.score, self.usability = cache(self._score), cache(self._usability)
        self.best_cut, self.gains = cache(self._best_cut), cache(self._gains)

    def _inside(self, cuts: Cuts) -> np.ndarray:
        inside = np.ones(self.bins.shape[1], dtype=bool)
        for marker, positive, level in cuts:
            inside &= self.bins[marker] > level if positive else self.bins[marker] <= level
        return np.flatnonzero(inside)

    def _over_donors(self, hits: np.ndarray, burden: np.ndarray) -> np.ndarray:
        """The score, from donors by levels."""
        pooled = hits.sum(axis=0) / (burden.sum(axis=0) + self.constant)
        if self.count == 1:
            return np.asarray(pooled)
        weight = self.problem.purity_weight
        impurity = weight * (1 - weight * hits / np.maximum(burden, TIE * self.constant))
        loss = (1 - weight) * (1 - hits / self.totals)
        powers = np.square(np.square(np.square([impurity, loss]))).mean(axis=0)
        worst = 1 - 2 * (self.votes @ powers) ** (1 / 8)
        return np.asarray(pooled + WORST_SHARE * (worst - pooled))

    def _is_positive(self, cuts: Iterable[Cut]) -> bool:
        return any(cut.positive and self.defining[cut.marker, cut.level] for cut in cuts)

    def _score(self, cuts: Cuts) -> float:
        rows = self._inside(cuts)
        donors = self.donors[rows]
        hits, burden = (np.bincount(donors, w[rows], self.count) for w in (self.hits, self.burden))
        return float(self._over_donors(hits[:, None], burden[:, None])[0])

    def _usability(self, cuts: Cuts) -> float:
        """Half if the tube is usable, and 1 if by more than the chance of other cells."""
        rows, weights = self._inside(cuts), self.problem.weights
        hits = self.hits[rows].sum()
        shares = np.array([hits / (weights[rows].sum() or 1), hits / self.hits.sum()])
        needed = np.array([purity_needed(self.hits.sum() / weights.sum()), LEAST_RECOVERY])
        cells = np.array([len(rows), self.wanted.sum()]) / 3 + 1
        margin = 1.5 * np.sqrt(needed * (1 - needed) / cells)
        safe = np.minimum(needed + margin, (1 + needed) / 2)
        return (float((shares >= needed).all()) + float((shares >= safe).all())) / 2

    def merit(self, cuts: Cuts) -> float:
        worth = sum(self.worth[cut.marker, int(cut.positive)] - self.gate_cost for cut in cuts)
        worth -= SHADE_COST * sum(self.shaded[m, int(up), level] for m, up, level in cuts)
        usable = USABLE_WORTH * self.usability(cuts) if self.insists else 0
        return float(self.score(cuts) + POSITIVE_WORTH * self._is_positive(cuts) + worth + usable)

    def curve(self, others: Cuts, marker: int, positive: bool) -> np.ndarray:
        """The score with one more cut, at each level."""
        rows = self._inside(others)
        slots = self.slots[rows] + self.bins[marker, rows]
        hits, burden = (
            np.bincount(slots, w[rows], self.count * BINS).reshape(-1, BINS).cumsum(axis=1)
            for w in (self.hits, self.burden)
        )
        if positive:
            hits, burden = hits[:, -1:] - hits, burden[:, -1:] - burden
        return self._over_donors(hits, burden)[:-1]

    def _best_cut(self, others: Cuts, marker: int, positive: bool) -> tuple[float, Cut]:
        curve = self.curve(others, marker, positive) + self.worth[marker, int(positive)]
        curve -= SHADE_COST * self.shaded[marker, int(positive)]
        if self._is_positive(others):
            curve = curve + POSITIVE_WORTH
        elif positive:
            curve = curve + POSITIVE_WORTH * self.defining[marker]
        curve = np.where(self.allowed[marker, int(positive)], curve, -1)
        # Of equally good levels take the middle one, which lies in the gap between populations.
        best = np.flatnonzero(curve >= curve.max() - TIE)
        level = int(best[len(best) // 2])
        return float(curve[level]), Cut(marker, positive, level)

    def _gains(self, cuts: Cuts) -> np.ndarray:
        """What one more cut on each marker would add, roughly: all donors are pooled here."""
        rows = self._inside(cuts)
        weights = np.float32(np.stack([self.hits[rows], self.burden[rows]], axis=1) / self.constant)
        histograms = (self.problem.one_hot[rows].T @ weights).T.reshape(2, -1, BINS)
        hits, burden = histograms.cumsum(axis=2, dtype=float)
        below = hits / (burden + 1)
        above = (hits[:, -1:] - hits) / (burden[:, -1:] - burden + 1)
        if not self._is_positive(cuts):
            above[:, :-1] += POSITIVE_WORTH * self.defining
        curves = np.stack([below, above], axis=1)[..., :-1] + self.worth[..., None]
        best = np.where(self.allowed, curves, -1).max(axis=(1, 2))
        return np.asarray(best - below[0, -1] - self.gate_cost)

    def tuned(self, cuts: Cuts) -> Cuts:
        """Move one threshold at a time to its best place, until none gains."""
        score, before = -1.0, -2.0
        while score > before + TIE:
            before = score
            for cut in sorted(cuts):
                score, moved = self.best_cut(cuts - {cut}, cut.marker, cut.positive)
                cuts = cuts - {cut} | {moved}
        return cuts

    def extended(self, cuts: Cuts, markers: Iterable[int]) -> Cuts:
        """With the best new cut on one of these markers, if it pays for itself."""
        taken = {(cut.marker, cut.positive) for cut in cuts}
        sides = [(m, side) for m in markers for side in (True, False) if (m, side) not in taken]
        sides = [(m, side) for m, side in sides if self.allowed[m, int(side)].any()]
        if not sides or len(cuts) >= MOST_GATES:
            return cuts
        found = [self.best_cut(cuts, *side) for side in sides]
        _, cut = max(found, key=lambda option: option[0])
        return max(cuts, self.tuned(cuts | {cut}), key=self.merit)

    def settled(self, cuts: Cuts, markers: Iterable[int]) -> Cuts:
        """Add and remove cuts on these markers while that raises the merit."""
        while True:
            options = [self.tuned(cuts - {cut}) for cut in sorted(cuts)]
            best = max(self.extended(cuts, markers), *options, cuts, key=self.merit)
            if self.merit(best) <= self.merit(cuts) + TIE:
                return cuts
            cuts = best
