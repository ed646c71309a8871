"""`panelsmith inspect`: weigh one cell's markers, or list the cells worth a look."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import get_args

from panelsmith.cli import evidence_options as shared
from panelsmith.cli.options import add_reference_options, reference_from
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.evidence.annotate import annotate_file
from panelsmith.evidence.chosen import inspect_named
from panelsmith.evidence.settings import Ranking
from panelsmith.evidence.subject import reference_subject
from panelsmith.evidence.suspects import find_suspects, ranked
from panelsmith.evidence.typed_file import parse_outcome, parse_share
from panelsmith.genes.lists import genes_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    shared.add_marker_options(parser, "a panel of 25")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--cell", metavar="ID", help="the cell to weigh; without it, cells are listed")
    which("--list", choices=get_args(Ranking), default="contradictory", help="which cells to list")
    parser.add_argument("--top", type=int, default=20, help="how many (default: %(default)s)")
    add = parser.add_argument_group("one cell").add_argument
    add("-a", metavar="TYPE", help="the first candidate (default: the cell's label)")
    add("-b", metavar="TYPE", help="the second (default: the strongest rival)")
    add("--off", metavar="GENES", help="markers to switch off")
    add("--set-q", action="append", nargs=3, metavar=("TYPE", "GENE", "Q"), help="repeatable")
    add("--set-detected", action="append", nargs=2, metavar=("GENE", "YES|NO"), help="repeatable")
    add("--by", metavar="COLUMN", help="with --show tables: a table for each donor or condition")
    add("--in", dest="query", type=Path, metavar="FILE", help="the cell is in this second file")
    add("--fit-efficiency", action="store_true", help="with --in: as for annotate")
    shared.add_weighing_options(parser, (*shared.VIEWS, "types"))


def run(args: argparse.Namespace) -> None:
    for_one = (args.a, args.b, args.off, args.set_q, args.set_detected, args.query, args.prior)
    if args.cell is None and (any(for_one) or args.show != "genes"):
        raise PanelsmithError("These options are about one cell. Name it with --cell.")
    reference = reference_from(args)
    model = shared.model_from(args, reference, shared.genes_for(args, reference))
    if args.cell is None:
        write_table(ranked(find_suspects(model, show_progress), args.list, args.top), args.out)
        return
    if args.query:
        annotation = annotate_file(
            model, args.query, fit_efficiency=args.fit_efficiency, progress=show_progress
        )
        subject = annotation.subject(args.cell)
    else:
        subject = reference_subject(model, args.cell)
    q = {(name, gene): parse_share(text, "--set-q") for name, gene, text in args.set_q or []}
    seen = {gene: parse_outcome(text, "--set-detected") for gene, text in args.set_detected or []}
    inspection = inspect_named(
        subject,
        args.a,
        args.b,
        prior=args.prior,
        q={key: value for key, value in q.items() if value is not None},
        detected={gene: value for gene, value in seen.items() if value is not None},
        off=[*genes_from(args.off), *(gene for gene, value in seen.items() if value is None)],
        spread=args.range,
    )
    say(f"{inspection.description}. A is {inspection.table.a}, and B is {inspection.table.b}.")
    shared.report(inspection, args, args.by)
