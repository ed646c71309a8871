"""Passes over some chunks of a matrix. Each runs here or on a worker, and their results merge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from panelsmith.io.matrix import Matrix, Pile, row_range, spans
from panelsmith.io.streamed import StoredMatrix
from panelsmith.progress import Progress
from panelsmith.reference.cells import Cells
from panelsmith.reference.summary import (
    BLOCK_VALUES,
    TypeSummary,
    in_order,
    sum_columns,
    summarise,
    summarise_chunks,
)
from panelsmith.reference.values import Transform, row_sums

Read = TypeVar("Read")


@dataclass(frozen=True, eq=False)
class Job:
    """What a pass needs.

    `sampled` masks the cells to keep, and `room` is a generous guess at their number of values.
    Only a pass by columns needs `factors`.
    """

    matrix: Matrix
    transform: Transform
    codes: np.ndarray
    groups: int
    sampled: np.ndarray
    room: int = 0
    factors: np.ndarray | None = None


class BadValue(Exception):
    """A value that no transform can take. The arguments are its row, its column and the value."""


def pass_by_rows(
    job: Job, chunks: Sequence[slice], progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix]:
    """The summary of some ranges of rows, and the sampled cells among them."""

    def read(matrix: Matrix, chunk: slice) -> Cells:
        raw = matrix.rows(chunk)
        _check_values(raw, job.transform, chunk.start, 0)
        rows = np.arange(chunk.start, chunk.stop)
        return Cells(raw, cell_factors(raw, job.transform), job.codes[chunk], rows, job.transform)

    def keep_sample(cells: Cells) -> Cells:
        wanted = job.sampled[cells.rows]
        kept.add(_compact(cells.raw if wanted.all() else cells.raw[wanted]))
        return cells

    genes = job.matrix.shape[1]
    kept = Pile(genes, job.room)
    with _streamed(job.matrix, read, chunks, progress) as stream:
        if len(chunks) == 1:
            summary = summarise(keep_sample(next(stream)), job.groups)
        else:
            summary = summarise_chunks(map(keep_sample, stream), job.groups, genes)
    return summary, kept.matrix()


def cell_factors(raw: sparse.csr_matrix, transform: Transform) -> np.ndarray:
    """`transform.factors`, a block at a time: it makes a double-precision copy of what it gets."""
    factors = np.empty(raw.shape[0])
    for rows in spans(np.diff(raw.indptr), 2 * BLOCK_VALUES):
        factors[rows] = transform.factors(row_range(raw, rows))
    return factors


def totals_by_columns(job: Job, chunks: Sequence[slice], progress: Progress) -> np.ndarray:
    """Each cell's number of values in some ranges of columns, and what its factor is made from."""

    def read(matrix: Any, chunk: slice) -> np.ndarray:
        block = matrix.column_block(chunk)
        _check_values(block, job.transform, 0, chunk.start)
        terms = block.astype(np.float64).log1p() if job.transform.kind == "antibody" else block
        return np.stack([np.bincount(block.indices, minlength=block.shape[0]), row_sums(terms)])

    with _streamed(job.matrix, read, chunks, progress) as stream:
        return sum(stream, np.zeros((2, len(job.codes))))


def factors_from_totals(totals: np.ndarray, genes: int, transform: Transform) -> np.ndarray:
    """Each cell's factor, as that of a cell with one feature that stands for all of its own."""
    single = np.expm1(totals / genes) if transform.kind == "antibody" else totals
    return transform.factors(sparse.csr_matrix(single[:, None]))


def pass_by_columns(
    job: Job, chunks: Sequence[slice], progress: Progress
) -> tuple[TypeSummary, sparse.csc_matrix]:
    """The summary of some adjoining ranges of columns, and the sampled cells' values in them."""
    sampled, first = np.flatnonzero(job.sampled), chunks[0].start

    def read(matrix: Any, chunk: slice) -> tuple[np.ndarray, sparse.csr_matrix]:
        assert job.factors is not None
        raw = matrix.column_block(chunk)
        sums = sum_columns(raw, job.factors, job.codes, job.groups, job.transform)
        return sums, _compact(raw[sampled].T)

    sums, kept = np.empty((6, job.groups, chunks[-1].stop - first)), Pile(len(sampled), job.room)
    with _streamed(job.matrix, read, chunks, progress) as stream:
        for chunk, (chunk_sums, sample) in zip(chunks, stream, strict=True):
            sums[:, :, chunk.start - first : chunk.stop - first] = chunk_sums
            kept.add(sample)
    sizes = np.bincount(job.codes, minlength=job.groups)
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

    with matrix.opened() if isinstance(matrix, StoredMatrix) else nullcontext(matrix) as opened:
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
