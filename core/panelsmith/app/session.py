"""Give each browser tab its workspace, and find it again after a reload or a restart."""

from __future__ import annotations

from pathlib import Path
from threading import Lock
from weakref import WeakValueDictionary

import streamlit as st
from cachetools import TTLCache

from panelsmith.app import access
from panelsmith.app.autosave import EarlierWork, earlier_work
from panelsmith.app.draft import SHIPPED, Draft, PickedFile, Project
from panelsmith.app.history import is_large
from panelsmith.app.internals import KEEP_TYPED_TEXT, is_connected, session_id, uninterrupted
from panelsmith.app.shared import FIRST_SAMPLE, sample_reference
from panelsmith.app.widgets import action
from panelsmith.app.workspace import Workspace
from panelsmith.project_file import find_references, is_project, read_project
from panelsmith.study import Study

KEPT_WORKSPACES = 40
KEPT_HOURS = 24
LARGE_COUNTS_AS = 10  # A workspace with a large reference takes the room of so many.
DECLINED = "earlier work declined"
LAUNCHED = "file at launch opened"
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
    getsizeof=lambda work: LARGE_COUNTS_AS if is_large(work.reference.reading) else 1,
)
_lock = Lock()


def current_workspace() -> Workspace:
    """This tab's workspace. A new tab starts on the file given at launch, else on a sample."""
    if "workspace" not in st.session_state:
        st.session_state["workspace"] = Workspace(sample_reference(FIRST_SAMPLE))
    work = st.session_state["workspace"]
    if LAUNCHED not in st.session_state and (file := access.launch_file()) and work.is_untouched:
        st.session_state[LAUNCHED], work.draft = True, _draft_at_launch(file)
    return work


def _draft_at_launch(file: Path) -> Draft:
    if not is_project(file):
        return Draft(PickedFile.at(file), at_launch=True)
    study = read_project(file)
    files = [PickedFile.at(path, anywhere=True) for path in find_references(study, file.parent)]
    run = SHIPPED.get(study.run_file) or file.parent / Path(study.run_file).name
    has_run = study.run_file and run.exists()
    project = Project(study, run=PickedFile.at(run, anywhere=True) if has_run else None)
    return Draft(PickedFile.joined(files), project=project, at_launch=True)


def remember_tab() -> None:
    """Take the key from the address, and let the browser remember it and this tab's workspace."""
    if "key" in st.query_params:
        access.present_key(st.query_params.pop("key"))
    work = current_workspace()
    work.session = session_id()
    st.components.v2.component("tab_memory", js=KEEP_TYPED_TEXT + _TAB_MEMORY)(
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
    if access.is_owner() and not untouched and not (work.draft or work.awaited):
        run = work.run.path if work.run else None
        work.autosave.write(work.token, work.reference, work.study, work.panel, run)
        st.session_state[DECLINED] = True


def _recover() -> None:
    if GREETED in st.session_state:
        return
    st.session_state[GREETED] = True
    hello = st.session_state["tab memory"]["hello"]
    access.present_key(hello.get("key"))
    work, tab = current_workspace(), str(hello.get("tab") or "")
    if not tab or tab == work.token or _adopt(tab):
        return
    if own := [earlier for earlier in owners_work() if earlier.tab == tab]:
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
        st.session_state["workspace"].cancel_jobs()
        work = earlier.copy() if is_connected(earlier.session) else earlier
        st.session_state["workspace"], work.session = work, session_id()
        st.session_state[LAUNCHED] = True
    return True


def owners_work() -> list[EarlierWork]:
    """The work on disk, for the owner alone."""
    return earlier_work() if access.is_owner() else []


def resume(work: Workspace, earlier: EarlierWork) -> None:
    """Continue in this tab. A closed tab that is still in memory comes back with its history."""
    held, study = _alive.get(earlier.tab), earlier.study
    same = held and held.study.recorded(held.reference, held.panel) == study
    if not (same and work.is_untouched and _adopt(earlier.tab)):
        _open_at(work, study, earlier)


def open_project(work: Workspace, study: Study) -> None:
    """Open a project file. If the owner has used its files by path before, they are found."""
    known = [old for old in owners_work() if old.study.made_from == study.made_from]
    known = [old for old in known if any(old.paths)]
    if known:
        _open_at(work, study, max(known, key=lambda own: own.study.run_file == study.run_file))
    else:
        work.open_project(study)


def _open_at(work: Workspace, study: Study, earlier: EarlierWork) -> None:
    run = earlier.run if earlier.study.run_file == study.run_file else None
    run, *paths = (
        path if path == access.launch_file() or not access.why_no_paths() else None
        for path in (run, *earlier.paths)
    )
    work.open_project(study, paths, run)
