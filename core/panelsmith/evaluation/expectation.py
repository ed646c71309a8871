"""What to expect of a panel in the experiment, which is never as kind as the reference.

The constants were fitted to pairs of studies; benchmarks/expected_score.py checks them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.classify import by_logistic, score_panels
from panelsmith.evaluation.entrant import Entrant
from panelsmith.evaluation.folds import FEWEST_TO_SCORE, Folds, split_cells
from panelsmith.evaluation.scores import Scores, count_calls
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Progress, part
from panelsmith.reference.reference import Reference

STUDY_POWER = 1.9
"""Another study turns a type's F1 into this power of it, which about doubles a few mistakes."""
IMAGING_DEPTH = 0.35
"""The counts of a gene in an average cell of an imaging run."""
RANGE_POWER = 1.6
"""The range runs from this power of the expected score to this root of it."""

PROBE_SPREAD, CELL_SPREAD, DISPERSION = 0.5, 0.4, 2.0
BACKGROUND = 1.0
BRIGHTEST = 8.0
WELL_DETECTED = 0.2
KINSHIP_GENES, KINSHIP_POWER, MOST_KIN = 500, 2, 2.0
SIMULATED_CELLS, SIMULATED_GENES = 4_000, 200
FEWEST_IN_GROUP, FEWEST_OF_TYPE = 20, 5
SECOND_FILE = " With a second file in the reference it is measured instead."
ALLOWANCE = (
    "The expected score allows for about twice the mistakes made here, as in published pairs of "
    f"RNA studies.{SECOND_FILE}"
)
FROM_DONORS = "The range is for cells measured as yours were. In another laboratory, expect less."
BY_EYE = (
    "RNAscope and HCR are not simulated, so the range is for sequencing. Judge a panel that is "
    "read by eye by each type's markers, on the Design page."
)
INDIVIDUAL = re.compile("donor|patient|individual|subject|participant|mouse|animal", re.IGNORECASE)
FROM_FILES = "For the expected score, each file tests genes that were chosen from the other files."
SIMULATED = (
    "The range for FISH comes from a simulated run, tuned to three published imaging experiments. "
    "It is a rough guide: your platform and tissue may fall outside it."
)


@dataclass(frozen=True, eq=False)
class Expected:
    """The likeliest `score` in one kind of experiment, its range, and each type's `f1`."""

    score: float
    low: float
    high: float
    f1: np.ndarray

    def __str__(self) -> str:
        low, high = f"{self.low:.2f}", f"{self.high:.2f}"
        return f"about {low}" if low == high else f"{low} to {high}"


def expected_range(f1: np.ndarray, seen: pd.Series, best_case: float) -> Expected:
    """The range takes in all but the worst tenth of the donors and files `seen`, however low."""
    score = min(float(np.nanmean(f1)), best_case)
    low = float(np.fmin(score**RANGE_POWER, seen.quantile(0.1, interpolation="lower")))
    return Expected(score, low, min(score ** (1 / RANGE_POWER), best_case), f1)


def in_another_study(folds: Folds, as_measured: Scores, across_files: Scores | None) -> np.ndarray:
    """Each type's F1 in a file or donor that was left out; failing both, with an allowance."""
    own = as_measured.f1 ** (1 if folds.donor else STUDY_POWER)
    if across_files is None:
        return own
    return np.where(np.isnan(across_files.f1), own, np.minimum(across_files.f1, as_measured.f1))


def by_group(folds: Folds, scores: Scores, group: np.ndarray, names: list[str]) -> pd.DataFrame:
    """The `cells`, `macro_f1` and weakest type of each donor or file, the worst first.

    A type counts in a group that has five cells of it. To be set beside the others, a group needs
    twenty cells and half of the types.
    """
    rows, types = [], max(np.isfinite(scores.f1).sum(), 1)
    for number in np.unique(group[scores.called >= 0]):
        own = (group == number) & (scores.called >= 0)
        some = count_calls(folds, [(folds.cells.codes[own], scores.called[own])])
        f1 = pd.Series(some.f1, some.types)[some.counts[0].sum(axis=1) >= FEWEST_OF_TYPE].dropna()
        found = (f1.mean(), f1.idxmin(), f1.min()) if 2 * len(f1) >= types else ()
        rows.append((names[number], own.sum(), *(found if own.sum() >= FEWEST_IN_GROUP else ())))
    columns = ["name", "cells", "macro_f1", "weakest_type", "weakest_f1"]
    table = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows], columns=columns)
    return table.astype({"macro_f1": float}).sort_values("macro_f1", ignore_index=True)


