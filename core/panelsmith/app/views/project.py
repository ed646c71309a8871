"""Save the work as a project file, and open one."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.session import sample_reference
from panelsmith.app.widgets import action, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.project_file import LARGEST_MB, parse_project, project_json, sample_of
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
    def start(name: str, content: bytes) -> None:
        project, source = parse_project(content, name), work.reference.source
        saved, file = project.made_from, sample_of(project)
        if saved and file and (source.name, len(source.obs)) != (saved.name, saved.cells):
            sample = sample_reference(file.stem).source
            source = sample if len(sample.obs) == saved.cells else source
        work.draft = Draft(PickedFile(source.name, source), project=project)

    upload_once(
        work,
        "Open a project",
        start,
        key="project",
        max_upload_size=LARGEST_MB,
        help="Load its reference first, unless that is one of the samples.",
    )
    if panel and work.scratch.get("project") == work.study:
        st.success("The project is open" + (", with the saved genes." if panel.saved else "."))
        if work.previous:
            undo = action(work, work.swap, *work.previous)
            st.button("Back to the work before it", type="tertiary", on_click=undo)
