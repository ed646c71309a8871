"""Leave out, merge, match and name the types of a reference."""

from __future__ import annotations

import numpy as np
import pandas as pd
import streamlit as st

from panelsmith.app.widgets import action, linked, plain
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.reference.reference import Reference
from panelsmith.reference.type_names import cells_by_file, propose_matches

SHOWN_MARKERS = 5


def has_name_table(reference: Reference) -> bool:
    return reference.is_clustered or len(reference.donors.files) > 1


def name_table(work: Workspace) -> None:
    """One row a label: name a cluster, or say which type of another file a type is."""
    reference = work.reference
    scan, merge = reference.reading.scan, reference.settings.merge
    labels = list(reference.reading.labels.categories)
    proposals = {}
    if reference.is_clustered:
        shown = {"Cells": scan.summary.sizes[:-1], "Stands out by": _markers(reference)}
        advice = (
            "If you recognise a cluster, type its name. Clusters with one name become one type."
        )
        column = st.column_config.TextColumn("Call it", help=advice)
    else:
        proposals = propose_matches(reference.types, reference.blocks, reference.donors)
        sizes = cells_by_file(scan.blocks, reference.donors)[:, :-1]
        shown = {
            f"Cells in {name}": row for name, row in zip(reference.donors.files, sizes, strict=True)
        }
        shown["Looks like"] = np.array(
            [proposals.get(merge.get(name, name), "") for name in labels]
        )
        advice = (
            "Where the files have different names for one type, say so in the last column. "
            "Otherwise the panel will spend genes on telling them apart."
        )
        names = list(dict.fromkeys([*labels, *merge.values()]))
        column = st.column_config.SelectboxColumn("Is the same as", options=names, help=advice)

    def rename(changes: dict[str, str]) -> None:
        names = {label: merge.get(label, label) for label in labels}
        for label, name in changes.items():
            # A type that joins another takes along those that had joined it.
            into = names.get(name, name) if name != label else label
            moved = [old for old in labels if old == label or names[old] == label]
            names |= dict.fromkeys(moved, into)
        known = {*labels, *names.values()}
        drop = [name for name in reference.settings.drop if name in known]
        work.regroup({label: name for label, name in names.items() if name != label}, drop)

    def edited() -> None:
        rows = st.session_state[key]["edited_rows"]
        typed = {labels[int(row)]: (cells.get("into") or "").strip() for row, cells in rows.items()}
        work.scratch["name edits"] = work.scratch.get("name edits", 0) + 1
        rename({label: name or label for label, name in typed.items()})

    key = f"type names {reference.token} {work.scratch.get('name edits', 0)}"
    frame = pd.DataFrame(
        {"Type": labels, **shown, "into": [merge.get(name, "") for name in labels]}
    )
    st.markdown(advice)
    if proposals:
        st.button(
            f"Accept {counted(len(proposals), 'proposal')} under “Looks like”",
            type="primary",
            help="These types resemble each other most in the genes that the files share.",
            on_click=action(work, rename, proposals),
        )
    st.data_editor(
        frame,
        key=key,
        hide_index=True,
        placeholder="",
        height="content" if len(frame) <= 20 else 700,
        disabled=list(frame.columns[:-1]),
        column_config={"into": column},
        on_change=action(work, edited),
    )


def _markers(reference: Reference) -> np.ndarray:
    """For each cluster, the genes that are highest beside nearly all other clusters."""
    mean = reference.reading.scan.summary.mean[:-1]
    lead = mean - (np.quantile(mean, 0.75, axis=0) if len(mean) > 4 else mean.mean(axis=0))
    best = np.argsort(-lead, axis=1)[:, :SHOWN_MARKERS]
    symbols = reference.genes.symbols
    return np.array(
        [", ".join(symbols[top[row[top] > 0]]) for row, top in zip(lead, best, strict=True)]
    )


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
    if has_name_table(reference):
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
        st.button(
            plain(f"Split {parts} again"),
            key=f"split {merged}",
            type="tertiary",
            icon=":material/undo:",
            on_click=action(work, work.regroup, rest, tuple(n for n in drop if n != merged)),
        )
