"""Give every cell of a second file a type and a verdict."""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views import run as annotation_view
from panelsmith.app.views.evidence import SECOND_SOURCE, current_annotation, detection_options
from panelsmith.app.views.file_picker import pick_source
from panelsmith.app.widgets import lead, notes

work = open_page("What types are the cells of another file?")
intro = st.container()
source = work.scratch[SECOND_SOURCE] = pick_source(work, "second", "The file to annotate")
if source is None:
    with intro:
        lead(
            "Open a second file, such as your finished FISH run, to give each of its cells a type."
        )
        notes(
            [
                "It needs no labels, and may hold only the panel's genes. Counts work best. Its "
                f"cells are compared with the {len(work.reference.types)} types of "
                f"{work.reference.source.name}."
            ]
        )
else:
    annotation_view.controls(work)
    if annotation := current_annotation(work, source):
        annotation_view.result(work, annotation)
    detection_options(work)
