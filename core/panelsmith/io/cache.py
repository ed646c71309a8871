"""Keep what was read from a large file, so that opening it again takes seconds."""

from __future__ import annotations

import os
import shutil
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.io.container import Container, FileContainer

MIN_CACHED_VALUES = 50_000_000
LARGEST_TOTAL = 3 * 2**30
SWITCH = "PANELSMITH_CACHE"
ENTRIES = "panelsmith-entries"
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
    entries = folder.glob(f"{ENTRIES}/*/*") if (folder := cache_folder()) else ()
    with suppress(OSError):  # Another process may remove one meanwhile.
        return sum(entry.stat().st_size for entry in entries)
    return 0


def clear_cache() -> None:
    """Remove every entry, and nothing else that is in the folder."""
    try:
        if (folder := cache_folder()) and (folder / ENTRIES).exists():
            shutil.rmtree(folder / ENTRIES)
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
    if folder is None or not isinstance(container, FileContainer) or values < MIN_CACHED_VALUES:
        return compute()
    container.check_unchanged()
    import joblib

    key = joblib.hash([RECIPE, version("panelsmith"), container.identity, *question])
    with suppress(Exception):  # A damaged entry fails to load in any number of ways.
        arrays, checksum = _store(folder).load_item([key], verbose=0)
        if checksum == _checksum(key, arrays):
            return arrays
    arrays = compute()
    with suppress(OSError), warnings.catch_warnings(action="ignore"):
        _store(folder).dump_item([key], (arrays, _checksum(key, arrays)), verbose=0)
        _store(folder).enforce_store_limits(LARGEST_TOTAL)
    return arrays


def pack(matrix: sparse.csr_matrix) -> Arrays:
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return parts | {"shape": np.array(matrix.shape)}


def unpack(arrays: Arrays) -> sparse.csr_matrix:
    parts = (arrays["data"], arrays["indices"], arrays["indptr"])
    return sparse.csr_matrix(parts, shape=tuple(arrays["shape"]))


def _store(folder: Path) -> Any:
    """joblib's store. It holds pickles, so it is used only if no other account can write to it."""
    import joblib

    (entries := folder / ENTRIES).mkdir(mode=0o700, parents=True, exist_ok=True)
    status = entries.lstat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise PermissionError(f"{entries} is open to other users")
    return joblib.Memory(entries, verbose=0).store_backend


def _checksum(key: str, arrays: Arrays) -> list[object]:
    sums = [(name, one.shape, zlib.crc32(one.ravel().data)) for name, one in arrays.items()]
    return [key, *sums]
