"""Results go to standard output or a file; notes and progress go to standard error."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from panelsmith.errors import PanelsmithError

if TYPE_CHECKING:
    import pandas as pd


def add_out_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="Write a .csv or .xlsx file; else print.")


def protect(args: argparse.Namespace, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that would replace one of these files, or a file in one of these folders."""
    inputs = [path for path in map(os.path.expanduser, inputs) if os.path.exists(path)]  # noqa: PTH110
    for flag, out in outputs(args).items():
        if out.exists() and any(
            place.samefile(path) for place in (out, *out.resolve().parents) for path in inputs
        ):
            raise PanelsmithError(
                f"{flag} would overwrite {out}, which this command reads. Choose another name."
            )


def outputs(args: argparse.Namespace) -> dict[str, Path]:
    """The files to write, by flag: `--page`, `--gating-ml`, `--out` and any `--out-...`."""
    return {
        f"--{name.replace('_', '-')}": value
        for name, value in vars(args).items()
        if isinstance(value, Path) and name.partition("_")[0] in ("out", "page", "gating")
    }


def write_table(table: pd.DataFrame, out: Path | None) -> None:
    """Print a table as CSV, or write it in the format that the file's name asks for."""
    from panelsmith.files.write import save, to_csv, to_workbook  # Not at the dashboard's start.

    if out is None:
        sys.stdout.write(to_csv(table))
    elif out.suffix.lower() == ".xlsx":
        save(out, to_workbook({"Panelsmith": table}))
    else:
        save(out, to_csv(table))


def say(*lines: str) -> None:
    """Tell the user something."""
    for line in lines:
        print(line, file=sys.stderr)


def show_progress(done: float, message: str) -> None:
    """One line that the next overwrites, on a terminal only."""
    if sys.stderr.isatty():
        print(f"\033[K{done:4.0%} {message}", end="\r", file=sys.stderr, flush=True)
