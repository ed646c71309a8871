"""Choose again from other cells, and try the panel in a worse assay."""

import streamlit as st

from panelsmith.app.background import current_panel
from panelsmith.app.navigation import open_page
from panelsmith.app.views.scoring import scoring_options
from panelsmith.app.views.stability import resampling, stress_test

work = open_page("Will the panel hold up?")
panel = current_panel(work)
halves, noise, stress = st.tabs(
    ["Half of the cells", "Perturbed counts", "A worse assay"],
    key="stability tab",
    on_change="rerun",
)
if halves.open:
    with halves:
        resampling(work, panel, "subsample")
if noise.open:
    with noise:
        resampling(work, panel, "perturb")
if stress.open:
    with stress:
        stress_test(work, panel)
scoring_options(work, runs=True)
