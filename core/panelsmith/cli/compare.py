"""`panelsmith compare`."""

from __future__ import annotations

import argparse

from panelsmith.cli.options import (
    add_runs_option,
    add_scoring_options,
    add_skip_option,
    add_split_options,
    reference_and_design,
    settings_from,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.compare import TABLES, compare_panels
from panelsmith.evaluation.evaluate import GeneList
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.selection.select import select

DESIGNED = "Panelsmith"


def configure(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser, TABLES)
    parser.add_argument(
        "--panel",
        action="append",
        nargs=2,
        required=True,
        metavar=("NAME", "GENES"),
        help=f"a list to compare; repeatable. GENES are {GENES_HELP}",
    )
    parser.add_argument(
        "--lists-only", action="store_true", help="leave out the design's own panel"
    )
    add_skip_option(parser)
    add_runs_option(parser)
    add_split_options(parser)


def run(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    panels: dict[str, GeneList] = {name: genes_from(genes) for name, genes in args.panel}
    if len(panels) < len(args.panel) or (DESIGNED in panels and not args.lists_only):
        raise PanelsmithError(f"Give every panel a name of its own, other than '{DESIGNED}'.")
    reference, design = reference_and_design(args)
    if not args.lists_only:
        panels = {DESIGNED: select(reference, design, show_progress), **panels}
    options = {**settings.split, "runs": settings.runs, "skip_missing": args.skip_missing}
    result = compare_panels(reference, None, panels, **options, progress=show_progress)
    say(result.headline, *result.notes)
    write_table(result.table(args.show), args.out)
