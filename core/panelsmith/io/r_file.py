"""R's .rds and .rda files, without R: Seurat, SingleCellExperiment, or a bare matrix."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File
from panelsmith.io import dataset as limits
from panelsmith.io.dataset import Dataset, Layer, Modality
from panelsmith.io.features import ANTIBODY_ASSAY, KINDS, Part, assemble
from panelsmith.io.matrix import MemoryMatrix
from panelsmith.io.r_object import RObject, matrix_values, parse
from panelsmith.io.text_matrix import cells_are_rows, without_annotations

# Values, and the positions of their cells and features within the assay.
Piece = tuple[Any, np.ndarray, np.ndarray]
R_MAGIC = (
    b"X\n\0\0",
    b"B\n\2\0",
    b"B\n\3\0",
    b"A\n2\n",
    b"A\n3\n",
    b"RDX2\n",
    b"RDX3\n",
    b"RDA3\n",
)


def read_experiment(experiment: RObject, name: str) -> Dataset:
    """The assays and colData, and the alternative experiments of genes or antibodies."""
    annotations = experiment.slot("colData")
    ids = annotations.row_names()
    numbers = [str(cell) for cell in range(int(annotations.slot("nrows").numbers()[0]))]
    obs = annotations.table(ids or numbers)
    if not ids and "Barcode" in obs:  # Where read10xCounts puts them.
        ids = obs["Barcode"].tolist()
        obs = obs.drop(columns="Barcode").set_axis(ids)
    internal = experiment.slot("int_colData", "listData").items()
    others = internal.get("altExps", RObject()).slot("listData").items()
    main = experiment.slot("int_metadata").items().get("mainExpName", RObject()).strings()
    notes: list[str] = []
    label = main[0] if main and ANTIBODY_ASSAY.fullmatch(main[0]) else ""
    assays = {label: _parts(experiment, "", obs.index, notes)}
    for key, other in others.items():
        assays.setdefault(key, _parts(other.slot("se") or other, f"{key}/", obs.index, notes))
    return replace(assemble(name, obs, assays, notes), has_cell_ids=bool(ids))


def _parts(experiment: RObject, prefix: str, cells: pd.Index, notes: list[str]) -> list[Part]:
    holder = experiment.slot("assays")
    # Before Bioconductor 3.10 the assays were a field of a reference class.
    assays = holder.slot("data") or holder.slot(".xData").items().get("data", RObject())
    items = assays.slot("listData").items()
    parts = []
    for key in sorted(items, key=lambda key: not re.fullmatch("logcounts|X", key)):
        if (values := matrix_values(items[key], prefix + key, notes)) is not None:
            features = _features(experiment, items[key], values.shape[1])
            parts.append(Part(prefix + key, Layer(MemoryMatrix(values), features), cells))
    return parts


def _features(experiment: RObject, matrix: RObject, count: int) -> pd.DataFrame:
    ranges = experiment.slot("rowRanges")
    names = (
        ranges.slot("partitioning", "NAMES").strings()
        or ranges.slot("ranges", "NAMES").strings()
        or experiment.slot("NAMES").strings()
        or matrix.dimension_names()[0]
        or [str(number) for number in range(count)]
    )
    features = (ranges or experiment).slot("elementMetadata").table(names)
    return features.rename(columns={"Type": "feature_types"})


def read_seurat(seurat: RObject, name: str) -> Dataset:
    """The data and counts of every assay of genes or antibodies, with meta.data and the Idents."""
    if not seurat.slot("assays"):
        raise PanelsmithError(
            f"{name} is from Seurat 2. In R, run UpdateSeuratObject on it and save it again."
        )
    obs = seurat.slot("meta.data").table(seurat.slot("meta.data").row_names())
    idents = seurat.slot("active.ident")
    if idents and (cells := idents.slot("names").strings()):
        obs["active.ident"] = pd.Series(idents.column(), index=cells)
    assays = seurat.slot("assays").items()
    active = seurat.slot("active.assay").strings()
    notes: list[str] = []
    parts = {}
    for key in sorted(assays, key=lambda assay: assay not in active):
        if assays[key].class_name == "ChromatinAssay":
            notes.append(f"Left out for being neither genes nor antibodies: {key}.")
        else:
            read = _read_layers if assays[key].slot("layers") else _read_slots
            parts[key] = read(assays[key], key, notes)
    return assemble(name, obs, parts, notes)


def _read_slots(assay: RObject, key: str, notes: list[str]) -> list[Part]:
    """An assay of Seurat 3 or 4, whose matrices carry their own names."""
    parts: list[Part] = []
    for slot in ("data", "counts", "scale.data"):
        if slot == "scale.data" and parts:
            break
        if (values := matrix_values(assay.slot(slot), f"{key}/{slot}", notes)) is not None:
            genes, cells = assay.slot(slot).dimension_names()
            known = assay.slot("meta.features")
            features = (known if known.row_names() == genes else RObject()).table(genes)
            layer = Layer(MemoryMatrix(values), features)
            parts.append(Part(f"{key}/{slot}", layer, pd.Index(cells)))
    if len(parts) == 2 and _same(parts[0].layer.matrix, parts[1].layer.matrix):
        return parts[1:]  # Until an assay is normalised, its data are its counts.
    return parts


def _same(first: Any, second: Any) -> bool:
    some = slice(0, 100)
    return first.shape == second.shape and not (first.rows(some) != second.rows(some)).nnz


def _read_layers(assay: RObject, key: str, notes: list[str]) -> list[Part]:
    """An assay of Seurat 5, whose layers may be split by sample: counts.ctrl, counts.stim."""
    cells, cells_of = _membership(assay.slot("cells"))
    genes, genes_of = _membership(assay.slot("features"))
    features = assay.slot("meta.data").table(genes)
    groups: defaultdict[tuple[str, Modality], list[Piece]] = defaultdict(list)
    layers = assay.slot("layers").items()
    # Layers made from Read10X's list are named after 10x's feature types; any others by the user.
    is_by_type = any(re.search(r"\.Gene[ .]Expression", label) for label in layers)
    for label, matrix in layers.items():
        kind, _, rest = label.replace("scale.data", "scaled").partition(".")
        words = rest.replace(".", " ") if is_by_type else ""
        stated = [k for k in KINDS if re.match(rf"({KINDS[k]})\b", words, re.IGNORECASE)]
        modality: Modality = "antibody" if stated else "rna"
        if stated and stated != ["antibody"]:
            notes.append(f"Left out for being neither genes nor antibodies: {key}/{label}.")
        elif (values := matrix_values(matrix, f"{key}/{label}", notes)) is not None:
            groups[kind, modality].append((values, cells_of[label], genes_of[label]))
    kinds = [group for group in groups if group[0] != "scaled"] or list(groups)
    parts = []
    for kind, modality in sorted(kinds, key=lambda group: (group[1] != "rna", group[0] != "data")):
        pieces = groups[kind, modality]
        label = f"{key}/{kind}" + ("" if modality == "rna" else " (antibodies)")
        if len(pieces) > 1:
            notes.append(f"Joined the {len(pieces)} layers into which {label} was split.")
        values, rows, columns = _join(pieces)
        layer = Layer(MemoryMatrix(values), features.iloc[columns], modality)
        parts.append(Part(label, layer, pd.Index(cells)[rows]))
    return parts


def _membership(log_map: RObject) -> tuple[list[str], dict[str, np.ndarray]]:
    """All names, and for each layer the positions of those that it has."""
    names, layers = log_map.dimension_names()
    held = log_map.numbers().reshape(len(layers), len(names))
    return names, {layer: np.flatnonzero(row) for layer, row in zip(layers, held, strict=True)}


def _join(pieces: list[Piece]) -> Piece:
    """As JoinLayers does: a gene that a layer lacks is zero in its cells."""
    if len(pieces) == 1:
        return pieces[0]
    columns = np.unique(np.concatenate([genes for _, _, genes in pieces]))
    blocks = []
    for values, cells, genes in pieces:
        block = sparse.csr_matrix(values)
        moved = np.searchsorted(columns, genes).astype(block.indices.dtype)[block.indices]
        blocks.append(
            sparse.csr_matrix((block.data, moved, block.indptr), (len(cells), len(columns)))
        )
    rows, first = np.unique(np.concatenate([cells for _, cells, _ in pieces]), return_index=True)
    return sparse.vstack(blocks, format="csr")[first], rows, columns


def read_r_file(file: File, name: str) -> Dataset:
    """The single-cell object of a file; of several, the one with the most cells."""
    top = parse(limits.load_bytes(file, name), name)
    is_collection = top.kind == "LIST" or (top.kind == "VEC" and not top.class_name)
    objects = top.items() if is_collection else {name: top}
    chosen = {key: value for key, value in objects.items() if _count_cells(value) is not None}
    if not chosen:
        return _read_bare_matrix(objects, name)
    key = max(chosen, key=lambda key: _count_cells(chosen[key]) or 0)
    read = read_seurat if chosen[key].slot("meta.data") else read_experiment
    source = read(chosen[key], name)
    if len(chosen) == 1:
        return source
    note = f"The file holds the objects {name_some(chosen)}. Only the largest, {key}, was read."
    return replace(source, notes=(note, *source.notes))


def _count_cells(value: RObject) -> int | None:
    """None if this is neither a Seurat object nor a SummarizedExperiment of any kind."""
    if value.slot("meta.data") and value.class_name.casefold() == "seurat":
        return len(value.slot("meta.data").row_names())
    if value.slot("colData") and value.slot("assays"):
        return int(value.slot("colData", "nrows").numbers()[0])
    return None


def _read_bare_matrix(objects: dict[str, RObject], name: str) -> Dataset:
    for value in objects.values():
        values, (rows, columns) = value.transposed_matrix(), value.dimension_names()
        if value.class_name == "data.frame" and (rows := value.row_names()):
            table = value.table(rows)
            if not table.empty and all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
                values, columns = table.to_numpy(dtype=np.float32).T, list(table.columns)
        if values is not None and rows and columns:
            if cells_are_rows(rows, columns):
                values, rows, columns = values.T, columns, rows
            layer = Layer(MemoryMatrix(values), pd.DataFrame(index=rows))
            return without_annotations(Dataset(name, pd.DataFrame(index=columns), {"X": layer}))
    classes = dict.fromkeys(value.class_name or "a plain vector" for value in objects.values())
    raise PanelsmithError(
        f"{name} holds {name_some(classes, 4) or 'nothing'}, but no Seurat object, "
        "SingleCellExperiment or matrix with gene and cell names. Save one of these with saveRDS."
    )
