"""Read small tables as people save them: CSV, TSV or Excel, with titles, gaps and local numbers."""

from __future__ import annotations

import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from io import BytesIO, StringIO
from itertools import islice
from statistics import median_high
from zipfile import ZipFile

import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.files.archives import ZIP_MAGIC, File, SizeLimit

Rows = list[list[str]]

TABLE_LIMIT = SizeLimit(500_000_000, "Keep only the rows and columns that are needed.")
MOST_ENTRIES = 100_000_000
SEPARATORS = ("\t", ";", ",")  # On a tie the comma loses, since it may be a decimal comma.
LINES_JUDGED = 200
MOST_TITLE_ROWS = 30
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
EXCEL_ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!")
TOTAL = re.compile(r"(grand )?totals?|sum", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:e[-+]?\d+)?%?", re.IGNORECASE)


def read_table(file: File, name: str) -> pd.DataFrame:
    """Every cell as stripped text, without titles or empty rows and columns.

    The header, if there is one, is still row 0. Of a workbook, the longest sheet is read.
    """
    rows = read_rows(file, name)
    rows = [row for row in rows[count_title_rows(rows) :] if any(row)]
    if not rows:
        raise PanelsmithError(f"{name} is empty. Save it again, with its rows.")
    if len(rows[0]) > 1 and lacks_first_heading(rows[0], rows[1:LINES_JUDGED]):
        rows[0] = ["", *rows[0]]
    _check_cells(len(rows) * max(map(len, rows)), name)
    table = as_frame(rows)
    table = table.loc[:, (table != "").any()]
    return table.set_axis(range(table.shape[1]), axis="columns")


def lacks_first_heading(header: list[str], body: Rows) -> bool:
    """R gives the column of row names no heading, not even an empty one."""
    return {len(row) for row in body} == {len(header) + 1} and any(row[-1] for row in body)


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether a column counts its rows: from 0 as pandas does, or from 1 as R does."""
    return any(all(cell == str(k) for k, cell in enumerate(cells, first)) for first in (0, 1))


def as_frame(rows: Rows) -> pd.DataFrame:
    """The rows as a table of text, with short ones filled up."""
    width = max(map(len, rows))
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object)


def with_header(table: pd.DataFrame) -> pd.DataFrame:
    """The table with row 0 as its column names. Empty and repeated names get their number."""
    names: list[str] = []
    for number, heading in enumerate(table.iloc[0], start=1):
        unusable = not heading or heading in names
        names.append(f"{heading or 'column'} {number}" if unusable else heading)
    return table.iloc[1:].set_axis(names, axis="columns").reset_index(drop=True)


def parse_number(text: str) -> float:
    """A number with a decimal point or comma, perhaps with thousands marks. '12%' is 0.12."""
    digits = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text)).replace("−", "-")
    scale = 100 if digits.endswith("%") else 1
    digits = digits.removesuffix("%")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits) and scale == 1:
        raise PanelsmithError(
            f"'{text}' could mean {digits.replace(',', '')} or {digits.replace(',', '.')}. "
            "Write it in one of these two ways."
        )
    for mark, decimal in (",.", ".,"):
        group = rf"[{mark}]\d{{3}}"
        if re.fullmatch(
            rf"[-+]?[1-9]\d{{0,2}}(?:(?:{group})+[{decimal}]\d+|(?:{group}){{2,}})", digits
        ):
            digits = digits.replace(mark, "")
    digits = digits.replace(",", ".")
    if not re.fullmatch(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?", digits):
        raise PanelsmithError(f"'{text}' is not a number. Write one such as 12, 0.5 or 40%.")
    return float(digits) / scale


def read_content(file: File, name: str) -> bytes:
    """The unpacked bytes of a table or list. One past the limit is refused before it is read."""
    return TABLE_LIMIT.read(file, name)


def read_rows(file: File, name: str) -> Rows:
    """Every row as it stands, titles and empty rows too. Of a workbook, the longest sheet."""
    content = read_content(file, name)
    if is_workbook(content):
        return max(read_sheets(content, name).values(), key=len, default=[])
    return split_rows(decode(content)[0], name)


def is_workbook(content: bytes) -> bool:
    """Whether these are the bytes of an Excel file, whatever its name."""
    return content.startswith((ZIP_MAGIC, OLD_EXCEL))


def decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding: Unicode, or what Excel on Windows saves as plain CSV."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    return text.unicode_markup or "", text.original_encoding or "utf-8"


def split_rows(text: str, name: str) -> Rows:
    """The stripped cells of delimited text."""
    lines = [line for line in StringIO(tidy(text), newline=None) if not is_markup(line)]
    separator = find_separator(lines)
    if separator is None:
        return [[_unquote(line.strip())] for line in lines]
    try:
        cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in cells]
    except csv.Error as error:
        raise _open_quote(name) from error
    if rows and any(cell.count("\n") > 1 and separator in cell for cell in rows[-1]):
        raise _open_quote(name)
    return rows


def is_markup(line: str) -> bool:
    """Whether a line is Excel's note of the separator, or a code fence copied from a chat."""
    return line.startswith(("sep=", '"sep=', "```"))


