"""Choose a cell and its two candidates, and inspect it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.evidence import (
    RUN_SOURCE,
    SIGNED,
    alternatives_tab,
    answer,
    current_model,
    inspected_run,
    marker_controls,
    sensitivity_tab,
    tabs,
)
from panelsmith.app.views.q_editor import q_table_tab
from panelsmith.app.widgets import action, bound, chart, linked, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.calls import DOUBLET
from panelsmith.evidence.fit import opening_cell, ranked
from panelsmith.evidence.inspection import (
    Inspection,
    Subject,
    cell_name,
    find_row,
    inspect_subject,
    reference_subject,
)
from panelsmith.evidence.run_cell import RunCell, counts_against_detection, why_different
from panelsmith.evidence.settings import Ranking
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress
from panelsmith.reference.cells import sample_per_type
from panelsmith.report.evidence_figures import cell_map_figure, ranking_figure
from panelsmith.report.run_figures import SHOWN_AS, neighbours_figure, paired_bars
from panelsmith.report.style import short

LISTED, MAPPED = 100, 1_500
PICKS = "cell picks"
RANKINGS: dict[Ranking, tuple[str, str]] = {
    "contradictory": ("Contradictory", "Detected markers speak for the label and for a rival."),
    "ambiguous": ("Ambiguous", "Two types fit almost equally well."),
    "mislabelled": ("Possibly mislabelled", "Another type fits better than the label."),
}
PERCENT = st.column_config.NumberColumn(format="percent")
SUBJECT, VISITED_RUN = "inspected cell", "run seen in the inspector"
RUN_TAB = "Its call and neighbours"
TABS = ["q-table", "Find a cell", "All types", "Sensitivity", "Other tables and rules"]


def look_at(work: Workspace, cell: str | None, file: str | None = None) -> None:
    work.set("inspector", work.study.inspector.looking_at(cell, file))
    # Lists and maps get a new key, which clears their selection for the next click.
    st.session_state[PICKS] = st.session_state.get(PICKS, 0) + 1


def cell_controls(
    work: Workspace, inspection: Inspection, source: Dataset, cells: list[str]
) -> None:
    """One row: the cell's id, the candidates, and the way to the next of `cells`."""
    subject, pair = inspection.subject, inspection.table.names

    def find(text: str) -> None:
        look_at(work, cell_name(source, find_row(source, text)), subject.file)

    def choose(side: int, name: str) -> None:
        chosen = list(pair[::-1] if name == pair[1 - side] else pair)
        chosen[side] = name
        work.set("inspector", replace(work.study.inspector, a=chosen[0], b=chosen[1], prior=None))

    origin = f"in {subject.file}" if subject.file else f"labelled {subject.label}"
    origin = origin if subject.file or subject.label else "without a label"
    first, *candidates, last = st.columns([4, 4, 4, 3.2], vertical_alignment="bottom")
    first.text_input(
        plain(f"Cell, {origin[:40]}"),
        help="Type any cell's id, or pick one under 'Find a cell'.",
        **linked(work, "cell id", subject.cell, find),
    )
    for side, column in enumerate(candidates):
        column.selectbox(
            ("Is it this type", "or this one?")[side],
            subject.model.types,
            help=("The cell's label, or else its best fit,", "The strongest rival,")[side]
            + " unless you choose another.",
            **linked(work, f"candidate {side}", pair[side], partial(choose, side)),
        )
    ranking = "contradictory" if subject.file else work.study.inspector.ranking
    after = cells[cells.index(subject.cell) + 1 :] if subject.cell in cells else []
    last.button(
        f"Next {ranking} cell",
        disabled=not cells,
        help="Goes through the run's cells that look like two types at once."
        if subject.file
        else "Goes down the list under 'Find a cell'.",
        on_click=lambda: look_at(work, [*after, *cells][0], subject.file),
        width="stretch",
    )


def _switch_file(work: Workspace, run: Dataset, in_run: bool) -> None:
    """The way from a run's cells to the reference's, and back."""
    label, file = ("A cell of the reference", None) if in_run else ("A cell of your run", run.name)
    st.button(
        label,
        icon=":material/swap_horiz:",
        type="tertiary",
        on_click=look_at,
        args=(work, None, file),
    )


