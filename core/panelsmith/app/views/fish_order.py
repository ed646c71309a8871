"""The checklist and the download of a FISH order."""

from __future__ import annotations

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.widgets import lead, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.checklist import Checklist, check_order, fish_of
from panelsmith.assays.fish.order import CONTENTS, gene_list_file, order_bundle
from panelsmith.selection.panel import Panel

STATUSES = {"review": "⚠ Review", "not checked": "○ Not checked", "passed": "✓ Passed"}


def fish_order(work: Workspace, panel: Panel) -> None:
    """What to review before ordering, then the files for the vendor."""
    checklist = check_order(work.reference, None, panel)
    lead(checklist.verdict)
    _checklist(checklist)
    _downloads(work, panel)


def _checklist(checklist: Checklist) -> None:
    checks = checklist.table
    # As text, because a table would cut off these long sentences.
    if open_points := [
        f"{STATUSES[status]}: **{plain(check)}**. {plain(detail)}"
        for check, status, detail in checks.itertuples(index=False)
        if status != "passed"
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
    xenium = fish.platform == "xenium"
    st.caption(
        "One zip holds the Xenium gene list, backups for each gene, the reference for the panel "
        "designer and this checklist."
        if xenium
        else "One zip holds a plain gene list, backups for each gene and this checklist."
    )
    bundle = in_background(
        work,
        "Preparing the order",
        (panel.design, panel.genes),
        lambda progress: order_bundle(reference, None, panel, progress=progress),
        button="Prepare the order bundle",
    )
    name, content = gene_list_file(reference, panel)
    with st.container(horizontal=True):
        if bundle:
            st.download_button(
                "Download the order bundle",
                bundle.to_zip,
                f"{fish.platform if fish.platform != 'other' else 'fish'}_order.zip",
                "application/zip",
                type="primary",
                on_click="ignore",
                icon=":material/download:",
                help="Unpack it first: README.txt says what each file is for.",
            )
        st.download_button(
            "Xenium gene list only" if xenium else "Plain gene list only",
            content,
            name,
            on_click="ignore",
            icon=":material/download:",
            help=CONTENTS[name],
        )
    if bundle:
        notes(bundle.notes)
