"""The map of a run's tissue, from which a cell is opened in the inspector."""

from __future__ import annotations

from functools import partial

import numpy as np
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.run_state import RunView, look_at
from panelsmith.app.widgets import chart, linked
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evidence.run import Annotation
from panelsmith.report.run_figures import calls_map, some_of, values_map

MOST_DRAWN = 30_000
CALLS = {"Type or lineage": "group", "Best guess": "best_type"}
CONFIDENCE = "Confidence"


def map_tab(work: Workspace, run: Annotation) -> None:
    """One section. Only some cells of a large one are drawn, until the user zooms in."""
    xy, name, state = np.asarray(run.query.source.xy), next(iter(run.sections)), work.view(RunView)
    colours = [*CALLS, CONFIDENCE, *run.probes.index]
    by = state.map_colour if state.map_colour in colours else colours[0]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox(
            "Colour by",
            colours,
            help="Each cell's firm type, or else its firm lineage; its best type, firm or not; "
            "the chance that this is right; or one gene's counts.",
            **linked(work, "map colour", by, partial(setattr, state, "map_colour")),
        )
        if len(run.sections) > 1:
            about, names = "Sections are drawn one at a time.", list(run.sections)
            name = st.selectbox(
                "Section", names, help=about, key="section", persist_state="session"
            )
        place, rows = (run.query.source, name), run.sections[name]
        whole, box = len(rows), state.zoom[1] if state.zoom and state.zoom[0] == place else None
        if box is not None:
            rows = rows[((xy[rows] >= box[0]) & (xy[rows] <= box[1])).all(axis=1)]
            st.button("Whole section", on_click=setattr, args=(state, "zoom", None))
        view = f"{name} {box} {state.picks}"
        boxing = len(rows) > MOST_DRAWN and st.toggle(
            "Drag a box to see every cell", key=f"boxing {view}", help="It zooms in on that part."
        )
    shown = some_of(rows, MOST_DRAWN)
    if by in CALLS:
        figure = calls_map(
            xy[shown], run.table[CALLS[by]].to_numpy()[shown], run.reference.lineages
        )
    elif by == CONFIDENCE:
        figure = values_map(xy[shown], run.confidence[shown], "Chance of being right")
    else:
        values = in_background(work, "Reading a gene", (run, by), lambda p: run.gene_values(by, p))
        if values is None:
            return
        figure = values_map(xy[shown], values[shown], by)
    some = f"{len(shown):,} drawn at random of " if len(shown) < len(rows) else ""
    part = f" in view, of {whole:,}" if len(rows) < whole else ""
    hint = "Drag a box." if boxing else "Click a cell to open it in the inspector."
    if by == CONFIDENCE:
        hint += " Cells that fit no single type are drawn at 0."
    event = chart(
        figure.update_layout(dragmode="select" if boxing else "zoom"),
        "tissue map",
        f"{some}{counted(len(rows), 'cell')}{part}. {hint}",
        key=f"tissue map {view} {by} {boxing}",
        on_select="rerun",
        selection_mode="box" if boxing else "points",
    )
    for drawn in event["selection"]["box"]:
        if event["selection"]["points"]:
            state.zoom = place, np.sort([drawn["x"], drawn["y"]]).T
            st.rerun()
    if (points := event["selection"]["points"]) and not boxing:
        open_cell(work, run, int(shown[points[0]["customdata"]]))


def open_cell(work: Workspace, run: Annotation, row: int) -> None:
    """Go to the inspector."""
    look_at(work, run.cell_id(row), run.query.source.name)
    st.rerun()
