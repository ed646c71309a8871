"""The map of a run's tissue, from which a cell is opened in the inspector."""

from __future__ import annotations

from typing import Any

import numpy as np
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.inspector import look_at
from panelsmith.app.widgets import chart, notes
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evidence.run import Annotation
from panelsmith.report.run_figures import calls_map, some_of, values_map

MOST_DRAWN = 30_000
WINDOW = "map window"
CALL, CONFIDENCE = "Call", "Confidence"


def map_tab(work: Workspace, run: Annotation) -> None:
    """One section. Only some cells of a large one are drawn, until the user zooms in."""
    if not run.sections:
        notes(["This file holds no positions of cells, so there is no map."])
        return
    xy, name = np.asarray(run.query.source.xy), next(iter(run.sections))
    kept: dict[str, Any] = {"persist_state": "session"}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        by = st.selectbox(
            "Colour by",
            [CALL, CONFIDENCE, *run.genes],
            help="Each cell's call, the chance that its best type is right, or one gene's counts.",
            key="map colour",
            **kept,
        )
        if len(run.sections) > 1:
            about = "Sections are drawn one at a time."
            name = st.selectbox("Section", list(run.sections), help=about, key="section", **kept)
        place, rows = (run.query.source, name), run.sections[name]
        whole, (where, box) = len(rows), work.scratch.get(WINDOW, (None, None))
        if where == place:
            rows = rows[((xy[rows] >= box[0]) & (xy[rows] <= box[1])).all(axis=1)]
            st.button("Whole section", on_click=work.scratch.pop, args=(WINDOW, None))
        view = f"{name} {box if where == place else None}"
        boxing = len(rows) > MOST_DRAWN and st.toggle(
            "Drag a box to see every cell", key=f"boxing {view}", help="It zooms in on that part."
        )
    shown = some_of(rows, MOST_DRAWN)
    if by == CALL:
        calls = run.table["verdict"].to_numpy()[shown]
        figure, traces = calls_map(xy[shown], calls, run.reference.types)
    elif by == CONFIDENCE:
        figure, traces = values_map(xy[shown], run.confidence[shown], "Chance of being right")
    else:
        values = in_background(work, "Reading a gene", (run, by), lambda p: run.gene_values(by, p))
        if values is None:
            return
        figure, traces = values_map(xy[shown], values[shown], by)
    some = f"{len(shown):,} drawn at random of " if len(shown) < len(rows) else ""
    part = f" in view, of {whole:,}" if len(rows) < whole else ""
    hint = "Drag a box." if boxing else "Click a cell to open it in the inspector."
    hint += " Cells that fit no type have no confidence." * (by == CONFIDENCE)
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
            work.scratch[WINDOW] = place, np.sort([drawn["x"], drawn["y"]]).T
            st.rerun()
    for point in event["selection"]["points"][: not boxing]:
        row = shown[traces[point["curve_number"]][point["point_index"]]]
        open_cell(work, run, int(row))


def open_cell(work: Workspace, run: Annotation, row: int) -> None:
    """Go to the inspector."""
    look_at(work, run.cell_id(row), run.query.source.name)
    st.switch_page("pages/inspector.py")
