"""The one pass over a matrix: a summary of every cell, and a sample of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.io.cache import Arrays, pack, remembered, unpack
from panelsmith.io.dataset import Dataset
from panelsmith.io.matrix import Matrix, RowBuffer, row_chunks, row_range, spans, spread_rows, stack
from panelsmith.io.streamed import StreamedMatrix
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.cells import Cells, hashed, sample_per_type
from panelsmith.reference.dask_cluster import BadValue, Pass, Runner, on_cluster
from panelsmith.reference.summary import (
    BLOCK_VALUES,
    TypeSummary,
    in_order,
    sum_columns,
    summarise_chunks,
)
from panelsmith.reference.values import Transform, row_sums

Read = TypeVar("Read")

SAMPLE_CELLS = 20_000
SAMPLE_VALUES = 40_000_000
# With few features, as in cytometry, the sample grows to this many values or cells.
NARROW_VALUES = 2_000_000
NARROW_CELLS = 100_000
PROBED_CELLS = 400
# Among a handful of markers a real cell can lack them all.
FEWEST_TO_EXPECT = 5


@dataclass(frozen=True, eq=False)
class Scan:
    """What is kept of a matrix, by the file's own labels; unlabelled cells form the last group.

    `lengths` are each cell's number of values. `empty` cells are in neither summary nor sample.
    """

    summary: TypeSummary
    sample: Cells
    lengths: np.ndarray
    empty: np.ndarray


@dataclass(frozen=True, eq=False)
class Task:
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


def scan_matrix(
    source: Dataset,
    layer: str,
    transform: Transform,
    codes: np.ndarray,
    groups: int,
    progress: Progress = silent,
    *,
    cluster: str | None = None,
) -> Scan:
    """Read a matrix once. `codes` give each cell's group, from 0 to `groups` - 1.

    With the address of a Dask `cluster`, its workers do the reading.
    """
    matrix, ids = source.layers[layer].matrix, source.obs.index
    task = Task(matrix, transform, codes, groups, np.zeros(len(codes), dtype=bool))
    by_columns = isinstance(matrix, StreamedMatrix) and matrix.layout == "csc"

    def compute() -> Arrays:
        with nullcontext(_here) if cluster is None else on_cluster(cluster, matrix) as run:
            scan = _scan_columns if by_columns else _scan_rows
            summary, raw, sampled, lengths = scan(task, ids, run, progress)
        kept = {"rows": np.flatnonzero(sampled), "factors": _cell_factors(raw, transform)}
        return {
            "sizes": summary.sizes,
            "sums": summary.sums,
            "lengths": lengths,
            **kept,
            **pack(raw),
        }

    try:
        if isinstance(matrix, StreamedMatrix):
            question = ("sums", matrix.key, matrix.columns, transform, groups, codes, hashed(ids))
            arrays = remembered(matrix.container, matrix.size, question, compute)
        else:
            arrays = compute()
    except BadValue as error:
        raise _explain(error, source, layer, transform) from None
    rows, lengths = arrays["rows"], arrays["lengths"]
    empty = (lengths == 0) & (lengths.sum() >= FEWEST_TO_EXPECT * np.count_nonzero(lengths))
    sizes = arrays["sizes"] - np.bincount(codes[empty], minlength=groups)
    sample = Cells(unpack(arrays), arrays["factors"], codes[rows], rows, transform)
    sample = sample.take(~empty[rows]) if empty.any() else sample
    return Scan(TypeSummary(sizes, arrays["sums"]), sample, lengths, empty)


def _here(work: Pass, task: Task, chunks: Sequence[slice], progress: Progress) -> Iterator[Any]:
    yield work(task, chunks, progress)


def _scan_rows(
    task: Task, ids: pd.Index, run: Runner, progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix, np.ndarray, np.ndarray]:
    progress(0, "Reading cells")
    matrix, (cells, features) = task.matrix, task.matrix.shape
    # Reading the probed cells beforehand can cost a whole pass. Where the first look promises that
    # the sample will fit, they are taken from the sample instead, and it is cut down if need be.
    deep = cells * features > SAMPLE_VALUES and (
        np.diff(matrix.rows(spread_rows(cells)).indptr).mean() * _most_cells(matrix) > SAMPLE_VALUES
    )
    task = _with_sample(
        task, ids, (lambda rows: np.diff(matrix.rows(rows).indptr)) if deep else None
    )
    total, kept, counts = None, [], []
    for summary, raw, lengths in run(_pass_by_rows, task, row_chunks(matrix), progress):
        total = summary if total is None else total + summary
        kept.append(raw)
        counts.append(lengths)
    assert total is not None
    raw, sampled, lengths = stack(kept, features), task.sampled, np.concatenate(counts)
    if not deep and np.diff(raw.indptr).max() * _most_cells(matrix) > SAMPLE_VALUES:
        sampled = _with_sample(task, ids, lengths.take).sampled
        raw = raw if sampled[task.sampled].all() else raw[sampled[task.sampled]]
    return total, raw, sampled, lengths


def _scan_columns(
    task: Task, ids: pd.Index, run: Runner, progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix, np.ndarray, np.ndarray]:
    """A matrix stored by columns is read twice, as a cell's factor needs all of its values."""
    assert isinstance(task.matrix, StreamedMatrix)
    with task.matrix.opened() as opened:
        chunks = opened.layout.column_chunks()
    lengths, totals = np.sum([*run(_totals_by_columns, task, chunks, part(progress, 0, 0.3))], 0)
    factors = _factors_from_totals(totals, task.matrix.shape[1], task.transform)
    task = _with_sample(replace(task, factors=factors), ids, lengths.take)
    results = list(run(_pass_by_columns, task, chunks, part(progress, 0.3, 1)))
    summary, raw = results[0]
    if len(results) > 1:
        summary = replace(summary, sums=np.concatenate([one.sums for one, _ in results], axis=2))
        raw = sparse.hstack([block for _, block in results], format="csc")
    return summary, raw.tocsr(), task.sampled, lengths.astype(np.int32)


