"""The default method: a core of genes for the types that are confused, then robust support.

The core minimises an estimate of confusion, with correlations taken into account. Past a few dozen
genes that estimate is nearly flat, and following it further would pick genes by the luck of the
sample. So the remaining slots go to genes with large differences, which back the core up.
"""

from __future__ import annotations

import math

import numpy as np

from panelsmith.selection.contrasts import Pairs, screen, signal_of
from panelsmith.selection.distances import Confusion, Distances, grow, polish
from panelsmith.selection.fill import Allowance, dimmest_genes
from panelsmith.selection.panel import squared_distances
from panelsmith.selection.problem import Problem, Solution

SMALLEST_CORE = 25
CORE_PER_TYPE = 1.5
CORE_STEEPNESS = 1.36
STEEPEST_AT = 10
"""Smaller panels aim as far as one of this size, or they would stop at a poor separation."""
SUPPORT_STEEPNESS = 0.7
SUPPORT_FLOOR = 3.0
LARGEST_POLISHED = 100
MOST_PAIRS = 5_000
THRIFT = 0.1
"""Under a budget, a gene that takes ten even shares of the load left must be twice as good."""


def refined(problem: Problem) -> Solution:
    """Choose `problem.slots` genes. The objective is the core's loss on the whole panel."""
    problem.progress(0, "Screening genes")
    pairs = followed_pairs(problem)
    allowed = problem.by_name(np.flatnonzero(problem.allowed))
    columns = candidates(problem, pairs, allowed)
    free = _search(problem, pairs, columns, None)
    if problem.budget is None:
        return free
    load, room = problem.budget.load, problem.room
    if (load[:, free.chosen].sum(axis=1) <= room).all():
        return free

    dimmest = dimmest_genes(problem, allowed)
    # The best markers are bright, so also screen the genes that keep to an even share of the load.
    modest = allowed[(load[:, allowed] <= room[:, None] / problem.slots).all(axis=0)]
    columns = np.concatenate([columns, candidates(problem, pairs, modest), dimmest])
    columns = problem.by_name(np.unique(columns))
    reserve = np.array([np.flatnonzero(columns == gene)[0] for gene in dimmest])
    return _search(problem, pairs, columns, Allowance(load[:, columns], room, reserve, THRIFT))


def followed_pairs(problem: Problem) -> Pairs:
    """Every pair that matters, up to about 100 types.

    Past that, half are each type's nearest neighbours and half an even spread of the others.
    """
    pairs = Pairs.of(problem.weights)
    if len(pairs) <= MOST_PAIRS:
        return pairs
    apart = squared_distances(problem.reference.summary.mean).round(6)
    nearness = problem.weights / (1 + apart)
    ranks = np.argsort(-nearness, axis=1, kind="stable").argsort(axis=1)
    order = np.argsort(np.minimum(ranks, ranks.T)[pairs.first, pairs.second], kind="stable")
    half = MOST_PAIRS // 2
    spread = np.linspace(half, len(pairs) - 1, half).astype(np.intp)
    return pairs.take(np.sort(np.concatenate([order[:half], order[spread]])))


def candidates(problem: Problem, pairs: Pairs, allowed: np.ndarray) -> np.ndarray:
    """The genes among `allowed` that are worth a closer look."""
    count = max(600, 2 * problem.slots, 12 * min(len(problem.weights), 100))
    return screen(signal_of(problem.reference, problem.efficiency), pairs, allowed, count)


def core_size(problem: Problem) -> int:
    """How many genes are chosen against confusion alone."""
    m, types = problem.design.m, problem.weights.any(axis=1).sum()
    return min(m, max(SMALLEST_CORE, int(CORE_PER_TYPE * types), m // 2))


def core_loss(problem: Problem, pairs: Pairs) -> Confusion:
    """A pair stops drawing genes once its distance is well past c * sqrt(genes)."""
    genes = max(core_size(problem), STEEPEST_AT)
    return Confusion(pairs, CORE_STEEPNESS / (problem.design.c * math.sqrt(genes)))


def _search(
    problem: Problem, pairs: Pairs, columns: np.ndarray, allowance: Allowance | None
) -> Solution:
    """Choose among the candidate `columns`, with the fixed genes counted in."""
    design, slots, fixed = problem.design, problem.slots, problem.by_name(problem.fixed)
    signal = signal_of(problem.reference, problem.efficiency)
    core = Distances.of(signal, pairs, np.concatenate([fixed, columns])).after(len(fixed))
    loss, size = core_loss(problem, pairs), min(slots, core_size(problem))
    chosen = np.fromiter(grow(core, loss, size, allowance=allowance), np.intp)
    if 1 < size <= LARGEST_POLISHED:
        chosen = polish(core, loss, chosen, allowance)
    problem.progress(0.6, "Choosing genes")
    # Support genes may repeat one another, and their high floor favours large differences.
    owned, offered = (signal.moments.take(x).gaps(pairs, SUPPORT_FLOOR) for x in (fixed, columns))
    support = Distances((owned**2).sum(axis=1), offered, np.eye(len(columns), dtype=np.float32))
    gentle = Confusion(pairs, SUPPORT_STEEPNESS / (design.c * math.sqrt(design.m)))
    rest = grow(support, gentle, slots - size, taken=chosen, allowance=allowance)
    chosen = np.array([*chosen, *rest], dtype=np.intp)
    return Solution(columns[chosen], float(loss(core.take(chosen).after(slots).squared)))


def rank_genes(problem: Problem, columns: np.ndarray) -> np.ndarray:
    """`columns` (required and chosen genes), most useful first, given `problem.base`.

    Each gene is the one that adds most to those before it, so the head of a panel is a good
    smaller panel, and the second of two genes that say the same comes late.
    """
    if len(columns) < 2:
        return columns
    signal, pairs = signal_of(problem.reference, problem.efficiency), followed_pairs(problem)
    base, columns = problem.by_name(problem.base), problem.by_name(columns)
    distances = Distances.of(signal, pairs, np.concatenate([base, columns]))
    return columns[list(grow(distances.after(len(base)), core_loss(problem, pairs), len(columns)))]
