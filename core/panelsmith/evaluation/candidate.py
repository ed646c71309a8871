"""A panel under test, and how it is chosen again from a part of the cells."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.folds import Folds
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.options import as_names
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Assay, AssayLimits, Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import pose_problem, resolve
from panelsmith.selection.select import load_for, select_columns

GeneList = Panel | Iterable[str]
FIXED_LIST = (
    "The score is too high if these genes were chosen from this reference, and fair if they come "
    "from elsewhere."
)
SAVED_LIST = (
    "Optimistic: the saved genes are scored as a fixed list, because their settings would choose "
    "other genes today. They were chosen with the help of the cells that now test them."
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A panel under test: the `columns` of a `reference` that it measures, base panel included.

    Unless it is `chosen_again` in each fold, its `design` only says what matters and in which
    assay. `optimism` says why a score may be too high. `missing` names the entries left out.
    """

    reference: Reference
    design: Design
    columns: np.ndarray
    chosen_again: bool
    optimism: tuple[str, ...]
    missing: str = ""

    @property
    def genes(self) -> tuple[str, ...]:
        return tuple(self.reference.genes.names[self.columns])

    @cached_property
    def base(self) -> frozenset[str]:
        return frozenset(match_genes(self.design.base, self.reference.genes).genes)

    @property
    def notes(self) -> tuple[str, ...]:
        left_out = f"Left out, as no single gene of the reference matches: {self.missing}."
        return (left_out,) if self.missing else ()

    def in_folds(self, folds: Folds, progress: Progress) -> list[np.ndarray]:
        """The columns for each fold, chosen without its cells."""
        if not self.chosen_again:
            return [self.columns] * len(folds)
        panels, genes = [], self.reference.genes
        for training, batch, inside in folds.trainings(progress):
            design, files = self.design, np.unique(folds.cells.file[np.isin(folds.fold, batch)])
            measured = self.reference.donors.measured[files].any(axis=0)
            if folds.by_file and not measured.all():  # A file can only test the genes that it has.
                if design.choose_from:
                    measured &= genes.names.isin(match_genes(design.choose_from, genes).genes)
                design = replace(design, choose_from=genes.names[measured])
            panels += [select_again(training, design, inside)] * len(batch)
        return panels


def designed(reference: Reference, panel: Panel | Design, progress: Progress = silent) -> Candidate:
    """A panel counts as its design. A saved one that the design no longer gives is a fixed list."""
    if isinstance(panel, Design):
        design, columns, missing = panel, select_columns(reference, panel, progress), {}
    else:
        design, match = panel.design, match_genes([*panel.base, *panel.genes], reference.genes)
        columns = reference.genes.positions(match.genes)
        missing = {g: near for g, near in match.unmatched.items() if g not in design.require}
    if not len(columns):
        raise PanelsmithError("None of the panel's genes is in the reference. Raise m.")
    chosen_again = not (isinstance(panel, Panel) and panel.saved)
    with suppress(PanelsmithError):  # A saved design may no longer give any panel.
        chosen_again = chosen_again or {*select_columns(reference, design, progress)} == {*columns}
    warnings = optimism(design) if chosen_again else (SAVED_LIST,)
    return Candidate(reference, design, columns, chosen_again, warnings, with_near_matches(missing))


def listed(reference: Reference, genes: GeneList, design: Design, skip_missing: bool) -> Candidate:
    """These very genes. A `Panel` brings its own design."""
    if isinstance(genes, Panel):
        design, genes = genes.design, genes.measured
    if not (entries := as_names(genes)):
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
    design = replace(design, m=len(columns), base=(), require=(), keep=())
    design = replace(design, priorities=design.priorities.among(reference.labels.categories))
    return Candidate(reference, design, columns, False, (FIXED_LIST,), missing)


def load_candidate(
    data: Data,
    label: str | None,
    values: Values,
    genes: GeneList | None,
    design: Design,
    skip_missing: bool = False,
) -> Candidate:
    """What a public function was asked to test: these `genes` or, without any, the `design`."""
    reference = load_for(genes.design if isinstance(genes, Panel) else design, data, label, values)
    if genes is None:
        return designed(reference, design)
    return listed(reference, genes, design, skip_missing)


def measurement_of(reference: Reference, design: Design) -> Measurement:
    """How the design's assay sees the reference's cells."""
    if design.assay is None or not reference.has_counts:
        return Measurement()
    return Measurement(design.assay.limits(reference).efficiency)


def optimism(design: Design) -> tuple[str, ...]:
    """A warning if the design names genes, which the folds then cannot choose for themselves."""
    if kept := {*design.keep} - {*design.require}:
        return (
            f"Optimistic: {counted(len(kept), 'gene')} kept from an earlier panel cannot be chosen "
            "again for the test. They were chosen with the help of the cells that now test them.",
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
    then relaxed by as little as these cells need, so the cells left out still have no say.
    """
    if not {*design.targets} & {*resample.types}:
        design = replace(design, targets=())
    with suppress(PanelsmithError):
        return select_columns(resample, design, progress)
    design = replace(design, m=resolve(resample, design).nearest_size)
    problem = pose_problem(resample, design)
    if design.assay and problem.budget:
        load, free = problem.budget.load, np.flatnonzero(problem.allowed)
        dimmest = free[np.argsort(load[:, free].max(axis=0), kind="stable")[: problem.slots]]
        needed = load[:, [*problem.fixed, *dimmest]].sum(axis=1).max() * (1 + 1e-6)
        limits = design.assay.limits_for(resample, design)
        budget = replace(problem.budget, max_load=max(needed, problem.budget.max_load))
        design = replace(design, assay=_FixedLimits(replace(limits, budget=budget)))
    with suppress(PanelsmithError):
        return select_columns(resample, design, progress)
    # The condition is missing from these cells, as when the only treated donor is left out.
    return select_columns(resample, replace(design, condition=None), progress)


@dataclass(frozen=True, eq=False)
class _FixedLimits(Assay):
    fixed: AssayLimits

    def limits(self, reference: Reference) -> AssayLimits:
        return self.fixed
