"""What is left of a panel when the assay is worse than the reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.classify import (
    amounts,
    as_measured,
    by_logistic,
    centred,
    fit_logistic,
    predict,
    thinned,
)
from panelsmith.evaluation.entrant import Entrant, GeneList, design_of, enter_list
from panelsmith.evaluation.folds import Folds, split_cells
from panelsmith.evaluation.scores import IDENTIFIED_F1, Scores, tally
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.select import load_for

DETECTION = (0.5, 0.25, 0.1, 0.05)
SPILL = (0.05, 0.1, 0.2, 0.3)
HANGS_ON_LOSS = 0.15
REFIT_STEPS = 40
LEVELS_NOTE = (
    "These scores are for your exact list, from its own signal alone. If it was chosen from this "
    "reference they are optimistic: read the falls, not the level."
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
            (stress, level, scores.macro_f1, scores.spread, *_lowest(scores.types, scores.f1))
            for stress, levels in (("detection", self.detection), ("spill", self.spill))
            for level, scores in levels.items()
        ]
        columns = ["stress", "level", "macro_f1", "spread", "weakest_type", "weakest_f1"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def probes(self) -> pd.DataFrame:
        """Macro F1 without each gene, and the type that loses most; the costliest gene first."""
        rows = []
        for gene, scores in self.failures.items():
            name, change = _lowest(scores.types, scores.f1 - self.intact.f1)
            loss = self.intact.macro_f1 - scores.macro_f1
            rows.append(
                (gene, scores.macro_f1, loss, name if change < 0 else "", max(0.0, -change))
            )
        table = pd.DataFrame(rows, columns=["gene", "macro_f1", "loss", "hardest_hit", "its_loss"])
        return table.sort_values("its_loss", ascending=False, kind="stable", ignore_index=True)

    @property
    def hangs_on(self) -> pd.DataFrame:
        """The identified types that one failed probe costs 0.15 of F1 and leaves unidentified."""
        rows = [
            (name, gene, before, after)
            for gene, scores in self.failures.items()
            for name, before, after in zip(scores.types, self.intact.f1, scores.f1, strict=True)
            if before - after >= HANGS_ON_LOSS and after < IDENTIFIED_F1 <= before
        ]
        rows.sort(key=lambda row: row[3] - row[2])
        return pd.DataFrame(rows, columns=["type", "gene", "f1", "f1_without"])

    @property
    def sentences(self) -> tuple[str, ...]:
        """The result in words, the headline first."""
        hangs_on, lines = self.hangs_on, []
        if hangs_on.empty:
            lines.append("No identified type hangs on a single probe.")
        else:
            types = hangs_on["type"].nunique()
            lines.append(f"{counted(types, 'type')} would be lost if a single probe failed.")
            dependences = (
                f"{row.type} on {row.gene} (score {row.f1:.2f}, without it {row.f1_without:.2f})"
                for row in hangs_on.itertuples()
            )
            lines.append(f"Hanging on one gene: {name_some(dependences, 4)}.")
        if weak := list(np.array(self.intact.types)[self.intact.f1 < IDENTIFIED_F1]):
            lines.append(f"Not identified even with every probe working: {name_some(weak)}.")
        falls = [f"{self.spill[0.2].macro_f1:.2f} if a fifth of the signal is from another cell"]
        if self.detection:
            falls.insert(0, f"{self.detection[0.25].macro_f1:.2f} at a quarter of the detection")
        lines.append(
            f"The score goes from {self.intact.macro_f1:.2f} to {', and to '.join(falls)}."
        )
        return tuple(lines)


def _lowest(types: Sequence[str], values: np.ndarray) -> tuple[str, float]:
    return types[int(np.nanargmin(values))], float(np.nanmin(values))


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
    Options are those of `evaluate_panel`.
    """
    settings, design = EvaluationSettings(**options), design_of(genes, Design())
    reference = load_for(design, data, label, values)
    entrant = enter_list(reference, genes, design, skip_missing=skip_missing)
    return stress_genes(reference, entrant, settings, progress)


def stress_genes(
    reference: Reference, entrant: Entrant, settings: EvaluationSettings, progress: Progress
) -> Stress:
    """`stress_panel` for a loaded reference."""
    columns = reference.genes.by_name(entrant.columns)
    split = split_cells(reference, entrant.design, settings)
    cells = split.cells
    reported, rng = amounts(cells, columns), np.random.default_rng(settings.seed)

    def score(altered: np.ndarray, inside: Progress) -> Scores:
        inside(0, "Testing")
        return tally(
            split,
            [predict(cells, columns, altered, fold, measured_as=cells.transform) for fold in split],
        )

    intact = score(reported, part(progress, 0, 0.05))
    detection, spill = {1.0: intact} if reference.has_counts else {}, {0.0: intact}
    for index, share in enumerate(DETECTION if reference.has_counts else ()):
        inside = step(part(progress, 0.05, 0.2), index, len(DETECTION), "Lower detection")
        detection[share] = score(thinned(reported, share, rng), inside)
    for index, share in enumerate(SPILL):
        inside = step(part(progress, 0.2, 0.35), index, len(SPILL), "Spill-over")
        spill[share] = score(spilled(reported, share, split, rng), inside)
    failures = _fail_each_probe(split, columns, reported, part(progress, 0.35, 1))
    return Stress(
        intact,
        detection,
        spill,
        dict(zip(reference.genes.names[columns], failures, strict=True)),
        (LEVELS_NOTE, *([] if detection else [NO_COUNTS]), *entrant.notes, *split.notes),
    )


def spilled(
    reported: np.ndarray, share: float, folds: Folds, rng: np.random.Generator
) -> np.ndarray:
    """Every cell gives `share` of its signal to a random other, and gets that of a third.

    Signal stays within a fold and a file, so no held-out molecule is trained on.
    """
    given = thinned(reported, share, rng) if folds.reference.has_counts else share * reported
    source = np.arange(len(reported))
    places = folds.fold * len(folds.cells.donors.files) + folds.cells.file
    for number in np.unique(places):
        ring = rng.permutation(np.flatnonzero(places == number))
        source[ring] = np.roll(ring, 1)
    kept = np.maximum(reported - given, 0) if folds.reference.has_counts else reported - given
    return kept + given[source]


def _fail_each_probe(
    folds: Folds, columns: np.ndarray, reported: np.ndarray, progress: Progress
) -> list[Scores]:
    """Refit without each gene, starting from the intact panel's model to save most of the steps."""
    cells, genes, failures = folds.cells, len(columns), []
    intact, refits = as_measured(reported, cells.transform), [by_logistic] * len(folds)
    for index, (train, _) in enumerate(folds if cells.donors.measured[:, columns].all() else ()):
        progress(0, "Testing the whole panel")
        start = fit_logistic(centred(intact, train)[train], cells.codes[train])
        refits[index] = partial(by_logistic, start=start, steps=REFIT_STEPS)
    for gene in range(genes):
        left, predictions = reported * (np.arange(genes) != gene), []
        for refit, fold in zip(refits, folds, strict=True):
            step(progress, gene, genes, "Failing probe")
            predictions.append(predict(cells, columns, left, fold, refit, cells.transform))
        failures.append(tally(folds, predictions))
    return failures
