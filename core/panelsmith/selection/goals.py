"""Share one m and one budget among the goals: gene sets, types, a condition and states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from panelsmith.genes.families import twin_groups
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

TYPES_NEED, EACH_TYPE_NEEDS = 50, 3
"""Up to here, more genes for the types still raise their scores in another study."""
STATES_WITHOUT_LABELS = 0.7
LEAST_FOR_A_CONDITION = 0.2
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
    need = max(TYPES_NEED, EACH_TYPE_NEEDS * len(problem.wanted))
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


def solve(problem: Problem) -> Solution:
    """Choose the open slots. Each goal knows the genes of those before it."""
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
        genes = state_genes(
            reference, sound, panel.columns, panel.open, panel.modest, problem.preferred
        )
        panel.take(genes, "states")
    if panel.open:
        panel.take(METHODS[design.method](panel.for_types(0)).chosen, "types")

    goals, trade = panel.goals, TRADES.get(design.method.removesuffix("-ilp"), "")
    if design.method == "refined":
        others = {gene: goal for gene, goal in goals.items() if goal != "types"}
        movable = np.array([gene for gene in goals if gene not in others], dtype=np.intp)
        lifted, trade = lift(problem.given(list(others), len(movable)), movable)
        goals = dict.fromkeys(lifted.tolist(), "types") | others
    chosen = np.array(list(goals), dtype=np.intp)
    return replace(solution, chosen=chosen, notes=tuple(notes), goals=kept | goals, trade=trade)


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
