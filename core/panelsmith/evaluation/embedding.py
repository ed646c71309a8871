"""A two-dimensional map of cells, for the eye only: no score rests on it."""

from __future__ import annotations

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.utils.sparsefuncs import mean_variance_axis
from threadpoolctl import threadpool_limits

from panelsmith.reference.cells import Cells, filled

VARIABLE_GENES = 2_000
COMPONENTS = 30
PERPLEXITY = 25.0


def embed(cells: Cells, columns: np.ndarray | None, *, seed: int = 0) -> np.ndarray:
    """t-SNE of the cells' log values in `columns`, n by 2. Meant for a few thousand cells at most.

    None stands for all genes, of which the 2,000 with the most variance shape the map.
    """
    if columns is None:
        _, variance = mean_variance_axis(cells.sparse_values(), axis=0)
        variance *= cells.donors.measured.all(axis=0)  # Or the map would show the files.
        columns = np.argsort(-variance, kind="stable")[:VARIABLE_GENES]
    everywhere = np.ones(len(cells), dtype=bool)
    points = filled(cells.values(columns), cells, columns, everywhere).astype(np.float32)
    if len(points) < 4 or not np.ptp(points, axis=0).any():
        return np.pad(points, ((0, 0), (0, 2)))[:, :2].astype(float)
    if min(points.shape) > COMPONENTS:
        points = PCA(COMPONENTS, svd_solver="randomized", random_state=seed).fit_transform(points)
    # Cells with equal values (often all zero) would hide one another and stall the layout.
    points = np.pad(points, ((0, 0), (0, 1)))
    points += np.random.default_rng(seed).normal(0, 0.02 * points.std(), points.shape)
    perplexity = min(PERPLEXITY, (len(points) - 1) / 3)
    layout = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=seed)
    with threadpool_limits(1):  # On a busy machine its threads wait for one another for minutes.
        return layout.fit_transform(points).astype(float)
