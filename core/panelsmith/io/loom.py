"""Loom: a dense genes-by-cells matrix in HDF5, with one array for each annotation."""

from __future__ import annotations

import h5py
import pandas as pd
from scipy import sparse

from panelsmith.io.container import declared_size
from panelsmith.io.dataset import LOAD_LIMIT, Dataset, Layer
from panelsmith.io.matrix import MemoryMatrix

VALUES_AT_ONCE = 20_000_000
ZEROS_PER_VALUE = 5  # Only values other than zero are kept, and four in five or more are zero.


def read_loom(root: h5py.File, name: str) -> Dataset:
    """The main matrix and its layers, made sparse block by block."""
    arrays = {"matrix": root["matrix"]}
    arrays |= {f"layers/{key}": array for key, array in root.get("layers", {}).items()}
    dense = sum(array.nbytes for array in arrays.values())
    annotations = sum(declared_size(root[key]) for key in ("row_attrs", "col_attrs"))
    LOAD_LIMIT.check(dense // ZEROS_PER_VALUE + annotations, name)
    genes, cells = root["matrix"].shape
    features = _table(root["row_attrs"], genes, ("Gene", "var_names", "Name", "Accession"))
    obs = _table(root["col_attrs"], cells, ("CellID", "obs_names", "cell_id", "Barcode", "Name"))
    layers = {key: Layer(_cells_by_genes(one, name), features) for key, one in arrays.items()}
    has_ids = not isinstance(obs.index, pd.RangeIndex)
    return Dataset(name, obs.set_axis(obs.index.astype(str)), layers, (), has_ids)


def _cells_by_genes(array: h5py.Dataset, name: str) -> MemoryMatrix:
    genes, cells = array.shape
    step, size, blocks = max(1, VALUES_AT_ONCE // max(1, genes)), 0, []
    for start in range(0, cells, step):
        blocks.append(sparse.csr_matrix(array[:, start : start + step].T))
        size += blocks[-1].data.nbytes + blocks[-1].indices.nbytes
        LOAD_LIMIT.check(size, name)
    return MemoryMatrix(sparse.vstack(blocks, format="csr"))


def _table(group: h5py.Group, length: int, names: tuple[str, ...]) -> pd.DataFrame:
    """The one-dimensional annotations, indexed by the first of `names` that is among them."""
    columns = {
        key: array.asstr("utf-8")[:] if h5py.check_string_dtype(array.dtype) else array[:]
        for key, array in group.items()
        if array.ndim == 1 and array.dtype.names is None
    }
    table = pd.DataFrame(columns, index=pd.RangeIndex(length))
    index = next((key for key in names if key in table), None)
    return table.set_index(index).rename_axis(None) if index else table
