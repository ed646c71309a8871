"""`panelsmith stress`."""

from __future__ import annotations

import argparse

from panelsmith.cli.options import (
    add_scoring_options,
    add_skip_option,
    add_split_options,
    reference_and_design,
    settings_from,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.evaluation.stress import stress_panel
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.selection.select import select


def configure(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser, ["levels", "probes", "types"])
    parser.add_argument("--genes", help=f"stress this list instead of the design: {GENES_HELP}")
    add_skip_option(parser)
    add_split_options(parser)


def run(args: argparse.Namespace) -> None:
    settings, listed = settings_from(args), genes_from(args.genes)
    reference, design = reference_and_design(args)
    genes = select(reference, design, show_progress) if args.genes is None else listed
    options = {**settings.split, "skip_missing": args.skip_missing, "progress": show_progress}
    result = stress_panel(reference, None, genes, **options)
    say(*result.sentences, *result.notes)
    tables = {"levels": result.curves, "probes": result.probes, "types": result.hangs_on}
    write_table(tables[args.show], args.out)
