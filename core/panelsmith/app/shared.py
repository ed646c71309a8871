"""One copy in memory of each file that is opened by path, however many tabs use it.

Datasets and References never change, so sharing them is safe. Each is freed with its last tab.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from panelsmith.install import SAMPLES, sample_path
from panelsmith.io.dataset import Dataset
from panelsmith.io.open import open_source
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import can_reuse, load_reference
from panelsmith.reference.reference import Reference, ReferenceSettings
from panelsmith.reference.subset import whole_files

FIRST_SAMPLE = next(iter(SAMPLES))

_sources: WeakValueDictionary[tuple[Path, Path | None], Dataset] = WeakValueDictionary()
_versions: WeakKeyDictionary[Dataset, object] = WeakKeyDictionary()
_references: WeakSet[Reference] = WeakSet()
_turns: WeakValueDictionary[Hashable, Lock] = WeakValueDictionary()
_lock = Lock()


@contextmanager
def _in_turn(key: Hashable, progress: Progress = silent) -> Iterator[None]:
    """Tabs that ask for one thing at once wait for the first, and can be cancelled meanwhile."""
    with _lock:
        turn = _turns.setdefault(key, Lock())
    while not turn.acquire(timeout=0.2):
        progress(0, "Another tab is reading this file")
    try:
        yield
    finally:
        turn.release()


@cache
def sample_reference(name: str) -> Reference:
    source = open_path(sample_path(name))
    return read_once(source, ReferenceSettings(), lambda _: load_reference(source))


def open_path(path: Path, within: Path | None = None) -> Dataset:
    """As `open_source`. A file that has changed on disk is opened anew."""
    with _in_turn(key := (path.absolute(), within)):
        source = _sources.get(key)
        if source is None or _versions[source] != _version(source):
            source = _sources[key] = open_source(path, within=within)
            _versions[source] = _version(source)
        return source


def _version(source: Dataset) -> object:
    """The size and time of each file that was read."""
    paths = [*filter(None, [source.path]), *source.files]
    with suppress(OSError):
        states = [file.stat() for path in paths for file in (path, *sorted(path.rglob("*")))]
        return [(state.st_size, state.st_mtime_ns) for state in states]
    return object()


def read_once(
    source: Dataset,
    settings: ReferenceSettings,
    read: Callable[[Reference | None], Reference],
    progress: Progress = silent,
) -> Reference:
    """Call `read`, with another tab's reference if its reading of the file can be reused."""
    with _in_turn(frozenset(whole_files(source)), progress):
        with _lock:
            usable = [other for other in _references if can_reuse(other, source, settings)]
        reference = read(next(iter(usable), None))
        for other in usable:
            if (other.reading, other.settings) == (reference.reading, reference.settings):
                return other  # It has its statistics cached.
        with _lock:
            _references.add(reference)
        return reference
