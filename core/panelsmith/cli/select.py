"""`panelsmith select`."""

from __future__ import annotations

import argparse

from panelsmith.cli.options import (
    add_design_options,
    add_reference_options,
    open_study,
)
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.files.write import save
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.report.gene_list import panel_table, panel_workbook, plain_list
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.explain import base_gain, explain_panel
from panelsmith.selection.panel import separation_sentence
from panelsmith.selection.select import replace_genes


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    add_out_option(parser)
    parser.add_argument(
        "--replace", metavar="GENES", help=f"replace these and keep the rest: {GENES_HELP}"
    )
    parser.add_argument(
        "--show",
        choices=["genes", "reasons", "replacements", "gain"],
        default="genes",
        help="the genes, with their reasons, their replacements, or their gain over --base",
    )


def run(args: argparse.Namespace) -> None:
    reference, study = open_study(args)
    panel = study.panel(reference, show_progress)
    if args.replace:
        panel = replace_genes(reference, panel, genes_from(args.replace))
    say(*panel.notes, separation_sentence(panel))
    reasons = explain_panel(reference, panel) if args.show == "reasons" else None
    suffix = args.out.suffix.lower() if args.out else ""
    if args.show == "replacements":
        write_table(find_replacements(reference, panel), args.out)
    elif args.show == "gain":
        write_table(base_gain(reference, panel), args.out)
    elif suffix == ".xlsx":
        save(args.out, panel_workbook(reference, panel, reasons))
    elif suffix == ".txt" and reasons is None:
        save(args.out, plain_list(panel))
    else:
        write_table(panel_table(panel, reasons), args.out)


COMMANDS = {"select": (configure, run)}
