"""Score and improve one target's gates, on binned values.

The gates keep the cells that pass all of them, and are scored by

    F = 1 / (a / purity + (1 - a) / recovery) = hits / (a * kept + (1 - a) * wanted),

which is F1 at a = 0.5. Scored by donor, half of that gives way to a mean in which the worst donors
count most: that of 2a(1 - purity) and 2(1 - a)(1 - recovery), each to the eighth power.
The objective adds bonuses, such as that for a positive gate, and takes off a cost for each gate.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from panelsmith.assays.facs.channels import BINS
from panelsmith.assays.facs.gates import MIN_RECOVERY, purity_needed

MAX_GATES = 8  # Four plots, which leaves a sorter room for scatter, singlets and viability.
# A gate must add a little F, and more than the few cells that chance would give it.
GATE_COST, CHANCE_CELLS, HIGHEST_GATE_COST = 0.002, 1.5, 0.1
POSITIVE_BONUS = 0.2  # Negative gates alone also collect debris and unknown types.
USABLE_BONUS = 0.6  # For a usable tube, in the last round of a search that found none.
HALF_WEIGHT_CELLS = 50  # A donor with this many cells of the target counts half.
GRADED_COST = 0.01  # Plain + and - gates are easier to set on controls.
WORST_SHARE = 0.5  # Of the score, from the worst donors.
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
    `allowed` and `graded`, which marks the cuts called low or high, are markers by sides (below,
    above) by levels. `bonus` is added to F for a cut on a marker and side, and `defining` marks the
    levels of a marker above which the target counts as positive.
    """

    bins: np.ndarray
    weights: np.ndarray
    donors: np.ndarray
    wanted: np.ndarray
    antigens: np.ndarray
    costs: np.ndarray
    allowed: np.ndarray
    graded: np.ndarray
    defining: np.ndarray
    bonus: np.ndarray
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
    """One target's score and objective, cached because a search often meets the same cuts.

    `hits` and `kept` are what each cell that passes adds to the numerator and denominator of F.
    """

    def __init__(self, problem: GateProblem, target: int, *, by_donor: bool = False) -> None:
        self.problem, self.bins, self.requires_usable = problem, problem.bins, False
        self.wanted = wanted = problem.wanted[target]
        self.defining, self.bonus = problem.defining[target], problem.bonus[target]
        self.allowed, self.graded = problem.allowed[target], problem.graded[target]
        self.hits, self.kept = problem.weights * wanted, problem.weights * problem.purity_weight
        self.donors = problem.donors * by_donor
        self.count, self.slots = self.donors.max() + 1, self.donors * BINS
        totals = np.bincount(self.donors, self.hits, self.count)
        cells = np.bincount(self.donors[wanted], minlength=self.count)
        self.totals = np.where(totals > 0, totals, 1)[:, None]
        self.constant = (1 - problem.purity_weight) * totals.sum()
        self.donor_weights = cells / (cells + HALF_WEIGHT_CELLS)
        self.donor_weights /= self.donor_weights.sum()
        self.gate_cost = min(GATE_COST + CHANCE_CELLS / wanted.sum(), HIGHEST_GATE_COST)
        self.score, self.usability = cache(self._score), cache(self._usability)
        self.best_cut, self.gains = cache(self._best_cut), cache(self._gains)

    def _inside(self, cuts: Cuts) -> np.ndarray:
        inside = np.ones(self.bins.shape[1], dtype=bool)
        for marker, positive, level in cuts:
            inside &= self.bins[marker] > level if positive else self.bins[marker] <= level
        return np.flatnonzero(inside)

    def _over_donors(self, hits: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The score, from donors by levels."""
        pooled = hits.sum(axis=0) / (kept.sum(axis=0) + self.constant)
        if self.count == 1:
            return np.asarray(pooled)
        weight = self.problem.purity_weight
        impurity = weight * (1 - weight * hits / np.maximum(kept, TIE * self.constant))
        loss = (1 - weight) * (1 - hits / self.totals)
        powers = np.square(np.square(np.square([impurity, loss]))).mean(axis=0)
        worst = 1 - 2 * (self.donor_weights @ powers) ** (1 / 8)
        return np.asarray(pooled + WORST_SHARE * (worst - pooled))

    def _is_positive(self, cuts: Iterable[Cut]) -> bool:
        return any(cut.positive and self.defining[cut.marker, cut.level] for cut in cuts)

    def _score(self, cuts: Cuts) -> float:
        rows = self._inside(cuts)
        donors = self.donors[rows]
        hits, kept = (np.bincount(donors, w[rows], self.count) for w in (self.hits, self.kept))
        return float(self._over_donors(hits[:, None], kept[:, None])[0])

    def _usability(self, cuts: Cuts) -> float:
        """Half if the tube is usable, and 1 if by more than the sampling error of test cells."""
        rows, weights = self._inside(cuts), self.problem.weights
        hits = self.hits[rows].sum()
        shares = np.array([hits / (weights[rows].sum() or 1), hits / self.hits.sum()])
        needed = np.array([purity_needed(self.hits.sum() / weights.sum()), MIN_RECOVERY])
        cells = np.array([len(rows), self.wanted.sum()]) / 3 + 1
        margin = 1.5 * np.sqrt(needed * (1 - needed) / cells)
        safe = np.minimum(needed + margin, (1 + needed) / 2)
        return (float((shares >= needed).all()) + float((shares >= safe).all())) / 2

    def objective(self, cuts: Cuts) -> float:
        bonus = sum(self.bonus[cut.marker, int(cut.positive)] - self.gate_cost for cut in cuts)
        bonus -= GRADED_COST * sum(self.graded[m, int(up), level] for m, up, level in cuts)
        usable = USABLE_BONUS * self.usability(cuts) if self.requires_usable else 0
        return float(self.score(cuts) + POSITIVE_BONUS * self._is_positive(cuts) + bonus + usable)

    def curve(self, others: Cuts, marker: int, positive: bool) -> np.ndarray:
        """The score with one more cut, at each level."""
        rows = self._inside(others)
        slots = self.slots[rows] + self.bins[marker, rows]
        hits, kept = (
            np.bincount(slots, w[rows], self.count * BINS).reshape(-1, BINS).cumsum(axis=1)
            for w in (self.hits, self.kept)
        )
        if positive:
            hits, kept = hits[:, -1:] - hits, kept[:, -1:] - kept
        return self._over_donors(hits, kept)[:-1]

    def _best_cut(self, others: Cuts, marker: int, positive: bool) -> tuple[float, Cut]:
        curve = self.curve(others, marker, positive) + self.bonus[marker, int(positive)]
        curve -= GRADED_COST * self.graded[marker, int(positive)]
        if self._is_positive(others):
            curve = curve + POSITIVE_BONUS
        elif positive:
            curve = curve + POSITIVE_BONUS * self.defining[marker]
        curve = np.where(self.allowed[marker, int(positive)], curve, -1)
        # Of equally good levels take the middle one, which lies in the gap between populations.
        best = np.flatnonzero(curve >= curve.max() - TIE)
        level = int(best[len(best) // 2])
        return float(curve[level]), Cut(marker, positive, level)

    def _gains(self, cuts: Cuts) -> np.ndarray:
        """What one more cut on each marker would add, roughly: all donors are pooled here."""
        rows = self._inside(cuts)
        weights = np.float32(np.stack([self.hits[rows], self.kept[rows]], axis=1) / self.constant)
        histograms = (self.problem.one_hot[rows].T @ weights).T.reshape(2, -1, BINS)
        hits, kept = histograms.cumsum(axis=2, dtype=float)
        below = hits / (kept + 1)
        above = (hits[:, -1:] - hits) / (kept[:, -1:] - kept + 1)
        if not self._is_positive(cuts):
            above[:, :-1] += POSITIVE_BONUS * self.defining
        curves = np.stack([below, above], axis=1)[..., :-1] + self.bonus[..., None]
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
        if not sides or len(cuts) >= MAX_GATES:
            return cuts
        found = [self.best_cut(cuts, *side) for side in sides]
        _, cut = max(found, key=lambda option: option[0])
        return max(cuts, self.tuned(cuts | {cut}), key=self.objective)

    def refined(self, cuts: Cuts, markers: Iterable[int]) -> Cuts:
        """Add and remove cuts on these markers while that raises the objective."""
        while True:
            options = [self.tuned(cuts - {cut}) for cut in sorted(cuts)]
            best = max(self.extended(cuts, markers), *options, cuts, key=self.objective)
            if self.objective(best) <= self.objective(cuts) + TIE:
                return cuts
            cuts = best
