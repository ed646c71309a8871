"""Move m and c, and see the panel and the types that it separates."""

import streamlit as st

from panelsmith.app.background import current_panel
from panelsmith.app.navigation import open_page
from panelsmith.app.views import panel as panel_view
from panelsmith.app.views.design import design_controls, held_genes
from panelsmith.app.widgets import lead, notes
from panelsmith.selection.panel import separation_sentence

work = open_page("Which genes tell your cell types apart?")
design_controls(work)
held_genes(work)
panel = current_panel(work)
lead(separation_sentence(panel))
above = st.container()
panel_view.pictures(work, panel)
with above:
    notes(panel.notes if panel.saved else [panel.trade, *panel.notes])
panel_view.details(work, panel)
panel_view.replace_form(work, panel)
