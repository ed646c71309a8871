"""`panelsmith annotate`: a type and a verdict for every cell of a second file."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import get_args

from panelsmith.cli.evidence_options import add_marker_options, genes_for, model_from
from panelsmith.cli.options import add_reference_options, reference_from
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.evidence.annotate import annotate_file
from panelsmith.evidence.query import open_query, shared_markers
from panelsmith.evidence.settings import MOST_MARKERS
from panelsmith.reference.values import Values


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    parser.add_argument("query", type=Path, metavar="SECOND", help="the cells to annotate")
    add_marker_options(parser, f"all of SECOND's if {MOST_MARKERS:,} at most, else a panel of 25")
    add = parser.add_argument_group("second file").add_argument
    add("--second-layer", help="its matrix (default: the best)")
    add("--second-values", choices=get_args(Values), default="auto", help="what that holds")
    add("--fit-efficiency", action="store_true", help="fit one detection efficiency for each gene")
    add_out_option(parser)


def run(args: argparse.Namespace) -> None:
    reference = reference_from(args)
    query = open_query(args.query, reference, args.second_values, args.second_layer)
    targeted = args.genes is None and args.m is None and len(query.genes) <= MOST_MARKERS
    genes = shared_markers(reference, query) if targeted else genes_for(args, reference)
    annotation = annotate_file(
        model_from(args, reference, genes),
        query,
        fit_efficiency=args.fit_efficiency,
        progress=show_progress,
    )
    say(annotation.headline, *annotation.notes, *annotation.warnings)
    write_table(annotation.table.reset_index(), args.out)
