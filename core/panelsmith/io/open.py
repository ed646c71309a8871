"""Open a file by its content and not by its name, or a folder or archive with its samples."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from panelsmith.errors import PanelsmithError, gist, name_some
from panelsmith.files.archives import (
    ZARR_MARKS,
    ZIP_MAGIC,
    File,
    Members,
    confined,
    first_bytes,
    in_folder,
    in_tar,
    in_zip,
    is_compressed,
    is_zarr_store,
    size_of,
    unpacked,
    walk,
)
from panelsmith.files.tables import is_workbook
from panelsmith.io.anndata_file import read_anndata, read_h5mu, read_packed_zarr
from panelsmith.io.columns import without_annotations
from panelsmith.io.container import check_self_contained, declared_size, open_hdf5
from panelsmith.io.dataset import LOAD_LIMIT, Dataset
from panelsmith.io.fcs import read_fcs
from panelsmith.io.finish import finished
from panelsmith.io.folders import MTX, choose_matrices, zarr_tables
from panelsmith.io.label_file import join_labels
from panelsmith.io.loom import read_loom
from panelsmith.io.r_file import R_MAGIC, read_r_file
from panelsmith.io.runs import (
    RESEGMENTED,
    find_runs,
    platform_of,
    read_parquet,
    with_cell_table,
    with_whole_cells,
)
from panelsmith.io.samples import join_samples
from panelsmith.io.tenx import beside, read_10x_h5, read_mtx
from panelsmith.io.text_matrix import read_text_matrix
from panelsmith.parameters import public

HDF5_MAGIC = (b"\x89HDF", b"MuData")
BINARY_FORMATS = r"\.(h5ad|h5mu|h5|loom|rds|rda|rdata|fcs|zip)$"
LABEL_WORDS = ("annotations?", "labels", "cell.?types?")
MOST_NESTED_ARCHIVES = 3
UNSUPPORTED = {
    ".h5seurat": "In R, save the object with saveRDS, or convert it to .h5ad.",
    ".qs": "In R, save the object with saveRDS.",
    ".qs2": "In R, save the object with saveRDS.",
    ".cloupe": "Use the filtered_feature_bc_matrix.h5 of the same run, and export Loupe's labels.",
    ".wsp": "Use the .fcs file that this workspace refers to.",
}
SUPPORTED = (
    "Use .h5ad, zarr, Seurat or SingleCellExperiment .rds, 10x .h5 or mtx, .loom, .h5mu, CSV, TSV "
    "or FCS, or the folder of a Xenium, MERSCOPE or CosMx run."
)


@public()
def open_source(path: str | os.PathLike[str], *, within: Path | None = None) -> Dataset:
    """Open a file or folder.

    Parameters
    ----------
    path
        A file of cells, or a folder such as a run's output.
    within
        A folder outside which nothing is read, through any link.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)
    name = (path.name or path.resolve().name)[:255]
    files: list[Any] = [path]

    def recorded(read: Callable[[], File]) -> File:
        files.append(read())
        return files[-1]

    with _plain_errors(name):
        if not os.path.exists(confined(path, within)):  # noqa: PTH110 (and for a long path)
            raise PanelsmithError(f"There is no file at {str(path)[:300]}. Check the path.")
        if is_zarr_store(path) and not any(path.glob("table*")):
            if within:
                list(walk(path, within))
            return read_anndata(path, name)
        needs_others = MTX.search(name) or platform_of(name)
        found: Members = in_folder(path, within) if path.is_dir() else {}
        if not path.is_dir() and (needs_others or RESEGMENTED.fullmatch(name)):
            found = in_folder(path.parent, within, depth=1)
        if path.is_dir() or needs_others or name in find_runs(found):
            members = {inner: partial(recorded, read) for inner, read in found.items()}
            source = _open_bundle(members, name, 0, None if path.is_dir() else name)
        else:
            source = _open_file(path, name, 0)
        files = [file for file in dict.fromkeys(files) if file.is_file()]
        return replace(finished(source), path=source.path or path, files=tuple(files))


def open_upload(name: str, content: bytes) -> Dataset:
    """Open an uploaded file. Nothing of it is left on disk."""
    with _plain_errors(name):
        if platform_of(name):
            return finished(_open_bundle({name: lambda: content}, name, 0))
        return finished(_open_file(content, name, 0))


