"""Load a reference, check how it was read, and arrange its cell types."""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views import reference as files
from panelsmith.app.views import reference_types as types
from panelsmith.app.widgets import lead, notes
from panelsmith.errors import counted, name_some
from panelsmith.reference.type_names import propose_matches

work = open_page("Which cells is the panel for?", loads_files=True)
reference = work.reference
with st.container():
    genes_row = files.welcome() if work.sample and not work.draft else None
features = counted(len(reference.genes), "gene" if reference.transform.is_rna else "marker")
if waiting := work.draft and work.draft.source:
    lead(f"{waiting.name} has {counted(len(waiting.obs), 'cell')}. Say below how to read them.")
else:
    noun = "cell" if reference.is_clustered else "labelled cell"
    cells, names = counted(reference.summary.sizes.sum(), noun), reference.donors.files
    unmatched = propose_matches(reference.types, reference.blocks, reference.donors)
    lead(
        f"{name_some(names)} {'have' if names[1:] else 'has'} {cells} in {len(reference.types)} "
        f"{'clusters' if reference.is_clustered else 'types'}, and {features}."
        + (" Some types seem to have two names: match them below." if unmatched else "")
    )
files.choose_file(work)
with st.container():
    files.how_to_read(work)
if genes_row:
    with genes_row:
        files.first_genes(work)

if not waiting:
    st.subheader("Cell types", anchor=False)
    with st.container():
        types.name_table(work)
    figures, controls = st.columns([3, 2], gap="large")
    with figures:
        types.pictures(work)
    with controls:
        types.edit_types(work)
        said_above = [mixture.sentence for mixture in reference.reading.mixtures]
        notes(note for note in reference.notes if note not in said_above)
    types.lineages(work)
