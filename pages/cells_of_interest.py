"""Steer the selection: gene lists, the types that matter, variation within types and gene sets."""

from functools import partial

import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views import goals
from panelsmith.app.views.fish_settings import base_panel
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import chart, described, lead
from panelsmith.app.workspace import Workspace
from panelsmith.report.panel_figures import spending_bar
from panelsmith.selection.panel import separation_sentence

LISTS = {
    "require": ("Required genes", "Always in the panel, and counted in m."),
    "prefer": (
        "Preferred genes",
        "Markers from the literature, say. Each is taken if it does nearly as well as our choice.",
    ),
    "exclude": ("Excluded genes", "Never chosen."),
    "choose_from": ("Choose only from", "If you give a list, no other gene is chosen."),
}


def gene_list(work: Workspace, name: str) -> None:
    title, purpose = LISTS[name]
    path = f"design.{name}"
    gene_list_input(work, title, work.get(path), partial(work.set, path), key=name, help=purpose)


work = open_page("What else should the panel do?")
answer = st.container(height=170, border=False)  # Of one height, so that no box below it moves.
genes, types, variation, sets = st.tabs(
    ["Gene lists", "Types that matter", "Variation within types", "Gene sets"]
)
with genes:
    gene_list(work, "require")
    st.checkbox(
        "Keep a place for a required gene that the reference lacks",
        **described(work, "design.keep_absent"),
    )
    gene_list(work, "exclude")
    base_panel(work)
    for name in ("choose_from", "prefer"):
        gene_list(work, name)
with types:
    goals.type_goals(work)
    st.subheader("Pairs that matter more, or not at all", anchor=False)
    goals.priorities_form(work)
with variation:
    goals.variation_goals(work)
with sets:
    goals.gene_sets(work)

with answer:
    if panel := panel_if_ready(work):
        lead(separation_sentence(panel))
        chart(spending_bar(panel), "how the panel is spent", "How the panel's places are spent.")
if panel:
    with genes:
        goals.passed_over(panel)
    with sets:
        goals.sets_met(panel)
