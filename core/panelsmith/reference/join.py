"""Several files as one Dataset: their cells one under another, with every gene of any of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import shared_columns
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.matrix import Matrix, as_positions, stack, tidy, widen
from panelsmith.reference.cells import sample_per_type
from panelsmith.reference.values import DESCRIPTIONS, TARGET_TOTAL, Transform

MAX_FILES = 12
COMPARED_CELLS = 1_000


@dataclass(frozen=True, eq=False)
class Joined(Dataset):
    """Its `layers` are empty until it has been decided how each of the `parts` is read."""

    parts: tuple[Dataset, ...] = ()


def parts_of(source: Dataset) -> tuple[Dataset, ...]:
    """The files that a Dataset is made of."""
    return source.parts if isinstance(source, Joined) else (source,)


def file_names(parts: Sequence[Dataset]) -> list[str]:
    """Names that tell the files apart."""
    counts = Counter(part.name for part in parts)
    return [
        part.name if counts[part.name] == 1 else f"{part.name} ({number})"
        for number, part in enumerate(parts, start=1)
    ]


def join(sources: Sequence[Dataset]) -> Dataset:
    """One Dataset of one or more. No matrix is read."""
    parts = tuple(part for source in sources for part in parts_of(source))
    if not 1 <= len(parts) <= MAX_FILES:
        raise PanelsmithError(f"A reference is made of 1 to {MAX_FILES} files; got {len(parts)}.")
    if len(parts) == 1:
        return parts[0]
    keys = [part.path.resolve() if part.path else id(part) for part in parts]
    if twice := [part.name for place, part in enumerate(parts) if keys[place] in keys[:place]]:
        raise PanelsmithError(f"{twice[0]} is in the reference twice. Give each file once.")
    names = file_names(parts)
    obs = pd.concat([part.obs.astype(object) for part in parts]).infer_objects()
    files = np.repeat(np.array(names, dtype=object), [len(part.obs) for part in parts])
    ids = obs.index.astype(str).to_numpy(dtype=object)
    obs.index = pd.Index(np.where(pd.Index(ids).duplicated(keep=False), ids + "@" + files, ids))
    obs["file"] = pd.Categorical(files, names)
    notes = [
        f"{name}: {note}" for name, part in zip(names, parts, strict=True) for note in part.notes
    ]
    on_disk = tuple(path for part in parts for path in part.files)
    has_ids = all(part.has_cell_ids for part in parts)
    return Joined(" + ".join(names), obs, {}, tuple(notes), has_ids, files=on_disk, parts=parts)


@dataclass(frozen=True, eq=False)
class Piece:
    """One file's matrix in the units that all share, and the place of its `columns` among all."""

    matrix: Matrix
    transform: Transform
    columns: np.ndarray

    def widened(self, raw: sparse.csr_matrix, features: int) -> sparse.csr_matrix:
        """Some of its rows, with a column for each of the `features` of all files."""
        return tidy(widen(raw.copy(), self.columns, features))


@dataclass(frozen=True, eq=False)
class JoinedMatrix:
    """Where a file lacks a gene it reads as zero: `measured`, files by genes, tells them apart."""

    pieces: tuple[Piece, ...]
    measured: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return sum(piece.matrix.shape[0] for piece in self.pieces), self.measured.shape[1]

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        cells, features = self.shape
        positions, places = np.unique(as_positions(which, cells), return_inverse=True)
        starts = np.cumsum([0, *(piece.matrix.shape[0] for piece in self.pieces)])
        blocks = [
            piece.widened(piece.matrix.rows(own - start), features)
            for piece, (start, stop) in zip(self.pieces, pairwise(starts), strict=True)
            if len(own := positions[(start <= positions) & (positions < stop)])
        ]
        return stack(blocks, features)[places]


@dataclass(frozen=True, eq=False)
class _Converted:
    """A matrix without its logarithm, and with each column multiplied by its weight."""

    matrix: Matrix
    held: Transform
    weights: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        block = self.matrix.rows(which).astype(np.float64)
        values = self.held.linear(block.data) * self.weights[block.indices]
        block.data = (np.maximum(values, 0) if self.held.kind == "log" else values).astype("f4")
        return tidy(block)


def join_layers(
    parts: Sequence[Dataset], layers: Sequence[Layer], transforms: Sequence[Transform], species: str
) -> tuple[Layer, Transform, list[str]]:
    """A matrix of each file as one, the transform that suits it, and notes on what was done."""
    names = file_names(parts)
    genes = [read_genes(layer.features, species) for layer in layers]
    features, columns = _all_features(names, genes, species)
    measured = np.array([np.isin(np.arange(len(features)), own) for own in columns])
    common = _common_transform(names, layers, transforms, columns, len(features))
    pieces = [
        _piece(layer.matrix, held, common, own)
        for layer, held, own in zip(layers, transforms, columns, strict=True)
    ]
    if common.kind in ("counts", "linear"):
        pieces = _evened(pieces, parts, measured)

    notes = [
        f"{name}: {note}" for name, own in zip(names, genes, strict=True) for note in own.notes
    ]
    if len({transform.kind for transform in transforms}) > 1:
        notes.append(
            "The files hold different kinds of values, so all are compared as shares of each "
            "cell's total. Rules that need counts of molecules do not apply."
        )
    if not measured.all():
        notes.append(
            f"Of {counted(len(features), 'gene' if common.is_rna else 'marker')}, "
            f"{measured.all(axis=0).sum():,} are in every file. Each of the others is judged on "
            "the files that measured it."
        )
    return Layer(JoinedMatrix(tuple(pieces), measured), features, layers[0].modality), common, notes


