"""The gene table of the Design page, and its workbook."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import streamlit as st

from panelsmith.app.widgets import action, download, plain, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.errors import name_some
from panelsmith.reference.reference import Reference
from panelsmith.report.panel_figures import GOAL_WORDS
from panelsmith.review.edits import edited
from panelsmith.review.rows import NO_LINEAGE, NOT_IN_REFERENCE, outside_table, review_table
from panelsmith.review.workbook import read_review
from panelsmith.selection.panel import Panel

KEY = "gene table"
MAX_OUTSIDE_ROWS = 200
HTML = """<header>
<input id="search" type="search" aria-label="Search, or look up any gene"
    placeholder="Search, or look up any gene">
<button id="look-up" hidden></button>
<label><input id="grouped" type="checkbox"> By lineage</label><span id="count"></span>
</header>
<div id="scroller"><table aria-label="Genes"><thead><tr></tr></thead><tbody></tbody></table></div>
"""


@dataclass
class TableState:
    """The `selected` gene, the id of the last edit `seen`, and the last workbook's `conflicts`."""

    selected: str = ""
    seen: int = 0
    conflicts: tuple[str, ...] = ()


def gene_table(work: Workspace, panel: Panel, selected: str) -> None:
    """Draw the table. It is our own, since Streamlit's editor has no groups or selection, and
    files an edit under a row's position, which a veto changes."""
    reference, comments, here = work.reference, work.study.comments, Path(__file__)
    inside = _in_tree_order(reference, work.cached(review_table, reference, panel))
    inside["comment"] = [comments.get(gene, "") for gene in inside.index]
    inside["goal"] = [GOAL_WORDS[goal] for goal in inside["goal"]]
    outside = outside_table(reference, panel, comments).tail(MAX_OUTSIDE_ROWS)
    outside = outside.assign(group="Not in the panel", marks=outside["reason"])
    rows = [
        dict.fromkeys(inside.columns) | row
        for table in (inside, outside)
        for row in json.loads(table.reset_index(names="key").to_json(orient="records"))
    ]
    js, css = (here.with_suffix(suffix).read_text("utf-8") for suffix in (".js", ".css"))
    st.components.v2.component("gene_table", html=HTML, css=css, js=js)(
        key=KEY,
        data={
            "rows": rows,
            "selected": selected,
            "seen": work.view(TableState).seen,
            "reference": reference.source.name,
        },
        on_edits_change=partial(_take_edits, work),
    )


def _in_tree_order(reference: Reference, rows: pd.DataFrame) -> pd.DataFrame:
    """With the heading of each row's `group`, which names the lineages above it too."""
    tree = reference.lineages
    nodes = [(tree.names[node], tree.path(node)) for node in tree.walk()]
    paths = {name: " › ".join(tree.names[above] for above in path[::-1]) for name, path in nodes}
    paths |= {NO_LINEAGE: NO_LINEAGE, NOT_IN_REFERENCE: NOT_IN_REFERENCE}
    places = {name: place for place, name in enumerate(paths)}
    order = pd.concat(
        [rows["lineage"].map(places), rows["marks"].map(places), rows["rank"]], axis=1
    )
    return rows.loc[order.sort_values(list(order)).index].assign(group=rows["lineage"].map(paths))


def _take_edits(work: Workspace) -> None:
    """Apply the edits that have not been seen yet, each as a step of its own."""
    state = work.view(TableState)
    for edit in st.session_state[KEY]["edits"] or ():
        if edit["id"] > state.seen:
            state.seen, kind, gene = edit["id"], edit["kind"], str(edit["gene"])
            if kind == "open":
                state.selected = gene
            elif kind == "comment":
                action(work, comment, work, gene, str(edit["text"]))()
            else:
                action(work, partial(decide, work, **{kind: [gene]}))()
                if kind != "veto":  # The row shows the decision, and a message would cover others.
                    work.announced = None


def decide(
    work: Workspace, keep: Sequence[str] = (), veto: Sequence[str] = (), release: Sequence[str] = ()
) -> None:
    """Edit the current panel, as one step of the history."""
    reference = work.reference
    panel = work.panel or work.study.panel(reference)
    design = edited(reference, panel, keep, veto, release)
    symbols = panel.table["symbol"]
    verbs = {
        "Vetoed": veto,
        "Added": [gene for gene in keep if gene not in panel.genes],
        "Kept": [gene for gene in keep if gene in panel.genes],
        "Withdrew the decision on": release,
    }
    sentences = [
        f"{verb} {name_some(symbols.get(gene, gene) for gene in genes)}."
        for verb, genes in verbs.items()
        if genes
    ]
    if design.m != panel.design.m:
        sentences.append(f"Now m = {design.m}.")
    work.change(" ".join(sentences), design)


def comment(work: Workspace, gene: str, text: str) -> None:
    comments = {**work.study.comments, gene: text.strip()}
    work.set("comments", {gene: text for gene, text in comments.items() if text})


def workbook_controls(work: Workspace, panel: Panel) -> None:
    """Download the table for Excel, and load it again with what was decided there."""
    reference, comments, state = work.reference, work.study.comments, work.view(TableState)

    def write() -> bytes:
        from panelsmith.report.gene_list import panel_workbook  # Not for the first screen.

        return panel_workbook(reference, panel, comments)

    def load(name: str, content: bytes) -> None:
        review = read_review(reference, panel, content, comments, name)
        state.conflicts = tuple(review.conflicts)
        work.set("comments", review.comments)
        if review.changes:
            work.change(review.sentence, review.panel.design)
        else:
            work.notices.append(review.sentence)

    download(
        "Excel workbook",
        write,
        "panel.xlsx",
        help="This table, with columns for a decision and a comment. Pass it round, then load it.",
    )
    with st.popover("Load edits", icon=":material/upload:"):
        help = "Only the cells that were changed count, so load each person's copy in turn."
        upload_once(work, "Edited workbook", load, key="review", help=help, max_upload_size=50)


def workbook_conflicts(work: Workspace) -> None:
    state = work.view(TableState)
    if state.conflicts:
        lines = "\n".join(f"- {plain(conflict)}" for conflict in state.conflicts)
        st.warning(f"**Conflicts in the workbook.** All else in it was applied.\n\n{lines}")
        st.button("Dismiss", on_click=setattr, args=(state, "conflicts", ()))
