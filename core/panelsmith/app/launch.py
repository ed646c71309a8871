"""Start the dashboard's server."""

from __future__ import annotations

import argparse
import gc
import os
import sys
import webbrowser
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Thread

from panelsmith.app.server import FILE_VARIABLE, FOLDER_VARIABLE, KEY, new_ticket
from panelsmith.errors import PanelsmithError
from panelsmith.install import app_folder


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="a reference or project to open")
    add("--port", type=int, help="default: 8501, or the next free one")
    add("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    add("--name", action="append", default=[], help="a host name that visitors use; repeatable")
    add("--data-folder", type=Path, help="the only folder from which files open by path")
    add("--no-browser", action="store_true", help="do not open a browser")


@cache
def announce() -> str:
    """Print the owner's address, once, and return it without the key."""
    from streamlit import get_option

    host, base = get_option("browser.serverAddress"), get_option("server.baseUrlPath").strip("/")
    scheme = "https" if get_option("server.sslCertFile") else "http"
    address = (
        f"{scheme}://{f'[{host}]' if ':' in host else host}:{get_option('server.port')}/{base}"
    )
    print(f"\n  Panelsmith is at {address}?key={KEY}")
    print("  The key opens your files and your earlier work: keep it to yourself.\n", flush=True)
    return address


def _warm_up() -> None:
    """Load the libraries and the first sample while the browser starts."""
    try:
        from panelsmith.app.shared import FIRST_SAMPLE, sample_reference

        _ = sample_reference(FIRST_SAMPLE).lineages
        import_module("panelsmith.app.views.reference")
    finally:
        gc.freeze()
        gc.enable()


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
        from panelsmith.project_file import find_references, read_project

        find_references(read_project(args.file), args.file.parent)
    if args.host in ("0.0.0.0", "::") and not args.name:
        raise PanelsmithError("Add --name with the host name that visitors will type.")
    names = [*args.name, args.host]
    options = [
        f"--server.address={args.host}",
        f"--browser.serverAddress={names[0]}",
        *(f"--server.allowedHosts={name}" for name in (*names, "localhost", "127.0.0.1")),
        *([f"--server.port={args.port}"] if args.port else []),
    ]

    def listening() -> None:
        address = announce()
        Thread(target=_warm_up, daemon=True).start()
        # Without a screen, Python would start a text browser in the terminal.
        screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {
            *os.environ
        }
        if screen and not args.no_browser:
            link = f"{address}?key={new_ticket()}"
            Thread(target=webbrowser.open, args=[link], daemon=True).start()

    gc.disable()  # Imports make no garbage, and looking for it slows them.
    from panelsmith.app.internals import serve

    serve(app_folder() / "app.py", options, listening)
