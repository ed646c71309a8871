"""The default method: genes that separate the types until c is reached, then readable ones.

Both kinds come from the same search, as two orders of genes that depend on neither m nor c. A panel
is the head of the first followed by the head of the second, so moving a control repeats no search.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, islice
from threading import Lock

import numpy as np

from panelsmith.genes.families import twin_groups
from panelsmith.progress import Progress, silent
from panelsmith.reference.reference import Reference
from panelsmith.selection import constants
from panelsmith.selection.distances import Distances, Pairs, separation, squared_distances
from panelsmith.selection.priors import prior_of
from panelsmith.selection.problem import Problem, Solution
from panelsmith.selection.profiles import say_of, share_lacking
from panelsmith.selection.search import Loss, Search
from panelsmith.selection.signal import Signal, signal_of
from panelsmith.selection.specificity import Quota, clear_markers

C_STEP = 0.05
LARGEST_ORDER = 500
SWITCHES = [0, *np.unique(np.geomspace(1, 5_000, 60).round().astype(int)).tolist()]
"""The panel sizes at which the method may turn from separating genes to readable ones."""

Claim = Callable[[np.ndarray], int | None]


def refined(problem: Problem) -> Solution:
    """The genes in the order of their choice. The objective is the loss that they leave."""
    orders, slots, c = orders_of(problem), problem.slots, problem.design.c
    orders.separating.first(min(orders.core, slots), problem.progress)
    switch = orders.switch(slots, c)
    chosen = orders.panel(switch, slots, problem.progress)
    signal = orders.signal.take(np.concatenate([problem.fixed, chosen]))
    objective = orders.loss(Distances.of(orders.loss.gaps(signal), signal.loadings).squared)
    return Solution(chosen, objective, c=c or orders.default_c(slots), separating=switch)


def grow(
    problem: Problem, signal: Signal, loss: Loss, favour: np.ndarray, claim: Claim | None = None
) -> Iterator[int]:
    """Every allowed gene, each the one that `claim` names or else the one that helps most.

    A near-identical paralogue of an earlier gene waits until nothing else is left.
    """
    left, twins = problem.allowed.copy(), twin_groups(problem.reference.genes)
    search = Search(signal, loss, favour, problem.by_name(np.flatnonzero(left)), problem.fixed)
    free = left & ~np.isin(twins, twins[problem.fixed])
    while left.any():
        free = free if free.any() else left.copy()
        gene = claim(free) if claim else None
        gene = search.best(free) if gene is None else gene
        search.add(gene)
        left[gene] = False
        free &= twins != twins[gene]
        yield gene


def readability(reference: Reference, prior: np.ndarray) -> np.ndarray:
    """The multiplier of each gene's gaps that favours specific and well-known genes."""
    rarity = share_lacking(reference) ** constants.BREADTH_POWER + 1e-3
    return (rarity / rarity.max() * prior ** constants.PRIOR_POWERS[1]).round(6)


class Order:
    """Genes that are chosen only when first asked for, by any thread."""

    def __init__(self, genes: Iterator[int]) -> None:
        self._genes, self._lock = genes, Lock()
        self._known: list[int] = []

    def first(self, size: int, progress: Progress = silent) -> np.ndarray:
        with self._lock:
            for gene in islice(self._genes, max(size - len(self._known), 0)):
                self._known.append(gene)
                progress(len(self._known) / size, "Choosing genes")
            return np.array(self._known[:size], dtype=np.intp)


@dataclass(frozen=True)
class _Request:
    """A problem that equals any other with the same orders."""

    key: tuple[object, ...]
    problem: Problem = field(compare=False)


def orders_of(problem: Problem) -> Orders:
    design = problem.design
    arrays = problem.fixed, problem.allowed, problem.weights, problem.routine
    wishes = design.targets, design.markers_per_type, design.prefer, design.known_markers
    key = *(x.tobytes() for x in arrays), *wishes, problem.by_eye, problem.efficiency, problem.kept
    return problem.reference.derived(_orders, _Request(key, replace(problem, progress=silent)))


def _orders(_: Reference, request: _Request) -> Orders:
    return Orders(request.problem)


