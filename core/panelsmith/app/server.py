"""What the server was started with: the owner's key, a data folder and a file to open."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

FILE_VARIABLE = "PANELSMITH_FILE"
FOLDER_VARIABLE = "PANELSMITH_DATA_FOLDER"
KEY = os.environ.get("PANELSMITH_KEY") or secrets.token_urlsafe(24)
_tickets: list[str] = []


def new_ticket() -> str:
    """A key that works once, for a browser's command line, which other users can read."""
    _tickets.append(ticket := secrets.token_urlsafe(24))
    return ticket


def opens(key: str) -> bool:
    """Whether this is the owner's key, or a ticket, which it uses up."""
    for known in (KEY, *_tickets):
        if secrets.compare_digest(ascii(key), ascii(known)):
            _tickets[:] = [ticket for ticket in _tickets if ticket != known]
            return True
    return False


def data_folder() -> Path | None:
    """The only folder from which files open by path, if the operator has named one."""
    folder = os.environ.get(FOLDER_VARIABLE)
    return Path(folder).expanduser().resolve() if folder else None


def file_at_launch() -> Path | None:
    file = os.environ.get(FILE_VARIABLE)
    return Path(file) if file else None
