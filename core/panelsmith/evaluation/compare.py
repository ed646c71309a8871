"""Several panels side by side, on the same held-out cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evaluation.classify import measure
from panelsmith.evaluation.evaluate import (
    FIXED_LIST,
    Evaluation,
    GeneList,
    evaluate_columns,
    find_columns,
    fixed_beforehand,
    load_for_list,
    select_in_folds,
)
from panelsmith.evaluation.folds import Folds, split_cells
from panelsmith.evaluation.scores import free_heading, score_values
from panelsmith.evaluation.settings import FIND_DONOR, EvaluationSettings
from panelsmith.evaluation.stability import resample_design
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel

LOW_DETECTION = 0.25
TABLES = ("scores", "types", "overlap", "genes")


@dataclass(frozen=True, eq=False)
class Contender:
    """One panel's `genes` and scores. `jaccard` is NaN for a fixed list, which is never chosen
    again, and `f1_low_detection` without counts."""

    genes: tuple[str, ...]
    evaluation: Evaluation
    chosen_again: bool
    jaccard: float
    f1_low_detection: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `panels` by name."""

    panels: Mapping[str, Contender]
    notes: tuple[str, ...]

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each panel."""
        rows = {
            name: {
                "genes": len(panel.genes),
                "macro_f1": panel.evaluation.macro_f1,
                "spread": panel.evaluation.spread,
                "f1_as_measured": panel.evaluation.as_measured.macro_f1,
                "f1_low_detection": panel.f1_low_detection,
                "jaccard": panel.jaccard,
                "scored": "chosen again in each fold" if panel.chosen_again else "as a fixed list",
            }
            for name, panel in self.panels.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("panel")

    @property
    def per_type(self) -> pd.DataFrame:
        """F1, types by panels."""
        scores = {name: panel.evaluation.per_type["f1"] for name, panel in self.panels.items()}
        return pd.DataFrame(scores)

    @property
    def membership(self) -> pd.DataFrame:
        """Whether each gene is in each panel, the most widely shared first."""
        genes = pd.Index([gene for panel in self.panels.values() for gene in panel.genes]).unique()
        table = pd.DataFrame(
            {name: genes.isin(panel.genes) for name, panel in self.panels.items()},
            index=genes.rename("gene"),
        )
        return table.iloc[np.argsort(-table.sum(axis=1).to_numpy(), kind="stable")]

    @property
    def overlap(self) -> pd.DataFrame:
        """The number of shared genes, panels by panels."""
        member = self.membership.astype(int)
        return (member.T @ member).rename_axis("panel")

    def table(self, name: str) -> pd.DataFrame:
        """One of the `TABLES` for a spreadsheet, with its index as a first column."""
        frames = self.summary, self.per_type, self.overlap, self.membership
        frame = frames[TABLES.index(name)]
        return frame.reset_index(names=free_heading(str(frame.index.name), list(frame)))

    @property
    def headline(self) -> str:
        """Which panel scores best, and whether the lead is more than noise."""
        ranked = self.summary.sort_values("macro_f1", ascending=False, kind="stable")
        (name, best), *others = ranked.iterrows()
        if not others:
            return f"{name} has a macro F1 of {best['macro_f1']:.3f}."
        rival, second = others[0]
        scores = f"macro F1 {best['macro_f1']:.3f} against {second['macro_f1']:.3f}"
        if best["macro_f1"] - second["macro_f1"] > max(best["spread"], second["spread"]):
            return f"{name} tells the types apart best, ahead of {rival} ({scores})."
        return f"{name} and {rival} are too close to call ({scores})."


def compare_panels(
    data: Data,
    label: str | None,
    panels: Mapping[str, GeneList],
    *,
    values: Values = "auto",
    seed: int = 0,
    donor: str | None = FIND_DONOR,
    folds: int = EvaluationSettings.folds,
    cells: int = EvaluationSettings.cells,
    runs: int = EvaluationSettings.runs,
    skip_missing: bool = False,
    progress: Progress = silent,
) -> Comparison:
    """Score named panels. A `Panel` is chosen again in each fold, and a list is taken as it is.

    So a panel made from `data` gains nothing over a list from a paper by having seen the cells.
    Options are those of `evaluate_panel`.
    """
    if not isinstance(panels, Mapping) or not panels:
        raise PanelsmithError("Give the panels by name, as in {'mine': genes, 'theirs': others}.")
    settings = EvaluationSettings(seed, donor, folds, cells, runs)
    reference = load_for_list(next(iter(panels.values())), data, label, values)
    found, notes = _find_all(reference, panels, skip_missing)
    split, contenders = split_cells(reference, settings), {}
    for index, (name, columns) in enumerate(found.items()):
        genes = panels[name]
        design = genes.design if isinstance(genes, Panel) else None
        inside = step(progress, index, len(found), "Scoring panel")
        contenders[name] = _score(split, columns, design, settings, inside)
        notes += [f"{name}: {note}" for note in fixed_beforehand(design or Design())]
    if fixed := [name for name, panel in contenders.items() if not panel.chosen_again]:
        notes.append(
            "Scored as fixed lists, which is optimistic for any that was chosen from this "
            f"reference: {name_some(fixed)}."
        )
    return Comparison(contenders, (*notes, *split.notes))


def _find_all(
    reference: Reference, panels: Mapping[str, GeneList], skip_missing: bool
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each panel's columns. With `skip_missing`, a list with no known gene is left out."""
    found, notes = {}, []
    for name, genes in panels.items():
        try:
            found[name], left_out = find_columns(reference, genes, skip_missing=skip_missing)
            notes += [f"{name}: {note}" for note in left_out]
        except PanelsmithError as error:
            notes.append(f"{name} cannot be scored. {error}")
            if not skip_missing:
                raise PanelsmithError(notes[-1]) from None
    if not found:
        raise PanelsmithError(notes[0])
    return found, notes


def _score(
    folds: Folds,
    columns: np.ndarray,
    design: Design | None,
    settings: EvaluationSettings,
    progress: Progress,
) -> Contender:
    reference, names = folds.reference, folds.reference.genes.names
    panels, jaccard, optimism = [columns] * len(folds), np.nan, [FIXED_LIST]
    if design:
        panels, optimism = (
            select_in_folds(folds, design, part(progress, 0, 0.4)),
            fixed_beforehand(design),
        )
        stability = resample_design(
            reference, design, "subsample", settings, part(progress, 0.4, 0.7)
        )
        jaccard = stability.jaccard
    evaluation = evaluate_columns(folds, panels, optimism, progress=part(progress, 0.7, 0.9))

    def at_low_detection(index: int) -> np.ndarray:
        return measure(
            folds.cells, reference.genes.positions(evaluation.panels[index]), LOW_DETECTION
        )

    low = np.nan
    if reference.has_counts:
        low = score_values(folds, at_low_detection, progress=part(progress, 0.9, 1)).macro_f1
    return Contender(tuple(names[columns]), evaluation, design is not None, jaccard, low)
