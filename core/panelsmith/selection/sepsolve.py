"""SepSolve's linear program (Borozan et al. 2025, doi 10.1101/2025.02.12.637849).

With T_k the variance of type k summed over all candidate genes:

    minimise  sum over pairs of weight_ij * beta_ij
    for each pair i < j, and k in {i, j}:
        sum_g alpha_g * ((mu_ig - mu_jg)^2 - c^2/2 * v_kg) + beta_ij * T_k/2  >=  c^2/4 * T_k
    sum_g alpha_g = m,   0 <= alpha_g <= 1,   beta_ij >= 0

It is solved by row and column generation.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.reference.reference import Reference
from panelsmith.selection.budget import dimmest_genes, fill_slots
from panelsmith.selection.distances import euclidean_squared
from panelsmith.selection.problem import Problem, Solution

FEWEST_DETECTED = 10
PAPERS_C = 0.4
VARIABLE_GENES = 2_000
BINS = 20
PAIRS_PER_ROUND = 100
TOLERANCE = 1e-9
INFINITY = highspy.kHighsInf
TIE_NOTE = (
    "At this c many panels meet SepSolve's target for every pair. Among them, this one comes "
    "closest to a wider margin."
)


@dataclass(frozen=True, eq=False)
class Program:
    """Genes are positions in `columns`; the first `fixed` of them have alpha = 1.

    `pairs` has a row (i, j) for each pair that counts. `load` has no rows without a budget, and
    `affordable` is a panel that keeps it.
    """

    columns: np.ndarray
    fixed: int
    size: int
    c: float
    mean: np.ndarray
    variance: np.ndarray
    total_variance: np.ndarray
    pairs: np.ndarray
    weights: np.ndarray
    load: np.ndarray
    max_load: float
    affordable: np.ndarray

    @property
    def target(self) -> float:
        """The right-hand side of every row, in units of T_k/2."""
        return self.c**2 / 2

    def coefficients(self, pairs: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Those of alpha, as pairs by the two types of the pair by genes."""
        types, mean = self.pairs[pairs], self.mean[:, genes]
        gap = (mean[types[:, 0]] - mean[types[:, 1]]) ** 2
        return gap[:, None] - self.c**2 / 2 * self.variance[:, genes][types]

    def margins(self, alpha: np.ndarray) -> np.ndarray:
        """For each pair, the smaller of its two left-hand sides without beta, in units of T_k/2."""
        used = np.flatnonzero(alpha > 0)
        gaps = euclidean_squared(self.mean[:, used] * np.sqrt(alpha[used]))
        spread = self.c**2 / 2 * self.variance[:, used] @ alpha[used]
        sides = gaps[self.pairs[:, 0], self.pairs[:, 1], None] - spread[self.pairs]
        return (sides / (self.total_variance[self.pairs] / 2)).min(axis=1)

    def objective(self, alpha: np.ndarray) -> float:
        """The weighted sum of the smallest betas that `alpha` allows."""
        shortfall = self.target - self.margins(alpha)
        return float(self.weights @ np.where(shortfall > 1e-10, shortfall, 0))

    def worth(self, pairs: np.ndarray, duals: np.ndarray) -> np.ndarray:
        """Each gene's coefficients summed with `duals` (pairs by 2), never building the rows.

        The duals are edge weights of a graph on the types; with its Laplacian L, the squared
        differences sum to diag(mu' L mu).
        """
        types, count = self.pairs[pairs], len(self.mean)
        edges = np.zeros((count, count))
        edges[types[:, 0], types[:, 1]] = duals.sum(axis=1)
        edges += edges.T
        laplacian = np.diag(edges.sum(axis=1)) - edges
        by_type = np.bincount(types.ravel(), duals.ravel(), minlength=count)
        gaps = ((laplacian @ self.mean) * self.mean).sum(axis=0)
        return gaps - self.c**2 / 2 * by_type @ self.variance

    def indicator(self, genes: np.ndarray) -> np.ndarray:
        """alpha for a panel of whole genes, the fixed ones added."""
        alpha = np.zeros(len(self.columns))
        alpha[: self.fixed] = alpha[genes] = 1
        return alpha


