"""Pick a single-cell file by upload or by path."""

from __future__ import annotations

from collections.abc import Callable

import streamlit as st

from panelsmith.app.access import data_folder, opener, why_no_paths
from panelsmith.app.background import in_background
from panelsmith.app.draft import PickedFile
from panelsmith.app.widgets import action, plain, upload_once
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
            take(PickedFile(*opener(text)))
            st.session_state[f"{key} path"] = ""

    st.text_input(
        "Or give its path",
        key=f"{key} path",
        placeholder="within the server's data folder" if data_folder() else "~/data/cells.h5ad",
        help="Best for large files, which are then read in pieces, and for zarr and 10x folders. "
        "Part of a very large file is kept on disk for next time: see Save and share.",
        on_change=action(work, receive),
    )


def pick_source(work: Workspace, key: str, label: str) -> Dataset | None:
    """A second file beside the reference. It is None until one is picked and open."""

    def keep(picked: PickedFile) -> None:
        work.scratch[f"{key} file"] = picked

    left, right = st.columns(2)
    with left:
        upload_box(work, key, label, keep)
    with right:
        path_box(work, key, keep)
    picked: PickedFile | None = work.scratch.get(f"{key} file")
    if picked is None:
        return None
    st.caption(f"File: {plain(picked.name)}")
    return picked.source or in_background(work, "Opening the file", picked, lambda _: picked.open())
