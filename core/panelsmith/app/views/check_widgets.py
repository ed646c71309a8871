"""What the tabs of the Check page share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.widgets import (
    action,
    chart,
    lead,
    linked,
    number_box,
    percent_column,
    plain,
    table,
)
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted
from panelsmith.evaluation.candidate import Candidate, designed
from panelsmith.evaluation.separation import Separation, judge_panel
from panelsmith.evaluation.settings import FIND_DONOR, EvaluationSettings
from panelsmith.progress import Progress, part
from panelsmith.reference.labels import label_columns

Result = TypeVar("Result")

SINGLE_CELLS = ""
SCORE_HELP = (
    "The score runs from 0 to 1. It is high only if a type's cells are found and few other cells "
    "are taken for it. For several types it is their mean."
)
SCORE_TERM = f"{SCORE_HELP} Statisticians call it F1, and the mean macro F1."


def tested(
    work: Workspace,
    name: str,
    test: Callable[[Candidate, EvaluationSettings, Progress], Result],
    *depends_on: object,
) -> Result | None:
    """A test of the current panel, or None while the page shows its progress or what is wrong."""
    if (panel := panel_if_ready(work)) is None:
        return None
    reference, settings = work.reference, work.study.evaluation

    def compute(progress: Progress) -> Result:
        return test(designed(reference, panel, part(progress, 0, 0)), settings, progress)

    key = panel.design, panel.measured, settings.split, depends_on
    return in_background(work, name, key, compute)


def current_verdict(work: Workspace) -> Separation | None:
    return tested(work, "Testing the panel", judge_panel)


def add_genes(work: Workspace, genes: Sequence[str]) -> None:
    """The panel grows by these genes, and all of its others stay."""
    if panel := work.panel:
        kept = tuple(dict.fromkeys([*panel.genes, *genes]))
        grown = replace(panel.design, m=len(kept), keep=kept)
        work.change(f"Added {counted(len(genes), 'gene')}.", grown)


def scoring_options(work: Workspace) -> None:
    """How cells are held out and resampled."""
    reference, donor = work.reference, work.study.evaluation.donor
    names = {FIND_DONOR: "Donors or batches, if the file has them", SINGLE_CELLS: "Single cells"}
    columns = [
        name for name in label_columns(reference.source.obs) if name != reference.reading.label
    ]
    with st.expander("How the panel is tested"), st.container(horizontal=True):
        st.selectbox(
            "Leave out for testing",
            list(dict.fromkeys([*names, *columns, donor or SINGLE_CELLS])),
            format_func=lambda name: names.get(name, f"Whole groups of {name}"),
            help="Cells of one donor resemble each other, so a donor that the panel has never "
            "seen is the harder and fairer test. A column that goes with the cell type is no use.",
            width=330,
            **linked(
                work,
                "hold out",
                donor or SINGLE_CELLS,
                lambda name: work.set("evaluation.donor", name or None),
            ),
        )
        number_box(work, "Rounds of testing", "evaluation.folds")
        number_box(work, "Most cells", "evaluation.cells", step=1000)
        number_box(work, "Random draw", "evaluation.seed")
        number_box(work, "Repeats", "evaluation.runs")


def answer(sentences: Sequence[str]) -> None:
    """The headline, then the rest."""
    lead(sentences[0])
    st.markdown(plain(" ".join(sentences[1:])))


def warn_if_optimistic(lines: Sequence[str]) -> list[str]:
    """Warn of a score that is known to be too high, and give back the other notes."""
    warnings = [line for line in lines if line.startswith("Optimistic:")]
    for line in warnings:
        st.warning(plain(line), icon=":material/warning:")
    return [line for line in lines if line not in warnings]


def clickable_chart(
    work: Workspace, figure: go.Figure, name: str, help: str, take: Callable[[int, int], object]
) -> None:
    """A chart that hands the x and y of a clicked point to `take`."""
    # A new key after each click clears the selection, so that the same point can be clicked again.
    key = f"{name} {st.session_state.setdefault(f'{name} clicks', 0)}"

    def receive() -> None:
        st.session_state[f"{name} clicks"] += 1
        for point in st.session_state[key].selection.points[:1]:
            take(int(point["x"]), int(point["y"]))

    chart(figure, name, help, key=key, on_select=action(work, receive), selection_mode="points")


def score_column(title: str, help: str = SCORE_TERM) -> Any:
    return st.column_config.NumberColumn(title, format="%.2f", help=help)


def results_table(
    frame: pd.DataFrame, name: str, help: str, /, height: int | str = "auto", **headings: Any
) -> None:
    """The columns of `frame` that have a heading, either one given here or one that tabs share."""
    columns = {
        "type": "Type",
        "taken_for": "Taken for",
        "share": percent_column("Share of its cells"),
        "cells": "Cells tested",
        "gene": "Gene",
        "higher": st.column_config.TextColumn("Higher in", width=130),
        "f1": score_column("Score"),
        "macro_f1": score_column("Score"),
        "spread": score_column("Spread", "The standard deviation over the rounds of testing."),
        "finding": "Finding",
        **headings,
    }
    shown = [column for column in frame if columns.get(column) and frame[column].notna().any()]
    options = {"height": height, "placeholder": "", "column_order": shown, "column_config": columns}
    table(frame, name, help, **options)
