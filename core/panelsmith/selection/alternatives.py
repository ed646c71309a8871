"""Genes outside a panel that could stand in for one of its genes, or help one pair of types."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.genes.match import find_member
from panelsmith.options import as_names, check_whole
from panelsmith.reference.reference import Reference
from panelsmith.selection.condition import responses_to
from panelsmith.selection.contrasts import Pairs, screen, signal_of
from panelsmith.selection.distances import Confusion, Distances
from panelsmith.selection.explain import OBSERVED_STEEPNESS, OTHER_GOALS, Contributions
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import Problem, detectable, resolve
from panelsmith.selection.sets import members_of
from panelsmith.selection.states import shared_variation, variation_of

TRIED = 1000
TRIED_FOR_A_PAIR = 300
PAIRS_RESTORED = 200


def find_replacements(
    reference: Reference, panel: Panel, genes: Sequence[str] | None = None, *, count: int = 5
) -> pd.DataFrame:
    """Up to `count` stand-ins for each of `genes` (default: all), each tried in that gene's place.

    Columns: `gene`, `rank` (from 1), `replacement` and `recovered`: how much of what the gene gave
    its pairs comes back, from 0 to 1. Each swap, taken alone, keeps the design's lists and budget.
    A gene for states, a condition or a set gets stand-ins for that goal, and `recovered` is the
    share of its variation or response that they show. A gene that the reference lacks has no rows.
    """
    check_whole("count", count, 1)
    entries = panel.genes if genes is None else as_names(genes)
    known = [*panel.base, *panel.genes]
    wanted = dict.fromkeys(find_member(entry, known, reference.genes) for entry in entries)
    problem = resolve(reference, panel.design)
    outsiders = _worth_trying(problem, panel, max(TRIED, count))
    given, names = Contributions.of(reference, panel, outsiders), reference.genes.names
    rows = []
    for gene in (gene for gene in wanted if gene in given.genes):
        if (goal := panel.table["goal"].get(gene)) in OTHER_GOALS:
            offered, recovered = _for_its_goal(problem, panel, names.get_loc(gene), goal)
            order = np.argsort(-recovered, kind="stable")
        else:
            recovered, excess = _try_in_place(given, given.genes.index(gene))
            offered, order = outsiders, np.lexsort((-excess, -recovered))
        order = order[_fits(problem, panel, offered[order], leaving=gene)][:count]
        rows += [
            (gene, rank, names[offered[tried]], float(recovered[tried]))
            for rank, tried in enumerate(order, 1)
        ]
    table = pd.DataFrame(rows, columns=["gene", "rank", "replacement", "recovered"])
    return table.astype({"rank": int, "recovered": float})


def best_additions(
    reference: Reference, panel: Panel, pair: tuple[str, str], *, count: int = 10
) -> pd.DataFrame:
    """The genes that, added one at a time, would part two types most. They keep lists and budget.

    Columns: `gene`, the `higher` and `lower` type, the pair's `distance` with the gene and its
    `gain`, and the percentage `confused` with the gene and `confused_now` without.
    """
    check_whole("count", count, 1)
    codes = np.array([reference.type_code(name) for name in pair])
    if len(codes) != 2 or codes[0] == codes[1]:
        raise PanelsmithError(f"A pair needs two different types; got {pair!r}.")
    problem, pairs = resolve(reference, panel.design), Pairs(codes[:1], codes[1:], np.ones(1))
    outsiders = _outsiders(problem, panel)
    outsiders = outsiders[_fits(problem, panel, outsiders)]
    signal = signal_of(reference)
    outsiders = screen(signal, pairs, outsiders, max(TRIED_FOR_A_PAIR, count))
    members = reference.genes.positions(panel.measured)
    alone = Distances.of(signal, pairs, np.concatenate([members, outsiders]))
    added, gaps = alone.after(len(members)), alone.gaps[0, len(members) :]
    now, squared = added.squared.astype(float), added.with_each()[0].astype(float)
    best = np.argsort(-squared, kind="stable")
    best = best[gaps[best] != 0][:count]
    errors, types = Confusion(pairs, OBSERVED_STEEPNESS).errors, np.array(reference.types)[codes]
    return pd.DataFrame(
        {
            "gene": reference.genes.names[outsiders[best]],
            "higher": np.where(gaps[best] > 0, *types),
            "lower": np.where(gaps[best] < 0, *types),
            "distance": np.sqrt(squared[best]),
            "gain": np.sqrt(squared[best]) - np.sqrt(now),
            "confused": 100 * errors(squared[best]),
            "confused_now": 100 * errors(now)[0],
        }
    )


def _try_in_place(given: Contributions, place: int) -> tuple[np.ndarray, np.ndarray]:
    """For each outsider, the share of a gene's work that it restores: capped by pair, and not.

    A pair counts by its dependence on the gene and by the confusion that the loss would cause.
    The cap keeps a gene that is splendid for one pair from making up for the pairs that it fails.
    A gene that serves no pair leaves nothing to restore, so the best addition leads.
    """
    exchanges, members = given.exchanges, len(given.genes)
    served = given.served(place)[:PAIRS_RESTORED]
    if len(served) == 0:
        losses = given.confusion(exchanges.replacing(place)[:, members:])
        return np.ones(len(losses)), -losses
    without = exchanges.without_each[served, place, None]
    lost = exchanges.squared[served, None] - without
    restored = (exchanges.replacing(place, served)[:, members:] - without) / lost
    errors = given.confusion.errors
    harm = errors(without[:, 0]) - errors(exchanges.squared[served])
    weights = given.pairs.weight[served] * given.shares(place)[served] * harm
    weights = weights / weights.sum()
    return (weights @ np.minimum(restored, 1)).round(6), weights @ restored


def _for_its_goal(
    problem: Problem, panel: Panel, column: int, goal: str
) -> tuple[np.ndarray, np.ndarray]:
    """Outsiders that serve the same goal, and how much of this gene's variation each one shares."""
    reference = problem.reference
    outsiders = _outsiders(problem, panel)
    outsiders = outsiders[problem.sound[outsiders]]
    if goal == "condition":
        effects = responses_to(reference, str(panel.design.condition)).effects
        own, others = abs(effects[:, column]), effects[:, outsiders] * np.sign(effects[:, [column]])
        return outsiders, own @ np.minimum(others, own[:, None]).clip(0) / (own @ own)
    if goal == "sets":
        mates = np.concatenate([x for x in members_of(problem).values() if column in x])
        outsiders = outsiders[np.isin(outsiders, mates) & detectable(reference)[outsiders]]
    else:
        outsiders = outsiders[np.isin(outsiders, variation_of(reference).columns)]
    return outsiders, shared_variation(reference, column, outsiders)


