"""A design resolved against one reference: the input of every method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.genes.match import GeneMatch, match_genes, with_near_matches
from panelsmith.options import check_positive
from panelsmith.progress import Progress, silent
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Budget, Design, Priorities

ACROSS_LINEAGES = 10.0


def pair_weights(reference: Reference, priorities: Priorities) -> np.ndarray:
    """A symmetric matrix, types by types, with 0 on the diagonal and for ignored pairs."""
    # Work over every label: a dropped type, or one that a resample lacks, is no mistake.
    names = list(reference.labels.categories)

    def place(name: str) -> int:
        if name not in names:
            reference.type_code(name)  # Raises, and lists the types.
        return names.index(name)

    def pair(first: str, second: str) -> tuple[list[int], list[int]]:
        if place(first) == place(second):
            raise PanelsmithError(f"A pair needs two different types; got '{first}' twice.")
        return [place(first), place(second)], [place(second), place(first)]

    by_type = np.ones(len(names))
    for name, weight in priorities.types.items():
        check_positive(f"The weight of '{name}'", weight)
        by_type[place(name)] = weight
    weights = np.outer(by_type, by_type)
    if priorities.hierarchy is not None:
        lineage = _lineages(reference, priorities.hierarchy)
        weights[lineage[:, None] != lineage] *= ACROSS_LINEAGES
    for first, second, weight in priorities.pairs:
        check_positive(f"The weight of '{first}' against '{second}'", weight)
        weights[pair(first, second)] *= weight
    stressed = {frozenset(entry[:2]) for entry in priorities.pairs}
    for first, second in priorities.ignore:
        if frozenset((first, second)) in stressed:
            raise PanelsmithError(
                f"'{first}' against '{second}' is both a priority and a pair that need not be told "
                "apart. Remove it from one of the two."
            )
        weights[pair(first, second)] = 0
    np.fill_diagonal(weights, 0)
    kept = [names.index(name) for name in reference.types]
    weights = weights[np.ix_(kept, kept)]
    if not weights.any():
        raise PanelsmithError(
            "Every pair of types is marked as one that need not be told apart. Keep at least one."
        )
    return weights


def _lineages(reference: Reference, column: str) -> np.ndarray:
    """For each label, the coarse label that most of its cells carry."""
    fine, coarse = reference.labels, read_labels(reference.source.obs, column)
    both = (fine.codes >= 0) & (coarse.codes >= 0)
    cells = np.zeros((len(fine.categories), len(coarse.categories) + 1))
    np.add.at(cells, (fine.codes[both], coarse.codes[both]), 1)
    lineage = cells.argmax(axis=1)
    if len(set(lineage)) < 2 or cells.max(axis=1).sum() < 0.8 * both.sum():
        raise PanelsmithError(
            f"'{column}' does not sort the types into lineages. Choose a coarser label column, in "
            "which the cells of each type share one value."
        )
    return lineage


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose `slots` genes among `allowed` to go with the `fixed` ones.

    Genes are column numbers of the reference. `allowed` is a mask without the fixed genes.
    `kept` names those of `required` that only stay from an earlier panel.
    `absent` names required genes that the reference lacks, which only take up room. `weights` is
    symmetric, types by types, and 0 for a pair that need not be told apart.
    """

    reference: Reference
    design: Design
    slots: int
    required: np.ndarray
    kept: frozenset[str]
    base: np.ndarray
    absent: tuple[str, ...]
    allowed: np.ndarray
    weights: np.ndarray
    budget: Budget | None = None
    efficiency: float = 1.0
    notes: tuple[str, ...] = ()
    progress: Progress = silent

    @property
    def fixed(self) -> np.ndarray:
        return np.concatenate([self.base, self.required])

    def by_name(self, columns: np.ndarray) -> np.ndarray:
        return self.reference.genes.by_name(columns)


@dataclass(frozen=True, eq=False)
class Solution:
    """A method's answer: the `slots` columns that it chose, without the fixed ones.

    Only the integer program has a `gap`, and says whether it `searched_all` candidates.
    """

    chosen: np.ndarray
    objective: float
    notes: tuple[str, ...] = ()
    gap: float | None = None
    searched_all: bool | None = None


