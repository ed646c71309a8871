"""Unpack compressed files in memory, and never beyond a limit."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from panelsmith.errors import PanelsmithError

File = Path | bytes
"""A file on disk, or the content of an upload."""

BLOCK = 1 << 22
SHARE_JUDGED = 0.03
MONOTONOUS = 200  # Only long runs of one value compress this well.
OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
ZIP = b"PK"


def confined(path: str | os.PathLike[str], within: Path | None) -> Path:
    """The path, unless it or a link on its way leads out of the folder `within`."""
    if within and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(within)):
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


def check_size(size: int, limit: int, name: str, remedy: str) -> None:
    """Refuse `size` bytes of content if that is past `limit`."""
    if size > limit:
        amount = f"{limit / 1e9:g} GB" if limit >= 1e9 else f"{limit / 1e6:g} MB"
        raise PanelsmithError(
            f"{name} holds more than {amount} when unpacked, which is the limit for a file that "
            f"must be loaded whole. {remedy}"
        )


def first_bytes(file: File, count: int) -> bytes:
    """The start of the file, as it is stored."""
    with as_stream(file) as stream:
        return stream.read(count)


def is_compressed(file: File) -> bool:
    """Whether the file is one stream of gzip, bzip2 or xz."""
    return first_bytes(file, 6).startswith(tuple(OPENERS))


@contextmanager
def unpacked(file: File) -> Iterator[IO[bytes]]:
    """The file's content as a stream, through gzip, bzip2 or xz if it is compressed."""
    with as_stream(file) as stored, _decompressed(stored) as stream:
        yield stream


def _decompressed(stored: IO[bytes]) -> IO[bytes]:
    start = stored.read(6)
    stored.seek(0)
    return next(
        (read(stored) for magic, read in OPENERS.items() if start.startswith(magic)), stored
    )


def check_unpacked_size(file: File, limit: int, name: str, remedy: str) -> None:
    """Refuse a file whose content is past `limit`, without holding that content in memory.

    The content is counted, since gzip records its size only modulo 4 GB and bzip2 not at all. The
    count ends early when the part read so far shows that the whole is far too large.
    """
    packed = size_of(file)
    check_size(packed, limit, name, remedy)
    if not is_compressed(file):
        return
    size = 0
    try:
        with as_stream(file) as stored, _decompressed(stored) as stream:
            while block := stream.read(BLOCK):
                size += len(block)
                ratio = size / stored.tell()
                # Parts of real data compress unevenly, though not by a factor of three.
                expected = packed * ratio / (1 if ratio > MONOTONOUS else 3)
                sure = size > limit * SHARE_JUDGED
                check_size(max(size, int(expected)) if sure else size, limit, name, remedy)
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise PanelsmithError(
            f"{name} is cut short or damaged: it cannot be unpacked. Copy or download it again."
        ) from error


def unpack(file: File, limit: int, name: str, remedy: str) -> bytes:
    """The whole content of a file that may be compressed."""
    check_unpacked_size(file, limit, name, remedy)
    with unpacked(file) as stream:
        return stream.read()


def zip_members(archive: ZipFile, limit: int, name: str, remedy: str) -> list[ZipInfo]:
    """The files of a zip, without those that macOS adds. ZipFile reads no more than is declared."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not is_clutter(member.filename)
    ]
    check_size(sum(member.file_size for member in members), limit, name, remedy)
    return members


def is_clutter(path: str) -> bool:
    """Whether the operating system, not the user, put this file there."""
    last = PurePosixPath(path).name
    return "__MACOSX" in path or last.startswith("._") or last in (".DS_Store", "Thumbs.db")
