"""Genes that show a condition, such as a treatment, within types and across donors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, stdtrit

from panelsmith.errors import PanelsmithError
from panelsmith.reference.cells import Cells
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference
from panelsmith.selection.problem import Problem

MOST_LEVELS = 12
FEWEST_DONOR_CELLS = 3
CONFIDENCE = 0.975
SMALLEST_EFFECT = 0.15
NOISE_FLOOR = 0.5
"""Added to each gene's variance, to favour large differences."""


@dataclass(frozen=True, eq=False)
class Responses:
    """`effects` has a row for each of the `contrasts` (type, level, usual level) and every gene.

    An effect is the lower confidence bound of a difference of means, in standard deviations of
    the cells, with its sign. `across_donors` is False if some contrast had only cells to go by.
    """

    contrasts: tuple[tuple[str, str, str], ...]
    effects: np.ndarray
    across_donors: bool

    def sentence(self, column: int) -> str:
        """Where a gene responds most."""
        row = int(np.abs(self.effects[:, column]).argmax())
        name, level, usual = self.contrasts[row]
        higher, lower = (level, usual) if self.effects[row, column] > 0 else (usual, level)
        return f"higher in {higher} than in {lower}, most clearly in {name}"


def condition_genes(responses: Responses, problem: Problem) -> Iterator[int]:
    """Yield genes that respond, for up to all of the open slots.

    Each raises the sum over contrasts of log(1 + summed squared effects) most, so a type in which
    the condition already shows draws fewer genes.
    """
    responds = np.abs(responses.effects).max(axis=0) >= SMALLEST_EFFECT
    allowed = problem.by_name(np.flatnonzero(problem.sound & responds))
    squared, free = responses.effects[:, allowed] ** 2, np.ones(len(allowed), dtype=bool)
    shown = (responses.effects[:, problem.fixed] ** 2).sum(axis=1, keepdims=True)
    for _ in range(min(problem.slots, len(allowed))):
        best = int(np.where(free, np.log1p(shown + squared).sum(axis=0), -1).argmax())
        free[best], shown = False, shown + squared[:, [best]]
        yield int(allowed[best])


def responses_to(reference: Reference, column: str) -> Responses:
    """Each level of a column against the commonest one, within each type."""
    return reference.derived(_responses, column)


def _responses(reference: Reference, column: str) -> Responses:
    obs, cells = reference.source.obs, reference.sample
    read_labels(obs, column)  # Refuses a missing column. Unlike a type, a treatment may be "none".
    condition = pd.Categorical(obs[column].astype("string").str.strip().replace("", None))
    names, levels = condition.categories, condition.codes[cells.rows]
    if not 2 <= len(names) <= MOST_LEVELS:
        raise PanelsmithError(
            f"A condition has 2 to {MOST_LEVELS} values, such as treated and untreated, and "
            f"'{column}' has {len(names):,}. Choose another column."
        )
    usual, found = int(condition.value_counts().to_numpy().argmax()), {}
    for code, name in enumerate(reference.types):
        sides = [
            _by_donor(cells.take((cells.codes == code) & (levels == level)))
            for level in range(len(names))
        ]
        for level, side in enumerate(sides):
            if level != usual and len(side.donors) and len(sides[usual].donors):
                found[name, names[level], names[usual]] = _effect(side, sides[usual])
    if not found:
        raise PanelsmithError(
            f"No type has cells under two values of '{column}', so they cannot be compared within "
            "a type. Choose another column, or coarser types."
        )
    effects, replicated = zip(*found.values(), strict=True)
    return Responses(tuple(found), np.array(effects), all(replicated))


@dataclass(frozen=True, eq=False)
class _Side:
    """The cells of one type and level: each donor's `mean` (NaN where not measured) and `sizes`."""

    donors: np.ndarray
    sizes: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def _by_donor(cells: Cells) -> _Side:
    donors, first, codes, sizes = np.unique(
        cells.donor, return_index=True, return_inverse=True, return_counts=True
    )
    shape, enough = (len(donors), len(cells)), sizes >= FEWEST_DONOR_CELLS
    average = sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(cells)))), shape)[enough]
    values = cells.sparse_values()
    mean, squares = (average @ values).toarray(), (average @ values.power(2)).toarray()
    variance = sizes[enough] @ (squares - mean**2) / max(sizes[enough].sum() - len(mean), 1)
    measured = cells.take(first[enough]).measured(np.arange(values.shape[1]))
    return _Side(donors[enough], sizes[enough], np.where(measured, mean, np.nan), variance.clip(0))


def _effect(one: _Side, other: _Side) -> tuple[np.ndarray, bool]:
    """Paired where donors have both levels, else between donors, else between cells."""
    both, first, second = np.intersect1d(one.donors, other.donors, return_indices=True)
    chance = one.variance / one.sizes.sum() + other.variance / other.sizes.sum()
    samples = [one.mean[first] - other.mean[second]] if len(both) > 1 else [one.mean, -other.mean]
    masked = [np.ma.masked_invalid(sample) for sample in samples]
    difference = np.ma.filled(sum(sample.mean(axis=0) for sample in masked), 0)
    between = sum(np.ma.filled(s.var(axis=0, ddof=1) / s.count(axis=0), 0) for s in masked)
    freedom = sum(len(sample) - 1 for sample in samples)
    # With two or three donors the exact quantile would let no gene pass.
    margin = np.maximum(
        stdtrit(max(freedom, 3), CONFIDENCE) * np.sqrt(between),
        ndtri(CONFIDENCE) * np.sqrt(chance),
    )
    spread = np.sqrt((one.variance + other.variance) / 2 + NOISE_FLOOR)
    bound = np.maximum(np.abs(difference) - margin, 0) / spread
    return np.copysign(bound, difference).round(6).astype(np.float32), min(map(len, samples)) > 1
