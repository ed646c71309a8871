"""Give each gene a round and a channel at the least cost, by a small integer program."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

MOST_NODES = 200
"""The search ends after so many branches, and not on a clock, so that its answer never varies."""


@dataclass(frozen=True, eq=False)
class PlacementCosts:
    """What each choice costs. The matrices of genes by genes count only above their diagonal.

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


@dataclass(frozen=True, eq=False)
class Placement:
    """Each gene's round and channel, from 0. It is `proven` if no other placement costs less."""

    rounds: np.ndarray
    channels: np.ndarray
    proven: bool


def place_genes(costs: PlacementCosts) -> Placement | None:
    """The cheapest placement, or None if the allowed places cannot hold the genes.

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
    for one, other in np.argwhere(np.triu(costs.beside, 1)):
        for r, c in product(range(rounds), range(channels)):
            constrain([x[one, r, c], *x[other, r, costs.neighbours[c]]], [len(prices)])
        prices.append(costs.beside[one, other])
    for one, other in np.argwhere(np.triu(costs.apart, 1)):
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
        options={"node_limit": MOST_NODES, "mip_rel_gap": 0},
    )
    if found.x is None:
        return None
    places = found.x[: x.size].reshape(genes, -1).argmax(axis=1)
    return Placement(places // channels, places % channels, found.status == 0)


def _without_mirror_images(allowed: np.ndarray) -> np.ndarray:
    """Rounds that no choice tells apart can be renumbered: gene k needs only the first k + 1."""
    free = np.flatnonzero((allowed == allowed[:, -1:]).all(axis=(0, 2)))
    allowed = allowed.copy()
    for gene in range(min(len(free), len(allowed))):
        allowed[gene, free[gene + 1 :]] = False
    return allowed
