"""From whatever the user has to a Reference."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import anndata as ad
import numpy as np

from panelsmith.errors import PanelsmithError
from panelsmith.genes.identify import read_genes
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.dataset import Dataset, Modality
from panelsmith.io.open import open_source
from panelsmith.progress import Progress, silent
from panelsmith.reference.labels import MOST_TYPES, propose_label, read_labels
from panelsmith.reference.reference import (
    Fingerprint,
    Reading,
    Reference,
    ReferenceSettings,
    group_types,
)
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
        return open_source(data)
    raise PanelsmithError(
        f"data must be an AnnData, a path or a loaded reference; got a {type(data).__name__}."
    )


def load_reference(
    data: Data,
    label: str | None = None,
    *,
    prefer: Modality = "rna",
    cluster: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Reference:
    """Read a reference once, so that any number of panels can be made from it.

    `label` and `options` are the fields of `ReferenceSettings`. The matrix is proposed from the
    modality in `prefer` if the file has it. A reference that is already loaded keeps every setting
    that is not given here, and is read again only if it must be. `cluster` is the address of a
    Dask scheduler whose workers are to do the reading.
    """
    given = {
        name: value for name, value in {"label": label, **options}.items() if value is not None
    }
    settings = ReferenceSettings(**given)
    if loaded := data if isinstance(data, Reference) else None:
        new = {name: getattr(settings, name) for name in given}
        for name in ("label", "layer", "values"):
            if name in new and new[name] in ("auto", getattr(loaded.decided, name)):
                del new[name]
        # Merges name the types of one label column, and the values are those of one matrix.
        reset: dict[str, Any] = {"merge": {}, "drop": ()} if "label" in new else {}
        reset |= {"values": "auto"} if "layer" in new else {}
        settings = replace(loaded.settings, **reset | new)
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
        same = {name: getattr(earlier.settings, name) for name in ("merge", "drop", "species")}
        if replace(settings, **same) == earlier.settings:
            reading = earlier.reading
            if settings.species != earlier.settings.species:
                genes = read_genes(reading.stored.features, settings.species)
                reading = replace(reading, genes=genes)
            return group_types(reading, settings)
    return group_types(_read(source, settings, prefer, cluster, progress), settings)


def reopen(
    source: Dataset,
    settings: ReferenceSettings,
    saved: Fingerprint | None,
    progress: Progress,
    cluster: str | None,
) -> Reference:
    """Read a project's reference, and refuse any other file."""
    if saved is None:
        return build_reference(source, settings, cluster=cluster, progress=progress)
    if len(source.obs) != saved.cells:
        difference = f"{source.name} has {len(source.obs):,} cells"
    elif settings.label not in source.obs.columns:
        difference = f"{source.name} has no such labels (were they from a second file?)"
    else:
        unmerged = replace(settings, merge={}, drop=())
        plain = build_reference(source, unmerged, cluster=cluster, progress=progress)
        if plain.fingerprint.matches(saved):
            return build_reference(source, settings, plain)
        difference = f"the genes, labels or values in {source.name} differ from it"
    raise PanelsmithError(
        f"This project was made from {saved.name} ({saved.cells:,} cells, labelled by "
        f"'{settings.label}'), and {difference}. Load that reference, then open the project."
    )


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
    genes = read_genes(stored.features, settings.species)
    return Reading(source, label, layer, reason, genes, labels, scan)
