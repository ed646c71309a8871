"""SepSolve's integer program, as a Pyomo model."""

from __future__ import annotations

import time
from threading import Lock
from typing import Any

import highspy
import numpy as np
import pyomo.environ as pyo
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler

from panelsmith.progress import Cancelled
from panelsmith.selection.problem import Problem, Solution
from panelsmith.selection.sepsolve import TIE_NOTE, Program, relax, round_off, write_program

MOST_COEFFICIENTS = 120_000
SHORTEST_LIST = 100
TIE_GAP = 0.1  # Every panel in a tie is optimal, so a roughly widest margin will do.

# Pyomo is not safe in two threads. Only building needs the lock: separate Highs objects are safe.
_building = Lock()


def integer_model(
    program: Program, genes: np.ndarray, pairs: np.ndarray, target: float
) -> pyo.ConcreteModel:
    """The program on some genes and pairs, with alpha binary.

    At `program.target` this is the paper's model. A higher target breaks a tie at zero: beta may
    then only cover the difference, so that every pair still meets the paper's target.
    """
    coefficient = program.coefficients(pairs, genes).tolist()
    half_total = (program.total_variance[program.pairs[pairs]] / 2).tolist()
    weight, load = program.weights[pairs].tolist(), program.load[:, genes].tolist()

    model = pyo.ConcreteModel()
    model.genes = pyo.RangeSet(0, len(genes) - 1)
    model.pairs = pyo.RangeSet(0, len(pairs) - 1)
    model.alpha = pyo.Var(
        model.genes, domain=pyo.Binary, bounds=lambda _, g: (int(genes[g] < program.fixed), 1)
    )
    model.beta = pyo.Var(model.pairs, bounds=(0, target - program.target or None))

    def over_panel(values: list[float]) -> Any:
        return pyo.quicksum(values[g] * model.alpha[g] for g in model.genes)

    def separated(_: Any, p: int, k: int) -> Any:
        slack = model.beta[p] * half_total[p][k]
        return over_panel(coefficient[p][k]) + slack >= target * half_total[p][k]

    model.shortfall = pyo.Objective(expr=sum(weight[p] * model.beta[p] for p in model.pairs))
    model.separated = pyo.Constraint(model.pairs, (0, 1), rule=separated)
    model.size = pyo.Constraint(expr=pyo.quicksum(model.alpha.values()) == program.size)
    model.uncrowded = pyo.Constraint(
        [k for k, row in enumerate(load) if any(row)],
        rule=lambda _, k: over_panel(load[k]) <= program.max_load,
    )
    return model


