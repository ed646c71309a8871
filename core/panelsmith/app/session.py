"""Give each browser tab its workspace, and find it again after a reload."""

from __future__ import annotations

import os
from pathlib import Path
from threading import Lock

import streamlit as st
from cachetools import TTLCache

from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.launch import FILE_VARIABLE
from panelsmith.app.workspace import Workspace
from panelsmith.install import SAMPLES, sample_path
from panelsmith.io.open import open_source
from panelsmith.project_file import find_reference, is_project, read_project
from panelsmith.reference.load import load_reference
from panelsmith.reference.reference import Reference

KEPT_WORKSPACES = 40
KEPT_HOURS = 24
ANSWERED = "earlier work looked for"

# sessionStorage belongs to one tab and outlives a reload. It holds only the workspace's token,
# and keeps the earlier one until the server has answered, in case of a second reload before that.
_TAB_MEMORY = """
export default function ({ data, setTriggerValue }) {
    const earlier = sessionStorage.getItem("panelsmith");
    if (earlier && earlier !== data.token && !data.answered) setTriggerValue("earlier", earlier);
    else sessionStorage.setItem("panelsmith", data.token);
}
"""

_recent: TTLCache[str, Workspace] = TTLCache(KEPT_WORKSPACES, KEPT_HOURS * 3600)
_recent_lock = Lock()


@st.cache_resource(show_spinner="Opening the sample…")
def sample_reference(name: str) -> Reference:
    """A sample, read once for all tabs. A Reference never changes, so sharing it is safe."""
    return load_reference(sample_path(name))


def current_workspace() -> Workspace:
    """This tab's workspace. A new tab starts on the file given at launch, else on a sample."""
    if "workspace" not in st.session_state:
        # An empty chart makes the browser load Plotly while the sample is being read.
        placeholder = st.empty()
        placeholder.plotly_chart(
            {"data": [{}], "layout": {"height": 10}}, config={"staticPlot": True}
        )
        draft = _first_draft(Path(file)) if (file := os.environ.get(FILE_VARIABLE)) else None
        st.session_state["workspace"] = Workspace(
            sample_reference(next(iter(SAMPLES))), draft=draft
        )
        placeholder.empty()
    return st.session_state["workspace"]


def _first_draft(path: Path) -> Draft:
    project = read_project(path) if is_project(path) else None
    file = find_reference(project, path.parent) if project else path
    return Draft(PickedFile(file.name, lambda: open_source(file)), project=project)


def remember_tab() -> None:
    """Keep the workspace on the server for a day, so that a reload of this tab gets it back."""
    work = current_workspace()
    with _recent_lock:
        _recent[work.token] = work
    memory = st.components.v2.component("tab_memory", js=_TAB_MEMORY)
    data = {"token": work.token, "answered": ANSWERED in st.session_state}
    memory(key="tab memory", data=data, on_earlier_change=_recover)


def _recover() -> None:
    if ANSWERED in st.session_state:
        return
    st.session_state[ANSWERED] = True
    work = current_workspace()
    with _recent_lock:
        earlier = _recent.get(str(st.session_state["tab memory"]["earlier"]))
    if earlier:
        # A copy, because a duplicated tab arrives with the token of a tab that is still open.
        recovered = st.session_state["workspace"] = earlier.copy()
        recovered.token = work.token
    else:
        work.messages.append(
            "The server no longer holds this tab's earlier work, so it starts afresh. "
            "If you saved a project file, open it under Save and share."
        )
