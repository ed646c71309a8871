"""A labelled reference, ready for selection."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd
from natsort import natsorted

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.genes.identify import Genes
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.options import CommandLine, Names, option, options
from panelsmith.reference.cells import Cells, pack_codes
from panelsmith.reference.clusters import USUAL_RESOLUTION, Resolution
from panelsmith.reference.donors import Donors
from panelsmith.reference.join import parts_of
from panelsmith.reference.lineages import (
    Lineages,
    coarse_labels,
    find_coarse_labels,
    infer_lineages,
)
from panelsmith.reference.scan import Scan
from panelsmith.reference.subset import Mixture, mixtures
from panelsmith.reference.summary import LOG_SQUARED, RAW, TypeSummary, summarise_blocks, total
from panelsmith.reference.type_names import unshared_notes
from panelsmith.reference.values import Transform, Values

Derived = TypeVar("Derived")

SMALL_TYPE = 50
NEARLY_EMPTY = 0.02


@options
class FileSettings:
    """How one file is read. None and "auto" leave the choice to Panelsmith."""

    label: str | None = option(
        None, "The column of cell types; else the likeliest.", CommandLine(words="COLUMN")
    )
    layer: str | None = option(
        None, "The table of values, such as X, raw or layers/counts; else the best."
    )
    values: Values = option("auto", "What kind of values it holds.")
    donor: str | None = option(
        "auto", "The column of donors or samples, or none; else found.", CommandLine(words="COLUMN")
    )


@options
class ReferenceSettings(FileSettings):
    """How the first file is read, and any other that has no entry in `further`."""

    merge: Mapping[str, str] = option(
        {}, "A label of the file, and the type that it joins.", CommandLine(words=("TYPE", "INTO"))
    )
    drop: Names = option((), "Labels to leave out.", CommandLine(words="TYPE"))
    keep_cells: Mapping[str, Names] = option(
        {},
        "A column, such as tissue or disease, and the values whose cells are used.",
        CommandLine(words=("COLUMN", "VALUE")),
    )
    species: str = option(
        "auto", "human, mouse, or the name of another; else judged by the genes.", min_length=1
    )
    clustering: Resolution | None = option(
        None,
        "Use clusters in place of any labels: usual, finer, coarser, or a number (1 is usual).",
        CommandLine(words="RESOLUTION"),
    )
    further: tuple[FileSettings, ...] = option((), "How each file after the first is read.", None)
    lineages: str | None = option(
        "auto",
        "A column of coarser labels that groups the types, or none to infer them; else found.",
        CommandLine(words="COLUMN"),
    )
    lineage_names: Mapping[str, str] = option(
        {},
        "The name proposed for a lineage, and your own.",
        CommandLine("--name-lineage", ("LINEAGE", "NAME")),
    )
    todays_symbols: bool = option(
        False, "Show and order genes under today's symbols, such as RACK1 for GNB2L1."
    )
    keep_minus_one: bool = option(False, "Take the label -1 for a type, not for unlabelled cells.")


@dataclass(frozen=True)
class Fingerprint:
    """`digest` covers what is exact: labels, gene names, detection counts and sums of counts.
    `magnitude` covers the values, whose last digits differ between machines. For intensities
    `raw_total` does, as it does not depend on the cofactor.

    `files` names the files if there are several. `clusters` holds each cell's, if the types are
    clusters: another version of a library might find others. Project format 1 took its
    fingerprints with controls among the genes, and with some FCS files left uncompensated.
    Format 2 took more columns of tables for genes. Both took the label -1 for a type.
    """

    name: str
    cells: int
    features: int
    digest: str
    magnitude: float
    raw_total: float | None = None
    files: tuple[str, ...] = ()
    clusters: str = ""
    is_first_format: bool = False
    is_second_format: bool = False

    @property
    def is_earlier_format(self) -> bool:
        return self.is_first_format or self.is_second_format

    def matches(self, saved: Fingerprint) -> bool:
        ours, theirs = self.magnitude, saved.magnitude
        if self.raw_total is not None:
            ours, theirs = self.raw_total, saved.raw_total or self.raw_total
        return self.digest == saved.digest and math.isclose(ours, theirs, rel_tol=1e-7)


@dataclass(frozen=True, eq=False)
class Reading:
    """A matrix read under one label column, before any type is merged or dropped.

    `files` say how each file was read. `spellings` lead from a label that was only spelt in
    another way to the one that stands for it.
    """

    source: Dataset
    label: str
    layer: str
    reason: str
    """Why the values were taken for what they were."""
    genes: Genes
    labels: pd.Categorical
    scan: Scan
    files: tuple[FileSettings, ...]
    spellings: Mapping[str, str]
    notes: tuple[str, ...]

    @cached_property
    def mixtures(self) -> list[Mixture]:
        return mixtures(self.source.obs)

    @property
    def stored(self) -> Layer:
        """The matrix that was read, as the file holds it."""
        return self.source.layers[self.layer]


@dataclass(frozen=True, eq=False)
class Reference:
    """Types, genes, a summary of all cells and a sample of them.

    `types` order the rows of `summary` and are what `sample.codes` number. `blocks` are the same
    summary for each donor, or group of donors. `token` is unique to this object: key cached
    results on it.
    """

    reading: Reading
    settings: ReferenceSettings
    types: tuple[str, ...]
    summary: TypeSummary
    blocks: tuple[TypeSummary, ...]
    sample: Cells
    notes: tuple[str, ...] = ()
    token: str = field(default_factory=lambda: uuid4().hex, init=False)
    _derived: dict[Callable[..., Any], dict[Hashable, Any]] = field(
        default_factory=dict, init=False, repr=False
    )

    def derived(self, compute: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """`compute(self, *arguments)`, kept with the reference for the last few arguments.

        Every statistic that is derived from a reference is kept here, and so goes with it.
        """
        kept = self._derived.setdefault(compute, {})
        if (result := kept.get(arguments)) is None:
            result = compute(self, *arguments)
            self._derived[compute] = dict([*kept.items()][-3:]) | {arguments: result}
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_derived": {}}

    @property
    def lineages(self) -> Lineages:
        """The types as a tree."""
        return self.derived(Reference.lineages_by, self.settings.lineages)

    def lineages_by(self, column: str | None) -> Lineages:
        """The tree under a column of coarser labels: "auto" looks for one, and None uses none."""
        obs, coarse = self.source.obs.iloc[self.sample.rows], None
        if column == "auto":
            coarse = None if self.is_clustered else find_coarse_labels(obs, self.sample.codes)
        elif column and column != "none":
            coarse = coarse_labels(obs, self.sample.codes, column)
        names = self.settings.lineage_names
        return infer_lineages(self.types, self.summary, self.genes, coarse, names)

    @property
    def source(self) -> Dataset:
        return self.reading.source

    @property
    def genes(self) -> Genes:
        genes = self.reading.genes
        return genes.updated if self.settings.todays_symbols else genes

    @property
    def transform(self) -> Transform:
        return self.sample.transform

    @property
    def donors(self) -> Donors:
        return self.sample.donors

    @property
    def is_clustered(self) -> bool:
        """Whether the types are clusters that were found here, and not the file's labels."""
        return self.reading.files[0].label is None

    @property
    def has_counts(self) -> bool:
        return self.transform.kind in ("counts", "antibody")

    @property
    def is_sampled(self) -> bool:
        """Whether `sample` holds only some of the cells behind `summary`."""
        return bool(len(self.sample) < self.summary.sizes.sum())

    @cached_property
    def labels(self) -> pd.Categorical:
        """Every cell's label after merging, dropped types included; missing if unlabelled."""
        labels, empty = self.reading.labels, self.reading.scan.empty
        renamed = [self.settings.merge.get(name, name) for name in labels.categories]
        names = pd.Index(natsorted(set(renamed)))
        codes = np.append(names.get_indexer(renamed), -1)[np.where(empty, -1, labels.codes)]
        return pd.Categorical.from_codes(codes, names)

    @property
    def decided(self) -> ReferenceSettings:
        """The settings, with what was proposed about the file written down."""
        first, *further = self.reading.files
        clustering = self.settings.clustering or (USUAL_RESOLUTION if self.is_clustered else None)
        return replace(self.settings, **asdict(first), clustering=clustering, further=(*further,))

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Of the file under its own labels, whatever its format or order of cells and genes."""
        summary, labels = self.reading.scan.summary, self.reading.labels
        names = self.genes.names.to_numpy(dtype=str)
        order = np.argsort(names)
        digest = hashlib.sha256(json.dumps([[*labels.categories], names[order].tolist()]).encode())
        sizes = np.append(labels.value_counts(dropna=True), labels.isna().sum())
        counts = [summary.sums[RAW][:, order]] if self.has_counts else []
        for numbers in (sizes, summary.detected[:, order], *counts):
            digest.update(np.rint(numbers).astype("<i8").tobytes())
        files = [part.name for part in parts_of(self.source)]
        return Fingerprint(
            self.source.name,
            len(labels),
            len(names),
            digest.hexdigest(),
            float(summary.sums[LOG_SQUARED].sum()),
            float(summary.sums[RAW].sum()) if self.transform.kind == "intensity" else None,
            tuple(files) if len(files) > 1 else (),
            pack_codes(labels.codes, self.source.obs.index, "<i2") if self.is_clustered else "",
        )

    def type_code(self, name: str) -> int:
        """A type's position in `types`."""
        if str(name) not in self.types:
            raise PanelsmithError(
                f"The reference has no type '{name}'. Choose among {name_some(self.types, 20)}."
            )
        return self.types.index(str(name))

    def with_cells(self, cells: Cells) -> Reference:
        """A reference of these cells alone: some of `sample`, perhaps with altered counts.

        Types left with under two cells are gone from it, so map its codes back by name.
        """
        kept = np.bincount(cells.codes, minlength=len(self.types)) >= 2
        if kept.sum() < 2:
            raise PanelsmithError("Fewer than two types have two cells here. Use more cells.")
        if not kept.all():
            cells = _recode(cells, np.where(kept, np.cumsum(kept) - 1, -1))
        types = tuple(name for name, keep in zip(self.types, kept, strict=True) if keep)
        blocks = tuple(summarise_blocks(cells, len(types)))
        return Reference(self.reading, self.settings, types, total(blocks), blocks, cells)

    def without(self, left_out: np.ndarray) -> Reference:
        """The reference less a mask of its sample. Cells outside the sample stay in the summaries.

        Every type must keep two cells.
        """
        rest = self.sample.take(~left_out)
        if not self.is_sampled:
            return self.with_cells(rest)
        parts = summarise_blocks(self.sample.take(left_out), len(self.types))
        blocks = tuple(whole - part for whole, part in zip(self.blocks, parts, strict=True))
        return replace(self, summary=total(blocks), blocks=blocks, sample=rest)


