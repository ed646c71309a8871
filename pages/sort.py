"""How do you sort these cells?"""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views.sort import (
    choose_target,
    departure,
    downloads,
    gating_tree,
    marker_options,
    own_strategy,
    plan_if_ready,
    sort_controls,
    target_figures,
)
from panelsmith.app.views.sort_colours import colours_section
from panelsmith.app.widgets import lead, notes, plain

work = open_page("How do you sort these cells?")
st.caption("For an analysis panel, go straight to [colours and controls](#colours).")
sort_controls(work)
marker_options(work)
if plan := plan_if_ready(work):
    lead(plan.headline)
    if plan.reference.reading.layer != work.reference.reading.layer:
        notes(["Planned from this file's antibody counts, rather than the RNA that is loaded."])
    if plan.warnings:
        st.warning("  \n".join(map(plain, plan.warnings)), icon=":material/science:")
    departure(work, plan)
    gating_tree(work, plan)
    target = choose_target(work, plan)
    target_figures(work, plan, target)
    own_strategy(work, plan, target)
    downloads(plan)
    notes(plan.notes)
colours_section(work, plan)
