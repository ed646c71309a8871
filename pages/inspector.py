"""Weigh one cell's markers for two candidate types, from the reference or from a typed table."""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views.inspector import cell_page
from panelsmith.app.views.q_editor import typed_page
from panelsmith.app.widgets import bound

MODES = {"cell": "Inspect a cell", "table": "Type or upload a q-table (needs no reference)"}

work = open_page("What type is this cell?")
mode = st.radio(
    "Where q comes from",
    list(MODES),
    format_func=MODES.__getitem__,
    horizontal=True,
    label_visibility="collapsed",
    help="q is the chance that a gene is detected in a cell of a given type.",
    **bound(work, "inspector.mode"),
)
if mode == "cell":
    cell_page(work)
else:
    typed_page(work)
