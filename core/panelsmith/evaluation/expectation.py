"""What to expect of a panel in the experiment, which is never as kind as the reference.

The constants were fitted to pairs of studies; benchmarks/expected_score.py checks them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.classify import by_logistic, score_panels
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.folds import MIN_SCORED_CELLS, Folds, split_cells
from panelsmith.evaluation.scores import Scores
from panelsmith.progress import Progress, part
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.reference import Reference

STUDY_FACTOR = 0.96
"""The share of a type's F1 that is left in another study, whose labels never quite agree."""
IMAGING_DEPTH = 0.35
"""The counts of a gene in an average cell of an imaging run."""
RANGE_POWER = 1.6
"""The range runs from this power of the expected score to this root of it."""
PROBE_LOG_SD, CELL_LOG_SD, IMAGING_DISPERSION = 0.5, 0.4, 0.5
MAX_ENRICHMENT, WELL_DETECTED = 8.0, 0.2
SIMILARITY_GENES, MAX_RELATIVES = 500, 2.0
SIMULATED_CELLS, SIMULATED_GENES = 4_000, 200
MIN_GROUP_CELLS, MIN_GROUP_CELLS_OF_TYPE = 20, 5

INDIVIDUAL = re.compile("donor|patient|individual|subject|participant|mouse|animal", re.IGNORECASE)
ALLOWANCE = (
    f"The expected score is {1 - STUDY_FACTOR:.0%} under the reference's, as in published pairs of "
    "RNA studies. With a second file of the same types it is measured instead."
)
FROM_DONORS = "The range is for cells measured as yours were. In another laboratory, expect less."
FROM_FILES = "For the expected score, each file tests genes that were chosen from the other files."
SIMULATED = (
    "What to expect of FISH comes from a simulated run, tuned to three published experiments. It "
    "is a rough guide, least sure for single types."
)
BY_EYE = (
    "RNAscope and HCR are not simulated, so these results are for sequencing. Also judge a panel "
    "that is read by eye by each type's markers, on the Design page."
)
RNA_FOR_PROTEIN = "These results are for RNA. Antibodies to the same genes may do much worse."


@dataclass(frozen=True, eq=False)
class Expected:
    """The likeliest `score` in one kind of experiment, and its range.

    `lineage_f1` is as in `Scores`. `tests` are the scores that it rests on, by where they are from.
    """

    score: float
    low: float
    high: float
    lineage_f1: np.ndarray
    tests: dict[str, Scores]

    @property
    def f1(self) -> np.ndarray:
        """Each type's expected F1."""
        return self.lineage_f1.diagonal()

    def __str__(self) -> str:
        low, high = f"{self.low:.2f}", f"{self.high:.2f}"
        return f"about {low}" if low == high else f"{low} to {high}"


