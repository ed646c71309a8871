"""Find the RNA and the antibodies of a file, and put them side by side on the same cells."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.matrix import Matrix, MemoryMatrix

NOT_EXPRESSION = re.compile(
    r"atac|peak|chrom|motif|activity|crispr|guide|gdo|hto|hash|multiplex|cmo|ercc|spike|predict"
    r"|control|codeword|blank|negprob|falsecode|airr|vdj|tcr|bcr|regulon|aucell|niche",
    re.IGNORECASE,
)
FEWEST_SHARED = 0.8
KIND_COLUMN = re.compile(r"(feature.?types?|modality)(-.*)?", re.IGNORECASE)
ANTIBODY_KINDS = frozenset(
    {"antibody capture", "antibody", "adt", "ab", "abseq", "protein", "prot", "protein expression"}
)
OTHER_KINDS = frozenset(
    {"crispr guide capture", "multiplexing capture", "antigen capture", "custom", "hto"}
    | {"peaks", "atac", "negative control probe", "negative control codeword", "genomic control"}
    | {"unassigned codeword", "deprecated codeword", "blank codeword"}
)
ANTIBODY_KEY = re.compile(r"protein|antibod|abseq|citeseq|(?<![a-z])(prot|adts?|cite|ab)(?![a-z])")
EMBEDDING_KEY = re.compile(r"pca|umap|tsne|latent|harmony|embed|diffmap|totalvi|spatial")


@dataclass(frozen=True, eq=False)
class Part:
    """A matrix under its full name, such as RNA/counts, and the cells that its rows belong to."""

    name: str
    layer: Layer
    cells: pd.Index


def is_antibody_assay(assay: str) -> bool:
    """Whether an assay's name speaks of antibodies."""
    return bool(antibody_keys([assay]))


def sort_assays(assays: Sequence[str]) -> tuple[list[str], list[str]]:
    """The assays that measure genes or antibodies, genes first, and a note on the others."""
    kept = [assay for assay in assays if not NOT_EXPRESSION.search(assay)]
    others = [assay for assay in assays if assay not in kept]
    note = f"Left out for being neither genes nor antibodies: {name_some(others)}."
    kept.sort(key=lambda assay: (is_antibody_assay(assay), assay.casefold() != "rna"))
    return kept, [note] if others else []


def assemble(name: str, obs: pd.DataFrame, parts: Sequence[Part], notes: Sequence[str]) -> Dataset:
    """A Dataset of the cells that have both genes and antibodies, if that is nearly all of them."""
    if not parts:
        raise PanelsmithError(
            " ".join([f"{name} holds no expression matrix.", *notes, "Save it with its counts."])
        )
    notes = list(notes)
    widest = max((p for p in parts if p.layer.modality == parts[0].layer.modality), key=_cells)
    shared = obs.index.isin(widest.cells)
    for part in parts:
        has = obs.index.isin(part.cells)
        if part.layer.modality == "antibody" and has[shared].mean() >= FEWEST_SHARED:
            shared &= has
    if not shared.all():
        notes.append(f"Left out {(~shared).sum():,} cells that were not measured in every assay.")
    obs, layers = obs[shared], {}
    for part in parts:
        if part.cells.equals(obs.index):
            layers[part.name] = part.layer
        elif obs.index.isin(part.cells).all():
            values = part.layer.matrix.rows(slice(None))[part.cells.get_indexer(obs.index)]
            layers[part.name] = replace(part.layer, matrix=MemoryMatrix(values))
        else:
            covered = np.sum(obs.index.isin(part.cells))
            notes.append(
                f"Left out {part.name}, which covers only {covered:,} of {len(obs):,} cells. "
                "To use it, save those cells alone."
            )
    return Dataset(name, obs, layers, tuple(dict.fromkeys(notes)))


def _cells(part: Part) -> int:
    return len(part.cells)


class Narrowable(Matrix, Protocol):
    def narrowed(self, columns: np.ndarray) -> Matrix:
        """The same matrix with only these ascending columns."""


def split_by_kind(
    matrices: Mapping[str, tuple[Narrowable, pd.DataFrame]],
) -> tuple[dict[str, Layer], list[str]]:
    """Layers for matrices and their feature tables, with notes on what was set apart.

    Antibodies get a layer of their own, "X (antibodies)" beside "X". Left among the genes, they
    would swamp each cell's total and be offered as probes.
    """
    genes, antibodies, notes = {}, {}, []
    for key, (matrix, features) in matrices.items():
        kinds = _feature_kinds(features)
        if kinds is None:
            genes[key] = Layer(matrix, features)
            continue
        is_antibody = kinds.str.casefold().isin(ANTIBODY_KINDS).to_numpy()
        is_other = kinds.str.casefold().isin(OTHER_KINDS).to_numpy()
        if is_other.all():  # Cell Ranger calls any library that it does not know "Custom".
            genes[key] = Layer(matrix, features)
            continue
        if (is_gene := ~is_antibody & ~is_other).any():
            genes[key] = Layer(matrix.narrowed(np.flatnonzero(is_gene)), features[is_gene])
        if is_antibody.any():
            part = matrix if is_antibody.all() else matrix.narrowed(np.flatnonzero(is_antibody))
            name = f"{key} (antibodies)" if is_gene.any() else key
            antibodies[name] = Layer(part, features[is_antibody], "antibody")
        if is_other.any():
            counts = kinds[is_other].value_counts().items()
            listed = name_some(f"{kind} ({count:,})" for kind, count in counts)
            notes.append(f"Left out for being neither genes nor antibodies: {listed}.")
    return genes | antibodies, list(dict.fromkeys(notes))


def _feature_kinds(features: pd.DataFrame) -> pd.Series | None:
    """What each feature measures, if the table marks any as something other than a gene."""
    for name, column in features.items():
        if KIND_COLUMN.fullmatch(str(name)):
            known = ANTIBODY_KINDS | OTHER_KINDS
            if any(str(kind).strip().casefold() in known for kind in column.unique()):
                return column.astype(object).map(str).str.strip()
    return None


def antibody_keys(obsm: Iterable[str]) -> list[str]:
    """The entries of obsm whose names speak of antibodies, and not of an embedding of them."""
    return [
        key
        for key in obsm
        if ANTIBODY_KEY.search(key.casefold()) and not EMBEDDING_KEY.search(key.casefold())
    ]


def antibody_names(key: str, width: int, from_uns: Callable[[str], Any]) -> list[str] | None:
    """Names for the columns of a bare array in obsm, which scvi-tools and others keep in uns."""
    for entry in (f"{key}_names", f"{key}_features", "protein_names", "adt_names", "ADT_names"):
        names = from_uns(entry)
        if names is not None and np.shape(names) == (width,):
            return [name.decode() if isinstance(name, bytes) else str(name) for name in names]
    return None


def obsm_layers(
    found: Mapping[str, tuple[Matrix, list[str] | None]],
) -> tuple[dict[str, Layer], list[str]]:
    """Layers for the antibody matrices of obsm, and a note on each that has no names."""
    layers, notes = {}, []
    for key, (matrix, names) in found.items():
        if names is None:
            notes.append(
                f"Left out, because nothing names its columns: obsm/{key}. To use it, save it as "
                "a table with one named column for each antibody."
            )
        elif names:
            layers[f"obsm/{key}"] = Layer(matrix, pd.DataFrame(index=names), "antibody")
    return layers, notes
