"""Stand-ins for cell types where a file has none: cluster a sample, and assign the other cells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field
from scipy import sparse

from panelsmith.errors import NeedsAnswer
from panelsmith.io.dataset import Dataset
from panelsmith.io.matrix import row_chunks
from panelsmith.progress import Progress, part
from panelsmith.reference.cells import Cells, hashed
from panelsmith.reference.donors import Donors
from panelsmith.reference.labels import MOST_TYPES
from panelsmith.reference.scan import scan_matrix
from panelsmith.reference.values import Transform

CLUSTERS = "clusters"
CLUSTER_NAMES = [f"Cluster {number + 1}" for number in range(MOST_TYPES)]
USUAL_RESOLUTION = 1.0
RESOLUTIONS = {"coarser": 0.5, "usual": USUAL_RESOLUTION, "finer": 2.0}
CLUSTERED_CELLS = 10_000
MIN_CELLS_TO_CLUSTER = 20
VARIABLE_GENES = 2_000
COMPONENTS = 30
MAX_Z_SCORE = 10
NEIGHBOURS = 15
SMALLEST_CLUSTER = 5
# An empty droplet has under this share of the genes of the fullest cells, and under this many.
DROPLET_SHARE, DROPLET_GENES = 0.05, 200
NOT_MARKERS = r"^time$|^event"  # Channels of a cytometer.
# A marker is this many standard deviations, and standard errors, higher in one part than another.
MARKER_EFFECT, MARKER_ERRORS = 1.5, 4.5
MARKERS_TO_SPLIT = 2  # For each of the two parts, at the usual resolution.
SHARED_DONORS = 0.25  # Parts with less in common than this may differ by donor alone.

Resolution = Annotated[
    float,
    Field(gt=0, le=10),
    BeforeValidator(lambda given: RESOLUTIONS.get(str(given).lower(), given)),
]
Assign = Callable[[Cells], np.ndarray]


def find_clusters(
    source: Dataset,
    layer: str,
    transform: Transform,
    donors: Donors,
    resolution: float,
    progress: Progress,
    cluster: str | None,
) -> pd.Categorical:
    """Every cell's cluster, the same in any order of cells and genes. Empty droplets get none."""
    stored, ids = source.layers[layer], source.obs.index

    def scan_of(wanted: np.ndarray, start: float) -> tuple[Cells, np.ndarray]:
        labels = pd.Categorical.from_codes(wanted.astype(int) - 1, ["cell"])
        reporting = part(progress, start, start + 0.2)
        scan = scan_matrix(source, layer, transform, labels, donors, reporting, cluster)
        return scan.sample, scan.lengths

    sample, lengths = scan_of(np.ones(len(ids), dtype=bool), 0)
    file = donors.file[donors.codes]
    fullest = pd.Series(lengths).groupby(file).quantile(0.999).to_numpy()[file]
    real = lengths >= np.clip(DROPLET_SHARE * fullest, 1, DROPLET_GENES)
    if real[sample.rows].sum() < min(real.sum(), CLUSTERED_CELLS / 2):
        sample = scan_of(real, 0.2)[0]
    order = np.argsort(hashed(ids[sample.rows]), kind="stable")
    sample = sample.take(order[real[sample.rows[order]]][:CLUSTERED_CELLS])
    names = stored.features.index.astype(str)
    usable = donors.measured.all(axis=0) & ~names.str.contains(NOT_MARKERS, case=False)
    if transform.kind == "counts":
        # Scaled up to 10,000, a single molecule in a shallow cell would count as much as many.
        sample = replace(sample, factors=sample.factors / max(np.median(sample.factors), 1))
    columns = np.flatnonzero(usable)[names[usable].argsort()]
    found, assign = _divide(sample, columns, resolution, part(progress, 0.4, 0.7), is_whole=True)
    if found.max(initial=0) < 1:
        raise NeedsAnswer(
            f"{source.name} has no labels yet, and too few cells or varying genes to find "
            "clusters. Add a label file that gives each cell's type."
        )
    codes = np.full(len(ids), -1)
    if len(sample) < real.sum() or (found < 0).any():
        evened = pd.Series(sample.factors / transform.factors(sample.raw)).groupby(sample.file)
        scale = evened.mean().reindex(range(len(donors.files)), fill_value=1).to_numpy()
        for chunk in row_chunks(stored.matrix):
            progress(0.7 + 0.3 * chunk.start / len(ids), "Assigning cells to clusters")
            raw, rows = stored.matrix.rows(chunk), np.arange(chunk.start, chunk.stop)
            factors = transform.factors(raw) * scale[file[chunk]]
            codes[chunk] = assign(Cells(raw, factors, codes[chunk], rows, transform, donors))
    codes[sample.rows[found >= 0]] = found[found >= 0]
    by_size = np.argsort(np.argsort(-np.bincount(codes[real]), kind="stable"))
    codes = np.where(real & (by_size[codes] < MOST_TYPES), by_size[codes], -1)
    return pd.Categorical.from_codes(codes, CLUSTER_NAMES[: codes.max() + 1])