def pose_problem(reference: Reference, design: Design, progress: Progress = silent) -> Problem:
    """Match the gene lists, apply the assay's limits, and refuse wishes that conflict."""
    genes = reference.genes
    require, exclude, base, choose_from = (
        match_genes(entries, genes)
        for entries in (design.require, design.exclude, design.base, design.choose_from)
    )
    excluded = [*exclude.genes, *(gene for group in exclude.ambiguous.values() for gene in group)]
    _check_required(require, {*excluded, *exclude.not_found}, design)
    kept = [gene for gene in match_genes(design.keep, genes).genes if gene not in excluded]
    required = [gene for gene in dict.fromkeys([*require.genes, *kept]) if gene not in base.genes]
    absent = tuple(require.not_found)
    slots = design.m - len(required) - len(absent)
    if slots < 0:
        raise PanelsmithError(
            f"{counted(design.m - slots, 'gene')} are required{' or kept' * bool(kept)}, "
            f"but m is {design.m}. Raise m, or require fewer."
        )

    notes = [
        *_unmatched("excluded genes", exclude.not_found),
        *_unmatched("base panel", base.unmatched),
        *_unmatched("list to choose from", choose_from.unmatched),
    ]
    if absent:
        notes.append(f"Not in the reference, but keeping a slot: {name_some(absent)}.")
    if owned := [gene for gene in require.genes if gene in base.genes]:
        notes.append(f"Required, but already in the base panel: {name_some(owned)}.")
    if owned := [gene for gene in base.genes if gene in exclude.genes]:
        notes.append(f"Excluded, but still measured by the base panel: {name_some(owned)}.")

    limits = design.assay.limits(reference) if design.assay else None
    demanded = genes.names.isin(set(require.genes) - set(base.genes))
    if limits and (unfit := genes.symbols[demanded & ~limits.allowed]).size:
        named = name_some(sorted(unfit))
        notes.append(f"Required, although the assay's rules would leave them out: {named}.")
    allowed = usable_genes(reference)
    counts = [f"{allowed.sum():,} vary in this reference"]
    for mask, words in (
        (design.choose_from and genes.names.isin(choose_from.genes), "are on your list"),
        (limits and limits.allowed, "suit the assay"),
        (excluded and ~genes.names.isin(excluded), "are not excluded"),
    ):
        if isinstance(mask, np.ndarray):
            allowed = allowed & mask
            counts.append(f"{allowed.sum():,} of those {words}")
    allowed[genes.positions([*required, *base.genes])] = False
    if slots > allowed.sum():
        most = design.m - slots + allowed.sum()
        raise PanelsmithError(
            f"m is {design.m}, but only {counted(most, 'gene')} can be used "
            f"({'; '.join(counts)}). Lower m, or allow more genes."
        )
    return Problem(
        reference=reference,
        design=design,
        slots=slots,
        required=genes.positions(required),
        kept=frozenset(kept) - set(require.genes),
        base=genes.positions(base.genes),
        absent=absent,
        allowed=allowed,
        weights=pair_weights(reference, design.priorities),
        budget=limits.budget if limits else None,
        efficiency=limits.efficiency if limits else 1.0,
        notes=(*notes, *(limits.notes if limits else ())),
        progress=progress,
    )


def usable_genes(reference: Reference) -> np.ndarray:
    """Mask of the genes whose value is not the same in every cell."""
    summary = reference.summary
    return (np.ptp(summary.mean, axis=0) > 1e-9) | (summary.variance.max(axis=0) > 1e-9)


def _check_required(require: GeneMatch, excluded: set[str], design: Design) -> None:
    if both := [gene for gene in (*require.genes, *require.not_found) if gene in excluded]:
        raise PanelsmithError(
            f"Both required and excluded: {name_some(both)}. Remove each from one of the two lists."
        )
    for entry, options in require.ambiguous.items():
        raise PanelsmithError(
            f"The required gene '{entry}' could be any of {name_some(options)}. Name one of them."
        )
    if require.not_found and not design.keep_absent:
        raise PanelsmithError(
            f"Required, but not in the reference: {with_near_matches(require.not_found)}. Correct "
            "the spelling, or let absent genes (such as a transgene) keep their slot."
        )


def _unmatched(where: str, entries: Mapping[str, Sequence[str]]) -> list[str]:
    if not entries:
        return []
    return [f"In the {where}, no single gene matches {with_near_matches(entries)}."]
