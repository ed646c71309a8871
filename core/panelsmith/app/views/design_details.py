"""The tabs under the gene table: separation, the dot plot, each type's markers and more."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.design import C_SCALE
from panelsmith.app.widgets import chart, linked, notes, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import name_some
from panelsmith.genes.lists import parse_gene_list
from panelsmith.report.panel_figures import (
    closest_pairs,
    dot_plot,
    panel_symbols,
    separation_heatmap,
)
from panelsmith.selection.explain import base_gain, explain_panel
from panelsmith.selection.markers import NEGATIVE, markers_by_type, type_signatures
from panelsmith.selection.panel import Panel
from panelsmith.selection.profiles import TITLES

GENES_PER_PLOT = 30
MARKERS_SHOWN = 3


def _separation(work: Workspace, panel: Panel) -> None:
    papers = "This is the SepSolve paper's figure, which falls as genes for other pairs are added."
    scale = papers if panel.design.is_sepsolve else C_SCALE
    chart(closest_pairs(panel), "closest pairs", f"The types that are hardest to separate. {scale}")
    if st.toggle("Show the grid of types", help="Each type against each other."):
        help = "The separation that each pair reaches. The deeper the orange, the weaker it is."
        chart(separation_heatmap(panel.separation), "separation reached", help)


def _dots(work: Workspace, panel: Panel) -> None:
    genes, start = [gene for gene in panel.genes if gene not in panel.absent], 0
    if len(genes) > GENES_PER_PLOT:
        start = st.selectbox(
            "Genes in the dot plot",
            range(0, len(genes), GENES_PER_PLOT),
            format_func=lambda at: f"Genes {at + 1} to {min(at + GENES_PER_PLOT, len(genes))}",
            help="A large panel is drawn in parts, the most useful genes first.",
        )
    if genes := genes[start : start + GENES_PER_PLOT]:
        chart(
            dot_plot(work.reference, genes, names=panel_symbols(work.reference, panel)),
            "dot plot",
            "A larger dot: more of the type's cells show the gene. A stronger colour: a higher "
            "mean, relative to the gene's top type.",
        )


def details(work: Workspace, panel: Panel) -> None:
    """Only the open tab is worked out, which keeps the sliders quick."""
    views: dict[str, Callable[[Workspace, Panel], None]] = {
        "Separation": _separation,
        "Dot plot": _dots,
        "By type": _by_type,
        "What each gene adds": _contributions,
        "Left out": _left_out,
    }
    if panel.base:
        views["Gain over the base panel"] = _additions_gain
    tabs = st.tabs(list(views), key="panel view", on_change="rerun")
    for tab, view in zip(tabs, views.values(), strict=True):
        if tab.open:
            with tab:
                view(work, panel)


def _by_type(work: Workspace, panel: Panel) -> None:
    reference = work.reference
    signatures, markers = type_signatures(reference, panel), markers_by_type(reference, panel)
    unclear = signatures[~signatures["clear"]].set_index("cell_type")["signature"]
    if len(unclear):
        notes([f"No clear marker for {name_some(unclear.index)}: look for the combination."])
        markers.insert(1, "look_for", markers["cell_type"].map(unclear).fillna(""))
    markers["gene"] = markers["gene"].map(panel_symbols(reference, panel))
    chosen = st.selectbox(
        "Markers of",
        list(signatures["cell_type"]),
        index=None,
        placeholder="Every type, with its best markers",
        width=420,
        help="Choose a type to see all the panel's genes that mark it.",
    )
    best = (markers.groupby("cell_type").cumcount() < MARKERS_SHOWN) | (markers["role"] == NEGATIVE)
    markers = markers[markers["cell_type"] == chosen if chosen else best]
    text = st.column_config.TextColumn
    share = partial(st.column_config.ProgressColumn, format="percent", width=110)
    table(
        markers.round(2),
        "markers by type",
        "A clear marker is on in this type and off, or far weaker, in every other. A positive one "
        "is shared with other types; a negative one is rare here and on in a similar type.",
        height=560,
        column_config={
            "cell_type": text("Type", width=150),
            "look_for": "Look for",
            "gene": "Gene",
            "role": "It is",
            "detected": share("Seen in", color="blue", help="The share of this type's cells."),
            "nearest": text("Next type", width=150, help="The other type that shows it most."),
            "detected_nearest": share("Seen there", color="gray", help="The share of its cells."),
        },
    )


def _left_out(work: Workspace, panel: Panel) -> None:
    """The families of genes that are left out as unspecific, and a box to let some in."""

    def allow(choices: list[str]) -> None:
        entries = [name for c in choices for name in ([c] if c in TITLES else parse_gene_list(c))]
        work.change("Changed which genes are let in.", replace(work.design, allow=entries))

    st.multiselect(
        "Let in",
        list(dict.fromkeys([*work.design.allow, *panel.left_out["family"]])),
        format_func=lambda entry: TITLES.get(entry, entry),
        accept_new_options=True,
        placeholder="Pick a family, or type genes: FOS, JUN",
        help="They may then be chosen. To make sure of a gene, require it under Cells of interest.",
        **linked(work, "design.allow", list(work.design.allow), allow),
    )
    table(
        panel.left_out.drop(columns="family"),
        "families left out",
        "These genes can separate types in one data set, but mostly reflect how cells were "
        "handled, or are on everywhere. None is chosen unless you require it or let it in.",
        column_config={"title": "Family left out", "genes": "Genes", "examples": "Such as"},
    )


def _contributions(work: Workspace, panel: Panel) -> None:
    reference = work.reference
    reasons = in_background(
        work, "Weighing each gene", panel, lambda _: explain_panel(reference, panel)
    )
    if reasons is None:
        return
    reasons = reasons.assign(gene=panel.table["symbol"].to_numpy())
    if idle := list(reasons["gene"][reasons["filler"]]):
        notes([f"These add nothing that the other genes do not: {name_some(idle)}."])
    table(
        reasons[["gene", "separates", "without_it"]],
        "what each gene adds",
        "Most useful first. Each gene is judged beside all the others, so little is lost without "
        "one of two genes that back each other up.",
        height=480,
        column_config={"gene": "Gene", "separates": "Tells apart", "without_it": "Without it"},
    )


def _additions_gain(work: Workspace, panel: Panel) -> None:
    """What the new genes add to the base panel."""
    reference = work.reference
    gain = in_background(work, "Comparing", panel, lambda _: base_gain(reference, panel))
    if gain is None:
        return
    percent = partial(st.column_config.NumberColumn, format="%.1f%%")
    titles = {
        "first": "Type",
        "second": "Against",
        "confused_base": percent("Base panel alone"),
        "confused": percent("With the new genes"),
    }
    help = "The estimated share of each pair's cells that are confused, the largest gain first."
    table(gain[list(titles)], "gain over the base panel", help, height=250, column_config=titles)
