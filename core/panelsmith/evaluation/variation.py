"""How much of the variation within each type a panel keeps."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from panelsmith.evaluation.candidate import GeneList, designed, load_candidate
from panelsmith.evaluation.evaluate import Evaluation, evaluate
from panelsmith.evaluation.settings import NOT_SPLIT, EvaluationSettings
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.variation import variation_recovered


@public(EvaluationSettings, without=NOT_SPLIT)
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

    Parameters
    ----------
    panel
        A list of genes, or a `Panel`, which is chosen again without those cells.
    """
    candidate = load_candidate(data, label, values, panel, Design())
    candidate = designed(candidate.reference, panel) if isinstance(panel, Panel) else candidate
    evaluation = evaluate(candidate, EvaluationSettings(**options), part(progress, 0, 0.5))
    return variation_kept(evaluation, part(progress, 0.5, 1))


def variation_kept(evaluation: Evaluation, progress: Progress = silent) -> pd.DataFrame:
    """`assess_variation` with the folds and genes of an evaluation."""
    folds, types = evaluation.folds, evaluation.folds.reference.types
    sums = np.zeros((3, len(types)))
    for training, batch, _ in folds.trainings(progress):
        columns = training.genes.by_name(evaluation.columns[folds.numbers.index(batch[0])])
        unseen = folds.cells.take(folds.only(batch).scored)
        # Only the codes' grouping is read, so it does no harm if `training` numbers fewer types.
        by_cell = *variation_recovered(training, unseen, columns), None
        sums += [np.bincount(unseen.codes, weights, len(types)) for weights in by_cell]
    variation, left, cells = sums
    share = np.clip(1 - left / np.maximum(variation, 1e-12), 0, 1) * (variation > 0)
    table = pd.DataFrame({"type": types, "cells": cells.astype(int), "share": share})
    return table[cells > 0].sort_values("share", ascending=False, ignore_index=True)


def variation_sentence(kept: pd.DataFrame) -> str:
    """The table of `assess_variation` in one sentence."""
    most, least = kept.iloc[0], kept.iloc[-1]
    return (
        f"The panel recovers on average {kept['share'].mean():.0%} of the variation within a type, "
        f"from {least['share']:.0%} in {least['type']} to {most['share']:.0%} in {most['type']}."
    )