def _divide(
    cells: Cells, genes: np.ndarray, resolution: float, progress: Progress, *, is_whole: bool
) -> tuple[np.ndarray, Assign]:
    """Each cell's cluster (-1 if that is tiny), and a function that assigns other cells.

    The components of all cells show only their main differences, so each cluster is clustered
    again on its own variable genes, for as long as its parts have markers of their own.
    """
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    progress(0, "Finding clusters")
    undivided = np.zeros(len(cells), dtype=int), lambda some: np.zeros(len(some), dtype=int)
    may_divide = len(cells) >= MIN_CELLS_TO_CLUSTER and (is_whole or resolution >= USUAL_RESOLUTION)
    if not may_divide or len(columns := _variable_columns(cells, genes)) < 2:
        return undivided
    project, places = _components(cells, columns)
    coarse = _leiden(_neighbours(places, cells.block), resolution if is_whole else USUAL_RESOLUTION)
    if not is_whole:
        coarse = _merged(cells, columns, coarse, np.ceil(MARKERS_TO_SPLIT / resolution))
    if (count := coarse.max() + 1) < 2:
        return undivided
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
    model.fit(places[coarse >= 0], coarse[coarse >= 0])
    found, inner = np.full(len(cells), -1), []
    for code in range(count):
        own, first = coarse == code, found.max() + 1
        reporting = part(progress, code / count, (code + 1) / count)
        codes, assign = _divide(cells.take(own), genes, resolution, reporting, is_whole=False)
        found[own] = np.where(codes < 0, -1, first + codes)
        inner.append((first, assign))

    def assign_all(some: Cells) -> np.ndarray:
        coarse, codes = model.predict(project(some)), np.empty(len(some), dtype=int)
        for code in np.unique(coarse):
            first, assign = inner[code]
            codes[coarse == code] = first + assign(some.take(coarse == code))
        return codes

    return found, assign_all


def _merged(cells: Cells, columns: np.ndarray, codes: np.ndarray, needed: float) -> np.ndarray:
    """Join the two most alike parts, until each has the `needed` markers against every other."""
    values = cells.sparse_values(columns)
    while (count := codes.max() + 1) > 1:
        members = [codes == code for code in range(count)]
        mean, variance = np.stack([_moments(values[own]) for own in members], axis=1)
        sizes, rise = np.sum(members, axis=1)[:, None], mean[:, None] - mean
        both = sizes[:, None] + sizes
        within = ((sizes * variance)[:, None] + sizes * variance) / both
        # From the spread of both parts together, which a few alike cells cannot shrink.
        error = np.sqrt(within * (1 / sizes[:, None] + 1 / sizes) + rise**2 / both)
        spread = np.sqrt((variance[:, None] + variance) / 2)
        markers = (rise > np.maximum(MARKER_EFFECT * spread, MARKER_ERRORS * error)).sum(axis=2)
        blocks = pd.crosstab(codes, cells.block, normalize="index").to_numpy()[-count:]
        shared = np.minimum(blocks[:, None], blocks).sum(axis=2) >= SHARED_DONORS
        alike = np.triu((np.minimum(markers, markers.T) < needed) | ~shared, 1)
        if not alike.any():
            break
        distance = np.where(alike, (rise**2).sum(axis=2), np.inf)
        kept, joined = np.unravel_index(distance.argmin(), distance.shape)
        codes = np.where(codes == joined, kept, codes - (codes > joined))
    return codes


