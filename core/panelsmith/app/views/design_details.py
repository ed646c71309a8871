"""The tabs under the gene table: separation, the dot plot, each type's markers and more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.design import closest_pairs_chart
from panelsmith.app.widgets import action, chart, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_some
from panelsmith.genes.lists import parse_gene_list
from panelsmith.report.panel_figures import (
    dot_plot,
    panel_symbols,
    separation_heatmap,
    spending_bar,
)
from panelsmith.selection.explain import base_gain, explain_panel
from panelsmith.selection.markers import NEGATIVE, markers_by_type, type_signatures
from panelsmith.selection.panel import Panel

GENES_PER_PLOT = 30
MOST_SIGNATURES = 4
MARKERS_SHOWN = 3


def _separation(work: Workspace, panel: Panel) -> None:
    closest_pairs_chart(panel)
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
    for tab, view in zip(
        st.tabs(list(views), key="panel view", on_change="rerun"), views.values(), strict=True
    ):
        if tab.open:
            with tab:
                view(work, panel)


def _by_type(work: Workspace, panel: Panel) -> None:
    reference = work.reference
    signatures, markers = type_signatures(reference, panel), markers_by_type(reference, panel)
    unclear = signatures[~signatures["clear"]]
    if len(unclear) > MOST_SIGNATURES:
        notes(
            [
                f"{len(unclear)} of {len(signatures)} types have no clear marker in this panel: "
                f"{name_some(unclear['cell_type'])}. Look for the combination in the table."
            ]
        )
    else:
        notes(unclear["sentence"] if len(unclear) else ["Each of these types has a clear marker."])
    markers["gene"] = markers["gene"].map(panel_symbols(reference, panel))
    markers.insert(
        1, "look_for", markers["cell_type"].map(signatures.set_index("cell_type")["signature"])
    )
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
    share = partial(
        st.column_config.ProgressColumn, min_value=0, max_value=1, format="percent", width=135
    )
    table(
        markers.round(2),
        "markers by type",
        "A clear marker is on in this type and off, or far weaker, in every other. A positive one "
        "is shared with other types; a negative one is rare here and on in a similar type.",
        height=560,
        column_order=[
            name for name in markers if name != "look_for" or len(unclear) > MOST_SIGNATURES
        ],
        column_config={
            "cell_type": st.column_config.TextColumn("Type", width=175),
            "look_for": "Look for",
            "gene": "Gene",
            "role": st.column_config.TextColumn("It is", width=185),
            "detected": share("Seen in", color="blue", help="The share of this type's cells."),
            "nearest": st.column_config.TextColumn(
                "Nearest other type", width=175, help="It shows the gene most."
            ),
            "detected_nearest": share(
                "Seen there in", color="gray", help="The share of its cells."
            ),
        },
    )


def _left_out(work: Workspace, panel: Panel) -> None:
    """The unspecific families, and letting a family or a gene back in."""
    allowed = work.design.allow

    def allow(what: str, entries: Sequence[str]) -> None:
        work.change(what, replace(work.design, allow=entries))

    def allow_typed() -> None:
        if genes := parse_gene_list(st.session_state["let in"]):
            allow(f"{name_some(genes)} may be chosen now.", [*allowed, *genes])
        st.session_state["let in"] = ""

    st.caption(
        "These genes can part types in one data set, but mostly reflect how cells were handled, "
        "or are on everywhere. They are never chosen, unless you require them or let them in."
        if len(panel.left_out)
        else "No family of genes is left out under these settings."
    )
    for family, title, genes, examples in panel.left_out.to_numpy():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{plain(title)}**, {counted(genes, 'gene')}", width=290)
            st.caption(plain(examples))
            let_in = action(work, allow, f"{title} genes may be chosen now.", [*allowed, family])
            st.button("Let them in", key=f"let in {family}", on_click=let_in)
    st.text_input(
        "Let single genes in",
        key="let in",
        placeholder="FOS, JUN",
        help="They may then be chosen. To make sure of one, require it under Cells of interest.",
        on_change=action(work, allow_typed),
    )
    with st.container(horizontal=True):
        for entry in allowed:
            rest = [other for other in allowed if other != entry]
            st.button(
                plain(f"Leave out again: {entry}"),
                key=f"leave out {entry}",
                type="tertiary",
                icon=":material/undo:",
                on_click=action(work, allow, f"Left out again: {entry}.", rest),
            )


def _contributions(work: Workspace, panel: Panel) -> None:
    reference = work.reference
    if len(panel.spent) > 1:
        chart(spending_bar(panel), "how the panel is spent", "How the panel's places are spent.")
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
    first, second, before, after = gain.iloc[0][["first", "second", "confused_base", "confused"]]
    st.markdown(
        plain(
            f"They help {first} against {second} most: the cells confused fall from an estimated "
            f"{before:.1f}% to {after:.1f}%."
        )
    )
    table(
        gain,
        "gain over the base panel",
        "The estimated share of each pair's cells that are confused.",
        height=250,
        column_order=["first", "second", "confused_base", "confused"],
        column_config={
            "first": "Type",
            "second": "Against",
            "confused_base": _percentage("Base panel alone"),
            "confused": _percentage("With the new genes"),
        },
    )


def _percentage(title: str) -> Any:
    return st.column_config.NumberColumn(title, format="%.1f%%")
