"""Files, folders, zips and tars, read alike: in memory, within a limit and within a folder."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from panelsmith.errors import PanelsmithError

File = Path | bytes
"""A file on disk, or the content of an upload."""
Members = Mapping[str, Callable[[], File]]
"""The files of a folder or an archive, by their path within it."""


def _open_zstd(stored: IO[bytes]) -> IO[bytes]:
    import pyarrow

    return BufferedReader(pyarrow.CompressedInputStream(stored, "zstd"))


MOST_FILES_LISTED = 5_000
BLOCK_BYTES = 1 << 22
SHARE_TO_EXTRAPOLATE = 0.03
FILLER_RATIO = 200  # Only long runs of one value compress this well.
OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
}
ZIP_MAGIC = b"PK\x03\x04"
ZARR_MARKS = (".zgroup", "zarr.json")


def is_within(path: str | os.PathLike[str], folder: Path | None) -> bool:
    """Whether a path is in a folder once its links are followed. With no folder, it is."""
    return not folder or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def confined(path: str | os.PathLike[str], within: Path | None) -> Path:
    """The path, unless it or a link on its way leads out of the folder `within`."""
    if not is_within(path, within):
        raise PanelsmithError(
            f"{Path(path).name[:100]} is outside the data folder, or a link that leads out of it. "
            "Only files within that folder can be opened."
        )
    return Path(path)


def as_stream(file: File) -> IO[bytes]:
    """The file, open for reading."""
    return BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def size_of(file: File) -> int:
    """The file's size in bytes, as it is stored."""
    return len(file) if isinstance(file, bytes) else file.stat().st_size


def first_bytes(file: File) -> bytes:
    """The start of the file as it is stored, which tells its format."""
    with as_stream(file) as stream:
        return stream.read(8)


def is_compressed(file: File) -> bool:
    """Whether the file is one stream of gzip, bzip2, xz or zstd."""
    return first_bytes(file).startswith(tuple(OPENERS))


@contextmanager
def unpacked(file: File) -> Iterator[IO[bytes]]:
    """The file's content as a stream, through gzip, bzip2, xz or zstd if it is compressed."""
    with as_stream(file) as stored, _decompressed(stored) as stream:
        yield stream


def _decompressed(stored: IO[bytes]) -> IO[bytes]:
    start = stored.read(6)
    stored.seek(0)
    streams = (read(stored) for magic, read in OPENERS.items() if start.startswith(magic))
    return next(streams, stored)


@dataclass
class SizeLimit:
    """The most bytes that may be loaded at once, and what to advise past that."""

    size: int
    remedy: str

    def check(self, size: int, name: str) -> None:
        if size > self.size:
            amount = f"{self.size / 1e9:g} GB" if self.size >= 1e9 else f"{self.size / 1e6:g} MB"
            raise PanelsmithError(
                f"{name} holds more than {amount} when unpacked, which is the limit for a file "
                f"that must be loaded whole. {self.remedy}"
            )

    def check_file(self, file: File, name: str) -> None:
        """Refuse a file whose content is too large, without holding that content in memory.

        The content is counted, since gzip records its size only modulo 4 GB and bzip2 not at all.
        The count ends early when the part read so far shows that the whole is far too large.
        """
        self.check(packed := size_of(file), name)
        size = 0
        try:
            with as_stream(file) as stored, _decompressed(stored) as stream:
                while stream is not stored and (block := stream.read(BLOCK_BYTES)):
                    size += len(block)
                    self.check(size, name)
                    if size > self.size * SHARE_TO_EXTRAPOLATE:
                        # Parts of real data compress unevenly, though not by a factor of three.
                        ratio = size / stored.tell()
                        self.check(int(packed * ratio / (1 if ratio > FILLER_RATIO else 3)), name)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise PanelsmithError(
                f"{name} is cut short or damaged: it cannot be unpacked. Copy or download it again."
            ) from error

    def read(self, file: File, name: str) -> bytes:
        """The whole content of a file that may be compressed."""
        self.check_file(file, name)
        with unpacked(file) as stream:
            return stream.read()


def walk(folder: Path, within: Path | None = None) -> Iterator[str]:
    """Every file under a folder. Links are followed, though not in a circle or out of `within`."""
    seen = set()
    for top, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(confined(top, within))) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        for path in (f"{top}/{name}" for name in sorted(files) if not is_clutter(name)):
            yield str(confined(path, within)) if within and Path(path).is_symlink() else path


def in_folder(folder: Path, within: Path | None, depth: int = 7) -> Members:
    """The files of a folder and of those in it, to the depth of `cellranger multi`'s output.

    Of a zarr store, only the files that show where it has a table of cells.
    """

    def listing(one: Path) -> Iterator[Path]:
        if not is_zarr_store(one):
            return one.glob("*")
        tables = [table for table in (one, *one.glob("table*/*")) if (table / "obs").exists()]
        for table in tables if within else ():
            list(walk(table, within))
        return (mark for table in tables for mark in table.glob("obs/[.z]*"))

    members: dict[str, Callable[[], File]] = {}
    paths = [folder]
    for level in range(depth):
        inside = [path for path in paths if path.is_dir() and is_within(path, within)]
        paths = [path for one in inside for path in listing(one) if not is_clutter(path.name)]
        if level and len(paths) + len(members) > MOST_FILES_LISTED:
            break
        for path in paths:
            if not is_within(path, within) or path.is_file():
                members[path.relative_to(folder).as_posix()] = partial(confined, path, within)
    return members


def is_zarr_store(path: Path) -> bool:
    """Whether this is the folder of a zarr group."""
    return any(os.path.lexists(path / mark) for mark in ZARR_MARKS)


@contextmanager
def in_zip(file: File, name: str, limit: SizeLimit) -> Iterator[Members]:
    """The files of a zip. Only those that are read count towards the limit: not a run's images."""
    with as_stream(file) as stream, ZipFile(stream) as archive:
        sizes: dict[str, int] = {}

        def read(member: ZipInfo) -> bytes:
            if member.flag_bits & 1:
                raise PanelsmithError(f"{name} is protected by a password. Unpack it first.")
            sizes[member.filename] = member.file_size
            limit.check(sum(sizes.values()), name)
            return archive.read(member)

        files = {one.filename: one for one in archive.infolist() if not one.is_dir()}
        yield {path: partial(read, one) for path, one in files.items() if not is_clutter(path)}


def in_tar(file: File, name: str, limit: SizeLimit) -> Members:
    """The plain files of a tar, which may be compressed. Its links are not followed."""
    with tarfile.open(fileobj=BytesIO(limit.read(file, name)), mode="r:") as archive:
        files = [member for member in archive if member.isfile() and not is_clutter(member.name)]
        limit.check(sum(member.size for member in files), name)
        streams = {member.name: archive.extractfile(member) for member in files}
        return {path: partial(bytes, stream.read()) for path, stream in streams.items() if stream}


def is_clutter(path: str) -> bool:
    """Whether the operating system or a pipeline's bookkeeping put this file there."""
    starts = ("._", "~$", ".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints")
    is_aside = re.search(r"__MACOSX|(^|/)(SC|SPATIAL)_\w+_CS(/|$)", path)
    return bool(is_aside) or path.rpartition("/")[2].startswith(starts)
