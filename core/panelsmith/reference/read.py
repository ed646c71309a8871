"""Settle how each file is read, and read them: from a Dataset and settings to a Reading."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import NeedsAnswer, PanelsmithError, name_some
from panelsmith.genes.identify import read_genes
from panelsmith.io.dataset import Dataset, Layer, Modality
from panelsmith.options import declared
from panelsmith.progress import Progress, part
from panelsmith.reference.clusters import CLUSTERS, USUAL_RESOLUTION, find_clusters
from panelsmith.reference.donors import Donors, propose_donor, read_donors
from panelsmith.reference.join import JoinedMatrix, file_names, join, join_layers, parts_of
from panelsmith.reference.labels import MOST_TYPES, propose_label, read_labels, too_fine_columns
from panelsmith.reference.reference import FileSettings, Reading, ReferenceSettings
from panelsmith.reference.scan import scan_matrix
from panelsmith.reference.subset import kept_parts
from panelsmith.reference.type_names import unite_labels
from panelsmith.reference.values import Transform, choose_layer, choose_transform, table_name

CLUSTERING_SHARE = 0.7


def read_source(
    source: Dataset,
    settings: ReferenceSettings,
    prefer: Modality,
    cluster: str | None,
    progress: Progress,
    clusters: pd.Categorical | None = None,
) -> Reading:
    """`clusters` that a project has kept are used in place of finding them again."""
    parts = kept_parts(source, settings.keep_cells)
    source = parts[0]
    files, notes = _with_labels(parts, each_file(parts, settings), settings.clustering)
    files, transforms, reasons = _with_matrices(parts, files, prefer)
    layer, transform, reason = str(files[0].layer), transforms[0], reasons[0]
    if len(parts) > 1:
        source, transform, more = _joined(parts, files, transforms, settings.species)
        notes += more
        if {own.kind for own in transforms} != {transform.kind}:
            reason = "that puts all the files on one scale"

    spellings: dict[str, str] = {}
    if label := files[0].label:
        own = [
            read_labels(one.obs, str(file.label), settings.keep_minus_one)
            for one, file in zip(parts, files, strict=True)
        ]
        labels, spellings = unite_labels(own, file_names(parts))
        _check_types(label, len(labels.categories))
        if len(parts) > 1:
            source = replace(source, obs=source.obs.assign(**{label: labels}))
        if spellings:
            pairs = name_some(f"{other} as {name}" for other, name in spellings.items())
            notes.append(f"Names that differ only in spelling count as one: {pairs}.")
    else:
        resolution = settings.clustering or USUAL_RESOLUTION
        if clusters is None:
            finding = part(progress, 0, CLUSTERING_SHARE)
            donors = _donors(source, layer, files, None)[0]
            clusters = find_clusters(source, layer, transform, donors, resolution, finding, cluster)
            progress = part(progress, CLUSTERING_SHARE, 1)
        label, labels = CLUSTERS, clusters
        notes.insert(
            0,
            f"The types are {len(labels.categories)} clusters of similar cells that Panelsmith "
            "found, numbered by size. They are not labels from the file. If they mix or split "
            "types that you know, ask for finer or coarser clustering.",
        )

    donors, more = _donors(source, layer, files, labels)
    scan = scan_matrix(source, layer, transform, labels, donors, progress, cluster)
    genes = read_genes(source.layers[layer].features, settings.species)
    files = [replace(file, donor=name) for file, name in zip(files, donors.columns, strict=True)]
    notes += [*more, *donors.notes]
    return Reading(
        source, label, layer, reason, genes, labels, scan, tuple(files), spellings, tuple(notes)
    )


def each_file(parts: Sequence[Dataset], settings: ReferenceSettings) -> list[FileSettings]:
    """A name that is given for all files holds for those that have it. The others propose one."""
    first = FileSettings(**{name: getattr(settings, name) for name in declared(FileSettings)})
    files = [first, *settings.further, *[first] * len(parts)][: len(parts)]
    proposals: dict[str, Any] = {"label": None, "layer": None, "donor": "auto"}
    for option, proposal in proposals.items():
        names = [getattr(file, option) for file in files]
        has = [
            name in (one.layers if option == "layer" else one.obs)
            for name, one in zip(names, parts, strict=True)
        ]
        for number, name in enumerate(names):
            if not has[number] and name in compress(names, has):
                files[number] = replace(files[number], **{option: proposal})
    return files


def _with_labels(
    parts: Sequence[Dataset], files: Sequence[FileSettings], clustering: float | None
) -> tuple[list[FileSettings], list[str]]:
    """Each file's label column; None for all of them if their cells are to be clustered."""
    if clustering:
        return [replace(file, label=None) for file in files], []
    columns = [
        propose_label(one.obs, one.joined_columns) if file.label is None else file.label
        for one, file in zip(parts, files, strict=True)
    ]
    names = file_names(parts)
    if None in columns and any(columns):
        raise NeedsAnswer(
            f"{names[columns.index(None)]} has no labels yet, unlike the other files. Add a label "
            "file that gives each cell's type, or use clusters for all the cells."
        )
    told = name_some(f"'{column}' in {name}" for name, column in zip(names, columns, strict=True))
    notes = [f"The types come from {told}."] if len(set(columns)) > 1 else []
    for one, column in zip(parts, columns, strict=True):
        finer = too_fine_columns(one.obs).items()
        if passed := name_some(f"'{name}' ({n:,})" for name, n in finer if name != column):
            notes.append(
                f"Not proposed as cell types, for having over {MOST_TYPES:,} or under two cells "
                f"each: {passed}."
            )
    return [replace(f, label=column) for f, column in zip(files, columns, strict=True)], notes