def find_separator(lines: Sequence[str]) -> str | None:
    """The separator that cuts most lines into the same number of cells; None for one column."""
    sample = list(islice((line for line in lines if line.strip()), LINES_JUDGED))
    # R's write.table separates by spaces, which is safe to assume only between quoted cells.
    spaced = all(line.startswith('"') for line in sample)
    best, most = None, 0
    for separator in (*SEPARATORS, " ") if spaced else SEPARATORS:
        widths = Counter(_count_cells(line, separator) for line in sample)
        del widths[1]
        agreeing = max(widths.values(), default=0)
        if agreeing > most and widths.total() >= min(len(sample) / 2, len(sample) - 1):
            best, most = separator, agreeing
    return best


def count_title_rows(rows: Rows) -> int:
    """How many rows stand above the table itself: titles, export details and empty rows."""
    filled = [sum(map(bool, row)) for row in rows[:LINES_JUDGED]]
    usual = median_high([count for count in filled if count] or [0])
    top = filled[: min(MOST_TITLE_ROWS, len(filled) - 1)]
    start = 0
    for position, count in enumerate(top):
        row = rows[position]
        if count == 0:
            start = position + 1 if any(filled[position:]) else start
        elif count >= usual and not _is_prose(row):
            break
        elif usual > 1 and start == position and _is_banner(row, rows[position + 1], usual):
            start = position + 1
        elif usual == 1 and position >= 3 + start:
            break
    return start


def read_sheets(content: bytes, name: str) -> dict[str, Rows]:
    """The rows of each sheet that has any, by the sheet's name, without its empty columns."""
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            sheets = {title: _filled_cells(sheet, name) for title, sheet in _sheets(content, name)}
    except (PanelsmithError, MemoryError):
        raise
    except Exception as error:  # Each Excel engine has errors of its own.
        raise PanelsmithError(
            f"{name} cannot be read as an Excel file: it is damaged, protected by a password, or "
            "of another kind. Save it again as .xlsx or as CSV."
        ) from error
    return {title: rows for title, rows in sheets.items() if rows}


def _sheets(content: bytes, name: str) -> Iterable[tuple[str, Iterable[Sequence[object]]]]:
    """Row by row, since pandas would fill the whole rectangle up to the farthest stray cell."""
    if content.startswith(OLD_EXCEL):
        book = pd.read_excel(BytesIO(content), None, header=None, dtype=object, na_filter=False)
        yield from ((title, sheet.to_numpy()) for title, sheet in book.items())
        return
    from openpyxl import load_workbook

    with BytesIO(content) as stream, ZipFile(stream) as archive:
        TABLE_LIMIT.check(sum(one.file_size for one in archive.infolist()), name)
        for sheet in load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            yield sheet.title, sheet.values


def _filled_cells(sheet: Iterable[Sequence[object]], name: str) -> Rows:
    rows: list[dict[int, str]] = []
    seen = 0
    for row in sheet:
        _check_cells(seen := seen + len(row) + 1, name)
        rows.append({k: text for k, v in enumerate(row) if v is not None and (text := _as_text(v))})
    while rows and not rows[-1]:
        rows.pop()
    used = sorted(set().union(*rows))
    _check_cells(len(rows) * len(used), name)
    return [[row.get(k, "") for k in used] for row in rows]


def _check_cells(count: int, name: str) -> None:
    if count > MOST_ENTRIES:
        raise PanelsmithError(f"{name} has over {MOST_ENTRIES:,} entries. {TABLE_LIMIT.remedy}")


def _is_prose(row: list[str]) -> bool:
    return row[0].startswith("#") or row[0].endswith(":") or (" " in row[0] and not any(row[1:]))


def _is_banner(row: list[str], below: list[str], usual: int) -> bool:
    """Whether a row is too sparse to be the header of a table with `usual` cells in a row."""
    count = sum(map(bool, row))
    if not row[0] and count == usual - 1 and all(row[1:usual]):
        return False  # The header of a table whose first column has no name.
    if count <= max(1, usual // 2) or row[0].endswith(":"):
        return True
    has_gaps = not all(row[:usual])
    return has_gaps and all(below[:usual]) and not any(map(NUMBER.fullmatch, below))


def _count_cells(line: str, separator: str) -> int:
    return re.sub(r'"[^"]*"', "x", line.rstrip("\r\n")).count(separator) + 1


def _unquote(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell


def _open_quote(name: str) -> PanelsmithError:
    return PanelsmithError(
        f'{name} has a quotation mark (") that is never closed, so its cells cannot be told apart. '
        "Remove the mark, or save the table as an Excel file."
    )


def tidy(text: str) -> str:
    """Make text that looks the same be the same."""
    visible = re.sub("[\0\u200b\ufeff]", "", text).replace("\xa0", " ")
    return unicodedata.normalize("NFC", visible)


def _as_text(cell: object) -> str:
    if isinstance(cell, date):
        return f"{cell:%Y-%m-%d}"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) or cell in EXCEL_ERRORS else tidy(str(cell)).strip()
