"""Steer the selection: gene lists, a base panel and priorities."""

from functools import partial

import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.views.design import priorities_form
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import bound, lead
from panelsmith.app.workspace import Workspace
from panelsmith.selection.panel import separation_sentence

LISTS = {
    "require": ("Required genes", "Always in the panel, and counted in m."),
    "exclude": ("Excluded genes", "Never chosen."),
    "base": ("Base panel", "Genes that you already own. They cost nothing of m."),
    "choose_from": ("Choose only from", "If you give a list, no other gene is chosen."),
}


def gene_list(work: Workspace, name: str) -> None:
    title, purpose = LISTS[name]
    path = f"design.{name}"
    gene_list_input(work, title, work.get(path), partial(work.set, path), key=name, help=purpose)


work = open_page("What must the panel respect?")
answer = st.container(height=112, border=False)  # Of one height, so that no box below it moves.
gene_list(work, "require")
st.checkbox(
    "A required gene that the reference lacks keeps its slot",
    help="For a transgene or reporter, such as GFP.",
    **bound(work, "design.keep_absent"),
)
for name in ("exclude", "base", "choose_from"):
    gene_list(work, name)
st.subheader("Priorities", anchor=False)
priorities_form(work)

with answer:
    if panel := panel_if_ready(work):
        lead(separation_sentence(panel))
        st.page_link("pages/design.py", label="See the panel", icon=":material/arrow_forward:")
