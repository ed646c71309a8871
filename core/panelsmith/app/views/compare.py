"""Named panels: keeping them, and their scores side by side."""

from __future__ import annotations

from contextlib import suppress

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.views.scoring import F1_HELP, score_column
from panelsmith.app.widgets import action, chart, lead, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, counted
from panelsmith.evaluation.compare import Comparison, compare
from panelsmith.evaluation.evaluate import GeneList
from panelsmith.genes.match import match_genes
from panelsmith.progress import Progress
from panelsmith.reference.reference import Reference
from panelsmith.report.robustness_figures import comparison_heatmap
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import saved_panel
from panelsmith.study import NamedPanel

CURRENT = "Current panel"


def _listed(panel: Panel) -> tuple[str, ...]:
    return *panel.base, *panel.genes


def _keep(work: Workspace, name: str, panel: NamedPanel) -> None:
    name, choices = name.strip(), work.study
    if name in choices.panels or name == CURRENT:
        raise PanelsmithError(
            f"There is already a panel called '{name}'. Give this one another name."
        )
    work.set("panels", {**choices.panels, name: panel})


def _free_name(work: Workspace, wish: str) -> str:
    names = [wish, *(f"{wish} ({number})" for number in range(2, len(work.study.panels) + 2))]
    return next(name for name in names if name not in work.study.panels)


def keep_current(work: Workspace, panel: Panel) -> None:
    """Give the current panel a name."""
    design = panel.design
    usual = _free_name(work, f"{design.method}, m = {design.m}, c = {design.c:g}")

    def keep() -> None:
        _keep(
            work, st.session_state["kept name"].strip() or usual, NamedPanel(_listed(panel), design)
        )
        st.session_state["kept name"] = ""

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input(
            "Name for the current panel",
            placeholder=usual,
            key="kept name",
            help="Keep it, change your settings, and come back to compare the two.",
        )
        st.button("Keep this panel", icon=":material/bookmark_add:", on_click=action(work, keep))


def add_list(work: Workspace) -> None:
    """Paste or upload a list, and give it a name."""
    entries, usual = work.scratch.get("pasted panel", ()), _free_name(work, "Pasted list")

    def add() -> None:
        if not (genes := work.scratch.get("pasted panel")):
            raise PanelsmithError("The list is empty. Paste or upload its genes first.")
        _keep(work, st.session_state["pasted name"].strip() or usual, NamedPanel(genes))
        work.scratch["pasted panel"], st.session_state["pasted name"] = (), ""

    gene_list_input(
        work,
        "Genes of another panel",
        entries,
        lambda genes: work.scratch.update({"pasted panel": genes}),
        key="pasted panel",
        help="From a paper, a vendor or a colleague. Genes that the reference lacks are left out.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("Name for the list", placeholder=usual, key="pasted name", help="Optional.")
        st.button("Add this list", icon=":material/add:", on_click=action(work, add))


def kept_panels(work: Workspace) -> None:
    """The named panels, each with a way to remove it."""

    def remove(name: str) -> None:
        panels = dict(work.study.panels)
        work.scratch["removed"] = name, panels.pop(name)
        work.set("panels", panels)

    def bring_back() -> None:
        _keep(work, *work.scratch["removed"])
        del work.scratch["removed"]

    with st.container(horizontal=True):
        for name, kept in work.study.panels.items():
            st.button(
                plain(f"Remove {name}"),
                key=f"remove {name}",
                icon=":material/close:",
                help=plain(f"{counted(len(kept.genes), 'gene')}: {', '.join(kept.genes[:100])}"),
                on_click=action(work, remove, name),
            )
        if "removed" in work.scratch:
            title = plain(f"Bring back {work.scratch['removed'][0]}")
            st.button(title, icon=":material/undo:", on_click=action(work, bring_back))


def current_comparison(work: Workspace, panel: Panel | None) -> Comparison | None:
    """The named panels and, unless it is one of them, the current panel."""
    reference, study = work.reference, work.study
    if panel and NamedPanel(_listed(panel), panel.design) in study.panels.values():
        panel = None

    def compute(progress: Progress) -> Comparison:
        panels: dict[str, GeneList] = {CURRENT: panel} if panel else {}
        panels |= {name: _as_kept(reference, kept) for name, kept in study.panels.items()}
        design, settings = study.design, study.evaluation
        return compare(reference, panels, design, settings, progress, skip_missing=True)

    key = (panel, study.design, study.panels, study.evaluation.split, study.evaluation.runs)
    return in_background(work, "Comparing the panels", key, compute)


def _as_kept(reference: Reference, kept: NamedPanel) -> GeneList:
    """The genes with their design, unless that does not fit this reference."""
    with suppress(PanelsmithError):
        if kept.design:
            base = match_genes(kept.design.base, reference.genes).genes
            return saved_panel(reference, kept.design, [g for g in kept.genes if g not in base])
    return kept.genes


def side_by_side(comparison: Comparison) -> None:
    """Scores, F1 per type and overlap."""
    lead(comparison.headline)
    chart(comparison_heatmap(comparison), "F1 by type", F1_HELP)
    table(
        comparison.table("scores"),
        "panels compared",
        "All panels face the same held-out cells. The Jaccard index says how much of a panel comes "
        "back from half of the cells; a fixed list has none.",
        placeholder="",
        column_config={
            "panel": "Panel",
            "genes": "Genes",
            "macro_f1": score_column("Macro F1"),
            "spread": score_column("Spread", "The standard deviation over the folds."),
            "f1_as_measured": score_column("As measured", "From the panel's own counts alone."),
            "f1_low_detection": score_column(
                "At 25% detection", "With a quarter of the molecules."
            ),
            "jaccard": score_column("Jaccard"),
            "scored": "Scored",
        },
    )
    notes(comparison.notes)
    if len(comparison.panels) > 1:
        left, right = st.columns(2)
        with left:
            table(
                comparison.table("overlap"), "shared genes", "The number of genes in both panels."
            )
        with right:
            table(comparison.table("genes"), "genes by panel", "Who has each gene.", height=250)
