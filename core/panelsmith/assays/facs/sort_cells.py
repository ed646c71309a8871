"""The cells that go into the sorter: every cell of the file, whatever its label."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.assays.facs.assay import MOST_ANTIBODIES, measures_protein
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import shared_columns
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.matrix import row_chunks
from panelsmith.reference.cells import cells_per_type
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Transform, judge

HELD_OUT = 0.25
MOST_SEARCHED = 25_000
UNLABELLED = "unlabelled cells"
TRANSFORMED = ("log", "scaled")
FEWEST_GENES = 0.1
UNITS = {"antibody": "antibody counts", "intensity": "intensity", "log": "log value"}


@dataclass(frozen=True)
class Scale:
    """The values on which thresholds are set, and the axis on which they are drawn.

    A sorter sees each channel alone, so antibody counts and intensities stay as measured: a ratio
    to a cell's other antibodies would need stains that are not in the tube. RNA is scaled to 10,000
    per cell, since its depth is an accident of sequencing.
    """

    transform: Transform

    @property
    def unit(self) -> str:
        return UNITS.get(self.transform.kind, "RNA per 10,000")

    @property
    def per_total(self) -> bool:
        return self.transform.kind in ("counts", "linear")

    def values(self, raw: sparse.csr_matrix, columns: np.ndarray) -> sparse.csr_matrix:
        """Some columns of stored rows that hold all of their features."""
        chosen = raw[:, columns].astype(np.float64)
        if self.per_total:
            chosen.data *= np.repeat(self.transform.factors(raw), np.diff(chosen.indptr))
        return chosen

    def to_axis(self, values: np.ndarray) -> np.ndarray:
        if self.transform.kind == "intensity":
            return np.arcsinh(values / self.transform.cofactor)
        return values if self.transform.kind == "log" else np.log1p(values)

    def from_axis(self, places: np.ndarray) -> np.ndarray:
        if self.transform.kind == "intensity":
            return np.sinh(places) * self.transform.cofactor
        return places if self.transform.kind == "log" else np.expm1(places)


@dataclass(frozen=True, eq=False)
class SortCells:
    """Cells by markers. `codes` number `populations`: the reference's types, then the other cells.

    `weights` say how many cells of the file each one stands for, and `rows` where it is.
    """

    markers: pd.Index
    values: sparse.csc_matrix
    populations: tuple[str, ...]
    codes: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    scale: Scale

    def column(self, marker: str) -> np.ndarray:
        return self.values[:, [self.markers.get_loc(marker)]].toarray().ravel()

    def is_a(self, population: str) -> np.ndarray:
        return self.codes == self.populations.index(population)

    def sizes(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The summed weights of each population, among some of the cells."""
        return np.bincount(self.codes[which], self.weights[which], len(self.populations))

    def with_markers(self, markers: list[str]) -> SortCells:
        columns = self.markers.get_indexer(markers)
        return replace(self, markers=self.markers[columns], values=self.values[:, columns])

    def part(self, mask: np.ndarray) -> SortCells:
        """Some of the cells, weighted so that each population is as common as before."""
        codes = self.codes[mask]
        weights = self.weights[mask] * self.sizes()[codes] / self.sizes(mask)[codes]
        return replace(
            self, values=self.values[mask], codes=codes, weights=weights, rows=self.rows[mask]
        )

    def at_frequencies(self, frequencies: Mapping[str, float]) -> SortCells:
        """With these populations at these shares. The others fill the rest, in proportion."""
        sizes = self.sizes()
        shares = np.array([frequencies.get(name, np.nan) for name in self.populations])
        free = np.isnan(shares)
        shares[free] = max(1 - np.nansum(shares), 0) * sizes[free] / sizes[free].sum()
        return replace(self, weights=self.weights * shares[self.codes] / sizes[self.codes])


