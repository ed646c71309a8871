"""Single cells held in memory, for whatever a summary cannot answer."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.reference.values import Transform


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of a matrix with all of their features.

    `raw` holds the values as stored. `codes` number each cell's type, and `rows` give its place in
    the file (and so in `Dataset.obs`). `factors` come from `transform`.
    """

    raw: sparse.csr_matrix
    factors: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    transform: Transform

    def __len__(self) -> int:
        return len(self.codes)

    def values(self, columns: np.ndarray) -> np.ndarray:
        """Dense log values of some columns, normalised by each cell's whole total."""
        return self.transform.curve(self.raw[:, columns].toarray() * self.factors[:, None])

    def sparse_values(self) -> sparse.csr_matrix:
        """Log values of every column."""
        scaled = self.raw.data * np.repeat(self.factors, np.diff(self.raw.indptr))
        structure = (self.raw.indices.copy(), self.raw.indptr.copy())
        return sparse.csr_matrix((self.transform.curve(scaled), *structure), shape=self.raw.shape)

    def take(self, which: np.ndarray) -> Cells:
        """Some of the cells, by mask or by position."""
        return Cells(
            self.raw[which],
            self.factors[which],
            self.codes[which],
            self.rows[which],
            self.transform,
        )

    def with_raw(self, raw: sparse.csr_matrix) -> Cells:
        """The same cells with other values, such as thinned counts, normalised anew."""
        raw = raw.copy()
        raw.eliminate_zeros()
        return replace(self, raw=raw, factors=self.transform.factors(raw))


def cells_per_type(sizes: np.ndarray, limit: int) -> int:
    """The largest equal cap on each type that keeps at most `limit` cells in all."""
    ordered = np.sort(sizes)
    caps = (limit - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
    return max(2, int(caps[caps < ordered][0])) if (caps < ordered).any() else int(ordered[-1])


def sample_per_type(codes: np.ndarray, ids: pd.Index, limit: int) -> np.ndarray:
    """Ascending positions of about `limit` cells, capped equally for each type.

    Cells are drawn by a hash of their id, so the order of the file does not matter.
    """
    if len(codes) <= limit:
        return np.arange(len(codes))
    sizes = np.bincount(codes)
    order = np.lexsort((hashed(ids), codes))
    place_in_type = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[place_in_type < cells_per_type(sizes, limit)])


def hashed(names: pd.Index) -> np.ndarray:
    """A number for each name, the same in every run and in any order."""
    return pd.util.hash_array(names.to_numpy(dtype=object), categorize=False)
