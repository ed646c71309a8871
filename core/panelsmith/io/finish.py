"""What every file gets, whatever its format: its own ids, positions, controls and gates."""

from __future__ import annotations

import numpy as np

from panelsmith.io.dataset import Dataset
from panelsmith.io.features import sort_features
from panelsmith.io.label_file import with_gates
from panelsmith.io.positions import with_positions
from panelsmith.io.runs import with_own_ids, with_whole_cells


def finished(source: Dataset, xy: np.ndarray | None = None) -> Dataset:
    """`xy` are the positions that the file keeps apart from its table of cells."""
    source = with_whole_cells(with_positions(sort_features(source), xy))
    return with_gates(with_own_ids(source))
