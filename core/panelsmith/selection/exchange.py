"""Exchange genes of a chosen panel: for preferred ones, and to lift the weakest pair to c."""

from __future__ import annotations

import numpy as np

from panelsmith.errors import counted
from panelsmith.selection.contrasts import Pairs, screen, signal_of
from panelsmith.selection.distances import Confusion, Distances, Exchanges
from panelsmith.selection.explain import OBSERVED_STEEPNESS
from panelsmith.selection.fill import Allowance
from panelsmith.selection.panel import WELL_APART, beside, reached_separation
from panelsmith.selection.problem import NEARLY_AS_WELL, Problem
from panelsmith.selection.refined import candidates, followed_pairs, views
from panelsmith.selection.rules import Rules

WATCHED_PAIRS, TRIED, MOST_EXCHANGES = 20, 24, 25
LEAST_LIFT = 0.003
EXCHANGED = 0.2
"""At most this share of the genes, times c cubed, is exchanged: one hopeless pair must not
draw the whole panel."""


def _rules(problem: Problem, columns: np.ndarray, members: int) -> Rules:
    """For a full panel: the fixed genes and the first `members` of `columns`."""
    allowance = None
    if problem.budget:
        load = problem.budget.load[:, columns]
        room = problem.room - load[:, :members].sum(axis=1)
        allowance = Allowance(load, room, np.zeros(0, dtype=np.intp), 0)
    rules = Rules(problem, columns, allowance)
    for member in range(members):
        rules.count(member, 1)
    return rules


def take_preferred(problem: Problem, chosen: np.ndarray) -> np.ndarray:
    """Give each preferred gene the place of a chosen one whose work it does nearly as well."""
    waiting = problem.by_name(
        np.setdiff1d(problem.preferred[problem.sound[problem.preferred]], chosen)
    )
    if not len(waiting) or not len(chosen):
        return chosen
    columns, members = np.concatenate([chosen, waiting]), np.arange(len(chosen))
    distances, loss = views(problem, followed_pairs(problem), columns)
    rules, exchanges = _rules(problem, columns, len(chosen)), Exchanges(distances, members)
    outside = np.arange(len(chosen), len(columns))
    merit = loss(distances.given(members).with_each())[outside]
    for gene in outside[np.argsort(merit, kind="stable")]:
        without = loss(exchanges.without_each)
        work = np.maximum(without - loss(exchanges.squared), 1e-12)
        # Work goes with the square of a difference between types.
        share = (without - loss(exchanges.joining(gene))) / work
        share[np.isin(columns[members], problem.preferred)] = 0
        for place in np.argsort(-share, kind="stable")[: (share >= NEARLY_AS_WELL**2).sum()]:
            if rules.may_replace(members[place], np.array([gene]))[0]:
                rules.exchange(members[place], gene)
                members[place] = gene
                exchanges = Exchanges(distances, members)
                break
    return columns[members]


