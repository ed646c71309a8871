"""Which files on the server a visitor may open by path."""

from __future__ import annotations

import os
from pathlib import Path

import streamlit as st

from panelsmith.app.launch import FOLDER_VARIABLE, LOOPBACK
from panelsmith.errors import PanelsmithError


def data_folder() -> Path | None:
    """The folder that the operator has opened to visitors, if any."""
    folder = os.environ.get(FOLDER_VARIABLE)
    return Path(folder).expanduser().resolve() if folder else None


def is_private() -> bool:
    """Whether only this machine can reach the server, directly and not through a proxy."""
    hosts = st.get_option("server.allowedHosts")
    forwarded = {"x-forwarded-for", "x-real-ip", "forwarded"} & {
        *map(str.lower, st.context.headers)
    }
    local = bool(hosts) and {st.get_option("server.address"), *hosts} <= LOOPBACK
    return local and not forwarded


def paths_allowed() -> bool:
    return data_folder() is not None or is_private()


def allowed_path(text: str) -> Path:
    """The path that a visitor typed, if they may open it."""
    typed, folder = text.strip().strip("\"'"), data_folder()
    if not typed or "\0" in typed:
        raise PanelsmithError("Type the path of a file or folder.")
    if folder is None:
        if not is_private():
            raise PanelsmithError(
                "Opening a file by path is off, because other machines can reach this server. "
                "Upload the file, or ask the operator to name a data folder."
            )
        return Path(os.path.expanduser(typed))  # noqa: PTH111 - Path's raises on an unknown ~user.
    path = (folder / typed).resolve()
    # A store or a 10x folder is opened with everything in it, so its links are checked too.
    inside = path.is_relative_to(folder) and all(
        entry.resolve().is_relative_to(folder) for entry in path.rglob("*") if entry.is_symlink()
    )
    if not inside:
        raise PanelsmithError("Only files in the server's data folder can be opened by path.")
    return path
