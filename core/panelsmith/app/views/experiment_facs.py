"""The FACS settings: any surface marker, or the lab's own antibodies."""

from __future__ import annotations

from functools import partial

import pandas as pd
import streamlit as st

from panelsmith.app.widgets import action, lead, notes, plain, steady, table, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.assays.facs.assay import HYPOTHESIS, Stock
from panelsmith.assays.facs.markers import antibody_layer, measures_protein, with_antibodies
from panelsmith.assays.facs.reagents import read_antibodies
from panelsmith.errors import counted
from panelsmith.reference.reference import Reference


def facs_settings(work: Workspace) -> None:
    """The FACS part of the Assay page."""
    reference, facs = work.reference, work.study.facs
    stock = facs.stock(reference)
    protein = measures_protein(reference)
    kind = "of your antibodies" if facs.antibodies else "stains" if protein else "surface markers"
    available = stock.markers["antigen"].nunique()
    lead(f"The panel may use {available:,} {kind}.")
    if 0 < available < work.design.m:
        st.button(
            f"Lower the panel's size from {work.design.m} to {available}",
            on_click=action(work, work.set, "design.m", available),
            help="A panel cannot hold more markers than there are to choose from.",
        )
    if not protein:
        st.warning(plain(HYPOTHESIS), icon=":material/science:")
    if layer := antibody_layer(reference):
        st.button(
            plain(f"Use this file's antibody counts ({layer})"),
            type="primary",
            on_click=action(work, lambda: work.use(with_antibodies(reference))),
            help="They measure what a sorter sees. The Reference page can switch back to RNA.",
        )
    antibody_list(work, reference)
    notes(stock.notes[:1])
    if available < len(stock.markers):
        notes(["Chains and clones of one antigen need one antibody, so they count as one marker."])
    with st.expander(f"Show the {counted(available, 'marker')}"):
        help = "What may be chosen, with routine cytometry antigens first."
        table(_marker_table(reference, stock), "FACS markers", help)
    st.page_link("pages/sort.py", label="Plan the gates of a sort", icon=":material/filter_alt:")


def antibody_list(work: Workspace, reference: Reference) -> None:
    """The lab's antibodies, pasted or uploaded, and what became of each."""
    entries = work.study.facs.antibodies
    store = partial(work.set, "facs.antibodies")
    typed, uploaded = st.columns([3, 2])
    typed.text_area(
        "Your lab's antibodies",
        placeholder="CD3 FITC, CD8 APC, HLA-DR-PE… Leave empty to use any surface marker",
        help="Only these may be chosen. Paste them as you keep them, fluorophores and all.",
        height=110,
        **steady(work, "antibodies", "\n".join(entries), store),
    )
    with uploaded:
        upload_once(
            work,
            "Add antibodies from a file",
            lambda name, content: store([*entries, *read_antibodies(content, name)]),
            key="antibodies file",
            help="Text, CSV or Excel. In a table, head the column Antibody, Antigen or Marker. "
            "A column headed Fluorophore is read too.",
            max_upload_size=50,
        )
    if entries:
        account = work.study.facs.stock(reference).account
        account.columns = pd.Index(["Your antibody", "Fluorophore", "Read as", "What became of it"])
        table(account, "your antibodies", "Every entry of your list.", height=250)


def _marker_table(reference: Reference, stock: Stock) -> pd.DataFrame:
    markers = stock.markers.sort_values("standing", kind="stable")
    means = reference.summary.mean[:, reference.genes.positions(list(markers.index))]
    frame = pd.DataFrame({"Marker": markers["name"], "In the file": markers.index})
    frame["Highest in"] = [reference.types[code] for code in means.argmax(axis=0)]
    return frame
