"""A matrix as CSV, TSV or an Excel sheet, with cells in its rows or in its columns."""

from __future__ import annotations

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import StringIO, TextIOWrapper
from itertools import chain, islice

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files import tables
from panelsmith.files.archives import File, first_bytes, unpacked
from panelsmith.files.tables import Rows
from panelsmith.genes.names import antibody_target, ensembl_id
from panelsmith.genes.table import is_known_gene, spread
from panelsmith.io.columns import ANNOTATION, without_annotations
from panelsmith.io.dataset import LOAD_LIMIT, Dataset, Layer
from panelsmith.io.fcs import flowjo_features
from panelsmith.io.features import is_control
from panelsmith.io.label_file import BARCODE
from panelsmith.io.matrix import MemoryMatrix, RowBuffer, from_dense

NO_NUMBER = frozenset({"", "na", "nan", "n/a", "null", "inf", "-inf", "infinity"})
GENE_HEADING = re.compile(
    r"(gene|feature|ensembl|marker)s?.?(gene.?)?(id|name|symbol)?s?|symbol", re.IGNORECASE
)
CELL_HEADING = re.compile(
    r"(cell|event)s?.?(id|name|barcode|index|number|#)?s?|barcodes?|entity.?id", re.IGNORECASE
)
CELL_NAME = re.compile(r"[ACGT]{8}|^cell|^GSM\d|^[SE]RR\d", re.IGNORECASE)
SCATTER = re.compile(r"[FS]SC[-_. ]?[AHW]?", re.IGNORECASE)
Line = tuple[int, str]

DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})(?![\d,.])|(?<![\d.,])0,\d")
LABELS = re.compile(r"cell.?type|label|cluster|population", re.IGNORECASE)
LINES_FOR_LAYOUT = 40
BYTES_FOR_ENCODING = 1 << 24
VALUES_PARSED_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Layout:
    """The columns' headings, and which columns hold names, annotations and values."""

    headings: list[str]
    names: int | None
    annotations: list[int]
    values: list[int]


def is_value(cell: str) -> bool:
    """Whether a cell is meant as a number, in whatever notation."""
    return bool(re.fullmatch(r"[-+−]?[\d\s.,']*\d\.?([eE][-+]?\d+)?", cell))


def is_text(cells: Sequence[str]) -> bool:
    """Whether most of the cells that hold anything hold words."""
    filled = [cell for cell in cells if cell.lower() not in NO_NUMBER]
    return sum(not is_value(cell) for cell in filled) > len(filled) / 2


def find_layout(header: list[str], body: Rows, name: str) -> Layout:
    """The layout, from the header and the first rows."""
    width = max(set(widths := [len(row) for row in body]), key=widths.count)
    body = [row for row in body if len(row) == width]
    body = [row for row in body if not ANNOTATION.fullmatch(row[0]) and row[0]] or body
    header = ["", *header] if tables.lacks_first_heading(header, body) else header
    header = (header + [""] * width)[:width]
    columns = list(zip(*body, strict=True))
    texts = [k for k in range(width) if is_text(columns[k])]
    named = [
        k for k in range(width) if any(r.fullmatch(header[k]) for r in (CELL_HEADING, GENE_HEADING))
    ]
    unique = [k for k in texts if len(set(columns[k])) > 0.9 * len(body)]
    unnamed = [0] if not header[0] and any(columns[0]) else []
    names = next(iter([k for k in named if k in texts] or unique or named or unnamed), None)
    about = {*texts, *named, *(k for k in range(width) if ANNOTATION.fullmatch(header[k]))}
    values = [k for k in range(width) if k not in about and header[k]]
    barcodes = [k for k in values if BARCODE.search(header[k].upper())]
    words = {k for k in values if re.fullmatch(r"\D+", header[k])} - set(barcodes)
    if len(barcodes) > len(values) / 2 or (
        0 < len(words) < len(values) / 10
        and names is not None
        and _gene_likeness(columns[names]) - _gene_likeness(header) > 0.3
    ):  # Among barcodes or numbered cells, a plain word heads facts about the genes.
        about |= words
        values = [k for k in values if k not in about]
    for k in range(1, width):
        if not header[k] and k not in about and any(columns[k]):
            raise PanelsmithError(f"Column {k + 1:,} of {name} has no heading. Give it its name.")
    if len(values) < 2:
        raise PanelsmithError(
            f"{name} holds no table of counts: it needs a row of names, and a column of numbers "
            "for each cell or each gene. If it has a line for each gene in each cell, pivot it. "
            "If it lists each cell's type, open the counts first and add this as their label file."
        )
    if names is None and all(is_value(header[k]) for k in values):
        raise PanelsmithError(f"{name} has no gene names. Put them in its first row or column.")
    return Layout(header, names, sorted(k for k in about if k != names and header[k]), values)


