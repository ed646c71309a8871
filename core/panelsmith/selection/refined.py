"""The default method: clear markers, a core of genes against confusion, then robust support.

Every pair of types is judged twice: on the reference as it is, which finds the genes for the hard
pairs, and on what would be left of its differences in another experiment, which finds bright
on-off genes for all of them. Past a few dozen genes the first estimate is nearly flat, and
following it would pick genes by the luck of the sample. So the other slots follow the second alone.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from panelsmith.selection.contrasts import Moments, Pairs, screen, signal_of
from panelsmith.selection.distances import Confusion, Distances, grow, polish
from panelsmith.selection.fill import Allowance, dimmest_genes
from panelsmith.selection.markers import markers_of
from panelsmith.selection.panel import squared_distances
from panelsmith.selection.problem import Problem, Solution
from panelsmith.selection.rules import Rules, markers_asked

ALL_CORE_UP_TO, SMALLEST_CORE = 30, 12
FLOOR, LASTING_FLOOR, SUPPORT_FLOOR = 0.3, 0.8, 1.5
STEEPNESS, LASTING_STEEPNESS, SUPPORT_STEEPNESS, LEAD_STEEPNESS = 4.6, 2.75, 2.6, 3.3
"""Each is divided by the root of the number of genes: a larger panel aims further."""
STEEPEST_AT = 10
"""Smaller panels aim as far as one of this size, or they would stop at a poor separation."""
LASTING_WEIGHT, LEAD_WEIGHT = 1.4, 0.125
HARD = 0.1
"""Where the best genes leave this loss in the reference itself, another experiment counts half."""
MOST_POLISHED = 100_000
"""Genes times rows. In a larger search, swaps take seconds and change little."""
MOST_RANKED = 150_000
MOST_PAIRS, PAIRS_PER_TYPE, FAR_PAIRS_TIMES_GENES = 1_200, 4, 36_000
SPARE_MARKERS = 5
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
    """Every pair that matters, up to about 50 types.

    Past that, each type's nearest neighbours and an even spread of the others. The larger the
    panel, the less the distant pairs need watching. Its size counts by the next power of two, so
    that a small move of m keeps the pairs, and with them the candidates and their correlations.
    """
    pairs, genes = Pairs.of(problem.weights), 2 ** (problem.design.m - 1).bit_length()
    if len(pairs) <= MOST_PAIRS:
        return pairs
    near = min(max(MOST_PAIRS // 2, PAIRS_PER_TYPE * len(problem.weights)), len(pairs) // 2)
    far = min(FAR_PAIRS_TIMES_GENES // max(genes, 25), len(pairs) - near)
    apart = squared_distances(problem.reference.summary.mean).round(6)
    nearness = problem.weights / (1 + apart)
    ranks = np.argsort(-nearness, axis=1, kind="stable").argsort(axis=1)
    order = np.argsort(np.minimum(ranks, ranks.T)[pairs.first, pairs.second], kind="stable")
    spread = np.linspace(near, len(pairs) - 1, far).astype(np.intp)
    return pairs.take(np.sort(np.concatenate([order[:near], order[spread]])))


def candidates(problem: Problem, pairs: Pairs, allowed: np.ndarray) -> np.ndarray:
    """The genes among `allowed` that are worth a closer look."""
    count = max(600, 2 * problem.slots, 12 * min(len(problem.weights), 100))
    best = screen(signal_of(problem.reference, problem.efficiency), pairs, allowed, count)
    if len(best) == len(allowed):
        return best
    markers, spare = markers_of(problem, allowed), max(markers_asked(problem), 1) + SPARE_MARKERS
    own = [
        found[:spare] for mask in (markers.on_off, markers.clear) for found in markers.best(mask)
    ]
    return problem.by_name(np.union1d(best, allowed[np.concatenate(own)]))


def core_size(problem: Problem) -> int:
    """How many genes are chosen against confusion in the reference itself."""
    genes, types = problem.type_genes, problem.weights.any(axis=1).sum()
    if genes <= ALL_CORE_UP_TO:
        return genes
    return min(genes, max(SMALLEST_CORE, int(types), genes // 4))


def views(problem: Problem, pairs: Pairs, columns: np.ndarray) -> tuple[Distances, Confusion]:
    """The core's distances and loss, with the fixed genes counted in and `columns` on offer.

    The rows are the pairs as they are in the reference, then those of `_elsewhere`.
    """
    signal, fixed = signal_of(problem.reference, problem.efficiency), problem.by_name(problem.fixed)
    columns, types, size = (
        np.concatenate([fixed, columns]),
        len(problem.weights),
        core_size(problem),
    )
    moments, steepness = signal.moments.take(columns), STEEPNESS / math.sqrt(max(size, STEEPEST_AT))
    gaps = moments.gaps(pairs, FLOOR)
    at_best = np.sort(gaps**2, axis=1)[:, -max(2, 2 * size // types) :].sum(axis=1)
    weight = LASTING_WEIGHT / (1 + (Confusion(pairs, steepness)(at_best).round(4) / HARD) ** 2)
    lasting, rows = _elsewhere(problem, pairs, moments, LASTING_FLOOR, LASTING_STEEPNESS)
    rows = pairs.joined(rows, types, weight)
    gaps = np.vstack([gaps, lasting * np.float32(LASTING_STEEPNESS / STEEPNESS)])
    distances = Distances(np.zeros(len(rows), dtype=np.float32), gaps, signal.correlation(columns))
    return distances.after(len(fixed)), Confusion(rows, steepness)


def _elsewhere(
    problem: Problem, pairs: Pairs, moments: Moments, floor: float, steepness: float
) -> tuple[np.ndarray, Pairs]:
    """Gaps in another experiment: a row for each pair, and one for each type's positive genes."""
    types, weights = problem.wanted, problem.weights
    leads = moments.leads(weights, types, LASTING_FLOOR) * np.float32(LEAD_STEEPNESS / steepness)
    alone = Pairs(types, types, weights[types].max(axis=1))
    gaps = np.vstack([moments.lasting_gaps(pairs, floor), leads])
    return gaps, pairs.joined(alone, len(weights), LEAD_WEIGHT)


