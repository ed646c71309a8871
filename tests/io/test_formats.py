import gzip
import tempfile
from io import BytesIO

import flowio
import h5py
import numpy as np
import pytest

import panelsmith as ps
from panelsmith.genes.identify import read_genes
from panelsmith.io.dataset import LOAD_LIMIT
from panelsmith.io.label_file import join_labels
from panelsmith.io.open import open_source, open_upload
from writers import write_formats as write
from writers import write_r


@pytest.fixture(scope="module")
def data():
    return write.cells()


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    return {name: writer(data, folder) for name, writer in write.WRITERS.items()}


@pytest.fixture(scope="module")
def expected(data):
    return ps.select_panel(data, "cell_type", m=8)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder that is both the working one and the one for temporary files."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def values(layer):
    return layer.matrix.rows(slice(None)).toarray()


@pytest.mark.parametrize("name", write.WRITERS)
@pytest.mark.slow
def test_the_same_cells_give_the_same_panel_in_every_format(name, files, data, expected, tmp_path):
    (tmp_path / name).write_bytes(files[name])
    for source in (open_source(tmp_path / name), open_upload(name, files[name])):
        if "cell_type" not in source.obs:
            source = join_labels(source, write.labels(data), "labels.csv")
        panel = ps.select_panel(source, "cell_type", m=8)
        assert panel.genes == expected.genes
        np.testing.assert_allclose(panel.separation, expected.separation, rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in write.WRITERS if name.startswith("cite")])
@pytest.mark.slow
def test_antibodies_are_kept_beside_the_genes(name, files, data):
    layers = list(open_upload(name, files[name]).layers.values())
    assert [layer.modality for layer in layers] == ["rna", "antibody"]
    np.testing.assert_array_equal(values(layers[0]), data.X.toarray())
    np.testing.assert_array_equal(values(layers[1]), write.antibodies(data).X.toarray())