def cells_are_rows(rows: Sequence[str], columns: Sequence[str], corner: str = "") -> bool | None:
    """Whether the row names are cells and the column names genes; None if nothing tells."""
    if any(map(SCATTER.fullmatch, columns)):
        return True
    evidence = _gene_likeness(columns) - _gene_likeness(rows)
    if abs(evidence) > 0.3:
        return evidence > 0
    if any(map(is_control, columns)) and not GENE_HEADING.fullmatch(corner):
        return True
    if CELL_HEADING.fullmatch(corner) or GENE_HEADING.fullmatch(corner):
        return bool(CELL_HEADING.fullmatch(corner))
    return None


def _gene_likeness(names: Sequence[str]) -> float:
    """From 1 for names that are all known genes to -1 for those that are all barcodes."""
    sample = spread(names)
    cells = sum(bool(CELL_NAME.search(name)) for name in sample)
    if cells > len(sample) / 2:
        return -cells / len(sample)

    def is_gene(name: str) -> bool:
        if re.fullmatch(r"[A-Pa-p]\d\d?", name):  # C3 and F10 are genes, but more often wells.
            return False
        symbol = antibody_target(name.rpartition(":")[2])
        return bool(ensembl_id(name) or is_known_gene(symbol) or name.lower().startswith("gene"))

    return sum(map(is_gene, sample)) / max(1, len(sample))


