"""The places that a matrix is streamed from, and how a change to one is noticed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py

from panelsmith.errors import PanelsmithError, gist
from panelsmith.files.archives import File, walk

COARSE_CLOCK_NS = 10_000_000
PLUGINS = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32015: "zstd", 32026: "Blosc2"}


@dataclass(frozen=True)
class Stamp:
    """The state of a file, or of every file in a folder.

    It includes the inode and the time of the last change of status, which no program can set back.
    `is_reliable` is False where the system keeps no such time, or only a coarse one.
    """

    digest: str
    is_reliable: bool


def _files(path: Path) -> list[str]:
    return list(walk(path)) if path.is_dir() else [str(path)]


def stamp_of(path: Path) -> Stamp:
    digest, fine = hashlib.sha256(), False
    for file in _files(path):
        status = os.stat(file)  # noqa: PTH116 (a store may have 100,000 files)
        state = (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        digest.update(ascii(state).encode())
        fine = fine or status.st_ctime_ns % COARSE_CLOCK_NS != 0
    return Stamp(digest.hexdigest(), fine and os.name != "nt")


@dataclass(frozen=True, eq=False)
class FileContainer:
    """An HDF5 file or a zarr folder, as it was when `stamp` was taken."""

    name: str
    path: Path
    stamp: Stamp

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The root group. What was read counts only if the file is still the same afterwards."""
        self.check_unchanged()
        try:
            if self.path.is_dir():
                yield open_zarr(self.path, self.name)
            else:
                with open_hdf5(self.path, self.name) as root:
                    yield root
        except PanelsmithError:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def check_unchanged(self) -> None:
        try:
            now = stamp_of(self.path)
        except OSError as error:
            raise PanelsmithError(
                f"{self.name} is no longer at {self.path}. Put it back, or open it again from "
                "where it is now."
            ) from error
        if now.digest != self.stamp.digest:
            raise PanelsmithError(f"{self.name} has changed since it was opened. Open it again.")

    @cached_property
    def identity(self) -> str:
        """Differs after any change to the file. Without a reliable stamp, that takes every byte."""
        digest = hashlib.sha256(self.stamp.digest.encode())
        if not self.stamp.is_reliable:
            for file in _files(self.path):
                with Path(file).open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class UploadContainer:
    """The bytes of an HDF5 file. They stay packed, and never touch the disk."""

    name: str
    content: bytes

    def opened(self) -> AbstractContextManager[Any]:
        return open_hdf5(self.content, self.name)


@dataclass(frozen=True, eq=False)
class OpenContainer:
    """Arrays that the caller has opened and will close, such as those of a backed AnnData."""

    name: str
    arrays: dict[str, Any]

    def opened(self) -> AbstractContextManager[Any]:
        if any(isinstance(node, h5py.HLObject) and not node for node in self.arrays.values()):
            raise PanelsmithError(
                f"{self.name} is backed by a file that has been closed. Keep it open, or give "
                "its path instead."
            )
        return nullcontext(self.arrays)


Container = FileContainer | UploadContainer | OpenContainer


def open_hdf5(file: File, name: str) -> h5py.File:
    try:
        # HDF5's chunk cache would load a whole chunk for each scattered row.
        return h5py.File(BytesIO(file) if isinstance(file, bytes) else file, "r", rdcc_nbytes=0)
    except BlockingIOError as error:
        cause = "is being written by another program. Close it there, and open it again"
        raise PanelsmithError(f"{name} {cause}.") from error
    except OSError as error:
        cause = f"cannot be opened, or is damaged ({gist(error)}). Copy or save it again"
        if "truncated file" in str(error):
            cause = "is cut short, as after an unfinished download. Download or copy it again"
        raise PanelsmithError(f"{name} {cause}.") from error


def check_self_contained(root: h5py.File, name: str) -> None:
    """Refuse an HDF5 file that draws on other files, or whose compression cannot be undone."""
    links: dict[str, Any] = {}
    root.visititems_links(links.__setitem__)
    _check_types(root, "/")
    for key, link in links.items():
        node = root[key] if isinstance(link, h5py.HardLink) else None
        array: Any = node if isinstance(node, h5py.Dataset) else None
        if isinstance(link, h5py.ExternalLink) or (array and (array.external or array.is_virtual)):
            raise PanelsmithError(
                f"{name} keeps '{key}' in another file, and such links are not followed. Load it "
                "where it was made, and save a copy that holds everything itself."
            )
        if node:
            _check_types(node, key)
        settings = array and array.id.get_create_plist()
        for number in range(settings.get_nfilters() if settings else 0):
            if not h5py.h5z.filter_avail(code := settings.get_filter(number)[0]):
                raise PanelsmithError(
                    f"{name} is compressed with {PLUGINS.get(code, 'an HDF5 plugin')}, which "
                    "cannot be read here. Save it again with compression='gzip'."
                )


def _check_types(node: h5py.HLObject, key: str) -> None:
    """HDF5 crashes on a variable-length type that is neither list nor text, as damage can make."""
    stored = [node.attrs.get_id(attribute) for attribute in node.attrs]
    for one in [*stored, node.id] if isinstance(node, h5py.Dataset) else stored:
        kind = one.get_type()
        if kind.get_class() == h5py.h5t.VLEN and kind.encode()[3] & 0xF:
            raise ValueError(f"'{key}' has an impossible type")


def declared_size(group: Any) -> int:
    """The bytes that all arrays of an HDF5 or zarr group take once loaded, without loading any."""
    if hasattr(group, "dtype"):
        return int(group.size * group.dtype.itemsize)
    if isinstance(group, h5py.Group):
        sizes: list[int] = []
        group.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0) or 0))
        return sum(sizes)
    return sum(declared_size(child) for _, child in group.members())


def open_zarr(path: Any, name: str) -> Any:
    """The root group of a folder, or of a zarr store in memory."""
    import numcodecs.registry
    import zarr

    numcodecs.registry.codec_registry.pop("pickle", None)  # It would run code from the file.
    try:
        return zarr.open_group(path, mode="r")
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise PanelsmithError(
            f"{name} is not a whole zarr store. Give the folder that write_zarr made."
        ) from error


@contextmanager
def reading(name: str, key: str) -> Iterator[None]:
    """Turn any failure to read `key` into advice. Every codec raises errors of its own."""
    try:
        yield
    except (PanelsmithError, MemoryError):
        raise
    except Exception as error:
        raise PanelsmithError(
            f"{name} is damaged at '{key}' ({gist(error)}). Download, copy or save it again."
        ) from error
