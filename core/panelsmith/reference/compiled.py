"""The sums of a summary in compiled code. Only a large matrix repays loading the compiler."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
from scipy import sparse

from panelsmith.reference.summary import CORES, Chunk, TypeSummary
from panelsmith.reference.values import LARGEST_LOG, Transform


def summarise_large(
    chunks: Iterable[Chunk], transform: Transform, shape: tuple[int, int]
) -> TypeSummary:
    """As `summarise_chunks`, for any transform of RNA. Each thread has groups of its own."""
    sizes, sums = np.zeros(shape[0], dtype=np.intp), np.zeros((shape[0], shape[1] * 6))
    log_of_base = np.log(transform.log_base) if transform.kind == "log" else 0.0
    with ThreadPoolExecutor(CORES, thread_name_prefix="panelsmith-read") as pool:
        for raw, factors, codes in chunks:
            counts = np.bincount(codes, minlength=shape[0])
            sizes += counts
            groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])
            # The word of each value that holds its exponent and its first digits.
            words = raw.data.itemsize // 4
            bits = raw.data.view(np.uint32)[words - 1 :: words]
            columns = raw.indices.astype(np.int32, copy=False).view(np.uint32)
            ends = raw.indptr.astype(np.uint64)
            add = partial(_add, sums, raw.data, bits, columns, ends, codes, factors, log_of_base)
            shares = [np.concatenate([codes[:0], *groups[core::CORES]]) for core in range(CORES)]
            list(pool.map(add, shares))
    for group in np.flatnonzero(sizes):
        sums[group] = sums[group].reshape(-1, 6).T.flatten()
    return TypeSummary(sizes, sums.reshape(shape[0], 6, -1).swapaxes(0, 1))


@numba.njit(nogil=True, cache=True)
def _add(
    sums: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
    columns: np.ndarray,
    ends: np.ndarray,
    codes: np.ndarray,
    factors: np.ndarray,
    log_of_base: float,
    rows: np.ndarray,
) -> None:
    """Add some `rows`, which are in order of their group, to `sums`.

    A gene's six sums lie side by side, and a group is first summed in an array that stays in the
    processor's cache. A cell holds few different values, so their logarithms are kept under a hash
    of their `bits`. No stored value is zero, which therefore marks a free slot. Unsigned indices
    spare the check for negative ones.
    """
    own = np.zeros(sums.shape[1])
    seen, logs, linears = np.zeros(256, values.dtype), np.zeros(256), np.zeros(256)
    for number, row in enumerate(rows):
        seen[:], factor = 0, factors[row]
        for place in range(ends[row], ends[row + 1]):
            value = values[place]
            slot = np.uint32(bits[place] * np.uint32(2654435761)) >> np.uint32(24)
            if seen[slot] != value:
                seen[slot], scaled = value, value * factor
                if log_of_base:
                    logs[slot] = scaled
                    linears[slot] = np.expm1(min(scaled * log_of_base, LARGEST_LOG))
                else:
                    logs[slot], linears[slot] = np.log1p(scaled), scaled
            log, linear, six = logs[slot], linears[slot], columns[place] * np.uint64(6)
            own[six] += log
            own[six + np.uint64(1)] += log * log
            own[six + np.uint64(2)] += 1
            own[six + np.uint64(3)] += value
            own[six + np.uint64(4)] += linear
            own[six + np.uint64(5)] += linear * linear
        if number + 1 == len(rows) or codes[rows[number + 1]] != codes[row]:
            group = sums[codes[row]]
            for entry in range(len(own)):
                group[entry] += own[entry]
                own[entry] = 0


def large_factors(transform: Transform, raw: sparse.csr_matrix) -> np.ndarray:
    """As `transform.factors`, for RNA."""
    totals = _totals(raw.data, raw.indptr.astype(np.uint64))
    return transform.factors(sparse.csr_matrix(totals[:, None]))


@numba.njit(nogil=True, cache=True, fastmath={"reassoc"})
def _totals(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(ends) - 1)
    for row in range(len(totals)):
        total = 0.0
        for place in range(ends[row], ends[row + 1]):
            total += values[place]
        totals[row] = total
    return totals
