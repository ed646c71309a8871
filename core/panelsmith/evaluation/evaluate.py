"""Score a gene list, or a way of choosing one, on held-out cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import name_some
from panelsmith.evaluation.classify import by_logistic, by_neighbours, score_panels
from panelsmith.evaluation.entrant import Entrant, GeneList, design_of, enter, enter_list
from panelsmith.evaluation.folds import Folds, split_cells
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.settings import SPLIT, EvaluationSettings
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.select import load_for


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
    genes, notes = folds.reference.genes, [*entrant.optimism, *entrant.notes]
    if (detection := detection_of(entrant.design, folds.reference)) < 1:
        notes.append(f"As measured, the assay detects {detection:.0%} of the reference's counts.")
    if not (known := folds.reference.donors.measured[:, entrant.columns].all(axis=0)).all():
        lacking = name_some(genes.names[entrant.columns[~known]])
        notes.append(f"Cells are judged without the genes that their file lacks: {lacking}.")
    measuring = part(progress, 0.55, 1)
    return Evaluation(
        logistic=score_panels(folds, panels, by_logistic, part(progress, 0, 0.45)),
        neighbours=score_panels(folds, panels, by_neighbours, part(progress, 0.45, 0.55)),
        as_measured=score_panels(folds, panels, by_logistic, measuring, detection=detection),
        panels=tuple(tuple(genes.names[genes.by_name(columns)]) for columns in panels),
        chosen_again=entrant.chosen_again,
        optimistic=bool(entrant.optimism),
        donor=folds.donor,
        notes=(*notes, *folds.notes),
    )


def detection_of(design: Design, reference: Reference) -> float:
    """The share of the reference's counts that the design's assay is said to detect."""
    if design.assay is None or not reference.has_counts:
        return 1.0
    return design.assay.limits(reference).efficiency
