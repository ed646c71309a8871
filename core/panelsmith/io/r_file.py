"""R's .rds and .rda files, without R: Seurat, SingleCellExperiment, or a bare matrix."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File
from panelsmith.io.columns import without_annotations
from panelsmith.io.dataset import LOAD_LIMIT, Dataset, Layer, Modality
from panelsmith.io.embedding import with_embedding
from panelsmith.io.features import ANTIBODY_ASSAY, FEATURE_TYPES, SET_ASIDE, Part, assemble
from panelsmith.io.matrix import MemoryMatrix, check_indices, widen
from panelsmith.io.positions import with_positions
from panelsmith.io.text_matrix import cells_are_rows

# Values, and the positions of their cells and features within the assay.
Piece = tuple[Any, np.ndarray, np.ndarray]
# An .rds file in XDR, binary or text form, or an .rda file; each in version 2 or 3.
R_MAGIC = re.compile(rb"X\n\0\0|B\n[\2\3]\0|A\n[23]\n|RD[XA][23]\n")
NULL_SLOT = "\x01NULL\x01"
BYTES_PER_NUMBER = 40  # While rdata expands a range.
# Kinds of value that rdata lacks, and kinds that are stored alike: a raw vector as a string, a
# package as a namespace, and the base namespace and an unbound value as the global environment.
READ_AS = {24: 9, 248: 249, 250: 253, 252: 253}


@dataclass(frozen=True, eq=False)
class RObject:
    """One R value, converted only in the parts asked for. What is missing is NULL, which is false.

    Converting a whole Seurat object fails on its record of commands, and copies graphs and images.
    """

    parsed: Any = None

    @cached_property
    def _target(self) -> Any:
        target = self.parsed
        while target is not None and target.info.type.name == "REF":
            target = target.referenced_object
        return target

    @property
    def kind(self) -> str:
        return "NILVALUE" if self._target is None else self._target.info.type.name

    def __bool__(self) -> bool:
        return self.kind != "NILVALUE" and not (self.kind == "SYM" and self.text() == NULL_SLOT)

    @cached_property
    def _attributes(self) -> dict[str, RObject]:
        return dict(RObject(self._target.attributes)._pairs()) if self else {}

    def slot(self, *path: str) -> RObject:
        """An attribute or S4 slot; with several names, a slot of that slot."""
        found = self._attributes.get(path[0], RObject())
        return found.slot(*path[1:]) if path[1:] else found

    @property
    def class_name(self) -> str:
        return next(iter(self.slot("class").strings()), "")

    def by_name(self) -> dict[str, RObject]:
        """The elements of a list or environment by name; those without one by their number."""
        if self.kind == "LIST":
            return dict(self._pairs())
        if self.kind == "ENV":
            environment = self._target.value
            chains = [RObject(environment.frame), *RObject(environment.hash_table).elements()]
            return {key: value for chain in chains for key, value in chain._pairs()}
        elements = self.elements()
        names = self.slot("names").strings() or [""] * len(elements)
        numbered = enumerate(zip(names, elements, strict=False), start=1)
        return {name or str(number): element for number, (name, element) in numbered}

    def elements(self) -> list[RObject]:
        return [RObject(element) for element in self._target.value] if self.kind == "VEC" else []

    def text(self) -> str:
        """A symbol's name."""
        return _decode(self._target.value) or ""

    def strings(self) -> list[str]:
        """A character vector, with '' for NA. Anything else is empty."""
        return [_decode(char) or "" for char in self._target.value] if self.kind == "STR" else []

    def numbers(self) -> np.ndarray:
        """A numeric or logical vector, with NaN for NA."""
        values = self._target.value
        return (
            values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
        )

    def column(self) -> Any:
        """A vector or factor as a column of a table; None for anything more involved."""
        if self.class_name == "Rle":
            return self.slot("values").column().repeat(self.slot("lengths").numbers())
        if self.kind == "STR":
            return np.array([_decode(char) for char in self._target.value], dtype=object)
        if self.kind not in ("INT", "REAL", "LGL"):
            return None
        if self.slot("levels"):
            levels = np.array([None, *(text or None for text in self.slot("levels").strings())])
            return pd.Categorical(levels[np.nan_to_num(self.numbers()).astype(int)])
        return self.numbers()

    def table(self, index: list[str]) -> pd.DataFrame:
        """The plain columns of a data.frame or a Bioconductor DataFrame with these rows."""
        elements = (self.slot("listData") or self).by_name()
        columns = {key: element.column() for key, element in elements.items()}
        plain = {key: c for key, c in columns.items() if c is not None and len(c) == len(index)}
        return pd.DataFrame(plain, index=pd.Index(index, dtype=object))

    def row_names(self) -> list[str]:
        """Of a table; none if its rows are only numbered."""
        return (self.slot("row.names") or self.slot("rownames")).strings()

    def dimension_names(self) -> tuple[list[str], list[str]]:
        """Of a matrix: the names of its rows and of its columns, or none."""
        names = (self.slot("Dimnames") or self.slot("dimnames")).elements()
        return (names[0].strings(), names[1].strings()) if len(names) == 2 else ([], [])

    def transposed_matrix(self) -> Any:
        """Cells by genes from R's genes by cells, without a copy; None if this is no matrix."""
        if self.slot("seed") and self.class_name == "DelayedMatrix":
            return self.slot("seed").transposed_matrix()
        if self.kind in ("INT", "REAL", "LGL") and self.slot("dim"):
            shape = tuple(self.slot("dim").numbers().astype(int))
            return self.numbers().reshape(shape[::-1]) if len(shape) == 2 else None
        if not (self.slot("Dim") and self.slot("x")):
            return None
        shape, values = tuple(self.slot("Dim").numbers()[::-1]), self.slot("x").numbers()
        i, j, p = (self.slot(key) for key in "ijp")
        if i and p:
            return sparse.csr_matrix((values, i.numbers(), p.numbers()), shape)
        if j and p:
            return sparse.csc_matrix((values, j.numbers(), p.numbers()), shape)
        if i and j:
            return sparse.csr_matrix((values, (j.numbers(), i.numbers())), shape)
        return values.reshape(shape)

    def _pairs(self) -> Iterator[tuple[str, RObject]]:
        link = self
        while link.kind == "LIST":
            tag, (value, rest) = RObject(link._target.tag), link._target.value
            yield (tag.text() if tag else ""), RObject(value)
            link = RObject(rest)