def sort_cells(reference: Reference, columns: np.ndarray) -> SortCells:
    """The cells in memory, unlabelled and dropped ones included, weighted to their true numbers."""
    scan, settings = reference.reading.scan, reference.settings
    names = []
    for label in reference.reading.labels.categories:
        merged = settings.merge.get(label, label)
        kept = merged in reference.types and label not in settings.drop
        names.append(merged if kept else f"{label} (left out)")
    names.append(f"other {UNLABELLED}" if UNLABELLED in reference.types else UNLABELLED)
    groups = scan.sample.codes
    populations = tuple(dict.fromkeys([*reference.types, *(names[g] for g in np.unique(groups))]))
    return SortCells(
        markers=reference.genes.names[columns],
        values=Scale(reference.transform).values(scan.sample.raw, columns).tocsc(),
        populations=populations,
        codes=pd.Index(populations).get_indexer(names)[groups],
        weights=scan.summary.sizes[groups] / np.bincount(groups)[groups],
        rows=scan.sample.rows,
        scale=Scale(reference.transform),
    )


def hold_out(tube: SortCells, ids: pd.Index, seed: int) -> np.ndarray:
    """Mask of a quarter of each population, and of any cells beyond what the search needs.

    Cells are drawn by their id, so that the order of the file does not matter.
    """
    names = ids[tube.rows].astype(str).to_numpy(dtype=object)
    draws = pd.Series(pd.util.hash_array(names, hash_key=f"{seed:016d}", categorize=False))
    places = draws.groupby(tube.codes).rank(method="first").to_numpy()
    searched = np.floor((1 - HELD_OUT) * np.bincount(tube.codes)).astype(int)
    return places > np.minimum(searched, cells_per_type(searched, MOST_SEARCHED))[tube.codes]


@dataclass(frozen=True)
class Measurement:
    """The matrix that a plan was made from. `judged` is what its values looked like."""

    file: str
    layer: str
    scale: Scale
    is_protein: bool
    judged: str
    genes: Genes

    @classmethod
    def of(cls, reference: Reference) -> Measurement:
        source, layer = reference.source, reference.reading.layer
        return cls(
            file=source.name,
            layer=layer,
            scale=Scale(reference.transform),
            is_protein=measures_protein(reference.reading),
            judged=judge(source.layers[layer]).kind,
            genes=reference.genes,
        )


def read_markers(
    source: Dataset, markers: list[str], measured: Measurement, needs_totals: bool
) -> pd.DataFrame:
    """Other cells' values for these markers, from the matrix most like the plan's."""
    if not markers or not len(source.obs):
        return pd.DataFrame(0.0, pd.RangeIndex(len(source.obs)), markers)
    judged = {name: judge(layer).kind for name, layer in source.layers.items()}
    problems, ours = [], measured.genes.positions(markers)
    for name in sorted(judged, key=lambda n: (judged[n] != measured.judged, n != measured.layer)):
        layer = source.layers[name]
        columns = shared_columns(measured.genes, read_genes(layer.features), ours)[ours]
        if missing := [markers[k] for k in np.flatnonzero(columns < 0)]:
            problems.append(f"{name} lacks {name_some(missing)}")
        elif misfit := _misfit(layer, judged[name], measured, needs_totals):
            problems.append(f"{name} {misfit}")
        else:
            chunks = (
                measured.scale.values(layer.matrix.rows(rows), columns)
                for rows in row_chunks(layer.matrix)
            )
            return pd.DataFrame(np.vstack([chunk.toarray() for chunk in chunks]), columns=markers)
    raise PanelsmithError(
        f"The plan does not fit {source.name}: {'; '.join(problems) or 'it holds no matrix'}. Use "
        "cells that were measured and saved in the same way as the reference."
    )


def _misfit(layer: Layer, judged: str, measured: Measurement, needs_totals: bool) -> str | None:
    """Why the thresholds would mean something else on this matrix."""
    features = layer.matrix.shape[1]
    if judged in TRANSFORMED and measured.judged not in (*TRANSFORMED, "ambiguous"):
        return f"holds {judged} values, and the plan needs them untransformed"
    if measured.judged in TRANSFORMED and judged in ("counts", "antibody", "intensity"):
        return "holds untransformed values, and the plan was made on log values"
    like_rna = layer.modality == "rna" and features > max(MOST_ANTIBODIES, 2 * len(measured.genes))
    if measured.is_protein and like_rna:
        return "holds RNA, and the plan was made on protein"
    if not measured.is_protein and layer.modality != "rna":
        return "holds protein, and the plan was made on RNA"
    if needs_totals and features < FEWEST_GENES * len(measured.genes):
        return f"has only {features:,} genes, too few to give each cell's total"
    return None
