"""Start the dashboard's server."""

from __future__ import annotations

import argparse
import os
from importlib import import_module
from pathlib import Path
from threading import Thread

from panelsmith.errors import PanelsmithError
from panelsmith.install import app_folder

FILE_VARIABLE = "PANELSMITH_FILE"
FOLDER_VARIABLE = "PANELSMITH_DATA_FOLDER"
LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="a reference or project to open")
    add("--port", type=int, help="default: 8501, or the next free one")
    add("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    add("--name", action="append", default=[], help="a host name that visitors use; repeatable")
    add("--data-folder", type=Path, help="the only folder from which files open by path")
    add("--no-browser", action="store_true", help="do not open a browser")


def forbid_address_lookup() -> None:
    """Keep Streamlit from asking an outside service for this machine's public address.

    It does so whenever another web site tries to connect, and no setting turns that off.
    """
    from streamlit import net_util

    net_util.get_external_ip = lambda: None  # type: ignore[assignment]


def run(args: argparse.Namespace) -> None:
    """Serve until interrupted."""
    for path, variable in ((args.file, FILE_VARIABLE), (args.data_folder, FOLDER_VARIABLE)):
        if path and not path.exists():
            raise PanelsmithError(
                f"There is no file or folder '{path}'. Check the path; --help lists the commands."
            )
        if path:
            os.environ[variable] = str(path.resolve())
    if args.file and args.file.suffix.lower() == ".json":
        from panelsmith.project_file import find_reference, read_project

        find_reference(read_project(args.file), args.file.parent)
    if args.host in ("0.0.0.0", "::") and not args.name:
        raise PanelsmithError("Add --name with the host name that visitors will type.")
    names = [*args.name, args.host]
    options = [
        f"--server.address={args.host}",
        f"--browser.serverAddress={names[0]}",
        *(f"--server.allowedHosts={name}" for name in (*names, "localhost", "127.0.0.1")),
        *([f"--server.port={args.port}"] if args.port else []),
        *(["--server.headless=true"] if args.no_browser else []),
    ]
    from streamlit.web.cli import main as streamlit

    forbid_address_lookup()
    # The libraries load while the browser starts, not after it has asked for the first page.
    Thread(target=import_module, args=["panelsmith.selection.select"], daemon=True).start()
    streamlit(["run", str(app_folder() / "app.py"), *options])
