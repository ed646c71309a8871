"""Named panels side by side."""

import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views import compare as compare_view
from panelsmith.app.views.scoring import scoring_options
from panelsmith.app.widgets import lead

work = open_page("Which panel is best?")
with st.container():
    panel = panel_if_ready(work)
    if not work.study.panels:
        lead("Add another method's panel, or paste a list, to compare it with your own.")
    elif comparison := compare_view.current_comparison(work, panel):
        compare_view.side_by_side(comparison)

st.subheader("Your panels", anchor=False)
compare_view.kept_panels(work)
compare_view.add_method(work)
if panel:
    compare_view.keep_current(work, panel)
compare_view.add_list(work)
scoring_options(work, runs=True)
