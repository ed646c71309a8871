"""Several panels side by side, on the same held-out cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evaluation.classify import score_panels
from panelsmith.evaluation.entrant import Entrant, GeneList, design_of, enter, enter_list
from panelsmith.evaluation.evaluate import Evaluation, score_folds
from panelsmith.evaluation.folds import Folds, split_cells
from panelsmith.evaluation.scores import free_heading
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.stability import resample_panel
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for

LOW_DETECTION = 0.25
SCORED = {True: "chosen again for each test", False: "as a fixed list"}
TABLES = ("scores", "types", "overlap", "genes")


@dataclass(frozen=True, eq=False)
class Contender:
    """One panel's `genes` and scores. `jaccard` is NaN for a fixed list, which is never chosen
    again, and `f1_low_detection` without counts."""

    genes: tuple[str, ...]
    evaluation: Evaluation
    jaccard: float
    f1_low_detection: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `panels` by name. The `incomplete` ones have genes that the reference lacks."""

    panels: Mapping[str, Contender]
    incomplete: tuple[str, ...]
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
                "scored": SCORED[panel.evaluation.chosen_again],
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
        if self.incomplete:
            return (
                f"No panel can be called the best, as some genes of {name_some(self.incomplete)} "
                "match nothing in the reference. Correct or remove them for a fair comparison."
            )
        ranked = self.summary.sort_values("macro_f1", ascending=False, kind="stable")
        (name, best), *others = ranked.iterrows()
        if not others:
            return f"{name} scores {best['macro_f1']:.3f}."
        rival, second = others[0]
        scores = f"a score of {best['macro_f1']:.3f} against {second['macro_f1']:.3f}"
        if best["macro_f1"] - second["macro_f1"] > max(best["spread"], second["spread"]):
            doubt = self.panels[str(name)].evaluation.optimistic
            unless = ", though its score may be optimistic" * doubt
            return f"{name} tells the types apart best, ahead of {rival} ({scores}){unless}."
        return f"{name} and {rival} are too close to call ({scores})."


def compare_panels(
    data: Data,
    label: str | None,
    panels: Mapping[str, GeneList],
    *,
    values: Values = "auto",
    skip_missing: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Comparison:
    """Score named panels. A `Panel` is chosen again in each fold, and a list is taken as it is.

    So a panel made from `data` gains nothing over a list from a paper by having seen the cells.
    Options are `runs` and those of `evaluate_panel`. The first `Panel` says which pairs matter.
    """
    if not isinstance(panels, Mapping) or not panels:
        raise PanelsmithError("Give the panels by name, as in {'mine': genes, 'theirs': others}.")
    settings = EvaluationSettings(**options)
    design = design_of(next((p for p in panels.values() if isinstance(p, Panel)), None), Design())
    reference = load_for(design, data, label, values)
    return compare(reference, panels, design, settings, progress, skip_missing=skip_missing)


def compare(
    reference: Reference,
    panels: Mapping[str, GeneList],
    design: Design,
    settings: EvaluationSettings,
    progress: Progress = silent,
    *,
    skip_missing: bool = False,
) -> Comparison:
    """`compare_panels` for a loaded reference. `design` says which pairs matter, for all alike.

    With `skip_missing`, a list with no known gene is left out.
    """
    entrants, notes = {}, []
    for name, genes in panels.items():
        try:
            entrants[name] = (
                enter(reference, genes, part(progress, 0, 0))
                if isinstance(genes, Panel)
                else enter_list(reference, genes, Design(), skip_missing=skip_missing)
            )
        except PanelsmithError as error:
            notes.append(f"{name} cannot be scored. {error}")
    if notes and not (skip_missing and entrants):
        raise PanelsmithError(notes[0])
    folds, contenders = split_cells(reference, design, settings), {}
    for index, (name, entrant) in enumerate(entrants.items()):
        inside = step(progress, index, len(entrants), "Scoring panel")
        contenders[name] = _score(folds, entrant, settings, inside)
        notes += [f"{name}: {note}" for note in (*entrant.notes, *entrant.optimism)]
    incomplete = tuple(name for name in panels if name not in entrants or entrants[name].missing)
    return Comparison(contenders, incomplete, (*notes, *folds.notes))


def _score(
    folds: Folds, entrant: Entrant, settings: EvaluationSettings, progress: Progress
) -> Contender:
    reference, jaccard = folds.reference, np.nan
    panels = entrant.in_folds(folds, part(progress, 0, 0.4))
    if entrant.chosen_again:
        inside = part(progress, 0.4, 0.7)
        jaccard = resample_panel(reference, entrant, "subsample", settings, inside).jaccard
    evaluation = score_folds(folds, entrant, panels, part(progress, 0.7, 0.9))

    low = np.nan
    if reference.has_counts:
        low = score_panels(
            folds, panels, progress=part(progress, 0.9, 1), detection=LOW_DETECTION
        ).macro_f1
    return Contender(tuple(reference.genes.names[entrant.columns]), evaluation, jaccard, low)
