import threading
import tracemalloc

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import panelsmith as ps
from panelsmith.io import matrix
from panelsmith.io import streamed as layouts
from panelsmith.io.matrix import MemoryMatrix, RowBuffer, row_chunks
from panelsmith.progress import Cancelled
from panelsmith.reference import passes, scan
from panelsmith.reference.load import as_source
from simulate import log_normalised, simulate_counts
from storage import (
    FORMS,
    STORES,
    assert_same_reference,
    in_form,
    save,
    streamed,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("streamed")
IN_STORES = [
    None,
    *(pytest.param(name, marks=[pytest.mark.slow] * ("plain" not in name)) for name in STORES),
]


@pytest.fixture
def data():
    """Shuffled cells, some unlabelled and one empty."""
    data = simulate_counts(types=5, cells=[150, 150, 150, 40, 10], genes=60)
    data = data[np.random.default_rng(0).permutation(500)].copy()
    data.obs.loc[data.obs_names[::25], "cell_type"] = np.nan
    data.X = sparse.csr_matrix(data.X.toarray() * (np.arange(500) != 7)[:, None])
    return data


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 200)
    monkeypatch.setattr(scan, "NARROW_VALUES", 0)


@pytest.mark.parametrize("store", IN_STORES)
@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_reference(data, form, store, tmp_path, small_sample):
    given = in_form(data, form)
    given = save(given, tmp_path / store) if store else given
    reference = ps.load_reference(given, "cell_type")
    full = data[data.X.getnnz(axis=1) > 0]
    logs = pd.DataFrame(log_normalised(full)).groupby(full.obs["cell_type"].to_numpy())
    np.testing.assert_allclose(reference.summary.mean, logs.mean())
    np.testing.assert_allclose(reference.summary.variance, logs.var())
    assert reference.is_sampled
    assert_same_reference(reference, ps.load_reference(data, "cell_type"))


@pytest.mark.parametrize("values", ["linear", "log", "antibody", "intensity"])
def test_reading_by_columns_suits_every_transform(data, values, tmp_path):
    path = save(in_form(data, "csc"), tmp_path / "csc.h5ad")
    found, expected = (ps.load_reference(one, "cell_type", values=values) for one in (path, data))
    assert_same_reference(found, expected)


@pytest.mark.parametrize("store", IN_STORES)
@pytest.mark.parametrize("form", FORMS)
def test_any_rows_can_be_read(data, form, store, tmp_path):
    given = in_form(data, form)
    stored = as_source(save(given, tmp_path / store) if store else given).layers["X"].matrix
    dense, rng = data.X.toarray(), np.random.default_rng(1)
    scattered = [np.sort(rng.choice(500, size, replace=False)) for size in (0, 1, 9, 300)]
    ranges = [slice(start, start + 90) for start in (0, 90, 180, 100, 450, 600)]
    for which in (*scattered, *ranges, slice(None), np.array([7]), np.array([9, 2, 9])):
        block = stored.rows(which)
        np.testing.assert_array_equal(block.toarray(), dense[which])
        assert block.format == "csr" and block.has_canonical_format and block.data.all()


@pytest.mark.slow
@pytest.mark.parametrize(("values", "dtype"), [("counts", "f4"), ("linear", "f8"), ("log", "f4")])
def test_compiled_sums_are_the_same(data, values, dtype, monkeypatch):
    data.obs["donor"] = np.arange(500) % 3
    if values != "counts":
        jitter = np.random.default_rng(0).uniform(1, 1.1, data.shape)
        data.X = sparse.csr_matrix(log_normalised(data) * jitter, dtype=dtype)
    expected = ps.load_reference(data, values=values)
    monkeypatch.setattr(passes, "COMPILED_FROM_SIZE", 0)
    monkeypatch.setattr(passes, "summarise_chunks", lambda *args, **kwargs: pytest.fail("NumPy"))
    found = ps.load_reference(data, values=values)
    assert_same_reference(found, expected)
    np.testing.assert_allclose(found.blocks[1].sums, expected.blocks[1].sums, rtol=1e-11)


