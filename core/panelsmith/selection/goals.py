"""Share one m and one budget among the goals: gene sets, types, a condition and states."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from panelsmith.selection.budget import dimmest_genes, too_bright
from panelsmith.selection.condition import condition_genes, responses_to
from panelsmith.selection.design import Method
from panelsmith.selection.problem import Problem, Solution
from panelsmith.selection.refined import orders_of, refined
from panelsmith.selection.sepsolve import sepsolve
from panelsmith.selection.sets import set_genes
from panelsmith.selection.states import state_genes
from panelsmith.selection.top_de import top_de

STATES_WITHOUT_LABELS = 0.7
LEAST_FOR_A_CONDITION = 0.2


def _sepsolve_ilp(problem: Problem) -> Solution:
    from panelsmith.selection.sepsolve_ilp import sepsolve_ilp  # Pyomo is slow to import.

    return sepsolve_ilp(problem)


METHODS: dict[Method, Callable[[Problem], Solution]] = {
    "refined": refined,
    "sepsolve": sepsolve,
    "sepsolve-ilp": _sepsolve_ilp,
    "top-de": top_de,
}


def state_places(problem: Problem) -> int:
    """How many of the m places go to variation within types, a condition included."""
    design, reference, share = problem.design, problem.reference, problem.design.states
    if share is None and reference.is_clustered and reference.transform.is_rna:
        for_clusters = design.method != "refined" or design.targets or problem.by_eye
        share = None if for_clusters else STATES_WITHOUT_LABELS
    return max(_least_for_condition(problem), round((share or 0) * design.m))


def _least_for_condition(problem: Problem) -> int:
    design = problem.design
    return max(1, round(LEAST_FOR_A_CONDITION * design.m)) if design.condition else 0


def solve(problem: Problem) -> Solution:
    """Choose the open slots. Past a load budget, the brightest genes go and others are chosen."""
    kept = kept_goals(problem)
    shares_budget = state_places(problem) or problem.design.gene_sets
    solution = _serve_goals(replace(problem, budget=None) if shares_budget else problem, kept)
    if not problem.budget or _fits(problem, solution.chosen):
        return solution
    reserve = dimmest_genes(problem, problem.by_name(np.flatnonzero(problem.allowed)))
    best = np.array([*orders_of(problem).best_markers.values(), *problem.budget.spared], np.intp)
    names, load = problem.reference.genes.names, problem.budget.load
    allowed = problem.allowed.copy()
    while not _fits(problem, solution.chosen):
        allowed &= ~too_bright(problem, solution.chosen, reserve, best)
        staying = solution.chosen[allowed[solution.chosen]]
        rest = replace(problem, allowed=allowed, kept=problem.kept | {*names[staying]})
        rest = rest.given(staying, problem.slots - len(staying))
        affordable = np.asarray((load <= rest.room[:, None]).all(axis=0))
        affordable[reserve] = True
        rest = replace(rest, allowed=rest.allowed & affordable, budget=None)
        refill = _serve_goals(
            rest, kept | {gene: solution.goals[gene] for gene in staying.tolist()}
        )
        solution = replace(solution, chosen=np.append(staying, refill.chosen), goals=refill.goals)
    return solution


def _fits(problem: Problem, chosen: np.ndarray) -> bool:
    assert problem.budget is not None
    return bool((problem.budget.load[:, chosen].sum(axis=1) <= problem.room + 1e-9).all())


def kept_goals(problem: Problem, among: np.ndarray | None = None) -> dict[int, str]:
    """For genes from an earlier panel, the goals that the design would give them afresh.

    They are those that the design keeps, or else the columns of a saved panel. Its goals are shared
    out `among` its own genes, so that nothing is chosen again.
    """
    is_kept = problem.reference.genes.names[problem.required].isin(problem.kept)
    required = problem.required[~is_kept]
    genes = problem.required[is_kept] if among is None else np.setdiff1d(among, required)
    if not len(genes):
        return {}
    allowed = problem.allowed.copy() if among is None else np.zeros_like(problem.allowed)
    allowed[genes] = True
    slots = min(problem.slots + int(is_kept.sum()), int(allowed.sum()))
    anew = replace(
        problem, required=required, allowed=allowed, slots=slots, kept=frozenset(), budget=None
    )
    if state_places(problem):
        return dict.fromkeys(genes.tolist(), "kept") | {
            gene: goal for gene, goal in _serve_goals(anew, {}).goals.items() if gene in genes
        }
    of_sets = set(set_genes(anew))
    return {gene: "sets" if gene in of_sets else "types" for gene in genes.tolist()}


def for_types(problem: Problem, held_for_states: int = 0) -> Problem:
    """The problem of the types alone, once the sets and the states have their places."""
    of_sets = list(set_genes(problem))
    slots = problem.slots - len(of_sets)
    return problem.given(
        of_sets, slots - np.clip(state_places(problem) - held_for_states, 0, slots)
    )


def _serve_goals(problem: Problem, kept: dict[int, str]) -> Solution:
    """Each goal knows the genes of those before it. What one cannot fill goes to the types."""
    design, held = problem.design, list(kept.values())
    of_types = for_types(problem, sum(map(held.count, ("states", "condition", "kept"))))
    goals = dict.fromkeys(of_types.required[len(problem.required) :].tolist(), "sets")
    solution = METHODS[design.method](of_types)
    notes = list(solution.notes)

    def take(genes: Iterable[int], goal: str) -> Problem:
        goals.update(dict.fromkeys(map(int, genes), goal))
        return problem.given(list(goals), problem.slots - len(goals))

    rest = take(solution.chosen, "types")
    if design.condition:
        responses = responses_to(problem.reference, design.condition)
        places = max(state_places(problem) // 2, _least_for_condition(problem))
        places = int(np.clip(places - held.count("condition"), 0, rest.slots))
        rest = take(condition_genes(responses, replace(rest, slots=places)), "condition")
        if places and "condition" not in goals.values():
            notes.append(f"No usable gene clearly shows '{design.condition}' within a type.")
        elif not responses.across_donors:
            notes.append(
                f"'{design.condition}' could not be judged across donors in every type, so some "
                "of its genes may only reflect one sample."
            )
    if rest.slots and design.states != 0:
        problem.progress(0.7, "Choosing genes for states")
        rest = take(state_genes(rest), "states")
    if rest.slots:
        take(METHODS[design.method](rest).chosen, "types")
    chosen = np.array(list(goals), dtype=np.intp)
    return replace(solution, chosen=chosen, notes=tuple(notes), goals=kept | goals)
