"""Search for the markers and thresholds that isolate some targets, on binned values.

The search maximises the targets' summed objective (see `gate_score`), less a cost for each marker,
with at most `max_markers` markers between all targets. It grows a beam of marker sets, moving every
threshold again whenever a marker joins, and then exchanges markers of the best set until no
exchange helps. Last, targets that begin with the same gates get the same thresholds.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from panelsmith.assays.facs.gate_score import MAX_GATES, TIE, Cut, Cuts, GateProblem, TargetScore
from panelsmith.progress import Progress, part, silent

WIDEST_BEAM = 10
BEAM_EFFORT = 60  # Beam width times markers times targets.
TRIED_MARKERS, TRIED_FIRST = 20, 40
FAIR_SCORE = 0.75
SHARING_COST = 0.01

Scheme = tuple[Cuts, ...]
"""The cuts of each target."""


def _markers(scheme: Scheme) -> tuple[int, ...]:
    return tuple(sorted({cut.marker for cuts in scheme for cut in cuts}))


class GateSearch:
    """`targets` score each target's cuts."""

    def __init__(self, problem: GateProblem) -> None:
        self.problem = problem
        self.targets = [TargetScore(problem, target) for target in range(len(problem.wanted))]

    def objective(self, scheme: Scheme) -> float:
        earned = sum(map(TargetScore.objective, self.targets, scheme))
        return earned - float(self.problem.costs[list(_markers(scheme))].sum())

    def run(self, progress: Progress = silent, start: Scheme | None = None) -> Scheme:
        """The best scheme with all donors pooled, and then refined in two ways.

        A target that sorts fairly well should do so in every donor; in one that does not, the worst
        donor is mostly noise. And a target without a usable tube should get one if any markers give
        it. A `start` takes the place of the beam.
        """
        best = self._exchanged(self._grown(part(progress, 0, 0.6)) if start is None else start)
        progress(0.8, "Checking the donors and the tubes")
        fair = [t.score(cuts) >= FAIR_SCORE for t, cuts in zip(self.targets, best, strict=True)]
        if self.problem.donors.any() and any(fair):
            self.targets = [TargetScore(self.problem, k, by_donor=f) for k, f in enumerate(fair)]
            best = self._exchanged(best)
        if any(t.usability(cuts) < 1 for t, cuts in zip(self.targets, best, strict=True)):
            for target in self.targets:
                target.requires_usable = True
            best = self._exchanged(best, spared=np.nonzero(self.problem.bonus > 0)[1].tolist())
        return best

    def _grown(self, progress: Progress) -> Scheme:
        problem, count = self.problem, len(self.targets)
        depth = min(problem.max_markers, MAX_GATES * count, len(set(problem.antigens)))
        width = int(np.clip(BEAM_EFFORT // (depth * count), 2, WIDEST_BEAM))
        beam: list[Scheme] = [tuple(frozenset() for _ in self.targets)]
        best = beam[0]
        for size in range(depth):
            grown: list[Scheme] = []
            for place, scheme in enumerate(beam):
                progress((size + place / len(beam)) / depth, f"Choosing marker {size + 1}")
                grown += self._successors(scheme, TRIED_MARKERS if size else TRIED_FIRST)
            beam = self._best(grown, width)
            best = max([best, *beam], key=self.objective)
        return best

    def _exchanged(self, best: Scheme, spared: Sequence[int] = ()) -> Scheme:
        """Drop, replace or add one marker at a time, while that helps."""
        best, before = self._refined(best), -np.inf
        while self.objective(best) > before + TIE:
            before = self.objective(best)
            for marker in [*(m for m in _markers(best) if m not in spared), -1]:
                if len(_markers(fewer := self._without(best, marker))) < self.problem.max_markers:
                    exchanged = self._best([fewer, *self._successors(fewer, TRIED_MARKERS)], 2)
                    best = max([best, *exchanged], key=self.objective)
        return best

    def _refined(self, scheme: Scheme) -> Scheme:
        markers = _markers(scheme)
        return tuple(t.refined(cuts, markers) for t, cuts in zip(self.targets, scheme, strict=True))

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
        for scheme in sorted(schemes, key=self.objective, reverse=True):
            distinct.setdefault(frozenset(self.problem.antigens[list(_markers(scheme))]), scheme)
        return [self._refined(scheme) for scheme in list(distinct.values())[:count]]

    def share_thresholds(self, paths: Sequence[Sequence[Cut]]) -> list[list[Cut]]:
        """Targets whose next gate has the same marker and side take one threshold, and so one plot,
        where that costs each of them little."""
        shared = [list(path) for path in paths]
        floors = [
            target.score(frozenset(path)) - SHARING_COST
            for target, path in zip(self.targets, paths, strict=True)
        ]

        def score(k: int, depth: int, cut: Cut) -> float:
            cuts = frozenset([*shared[k][:depth], cut, *shared[k][depth + 1 :]])
            return self.targets[k].score(cuts)

        for depth in range(MAX_GATES):
            branches = defaultdict(list)
            for k, path in enumerate(shared):
                if len(path) > depth:
                    branches[*path[:depth], path[depth][:2]].append(k)
            for members in branches.values():
                while members:
                    own = sorted(shared[k][depth] for k in members)
                    offers = []
                    for level in range(own[0].level, own[-1].level + 1):
                        cut = own[0]._replace(level=level)
                        spare = {k: score(k, depth, cut) - floors[k] for k in members}
                        takers = [k for k in members if spare[k] >= 0]
                        offers.append((len(takers), sum(spare[k] for k in takers), cut, takers))
                    *_, cut, takers = max(offers)
                    for k in takers:
                        shared[k][depth] = cut
                    members = [k for k in members if k not in takers]
        return shared
