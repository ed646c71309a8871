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
from panelsmith.io.matrix import Matrix, row_chunks, spread_rows, stack
from panelsmith.io.streamed import StoredMatrix
from panelsmith.progress import Progress, part, silent
from panelsmith.reference import passes
from panelsmith.reference.cells import Cells, hashed, sample_per_type
from panelsmith.reference.dask_cluster import Pass, Runner, on_cluster
from panelsmith.reference.summary import TypeSummary
from panelsmith.reference.values import Transform

SAMPLE_CELLS = 20_000
SAMPLE_VALUES = 40_000_000
# With few features, as in cytometry, the sample grows to this many values or cells.
NARROW_VALUES = 2_000_000
NARROW_CELLS = 100_000
PROBED_CELLS = 400


@dataclass(frozen=True, eq=False)
class Scan:
    """What is kept of a matrix, by the file's own labels; unlabelled cells form the last group."""

    summary: TypeSummary
    sample: Cells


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
    job = passes.Job(matrix, transform, codes, groups, np.zeros(len(codes), dtype=bool))
    by_columns = isinstance(matrix, StoredMatrix) and matrix.layout == "csc"

    def compute() -> Arrays:
        with nullcontext(_here) if cluster is None else on_cluster(cluster, matrix) as run:
            scan = _scan_columns if by_columns else _scan_rows
            summary, raw, sampled = scan(job, ids, run, progress)
        kept = {"rows": np.flatnonzero(sampled), "factors": passes.cell_factors(raw, transform)}
        return {"sizes": summary.sizes, "sums": summary.sums, **kept, **pack(raw)}

    try:
        if isinstance(matrix, StoredMatrix):
            question = ("scan", matrix.key, matrix.columns, transform, groups, codes, hashed(ids))
            arrays = remembered(matrix.store, matrix.size, question, compute)
        else:
            arrays = compute()
    except passes.BadValue as error:
        raise _explain(error, source, layer, transform) from None
    rows = arrays["rows"]
    sample = Cells(unpack(arrays), arrays["factors"], codes[rows], rows, transform)
    return Scan(TypeSummary(arrays["sizes"], arrays["sums"]), sample)


def _here(
    work: Pass, job: passes.Job, chunks: Sequence[slice], progress: Progress
) -> Iterator[Any]:
    yield work(job, chunks, progress)


def _scan_rows(
    job: passes.Job, ids: pd.Index, run: Runner, progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix, np.ndarray]:
    progress(0, "Reading cells")
    matrix, (cells, features) = job.matrix, job.matrix.shape
    # Reading the probed cells beforehand can cost a whole pass. Where the first look promises that
    # the sample will fit, they are taken from the sample instead, and it is cut down if need be.
    deep = cells * features > SAMPLE_VALUES and (
        np.diff(matrix.rows(spread_rows(cells)).indptr).mean() * _most_cells(matrix) > SAMPLE_VALUES
    )
    job = _with_sample(job, ids, (lambda rows: np.diff(matrix.rows(rows).indptr)) if deep else None)
    total, kept = None, []
    for summary, raw in run(passes.pass_by_rows, job, row_chunks(matrix), progress):
        total = summary if total is None else total + summary
        kept.append(raw)
    assert total is not None
    raw, sampled = stack(kept, features), job.sampled
    if not deep and np.diff(raw.indptr).max() * _most_cells(matrix) > SAMPLE_VALUES:
        lengths = np.zeros(cells)
        lengths[sampled] = np.diff(raw.indptr)
        sampled = _with_sample(job, ids, lengths.take).sampled
        raw = raw if sampled[job.sampled].all() else raw[sampled[job.sampled]]
    return total, raw, sampled


def _scan_columns(
    job: passes.Job, ids: pd.Index, run: Runner, progress: Progress
) -> tuple[TypeSummary, sparse.csr_matrix, np.ndarray]:
    """A matrix stored by columns is read twice, as a cell's factor needs all of its values."""
    assert isinstance(job.matrix, StoredMatrix)
    with job.matrix.opened() as opened:
        chunks = opened.layout.column_chunks()
    lengths, totals = np.sum(
        [*run(passes.totals_by_columns, job, chunks, part(progress, 0, 0.3))], 0
    )
    factors = passes.factors_from_totals(totals, job.matrix.shape[1], job.transform)
    job = _with_sample(replace(job, factors=factors), ids, lengths.take)
    results = list(run(passes.pass_by_columns, job, chunks, part(progress, 0.3, 1)))
    summary, raw = results[0]
    if len(results) > 1:
        summary = replace(summary, sums=np.concatenate([one.sums for one, _ in results], axis=2))
        raw = sparse.hstack([block for _, block in results], format="csc")
    return summary, raw.tocsr(), job.sampled


def _most_cells(matrix: Matrix) -> int:
    cells, features = matrix.shape
    return min(cells, int(np.clip(NARROW_VALUES // features, SAMPLE_CELLS, NARROW_CELLS)))


def _with_sample(
    job: passes.Job, ids: pd.Index, lengths_of: Callable[[np.ndarray], np.ndarray] | None
) -> passes.Job:
    """Choose the cells to keep: fewer if they are deep, by the number of values in a few of them.

    Those few are drawn by their ids, so neither the layout nor the order of the file matters.
    """
    limit, features = _most_cells(job.matrix), job.matrix.shape[1]
    if lengths_of and limit * features > SAMPLE_VALUES:
        depth = lengths_of(sample_per_type(job.codes, ids, min(limit, PROBED_CELLS))).mean()
        limit = min(limit, int(SAMPLE_VALUES / max(depth, 1)))
    sampled = np.zeros(len(ids), dtype=bool)
    sampled[sample_per_type(job.codes, ids, limit)] = True
    return replace(job, sampled=sampled, room=min(limit * features, 2 * SAMPLE_VALUES))


def _explain(
    error: passes.BadValue, source: Dataset, layer: str, transform: Transform
) -> PanelsmithError:
    row, column, value = error.args
    what = "a missing or infinite value (NaN)"
    if np.isfinite(value):
        what = f"a negative value, which {transform.kind} data cannot have,"
    cell, gene = source.obs.index[row], source.layers[layer].features.index[column]
    return PanelsmithError(
        f"The matrix {layer} has {what} for {gene} in cell {cell}. "
        "Choose another matrix, or remove those cells or genes and save the file again."
    )
