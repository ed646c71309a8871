"""A matrix that stays in its file, and is read a bounded piece at a time in each layout."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import numpy as np
from scipy import sparse

from panelsmith.io.cache import pack, remembered, unpack
from panelsmith.io.container import Container, FileContainer, reading
from panelsmith.io.matrix import (
    CHUNK_VALUES,
    TILE_VALUES,
    RowBuffer,
    as_floats,
    as_positions,
    check_indices,
    cut_at,
    from_dense,
    spans,
    spread_rows,
    stack,
    take_columns,
    tidy,
)

# Reading over this many unwanted values costs about as much as starting another read.
SKIP_VALUES = 8_192
CHUNK_COLUMNS = 4_000
READ_AHEAD_VALUES = 36_000_000
FEW_VALUES = 16  # A chunk as short as this may well hold only zeros.

Layout = Literal["csr", "csc", "dense", "table"]


class OpenMatrix(ABC):
    """A stored matrix while its file is open. Several threads may read it at once."""

    def __init__(self, matrix: StreamedMatrix) -> None:
        self.matrix, self.shape, self.columns = matrix, matrix.shape, matrix.columns

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        positions = as_positions(which, self.shape[0])
        if not len(positions):
            return stack([], self.shape[1])
        if positions.min() < 0 or positions.max() >= self.shape[0]:
            raise IndexError(f"rows must lie between 0 and {self.shape[0] - 1}")
        if (np.diff(positions) <= 0).any():
            distinct, places = np.unique(positions, return_inverse=True)
            return self.rows(distinct)[places]
        with reading(self.matrix.container.name, self.matrix.key):
            return self._ascending(positions)

    @abstractmethod
    def _ascending(self, positions: np.ndarray) -> sparse.csr_matrix: ...

    def _wanted(self) -> np.ndarray:
        return np.arange(self.shape[1]) if self.columns is None else self.columns


class Compressed(OpenMatrix):
    """The three arrays of a CSR or CSC matrix. A line is a row of one, or a column of the other.

    anndata's `sparse_dataset` checks no index, and importing it delays the first page.
    """

    def __init__(self, matrix: StreamedMatrix, group: Any) -> None:
        super().__init__(matrix)
        lines, self.width = matrix.stored_shape[:: 1 if matrix.layout == "csr" else -1]
        self.data, self.indices = group["data"], group["indices"]
        self.ends = np.asarray(group["indptr"][:], dtype=np.int64)
        stored = min(self.data.shape[0], self.indices.shape[0])
        if len(self.ends) != lines + 1 or self.ends[0] != 0 or self.ends[-1] > stored:
            raise ValueError("its arrays do not fit its shape")
        if (np.diff(self.ends) < 0).any():
            raise ValueError("its offsets are out of order")

    def lines(self, positions: np.ndarray) -> sparse.csr_matrix:
        """The lines at some ascending positions, read in one sweep from the first to the last."""
        ends = self.ends[positions[0] : positions[-1] + 2]
        part = slice(int(ends[0]), int(ends[-1]))
        values, indices = as_floats(self.data[part]), self.indices[part]
        shape = (len(ends) - 1, self.width)
        block = sparse.csr_matrix((values, indices, ends - ends[0]), shape=shape)
        check_indices(block)
        return block if len(positions) == shape[0] else block[positions - positions[0]]

    def sweeps(self, positions: np.ndarray) -> list[slice]:
        """Group positions that are near enough to be read together."""
        starts, stops = self.ends[positions], self.ends[positions + 1]
        far = starts[1:] - stops[:-1] > max(SKIP_VALUES, _unit(self.data))
        stretch = (starts - starts[0]) // (2 * CHUNK_VALUES)
        return cut_at(far | (stretch[1:] != stretch[:-1]))


class ByRows(Compressed):
    """CSR."""

    def _ascending(self, positions: np.ndarray) -> sparse.csr_matrix:
        sweeps = self.sweeps(positions)
        blocks = (take_columns(self.lines(positions[sweep]), self.columns) for sweep in sweeps)
        if len(sweeps) == 1 or self.columns is not None:
            return tidy(stack(list(blocks), self.width))
        buffer = RowBuffer(self.width, int((self.ends[positions + 1] - self.ends[positions]).sum()))
        for block in blocks:
            buffer.add(block)
        return tidy(buffer.matrix())


class ByColumns(Compressed):
    """CSC. Any row has values all over the file, so a pass over it goes by columns."""

    def column_chunks(self) -> list[slice]:
        lengths = np.diff(self.ends)[self._wanted()]
        return spans(np.maximum(lengths, CHUNK_VALUES / CHUNK_COLUMNS), CHUNK_VALUES)

    def column_block(self, chunk: slice) -> sparse.csc_matrix:
        """Every cell's values in a range of the wanted columns."""
        with reading(self.matrix.container.name, self.matrix.key):
            return tidy(self._columns(chunk)).T

    def _ascending(self, positions: np.ndarray) -> sparse.csr_matrix:
        buffer = RowBuffer(len(positions), int(1.2 * self.ends[-1] * len(positions) / self.width))
        for chunk in self.column_chunks():
            buffer.add(self._columns(chunk)[:, positions])
        return tidy(buffer.matrix().T.tocsr())

    def _columns(self, chunk: slice) -> sparse.csr_matrix:
        wanted = self._wanted()[chunk]
        return stack([self.lines(wanted[sweep]) for sweep in self.sweeps(wanted)], self.width)


