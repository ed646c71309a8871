"""The cell under inspection, with rates that it had no part in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.detection import Observed
from panelsmith.evidence.model import DetectionModel
from panelsmith.evidence.rates import Rates
from panelsmith.io.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Subject:
    """`position` is the cell's place among the model's own cells; `file` names a second file."""

    model: DetectionModel
    cell: str
    observed: Observed
    rates: Rates
    label: str | None = None
    position: int | None = None
    file: str | None = None
    warnings: tuple[str, ...] = ()
    """How the second file differs from the reference."""

    @property
    def depth(self) -> float:
        return float(self.observed.depth[0])

    def other_cells(self) -> np.ndarray:
        """A mask of the model's cells without this one."""
        return np.arange(len(self.model.observed)) != self.position


def reference_subject(model: DetectionModel, cell: str) -> Subject:
    """Any cell of the reference's file: sampled or not, labelled or not."""
    reference = model.reference
    row = find_row(reference.source, cell)
    name, label = str(reference.source.obs.index[row]), reference.labels[row]
    label, position = None if pd.isna(label) else str(label), model.position_of(row)
    if position is None:
        raw = reference.reading.stored.matrix.rows(np.array([row]))
        return Subject(model, name, model.detector.observe(raw), model.rates, label)
    observed = model.observed.take(np.array([position]))
    return Subject(model, name, observed, model.rates_without(position), label, position)


def find_row(source: Dataset, cell: str) -> int:
    """The row of a cell id. Letter case, and a suffix such as -1, may be left off."""
    ids, wanted = source.obs.index.astype(str), str(cell)
    rows = np.flatnonzero(ids == wanted)
    if not len(rows):
        wanted = wanted.strip().strip("\"'")
        near = np.flatnonzero(ids.str.contains(wanted, case=False, regex=False)) if wanted else rows
        whole = ids[near].str.casefold()
        rows = near[whole == wanted.casefold()]
        if not len(rows):
            rows = near[whole.str.replace(r"-\d+$", "", regex=True) == wanted.casefold()]
        if not len(rows):
            hint = f"Did you mean {name_some(ids[near], 3)}?" if len(near) else ""
            raise PanelsmithError(
                f"{source.name} has no cell '{wanted}'. {hint or f'Its ids look like {ids[0]}.'}"
            )
    if len(rows) > 1:
        raise PanelsmithError(
            f"{len(rows):,} cells of {source.name} go by '{wanted}' ({name_some(ids[rows], 3)}). "
            "Give the whole id, or save the file with unique ids."
        )
    return int(rows[0])
