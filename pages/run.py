"""Name the cells of a run, judge its probes, and design version 2."""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views import run as view
from panelsmith.app.views.evidence import current_run
from panelsmith.app.widgets import lead, notes

work = open_page("Did my experiment work?")
intro = st.container()
source = view.pick_run(work)
if source is None:
    with intro:
        lead("Open your finished run, to name its cells and to see which probes worked.")
        notes(
            [
                "The output of Xenium, MERSCOPE or CosMx as a zip or a folder, or an .h5ad with "
                f"counts. It needs no labels. Its cells are compared with the "
                f"{len(work.reference.types)} types of {work.reference.source.name}."
            ]
        )
    view.offers(work)
else:
    with st.container():
        view.say_if_simulated(work)
        if run := current_run(work, source):
            view.result(work, run)
    view.controls(work)
