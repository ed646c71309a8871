import os
import shutil
import warnings

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import panelsmith as ps
from panelsmith.io.anndata_file import from_anndata, read_anndata
from panelsmith.reference.load import as_source
from storage import (
    FORMS,
    STORES,
    assert_same_reference,
    in_form,
    save,
    streamed,  # noqa: F401
)

ANTIBODIES = [f"CD{number}" for number in range(3, 9)]


def dense(layer):
    return layer.matrix.rows(slice(None)).toarray()


@pytest.fixture
def protein():
    return np.random.default_rng(0).poisson(300, (240, 6)).astype(np.float32)


@pytest.mark.usefixtures("streamed")
@pytest.mark.slow
def test_real_files_agree_with_anndata(shared):
    files = [*(shared / "formats/h5ad").iterdir(), *(shared / "formats/cellxgene").iterdir()]
    assert files
    for path in files:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data = ad.read_h5ad(path)
        if data.X is None:
            with pytest.raises(ps.PanelsmithError, match="no expression matrix"):
                read_anndata(path, path.name)
            continue
        source, expected = read_anndata(path, path.name), from_anndata(data)
        pd.testing.assert_frame_equal(source.obs[data.obs.columns], data.obs)
        assert list(source.layers) == list(expected.layers)
        for key, layer in source.layers.items():
            np.testing.assert_array_equal(dense(layer), dense(expected.layers[key]))
            assert list(layer.features.index) == list(expected.layers[key].features.index)


