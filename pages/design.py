"""Move m and c, and work through the list of genes."""

import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views import design, design_offers, design_table
from panelsmith.app.views.design_details import details
from panelsmith.app.views.design_gene import gene_pane
from panelsmith.app.views.gene_sets import modules_and_pairs
from panelsmith.app.widgets import notes
from panelsmith.review.lookup import explain_gene

work = open_page("Which genes go in your panel?")
c_column = design.controls(work)
with st.container(key="design_headline"):
    if panel := panel_if_ready(work):
        design.headline(work, panel)
toolbar = st.container(horizontal=True, gap="xsmall")
with toolbar.popover("Modules and pairs"):  # Even without a panel, so that it stays open.
    modules_and_pairs(work)
if panel:
    with toolbar:
        design_table.workbook_controls(work, panel)
        design_offers.lineage_offers(work, panel)
        design_offers.ambient_offer(work, panel)
        design_offers.symbols_offer(work, panel)
    selected = work.view(design_table.TableState).selected
    found = work.cached(explain_gene, work.reference, panel, selected) if selected else None
    with st.container():
        design_table.workbook_conflicts(work)
    beside = st.container(horizontal=True, wrap=False)
    with beside.container():
        design_table.gene_table(work, panel, found.gene if found else "")
    with st.container():
        notes(panel.notes)
    with st.container(horizontal=True):
        st.page_link("pages/check.py", label="Separation and stability", icon=":material/rule:")
        st.page_link("pages/run.py", label="Inspect a cell", icon=":material/search:")
    if found:
        with beside.container(width=350, border=True, gap="xsmall", key="design_pane"):
            gene_pane(work, panel, found)
    details(work, panel)
with c_column:  # Last, because its range takes a search of its own.
    design.c_slider(work)
