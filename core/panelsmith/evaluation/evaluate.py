"""Score a gene list, or a way of choosing one, on held-out cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import name_some
from panelsmith.evaluation.candidate import Candidate, GeneList, load_candidate, measurement_of
from panelsmith.evaluation.classify import by_neighbours, score_panels
from panelsmith.evaluation.folds import Folds, split_cells
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.settings import NOT_SPLIT, EvaluationSettings, take_settings
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A `candidate` on held-out cells, with the `columns` that it measures in each of the `folds`.

    `as_measured` is a logistic regression on the panel's own counts alone, and every recommendation
    rests on it. `logistic` and `neighbours` normalise by each cell's whole total, as papers do, and
    are computed on first use; `macro_f1`, `spread`, `per_type` and `confusion` are `logistic`'s.
    """

    candidate: Candidate
    settings: EvaluationSettings
    folds: Folds
    columns: list[np.ndarray]
    as_measured: Scores

    @cached_property
    def logistic(self) -> Scores:
        return score_panels(self.folds, self.columns, None)

    @cached_property
    def neighbours(self) -> Scores:
        return score_panels(self.folds, self.columns, None, classifier=by_neighbours)

    @property
    def panels(self) -> tuple[tuple[str, ...], ...]:
        """The genes used in each fold."""
        genes = self.folds.reference.genes
        return tuple(tuple(genes.names[genes.by_name(columns)]) for columns in self.columns)

    @property
    def optimistic(self) -> bool:
        """Whether some genes were fixed before the cells were split. The first note says which."""
        return bool(self.candidate.optimism)

    @property
    def donor(self) -> str | None:
        """The column whose groups were held out."""
        return self.folds.donor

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

    @property
    def notes(self) -> tuple[str, ...]:
        reference, columns = self.candidate.reference, self.candidate.columns
        notes = [*self.candidate.optimism, *self.candidate.notes]
        if (efficiency := measurement_of(reference, self.candidate.design).efficiency) < 1:
            notes.append(f"The assay detects {efficiency:.0%} of the reference's counts.")
        in_all_files = reference.donors.measured[:, columns].all(axis=0)
        if lacking := name_some(reference.genes.names[columns[~in_all_files]]):
            notes.append(f"Cells are judged without the genes that their file lacks: {lacking}.")
        return *notes, *self.folds.notes


def evaluate(
    candidate: Candidate,
    settings: EvaluationSettings,
    progress: Progress = silent,
    judged_by: Design | None = None,
) -> Evaluation:
    """The one held-out test behind every score. Another design may say which pairs matter."""
    folds = split_cells(candidate.reference, judged_by or candidate.design, settings)
    columns = candidate.in_folds(folds, part(progress, 0, 0.7))
    measurement = measurement_of(candidate.reference, candidate.design)
    scores = score_panels(folds, columns, measurement, part(progress, 0.7, 1))
    return Evaluation(candidate, settings, folds, columns, scores)


@public(EvaluationSettings, without=NOT_SPLIT)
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

    Parameters
    ----------
    genes
        The genes to score, or a `Panel`, which brings its assay and priorities.
    skip_missing
        Leave out genes that the reference lacks, which are otherwise an error.
    """
    settings = EvaluationSettings(**options)
    candidate = load_candidate(data, label, values, genes, Design(), skip_missing)
    return evaluate(candidate, settings, progress)


@public(Design, EvaluationSettings, without=NOT_SPLIT)
def cross_validate(
    data: Data,
    label: str | None = None,
    m: int = Design.m,
    c: float | None = Design.c,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """Score a way of choosing genes, by choosing anew from the training cells of each fold."""
    settings, design = take_settings(options), Design(m=m, c=c, **options)
    return evaluate(load_candidate(data, label, values, None, design), settings, progress)
