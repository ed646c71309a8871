"""Genes for variation within types.

Each type is split into groups of like cells, and the default method's search parts the groups of
one type as it would part types. Unlike principal components, groups give a rare state its due.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from panelsmith.reference.reference import Reference
from panelsmith.reference.summary import summarise_blocks, total
from panelsmith.selection.priors import prior_of
from panelsmith.selection.problem import Problem
from panelsmith.selection.refined import grow, readability
from panelsmith.selection.search import Loss
from panelsmith.selection.signal import Signal, signal_of
from panelsmith.selection.variation import variation_of

GROUPS_PER_ROOT_CELL = 0.25
"""A type of 400 cells is split into 5 groups."""
SMALLEST_GROUP = 10
STATE_BREADTH_POWER = 0.25
"""Softens the preference for specific genes, since a state may cut across the types."""


def state_genes(problem: Problem) -> Iterator[int]:
    """Yield genes for up to all of the open slots, each adding most to those before."""
    reference = problem.reference
    signal, weights = states_of(reference)
    if weights.any():
        loss = Loss.of(signal, weights, np.flatnonzero(weights.any(axis=1)))
        favour = readability(reference, prior_of(reference, problem.design)) ** STATE_BREADTH_POWER
        genes = grow(replace(problem, allowed=problem.sound), signal, loss, favour)
        yield from islice(genes, problem.slots)


def states_of(reference: Reference) -> tuple[Signal, np.ndarray]:
    """The signal of the groups, and a weight of 1 for each pair of groups of one type."""
    return reference.derived(_states)


def _states(reference: Reference) -> tuple[Signal, np.ndarray]:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    variation = variation_of(reference)
    cells, types = variation.cells, list[int]()
    points = variation.scores / (np.linalg.norm(variation.scores, axis=1, keepdims=True) + 1e-9)
    groups = np.full(len(cells), -1)
    for code in range(len(reference.types)):
        rows = np.flatnonzero(cells.codes == code)
        count = max(round(GROUPS_PER_ROOT_CELL * len(rows) ** 0.5), 1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Twin cells.
            found = KMeans(count, n_init=3, random_state=0).fit_predict(points[rows])
        for group in np.flatnonzero(np.bincount(found) >= min(SMALLEST_GROUP, len(rows))):
            groups[rows[found == group]] = len(types)
            types.append(code)
    cells = replace(cells, codes=groups).take(groups >= 0)
    blocks, names = tuple(summarise_blocks(cells, len(types))), tuple(map(str, range(len(types))))
    split = replace(reference, types=names, summary=total(blocks), blocks=blocks, sample=cells)
    return signal_of(split), np.equal.outer(types, types) - np.eye(len(types))
