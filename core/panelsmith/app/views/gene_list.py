"""A gene list that is pasted or uploaded, with every entry accounted for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
import streamlit as st

from panelsmith.app.widgets import action, plain, steady, table, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_some
from panelsmith.genes.lists import parse_gene_list, read_gene_list
from panelsmith.genes.match import GeneMatch
from panelsmith.selection.problem import matched

Store = Callable[[tuple[str, ...]], object]
MOST_OFFERS = 6


@dataclass
class TypedLists:
    """By the key of each box: its text as it was typed, and the entries in it."""

    texts: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)


def gene_list_input(
    work: Workspace,
    title: str,
    entries: Sequence[str],
    store: Store,
    *,
    key: str,
    help: str,
    on_file: Callable[[str, bytes], object] | None = None,
) -> GeneMatch:
    """Show `entries` for editing, hand changes to `store`, and say what each entry matched."""
    lists = work.view(TypedLists)

    def add_file(name: str, content: bytes) -> None:
        work.notices += (added := read_gene_list(content, name)).notes
        store(tuple(dict.fromkeys([*entries, *added])))
        if on_file:
            on_file(name, content)

    def take(text: str) -> None:
        work.notices += (pasted := parse_gene_list(text)).notes
        parsed = tuple(pasted)
        lists.texts = {**lists.texts, key: (text, parsed)}
        store(parsed)

    text, parsed = lists.texts.get(key, ("", ()))
    typed, uploaded = st.columns([3, 2])
    typed.text_area(
        title,
        placeholder="Paste symbols or Ensembl ids, one a line or separated by commas",
        help=help,
        height=110,
        **steady(work, key, text if parsed == tuple(entries) else ", ".join(entries), take),
    )
    with uploaded:
        upload_once(
            work,
            f"{title}: add from a file",
            add_file,
            key=f"{key} file",
            help="Text, CSV or Excel, such as Seurat's marker table, or a Xenium gene_panel.json.",
            max_upload_size=50,
        )
    match = matched(tuple(entries), work.reference.genes)
    # This row is always there and of one height, so that the boxes below it never move.
    with st.container(horizontal=True, vertical_alignment="center", height=42, border=False):
        if entries:
            _account_for(work, key, entries, match, store)
    return match


def _account_for(
    work: Workspace, key: str, entries: Sequence[str], match: GeneMatch, store: Store
) -> None:
    def correct(entry: str, gene: str) -> None:
        store(tuple(gene if other == entry else other for other in entries))

    unknown = {entry: near for entry, near in match.not_found.items() if entry not in match.absent}
    doubtful = {**match.ambiguous, **unknown}
    summary = f"{len(match.matched):,} matched"
    if len(match.genes) < len(match.matched):
        summary += f" ({counted(len(match.genes), 'different gene')})"
    summary += f", {len(match.ambiguous):,} ambiguous, {len(unknown):,} not found"
    if match.absent:
        summary += f", {counted(len(match.absent), 'real gene')} that the reference lacks"
    icon = ":material/warning:" if doubtful else ":material/check:"
    details = st.popover(summary, icon=icon)
    if doubtful:
        st.caption(plain(f"Not matched: {name_some(doubtful, 5)}."))
    with details:
        for entry, options in [item for item in doubtful.items() if item[1]][:MOST_OFFERS]:
            with st.container(horizontal=True, vertical_alignment="center"):
                trouble = "could be" if entry in match.ambiguous else "was not found. Did you mean"
                st.markdown(f"**{plain(entry)}** {trouble}", width="content")
                for gene in options:
                    choose = action(work, partial(correct, entry, gene))
                    st.button(plain(gene), key=f"{key} {entry} is {gene}", on_click=choose)
        rows = [
            *((entry, "not found", ", ".join(near)) for entry, near in unknown.items()),
            *((entry, "not in the reference", id) for entry, (_, id) in match.absent.items()),
            *((entry, "ambiguous", ", ".join(genes)) for entry, genes in match.ambiguous.items()),
            *((entry, "matched", gene) for entry, gene in match.matched.items()),
        ]
        frame = pd.DataFrame(rows, columns=["Entry", "Result", "Gene, or near matches"])
        table(frame, f"{key} entries", "What became of each entry.", height=220)