def find_tab(work: Workspace, inspection: Inspection, suspects: pd.DataFrame) -> None:
    """The ranked lists, and the map."""
    picks = st.session_state.get(PICKS, 0)
    notes([f"{inspection.description}. {inspection.verdict.sentence}"])
    left, right = st.columns([3, 2])
    with left:
        ranking: Ranking = st.radio(
            "Cells worth a look",
            list(RANKINGS),
            format_func=lambda name: RANKINGS[name][0],
            horizontal=True,
            help="Each cell is weighed with itself left out of the estimates.",
            **bound(work, "inspector.ranking"),
        )
        top, key = ranked(suspects, ranking, LISTED), f"listed cells {ranking} {picks}"

        def pick() -> None:
            for row, _ in st.session_state[key]["selection"]["cells"]:
                look_at(work, top["cell"].iat[row])

        headings = {"cell": "Cell", "label": "Label", "rival": "Rival", "against": "Against label"}
        headings["probability"] = "Chance of label"
        table(
            top[list(headings)].rename(columns=headings),
            f"{ranking} cells",
            f"{RANKINGS[ranking][1]} Click a row to inspect it.",
            key=key,
            on_select=action(work, pick),
            selection_mode="single-cell",
            column_config={"Chance of label": PERCENT},
            height=350,
        )
    with right:
        _cell_map(work, inspection, f"cell map {picks}")


def _cell_map(work: Workspace, inspection: Inspection, key: str) -> None:
    reference, columns = work.reference, inspection.subject.model.detector.columns
    ids = reference.source.obs.index[reference.sample.rows].astype(str)

    def lay_out(progress: Progress) -> pd.DataFrame:
        from panelsmith.evaluation.embedding import embed  # scikit-learn is slow to import.

        some = sample_per_type(reference.sample.codes, ids, MAPPED)
        cells = reference.sample.take(some)
        x, y = embed(cells, columns).T
        types = np.array(reference.types, dtype=object)[cells.codes]
        return pd.DataFrame({"cell": ids[some], "type": types, "x": x, "y": y})

    def pick() -> None:
        for point in st.session_state[key]["selection"]["points"][:1]:
            look_at(work, point["customdata"][0])

    cells = in_background(work, "Drawing the map", columns.tolist(), lay_out)
    if cells is not None:
        absent = "" if (cells["cell"] == inspection.cell).any() else " This cell is not among them."
        chart(
            cell_map_figure(cells, reference.types, inspection.cell),
            "cell map",
            f"Click a cell to inspect it. A map (t-SNE) of {len(cells):,} of the "
            f"{reference.summary.sizes.sum():,} cells, from the markers alone.{absent}",
            key=key,
            on_select=action(work, pick),
            selection_mode="points",
        )


def run_tab(work: Workspace, inspection: Inspection) -> None:
    """A run's cell: its counts against yes or no, and its neighbours."""
    cell = inspection.subject
    assert isinstance(cell, RunCell)
    left, right = st.columns(2)
    with left:
        both = counts_against_detection(inspection).head(10)
        names = [
            g if np.isnan(n) else f"{g} ({n:.3g})"
            for g, n in zip(both["gene"], both["count"], strict=True)
        ]
        bars = both[["from_counts", "from_detection"]].set_axis(names)
        bars.columns = ["The call, from counts", "The q-table, yes or no"]
        title = (
            f"← {short(inspection.table.b, 20)}     evidence     {short(inspection.table.a, 20)} →"
        )
        chart(
            paired_bars(bars, {"title": {"text": title}, "hoverformat": "+.2f"}),
            "counts against yes or no",
            f"The run's call: {cell.told_call}. These are the genes, with their counts, that the "
            "call and the q-table weigh most differently.",
        )
    with right:
        if not len(cell.neighbours):
            notes(["The file gives this cell no position or no neighbours."])
            return
        figure = neighbours_figure(cell.neighbours, cell.xy, cell.model.types)
        chart(figure, "neighbours", "The nearest cells of its section, with their calls.")


def _surroundings(cell: Subject) -> list[str]:
    if not isinstance(cell, RunCell):
        return []
    calls = cell.neighbours["verdict"].value_counts()
    near = [f"{n} {SHOWN_AS.get(name, name)}" for name, n in calls.items()]
    beside = f" Its neighbours: {name_some(near)}." if near else ""
    return [f"The run's call, from the counts: {cell.told_call}.{beside}"]


