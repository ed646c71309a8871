"""The checklist and the download of a FISH order."""

from __future__ import annotations

from functools import partial

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.experiment_fish import vendors_list
from panelsmith.app.widgets import download, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.assays.fish.assay import fish_of
from panelsmith.assays.fish.checklist import Checklist
from panelsmith.assays.fish.crowding import PanelLoad
from panelsmith.assays.fish.imaging import ImagingPlan
from panelsmith.report.bench_sheet import bench_sheet, plan_headline, plan_warnings
from panelsmith.report.order_bundle import CONTENTS, XENIUM_LIST, order_bundle, xenium_list
from panelsmith.selection.panel import Panel

STATUSES = {"review": "⚠ Review", "not checked": "○ Not checked", "passed": "✓ Passed"}
ROLES = {"base": "base panel", "rescued": "let back in"}
TITLES = {
    "gene": "Gene",
    "role": "In the panel as",
    "check": "Check",
    "finding": "Finding",
    "status": "Result",
    "detail": "Detail",
}


def checklist_view(work: Workspace, checklist: Checklist) -> None:
    """What is still open, then every check."""
    st.subheader("Before you order", anchor=False)
    checks = checklist.table
    # As text, because a table would cut off these long sentences.
    if open_points := [
        f"{STATUSES[one.status]}: **{plain(one.check)}**. {plain(one.sentence(8))}"
        for one in checklist.checks
        if one.status != "passed"
    ]:
        st.markdown("  \n".join(open_points))
    if not work.study.fish.designable:
        with st.popover("Load the vendor's list", icon=":material/upload:"):
            vendors_list(work)
    if len(checklist.genes):
        table(
            checklist.genes.replace({"role": ROLES}).rename(columns=TITLES),
            "genes to review",
            "Every gene that fails a check. The rules do not stop genes that you required, "
            "own or let back in, and a type's best marker stays however bright it is.",
            height=220,
        )
    with st.expander(f"All {len(checks)} checks"):
        table(
            checks.replace({"status": STATUSES}).rename(columns=TITLES),
            "checklist",
            "The limits are those of the Experiment page. None of them stops you from ordering.",
            height="content",
        )


def order_files(work: Workspace, panel: Panel, load: PanelLoad, plan: ImagingPlan | None) -> None:
    """The whole order as a zip, and the vendor's list or the sheet for the bench alone."""
    reference, fish = work.reference, fish_of(panel)
    st.subheader("For the vendor", anchor=False)
    more = ", your reference for the vendor's panel designer" if fish.preset.has_designer else ""
    more = ", the probes and controls, the sheet for the bench" if fish.by_eye else more
    st.caption(f"One zip holds the gene list, backups for each gene{more} and the checks.")
    with st.container(horizontal=True):
        bundle = in_background(
            work,
            "Preparing the order",
            (panel.design, panel.genes),
            lambda progress: order_bundle(reference, None, panel, progress=progress),
            button="Prepare the order" if fish.preset.has_designer else None,
        )
        if bundle:
            name = f"{fish.platform}_order.zip"
            about = "Unpack it first: README.txt says what each file is for."
            download("Download the order", bundle.to_zip, name, help=about, type="primary")
        if fish.preset.has_designer:
            listing = partial(xenium_list, reference, panel, load)
            download("Xenium gene list only", listing, XENIUM_LIST, help=CONTENTS[XENIUM_LIST])
        if plan:
            name = "bench_sheet.html"
            download("Sheet for the bench", partial(bench_sheet, plan), name, help=CONTENTS[name])
    if bundle:
        shown = [plan_headline(plan), *plan_warnings(plan)] if plan else []
        notes(note for note in bundle.notes if note not in shown)
