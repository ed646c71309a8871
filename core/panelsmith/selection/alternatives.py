"""Genes outside a panel that could stand in for one of its genes, or help one pair of types."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.genes.families import twin_groups
from panelsmith.genes.match import find_member
from panelsmith.options import as_names, check_whole
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.selection.condition import responses_to
from panelsmith.selection.distances import Distances, confused
from panelsmith.selection.panel import Panel
from panelsmith.selection.priors import prior_of
from panelsmith.selection.problem import Problem, resolve
from panelsmith.selection.profiles import detectable, say_of
from panelsmith.selection.sets import members_of
from panelsmith.selection.signal import Signal, signal_of
from panelsmith.selection.states import states_of

PRIOR_POWER = 0.1
"""Among stand-ins that do nearly the same, the better known goes first."""


@public()
def find_replacements(
    reference: Reference, panel: Panel, genes: Sequence[str] | None = None, *, count: int = 5
) -> pd.DataFrame:
    """Stand-ins that do the same job as a gene: high in the same types, and low in the same.

    Columns: `gene`, `rank` (from 1), `replacement` and `recovered`: how much of the gene's
    differences between types it shows too, from 0 to 1. For a gene of the states or a condition,
    those take the place of the types, and a gene of a set gets others of that set. Each swap, taken
    alone, keeps the design's lists and budget. A gene that nothing resembles has no rows.

    Parameters
    ----------
    genes
        The genes of the panel to find stand-ins for; by default all.
    count
        The most stand-ins for each gene.
    """
    check_whole("count", count, 1)
    known, names = [*panel.base, *panel.genes], reference.genes.names
    entries = panel.genes if genes is None else as_names(genes)
    wanted = dict.fromkeys(find_member(entry, known, reference.genes) for entry in entries)
    problem, twins = resolve(reference, panel.design), twin_groups(reference.genes)
    outsiders, room = _outsiders(problem, panel), _room(problem, panel)
    outsiders = outsiders[detectable(reference)[outsiders]]
    favour = prior_of(reference, panel.design)[outsiders] ** PRIOR_POWER
    goals = pd.Series({gene: panel.table["goal"].get(gene) for gene in wanted if gene in names})
    found = {}
    for goal, some in goals.groupby(goals.where(goals.isin(["states", "condition"]), "types")):
        columns = reference.genes.positions(some.index)
        likeness = _likeness(problem, str(goal), columns, outsiders)
        for gene, column, recovered in zip(some.index, columns, likeness, strict=True):
            # A probe that fails for one gene would fail for its near-identical paralogue too.
            usable = (recovered > 0) & (twins[outsiders] != twins[column])
            if some[gene] == "sets":
                mates = [members for members in members_of(problem).values() if column in members]
                usable = np.isin(outsiders, np.concatenate(mates))
            order = np.flatnonzero(usable)
            order = order[np.argsort(-(recovered * favour)[order], kind="stable")]
            order = _affordable(problem, outsiders, order, room, column, count)
            found[gene] = zip(names[outsiders[order]], recovered[order].tolist(), strict=True)
    rows = [(g, rank, *row) for g in wanted for rank, row in enumerate(found.get(g, ()), 1)]
    table = pd.DataFrame(rows, columns=["gene", "rank", "replacement", "recovered"])
    return table.astype({"rank": int, "recovered": float})


def _likeness(problem: Problem, goal: str, genes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`genes` by `others`: cos^2 of their differences, less if the other's are smaller.

    It is 0 unless each of the two is high where the other is highest.
    """
    reference = problem.reference
    if goal == "condition":
        effects = responses_to(reference, str(problem.design.condition)).effects
        levels, form = effects[:, [*genes, *others]], np.eye(len(effects))
    else:
        say = say_of(reference)
        usual = signal_of(reference), problem.weights * np.outer(say, say)
        signal, weights = states_of(reference) if goal == "states" else usual
        levels = _standardised(signal.take(np.concatenate([genes, others])))
        # With this Laplacian, x' L y sums the products of two genes' differences over the pairs.
        form = np.diag(weights.sum(axis=1)) - weights
    levels, form = levels.astype(np.float32), form.astype(np.float32)
    pushed, count = form @ levels, len(genes)
    sizes = np.einsum("ij,ij->j", pushed, levels).clip(1e-12)
    shared = (pushed[:, :count].T @ levels[:, count:]).clip(0)
    likeness = shared**2 / sizes[:count, None] / np.maximum.outer(sizes[:count], sizes[count:])
    if goal != "condition":
        tops, high = pushed.argmax(axis=0), pushed >= pushed.max(axis=0) / 2
        likeness *= high[tops[:count], count:] & high[tops[count:], :count].T
    return likeness.round(5).clip(max=1)


