"""The checklist and the download of a FISH order."""

from __future__ import annotations

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.widgets import lead, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.assay import fish_of
from panelsmith.assays.fish.checklist import Checklist
from panelsmith.selection.panel import Panel

STATUSES = {"review": "⚠ Review", "not checked": "○ Not checked", "passed": "✓ Passed"}


def fish_order(work: Workspace, panel: Panel, checklist: Checklist) -> None:
    """What to review before ordering, then the files for the vendor."""
    lead(checklist.verdict)
    _checklist(checklist)
    _downloads(work, panel)


def _checklist(checklist: Checklist) -> None:
    checks = checklist.table
    # As text, because a table would cut off these long sentences.
    if open_points := [
        f"{STATUSES[one.status]}: **{plain(one.check)}**. {plain(one.said(8))}"
        for one in checklist.checks
        if one.status != "passed"
    ]:
        st.markdown("  \n".join(open_points))
    if len(checklist.genes):
        table(
            checklist.genes.rename(columns=str.capitalize),
            "genes to review",
            "Every gene that fails a check. Required, base and rescued genes bypass the rules.",
            height=220,
        )
    with st.expander(f"All {len(checks)} checks"):
        table(
            checks.assign(status=checks["status"].map(STATUSES)).rename(columns=str.capitalize),
            "checklist",
            "The limits are those of the Assay page. None of them stops you from ordering.",
            height="content",
        )


def _downloads(work: Workspace, panel: Panel) -> None:
    reference, fish = work.reference, fish_of(panel)
    st.subheader("Files for the vendor", anchor=False)
    listing = fish.preset.gene_list
    upload = ", the reference for the panel designer" * fish.preset.takes_reference
    st.caption(f"One zip holds the gene list, backups for each gene{upload} and this checklist.")
    bundle = in_background(
        work,
        "Preparing the order",
        (panel.design, panel.genes),
        lambda progress: fish.order(reference, panel, progress=progress),
        button="Prepare the order bundle",
    )
    with st.container(horizontal=True):
        if bundle:
            st.download_button(
                "Download the order bundle",
                bundle.to_zip,
                f"{fish.platform}_order.zip",
                "application/zip",
                type="primary",
                on_click="ignore",
                icon=":material/download:",
                help="Unpack it first: README.txt says what each file is for.",
            )
        st.download_button(
            f"{listing.title} only",
            fish.gene_list(reference, panel),
            listing.file,
            on_click="ignore",
            icon=":material/download:",
            help=listing.about,
        )
    if bundle:
        notes(bundle.notes)
