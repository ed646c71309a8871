"""What the Design page offers beside the list: missing lineages, ambient RNA, today's symbols."""

from __future__ import annotations

from dataclasses import dataclass

import streamlit as st

from panelsmith.app.views.design_table import decide
from panelsmith.app.widgets import action, linked, plain
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_all, name_some
from panelsmith.review.coverage import coverage, missing_lineages, tissues
from panelsmith.review.edits import listed_genes
from panelsmith.review.rows import review_table
from panelsmith.selection.panel import Panel


@dataclass
class TissueChoice:
    name: str | None = None


def lineage_offers(work: Workspace, panel: Panel) -> None:
    """The usual lineages that the reference seems to lack, each with its markers to add."""
    reference, choice = work.reference, work.view(TissueChoice)
    if not (reference.genes.species and reference.transform.is_rna):
        return
    tissue = choice.name or reference.derived(coverage).tissue
    missing = work.cached(missing_lineages, reference, tissue)
    label = f"Reference may lack {name_some(missing['lineage'], 2 if len(missing) == 2 else 1)}"
    with st.popover(plain(label) if len(missing) else "Missing lineages", key="missing lineages"):
        st.selectbox(
            "Your tissue",
            tissues(),
            index=None,
            help="Judged from the lineages that the reference has, until you choose one.",
            **linked(work, "tissue", tissue, lambda name: setattr(choice, "name", name)),
        )
        if tissue:
            st.caption(
                "These are usual in this tissue, by a model-labelled table of known markers, but "
                "no type here shows them. The run will miss them unless you add their markers."
                if len(missing)
                else "No lineage that is usual in this tissue seems to be missing."
            )
        for lineage, markers in missing[["lineage", "markers"]].to_numpy():
            named = listed_genes(reference, markers).items()
            new = [marker for marker, gene in named if gene not in (*panel.genes, *panel.base)]
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{plain(lineage)}**", width=200)
                st.button(
                    plain(f"Add {name_all(new)}" if new else f"{name_all(markers)} are in"),
                    key=f"add {lineage}",
                    disabled=not new,
                    on_click=action(work, decide, work, new),
                )


def ambient_offer(work: Workspace, panel: Panel) -> None:
    rows = work.cached(review_table, work.reference, panel)
    rows = rows[(rows["ambient"] != "") & (rows["decision"] == "")]
    if rows.empty:
        return
    with st.popover(f"Ambient RNA? {counted(len(rows), 'gene')}", icon=":material/warning:"):
        st.caption("Broken cells leak RNA into every droplet. A section has no such signal.")
        for source, genes in rows.groupby("ambient")["gene"]:
            st.markdown(plain(f"Like ambient RNA of {source}: {name_all(genes)}."))
        st.button("Veto these", on_click=action(work, decide, work, (), list(rows.index)))


def symbols_offer(work: Workspace, panel: Panel) -> None:
    rows = work.cached(review_table, work.reference, panel)
    if len(old := rows[rows["now_called"] != ""]):
        changes = name_some(old["gene"] + " is now " + old["now_called"], 20)
        st.button(
            f"Use today's symbols ({len(old)})",
            help=plain(f"{changes}. A vendor may not know the old ones."),
            on_click=action(work, lambda: work.set_reference(todays_symbols=True)),
        )
