"""`panelsmith order` and `panelsmith report`: what is handed over."""

from __future__ import annotations

import argparse
from pathlib import Path

from panelsmith.assays.fish.assay import Fish
from panelsmith.assays.fish.budget_cost import budget_cost
from panelsmith.assays.fish.imaging import plan_imaging
from panelsmith.assays.fish.kits import Imaging
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.cli.options import (
    add_design_options,
    add_reference_options,
    given,
    open_input,
    open_study,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.files.write import save
from panelsmith.options import check_whole, declared

TABLES = {
    "checklist": "each check",
    "genes": "every gene that fails one",
    "rules": "how many genes each rule removes",
    "load": "how crowded each type is",
    "cost": "what the budget costs",
    "plan": "each gene's round and channel, for RNAscope and HCR",
    "probes": "those probes as they are sold, with the controls",
}


def order_options(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    add = parser.add_argument_group("order").add_argument
    add("--out", type=Path, metavar="ZIP", help="Write the order's files; without it, only check.")
    tables = "; ".join(f"{name}: {purpose}" for name, purpose in TABLES.items())
    add("--show", choices=list(TABLES), default="checklist", help=f"The table to print. {tables}.")
    add("--backups", type=int, default=5, help="Replacements for each gene. Default: %(default)s.")


def order(args: argparse.Namespace) -> None:
    # Slow to import, and other commands need neither.
    from panelsmith.report.bench_sheet import plan_headline, plan_warnings
    from panelsmith.report.order_bundle import order_bundle

    if args.out and args.out.suffix.lower() != ".zip":
        raise PanelsmithError(f"--out must name a .zip file; got {args.out}.")
    check_whole("--backups", args.backups, 0)
    reference, study = open_study(args, assay="fish")
    fish, wants_plan = study.fish, args.show in ("plan", "probes")
    if not fish.by_eye and (wants_plan or given(args, Fish).keys() & declared(Imaging)):
        raise PanelsmithError("Rounds and channels go with --platform rnascope or --platform hcr.")
    panel = study.panel(reference, show_progress)
    checklist = fish.check(reference, panel)
    say(*panel.notes, checklist.verdict)
    tables = {"checklist": checklist.table, "genes": checklist.genes, "load": checklist.load.table}
    if wants_plan:
        plan = plan_imaging(reference, panel)
        say(plan_headline(plan), *plan_warnings(plan))
        tables |= {"plan": plan.table, "probes": plan.order}
    if args.show == "rules":
        tables["rules"] = screen_genes(reference, fish, panel.design).table
    if args.show == "cost":
        settings = study.evaluation
        cost = budget_cost(reference, None, panel, settings=settings, progress=show_progress)
        say(cost.verdict, *cost.within.notes)
        tables["cost"] = cost.table
    write_table(tables[args.show], None)
    if args.out:
        bundle = order_bundle(reference, None, panel, backups=args.backups, progress=show_progress)
        bundle.save(args.out)
        say(*bundle.notes, f"Wrote {args.out}: {', '.join(bundle.files)}.")
    else:
        say("No files were written. Add --out order.zip for the vendor's files.")


def report_options(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    parser.add_argument("--out", type=Path, required=True, help="The .html file to write.")
    parser.add_argument("--run", type=Path, help="A run that came back: its folder, zip or file.")


def report(args: argparse.Namespace) -> None:
    # Slow to import, and `order` needs none of them.
    from panelsmith.evidence.model import annotate_chosen
    from panelsmith.report.report import panel_report

    reference, study = open_study(args)
    panel = study.panel(reference, show_progress)
    run = None
    if args.run:
        source = open_input(args, args.run)
        run = annotate_chosen(reference, panel.measured, source, study.inspector, show_progress)
    save(args.out, panel_report(reference, panel, study, show_progress, run=run))
    say(f"Wrote {args.out}.")


COMMANDS = {"order": (order_options, order), "report": (report_options, report)}
