"""Score a gene list, or a way of choosing one, on held-out cells."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted
from panelsmith.evaluation.classify import by_logistic, by_neighbours, measure
from panelsmith.evaluation.folds import Folds, select_again, split_cells
from panelsmith.evaluation.scores import Scores, score_values
from panelsmith.evaluation.settings import FIND_DONOR, EvaluationSettings
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.options import as_names
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for

GeneList = Panel | Iterable[str]
FIXED_LIST = (
    "Optimistic if these genes were chosen from this reference: they were then picked to suit the "
    "very cells that score them. For a list from elsewhere, the score is fair."
)


def load_for_list(genes: GeneList, data: Data, label: str | None, values: Values) -> Reference:
    """Load a reference, from the matrix that a `Panel` was chosen from."""
    if isinstance(genes, Panel):
        return load_for(genes.design, data, label, values)
    return load_reference(data, label, values=values)


def find_columns(
    reference: Reference, genes: GeneList, *, skip_missing: bool
) -> tuple[np.ndarray, list[str]]:
    """The columns of a list, and a note on what was left out."""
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
    notes = [f"Left out, as no single gene of the reference matches: {missing}."] if missing else []
    return reference.genes.positions(match.genes), notes


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Held-out scores by `logistic` regression, by nearest `neighbours`, and `as_measured`.

    The last is a logistic regression on the panel's own counts alone. `panels` are the genes used
    in each fold. `optimistic` is set if some genes were fixed before the cells were split, and
    `notes` then say which. `donor` is the column whose groups were held out.
    """

    logistic: Scores
    neighbours: Scores
    as_measured: Scores
    panels: tuple[tuple[str, ...], ...]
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


def evaluate_panel(
    data: Data,
    label: str | None,
    genes: GeneList,
    *,
    values: Values = "auto",
    seed: int = 0,
    donor: str | None = FIND_DONOR,
    folds: int = EvaluationSettings.folds,
    cells: int = EvaluationSettings.cells,
    skip_missing: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Score a fixed list. If it was chosen from `data`, `cross_validate` is the honest test.

    `donor`, `folds` and `cells` are as in `EvaluationSettings`. A gene that the reference lacks is
    an error, unless `skip_missing`.
    """
    settings = EvaluationSettings(seed, donor, folds, cells)
    reference = load_for_list(genes, data, label, values)
    columns, notes = find_columns(reference, genes, skip_missing=skip_missing)
    split = split_cells(reference, settings)
    return evaluate_columns(split, [columns] * len(split), [FIXED_LIST], notes, progress)


def cross_validate(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float = 0.4,
    *,
    values: Values = "auto",
    seed: int = 0,
    donor: str | None = FIND_DONOR,
    folds: int = EvaluationSettings.folds,
    cells: int = EvaluationSettings.cells,
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """Score a way of choosing genes, by choosing anew from the training cells of each fold.

    `options` are those of `select_panel`. `donor`, `folds` and `cells` are as in
    `EvaluationSettings`.
    """
    settings, design = EvaluationSettings(seed, donor, folds, cells), Design(m=m, c=c, **options)
    split = split_cells(load_for(design, data, label, values), settings)
    panels = select_in_folds(split, design, part(progress, 0, 0.6))
    optimism, detection = fixed_beforehand(design), detection_of(design, split.reference)
    return evaluate_columns(
        split, panels, optimism, [], part(progress, 0.6, 1), detection=detection
    )


def select_in_folds(folds: Folds, design: Design, progress: Progress) -> list[np.ndarray]:
    """The columns that the design chooses in each fold."""
    return [
        select_again(
            folds.reference,
            folds.training_reference(index),
            design,
            step(progress, index, len(folds), "Choosing genes in fold"),
        )
        for index in range(len(folds))
    ]


def evaluate_columns(
    folds: Folds,
    panels: Sequence[np.ndarray],
    optimism: Sequence[str] = (),
    notes: Sequence[str] = (),
    progress: Progress = silent,
    *,
    detection: float = 1.0,
) -> Evaluation:
    """Score the columns given for each fold. `optimism` says why the score may be too high.

    The score as measured is for an assay that finds the share `detection` of the counts.
    """
    if detection < 1:
        notes = [
            *notes,
            f"As measured, the assay detects {detection:.0%} of the reference's counts.",
        ]
    cells, names = folds.cells, folds.reference.genes.names
    if not all(len(columns) for columns in panels):
        raise PanelsmithError("None of the panel's genes is in the reference. Raise m.")
    # In the order of their names, so that the order of a list cannot tip a close call.
    panels = [folds.reference.genes.by_name(columns) for columns in panels]

    def normalised(index: int) -> np.ndarray:
        return cells.values(panels[index])

    def measured(index: int) -> np.ndarray:
        return measure(cells, panels[index], detection)

    return Evaluation(
        logistic=score_values(folds, normalised, by_logistic, part(progress, 0, 0.45)),
        neighbours=score_values(folds, normalised, by_neighbours, part(progress, 0.45, 0.55)),
        as_measured=score_values(folds, measured, by_logistic, part(progress, 0.55, 1)),
        panels=tuple(tuple(names[columns]) for columns in panels),
        optimistic=bool(optimism),
        donor=folds.donor,
        notes=(*optimism, *notes, *folds.notes),
    )


def detection_of(design: Design, reference: Reference) -> float:
    """The share of the reference's counts that the design's assay is said to detect."""
    if design.assay is None or not reference.has_counts:
        return 1.0
    return design.assay.limits(reference).efficiency


def fixed_beforehand(design: Design) -> list[str]:
    """A warning if the design names genes, which the folds then cannot choose for themselves."""
    named = [
        words
        for genes, words in (
            (design.require, f"the {counted(len(design.require), 'required gene')}"),
            (design.base, "the base panel"),
            (design.choose_from, "the list to choose from"),
        )
        if genes
    ]
    warning = (
        f"Optimistic if {' or '.join(named)} came from this reference, as after replacing genes "
        "of a panel: what is fixed for every fold has then already seen the held-out cells."
    )
    return [warning] if named else []
