"""The editable q-tables: that of an inspected cell, and one that is typed or uploaded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from streamlit import column_config as config

from panelsmith.app import widgets
from panelsmith.app.views.run_state import genes_box, tabs
from panelsmith.app.views.run_weighing import alternatives_tab, answer, details, sensitivity_tab
from panelsmith.app.widgets import action, csv_button, linked, notes, plain
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.inspection import Inspection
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

REFUSED = "refused entry"
Q_HELP = "The chance of detection in a cell of this type."
RULES = {"auto": "Automatic", "value": "Above one value", "split": "Split each gene in two"}
EDITABLE = ("use", "detected", "q_a", "q_b", "threshold")
OUTCOMES = {"yes": True, "no": False, "not measured": None}
BLANK = with_names(TypedTable((TypedRow(""),) * 3))
SHARES = ("q_a", "q_b", "spread")
ROLE = config.TextColumn("Marker", width=100, help="Positive: seen more often in the first type.")
ADDS = config.NumberColumn("Adds", width=56, format="%+.2f", help="Above 0 favours the first type.")


def share_column(label: str, help: str) -> Any:
    """A column of probabilities. It is text, because a number column turns a typed 80 into 1."""
    advice = f"{help} From 0 to 1, as 0.8, 0,8 or 80%."
    return config.TextColumn(label, width=100, help=advice, alignment="right")


def _grid(
    work: Workspace, frame: pd.DataFrame, key: str, store: Callable[..., None], **options: Any
) -> None:
    """A table to edit. Why an entry was refused is said right under it, where the user looks."""

    def changed(*edit: object) -> None:
        try:
            store(*edit)
        except PanelsmithError as error:
            st.session_state[REFUSED] = f"Not changed. {error}"

    widgets.editor(work, frame, key, changed, row_height=30, **options)
    with st.container():
        if refusal := st.session_state.pop(REFUSED, None):
            st.error(plain(refusal))


def q_table_tab(work: Workspace, inspection: Inspection) -> None:
    """The editor. Its rows keep their order while they are edited."""
    subject, table = inspection.subject, inspection.table
    measured = subject.caller.scorer.terms(subject.counts, inspection.pair[0])[inspection.pair[1]]
    shown = _shown(inspection).iloc[np.argsort(-np.abs(measured), kind="stable")]

    def store(row: int, column: str, value: Any) -> None:
        gene = shown["gene"].iat[row]
        work.set("inspector", _changed(work.study.inspector, inspection, gene, column, value))

    _grid(
        work,
        shown.reset_index(drop=True),
        # The editor holds its edits by position, so its key names everything that positions mean.
        f"q editor {hash((subject.cell, table.names, tuple(shown['gene'])))}",
        store,
        height=min(38 + 30 * len(shown), 310),
        disabled=[column for column in shown if column not in EDITABLE],
        column_config=_columns(inspection),
    )
    st.caption(
        "q is the chance that a gene is detected in a cell of a type. Double-click one to change "
        "it for this cell; empty it to get the estimate back. ⚠ contradicts, ✎ edited. "
        + plain(f"Now: {inspection.verdict.short}, evidence {inspection.log_lr:+.2f}.")
    )
    _buttons(work, inspection)
    details(work, inspection)
    detection_options(work, of_run=subject.file is not None)


def detection_options(work: Workspace, *, of_run: bool) -> None:
    """Genes beyond the panel or the source of q, the threshold, and depth."""
    threshold = work.study.inspector.threshold
    rule = threshold if isinstance(threshold, str) else "value"

    def choose(chosen: str) -> None:
        work.set("inspector.threshold", 0.0 if chosen == "value" else chosen)

    with st.expander("Options"):
        if of_run:
            whose = widgets.described(work, "inspector.second_file.q_from")
            options = ["run", "reference"]
            st.radio("Take q from", options, format_func="the {}".format, horizontal=True, **whose)
        else:
            genes_box(
                work,
                "Add genes to the panel's",
                "inspector.added",
                placeholder="Symbols or Ensembl ids, separated by commas",
                help="Any gene of the reference. The panel itself does not change.",
            )
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        left.selectbox(
            "What counts as detected",
            list(RULES),
            format_func=RULES.__getitem__,
            help="Automatic: any RNA above zero, or above a background that most cells have; "
            "protein is split into a low and a high group. This changes how the q-table reads a "
            "count, and not the verdict.",
            **linked(work, "threshold rule", rule, choose),
        )
        if rule == "value":
            units = "In the units of the file. For counts, 1 means at least two molecules."
            box: dict[str, Any] = {"where": middle, "step": 1.0, "format": "%g", "help": units}
            widgets.number_box(work, "Detected above", "inspector.threshold", **box)
        right.checkbox(
            "Allow for a cell's total counts",
            help="An undetected gene then counts less in a cell with few counts, also in a run.",
            **widgets.bound(work, "inspector.use_depth"),
        )


def _shown(inspection: Inspection) -> pd.DataFrame:
    """The editor's columns, in their order."""
    frame, edits, estimated = inspection.frame()[:-1].copy(), inspection.edits, inspection.estimated
    genes = frame["gene"]
    outcomes = zip(genes, inspection.subject.detected.tolist(), strict=True)
    shown = pd.DataFrame({"use": inspection.table.counted, "gene": genes})
    shown["detected"] = [edits.detected.get(gene, seen) for gene, seen in outcomes]
    for side, column in enumerate(("q_a", "q_b")):
        typed = genes.map(edits.q.get(estimated.names[side], {}))
        q, low, high = (_decimals(x[side]) for x in (estimated.q, estimated.low, estimated.high))
        shown[column] = q.where(typed.isna(), typed.map("{:g}".format))
        shown[f"{column} interval"] = (low + "–" + high).where(typed.isna(), "✎ was " + q)
    flags = zip(frame["contradicts"], frame["edited"], strict=True)
    frame["flags"] = [("⚠" if against else "") + ("✎" if edit else "") for against, edit in flags]
    return shown.join(frame[["role", "contribution", "flags", "value", "threshold"]])


