"""Named panels: keeping them, and their scores side by side."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import streamlit as st

from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.views.check_widgets import SCORE_HELP, results_table, score_column
from panelsmith.app.views.design import METHOD_NAMES
from panelsmith.app.views.gene_list import gene_list_input
from panelsmith.app.widgets import action, chart, lead, notes, percent_column, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, counted
from panelsmith.evaluation.candidate import GeneList
from panelsmith.evaluation.compare import BROAD_SHARE, LOW_DETECTION, Comparison, compare
from panelsmith.genes.match import match_genes
from panelsmith.progress import Progress
from panelsmith.reference.reference import Reference
from panelsmith.report.robustness_figures import comparison_heatmap
from panelsmith.selection.design import Design, Method
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import saved_panel, select
from panelsmith.study import NamedPanel

CURRENT = "Current panel"


@dataclass
class Unsaved:
    """The design of a panel that is being chosen, a pasted list, and a named list being edited."""

    design: Design | None = None
    pasted: tuple[str, ...] = ()
    edited_name: str | None = None
    edited: tuple[str, ...] = ()


def compare_panels(work: Workspace) -> None:
    """The answer has a fixed height and the results their own tab, so that no box moves."""
    panel, comparison = panel_if_ready(work), None
    with st.container(height=72, border=False):
        if not work.study.panels:
            lead("Add another method's panel, or paste a list, to compare it with your own.")
        elif comparison := current_comparison(work, panel):
            lead(comparison.headline)
    titles = [*(["Side by side"] if work.study.panels else []), "Add or edit panels"]
    *results, yours = st.tabs(titles, default=titles[0])
    if comparison:
        with results[0]:
            side_by_side(comparison)
    with yours:
        add_method(work)
        if panel:
            keep, title = partial(_keep, work, panel=_named(panel)), _title(panel.design)
            _name_and_keep(work, "Name for the current panel", "Keep this panel", title, keep)
        add_list(work)
        kept_panels(work)


def _named(panel: Panel) -> NamedPanel:
    return NamedPanel((*panel.base, *panel.genes), panel.design)


def _keep(work: Workspace, name: str, panel: NamedPanel) -> None:
    if name in work.study.panels or name == CURRENT:
        raise PanelsmithError(f"There is already a panel called '{name}'. Choose another name.")
    work.set("panels", {**work.study.panels, name: panel})


def _free_name(work: Workspace, wish: str) -> str:
    names = [wish, *(f"{wish} ({number})" for number in range(2, len(work.study.panels) + 2))]
    return next(name for name in names if name not in work.study.panels)


def _title(design: Design) -> str:
    c = f", c = {design.c:g}" if design.c and design.method != "top-de" else ""
    return f"{METHOD_NAMES[design.method].partition(' (')[0]}, m = {design.m}{c}"


def add_method(work: Workspace) -> None:
    """Choose a panel by another method, with the current settings, and keep it."""
    unsaved = work.view(Unsaved)

    def begin(method: Method) -> None:
        unsaved.design = replace(work.design, method=method, c=Design.c, keep=())

    others = [method for method in METHOD_NAMES if method != work.design.method]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help = "Its panel is chosen with your other settings. Your own panel stays as it is."
        method = st.selectbox(
            "Another method", others, format_func=METHOD_NAMES.__getitem__, help=help
        )
        st.button("Add its panel", icon=":material/add:", on_click=action(work, begin, method))
    if design := unsaved.design:
        job = "Choosing by the other method"
        if panel := in_background(work, job, design, partial(select, work.reference, design)):
            unsaved.design = None
            if _named(panel) not in work.study.panels.values():
                _keep(work, _free_name(work, _title(design)), _named(panel))
            st.rerun()
        elif work.jobs[job].future.done():
            unsaved.design = None


def _name_and_keep(
    work: Workspace, label: str, button: str, wish: str, keep: Callable[[str], None]
) -> None:
    """A box for a name, which is the `wish` if left empty, and a button that hands it to `keep`."""
    usual = _free_name(work, wish)

    def take() -> None:
        keep(st.session_state[label].strip() or usual)
        st.session_state[label] = ""

    with st.container(horizontal=True, vertical_alignment="bottom"):
        help = "A named panel stays in the comparison while you change your settings."
        st.text_input(label, placeholder=usual, key=label, help=help)
        st.button(button, icon=":material/add:", on_click=action(work, take))


def add_list(work: Workspace) -> None:
    """Paste or upload a list, and give it a name."""
    unsaved = work.view(Unsaved)

    def add(name: str) -> None:
        if not unsaved.pasted:
            raise PanelsmithError("The list is empty. Paste or upload its genes first.")
        _keep(work, name, NamedPanel(unsaved.pasted))
        unsaved.pasted = ()

    gene_list_input(
        work,
        "Genes of another panel",
        unsaved.pasted,
        partial(setattr, unsaved, "pasted"),
        key="pasted panel",
        help="From a paper, a vendor or a colleague. Genes that the reference lacks are left out.",
    )
    _name_and_keep(work, "Name for the list", "Add this list", "Pasted list", add)


def kept_panels(work: Workspace) -> None:
    """The named panels, each with a way to edit it and to remove it."""
    unsaved = work.view(Unsaved)

    def remove(name: str) -> None:
        work.set("panels", {other: it for other, it in work.study.panels.items() if other != name})

    def edit(name: str) -> None:
        unsaved.edited_name, unsaved.edited = name, tuple(work.study.panels[name].genes)

    for name, kept in work.study.panels.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{plain(name)}**: {counted(len(kept.genes), 'gene')}", width="stretch")
            for label, icon, change in ("Edit", "edit", edit), ("Remove", "close", remove):
                click = action(work, change, name)
                st.button(label, key=f"{label} {name}", icon=f":material/{icon}:", on_click=click)
    if unsaved.edited_name in work.study.panels:
        close = partial(setattr, unsaved, "edited_name", None)
        st.dialog("Edit a panel", width="large", on_dismiss=close)(_editor)(work, unsaved)


def _editor(work: Workspace, unsaved: Unsaved) -> None:
    name, entries, store = unsaved.edited_name, unsaved.edited, partial(setattr, unsaved, "edited")
    assert name is not None
    help = "Once its genes are changed, a panel is tested as a fixed list."
    gene_list_input(work, plain(f"Genes of {name}"), entries, store, key="edited panel", help=help)
    if st.button("Save the list", type="primary"):
        if not entries:
            st.error("A panel needs at least one gene. To drop it, use Remove.")
            return
        if entries != tuple(work.study.panels[name].genes):
            work.set("panels", {**work.study.panels, name: NamedPanel(entries)})
        unsaved.edited_name = None
        st.rerun()


def current_comparison(work: Workspace, panel: Panel | None) -> Comparison | None:
    """The named panels and, unless it is one of them, the current panel."""
    reference, study = work.reference, work.study
    if panel and _named(panel) in study.panels.values():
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
    """Scores, specificity and crowding, F1 per type, and overlap."""
    results_table(
        comparison.table("scores"),
        "panels compared",
        "All are tested on the same unseen cells of this reference, by their own counts alone.",
        panel=st.column_config.TextColumn("Panel", pinned=True),
        genes="Genes",
        macro_f1=None,
        f1_as_measured=score_column("Score"),
        specificity=score_column(
            "Specificity", "1 if each gene is in one type only, and 0 if it is in all alike (tau)."
        ),
        broad=percent_column(
            "Broad genes", f"The share of its genes that over {BROAD_SHARE:.0%} of all cells show."
        ),
        load=st.column_config.NumberColumn(
            "Crowding",
            format="%.0f",
            help="The panel's counts per 10,000 in the type where it is brightest. In imaging, "
            "crowded spots cannot be told apart. Lower is better.",
        ),
        most_crowded="Most crowded",
        f1_low_detection=score_column(f"At {LOW_DETECTION:.0%} detection"),
        jaccard=percent_column(
            "Stability",
            "The genes in common when the panel is chosen from different halves of the cells "
            "(Jaccard index). A fixed list has none.",
        ),
        scored="Tested",
    )
    chart(comparison_heatmap(comparison), "score by type", SCORE_HELP)
    notes(comparison.notes)
    if len(comparison.panels) > 1:
        left, right = st.columns(2)
        with left:
            table(comparison.table("overlap"), "shared genes", "The genes in both panels.")
        with right:
            table(
                comparison.table("genes"), "genes by panel", "The panels of each gene.", height=250
            )
