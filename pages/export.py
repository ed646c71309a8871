"""Download the gene list."""

import streamlit as st

from panelsmith.app.background import current_panel
from panelsmith.app.navigation import open_page
from panelsmith.app.views.fish_order import fish_order
from panelsmith.app.widgets import csv_button, lead, notes
from panelsmith.errors import counted
from panelsmith.report.gene_list import panel_table, panel_workbook, plain_list
from panelsmith.selection.explain import explain_panel

work = open_page("What do you hand over?")
reference, panel = work.reference, current_panel(work)
genes = panel_table(panel)
ids = int(panel.table["ensembl_id"].astype(bool).sum())
lead(
    f"{counted(len(genes), 'gene')}, most useful first"
    + (", with Ensembl ids" if ids else "")
    + (f" for {ids:,} of them" if 0 < ids < len(genes) else "")
    + (". The base panel is not in the list." if panel.base else ".")
)
notes(panel.notes)
with st.container(horizontal=True):
    st.download_button(
        "Plain list",
        plain_list(panel),
        "panel.txt",
        help="One symbol a line.",
        icon=":material/download:",
    )
    csv_button(genes, "panel", "CSV table", help="Symbols, ids and the types that each gene marks.")
    st.download_button(
        "Excel workbook",
        lambda: panel_workbook(reference, panel, explain_panel(reference, panel)),
        "panel.xlsx",
        help="With each gene's reasons. Unlike CSV, it keeps SEPT2 from turning into a date.",
        icon=":material/download:",
    )
if panel.design.assay and (checklist := panel.design.assay.check(reference, panel)):
    fish_order(work, panel, checklist)
else:
    st.page_link("pages/assay.py", label="For a FISH vendor's order files, choose the assay")

st.subheader("The list", anchor=False)
headings = {"rank": "#", "gene": "Gene", "ensembl_id": "Ensembl id", "marks": "High in"}
if genes["required"].any():
    headings["required"] = "Required"
st.dataframe(
    genes,
    hide_index=True,
    column_order=[column for column in headings if column in genes],
    column_config={**headings, "rank": st.column_config.NumberColumn("#", width=40)},
)