def write_program(problem: Problem) -> Program:
    """The program for a problem. T is fixed before any exclusion, so that c keeps its meaning."""
    design, summary = problem.design, problem.reference.summary
    candidates = paper_candidates(problem.reference, all_genes=design.all_genes)
    total_variance = summary.variance[:, candidates].sum(axis=1)
    # A list of the user's, or a short one of the assay's, takes the place of the filter.
    listed = design.choose_from or (design.assay and problem.allowed.sum() <= candidates.sum())
    free = problem.by_name(np.flatnonzero(problem.allowed & (True if listed else candidates)))
    if len(free) < problem.slots:
        remedy = "Lower m" if design.all_genes else "Lower m, let it use all genes"
        raise PanelsmithError(
            f"m is {design.m}, but SepSolve has only {len(free):,} usable genes to choose from "
            f"(the variable ones seen in ten cells). {remedy}, or choose the refined method."
        )
    columns = np.concatenate([problem.by_name(problem.fixed), free])
    budget = problem.budget
    affordable = dimmest_genes(problem, free) if budget else free[:0]
    pairs = np.argwhere(np.triu(problem.weights) > 0)
    return Program(
        columns=columns,
        fixed=len(problem.fixed),
        size=len(problem.fixed) + problem.slots,
        c=design.c or PAPERS_C,
        mean=summary.mean[:, columns],
        variance=summary.variance[:, columns],
        # The floor keeps beta defined for a type without any spread.
        total_variance=np.maximum(total_variance, 1e-6 * total_variance.max() or 1.0),
        pairs=pairs,
        weights=problem.weights[pairs[:, 0], pairs[:, 1]],
        load=budget.load[:, columns] if budget else np.zeros((0, len(columns))),
        max_load=budget.max_load if budget else 0.0,
        affordable=np.flatnonzero(np.isin(columns, affordable)),
    )


def paper_candidates(reference: Reference, *, all_genes: bool = False) -> np.ndarray:
    """Mask of the genes seen in ten cells; of those the 2,000 most variable, unless `all_genes`.

    Variability is Seurat's: log dispersion as a z-score among genes of similar mean. It is computed
    from the summary, where scanpy would need the whole matrix.
    """
    summary = reference.summary
    seen = summary.detected.sum(axis=0) >= min(FEWEST_DETECTED, summary.sizes.sum() // 4)
    if all_genes or seen.sum() <= VARIABLE_GENES:
        return seen
    mean, variance = (np.maximum(moment[seen], 1e-12) for moment in summary.linear_moments())
    dispersion = pd.Series(np.log(variance / mean), index=reference.genes.names[seen])
    bins = dispersion.groupby(pd.cut(np.log1p(mean), BINS), observed=True)
    # A gene alone in its bin has no z-score; Seurat gives it 1.
    score = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1).round(9)
    best = score.sort_index().sort_values(ascending=False, kind="stable").index[:VARIABLE_GENES]
    return reference.genes.names.isin(best)


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The solved program: `alpha`, each gene's `gain` (minus its reduced cost), the `pairs` that
    entered, and the `target` that they were held to in the end."""

    objective: float
    alpha: np.ndarray
    gain: np.ndarray
    pairs: np.ndarray
    target: float


def sepsolve(problem: Problem) -> Solution:
    """The genes with the largest alpha in the linear program."""
    program = write_program(problem)
    relaxation = relax(problem, program, time.monotonic() + problem.design.time_limit)
    notes = (TIE_NOTE,) if relaxation.target > program.target else ()
    return Solution(round_off(problem, program, relaxation), relaxation.objective, notes)


def relax(problem: Problem, program: Program, deadline: float) -> Relaxation:
    """Solve the program, and break the tie if its optimum is zero.

    Countless panels then have no slack. Among them we seek the least shortfall from a higher
    target, doubling it until some pair falls short.
    """
    master = _Master(problem, program, deadline)
    alpha, gain = master.solve()
    objective = program.objective(alpha)
    while (reached := program.margins(alpha).min()) > master.target * (1 - 1e-6) and problem.slots:
        master.raise_target(2 * reached)
        alpha, gain = master.solve()
    return Relaxation(objective, alpha, gain, master.pairs, master.target)


def round_off(problem: Problem, program: Program, relaxation: Relaxation) -> np.ndarray:
    """The reference's columns with the largest alpha."""
    order = np.lexsort((-relaxation.gain.round(7), -relaxation.alpha.round(7)))
    return fill_slots(problem, program.columns[order[order >= program.fixed]])


