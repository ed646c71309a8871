"""Results go to standard output or a file; notes and progress go to standard error."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import pandas as pd

from panelsmith.files.write import to_csv, to_workbook


def add_out_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="write a .csv or .xlsx file instead of printing")


def write_table(table: pd.DataFrame, out: Path | None) -> None:
    """Print a table as CSV, or write it in the format that the file's name asks for."""
    if out is None:
        sys.stdout.write(to_csv(table))
    elif out.suffix.lower() == ".xlsx":
        out.write_bytes(to_workbook({"Panelsmith": table}))
    else:
        out.write_text(to_csv(table), encoding="utf-8")


def say(*lines: str) -> None:
    """Tell the user something."""
    for line in lines:
        print(line, file=sys.stderr)


def show_progress(done: float, message: str) -> None:
    """One line that the next overwrites, on a terminal only."""
    if sys.stderr.isatty():
        print(f"\033[K{done:4.0%} {message}", end="\r", file=sys.stderr, flush=True)
