"""Give each gene a round and a channel at the least cost, by a small integer program."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

MOST_EXACT = 180
"""Choices of a gene and a place, as for 12 genes in 15 places. Beyond, a proof takes minutes."""


@dataclass(frozen=True, eq=False)
class PlacementCosts:
    """What each choice costs. The matrices of genes by genes are 0 on and below their diagonal.

    `channel` is genes by channels. `beside` is paid by two genes in one round, in channels that are
    `neighbours`, and `apart` by two genes in different rounds. `allowed` is genes by rounds by
    channels. No two genes of a group in `exclusive` may share a round.
    """

    channel: np.ndarray
    beside: np.ndarray
    apart: np.ndarray
    neighbours: np.ndarray
    allowed: np.ndarray
    exclusive: tuple[list[int], ...] = ()

    def total(self, places: np.ndarray) -> float:
        """The cost of giving each gene this place, counted round by round; infinite if barred."""
        genes, (rounds, channels) = np.arange(len(places)), np.divmod(places, len(self.neighbours))
        clash = any(len(set(rounds[group])) < len(group) for group in self.exclusive)
        if clash or not self.allowed[genes, rounds, channels].all():
            return np.inf
        beside = self.beside * self.neighbours[channels][:, channels]
        pairs = np.where(rounds[:, None] == rounds, beside, self.apart)
        return float(self.channel[genes, channels].sum() + pairs.sum())


@dataclass(frozen=True, eq=False)
class Placement:
    """Each gene's round and channel, from 0. It is `proven` if no other placement costs less."""

    rounds: np.ndarray
    channels: np.ndarray
    proven: bool


def place_genes(costs: PlacementCosts) -> Placement | None:
    """The cheapest placement, or None if the allowed places cannot hold the genes.

    A large plan is solved without the costs of pairs, which gives a lower bound, and is then
    improved by exchanges.
    """
    is_exact = _without_mirror_images(costs.allowed).sum() <= MOST_EXACT
    solved = costs if is_exact else replace(costs, beside=0 * costs.beside, apart=0 * costs.apart)
    if (places := _solve(solved)) is None:
        return None
    bound, places = solved.total(places), places if is_exact else _exchanged(costs, places)
    rounds, channels = np.divmod(places, len(costs.neighbours))
    return Placement(rounds, channels, costs.total(places) <= bound + 1e-9)


def _exchanged(costs: PlacementCosts, places: np.ndarray) -> np.ndarray:
    """Exchange the contents of two places for as long as that lowers the cost."""
    best, before = costs.total(places), np.inf
    while best < before:
        before = best
        for one, other in combinations(range(costs.allowed[0].size), 2):
            trial = np.where(places == one, other, np.where(places == other, one, places))
            if (trial != places).any() and (cost := costs.total(trial)) < best - 1e-9:
                best, places = cost, trial
    return places


def _solve(costs: PlacementCosts) -> np.ndarray | None:
    """Each gene's place, by an integer program.

    x[g, r, c] is 1 if gene g is in round r and channel c. Each pair that can cost something has
    one more variable, which is held up to 1 when the pair is side by side, or apart.
    """
    from scipy.optimize import LinearConstraint, milp  # Slow to import.
    from scipy.sparse import coo_array

    genes, rounds, channels = costs.allowed.shape
    x = np.arange(costs.allowed.size).reshape(costs.allowed.shape)
    prices = list(np.broadcast_to(costs.channel[:, None], x.shape).ravel())
    entries: list[tuple[int, int, int]] = []
    limits: list[tuple[float, float]] = []

    def constrain(plus: Any, minus: Any = (), low: float = -np.inf, high: float = 1) -> None:
        for sign, variables in ((1, plus), (-1, minus)):
            entries.extend((len(limits), at, sign) for at in np.ravel(variables).astype(int))
        limits.append((low, high))

    for gene in range(genes):
        constrain(x[gene], low=1)
    for r, c in product(range(rounds), range(channels)):
        constrain(x[:, r, c])
    for group, r in product(costs.exclusive, range(rounds)):
        constrain(x[group, r])
    for one, other in np.argwhere(costs.beside):
        for r, c in product(range(rounds), range(channels)):
            constrain([x[one, r, c], *x[other, r, costs.neighbours[c]]], [len(prices)])
        prices.append(costs.beside[one, other])
    for one, other in np.argwhere(costs.apart):
        for r in range(rounds):
            constrain(x[one, r], [*x[other, r], len(prices)], high=0)
        prices.append(costs.apart[one, other])

    upper = np.ones(len(prices))
    upper[: x.size] = _without_mirror_images(costs.allowed).ravel()
    rows, columns, signs = np.array(entries, dtype=np.int32).T
    matrix = coo_array((signs, (rows, columns)), shape=(len(limits), len(prices)))
    found = milp(
        prices,
        integrality=np.arange(len(prices)) < x.size,
        bounds=(0, upper),
        constraints=LinearConstraint(matrix, *np.transpose(limits)),
        options={"mip_rel_gap": 0},
    )
    return None if found.x is None else found.x[: x.size].reshape(genes, -1).argmax(axis=1)


def _without_mirror_images(allowed: np.ndarray) -> np.ndarray:
    """Rounds that no choice tells apart can be renumbered: gene k needs only the first k + 1."""
    free = np.flatnonzero((allowed == allowed[:, -1:]).all(axis=(0, 2)))
    allowed = allowed.copy()
    for gene in range(min(len(free), len(allowed))):
        allowed[gene, free[gene + 1 :]] = False
    return allowed
