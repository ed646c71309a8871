"""A cells-by-features matrix, wherever it is stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

CHUNK_VALUES = 6_000_000
CHUNK_CELLS = 32_000
TILE_VALUES = 1_000_000
SPREAD_ROWS = 400
EXACT_IN_FLOAT32 = 2**24


class Matrix(Protocol):
    """What Panelsmith needs from a matrix."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        """A range of rows, or the rows at ascending positions, with the values as stored."""


@dataclass(frozen=True, eq=False)
class MemoryMatrix:
    """A dense or sparse matrix that is already loaded; only its `columns`, if they are given."""

    values: Any
    columns: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.columns is None:
            check_indices(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        cells, features = self.values.shape
        return cells, features if self.columns is None else len(self.columns)

    def narrowed(self, columns: np.ndarray) -> Self:
        return replace(self, columns=columns if self.columns is None else self.columns[columns])

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        positions = as_positions(which, self.shape[0])
        if not sparse.issparse(self.values):
            tiles = spans(np.full(len(positions), self.values.shape[1]), TILE_VALUES)
            return stack([self._dense_rows(positions[tile]) for tile in tiles], self.shape[1])
        # A glance at a few rows is not worth a second copy of the whole matrix.
        is_glance = not isinstance(which, slice) and "_by_rows" not in self.__dict__
        values = self.values if is_glance and self.values.format == "csc" else self._by_rows
        # SciPy takes rows by their positions several times faster than by a slice.
        return tidy(take_columns(sparse.csr_matrix(values[positions]), self.columns))

    @cached_property
    def _by_rows(self) -> sparse.csr_matrix:
        values = self.values.tocsr()
        data = as_floats(values.data) if values.dtype == np.float16 else values.data
        return sparse.csr_matrix((data, values.indices, values.indptr), shape=values.shape)

    def _dense_rows(self, positions: np.ndarray) -> sparse.csr_matrix:
        adjoining = len(positions) > 1 and (np.diff(positions) == 1).all() and positions[0] >= 0
        block = self.values[slice(positions[0], positions[-1] + 1) if adjoining else positions]
        if hasattr(block, "compute"):  # A Dask array, whose blocks may be sparse.
            return MemoryMatrix(block.compute(), self.columns).rows(slice(None))
        return from_dense(np.asarray(block if self.columns is None else block[:, self.columns]))


def check_indices(values: Any) -> None:
    """SciPy trusts the indices of a sparse matrix, and with bad ones writes outside its memory."""
    if sparse.issparse(values) and values.format in ("csr", "csc"):
        indices, width = values.indices, values.shape[values.format == "csr"]
        outside = len(indices) and not 0 <= indices.min() <= indices.max() < width
        if outside or (np.diff(values.indptr.astype(np.int64)) < 0).any():
            raise ValueError("it points outside its own shape")


def as_positions(which: slice | np.ndarray, cells: int) -> np.ndarray:
    """The row numbers that a slice, a mask or a list of positions stands for."""
    if isinstance(which, slice):
        return np.arange(*which.indices(cells))
    which = np.asarray(which)
    return np.flatnonzero(which) if which.dtype == bool else which.astype(np.intp, copy=False)


def as_floats(values: np.ndarray) -> np.ndarray:
    """The same numbers as floats, so that no later sum or difference wraps around."""
    if values.dtype.kind in "iu" and values.dtype.itemsize > 2:
        small = max(int(values.max(initial=0)), -int(values.min(initial=0))) <= EXACT_IN_FLOAT32
        return values.astype(np.float32 if small else np.float64)
    return values.astype(np.float32 if values.dtype.itemsize <= 4 else np.float64, copy=False)


def tidy(block: sparse.csr_matrix) -> sparse.csr_matrix:
    """Give a block of our own float values, ordered columns, and no repeated or zero entries."""
    block.data = as_floats(block.data)
    block.sum_duplicates()
    if (block.data == 0).any():
        block.eliminate_zeros()
    return block


def from_dense(block: np.ndarray) -> sparse.csr_matrix:
    """The values other than zero. SciPy's own conversion is several times slower."""
    cells, features = block.shape
    places = np.flatnonzero(block != 0)
    starts = np.arange(cells + 1) * features
    ends = np.searchsorted(places, starts)
    columns = places - np.repeat(starts[:-1], np.diff(ends))
    return sparse.csr_matrix((as_floats(block.ravel()[places]), columns, ends), shape=block.shape)