class Dense(OpenMatrix):
    """A plain array, read in tiles that follow its chunks and made sparse at once."""

    def __init__(self, matrix: StreamedMatrix, node: Any) -> None:
        super().__init__(matrix)
        self.array = Table([node[name] for name in matrix.fields]) if matrix.fields else node

    def _ascending(self, positions: np.ndarray) -> sparse.csr_matrix:
        features = self.array.shape[1]
        high, wide = self.array.chunks or (1, features)
        stripe = high * max(1, TILE_VALUES // (high * features))
        far = np.diff(positions) > max(high, SKIP_VALUES // features)
        sweeps = cut_at(far | (np.diff(positions // stripe) != 0))
        return stack([self._sweep(positions[sweep], wide) for sweep in sweeps], self.shape[1])

    def _sweep(self, positions: np.ndarray, wide: int) -> sparse.csr_matrix:
        top, bottom = int(positions[0]), int(positions[-1]) + 1
        step = wide * max(1, 4 * TILE_VALUES // (wide * (bottom - top)))
        step = min(step, max(1, 4 * CHUNK_VALUES // (bottom - top)))
        tiles, wanted = [], self._wanted()
        for run in cut_at(np.diff(wanted // step) != 0):
            columns = wanted[run]
            tile = self.array[top:bottom, int(columns[0]) : int(columns[-1]) + 1]
            tile = tile if len(positions) == bottom - top else tile[positions - top]
            whole = len(columns) == tile.shape[1]
            tiles.append(from_dense(tile if whole else tile[:, columns - columns[0]]))
        return tiles[0] if len(tiles) == 1 else sparse.hstack(tiles, format="csr")


class Table:
    """The columns of a data frame, each an array of its own, seen as one array."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self.columns = columns
        self.shape = (columns[0].shape[0], len(columns))
        self.chunks = (max(SKIP_VALUES, _unit(columns[0])), 1)

    def __getitem__(self, where: tuple[slice, slice]) -> np.ndarray:
        return np.column_stack([column[where[0]] for column in self.columns[where[1]]])


def _unit(array: Any) -> int:
    """The fewest values of a flat array that can be read by themselves."""
    if isinstance(array, h5py.Dataset) and not array.id.get_create_plist().get_nfilters():
        return 1
    return array.chunks[0]


@dataclass(frozen=True, eq=False)
class StreamedMatrix:
    """The matrix at `key` in a container; only its `columns`, if they are given.

    It holds no handle, so the user can overwrite the file and a worker can be sent the matrix.
    `size` is the number of values on disk, and `fields` names the columns of a table.
    """

    container: Container
    key: str
    layout: Layout
    stored_shape: tuple[int, int]
    size: int
    columns: np.ndarray | None = None
    fields: tuple[str, ...] = ()
    _ahead: list[tuple[int, sparse.csr_matrix]] = field(default_factory=list, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        cells, features = self.stored_shape
        return cells, features if self.columns is None else len(self.columns)

    def narrowed(self, columns: np.ndarray) -> Self:
        return replace(self, columns=columns if self.columns is None else self.columns[columns])

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        positions = as_positions(which, self.shape[0])
        if not isinstance(which, slice) and np.array_equal(positions, spread_rows(self.shape[0])):
            return self._first_look.copy()
        if self.layout == "csc" and len(positions) > 1 and (np.diff(positions) == 1).all():
            return self._with_read_ahead(int(positions[0]), int(positions[-1]) + 1)
        return self._read(positions)

    def _with_read_ahead(self, start: int, stop: int) -> sparse.csr_matrix:
        """Any range of rows costs a whole pass by columns, so keep those that will come next."""
        top, window = next(iter(self._ahead), (0, stack([], 0)))
        if not top <= start < stop <= top + window.shape[0]:
            self._ahead.clear()
            del window
            reach = start + READ_AHEAD_VALUES * self.shape[0] // max(self.size, 1)
            top, window = start, self._read(np.arange(start, max(stop, min(reach, self.shape[0]))))
        self._ahead[:] = [(top, window)] if stop < top + window.shape[0] else []
        return window[np.arange(start - top, stop - top)]

    @cached_property
    def _first_look(self) -> sparse.csr_matrix:
        """The spread rows. They are wanted often, and in some layouts cost a whole pass."""
        positions = spread_rows(self.shape[0])
        question = ("rows", self.key, self.columns, positions)
        return unpack(
            remembered(self.container, self.size, question, lambda: pack(self._read(positions)))
        )

    def _read(self, positions: np.ndarray) -> sparse.csr_matrix:
        with self.opened() as matrix:
            return matrix.rows(positions)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """An `OpenMatrix`, for many reads. Trust what was read only once the block has ended."""
        kinds: dict[str, Any] = {"csr": ByRows, "csc": ByColumns}
        with self.container.opened() as root:
            with reading(self.container.name, self.key):
                matrix = kinds.get(self.layout, Dense)(self, root[self.key])
            yield matrix


def describe(container: Container, key: str, node: Any) -> StreamedMatrix:
    """The matrix that an open array or group holds, without reading its values."""
    with reading(container.name, key):
        if hasattr(node, "dtype"):
            cells, features = _numbers(node, dimensions=2).shape
            return StreamedMatrix(container, key, "dense", (cells, features), cells * features)
        attributes: Mapping[str, Any] = node.attrs
        encoding = as_text(attributes.get("encoding-type", attributes.get("h5sparse_format", "")))
        if encoding == "dataframe":
            return _describe_table(container, key, node)
        if encoding not in ("csr", "csc", "csr_matrix", "csc_matrix"):
            raise ValueError("it is not a matrix")
        cells, features = map(int, attributes.get("shape", attributes.get("h5sparse_shape")))
        values = _numbers(node["data"], dimensions=1)
        if (
            isinstance(container, FileContainer)
            and container.path.is_dir()
            and min(cells, features) > 1
        ):
            for name in ("data", "indices"):
                _check_chunks(node[name], container.path / key / name)
        layout: Layout = "csr" if encoding.startswith("csr") else "csc"
        return StreamedMatrix(container, key, layout, (cells, features), values.shape[0])


def _describe_table(container: Container, key: str, group: Any) -> StreamedMatrix:
    columns = {as_text(name): group[as_text(name)] for name in group.attrs["column-order"]}
    fields = tuple(
        name
        for name, column in columns.items()
        if hasattr(column, "dtype") and column.dtype.kind in "iuf"
        if "categories" not in column.attrs
    )
    cells = columns[fields[0]].shape[0] if fields else 0
    shape = (cells, len(fields))
    return StreamedMatrix(container, key, "table", shape, cells * len(fields), fields=fields)


def _numbers(array: Any, *, dimensions: int) -> Any:
    if len(array.shape) != dimensions or array.dtype.kind not in "biuf":
        raise ValueError("it is not a matrix of numbers")
    return array


def _check_chunks(array: Any, folder: Path) -> None:
    """Zarr reads a missing file as zeros, which no long stretch of a sparse matrix can be."""
    length = (getattr(array, "shards", None) or array.chunks)[0]
    whole, rest = divmod(array.shape[0], length)
    files = sum(name.lstrip("c.").isdigit() for _, _, names in os.walk(folder) for name in names)
    if length > FEW_VALUES and files < whole + (rest > FEW_VALUES):
        raise ValueError("some of its chunk files are missing")


def as_text(value: object) -> str:
    """An attribute as text; writers in other languages store bytes."""
    return value.decode() if isinstance(value, bytes) else str(value)
