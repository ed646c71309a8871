"""Share one m and one budget among the goals: gene sets, types, a condition and states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from panelsmith.genes.families import twin_groups
from panelsmith.reference.reference import Reference
from panelsmith.selection.condition import condition_genes, responses_to
from panelsmith.selection.design import Budget, Method
from panelsmith.selection.exchange import lift, take_preferred
from panelsmith.selection.fill import Allowance, dimmest_genes
from panelsmith.selection.problem import Problem, Solution
from panelsmith.selection.refined import refined
from panelsmith.selection.sepsolve import sepsolve
from panelsmith.selection.sets import set_genes
from panelsmith.selection.states import state_genes
from panelsmith.selection.top_de import top_de

TYPES_NEED, EACH_TYPE_NEEDS, AT_MOST_FOR_EACH = 50, 2, 6
"""Up to here, more genes for the types still raise their scores in another study."""
STATES_WITHOUT_LABELS = 0.7
LEAST_FOR_A_CONDITION = 0.2
WIDESPREAD = 0.5
"""In places that are merely spare, what a gene counts that would light up most cells."""
REMEMBERED = 12
MOST_SHARES = 5
"""Under a budget, a gene for another goal takes at most this many even shares of what is left."""


def _sepsolve_ilp(problem: Problem) -> Solution:
    from panelsmith.selection.sepsolve_ilp import sepsolve_ilp  # Pyomo is slow to import.

    return sepsolve_ilp(problem)


METHODS: dict[Method, Callable[[Problem], Solution]] = {
    "refined": refined,
    "sepsolve": sepsolve,
    "sepsolve-ilp": _sepsolve_ilp,
    "top-de": top_de,
}
TRADES = {
    "top-de": "The top markers of each type take no account of c.",
    "sepsolve": "Under SepSolve, c is a target inside its program, not the separation shown.",
}


def state_places(problem: Problem) -> int:
    """How many of the m places go to variation within types, a condition included."""
    design, reference = problem.design, problem.reference
    least = max(1, round(LEAST_FOR_A_CONDITION * design.m)) if design.condition else 0
    if design.states is not None:
        return max(least, round(design.states * design.m))
    if design.method != "refined" or not reference.transform.is_rna or problem.by_eye:
        return least
    if reference.is_clustered and not design.targets:
        return max(least, int(STATES_WITHOUT_LABELS * design.m))
    spoken_for = len(design.gene_sets) * design.per_set + len(design.require)
    types = len(problem.wanted)
    need = np.clip(AT_MOST_FOR_EACH * types, TYPES_NEED, TYPES_NEED + EACH_TYPE_NEEDS * types)
    need = max(int(need), 2 * (design.markers_per_type or 0) * types)
    return max(least, design.m - spoken_for - need)


def goals_today(problem: Problem, genes: Sequence[int]) -> dict[int, str]:
    """For genes from an earlier panel, the goals that the design would give them afresh."""
    if not state_places(problem) and not problem.design.gene_sets:
        return dict.fromkeys(genes, "types")
    kept = problem.reference.genes.names[problem.required].isin(problem.kept)
    allowed = problem.allowed.copy()
    allowed[problem.required[kept]] = True
    anew = replace(problem, required=problem.required[~kept], allowed=allowed, kept=frozenset())
    goals = solve(replace(anew, slots=problem.slots + int(kept.sum()))).goals
    return {gene: goals.get(gene, "kept") for gene in genes}


_RECENT: WeakKeyDictionary[Reference, list[tuple[tuple, Solution]]] = WeakKeyDictionary()


def solve(problem: Problem) -> Solution:
    """Choose the open slots. The default method reads c last, so moving c repeats no search."""
    design = problem.design
    if design.method != "refined":
        return replace(_serve_goals(problem), trade=TRADES[design.method.removesuffix("-ilp")])
    arrays = problem.fixed, problem.allowed, problem.weights
    limits = problem.slots, problem.efficiency, problem.budget and problem.budget.max_load
    key = replace(design, c=1), limits, [array.tobytes() for array in arrays]
    recent = _RECENT.get(problem.reference, [])
    solution = next((known for asked, known in recent if asked == key), None)
    if solution is None:
        solution = _serve_goals(problem)
        _RECENT[problem.reference] = [*recent[-REMEMBERED:], (key, solution)]
    problem.progress(0.9, "Checking the separation")
    movable = np.array([solution.goals[gene] == "types" for gene in solution.chosen], dtype=bool)
    others = solution.chosen[~movable]
    lifted, trade = lift(problem.given(others, movable.sum()), solution.chosen[movable])
    goals = {**solution.goals, **dict.fromkeys(lifted.tolist(), "types")}
    return replace(solution, chosen=np.append(lifted, others), goals=goals, trade=trade)


def _serve_goals(problem: Problem) -> Solution:
    """Each goal knows the genes of those before it."""
    design, panel = problem.design, _Spending(problem)
    staying = problem.required[problem.reference.genes.names[problem.required].isin(problem.kept)]
    kept = goals_today(problem, staying.tolist()) if len(staying) else {}
    held = list(kept.values())
    panel.take(set_genes(problem, panel.fits), "sets")

    places = state_places(problem)
    for_states = int(
        np.clip(places - sum(map(held.count, ("states", "condition", "kept"))), 0, panel.open)
    )
    for_types = panel.for_types(for_states)
    solution = METHODS[design.method](for_types)
    panel.take(take_preferred(for_types, solution.chosen), "types")

    reference, notes = problem.reference, list(solution.notes)
    sound = problem.by_name(np.flatnonzero(problem.sound))
    if design.condition:
        responses = responses_to(reference, design.condition)
        share = max(places // 2, min(places, max(1, round(LEAST_FOR_A_CONDITION * design.m))))
        count = int(np.clip(share - held.count("condition"), 0, panel.open))
        panel.take(
            condition_genes(responses, sound, panel.columns, count, panel.modest), "condition"
        )
        if count and "condition" not in panel.goals.values():
            notes.append(f"No usable gene clearly shows '{design.condition}' within a type.")
        elif not responses.across_donors:
            notes.append(
                f"'{design.condition}' could not be judged across donors in every type, so some "
                "of its genes may only reflect one sample."
            )
    if panel.open and design.states != 0:
        problem.progress(0.7, "Choosing genes for states")
        asked = design.states is not None or reference.is_clustered
        genes = state_genes(
            reference,
            sound,
            panel.columns,
            panel.open,
            panel.modest,
            problem.preferred,
            1 if asked else WIDESPREAD,
        )
        panel.take(genes, "states")
    if panel.open:
        panel.take(METHODS[design.method](panel.for_types(0)).chosen, "types")

    chosen = np.array(list(panel.goals), dtype=np.intp)
    return replace(solution, chosen=chosen, notes=tuple(notes), goals=kept | panel.goals)


class _Spending:
    """The `goals` of the genes so far. A budget reserves a dim gene for each open slot."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.allowance = problem, None
        self.goals: dict[int, str] = {}
        if problem.budget and (state_places(problem) or problem.design.gene_sets):
            reserve = dimmest_genes(problem, problem.by_name(np.flatnonzero(problem.allowed)))
            self.allowance = Allowance(problem.budget.load, problem.room, reserve, 0)

    @property
    def open(self) -> int:
        return self.problem.slots - len(self.goals)

    @property
    def columns(self) -> np.ndarray:
        return np.array([*self.problem.fixed, *self.goals], dtype=np.intp)

    def take(self, genes: Iterable[int], goal: str) -> None:
        for gene in map(int, genes):
            self.goals[gene] = goal
            if self.allowance:
                self.allowance.spend(gene)

    def fits(self, columns: np.ndarray) -> np.ndarray:
        return self.allowance.fits(columns) if self.allowance else np.ones(len(columns), dtype=bool)

    def modest(self, columns: np.ndarray) -> np.ndarray:
        """Which genes fit, leave load for those to come, and have no twin in the panel."""
        genes = self.problem.reference.genes
        may = self.fits(columns) & ~np.isin(
            twin_groups(genes)[columns], twin_groups(genes)[self.columns]
        )
        if budget := self.problem.budget:
            room = budget.max_load - budget.load[:, self.columns].sum(axis=1, keepdims=True)
            may &= (budget.load[:, columns] <= room * MOST_SHARES / max(self.open, 1)).all(axis=0)
        return may

    def for_types(self, left_open: int) -> Problem:
        """The problem of the types alone, which leaves some slots and their part of the load."""
        problem, slots = self.problem, self.open - left_open
        if not (left_open and self.allowance and problem.budget):
            return problem.given(list(self.goals), slots)
        reserve, load = self.allowance.reserve, problem.budget.load
        spare = problem.budget.max_load - load[:, [*self.columns, *reserve]].sum(axis=1).max()
        budget = Budget(load, problem.budget.max_load - spare * left_open / self.open / 2)
        return replace(problem.given([*self.goals, *reserve[:left_open]], slots), budget=budget)
