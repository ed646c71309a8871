"""Load a reference, check how it was read, and match, merge or leave out types."""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views.cell_types import edit_types, has_name_table, name_table
from panelsmith.app.views.reference import choose_file, how_to_read
from panelsmith.app.widgets import chart, lead, notes
from panelsmith.errors import counted, name_some
from panelsmith.reference.type_names import propose_matches
from panelsmith.report.panel_figures import cells_per_type

work = open_page("Which cells is the panel for?", loads_files=True)
reference = work.reference
features = counted(len(reference.genes), "gene" if reference.transform.is_rna else "marker")
if waiting := work.draft and work.draft.source:
    lead(f"{waiting.name} has {counted(len(waiting.obs), 'cell')}. Say below how to read them.")
else:
    noun = "cell" if reference.is_clustered else "labelled cell"
    cells, files = counted(reference.summary.sizes.sum(), noun), reference.donors.files
    unmatched = propose_matches(reference.types, reference.blocks, reference.donors)
    lead(
        f"{name_some(files)} {'have' if files[1:] else 'has'} {cells} in {len(reference.types)} "
        f"{'clusters' if reference.is_clustered else 'types'}, and {features}."
        + (" Some types seem to have two names: match them below." if unmatched else "")
    )
choose_file(work)
how_to_read(work)

if not waiting:
    st.subheader("Cell types", anchor=False)
    notes(reference.notes)
    if has_name_table(reference):
        name_table(work)
    figure, controls = st.columns([3, 2], gap="large")
    with figure:
        chart(cells_per_type(reference), "cells per type", "The cells that genes are chosen on.")
    with controls:
        edit_types(work)
