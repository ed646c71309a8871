"""Whether to order the panel, and the tests behind the answer."""

import streamlit as st

from panelsmith.app.navigation import open_page
from panelsmith.app.views import (
    check_compare,
    check_confusions,
    check_size,
    check_stability,
    check_verdict,
)
from panelsmith.app.views.check_widgets import scoring_options

TABS = {
    "Verdict": check_verdict.verdict,
    "Confusions": check_confusions.confusions,
    "Scores": check_verdict.scores,
    "Variation": check_verdict.variation,
    "Stability": check_stability.stability,
    "A worse assay": check_stability.stress,
    "Best m and c": check_size.size_and_separation,
    "Compare": check_compare.compare_panels,
}

work = open_page("Should you order this panel?")
tabs = st.tabs(list(TABS), key="check tab", on_change="rerun")
for tab, show in zip(tabs, TABS.values(), strict=True):
    if tab.open:
        with tab:
            show(work)
scoring_options(work)
