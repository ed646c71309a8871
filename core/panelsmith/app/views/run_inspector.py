"""Choose a cell and its two candidates, and inspect it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.views.run_q_table import detection_options, q_table_tab
from panelsmith.app.views.run_state import RunView, current_run, look_at, tabs
from panelsmith.app.views.run_weighing import SIGNED, alternatives_tab, answer, sensitivity_tab
from panelsmith.app.widgets import action, bound, chart, linked, notes, percent_column, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError
from panelsmith.evidence.calls import DOUBLET
from panelsmith.evidence.inspection import Inspection, inspect_subject
from panelsmith.evidence.model import DetectionModel, chosen_model, opening_cell, ranked
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.settings import InspectorSettings, Ranking
from panelsmith.evidence.subject import Subject, cell_name, find_row
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress
from panelsmith.reference.cells import Cells, sample_per_type
from panelsmith.report.run_figures import calls_map, neighbours_figure, with_ring

LISTED, MAPPED = 100, 1_500
RANKINGS: dict[Ranking, tuple[str, str]] = {
    "contradictory": ("Contradictory", "Detected markers speak for the label and for a rival."),
    "ambiguous": ("Ambiguous", "Two types fit almost equally well."),
    "mislabelled": ("Possibly mislabelled", "Another type fits better than the label."),
}
HEADINGS = {"cell": "Cell", "label": "Label", "rival": "Rival", "against": "Against label"}
CANDIDATES = {
    "Weigh this type": "At first the cell's label, or else its best type.",
    "against this one": "At first the strongest rival.",
}
TABS = ["q-table", "Find a cell", "All types", "Sensitivity", "Other tables and rules"]


def cell_controls(work: Workspace, inspection: Inspection, cells: list[str]) -> None:
    """One row: the cell's id, the candidates, and the way to the next of `cells`."""
    subject, pair = inspection.subject, inspection.table.names
    source = subject.detections.source

    def find(text: str) -> None:
        look_at(work, cell_name(source, find_row(source, text)), subject.file)

    def choose(side: int, name: str) -> None:
        chosen = list(pair[::-1] if name == pair[1 - side] else pair)
        chosen[side] = name
        held = replace(work.study.inspector, cell=subject.cell, file=subject.file, prior=None)
        work.set("inspector", replace(held, a=chosen[0], b=chosen[1]))

    origin = f"in {subject.file}" if subject.file else f"label: {subject.label or 'none'}"
    first, *candidates, last = st.columns([4, 4, 4, 3.2], vertical_alignment="bottom")
    first.text_input(
        plain(f"Cell, {origin[:40]}"),
        help="Type any cell's id, or pick one under 'Find a cell'.",
        **linked(work, "cell id", subject.cell, find),
    )
    for side, (label, about) in enumerate(CANDIDATES.items()):
        link = linked(work, f"candidate {side}", pair[side], partial(choose, side))
        candidates[side].selectbox(label, subject.types, help=about, **link)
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


def find_tab(work: Workspace, inspection: Inspection, suspects: pd.DataFrame) -> None:
    """The ranked lists, and the map."""
    picks = work.view(RunView).picks
    left, right = st.columns([5, 4])
    with left:
        ranking: Ranking = st.radio(
            "Cells worth a look",
            list(RANKINGS),
            format_func=lambda name: RANKINGS[name][0],
            horizontal=True,
            help="Each cell is judged by a model that was fitted without it.",
            **bound(work, "inspector.ranking"),
        )
        top, key = ranked(suspects, ranking, LISTED), f"listed cells {ranking} {picks}"

        def pick() -> None:
            for row, _ in st.session_state[key]["selection"]["cells"]:
                look_at(work, top["cell"].iat[row])

        table(
            top[[*HEADINGS, "probability"]].rename(columns=HEADINGS),
            f"{ranking} cells",
            f"{RANKINGS[ranking][1]} Click a row to inspect it.",
            key=key,
            on_select=action(work, pick),
            selection_mode="single-cell",
            column_config={"probability": percent_column("Chance of label")},
            height=350,
        )
    with right:
        _cell_map(work, inspection, f"cell map {picks}")


