"""The models behind the inspector and the run's page, and the controls that they share."""

from __future__ import annotations

import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.widgets import bound, linked, number_box
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.detection import open_query
from panelsmith.evidence.fit import find_suspects, marker_columns
from panelsmith.evidence.model import DetectionModel, annotate_chosen, fit_model, markers
from panelsmith.evidence.run import Annotation
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.genes.lists import parse_gene_list
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress, part

SECOND_SOURCE = "second source"
RULES = {"auto": "Automatic", "value": "Above one value", "split": "Split each gene in two"}


def _detection_key(settings: InspectorSettings) -> object:
    return settings.threshold, dict(settings.thresholds), settings.use_depth


def panel_markers(work: Workspace) -> list[str] | None:
    """The current panel and the genes added to it, once the panel is chosen."""
    panel = panel_if_ready(work)
    return markers(work.reference, panel.measured, work.study.inspector) if panel else None


def current_model(work: Workspace) -> tuple[DetectionModel, pd.DataFrame] | None:
    """The reference's model and its ranked cells, or None while the page shows progress."""
    reference, settings, genes = work.reference, work.study.inspector, panel_markers(work)
    if genes is None:
        return None

    def fit(progress: Progress) -> tuple[DetectionModel, pd.DataFrame]:
        model = fit_model(reference, genes, settings, part(progress, 0, 0.7))
        return model, find_suspects(model, part(progress, 0.7, 1))

    return in_background(work, "Estimating q", (genes, _detection_key(settings)), fit)


def current_annotation(work: Workspace, source: Dataset) -> Annotation | None:
    """The annotation of the second file, or None while the page shows progress."""
    reference, settings = work.reference, work.study.inspector
    options = settings.second_file
    panel = panel_markers(work) if options.markers == "panel" else []
    if panel is None:
        return None

    def annotate(progress: Progress) -> Annotation:
        genes = panel if options.markers == "panel" else None
        return annotate_chosen(reference, genes, open_query(source, reference), settings, progress)

    key = (source, panel, options, _detection_key(settings))
    return in_background(work, "Annotating cells", key, annotate)


def genes_box(work: Workspace, label: str, path: str, *, placeholder: str, help: str) -> None:
    """A line of genes of the reference, tied to the choice at `path`."""

    refused = f"{path} refused"

    def store(text: str) -> None:
        st.session_state[refused] = text  # So that one misspelt gene does not cost the whole line.
        entries = parse_gene_list(text)
        names = work.reference.genes.names
        work.set(path, tuple(names[marker_columns(work.reference, entries)]) if entries else ())
        del st.session_state[refused]

    shown = st.session_state.pop(refused, ", ".join(work.get(path)))
    st.text_input(label, placeholder=placeholder, help=help, **linked(work, path, shown, store))


def marker_controls(work: Workspace) -> None:
    """Genes beyond the panel, and the options for detection."""
    settings = work.study.inspector
    if not (settings.file and settings.second_file.markers == "shared"):
        genes_box(
            work,
            "Add genes to the panel's",
            "inspector.added",
            placeholder="Symbols or Ensembl ids, separated by commas",
            help="Any gene of the reference. They count here and on the Annotate page; the panel "
            "itself does not change.",
        )
    detection_options(work)


def detection_options(work: Workspace) -> None:
    """The threshold and depth."""
    threshold = work.study.inspector.threshold
    rule = threshold if isinstance(threshold, str) else "value"

    def choose(chosen: str) -> None:
        work.set("inspector.threshold", 0.0 if chosen == "value" else chosen)

    with st.expander("Detection threshold and depth"):
        left, middle, right = st.columns(3, vertical_alignment="bottom")
        left.selectbox(
            "What counts as detected",
            list(RULES),
            format_func=RULES.__getitem__,
            help="Automatic: any RNA above zero, but for a gene with a background in most cells, a "
            "count above that; protein is split into a low and a high group. The column 'Above' of "
            "the inspector's q-table shows each gene's threshold, and can be edited.",
            **linked(work, "threshold rule", rule, choose),
        )
        if rule == "value":
            units = "In the units of the file. For counts, 1 means at least two molecules."
            path = "inspector.threshold"
            number_box(
                work, "Detected above", path, where=middle, step=1.0, format="%g", help=units
            )
        right.checkbox(
            "Take depth into account",
            help="A miss in a shallow cell says less. Left-out cells decide how much less.",
            **bound(work, "inspector.use_depth"),
        )
