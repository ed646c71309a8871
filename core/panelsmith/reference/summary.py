"""The per-type summary that every selection starts from, computed on several cores."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from panelsmith.io.matrix import spans
from panelsmith.reference.cells import Cells
from panelsmith.reference.values import TARGET_TOTAL, Transform

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond four, threads mostly wait for the interpreter and for memory.
CORES = min(4, os.cpu_count() or 1)
LOG, LOG_SQUARED, DETECTED, RAW, LINEAR, LINEAR_SQUARED = range(6)
BLOCK_VALUES = 200_000


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], *, threads: int, ahead: int
) -> Generator[Result]:
    """`map` on threads, with at most `ahead` results waiting, so that memory stays bounded.

    Close the generator to stop early: that waits for the work under way and drops the rest.
    """
    if threads == 0:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="panelsmith-read")
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Chunk(NamedTuple):
    """Some rows as stored, with each one's factor and group."""

    raw: sparse.csr_matrix
    factors: np.ndarray
    codes: np.ndarray


@dataclass(frozen=True, eq=False)
class TypeSummary:
    """Sums over each type's cells. Sums add, so summaries of chunks merge exactly.

    Every property is an array of types by genes, over the cells whose file has the gene. Their
    number is `measured`, or `sizes` if no file lacks any. Where a figure is not `known`, it is the
    median of the other types: neither a zero, which would look like a difference, nor NaN.
    """

    sizes: np.ndarray
    sums: np.ndarray
    measured: np.ndarray | None = None

    def __sub__(self, other: TypeSummary) -> TypeSummary:
        if not other.sizes.any():
            return self
        sums = self.sums - other.sums
        # Rounding must not leave a trace of a gene that only the other's cells had.
        sums *= self.detected != other.detected
        measured = None if self.measured is None else self.measured - other.cells
        return TypeSummary(self.sizes - other.sizes, sums, measured)

    def regroup(self, codes: np.ndarray) -> TypeSummary:
        """Pool the types that share a code, and leave out those with code -1."""
        types, kept = int(codes.max()) + 1, np.flatnonzero(codes >= 0)

        def pooled(values: np.ndarray) -> np.ndarray:
            if len(kept) == types and np.array_equal(codes[:types], np.arange(types)):
                return values[..., :types, :]
            result = np.zeros((*values.shape[:-2], types, values.shape[-1]), values.dtype)
            for old in kept:
                result[..., codes[old], :] += values[..., old, :]
            return result

        measured = None if self.measured is None else pooled(self.measured)
        return TypeSummary(pooled(self.sizes[:, None])[:, 0], pooled(self.sums), measured)

    @property
    def cells(self) -> np.ndarray:
        """The number of cells in which a gene was measured. It broadcasts to types by genes."""
        return self.sizes[:, None] if self.measured is None else self.measured

    @property
    def known(self) -> np.ndarray:
        """Where there are the two cells that a variance needs."""
        return np.broadcast_to(self.cells >= 2, self.sums.shape[1:])

    @cached_property
    def mean(self) -> np.ndarray:
        """Mean log value."""
        return self._average(self.sums[LOG])

    @cached_property
    def variance(self) -> np.ndarray:
        """Sample variance (n - 1) of the log values."""
        squares = self.sums[LOG_SQUARED] - self.sums[LOG] * self.mean
        return self._average(np.maximum(squares, 0), lost=1)

    @property
    def detected(self) -> np.ndarray:
        """The number of cells with a value other than zero."""
        return self.sums[DETECTED]

    @cached_property
    def detection_rate(self) -> np.ndarray:
        return self._average(self.detected)

    @cached_property
    def raw_mean(self) -> np.ndarray:
        """Mean of the values as stored: molecules per cell, when they are counts."""
        return self._average(self.sums[RAW])

    @cached_property
    def per_10k(self) -> np.ndarray:
        """Mean counts per 10,000. Undoing the mean of the log values would understate them."""
        linear = self.sums[LINEAR] if self.measured is None else self._average(self.sums[LINEAR])
        totals = linear.sum(axis=1, keepdims=True)
        return linear * TARGET_TOTAL / np.where(totals > 0, totals, 1)

    def linear_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's mean and sample variance over all cells, before the logarithm."""
        cells, sums = np.maximum(self.cells.sum(axis=0), 2), self.sums[LINEAR].sum(axis=0)
        squares = self.sums[LINEAR_SQUARED].sum(axis=0) - sums**2 / cells
        return sums / cells, np.maximum(squares, 0) / (cells - 1)

    def _average(self, sums: np.ndarray, lost: int = 0) -> np.ndarray:
        values = sums / np.maximum(self.cells - lost, 1)
        if (self.cells >= 2).all():
            return values
        counts = self.known.sum(axis=0)
        ordered = np.sort(np.where(self.known, values, np.inf), axis=0)
        median = np.take_along_axis(ordered, np.maximum(counts - 1, 0)[None] // 2, axis=0)
        return np.where(self.known, values, np.where(counts > 0, median, 0))


def in_blocks(groups: TypeSummary, measured: np.ndarray) -> list[TypeSummary]:
    """Cut a summary of every type in one block after another. `measured` is blocks by genes."""
    blocks = len(measured)
    parts = zip(np.split(groups.sizes, blocks), np.split(groups.sums, blocks, axis=1), strict=True)
    return [
        TypeSummary(sizes, sums, None if measured.all() else np.outer(sizes, has).astype(np.int32))
        for (sizes, sums), has in zip(parts, measured, strict=True)
    ]


def total(summaries: Sequence[TypeSummary]) -> TypeSummary:
    """One summary of the cells of all."""
    first, *rest = summaries
    if not rest:
        return first
    sums = first.sums.copy()
    for other in rest:
        sums += other.sums
    counted = [one.cells for one in summaries]
    measured = None if all(one.measured is None for one in summaries) else reduce(np.add, counted)
    return TypeSummary(np.sum([one.sizes for one in summaries], axis=0), sums, measured)


def summarise_blocks(cells: Cells, types: int) -> list[TypeSummary]:
    """A summary for each block of donors, also for those that have none of these cells."""
    measured = cells.donors.measured[cells.donors.block_files]
    chunk = Chunk(cells.raw, cells.factors, cells.block * types + cells.codes)
    shape, large = (len(measured) * types, cells.raw.shape[1]), cells.raw.nnz > 4 * BLOCK_VALUES
    return in_blocks(summarise_chunks([chunk], cells.transform, shape, large), measured)


def summarise_chunks(
    chunks: Iterable[Chunk], transform: Transform, shape: tuple[int, int], threaded: bool = True
) -> TypeSummary:
    """The summary of all `chunks` together, with only one or two of them in memory at a time.

    `shape` is groups by genes. Batches are added in a fixed order, so the number of threads
    changes no digit of the result.
    """
    sizes, sums = np.zeros(shape[0], dtype=np.intp), np.zeros((6, *shape))
    batches = ((chunk, rows) for chunk in chunks for rows in _batches(chunk))
    threads = CORES if threaded and CORES > 1 else 0
    work = partial(_sum, transform)
    for present, counts, batch_sums in in_order(work, batches, threads=threads, ahead=4 * CORES):
        sizes[present] += counts
        if present[-1] - present[0] < len(present):
            sums[:, present[0] : present[-1] + 1] += batch_sums
        else:
            sums[:, present] += batch_sums
    return TypeSummary(sizes, sums)


def _batches(cells: Chunk) -> list[np.ndarray]:
    """Rows in order of type, in batches whose values and sums fit the processor's cache."""
    order = np.argsort(cells.codes, kind="stable")
    opens_type = np.diff(cells.codes[order], prepend=-1) != 0
    costs = np.diff(cells.raw.indptr)[order] + opens_type * cells.raw.shape[1]
    return [order[span] for span in spans(costs, BLOCK_VALUES)]


def _sum(
    transform: Transform, batch: tuple[Chunk, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The types among some rows, their numbers of cells, and their six sums."""
    cells, rows = batch
    raw, genes = cells.raw[rows], cells.raw.shape[1]
    present, firsts, counts = np.unique(cells.codes[rows], return_index=True, return_counts=True)
    # The rows of each type are joined into one.
    ends = raw.indptr[np.append(firsts, len(rows))]
    joined = sparse.csr_matrix((raw.data, raw.indices, ends), shape=(len(present), genes))
    factors = np.repeat(cells.factors[rows], np.diff(raw.indptr))
    return present, counts, _six_sums(joined, transform.scale(factors, raw.indices), transform)


def sum_columns(
    raw: sparse.csc_matrix, factors: np.ndarray, codes: np.ndarray, types: int, transform: Transform
) -> np.ndarray:
    """The `sums` of a summary, straight from a matrix that is stored by columns."""
    sums, codes = np.empty((6, types, raw.shape[1])), codes.astype(raw.indices.dtype)
    for genes in spans(np.diff(raw.indptr) + types, BLOCK_VALUES):
        ends = raw.indptr[genes.start : genes.stop + 1]
        stored = slice(ends[0], ends[-1])
        values, cells = raw.data[stored], raw.indices[stored].astype(np.intp)
        shape = (genes.stop - genes.start, types)
        by_type = sparse.csr_matrix((values, codes.take(cells), ends - ends[0]), shape=shape)
        sums[:, :, genes] = _six_sums(by_type, factors.take(cells), transform).swapaxes(1, 2)
    return sums


def _six_sums(entries: sparse.csr_matrix, factors: np.ndarray, transform: Transform) -> np.ndarray:
    """Sums over the repeated entries of a matrix, which is used up; each entry has a factor.

    `toarray` adds repeated entries together. Unlike `bincount`, it needs no 64-bit index of each
    one's place, and it takes half the time.
    """
    values = entries.data.astype(np.float64)
    sums, spare = np.empty((6, *entries.shape)), np.ones(len(values))

    def add_up(statistic: int, terms: np.ndarray) -> None:
        entries.data = terms
        entries.toarray(out=sums[statistic])

    add_up(DETECTED, spare)
    add_up(RAW, values)
    values *= factors
    linear = transform.linear(values)
    add_up(LINEAR, linear)
    add_up(LINEAR_SQUARED, np.square(linear, out=spare))
    log = transform.curve(values)
    add_up(LOG, log)
    add_up(LOG_SQUARED, np.square(log, out=spare))
    return sums
