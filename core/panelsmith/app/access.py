"""Who is the owner, and which files on the server a visitor may open."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from panelsmith.app.draft import PickedFile
from panelsmith.app.server import KEY, data_folder, file_at_launch, opens
from panelsmith.errors import PanelsmithError

LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
HOLDS = "key held"


def present_key(key: object) -> None:
    """Make this tab the owner's, if the key is right."""
    if isinstance(key, str) and opens(key):
        st.session_state[HOLDS] = KEY


def is_owner() -> bool:
    """Whether this tab has shown the key that the terminal gave to whoever started the server."""
    return HOLDS in st.session_state


def is_shared() -> bool:
    """Whether the operator has set the server up for other machines."""
    hosts = st.get_option("server.allowedHosts")
    return not hosts or not {st.get_option("server.address"), *hosts} <= LOOPBACK


def launch_file() -> Path | None:
    """The file given at launch: for the owner, and for the visitors of a shared server."""
    return file_at_launch() if is_owner() or is_shared() else None


def why_no_paths() -> str | None:
    """Why this visitor may not open files by path; None if they may."""
    proxied = {"x-forwarded-for", "x-real-ip", "forwarded"} & {*map(str.lower, st.context.headers)}
    if not data_folder() and (is_shared() or proxied):
        return (
            "Opening a file by path is off, because other machines can reach this server. "
            "Upload the file, or ask the operator to name a data folder."
        )
    if not is_owner() and not is_shared():
        return (
            "To open a file by path, use the address with the key, which is in the terminal where "
            "Panelsmith was started. Uploads need no key."
        )
    return None


def pick_path(text: str) -> PickedFile:
    """The file at a typed path. It opens only within any data folder."""
    typed, folder = text.strip().strip("\"'"), data_folder()
    if refusal := why_no_paths():
        raise PanelsmithError(refusal)
    if not typed or "\0" in typed:
        raise PanelsmithError("Type the path of a file or folder.")
    return PickedFile.at(folder / typed if folder else Path(typed).expanduser())
