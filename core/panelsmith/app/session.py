"""Give each browser tab its workspace, and find it again after a reload or a restart."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import zip_longest
from pathlib import Path
from threading import Lock
from weakref import WeakValueDictionary

import platformdirs
import streamlit as st
from cachetools import TTLCache

from panelsmith.app import access
from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.internals import is_connected, session_id, uninterrupted
from panelsmith.app.widgets import action
from panelsmith.app.workspace import FIRST_SAMPLE, Workspace, is_large
from panelsmith.errors import PanelsmithError
from panelsmith.files.write import save
from panelsmith.install import SAMPLES, sample_path
from panelsmith.io.dataset import Dataset
from panelsmith.io.open import open_source
from panelsmith.project_file import (
    find_references,
    is_project,
    parse_project,
    project_json,
    read_project,
)
from panelsmith.reference.join import join, parts_of
from panelsmith.reference.load import as_source, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.study import Study

KEPT_WORKSPACES = 40
KEPT_HOURS = 24
LARGE_COUNTS_AS = 10
DECLINED = "earlier work declined"
SWITCH = "PANELSMITH_WORK"
MOST_KEPT = 20
ENDING = ".work.json"
GREETED = "browser heard"

# sessionStorage belongs to one tab and outlives a reload. It keeps the earlier workspace's token
# until the server has answered, in case of a second reload before that. The key goes into
# localStorage, because a cookie would also be sent to servers on this machine's other ports.
_TAB_MEMORY = """
export default function ({ data, setTriggerValue }) {
    if (data.key) localStorage.setItem("panelsmith key", data.key);
    const tab = sessionStorage.getItem("panelsmith"), key = localStorage.getItem("panelsmith key");
    const used = sessionStorage.getItem("panelsmith used") === "true";
    const news = (tab && tab !== data.token) || (key && !data.key);
    if (news && !data.greeted) return void setTriggerValue("hello", { tab, key, used });
    sessionStorage.setItem("panelsmith", data.token);
    sessionStorage.setItem("panelsmith used", data.used);
}
"""

# An open tab's session holds its workspace, so only closed tabs compete for room.
_alive: WeakValueDictionary[str, Workspace] = WeakValueDictionary()
_recent: TTLCache[str, Workspace] = TTLCache(
    KEPT_WORKSPACES,
    KEPT_HOURS * 3600,
    getsizeof=lambda work: LARGE_COUNTS_AS if is_large(work.reference) else 1,
)
_samples: dict[str, Reference] = {}
_lock, _sample_lock = Lock(), Lock()
_writer = ThreadPoolExecutor(1)  # One thread keeps the order, and finishes before Python exits.


@dataclass(frozen=True)
class EarlierWork:
    """The like `files` of a `tab`'s work. `sources` are its reference's paths; None if uploaded."""

    files: list[Path]
    tab: str
    when: datetime
    study: Study
    sources: Sequence[str | None]

    @property
    def title(self) -> str:
        assert self.study.made_from
        return f"{self.study.made_from.name}, {self.study.design.m} genes, {self.when:%d %b %H:%M}"

    def forget(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)


def sample_reference(name: str) -> Reference:
    """A sample, read once for all tabs. A Reference never changes, so sharing it is safe."""
    with _sample_lock:
        if name not in _samples:
            _samples[name] = load_reference(sample_path(name))
    return _samples[name]


def current_workspace() -> Workspace:
    """This tab's workspace. A new tab starts on the file given at launch, else on a sample."""
    if "workspace" not in st.session_state:
        st.session_state["workspace"] = Workspace(sample_reference(FIRST_SAMPLE))
    work = st.session_state["workspace"]
    if work.first_state is None and (file := access.launch_file()) and work.is_untouched:
        work.first_state = work.reference.token, work.study
        project = read_project(file) if is_project(file) else None
        files = find_references(project, file.parent) if project else [file]
        work.draft = Draft(PickedFile(files[0].name, lambda: as_source(files)), project=project)
    return work


def remember_tab() -> None:
    """Take the key from the address, and let the browser remember it and this tab's workspace."""
    if "key" in st.query_params:
        access.present_key(st.query_params.pop("key"))
    work = current_workspace()
    work.session = session_id()
    st.components.v2.component("tab_memory", js=_TAB_MEMORY)(
        key="tab memory",
        data={
            "token": work.token,
            "used": work.acted or not work.is_untouched,
            "key": st.session_state.get(access.HOLDS),
            "greeted": GREETED in st.session_state,
        },
        on_hello_change=uninterrupted()(_recover),
    )


def keep(work: Workspace) -> None:
    """Hold the work in memory for a day, and write the owner's choices to their disk."""
    untouched = work.is_untouched
    with _lock:
        _alive[work.token] = work
        if work.acted or not untouched:
            _recent[work.token] = work
    state, writing = work.scratch.get("written", (None, None))
    if writing and writing.done() and (error := writing.exception()):
        work.messages.append(f"Your choices are not kept for next time ({error}). Save a project.")
        work.scratch["written"] = state, None
    now = work.reference.token, work.study, work.panel
    if access.is_owner() and now != state and not work.draft and (state or not untouched):
        work.scratch["written"], st.session_state[DECLINED] = (now, _write(work)), True


