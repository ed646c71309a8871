"""The panel on the Design page: its pictures, its reasons, and replacing genes."""

from __future__ import annotations

from typing import Any

import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.widgets import action, chart, notes, plain, table
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_some
from panelsmith.report.gene_list import panel_table
from panelsmith.report.panel_figures import dot_plot, separation_heatmap
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.explain import base_gain, explain_panel, gene_pairs
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import replacing

GENES_PER_PLOT = 60
LONGEST_BESIDE = 20


def pictures(work: Workspace, panel: Panel) -> None:
    """The heat map and the dot plot, side by side while they are small."""
    genes = [gene for gene in panel.genes if gene not in panel.absent]
    types = work.reference.types
    small = len(types) <= 9 and len(genes) <= 30 and max(map(len, types)) <= LONGEST_BESIDE
    left, right = st.columns([4, 5]) if small else (st.container(), st.container())
    with left:
        chart(
            separation_heatmap(panel.separation),
            "separation reached",
            "The c that each pair really reaches: at 1 two types overlap a little, at 2 they are "
            "apart. Genes for other pairs dilute it, so it can fall while accuracy rises.",
        )
    with right:
        start = 0
        if len(genes) > GENES_PER_PLOT:
            start = st.selectbox(
                "Genes in the dot plot",
                range(0, len(genes), GENES_PER_PLOT),
                format_func=lambda at: f"Ranks {at + 1} to {min(at + GENES_PER_PLOT, len(genes))}",
                help="A large panel is drawn in parts.",
            )
        if genes:
            chart(
                dot_plot(
                    work.reference,
                    genes[start : start + GENES_PER_PLOT],
                    room=360 if small else 780,
                ),
                "dot plot",
                "A larger dot: more of the type's cells show the gene. A darker dot: a higher "
                "mean, relative to the gene's top type.",
            )


def current_reasons(work: Workspace, panel: Panel) -> pd.DataFrame | None:
    reference = work.reference
    return in_background(
        work, "Weighing each gene", panel, lambda _: explain_panel(reference, panel)
    )


def gene_reasons(work: Workspace, panel: Panel) -> None:
    """The panel as a table."""
    reasons = current_reasons(work, panel)
    if reasons is not None and (
        filler := list(panel.table["symbol"][reasons["filler"].to_numpy()])
    ):
        notes([f"Filler, which adds nothing that the other genes do not: {name_some(filler)}."])
    column = st.column_config
    table(
        panel_table(panel, reasons),
        "panel",
        "Most useful first. Each gene is judged beside all the others, so two genes that back each "
        "other up both show a small loss.",
        row_height=62,
        height=480,
        column_order=["rank", "gene", "marks", "separates", "without_it", "loss", "filler"]
        + (["required"] if panel.table["required"].any() else []),
        column_config={
            "rank": column.NumberColumn("#", width=40),
            "gene": column.TextColumn("Gene", width=110),
            "marks": column.TextColumn("Marks", width=170, help="The types in which it is high."),
            "loss": column.NumberColumn(
                "Loss",
                format="%.2f",
                help="The estimated rise in misassigned cells without it, in percentage points.",
            ),
            "without_it": column.TextColumn("Without it", width=240),
            "separates": column.TextColumn("Separates", width=260),
            "filler": "Filler",
            "required": "Required",
        },
    )


def one_gene(work: Workspace, panel: Panel) -> None:
    """The pairs that one gene separates, and what could stand in for it."""
    reference = work.reference
    genes = [gene for gene in panel.genes if gene not in panel.absent]
    gene = st.selectbox(
        "Look at one gene",
        genes,
        index=None,
        placeholder="A gene of the panel",
        format_func=_labels(panel).__getitem__,
        help="Every pair that it separates, and its best replacements.",
    )
    if gene is None:
        return
    found = in_background(
        work,
        "Trying replacements",
        (panel, gene),
        lambda _: (gene_pairs(reference, panel, gene), find_replacements(reference, panel, [gene])),
    )
    if found is None:
        return
    left, right = st.columns(2)
    with left:
        table(
            found[0],
            "pairs of the gene",
            "The estimated share of the two types' cells that are confused, with and without it.",
            height=215,
            column_order=["higher", "lower", "confused", "confused_without"],
            column_config={
                "higher": "Higher in",
                "lower": "Than in",
                "confused": _percentage("Confused"),
                "confused_without": _percentage("Without it"),
            },
        )
    with right:
        table(
            found[1].drop(columns="gene"),
            "replacements",
            "Each was tried in the gene's place, and makes up this share of the loss.",
            column_config={
                "rank": "#",
                "replacement": "Replacement",
                "recovered": st.column_config.ProgressColumn("Recovered", min_value=0, max_value=1),
            },
        )


def replace_form(work: Workspace, panel: Panel) -> None:
    """Replace some genes and keep the rest, in one action."""

    def swap(rejected: list[str]) -> None:
        design = replacing(work.reference, panel, rejected)
        work.change(f"Replaced {counted(len(rejected), 'gene')}.", design)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        rejected = st.multiselect(
            "Genes to replace",
            panel.genes,
            placeholder="Genes that you cannot use",
            format_func=_labels(panel).__getitem__,
            help="For the day a vendor rejects some. They become excluded, and the rest are kept.",
        )
        st.button(
            "Replace these genes and keep the rest",
            disabled=not rejected,
            on_click=action(work, swap, rejected),
        )


def additions_gain(work: Workspace, panel: Panel) -> None:
    """What the new genes add to the base panel."""
    reference = work.reference
    st.subheader("What the new genes add to the base panel", anchor=False)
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


def _labels(panel: Panel) -> dict[str, str]:
    """Symbols, with the file's own name where that differs."""
    symbols = panel.table["symbol"]
    return {
        name: name if symbol == name else f"{symbol} ({name})" for name, symbol in symbols.items()
    }
