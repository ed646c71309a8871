"""What the search must respect besides its loss: markers, near-identical genes and the budget."""

from __future__ import annotations

import numpy as np

from panelsmith.genes.families import twin_groups
from panelsmith.selection.distances import LAST_RESORT
from panelsmith.selection.fill import Allowance
from panelsmith.selection.markers import markers_of
from panelsmith.selection.problem import Problem

ROOM_FOR_MARKERS = 1.5
"""Places for each type. In a smaller panel, genes that serve several types at once do better."""
PLACES_FOR_EACH_BEST, MOST_OF_THE_BEST = 1.5, 3
"""Beyond its first place, a type gets one of its strongest markers for each so many places."""
MOST_ESTABLISHED = 6
"""Among its strongest markers, one for each place beyond its first, it gets the established."""


def markers_asked(problem: Problem) -> int:
    """The number of clear markers that each wanted type is to get."""
    design, types = problem.design, len(problem.wanted)
    if design.markers_per_type is not None:
        return design.markers_per_type
    roomy = len(problem.base) + problem.type_genes >= ROOM_FOR_MARKERS * types
    return int(roomy or problem.by_eye or bool(design.targets))


class Rules:
    """Genes are positions in some columns. Each row of `needs` masks genes of which the panel still
    has to take `lacking`. Genes that share a number in `twins` are taken only as a last resort."""

    def __init__(
        self, problem: Problem, columns: np.ndarray, allowance: Allowance | None = None
    ) -> None:
        fixed = len(problem.fixed)
        everything = np.concatenate([problem.fixed, columns])
        needs, counts = _needs(problem, everything)
        self.needs, self.lacking = needs[:, fixed:], counts - needs[:, :fixed].sum(axis=1)
        self._turns = counts + np.repeat([0, counts.max(initial=0)], len(counts) // 2)
        twins = np.unique(twin_groups(problem.reference.genes)[everything], return_inverse=True)[1]
        self.twins, self._held = twins[fixed:], np.bincount(twins[:fixed], minlength=len(twins))
        self.allowance, self.markers_only = allowance, False

    def worth(self, genes: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """The gains as they count, or minus infinity for a gene that may not join now."""
        gains = self.allowance.worth(genes, gains) if self.allowance else gains
        repeats = self._held[self.twins[genes]] > 0
        if not self.markers_only:
            return np.where(repeats, np.minimum(gains, LAST_RESORT), gains)
        # Every type gets its first marker before any gets a second.
        serves = self.needs[:, genes] & ~repeats & (gains > -np.inf)
        waiting = serves.any(axis=1) & (self.lacking > 0)
        turn = np.where(waiting, self._turns - self.lacking, np.inf)
        wanted = serves[waiting & (turn == turn.min(initial=np.inf))].any(axis=0)
        return np.where(wanted, gains, -np.inf)

    def spend(self, gene: int) -> None:
        self.count(gene, 1)
        if self.allowance:
            self.allowance.spend(gene)

    def may_replace(self, leaving: int, genes: np.ndarray) -> np.ndarray:
        relied_on = self.needs[:, leaving] & (self.lacking >= 0)
        twins = self.twins[genes]
        may = self.needs[relied_on][:, genes].all(axis=0)
        may &= (self._held[twins] == 0) | (twins == self.twins[leaving])
        return may & self.allowance.may_replace(leaving, genes) if self.allowance else may

    def exchange(self, leaving: int, joining: int) -> None:
        self.count(leaving, -1)
        self.count(joining, 1)
        if self.allowance:
            self.allowance.exchange(leaving, joining)

    def count(self, gene: int, change: int) -> None:
        self.lacking = self.lacking - change * self.needs[:, gene]
        self._held[self.twins[gene]] += change


def _needs(problem: Problem, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On-off markers where there are enough, else bright ones too; and with room, the strongest."""
    asked = markers_asked(problem) if problem.design.method == "refined" else 0
    if not asked or not len(columns):
        return np.zeros((0, len(columns)), dtype=bool), np.zeros(0, dtype=int)
    markers = markers_of(problem, columns)
    enough = markers.on_off.sum(axis=1, keepdims=True) >= asked
    spare = (len(problem.base) + problem.type_genes) / len(problem.wanted) - asked
    best = min(int(max(spare, 0) / PLACES_FOR_EACH_BEST), MOST_OF_THE_BEST)
    further = int(np.clip(spare + 0.5, 0, MOST_ESTABLISHED))
    if problem.by_eye:
        best = further = max(int(spare), 1)
    strongest = np.zeros_like(markers.clear)
    for row, found in enumerate(markers.best(markers.clear)):
        strongest[row, found[:further]] = markers.established[found[:further]]
        strongest[row, found[:best]] = True
    clear = np.where(enough & (spare >= 1 or not problem.by_eye), markers.on_off, markers.clear)
    return np.vstack([clear, strongest]), np.append([asked] * len(clear), strongest.sum(axis=1))