@dataclass
class Body:
    """The rows below the header, as they are read."""

    name: str
    separator: str
    layout: Layout
    values: RowBuffer
    texts: list[list[str]] = field(default_factory=list)
    across: dict[str, list[str]] = field(default_factory=dict)
    """Rows that annotate the columns, such as one of cell types."""
    has_decimal_commas: bool = False

    def add(self, lines: list[Line]) -> None:
        layout, measured = self.layout, []
        text_columns = [k for k in (layout.names, *layout.annotations) if k is not None]
        for number, line in lines:
            cells = self._cells_at(line, [*text_columns, layout.values[0]])
            label = cells.get(layout.names or 0, "")
            about_columns = layout.names is not None and (not label or ANNOTATION.fullmatch(label))
            if about_columns or not is_value(cells.get(layout.values[0], "")):
                cells = dict(enumerate(self._all_cells(number, line)))
                label, values = cells[layout.names or 0], [cells[k] for k in layout.values]
                named = layout.names is not None and ANNOTATION.fullmatch(label)
                # A gene's row without numbers is an error, unless no measured row came before it.
                is_words = is_text(values) and not is_known_gene(label)
                is_about = is_words or not label or not self.texts
                if named or (is_about and not any(map(is_value, values))):
                    self.across[label] = values
                    continue
            measured.append((number, line))
            self.texts.append([cells[k] for k in text_columns])
        if measured:
            self.values.add(from_dense(self._parse(measured)))

    def _cells_at(self, line: str, columns: list[int]) -> dict[int, str]:
        """A few cells of a regular line, quickly. Nothing for a line that needs a closer look."""
        if line.count(self.separator) + 1 != len(self.layout.headings):
            return {}
        parts = line.split(self.separator, max(columns) + 1)
        return {k: parts[k].strip().strip('"').strip() for k in columns}

    def _all_cells(self, number: int, line: str) -> list[str]:
        cells, width = split_line(line, self.separator), len(self.layout.headings)
        needed = max(self.layout.values[-1], self.layout.names or 0) + 1
        if len(cells) < needed or any(cells[width:]):
            raise PanelsmithError(
                f"Line {number:,} of {self.name} has {len(cells):,} entries, where the others have "
                f"{width:,}. Mend or remove that line; if it is the last, copy the file again."
            )
        return (cells + [""] * width)[:width]

    def _parse(self, lines: list[Line]) -> np.ndarray:
        texts = [line for _, line in lines]
        if self.separator != "," and not self.has_decimal_commas:
            with_commas = (split_line(text, self.separator) for text in texts if "," in text)
            self.has_decimal_commas = any(
                DECIMAL_COMMA.search(cells[k]) is not None
                for cells in with_commas
                for k in self.layout.values
            )
        if self.has_decimal_commas:
            texts = [text.replace(".", "?").replace(",", ".") for text in texts]
        for dtype in (np.int32, np.float32):  # Whole numbers are read several times as fast.
            with suppress(ValueError, DeprecationWarning), warnings.catch_warnings(action="error"):
                values = np.loadtxt(
                    texts,
                    dtype=dtype,
                    comments=None,
                    delimiter=self.separator,
                    quotechar='"',
                    usecols=self.layout.values,
                    ndmin=2,
                )
                if np.isfinite(values).all() and len(values) == len(lines):
                    return values.astype(np.float32, copy=False)
        return np.array([self._parse_slowly(*line) for line in lines], dtype=np.float32)

    def _parse_slowly(self, number: int, line: str) -> list[float]:
        """Cell by cell, to read unusual notations and to name the cell that is at fault."""
        cells, values = self._all_cells(number, line), []
        for k in self.layout.values:
            try:
                values.append(0.0 if cells[k] == "0" else self._number(cells[k]))
            except PanelsmithError as error:
                place = f"Line {number:,} of {self.name}, column {self.layout.headings[k]}"
                cause = error if cells[k] else "the value is missing. Write 0 if it is zero."
                raise PanelsmithError(f"{place}: {cause}") from error
        return values

    def _number(self, cell: str) -> float:
        if self.has_decimal_commas and re.fullmatch(r"-?\d+,\d+", cell):
            return float(cell.replace(",", "."))
        if self.has_decimal_commas and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell):
            raise PanelsmithError(
                f"'{cell}' could mean {cell.replace('.', '')} or {cell.replace('.', ',')}. "
                "Save the numbers without thousands marks."
            )
        return tables.parse_number(cell)


