"""What to expect of the panel: what it identifies, confuses and keeps."""

import streamlit as st

from panelsmith.app.background import current_panel
from panelsmith.app.navigation import open_page
from panelsmith.app.views import separation as separation_view
from panelsmith.app.views.scoring import scoring_options
from panelsmith.app.views.separation import confusions
from panelsmith.app.widgets import notes

work = open_page("Will the panel tell your cell types apart?")
panel = current_panel(work)
with st.container():
    if separation := separation_view.current_separation(work, panel):
        caveats = separation_view.verdict(work, separation)
        pairs, scores, maps = st.tabs(
            ["Confusions", "Scores", "What is kept"], key="separation tab", on_change="rerun"
        )
        if pairs.open:
            with pairs:
                confusions(work, panel, separation)
        if scores.open:
            with scores:
                separation_view.scores(separation)
        if maps.open:
            with maps:
                separation_view.what_is_kept(work, panel)
        notes(caveats)
scoring_options(work)