class Orders:
    """The `separating` and the `readable` order. By default the first gives `core` genes."""

    def __init__(self, problem: Problem) -> None:
        reference, design, self.problem = problem.reference, problem.design, problem
        self.signal = signal_of(reference, problem.efficiency)
        judged = np.outer(~problem.tiny, ~problem.tiny)
        self.pairs, self._of_tiny = (Pairs.of(problem.weights * x) for x in (judged, ~judged))
        self.loss = Loss.of(self.signal, problem.weights, problem.wanted, say_of(reference))
        self.prior = prior_of(reference, design, problem.routine)
        promised = self._markers(
            design.markers_per_type or int(bool(design.targets)), problem.fixed
        )
        promised = [*problem.first, *promised]
        favour = self.prior ** constants.PRIOR_POWERS[0]
        self.separating = Order(grow(problem, self.signal, self.loss, favour, _in_turn(promised)))
        self.readable = Order(self._readable(promised))
        self.core = max(core_size(problem) - len(problem.kept), 0)
        self._reached: dict[int, float] = {}
        self._bounds: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def _clear(self) -> list[np.ndarray]:
        usable = self.problem.allowed.copy()
        usable[self.problem.fixed] = True
        return [found[usable[found]] for found in clear_markers(self.problem, self.prior)]

    @cached_property
    def best_markers(self) -> dict[int, int]:
        """The best clear marker of each type that has one, by the type's code."""
        ranked = zip(self.problem.wanted.tolist(), self._clear, strict=True)
        return {code: int(found[0]) for code, found in ranked if len(found)}

    def _markers(self, each: int, given: np.ndarray) -> list[int]:
        """The clear markers that bring every type to `each`, the types taking turns."""
        turns: list[tuple[int, int]] = []
        for found in self._clear if each else []:
            held = np.isin(found, given)
            turns += zip(range(held.sum(), each), found[~held].tolist(), strict=False)
        return [gene for _, gene in sorted(turns, key=lambda turn: turn[0])]

    def _readable(self, promised: list[int]) -> Iterator[int]:
        """Each type's best marker, then the quota's markers between specific genes that separate.

        Read by eye, a panel has only markers, and the lineages' come first.
        """
        problem = self.problem
        earlier = np.concatenate([problem.fixed, self.separating.first(self.core)])
        quota = Quota(problem, self.prior, self.best_markers)
        quota.count(earlier)
        if not problem.by_eye and problem.design.markers_per_type != 0:
            promised = [*promised, *self._markers(1, earlier), *self.best_markers.values()]
        first, turns, counted = _in_turn(promised), count(), set(earlier.tolist())
        share = 1 if problem.by_eye else constants.MARKER_SHARE

        def claim(free: np.ndarray) -> int | None:
            if (gene := first(free)) is not None:
                return gene
            return quota.best(free) if next(turns) * share % 1 < share - 1e-9 else None

        favour = readability(problem.reference, self.prior)
        for gene in grow(problem, self.signal, self.loss, favour, claim):
            quota.count([] if gene in counted else [gene])
            yield gene

    def panel(self, switch: int, slots: int, progress: Progress = silent) -> np.ndarray:
        """`switch` separating genes, and readable ones up to `slots`."""
        head = self.separating.first(switch, progress)
        if len(head) >= slots:
            return head
        twins = twin_groups(self.problem.reference.genes)
        rest = self.readable.first(slots, progress)
        rest = rest[~np.isin(rest, head)]
        repeats = np.isin(twins[rest], twins[head])
        return np.concatenate([head, rest[~repeats], rest[repeats]])[:slots]

    def _separations(self, genes: np.ndarray, pairs: Pairs) -> np.ndarray:
        columns = np.concatenate([self.problem.fixed, genes])
        return separation(squared_distances(self.signal, pairs, columns))

    def reached(self, size: int) -> float:
        """The weakest pair's separation on so many separating genes. It grows with `size`."""
        if size not in self._reached:
            self._reached[size] = self._weakest(self.separating.first(size), size)
        return self._reached[size]

    def default_c(self, slots: int) -> float:
        """What the core reaches."""
        return whole_steps(self.reached(min(self.core, slots)))

    def lowest_c(self, slots: int) -> float:
        """The c under which the genes stay the same."""
        fewest = self.switch(slots, C_STEP / 2)
        genes, sizes = {*self.panel(fewest, slots)}, self._steps(min(self.core, slots))
        alike = (size for size in sizes if size > fewest and {*self.panel(size, slots)} == genes)
        return whole_steps(self.reached(max(alike, default=fewest)))

    def _steps(self, top: int) -> dict[int, float]:
        """Under `top` separating genes, each number of them that reaches a new step of c."""
        steps: dict[int, float] = {}
        for size in (size for size in SWITCHES if size < top):
            if (reached := self.reached(size)) >= max(steps.values(), default=0) + C_STEP:
                steps[size] = whole_steps(reached)
        return steps

    def switch(self, slots: int, c: float | None) -> int:
        """How many of the genes are separating ones: the fewest that reach c, or all.

        A readable gene may happen to help the weakest pair more than the separating one that it
        gives way to. So of the switches between the default and that one, this is the one that
        moves the weakest pair furthest in c's direction: raising c never lowers it. Below
        the default, that also holds when the pairs of tiny types are counted.
        """
        core, default = min(self.core, slots), self.default_c(slots)
        if c is None or math.isclose(c, default):
            return core
        top = slots if c > default else core
        steps = self._steps(top)
        wanted = next((size for size, step in steps.items() if step >= c - 1e-9), top)
        if c > default:
            upward = sorted({core, max(wanted, core), *(s for s in steps if core < s < wanted)})
            return max(upward[::-1], key=lambda size: self._weakest(self.panel(size, slots), size))
        chosen, least = core, np.full(2, math.inf)
        for size in [core, *(size for size in reversed(steps) if size >= wanted)]:
            weakest = self._weakest(genes := self.panel(size, slots), size)
            both = weakest, self._separations(genes, self._of_tiny).min(initial=weakest)
            if (least >= both).all():
                chosen, least = size, np.array(both)
        return chosen

    def _weakest(self, genes: np.ndarray, switch: int) -> float:
        """The least separation on genes that start with `switch` separating ones.

        A shorter head of those gives every pair a lower bound, which spares most pairs a look.
        """
        head = max((size for size in (0, 8, 32, 128) if 2 * size <= switch), default=0)
        if head not in self._bounds:
            bounds = self._separations(self.separating.first(head), self.pairs)
            self._bounds[head] = bounds, np.argsort(bounds)
        least, (bounds, order) = math.inf, self._bounds[head]
        for some in np.array_split(order, 1 + len(order) // constants.MOST_PAIRS):
            if bounds[some[0]] < least:
                least = min(least, float(self._separations(genes, self.pairs.take(some)).min()))
        return least

    def genes_needed(self, c: float) -> int | None:
        """How many separating genes would reach c; None if no panel that can be ordered would."""
        for size in (2**power for power in range(4, 10)):
            if self.reached(size := min(size, LARGEST_ORDER)) >= c:
                return bisect_left(range(size), c, key=self.reached)
        return None


def core_size(problem: Problem) -> int:
    """How many genes serve separation alone by default. A panel that is read by eye has none."""
    core = max(constants.SMALLEST_CORE, int(constants.CORE_PER_TYPE * len(problem.wanted)))
    return 0 if problem.by_eye else core


def justified_genes(problem: Problem) -> int:
    """The core, and for each type and lineage a number of markers, less the base panel's."""
    names, usable = problem.reference.genes.names, problem.allowed.copy()
    usable[problem.required] = True
    quota = Quota(problem, prior_of(problem.reference, problem.design), {})
    owned, found = (
        np.bincount(quota.node[quota.markers[mask[quota.markers]]], minlength=quota.node.max() + 1)
        for mask in (names.isin(names[problem.base]), usable)
    )
    markers = np.minimum(found, (constants.MARKERS_JUSTIFIED - owned).clip(0)).sum()
    return int(min(core_size(problem) + markers, usable.sum()))


def whole_steps(c: float) -> float:
    """Rounded down to the steps of the slider, and at least one."""
    return round(max(math.floor(c / C_STEP), 1) * C_STEP, 2)


def _in_turn(genes: list[int]) -> Claim:
    waiting = iter(genes)
    return lambda free: next((gene for gene in waiting if free[gene]), None)


def rank_genes(problem: Problem, genes: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Some genes in the order in which each adds most to the `given` ones and those before it."""
    if len(genes) < 2:
        return genes
    signal, among = signal_of(problem.reference), np.isin(np.arange(len(problem.allowed)), genes)
    loss = Loss.of(signal, problem.weights, problem.wanted, say_of(problem.reference))
    problem = replace(problem, base=given, required=given[:0], allowed=among)
    return np.fromiter(grow(problem, signal, loss, np.ones(len(among))), np.intp)
