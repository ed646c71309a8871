"""From whatever the user has to a Reference."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from panelsmith.errors import PanelsmithError
from panelsmith.genes.identify import read_genes
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.dataset import Dataset, Modality
from panelsmith.io.open import open_source
from panelsmith.options import declared
from panelsmith.parameters import public
from panelsmith.progress import Progress, silent
from panelsmith.reference.clusters import USUAL_RESOLUTION
from panelsmith.reference.join import join, parts_of
from panelsmith.reference.read import read_source
from panelsmith.reference.reference import FileSettings, Reference, ReferenceSettings, group_types
from panelsmith.reference.subset import whole_files

if TYPE_CHECKING:
    from anndata import AnnData

File: TypeAlias = "AnnData | str | os.PathLike[str] | Dataset | Reference"
Data: TypeAlias = "File | Sequence[File]"


def as_source(data: Data) -> Dataset:
    """Open `data` without deciding anything about it."""
    if isinstance(data, Reference):
        return data.source
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | os.PathLike):
        return open_source(data)
    if isinstance(data, list | tuple):
        return join([as_source(one) for one in data])
    from anndata import AnnData  # Slow to import, and not needed for a sample.

    if isinstance(data, AnnData):
        return from_anndata(data)
    raise PanelsmithError(
        "data must be an AnnData, a path, a loaded reference or a list of those; got a "
        f"{type(data).__name__}."
    )


@public(ReferenceSettings)
def load_reference(
    data: Data,
    label: str | Sequence[str | None] | None = None,
    *,
    prefer: Modality = "rna",
    cluster: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Reference:
    """Read a reference once, so that any number of panels can be made from it.

    `label`, `layer`, `values` and `donor` can be lists with an entry for each file. Without a
    column of labels, the cells are clustered. A reference that is already loaded keeps every
    setting that is not given here, and is read again only if it must be.

    Parameters
    ----------
    prefer
        The kind of matrix to propose, if the file has it: 'rna' or 'antibody'.
    cluster
        The address of a Dask scheduler whose workers are to do the reading.
    """
    source, loaded = as_source(data), data if isinstance(data, Reference) else None
    given = {"label": label, **options}
    given = {name: value for name, value in given.items() if value is not None or name == "donor"}
    given = _for_each_file(given, len(parts_of(source)))
    settings = ReferenceSettings(**given)
    if isinstance(data, list | tuple) and any(isinstance(one, Reference) for one in data):
        settings = replace(_combined(data), **{name: getattr(settings, name) for name in given})
    if loaded:
        settings = _changed(loaded, {name: getattr(settings, name) for name in given})
        if settings == loaded.settings:
            return loaded
    return build_reference(
        source, settings, loaded, prefer=prefer, cluster=cluster, progress=progress
    )


def _for_each_file(given: dict[str, Any], files: int) -> dict[str, Any]:
    """Turn options that are lists into those of the first file and the `further` ones."""
    own = {name: given[name] for name in declared(FileSettings) if name in given}
    lists = {name: value for name, value in own.items() if isinstance(value, list | tuple)}
    if not lists:
        return given
    if wrong := [name for name, entries in lists.items() if len(entries) != files]:
        raise PanelsmithError(f"{wrong[0]} must be one value, or one for each of {files} files.")
    first, *rest = (own | {name: lists[name][file] for name in lists} for file in range(files))
    return given | first | {"further": rest}


def _combined(data: Sequence[File]) -> ReferenceSettings:
    """The settings of files among which some are loaded references, which keep their own."""
    loaded = [one for one in data if isinstance(one, Reference) and not one.is_clustered]
    first, *further = (
        file
        for one in data
        for file in (one.reading.files if isinstance(one, Reference) else [FileSettings()])
    )
    merge = {label: name for one in loaded for label, name in one.settings.merge.items()}
    drop = [name for one in loaded for name in one.settings.drop]
    kept = [one.settings.keep_cells for one in data if isinstance(one, Reference)]
    keep = {column: values for own in kept for column, values in own.items()}
    if any(keep[column] != values for own in kept for column, values in own.items()):
        raise PanelsmithError(
            "These references keep different cells by one column, and joined files follow one "
            "rule. Give their files, and keep_cells for all of them."
        )
    return ReferenceSettings(
        **asdict(first),
        merge=merge,
        drop=drop,
        keep_cells=keep,
        further=(*further,),
        keep_minus_one=any(one.settings.keep_minus_one for one in loaded),
    )


def _changed(loaded: Reference, new: dict[str, Any]) -> ReferenceSettings:
    """A reference's settings with some new ones. Naming what is in use already changes nothing."""
    settings, decided = loaded.settings, loaded.decided
    for name in (*declared(FileSettings), "clustering"):
        if name in new and new[name] == getattr(decided, name):
            del new[name]
    if new.get("values") == "auto":
        del new["values"]
    if new.get("label") == loaded.reading.label:
        del new["label"]
    # Merges name the types of one label column, and the values are those of one matrix.
    if new.keys() & {"label", "clustering"}:
        settings = replace(settings, merge={}, drop=(), clustering=None)
    if "layer" in new:
        further = [replace(file, layer=None, values="auto") for file in settings.further]
        settings = replace(settings, values="auto", further=(*further,))
    if shared := {name: new[name] for name in new.keys() & {"label", "values", "donor"}}:
        settings = replace(settings, further=tuple(replace(f, **shared) for f in settings.further))
    return replace(settings, **new)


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
    if earlier and can_reuse(earlier, source, settings):
        reading = earlier.reading
        if settings.species != earlier.settings.species:
            reading = replace(reading, genes=read_genes(reading.stored.features, settings.species))
        return group_types(reading, settings)
    clusters = None
    if earlier and _has_same_cells(earlier, source, settings):
        # Clusters may have been named or merged, so they outlast a change of matrix or donors.
        same_values = settings.values in ("auto", earlier.decided.values)
        if same_values and (settings.clustering or USUAL_RESOLUTION) == earlier.decided.clustering:
            clusters = earlier.reading.labels
    return group_types(read_source(source, settings, prefer, cluster, progress, clusters), settings)


def can_reuse(earlier: Reference, source: Dataset, settings: ReferenceSettings) -> bool:
    """Whether these settings need no other reading of the files than the `earlier` one."""
    names = ("merge", "drop", "species", "lineages", "lineage_names", "todays_symbols")
    same = replace(settings, **{name: getattr(earlier.settings, name) for name in names})
    is_read_alike = same in (earlier.settings, earlier.decided)
    return is_read_alike and _has_same_cells(earlier, source, settings)


def _has_same_cells(earlier: Reference, source: Dataset, settings: ReferenceSettings) -> bool:
    is_same_file = whole_files(earlier.source) == whole_files(source)
    return is_same_file and earlier.settings.keep_cells == settings.keep_cells