@pytest.mark.usefixtures("streamed")
def test_the_layout_before_anndata_0_7(counts, tmp_path):
    labels = counts.obs["cell_type"].cat
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        ids, genes = (np.array(names, "S12") for names in (counts.obs_names, counts.var_names))
        file["obs"] = np.rec.fromarrays([ids, labels.codes], names="index,cell_type")
        file["uns/cell_type_categories"] = np.array(labels.categories, "S12")
        file["var"] = np.rec.fromarrays([genes[:5]], names="index")
        file["X"] = np.linspace(-1, 1, 1200).reshape(240, 5)
        file["raw.var"] = np.rec.fromarrays([genes], names="index")
        for name in ("data", "indices", "indptr"):
            file[f"raw.X/{name}"] = getattr(counts.X, name)
        file["raw.X"].attrs.update(h5sparse_format=np.bytes_("csr"), h5sparse_shape=counts.shape)
    reference = ps.load_reference(tmp_path / "old.h5ad", "cell_type")
    assert list(reference.genes.names) == list(counts.var_names)
    assert_same_reference(reference, ps.load_reference(counts, "cell_type"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("streamed")
@pytest.mark.slow
def test_uploads_backed_objects_and_views(counts, form, tmp_path):
    data = in_form(counts, form)
    data.raw = data
    path, kept = save(data, tmp_path / "gzip.h5ad"), np.arange(240) % 3 > 0
    whole, part = (ps.load_reference(one, "cell_type") for one in (counts, counts[kept].copy()))
    upload, backed = read_anndata(path.read_bytes(), "a.h5ad"), ad.read_h5ad(path, backed="r")
    assert upload.path is None
    for layer in ("X", "raw"):
        for given, expected in [(upload, whole), (backed, whole), (data[kept], part)]:
            assert_same_reference(ps.load_reference(given, "cell_type", layer=layer), expected)
        assert_same_reference(ps.load_reference(backed[kept], "cell_type", layer=layer), part)
    source = from_anndata(backed)
    backed.file.close()
    with pytest.raises(ps.PanelsmithError, match="has been closed"):
        dense(source.layers["X"])


@pytest.mark.parametrize("store", [None, *STORES])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("streamed")
@pytest.mark.slow
def test_antibodies_among_the_genes(counts, protein, form, store, tmp_path):
    kinds = ["Gene Expression"] * 80 + ["Antibody Capture"] * 6 + ["CRISPR Guide Capture"]
    var = pd.DataFrame({"feature_types": kinds}, index=[*counts.var_names, *ANTIBODIES, "guide"])
    values = np.hstack([counts.X.toarray(), protein, np.full((240, 1), 900)])
    order = np.argsort(np.r_[np.arange(80), np.arange(7) * 9.5], kind="stable")
    data = in_form(ad.AnnData(sparse.csr_matrix(values), counts.obs, var)[:, order], form)
    source = as_source(save(data, tmp_path / store) if store else data)
    assert list(source.layers) == ["X", "X (antibodies)"]
    assert "Antibody Capture (6)" in source.notes[0]
    assert "CRISPR Guide Capture" in source.notes[1]
    assert_same_reference(*(ps.load_reference(one, "cell_type") for one in (source, counts)))
    surface = ps.load_reference(source, "cell_type", prefer="antibody")
    assert list(surface.genes.names) == ANTIBODIES
    alone = ps.load_reference(ad.AnnData(protein, counts.obs), "cell_type", values="antibody")
    assert_same_reference(surface, alone)


@pytest.mark.parametrize("store", [None, *STORES])
@pytest.mark.usefixtures("streamed")
@pytest.mark.slow
def test_antibodies_in_obsm(counts, protein, store, tmp_path):
    table = pd.DataFrame(protein, counts.obs_names, ANTIBODIES).assign(batch="a")
    counts.obsm.update(protein_expression=table, ADT=sparse.csr_matrix(protein))
    counts.obsm.update(X_adt_pca=protein, X_scanorama=protein, antibodies=protein[:, :4])
    counts.uns["protein_names"] = ANTIBODIES
    source = as_source(save(counts, tmp_path / store) if store else counts)
    assert set(source.layers) == {"X", "obsm/protein_expression", "obsm/ADT"}
    for layer in list(source.layers.values())[1:]:
        assert (layer.modality, list(layer.features.index)) == ("antibody", ANTIBODIES)
        np.testing.assert_array_equal(dense(layer), protein)
    assert len(source.notes) == 1 and "obsm/antibodies" in source.notes[0]


@pytest.mark.parametrize("store", [None, *STORES])
@pytest.mark.slow
def test_entries_that_are_no_matrices_are_passed_over(counts, store, tmp_path):
    counts.layers["remarks"] = np.full(counts.shape, "text", dtype=object)
    counts.obsm["protein_calls"] = np.full((240, 3), "high", dtype=object)
    counts.obsm["protein_samples"] = np.ones((240, 3, 2))
    counts.obsm["adt_notes"] = pd.DataFrame({"batch": "a"}, index=counts.obs_names)
    assert list(as_source(save(counts, tmp_path / store) if store else counts).layers) == ["X"]


def test_a_biotype_is_not_an_antibody_and_row_numbers_are_not_ids(counts):
    counts.var["feature_type"] = ["protein_coding", "lncRNA"] * 40
    source = from_anndata(counts)
    assert source.has_cell_ids and [one.matrix.shape for one in source.layers.values()] == [
        (240, 80)
    ]
    assert not from_anndata(ad.AnnData(counts.X)).has_cell_ids


@pytest.mark.parametrize("store", STORES)
@pytest.mark.usefixtures("streamed")
@pytest.mark.slow
def test_the_file_can_be_overwritten_and_is_then_refused(counts, store, tmp_path):
    path = save(counts, tmp_path / store)
    reference = ps.load_reference(path, "cell_type")
    save(counts[::-1].copy(), path)
    with pytest.raises(ps.PanelsmithError, match="changed since it was opened"):
        reference.source.layers["X"].matrix.rows(np.array([3]))
    with pytest.raises(ps.PanelsmithError, match="changed since it was opened"):
        ps.load_reference(reference, values="log")
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(ps.PanelsmithError, match="no longer at"):
        reference.source.layers["X"].matrix.rows(np.array([3]))


@pytest.mark.usefixtures("streamed")
def test_a_change_during_the_pass_is_noticed(counts, tmp_path):
    path = save(counts, tmp_path / "a.h5ad")

    def touch(done, message):
        if done > 0.5:
            os.utime(path, (0, 0))

    with pytest.raises(ps.PanelsmithError, match="changed since it was opened"):
        ps.load_reference(path, "cell_type", progress=touch)


def test_a_small_file_is_not_needed_after_it_is_opened(counts, tmp_path):
    source = as_source(save(counts, tmp_path / "a.h5ad"))
    (tmp_path / "a.h5ad").unlink()
    np.testing.assert_array_equal(dense(source.layers["X"]), counts.X.toarray())


def remove(key):
    return lambda file: file.pop(key)


def put(key, place, value):
    return lambda file: file[key].__setitem__(place, value)


def garble(key):
    def damage(file):
        # With pandas 3, text is stored as a group of values and a mask.
        stored = file[key]["values"] if isinstance(file[key], h5py.Group) else file[key]
        stored.id.write_direct_chunk((0,), b"not a gzip stream")

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (remove("X"), "holds no expression matrix"),
        (remove("var"), "not an AnnData file: it holds X"),
        (remove("X/indices"), "damaged at 'X'"),
        (remove("obs/cell_type/codes"), "damaged at 'obs/cell_type'"),
        (garble("X/data"), "damaged at 'X'"),
        (garble("obs/_index"), "damaged at 'obs/_index'"),
        (put("X/indices", 500, 80), "damaged at 'X' .*outside"),
        (put("X/indices", 500, -1), "damaged at 'X' .*outside"),
        (put("X/indptr", 5, 0), "damaged at 'X' .*out of order"),
        (put("X/indptr", 240, 10**8), "damaged at 'X' .*do not fit"),
        (lambda file: file["X"].attrs.update(shape=[240, 81]), "80 features.*'X' is 240 by 81"),
    ],
)
@pytest.mark.usefixtures("streamed")
def test_a_damaged_file_names_the_cause(counts, damage, words, tmp_path):
    path = save(counts, tmp_path / "gzip.h5ad")
    with h5py.File(path, "a") as file:
        damage(file)
    for file in (path, path.read_bytes()):
        with pytest.raises(ps.PanelsmithError, match=f"^a.h5ad .*{words}"):
            ps.load_reference(read_anndata(file, "a.h5ad"), "cell_type")