def lift(problem: Problem, chosen: np.ndarray) -> tuple[np.ndarray, str]:
    """Exchange genes until every pair reaches c, and say what that traded.

    The sequence of exchanges does not depend on c, and each raises the weakest pair. c only says
    how far to follow it, so a higher c can never give a weaker pair.
    """
    reference, c, pairs = problem.reference, problem.design.c, Pairs.of(problem.weights)

    def reached(columns: np.ndarray) -> np.ndarray:
        panel = np.concatenate([problem.fixed, columns])
        return reached_separation(reference, panel)[pairs.first, pairs.second]

    now = reached(chosen)
    start, most = now.min(), min(int(EXCHANGED * c**3 * len(chosen) + 1e-9), MOST_EXCHANGES)
    short = f"The weakest pair stays at {beside(start, c)}, short of c = {c:g}."
    if start >= c or not most:
        state = f"Every pair already reaches c = {c:g}." if start >= c else short
        if not len(chosen):
            return chosen, f"{state} No gene is free to be exchanged."
        one, other = (reference.types[codes[now.argmin()]] for codes in (pairs.first, pairs.second))
        acts_from = max(start, (EXCHANGED * len(chosen)) ** (-1 / 3))
        advice = (
            f" Raise c past {acts_from:.2f}, and genes are exchanged wherever that widens the gap "
            f"between {one} and {other}."
        )
        return chosen, state + advice * bool(acts_from < WELL_APART)
    followed, free = followed_pairs(problem), problem.by_name(np.flatnonzero(problem.allowed))
    signal = signal_of(reference, problem.efficiency)
    weak = screen(signal, pairs.take(np.argsort(now, kind="stable")[:3]), free, 100)
    outsiders = np.setdiff1d(np.union1d(candidates(problem, followed, free), weak), chosen)
    columns = np.concatenate([chosen, problem.by_name(outsiders)])
    members, rules = np.arange(len(chosen)), _rules(problem, columns, len(chosen))
    confusion = Confusion(followed, OBSERVED_STEEPNESS)

    def distances(genes: np.ndarray) -> Distances:
        offered = np.concatenate([problem.fixed, columns[genes]])
        return Distances.of(signal, followed, offered).after(len(problem.fixed))

    before = after = float(confusion(distances(members).after(len(members)).squared))
    ending = "No further exchange raises it."
    for _ in range(most):
        problem.progress(0.95, "Lifting the weakest pair")
        watched = pairs.take(np.argsort(now, kind="stable")[:WATCHED_PAIRS])
        gains = _weakest_after(problem, watched, columns, members) - now.min()
        gains[:, members] = gains[np.isin(columns[members], problem.preferred)] = 0
        for place in np.flatnonzero(gains.max(axis=1, initial=0) > 0):
            gains[place] *= rules.may_replace(members[place], np.arange(len(columns)))
        gains[gains < LEAST_LIFT] = 0
        if not gains.any():
            break
        tried = np.argsort(-gains.max(axis=0), kind="stable")[:TRIED]
        tried = tried[gains[:, tried].any(axis=0)]
        offered = distances(np.concatenate([members, tried]))
        row, best, confused = _best_bargain(offered, confusion, gains[:, tried])
        gene = int(tried[best])
        trial = np.where(np.arange(len(members)) == row, gene, members)
        if (then := reached(columns[trial])).min() <= now.min():
            break
        rules.exchange(members[row], gene)
        members, now, after = trial, then, confused
        if now.min() >= c:
            ending = ""
            break
    else:
        further = "A higher c lets more genes be exchanged."
        ending = further if most < MOST_EXCHANGES else f"{most} exchanges are the most."
    if now.min() == start:
        return chosen, f"{short} No exchange of genes raises it."
    digits = 2 if now.min() - start >= 0.01 else 3
    return columns[members], (
        f"For c = {c:g}, exchanging {counted(int((members >= len(chosen)).sum()), 'gene')} "
        f"lifts the weakest pair "
        f"from {start:.{digits}f} to {now.min():.{digits}f}, and the estimated share of "
        f"misassigned cells goes from {before:.1%} to {after:.1%}. {ending}"
    ).strip()


def _weakest_after(
    problem: Problem, pairs: Pairs, columns: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """The least separation among `pairs`, members by columns, if the one made way for the other."""
    summary, fixed = problem.reference.summary, problem.fixed
    everything = np.concatenate([columns, fixed])
    mean, variance = summary.mean[:, everything], summary.variance[:, everything]

    def exchanged(terms: np.ndarray) -> np.ndarray:
        rest = terms[members].sum() + terms[len(columns) :].sum() - terms[members]
        return rest[:, None] + terms[: len(columns)]

    least = np.full((len(members), len(columns)), np.inf)
    for first, second in zip(pairs.first, pairs.second, strict=True):
        spread = np.maximum(exchanged(variance[first]), exchanged(variance[second])).clip(1e-12)
        np.minimum(least, exchanged((mean[first] - mean[second]) ** 2) / spread, out=least)
    return np.sqrt(least.clip(0)).round(6)


def _best_bargain(
    offered: Distances, confusion: Confusion, gains: np.ndarray
) -> tuple[int, int, float]:
    """The member and the newcomer that lift most for the confusion added, and that confusion.

    `gains` is members by newcomers, and `offered` has the members first.
    """
    exchanges = Exchanges(offered, np.arange(len(gains)))
    now, outside = float(confusion(exchanges.squared)), slice(len(gains), None)
    costs = (confusion(exchanges.without_each) - now).clip(0) + 1e-3
    places = np.argsort(-gains.max(axis=1) / costs, kind="stable")[:TRIED]
    after = np.array([confusion(exchanges.replacing(place, genes=outside)) for place in places])
    bargains = gains[places] / ((after - now).clip(0) + 1e-3)
    row, column = np.unravel_index(bargains.argmax(), bargains.shape)
    return int(places[row]), int(column), float(after[row, column])