def test_the_order_of_cells_changes_nothing(data, small_sample, monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_VALUES", 4_000)
    first, second = (ps.load_reference(one, "cell_type") for one in (data, data[::-1].copy()))
    np.testing.assert_allclose(first.summary.sums, second.summary.sums, rtol=1e-12)
    assert set(data.obs_names[first.sample.rows]) == set(data.obs_names[::-1][second.sample.rows])


@pytest.mark.parametrize("form", FORMS)
def test_deep_cells_make_a_smaller_sample(data, form, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_VALUES", 4_000)
    reference = ps.load_reference(save(in_form(data, form), tmp_path / "a.h5ad"), "cell_type")
    assert 3_000 < reference.reading.scan.sample.raw.nnz < 4_400
    assert_same_reference(reference, ps.load_reference(data, "cell_type"))


def test_a_rare_deep_type_shrinks_the_sample_alike_in_every_layout(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 200)
    monkeypatch.setattr(scan, "NARROW_VALUES", 0)
    monkeypatch.setattr(scan, "SAMPLE_VALUES", 3_000)
    data = simulate_counts(types=2, cells=[900, 100], genes=60)
    values = data.X.toarray()
    values[:900, 5:] = 0
    data.X = sparse.csr_matrix(values)
    reference = ps.load_reference(data, "cell_type")
    assert data.X.nnz / 1_000 * 200 < 3_000 and reference.sample.raw.nnz < 3_300
    by_columns = save(in_form(data, "csc"), tmp_path / "a.h5ad")
    assert_same_reference(reference, ps.load_reference(by_columns, "cell_type"))


def test_few_features_make_a_larger_sample(data, small_sample, monkeypatch):
    monkeypatch.setattr(scan, "NARROW_VALUES", 5_000)
    assert ps.load_reference(data, "cell_type").is_sampled
    assert not ps.load_reference(data[:, :10], "cell_type").is_sampled


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float16", ">f4", "float64"])
@pytest.mark.parametrize("form", FORMS)
def test_any_type_of_number(data, form, dtype, tmp_path):
    numbers = np.minimum(data.X.toarray() * 40, 250).astype(dtype)
    data.X = sparse.csr_matrix(numbers.astype(np.float32))
    path = save(in_form(data, form), tmp_path / "a.h5ad")
    with h5py.File(path, "a") as file:  # SciPy holds neither half floats nor swapped bytes.
        key = "X" if form == "dense" else "X/data"
        file[key] = file.pop(key)[:].astype(dtype)
    expected = ps.load_reference(data, "cell_type")
    assert_same_reference(ps.load_reference(path, "cell_type"), expected)
    assert_same_reference(ps.load_reference(ad.AnnData(numbers, data.obs), "cell_type"), expected)


def test_large_whole_numbers_keep_every_digit():
    values = np.array([[1, 0], [2**24 + 1, 3]], dtype=np.uint32)
    pile = RowBuffer(2, room=1)
    for row in range(2):
        pile.add(MemoryMatrix(values).rows(np.array([row])))
    assert pile.matrix().toarray().tolist() == values.tolist()


def test_repeated_unsorted_and_zero_entries_are_tidied_in_a_copy():
    parts = (np.array([200, 0, 7, 100], np.uint8), np.array([2, 1, 0, 2]), np.array([0, 4]))
    messy = sparse.csr_matrix(parts, shape=(1, 3))
    for which in (slice(None), np.array([0])):
        block = MemoryMatrix(messy).rows(which)
        assert (block.indices.tolist(), block.data.tolist()) == ([0, 2], [7, 300])
    assert (messy.indices.tolist(), messy.data.tolist()) == ([2, 1, 0, 2], [200, 0, 7, 100])


def test_csc_in_memory_is_converted_once(data, monkeypatch):
    by_columns, convert, shapes = in_form(data, "csc"), sparse.csc_matrix.tocsr, []

    def counting(self, copy=False):
        shapes.append(self.shape)
        return convert(self, copy)

    monkeypatch.setattr(sparse.csc_matrix, "tocsr", counting)
    ps.load_reference(by_columns, "cell_type")
    assert shapes.count(data.shape) == 1


def test_chunks_follow_the_number_of_values():
    values = np.ones((2_000, 100))
    values[:1_000, 5:] = 0
    sizes = [np.count_nonzero(values[rows]) for rows in row_chunks(MemoryMatrix(values))]
    assert sum(sizes) == np.count_nonzero(values)
    assert max(sizes) < 1.3 * matrix.CHUNK_VALUES and np.median(sizes) > 0.9 * matrix.CHUNK_VALUES


def test_500_types(tmp_path):
    data = simulate_counts(types=500, cells=3, genes=12, markers=0)
    reference = ps.load_reference(save(data, tmp_path / "a.h5ad"), "cell_type")
    means = pd.DataFrame(log_normalised(data)).groupby(data.obs["cell_type"].to_numpy()).mean()
    np.testing.assert_allclose(reference.summary.mean, means.loc[list(reference.types)])


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, "infinite"), (-1, "negat")])
@pytest.mark.parametrize("form", FORMS)
def test_a_bad_value_is_reported_with_its_place(data, form, value, words, tmp_path):
    row = np.setdiff1d(np.arange(300, 500), matrix.spread_rows(500))[0]
    dense = data.X.toarray()
    dense[row, 51] = value
    data.X = sparse.csr_matrix(dense)
    with pytest.raises(ps.PanelsmithError, match=f"{words}.* g51 in cell {data.obs_names[row]}\\."):
        ps.load_reference(save(in_form(data, form), tmp_path / "a.h5ad"), "cell_type")


@pytest.mark.parametrize("form", FORMS)
def test_cancelling_leaves_no_thread_and_no_open_file(data, form, tmp_path):
    def cancel(done, message):
        if done > 0.4:
            raise Cancelled

    path = save(in_form(data, form), tmp_path / "a.h5ad")
    with pytest.raises(Cancelled) as caught:
        ps.load_reference(path, "cell_type", progress=cancel)
    assert caught.traceback  # Its frames are still alive, and must hold nothing open.
    assert not [one for one in threading.enumerate() if one.name.startswith("panelsmith-read")]
    h5py.File(path, "w").close()


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_the_matrix_is_never_held_whole(form, tmp_path, monkeypatch, small_sample):
    for module in (matrix, layouts):
        monkeypatch.setattr(module, "CHUNK_VALUES", 20_000)
        monkeypatch.setattr(module, "TILE_VALUES", 10_000)
    monkeypatch.setattr("panelsmith.reference.summary.BLOCK_VALUES", 20_000)
    data = simulate_counts(types=2, cells=5_000, genes=400)
    data.obsm["X_large"] = data.uns["large"] = np.ones((10_000, 300))
    data.layers["large"] = data.X
    path = save(in_form(data, form), tmp_path / "a.h5ad")
    ps.load_reference(data[::100], "cell_type")  # Imports and gene tables are not what is measured.
    tracemalloc.start()
    ps.load_reference(path, "cell_type")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * data.X.nnz
