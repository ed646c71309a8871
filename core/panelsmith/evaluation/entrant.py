"""A panel as it is put to the test, and how it is chosen again from a part of the cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.folds import Folds
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.options import as_names
from panelsmith.progress import Progress
from panelsmith.reference.reference import Reference
from panelsmith.selection.condition import responses_to
from panelsmith.selection.design import Assay, AssayLimits, Design
from panelsmith.selection.goals import state_places
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import pose_problem, resolve
from panelsmith.selection.select import select_columns

GeneList = Panel | Iterable[str]
FIXED_LIST = (
    "Optimistic if these genes were chosen from this reference: they were then picked to suit the "
    "very cells that score them. For a list from elsewhere, the score is fair."
)
SAVED_LIST = (
    "Optimistic: the saved genes are scored as a fixed list, because their settings would choose "
    "other genes today. They were picked to suit the very cells that score them."
)


@dataclass(frozen=True, eq=False)
class Entrant:
    """A panel as it is put to the test: the `columns` that it measures, base panel included.

    Unless it is `chosen_again` in each fold, its `design` only says what matters and in which
    assay. `optimism` says why a score may be too high. `missing` entries matched no gene.
    """

    design: Design
    columns: np.ndarray
    chosen_again: bool
    optimism: tuple[str, ...]
    missing: Mapping[str, Sequence[str]]

    @property
    def notes(self) -> list[str]:
        names = with_near_matches(self.missing)
        return [f"Left out, as no single gene of the reference matches: {names}."] * bool(names)

    def choose(self, training: Reference, progress: Progress) -> np.ndarray:
        """The columns, if only the cells of `training` had been there to choose from."""
        return select_again(training, self.design, progress) if self.chosen_again else self.columns

    def in_folds(self, folds: Folds, progress: Progress) -> list[np.ndarray]:
        """The columns for each fold."""
        if not self.chosen_again:
            return [self.columns] * len(folds)
        panels = []
        for training, batch, inside in folds.trainings(progress):
            entrant = self._within_file(folds, batch) if folds.by_file else self
            panels += [entrant.choose(training, inside)] * len(batch)
        return panels

    def _within_file(self, folds: Folds, batch: list[int]) -> Entrant:
        """A file can only test the genes that it has; the experiment would measure any."""
        genes, files = folds.reference.genes, folds.cells.file[np.isin(folds.fold, batch)]
        measured = folds.reference.donors.measured[np.unique(files)].any(axis=0)
        if measured.all():
            return self
        if self.design.choose_from:
            measured &= genes.names.isin(match_genes(self.design.choose_from, genes).genes)
        return replace(self, design=replace(self.design, choose_from=genes.names[measured]))


def enter(reference: Reference, panel: Panel | Design | Entrant, progress: Progress) -> Entrant:
    """A panel counts as its design. A saved one that the design no longer gives is a fixed list."""
    if isinstance(panel, Entrant):
        return panel
    if isinstance(panel, Design):
        columns = select_columns(reference, panel, progress)
        entrant = Entrant(panel, columns, True, fixed_beforehand(panel), {})
    else:
        columns = reference.genes.positions(match_genes(panel.measured, reference.genes).genes)
        lost = match_genes([*panel.base, *panel.genes], reference.genes).unmatched
        lost = {gene: near for gene, near in lost.items() if gene not in panel.design.require}
        entrant = Entrant(panel.design, columns, True, fixed_beforehand(panel.design), lost)
        if panel.saved and not _gives(reference, panel.design, columns, progress):
            entrant = replace(entrant, chosen_again=False, optimism=(SAVED_LIST,))
    if not len(columns):
        raise PanelsmithError("None of the panel's genes is in the reference. Raise m.")
    return entrant


def _gives(reference: Reference, design: Design, columns: np.ndarray, progress: Progress) -> bool:
    with suppress(PanelsmithError):
        return {*select_columns(reference, design, progress)} == {*columns}
    return False


def enter_list(
    reference: Reference, genes: GeneList, design: Design, *, skip_missing: bool = False
) -> Entrant:
    """These very genes. A `Panel` brings its own design."""
    entries = as_names(genes.measured if isinstance(genes, Panel) else genes)
    if not entries:
        raise PanelsmithError("The gene list is empty. Name at least one gene.")
    match = match_genes(entries, reference.genes)
    missing = with_near_matches(match.unmatched)
    if not match.genes:
        raise PanelsmithError(
            f"No gene of the list is in the reference: {missing}. Check the spelling and species."
        )
    if missing and not skip_missing:
        raise PanelsmithError(
            f"No single gene of the reference matches {missing}. Correct the spelling, or skip "
            "missing genes."
        )
    columns = reference.genes.positions(match.genes)
    design = replace(design_of(genes, design), m=len(columns), base=(), require=(), keep=())
    design = replace(design, priorities=design.priorities.among(reference.labels.categories))
    return Entrant(design, columns, False, (FIXED_LIST,), match.unmatched)


def design_of(genes: GeneList | None, otherwise: Design) -> Design:
    return genes.design if isinstance(genes, Panel) else otherwise


def fixed_beforehand(design: Design) -> tuple[str, ...]:
    """A warning if the design names genes, which the folds then cannot choose for themselves."""
    if kept := {*design.keep} - {*design.require}:
        return (
            f"Optimistic: {counted(len(kept), 'gene')} kept from an earlier panel cannot be chosen "
            "again for the test, and the cells that score them had a say in picking them.",
        )
    named = {
        f"the {counted(len(design.require), 'required gene')}": design.require,
        "the base panel": design.base,
        "the list to choose from": design.choose_from,
        "the preferred genes": design.prefer,
    }
    which = name_some(words for words, genes in named.items() if genes)
    warning = f"If you picked {which} from this same reference, the score is too high."
    return (warning,) if which else ()


def select_again(resample: Reference, design: Design, progress: Progress) -> np.ndarray:
    """The columns, base panel included, that the design measures when it sees only `resample`.

    A design that just works on all cells may by chance lack a gene or pass its budget here. It is
    then eased by as little as these cells need, so the cells left out still have no say.
    """
    if not {*design.targets} & {*resample.types}:
        design = replace(design, targets=())
    if design.condition:
        try:
            responses_to(resample, design.condition)
        except PanelsmithError:  # The donor left out was the only treated one, say.
            places = state_places(resolve(resample, design))
            design = replace(design, condition=None, states=min(places / design.m, 1))
    with suppress(PanelsmithError):
        return select_columns(resample, design, progress)
    design = replace(design, m=min(design.m, possible_sizes(resample, design)[1]))
    problem = pose_problem(resample, design)
    if design.assay and problem.budget:
        load, free = problem.budget.load, np.flatnonzero(problem.allowed)
        dimmest = free[np.argsort(load[:, free].max(axis=0), kind="stable")[: problem.slots]]
        needed = load[:, [*problem.fixed, *dimmest]].sum(axis=1).max() * (1 + 1e-6)
        design = replace(design, assay=_Eased(design.assay, max(needed, problem.budget.max_load)))
    return select_columns(resample, design, progress)


def possible_sizes(reference: Reference, design: Design) -> tuple[int, int]:
    """The number of required and kept genes, and the largest m that the design allows."""
    named = max(len({*design.require, *design.keep}), 1)
    problem = pose_problem(reference, replace(design, m=named))
    return named - problem.slots, named - problem.slots + int(problem.allowed.sum())


@dataclass(frozen=True, eq=False)
class _Eased(Assay):
    """An assay with another budget."""

    assay: Assay
    max_load: float

    def limits(self, reference: Reference) -> AssayLimits:
        limits = self.assay.limits(reference)
        assert limits.budget is not None
        return replace(limits, budget=replace(limits.budget, max_load=self.max_load))
