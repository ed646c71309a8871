"""Every reach past Streamlit's public API. Its test says whether a new version still fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import streamlit as st
from streamlit import net_util, runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 3.6rem 2rem 9rem; }
[data-testid="stSidebarHeader"] { height: 3.4rem; margin: 0; }
[data-testid="stSidebarNavLink"] { margin: 0; }
[data-testid="stSidebarUserContent"] { padding-bottom: 0; }
[data-testid="stElementContainer"]:has([data-testid="stMarkdown"] style) { display: none; }
h1 { font-size: 1.75rem !important; padding-bottom: 0.7rem !important; }
h5 { font-size: 1.15rem !important; padding-bottom: 0.7rem !important; }
h3 { font-size: 1.25rem !important; padding-bottom: 0.6rem !important; }
/* Tables have a download of their own, which keeps names from running as spreadsheet formulas. */
button[aria-label="Download as CSV"] { display: none; }
/* Messages float: they stay in view, and move nothing under the pointer. */
div:has(> .st-key-page_messages) { position: fixed; right: 1.5rem; bottom: 1rem; z-index: 100;
    width: min(36rem, 90vw); }
.st-key-page_messages > div { backdrop-filter: blur(60px); border-radius: 0.5rem;
    box-shadow: 0 2px 12px #0004; }
/* The headline keeps its height, so that an edit moves no row under the pointer. */
.st-key-design_headline { min-height: 5.6rem; gap: 0.5rem; }
.st-key-design_headline button { min-height: 0; }
.st-key-design_pane { max-height: max(29rem, 100vh - 8rem); overflow-y: auto; }
</style>"""

# Two ways in which the browser loses typed text:
# - A link does not send the old page's widgets. So after typing, it waits for the server.
# - A table's cell editor starts a timer at each key, and loses the cell if Enter comes first. So it
#   is shown only the keys that close it.
KEEP_TYPED_TEXT = """
const LINKS = '[data-testid="stSidebarNavLink"], [data-testid="stPageLink-NavLink"]';
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
const IDLE = '[data-test-script-state="notRunning"]';
let typed = false, left = 0;
async function follow(event) {
    const link = event.target.closest(LINKS);
    if (!link || !event.isTrusted || !(typed || Date.now() - left < 2000)) return;
    event.preventDefault();
    event.stopPropagation();
    document.activeElement.blur();
    await pause(300);
    for (let waits = 0; waits < 200 && !document.querySelector(IDLE); waits++) await pause(50);
    [typed, left] = [false, 0];
    link.click();
}
function shield(event) {
    const closes = ["Enter", "Tab", "Escape"].includes(event.key);
    if (!closes && event.target.matches(".gdg-input")) event.stopPropagation();
}
if (!window.keepsTypedText) {
    window.keepsTypedText = true;
    addEventListener("keydown", shield, true);
    addEventListener("input", () => (typed = true), true);
    addEventListener("focusout", () => typed && ([typed, left] = [false, Date.now()]), true);
    addEventListener("click", follow, true);
}
"""


def forbid_address_lookup() -> None:
    """Keep Streamlit from asking an outside service for this machine's public address.

    It does so whenever another web site tries to connect, and no setting turns that off.
    """
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]


def serve(script: Path, options: Sequence[str], listening: Callable[[], None]) -> None:
    """Run a server until interrupted. `listening` takes the place of Streamlit's greeting."""
    from streamlit.components.v2.component_manager import BidiComponentManager
    from streamlit.web import bootstrap, cli

    forbid_address_lookup()
    # This would read the metadata of every installed package, in search of components we never use.
    BidiComponentManager.discover_and_register_components = lambda *_, **__: None  # type: ignore
    bootstrap._print_url = lambda is_running_hello: listening()
    cli.main(["run", str(script), "--server.headless=true", *options])


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Streamlit ends a callback when newer input arrives, and that change is then lost."""
    state = vars(context.session_state) if (context := get_script_run_ctx()) else {}
    check, state["_yield_callback"] = state.get("_yield_callback"), lambda: None
    try:
        yield
    finally:
        state["_yield_callback"] = check


def session_id() -> str:
    """Of the browser connection that this run serves."""
    context = get_script_run_ctx()
    return context.session_id if context else ""


def is_connected(session: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(session)


def forget_old_callbacks() -> None:
    """Streamlit keeps the callback of every widget that it ever drew, and all that it refers to."""
    if context := get_script_run_ctx():
        known = context.session_state._state._new_widget_state.widget_metadata
        for name in known.keys() - context.shared.widget_ids_this_run.snapshot():
            known[name] = replace(known[name], callback=None, callback_args=None)


def take_upload(key: str) -> tuple[str, bytes] | None:
    """An uploader's file. Streamlit forgets it, where it would keep it until the tab is closed."""
    # An edit just after an upload sends the uploader's old state, which then reads as DeletedFile.
    if not isinstance(file := st.session_state.get(key), UploadedFile):
        return None
    if context := get_script_run_ctx():
        context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
    return file.name, file.getvalue()
