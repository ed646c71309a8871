"""Folders, zips and tars, seen alike: as files by their path within. Nothing is extracted."""

from __future__ import annotations

import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

import anndata as ad

from panelsmith.errors import PanelsmithError
from panelsmith.files.archives import File, as_stream, is_clutter, zip_members
from panelsmith.io import dataset as limits
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.dataset import Dataset

Members = Mapping[str, Callable[[], File]]

ZARR_MARKS = (".zgroup", "zarr.json")
MOST_FILES = 5_000


def in_folder(folder: Path, depth: int = 3) -> Members:
    """The files of a folder and of those within it, to the depth of Cell Ranger's output."""
    members: dict[str, Callable[[], File]] = {}
    for level in range(1, depth + 1):
        for path in folder.glob("/".join("*" * level)):
            inner = path.relative_to(folder).as_posix()
            if path.is_file() and not is_clutter(inner):
                members[inner] = partial(Path, path)
            if len(members) > MOST_FILES and level > 1:
                raise PanelsmithError(
                    f"{folder.name} holds thousands of files. Give the path of the one with the "
                    "matrix, or of its own folder."
                )
    return members


@contextmanager
def in_zip(file: File, name: str) -> Iterator[Members]:
    with as_stream(file) as stream:
        try:
            archive = ZipFile(stream)
        except BadZipFile as error:
            raise PanelsmithError(
                f"{name} is a zip that is cut short or damaged. Download or pack it again."
            ) from error
        members = zip_members(archive, limits.LARGEST_FILE, name, limits.CONVERT)
        if any(member.flag_bits & 1 for member in members):
            raise PanelsmithError(f"{name} is protected by a password. Unpack it first.")
        yield {member.filename: partial(archive.read, member) for member in members}


def in_tar(content: bytes, name: str) -> Members:
    with tarfile.open(fileobj=BytesIO(content), mode="r:") as archive:
        files = [member for member in archive if member.isfile() and not is_clutter(member.name)]
        limits.check_loaded_size(sum(member.size for member in files), name)
        streams = {member.name: archive.extractfile(member) for member in files}
        return {path: stream.read for path, stream in streams.items() if stream}


def zarr_root(members: Members) -> str | None:
    """The path of the outermost zarr group, ending in a slash unless it is the top."""
    marks = [path for path in members if PurePosixPath(path).name in ZARR_MARKS]
    if not marks:
        return None
    outermost = min(marks, key=lambda path: path.count("/"))
    return outermost.removesuffix(PurePosixPath(outermost).name)


def read_packed_zarr(members: Members, root: str, name: str) -> Dataset:
    """A zarr store out of an archive, loaded whole."""
    import zarr
    from zarr.core.buffer.cpu import Buffer

    chunks: dict[str, Any] = {}
    for path, read in members.items():
        if path.startswith(root):
            content = read()
            if isinstance(content, Path):
                raise PanelsmithError(
                    f"{name} holds the zarr store {root}. Give that store's path."
                )
            chunks[path.removeprefix(root)] = Buffer.from_bytes(content)
    group = zarr.open_group(zarr.storage.MemoryStore(chunks), mode="r")
    if "obs" not in group or "var" not in group:
        raise PanelsmithError(
            f"{name} is a zarr store, but not one of AnnData. Save it with anndata's write_zarr; "
            "for Xenium output, use cell_feature_matrix.h5."
        )
    limits.check_loaded_size(limits.declared_size(group), name)
    return from_anndata(ad.read_zarr(group), name)