def _search(
    problem: Problem, pairs: Pairs, columns: np.ndarray, allowance: Allowance | None
) -> Solution:
    """Choose among the candidate `columns`, with the fixed genes counted in."""
    slots, (core, loss) = problem.slots, views(problem, pairs, columns)
    rules = Rules(problem, columns, allowance)

    def more(distances: Distances, loss: Confusion, taken: np.ndarray, size: int) -> np.ndarray:
        genes = grow(distances, loss, size - len(taken), taken=taken, limits=rules)
        return np.array([*taken, *genes], dtype=np.intp)

    rules.markers_only = True
    chosen = more(core, loss, columns[:0], slots if rules.lacking.max(initial=0) > 0 else 0)
    rules.markers_only = False
    problem.progress(0.3, "Choosing genes")
    chosen = more(core, loss, chosen, min(slots, core_size(problem)))
    # Where support follows, swaps would only fit the luck of the sample.
    if len(chosen) == slots and 1 < slots <= min(100, MOST_POLISHED // len(core.squared)):
        chosen = polish(core, loss, chosen, rules)
    problem.progress(0.6, "Choosing genes")
    if len(chosen) < slots:
        # Support genes may repeat one another: a probe can fail.
        fixed, moments = (
            len(problem.fixed),
            signal_of(problem.reference, problem.efficiency).moments,
        )
        moments = moments.take(np.concatenate([problem.by_name(problem.fixed), columns]))
        gaps, rows = _elsewhere(problem, pairs, moments, SUPPORT_FLOOR, SUPPORT_STEEPNESS)
        unrelated = np.eye(len(columns), dtype=np.float32)
        support = Distances((gaps[:, :fixed] ** 2).sum(axis=1), gaps[:, fixed:], unrelated)
        gentle = Confusion(rows, SUPPORT_STEEPNESS / math.sqrt(problem.type_genes))
        chosen = more(support, gentle, chosen, slots)
    return Solution(columns[chosen], float(loss(core.take(chosen).after(slots).squared)))


def rank_genes(problem: Problem, columns: np.ndarray) -> np.ndarray:
    """`columns` (required and chosen genes), most useful first, given `problem.base`.

    Each gene is the one that adds most to those before it, so the head of a panel is a good
    smaller panel, and the second of two genes that say the same comes late.
    """
    if len(columns) < 2:
        return columns
    columns = problem.by_name(columns)
    anew = replace(problem, required=columns[:0], slots=len(columns), held=0)
    distances, loss = views(anew, followed_pairs(problem), columns)
    steps = min(len(columns), MOST_RANKED // len(distances.squared))
    head = np.fromiter(grow(distances, loss, steps), np.intp)
    # In a very large search, the rest go by what each would add to the head alone.
    losses = loss(distances.given(head).with_each())
    rest = np.argsort(losses, kind="stable")
    return columns[np.append(head, rest[~np.isin(rest, head)])]
