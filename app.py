"""The dashboard: navigation, and the sidebar that says what is loaded and chosen."""

import streamlit as st

from panelsmith.app.internals import forbid_address_lookup, forget_old_callbacks
from panelsmith.app.launch import announce
from panelsmith.app.navigation import history_buttons, navigate
from panelsmith.app.session import current_workspace, keep, remember_tab
from panelsmith.app.widgets import errors_shown, plain
from panelsmith.errors import counted

forbid_address_lookup()
announce()
run_page = navigate()
with st.sidebar:
    status = st.container(gap="xxsmall")
    steps = st.container(gap="xxsmall")
    remember_tab()

with errors_shown():
    work = current_workspace()
    reference, design = work.reference, work.design
    status.markdown(f"**{plain(reference.source.name)}**")
    assay = f", for {design.assay.title}" if design.assay else ""
    status.caption(
        f"{reference.summary.sizes.sum():,} cells in {len(reference.types)} types  \n"
        f"m = {counted(design.m, 'gene')}, c = {design.c:g}{assay}"
    )
    with steps:
        history_buttons(work)
    keep(work)
    run_page()
    keep(work)
forget_old_callbacks()
