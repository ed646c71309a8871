"""Show, leave out, merge, match and name the types of a reference, and their lineages."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.widgets import action, chart, editor, linked, statement
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.io.embedding import embedding
from panelsmith.reference.join import parts_of
from panelsmith.reference.labels import label_columns, read_labels
from panelsmith.reference.lineages import coarse_labels
from panelsmith.reference.reference import Reference
from panelsmith.reference.type_names import cells_by_file, propose_matches
from panelsmith.report.panel_figures import file_map, type_size_bars

SHOWN_MARKERS = 5
INDENT = "\u2003"
FROM_THE_DATA = "No column: group similar types"


def pictures(work: Workspace) -> None:
    """Each file's own map if it has one, and the number of cells in each type."""
    reference, start = work.reference, 0
    for number, part in enumerate(parts_of(reference.source)):
        types, start = reference.labels[start : start + len(part.obs)], start + len(part.obs)
        if found := embedding(part.obs):
            kind, points = found
            column = st.selectbox(
                "Colour the map by",
                reference.derived(_map_columns, number),
                index=None,
                placeholder="Cell type",
                help="See whether a type falls apart by donor, tissue or preparation.",
                key=f"map colour {number}",
            )
            groups = read_labels(part.obs, column) if column else types
            figure = file_map(points, groups, groups.categories if column else reference.types)
            help = f"The {kind} in {part.name}, as its authors made it. No gene is chosen on it."
            chart(figure, f"map {number + 1}", help)
    chart(type_size_bars(reference), "cells per type", "The cells that genes are chosen on.")


def _map_columns(reference: Reference, number: int) -> list[str]:
    return label_columns(parts_of(reference.source)[number].obs)


def lineages(work: Workspace) -> None:
    """The tree of types: the column that gives it, and a name for each lineage."""
    reference = work.reference
    tree, own = reference.lineages, reference.settings.lineage_names
    nodes = [node for node in tree.walk() if node in tree.inner]

    def choose(column: str) -> None:
        work.set_reference(lineages=None if column == FROM_THE_DATA else column)

    def rename(row: int, _: str, name: str | None) -> None:
        names = work.reference.settings.lineage_names
        names = {**names, tree.proposed[nodes[row]]: (name or "").strip()}
        work.set_reference(lineage_names={old: new for old, new in names.items() if new})

    st.subheader("Lineages", anchor=False)
    column, advice = st.columns([1, 2], vertical_alignment="bottom")
    chosen = tree.column or FROM_THE_DATA
    column.selectbox(
        "Lineages are in",
        list(dict.fromkeys([FROM_THE_DATA, *reference.derived(_coarser_columns), chosen])),
        help="A column of coarser labels, in which the cells of each type share one value.",
        **linked(work, "lineages", chosen, choose),
    )
    advice.caption(
        "The panel marks each lineage, and then the types within it. The verdict, the gates and "
        "the calls of a run use these names: to change one, type in the last column."
        if nodes
        else "No group of these types shares a marker, so each type stands by itself."
    )
    if nodes:
        shown = {
            "Lineage": [INDENT * len(tree.path(n)[1:]) + tree.proposed[n] for n in nodes],
            "Its types": [", ".join(tree.types_of(node)) for node in nodes],
            "Call it": [own.get(tree.proposed[node], "") for node in nodes],
        }
        wide = {"Its types": st.column_config.TextColumn(width="large")}
        _last_column_editor(work, pd.DataFrame(shown), "lineage names", rename, wide)


def _coarser_columns(reference: Reference) -> list[str]:
    obs, codes, found = reference.source.obs.iloc[reference.sample.rows], reference.sample.codes, []
    for column in label_columns(obs):
        with suppress(PanelsmithError):
            if coarse_labels(obs, codes, column).nunique() < len(reference.types):
                found.append(column)
    return found


def _last_column_editor(
    work: Workspace, frame: pd.DataFrame, key: str, store: Any, columns: dict[str, Any]
) -> None:
    height = "content" if len(frame) <= 20 else 700
    fixed = list(frame.columns[:-1])
    editor(work, frame, key, store, height=height, disabled=fixed, column_config=columns)


def _has_name_table(reference: Reference) -> bool:
    return reference.is_clustered or len(reference.donors.files) > 1


