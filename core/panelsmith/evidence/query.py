"""Open a run, find the reference's genes in it, and read its counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.markers import as_counts, is_continuous, strongest
from panelsmith.evidence.settings import MOST_MARKERS
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import bound_columns, shared_columns
from panelsmith.io.dataset import Dataset
from panelsmith.io.features import negative_controls
from panelsmith.progress import Progress
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Transform, Values, choose_layer, judge

COUNTS, LOGS = ("counts", "antibody"), ("log", "ambiguous", "scaled")
CHUNK_CELLS, LEARNING_CELLS = 4_000, 10_000
LARGEST_TARGETED_RUN = 8_000
"""A file with more genes, and without negative controls, holds a whole transcriptome."""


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

    @property
    def is_targeted(self) -> bool:
        """Whether each of its genes is a probe that someone ordered."""
        return len(self.genes) <= LARGEST_TARGETED_RUN or self.source.controls is not None

    def values(self, columns: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """Some genes of some cells, as stored."""
        if isinstance(rows, np.ndarray) and not len(rows):
            return np.empty((0, len(columns)))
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

    def draw(self, columns: np.ndarray, progress: Progress) -> np.ndarray:
        """The rows of cells to learn from, chosen by a hash of their counts, not by order or id."""
        odd = np.random.default_rng(0).integers(2**62, size=len(columns), dtype=np.uint64) * 2 + 1
        content, filled = [], []
        for values in self.chunks(columns, progress, "Reading the run"):
            content.append(values.astype(np.float32).view(np.uint32).astype(np.uint64) @ odd)
            filled.append((values > 0).any(axis=1))
        cells = pd.DataFrame({"content": np.concatenate(content)})[np.concatenate(filled)]
        cells["copy"] = cells.groupby("content").cumcount()  # Equal cells are drawn one by one.
        order = pd.util.hash_pandas_object(cells, index=False).sort_values().index
        return order[:LEARNING_CELLS].to_numpy()

    def all_counts(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The `counts` of rows in any order, in single precision: there may be 5,000 genes."""
        counts = np.empty((len(rows), len(columns)), dtype=np.float32, order="F")
        for places in np.array_split(np.argsort(rows), 1 + len(rows) // CHUNK_CELLS):
            counts[places] = self.counts(self.values(columns, rows[places]))
        return counts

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


@dataclass(frozen=True, eq=False)
class RunGenes:
    """The columns of the run's `probes`, with their `names`.

    The first probes are the `shared` genes, at the reference's columns `in_reference`; the
    reference lacks the others. If markers were chosen (`is_chosen`), the run lacks those `missing`.
    `joint` leads from the column of a probe such as FCGR3A/B to the columns of all its genes.
    """

    names: pd.Index
    probes: np.ndarray
    in_reference: np.ndarray
    missing: tuple[str, ...]
    is_chosen: bool
    joint: dict[int, list[int]]

    @property
    def shared(self) -> np.ndarray:
        return self.probes[: len(self.in_reference)]

    @property
    def unknown(self) -> list[str]:
        return list(self.names[len(self.in_reference) :])


def match_run(reference: Reference, query: Query, markers: np.ndarray | None) -> RunGenes:
    """The run's own genes, or those of the reference's `markers` that it measured, by name."""
    names = reference.genes.names
    found = shared_columns(reference.genes, query.genes, () if markers is None else markers)
    shared = np.flatnonzero(found >= 0)
    wanted = shared if markers is None else markers
    wanted = wanted[np.argsort(names[wanted])]
    ours = wanted[found[wanted] >= 0]
    slashed = ours[query.genes.names[found[ours]].str.contains("/")]
    bound = {k: bound_columns(reference.genes, query.genes.names[found[k]]) for k in slashed}
    joint = {k: columns for k, columns in bound.items() if k in columns and columns[1:]}
    missing = names[wanted[~np.isin(wanted, np.concatenate([ours, *joint.values()]))]]
    if not len(ours):
        asked = f"markers ({name_some(missing, 4)})" if len(missing) else "reference's genes"
        raise PanelsmithError(
            f"{query.source.name} has none of the {asked}. Its genes are "
            f"{name_some(query.genes.names, 4)}. Choose another file, or other markers."
        )
    if markers is None and not query.is_targeted:
        ours = ours[strongest(reference, ours)]
    is_whole = query.is_targeted and len(ours) == len(shared)
    unknown = np.setdiff1d(np.flatnonzero(~query.genes.names.isin(names[ours])), found)
    unknown = unknown if is_whole or len(query.genes) <= MOST_MARKERS else unknown[:0]
    titles = names[ours].append(query.genes.names[unknown])
    probes = np.r_[found[ours], unknown]
    return RunGenes(titles, probes, ours, tuple(missing), markers is not None, joint)