@dataclass(frozen=True, eq=False)
class Expectation:
    """What to expect in another `study` and, for RNA that may be imaged, in an `imaging` run.

    `elsewhere` names the first, which is only a new donor if it rests on donors alone. `unit` is
    the word for a donor, or for a sample if that is what the column holds. `by_donor` and `by_file`
    are as `by_group` gives them, and empty if there is only one. For RNA, the last of the `notes`
    is about the assay.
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
        """The one that fits the design's assay."""
        return self.imaging if self.imaging and self.for_fish else self.study

    @property
    def where(self) -> str:
        return self.elsewhere if self.planned is self.study else "a FISH experiment"

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kind of experiment."""
        kinds = {self.elsewhere.capitalize(): self.study, "FISH": self.imaging}
        rows = [(name, it.score, it.low, it.high) for name, it in kinds.items() if it]
        return pd.DataFrame(rows, columns=["experiment", "expected", "low", "high"])

    @property
    def sentences(self) -> list[str]:
        """The range, then the worst file and the worst donor."""
        in_fish = f", and {self.imaging} in FISH" if self.imaging and not self.for_fish else ""
        lines = [f"Expect a score of {self.planned} in {self.where}{in_fish} (1 is perfect)."]
        for kind, table in (("file", self.by_file), (self.unit, self.by_donor)):
            if len(scored := table.dropna()) > 1:
                worst, best = scored.iloc[0], scored["macro_f1"].max()
                lines.append(
                    f"The worst {kind} is {worst['name']}, at {worst['macro_f1']:.2f}, where "
                    f"{worst['weakest_type']} does least well. The others reach up to {best:.2f}."
                )
        return lines


def expect(evaluation: Evaluation, progress: Progress) -> Expectation:
    """From the panel's scores as measured in the reference to those of an experiment."""
    candidate, folds, own = evaluation.candidate, evaluation.folds, evaluation.as_measured
    reference, assay, files = folds.reference, candidate.design.assay, folds.reference.donors.files
    unit = "donor" if INDIVIDUAL.search(folds.donor or reference.donors.column or "") else "sample"
    # If no file names its donors, the files are the only groups.
    by_donor = by_group(own, folds.group, folds.donors if len(folds.donors) != len(files) else [])
    by_file, tests, notes = by_donor[:0], {"reference": own}, [ALLOWANCE]
    f1, elsewhere = STUDY_FACTOR * own.lineage_f1, "another study"
    if folds.donor:
        f1, elsewhere, notes = own.lineage_f1, f"a new {unit}", [FROM_DONORS]
    if len(files) > 1:
        try:
            split = split_cells(reference, candidate.design, evaluation.settings, by_file=True)
            panels = candidate.in_folds(split, part(progress, 0, 0.6))
            across = score_panels(split, panels, Measurement(), part(progress, 0.6, 0.8))
        except PanelsmithError:
            notes.append("The files share too few types or genes for one to test another.")
        else:
            lower = np.minimum(across.lineage_f1, own.lineage_f1)
            f1, elsewhere = np.where(np.isnan(lower), f1, lower), "another study"
            by_file, notes = by_group(across, split.cells.file, list(files)), [FROM_FILES]
            tests["files"] = across
    if unscored := by_donor["macro_f1"].isna().sum():
        notes.append(
            f"Too few cells or types for a score of their own: {unscored:,} of the "
            f"{len(by_donor):,} {unit}s. Test more cells, or leave out larger groups."
        )
    seen = pd.Series([*by_donor["macro_f1"], *by_file["macro_f1"]], dtype=float)
    study, imaging = _with_range(f1, tests, seen), None
    limits = assay.limits(reference) if assay and assay.is_imaging else None
    if limits and limits.by_eye:
        notes.append(BY_EYE)
    elif reference.transform.is_rna and (limits or assay is None):
        progress(0.8, "Simulating a FISH experiment")
        depth = IMAGING_DEPTH * (limits.efficiency if limits else 1)
        run = simulate_imaging(folds, candidate.columns, depth, evaluation.settings.seed)
        imaging = _with_range(np.minimum(run.lineage_f1, f1), {**tests, "imaging": run}, seen)
        notes.append(SIMULATED)
    elif reference.transform.is_rna:
        notes.append(RNA_FOR_PROTEIN)
    return Expectation(study, imaging, bool(limits), elsewhere, unit, by_donor, by_file, (*notes,))


def _with_range(f1: np.ndarray, tests: dict[str, Scores], seen: pd.Series) -> Expected:
    """The range takes in all but the worst tenth of the donors and files `seen`, however low."""
    score, best_case = float(np.nanmean(f1.diagonal())), tests["reference"].macro_f1
    low = float(np.fmin(score**RANGE_POWER, seen.quantile(0.1, interpolation="lower")))
    return Expected(score, low, max(min(score ** (1 / RANGE_POWER), best_case), score), f1, tests)


