"""How much of the variation within each type a panel keeps."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from panelsmith.evaluation.entrant import Entrant, GeneList, design_of, enter, enter_list
from panelsmith.evaluation.folds import split_cells
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for
from panelsmith.selection.states import variation_recovered


def assess_variation(
    data: Data,
    label: str | None,
    panel: GeneList,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> pd.DataFrame:
    """For each `type`, the `share` of its variation that a panel recovers in held-out `cells`.

    A `Panel` is chosen again without those cells. Options are those of `evaluate_panel`.
    """
    design = design_of(panel, Design())
    reference = load_for(design, data, label, values)
    tested = panel if isinstance(panel, Panel) else enter_list(reference, panel, design)
    return variation_kept(reference, tested, EvaluationSettings(**options), progress)


def variation_sentence(kept: pd.DataFrame) -> str:
    """The table of `assess_variation` in one sentence."""
    most, least = kept.iloc[0], kept.iloc[-1]
    return (
        f"The panel recovers on average {kept['share'].mean():.0%} of the variation within a type, "
        f"from {least['share']:.0%} in {least['type']} to {most['share']:.0%} in {most['type']}."
    )


def variation_kept(
    reference: Reference,
    panel: Panel | Entrant,
    settings: EvaluationSettings,
    progress: Progress = silent,
) -> pd.DataFrame:
    """`assess_variation` for a loaded reference."""
    entrant = enter(reference, panel, part(progress, 0, 0.1))
    folds = split_cells(reference, entrant.design, settings)
    sums = np.zeros((3, len(reference.types)))
    for training, held_out, inside in folds.trainings(part(progress, 0.1, 1)):
        columns = training.genes.by_name(entrant.choose(training, inside))
        unseen = folds.cells.take(np.isin(folds.fold, held_out) & folds.scored)
        # Only the codes' grouping is read, so it does no harm if `training` numbers fewer types.
        for total, weights in zip(
            sums, (*variation_recovered(training, unseen, columns), None), strict=True
        ):
            total += np.bincount(unseen.codes, weights, len(total))
    variation, left, cells = sums
    share = np.clip(1 - left / np.maximum(variation, 1e-12), 0, 1) * (variation > 0)
    table = pd.DataFrame({"type": reference.types, "cells": cells.astype(int), "share": share})
    return table[cells > 0].sort_values("share", ascending=False, ignore_index=True)
