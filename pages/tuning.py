"""Held-out scores over a range of m and c."""

import streamlit as st

from panelsmith.app.background import panel_soon
from panelsmith.app.navigation import open_page
from panelsmith.app.views import tuning as tuning_view
from panelsmith.app.views.scoring import scoring_options

work = open_page("How many genes do you need, and which c?")
panel_soon(work)  # So that applying a point can show which genes came and went.
tuning_view.controls(work)
size, separation = st.tabs(
    ["Number of genes m", "Separation c"], key="tuning tab", on_change="rerun"
)
if size.open:
    with size:
        tuning_view.by_size(work)
if separation.open:
    with separation:
        tuning_view.by_separation(work)
scoring_options(work)
