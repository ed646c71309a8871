"""Search for the markers and thresholds that isolate some targets, on binned values.

The search maximises the targets' summed merit (see `gate_score`), less a cost for each marker, with
at most `max_markers` markers between all targets. It grows a beam of marker sets, moving every
threshold again whenever a marker joins, and then exchanges markers of the best set until no
exchange helps. Last, gates that several targets can share are made one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from panelsmith.assays.facs.gate_score import MOST_GATES, TIE, Cut, Cuts, GateProblem, TargetScore
from panelsmith.progress import Progress, part, silent

WIDEST_BEAM = 10
BEAM_EFFORT = 60  # Beam width times markers times targets.
TRIED_MARKERS, TRIED_FIRST = 10, 40
FAIR_SCORE, SHARING_COSTS = 0.75, 0.01

Scheme = tuple[Cuts, ...]


def _markers(scheme: Scheme) -> tuple[int, ...]:
    return tuple(sorted({cut.marker for cuts in scheme for cut in cuts}))


class GateSearch:
    """`targets` score each target's cuts."""

    def __init__(self, problem: GateProblem) -> None:
        self.problem = problem
        self.targets = [TargetScore(problem, target) for target in range(len(problem.wanted))]

    def merit(self, scheme: Scheme) -> float:
        earned = sum(target.merit(cuts) for target, cuts in zip(self.targets, scheme, strict=True))
        return earned - float(self.problem.costs[list(_markers(scheme))].sum())

    def run(self, progress: Progress = silent) -> Scheme:
        """The best scheme with all donors pooled, and then with two more wishes where they apply.

        A target that sorts fairly well should do so in every donor; in one that does not, the worst
        donor is mostly noise. And a target without a usable tube should get one if any markers give
        it, so that a plan which fewer antibodies would have found is not lost.
        """
        best = self._grown([], part(progress, 0, 0.4))
        fair = [t.score(cuts) >= FAIR_SCORE for t, cuts in zip(self.targets, best, strict=True)]
        if self.problem.donors.any() and any(fair):
            self.targets = [TargetScore(self.problem, k, by_donor=f) for k, f in enumerate(fair)]
            best = self._grown([best], part(progress, 0.4, 0.7))
        if any(t.usability(cuts) < 1 for t, cuts in zip(self.targets, best, strict=True)):
            for target in self.targets:
                target.insists = True
            best = self._grown([best], part(progress, 0.7, 1))
        return best

    def _grown(self, known: list[Scheme], progress: Progress) -> Scheme:
        problem, count = self.problem, len(self.targets)
        depth = min(problem.max_markers, MOST_GATES * count, len(set(problem.antigens)))
        width = int(np.clip(BEAM_EFFORT // (depth * count), 2, WIDEST_BEAM))
        beam: list[Scheme] = [tuple(frozenset() for _ in self.targets)]
        best = max([*beam, *map(self._settled, known)], key=self.merit)
        for size in range(depth):
            grown: list[Scheme] = []
            for place, scheme in enumerate(beam):
                progress(0.7 * (size + place / len(beam)) / depth, f"Choosing marker {size + 1}")
                grown += self._successors(scheme, TRIED_MARKERS if size else TRIED_FIRST)
            beam = self._best(grown, width)
            best = max([best, *beam], key=self.merit)

        before = -np.inf
        while self.merit(best) > before + TIE:
            before = self.merit(best)
            for place, marker in enumerate(_markers(best)):
                progress(0.7 + 0.3 * place / depth, "Exchanging markers")
                if marker in _markers(best):
                    fewer = self._without(best, marker)
                    exchanged = self._best([fewer, *self._successors(fewer, TRIED_MARKERS)], 2)
                    best = max([best, *exchanged], key=self.merit)
        return best

    def _settled(self, scheme: Scheme) -> Scheme:
        markers = _markers(scheme)
        return tuple(t.settled(cuts, markers) for t, cuts in zip(self.targets, scheme, strict=True))

    def _without(self, scheme: Scheme, marker: int) -> Scheme:
        return tuple(
            target.tuned(frozenset(cut for cut in cuts if cut.marker != marker))
            for target, cuts in zip(self.targets, scheme, strict=True)
        )

    def _successors(self, scheme: Scheme, count: int) -> list[Scheme]:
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
            for marker in tried[:count]
        ]

    def _best(self, schemes: Iterable[Scheme], count: int) -> list[Scheme]:
        """The best schemes, each on a different set of antigens."""
        distinct: dict[frozenset[int], Scheme] = {}
        for scheme in sorted(schemes, key=self.merit, reverse=True):
            distinct.setdefault(frozenset(self.problem.antigens[list(_markers(scheme))]), scheme)
        return [self._settled(scheme) for scheme in list(distinct.values())[:count]]

    def as_tree(self, scheme: Scheme) -> list[list[Cut]]:
        """Each target's cuts in the order in which to draw them, the shared ones first."""
        left = dict(enumerate(scheme))
        floors = [
            t.merit(cuts) - SHARING_COSTS for t, cuts in zip(self.targets, scheme, strict=True)
        ]
        paths: list[list[Cut]] = [[] for _ in scheme]
        branches = [list(left)]
        while branches:
            members = branches.pop()
            if len(members) == 1:
                paths[members[0]] = self.targets[members[0]].in_order(
                    left[members[0]], paths[members[0]]
                )
                continue
            cut, sharing = self._most_shared(members, left, paths, floors)
            if len(sharing) < 2:
                branches += [[member] for member in members]
                continue
            for member, cuts in sharing.items():
                left[member] = cuts
                paths[member].append(cut)
            branches += filter(None, [list(sharing), [m for m in members if m not in sharing]])
        return paths

    def _most_shared(
        self,
        members: Sequence[int],
        cuts: dict[int, Cuts],
        paths: list[list[Cut]],
        floors: list[float],
    ) -> tuple[Cut, dict[int, Cuts]]:
        """The cut that most of these targets can take at little cost, and their cuts with it.

        A target that does not need the cut may take it too: a tree is easier to draw and to check.
        """
        drawn = {cut[:2] for cut in paths[members[0]]}
        own = sorted({cut for member in members for cut in cuts[member] if cut[:2] not in drawn})
        best: tuple[tuple[int, int, float], Cut, dict[int, Cuts]] = (0, 0, 0), Cut(0, True, 0), {}
        for marker, positive in dict.fromkeys(cut[:2] for cut in own):
            levels = [cut.level for cut in own if cut[:2] == (marker, positive)]
            for level in sorted({*levels, *np.linspace(levels[0], levels[-1], 5).astype(int)}):
                cut, sharing, needed, merit = Cut(marker, positive, int(level)), {}, 0, 0.0
                for member in members:
                    target = self.targets[member]
                    moved = frozenset(c for c in cuts[member] if c[:2] != cut[:2]) | {cut}
                    extra = len(moved) - len(cuts[member])
                    kept = target.merit(moved) + extra * target.gate_cost
                    if kept >= floors[member] and len(moved) <= MOST_GATES and target.suits(cut):
                        sharing[member], needed, merit = moved, needed + 1 - extra, merit + kept
                if needed and (rank := (len(sharing), needed, merit)) > best[0]:
                    best = rank, cut, sharing
        return best[1:]