def _worth_trying(problem: Problem, panel: Panel, count: int) -> np.ndarray:
    """The best outsiders and, under a budget, also the best that fit whichever gene leaves."""
    signal, pairs = signal_of(problem.reference), Pairs.of(problem.weights)
    outsiders = _outsiders(problem, panel)
    best = screen(signal, pairs, outsiders, count)
    if _fits(problem, panel, best).all():
        return best
    dim = screen(signal, pairs, outsiders[_fits(problem, panel, outsiders)], count // 2)
    return problem.by_name(np.union1d(best, dim))


def _outsiders(problem: Problem, panel: Panel) -> np.ndarray:
    free = problem.allowed & ~problem.reference.genes.names.isin(panel.measured)
    return problem.by_name(np.flatnonzero(free))


def _fits(
    problem: Problem, panel: Panel, columns: np.ndarray, leaving: str | None = None
) -> np.ndarray:
    """Whether each of `columns` could join the panel within the load budget."""
    if problem.budget is None:
        return np.ones(len(columns), dtype=bool)
    staying = problem.reference.genes.positions([g for g in panel.measured if g != leaving])
    room = problem.budget.max_load - problem.budget.load[:, staying].sum(axis=1)
    return (problem.budget.load[:, columns] <= room[:, None]).all(axis=0)
