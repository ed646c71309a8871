"""Passes over some chunks of a matrix. Each runs here or on a worker, and their results merge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from panelsmith.io.matrix import Matrix, RowBuffer
from panelsmith.io.streamed import StreamedMatrix
from panelsmith.progress import Progress
from panelsmith.reference.dask_cluster import BadValue
from panelsmith.reference.summary import Chunk, TypeSummary, in_order, sum_columns, summarise_chunks
from panelsmith.reference.values import Transform, row_sums

Read = TypeVar("Read")

COMPILED_FROM_CHUNKS = 8
COMPILED_FROM_SIZE = 50_000_000


@dataclass(frozen=True, eq=False)
class Task:
    """What a pass needs.

    `codes` give each cell's group. The sample is drawn evenly over `types`, and may take a `share`
    of the usual room. `sampled` masks its cells, and `room` is a generous guess at their number of
    values. Only a pass by columns needs `factors`.
    """

    matrix: Matrix
    transform: Transform
    codes: np.ndarray
    groups: int
    types: np.ndarray
    share: float
    sampled: np.ndarray
    room: int = 0
    factors: np.ndarray | None = None


def pass_by_rows(
    task: Task, chunks: Sequence[slice], progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix, np.ndarray]:
    """The summary of some ranges of rows, the sampled cells among them, and an array of two rows:
    each cell's number of values, and its factor."""

    def read(matrix: Matrix, chunk: slice) -> Chunk:
        raw = matrix.rows(chunk)
        _check_values(raw, task.transform, chunk.start, 0)
        return Chunk(raw, factors_of(task.transform, raw), task.codes[chunk])

    def keep_sample(cells: Chunk, chunk: slice) -> Chunk:
        wanted = task.sampled[chunk]
        by_cell.append(np.stack([np.diff(cells.raw.indptr), cells.factors]))
        kept.add(_compact(cells.raw if wanted.all() else cells.raw[wanted]))
        return cells

    cells, genes = task.matrix.shape
    factors_of: Callable[..., np.ndarray] = Transform.factors
    summarise: Callable[..., TypeSummary] = partial(summarise_chunks, threaded=len(chunks) > 1)
    large = len(chunks) >= COMPILED_FROM_CHUNKS and cells * genes >= COMPILED_FROM_SIZE
    if large and task.transform.is_rna:
        from panelsmith.reference import compiled

        factors_of, summarise = compiled.large_factors, compiled.summarise_large
    kept = RowBuffer(genes, task.room)
    by_cell: list[np.ndarray] = []
    with _streamed(task.matrix, read, chunks, progress) as stream:
        summary = summarise(map(keep_sample, stream, chunks), task.transform, (task.groups, genes))
    return summary, kept.matrix(), np.hstack(by_cell)


def totals_by_columns(task: Task, chunks: Sequence[slice], progress: Progress) -> np.ndarray:
    """Each cell's number of values in some ranges of columns, and what its factor is made from."""

    def read(matrix: Any, chunk: slice) -> np.ndarray:
        block = matrix.column_block(chunk)
        _check_values(block, task.transform, 0, chunk.start)
        terms = block.astype(np.float64).log1p() if task.transform.kind == "antibody" else block
        return np.stack([np.bincount(block.indices, minlength=block.shape[0]), row_sums(terms)])

    with _streamed(task.matrix, read, chunks, progress) as stream:
        return sum(stream, np.zeros((2, len(task.codes))))


def factors_from_totals(totals: np.ndarray, genes: int, transform: Transform) -> np.ndarray:
    """Each cell's factor, as that of a cell with one feature that stands for all of its own."""
    single = np.expm1(totals / genes) if transform.kind == "antibody" else totals
    return transform.factors(sparse.csr_matrix(single[:, None]))


def pass_by_columns(
    task: Task, chunks: Sequence[slice], progress: Progress
) -> tuple[TypeSummary, sparse.csc_matrix]:
    """The summary of some adjoining ranges of columns, and the sampled cells' values in them."""
    sampled, first = np.flatnonzero(task.sampled), chunks[0].start

    def read(matrix: Any, chunk: slice) -> tuple[np.ndarray, sparse.csr_matrix]:
        assert task.factors is not None
        raw = matrix.column_block(chunk)
        sums = sum_columns(raw, task.factors, task.codes, task.groups, task.transform)
        return sums, _compact(raw[sampled].T)

    sums = np.empty((6, task.groups, chunks[-1].stop - first))
    kept = RowBuffer(len(sampled), task.room)
    with _streamed(task.matrix, read, chunks, progress) as stream:
        for chunk, (chunk_sums, sample) in zip(chunks, stream, strict=True):
            sums[:, :, chunk.start - first : chunk.stop - first] = chunk_sums
            kept.add(sample)
    sizes = np.bincount(task.codes, minlength=task.groups)
    return TypeSummary(sizes, sums), kept.matrix().T


@contextmanager
def _streamed(
    matrix: Matrix, read: Callable[[Any, slice], Read], chunks: Sequence[slice], progress: Progress
) -> Iterator[Iterator[Read]]:
    """Read chunks on other threads, a little ahead of their use."""

    def reported(results: Iterator[Read]) -> Iterator[Read]:
        for done in range(len(chunks)):
            progress(done / len(chunks), "Reading cells")
            yield next(results)

    with matrix.opened() if isinstance(matrix, StreamedMatrix) else nullcontext(matrix) as opened:
        threads = 2 if len(chunks) > 1 else 0
        results = in_order(lambda chunk: read(opened, chunk), chunks, threads=threads, ahead=1)
        with closing(results):
            yield reported(results)


def _check_values(block: sparse.spmatrix, transform: Transform, top: int, left: int) -> None:
    if not block.nnz:
        return
    signed = transform.kind in ("log", "intensity")
    least, most = block.data.min(), block.data.max()
    if np.isfinite(least) and np.isfinite(most) and (signed or least >= 0):
        return
    entries = block.tocoo()
    bad = ~np.isfinite(entries.data)
    place = (bad if bad.any() else entries.data < 0).argmax()
    row, column = top + int(entries.row[place]), left + int(entries.col[place])
    raise BadValue(row, column, float(entries.data[place]))


def _compact(raw: sparse.csr_matrix) -> sparse.csr_matrix:
    """Single precision where it loses nothing, as for the counts that R saves as doubles."""
    if raw.dtype == np.float32:
        return raw
    with np.errstate(over="ignore"):
        single = raw.data.astype(np.float32)
    if not np.array_equal(single, raw.data):
        return raw
    return sparse.csr_matrix((single, raw.indices, raw.indptr), shape=raw.shape)
