"""Did the experiment work? A run's cells, its probes, and version 2 of its panel."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.draft import PickedFile
from panelsmith.app.views.evidence import NAMING, RUN_PANEL, RUN_SOURCE, genes_box, run_key, tabs
from panelsmith.app.views.file_picker import pick_source
from panelsmith.app.views.tissue import map_tab, open_cell
from panelsmith.app.widgets import (
    action,
    chart,
    csv_button,
    described,
    lead,
    notes,
    number_box,
    percent_column,
    plain,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evidence import probes as verdicts
from panelsmith.evidence.next_panel import design_next
from panelsmith.evidence.run import OUTCOMES, Annotation
from panelsmith.files.write import to_csv
from panelsmith.install import sample_path
from panelsmith.io.dataset import Dataset
from panelsmith.io.open import open_source
from panelsmith.reference.labels import label_columns
from panelsmith.report import run_figures as figures
from panelsmith.report.run_section import PROBES, SHARES

MARKERS = {"auto": "Automatic", "panel": "The current panel", "shared": "Every gene of the run"}
SIMULATED = "This run is simulated from the blood sample. It is not a real experiment."
RUN_FILE = "run file"
ROWS_SHOWN, MOST_LABELS = 2_000, 100
CELL_HEADINGS = {
    "cell": "Cell",
    "verdict": "Call",
    "tentative": "Tentative",
    "reason": "Why not firm",
    "best_type": "Best guess",
    "probability": "Its chance",
    "runner_up": "Runner-up",
    "markers_detected": "Genes detected",
}
PROBE_HEADINGS = {
    "gene": "Gene",
    "verdict": "Verdict",
    "reason": "Why",
    "where_expected": "Counts where expected",
    "elsewhere": "Counts elsewhere",
    "efficiency": "Brightness",
}
WORST_FIRST = (verdicts.FAILED, verdicts.UNSPECIFIC, verdicts.WEAK, verdicts.CANNOT_TELL)
NUMBER = st.column_config.NumberColumn(format="%.2f")


def _named_under(work: Workspace) -> tuple[Any, ...]:
    """The run, the settings and the panel of the latest naming."""
    return cast(Any, work.jobs[NAMING].key)[1]


def finished_run(work: Workspace) -> Annotation | None:
    """The open run, if its cells have been named under the present settings."""
    job, source = work.jobs.get(NAMING), work.scratch.get(RUN_SOURCE)
    if job and job.succeeded and _named_under(work)[:2] == run_key(work, source):
        return job.future.result()
    return None


def pick_run(work: Workspace) -> Dataset | None:
    """The open run. Another reference closes it, so the tab remembers it for `offers`."""
    source = work.scratch[RUN_SOURCE] = pick_source(work, "run", "Your run")
    if source is not None:
        st.session_state[RUN_FILE] = work.scratch[RUN_FILE]
    return source


def offers(work: Workspace) -> None:
    """The run that was open before, and the simulated one if the reference is its sample."""
    if (last := st.session_state.get(RUN_FILE)) and RUN_FILE not in work.scratch:
        st.button(
            plain(f"Open {last.name} again"),
            type="primary",
            help="Its cells are then named by the reference that is loaded now.",
            on_click=work.scratch.update,
            args=({RUN_FILE: last},),
        )
    if work.reference.source.name == sample_path("pbmc3k").name:
        file = sample_path("simulated_run")
        picked = {RUN_FILE: PickedFile(file.name, partial(open_source, file))}
        st.button(
            "Try a simulated run", help=SIMULATED, on_click=work.scratch.update, args=(picked,)
        )


def say_if_simulated(work: Workspace) -> None:
    if work.scratch[RUN_SOURCE].name == sample_path("simulated_run").name:
        st.info(SIMULATED, icon=":material/science:")


def controls(work: Workspace) -> None:
    """Which genes count, and whether the run is learned from."""
    with st.expander("Options"):
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        markers = described(work, "inspector.second_file.markers")
        left.selectbox("Genes to use", list(MARKERS), format_func=MARKERS.__getitem__, **markers)
        with middle:
            genes_box(
                work,
                "Leave out",
                "inspector.second_file.left_out",
                placeholder="Genes that you do not trust",
                help="They count as not measured, and version 2 replaces them.",
            )
        right.checkbox(
            "Learn each probe from the run",
            **described(work, "inspector.second_file.fit_efficiency"),
        )


def result(work: Workspace, run: Annotation) -> None:
    """The answer, the downloads, and one tab of detail."""
    lead(f"{run.headline} {run.probe_sentence}" if run.fits else run.headline)
    if run.warnings:
        st.warning("\n\n".join(map(plain, run.warnings)))
    views = {"Tissue": map_tab} if run.sections else {}
    if run.fits:
        views |= {"Types": _types, "Probes": _probes, "Version 2": _version_2}
    views |= {"Cells": _cells}
    with tabs(list(views), "run tabs") as tab:
        list(views.values())[tab](work, run)
    _downloads(run)
    notes([" ".join(run.notes)])


def _downloads(run: Annotation) -> None:
    def as_h5ad() -> bytes:
        with TemporaryDirectory() as folder:
            run.to_anndata().write_h5ad(file := Path(folder) / "calls.h5ad", compression="lzf")
            return file.read_bytes()

    button = partial(st.download_button, on_click="ignore", icon=":material/download:")
    with st.container(horizontal=True):
        label = f"Table of all {counted(len(run.table), 'cell')}"
        about = "cell_type is the firm call, or 'undecided'. best_type is the best guess."
        csv_button(run.table.reset_index(), "calls", label, type="primary", help=plain(about))
        button("As .h5ad", as_h5ad, "calls.h5ad", help="Counts, positions and calls, for scanpy.")
        button(
            "For Xenium Explorer",
            lambda: to_csv(run.groups),
            "cell_groups.csv",
            "text/csv",
            help=plain("The firm calls as cell_id,group, the layout that it is said to import."),
        )


def _types(work: Workspace, run: Annotation) -> None:
    left, right = st.columns(2)
    with left:
        chart(figures.shares_figure(run.shares), "types found", SHARES)
    with right:
        chart(
            figures.outcomes_figure(run.shares),
            "calls by type",
            "Cells by their best guess. Tentative: it shows few of the type's markers, or other "
            "types are possible. Undecided: too close to call. Neither: like no type, or like two.",
        )
    headings = ["Type", *map(str.capitalize, OUTCOMES), "Share", "In the reference"]
    table(
        run.shares.reset_index().set_axis(headings, axis="columns"),
        "cells by type",
        "The same in numbers. Dissociation loses some types, so shares often differ.",
        column_config={name: percent_column(name) for name in headings[-2:]},
        height=330,
    )
    obs = run.query.source.obs
    if work.scratch.get("run labels", (None,))[0] is not obs:
        names = [name for name in label_columns(obs) if obs[name].dtype.kind not in "fiu"]
        work.scratch["run labels"] = obs, [n for n in names if obs[n].nunique() <= MOST_LABELS]
    if columns := work.scratch["run labels"][1]:
        about = "A column of the run's file."
        column = st.selectbox("Our calls against the file's own labels", columns, help=about)
        table(
            run.against(column).reset_index(allow_duplicates=True),
            "our calls against the labels",
            "Cells by the file's label (rows) and by our call (columns), tentative ones included.",
            height=400,
        )


def _probes(work: Workspace, run: Annotation) -> None:
    order = run.probes["verdict"].map({name: k for k, name in enumerate(WORST_FIRST)})
    probes = run.probes.loc[order.sort_values(kind="stable").index]

    def pick() -> None:
        for point in st.session_state["probes"]["selection"]["points"][:1]:
            st.session_state["probe"] = point.get("customdata", [probes.index[0]])[0]

    left, right = st.columns(2)
    with left:
        figure = figures.probes_figure(probes, run.controls)
        chart(figure, "probes", f"{PROBES} Click one.", on_select=pick, selection_mode="points")
    with right:
        gene = st.selectbox(
            "One probe",
            probes.index,
            format_func=lambda name: f"{name}: {probes['verdict'][name]}",
            key="probe",
            help="The doubtful ones come first.",
        )
        levels = run.by_type(gene).sort_values("expected", ascending=False)[["run", "expected"]]
        levels.columns = ["This run", "Expected of a usual probe"]
        axis = {"title": {"text": "Counts in a cell"}, "hoverformat": ".2f"}
        told = f"{gene} ({probes['verdict'][gene]}): {probes['reason'][gene]}."
        chart(figures.paired_bars(levels, axis), "one probe", told)
    table(
        probes.reset_index()[list(PROBE_HEADINGS)].rename(columns=PROBE_HEADINGS),
        "probe verdicts",
        "Brightness is a probe's counts against what the reference predicts; a usual probe has 1.",
        column_config=dict.fromkeys(list(PROBE_HEADINGS.values())[3:], NUMBER),
        height=330,
    )


def _version_2(work: Workspace, run: Annotation) -> None:
    design, add, top = work.design, work.study.inspector.second_file.add, st.container()
    number_box(
        work,
        "Genes to add, besides the replacements",
        "inspector.second_file.add",
        placeholder="two for each confused pair",
        width=320,
    )
    with top:
        compute = partial(design_next, run, design, add=add)
        new = in_background(
            work, "Designing version 2", (run, design, add), lambda p: compute(progress=p)
        )
        if new is None:
            return
        lead(new.headline)

        def use() -> None:
            panel = _named_under(work)[2]
            work.scratch[RUN_PANEL] = run.query.source, panel
            work.change("Version 2 is now your panel.", new.panel.design)

        st.button(
            "This is your panel now" if new.panel.design == design else "Make version 2 my panel",
            type="primary",
            disabled=new.panel.design == design,
            on_click=action(work, use),
            help="Every page then works with it. You can undo this.",
        )
    left, right = st.columns(2)
    with left:
        table(
            new.changes.set_axis(["Gene", "In version 2", "Its probe", "Tells apart"], axis=1),
            "version 2",
            "Probes that failed or were unspecific go. The others stay.",
            height=400,
        )
    with right:
        if not len(new.pairs):
            notes(["The run confused no pair of types, so new genes serve all pairs alike."])
            return
        headings = ["Type", "Confused with", "Cells", "Share", "Before", "After"]
        table(
            new.pairs.set_axis(headings, axis="columns"),
            "confused pairs",
            "Cells that were too close to call between two types, which new genes serve first. "
            "Before and after: how many of their cells the reference expects to be mixed up, on "
            "this run's working genes and on version 2.",
            column_config={name: percent_column(name) for name in headings[3:]},
        )


def _cells(work: Workspace, run: Annotation) -> None:
    cells, kept = run.table, np.ones(len(run.table), dtype=bool)
    left, right = st.columns(2)
    everything: dict[str, Any] = {"placeholder": "All", "help": "Narrows the list."}
    everything["persist_state"] = "session"
    if chosen := left.multiselect("Outcome", OUTCOMES, key="outcomes shown", **everything):
        kept &= np.isin(run.outcomes, [OUTCOMES.index(name) for name in chosen])
    if chosen := right.multiselect("Best guess", run.reference.types, key="guesses", **everything):
        kept &= cells["best_type"].isin(chosen).to_numpy()
    rows = np.flatnonzero(kept)[:ROWS_SHOWN]
    part = f"The first {len(rows):,} of " if kept.sum() > len(rows) else ""
    notes([f"{part}{counted(int(kept.sum()), 'cell')}. Click a row to open it in the inspector."])
    event = st.dataframe(
        cells.iloc[rows].reset_index()[list(CELL_HEADINGS)].rename(columns=CELL_HEADINGS),
        hide_index=True,
        on_select="rerun",
        selection_mode="single-cell",
        column_config={"Its chance": percent_column("Its chance")},
    )
    for row, _ in event["selection"]["cells"]:
        open_cell(work, run, int(rows[row]))
