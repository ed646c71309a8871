"""The settings and the result of annotating a second file."""

from __future__ import annotations

from typing import Any

import numpy as np
import streamlit as st

from panelsmith.app.views.evidence import genes_box
from panelsmith.app.views.inspector import PERCENT, look_at
from panelsmith.app.widgets import bound, chart, csv_button, lead, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evidence.run import OUTCOMES, Annotation, outcomes
from panelsmith.report.evidence_figures import detection_figure, outcomes_figure

MARKERS = {"panel": "The current panel", "shared": "Every gene of the file"}
ROWS_SHOWN = 2_000
HEADINGS = {
    "cell": "Cell",
    "verdict": "Verdict",
    "tentative": "Tentative",
    "reason": "Why not firm",
    "cell_type": "Best type",
    "probability": "Its chance",
    "runner_up": "Runner-up",
    "markers_detected": "Markers detected",
}


def controls(work: Workspace) -> None:
    """Which markers to use, and whether to fit efficiencies."""
    left, middle, right = st.columns(3, vertical_alignment="bottom")
    left.selectbox(
        "Markers",
        list(MARKERS),
        format_func=MARKERS.__getitem__,
        help="For a finished run with up to 1,000 genes, use all that the reference has too.",
        **bound(work, "inspector.second_file.markers"),
    )
    with middle:
        genes_box(
            work,
            "Leave out",
            "inspector.second_file.left_out",
            placeholder="Genes whose probes failed",
            help="Separated by commas. They count as not measured.",
        )
    right.checkbox(
        "Fit one efficiency per gene",
        help="For another assay, in which some probes work better than others. How a gene differs "
        "between types still comes from the reference.",
        **bound(work, "inspector.second_file.fit_efficiency"),
    )


def result(work: Workspace, annotation: Annotation) -> None:
    """The answer, the warnings, and the tabs of detail."""
    lead(annotation.headline)
    if annotation.warnings:
        st.warning("\n\n".join(map(plain, annotation.warnings)))
    with st.container(horizontal=True, vertical_alignment="center"):
        label = f"Download all {counted(len(annotation.table), 'cell')}"
        csv_button(annotation.table.reset_index(), "annotation", label, type="primary")
        notes([" ".join(annotation.notes)])
    names = ["By type", "Cells", "Detection against the reference"]
    by_type, cells, detection = st.tabs(names, key="annotation tabs", on_change="rerun")
    if by_type.open:
        with by_type:
            chart(
                outcomes_figure(annotation.counts),
                "verdicts by type",
                "Cells by the type that fits best. Tentative: the verdict hangs on little. "
                "Undecided: odds under 9 to 1 over the runner-up. Neither: fits no type, or two.",
            )
            counts = annotation.counts.rename_axis(index="type", columns=None).reset_index()
            table(counts.rename(columns=str.capitalize), "verdict counts", "The same in numbers.")
    elif cells.open:
        with cells:
            _cells(work, annotation)
    else:
        with detection:
            _detection(annotation)


def _cells(work: Workspace, annotation: Annotation) -> None:
    cells, kept = annotation.table, np.ones(len(annotation.table), dtype=bool)
    left, right = st.columns(2)
    everything: dict[str, Any] = {"placeholder": "All", "help": "Narrows the list."}
    everything["persist_state"] = "session"
    if chosen := left.multiselect("Outcome", OUTCOMES, key="outcomes shown", **everything):
        kept &= np.isin(outcomes(cells), chosen)
    if chosen := right.multiselect(
        "Best type", work.reference.types, key="types shown", **everything
    ):
        kept &= cells["cell_type"].isin(chosen).to_numpy()
    shown = cells[kept].head(ROWS_SHOWN).reset_index()
    part = f"The first {len(shown):,} of " if kept.sum() > len(shown) else ""
    notes([f"{part}{counted(int(kept.sum()), 'cell')}. Click a row to open it in the inspector."])
    event = st.dataframe(
        shown[list(HEADINGS)].rename(columns=HEADINGS),
        hide_index=True,
        on_select="rerun",
        selection_mode="single-cell",
        column_config={"Its chance": PERCENT},
    )
    for row, _ in event["selection"]["cells"]:
        look_at(work, str(shown["cell"].iat[row]), annotation.query.source.name)
        st.switch_page("pages/inspector.py")


def _detection(annotation: Annotation) -> None:
    genes = annotation.adapted.detection
    left, right = st.columns(2)
    with left:
        chart(
            detection_figure(genes),
            "detection by gene",
            "The share of cells in which each marker is detected, against what the reference "
            "predicts for this file's depth and mix of types. Failed probes lie below the line.",
        )
    with right:
        table(
            genes.sort_values("efficiency").rename(columns=str.capitalize),
            "efficiencies",
            "Efficiency is the odds of detection here over those expected; 1 is no change.",
            column_config={
                "Observed": PERCENT,
                "Expected": PERCENT,
                "Efficiency": st.column_config.NumberColumn(format="%.2f"),
            },
            height=340,
        )
