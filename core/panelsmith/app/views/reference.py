"""The controls of the Reference page."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.session import sample_reference
from panelsmith.app.views.file_picker import path_box, upload_box
from panelsmith.app.widgets import action, linked, plain, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.install import SAMPLES
from panelsmith.io.dataset import Dataset
from panelsmith.reference.labels import label_columns
from panelsmith.reference.reference import ReferenceSettings
from panelsmith.reference.values import DESCRIPTIONS

VALUE_NAMES = {
    "counts": "Counts",
    "linear": "Linear values, such as TPM",
    "log": "Log values (take as they are)",
    "antibody": "Antibody counts",
    "intensity": "Cytometry intensities",
}


def choose_file(work: Workspace) -> None:
    """A sample, an upload or a path."""

    def start(picked: PickedFile) -> None:
        work.draft = Draft(picked)

    name = work.reference.source.name.removesuffix(".h5ad")
    in_use = name in SAMPLES and work.reference.source is sample_reference(name).source
    sample, upload, path = st.columns(3)
    sample.selectbox(
        "Choose a sample",
        list(SAMPLES),
        index=0 if in_use else None,
        format_func=SAMPLES.__getitem__,
        help="Published data to try Panelsmith on.",
        **linked(work, "sample", name if in_use else None, partial(_use_sample, work)),
    )
    with upload:
        upload_box(work, "reference", "Or upload your own", start)
    with path:
        path_box(work, "reference", start)


def _use_sample(work: Workspace, name: str | None) -> None:
    if name:
        work.use(sample_reference(name))


def how_to_read(work: Workspace) -> None:
    """The label column, the matrix and its values: of the draft if one is waiting for an answer."""
    reference = work.reference
    draft = work.draft if work.draft and work.draft.source else None
    source = (draft.source if draft else None) or reference.source
    settings = draft.settings if draft else reference.settings
    label, layer, values = (
        (settings.label, settings.layer, None if settings.values == "auto" else settings.values)
        if draft
        else (reference.reading.label, reference.reading.layer, reference.transform.kind)
    )

    def change(**changes: Any) -> None:
        chosen = replace(settings, **{"label": label, "layer": layer, **changes})
        work.draft = Draft(PickedFile(source.name, source), chosen)

    def set_species(name: str | None) -> None:
        change(species=name or "auto")

    st.subheader(plain(f"How {source.name} is read"), anchor=False)
    first, second, third, fourth = st.columns(4)
    first.selectbox(
        "Cell types are in",
        list(dict.fromkeys([*label_columns(source.obs), *([] if label is None else [label])])),
        index=None if label is None else 0,
        help="The annotation that names each cell's type.",
        **linked(work, "label", label, lambda name: change(label=name, merge={}, drop=())),
    )
    second.selectbox(
        "Matrix",
        list(source.layers),
        index=None if layer is None else 0,
        placeholder="The best one",
        help="Counts are best where the file has them. The choice goes by values, not by names.",
        **linked(work, "layer", layer, lambda name: change(layer=name, values="auto")),
    )
    third.selectbox(
        "Its values are",
        list(VALUE_NAMES),
        index=None if values is None else 0,
        format_func=VALUE_NAMES.__getitem__,
        help="This decides how values are normalised before genes are chosen.",
        **linked(work, "values", values, lambda kind: change(values=kind or "auto")),
    )
    species = settings.species.casefold()
    if species == "auto" and not draft:
        species = reference.genes.species or "other"
    fourth.selectbox(
        "Species",
        list(dict.fromkeys(["human", "mouse", "other", *({species} - {"auto"})])),
        index=None if species == "auto" else 0,
        format_func=str.capitalize,
        placeholder="Judged by the genes",
        help="Gene ids, lengths and former names are looked up for human and mouse. Any other "
        "species works with the names in its file.",
        **linked(work, "species", None if species == "auto" else species, set_species),
    )
    if not draft:
        st.caption(
            plain(f"Read as {DESCRIPTIONS[reference.transform.kind]}: {reference.reading.reason}.")
        )
    with st.expander("Labels from a second file", expanded=draft is not None):
        _label_file(work, source, replace(settings, label=None, merge={}, drop=()))


def _label_file(work: Workspace, source: Dataset, settings: ReferenceSettings) -> None:
    order = f"same order {id(source)}"

    def join(name: str, content: bytes) -> None:
        from panelsmith.io.label_file import join_labels

        by_position = st.session_state.get(order, False)
        joined = partial(join_labels, source, content, name, by_position=by_position)
        work.draft = Draft(PickedFile(source.name, joined), settings, source, (name, content))

    def join_again() -> None:
        if work.draft and work.draft.label_file:
            join(*work.draft.label_file)

    if not source.has_cell_ids:
        st.checkbox(
            "The label file has one row for each cell, in the same order",
            help="This file has no cell ids, so labels can only be matched by their order.",
            key=order,
            on_change=join_again,
        )
    upload_once(
        work,
        "Label file",
        join,
        key="label file",
        help="CSV, TSV, Excel or a Loupe export, with a barcode and a type for each cell.",
    )


def edit_types(work: Workspace) -> None:
    """Drop and merge."""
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
