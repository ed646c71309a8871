"""Save the work as a project file, open one, and see what is kept on this computer."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from panelsmith.app.access import is_owner
from panelsmith.app.earlier import work_folder
from panelsmith.app.session import offers, open_project, resume
from panelsmith.app.widgets import action, plain, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.io.cache import cache_folder, cache_size, clear_cache
from panelsmith.project_file import LARGEST_MB, parse_project, project_json
from panelsmith.selection.panel import Panel


def save_button(work: Workspace, panel: Panel | None) -> None:
    reference, choices = work.reference, work.study
    st.download_button(
        "Save project",
        lambda: project_json(choices.recorded(reference, panel)),
        f"{Path(reference.source.name).stem}.panelsmith.json",
        "application/json",
        type="primary",
        icon=":material/save:",
        help="Settings, gene lists, merges, named panels, edits and seeds. It holds no cells.",
    )


def open_box(work: Workspace, panel: Panel | None) -> None:
    upload_once(
        work,
        "Open a project",
        lambda name, content: open_project(work, parse_project(content, name)),
        key="project",
        max_upload_size=LARGEST_MB,
        help="If its reference is not loaded and is no sample, you are asked for it.",
    )
    if panel and work.scratch.get("project") == work.study:
        st.success("The project is open" + (", with the saved genes." if panel.saved else "."))
        if work.previous:
            undo = action(work, work.swap, *work.previous)
            st.button("Back to the work before it", type="tertiary", on_click=undo)


def kept_here(work: Workspace) -> None:
    """The owner's earlier work and the cache: where they are, and how to be rid of them."""
    if not is_owner():
        st.caption(
            "Your choices last for a day, and only in this tab. Save a project file to keep them."
        )
        return
    if folder := work_folder():
        st.caption(plain(f"Your choices, without any cells, are kept as you go in {folder}."))
    for earlier in offers():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(earlier.title), width=380)
            again = action(work, resume, work, earlier)
            st.button("Open", key=f"open {earlier.file.name}", on_click=again)
            st.button(
                "Forget",
                key=f"forget {earlier.file.name}",
                type="tertiary",
                on_click=earlier.file.unlink,
                kwargs={"missing_ok": True},
            )
    if folder := cache_folder():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(
                plain(
                    "So that a very large file opens quickly the next time, its summaries and a "
                    f"sample of its cells are copied to {folder}, which only you can read. It "
                    f"holds {(size := cache_size()) / 1e6:,.0f} MB."
                )
            )
            st.button("Clear the cache", disabled=not size, on_click=action(work, clear_cache))