def _decimals(estimates: np.ndarray) -> pd.Series:
    """As text, with enough decimals that none reads as 0 or 1."""
    q = estimates.clip(0.0001, 0.9999)
    return pd.Series([f"{x:.3f}" if 0.001 <= x <= 0.999 else f"{x:.4f}" for x in q])


def _columns(inspection: Inspection) -> dict[str, Any]:
    columns = {
        "use": config.CheckboxColumn("Use", width=62, help="Untick to switch a gene off."),
        "gene": config.TextColumn("Gene", width=96),
        "detected": config.CheckboxColumn("Detected", width=92, help="Change it to try a what-if."),
        "role": ROLE,
        "contribution": ADDS,
        "value": config.NumberColumn("Value", width=56, format="%.4g", help="As in the file."),
        "threshold": config.NumberColumn("Detected above", format="%.4g", help="For all cells."),
        "flags": config.TextColumn("", width=40, help="⚠ at least halves the odds; ✎ was edited."),
    }
    for column, code in zip(("q_a", "q_b"), inspection.pair, strict=True):
        name, cells = inspection.subject.types[code], inspection.subject.tally.cells[code]
        columns[column] = share_column(f"q in {name}", Q_HELP)
        columns[f"{column} interval"] = config.TextColumn(
            f"from {counted(cells, 'cell')}", width=110, help="The 95% interval, or your range."
        )
    return columns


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
        measured = subject.detected[table.genes.index(gene)]
        edits = edits.with_outcome(gene, None if value == measured else bool(value))
    else:
        name = table.a if column == "q_a" else table.b
        edits = edits.with_q(name, gene, parse_share(str(value or ""), f"The q of {gene}"))
    return settings.with_edits(edits)


def _buttons(work: Workspace, inspection: Inspection) -> None:
    settings, edits = work.study.inspector, inspection.edits

    def reset(**fresh: Any) -> None:
        work.set("inspector", replace(work.study.inspector, **fresh))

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


def typed_section(work: Workspace) -> None:
    """The verdict, the table to edit, and the checks."""
    settings = work.study.inspector
    typed = settings.typed or next(iter(EXAMPLES.values()))
    _starting_points(work, typed)
    weighing = None
    with st.container(), widgets.errors_shown():
        weighing = weigh_table(typed, spread=settings.spread, prior=settings.prior)
        answer(weighing)
    with tabs(work, ["q-table", "Sensitivity", "Other tables and rules"], "typed tabs") as tab:
        if tab == 0 or weighing is None:
            _editor(work, typed, weighing)
            if weighing:
                details(work, weighing)
            _files(work, typed)
        else:
            (sensitivity_tab if tab == 1 else alternatives_tab)(work, weighing)


