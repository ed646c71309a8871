"""Give each gene a round and a channel at the least cost, by a small integer program."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

MOST_FILLINGS = 400_000
"""Ways to fill one round, as for 24 genes in 4 channels. With more, a proof takes over a second."""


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
        """The cost of these places, which are numbered round by round; infinite if barred."""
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

    A large plan starts from the cheapest channels, and is then improved by exchanges.
    """
    genes, _, channels = costs.allowed.shape
    is_exact = (genes + 1) ** channels <= MOST_FILLINGS
    if (places := _best_rounds(costs) if is_exact else _best_channels(costs)) is None:
        return None
    places = places if is_exact else _exchanged(costs, places)
    return Placement(places // channels, places % channels, is_exact)


def _best_rounds(costs: PlacementCosts) -> np.ndarray | None:
    """Each gene's place, by set partitioning: every gene is in exactly one of the chosen rounds.

    A candidate round is a set of genes in its cheapest order. Rounds that allow the same places are
    of one kind and share their candidates, so the solver need not try their permutations.
    """
    genes, _, channels = costs.allowed.shape
    fillings, members, prices = _fillings(costs)
    kinds, kind_of = np.unique(costs.allowed.swapaxes(0, 1), axis=0, return_inverse=True)
    candidates = []
    for kind, allowed in enumerate(np.pad(kinds, [(0, 0), (0, 1), (0, 0)], constant_values=True)):
        rows = np.flatnonzero(allowed[fillings, np.arange(channels)].all(axis=1))
        cheapest = np.unique(members[rows] @ 2.0 ** np.arange(genes), return_index=True)[1]
        candidates += [(row, kind) for row in rows[cheapest]]
    rows, of_kind = np.array(candidates, dtype=int).reshape(-1, 2).T
    uses = np.eye(len(kinds))[of_kind]
    if (taken := _partition(prices[rows], members[rows], uses, np.bincount(kind_of))) is None:
        return None
    places, free = np.zeros(genes + 1, dtype=int), kind_of.tolist()
    for k in sorted(taken, key=lambda k: fillings[rows[k]].min()):
        free[number := free.index(of_kind[k])] = -1
        places[fillings[rows[k]]] = number * channels + np.arange(channels)
    return places[:genes]


def _fillings(costs: PlacementCosts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every way to fill one round, cheapest first: each channel's gene, a mask of them, the price.

    An empty channel has the number after the last gene. Genes that share the round save what it
    would cost to keep them apart.
    """
    genes, rounds, channels = costs.allowed.shape
    fillings = np.indices((genes + 1,) * channels).reshape(channels, -1).T
    members = np.eye(genes + 1, genes, dtype=np.int8)[fillings].sum(axis=1, dtype=np.int8)
    valid = (members <= 1).all(axis=1) & (members.sum(axis=1) >= genes - (rounds - 1) * channels)
    for group in costs.exclusive:
        valid &= members[:, group].sum(axis=1) <= 1
    fillings, members = fillings[valid], members[valid]
    channel, beside, apart = (np.pad(x, (0, 1)) for x in (costs.channel, costs.beside, costs.apart))
    prices = channel[fillings, np.arange(channels)].sum(axis=1)
    for one, other in permutations(range(channels), 2):
        pairs = fillings[:, one], fillings[:, other]
        prices += costs.neighbours[one, other] * beside[pairs] - apart[pairs]
    order = np.argsort(prices, kind="stable")
    return fillings[order], members[order], prices[order]


def _best_channels(costs: PlacementCosts) -> np.ndarray | None:
    """Each gene's place at the least cost of channels, whatever its neighbours."""
    genes, rounds, channels = costs.allowed.shape
    gene, place = np.nonzero(costs.allowed.reshape(genes, -1))
    in_round = np.eye(rounds)[place // channels]
    groups = (in_round * np.isin(gene, group)[:, None] for group in costs.exclusive)
    uses = np.hstack([np.eye(rounds * channels)[place], *groups])
    taken = _partition(costs.channel[gene, place % channels], np.eye(genes)[gene], uses, 1)
    return None if taken is None else place[taken]


def _partition(
    prices: np.ndarray, members: np.ndarray, uses: np.ndarray, capacity: np.ndarray | int
) -> np.ndarray | None:
    """The cheapest rows that have each gene among their `members` once, within the `capacity`."""
    from scipy.optimize import milp  # Slow to import.

    if not len(prices):
        return None
    constraints = [(members.T, 1, 1), (uses.T, 0, capacity)]
    options = {"mip_rel_gap": 0, "presolve": False}
    found = milp(prices, integrality=1, bounds=(0, 1), constraints=constraints, options=options)
    return None if found.x is None else np.flatnonzero(found.x > 0.5)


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
