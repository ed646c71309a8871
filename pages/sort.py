"""How do you sort these cells?"""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views.sort import (
    choose_target,
    gate_plots,
    marker_options,
    plan_if_ready,
    plan_overview,
    sort_controls,
    target_figures,
)
from panelsmith.app.widgets import lead, notes, plain

work = open_page("How do you sort these cells?")
sort_controls(work)
with st.container():
    if plan := plan_if_ready(work):
        lead(plan.headline)
        if plan.measured.layer != work.reference.reading.layer:
            notes(["Planned from this file's antibody counts, rather than the RNA that is loaded."])
        target = choose_target(work, plan)
        if warnings := plan.warnings_for(target):
            st.warning("  \n".join(map(plain, warnings)), icon=":material/science:")
        gate_plots(work, plan, target)
        target_figures(work, plan, target)
        plan_overview(plan)
        notes(plan.notes)
marker_options(work)
