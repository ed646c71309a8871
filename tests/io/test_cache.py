import os
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest

import panelsmith as ps
from panelsmith.io import anndata_file, cache, container
from panelsmith.io.anndata_file import read_anndata
from panelsmith.io.streamed import StreamedMatrix
from panelsmith.reference.load import as_source
from storage import (
    FORMS,
    assert_same_reference,
    in_form,
    save,
    streamed,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("streamed")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PANELSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "MIN_CACHED_VALUES", 0)
    return tmp_path / "cache"


@pytest.fixture
def path(counts, tmp_path):
    return save(counts, tmp_path / "a.h5ad")


def entries(folder):
    return list(folder.glob("*/*/*"))


def load(data, **options):
    return ps.load_reference(data, "cell_type", **options)


def overwrite(file, content):
    """Change a file's bytes, and keep its size, its inode and its time of modification."""
    before = file.stat()
    assert len(content) == before.st_size and content != file.read_bytes()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock ticks slowly.
        file.write_bytes(content)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("form", FORMS)
def test_opening_again_reads_no_matrix(counts, form, tmp_path, monkeypatch):
    path = save(in_form(counts, form), tmp_path / "a.h5ad")
    first = load(path)
    monkeypatch.delattr(StreamedMatrix, "opened")
    assert_same_reference(load(path), first)


@pytest.mark.slow
def test_another_process_finds_the_entry(path, monkeypatch):
    script = (
        "import sys, panelsmith as ps\n"
        "from panelsmith.io import anndata_file, cache, streamed\n"
        "cache.MIN_CACHED_VALUES = anndata_file.LOADED_VALUES = 0\n"
        "del streamed.StreamedMatrix.opened\n"
        "print(ps.load_reference(sys.argv[1], 'cell_type').summary.sums.sum())"
    )
    total = load(path).summary.sums.sum()
    assert float(subprocess.check_output([sys.executable, "-c", script, path])) == total


def test_a_change_that_keeps_size_and_time_is_read_anew(counts, path, tmp_path):
    load(path)
    counts.X.data[0] += 50
    overwrite(path, save(counts, tmp_path / "b.h5ad").read_bytes())
    assert_same_reference(load(path), load(counts))


@pytest.mark.slow
def test_a_changed_zarr_chunk_is_read_anew(counts, tmp_path):
    import zarr

    path = save(counts, tmp_path / "a.zarr")
    load(path)
    counts.X.data[0] += 50
    zarr.open_group(path, mode="r+")["X/data"][0] = counts.X.data[0]
    assert_same_reference(load(path), load(counts))


def test_without_a_reliable_stamp_the_contents_decide(counts, path, monkeypatch):
    for module in (container, anndata_file):
        monkeypatch.setattr(module, "stamp_of", lambda _: container.Stamp("", is_reliable=False))
    load(path)
    counts.X.data[0] += 50
    with h5py.File(path, "a") as file:
        file["X/data"][0] = counts.X.data[0]
    assert_same_reference(load(path), load(counts))


def test_other_labels_values_and_layers_are_read_anew(counts, tmp_path):
    counts.layers["twice"] = 2 * counts.X
    source = as_source(save(counts, tmp_path / "a.h5ad"))
    for options in ({"layer": "X"}, {"layer": "layers/twice"}, {"layer": "X", "values": "log"}):
        assert_same_reference(load(source, **options), load(counts, **options))
    counts.obs["cell_type"] = np.roll(counts.obs["cell_type"], 1)
    assert_same_reference(load(replace(source, obs=counts.obs)), load(counts))


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped", "swapped"])
@pytest.mark.slow
def test_a_damaged_entry_is_replaced(path, folder, damage, monkeypatch):
    first = load(path)
    contents = {entry: entry.read_bytes() for entry in entries(folder)}
    assert len(contents) == 2
    for (entry, content), other in zip(contents.items(), reversed(contents.values()), strict=True):
        flipped = bytearray(content)
        flipped[len(content) // 3] ^= 0xFF
        ways = {"emptied": b"", "cut": content[:-99], "flipped": flipped, "swapped": other}
        entry.write_bytes(ways[damage])
    assert_same_reference(load(path), first)
    monkeypatch.delattr(StreamedMatrix, "opened")
    assert_same_reference(load(path), first)


def test_a_folder_that_cannot_be_made_costs_nothing(counts, path, folder):
    folder.write_text("a file is in the way")
    assert_same_reference(load(path), load(counts))


def test_uploads_small_files_and_the_switch_leave_nothing(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load(read_anndata(path.read_bytes(), "a.h5ad"))
    monkeypatch.setattr(cache, "MIN_CACHED_VALUES", 240 * 80 + 1)
    load(path)
    monkeypatch.setattr(cache, "MIN_CACHED_VALUES", 0)
    monkeypatch.setenv("PANELSMITH_CACHE", "off")
    assert cache.cache_folder() is None
    load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_the_cache_is_private_and_bounded(path, folder, monkeypatch):
    load(path)
    if os.name == "posix":
        assert not any(one.stat().st_mode & 0o077 for one in folder.iterdir())
    limit = 1.5 * sum(entry.stat().st_size for entry in entries(folder))
    monkeypatch.setattr(cache, "LARGEST_TOTAL", limit)
    (folder / "mine.npz").touch()
    for values in ("log", "linear", "antibody"):
        newest = load(path, values=values)
    assert sum(entry.stat().st_size for entry in entries(folder)) <= limit
    assert (folder / "mine.npz").exists()
    monkeypatch.delattr(StreamedMatrix, "opened")
    assert_same_reference(load(path, values="antibody"), newest)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such permissions")
def test_a_cache_that_others_can_write_to_is_not_read(path, folder, monkeypatch):
    load(path)
    next(folder.iterdir()).chmod(0o777)
    monkeypatch.delattr(StreamedMatrix, "opened")
    with pytest.raises(AttributeError, match="opened"):
        load(path)


def test_the_cache_tells_its_size_and_clears_only_its_own(path, folder):
    load(path)
    assert cache.cache_size() == sum(entry.stat().st_size for entry in entries(folder)) > 0
    (folder / "mine.npz").touch()
    cache.clear_cache()
    assert (cache.cache_size(), list(folder.iterdir())) == (0, [folder / "mine.npz"])
