"""The inspector without a reference: a q-table that is typed or uploaded."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

from panelsmith.app.views import evidence as evidence_view
from panelsmith.app.widgets import action, csv_button, errors_shown, linked, notes, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.settings import TypedRow, TypedTable
from panelsmith.evidence.typed import (
    EXAMPLES,
    parse_q_table,
    parse_share,
    typed_frame,
    weigh_table,
    with_names,
)

VERSION, REPLACED = "typed editor version", "replaced typed table"
OUTCOMES = {"yes": True, "no": False, "not measured": None}
SHARES = ("q_a", "q_b", "spread")


def typed_page(work: Workspace) -> None:
    """The verdict, the table to edit, and the checks."""
    settings = work.study.inspector
    typed = settings.typed or next(iter(EXAMPLES.values()))
    _starting_points(work, typed)
    weighing = None
    with st.container(), errors_shown():
        weighing = weigh_table(typed, spread=settings.spread, prior=settings.prior)
        evidence_view.answer(weighing)
    names = ["q-table", "Sensitivity", "Other tables and rules"]
    edit, sensitivity, others = st.tabs(names, key="typed tabs", on_change="rerun")
    if edit.open or weighing is None:
        with edit:
            _editor(work, typed, weighing)
            if weighing:
                evidence_view.details(work, weighing)
            _files(work, typed)
    elif sensitivity.open:
        with sensitivity:
            evidence_view.sensitivity_tab(work, weighing)
    else:
        with others:
            evidence_view.alternatives_tab(work, weighing)


def replace_table(work: Workspace, typed: TypedTable) -> None:
    """Show another table. One of the user's own is kept, so that a slip loses nothing."""
    earlier = work.study.inspector.typed
    if earlier and earlier not in EXAMPLES.values() and earlier.rows:
        work.scratch[REPLACED] = earlier
    elif work.scratch.get(REPLACED) == typed:
        del work.scratch[REPLACED]
    work.set("inspector", replace(work.study.inspector, mode="table", typed=typed))


def _starting_points(work: Workspace, typed: TypedTable) -> None:
    blank = with_names(TypedTable((TypedRow(""),) * 3))
    starts = {f"Example {n}": item for n, item in enumerate(EXAMPLES.items(), start=1)}
    starts["Empty table"] = ("Start from nothing", blank)
    if REPLACED in work.scratch:
        starts["Back to my table"] = ("The one that was last replaced", work.scratch[REPLACED])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for side in "ab":

            def rename(name: str, side: str = side) -> None:
                a, b = (name.strip(), typed.b) if side == "a" else (typed.a, name.strip())
                work.set("inspector.typed", replace(typed, a=a, b=b))

            st.text_input(
                f"Candidate {side.upper()}",
                help="The name of this cell type.",
                **linked(work, f"typed {side}", getattr(typed, side), rename),
            )
        for label, (purpose, table) in starts.items():
            st.button(label, help=f"{purpose}.", on_click=action(work, replace_table, work, table))


def _editor(work: Workspace, typed: TypedTable, weighing: Weighing | None) -> None:
    words = {outcome: word for word, outcome in OUTCOMES.items()}
    shown = pd.DataFrame({"gene": [row.gene for row in typed.rows]}, dtype="string")
    for column in SHARES:
        values = [getattr(row, column) for row in typed.rows]
        shown[column] = pd.array(["" if q is None else f"{q:g}" for q in values], dtype="string")
    shown["detected"] = pd.array([words[row.detected] for row in typed.rows], dtype="string")
    results = weighing.table.frame().set_index("gene") if weighing else pd.DataFrame()
    results = results.reindex(index=shown["gene"], columns=["role", "contribution"])
    shown["role"] = pd.array(results["role"].to_numpy(), dtype="string")
    shown["adds"] = results["contribution"].to_numpy(dtype=float)
    key = f"typed editor {hash(typed)} {st.session_state.setdefault(VERSION, 0)}"

    def store() -> None:
        st.session_state[VERSION] += 1  # Positions are void once rows come and go.
        work.set("inspector.typed", _applied(typed, st.session_state[key]))

    config, share = st.column_config, evidence_view.share_column
    evidence_view.editor(
        shown,
        store,
        key=key,
        num_rows="dynamic",
        disabled=["role", "adds"],
        column_order=["gene", "q_a", "q_b", "detected", "spread", "role", "adds"],
        placeholder="",
        column_config={
            "gene": config.TextColumn("Gene"),
            "q_a": share("q under A", "The chance of detection in a cell of type A."),
            "q_b": share("q under B", "The chance of detection in a cell of type B."),
            "detected": config.SelectboxColumn("Detected", options=list(OUTCOMES)),
            "spread": share("Own range, ±", "Optional: how far this gene's q-values may be off."),
            "role": config.TextColumn("Role for A", help="Positive: seen more often in A."),
            "adds": config.NumberColumn("Adds", format="%+.2f", help="Above zero favours A."),
        },
    )
    notes(
        [
            "Double-click to change a value. A q outside 0 to 1 is refused; write 80% with its "
            "sign. The last row adds a gene; select a row to delete it."
        ]
    )


def _applied(typed: TypedTable, changes: Any) -> TypedTable:
    rows = list(typed.rows)
    for position, cells in changes["edited_rows"].items():
        rows[int(position)] = _with_cells(rows[int(position)], cells)
    rows = [row for position, row in enumerate(rows) if position not in changes["deleted_rows"]]
    rows += [_with_cells(TypedRow(""), cells) for cells in changes["added_rows"]]
    return with_names(replace(typed, rows=tuple(rows)))


def _with_cells(row: TypedRow, cells: dict[str, Any]) -> TypedRow:
    texts = {column: str(value or "").strip() for column, value in cells.items()}
    fields: dict[str, Any] = {
        column: parse_share(texts[column], row.gene or "The new row")
        for column in SHARES
        if column in texts
    }
    if fields:
        fields["intervals"] = None
    if "detected" in texts:
        fields["detected"] = OUTCOMES.get(texts["detected"])
    return replace(row, gene=texts.get("gene", row.gene), **fields)


def _files(work: Workspace, typed: TypedTable) -> None:
    left, right = st.columns([3, 1], vertical_alignment="center")
    with left:
        upload_once(
            work,
            "Upload a q-table",
            lambda name, content: replace_table(work, parse_q_table(content, name)),
            key="q-table file",
            help="CSV or Excel, with the columns gene, q_a, q_b and detected.",
            max_upload_size=10,
        )
    with right:
        csv_button(typed_frame(typed), "q-table", "Download the q-table")
