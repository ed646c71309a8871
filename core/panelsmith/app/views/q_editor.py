"""The editable q-tables: that of an inspected cell, and one that is typed or uploaded."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.views.evidence import (
    alternatives_tab,
    answer,
    details,
    editor,
    marker_controls,
    sensitivity_tab,
    share_column,
    tabs,
)
from panelsmith.app.widgets import (
    action,
    csv_button,
    described,
    errors_shown,
    linked,
    notes,
    plain,
    upload_once,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.qtable import contributions
from panelsmith.evidence.run_cell import RunCell
from panelsmith.evidence.settings import InspectorSettings, TypedRow, TypedTable, with_entry
from panelsmith.evidence.typed import (
    EXAMPLES,
    as_typed,
    parse_q_table,
    parse_share,
    typed_frame,
    weigh_table,
    with_names,
)

RESETS = "q editor resets"
EDITABLE = ("use", "detected", "q_a", "q_b", "threshold")
WIDTHS = {"use": 62, "gene": 96, "detected": 92, "q_a": 100, "q_a interval": 110, "q_b": 100}
WIDTHS |= {"q_b interval": 110, "role": 100, "adds": 56, "flags": 40, "value": 56, "threshold": 110}
VERSION, REPLACED = "typed editor version", "replaced typed table"
OUTCOMES = {"yes": True, "no": False, "not measured": None}
SHARES = ("q_a", "q_b", "spread")


def q_table_tab(work: Workspace, inspection: Inspection) -> None:
    """The editor. Its rows keep their order while they are edited."""
    subject, table = inspection.subject, inspection.table
    q_a, q_b = inspection.estimated.q
    unedited = contributions(q_a, q_b, subject.observed.detected[0])
    order = np.argsort(-np.abs(unedited), kind="stable")
    shown = _shown(inspection).iloc[order].reset_index(drop=True)
    # The editor holds its edits by position, so its key names everything that positions mean.
    meaning = (id(subject), subject.cell, table.names, tuple(shown["gene"]))
    key = f"q editor {hash(meaning)} {st.session_state.setdefault(RESETS, 0)}"

    def store() -> None:
        settings, changes = work.study.inspector, st.session_state[key]["edited_rows"]
        try:
            for row, cells in changes.items():
                gene = shown["gene"].iat[int(row)]
                for column, value in cells.items():
                    if value != shown[column].iat[int(row)]:
                        settings = _changed(settings, inspection, gene, column, value)
        except PanelsmithError:
            st.session_state[RESETS] += 1
            raise
        work.set("inspector", settings)
        if any(value in (None, "") for cells in changes.values() for value in cells.values()):
            st.session_state[RESETS] += 1  # An emptied cell shows its estimate again.

    editor(
        shown,
        store,
        key=key,
        height=min(38 + 30 * len(shown), 310),
        disabled=[column for column in shown if column not in EDITABLE],
        column_config=_columns(inspection),
    )
    notes(
        [
            "q is the chance that a gene is detected in a cell of a type. Double-click one to "
            "change it (0 to 1, or a percentage); empty it to get the estimate back."
            " Estimates leave this cell out. ⚠ contradicts, ✎ edited. "
            f"Now: {inspection.verdict.short}, evidence {inspection.log_lr:+.2f}."
        ]
    )
    _buttons(work, inspection)
    if isinstance(subject, RunCell):
        learned = subject.q_from_run or work.study.inspector.second_file.q_from != "run"
        st.radio(
            "Take q from",
            ["run", "reference"],
            format_func=lambda whose: f"the {whose}",
            horizontal=True,
            disabled=not learned,
            **described(work, "inspector.second_file.q_from"),
        )
        notes([] if learned else ["Nothing was learned from this run, so q is the reference's."])
    details(work, inspection)
    marker_controls(work)


def _shown(inspection: Inspection) -> pd.DataFrame:
    frame, edits, table = inspection.frame(), inspection.edits, inspection.table
    measured = inspection.subject.observed.detected[0]
    shown = pd.DataFrame({"use": table.counted, "gene": frame["gene"]})
    outcomes = zip(table.genes, measured.tolist(), strict=True)
    shown["detected"] = [edits.detected.get(gene, seen) for gene, seen in outcomes]
    for side, (column, name) in enumerate(zip(("q_a", "q_b"), table.names, strict=True)):
        typed, estimates = edits.q.get(name, {}), inspection.estimated
        rows = list(
            zip(
                table.genes,
                *(end[side] for end in (estimates.q, estimates.low, estimates.high)),
                strict=True,
            )
        )
        shown[column] = [f"{typed[g]:g}" if g in typed else _share(q) for g, q, _, _ in rows]
        shown[f"{column} interval"] = [
            f"✎ was {_share(q)}" if gene in typed else f"{_share(low)}–{_share(high)}"
            for gene, q, low, high in rows
        ]
        if isinstance(inspection.subject, RunCell) and inspection.subject.q_from_run:
            shown[f"{column} reference"] = frame[f"{column}_reference"].map(_share)
    flags = zip(table.contradicts, frame["edited"], strict=True)
    return shown.assign(
        role=frame["role"],
        adds=frame["contribution"],
        flags=["⚠" * bool(contradicts) + "✎" * bool(edited) for contradicts, edited in flags],
        value=frame["value"].astype(float),
        threshold=frame["threshold"].astype(float),
    )


def _share(q: float) -> str:
    """Enough decimals that an estimate never reads as 0 or 1."""
    nearest = min(q, 1 - q)
    return (
        "<0.0001" if q < 5e-5 else ">0.9999" if nearest < 5e-5 else f"{q:.{3 + (nearest < 0.001)}f}"
    )


def _columns(inspection: Inspection) -> dict[str, Any]:
    config, subject = st.column_config, inspection.subject
    columns = {
        "use": config.CheckboxColumn("Use", help="Untick to switch a gene off."),
        "gene": config.TextColumn("Gene"),
        "detected": config.CheckboxColumn("Detected", help="Change it to ask 'what if?'."),
        "role": config.TextColumn("Marker", help="Positive: seen more often in the first type."),
        "adds": config.NumberColumn(
            "Adds", format="%+.2f", help="Above zero favours the first type."
        ),
        "flags": config.TextColumn("", help="⚠ at least halves the odds; ✎ was edited."),
        "value": config.NumberColumn("Value", format="%.4g", help="This cell's, as in the file."),
        "threshold": config.NumberColumn(
            "Detected above",
            format="%.4g",
            help="Detected means a value above this, in every cell.",
        ),
    }
    for side, name in zip("ab", inspection.table.names, strict=True):
        cells = counted(int(subject.rates.cells[subject.model.types.index(name)]), "cell")
        columns[f"q_{side}"] = share_column(
            f"q in {name}", f"The chance of detection in {plain(name)}."
        )
        columns[f"q_{side} interval"] = config.TextColumn(
            f"from {cells}", help="The 95% interval of the estimate, or the range that you set."
        )
        columns[f"q_{side} reference"] = config.TextColumn(
            "reference", help=f"The reference's q in a usual cell of {plain(name)}."
        )
    return {name: {**column, "width": WIDTHS.get(name, 78)} for name, column in columns.items()}


def _changed(
    settings: InspectorSettings, inspection: Inspection, gene: str, column: str, value: Any
) -> InspectorSettings:
    """The settings after one cell of the editor has changed, held on this cell and pair."""
    subject, table = inspection.subject, inspection.table
    edits = settings.edits_for(subject.cell, table.names, subject.file)
    if column == "use":
        others = tuple(other for other in settings.switched_off if other != gene)
        settings = replace(settings, switched_off=others if value else (*others, gene))
    elif column == "threshold":
        settings = replace(settings, thresholds=with_entry(settings.thresholds, gene, value))
    elif column == "detected":
        measured = subject.observed.detected[0, table.genes.index(gene)]
        edits = edits.with_outcome(gene, None if value == measured else bool(value))
    else:
        name = table.a if column == "q_a" else table.b
        edits = edits.with_q(name, gene, parse_share(str(value or ""), f"The q of {gene}"))
    return settings.with_edits(edits)


def _buttons(work: Workspace, inspection: Inspection) -> None:
    settings, edits = work.study.inspector, inspection.edits

    def reset(**fresh: Any) -> None:
        work.set("inspector", replace(work.study.inspector, **fresh))
        st.session_state[RESETS] += 1

    others = tuple(kept for kept in settings.edits if not kept.same_subject(edits))
    off = [gene for gene in inspection.table.genes if gene in settings.switched_off]
    with st.container(horizontal=True):
        st.button(
            f"Reset {counted(len(edits), 'edit')}" if len(edits) else "Reset edits",
            key="reset edits",
            disabled=not len(edits),
            help="For this cell and pair.",
            on_click=lambda: reset(edits=others),
        )
        if off:
            label = f"Switch {counted(len(off), 'gene')} on again"
            st.button(label, help=plain(name_some(off)), on_click=lambda: reset(switched_off=()))
        if settings.thresholds:
            label = f"Reset {counted(len(settings.thresholds), 'threshold')}"
            genes = plain(name_some(settings.thresholds))
            st.button(label, help=genes, on_click=lambda: reset(thresholds={}))
        csv_button(inspection.frame(), "q-table", "Download the q-table")
        st.button(
            "Continue as a typed table",
            help="Copies these q-values to a table in which everything can be changed.",
            on_click=lambda: replace_table(work, as_typed(inspection)),
        )
    if others:
        where = name_some((f"{kept.cell} ({' or '.join(kept.pair)})" for kept in others), 3)
        notes([f"Edits for other cells or pairs are kept, and do not count here: {where}."])


def typed_page(work: Workspace) -> None:
    """The verdict, the table to edit, and the checks."""
    settings = work.study.inspector
    typed = settings.typed or next(iter(EXAMPLES.values()))
    _starting_points(work, typed)
    weighing = None
    with st.container(), errors_shown():
        weighing = weigh_table(typed, spread=settings.spread, prior=settings.prior)
        answer(weighing)
    names = ["q-table", "Sensitivity", "Other tables and rules"]
    with tabs(names, "typed tabs") as tab:
        if tab == 0 or weighing is None:
            _editor(work, typed, weighing)
            if weighing:
                details(work, weighing)
            _files(work, typed)
        else:
            (sensitivity_tab if tab == 1 else alternatives_tab)(work, weighing)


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
                "First type" if side == "a" else "Second type",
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

    config, share = st.column_config, share_column
    editor(
        shown,
        store,
        key=key,
        num_rows="dynamic",
        disabled=["role", "adds"],
        column_order=["gene", "q_a", "q_b", "detected", "spread", "role", "adds"],
        placeholder="",
        column_config={
            "gene": config.TextColumn("Gene"),
            "q_a": share(f"q in {typed.a}", "The chance of detection in a cell of this type."),
            "q_b": share(f"q in {typed.b}", "The chance of detection in a cell of this type."),
            "detected": config.SelectboxColumn("Detected", options=list(OUTCOMES)),
            "spread": share("Own range, ±", "Optional: how far this gene's q-values may be off."),
            "role": config.TextColumn(
                "Marker", help="Positive: seen more often in the first type."
            ),
            "adds": config.NumberColumn(
                "Adds", format="%+.2f", help="Above zero favours the first type."
            ),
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
