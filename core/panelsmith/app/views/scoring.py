"""What the pages that score a panel share: their options, their answer, and clicks on charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from panelsmith.app.widgets import action, chart, lead, linked, number_box, plain
from panelsmith.app.workspace import Workspace
from panelsmith.evaluation.settings import FIND_DONOR
from panelsmith.reference.labels import label_columns

SINGLE_CELLS = ""
SCORE_HELP = (
    "The score runs from 0 to 1. It is high only if a type's cells are found and few other cells "
    "are taken for it. For several types it is their mean."
)
SCORE_TERM = f"{SCORE_HELP} Statisticians call it F1, and the mean macro F1."


def scoring_options(work: Workspace, *, runs: bool = False) -> None:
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
        if runs:
            number_box(work, "Repeats", "evaluation.runs")


def answer(sentences: Sequence[str]) -> None:
    """The headline, then the rest as a list."""
    lead(sentences[0])
    points(sentences[1:])


def warn_if_optimistic(lines: Sequence[str]) -> list[str]:
    """Warn of a score that is known to be too high, and give back the other notes."""
    warnings = [line for line in lines if line.startswith("Optimistic:")]
    for line in warnings:
        st.warning(plain(line), icon=":material/warning:")
    return [line for line in lines if line not in warnings]


def points(sentences: Sequence[str]) -> None:
    st.markdown("\n".join(f"- {plain(sentence)}" for sentence in sentences))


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