def _open_file(file: File, name: str, depth: int) -> Dataset:
    if not size_of(file):
        raise PanelsmithError(f"{name} is empty. Copy or save it again.")
    if advice := UNSUPPORTED.get(suffix := PurePosixPath(name).suffix.lower()):
        raise PanelsmithError(f"{name} is a {suffix} file, which cannot be read. {advice}")
    if depth > MOST_NESTED_ARCHIVES:
        raise PanelsmithError(f"{name} is packed in one archive after another. Unpack it first.")
    with unpacked(file) as stream:
        start = stream.read(600)
    if R_MAGIC.match(start):
        return read_r_file(file, name)
    if start.startswith(b"%%MatrixMarket"):
        raise PanelsmithError(
            f"{name} has no gene or cell names. Put it in one zip with its features and barcodes "
            "files, or give the path of their folder."
        )
    if start[257:262] == b"ustar":
        return _open_bundle(in_tar(file, name, LOAD_LIMIT), name, depth)
    is_hdf5 = start.startswith(HDF5_MAGIC) or start[512:].startswith(HDF5_MAGIC)
    is_fcs, is_zip = start.startswith((b"FCS2", b"FCS3")), start.startswith(ZIP_MAGIC)
    if is_compressed(file) and (is_hdf5 or is_fcs or is_zip or is_compressed(start)):
        return _open_file(LOAD_LIMIT.read(file, name), name, depth + 1)
    if is_hdf5:
        return _open_hdf5(file, name)
    if is_fcs:
        return without_annotations(read_fcs(file, name))
    if start.startswith(b"PAR1"):
        table = read_parquet(LOAD_LIMIT.read(file, name), name)
        return _open_file(table.to_csv(index=False).encode(), name, depth + 1)
    if is_zip:
        with in_zip(file, name, LOAD_LIMIT) as members:
            if "xl/workbook.xml" not in members:
                return _open_bundle(members, name, depth)
    if claimed := re.search(BINARY_FORMATS, name, re.IGNORECASE):
        raise PanelsmithError(
            f"{name} does not start as a {claimed[0]} file does: it is damaged, or something else "
            "was saved under that name. Download or save it again."
        )
    if b"\0\0" in start and not is_workbook(first_bytes(file)):
        raise PanelsmithError(f"{name} is in no format that can be read. {SUPPORTED}")
    return with_whole_cells(read_text_matrix(file, name))


def _open_hdf5(file: File, name: str) -> Dataset:
    with open_hdf5(file, name) as root:
        check_self_contained(root, name)
        keys = set(root)
        if {"matrix", "row_attrs", "col_attrs"} <= keys:
            return read_loom(root, name)
        genomes = [key for key in sorted(keys) if f"{key}/barcodes" in root]
        if genomes or "mod" in keys:
            LOAD_LIMIT.check(declared_size(root), name)
            return read_10x_h5(root, name, genomes) if genomes else read_h5mu(file, name)
    if keys & {"obs", "var", "X"}:
        return read_anndata(file, name)
    raise PanelsmithError(
        f"{name} is an HDF5 file, but holds {name_some(sorted(keys), 5) or 'nothing'} and no "
        f"matrix of cells. {SUPPORTED}"
    )


def _open_bundle(members: Members, name: str, depth: int, only: str | None = None) -> Dataset:
    """The data set in a folder or an archive, or its samples joined. `only` names the matrix."""
    runs, stores = find_runs(members), zarr_tables(members)
    marks = (path.rpartition("/") for path in members)
    roots = tuple(folder + slash for folder, slash, last in marks if last in ZARR_MARKS)
    files = sorted([*stores, *(path for path in members if not path.startswith((*roots, *stores)))])
    paths, left = ([only], []) if only else choose_matrices(files, runs, name)
    if "" in stores or (roots and not paths):
        return read_packed_zarr(members, min(roots, key=len), name)
    if not paths:
        raise PanelsmithError(f"{name} holds no file of single-cell data. {SUPPORTED}")

    def sample(path: str) -> Dataset:
        if path in stores and isinstance(mark := members[stores[path]](), Path):
            return replace(read_anndata(mark.parents[1], name), path=None)
        if path in stores:
            return read_packed_zarr(members, path, name)
        if MTX.search(path):
            source = read_mtx(members, path, name if len(paths) == 1 else path)
        else:
            source = _open_file(members[path](), PurePosixPath(path).name, depth + 1)
        if path in runs:
            return with_cell_table(replace(source, name=name), members, path)
        return source

    words = LABEL_WORDS if set(paths) <= set(runs) else (*LABEL_WORDS, "metadata")
    tables = {path: beside(members, path, words) for path in paths}
    if len(common := set(tables.values())) == 1:
        source = join_samples(paths, sample, name) if paths[1:] else sample(paths[0])
        source = _with_labels(source, members, common.pop())
    else:
        source = join_samples(paths, lambda p: _with_labels(sample(p), members, tables[p]), name)
    note = f"Read {name_some(paths, 2)}. Not read: {name_some(left)}."
    return replace(source, notes=(note, *source.notes)) if left else source


def _with_labels(source: Dataset, members: Members, path: str | None) -> Dataset:
    """GEO, and a reference packed for Xenium's panel designer, keep labels in a further file."""
    if path is None or source.joined_columns:
        return source
    try:
        return join_labels(source, members[path](), path)
    except PanelsmithError as error:
        return source.noted(f"No labels were taken from {path}. {error}")


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    """Every library has errors of its own for a broken file."""
    try:
        yield
    except (PanelsmithError, ImportError):
        raise
    except MemoryError as error:
        raise PanelsmithError(f"{name} does not fit in memory. {LOAD_LIMIT.remedy}") from error
    except NotImplementedError as error:
        raise PanelsmithError(
            f"{name} is packed or saved in a way that cannot be read ({gist(error)}). Unpack it, "
            "or save it again with the usual settings."
        ) from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise PanelsmithError(f"{name} cannot be opened ({error.strerror}).") from error
        raise PanelsmithError(
            f"{name} is cut short or damaged ({gist(error)}). Download, copy or save it again."
        ) from error
