"""`panelsmith sort`: plan the gates of a FACS sort."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.gating_ml import gating_ml
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sorting import ADJUSTABLE, design_sort
from panelsmith.cli.options import add_options, add_reference_options, applied, given, open_study
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.files.write import save
from panelsmith.reference.reference import Reference
from panelsmith.report.sort_sheet import sort_sheet, sort_workbook
from panelsmith.study import Study

# The reference is already read from its antibody counts, unless --layer says otherwise.
NEW_SORT = SortSettings(colours=4, reserved=0, prefer_antibodies=False)
TABLES = {
    "gates": lambda plan: plan.table,
    "stains": lambda plan: plan.stains,
    "tubes": lambda plan: plan.summary,
    "donors": lambda plan: plan.by_donor.reset_index(),
    "antibodies": lambda plan: plan.antibodies,
}


def add_sort_options(parser: argparse.ArgumentParser, tables: Iterable[str]) -> None:
    """What `sort` and `colours` share."""
    add_options(parser, SortSettings, "sort (without --target, a project's own)", defaults=NEW_SORT)
    add_options(parser, Facs, "antibodies")
    add_out_option(parser)
    purpose = "The table to write. Default: the first, or in an .xlsx file all of them."
    parser.add_argument("--show", choices=list(tables), help=purpose)
    parser.add_argument("--page", type=Path, metavar="HTML", help="Also write a printable page.")


def planned_sort(args: argparse.Namespace, reference: Reference, study: Study) -> SortPlan:
    typed = given(args, SortSettings)
    settings = applied(args, NEW_SORT if "targets" in typed else study.sort)
    if not settings.targets:
        raise PanelsmithError("Name the population to sort with --target.")
    for target in typed.get("targets", ()):
        reference.type_code(target)
    plan = design_sort(reference, study.facs, settings, show_progress)
    return plan.adjusted(**{name: getattr(settings, name) for name in ADJUSTABLE if name in typed})


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_sort_options(parser, TABLES)
    parser.add_argument("--gating-ml", type=Path, metavar="XML", help="Also write Gating-ML 2.0.")


def run(args: argparse.Namespace) -> None:
    plan = planned_sort(args, *open_study(args, prefer="antibody"))
    say(*plan.notes, *plan.sentences)
    if args.gating_ml:
        save(args.gating_ml, gating_ml(plan))
    if args.out and args.out.suffix.lower() == ".xlsx" and not args.show:
        save(args.out, sort_workbook(plan))
    else:
        write_table(TABLES[args.show or "gates"](plan), args.out)
    if args.page:
        save(args.page, sort_sheet(plan))


COMMANDS = {"sort": (configure, run)}