def take_columns(block: sparse.csr_matrix, columns: np.ndarray | None) -> sparse.csr_matrix:
    return block if columns is None else block[:, columns]


def widen(block: sparse.csr_matrix, columns: np.ndarray, features: int) -> sparse.csr_matrix:
    """The block's columns at these places among more `features`, which are zero. No copy."""
    places = columns.astype(block.indices.dtype)[block.indices]
    return sparse.csr_matrix((block.data, places, block.indptr), shape=(block.shape[0], features))


def stack(blocks: Sequence[sparse.csr_matrix], features: int) -> sparse.csr_matrix:
    """Blocks of rows, one under another."""
    if not blocks:
        return sparse.csr_matrix((0, features), dtype=np.float32)
    return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")


class RowBuffer:
    """Blocks of rows, copied one under another as they come.

    `stack` needs them all at once, and so twice their size. Room that is reserved here and never
    written to costs no memory.
    """

    def __init__(self, features: int, room: int) -> None:
        self.features, self.ends = features, [np.zeros(1, dtype=np.int64)]
        self.data, self.indices = np.empty(room, np.float32), np.empty(room, np.int32)
        self.filled = 0

    def add(self, block: sparse.csr_matrix) -> None:
        start, stop = self.filled, self.filled + block.nnz
        dtype = np.result_type(self.data, block.data)
        if stop > len(self.data) or dtype != self.data.dtype:
            room = max(len(self.data), stop + stop // 2)
            self.data = _moved(self.data[:start], np.empty(room, dtype))
            self.indices = _moved(self.indices[:start], np.empty(room, np.int32))
        self.data[start:stop], self.indices[start:stop] = block.data, block.indices
        self.ends.append(block.indptr[1:].astype(np.int64) + start)
        self.filled = stop

    def matrix(self) -> sparse.csr_matrix:
        """Everything that was added. The buffer cannot be used afterwards."""
        ends = np.concatenate(self.ends)
        self.data.resize(self.filled, refcheck=False)
        self.indices.resize(self.filled, refcheck=False)
        shape = (len(ends) - 1, self.features)
        return sparse.csr_matrix((self.data, self.indices, ends), shape=shape)


def _moved(values: np.ndarray, into: np.ndarray) -> np.ndarray:
    into[: len(values)] = values
    return into


def spans(sizes: np.ndarray, limit: float) -> list[slice]:
    """Cut a sequence into runs whose `sizes` add up to `limit`, give or take one item."""
    if not len(sizes):
        return []
    run = (np.cumsum(sizes) - sizes) // limit
    return cut_at(run[1:] != run[:-1])


def cut_at(breaks: np.ndarray) -> list[slice]:
    """Cut a sequence after each item whose entry in `breaks` is true; the last has no entry."""
    cuts = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(breaks) + 1]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def spread_rows(cells: int) -> np.ndarray:
    """Positions spread evenly over a matrix, for a first look at it."""
    return np.unique(np.linspace(0, cells - 1, min(cells, SPREAD_ROWS)).astype(int))


def row_chunks(matrix: Matrix) -> list[slice]:
    """Ranges of rows that each hold about `CHUNK_VALUES` values, however deep the cells are."""
    cells, features = matrix.shape
    lengths = np.full(cells, float(features))
    if cells * features > CHUNK_VALUES:
        seen = spread_rows(cells)
        lengths = np.interp(np.arange(cells), seen, np.diff(matrix.rows(seen).indptr))
    return spans(np.maximum(lengths, CHUNK_VALUES / CHUNK_CELLS), CHUNK_VALUES)
