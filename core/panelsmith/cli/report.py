"""`panelsmith report`."""

from __future__ import annotations

import argparse
from pathlib import Path

from panelsmith.cli.options import (
    add_design_options,
    add_reference_options,
    project_from,
    reference_and_design,
)
from panelsmith.cli.output import say, show_progress
from panelsmith.report.report import panel_report
from panelsmith.selection.select import select


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    parser.add_argument("--out", type=Path, required=True, help="the .html file to write")


def run(args: argparse.Namespace) -> None:
    reference, design = reference_and_design(args)
    project = project_from(args)
    panel = select(reference, design, show_progress)
    report = panel_report(reference, panel, project, show_progress)
    args.out.write_text(report, encoding="utf-8")
    say(f"Wrote {args.out}.")