def in_imaging(folds: Folds, columns: np.ndarray, depth: float, seed: int) -> np.ndarray:
    """Each type's F1 in simulated imaging runs, by a classifier trained within each run.

    Sequencing says little about how bright a probe will be, so every well-detected gene gets about
    `depth` counts a cell, shared among the types as in the reference. Each cell is blended with a
    related type, since outlines and labels blur most between relatives, and gains background.
    """
    reference, rng = folds.reference, np.random.default_rng(seed)
    types = np.flatnonzero(np.bincount(reference.sample.codes) >= FEWEST_TO_SCORE)
    columns, summary = reference.genes.by_name(columns), reference.summary
    means = np.maximum(summary.per_10k[np.ix_(types, columns)], 0)
    level = np.maximum(means.mean(axis=0), means.max(axis=0) / BRIGHTEST)
    detected = summary.detection_rate[np.ix_(types, columns)].max(axis=0)
    rates = depth * means / np.maximum(level, 1e-12) * np.minimum(detected / WELL_DETECTED, 1)

    runs = max(SIMULATED_GENES // len(columns), 1) if len(types) < 30 else 1
    own = np.repeat(np.arange(len(types)), np.clip(SIMULATED_CELLS // len(types), 40, 120))
    kin, train, calls = _kinship(reference, types).cumsum(axis=1), np.arange(len(own)) % 3 > 0, []
    for _ in range(min(runs, 12)):
        other = (rng.random((len(own), 1)) > kin[own, :-1]).sum(axis=1)
        blend = rng.random((len(own), 1))
        signal = (1 - blend) * rates[own] + blend * rates[other]
        signal *= rng.lognormal(0, PROBE_SPREAD, len(columns))
        signal *= rng.lognormal(0, CELL_SPREAD, (len(own), 1))
        signal *= rng.gamma(DISPERSION, 1 / DISPERSION, signal.shape)
        counts = rng.poisson(signal + BACKGROUND * signal.mean(axis=0))
        calls.append((types[own[~train]], by_logistic(np.log1p(counts), types[own], train, ~train)))
    return count_calls(folds, calls).f1


def _kinship(reference: Reference, types: np.ndarray) -> np.ndarray:
    """The chance that a cell of each type is blended with each, itself included."""
    means = reference.summary.mean[types]
    means = means[:, np.argsort(-means.var(axis=0).round(9), kind="stable")[:KINSHIP_GENES]]
    # What nearly all types share, such as ribosomal genes, makes no two of them relatives.
    means = (means - np.quantile(means, 0.25, axis=0)) / np.maximum(means.max(axis=0), 1e-9)
    with np.errstate(invalid="ignore", divide="ignore"):
        kin = np.maximum(np.nan_to_num(np.corrcoef(means)), 0) ** KINSHIP_POWER
    np.fill_diagonal(kin, 0)
    kin *= MOST_KIN / np.maximum(kin.sum(axis=1, keepdims=True), MOST_KIN)
    np.fill_diagonal(kin, 1)
    return kin / kin.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Expectation:
    """What to expect in another `study` and, for RNA that may be imaged, in an `imaging` run.

    `elsewhere` names the first, which is only a new donor if it rests on donors alone.
    `unit` is the word for a donor, or for a sample if that is what the column holds.
    `planned` is the one that fits the design's assay. `by_donor` and `by_file` are as `by_group`
    gives them, and empty if there is only one.
    """

    study: Expected
    imaging: Expected | None
    for_fish: bool
    elsewhere: str
    unit: str
    by_donor: pd.DataFrame
    by_file: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def planned(self) -> Expected:
        return self.imaging if self.imaging and self.for_fish else self.study

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kind of experiment."""
        kinds = {self.elsewhere.capitalize(): self.study, "FISH": self.imaging}
        rows = [(name, it.score, it.low, it.high) for name, it in kinds.items() if it]
        return pd.DataFrame(rows, columns=["experiment", "expected", "low", "high"])

    @property
    def headline(self) -> str:
        scale = "(1 is perfect)"
        if self.imaging and self.for_fish:
            return f"In a FISH experiment, expect a score of {self.imaging} {scale}."
        in_fish = f", and {self.imaging} in FISH" if self.imaging else ""
        return f"Expect a score of {self.study} in {self.elsewhere}{in_fish} {scale}."

    @property
    def details(self) -> list[str]:
        """The worst file and the worst donor."""
        lines = []
        for kind, table in (("file", self.by_file), (self.unit, self.by_donor)):
            if len(scored := table.dropna()) > 1:
                worst, best = scored.iloc[0], scored["macro_f1"].max()
                lines.append(
                    f"The worst {kind} is {worst['name']}, at {worst['macro_f1']:.2f}, where "
                    f"{worst['weakest_type']} does least well. The others reach up to {best:.2f}."
                )
        return lines


def expect(
    folds: Folds,
    entrant: Entrant,
    as_measured: Scores,
    best_case: float,
    settings: EvaluationSettings,
    progress: Progress,
) -> Expectation:
    """From the panel's scores `as_measured` in the reference to those of an experiment."""
    reference, assay = folds.reference, entrant.design.assay
    unit = "donor" if INDIVIDUAL.search(folds.donor or reference.donors.column or "") else "sample"
    by_donor = by_group(folds, as_measured, folds.group, folds.donors)
    by_file, across, notes = by_donor[:0], None, [FROM_DONORS if folds.donor else ALLOWANCE]
    if len(folds.donors) == len(reference.donors.files):  # No file names its donors.
        by_donor = by_file
    if len(reference.donors.files) > 1:
        try:
            files = split_cells(reference, entrant.design, settings, by_file=True)
            panels = entrant.in_folds(files, part(progress, 0, 0.7))
            across = score_panels(files, panels, progress=part(progress, 0.7, 0.9), detection=1)
            by_file = by_group(files, across, files.cells.file, list(reference.donors.files))
            notes = [FROM_FILES]
        except PanelsmithError:
            notes = [note.removesuffix(SECOND_FILE) for note in notes]
            notes.append("The files share too few types or genes for one to test another.")
    if len(by_donor) and (unscored := by_donor["macro_f1"].isna().sum()):
        notes.append(
            f"Too few cells or types for a score of their own: {unscored:,} of the "
            f"{len(by_donor):,} {unit}s. Test more cells, or leave out larger groups."
        )
    seen = pd.Series([*by_donor["macro_f1"], *by_file["macro_f1"]], dtype=float)
    study, imaging = in_another_study(folds, as_measured, across), None
    for_fish = assay is not None and assay.kind == "fish"
    limits = assay.limits(reference) if assay and for_fish else None
    if limits and limits.by_eye:
        notes.append(BY_EYE)
    elif reference.transform.is_rna and (for_fish or assay is None):
        progress(0.9, "Simulating a FISH experiment")
        depth = IMAGING_DEPTH * (limits.efficiency if limits else 1)
        simulated = in_imaging(folds, entrant.columns, depth, settings.seed)
        imaging = expected_range(np.minimum(simulated, study), seen, best_case)
        notes.append(SIMULATED)
    elif reference.transform.is_rna:
        notes.append("These scores are for RNA. Antibodies to the same genes may do much worse.")
    in_study = expected_range(study, seen, best_case)
    elsewhere = f"a new {unit}" if folds.donor and across is None else "another study"
    return Expectation(
        in_study, imaging, for_fish, elsewhere, unit, by_donor, by_file, tuple(notes)
    )