@pytest.mark.parametrize("name", write.WRITERS)
@pytest.mark.slow
def test_an_upload_leaves_nothing_on_disk_even_if_it_is_cut_short(name, files, scratch):
    open_upload(name, files[name])
    with pytest.raises(ps.PanelsmithError, match=r"cut short|copy the file again"):
        open_upload(name, files[name][: len(files[name]) // 2])
    assert not list(scratch.iterdir())


def test_a_10x_file_without_its_matrix_is_called_damaged():
    with pytest.raises(ps.PanelsmithError, match="damaged"):
        open_upload("cells.h5", write.hdf5({"matrix/barcodes": ["AAAC"]}))


@pytest.mark.parametrize("name", [name for name in write.WRITERS if name != "ids.h5ad"])
@pytest.mark.slow
def test_a_file_past_the_limit_is_refused_with_advice(name, files, monkeypatch):
    monkeypatch.setattr(LOAD_LIMIT, "size", 5_000)
    with pytest.raises(ps.PanelsmithError, match=r"the limit.*Convert it to \.h5ad"):
        open_upload(name, files[name])


def test_an_archive_is_refused_before_all_of_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(LOAD_LIMIT, "size", 50_000_000)
    block = gzip.compress(b"X\n" + bytes(5_000_000))
    # Unpacking would reach the damage well before the limit, and complain of that.
    content = block * 3 + b"damage" + block * 2000
    with pytest.raises(ps.PanelsmithError, match="more than 50 MB when unpacked"):
        open_upload("cells.rds", content)


def test_sizes_that_a_small_file_declares_count_against_the_limit(data):
    with h5py.File(content := BytesIO(write.loom(data)), "r+") as root:
        del root["matrix"]
        root.create_dataset("matrix", (50_000, 10_000_000), "f4", chunks=True)
    header = b"%%MatrixMarket matrix coordinate integer general\n60000 900000 2000000000\n"
    packed = write.zipped({**write.mtx_files(data), "matrix.mtx.gz": gzip.compress(header)})
    for name, file in (("cells.loom", content.getvalue()), ("cells.zip", packed)):
        with pytest.raises(ps.PanelsmithError, match="more than 10 GB"):
            open_upload(name, file)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cells.csv", b"", "is empty"),
        ("cells.rds", b"<html>Please sign in</html>", "does not start as a .rds file"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "in no format that can be read"),
        ("cells.cloupe", b"data", "filtered_feature_bc_matrix.h5"),
        ("weights.h5", write.hdf5({"weights": [1, 2]}), "holds weights and no matrix"),
        ("matrix.mtx", b"%%MatrixMarket matrix coordinate real general\n1 1 0\n", "one zip"),
        ("model.rds", write_r.rds(write_r.s4("lm", {})), "holds lm, but no Seurat"),
        ("papers.zip", write.zipped({"paper.pdf": b"%PDF"}), "no file of single-cell data"),
        ("two.zip", write.zipped({"a.csv": b"1", "b.csv": b"2"}), "several files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_the_true_reason(name, content, cause):
    with pytest.raises(ps.PanelsmithError, match=cause):
        open_upload(name, content)


def test_a_cell_ranger_folder_gives_its_filtered_matrix(data, tmp_path):
    run = write.mtx_files(data, "outs/raw_feature_bc_matrix/")
    run |= write.mtx_files(data[:50], "outs/filtered_feature_bc_matrix/")
    for name, content in run.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert len(open_source(tmp_path).obs) == 50
    assert len(open_source(tmp_path / "outs/raw_feature_bc_matrix/matrix.mtx.gz").obs) == 120


def test_mtx_files_that_are_missing_or_of_another_run_are_named(data):
    run = write.mtx_files(data)
    other = run | {"barcodes.tsv.gz": write.mtx_files(data[:50])["barcodes.tsv.gz"]}
    with pytest.raises(ps.PanelsmithError, match="63 features and 50 barcodes"):
        open_upload("run.zip", write.zipped(other))
    del run["features.tsv.gz"]
    with pytest.raises(ps.PanelsmithError, match=r"no features\.tsv"):
        open_upload("run.zip", write.zipped(run))


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("Our genes\n", "{id},{name},{kind}"),
        ("V1,V2,V3\n", "{id},{name},{kind}"),
        ("", "{kind},{name},{id}"),
        ("genome,gene_name,gene_id,feature_types\n", "hg38,{name},{id},{kind}"),
    ],
)
def test_the_name_files_of_a_matrix_are_read_in_any_order_of_columns(top, row):
    genes = {"CD3D": "ENSG00000167286", "SEPT7": "ENSG00000122545", "LYZ": "ENSG00000090382"}
    rows = [row.format(id=gene, name=name, kind="Gene Expression") for name, gene in genes.items()]
    files = {
        "matrix.mtx": b"%%MatrixMarket matrix coordinate integer general\n3 2 1\n1 1 4\n",
        "features.csv": (top + "\n".join(rows)).encode(),
        "barcodes.csv": b"share,barcode\n0.1,AAACCTGAGAAACCAT-1\n0.2,AAACCTGAGAAACCGC-1",
    }
    source = open_upload("run.zip", write.zipped(files))
    found = read_genes(source.layers["X"].features)
    assert dict(zip(found.names, found.ids, strict=True)) == genes
    assert source.obs.index[0] == "AAACCTGAGAAACCAT-1"


def test_labels_packed_with_a_matrix_are_joined(data):
    run = write.mtx_files(data) | {"annotations.csv": write.labels(data), "__MACOSX/._m.mtx": b"x"}
    source = open_upload("run.zip", write.zipped(run))
    assert list(source.obs["cell_type"]) == list(data.obs["cell_type"])


def test_split_layers_with_different_genes_are_joined_with_zeros(data):
    layers = {"counts.a": data[60:, 5:], "counts.b": data[:60, :50]}
    content = write_r.rds(write_r.seurat(data.obs, RNA=write_r.assay5(data, layers)))
    source = open_upload("split.rds", content)
    joined = data.X.toarray()
    joined[60:, :5] = joined[:60, 50:] = 0
    np.testing.assert_array_equal(values(source.layers["RNA/counts"]), joined)
    assert "Joined the 2 layers" in source.notes[0]


def test_peaks_and_partial_assays_are_left_out_and_said_so(data):
    assays = {"peaks": data, "RNA": data, "sketch": data[:20]}
    seurat = write_r.seurat(data.obs, **{k: write_r.assay3(v) for k, v in assays.items()})
    source = open_upload("multiome.rds", write_r.rds(seurat))
    assert list(source.layers) == ["RNA/counts"]
    assert "peaks" in source.notes[0]
    assert "20 of 120 cells" in source.notes[1]


def test_counts_kept_outside_an_r_file_are_named_as_the_cause(data):
    assay = write_r.assay5(data, {"counts": data})
    assay.attributes["layers"]["counts"] = write_r.s4("RenameDims", {})
    with pytest.raises(ps.PanelsmithError, match=r"no expression matrix.*outside this file"):
        open_upload("bpcells.rds", write_r.rds(write_r.seurat(data.obs, RNA=assay)))


def test_missing_and_non_latin_labels_survive_r(data):
    obs = data.obs.assign(cell_type=["β細胞", None, "α"] * 40)
    source = open_upload("cells.rds", write_r.rds(write_r.seurat(obs, RNA=write_r.assay3(data))))
    assert source.obs["cell_type"].value_counts().to_dict() == {"α": 40, "β細胞": 40}


def test_modalities_are_aligned_by_cell_not_by_position(data, tmp_path):
    protein = write.antibodies(data)[::-1][:110]
    source = open_upload("cite.h5mu", write.h5mu(tmp_path, rna=data, prot=protein))
    assert len(source.obs) == 110
    assert "Left out 10 cells" in source.notes[0]
    for key, part in (("rna/X", data), ("prot/X", protein)):
        np.testing.assert_array_equal(
            values(source.layers[key]), part[source.obs.index].X.toarray()
        )


def fcs(events, channels, markers, **keywords):
    flowio.create_fcs(content := BytesIO(), events.ravel().tolist(), channels, markers, keywords)
    return content.getvalue()


def test_spillover_is_applied_once_and_time_is_no_marker():
    true = np.random.default_rng(0).uniform(0, 5000, (50, 4))
    measured = true.copy()
    measured[:, 2] = true[:, 2] + 0.05 * true[:, 3]
    measured[:, 3] = true[:, 3] + 0.3 * true[:, 2]
    markers, spill = ["", "", "CD4", "CD8"], "2,PE-A,FITC-A,1,0.05,0.3,1"
    content = fcs(measured, ["Time", "FSC-A", "FITC-A", "PE-A"], markers, spillover=spill)
    source = open_upload("tube.fcs", content)
    layer = source.layers["X"]
    assert list(layer.features.index) == ["FSC-A", "CD4", "CD8"]
    assert (layer.modality, source.has_cell_ids) == ("intensity", False)
    assert "applied once, to 2 channels" in source.notes[0]
    np.testing.assert_allclose(values(layer), true[:, 1:], atol=0.01)

    exported = fcs(true, ["Time", "FSC-A", "Comp-FITC-A", "Comp-PE-A"], markers, spillover=spill)
    np.testing.assert_allclose(
        values(open_upload("t.fcs", exported).layers["X"]), true[:, 1:], 1e-6
    )
    with pytest.raises(ps.PanelsmithError, match="cut short"):
        open_upload("tube.fcs", content[:-200])


def test_a_spillover_matrix_of_other_channels_is_not_ignored():
    content = fcs(np.ones((5, 2)), ["FITC-A", "PE-A"], None, spillover="2,APC-A,PE-A,1,0.1,0,1")
    with pytest.raises(ps.PanelsmithError, match="needs APC-A"):
        open_upload("tube.fcs", content)
