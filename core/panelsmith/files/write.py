"""Write files whole or not at all, and tables so that text stays text in a spreadsheet."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from panelsmith.errors import PanelsmithError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is complete."""
    try:
        target = Path(path).expanduser()
        if target.exists() and not target.is_file():  # A pipe, or /dev/stdout.
            yield target
            return
        target = target.resolve()
        if target.exists():
            target.open("ab").close()  # A read-only file is not to be replaced.
        # Beside the target: on Windows, a file keeps the owner-only rights of a temporary folder.
        draft = target.with_name(f".panelsmith-{uuid4().hex}{target.suffix}")
        try:
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("ab") as stream:
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PanelsmithError(
            f"{path} could not be written ({error.strerror or error}), and is left as it was. "
            "Check that its folder exists, is yours and has room."
        ) from error


def save(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Write a file, text as UTF-8. After a failure the earlier file is as it was."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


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


def to_workbook(
    sheets: Mapping[str, pd.DataFrame], finish: Callable[[Any], None] | None = None
) -> bytes:
    """One sheet for each table. Text cells are formatted as text, so SEPT2 survives editing.

    `finish` gets the XlsxWriter workbook before it is closed.
    """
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
        if finish:
            finish(book)
    return content.getvalue()
