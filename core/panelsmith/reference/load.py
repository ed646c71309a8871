"""From whatever the user has to a Reference."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import anndata as ad
import numpy as np

from panelsmith.errors import PanelsmithError
from panelsmith.genes.identify import read_genes
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.dataset import Dataset, Modality
from panelsmith.io.open import open_source
from panelsmith.options import as_names
from panelsmith.progress import Progress, silent
from panelsmith.reference.labels import MOST_TYPES, propose_label, read_labels
from panelsmith.reference.reference import Reading, Reference, ReferenceSettings, group_types
from panelsmith.reference.scan import scan_matrix
from panelsmith.reference.values import Values, choose_layer, choose_transform

Data: TypeAlias = ad.AnnData | str | os.PathLike[str] | Dataset | Reference
Rest = ParamSpec("Rest")
Result = TypeVar("Result")


def as_source(data: Data) -> Dataset:
    """Open `data` without deciding anything about it."""
    if isinstance(data, Reference):
        return data.source
    if isinstance(data, Dataset):
        return data
    if isinstance(data, ad.AnnData):
        return from_anndata(data)
    if isinstance(data, str | os.PathLike):
        return open_source(Path(data).expanduser())
    raise PanelsmithError(
        f"data must be an AnnData, a path or a loaded reference; got a {type(data).__name__}."
    )


def load_reference(
    data: Data,
    label: str | None = None,
    *,
    values: Values = "auto",
    layer: str | None = None,
    merge: Mapping[str, str] | None = None,
    drop: Sequence[str] | None = None,
    prefer: Modality = "rna",
    cluster: str | None = None,
    progress: Progress = silent,
) -> Reference:
    """Read a reference once, so that any number of panels can be made from it.

    `label` names the column of cell types and `layer` the matrix; both are proposed when left out,
    the matrix from the modality in `prefer` if the file has it. `merge` maps labels to the type
    that they join, and `drop` leaves labels out. A reference that is already loaded keeps every
    setting that is not given here, and is read again only if it must be. `cluster` is the address
    of a Dask scheduler whose workers are to do the reading.
    """
    loaded = data if isinstance(data, Reference) else None
    settings = loaded.settings if loaded else ReferenceSettings()
    if label is not None and not (loaded and label == loaded.reading.label):
        settings = replace(settings, label=label, merge={}, drop=())
    if layer is not None and not (loaded and layer == loaded.reading.layer):
        settings = replace(settings, layer=layer, values="auto")
    if values != "auto" and not (loaded and values == loaded.transform.kind):
        settings = replace(settings, values=values)
    if merge is not None:
        settings = replace(settings, merge={str(old): str(new) for old, new in merge.items()})
    if drop is not None:
        settings = replace(settings, drop=as_names(drop))
    if loaded and settings == loaded.settings:
        return loaded
    return build_reference(
        as_source(data), settings, loaded, prefer=prefer, cluster=cluster, progress=progress
    )


def door(
    inside: Callable[Concatenate[Reference, Rest], Result],
) -> Callable[..., Result]:
    """The public form of a function of a Reference: it takes `data, label` and `values` instead."""

    def public(
        data: Data, label: str | None = None, *args: Any, values: Values = "auto", **kwargs: Any
    ) -> Result:
        return inside(load_reference(data, label, values=values), *args, **kwargs)

    public.__doc__ = inside.__doc__
    return public


def build_reference(
    source: Dataset,
    settings: ReferenceSettings,
    earlier: Reference | None = None,
    *,
    prefer: Modality = "rna",
    cluster: str | None = None,
    progress: Progress = silent,
) -> Reference:
    """Apply `settings` to a file. The reading of an `earlier` reference is reused if it fits."""
    if earlier and earlier.source is source:
        regrouped = replace(earlier.settings, merge=settings.merge, drop=settings.drop)
        if regrouped == settings:
            return group_types(earlier.reading, settings)
    return group_types(_read(source, settings, prefer, cluster, progress), settings)


def _read(
    source: Dataset,
    settings: ReferenceSettings,
    prefer: Modality,
    cluster: str | None,
    progress: Progress,
) -> Reading:
    layer = settings.layer or choose_layer(source, settings.values, prefer)
    stored = source.layer(layer)
    label = settings.label
    if label is None:
        label = propose_label(source.obs, source.joined_columns)
    labels = read_labels(source.obs, label)
    groups = len(labels.categories)
    if groups > MOST_TYPES:
        raise PanelsmithError(
            f"'{label}' has {groups:,} different values, and the limit is {MOST_TYPES} types. "
            "Choose a column of cell types, or a coarser one."
        )
    if groups < 2:
        raise PanelsmithError(
            f"'{label}' names {'only one type' if groups else 'no type'}, and a panel needs two "
            "types to tell apart. Choose another label column."
        )
    transform, reason = choose_transform(layer, stored, settings.values)
    codes = np.where(labels.codes < 0, groups, labels.codes.astype(np.intp))
    scan = scan_matrix(source, layer, transform, codes, groups + 1, progress, cluster=cluster)
    genes = read_genes(stored.features)
    return Reading(source, label, layer, reason, genes, labels, scan)
