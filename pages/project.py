"""Save and reopen the work, and write the report."""

from functools import partial

import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views.project import kept_here, open_box, save_button
from panelsmith.app.widgets import lead, linked
from panelsmith.report.report import panel_report

work = open_page("How do you keep and share this work?")
lead("A project file brings your work back later. A report shows it to anyone with a browser.")
reference, choices, panel = work.reference, work.study, panel_if_ready(work)

keep, share = st.columns(2, gap="large", border=True)
with keep:
    st.subheader("Project file", anchor=False)
    st.markdown(
        "It holds every choice and the genes, for you or a colleague to open later. It holds no "
        "cells, so keep the reference too."
    )
    save_button(work, panel)
    open_box(work, panel)
with share:
    st.subheader("Report", anchor=False)
    st.markdown(
        "One page that opens offline and prints: the verdict, each gene's reasons, the figures, "
        "the assay checklist, caveats and a methods paragraph."
    )
    report = None
    if panel:
        write = partial(panel_report, reference, panel, choices)
        report = in_background(
            work, "Writing the report", choices, write, button="Write the report"
        )
    if report:
        st.download_button(
            "Download the report",
            partial(str, report),
            "panel_report.html",
            "text/html",
            type="primary",
            icon=":material/download:",
            help="Open it in any browser, and print it from there for a PDF.",
        )

st.subheader("Kept on this computer", anchor=False)
kept_here(work)

st.subheader("Figures and tables", anchor=False)
st.radio(
    "Tables have a CSV button. Figures have a camera button in their corner, which saves them as",
    ["PNG", "SVG"],
    horizontal=True,
    help="SVG stays sharp at any size, and can be edited.",
    **linked(
        work,
        "format",
        st.session_state.get("figure format", "PNG"),
        lambda chosen: st.session_state.update({"figure format": chosen}),
    ),
)