def group_types(reading: Reading, settings: ReferenceSettings) -> Reference:
    """Merge and drop types. This reads no file."""
    labels = reading.labels.categories
    if spelt := reading.spellings:
        merge = {spelt.get(old, old): spelt.get(new, new) for old, new in settings.merge.items()}
        drop = [spelt.get(name, name) for name in settings.drop]
        settings = replace(settings, merge=merge, drop=drop)
    known = {*labels, *settings.merge.values()}
    if unknown := [name for name in (*settings.merge, *settings.drop) if name not in known]:
        raise PanelsmithError(
            f"'{reading.label}' has no label {name_some(unknown)} to merge or drop. "
            f"Its labels are {name_some(labels, 20)}."
        )
    merged = pd.Series([settings.merge.get(name, name) for name in labels], labels, dtype=object)
    dropped = labels.isin(settings.drop) | merged.isin(settings.drop).to_numpy()
    label_sizes = pd.Series(reading.scan.summary.sizes[:-1], labels)
    sizes = label_sizes[~dropped].groupby(merged[~dropped]).sum()
    types = tuple(natsorted(sizes.index[sizes >= 2]))
    if len(types) < 2:
        raise PanelsmithError(
            f"'{reading.label}' leaves {'only one type' if types else 'no type'} with two or more "
            "cells, and a panel needs two types to tell apart. Choose another label column, or "
            "merge and drop fewer types."
        )
    codes = np.append(np.where(dropped, -1, pd.Index(types).get_indexer(merged)), -1)
    summary, sample = reading.scan.summary.regroup(codes), _recode(reading.scan.sample, codes)
    blocks: tuple[TypeSummary, ...] = (summary,)
    if len(reading.scan.blocks) > 1:
        blocks = tuple(block.regroup(codes) for block in reading.scan.blocks)
    grouped = Reference(reading, settings, types, summary, blocks, sample)
    return replace(grouped, notes=tuple(_notes(grouped, sizes, label_sizes[dropped])))