def by_group(scores: Scores, group: np.ndarray, names: list[str]) -> pd.DataFrame:
    """The `cells`, `macro_f1` and weakest type of each donor or file, the worst first.

    A group with few cells, or with under half of the types, has no score.
    """
    rows, group, types = [], group[scores.folds.scored], np.isfinite(scores.f1).sum()
    for number in np.unique(group) if names else ():
        table = scores.only(group == number).per_type
        f1, cells = table["f1"][table["cells"] >= MIN_GROUP_CELLS_OF_TYPE].dropna(), table["cells"]
        enough = 2 * len(f1) >= types and cells.sum() >= MIN_GROUP_CELLS
        found = (f1.mean(), f1.idxmin(), f1.min()) if enough else (np.nan, None, np.nan)
        rows.append((names[number], cells.sum(), *found))
    table = pd.DataFrame(rows, columns=["name", "cells", "macro_f1", "weakest_type", "weakest_f1"])
    return table.astype({"macro_f1": float}).sort_values("macro_f1", ignore_index=True)


def simulate_imaging(folds: Folds, columns: np.ndarray, depth: float, seed: int) -> Scores:
    """Scores in simulated imaging runs, by a classifier trained within each run.

    Sequencing says little about how bright a probe will be, so every well-detected gene gets about
    `depth` counts a cell, shared among the types as in the reference. Each cell is blended with a
    related type, since outlines and labels blur most between relatives, and gains background.
    """
    reference, rng = folds.reference, np.random.default_rng(seed)
    types = np.flatnonzero(np.bincount(reference.sample.codes) >= MIN_SCORED_CELLS)
    grid, summary = np.ix_(types, reference.genes.by_name(columns)), reference.summary
    means, detected = np.maximum(summary.per_10k[grid], 0), summary.detection_rate[grid].max(axis=0)
    level = np.maximum(means.mean(axis=0), means.max(axis=0) / MAX_ENRICHMENT)
    rates = depth * means / np.maximum(level, 1e-12) * np.minimum(detected / WELL_DETECTED, 1)

    # A small panel's score depends on the luck of its probes, so it gets more runs.
    runs = np.clip(SIMULATED_GENES // len(columns), 1, 12) if len(types) < 30 else 1
    own = np.repeat(np.arange(len(types)), np.clip(SIMULATED_CELLS // len(types), 30, 120))
    blending, train = _blending(reference, types).cumsum(axis=1), np.arange(len(own)) % 3 > 0
    called = []
    for _ in range(runs):
        other = (rng.random((len(own), 1)) > blending[own, :-1]).sum(axis=1)
        probes, spill = rng.lognormal(0, PROBE_LOG_SD, len(columns)), rng.random((len(own), 1))
        sizes = rng.lognormal(0, CELL_LOG_SD, (len(own), 1))
        run = Measurement(probes, spill=spill, dispersion=IMAGING_DISPERSION)
        levels = sizes * rates[own], sizes * rates[other]
        run = replace(run, background=run.mean(*levels).mean(axis=0))
        counts = run.draw(run.mean(*levels), rng)
        called.append(by_logistic(np.log1p(counts), types[own], train, ~train))
    number, true = np.meshgrid(np.arange(runs), types[own[~train]], indexing="ij")
    return Scores(folds, true.ravel(), np.concatenate(called), number.ravel())


def _blending(reference: Reference, types: np.ndarray) -> np.ndarray:
    """The chance that a cell of each type is blended with each, itself included."""
    means = reference.summary.mean[types]
    means = means[:, np.argsort(-means.var(axis=0).round(9), kind="stable")[:SIMILARITY_GENES]]
    # What nearly all types share, such as ribosomal genes, makes no two of them relatives.
    means = (means - np.quantile(means, 0.25, axis=0)) / np.maximum(means.max(axis=0), 1e-9)
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = np.maximum(np.nan_to_num(np.corrcoef(means)), 0) ** 2
    np.fill_diagonal(weights, 0)
    weights *= MAX_RELATIVES / np.maximum(weights.sum(axis=1, keepdims=True), MAX_RELATIVES)
    np.fill_diagonal(weights, 1)
    return weights / weights.sum(axis=1, keepdims=True)