def _decode(char: Any) -> str | None:
    encoding = "latin-1" if char.info.gp & 4 else "utf-8"  # R marks each string with its own.
    return None if char.value is None else char.value.decode(encoding, "replace")


def matrix_values(matrix: RObject, key: str, notes: list[str]) -> Any:
    """Cells by genes. None if the matrix is empty or kept elsewhere, which adds to `notes`."""
    values = matrix.transposed_matrix()
    check_indices(values)
    if values is None and matrix:
        notes.append(
            f"The table {key} is kept outside this file ({matrix.class_name}); in R, "
            "as(matrix, 'dgCMatrix') brings it in."
        )
    return values if values is not None and all(values.shape) else None


def parse(content: bytes, name: str) -> RObject:
    """The object of an unpacked .rds file, or the list of an .rda file."""
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data
    from rdata.parser._xdr import ParserXDR

    class Parser(ParserXDR):
        def parse_R_object(self, refs: Any = None, code: Any = None, info_int: Any = None) -> Any:  # type: ignore[override]
            place = self.file.tell() + 3
            if info_int is None and (kind := self.file.getbuffer()[place]) in READ_AS:
                self.file.getbuffer()[place] = READ_AS[kind]
            return super().parse_R_object(refs, code, info_int)

        def expand_altrep_to_object(self, info: Any, state: Any) -> Any:
            if RObject(state).kind == "REAL" and len(state.value) == 3:  # A range: 1:n.
                LOAD_LIMIT.check(int(state.value[0]) * BYTES_PER_NUMBER, name)
            return super().expand_altrep_to_object(info, state)

    start = content.find(b"X\n", 0, 7)
    try:
        with warnings.catch_warnings(action="ignore"):  # About the ending of the file's name.
            if start < 0:
                return RObject(parse_data(content).object)
            stored = memoryview(content)[start + 2 :]
            parser = Parser(stored, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
            with parser.file:
                return RObject(parser.parse_all().object)
    except (NotImplementedError, KeyError, RecursionError) as error:
        raise PanelsmithError(
            f"{name} holds a part that only R can read. In R, keep just the counts and the cell "
            "annotations (for Seurat, with DietSeurat), and save that with saveRDS."
        ) from error


def read_experiment(experiment: RObject, name: str) -> Dataset:
    """The assays and colData, and the alternative experiments of genes or antibodies."""
    annotations = experiment.slot("colData")
    ids = annotations.row_names()
    numbers = [str(cell) for cell in range(int(annotations.slot("nrows").numbers()[0]))]
    obs = annotations.table(ids or numbers)
    if not ids and "Barcode" in obs:  # Where read10xCounts puts them.
        ids = obs["Barcode"].tolist()
        obs = obs.drop(columns="Barcode").set_axis(ids)
    internal = experiment.slot("int_colData", "listData").by_name()
    maps = internal.get("reducedDims", RObject()).slot("listData").by_name()
    obs = with_embedding(obs, maps, lambda key: np.transpose(maps[key].transposed_matrix()))
    others = internal.get("altExps", RObject()).slot("listData").by_name()
    main = experiment.slot("int_metadata").by_name().get("mainExpName", RObject()).strings()
    notes: list[str] = []
    label = main[0] if main and ANTIBODY_ASSAY.fullmatch(main[0]) else ""
    assays = {label: _parts(experiment, "", obs.index, notes)}
    for key, other in others.items():
        assays.setdefault(key, _parts(other.slot("se") or other, f"{key}/", obs.index, notes))
    source = replace(assemble(name, obs, assays, notes), has_cell_ids=bool(ids))
    places = internal.get("spatialCoords", RObject()).transposed_matrix()
    return source if places is None else with_positions(source, places.T)


def _parts(experiment: RObject, prefix: str, cells: pd.Index, notes: list[str]) -> list[Part]:
    holder = experiment.slot("assays")
    # Before Bioconductor 3.10 the assays were a field of a reference class.
    assays = holder.slot("data") or holder.slot(".xData").by_name().get("data", RObject())
    items = assays.slot("listData").by_name()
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
    reductions = seurat.slot("reductions").by_name()
    maps = {key: own.slot("cell.embeddings") for key, own in reductions.items()}
    obs = with_embedding(obs, maps, lambda key: np.transpose(maps[key].transposed_matrix()))
    assays = seurat.slot("assays").by_name()
    active = seurat.slot("active.assay").strings()
    notes: list[str] = []
    parts = {}
    for key in sorted(assays, key=lambda assay: assay not in active):
        if assays[key].class_name == "ChromatinAssay":
            notes.append(f"{SET_ASIDE['other']}: {key}.")
        else:
            read = _read_layers if assays[key].slot("layers") else _read_slots
            parts[key] = read(assays[key], key, notes)
    source = assemble(name, obs, parts, notes)
    images = {key: _centroids(image) for key, image in seurat.slot("images").by_name().items()}
    if not any(len(table) for table in images.values()):
        return source
    places = pd.concat(table.assign(image=key) for key, table in images.items() if len(table))
    places = places[~places.index.duplicated()].reindex(source.obs.index)  # A crop repeats cells.
    if places["image"].nunique() > 1:
        source = replace(source, obs=source.obs.assign(image=places["image"]))
    return with_positions(source, places[[0, 1]].to_numpy())


def _centroids(image: RObject) -> pd.DataFrame:
    """The places of an image's cells: centroids, the middles of outlines, or Visium's spots."""
    boundaries = image.slot("boundaries").elements()
    for one in boundaries:
        if (places := one.slot("coords").transposed_matrix()) is not None:
            return pd.DataFrame(places[:2].T, one.slot("cells").strings())
    for one in boundaries:
        outlines = one.slot("polygons").by_name()
        return pd.DataFrame([own.slot("labpt").numbers() for own in outlines.values()], [*outlines])
    spots = image.slot("coordinates").table(image.slot("coordinates").row_names())
    spots = spots.filter(["imagecol", "imagerow", "x", "y"])
    return spots.set_axis(range(spots.shape[1]), axis="columns")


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
    layers = assay.slot("layers").by_name()
    # Layers made from Read10X's list are named after 10x's feature types; any others by the user.
    is_by_type = any(re.search(r"\.Gene[ .]Expression", label) for label in layers)
    for label, matrix in layers.items():
        kind, _, rest = label.replace("scale.data", "scaled").partition(".")
        words = rest.replace(".", " ") if is_by_type else ""
        stated = [k for k, rule in FEATURE_TYPES.items() if re.match(rf"(?i)({rule})\b", words)]
        modality: Modality = "antibody" if stated else "rna"
        if stated and stated != ["antibody"]:
            notes.append(f"{SET_ASIDE['other']}: {key}/{label}.")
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
    blocks = [
        widen(sparse.csr_matrix(values), np.searchsorted(columns, genes), len(columns))
        for values, _, genes in pieces
    ]
    rows, first = np.unique(np.concatenate([cells for _, cells, _ in pieces]), return_index=True)
    return sparse.vstack(blocks, format="csr")[first], rows, columns


def read_r_file(file: File, name: str) -> Dataset:
    """The single-cell object of a file; of several, the one with the most cells."""
    top = parse(LOAD_LIMIT.read(file, name), name)
    is_collection = top.kind == "LIST" or (top.kind == "VEC" and not top.class_name)
    objects = top.by_name() if is_collection else {name: top}
    chosen = {key: value for key, value in objects.items() if _count_cells(value) is not None}
    if not chosen:
        return _read_bare_matrix(objects, name)
    key = max(chosen, key=lambda key: _count_cells(chosen[key]) or 0)
    read = read_seurat if chosen[key].slot("meta.data") else read_experiment
    source = read(chosen[key], name)
    note = f"The file holds the objects {name_some(chosen)}. Only the largest, {key}, was read."
    return source.noted(note) if len(chosen) > 1 else source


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
