"""Open a run, find the reference's genes in it, and read both files on the same footing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.caller import KnownCells
from panelsmith.evidence.detection import is_continuous, marker_values
from panelsmith.evidence.settings import MOST_MARKERS
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import shared_columns
from panelsmith.io.dataset import Dataset
from panelsmith.io.features import negative_controls
from panelsmith.progress import Progress
from panelsmith.reference.cells import sample_per_type
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Transform, Values, choose_layer, judge

COUNTS, LOGS = ("counts", "antibody"), ("log", "ambiguous", "scaled")
CHUNK_CELLS, LEARNING_CELLS, KNOWN_CELLS = 4_000, 10_000, 12_000
COUNTS_PER_COFACTOR = 3.0


@dataclass(frozen=True, eq=False)
class Query:
    """The matrix of a run. `kind` says what it holds."""

    source: Dataset
    layer: str
    kind: str
    transform: Transform
    genes: Genes

    def __len__(self) -> int:
        return len(self.source.obs)

    def values(self, columns: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """Some genes of some cells, as stored."""
        raw = self.source.layers[self.layer].matrix.rows(rows)
        values = raw[:, columns].toarray().astype(float)
        bad = ~np.isfinite(values) | ((values < 0) & (self.kind in COUNTS))
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise PanelsmithError(
                f"{self.source.name} has the value {values[row, column]:g} for "
                f"{self.genes.names[columns[column]]} in cell {self.source.obs.index[rows][row]}. "
                "Remove that gene if it was not measured, or that cell, and save the file again."
            )
        return values

    def chunks(self, columns: np.ndarray, progress: Progress, doing: str) -> Iterator[np.ndarray]:
        """The `values` of all cells, in pieces."""
        for start in range(0, len(self), CHUNK_CELLS):
            progress(start / len(self), doing)
            yield self.values(columns, slice(start, start + CHUNK_CELLS))

    def draw(self, columns: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        """The rows and values of cells to learn from, drawn and ordered by content alone."""
        odd = np.random.default_rng(0).integers(2**62, size=len(columns), dtype=np.uint64) * 2 + 1
        content, filled = [], []
        for values in self.chunks(columns, progress, "Reading the run"):
            content.append(values.astype(np.float32).view(np.uint32).astype(np.uint64) @ odd)
            filled.append((values > 0).any(axis=1))
        cells = pd.DataFrame({"content": np.concatenate(content)})[np.concatenate(filled)]
        cells["copy"] = cells.groupby("content").cumcount()  # Equal cells are drawn one by one.
        order = pd.util.hash_pandas_object(cells, index=False).sort_values().index
        rows, back = np.unique(order[:LEARNING_CELLS], return_inverse=True)
        values = self.values(columns, rows) if len(rows) else np.empty((0, len(columns)))
        return rows[back], values[back]

    def counts(self, values: np.ndarray) -> np.ndarray:
        """Stored values on the scale of counts."""
        return as_counts(values, self.transform)

    def control_level(self) -> float | None:
        """The mean count of one negative control in one cell, if the run has controls."""
        controls = negative_controls(self.source)
        if controls is None or self.kind not in COUNTS or not controls.matrix.shape[1]:
            return None
        total = sum(
            controls.matrix.rows(slice(start, start + 10 * CHUNK_CELLS)).sum(dtype=float)
            for start in range(0, len(self), 10 * CHUNK_CELLS)
        )
        return float(total / np.prod(controls.matrix.shape))


def as_counts(values: np.ndarray, transform: Transform) -> np.ndarray:
    """Without a logarithm, and never negative. An intensity at its noise level is a few counts."""
    if transform.kind == "intensity":
        values = values * (COUNTS_PER_COFACTOR / transform.cofactor)
    return np.maximum(transform.linear(values), 0)


def open_query(
    data: Data, reference: Reference, values: Values = "auto", layer: str | None = None
) -> Query:
    """Choose the matrix of a run that suits the reference."""
    source = as_source(data)
    if not len(source.obs):
        raise PanelsmithError(f"{source.name} holds no cells. Choose another file.")
    ours = reference.transform
    modality = "antibody" if ours.kind == "antibody" else reference.reading.stored.modality
    layer = layer or choose_layer(source, values, modality)
    stored = source.layer(layer)
    judged = judge(stored)
    kind: str = judged.kind if values == "auto" else values
    kind = ours.kind if kind == "empty" else kind
    if kind == "scaled" and not is_continuous(reference):
        raise PanelsmithError(
            f"The matrix {layer} of {source.name} holds scaled values, which no longer show "
            "whether a gene was detected. Use the file with its counts."
        )
    transform = Transform("log", judged.log_base) if kind in LOGS else Transform("linear")
    if is_continuous(reference):
        if (kind in LOGS) != (ours.kind == "log"):
            raise PanelsmithError(
                f"The reference holds {ours.kind} values, but {source.name} seems to hold {kind} "
                "values. Give both files in the same units."
            )
        transform = ours if ours.kind == "intensity" else transform
    return Query(source, layer, kind, transform, read_genes(stored.features))


def find_markers(
    reference: Reference, query: Query, markers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns, in each file, of the markers that the run measured. They go by name."""
    markers = markers[np.argsort(reference.genes.names[markers])]
    found = shared_columns(reference.genes, query.genes, markers)[markers]
    if (found < 0).all():
        raise PanelsmithError(
            f"{query.source.name} has none of the markers "
            f"({name_some(reference.genes.names[markers], 4)}). Its genes are "
            f"{name_some(query.genes.names, 4)}. Choose another file or other markers."
        )
    return markers[found >= 0], found[found >= 0]


def shared_markers(reference: Reference, query: Query) -> list[str]:
    """The reference's genes that the run measured; of very many, those that differ most by type."""
    columns = np.flatnonzero(shared_columns(reference.genes, query.genes) >= 0)
    if not len(columns):
        raise PanelsmithError(
            f"{query.source.name} shares no gene with the reference. Its genes are "
            f"{name_some(query.genes.names, 4)}. Choose a reference of the same species."
        )
    contrast = reference.summary.mean[:, columns].var(axis=0)
    return list(reference.genes.names[columns[np.argsort(-contrast)[:MOST_MARKERS]]])


def known_cells(reference: Reference, columns: np.ndarray) -> KnownCells:
    """The reference's cells on these genes, on the scale of counts."""
    sample, kind = reference.sample, reference.transform.kind
    ids = reference.source.obs.index[sample.rows]
    some = sample_per_type(sample.codes, ids, KNOWN_CELLS)
    values = marker_values(sample, columns)[some].astype(float)
    if kind == "linear":
        values *= sample.factors[some, None]
    has_depth = reference.has_counts or not is_continuous(reference)
    counts = as_counts(values, reference.transform)
    return KnownCells(counts, sample.codes[some], len(reference.types), has_depth)
