"""No file reaches beyond itself or its folder, ends the process, or stays in memory."""

import gc
import os
import subprocess
import sys
import weakref
from io import BytesIO

import h5py
import pyarrow
import pytest

import panelsmith as ps
from panelsmith.io.open import open_upload
from storage import save, streamed  # noqa: F401
from writers import write_formats as write
from writers import write_r

links = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")


@pytest.fixture(scope="module")
def data():
    return write.cells()


@pytest.fixture
def folders(tmp_path):
    for name in ("data", "data-private"):
        (tmp_path / name).mkdir()
    return tmp_path / "data", tmp_path / "data-private"


@links
@pytest.mark.parametrize(
    "moved", ["run", "run/barcodes.tsv.gz", "a.zarr/X", "a.zarr/obs/.zattrs", "a.h5ad"]
)
@pytest.mark.slow
def test_no_link_leads_out_of_the_data_folder(data, folders, moved):
    inside, outside = folders
    top = inside / moved.partition("/")[0]
    if top.suffix:
        save(data, top)
    else:
        top.mkdir()
        for name, content in write.mtx_files(data).items():
            (top / name).write_bytes(content)
    assert len(ps.open_source(top, within=inside).obs) == 120
    link = inside / moved if (inside / moved).exists() else top / "obs/zarr.json"
    link.symlink_to(link.rename(outside / "secret"))
    with pytest.raises(ps.PanelsmithError, match="outside the data folder"):
        ps.open_source(top, within=inside)
    assert len(ps.open_source(top).obs) == 120


def test_a_path_outside_tells_nothing_of_what_exists(folders):
    with pytest.raises(ps.PanelsmithError, match="outside the data folder"):
        ps.open_source(folders[0] / "../data-private/none.h5ad", within=folders[0])


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_an_hdf5_file_draws_on_no_other(data, folders, way):
    path, other = save(data, folders[0] / "a.h5ad"), str(save(data, folders[1] / "b.h5ad"))
    with h5py.File(path, "a") as root:
        shape = root.pop("X/data").shape
        if way == "link":
            root["X/data"] = h5py.ExternalLink(other, "X/data")
        elif way == "storage":
            root.create_dataset("X/data", shape, "u1", external=[(other, 0, shape[0])])
        else:
            layout = h5py.VirtualLayout(shape, "f4")
            layout[:] = h5py.VirtualSource(other, "X/data", shape)
            root.create_virtual_dataset("X/data", layout)
    for read in (lambda: ps.open_source(path), lambda: open_upload("a.h5ad", path.read_bytes())):
        with pytest.raises(ps.PanelsmithError, match="'X/data' in another file"):
            read()


@pytest.mark.parametrize(
    "path", ["x" * 5000, "a/" * 5000, "~nobody-has-this-name/a", "a\0b"], ids=range(4)
)
def test_an_impossible_path_is_a_plain_error(path):
    with pytest.raises(ps.PanelsmithError, match=r"^There is no file at .{,300}\. Check"):
        ps.open_source(path)


def test_zstd_is_read_or_named(data, tmp_path):
    plain = write_r.gzip.decompress(write_r.rds(write.old_seurat(data)))
    assert len(open_upload("a.rds", pyarrow.compress(plain, "zstd", asbytes=True)).obs) == 120
    with h5py.File(path := save(data, tmp_path / "a.h5ad"), "a") as root:
        root.create_dataset("more", (9,), "f4", compression=32015, allow_unknown_filter=True)
    with pytest.raises(ps.PanelsmithError, match="compressed with zstd"):
        ps.open_source(path)


def test_a_raw_vector_in_an_r_object_is_passed_over(data):
    seurat = write.old_seurat(data)
    seurat.attributes["misc"] = {"blob": b"\0\x18raw", "none": b""}
    assert len(open_upload("a.rds", write_r.rds(seurat)).obs) == 120


def test_indices_outside_a_matrix_are_refused(data):
    assay = write_r.assay3(data.copy())
    assay.attributes["counts"].attributes["i"][5] = 10**9
    with h5py.File(tenx := BytesIO(write.tenx_h5(data)), "a") as root:
        root["matrix/indices"][5] = -1
    for content in (write_r.rds(write_r.seurat(data.obs, RNA=assay)), tenx.getvalue()):
        with pytest.raises(ps.PanelsmithError, match="outside its own shape"):
            open_upload("cells", content)


@pytest.mark.slow
@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("name", write.WRITERS)
def test_an_upload_is_freed_with_its_dataset_without_waiting_for_the_collector(
    name, data, tmp_path
):
    content = write.WRITERS[name](data, tmp_path)
    open_upload(name, content)
    gc.collect()
    gc.disable()
    try:
        before = sys.getrefcount(content)
        source = open_upload(name, content)
        matrix = weakref.ref(next(iter(source.layers.values())).matrix)
        del source
        assert (sys.getrefcount(content), matrix()) == (before, None)
    finally:
        gc.enable()


def test_a_damaged_type_that_hdf5_would_die_of_is_refused(data, tmp_path):
    text_type = b"\x19\x01\x01\x00\x10\x00\x00\x00"
    content = write.h5ad(data, tmp_path).replace(text_type, b"\x19\x0f" + text_type[2:])
    with pytest.raises(ps.PanelsmithError, match="impossible type"):
        open_upload("a.h5ad", content)


@pytest.mark.slow
def test_a_sample_opens_without_the_libraries_of_other_formats():
    script = (
        "import sys, panelsmith as ps\n"
        "from panelsmith.install import sample_path\n"
        "ps.open_source(sample_path('pbmc3k'))\n"
        "print(*{'anndata', 'zarr', 'scanpy', 'rdata', 'bs4', 'openpyxl'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()
