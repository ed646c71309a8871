"""Single cells held in memory, for whatever a summary cannot answer."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.reference.donors import Donors
from panelsmith.reference.values import Transform


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of a matrix with all of their features.

    `raw` holds the values as stored. `codes` number each cell's type, and `rows` give its place in
    the file (and so in `Dataset.obs`). `factors` come from `transform`, evened out between files.
    A gene that a cell's file lacks reads as zero: see `measured`.
    """

    raw: sparse.csr_matrix
    factors: np.ndarray
    codes: np.ndarray
    rows: np.ndarray
    transform: Transform
    donors: Donors

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def donor(self) -> np.ndarray:
        """Each cell's place in `donors.names`."""
        return self.donors.codes[self.rows]

    @property
    def file(self) -> np.ndarray:
        """Each cell's place in `donors.files`."""
        return self.donors.file[self.donor]

    @property
    def block(self) -> np.ndarray:
        """Each cell's place in `Reference.blocks`."""
        return self.donors.block[self.donor]

    def measured(self, columns: np.ndarray) -> np.ndarray:
        """Cells by `columns`: whether the cell's file has that gene."""
        return self.donors.measured[:, columns][self.file]

    def values(self, columns: np.ndarray) -> np.ndarray:
        """Dense log values of some columns, normalised by each cell's whole total."""
        scale = self.transform.scale(self.factors[:, None], columns)
        return self.transform.curve(self.raw[:, columns].toarray() * scale)

    def sparse_values(self, columns: np.ndarray | None = None) -> sparse.csr_matrix:
        """Log values of some columns, or of all."""
        values = self.raw.copy() if columns is None else self.raw[:, columns]
        genes = values.indices if columns is None else columns[values.indices]
        scale = self.transform.scale(np.repeat(self.factors, np.diff(values.indptr)), genes)
        values.data = self.transform.curve(values.data * scale)
        return values

    def take(self, which: np.ndarray) -> Cells:
        """Some of the cells, by mask or by position."""
        by_cell = ("raw", "factors", "codes", "rows")
        return replace(self, **{name: getattr(self, name)[which] for name in by_cell})

    def with_raw(self, raw: sparse.csr_matrix) -> Cells:
        """The same cells with other values, such as thinned counts, normalised anew."""
        raw = raw.copy()
        raw.eliminate_zeros()
        factors = self.transform.factors(raw)
        if len(self.donors.files) > 1:
            factors *= self.factors / self.transform.factors(self.raw)
        return replace(self, raw=raw, factors=factors)


def filled(values: np.ndarray, cells: Cells, columns: np.ndarray, among: np.ndarray) -> np.ndarray:
    """`values` with the genes that a cell's file lacks filled in, for the mask of cells `among`.

    This is hot-deck imputation: a cell takes the values of a random other cell in the mask, of its
    own type if there is one. Zeros would let a classifier recognise the file.
    """
    patterns, pattern_of = np.unique(cells.donors.measured[:, columns], axis=1, return_inverse=True)
    values, rng = values if patterns.all() else values.copy(), np.random.default_rng(0)
    for number, files in enumerate(patterns.T):
        has, genes = files[cells.file], np.flatnonzero(pattern_of.ravel() == number)
        for code in np.unique(cells.codes[among & ~has]) if (among & has).any() else ():
            own = among & (cells.codes == code)
            lenders = np.flatnonzero(has & (own if (own & has).any() else among))
            lent = values[np.ix_(rng.choice(lenders, (own & ~has).sum()), genes)]
            values[np.ix_(own & ~has, genes)] = lent
    return values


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
    return sampler(codes, hashed(ids))(limit)


def sampler(codes: np.ndarray, hashes: np.ndarray) -> Callable[[int], np.ndarray]:
    """`sample_per_type` for any limit, with the cells sorted only once."""
    sizes = np.bincount(codes)
    order = np.lexsort((hashes, codes))
    place_in_type = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return lambda limit: np.sort(order[place_in_type < cells_per_type(sizes, limit)])


def hashed(names: pd.Index) -> np.ndarray:
    """A number for each name, the same in every run and in any order."""
    return pd.util.hash_array(names.to_numpy(dtype=object), categorize=False)


def pack_codes(codes: np.ndarray, ids: pd.Index, dtype: str) -> str:
    """A number for each cell as short text, in an order that depends only on the cells' ids."""
    ordered = codes[np.argsort(hashed(ids), kind="stable")].astype(dtype)
    return base64.b64encode(zlib.compress(ordered.tobytes(), 9)).decode()


def unpack_codes(text: str, ids: pd.Index, dtype: str, names: Sequence[str]) -> pd.Categorical:
    """The reverse of `pack_codes`, for numbers that are places among `names`."""
    codes, size = np.empty(len(ids), dtype=np.intp), np.dtype(dtype).itemsize * len(ids)
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), size)
        codes[np.argsort(hashed(ids), kind="stable")] = np.frombuffer(content, dtype)
        return pd.Categorical.from_codes(codes, [*names])
    except (ValueError, zlib.error):
        raise PanelsmithError("The project's labels are damaged. Open another copy.") from None
