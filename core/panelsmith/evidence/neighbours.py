"""Where a run's cells lie: their sections, their neighbours, and which genes form patterns."""

from __future__ import annotations

import numpy as np
import pandas as pd
from natsort import natsorted
from scipy import sparse
from scipy.spatial import KDTree

from panelsmith.io.dataset import Dataset

NEIGHBOURS = 8
MICROMETRES_PER_UNIT = {"cosmx": 0.12}
"""CosMx gives positions in pixels. Those of any other file are taken as micrometres."""


def sections_of(source: Dataset) -> dict[str, np.ndarray]:
    """The rows of each section's cells; nothing if the file has no positions."""
    if source.xy is None:
        return {}
    placed = np.flatnonzero(np.isfinite(source.xy).all(axis=1))
    labels = np.full(len(source.obs), "") if source.sections is None else source.sections
    groups = pd.Series(placed).groupby(np.asarray(labels).astype(str)[placed]).indices
    return {name: placed[groups[name]] for name in natsorted(groups)}


def nearest_cells(source: Dataset, section: np.ndarray, row: int) -> pd.DataFrame:
    """A cell's neighbours by their row, with `x`, `y` and `distance` from it in micrometres."""
    xy, others = np.asarray(source.xy), section[section != row]
    offsets = (xy[others] - xy[row]) * MICROMETRES_PER_UNIT.get(source.platform, 1)
    cells = pd.DataFrame(offsets, others, ["x", "y"]).assign(distance=np.hypot(*offsets.T))
    return cells.nsmallest(NEIGHBOURS, "distance")


def neighbour_graph(source: Dataset, rows: np.ndarray) -> sparse.csr_matrix:
    """Among these rows, 1 for each cell's neighbours in its section. It may be empty."""
    pairs = [np.empty((2, 0), dtype=int)]
    for section in sections_of(source).values():
        if len(cells := np.flatnonzero(np.isin(rows, section))) > NEIGHBOURS:
            xy = np.asarray(source.xy)[rows[cells]]
            nearest = cells[KDTree(xy).query(xy, NEIGHBOURS + 1)[1]]
            pairs.append(np.stack([np.repeat(cells, NEIGHBOURS + 1), nearest.ravel()]))
    own, other = np.hstack(pairs)
    return sparse.csr_matrix((own != other, (own, other)), (len(rows),) * 2, dtype=np.float32)
