"""The pane beside the gene table: any one gene, in every type and on the map, with stand-ins."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.views.design_table import TableState, comment, decide
from panelsmith.app.widgets import action, chart, notes, plain, steady, table
from panelsmith.app.workspace import Workspace
from panelsmith.io.embedding import embedding
from panelsmith.reference.cells import Cells, sample_per_type
from panelsmith.reference.reference import Reference
from panelsmith.report.panel_figures import gene_by_type, gene_on_map
from panelsmith.review.lookup import GeneExplanation
from panelsmith.review.rows import gene_facts
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.explain import gene_pairs
from panelsmith.selection.panel import Panel

CELLS_ON_MAP = 1_000
STAND_INS_SHOWN = 5


def gene_pane(work: Workspace, panel: Panel, found: GeneExplanation) -> None:
    reference, gene = work.reference, found.gene
    select = partial(setattr, work.view(TableState), "selected")
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        st.markdown(f"**{plain(found.symbol)}** :gray[{plain(found.name)} ]", width="stretch")
        st.button("Close", type="tertiary", on_click=select, args=("",))
    is_news = any(known not in found.sentence for known in found.known_for.split("; "))
    st.text(f"{found.sentence} Known for: {found.known_for}." if is_news else found.sentence)
    for near in found.near:
        st.button(plain(near), key=f"look up {near}", on_click=select, args=(near,))
    if found.status in ("vetoed", "not chosen", "not in reference"):
        add = action(work, decide, work, [gene])
        help = "It is required from now on, and m grows by one."
        st.button(plain(f"Add {found.symbol}"), type="primary", on_click=add, help=help)
    if found.status != "unknown":
        text, store = work.study.comments.get(gene, ""), partial(comment, work, gene)
        box = steady(work, f"comment on {gene}", text, store)
        st.text_input("Comment", placeholder="Comment", label_visibility="collapsed", **box)
    if gene not in reference.genes.names:
        return
    stand_ins = st.container(gap=None)
    help = "The share of each type's cells that show it. A deeper blue is a higher level."
    on_map = st.container()
    chart(gene_by_type(reference, gene), "gene in every type", help)
    if found.status == "in panel":
        with stand_ins:
            _stand_ins(work, panel, gene)
        _pairs(work, panel, gene)
    with on_map:
        if drawn := in_background(work, "Mapping the cells", None, lambda _: _cell_map(reference)):
            kind, cells, points = drawn
            help = f"{kind} of {len(cells):,} cells. A deeper blue is a higher level."
            chart(gene_on_map(reference, gene, cells, points), "gene on the map", help)


def _cell_map(reference: Reference) -> tuple[str, Cells, np.ndarray]:
    """Some cells of each type on the file's own map, or else on one that is computed."""
    obs, cells = reference.source.obs, reference.sample
    cells = cells.take(sample_per_type(cells.codes, obs.index[cells.rows], CELLS_ON_MAP))
    if len(cells.donors.files) == 1 and (own := embedding(obs.iloc[cells.rows])):
        return f"The file's {own[0]}", cells, own[1]
    from panelsmith.evaluation.embedding import embed  # scikit-learn is slow to import.

    return "A t-SNE", cells, embed(cells, None)


def _stand_ins(work: Workspace, panel: Panel, gene: str) -> None:
    reference = work.reference

    def find(_: object) -> pd.DataFrame:
        best = find_replacements(reference, panel, [gene], count=STAND_INS_SHOWN)
        return gene_facts(reference, panel, list(best["replacement"]))

    def swap(other: str) -> None:
        decide(work, keep=[other], veto=[gene])
        work.view(TableState).selected = other

    rows = in_background(work, "Finding stand-ins", (panel, gene), find)
    if rows is None:
        return
    st.markdown("**Stand-ins**" if len(rows) else ":small[No other gene does the same job.]")
    for other, row in rows.iterrows():
        with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
            st.button(
                f":primary[{plain('Swap for ' + row['gene'])}]",
                key=f"swap {other}",
                type="tertiary",
                on_click=action(work, swap, other),
                help=plain(row["name"]) or None,
            )
            notes([f"{row['marks']}: {row['detected']:.0%}, elsewhere {row['elsewhere']:.0%}"])


def _pairs(work: Workspace, panel: Panel, gene: str) -> None:
    if st.toggle("Show the pairs that it separates"):
        titles = {"higher": "Higher in", "lower": "Than in"}
        titles |= {"confused": "% confused", "confused_without": "% without it"}
        pairs = work.cached(gene_pairs, work.reference, panel, gene)[list(titles)].round(1)
        help = "The estimated share of the two types' cells that are confused."
        table(pairs, "pairs of the gene", help, height=215, column_config=titles)
