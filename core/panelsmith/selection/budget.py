"""Fill a panel without breaking the load budget."""

from __future__ import annotations

import numpy as np

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.selection.problem import Problem

SEARCH_SECONDS = 5.0
INFEASIBLE = 2


def too_bright(
    problem: Problem, chosen: np.ndarray, reserve: np.ndarray, best: np.ndarray
) -> np.ndarray:
    """Mask of the genes to give up, so that the crowded types come within the budget.

    In each, the brightest of the `chosen` go until it fits, and so does any gene as bright. The
    `reserve` can always fill the panel, and stays. So do the `best` markers, where there is room.
    """
    assert problem.budget is not None
    load, room = problem.budget.load, problem.room
    given_up = np.zeros(load.shape[1], dtype=bool)
    best = np.setdiff1d(best, problem.fixed)
    for code in np.argsort(room - load[:, chosen].sum(axis=1)):
        staying, row = chosen[~given_up[chosen]], load[code]
        if (excess := row[staying].sum() - room[code]) <= 0:
            continue
        spared = np.union1d(reserve, best)
        spared = spared if row[spared].sum() <= room[code] else reserve
        brightest = np.sort(row[np.setdiff1d(staying, spared)])[::-1]
        last = min(np.searchsorted(brightest.cumsum(), excess), len(brightest) - 1)
        given_up |= (row >= brightest[last]) & ~np.isin(np.arange(len(row)), spared)
    return given_up


def fill_slots(problem: Problem, preferred: np.ndarray) -> np.ndarray:
    """The first columns of `preferred` that fit, with a dim gene held back for each open slot."""
    if problem.budget is None:
        return preferred[: problem.slots]
    load, reserve = problem.budget.load, dimmest_genes(problem, preferred).tolist()
    spare, chosen = problem.room - load[:, reserve].sum(axis=1), []
    for column in preferred.tolist():
        if not reserve:
            break
        released = column if column in reserve else reserve[-1]
        if released == column or (load[:, column] - load[:, released] <= spare).all():
            spare = spare + load[:, released] - load[:, column]
            reserve.remove(released)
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