def _cell_map(work: Workspace, inspection: Inspection, key: str) -> None:
    reference = work.reference
    columns = reference.genes.positions(inspection.subject.genes)

    def lay_out(_: Progress) -> tuple[Cells, np.ndarray]:
        from panelsmith.evaluation.embedding import embed  # scikit-learn is slow to import.

        sample, ids = reference.sample, reference.source.obs.index
        cells = sample.take(sample_per_type(sample.codes, ids[sample.rows], MAPPED))
        return cells, embed(cells, columns)

    def pick() -> None:
        for point in st.session_state[key]["selection"]["points"][:1]:
            look_at(work, cell_name(reference.source, cells.rows[point["customdata"]]))

    if drawn := in_background(work, "Drawing the map", columns.tolist(), lay_out):
        cells, xy = drawn
        figure = calls_map(xy, np.array(reference.types)[cells.codes], reference.lineages, 420)
        figure.update_traces(marker_size=6).update_layout(legend_orientation="h")
        chart(
            with_ring(figure, xy[cells.rows == inspection.subject.row]),
            "cell map",
            f"Click a cell to inspect it. A map (t-SNE) of {len(cells):,} of the "
            f"{reference.summary.sizes.sum():,} cells, from the markers alone.",
            key=key,
            on_select=action(work, pick),
            selection_mode="points",
        )


def neighbours_tab(work: Workspace, inspection: Inspection) -> None:
    """A run's cell among the nearest of its section."""
    if (near := inspection.subject.neighbours) is None:
        notes(["The file gives this cell no position or no neighbours."])
        return
    figure = neighbours_figure(near, work.reference.lineages)
    chart(figure, "neighbours", "The nearest cells of its section, with their calls and distances.")


def ranking_tab(work: Workspace, inspection: Inspection) -> None:
    """How all the types rank for this cell."""
    bars = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
    table(
        inspection.ranking.set_axis(["Type", "Evidence against the best", "Chance"], axis=1),
        "all types",
        "With your edits. The chances assume that the cell is of one of the reference's types.",
        column_config={"Evidence against the best": SIGNED, "Chance": bars},
    )


def cell_section(work: Workspace) -> None:
    """The cell and its candidates, the verdict, and one tab of detail."""
    settings, run_file = work.study.inspector, work.run and work.run.name
    prefers_run = settings.cell is None and not work.view(RunView).in_reference
    in_run = bool(run_file and (settings.file or prefers_run))
    with st.container():
        if run_file:
            st.button(
                "A cell of the reference" if in_run else "A cell of your run",
                icon=":material/swap_horiz:",
                type="tertiary",
                on_click=look_at,
                args=(work, None, None if in_run else run_file),
            )
        if in_run and (run := current_run(work)):
            run = work.cached(_with_thresholds, run, _detection_choices(work))
            cells = work.cached(_doublets, run)
            subject = _subject(work, run, run.query.source, [*cells, run.cell_id(0)][0])
            find = neighbours_tab
        elif not in_run and (fitted := _current_model(work)):
            model, suspects = fitted
            cells = list(ranked(suspects, settings.ranking, LISTED)["cell"])
            subject = _subject(work, model, None, opening_cell(suspects))
            find = partial(find_tab, suspects=suspects)
        else:
            detection_options(work, of_run=in_run)  # They may be what is wrong.
            return
        inspection = inspect_subject(subject, settings)
        cell_controls(work, inspection, cells)
        answer(inspection, inspection.remarks)

    with tabs(work, [TABS[0], "Neighbours" if in_run else TABS[1], *TABS[2:]], "tabs") as tab:
        (q_table_tab, find, ranking_tab, sensitivity_tab, alternatives_tab)[tab](work, inspection)


def _detection_choices(work: Workspace) -> InspectorSettings:
    """The settings that q depends on, and no others."""
    chosen = work.study.inspector
    return InspectorSettings(
        threshold=chosen.threshold, thresholds=chosen.thresholds, use_depth=chosen.use_depth
    )


def _current_model(work: Workspace) -> tuple[DetectionModel, pd.DataFrame] | None:
    """The reference's model and its ranked cells, or None while the page shows progress."""
    if (panel := panel_if_ready(work)) is None:
        return None
    settings = replace(_detection_choices(work), added=work.study.inspector.added)
    model = chosen_model(work.reference, panel.measured, settings)
    key = panel.measured, settings
    return in_background(work, "Weighing the cells", key, lambda p: (model, model.suspects(p)))


def _with_thresholds(run: Annotation, choices: InspectorSettings) -> Annotation:
    return replace(run, settings=choices)


def _doublets(run: Annotation) -> list[str]:
    rows = np.flatnonzero(run.table["reason"] == DOUBLET)[:LISTED]
    return [run.cell_id(int(row)) for row in rows]


def _subject(
    work: Workspace, cells: Annotation | DetectionModel, run: Dataset | None, first: str
) -> Subject:
    """The chosen cell, else the `first`. It is kept, so that edits are quick."""
    cell, file = work.study.inspector.cell, work.study.inspector.file
    if cell is not None and file != (run and run.name):
        notes([f"Your cell is in {file}, which is not open. Another cell is shown."])
    elif cell is not None:
        try:
            return work.cached(type(cells).subject, cells, cell)
        except PanelsmithError as error:
            notes([f"{error} Another cell is shown."])
    return work.cached(type(cells).subject, cells, first)