def _with_matrices(
    parts: Sequence[Dataset], files: Sequence[FileSettings], prefer: Modality
) -> tuple[list[FileSettings], list[Transform], list[str]]:
    """Each file's matrix and its transform. The others follow the modality of the first."""
    decided, transforms, reasons = [], [], []
    for one, file in zip(parts, files, strict=True):
        layer = file.layer or choose_layer(one, file.values, prefer)
        transform, reason = choose_transform(table_name(one, layer), one.layer(layer), file.values)
        decided.append(replace(file, layer=layer, values=transform.kind))
        transforms.append(transform)
        reasons.append(reason)
        prefer = parts[0].layers[str(decided[0].layer)].modality
    return decided, transforms, reasons


def _joined(
    parts: Sequence[Dataset],
    files: Sequence[FileSettings],
    transforms: Sequence[Transform],
    species: str,
) -> tuple[Dataset, Transform, list[str]]:
    """The files as one, with their antibodies beside the RNA if all have some, for a sort."""

    def stored(chosen: Sequence[FileSettings]) -> list[Layer]:
        return [one.layers[str(file.layer)] for one, file in zip(parts, chosen, strict=True)]

    main, transform, notes = join_layers(parts, stored(files), transforms, species)
    layers = {str(files[0].layer): main}
    modalities = [{layer.modality for layer in one.layers.values()} for one in parts]
    if main.modality == "rna" and all("antibody" in own for own in modalities):
        with suppress(PanelsmithError):
            chosen, own, _ = _with_matrices(parts, [FileSettings()] * len(parts), "antibody")
            layers.setdefault(
                str(chosen[0].layer), join_layers(parts, stored(chosen), own, species)[0]
            )
    return replace(join(parts), layers=layers), transform, notes


def _donors(
    source: Dataset, layer: str, files: Sequence[FileSettings], labels: pd.Categorical | None
) -> tuple[Donors, list[str]]:
    parts, matrix = parts_of(source), source.layers[layer].matrix
    columns, notes, start = [], [], 0
    for one, file in zip(parts, files, strict=True):
        own, column = slice(start, start := start + len(one.obs)), file.donor
        if column == "auto":
            column, more = propose_donor(
                one.obs, file.label, None if labels is None else labels[own]
            )
            notes += more
        columns.append(None if column == "none" and column not in one.obs else column)
    everything = np.ones((1, matrix.shape[1]), dtype=bool)
    measured = matrix.measured if isinstance(matrix, JoinedMatrix) else everything
    types = 0 if labels is None else len(labels.categories)
    tables = [one.obs for one in parts]
    return read_donors(tables, columns, file_names(parts), measured, types), notes


def _check_types(label: str, types: int) -> None:
    if types > MOST_TYPES:
        raise PanelsmithError(
            f"'{label}' has {types:,} different values, and the limit is {MOST_TYPES:,} types. "
            "Choose a column of cell types, or a coarser one."
        )
    if types < 2:
        raise PanelsmithError(
            f"'{label}' names {'only one type' if types else 'no type'}, and a panel needs two "
            "types to tell apart. Choose another label column."
        )