def _notes(reference: Reference, sizes: pd.Series, dropped: pd.Series) -> Iterator[str]:
    """What was found, left out and sampled. `sizes` and `dropped` count cells by label."""
    reading, sample = reference.reading, reference.sample
    yield from reading.source.notes
    yield from reading.genes.notes if len(reading.files) == 1 else ()
    yield from reading.notes
    yield from (mixture.sentence for mixture in reading.mixtures)
    yield from unshared_notes(reference.types, reference.blocks, sample.donors)

    lengths, empty = reading.scan.lengths, reading.scan.empty
    file = sample.donors.file[sample.donors.codes]
    usual = pd.Series(lengths).groupby(file).quantile(0.75).to_numpy()[file]
    nearly_empty = ~empty & ~reading.labels.isna() & (lengths < NEARLY_EMPTY * usual)
    lack = "too few genes to join a cluster" if reference.is_clustered else "no label"
    cells = {
        "Left out for being empty, with only zeros": empty.sum(),
        "Kept, but nearly empty and perhaps debris": nearly_empty.sum(),
        f"Left out for having {lack}": reading.scan.summary.sizes[-1],
    }
    yield from (f"{words}: {counted(count, 'cell')}." for words, count in cells.items() if count)
    if len(dropped):
        names = name_some(dropped.index)
        yield f"Dropped at your request: {names} ({counted(dropped.sum(), 'cell')})."
    types = {
        "Set aside, because a single cell shows no spread": sizes.index[sizes == 1],
        "Set aside, because all of their cells are empty": sizes.index[sizes == 0],
        f"Kept, but with under {SMALL_TYPE} cells their markers are less certain": [
            f"{name} ({sizes[name]})" for name in reference.types if sizes[name] < SMALL_TYPE
        ],
    }
    yield from (f"{words}: {name_some(names)}." for words, names in types.items() if len(names))
    if reference.is_sampled:
        yield (
            f"Means and variances use all {reference.summary.sizes.sum():,} cells. Correlations, "
            f"scores and plots use {len(sample):,}: up to {np.bincount(sample.codes).max():,} of "
            "each type, with rarer types whole."
        )


def _recode(cells: Cells, codes: np.ndarray) -> Cells:
    """Give cells new codes, and leave out those whose code becomes -1."""
    cells = replace(cells, codes=codes[cells.codes])
    return cells if (cells.codes >= 0).all() else cells.take(cells.codes >= 0)
