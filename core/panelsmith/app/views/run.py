"""Did the experiment work? A run's cells, its probes, and version 2 of its panel."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import numpy as np
import streamlit as st

from panelsmith.app import widgets
from panelsmith.app.background import in_background
from panelsmith.app.draft import PickedFile
from panelsmith.app.views.file_picker import pick_run
from panelsmith.app.views.run_map import CALLS, map_tab, open_cell
from panelsmith.app.views.run_state import RunView, current_run, genes_box, tabs
from panelsmith.app.widgets import (
    action,
    chart,
    described,
    download,
    lead,
    notes,
    percent_column,
    plain,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evidence import probes as verdicts
from panelsmith.evidence.next_panel import design_next
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.run_calls import OUTCOMES
from panelsmith.files.write import to_csv
from panelsmith.install import sample_path
from panelsmith.io.dataset import Dataset
from panelsmith.reference.labels import label_columns
from panelsmith.report import run_figures as figures
from panelsmith.report.run_section import PROBES, SHARES

CHOICES = "inspector.second_file"
MARKERS = {"run": "Every gene of the run", "panel": "Only the current panel"}
SIMULATED = "This run is simulated from the blood sample. It is not a real experiment."
ROWS_SHOWN, MOST_LABELS = 2_000, 100
CELL_HEADINGS = {
    "cell": "Cell",
    "group": "Call",
    "reason": "Why no firm type",
    "best_type": "Best guess",
    "probability": "Its chance",
    "runner_up": "Runner-up",
    "markers_detected": "Genes detected",
}
PROBE_HEADINGS = {
    "trusted": "Use",
    "gene": "Gene",
    "verdict": "Verdict",
    "reason": "Why",
    "where_expected": "Counts where expected",
    "elsewhere": "Counts elsewhere",
    "efficiency": "Brightness",
}
WORST_FIRST = (verdicts.FAILED, verdicts.UNSPECIFIC, verdicts.WEAK, verdicts.CANNOT_TELL)
OVERRULE = (
    "Tick or untick Use to overrule a verdict. An unused probe is left out of the calls and "
    "replaced in version 2. Brightness is its counts over the reference's; the median probe has 1."
)
NUMBER = st.column_config.NumberColumn(format="%.2f")


def run_section(work: Workspace) -> None:
    """The boxes that open a run, and what it shows."""
    intro, simulated = st.container(), sample_path("simulated_run")
    opened = work.run and work.run.source
    with st.expander(plain(f"Run: {opened.name}")) if opened else st.container():
        source = pick_run(work)
    if source and not opened:
        st.rerun()  # To fold the boxes away.
    if source:
        with st.container():
            if source.name == simulated.name:
                st.info(SIMULATED, icon=":material/science:")
            if run := current_run(work, source):
                result(work, run)
        controls(work)
        return
    with intro:
        lead("Open your finished run, to name its cells and to see which probes worked.")
        st.caption(
            "The output of Xenium, MERSCOPE or CosMx as a zip or a folder, or an .h5ad with "
            "counts. It needs no labels: its cells are compared with your reference's types."
        )
    if work.reference.source.name == sample_path("pbmc3k").name:
        start = action(work, work.open_run, PickedFile.at(simulated))
        st.button("Try a simulated run", help=SIMULATED, on_click=start)


def controls(work: Workspace) -> None:
    """Which genes count, and whether the run is learned from."""
    with st.expander("Options"):
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        markers = described(work, f"{CHOICES}.markers")
        left.selectbox("Genes to use", list(MARKERS), format_func=MARKERS.__getitem__, **markers)
        with middle:
            genes_box(
                work,
                "Leave out",
                f"{CHOICES}.left_out",
                placeholder="Genes that you do not trust",
                help="They count as not measured, and version 2 replaces them.",
            )
        right.checkbox(
            "Learn each probe from the run", **described(work, f"{CHOICES}.fit_efficiency")
        )


def result(work: Workspace, run: Annotation) -> None:
    """The answer, the downloads, and one tab of detail."""
    lead(run.headline)
    st.markdown(plain(run.probe_sentence))
    if run.warnings:
        st.warning("\n\n".join(map(plain, run.warnings)))
    views = {"Tissue": map_tab} if run.sections else {}
    views |= {"Types": _types, "Probes": _probes, "Version 2": _version_2, "Cells": _cells}
    with tabs(work, list(views), "run tabs") as tab:
        list(views.values())[tab](work, run)
    _downloads(run, CALLS.get(work.view(RunView).map_colour, "group"))
    notes([" ".join(run.notes)])


def _downloads(run: Annotation, mapped: str) -> None:
    def for_explorer() -> bytes:
        tables = run.explorer_tables(mapped)
        if not several:
            return to_csv(tables.popitem()[1]).encode()
        with ZipFile(content := BytesIO(), "w") as archive:
            for region, cells in tables.items():
                archive.writestr(re.sub(r"[^\w.-]", "_", f"groups_{region}.csv"), to_csv(cells))
        return content.getvalue()

    def as_h5ad() -> bytes:
        with TemporaryDirectory() as folder:
            run.to_anndata().write_h5ad(file := Path(folder) / "calls.h5ad", compression="lzf")
            return file.read_bytes()

    several = len(run.regions) > 1
    with st.container(horizontal=True):
        label = f"Table of all {counted(len(run.table), 'cell')}"
        about = "group is what the map shows. cell_type is the firm type, or 'undecided'."
        widgets.csv_button(
            run.table.reset_index(), "calls", label, type="primary", help=plain(about)
        )
        download("As .h5ad", as_h5ad, "calls.h5ad", help="Counts, positions and calls, for scanpy.")
        download(
            "For Xenium Explorer",
            for_explorer,
            "cell_groups.zip" if several else "cell_groups.csv",
            help=plain("The calls that the map shows, as cell_id,group: one file for each region."),
        )


def _types(work: Workspace, run: Annotation) -> None:
    left, right = st.columns(2)
    with left:
        chart(figures.shares_figure(run.shares), "types found", SHARES)
    with right:
        chart(
            figures.outcomes_figure(run.shares),
            "calls by type",
            "Cells by their best guess. Lineage only: sure of T cell, say, but not of which kind. "
            "Doublet: like two cells in one. No type: like none of the reference's types.",
        )
    headings = ["Type", *map(str.capitalize, OUTCOMES), "Share", "In the reference"]
    table(
        run.shares.reset_index().set_axis(headings, axis="columns"),
        "cells by type",
        "The same in numbers. Dissociation loses some types, so shares often differ.",
        column_config={name: percent_column(name) for name in headings[-2:]},
        height=330,
    )
    if columns := work.cached(_own_labels, run.query.source):
        about = "A column of the run's file."
        column = st.selectbox("Our calls against the file's own labels", columns, help=about)
        table(
            run.against(column).reset_index(allow_duplicates=True),
            "our calls against the labels",
            "Cells by the file's label (rows) and by our call (columns).",
            height=400,
        )


def _own_labels(source: Dataset) -> list[str]:
    names = [name for name in label_columns(source.obs) if source.obs[name].dtype.kind not in "fiu"]
    return [name for name in names if source.obs[name].nunique() <= MOST_LABELS]


def _probes(work: Workspace, run: Annotation) -> None:
    order = run.probes["verdict"].map({name: k for k, name in enumerate(WORST_FIRST)})
    every = run.probes.loc[order.sort_values(kind="stable").index]
    probes = every.drop(run.matched.unknown)

    def overrule(row: int, _: str, use: bool) -> None:
        gene, choices = every.index[row], work.study.inspector.second_file
        out, trusted = {*choices.left_out} - {gene}, {*choices.trusted} - {gene}
        if not use:
            out.add(gene)
        elif every["verdict"].iat[row] in verdicts.FAULTY:
            trusted.add(gene)
        choices = replace(choices, left_out=sorted(out), trusted=sorted(trusted))
        work.set(CHOICES, choices)

    def pick() -> None:
        for point in st.session_state["probes"]["selection"]["points"][:1]:
            st.session_state["probe"] = point.get("customdata", [probes.index[0]])[0]

    left, right = st.columns(2)
    with left:
        figure = figures.probes_figure(probes, run.learning.controls)
        chart(figure, "probes", f"{PROBES} Click one.", on_select=pick, selection_mode="points")
    with right:
        gene = st.selectbox(
            "One probe",
            probes.index,
            format_func=lambda name: f"{name}: {probes['verdict'][name]}",
            key="probe",
            help="The doubtful ones come first.",
        )
        told = f"{gene} ({probes['verdict'][gene]}): {probes['reason'][gene]}."
        chart(figures.one_probe_figure(run.by_type(gene)), "one probe", told)
    headings = list(PROBE_HEADINGS.values())
    widgets.editor(
        work,
        every.reset_index()[list(PROBE_HEADINGS)].set_axis(headings, axis="columns"),
        f"probe verdicts {id(run)}",
        overrule,
        disabled=headings[1:],
        column_config=dict.fromkeys(headings[4:], NUMBER),
        height=330,
    )
    with st.container(horizontal=True, wrap=False):
        notes([OVERRULE])
        widgets.csv_button(every.reset_index(), "probe verdicts", "CSV", type="tertiary")


def _version_2(work: Workspace, run: Annotation) -> None:
    design, add, top = work.design, work.study.inspector.second_file.add, st.container()
    widgets.number_box(
        work,
        "Genes to add, besides the replacements",
        f"{CHOICES}.add",
        placeholder="two for each confused pair",
        width=320,
    )
    with top:
        key, compute = (run, design, add), partial(design_next, run, design, add=add)
        new = in_background(work, "Designing version 2", key, lambda p: compute(progress=p))
        if new is None:
            return
        lead(new.headline)
        st.button(
            "This is your panel now" if new.panel.design == design else "Make version 2 my panel",
            type="primary",
            disabled=new.panel.design == design,
            on_click=action(work, work.change, "Version 2 is now your panel.", new.panel.design),
            help="Every page then works with it. You can undo this.",
        )
    left, right = st.columns(2)
    with left:
        table(
            new.changes.set_axis(["Gene", "In version 2", "Its probe", "Tells apart"], axis=1),
            "version 2",
            "Probes that are unticked under Probes are dropped, unless you require their gene.",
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
            "New genes serve these pairs first. Cells: too close to call in this run. Before and "
            "after: the share mixed up in the reference, with today's genes and with version 2.",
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
        key=f"run cells {work.view(RunView).picks}",
        on_select="rerun",
        selection_mode="single-cell",
        column_config={"Its chance": percent_column("Its chance")},
    )
    for row, _ in event["selection"]["cells"]:
        open_cell(work, run, int(rows[row]))
