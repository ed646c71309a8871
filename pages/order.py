"""Check the panel, and download the order and the gene list."""

import streamlit as st

from panelsmith.app.background import current_panel
from panelsmith.app.navigation import open_page
from panelsmith.app.views.experiment_fish import platform_choice
from panelsmith.app.views.order import checklist_view, order_files
from panelsmith.app.views.order_imaging import plan_details, plan_view
from panelsmith.app.widgets import csv_button, download, lead, notes
from panelsmith.errors import counted
from panelsmith.report.gene_list import checklist_of, order_table, panel_workbook, plain_list

HEADINGS = {
    "gene": "Gene",
    "stain_for": "Stain for",
    "ensembl_id": "Ensembl id",
    "marks": "On in",
    "reason": "Why it is in the panel",
}

work = open_page("What do you order?")
if work.study.assay != "facs":
    platform_choice(work, "The platform that you order for")
reference, panel, comments = work.reference, current_panel(work), work.study.comments
genes, checklist = order_table(reference, panel), checklist_of(reference, panel)
size = counted(len(genes), "gene") + (" on top of your base panel" if panel.design.base else "")
if checklist:
    lead(f"{size}. {checklist.verdict}")
elif panel.design.assay:
    lead(f"{size}, most useful first.")
else:
    lead(f"{size}. Choose a platform above to check them and get the files for its vendor.")
notes(panel.notes)

if checklist:
    plan = plan_view(work, panel) if work.study.fish.by_eye else None
    order_files(work, panel, checklist.load, plan)
    if plan:
        plan_details(plan)
    checklist_view(work, checklist)

st.subheader("The list", anchor=False)
with st.container(horizontal=True):
    download(
        "Excel workbook",
        lambda: panel_workbook(reference, panel, comments),
        "panel.xlsx",
        help="With each gene's reasons, the markers of each type, the checks and your settings. "
        "Unlike CSV, it keeps SEPT2 from turning into a date.",
    )
    csv_button(genes, "panel", "CSV table", help="The table below.")
    download("Plain list", lambda: plain_list(panel), "panel.txt", help="One symbol a line.")
st.dataframe(
    genes,
    hide_index=True,
    column_order=["rank", *(column for column in HEADINGS if column in genes)],
    column_config={**HEADINGS, "rank": st.column_config.NumberColumn("#", width=40)},
)
st.caption("The most useful gene comes first. A base panel is not in the list.")