def sepsolve_ilp(problem: Problem) -> Solution:
    """The best panel of whole genes that the time limit allows, starting from the rounded LP."""
    deadline = time.monotonic() + problem.design.time_limit
    program = write_program(problem)
    relaxation = relax(problem, program, deadline)
    rounded = program.indicator(
        np.flatnonzero(np.isin(program.columns, round_off(problem, program, relaxation)))
    )
    room = max(MOST_COEFFICIENTS // (2 * len(relaxation.pairs)), 2 * program.size, SHORTEST_LIST)
    genes = np.sort(np.lexsort((-relaxation.gain.round(7), -rounded))[:room])
    searched_all = len(genes) == len(program.columns)

    search = _Search(problem, program, genes, relaxation.pairs, deadline)
    alpha, bound = rounded, 0.0
    if program.objective(rounded) > 0:
        alpha, bound = search.improve(rounded, program.target)
        if program.objective(alpha) == 0 and relaxation.target > program.target:
            alpha, _ = search.improve(alpha, relaxation.target)
    objective = program.objective(alpha)
    gap = max(0.0, 1 - max(bound, relaxation.objective) / objective) if objective else 0.0

    scope = "all" if searched_all else f"a shortlist of {len(genes):,} of the"
    note = f"Searched {scope} {len(program.columns):,} candidate genes; gap {gap:.2%}."
    note += search.stopped
    if not searched_all and objective:
        note += f" Over all of them the gap is at most {1 - relaxation.objective / objective:.2%}."
    chosen = program.columns[program.fixed :][alpha[program.fixed :] > 0]
    notes = (note,) if objective else (note, TIE_NOTE)
    return Solution(chosen, objective, notes, gap=gap, searched_all=searched_all)


class _Search:
    """Branch and bound on a list of genes, adding each pair that a solution leaves short."""

    def __init__(
        self,
        problem: Problem,
        program: Program,
        genes: np.ndarray,
        pairs: np.ndarray,
        deadline: float,
    ) -> None:
        self.problem, self.program, self.deadline = problem, program, deadline
        self.genes, self.pairs = genes, pairs
        self.stopped = ""  # A sentence that says why, if the search ended early.

    def improve(self, best: np.ndarray, target: float) -> tuple[np.ndarray, float]:
        """The best alpha found, no worse than `best`, and a lower bound on the optimum."""
        program, bound = self.program, 0.0

        def shortfall(alpha: np.ndarray) -> float:
            if target > program.target and program.objective(alpha) > 0:
                return np.inf
            return float(program.weights @ np.maximum(target - program.margins(alpha), 0))

        while not self.stopped:
            alpha, proven = self._solve(best, target)
            best, bound = min(best, alpha, key=shortfall), max(bound, proven)
            missed = np.setdiff1d(np.flatnonzero(program.margins(alpha) < target), self.pairs)
            if not len(missed):
                break
            self.pairs = np.append(self.pairs, missed)
        return best, bound

    def _solve(self, start: np.ndarray, target: float) -> tuple[np.ndarray, float]:
        with _building:
            model = integer_model(self.program, self.genes, self.pairs, target)
            form = LinearStandardFormCompiler().write(model)
        place = {id(variable): index for index, variable in enumerate(form.columns)}
        alphas = np.array([place[id(model.alpha[g])] for g in model.genes], dtype=np.int32)
        # Betas are tiny, and HiGHS's tolerances are absolute.
        scale = self.program.total_variance.mean() / 2
        highs = _load(form, alphas, scale)
        highs.setSolution(len(alphas), alphas, start[self.genes])
        highs.setOptionValue("time_limit", max(self.deadline - time.monotonic(), 1e-3))
        highs.setOptionValue("mip_rel_gap", TIE_GAP if target > self.program.target else 1e-6)
        self._run(highs)

        if (status := highs.getModelStatus()) == highspy.HighsModelStatus.kTimeLimit:
            limit = self.problem.design.time_limit
            self.stopped = f" The time limit of {limit:g} s stopped the search."
        elif status != highspy.HighsModelStatus.kOptimal:
            self.stopped = f" The solver ended early ({highs.modelStatusToString(status)})."
            return start, 0.0
        solution = highs.getSolution()
        if not solution.value_valid:
            return start, 0.0
        chosen = self.genes[np.array(solution.col_value)[alphas] > 0.5]
        return self.program.indicator(chosen), highs.getInfo().mip_dual_bound / scale

    def _run(self, highs: Any) -> None:
        def report(event: Any) -> None:
            left = (self.deadline - time.monotonic()) / self.problem.design.time_limit
            try:
                self.problem.progress(1 - left, "Searching for the best panel of whole genes")
            except Cancelled:
                event.interrupt()

        highs.cbMipInterrupt.subscribe(report)
        highs.run()
        if highs.getModelStatus() == highspy.HighsModelStatus.kInterrupt:
            raise Cancelled


def _load(form: Any, integers: np.ndarray, scale: float) -> Any:
    """Hand Pyomo's standard form (min c'x, Ax <= b) to a solver object of our own."""
    highs: Any = highspy.Highs()
    highs.silent()
    lower, upper = np.array([variable.bounds for variable in form.columns], dtype=float).T
    count, rows = len(lower), form.A.tocsr()
    highs.addVars(count, lower, np.nan_to_num(upper, nan=highspy.kHighsInf))
    highs.changeColsCost(count, np.arange(count), scale * form.c.toarray().ravel())
    highs.changeColsIntegrality(len(integers), integers, np.ones(len(integers), dtype=np.uint8))
    unbounded = np.full(len(form.rhs), -highspy.kHighsInf)
    entries = rows.nnz, rows.indptr[:-1], rows.indices, rows.data
    highs.addRows(len(form.rhs), unbounded, np.array(form.rhs, dtype=float), *entries)
    return highs
