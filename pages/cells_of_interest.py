"""The types that the panel is for, and the gene lists, sets and variation that it also serves."""

import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views import cells_of_interest as view
from panelsmith.app.views.design import held_genes
from panelsmith.app.views.gene_sets import gene_sets
from panelsmith.app.widgets import chart, lead
from panelsmith.report.panel_figures import spending_bar

work = open_page("Which cells and genes are you after?")
lead(view.targets_sentence(work))
view.targets(work)
if work.design.keep:
    held_genes(work)
spending = st.container(height=125, border=False)  # Of one height, so that no box below it moves.
genes, sets, pairs, variation = st.tabs(
    ["Gene lists", "Gene sets", "Priorities", "Variation within types"]
)
with genes:
    view.gene_lists(work)
with sets:
    gene_sets(work)
with pairs:
    view.priorities_form(work)
with variation:
    view.variation_goals(work)

with spending:
    if panel := panel_if_ready(work):
        chart(spending_bar(panel), "how the panel is spent", "How the panel's places are spent.")
if panel:
    with genes:
        view.passed_over(panel)
    with sets:
        view.sets_met(panel)
