"""Open a file of any supported format, which is told by its content and not by its name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

import h5py

from panelsmith.errors import PanelsmithError, gist, name_some
from panelsmith.files.archives import (
    ZIP,
    File,
    as_stream,
    confined,
    first_bytes,
    is_compressed,
    size_of,
    unpacked,
)
from panelsmith.files.tables import is_workbook
from panelsmith.io import bundles
from panelsmith.io import dataset as limits
from panelsmith.io.anndata_file import read_h5ad, read_h5mu, read_zarr
from panelsmith.io.dataset import Dataset
from panelsmith.io.fcs import read_fcs
from panelsmith.io.loom import read_loom
from panelsmith.io.r_file import R_MAGIC, read_r_file
from panelsmith.io.tenx import find_matrix, read_10x_h5, read_mtx
from panelsmith.io.text_matrix import read_text_matrix

HDF5_MAGIC = (b"\x89HDF", b"MuData")
BINARY_FORMATS = r"\.(h5ad|h5mu|h5|loom|rds|rda|rdata|fcs|zip)$"
DATA_FILE = re.compile(rf"({BINARY_FORMATS[:-1]}|\.(csv|tsv|txt|xlsx))(\.gz)?$", re.IGNORECASE)
MOST_WRAPPINGS = 3
UNSUPPORTED = {
    ".h5seurat": "In R, save the object with saveRDS, or convert it to .h5ad.",
    ".qs": "In R, save the object with saveRDS.",
    ".qs2": "In R, save the object with saveRDS.",
    ".cloupe": "Use the filtered_feature_bc_matrix.h5 of the same run, and export Loupe's labels.",
    ".wsp": "Use the .fcs file that this workspace refers to.",
}
SUPPORTED = (
    "Use .h5ad, zarr, Seurat or SingleCellExperiment .rds, 10x .h5 or mtx, .loom, .h5mu, CSV, TSV "
    "or FCS."
)


def open_source(path: str | os.PathLike[str], *, within: Path | None = None) -> Dataset:
    """Open a file or folder. Nothing outside the folder `within` is read, through any link."""
    path = confined(Path(path).expanduser(), within)
    name = path.name or path.resolve().name
    with _plain_errors(name):
        if not path.exists():
            raise PanelsmithError(f"There is no file at {path}. Check the path.")
        if path.is_dir() and any((path / mark).exists() for mark in bundles.ZARR_MARKS):
            return read_zarr(path, name)
        if path.is_dir():
            source = _open_bundle(bundles.in_folder(path), name, 0)
        elif find_matrix([path.name], name):
            source = read_mtx(bundles.in_folder(path.parent, depth=1), path.name, name)
        else:
            source = _open_file(path, name, 0)
    return replace(source, path=source.path or path)


def open_upload(name: str, content: bytes) -> Dataset:
    """Open an uploaded file. Nothing of it is left on disk."""
    with _plain_errors(name):
        return _open_file(content, name, 0)


def _open_file(file: File, name: str, wrappings: int) -> Dataset:
    if not size_of(file):
        raise PanelsmithError(f"{name} is empty. Copy or save it again.")
    if advice := UNSUPPORTED.get(suffix := PurePosixPath(name).suffix.lower()):
        raise PanelsmithError(f"{name} is a {suffix} file, which cannot be read. {advice}")
    if wrappings > MOST_WRAPPINGS:
        raise PanelsmithError(f"{name} is packed in one archive after another. Unpack it first.")
    with unpacked(file) as stream:
        start = stream.read(600)
    if start.startswith(R_MAGIC):
        return read_r_file(file, name)
    if start.startswith(b"%%MatrixMarket"):
        raise PanelsmithError(
            f"{name} has no gene or cell names. Put it in one zip with its features and barcodes "
            "files, or give the path of their folder."
        )
    if start[257:262] == b"ustar":
        return _open_bundle(bundles.in_tar(limits.load_bytes(file, name), name), name, wrappings)
    is_hdf5 = start.startswith(HDF5_MAGIC) or start[512:].startswith(HDF5_MAGIC)
    is_fcs, is_zip = start.startswith((b"FCS2", b"FCS3")), start.startswith(ZIP + b"\x03\x04")
    if is_compressed(file) and (is_hdf5 or is_fcs or is_zip or is_compressed(start)):
        return _open_file(limits.load_bytes(file, name), name, wrappings + 1)
    if is_hdf5:
        return _open_hdf5(file, name)
    if is_fcs:
        return read_fcs(file, name)
    if is_zip:
        with bundles.in_zip(file, name) as members:
            if "xl/workbook.xml" not in members:
                return _open_bundle(members, name, wrappings)
    if claimed := re.search(BINARY_FORMATS, name, re.IGNORECASE):
        raise PanelsmithError(
            f"{name} does not start as a {claimed[0]} file does: it is damaged, or something else "
            "was saved under that name. Download or save it again."
        )
    if b"\0\0" in start and not is_workbook(first_bytes(file, 8)):
        raise PanelsmithError(f"{name} is not a file of single-cell data. {SUPPORTED}")
    return read_text_matrix(file, name)


def _open_hdf5(file: File, name: str) -> Dataset:
    try:
        with as_stream(file) as stream, h5py.File(stream, "r") as root:
            keys = set(root)
            genomes = [key for key in sorted(keys) if f"{key}/barcodes" in root]
    except OSError as error:
        raise PanelsmithError(
            f"{name} is cut short or damaged, as after an unfinished download. Download or copy "
            "it again."
        ) from error
    if "mod" in keys:
        return read_h5mu(file, name)
    if {"matrix", "row_attrs", "col_attrs"} <= keys:
        return read_loom(file, name)
    if genomes:
        return read_10x_h5(file, name, genomes)
    if keys & {"obs", "var", "X"}:
        return read_h5ad(file, name)
    raise PanelsmithError(
        f"{name} is an HDF5 file, but holds {name_some(sorted(keys), 5) or 'nothing'} and no "
        f"matrix of cells. {SUPPORTED}"
    )


def _open_bundle(members: bundles.Members, name: str, wrappings: int) -> Dataset:
    """The one data set in a folder or an archive."""
    if (root := bundles.zarr_root(members)) is not None:
        return bundles.read_packed_zarr(members, root, name)
    if matrix := find_matrix(members, name):
        return read_mtx(members, matrix, name)
    files = [path for path in members if DATA_FILE.search(path)]
    binary = [path for path in files if re.search(BINARY_FORMATS, path, re.IGNORECASE)]
    files = (
        [path for path in binary if re.search("filtered_|cell_feature", path)] or binary or files
    )
    if len(files) == 1:
        return _open_file(members[files[0]](), PurePosixPath(files[0]).name, wrappings + 1)
    if files:
        raise PanelsmithError(
            f"{name} holds several files ({name_some(files, 4)}). Open the one with the matrix."
        )
    raise PanelsmithError(f"{name} holds no file of single-cell data. {SUPPORTED}")


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    """Every library has errors of its own for a broken file."""
    try:
        yield
    except PanelsmithError:
        raise
    except MemoryError as error:
        raise PanelsmithError(f"{name} does not fit in memory. {limits.CONVERT}") from error
    except PermissionError as error:
        raise PanelsmithError(f"{name} may not be read. Check its permissions.") from error
    except ImportError:
        raise
    except Exception as error:
        raise PanelsmithError(
            f"{name} is cut short or damaged ({gist(error)}). Download, copy or save it again."
        ) from error
