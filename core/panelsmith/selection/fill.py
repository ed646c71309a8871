"""Fill a panel without breaking the load budget."""

from __future__ import annotations

import numpy as np

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.selection.problem import Problem

SEARCH_SECONDS = 5.0
INFEASIBLE = 2


class Allowance:
    """What is left of a load budget while slots are being filled.

    `room` is each type's load to spend and `load` is types by genes. The `reserve` holds one dim
    gene for each open slot, dimmest first, so that the panel can always be completed. The higher
    the `thrift`, the more a gene's load counts against it; at 0 the best gene that fits is taken.
    """

    def __init__(
        self, load: np.ndarray, room: np.ndarray, reserve: np.ndarray, thrift: float
    ) -> None:
        self._load, self.reserve, self._thrift = load, list(reserve), thrift
        self._spare = room - load[:, reserve].sum(axis=1)

    def fits(self, genes: np.ndarray) -> np.ndarray:
        """Whether the panel could still be completed with each of these genes in it."""
        return self.may_replace(self.reserve[-1], genes) | np.isin(genes, self.reserve)

    def worth(self, genes: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Gain for the slot and load spent, or minus infinity where a gene does not fit."""
        load, room = self._load[:, genes], self._spare + self._load[:, self.reserve[-1]]
        fair_shares = len(self.reserve) * (load / np.maximum(room, 1e-9)[:, None]).max(axis=0)
        return np.where(self.fits(genes), gains / (1 + self._thrift * fair_shares), -np.inf)

    def spend(self, gene: int) -> None:
        released = gene if gene in self.reserve else self.reserve[-1]
        self.reserve.remove(released)
        self.exchange(released, gene)

    def may_replace(self, leaving: int, genes: np.ndarray) -> np.ndarray:
        room = self._spare + self._load[:, leaving]
        return (self._load[:, genes] <= room[:, None]).all(axis=0) & ~np.isin(genes, self.reserve)

    def exchange(self, leaving: int, joining: int) -> None:
        self._spare = self._spare + self._load[:, leaving] - self._load[:, joining]


def fill_slots(problem: Problem, preferred: np.ndarray) -> np.ndarray:
    """The first columns of `preferred` that fit, always leaving room for the remaining slots."""
    if problem.budget is None:
        return preferred[: problem.slots]
    allowance = Allowance(problem.budget.load, problem.room, dimmest_genes(problem, preferred), 0)
    chosen: list[int] = []
    for column in preferred:
        if len(chosen) == problem.slots:
            break
        if allowance.fits(np.array([column]))[0]:
            allowance.spend(column)
            chosen.append(column)
    return np.array(chosen, dtype=np.intp)


def dimmest_genes(problem: Problem, candidates: np.ndarray) -> np.ndarray:
    """Genes that fill the slots within the budget, dimmest first. Refuses if there are none."""
    assert problem.budget is not None
    load, max_load = problem.budget.load, problem.budget.max_load
    ranked = candidates[np.argsort(load[:, candidates].max(axis=0).round(9), kind="stable")]
    panel = np.concatenate([problem.fixed, ranked[: problem.slots]])
    totals = load[:, panel].sum(axis=1)
    if totals.max() <= max_load:
        return ranked[: problem.slots]
    # The dimmest genes may all shine in one type, while brighter ones spread over several.
    if (spread := _any_that_fit(load[:, ranked], problem.room, problem.slots)) is not None:
        return ranked[spread]
    worst = int(totals.argmax())
    names = problem.reference.genes.names
    blamed = panel[np.argsort(-load[worst, panel], kind="stable")]
    blamed = blamed[load[worst, blamed] >= 0.01 * load[worst, blamed[0]]]
    shares = load[worst].round(1)
    culprits = name_some((f"{names[gene]} ({shares[gene]:,g})" for gene in blamed), 5)
    raise PanelsmithError(
        f"The load budget of {max_load:,g} cannot be met: even with the dimmest genes, "
        f"{problem.reference.types[worst]} reaches {totals.max():,.1f}, from {culprits}. "
        "Raise the budget, lower m, or take bright genes out of the required and base lists."
    )


def _any_that_fit(load: np.ndarray, room: np.ndarray, count: int) -> np.ndarray | None:
    """Ascending positions of `count` columns whose sum is within `room` in every row, or None."""
    from scipy.optimize import LinearConstraint, milp  # Slow to import, and seldom needed.

    usable = np.flatnonzero((load <= room[:, None]).all(axis=0))
    if not 0 < count <= len(usable):
        return None
    # Each row's own dimmest genes give a bound that settles most refusals without a search.
    if (np.sort(load[:, usable], axis=1)[:, :count].sum(axis=1) > room).any():
        return None
    found = milp(
        np.zeros(len(usable)),
        integrality=1,
        bounds=(0, 1),
        constraints=[
            LinearConstraint(load[:, usable], ub=room),
            LinearConstraint(np.ones(len(usable)), count, count),
        ],
        options={"time_limit": SEARCH_SECONDS, "presolve": False},
    )
    if found.x is None and found.status != INFEASIBLE:
        raise PanelsmithError(
            f"The crowding budget is so tight that a search of {SEARCH_SECONDS:g} s found no panel "
            "within it, though there may be one. Raise the budget or lower m."
        )
    if found.x is None:
        return None
    chosen = usable[found.x > 0.5]
    # The solver's tolerance must not let a type past the budget.
    return chosen if (load[:, chosen].sum(axis=1) <= room).all() else None
