"""Read a project's reference again, and refuse any other file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.io.dataset import Dataset
from panelsmith.io.runs import ROW_NAME
from panelsmith.progress import Progress
from panelsmith.reference.cells import pack_codes, unpack_codes
from panelsmith.reference.clusters import CLUSTER_NAMES
from panelsmith.reference.join import join, parts_of
from panelsmith.reference.labels import MINUS_ONE, read_labels
from panelsmith.reference.load import build_reference, can_reuse
from panelsmith.reference.read import read_source
from panelsmith.reference.reference import (
    Fingerprint,
    Reading,
    Reference,
    ReferenceSettings,
    group_types,
)
from panelsmith.reference.subset import kept_parts, whole_files

MAX_ORDERS_TRIED = 24  # Every order of four files that cannot be told apart without reading them.
READ_OTHERWISE = (
    "The project is from a version that read such files in another way, so only the number of "
    "cells was checked. Make sure that {} is its reference."
)


@dataclass(frozen=True)
class SavedColumn:
    """A column of a label file. `codes` are compressed, in an order set by the cells' ids."""

    values: tuple[str, ...]
    codes: str

    @classmethod
    def of(cls, column: pd.Series) -> SavedColumn:
        codes, values = pd.factorize(column.astype(str).where(column.notna()), sort=True)
        return cls(tuple(values), pack_codes(codes, column.index, "<i4"))

    def for_cells(self, ids: pd.Index) -> pd.Series:
        return pd.Series(unpack_codes(self.codes, ids, "<i4", self.values), ids, dtype=object)


@dataclass(frozen=True)
class SavedFile:
    """One file of a project's reference, with the `columns` that a label file gave it."""

    name: str
    cells: int | None = None
    columns: Mapping[str, SavedColumn] = field(default_factory=dict)

    @property
    def key(self) -> str | int:
        """Its number of cells, so that a renamed copy serves; its name if that was not saved."""
        return self.cells or self.name

    def could_be(self, source: Dataset) -> bool:
        return self.key in (len(source.obs), source.name)

    def labelled(self, source: Dataset) -> Dataset:
        if {*self.columns} <= {*source.joined_columns}:
            return source
        from panelsmith.io.label_file import add_columns

        columns = {name: own.for_cells(source.obs.index) for name, own in self.columns.items()}
        note = "The labels came from a second file, and were saved with the project."
        return add_columns(source, pd.DataFrame(columns), "The project", note)


def saved_files(reference: Reference, used: tuple[str | None, ...]) -> tuple[SavedFile, ...]:
    """Of a label file, only the columns that are `used` or that the reference reads are saved."""
    files = []
    for part, read in zip(whole_files(reference.source), reference.reading.files, strict=True):
        lineages = reference.lineages.column if part.joined_columns else None
        wanted = {read.label, read.donor, lineages, *reference.settings.keep_cells, *used}
        names = [name for name in part.joined_columns if name in wanted]
        columns = {name: SavedColumn.of(part.obs[name]) for name in names}
        files.append(SavedFile(part.name, len(part.obs), columns))
    return tuple(files)


def reopen(
    source: Dataset,
    settings: ReferenceSettings,
    saved: Fingerprint,
    files: Sequence[SavedFile],
    progress: Progress,
    cluster: str | None = None,
    earlier: Reference | None = None,
) -> Reference:
    """The files of `source` may come in any order. An `earlier` reading is reused if it fits."""
    parts = whole_files(source)
    fits = len(parts) == len(files) and all(
        sum(map(file.could_be, parts)) == sum(other.key == file.key for other in files)
        for file in files
    )
    faults = []
    for order in islice(_orders(files, parts), MAX_ORDERS_TRIED) if fits else [parts]:
        if fits:
            order = tuple(file.labelled(part) for file, part in zip(files, order, strict=True))
        try:
            return _checked(join(order), settings, saved, progress, cluster, earlier)
        except PanelsmithError as error:
            faults.append(error)
    raise faults[0]


def _orders(files: Sequence[SavedFile], parts: Sequence[Dataset]) -> Iterator[tuple[Dataset, ...]]:
    """Each way to take the parts for the files, those with the right names first."""
    if not files:
        yield ()
        return
    for part in sorted(filter(files[0].could_be, parts), key=lambda p: p.name != files[0].name):
        for rest in _orders(files[1:], [other for other in parts if other is not part]):
            yield part, *rest


def _checked(
    source: Dataset,
    settings: ReferenceSettings,
    saved: Fingerprint,
    progress: Progress,
    cluster: str | None,
    earlier: Reference | None,
) -> Reference:
    if earlier and can_reuse(earlier, source, settings) and earlier.fingerprint.matches(saved):
        return build_reference(source, settings, earlier)
    source = join(kept_parts(source, settings.keep_cells))

    def refusal(difference: str) -> PanelsmithError:
        labelled = f", labelled by '{settings.label}'" if settings.label else ""
        return PanelsmithError(
            f"This project was made from {saved.name} ({saved.cells:,} cells{labelled}), and "
            f"{difference}. Give it that reference."
        )

    # Format 1 counted cell 0 of each CosMx field as a cell.
    fields = source.obs["fov"].nunique() if saved.is_first_format and "fov" in source.obs else 0
    if not 0 <= saved.cells - len(source.obs) <= fields:
        raise refusal(f"{source.name} has {len(source.obs):,} cells")
    for part, own in zip(parts_of(source), (settings, *settings.further), strict=False):
        if own.label and own.label not in part.obs:
            raise refusal(f"{part.name} has no such labels (were they from a second file?)")
        if own.label and saved.is_earlier_format:
            types = read_labels(part.obs, own.label, keep_minus_one=True).categories
            if types.isin(MINUS_ONE).any():
                settings = replace(settings, keep_minus_one=True)
    clusters, ids = None, source.obs.index
    if saved.clusters:
        # Format 2 took no ids from columns.
        ids = pd.Index(source.obs.get(ROW_NAME, ids)) if saved.is_second_format else ids
        clusters = unpack_codes(saved.clusters, ids, "<i2", CLUSTER_NAMES)
        clusters = clusters.set_categories(CLUSTER_NAMES[: clusters.codes.max() + 1])
    reading = read_source(source, settings, "rna", cluster, progress, clusters)
    if not group_types(reading, replace(settings, merge={}, drop=())).fingerprint.matches(saved):
        if not _was_read_otherwise(reading, source, saved):
            raise refusal(f"the genes, labels or values in {source.name} differ from it")
        reading = replace(reading, notes=(*reading.notes, READ_OTHERWISE.format(source.name)))
    return group_types(reading, settings)


def _was_read_otherwise(reading: Reading, source: Dataset, saved: Fingerprint) -> bool:
    """Whether the version that wrote an older project would have taken another fingerprint."""
    has_fewer = len(source.obs) < saved.cells or len(reading.genes) < saved.features
    changed = bool(has_fewer and source.notes)
    is_same_file = source.name == saved.name
    if saved.is_first_format:
        return changed or (is_same_file and saved.name.lower().endswith(".fcs"))
    return saved.is_second_format and is_same_file and changed