def _recover() -> None:
    if GREETED in st.session_state:
        return
    st.session_state[GREETED] = True
    hello = st.session_state["tab memory"]["hello"]
    access.present_key(hello.get("key"))
    work, tab = current_workspace(), str(hello.get("tab") or "")
    if not tab or tab == work.token or _adopt(tab):
        return
    if own := [earlier for earlier in offers() if earlier.tab == tab]:
        action(work, resume, work, own[0])()
    elif hello.get("used"):
        work.messages.append(
            "The server no longer holds this tab's earlier work, so it starts afresh. To get it "
            "back, open the address that the terminal shows, or a project file that you saved."
        )


def _adopt(tab: str) -> bool:
    """Take over a workspace with its running jobs, or a copy if its own tab is still open."""
    with _lock:
        if (earlier := _alive.get(tab)) is None or earlier is st.session_state["workspace"]:
            return False
        for job in st.session_state["workspace"].jobs.values():
            job.cancel()
        work = earlier.copy() if is_connected(earlier.session) else earlier
        st.session_state["workspace"], work.session = work, session_id()
    return True


def work_folder() -> Path | None:
    """The folder that PANELSMITH_WORK names, else the user's own; None if it says "off"."""
    setting = os.environ.get(SWITCH, "").strip()
    if setting.casefold() == "off":
        return None
    own = platformdirs.user_data_path("panelsmith", appauthor=False) / "work"
    return Path(setting).expanduser() if setting else own


def _write(work: Workspace) -> Future[None]:
    """Write in the background. Another reference, label column or project starts another file."""
    tab, reference, study, panel = work.token, work.reference, work.study, work.panel
    paths = [part.path and str(part.path.absolute()) for part in parts_of(reference.source)]
    reading = paths, reference.source.name, reference.reading.label, work.swaps

    def write() -> None:
        if folder := work_folder():
            content = json.loads(project_json(study.recorded(reference, panel)))
            content["sources"] = paths
            name = hashlib.sha256(ascii(reading).encode()).hexdigest()[:12]
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            save(file := folder / f"{tab}.{name}{ENDING}", json.dumps(content))
            file.chmod(0o600)
            for old in _files()[MOST_KEPT:]:
                old.unlink(missing_ok=True)

    return _writer.submit(write)


def offers() -> list[EarlierWork]:
    """The owner's work on disk, latest first, without files that are damaged."""
    found: list[EarlierWork] = []
    for file in _writer.submit(_files).result() if access.is_owner() else []:
        with suppress(OSError, PanelsmithError):
            content, when = file.read_bytes(), datetime.fromtimestamp(file.stat().st_mtime)
            study, tab = parse_project(content, file.name), file.name.partition(".")[0]
            if same := next((later for later in found if later.study == study), None):
                same.files.append(file)
            else:
                sources = json.loads(content).get("sources", ())
                found.append(EarlierWork([file], tab, when, study, sources))
    return found


def _files() -> list[Path]:
    with suppress(OSError):
        if folder := work_folder():
            return sorted(folder.glob(f"*{ENDING}"), key=lambda file: -file.stat().st_mtime_ns)
    return []


def resume(work: Workspace, earlier: EarlierWork) -> None:
    """Continue in this tab. A closed tab that is still in memory comes back whole."""
    held, study = _alive.get(earlier.tab), earlier.study
    same = held and held.design == study.design and is_for(study, held.reference)
    if not (same and work.is_untouched and _adopt(earlier.tab)):
        open_project(work, study, earlier.sources)


def is_for(study: Study | None, reference: Reference) -> bool:
    """Whether a saved study names this file."""
    saved, source = study and study.made_from, reference.source
    same = saved and (saved.name, saved.cells) == (source.name, len(source.obs))
    return bool(
        study and same and (study.reference.clustering or study.reference.label in source.obs)
    )


def open_project(work: Workspace, project: Study, paths: Sequence[str | None] = ()) -> None:
    """On the loaded reference, its own `paths` or samples; else it waits for its reference."""
    saved, source = project.made_from, work.reference.source
    assert saved
    names = saved.files or (saved.name,)
    openers = [_opener(name, path) for name, path in zip_longest(names, paths[: len(names)])]
    found = [opener for opener in openers if opener]
    # A renamed copy has as many cells; reading it as the project's reference settles the rest.
    if is_for(project, work.reference) or (not paths and len(source.obs) == saved.cells):
        work.draft = Draft(PickedFile(source.name, source), project=project, earlier=work.reference)
    elif len(found) == len(names):
        picked = PickedFile(saved.name, lambda: join([opener() for opener in found]))
        work.draft = Draft(picked, project=project)
    else:
        work.awaited = project


def _opener(name: str, path: str | None) -> Callable[[], Dataset] | None:
    sample = name.removesuffix(".h5ad")
    if sample in SAMPLES and path in (None, str(sample_path(sample))):
        return lambda: sample_reference(sample).source
    if not path or not Path(path).exists():
        return None
    return (
        partial(open_source, path) if Path(path) == access.launch_file() else access.opener(path)[1]
    )
