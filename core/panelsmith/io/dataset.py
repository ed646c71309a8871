"""What a file holds, before anything has been decided about it, and how large it may be."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import SizeLimit
from panelsmith.io.matrix import Matrix, MemoryMatrix

Modality = Literal["rna", "antibody", "intensity"]
BYTES_PER_ENTRY = 16  # A value and its place, while a table or a list of entries is loaded.
LOAD_LIMIT = SizeLimit(
    10_000_000_000,
    "Convert it to .h5ad (with scanpy in Python, or anndataR in R), which is read in pieces at any "
    "size when opened by path, or keep fewer cells of each type.",
)


@dataclass(frozen=True, eq=False)
class Layer:
    """One matrix of a file, with a table of its columns.

    `modality` is what the format says was measured; "rna" where it does not say.
    """

    matrix: Matrix
    features: pd.DataFrame
    modality: Modality = "rna"


@dataclass(frozen=True, eq=False)
class Dataset:
    """The cells of a file and every matrix that it holds for them, the main one first.

    `notes` say what the reader dropped, guessed or applied. `has_cell_ids` is False when the index
    of `obs` is only a row number. `path` is None for uploads and objects in memory.
    """

    name: str
    obs: pd.DataFrame
    layers: Mapping[str, Layer]
    notes: tuple[str, ...] = ()
    has_cell_ids: bool = True
    path: Path | None = None
    joined_columns: tuple[str, ...] = ()
    """The columns of `obs` that came from a label file."""
    files: tuple[Path, ...] = ()
    """Every file on disk that was read for it, also those beside `path`."""
    xy: np.ndarray | None = None
    """Cells by 2, in the file's own unit. A cell without a position has NaN."""
    sections: np.ndarray | None = None
    """A name for each cell, if the positions belong to several sections and not to one map."""
    controls: Layer | None = None
    """The counts of negative controls and blanks, which measure the background."""
    platform: str = ""
    """xenium, merscope or cosmx, for a vendor's own output."""

    def noted(self, note: str) -> Dataset:
        """The same with one more note."""
        return replace(self, notes=(*self.notes, note))

    def only(
        self, rows: slice | np.ndarray, view: Callable[[Matrix], Matrix] | None = None
    ) -> Dataset:
        """These cells, with their matrices in memory, unless `view` makes them another way."""

        def loaded(layer: Layer) -> Layer:
            matrix = view(layer.matrix) if view else MemoryMatrix(layer.matrix.rows(rows))
            return replace(layer, matrix=matrix)

        return replace(
            self,
            obs=self.obs.iloc[rows],
            layers={key: loaded(layer) for key, layer in self.layers.items()},
            controls=self.controls and loaded(self.controls),
            xy=None if self.xy is None else self.xy[rows],
            sections=None if self.sections is None else self.sections[rows],
        )

    def layer(self, name: str) -> Layer:
        """The matrix that a user has named."""
        if name not in self.layers:
            raise PanelsmithError(
                f"{self.name} has no matrix '{name}'. Choose among {name_some(self.layers)}."
            )
        return self.layers[name]