def _moments(values: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance. Rounding makes ties independent of the order of cells."""
    from sklearn.utils.sparsefuncs import mean_variance_axis

    mean, variance = mean_variance_axis(values, axis=0)
    return mean, variance.round(9)


def _variable_columns(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """The genes whose variance most exceeds that of genes with a like mean."""
    values = cells.sparse_values(columns)
    mean, variance = _moments(values)
    varying = (variance > 1e-6) & (values.getnnz(axis=0) >= 3)
    columns, mean, variance = columns[varying], mean[varying], variance[varying]
    if len(columns) <= VARIABLE_GENES:
        return columns
    by_mean = np.argsort(mean, kind="stable")
    usual = pd.Series(variance[by_mean]).rolling(101, center=True, min_periods=1).median()
    excess = (variance[by_mean] - usual) / np.sqrt(usual)
    return columns[np.sort(by_mean[np.argsort(-excess.to_numpy(), kind="stable")[:VARIABLE_GENES]])]


def _components(
    sample: Cells, columns: np.ndarray
) -> tuple[Callable[[Cells], np.ndarray], np.ndarray]:
    """A function that gives cells' principal components, and those of the sample."""
    from sklearn.decomposition import PCA

    mean, variance = _moments(sample.sparse_values(columns))
    spread = np.sqrt(variance)
    ceiling = mean + MAX_Z_SCORE * spread

    def scaled(cells: Cells) -> sparse.csr_matrix:
        values = cells.sparse_values(columns)
        values.data[:] = np.minimum(values.data, ceiling[values.indices]) / spread[values.indices]
        return values.astype(np.float32)

    values = scaled(sample)
    components = min(COMPONENTS, len(sample) // 10, len(columns))
    pca = PCA(components, svd_solver="randomized", random_state=0).fit(values.toarray())
    return lambda cells: scaled(cells) @ pca.components_.T, values @ pca.components_.T


def _neighbours(places: np.ndarray, blocks: np.ndarray) -> sparse.csr_matrix:
    """Links between near cells. Cells of two donors that are each other's nearest are linked too,
    so that a difference between donors does not cut a type in two."""
    from sklearn.neighbors import NearestNeighbors

    def nearest(among: np.ndarray, number: int) -> sparse.csr_matrix:
        search = NearestNeighbors(n_neighbors=min(number, len(among)), algorithm="brute")
        links = search.fit(places[among]).kneighbors_graph(places)
        return sparse.csr_matrix((links.data, among[links.indices], links.indptr), (cells, cells))

    cells, present = len(places), np.unique(blocks)
    graph = nearest(np.arange(cells), min(NEIGHBOURS, cells // 4) + 1)
    if len(present) > 1:
        across = sum(nearest(np.flatnonzero(blocks == block), NEIGHBOURS) for block in present)
        graph = graph.maximum(sparse.csr_matrix(across).minimum(sparse.csr_matrix(across).T))
    return sparse.triu(graph + graph.T, 1).tocsr()


def _leiden(graph: sparse.csr_matrix, resolution: float) -> np.ndarray:
    """Each cell's cluster, or -1 if that is tiny. The resolution is raised until there are two."""
    import anndata as ad
    import scanpy as sc

    cells = ad.AnnData(obs=pd.DataFrame(index=np.arange(graph.shape[0]).astype(str)))
    while True:
        sc.tl.leiden(
            cells, resolution, adjacency=graph, flavor="igraph", n_iterations=2, random_state=0
        )
        codes = cells.obs["leiden"].cat.codes.to_numpy()
        sizes = np.bincount(codes)
        if len(sizes) >= 2:
            break
        resolution *= 2
    return pd.Index(np.flatnonzero(sizes >= SMALLEST_CLUSTER)).get_indexer(codes)
