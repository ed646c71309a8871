"""Pick a single-cell file by upload or by path."""

from __future__ import annotations

from collections.abc import Callable

import streamlit as st

from panelsmith.app.access import pick_path, why_no_paths
from panelsmith.app.background import in_background
from panelsmith.app.draft import PickedFile
from panelsmith.app.server import data_folder
from panelsmith.app.widgets import action, plain, statement, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.io.dataset import Dataset
from panelsmith.io.open import open_upload

FORMATS = (
    ".h5ad, Seurat or SingleCellExperiment .rds, 10x .h5 or zip, .loom, .h5mu, CSV, TSV or FCS."
)


def upload_box(work: Workspace, key: str, label: str, take: Callable[[PickedFile], object]) -> None:
    def receive(name: str, content: bytes) -> None:
        take(PickedFile(name, lambda: open_upload(name, content)))

    upload_once(work, label, receive, key=f"{key} upload", help=FORMATS)


def path_box(work: Workspace, key: str, take: Callable[[PickedFile], object]) -> None:
    if reason := why_no_paths():
        st.caption(plain(reason))
        return

    def receive() -> None:
        if text := st.session_state[f"{key} path"]:
            take(pick_path(text))
            st.session_state[f"{key} path"] = ""

    st.text_input(
        "Or give its path",
        key=f"{key} path",
        placeholder="within the server's data folder" if data_folder() else "~/data/cells.h5ad",
        help="Best for large files, which are then read in pieces, and for zarr and 10x folders. "
        "Part of a very large file is kept on disk for next time: see Project.",
        on_change=action(work, receive),
    )


def pick_run(work: Workspace) -> Dataset | None:
    """The boxes that open a run, and the project's run once it is open."""
    left, right = st.columns(2)
    with left:
        upload_box(work, "run", "Your run", work.open_run)
    with right:
        path_box(work, "run", work.open_run)
    if name := work.study.run_file:
        again = f"This project's run is {name}. Give it again above, and its settings apply."
        close = action(work, work.open_run, None)
        statement(f"File: {name}" if work.run else again, "Close the run", close)
    return open_run(work)


def open_run(work: Workspace) -> Dataset | None:
    """The project's run. While it is being opened, the page shows progress."""
    if run := work.run:
        return run.source or in_background(work, "Opening the run", run, lambda _: run.open())
    return None