class _Master:
    """The program on the pairs and genes that have proved to matter so far.

    Rows: the panel's size, the load of each type, then two for each pair. The slack variables are
    beta * mean(T)/2, which brings their coefficients near 1.
    """

    def __init__(self, problem: Problem, program: Program, deadline: float) -> None:
        self.problem, self.program, self.deadline = problem, program, deadline
        self.target = program.target
        self.unit = program.total_variance.mean() / 2
        self.genes = self.pairs = self.gene_columns = self.slack_columns = np.zeros(0, np.int32)
        self.first_pair_row = 1 + len(program.load)
        self.highs: Any = highspy.Highs()  # Its type stubs lag behind its methods.
        self.highs.silent()
        self.highs.setOptionValue("presolve", "off")
        self.highs.addRow(program.size, program.size, 0, [], [])
        for _ in program.load:
            self.highs.addRow(-INFINITY, program.max_load, 0, [], [])

        closest = np.argsort(program.margins(np.ones(len(program.columns))), kind="stable")
        pairs = closest[:PAIRS_PER_ROUND]
        worth = program.worth(pairs, np.ones((len(pairs), 2)))
        best = np.argsort(-worth, kind="stable")[: 2 * program.size]
        self._add_genes(np.unique([*range(program.fixed), *program.affordable, *best]))
        self._add_pairs(pairs)

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """Add pairs that fall short and genes that would help, until there are none."""
        program = self.program
        while True:
            self.problem.progress(0.5, f"Solving for {len(self.pairs):,} pairs of types")
            values, duals = self._run()
            alpha = np.zeros(len(program.columns))
            alpha[self.genes] = values[self.gene_columns]
            gain = program.worth(self.pairs, duals[self.first_pair_row :].reshape(-1, 2))
            gain += duals[0] + duals[1 : self.first_pair_row] @ program.load
            shortfall = self.target - program.margins(alpha)
            pairs = _best_newcomers(shortfall, self.pairs, max(PAIRS_PER_ROUND, len(self.pairs)))
            genes = _best_newcomers(gain, self.genes, max(program.size, 50))
            if not len(pairs) and not len(genes):
                return alpha, gain
            self._add_genes(genes)
            self._add_pairs(pairs)

    def raise_target(self, target: float) -> None:
        """Aim higher, but let no pair fall below the program's own target."""
        self.target = target
        lower = self._right_sides(self.pairs)
        rows = np.arange(len(lower), dtype=np.int32) + self.first_pair_row
        self.highs.changeRowsBounds(len(rows), rows, lower, np.full(len(rows), INFINITY))
        count = len(self.pairs)
        self.highs.changeColsBounds(count, self.slack_columns, *self._slack_bounds(count))

    def _run(self) -> tuple[np.ndarray, np.ndarray]:
        left = max(self.deadline - time.monotonic(), 0)
        # HiGHS counts its limit over all runs of one object.
        self.highs.setOptionValue("time_limit", self.highs.getRunTime() + left)
        self.highs.run()
        status = self.highs.getModelStatus()
        if not left or status == highspy.HighsModelStatus.kTimeLimit:
            raise PanelsmithError(
                "The solver found no panel within its time limit of "
                f"{self.problem.design.time_limit:g} s. Raise it, or choose the refined method."
            )
        if status != highspy.HighsModelStatus.kOptimal:
            raise PanelsmithError(
                f"The solver gave up ({self.highs.modelStatusToString(status)}). "
                "Try a c nearer to 0.4, or the refined method."
            )
        solution = self.highs.getSolution()
        return np.array(solution.col_value), np.array(solution.row_dual)

    def _right_sides(self, pairs: np.ndarray) -> np.ndarray:
        return (self.target * self.program.total_variance[self.program.pairs[pairs]] / 2).ravel()

    def _slack_bounds(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        most = (self.target - self.program.target) * self.unit
        return np.zeros(count), np.full(count, most or INFINITY)

    def _new_columns(self, count: int) -> np.ndarray:
        return np.arange(count, dtype=np.int32) + self.highs.getNumCol()

    def _add_genes(self, genes: np.ndarray) -> None:
        program, count = self.program, len(genes)
        if not count:
            return
        pair_rows = program.coefficients(self.pairs, genes).reshape(-1, count)
        block = sparse.csc_matrix(np.vstack([np.ones(count), program.load[:, genes], pair_rows]))
        self.gene_columns = np.append(self.gene_columns, self._new_columns(count))
        self.genes = np.append(self.genes, genes)
        lower = (genes < program.fixed).astype(float)
        self.highs.addCols(count, np.zeros(count), lower, np.ones(count), *_entries(block))

    def _add_pairs(self, pairs: np.ndarray) -> None:
        program, count = self.program, len(pairs)
        if not count:
            return
        slacks = self._new_columns(count)
        no_entries = _entries(sparse.csc_matrix((1, count)))
        self.highs.addCols(count, program.weights[pairs], *self._slack_bounds(count), *no_entries)
        block = np.zeros((2 * count, self.highs.getNumCol()))
        block[:, self.gene_columns] = program.coefficients(pairs, self.genes).reshape(2 * count, -1)
        halves = program.total_variance[program.pairs[pairs]].ravel() / 2
        block[np.arange(2 * count), np.repeat(slacks, 2)] = halves / self.unit
        bounds = self._right_sides(pairs), np.full(2 * count, INFINITY)
        self.highs.addRows(2 * count, *bounds, *_entries(sparse.csr_matrix(block)))
        self.slack_columns = np.append(self.slack_columns, slacks)
        self.pairs = np.append(self.pairs, pairs)


def _entries(block: sparse.spmatrix) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    return block.nnz, block.indptr[:-1], block.indices, block.data


def _best_newcomers(merit: np.ndarray, present: np.ndarray, most: int) -> np.ndarray:
    outside = np.setdiff1d(np.flatnonzero(merit > TOLERANCE), present)
    return outside[np.argsort(-merit[outside], kind="stable")[:most]]