def _standardised(signal: Signal) -> np.ndarray:
    """Levels in standard deviations of the type that has most of the gene."""
    top = signal.mean.argmax(axis=0)[None]
    spread = np.take_along_axis(signal.variance, top, axis=0) + signal.variance.mean(axis=0)
    return signal.mean / np.sqrt(spread / 2)


@public()
def best_additions(
    reference: Reference, panel: Panel, pair: tuple[str, str], *, count: int = 10
) -> pd.DataFrame:
    """The genes that, added one at a time, would part two types most. They keep lists and budget.

    Columns: `gene`, the `higher` and `lower` type, the pair's `distance` with the gene and its
    `gain`, and the percentage `confused` with the gene and `confused_now` without.

    Parameters
    ----------
    pair
        The names of the two types.
    count
        The most genes to list.
    """
    check_whole("count", count, 1)
    codes = np.array([reference.type_code(name) for name in pair])
    if len(codes) != 2 or codes[0] == codes[1]:
        raise PanelsmithError(f"A pair needs two different types; got {pair!r}.")
    problem = resolve(reference, panel.design)
    signal, outsiders = signal_of(reference, problem.efficiency), _outsiders(problem, panel)
    gaps, members = signal.gaps(codes[:1], codes[1:]), reference.genes.positions(panel.measured)
    now = Distances.of(gaps[:, members], signal.loadings[members])
    squared = now.squared + now.added(gaps[:, outsiders], signal.loadings[outsiders])[0]
    gaps, types = gaps[0, outsiders], np.array(reference.types)[codes]
    best = np.argsort(-squared, kind="stable")
    best = _affordable(
        problem, outsiders, best[gaps[best] != 0], _room(problem, panel), None, count
    )
    return pd.DataFrame(
        {
            "gene": reference.genes.names[outsiders[best]],
            "higher": np.where(gaps[best] > 0, *types),
            "lower": np.where(gaps[best] < 0, *types),
            "distance": np.sqrt(squared[best]),
            "gain": np.sqrt(squared[best]) - np.sqrt(now.squared),
            "confused": 100 * confused(squared[best]),
            "confused_now": 100 * confused(now.squared)[0],
        }
    )


def _outsiders(problem: Problem, panel: Panel) -> np.ndarray:
    free = problem.sound & ~problem.reference.genes.names.isin(panel.measured)
    return problem.by_name(np.flatnonzero(free))


def _room(problem: Problem, panel: Panel) -> np.ndarray | None:
    """The load that the panel leaves to each type."""
    budget, columns = problem.budget, problem.reference.genes.positions(panel.measured)
    return budget.max_load - budget.load[:, columns].sum(axis=1) if budget else None


def _affordable(
    problem: Problem,
    genes: np.ndarray,
    order: np.ndarray,
    room: np.ndarray | None,
    leaving: int | None,
    count: int,
) -> np.ndarray:
    """The first `count` places in `order` whose gene fits the budget in another's place."""
    if problem.budget is None or room is None:
        return order[:count]
    load = problem.budget.load
    room = room if leaving is None else room + load[:, leaving]
    fitting = (place for place in order if (load[:, genes[place]] <= room).all())
    return np.fromiter(islice(fitting, count), np.intp)
