"""A design resolved against one reference: the input of every method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
    excluded: tuple[str, ...]
    allowed: np.ndarray
    weights: np.ndarray
    budget: Budget | None = None
    efficiency: float = 1.0
    notes: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    progress: Progress = silent

    @property
    def fixed(self) -> np.ndarray:
        return np.concatenate([self.base, self.required])

    @property
    def room(self) -> np.ndarray:
        """The load that the fixed genes leave to each type."""
        assert self.budget is not None
        return self.budget.max_load - self.budget.load[:, self.fixed].sum(axis=1)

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
    """Resolve a design, and refuse wishes that conflict."""
    problem = resolve(reference, design)
    if problem.conflicts:
        raise PanelsmithError(problem.conflicts[0])
    return replace(problem, progress=progress)


def resolve(reference: Reference, design: Design) -> Problem:
    """Match the gene lists and apply the assay's limits. Conflicts are only listed."""
    genes = reference.genes
    require, exclude, base, choose_from = (
        match_genes(entries, genes)
        for entries in (design.require, design.exclude, design.base, design.choose_from)
    )
    excluded = [*exclude.genes, *(gene for group in exclude.ambiguous.values() for gene in group)]
    conflicts = list(_conflicts(require, {*excluded, *exclude.not_found}, design))
    keep = match_genes(design.keep, genes)
    kept = [gene for gene in keep.genes if gene not in excluded]
    required = [gene for gene in dict.fromkeys([*require.genes, *kept]) if gene not in base.genes]
    staying = [gene for gene in keep.not_found if gene not in exclude.not_found]
    absent = tuple(dict.fromkeys([*require.not_found, *staying]))
    slots = design.m - len(required) - len(absent)
    if slots < 0:
        conflicts.append(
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
        conflicts.append(
            f"m is {design.m}, but only {counted(most, 'gene')} can be used "
            f"({'; '.join(counts)}). Lower m, or allow more genes."
        )
    insisted = genes.positions([*base.genes, *require.genes])
    return Problem(
        reference=reference,
        design=design,
        slots=slots,
        required=genes.positions(required),
        kept=frozenset([*kept, *staying]) - {*require.genes, *require.not_found},
        base=genes.positions(base.genes),
        absent=absent,
        excluded=tuple(dict.fromkeys(excluded)),
        allowed=allowed,
        weights=pair_weights(reference, design.priorities),
        budget=limits.budget.given(insisted) if limits and limits.budget else None,
        efficiency=limits.efficiency if limits else 1.0,
        notes=(*notes, *(limits.notes if limits else ())),
        conflicts=tuple(conflicts),
    )


def usable_genes(reference: Reference) -> np.ndarray:
    """Mask of the genes whose value is not the same in every cell."""
    summary = reference.summary
    return (np.ptp(summary.mean, axis=0) > 1e-9) | (summary.variance.max(axis=0) > 1e-9)


def _conflicts(require: GeneMatch, excluded: set[str], design: Design) -> Iterator[str]:
    if both := [gene for gene in (*require.genes, *require.not_found) if gene in excluded]:
        yield (
            f"Both required and excluded: {name_some(both)}. Remove each from one of the two lists."
        )
    for entry, options in require.ambiguous.items():
        yield (
            f"The required gene '{entry}' could be any of {name_some(options)}. Name one of them."
        )
    if require.not_found and not design.keep_absent:
        yield (
            f"Required, but not in the reference: {with_near_matches(require.not_found)}. Correct "
            "the spelling, or let absent genes (such as a transgene) keep their slot."
        )


def _unmatched(where: str, entries: Mapping[str, Sequence[str]]) -> list[str]:
    if not entries:
        return []
    return [f"In the {where}, no single gene matches {with_near_matches(entries)}."]
