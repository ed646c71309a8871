"""The same cells in every way that AnnData stores them."""

import warnings

import numpy as np
import pytest

from panelsmith.io import anndata_file as anndata_store
from panelsmith.io import matrix
from panelsmith.io import streamed as layouts
from panelsmith.io import streamed as stored
from panelsmith.reference import summary

FORMS = {"csr": lambda X: X.tocsr(), "csc": lambda X: X.tocsc(), "dense": lambda X: X.toarray()}
STORES = ("plain.h5ad", "gzip.h5ad", "store.zarr")


def in_form(data, form):
    data = data.copy()
    data.X = FORMS[form](data.X)
    return data


def save(data, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata announces changes to its zarr defaults.
        if path.suffix == ".zarr":
            data.write_zarr(path, chunks=(37, 23) if isinstance(data.X, np.ndarray) else None)
        else:
            data.write_h5ad(path, compression="gzip" if path.stem == "gzip" else None)
    return path


@pytest.fixture
def streamed(monkeypatch):
    """Shrink every buffer, so that a small file is streamed in many pieces as an atlas would be."""
    monkeypatch.setattr(anndata_store, "LOADED_VALUES", 0)
    for module in (matrix, layouts):
        monkeypatch.setattr(module, "CHUNK_VALUES", 1_500)
        monkeypatch.setattr(module, "TILE_VALUES", 300)
    monkeypatch.setattr(layouts, "SKIP_VALUES", 100)
    monkeypatch.setattr(stored, "READ_AHEAD_VALUES", 5_000)
    monkeypatch.setattr(summary, "BLOCK_VALUES", 400)


def assert_same_reference(found, expected):
    assert found.types == expected.types
    assert found.transform == expected.transform
    np.testing.assert_array_equal(found.summary.sizes, expected.summary.sizes)
    np.testing.assert_allclose(found.summary.sums, expected.summary.sums, rtol=1e-11, atol=1e-9)
    np.testing.assert_array_equal(found.sample.rows, expected.sample.rows)
    np.testing.assert_array_equal(found.sample.codes, expected.sample.codes)
    np.testing.assert_array_equal(found.sample.raw.toarray(), expected.sample.raw.toarray())
    np.testing.assert_allclose(found.sample.factors, expected.sample.factors, rtol=1e-12)
