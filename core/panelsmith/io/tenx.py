"""Cell Ranger's output and its kin: one .h5 file, or a matrix.mtx with its features and cells."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import IO

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError, gist, name_some
from panelsmith.files.archives import Members, unpacked
from panelsmith.files.tables import (
    are_row_numbers,
    as_frame,
    lacks_first_heading,
    read_rows,
    with_header,
)
from panelsmith.genes.identify import SYMBOL_COLUMNS
from panelsmith.genes.names import ensembl_id
from panelsmith.genes.table import share_known
from panelsmith.io.dataset import BYTES_PER_ENTRY, LOAD_LIMIT, Dataset, Layer
from panelsmith.io.label_file import BARCODE, add_columns
from panelsmith.io.matrix import MemoryMatrix, as_floats

GENE_WORDS = ("features?", "genes?(?:.?names)?")
CELL_WORDS = ("barcodes?", "cells|cell.?names", "metadata")
FEATURES = {"features/name": "symbol", "features/id": "gene_ids", "features/genome": "genome"}
FEATURES |= {"features/feature_type": "feature_types", "gene_names": "symbol", "genes": "gene_ids"}
LINES_AT_ONCE = 2_000_000


def read_10x_h5(root: h5py.File, name: str, genomes: list[str]) -> Dataset:
    """Cell Ranger 2 keeps each genome apart, and each becomes a matrix."""
    layers, cells = {}, root[genomes[0]]["barcodes"].asstr("utf-8")[:]
    note = f"The file has one table of counts for each of the genomes {name_some(genomes)}."
    notes = [note] if genomes[1:] else []
    for key in genomes:
        group = root[key]
        if not np.array_equal(group["barcodes"].asstr("utf-8")[:], cells):
            raise PanelsmithError(
                f"{name} holds different cells for each of the genomes {name_some(genomes)}. Use "
                "the mtx folder of the one that you need."
            )
        texts = {to: group[at].asstr("utf-8")[:] for at, to in FEATURES.items() if at in group}
        features = pd.DataFrame(texts, texts.pop("symbol"))
        arrays = (as_floats(group["data"][:]), group["indices"][:], group["indptr"][:])
        matrix = MemoryMatrix(sparse.csr_matrix(arrays, (len(cells), len(features))))
        # Xenium stores a protein's mean intensity times this factor, to keep whole numbers.
        factor = float(np.ravel({**root.attrs, **group.attrs}.get("protein_scaling_factor", 1))[0])
        is_protein = np.ravel(features.get("feature_types", "") == "Protein Expression")
        if factor not in (0, 1) and is_protein.any():
            matrix.values.data[is_protein[matrix.values.indices]] /= factor
            notes.append(f"Protein values were divided by the file's scaling factor, {factor:g}.")
        layers["X" if key == "matrix" else key] = Layer(matrix, features)
    return Dataset(name, pd.DataFrame(index=cells), layers, tuple(notes))


def beside(members: Members, matrix: str, words: tuple[str, ...]) -> str | None:
    """The table in a matrix's folder that has one of `words` in its name, the first if it can.

    But for that word, its name is the matrix's (GSM1_matrix, GSM1_barcodes) or a part of it. A
    table for all samples (GSE9_features) comes last.
    """
    path, found = PurePosixPath(matrix), []
    own = _words(path.name)
    for other in members:
        title = re.fullmatch(r"(?i)(.*)\.(tsv|csv|txt|parquet)(\.\w+)?", PurePosixPath(other).name)
        for rank, word in enumerate(words):
            parts = title and re.fullmatch(rf"(?i)(.*)(?:{word})(?![a-z])(.*)", title[1])
            if parts and PurePosixPath(other).parent == path.parent:
                rest = _words(f"{parts[1]} {parts[2]}") - {"all", "cell", "metadata"}
                if rest <= own or re.match(r"GSE\d", parts[0]):
                    found.append((not rest <= own, -len(rest & own), rank, other))
    return min(found)[-1] if found else None


def _words(title: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", title.lower().replace("matrix", " matrix")))


def read_mtx(members: Members, matrix: str, name: str) -> Dataset:
    """The matrix at `matrix`, either way round, named by the files beside it."""
    genes = _rows_beside(members, matrix, GENE_WORDS, "features.tsv or genes.tsv", name)
    cells = _rows_beside(members, matrix, CELL_WORDS, "barcodes.tsv", name)
    LOAD_LIMIT.check_file(file := members[matrix](), name)
    with unpacked(file) as stream:
        banner, shape, entries = _read_header(stream, name)
        extra = [(len(genes) - one[0], len(cells) - one[1]) for one in (shape, shape[::-1])]
        fits = [headers for headers in extra if set(headers) <= {0, 1}]
        if not fits:
            raise PanelsmithError(
                f"The files of {name} do not belong together: the matrix is {shape[0]:,} by "
                f"{shape[1]:,}, but there are {len(genes):,} features and {len(cells):,} "
                "barcodes. Take all three from the same run, and remove any title rows."
            )
        values = _read_values(stream, banner, shape, entries, PurePosixPath(matrix).name)
    headers = min(fits, key=lambda headers: headers[0] != headers[1])
    features, table = _named(genes, headers[0], name), _named(cells, headers[1], name)
    is_type = (features == "Gene Expression").any()
    if not headers[0] or (is_type.any() and not any(map(SYMBOL_COLUMNS.fullmatch, features))):
        no_ids = features.head().map(ensembl_id).eq("").all()
        features = features[sorted(features.columns[:3], key=lambda k: (is_type[k], no_ids[k]))]
        features.columns = ["gene_ids", "symbol", "feature_types"][: features.shape[1]]
    names = features["symbol"] if "symbol" in features else features.iloc[:, 0]
    values = sparse.csr_matrix(values.T if headers == extra[0] else values)
    layer = Layer(MemoryMatrix(values), features.set_axis(names.to_numpy()))
    source = Dataset(name, pd.DataFrame(index=table.iloc[:, 0].to_numpy()), {"X": layer})
    if headers[1] and (table.iloc[:, 1:] != "").any(axis=None):
        return add_columns(source, table.iloc[:, 1:], name, "The cell table's columns were read.")
    return source


def _named(rows: list[list[str]], has_header: int, name: str) -> pd.DataFrame:
    """A table of genes or cells with their names first, and without R's or pandas' row numbers."""
    first = rows[0][0]
    if has_header and (BARCODE.search(first) or share_known([first])):
        raise PanelsmithError(
            f"The files of {name} do not belong together: the list that starts with {first} has "
            "one row more than the matrix. Take all three from the same run."
        )
    if has_header and lacks_first_heading(rows[0], rows[1:]):
        rows = [["", *rows[0]], *rows[1:]]
    table = as_frame(rows)
    table = with_header(table) if has_header else table
    is_numbered = table.shape[1] > 1 and are_row_numbers(list(table.iloc[:, 0]))
    table = table.iloc[:, 1:] if is_numbered and table.columns[0] != "cell" else table

    def could_name(column: str) -> bool:
        is_measure = table[column].head().str.fullmatch(r"-?\d*[.,]\d+").any()
        return table[column].nunique() > len(table) / 2 and not is_measure

    key = next(filter(could_name, table), table.columns[0]) if has_header else table.columns[0]
    return table[[key, *table.columns.drop(key)]]


def _read_header(stream: IO[bytes], name: str) -> tuple[bytes, tuple[int, int], int]:
    lines = iter(lambda: stream.readline(1 << 16), b"")
    banner = next(lines, b"").lower()
    if not re.search(rb"(coordinate|array)\s+(\S*integer|real|double)\s+general", banner):
        raise PanelsmithError(
            f"The matrix of {name} does not start as a Matrix Market file of counts does "
            "('%%MatrixMarket matrix coordinate real general'). Export it again."
        )
    sizes = next((line.split() for line in lines if line.strip() and line[:1] != b"%"), [])
    rows, columns, *entries = (int(float(size)) for size in sizes)
    count = entries[0] if entries else rows * columns
    LOAD_LIMIT.check(count * BYTES_PER_ENTRY, name)
    return banner, (rows, columns), count


def _read_values(
    stream: IO[bytes], banner: bytes, shape: tuple[int, int], entries: int, name: str
) -> sparse.coo_matrix:
    """With pandas: SciPy's reader takes 1e+05 for 1, and after an error can end the process."""
    values: np.ndarray
    places, values, done = np.empty((2, entries), np.int32), np.empty(entries), 0
    width = 1 if b"array" in banner else 3
    options = {"sep": r"\s+", "header": None, "dtype": float, "chunksize": LINES_AT_ONCE}
    try:
        for chunk in pd.read_csv(stream, **options) if entries else ():
            block = chunk.to_numpy()
            if done + len(block) > entries or block.shape[1] != width:
                raise ValueError("there are more values than its header states")
            where = block[:, :-1] if width == 3 else np.ones((len(block), 2))
            sound = np.isfinite(block[:, -1]) & ((where >= 1) & (where <= shape)).all(axis=1)
            if not sound.all():
                entry = done + sound.argmin() + 1
                raise ValueError(f"entry {entry:,} is missing, cut short or outside the matrix")
            part, done = slice(done, done + len(block)), done + len(block)
            places[:, part], values[part] = where.T - 1, block[:, -1]
    except ValueError as error:
        raise PanelsmithError(f"{name} cannot be read: {gist(error)}. Export it again.") from error
    if done < entries:
        raise PanelsmithError(f"{name} is cut short. Download or copy it again.")
    if b"integer" in banner and np.array_equal(small := values.astype(np.float32), values):
        values = small
    if width == 1:
        return sparse.coo_matrix(values.reshape(shape, order="F"))
    return sparse.coo_matrix((values, tuple(places)), shape)


def _rows_beside(
    members: Members, matrix: str, words: tuple[str, ...], usual_name: str, name: str
) -> list[list[str]]:
    path = beside(members, matrix, words)
    if path is None:
        raise PanelsmithError(
            f"{name} has no {usual_name} beside {PurePosixPath(matrix).name}. Put the three files "
            "of the run together, with names that start alike."
        )
    return [row for row in read_rows(members[path](), path) if any(row)]
