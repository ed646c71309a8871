"""Several panels side by side, on the same held-out cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evaluation.candidate import GeneList, designed, listed
from panelsmith.evaluation.classify import score_panels
from panelsmith.evaluation.evaluate import Evaluation, evaluate
from panelsmith.evaluation.scores import free_heading
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.stability import resample_panel
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for

LOW_DETECTION = 0.25
BROAD_SHARE = 0.25
"""A broad gene is detected in more than this share of all the reference's cells."""
TABLES = ("scores", "types", "overlap", "genes")


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `panels` by name, and a `summary` with a row for each.

    For RNA, `specificity` is the genes' mean tau index, `broad` the share of broad genes, and
    `load` the panel's counts per 10,000 in the `most_crowded` type. A fixed list has no `jaccard`.
    The `incomplete` panels have genes that the reference lacks.
    """

    panels: Mapping[str, Evaluation]
    summary: pd.DataFrame
    incomplete: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def per_type(self) -> pd.DataFrame:
        """F1 as measured, types by panels."""
        return pd.DataFrame({n: it.as_measured.per_type["f1"] for n, it in self.panels.items()})

    @property
    def membership(self) -> pd.DataFrame:
        """Whether each gene is in each panel, the most widely shared first."""
        genes = {name: pd.Series(1, it.candidate.genes) for name, it in self.panels.items()}
        table = pd.concat(genes, axis=1).notna().rename_axis("gene")
        return table.iloc[np.argsort(-table.sum(axis=1).to_numpy(), kind="stable")]

    @property
    def overlap(self) -> pd.DataFrame:
        """The number of shared genes, panels by panels."""
        member = self.membership.astype(int)
        return (member.T @ member).rename_axis("panel")

    def table(self, name: str) -> pd.DataFrame:
        """One of the `TABLES` for a spreadsheet, with its index as a first column."""
        frame = (self.summary, self.per_type, self.overlap, self.membership)[TABLES.index(name)]
        return frame.reset_index(names=free_heading(str(frame.index.name), list(frame)))

    @property
    def headline(self) -> str:
        """Which panel scores best as measured, and whether the lead is more than noise."""
        if self.incomplete:
            return (
                f"No panel can be called the best, as some genes of {name_some(self.incomplete)} "
                "match nothing in the reference. Correct or remove them for a fair comparison."
            )
        scores = {name: evaluation.as_measured for name, evaluation in self.panels.items()}
        name, *others = sorted(scores, key=lambda name: -scores[name].macro_f1)
        if not others:
            return f"{name} scores {scores[name].macro_f1:.3f}."
        best, second = scores[name], scores[others[0]]
        both = f"a score of {best.macro_f1:.3f} against {second.macro_f1:.3f}"
        if best.macro_f1 - second.macro_f1 > max(best.spread, second.spread):
            unless = ", though its score may be optimistic" if self.panels[name].optimistic else ""
            return f"{name} tells the types apart best, ahead of {others[0]} ({both}){unless}."
        return f"{name} and {others[0]} are too close to call ({both})."


@public(EvaluationSettings, without=["target", "largest_m"])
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
    """Score named panels, and say how specific and how crowded each is.

    Parameters
    ----------
    panels
        Lists and `Panel`s by name. A `Panel` is chosen again in each fold, so it gains nothing
        over a list from a paper by having seen the cells. The first says which pairs matter.
    skip_missing
        Leave out genes that the reference lacks, and lists without any other.
    """
    if not isinstance(panels, Mapping) or not panels:
        raise PanelsmithError("Give the panels by name, as in {'mine': genes, 'theirs': others}.")
    settings = EvaluationSettings(**options)
    design = next((panel.design for panel in panels.values() if isinstance(panel, Panel)), Design())
    reference = load_for(design, data, label, values)
    return compare(reference, panels, design, settings, progress, skip_missing)


def compare(
    reference: Reference,
    panels: Mapping[str, GeneList],
    design: Design,
    settings: EvaluationSettings,
    progress: Progress,
    skip_missing: bool,
) -> Comparison:
    """`compare_panels` for a loaded reference. `design` says which pairs matter, for all alike."""
    candidates, notes = {}, []
    for name, genes in panels.items():
        try:
            candidates[name] = (
                designed(reference, genes, part(progress, 0, 0))
                if isinstance(genes, Panel)
                else listed(reference, genes, design, skip_missing)
            )
        except PanelsmithError as error:
            notes.append(f"{name} cannot be scored. {error}")
    if notes and not (skip_missing and candidates):
        raise PanelsmithError(notes[0])
    evaluations, rows = {}, {}
    for index, (name, candidate) in enumerate(candidates.items()):
        inside = step(progress, index, len(candidates), "Scoring panel")
        evaluations[name] = scored = evaluate(candidate, settings, part(inside, 0, 0.5), design)
        rows[name] = _summarise(scored, part(inside, 0.5, 1))
        notes += [f"{name}: {note}" for note in (*candidate.notes, *candidate.optimism)]
    summary = pd.DataFrame.from_dict(rows, orient="index").rename_axis("panel")
    incomplete = tuple(name for name in panels if name not in rows or candidates[name].missing)
    return Comparison(evaluations, summary, incomplete, (*notes, *scored.folds.notes))


def _summarise(evaluation: Evaluation, progress: Progress) -> dict[str, Any]:
    candidate, reference = evaluation.candidate, evaluation.folds.reference
    row = {
        "genes": len(candidate.columns),
        "macro_f1": evaluation.macro_f1,
        "f1_as_measured": evaluation.as_measured.macro_f1,
        "spread": evaluation.as_measured.spread,
        **dict.fromkeys(["specificity", "broad", "load", "most_crowded"], np.nan),
        **dict.fromkeys(["f1_low_detection", "jaccard"], np.nan),
        "scored": "chosen again for each test" if candidate.chosen_again else "as a fixed list",
    }
    if reference.has_counts:
        faint = score_panels(evaluation.folds, evaluation.columns, Measurement(LOW_DETECTION))
        row["f1_low_detection"] = faint.macro_f1
    if candidate.chosen_again:
        row["jaccard"] = resample_panel(candidate, evaluation.settings, "subsample", progress)[1]
    if reference.transform.is_rna:
        summary, columns = reference.summary, candidate.columns
        seen = np.average(summary.detection_rate[:, columns], axis=0, weights=summary.sizes)
        levels = summary.mean[:, columns].clip(1e-9)
        load = pd.Series(summary.per_10k[:, columns].sum(axis=1), reference.types)
        row["specificity"] = (1 - levels / levels.max(axis=0)).sum(axis=0).mean() / (len(load) - 1)
        row.update(broad=(seen > BROAD_SHARE).mean(), load=load.max(), most_crowded=load.idxmax())
    return row
