"""The per-type summary that every selection starts from, computed on several cores."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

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


@dataclass(frozen=True, eq=False)
class TypeSummary:
    """Sums over each type's cells. Sums add, so summaries of chunks merge exactly.

    Every property is an array of types by genes.
    """

    sizes: np.ndarray
    sums: np.ndarray

    def __add__(self, other: TypeSummary) -> TypeSummary:
        return TypeSummary(self.sizes + other.sizes, self.sums + other.sums)

    def regroup(self, codes: np.ndarray) -> TypeSummary:
        """Pool the types that share a code, and leave out those with code -1."""
        types, kept = int(codes.max()) + 1, np.flatnonzero(codes >= 0)
        if len(kept) == types and np.array_equal(codes[:types], np.arange(types)):
            return TypeSummary(self.sizes[:types], self.sums[:, :types])
        sizes, sums = np.zeros(types, dtype=np.intp), np.zeros((6, types, self.sums.shape[2]))
        for old in kept:
            sizes[codes[old]] += self.sizes[old]
            sums[:, codes[old]] += self.sums[:, old]
        return TypeSummary(sizes, sums)

    @cached_property
    def mean(self) -> np.ndarray:
        """Mean log value."""
        return self.sums[LOG] / self.sizes[:, None]

    @cached_property
    def variance(self) -> np.ndarray:
        """Sample variance (n - 1) of the log values."""
        squares = self.sums[LOG_SQUARED] - self.sums[LOG] * self.mean
        return np.maximum(squares, 0) / (self.sizes[:, None] - 1)

    @property
    def detected(self) -> np.ndarray:
        """The number of cells with a value other than zero."""
        return self.sums[DETECTED]

    @cached_property
    def detection_rate(self) -> np.ndarray:
        return self.detected / self.sizes[:, None]

    @cached_property
    def raw_mean(self) -> np.ndarray:
        """Mean of the values as stored: molecules per cell, when they are counts."""
        return self.sums[RAW] / self.sizes[:, None]

    @cached_property
    def per_10k(self) -> np.ndarray:
        """Mean counts per 10,000. Undoing the mean of the log values would understate them."""
        totals = self.sums[LINEAR].sum(axis=1, keepdims=True)
        return self.sums[LINEAR] * TARGET_TOTAL / np.where(totals > 0, totals, 1)

    def linear_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's mean and sample variance over all cells, before the logarithm."""
        cells, total = self.sizes.sum(), self.sums[LINEAR].sum(axis=0)
        squares = self.sums[LINEAR_SQUARED].sum(axis=0) - total**2 / cells
        return total / cells, np.maximum(squares, 0) / (cells - 1)


def summarise(cells: Cells, types: int) -> TypeSummary:
    """Reduce cells to their per-type sums."""
    return summarise_chunks([cells], types, cells.raw.shape[1], cells.raw.nnz > 4 * BLOCK_VALUES)


def summarise_chunks(
    chunks: Iterable[Cells], types: int, genes: int, threaded: bool = True
) -> TypeSummary:
    """The summary of all `chunks` together, with only one or two of them in memory at a time.

    Blocks are added in a fixed order, so the number of threads changes no digit of the result.
    """
    sizes, sums = np.zeros(types, dtype=np.intp), np.zeros((6, types, genes))
    blocks = ((cells, rows) for cells in chunks for rows in _blocks(cells))
    threads = CORES if threaded and CORES > 1 else 0
    for present, counts, block_sums in in_order(_sum, blocks, threads=threads, ahead=4 * CORES):
        sizes[present] += counts
        if present[-1] - present[0] < len(present):
            sums[:, present[0] : present[-1] + 1] += block_sums
        else:
            sums[:, present] += block_sums
    return TypeSummary(sizes, sums)


def _blocks(cells: Cells) -> list[np.ndarray]:
    """Rows in order of type, in blocks whose values and sums fit the processor's cache."""
    order = np.argsort(cells.codes, kind="stable")
    opens_type = np.diff(cells.codes[order], prepend=-1) != 0
    costs = np.diff(cells.raw.indptr)[order] + opens_type * cells.raw.shape[1]
    return [order[span] for span in spans(costs, BLOCK_VALUES)]


def _sum(block: tuple[Cells, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The types among some rows, their numbers of cells, and their six sums."""
    cells, rows = block
    raw, genes = cells.raw[rows], cells.raw.shape[1]
    present, firsts, counts = np.unique(cells.codes[rows], return_index=True, return_counts=True)
    # The rows of each type are joined into one.
    ends = raw.indptr[np.append(firsts, len(rows))]
    joined = sparse.csr_matrix((raw.data, raw.indices, ends), shape=(len(present), genes))
    factors = np.repeat(cells.factors[rows], np.diff(raw.indptr))
    return present, counts, _six_sums(joined, factors, cells.transform)


def sum_columns(
    raw: sparse.csc_matrix, factors: np.ndarray, codes: np.ndarray, types: int, transform: Transform
) -> np.ndarray:
    """The `sums` of a summary, straight from a matrix that is stored by columns."""
    sums, codes = np.empty((6, types, raw.shape[1])), codes.astype(raw.indices.dtype)
    for genes in spans(np.diff(raw.indptr) + types, BLOCK_VALUES):
        ends = raw.indptr[genes.start : genes.stop + 1]
        values, cells = (
            raw.data[ends[0] : ends[-1]],
            raw.indices[ends[0] : ends[-1]].astype(np.intp),
        )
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