def replace_table(work: Workspace, typed: TypedTable) -> None:
    """Show another table. The loss of the user's own is announced, with the way to undo it."""
    settings = work.study.inspector
    is_own = settings.typed not in (None, BLANK, *EXAMPLES.values())
    with work.step("Your q-table was replaced." if is_own else ""):
        work.set("inspector", replace(settings, mode="table", typed=typed))


def _starting_points(work: Workspace, typed: TypedTable) -> None:
    starts = {f"Example {n}": item for n, item in enumerate(EXAMPLES.items(), start=1)}
    starts["Empty table"] = "Start from nothing", BLANK

    def rename(side: str, name: str) -> None:
        a, b = (name.strip(), typed.b) if side == "a" else (typed.a, name.strip())
        work.set("inspector.typed", replace(typed, a=a, b=b))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        for side, label in (("a", "First type"), ("b", "Second type")):
            link = linked(work, f"typed {side}", getattr(typed, side), partial(rename, side))
            st.text_input(label, help="The name of this cell type.", **link)
        for label, (purpose, table) in starts.items():
            st.button(label, help=f"{purpose}.", on_click=action(work, replace_table, work, table))


def _editor(work: Workspace, typed: TypedTable, weighing: Weighing | None) -> None:
    words, rows = {outcome: word for word, outcome in OUTCOMES.items()}, (*typed.rows, TypedRow(""))
    shown = pd.DataFrame({"gene": [row.gene for row in rows]}, dtype="string")
    for column in SHARES:
        values = [getattr(row, column) for row in rows]
        shown[column] = pd.array(["" if q is None else f"{q:g}" for q in values], dtype="string")
    shown["detected"] = pd.array([*(words[r.detected] for r in typed.rows), None], dtype="string")
    results = weighing.table.frame().set_index("gene") if weighing else pd.DataFrame()
    results = results.reindex(index=shown["gene"], columns=["role", "contribution"])
    shown["role"] = pd.array(results["role"].to_numpy(), dtype="string")
    shown["contribution"] = results["contribution"].to_numpy(dtype=float)

    def store(row: int, column: str, value: Any) -> None:
        now = work.study.inspector.typed or typed
        work.set("inspector.typed", _with_cell(now, row, column, str(value or "").strip()))

    columns = {
        "gene": config.TextColumn("Gene"),
        "q_a": share_column(f"q in {typed.a}", Q_HELP),
        "q_b": share_column(f"q in {typed.b}", Q_HELP),
        "detected": config.SelectboxColumn("Detected", options=list(OUTCOMES)),
        "spread": share_column("Own range, ±", "Optional: how far this gene's q may be off."),
        "role": ROLE,
        "contribution": ADDS,
    }
    key, fixed = f"typed editor {len(shown)}", ["role", "contribution"]
    _grid(work, shown[list(columns)], key, store, disabled=fixed, column_config=columns)
    st.caption(
        "Double-click to change a value. Type in the last row to add a gene, and empty a gene's "
        "name to remove it."
    )


def _with_cell(typed: TypedTable, position: int, column: str, text: str) -> TypedTable:
    row = (*typed.rows, TypedRow(""))[position]
    changes: dict[str, Any] = {column: OUTCOMES.get(text) if column == "detected" else text}
    if column in SHARES:
        changes = {column: parse_share(text, row.gene or "The new row"), "intervals": None}
    new = () if changes == {"gene": ""} else (replace(row, **changes),)
    return with_names(
        replace(typed, rows=(*typed.rows[:position], *new, *typed.rows[position + 1 :]))
    )


def _files(work: Workspace, typed: TypedTable) -> None:
    left, right = st.columns([3, 1], vertical_alignment="center")
    with left:
        widgets.upload_once(
            work,
            "Upload a q-table",
            lambda name, content: replace_table(work, parse_q_table(content, name)),
            key="q-table file",
            help="CSV or Excel, with the columns gene, q_a, q_b and detected.",
            max_upload_size=10,
        )
    with right:
        csv_button(typed_frame(typed), "q-table", "Download the q-table")
