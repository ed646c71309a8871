"""What to expect of a panel in the experiment, which is never as kind as the reference.

The constants were fitted to pairs of studies; benchmarks/expected_score.py checks them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.candidate import Candidate
from panelsmith.evaluation.classify import score_panels
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.folds import split_cells
from panelsmith.evaluation.imaging import IMAGING_DEPTH, simulate_imaging
from panelsmith.evaluation.scores import Scores
from panelsmith.progress import Progress, part
from panelsmith.reference.measurement import Measurement

STUDY_FACTOR = 0.96
"""The share of a type's F1 that is left in another study, whose labels never quite agree."""
RANGE_POWER = 1.6
"""The range runs from this power of the expected score to this root of it."""
MIN_GROUP_CELLS, MIN_GROUP_CELLS_OF_TYPE = 20, 5
INDIVIDUAL = re.compile("donor|patient|individual|subject|participant|mouse|animal", re.IGNORECASE)

BASES = {
    "reference": f"The expected score is {1 - STUDY_FACTOR:.0%} under the reference's, as in "
    "published pairs of RNA studies. With a second file of the same types it is measured instead.",
    "donors": "The range is for cells measured as yours were. In another laboratory, expect less.",
    "files": "For the expected score, each file tests genes that were chosen from the other files.",
}
CAVEATS = {
    "none chosen": "No experiment is chosen, so this is for sequencing. FISH will do less well.",
    "imaging": "FISH is simulated here, which gives a rough guide to the whole panel and only a "
    "weak one to single types.",
    "by eye": "RNAscope and HCR are not simulated, so this is for sequencing. For a panel that is "
    "read by eye, also look at each type's markers on the Design page.",
    "antibodies": "These results are for RNA. Antibodies to the same genes may do much worse.",
}


@dataclass(frozen=True, eq=False)
class Expected:
    """The likeliest `score` in one kind of experiment, and its range.

    `lineage_f1` is as in `Scores`. `tests` are the scores that it rests on: those of the
    "reference", then perhaps those between "files" and in simulated "imaging".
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

    The first has its `basis` in one of `BASES`. The `assay` that is planned is one of `CAVEATS`, or
    None if the reference holds proteins. `unit` is "donor" or "sample", whichever the column holds.
    `by_donor` and `by_file` are as `by_group` gives them, and empty if there is only one.
    """

    study: Expected
    imaging: Expected | None
    basis: str
    assay: str | None
    unit: str
    by_donor: pd.DataFrame
    by_file: pd.DataFrame

    @property
    def planned(self) -> Expected:
        """The one that fits the design's assay."""
        return self.imaging if self.imaging and self.assay == "imaging" else self.study

    @property
    def elsewhere(self) -> str:
        return f"a new {self.unit}" if self.basis == "donors" else "another study"

    @property
    def where(self) -> str:
        return self.elsewhere if self.planned is self.study else "a FISH experiment"

    @property
    def groups(self) -> dict[str, pd.DataFrame]:
        """`by_file` and `by_donor`, under the word for their rows."""
        return {"file": self.by_file, self.unit: self.by_donor}

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kind of experiment."""
        kinds = {self.elsewhere.capitalize(): self.study, "FISH": self.imaging}
        rows = [(name, it.score, it.low, it.high) for name, it in kinds.items() if it]
        return pd.DataFrame(rows, columns=["experiment", "expected", "low", "high"])

    @property
    def sentences(self) -> list[str]:
        """The range, then the worst file and the worst donor."""
        in_fish = "" if self.imaging in (None, self.planned) else f", and {self.imaging} in FISH"
        lines = [f"Expect a score of {self.planned} in {self.where}{in_fish} (1 is perfect)."]
        for kind, table in self.groups.items():
            if len(scored := table.dropna()) > 1:
                worst, best = scored.iloc[0], scored["macro_f1"].max()
                lines.append(
                    f"The worst {kind} is {worst['name']}, at {worst['macro_f1']:.2f}, where "
                    f"the weakest type is {worst['weakest_type']}. The best reaches {best:.2f}."
                )
        return lines

    @property
    def notes(self) -> list[str]:
        notes = [BASES[self.basis]]
        files = self.study.tests["reference"].folds.reference.donors.files
        if self.basis != "files" and len(files) > 1:
            notes.append("The files share too few types or genes for one to test another.")
        if unscored := self.by_donor["macro_f1"].isna().sum():
            notes.append(
                f"Too few cells or types for a score of their own: {unscored:,} of the "
                f"{len(self.by_donor):,} {self.unit}s. Test more cells, or leave out larger groups."
            )
        return [*notes, CAVEATS["imaging"]] if self.assay == "none chosen" else notes


def expect(evaluation: Evaluation, progress: Progress) -> Expectation:
    """From the panel's scores as measured in the reference to those of an experiment."""
    candidate, folds, own = evaluation.candidate, evaluation.folds, evaluation.as_measured
    reference, files = folds.reference, list(folds.reference.donors.files)
    unit = "donor" if INDIVIDUAL.search(folds.donor or reference.donors.column or "") else "sample"
    # If no file names its donors, the files are the only groups.
    by_donor = by_group(own, folds.group, folds.donors if len(folds.donors) != len(files) else [])
    by_file, tests = by_donor[:0], {"reference": own}
    basis, f1 = "reference", STUDY_FACTOR * own.lineage_f1
    if folds.donor:
        basis, f1 = "donors", own.lineage_f1
    if len(files) > 1 and (across := _between_files(evaluation, part(progress, 0, 0.8))):
        lower = np.minimum(across.lineage_f1, own.lineage_f1)
        basis, f1 = "files", np.where(np.isnan(lower), f1, lower)
        by_file, tests["files"] = by_group(across, across.folds.cells.file, files), across
    seen = pd.Series([*by_donor["macro_f1"], *by_file["macro_f1"]], dtype=float)
    study, imaging, assay = _with_range(f1, tests, seen), None, _kind_of_assay(candidate)
    if assay in ("imaging", "none chosen"):
        progress(0.8, "Simulating a FISH experiment")
        fish = candidate.design.assay
        depth = IMAGING_DEPTH * (fish.limits(reference).efficiency if fish else 1)
        run = simulate_imaging(folds, candidate.columns, depth, evaluation.settings.seed)
        imaging = _with_range(np.minimum(run.lineage_f1, f1), {**tests, "imaging": run}, seen)
    return Expectation(study, imaging, basis, assay, unit, by_donor, by_file)


def _kind_of_assay(candidate: Candidate) -> str | None:
    reference, assay = candidate.reference, candidate.design.assay
    if not reference.transform.is_rna:
        return None
    if assay and assay.is_imaging:
        return "by eye" if assay.limits(reference).by_eye else "imaging"
    return "antibodies" if assay else "none chosen"


def _between_files(evaluation: Evaluation, progress: Progress) -> Scores | None:
    """Each file's cells, by genes and a classifier from the other files. None if that fails."""
    candidate = evaluation.candidate
    try:
        folds = split_cells(
            candidate.reference, candidate.design, evaluation.settings, by_file=True
        )
        panels = candidate.in_folds(folds, part(progress, 0, 0.75))
        return score_panels(folds, panels, Measurement(), part(progress, 0.75, 1))
    except PanelsmithError:
        return None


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