def _most_cells(matrix: Matrix) -> int:
    cells, features = matrix.shape
    return min(cells, int(np.clip(NARROW_VALUES // features, SAMPLE_CELLS, NARROW_CELLS)))


def _with_sample(
    task: Task, ids: pd.Index, lengths_of: Callable[[np.ndarray], np.ndarray] | None
) -> Task:
    """Choose the cells to keep: fewer if they are deep, by the number of values in a few of them.

    Those few are drawn by their ids, so neither the layout nor the order of the file matters.
    """
    limit, features = _most_cells(task.matrix), task.matrix.shape[1]
    if lengths_of and limit * features > SAMPLE_VALUES:
        depth = lengths_of(sample_per_type(task.codes, ids, min(limit, PROBED_CELLS))).mean()
        limit = min(limit, int(SAMPLE_VALUES / max(depth, 1)))
    sampled = np.zeros(len(ids), dtype=bool)
    sampled[sample_per_type(task.codes, ids, limit)] = True
    return replace(task, sampled=sampled, room=min(limit * features, 2 * SAMPLE_VALUES))


def _pass_by_rows(
    task: Task, chunks: Sequence[slice], progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix, np.ndarray]:
    """The summary of some ranges of rows, the sampled cells among them, and each row's length."""

    def read(matrix: Matrix, chunk: slice) -> Cells:
        raw = matrix.rows(chunk)
        _check_values(raw, task.transform, chunk.start, 0)
        rows = np.arange(chunk.start, chunk.stop)
        return Cells(
            raw, _cell_factors(raw, task.transform), task.codes[chunk], rows, task.transform
        )

    def keep_sample(cells: Cells) -> Cells:
        wanted = task.sampled[cells.rows]
        lengths.append(np.diff(cells.raw.indptr))
        kept.add(_compact(cells.raw if wanted.all() else cells.raw[wanted]))
        return cells

    genes = task.matrix.shape[1]
    kept = RowBuffer(genes, task.room)
    lengths: list[np.ndarray] = []
    with _streamed(task.matrix, read, chunks, progress) as stream:
        summary = summarise_chunks(map(keep_sample, stream), task.groups, genes, len(chunks) > 1)
    return summary, kept.matrix(), np.concatenate(lengths)


def _cell_factors(raw: sparse.csr_matrix, transform: Transform) -> np.ndarray:
    """`transform.factors`, a block at a time: it makes a double-precision copy of what it gets."""
    factors = np.empty(raw.shape[0])
    for rows in spans(np.diff(raw.indptr), 2 * BLOCK_VALUES):
        factors[rows] = transform.factors(row_range(raw, rows))
    return factors


def _totals_by_columns(task: Task, chunks: Sequence[slice], progress: Progress) -> np.ndarray:
    """Each cell's number of values in some ranges of columns, and what its factor is made from."""

    def read(matrix: Any, chunk: slice) -> np.ndarray:
        block = matrix.column_block(chunk)
        _check_values(block, task.transform, 0, chunk.start)
        terms = block.astype(np.float64).log1p() if task.transform.kind == "antibody" else block
        return np.stack([np.bincount(block.indices, minlength=block.shape[0]), row_sums(terms)])

    with _streamed(task.matrix, read, chunks, progress) as stream:
        return sum(stream, np.zeros((2, len(task.codes))))


def _factors_from_totals(totals: np.ndarray, genes: int, transform: Transform) -> np.ndarray:
    """Each cell's factor, as that of a cell with one feature that stands for all of its own."""
    single = np.expm1(totals / genes) if transform.kind == "antibody" else totals
    return transform.factors(sparse.csr_matrix(single[:, None]))


def _pass_by_columns(
    task: Task, chunks: Sequence[slice], progress: Progress
) -> tuple[TypeSummary, sparse.csc_matrix]:
    """The summary of some adjoining ranges of columns, and the sampled cells' values in them."""
    sampled, first = np.flatnonzero(task.sampled), chunks[0].start

    def read(matrix: Any, chunk: slice) -> tuple[np.ndarray, sparse.csr_matrix]:
        assert task.factors is not None
        raw = matrix.column_block(chunk)
        sums = sum_columns(raw, task.factors, task.codes, task.groups, task.transform)
        return sums, _compact(raw[sampled].T)

    sums, kept = (
        np.empty((6, task.groups, chunks[-1].stop - first)),
        RowBuffer(len(sampled), task.room),
    )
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


def _explain(error: BadValue, source: Dataset, layer: str, transform: Transform) -> PanelsmithError:
    row, column, value = error.args
    what = "a missing or infinite value (NaN)"
    if np.isfinite(value):
        what = f"a negative value, which {transform.kind} data cannot have,"
    cell, gene = source.obs.index[row], source.layers[layer].features.index[column]
    return PanelsmithError(
        f"The matrix {layer} has {what} for {gene} in cell {cell}. "
        "Choose another matrix, or remove those cells or genes and save the file again."
    )
