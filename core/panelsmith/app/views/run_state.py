"""What the parts of the Run page share: the open section, and the run with its calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.views.file_picker import open_run
from panelsmith.app.widgets import linked
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.markers import marker_columns
from panelsmith.evidence.model import annotate_chosen
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.genes.lists import parse_gene_list
from panelsmith.io.dataset import Dataset

SECTIONS = {"run": "Your run", "cell": "Cell inspector", "table": "Type or upload a q-table"}
NAMING = "Naming the cells"


@dataclass
class RunView:
    """Where the user is. `picks` renews the keys of lists and maps, to clear their selection."""

    section: str = ""
    tabs: dict[str, str] = field(default_factory=dict)
    in_reference: bool = False
    picks: int = 0
    map_colour: str = ""
    zoom: tuple[object, np.ndarray] | None = None


def choose_section(work: Workspace) -> str:
    """The switch between the run, the inspector and a typed table."""
    view, settings = work.view(RunView), work.study.inspector
    if view.section != "run" and (view.section or (settings.cell and not work.study.run_file)):
        view.section = settings.mode  # It follows Undo.
    view.section = view.section or ("table" if settings.mode == "table" else "run")

    def choose(section: str) -> None:
        view.section = section
        if section != "run":
            work.set("inspector.mode", section)

    st.segmented_control(
        "Show",
        list(SECTIONS),
        format_func=SECTIONS.__getitem__,
        required=True,
        label_visibility="collapsed",
        **linked(work, "run section", view.section, choose),
    )
    return view.section


def look_at(work: Workspace, cell: str | None, file: str | None = None) -> None:
    """Open a cell of the reference, or of the run called `file`, in the inspector."""
    work.set("inspector", work.study.inspector.looking_at(cell, file))
    view = work.view(RunView)
    view.section, view.in_reference, view.picks = "cell", file is None, view.picks + 1


@contextmanager
def tabs(work: Workspace, names: Sequence[str], key: str) -> Iterator[int]:
    """Tabs of which only the open one is drawn: the block, which is given its position."""
    opened = work.view(RunView).tabs
    if st.session_state.get(key) not in names:
        st.session_state[key] = opened[key] if opened.get(key) in names else names[0]
    made = st.tabs(names, key=key, on_change="rerun")
    position = next((k for k, tab in enumerate(made) if tab.open), 0)
    opened[key] = names[position]
    with made[position]:
        yield position


def current_run(work: Workspace, source: Dataset | None = None) -> Annotation | None:
    """The project's run with its calls, or None if it has none or the page shows progress."""
    if (source := source or open_run(work)) is None:
        return None
    reference, chosen, genes = work.reference, work.study.inspector, list[str]()
    choices = replace(chosen.second_file, q_from="run", add=None)
    if choices.markers == "panel":
        if (panel := panel_if_ready(work)) is None:
            return None
        genes = [*panel.measured, *chosen.added]
    settings = InspectorSettings(use_depth=chosen.use_depth, second_file=choices)
    annotate = partial(annotate_chosen, reference, genes, source, settings)
    return in_background(work, NAMING, (source, settings, genes), annotate)


def genes_box(work: Workspace, label: str, path: str, *, placeholder: str, help: str) -> None:
    """A line of genes of the reference, tied to the choice at `path`."""
    refused = f"{path} refused"

    def store(text: str) -> None:
        st.session_state[refused] = text  # So that one misspelt gene does not cost the whole line.
        entries, names = parse_gene_list(text), work.reference.genes.names
        kept = [entry for entry in entries if entry in work.get(path)]
        new = [entry for entry in entries if entry not in kept]
        work.set(path, (*kept, *names[marker_columns(work.reference, new) if new else []]))
        del st.session_state[refused]

    shown = st.session_state.pop(refused, ", ".join(work.get(path)))
    st.text_input(label, placeholder=placeholder, help=help, **linked(work, path, shown, store))
