"""`panelsmith weigh`: the evidence in a q-table, with no reference."""

from __future__ import annotations

import argparse
from pathlib import Path

from panelsmith.cli.evidence_options import add_weighing_options, report
from panelsmith.evidence.settings import USUAL_SPREAD
from panelsmith.evidence.typed import EXAMPLES, weigh_table
from panelsmith.evidence.typed_file import read_q_table


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("table", nargs="?", type=Path, help="CSV or Excel, with gene, q_a, q_b and detected")
    add("--example", type=int, choices=range(1, len(EXAMPLES) + 1), help="a built-in table")
    add_weighing_options(parser)


def run(args: argparse.Namespace) -> None:
    typed = read_q_table(args.table) if args.table else [*EXAMPLES.values()][args.example - 1]
    spread = USUAL_SPREAD if args.range is None else args.range
    report(weigh_table(typed, spread=spread, prior=args.prior), args)
