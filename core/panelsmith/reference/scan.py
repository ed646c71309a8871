"""The one pass over a matrix: a summary of every cell, and a sample of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.io.cache import Arrays, pack, remembered, unpack
from panelsmith.io.dataset import Dataset
from panelsmith.io.matrix import row_chunks, spread_rows, stack
from panelsmith.io.streamed import StreamedMatrix
from panelsmith.progress import Progress, part, silent
from panelsmith.reference import passes
from panelsmith.reference.cells import Cells, hashed, sampler
from panelsmith.reference.dask_cluster import BadValue, Pass, Runner, on_cluster
from panelsmith.reference.donors import Donors
from panelsmith.reference.join import JoinedMatrix, Piece, parts_of
from panelsmith.reference.passes import Task
from panelsmith.reference.summary import TypeSummary, in_blocks, total
from panelsmith.reference.values import Transform, table_name

Sampler = Callable[[int], np.ndarray]

SAMPLE_CELLS = 20_000
SAMPLE_VALUES = 40_000_000
# With few features, as in cytometry, the sample grows to this many values or cells.
NARROW_VALUES = 2_000_000
NARROW_CELLS = 100_000
PROBED_CELLS = 400
# Among a handful of markers a real cell can lack them all.
MIN_VALUES_FOR_EMPTY = 5


@dataclass(frozen=True, eq=False)
class Scan:
    """What is kept of a matrix, by the file's own labels; unlabelled cells form the last group.

    `blocks` are the summary by donor. `lengths` are each cell's number of values, and `empty`
    cells are in neither a summary nor the sample.
    """

    summary: TypeSummary
    blocks: tuple[TypeSummary, ...]
    sample: Cells
    lengths: np.ndarray
    empty: np.ndarray


def scan_matrix(
    source: Dataset,
    layer: str,
    transform: Transform,
    labels: pd.Categorical,
    donors: Donors,
    progress: Progress = silent,
    cluster: str | None = None,
) -> Scan:
    """Read a matrix once, file by file. With the address of a Dask `cluster`, its workers do it."""
    matrix, types = source.layers[layer].matrix, len(labels.categories) + 1
    codes, features = labels.codes.astype(np.intp) % types, matrix.shape[1]
    whole = Piece(matrix, transform, np.arange(features))
    pieces = matrix.pieces if isinstance(matrix, JoinedMatrix) else (whole,)
    blocks, samples, lengths, empties, start = [], [], [], [], 0
    for file, (piece, one) in enumerate(zip(pieces, parts_of(source), strict=True)):
        own = slice(start, start := start + len(one.obs))
        block = donors.block[donors.codes[own]]
        groups, count = (block - block.min()) * types + codes[own], int(np.ptp(block)) + 1
        nothing, share = np.zeros(len(groups), dtype=bool), 1 / len(pieces)
        task = Task(
            piece.matrix, piece.transform, groups, count * types, codes[own], share, nothing
        )
        try:
            reporting = part(progress, file * share, (file + 1) * share)
            arrays = _read(task, one.obs.index, reporting, cluster)
        except BadValue as error:
            row, column, value = error.args
            gene = source.layers[layer].features.index[piece.columns[column]]
            where = f"{gene} in cell {one.obs.index[row]}"
            name = table_name(one, layer) if piece is whole else one.name
            raise _explain(value, name, where, transform) from None
        length, raw, sums = arrays["lengths"], unpack(arrays), arrays["sums"]
        empty = (length == 0) & (length.sum() >= MIN_VALUES_FOR_EMPTY * np.count_nonzero(length))
        if piece is not whole:
            raw, sums = piece.widened(raw, features), np.zeros((*sums.shape[:2], features))
            sums[:, :, piece.columns] = arrays["sums"]
        summary = TypeSummary(np.bincount(groups[~empty], minlength=task.groups), sums)
        blocks += in_blocks(summary, donors.measured[[file] * count])
        samples.append((raw, arrays["factors"], arrays["rows"] + own.start))
        lengths.append(length)
        empties.append(empty)

    raws, factors, sampled = zip(*samples, strict=True)
    rows, empty = np.concatenate(sampled), np.concatenate(empties)
    raw = stack(raws, features)
    sample = Cells(raw, np.concatenate(factors), codes[rows], rows, transform, donors)
    sample = sample.take(~empty[rows]) if empty.any() else sample
    return Scan(total(blocks), tuple(blocks), sample, np.concatenate(lengths), empty)


def _read(task: Task, ids: pd.Index, progress: Progress, cluster: str | None) -> Arrays:
    """The sums and the sample of one file, from the cache if it is there."""
    matrix, transform, hashes = task.matrix, task.transform, hashed(ids)
    by_columns = isinstance(matrix, StreamedMatrix) and matrix.layout == "csc"
    scan = _scan_columns if by_columns and not transform.cofactors else _scan_rows

    def compute() -> Arrays:
        with nullcontext(_here) if cluster is None else on_cluster(cluster, matrix) as run:
            return scan(task, sampler(task.types, hashes), run, progress)

    if not isinstance(matrix, StreamedMatrix):
        return compute()
    cells = (task.groups, task.codes, task.types, task.share, hashes)
    question = ("sums", matrix.key, matrix.columns, transform, *cells)
    return remembered(matrix.container, matrix.size, question, compute)


def _here(work: Pass, task: Task, chunks: Sequence[slice], progress: Progress) -> Iterator[Any]:
    yield work(task, chunks, progress)


def _scan_rows(task: Task, draw: Sampler, run: Runner, progress: Progress) -> Arrays:
    progress(0, "Reading cells")
    matrix, (cells, features) = task.matrix, task.matrix.shape
    room = SAMPLE_VALUES * task.share

    def lengths_of(rows: np.ndarray) -> np.ndarray:
        return np.diff(matrix.rows(rows).indptr)

    # Measuring the cells' depth beforehand can cost a whole pass. So where the first look promises
    # that the sample will fit, it is measured afterwards, and the sample is cut down if need be.
    is_large = cells * features > room
    deep = is_large and lengths_of(spread_rows(cells)).mean() * _most_cells(task) > room
    task = _with_sample(task, draw, lengths_of if deep else None)
    results = run(passes.pass_by_rows, task, row_chunks(matrix), progress)
    summary, raw, by_cell = next(results)
    samples = [raw]
    for other, raw, more in results:
        summary, by_cell = total([summary, other]), np.hstack([by_cell, more])
        samples.append(raw)
    raw, sampled, (lengths, factors) = stack(samples, features), task.sampled, by_cell
    if not deep and np.diff(raw.indptr).max() * _most_cells(task) > room:
        sampled = _with_sample(task, draw, lengths.take).sampled
        raw = raw if sampled[task.sampled].all() else raw[sampled[task.sampled]]
    return _arrays(summary.sums, raw, sampled, lengths, factors)


def _scan_columns(task: Task, draw: Sampler, run: Runner, progress: Progress) -> Arrays:
    """A matrix stored by columns is read twice, as a cell's factor needs all of its values."""
    assert isinstance(task.matrix, StreamedMatrix)
    with task.matrix.opened() as opened:
        chunks = opened.column_chunks()
    first_pass = run(passes.totals_by_columns, task, chunks, part(progress, 0, 0.3))
    lengths, totals = np.sum([*first_pass], axis=0)
    factors = passes.factors_from_totals(totals, task.matrix.shape[1], task.transform)
    task = _with_sample(replace(task, factors=factors), draw, lengths.take)
    (summary, raw), *rest = run(passes.pass_by_columns, task, chunks, part(progress, 0.3, 1))
    sums = summary.sums
    if rest:
        sums = np.concatenate([sums, *(other.sums for other, _ in rest)], axis=2)
        raw = sparse.hstack([raw, *(block for _, block in rest)], format="csc")
    return _arrays(sums, raw.tocsr(), task.sampled, lengths, factors)