def ranking_tab(work: Workspace, inspection: Inspection) -> None:
    """How all the types rank for this cell."""
    ranking = inspection.ranking
    left, right = st.columns(2)
    with left:
        figure = ranking_figure(ranking, inspection.subject.model.types)
        chart(figure, "type ranking", "If all types were equally common, and no other existed.")
    with right:
        table(
            ranking.set_axis(["Type", "Evidence against the best", "Chance"], axis="columns"),
            "all types",
            "Every type of the reference, with your edits.",
            column_config={"Evidence against the best": SIGNED, "Chance": PERCENT},
        )


def cell_page(work: Workspace) -> None:
    """The cell and its candidates, the verdict, and one tab of detail."""
    run, suspects = work.scratch.get(RUN_SOURCE), None
    if run is not None and work.scratch.get(VISITED_RUN) is not run:
        work.scratch[VISITED_RUN] = run
        if work.study.inspector.file != run.name:
            look_at(work, None, run.name)
    with st.container():
        if run is not None and work.study.inspector.file == run.name:
            source = run
            subject, cells = _from_run(work, run)
        else:
            source = work.reference.source
            subject, suspects = _from_reference(work)
            ranking = work.study.inspector.ranking
            cells = [] if suspects is None else list(ranked(suspects, ranking, LISTED)["cell"])
        if subject is None:
            marker_controls(work)  # They may be what is wrong.
            return
        inspection = inspect_subject(subject, work.study.inspector)
        cell_controls(work, inspection, source, cells)
        if run is not None:
            with st.container(horizontal=True, wrap=False, horizontal_alignment="right"):
                notes(_surroundings(subject))
                _switch_file(work, run, source is run)
        difference = filter(None, [why_different(inspection)])
        answer(inspection, [*subject.remarks(inspection.table), *difference])

    of_run = suspects is None
    find = run_tab if of_run else partial(find_tab, suspects=suspects)
    with tabs([TABS[0], RUN_TAB if of_run else TABS[1], *TABS[2:]], "tabs") as tab:
        (q_table_tab, find, ranking_tab, sensitivity_tab, alternatives_tab)[tab](work, inspection)


def _from_run(work: Workspace, source: Dataset) -> tuple[Subject | None, list[str]]:
    """The subject and the cells that look like two types, once the run is named."""
    annotation = inspected_run(work, source)
    if annotation is None:
        st.button("Back to the reference", on_click=look_at, args=(work, None))
        return None, []
    q_from = work.study.inspector.second_file.q_from
    find = partial(annotation.subject, q_from=q_from)
    rows = np.flatnonzero(annotation.table["reason"] == DOUBLET)[:LISTED]
    cells = [annotation.cell_id(int(row)) for row in rows]
    first = cells[0] if cells else annotation.cell_id(0)
    return _subject(work, (annotation, q_from), find, first), cells


def _from_reference(work: Workspace) -> tuple[Subject | None, pd.DataFrame | None]:
    """The subject and the ranked cells, once the model is fitted."""
    if file := work.study.inspector.file:
        notes([f"{file} is no longer open, so this is a cell of the reference."])
        look_at(work, None)
    fitted = current_model(work)
    if fitted is None:
        return None, None
    model, suspects = fitted
    find = partial(reference_subject, model)
    return _subject(work, model, find, opening_cell(suspects)), suspects


def _subject(work: Workspace, fit: object, find: Callable[[str], Subject], first: str) -> Subject:
    """The chosen cell under this `fit`, else the `first`. It is kept, so that edits are quick."""
    settings = work.study.inspector
    kept_fit, subject = work.scratch.get(SUBJECT, (None, None))
    if kept_fit == fit and subject.cell == settings.cell:
        return subject
    try:
        subject = find(first if settings.cell is None else settings.cell)
    except PanelsmithError as error:
        notes([f"{error} This is another cell."])
        subject = find(first)
    if subject.cell != settings.cell:
        look_at(work, subject.cell, subject.file)
    work.scratch[SUBJECT] = fit, subject
    return subject
