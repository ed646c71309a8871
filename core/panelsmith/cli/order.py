"""`panelsmith order`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from panelsmith.assays.fish.assay import Fish
from panelsmith.assays.fish.budget_cost import budget_cost
from panelsmith.assays.fish.checklist import check_order
from panelsmith.assays.fish.order import order_bundle
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.cli.options import (
    add_design_options,
    add_reference_options,
    design_from,
    reference_from,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.selection.select import select

TABLES = {
    "checklist": "each check",
    "genes": "every gene that fails one",
    "rules": "how many genes each rule removes",
    "load": "each type's load",
    "cost": "what the budget costs in F1",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    add = parser.add_argument_group("order").add_argument
    add("--out", type=Path, metavar="ZIP", help="write the bundle; without it, only check")
    tables = "; ".join(f"{name}: {purpose}" for name, purpose in TABLES.items())
    add("--show", choices=list(TABLES), default="checklist", help=f"the table to print. {tables}")
    add("--backups", type=int, default=5, help="replacements for each gene (default: %(default)s)")
    add("--max-cells", type=int, help=f"in the reference zip (default: {Fish.max_cells})")
    add("--max-megabytes", type=float, help=f"of that zip (default: {Fish.max_megabytes:g})")


def run(args: argparse.Namespace) -> None:
    design = design_from(args)
    fish = design.assay or Fish()
    if not isinstance(fish, Fish):
        raise PanelsmithError("An order is for FISH. For FACS, use `panelsmith sort`.")
    if args.out and args.out.suffix.lower() != ".zip":
        raise PanelsmithError(f"--out must name a .zip file; got {args.out}.")
    limits = {"max_cells": args.max_cells, "max_megabytes": args.max_megabytes}
    fish = replace(fish, **{name: value for name, value in limits.items() if value is not None})
    reference = reference_from(args)
    panel = select(reference, replace(design, assay=fish), show_progress)
    checklist = check_order(reference, None, panel)
    say(*panel.notes, *checklist.load.notes, checklist.verdict)
    if args.show == "cost":
        cost = budget_cost(reference, None, panel, progress=show_progress)
        say(cost.verdict, *cost.within.notes)
        write_table(cost.table, None)
    else:
        tables = {
            "checklist": checklist.table,
            "genes": checklist.genes,
            "rules": screen_genes(reference, fish).table,
            "load": checklist.load.table,
        }
        write_table(tables[args.show], None)
    if args.out:
        bundle = order_bundle(reference, None, panel, backups=args.backups, progress=show_progress)
        bundle.save(args.out)
        say(*bundle.notes, f"Wrote {args.out}: {', '.join(bundle.files)}.")
    else:
        say("No files were written. Add --out order.zip for the bundle.")
