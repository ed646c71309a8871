"""One cell under inspection: how it is found, and what was measured in it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.calls import Caller
from panelsmith.evidence.detection import Detections, Tally
from panelsmith.evidence.markers import is_continuous
from panelsmith.io.dataset import Dataset
from panelsmith.reference.reference import Reference

LARGEST_LOGIT = 9.0


@dataclass(frozen=True, eq=False)
class Subject:
    """A `row` of the reference, or of the run that `file` names, with its `caller`.

    `values` are as stored. A gene is not `measured` if the cell's own file, among several of the
    reference, lacks it. `neighbours` have their `group`, `best_type`, `x`, `y` and `distance`.
    """

    reference: Reference
    genes: list[str]
    caller: Caller
    detections: Detections
    cell: str
    row: int
    values: np.ndarray
    counts: np.ndarray
    measured: np.ndarray
    label: str | None = None
    file: str | None = None
    reference_q: np.ndarray | None = None
    neighbours: pd.DataFrame | None = None
    neighbour_counts: np.ndarray | None = None

    @property
    def types(self) -> tuple[str, ...]:
        return self.reference.types

    @property
    def detected(self) -> np.ndarray:
        return self.values > self.detections.thresholds

    @property
    def others(self) -> np.ndarray:
        """The cells that q is estimated from, as a mask of `detections`."""
        return self.detections.rows != self.row

    @cached_property
    def tally(self) -> Tally:
        return self.detections.tally(self.others)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Its size as a cell of each type. Intensities have none."""
        sizes = self.caller.scorer.sizes(self.counts)
        return np.ones_like(sizes) if is_continuous(self.reference) else sizes

    def at_own_size(self, q: np.ndarray, pair: np.ndarray) -> np.ndarray:
        """The q of usual cells of two types, for cells of this one's size."""
        assay, limits = self.caller.scorer.measurement, self.detections.thresholds.clip(0)
        if (self.sizes[pair] != 1).any():
            q = assay.detection(self.sizes[pair, None] * assay.mean_for(q, limits), limits)
        return q.clip(*expit([-LARGEST_LOGIT, LARGEST_LOGIT]))

    def scores(self, counts: np.ndarray, used: np.ndarray, first: int) -> np.ndarray:
        """The score of each type, less what genes that are not `used` add to the `first`'s lead."""
        scorer = self.caller.scorer
        return scorer.scores(counts[None])[0] + scorer.terms(counts, first)[:, ~used].sum(axis=1)

    def call(self, counts: np.ndarray, used: np.ndarray, scores: np.ndarray) -> pd.Series:
        """The cell's row of a run's table."""
        return self.caller.call(counts[None], self.reference.lineages, scores[None], used).iloc[0]

    @cached_property
    def measured_scores(self) -> np.ndarray:
        first = self.caller.scorer.scores(self.counts[None]).argmax()
        return self.scores(self.counts, self.measured, int(first))

    @cached_property
    def measured_call(self) -> pd.Series:
        return self.call(self.counts, self.measured, self.measured_scores)


def cell_name(source: Dataset, row: int) -> str:
    """A cell's id, or "row 12" if another cell has the same."""
    ids = source.obs.index
    alone = ids.is_unique or (ids == ids[row]).sum() == 1  # pandas remembers the first.
    return str(ids[row]) if alone else f"row {row + 1}"


def find_row(source: Dataset, cell: str) -> int:
    """The row of a cell id. Letter case, and a suffix such as -1, may be left off."""
    ids, wanted = source.obs.index.astype(str), str(cell)
    rows = np.flatnonzero(ids == wanted)
    numbered = re.fullmatch(r"row ([1-9]\d*)", wanted.strip())
    if not len(rows) and numbered and int(numbered[1]) <= len(ids):
        return int(numbered[1]) - 1
    if not len(rows):
        wanted = wanted.strip().strip("\"'")
        near = np.flatnonzero(ids.str.contains(wanted, case=False, regex=False)) if wanted else rows
        suffix = "" if (ids[near].str.casefold() == wanted.casefold()).any() else r"-\d+"
        rows = near[ids[near].str.fullmatch(re.escape(wanted) + suffix, case=False)]
    if not len(rows):
        hint = f"Did you mean {name_some(ids[near], 3)}?" if len(near) else f"One id is {ids[0]}."
        raise PanelsmithError(f"{source.name} has no cell '{wanted}'. {hint}")
    if len(rows) > 1:
        raise PanelsmithError(
            f"{len(rows):,} cells of {source.name} go by '{wanted}' ({name_some(ids[rows], 3)}). "
            f"Give the whole id, or its place in the file, such as 'row {rows[0] + 1}'."
        )
    return int(rows[0])
