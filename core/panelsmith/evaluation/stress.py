"""What is left of a panel when the assay is worse than the reference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.candidate import Candidate, GeneList, load_candidate
from panelsmith.evaluation.classify import amounts, by_logistic, score_panels, score_values
from panelsmith.evaluation.folds import split_cells
from panelsmith.evaluation.scores import IDENTIFIED_F1, Scores
from panelsmith.evaluation.settings import NOT_SPLIT, EvaluationSettings
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design

DETECTION, SPILL = (1.0, 0.5, 0.25, 0.1, 0.05), (0.0, 0.05, 0.1, 0.2, 0.3)
CRITICAL_LOSS = 0.15
MAX_PROBES_FAILED = 60
"""Of a larger panel, this many probes are made to fail, or one for each type if that is more."""
LEVELS_NOTE = (
    "These scores are for your exact list, from its own signal alone. If it was chosen from this "
    "reference they are too high, so look at how far they fall."
)
NO_COUNTS = "Lower detection cannot be simulated, because the reference holds no raw counts."


@dataclass(frozen=True, eq=False)
class Stress:
    """Scores of the `intact` panel, and of the same under each kind of trouble.

    `detection` is keyed by the share of molecules still detected (empty without counts), `spill` by
    the share that comes from another cell, and `failures` by the gene whose probe fails.
    """

    intact: Scores
    detection: dict[float, Scores]
    spill: dict[float, Scores]
    failures: dict[str, Scores]
    notes: tuple[str, ...]

    @property
    def curves(self) -> pd.DataFrame:
        """Macro F1 and the weakest type at each `level` of lower detection and of spill-over."""
        rows = [
            (stress, level, it.macro_f1, it.spread, it.per_type["f1"].idxmin(), np.nanmin(it.f1))
            for stress, levels in (("detection", self.detection), ("spill", self.spill))
            for level, it in levels.items()
        ]
        columns = ["stress", "level", "macro_f1", "spread", "weakest_type", "weakest_f1"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def probes(self) -> pd.DataFrame:
        """Macro F1 without each gene, and the type that loses most; the costliest gene first."""
        rows = []
        for gene, scores in self.failures.items():
            lost = self.intact.per_type["f1"] - scores.f1
            worst = (lost.idxmax(), lost.max()) if lost.max() > 0 else ("", 0.0)
            rows.append((gene, scores.macro_f1, lost.mean(), *worst))
        table = pd.DataFrame(rows, columns=["gene", "macro_f1", "loss", "hardest_hit", "its_loss"])
        return table.sort_values("its_loss", ascending=False, kind="stable", ignore_index=True)

    @property
    def hangs_on(self) -> pd.DataFrame:
        """The identified types that one failed probe leaves unidentified, by `CRITICAL_LOSS`."""
        rows = [
            (name, gene, before, after)
            for gene, scores in self.failures.items()
            for name, before, after in zip(scores.types, self.intact.f1, scores.f1, strict=True)
            if before - after >= CRITICAL_LOSS and after < IDENTIFIED_F1 <= before
        ]
        rows.sort(key=lambda row: row[3] - row[2])
        return pd.DataFrame(rows, columns=["type", "gene", "f1", "f1_without"])

    @property
    def sentences(self) -> tuple[str, ...]:
        """The result in words, the headline first."""
        lines = ["No identified type depends on a single probe."]
        if len(lost := self.hangs_on):
            which = name_some((f"{row.type} needs {row.gene}" for row in lost.itertuples()), 3)
            types = counted(lost["type"].nunique(), "type")
            lines = [f"{types} would be lost if a single probe failed.", f"{which}."]
        if weak := name_some(np.array(self.intact.types)[self.intact.f1 < IDENTIFIED_F1], 3):
            lines.append(f"Not identified even with every probe working: {weak}.")
        falls = f"{self.spill[0.2].macro_f1:.2f} if a fifth of the signal is from another cell"
        if self.detection:
            falls += f", and to {self.detection[0.25].macro_f1:.2f} at a quarter of the detection"
        return *lines, f"The score goes from {self.intact.macro_f1:.2f} to {falls}."


@public(EvaluationSettings, without=NOT_SPLIT)
def stress_panel(
    data: Data,
    label: str | None,
    genes: GeneList,
    *,
    values: Values = "auto",
    skip_missing: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Stress:
    """Score a list as detection falls, as cells spill into each other, and as each probe fails.

    The classifier is trained anew under each condition, as it would be on the real experiment.

    Parameters
    ----------
    genes
        The genes to score, or a `Panel`.
    skip_missing
        Leave out genes that the reference lacks, which are otherwise an error.
    """
    candidate = load_candidate(data, label, values, genes, Design(), skip_missing)
    return stress_of(candidate, EvaluationSettings(**options), progress)


def stress_of(candidate: Candidate, settings: EvaluationSettings, progress: Progress) -> Stress:
    """`stress_panel` for a loaded reference. The genes are taken as they are."""
    reference = candidate.reference
    folds = split_cells(reference, candidate.design, settings)
    columns = reference.genes.by_name(candidate.columns)
    models: dict[tuple[bytes, int], Any] = {}
    reported, resumed = amounts(folds.cells, columns), partial(by_logistic, earlier=models)

    def in_assay(measurement: Measurement, name: str) -> Scores:
        progress(0.05, name)
        return score_panels(folds, [columns] * len(folds), measurement, silent, resumed)

    def without(gene: int | None, inside: Progress) -> Scores:
        left = Measurement(efficiency=np.arange(len(columns)) != gene).mean(reported)
        return score_values(folds, lambda _: (columns, left), reference.transform, resumed, inside)

    intact = without(None, part(progress, 0, 0.05))  # Each refit starts from these models.
    shares = DETECTION if reference.has_counts else ()
    detection = {share: in_assay(Measurement(share), "Lower detection") for share in shares}
    spill = {share: in_assay(Measurement(spill=share), "Spill-over") for share in SPILL}
    names, most = reference.genes.names[columns], max(MAX_PROBES_FAILED, len(reference.types))
    weights = [abs(model.coef_[:, : len(columns)]).max(axis=0) for model in models.values()]
    tried = np.arange(len(columns))
    if all(len(each) == len(columns) for each in weights):  # Or some file lacks a gene.
        tried = np.sort(np.argsort(-np.sum(weights, axis=0), kind="stable")[:most])
    failures = {
        names[gene]: without(gene, step(part(progress, 0.2, 1), place, len(tried), "Failing probe"))
        for place, gene in enumerate(tried.tolist())
    }
    notes = [LEVELS_NOTE, *([] if detection else [NO_COUNTS]), *candidate.notes, *folds.notes]
    if len(tried) < len(columns):
        notes.append(f"Only the {most} probes that the classifier relies on most were failed.")
    return Stress(intact, detection, spill, failures, tuple(notes))