def _arrays(
    sums: np.ndarray,
    raw: sparse.csr_matrix,
    sampled: np.ndarray,
    lengths: np.ndarray,
    factors: np.ndarray,
) -> Arrays:
    """What is kept of a file. The last three arguments have an entry for each of its cells."""
    sample = {"rows": np.flatnonzero(sampled), "factors": factors[sampled], **pack(raw)}
    return {"sums": sums, "lengths": lengths.astype(np.int32), **sample}


def _most_cells(task: Task) -> int:
    cells, features = task.matrix.shape
    most = np.clip(NARROW_VALUES // features, SAMPLE_CELLS, NARROW_CELLS)
    return min(cells, int(most * task.share))


def _with_sample(
    task: Task, draw: Sampler, lengths_of: Callable[[np.ndarray], np.ndarray] | None
) -> Task:
    """Choose the cells to keep: fewer if they are deep, by the number of values in a few of them.

    Those few are drawn by their ids, so neither the layout nor the order of the file matters.
    """
    limit, features = _most_cells(task), task.matrix.shape[1]
    room = int(SAMPLE_VALUES * task.share)
    if lengths_of and limit * features > room:
        depth = lengths_of(draw(min(limit, PROBED_CELLS))).mean()
        limit = min(limit, int(room / max(depth, 1)))
    sampled = np.zeros(len(task.codes), dtype=bool)
    sampled[draw(limit)] = True
    return replace(task, sampled=sampled, room=min(limit * features, 2 * room))


def _explain(value: float, matrix: str, where: str, transform: Transform) -> PanelsmithError:
    what = "a missing or infinite value (NaN)"
    if np.isfinite(value):
        what = f"a negative value, which {transform.kind} data cannot have,"
    return PanelsmithError(
        f"{matrix} has {what} for {where}. "
        "Choose another table, or remove those cells or genes and save the file again."
    )
