"""Named panels side by side."""

import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views import compare as compare_view
from panelsmith.app.views.scoring import scoring_options
from panelsmith.app.widgets import lead

work = open_page("Which panel is best?")
panel, comparison = panel_if_ready(work), None
# The answer has a fixed height and the results their own tab, so that no box moves as they come.
with st.container(height=72, border=False):
    if not work.study.panels:
        lead("Add another method's panel, or paste a list, to compare it with your own.")
    elif comparison := compare_view.current_comparison(work, panel):
        lead(comparison.headline)
titles = ["Side by side"] * bool(work.study.panels) + ["Add or edit panels"]
*results, yours = st.tabs(titles, default=titles[0])
if comparison:
    with results[0]:
        compare_view.side_by_side(comparison)
with yours:
    compare_view.add_method(work)
    if panel:
        compare_view.keep_current(work, panel)
    compare_view.add_list(work)
    compare_view.kept_panels(work)
scoring_options(work, runs=True)
