"""Choose the experiment, which limits the genes that may be chosen."""

import streamlit as st

from panelsmith.app.background import panel_soon
from panelsmith.app.navigation import open_page
from panelsmith.app.views.experiment_facs import facs_settings
from panelsmith.app.views.experiment_fish import fish_settings
from panelsmith.app.widgets import lead, linked

ASSAYS = {"none": "Not decided", "fish": "FISH (Xenium, MERSCOPE, RNAscope…)", "facs": "FACS"}
SETTINGS = {"fish": fish_settings, "facs": facs_settings}

work = open_page("Which experiment is the panel for?")


def choose(kind: str) -> None:
    work.use_experiment(work.study.fish.platform if kind == "fish" else kind)


st.radio(
    "Assay",
    list(ASSAYS),
    format_func=ASSAYS.__getitem__,
    horizontal=True,
    help="It limits which genes may be chosen. Each platform keeps its own size and base panel.",
    **linked(work, "assay", work.study.assay, choose),
)
if show_settings := SETTINGS.get(work.study.assay):
    show_settings(work)
else:
    panel_soon(work)  # So that choosing an assay can show which genes came and went.
    lead("No experiment is chosen, so the panel may hold genes that yours cannot measure.")
    st.markdown(
        "- **FISH** leaves out genes that are too dim or too bright to image, keeps every cell "
        "type from being crowded with spots, and prepares the files for the vendor.\n"
        "- **FACS** chooses among surface markers, or among the antibodies that your lab has, and "
        "leads to a sort plan."
    )
