"""Show a job's progress, and hand its result to the page."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import streamlit as st

from panelsmith.app.jobs import Job
from panelsmith.app.widgets import action, errors_shown, plain
from panelsmith.app.workspace import CHOOSING, Workspace
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.progress import Progress
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import matched, resolve

Result = TypeVar("Result")

PATIENCE = 1.0
JOB_ENDED = "job ended"


def in_background(
    work: Workspace,
    name: str,
    key: object,
    compute: Callable[[Progress], Result],
    *,
    button: str | None = None,
) -> Result | None:
    """The result of `compute`, or None while the page shows progress, a button or an error.

    `name` is what the user reads beside the progress bar, and is unique to the job. `key` holds
    every setting that the result depends on, besides the reference; it is compared with ==, and a
    job for another key is cancelled. With `button`, the work starts only on a click. `compute` runs
    on another thread, so it must use neither Streamlit nor `work`.
    """
    job = _running(work, name, key)
    if job is None or job.cancelled:
        label = button if job is None else f"Cancelled: {name.lower()}. Start again"
        slot = st.empty()
        if label and not slot.button(label, key=f"start {name}", type="primary"):
            return None
        slot.empty()
        work.acted |= bool(label)
        job = _start(work, name, key, compute)
    if job.cancelled or not job.future.done():
        _watch(name, job)
        return None
    with errors_shown():
        return job.future.result()
    return None


def _running(work: Workspace, name: str, key: object) -> Job[Any] | None:
    job = work.jobs.get(name)
    if job and job.key != (work.reference.token, key):
        work.jobs.pop(name, job).cancel()
        return None
    return job


def _start(work: Workspace, name: str, key: object, compute: Callable[[Progress], Any]) -> Job[Any]:
    job = work.jobs[name] = Job((work.reference.token, key), compute)
    for _ in range(round(PATIENCE / 0.05)):
        if wait([job.future], timeout=0.05).done:
            break
        st.session_state.get(JOB_ENDED)  # Reading the state lets newer input end this run.
    return job


@st.fragment(run_every=0.25)
def _watch(name: str, job: Job[Any]) -> None:
    if job.future.done() or job.cancelled:
        st.session_state[JOB_ENDED] = True
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(min(max(job.done, 0.0), 1.0), plain(f"{name}… {job.message}"))
        st.button("Cancel", key=f"cancel {name}", on_click=job.cancel)


def _choosing(work: Workspace) -> tuple[object, Callable[[Progress], Panel]]:
    reference, study = work.reference, work.study
    return (study.design, study.genes), lambda progress: study.panel(reference, progress)


def panel_soon(work: Workspace) -> Panel | None:
    """The panel if it comes at once. This draws nothing."""
    key, compute = _choosing(work)
    if _running(work, CHOOSING, key) is None:
        _start(work, CHOOSING, key, compute)
    return work.panel


def panel_if_ready(work: Workspace) -> Panel | None:
    """The panel for the current settings; otherwise the page shows progress or what is wrong."""
    panel = in_background(work, CHOOSING, *_choosing(work))
    if (job := work.jobs.get(CHOOSING)) and job.failed and not job.cancelled:
        with st.container(horizontal=True, vertical_alignment="center"):
            _ways_out(work)
            st.page_link("pages/design.py", label="Change m, c or the method")
            st.page_link("pages/cells_of_interest.py", label="Change the cells of interest")
            st.page_link("pages/experiment.py", label="Change the experiment")
    return panel


def _ways_out(work: Workspace) -> None:
    """One click past the conflicts that a change of reference or of limits often brings."""
    design = work.design

    def offer(label: str, what: str, **changes: Any) -> None:
        st.button(
            plain(label), on_click=action(work, work.change, what, replace(design, **changes))
        )

    match = matched(design.require, work.reference.genes)
    absent = [entry for entry in match.not_found if entry not in match.absent]
    if absent and not design.keep_absent:
        names, rest = name_some(absent, 5), [gene for gene in design.require if gene not in absent]
        offer(f"Stop requiring {names}", f"No longer required: {names}.", require=rest)
        offer(f"Keep a place for {names}", f"A place is kept for {names}.", keep_absent=True)
        return
    with suppress(PanelsmithError):
        size = resolve(work.reference, design).nearest_size
        if size not in (0, design.m):
            offer(f"Use {counted(size, 'gene')}", f"Now m = {size}.", m=size)


def current_panel(work: Workspace) -> Panel:
    """The panel for the current settings. Without one, the page ends here."""
    panel = panel_if_ready(work)
    if panel is None:
        st.stop()
    return panel