def test_files_that_are_not_whole(counts, tmp_path):
    whole = save(counts, tmp_path / "a.h5ad").read_bytes()
    empty = save(counts[:0].copy(), tmp_path / "a.h5ad").read_bytes()
    for content, words in [
        (b"", "is empty"),
        (b"gene,cell\n" * 500, "does not start as a .h5ad"),
        (whole[: len(whole) // 2], "cut short"),
        (empty, "no cells"),
    ]:
        (tmp_path / "a.h5ad").write_bytes(content)
        with pytest.raises(ps.PanelsmithError, match=words):
            ps.open_source(tmp_path / "a.h5ad")
    with pytest.raises(ps.PanelsmithError, match="not a whole zarr store"):
        read_anndata(tmp_path, "a.zarr")


@pytest.mark.parametrize("array", ["data", "indices"])
@pytest.mark.slow
def test_a_zarr_chunk_that_is_damaged_or_lost(counts, array, tmp_path):
    path = save(counts, tmp_path / "a.zarr")
    chunk = next(file for file in (path / "X" / array).rglob("0") if file.is_file())
    chunk.write_bytes(b"not a chunk, though long enough for a header")
    with pytest.raises(ps.PanelsmithError, match="damaged at 'X'"):
        ps.load_reference(path, "cell_type")
    chunk.unlink()
    with pytest.raises(ps.PanelsmithError, match="chunk files are missing"):
        ps.load_reference(path, "cell_type")
