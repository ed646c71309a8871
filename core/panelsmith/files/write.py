"""Write tables so that text stays text in a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from io import BytesIO
from typing import Any

import pandas as pd


def defuse(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(value, str) and len(value) > 1 and value.lstrip()[:1] in tuple("=+-@")
    return f"'{value}" if runs else value


def to_lines(entries: Iterable[str]) -> str:
    """One entry a line."""
    return "".join(f"{defuse(entry)}\n" for entry in entries)


def to_csv(table: pd.DataFrame) -> str:
    """The table without its index."""
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.copy()
    safe[text] = table[text].astype(object).map(defuse)
    return safe.rename(columns=defuse).to_csv(index=False, lineterminator="\n", float_format="%.6g")


def to_workbook(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """One sheet for each table. Text cells are formatted as text, so SEPT2 survives editing."""
    import xlsxwriter

    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        text = book.add_format({"num_format": "@"})
        heading = book.add_format({"num_format": "@", "bold": True})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            for column, (title, values) in enumerate(table.items()):
                sheet.write_string(0, column, str(title), heading)
                for row, value in enumerate(values.tolist(), start=1):
                    if isinstance(value, str):
                        sheet.write_string(row, column, value, text)
                    elif pd.notna(value):
                        sheet.write(row, column, value)
            sheet.freeze_panes(1, 0)
            sheet.autofit()
    return content.getvalue()