def _all_features(
    names: Sequence[str], genes: Sequence[Genes], species: str
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """A table of the first file's genes and then the new ones, and each file's places in it."""
    if len({own.species for own in genes} - {None}) > 1:
        told = name_some(
            f"{n} is {g.species}" for n, g in zip(names, genes, strict=True) if g.species
        )
        raise PanelsmithError(f"The files are of different species: {told}. Use files of one.")
    known, columns = genes[0], [np.arange(len(genes[0]))]
    for name, own in zip(names[1:], genes[1:], strict=True):
        places = shared_columns(own, known, range(len(own)))
        if (new := places < 0).all():
            raise PanelsmithError(
                f"{name} shares no gene with {names[0]}: it has {name_some(own.names, 3)}, and "
                f"that has {name_some(genes[0].names, 3)}. Give both the same kind of gene names."
            )
        places[new] = len(known) + np.arange(new.sum())
        ids = np.append(known.ids, own.ids[new])
        ids[places] = np.where(ids[places] == "", own.ids, ids[places])
        symbols = np.append(known.symbols, own.symbols[new])
        known = replace(known, names=known.names.append(own.names[new]), symbols=symbols, ids=ids)
        columns.append(places)
    return pd.DataFrame({"gene_ids": known.ids, "symbol": known.symbols}, known.names), columns


def _common_transform(
    names: Sequence[str],
    layers: Sequence[Layer],
    transforms: Sequence[Transform],
    columns: Sequence[np.ndarray],
    features: int,
) -> Transform:
    first, kinds = transforms[0], {transform.kind for transform in transforms}
    rna = [
        t.is_rna and layer.modality == "rna" for layer, t in zip(layers, transforms, strict=True)
    ]
    if all(rna):
        return Transform("counts" if kinds == {"counts"} else "linear")
    if any(rna) or len(kinds) > 1:
        held = (
            f"{name} holds {DESCRIPTIONS[transform.kind].partition(',')[0]}"
            for name, transform in zip(names, transforms, strict=True)
        )
        raise PanelsmithError(
            f"These files measure different things: {name_some(held)}. Choose other tables, or "
            "use one file at a time."
        )
    if first.kind != "intensity":
        return first
    cofactors = np.empty(features)
    for transform, own in reversed(list(zip(transforms, columns, strict=True))):
        cofactors[own] = transform.cofactor_of(np.arange(len(own)))
    return Transform.of_intensities(cofactors)


def _piece(matrix: Matrix, held: Transform, common: Transform, columns: np.ndarray) -> Piece:
    if held.kind == "intensity":
        cofactors = common.cofactor_of(columns)
        weights = cofactors / held.cofactor_of(np.arange(len(columns)))
        own = replace(common, cofactors=tuple(cofactors) if common.cofactors else ())
        return Piece(_Converted(matrix, held, weights), own, columns)
    if held.kind == "log" and common.kind == "linear":
        matrix = _Converted(matrix, held, np.ones(len(columns)))
    return Piece(matrix, common, columns)


def _evened(pieces: Sequence[Piece], parts: Sequence[Dataset], measured: np.ndarray) -> list[Piece]:
    """Scale each file so that the genes it shares with the widest one add up as they do there.

    At 10,000 a cell, every gene would look higher in a file that holds fewer genes.
    """
    if measured.all():
        return list(pieces)
    shares = np.zeros(measured.shape)
    for share, piece, part in zip(shares, pieces, parts, strict=True):
        ids = part.obs.index
        raw = piece.matrix.rows(sample_per_type(np.zeros(len(ids), int), ids, COMPARED_CELLS))
        raw.data = np.nan_to_num(raw.data, posinf=0)  # The pass reports these, with their place.
        share[piece.columns] = raw.T @ piece.transform.factors(raw)
        share /= share.sum() or 1
    widest = measured.sum(axis=1).argmax()
    there, here = measured @ shares[widest], shares @ measured[widest]
    scales = np.divide(there, here, out=np.ones(len(pieces)), where=there * here > 0)
    return [
        replace(piece, transform=replace(piece.transform, total=round(TARGET_TOTAL * scale, 6)))
        for piece, scale in zip(pieces, scales.tolist(), strict=True)
    ]
