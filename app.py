"""The dashboard: navigation, and the sidebar that says what is loaded and chosen."""

import streamlit as st

from panelsmith.app.internals import forbid_address_lookup, forget_old_callbacks
from panelsmith.app.launch import announce
from panelsmith.app.navigation import navigate, sidebar
from panelsmith.app.session import current_workspace, keep, remember_tab
from panelsmith.app.widgets import errors_shown

forbid_address_lookup()
announce()
run_page = navigate()
with st.sidebar:
    status = st.container(gap="xxsmall")
    remember_tab()

with errors_shown():
    work = current_workspace()
    keep(work)
    with status:
        sidebar(work)
    run_page()
    keep(work)
forget_old_callbacks()
