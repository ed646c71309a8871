"""Score a gene list, or a way of choosing one, on held-out cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.classify import Scores, by_logistic, by_neighbours, measure, score_values
from panelsmith.evaluation.folds import Folds, select_again, split_cells
from panelsmith.evaluation.settings import SPLIT, EvaluationSettings
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.options import as_names
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for, select_columns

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

    def in_folds(self, folds: Folds, progress: Progress) -> list[np.ndarray]:
        """The columns for each fold."""
        if not self.chosen_again:
            return [self.columns] * len(folds)
        return [
            select_again(
                folds.training_reference(index),
                self.design,
                step(progress, index, len(folds), "Choosing genes in fold"),
            )
            for index in range(len(folds))
        ]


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
            "again in each fold, and the cells that score them had a say in picking them.",
        )
    named = {
        f"the {counted(len(design.require), 'required gene')}": design.require,
        "the base panel": design.base,
        "the list to choose from": design.choose_from,
    }
    which = name_some(words for words, genes in named.items() if genes)
    warning = (
        f"Optimistic if {which} came from this reference: what is fixed for every fold has then "
        "already seen the held-out cells."
    )
    return (warning,) if which else ()


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Held-out scores by `logistic` regression, by nearest `neighbours`, and `as_measured`.

    The last is a logistic regression on the panel's own counts alone. `panels` are the genes used
    in each fold, and differ if they were `chosen_again`. `optimistic` is set if some genes were
    fixed before the cells were split, and the first of the `notes` then says which. `donor` is the
    column whose groups were held out.
    """

    logistic: Scores
    neighbours: Scores
    as_measured: Scores
    panels: tuple[tuple[str, ...], ...]
    chosen_again: bool
    optimistic: bool
    donor: str | None
    notes: tuple[str, ...]

    @property
    def macro_f1(self) -> float:
        return self.logistic.macro_f1

    @property
    def spread(self) -> float:
        return self.logistic.spread

    @property
    def per_type(self) -> pd.DataFrame:
        return self.logistic.per_type

    @property
    def confusion(self) -> pd.DataFrame:
        return self.logistic.confusion


def take_settings(options: dict[str, Any], names: Sequence[str] = SPLIT) -> EvaluationSettings:
    """Move these keyword options out of `options`, which leaves those of the design."""
    return EvaluationSettings(**{name: options.pop(name) for name in names if name in options})


def evaluate_panel(
    data: Data,
    label: str | None,
    genes: GeneList,
    *,
    values: Values = "auto",
    skip_missing: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """Score a fixed list. If it was chosen from `data`, `cross_validate` is the honest test.

    `options` are `seed`, `donor`, `folds` and `cells`, as in `EvaluationSettings`. A gene that the
    reference lacks is an error, unless `skip_missing`.
    """
    settings, design = EvaluationSettings(**options), design_of(genes, Design())
    reference = load_for(design, data, label, values)
    entrant = enter_list(reference, genes, design, skip_missing=skip_missing)
    return score_design(reference, entrant, settings, progress)


def cross_validate(
    data: Data,
    label: str | None = None,
    m: int = Design.m,
    c: float = Design.c,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """Score a way of choosing genes, by choosing anew from the training cells of each fold.

    `options` are those of `select_panel` and of `evaluate_panel`.
    """
    settings, design = take_settings(options), Design(m=m, c=c, **options)
    return score_design(load_for(design, data, label, values), design, settings, progress)


def score_design(
    reference: Reference,
    design: Design | Entrant,
    settings: EvaluationSettings,
    progress: Progress = silent,
) -> Evaluation:
    """`cross_validate` for a loaded reference."""
    entrant = enter(reference, design, part(progress, 0, 0.1))
    folds = split_cells(reference, entrant.design, settings)
    panels = entrant.in_folds(folds, part(progress, 0.1, 0.6))
    return score_folds(folds, entrant, panels, part(progress, 0.6, 1))


def score_folds(
    folds: Folds, entrant: Entrant, panels: Sequence[np.ndarray], progress: Progress
) -> Evaluation:
    """Score the columns given for each fold. As measured means in the design's assay."""
    reference, cells, assay = folds.reference, folds.cells, entrant.design.assay
    notes = [*entrant.optimism, *entrant.notes]
    detection = assay.limits(reference).efficiency if assay and reference.has_counts else 1.0
    if detection < 1:
        notes.append(f"As measured, the assay detects {detection:.0%} of the reference's counts.")
    # In the order of their names, so that the order of a list cannot tip a close call.
    panels = [reference.genes.by_name(columns) for columns in panels]

    def normalised(index: int) -> np.ndarray:
        return cells.values(panels[index])

    def measured(index: int) -> np.ndarray:
        return measure(cells, panels[index], detection)

    return Evaluation(
        logistic=score_values(folds, normalised, by_logistic, part(progress, 0, 0.45)),
        neighbours=score_values(folds, normalised, by_neighbours, part(progress, 0.45, 0.55)),
        as_measured=score_values(folds, measured, by_logistic, part(progress, 0.55, 1)),
        panels=tuple(tuple(reference.genes.names[columns]) for columns in panels),
        chosen_again=entrant.chosen_again,
        optimistic=bool(entrant.optimism),
        donor=folds.donor,
        notes=(*notes, *folds.notes),
    )
