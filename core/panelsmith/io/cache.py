"""Keep what was read from a large file, so that opening it again takes seconds."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.io.container import Container, FileContainer

FEWEST_VALUES = 50_000_000
LARGEST_TOTAL = 3 * 2**30
SWITCH = "PANELSMITH_CACHE"
PREFIX = "panelsmith-"
RECIPE = 2
"""Raise this when what is kept for a question changes. Another version also starts afresh."""

Arrays = Mapping[str, np.ndarray]


def cache_folder() -> Path | None:
    """The folder that PANELSMITH_CACHE names, else the user's own; None if it says "off"."""
    setting = os.environ.get(SWITCH, "").strip()
    if setting.casefold() in ("off", "0", "no", "false", "none"):
        return None
    if setting.casefold() in ("", "on", "1", "yes", "true"):
        return platformdirs.user_cache_path("panelsmith", appauthor=False)
    return Path(setting).expanduser()


def cache_size() -> int:
    """The bytes that the cache takes on disk."""
    return sum(status.st_size for status, _ in _entries())


def clear_cache() -> None:
    """Remove every entry, and nothing else that is in the folder."""
    try:
        _trim(-1)
    except OSError as error:
        raise PanelsmithError(
            f"The cache could not be cleared ({error.strerror}). Remove {error.filename} yourself."
        ) from error


def remembered(
    container: Container, values: int, question: Sequence[object], compute: Callable[[], Arrays]
) -> Arrays:
    """What `compute` gives, from the cache if this very file was asked the `question` before.

    Only matrices of many `values`, opened by path, are cached. A cache that fails costs only time.
    """
    folder = cache_folder()
    if folder is None or not isinstance(container, FileContainer) or values < FEWEST_VALUES:
        return compute()
    container.check_unchanged()
    entry = (
        folder
        / f"{PREFIX}{_digest([RECIPE, version('panelsmith'), container.identity, *question])}.npz"
    )
    # A damaged entry fails its checksum, or the parsing of a header in any number of ways.
    with suppress(Exception):
        return _load(entry)
    arrays = compute()
    with suppress(OSError):
        _save(entry, arrays)
    return arrays


def pack(matrix: sparse.csr_matrix) -> Arrays:
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return parts | {"shape": np.array(matrix.shape)}


def unpack(arrays: Arrays) -> sparse.csr_matrix:
    parts = (arrays["data"], arrays["indices"], arrays["indptr"])
    return sparse.csr_matrix(parts, shape=tuple(arrays["shape"]))


def _digest(parts: Sequence[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = (part.dtype.str, hashlib.sha256(part.tobytes()).digest())
        digest.update(ascii(part).encode() + b"\0")
    return digest.hexdigest()


def _load(entry: Path) -> Arrays:
    if os.name == "posix" and entry.stat().st_uid != os.getuid():
        raise PermissionError(f"{entry} belongs to another user")
    with entry.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        # An entry that lost a member, or was put in another's place, is no answer.
        name, *keys = archive["contents"].tolist()
        if name != entry.name:
            raise ValueError(f"{entry} was saved as {name}")
        arrays = {key: archive[key] for key in keys}
    with suppress(OSError):
        os.utime(entry)
    return arrays


def _save(entry: Path, arrays: Arrays) -> None:
    size = sum(array.nbytes for array in arrays.values())
    if size > LARGEST_TOTAL:
        return
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _trim(LARGEST_TOTAL - size)
    handle, partial = tempfile.mkstemp(".partial.npz", PREFIX, entry.parent)
    try:
        with os.fdopen(handle, "wb") as stream:
            contents = np.array([entry.name, *arrays])
            np.savez(stream, contents=contents, **arrays)  # type: ignore[arg-type]
        Path(partial).replace(entry)
    finally:
        Path(partial).unlink(missing_ok=True)


def _entries() -> list[tuple[os.stat_result, Path]]:
    folder, entries = cache_folder(), []
    for entry in folder.glob(f"{PREFIX}*.npz") if folder else ():
        with suppress(OSError):  # Another process may have removed it meanwhile.
            entries.append((entry.stat(), entry))
    return entries


def _trim(room: int) -> None:
    """Remove the entries that were used longest ago, until the rest fit in `room` bytes."""
    for status, entry in sorted(_entries(), key=lambda pair: -pair[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            entry.unlink(missing_ok=True)
