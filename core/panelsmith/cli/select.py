"""`panelsmith select`."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator

import pandas as pd

from panelsmith.cli.options import add_design_options, add_reference_options, open_study
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import counted, name_all, name_some
from panelsmith.files.write import save
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.reference.reference import Reference
from panelsmith.report.gene_list import panel_table, panel_workbook, plain_list
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.explain import base_gain, explain_panel
from panelsmith.selection.markers import markers_by_type
from panelsmith.selection.panel import Panel, separation_sentence
from panelsmith.selection.select import replace_genes

TABLES: dict[str, Callable[[Reference, Panel], pd.DataFrame]] = {
    "genes": lambda _, panel: panel_table(panel),
    "reasons": lambda reference, panel: panel_table(panel, explain_panel(reference, panel)),
    "types": markers_by_type,
    "replacements": find_replacements,
    "gain": base_gain,
    "left-out": lambda _, panel: panel.left_out,
    "sets": lambda _, panel: panel.sets,
    "passed-over": lambda _, panel: panel.passed_over,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    add_out_option(parser)
    add = parser.add_argument
    add("--replace", metavar="GENES", help=f"Replace these and keep the rest: {GENES_HELP}.")
    add("--show", choices=TABLES, default="genes", help="The table to print. Default: genes.")


def run(args: argparse.Namespace) -> None:
    reference, study = open_study(args)
    panel = study.panel(reference, show_progress)
    if args.replace:
        panel = replace_genes(reference, panel, genes_from(args.replace))
    say(*panel.notes, *_account(panel), separation_sentence(panel))
    suffix = args.out.suffix.lower() if args.out else ""
    if suffix == ".xlsx" and args.show in ("genes", "reasons"):
        reasons = explain_panel(reference, panel) if args.show == "reasons" else None
        save(args.out, panel_workbook(reference, panel, reasons))
    elif suffix == ".txt" and args.show == "genes":
        save(args.out, plain_list(panel))
    else:
        write_table(TABLES[args.show](reference, panel), args.out)


def _account(panel: Panel) -> Iterator[str]:
    """What the dashboard shows beside the list."""
    if len(panel.left_out):
        yield (
            f"Left out as unspecific: {counted(panel.left_out['genes'].sum(), 'gene')}. "
            "--show left-out names their families, and --allow lets any back in."
        )
    if len(panel.passed_over):
        passed = name_some(panel.passed_over["gene"])
        yield f"Preferred, but passed over: {passed}. --show passed-over says why."
    if len(panel.spent) > 1:
        yield f"Genes by goal: {name_all(f'{goal} {n}' for goal, n in panel.spent.items())}."
    if panel.trade:
        yield panel.trade


COMMANDS = {"select": (configure, run)}