def name_table(work: Workspace) -> None:
    """One row a label: name a cluster, or say which type of another file a type is."""
    reference = work.reference
    if not _has_name_table(reference):
        return
    scan, merge = reference.reading.scan, reference.settings.merge
    labels = list(reference.reading.labels.categories)
    proposals = {}
    shown: dict[str, Any]
    if reference.is_clustered:
        shown = {"Cells": scan.summary.sizes[:-1], "Stands out by": _markers(reference)}
        advice = "If you recognise a cluster, type its name. Clusters with one name are merged."
        column = st.column_config.TextColumn("Call it", help=advice)
    else:
        proposals = propose_matches(reference.types, reference.blocks, reference.donors)
        sizes = cells_by_file(scan.blocks, reference.donors)[:, :-1]
        shown = {f"Cells in {name}": sizes[k] for k, name in enumerate(reference.donors.files)}
        shown["Looks like"] = [proposals.get(merge.get(name, name), "") for name in labels]
        advice = (
            "Where the files have different names for one type, say so in the last column. "
            "Otherwise the panel will spend genes on telling them apart."
        )
        names = list(dict.fromkeys([*labels, *merge.values()]))
        column = st.column_config.SelectboxColumn("Is the same as", options=names, help=advice)

    def rename(changes: dict[str, str]) -> None:
        now = work.reference.settings
        names = {label: now.merge.get(label, label) for label in labels}
        for label, name in changes.items():
            # A type that joins another takes along those that had joined it.
            into = names.get(name, name) if name != label else label
            moved = [old for old in labels if old == label or names[old] == label]
            names |= dict.fromkeys(moved, into)
        known = {*labels, *names.values()}
        drop = [name for name in now.drop if name in known]
        work.regroup({label: name for label, name in names.items() if name != label}, drop)

    def edited(row: int, _: str, name: str | None) -> None:
        rename({labels[row]: (name or "").strip() or labels[row]})

    frame = pd.DataFrame({"Type": labels, **shown, "into": [merge.get(n, "") for n in labels]})
    with st.container():
        st.markdown(advice)
        if proposals:
            st.button(
                f"Accept {counted(len(proposals), 'proposal')} under “Looks like”",
                type="primary",
                help="These types resemble each other most in the genes that the files share.",
                on_click=action(work, rename, proposals),
            )
    _last_column_editor(work, frame, "type names", edited, {"into": column})


def _markers(reference: Reference) -> list[str]:
    """For each cluster, the genes that most exceed their level in the other clusters."""
    mean = reference.reading.scan.summary.mean[:-1]
    lead = mean - (np.quantile(mean, 0.75, axis=0) if len(mean) > 4 else mean.mean(axis=0))
    best = np.argsort(-lead, axis=1)[:, :SHOWN_MARKERS]
    symbols = reference.genes.symbols
    return [", ".join(symbols[top[row[top] > 0]]) for row, top in zip(lead, best, strict=True)]


def edit_types(work: Workspace) -> None:
    """Leave types out, and merge them unless the table of names does that."""
    reference = work.reference
    merge, drop = dict(reference.settings.merge), reference.settings.drop
    labels = list(reference.labels.categories)
    st.multiselect(
        "Leave out",
        list(dict.fromkeys([*labels, *drop])),
        placeholder="No type",
        help="Doublets, debris, or types that will not be in your experiment.",
        **linked(work, "drop", list(drop), lambda names: work.regroup(merge, tuple(names))),
    )
    if _has_name_table(reference):
        return
    types = st.multiselect(
        "Merge",
        [name for name in labels if name not in drop],
        placeholder="Two or more types",
        help="Types that you need not tell apart become one.",
        key=f"merge {reference.token}",
    )
    name = st.text_input(
        "Call them",
        placeholder=" + ".join(types),
        help="The name of the merged type.",
        key=f"merged name {reference.token}",
    )

    def join() -> None:
        if len(types) < 2:
            raise PanelsmithError("Choose two or more types to merge.")
        called = st.session_state[f"merged name {reference.token}"].strip()
        work.merge_types(types, called or None)

    st.button("Merge these types", on_click=action(work, join), disabled=not (types or name))
    for merged in dict.fromkeys(merge.values()):
        rest = {label: into for label, into in merge.items() if into != merged}
        parts = name_some(label for label in merge if label not in rest)
        split = action(work, work.regroup, rest, tuple(n for n in drop if n != merged))
        statement(f"{merged}: {parts}", "Split again", split)