def split_line(line: str, separator: str) -> list[str]:
    """The stripped cells of one line."""
    cells = next(csv.reader([tables.tidy(line)], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def read_text_matrix(file: File, name: str) -> Dataset:
    """The numbers become the matrix, and columns or rows of words its annotations."""
    with _lines(file, name) as lines:
        start = list(islice(lines, LINES_FOR_LAYOUT))
        separator = tables.find_separator([line for _, line in start]) or " "
        rows = [split_line(line, separator) for _, line in start]
        top = tables.count_title_rows(rows)
        if len(rows) < top + 2:
            raise PanelsmithError(f"{name} has no rows below its header.")
        layout = find_layout(rows[top], rows[top + 1 :], name)
        body = Body(name, separator, layout, RowBuffer(len(layout.values), VALUES_PARSED_AT_ONCE))
        remaining = chain(start[top + 1 :], lines)
        while block := list(
            islice(remaining, 1 + VALUES_PARSED_AT_ONCE // len(body.layout.headings))
        ):
            body.add(block)
    if not body.texts:
        raise PanelsmithError(f"{name} holds no counts: none of its rows is a row of numbers.")
    return _orient(body)


@contextmanager
def _lines(file: File, name: str) -> Iterator[Iterator[Line]]:
    """The lines that hold anything, with their numbers."""
    LOAD_LIMIT.check_file(file, name)
    is_sheet = tables.is_workbook(first_bytes(file))
    with unpacked(file) as stream:
        start = (
            b""
            if is_sheet
            else stream.read(BYTES_FOR_ENCODING) + stream.readline(BYTES_FOR_ENCODING)
        )
    # Whole characters, also in UTF-16.
    encoding = tables.decode(start[: len(start) // 2 * 2] if start[-1:] == b"\n" else start)[1]
    with unpacked(file) as stream, TextIOWrapper(stream, encoding=encoding) as decoded:
        text = _sheet_lines(file, name) if is_sheet else decoded
        try:
            yield (
                (number, line.rstrip("\n").removeprefix("\ufeff"))
                for number, line in enumerate(text, start=1)
                if line.strip(' \t\n,;"\ufeff') and not tables.is_markup(line.lstrip("\ufeff"))
            )
        except UnicodeDecodeError as error:
            raise PanelsmithError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _sheet_lines(file: File, name: str) -> list[str]:
    csv.writer(sheet := StringIO()).writerows(tables.read_rows(file, name))
    return sheet.getvalue().splitlines()


def _orient(body: Body) -> Dataset:
    layout, name = body.layout, body.name
    text_columns = [k for k in (layout.names, *layout.annotations) if k is not None]
    texts = pd.DataFrame(body.texts, columns=text_columns, dtype=object).map(tables.tidy)
    names = (texts.index.astype(str) if layout.names is None else texts[layout.names]).tolist()
    corner = "" if layout.names is None else layout.headings[layout.names]
    annotations = {layout.headings[k]: texts[k].to_numpy() for k in layout.annotations}
    down = pd.DataFrame(annotations, names)
    across = pd.DataFrame(
        {key: row for key, row in body.across.items() if key and not tables.TOTAL.fullmatch(key)},
        index=[layout.headings[k] for k in layout.values],
    )
    only_numbered = not corner and tables.are_row_numbers(names)
    by_rows = cells_are_rows(names, across.index.tolist(), corner)
    if by_rows is None and any(map(LABELS.search, (*down, *across))):
        by_rows = any(map(LABELS.search, down))
    if not any(names) or (only_numbered and not by_rows):
        raise PanelsmithError(
            f"The rows of {name} have no names. Put the genes' or the cells' names in its first "
            "column, under the heading 'gene' or 'cell'."
        )
    if by_rows is None:
        raise PanelsmithError(
            f"It is not clear whether the rows of {name} ({name_some(names, 2)}) are genes or "
            "cells. Write 'gene' or 'cell' in its top left corner, above those names."
        )
    values = body.values.matrix()
    obs, features = (down, across) if by_rows else (across, down)
    notes = [f"Read with one {'row' if by_rows else 'column'} for each of {len(obs):,} cells."]
    if aside := [*down, *filter(None, body.across)]:
        notes.append(f"Not taken as measurements: {name_some(aside)}.")
    features = flowjo_features(features)
    is_flow = "channel" in features or any(map(SCATTER.fullmatch, features.index))
    matrix = MemoryMatrix(values if by_rows else values.T.tocsr())
    layer = Layer(matrix, features, "intensity" if is_flow else "rna")
    obs = obs.apply(_numeric_if_possible).rename_axis(corner if by_rows and corner else None)
    return without_annotations(Dataset(name, obs, {"X": layer}, tuple(notes), not only_numbered))


def _numeric_if_possible(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.notna().all() and numbers.nunique() > len(column) / 2 else column
