"""`panelsmith colours`: give FACS markers their fluorophores, or check a panel."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.colours.plan import design_colours, panel_markers
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sorting import design_sort
from panelsmith.cli.options import add_options, add_reference_options, applied, given, open_study
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.files.write import save
from panelsmith.report.colour_sheet import colour_sheet, colour_workbook

SORT_OPTIONS = ("targets", "colours", "require", "exclude", "dump")


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_options(parser, ColourSettings, "colours (without --markers, a project's own)")
    add_options(parser, SortSettings, "colour a sort", SORT_OPTIONS)
    add_options(parser, Facs, "antibodies")
    add_out_option(parser)
    purpose = "The table to write. Default: the colours, or in an .xlsx file all of them."
    parser.add_argument("--show", choices=["table", "grid", "risks", "controls"], help=purpose)
    parser.add_argument("--page", type=Path, metavar="HTML", help="Also write a printable page.")


def run(args: argparse.Namespace) -> None:
    reference, study = open_study(args, prefer="antibody")
    settings, gates, sort = applied(args, study.colours), applied(args, study.sort), None
    if "targets" in given(args, SortSettings) or (gates.targets and not settings.markers):
        for target in gates.targets:
            reference.type_code(target)
        sort = design_sort(reference, study.facs, gates, show_progress)
        further = given(args, ColourSettings).get("markers", ())
        settings = replace(settings, markers=further, dump=())
    elif not settings.markers and study.assay == "facs":
        settings = replace(settings, markers=panel_markers(reference, study.panel(reference)))
    plan = design_colours(reference, settings, study.facs.antibodies, sort)
    say(plan.headline, *plan.warnings, *plan.notes)
    if args.out and args.out.suffix.lower() == ".xlsx" and not args.show:
        save(args.out, colour_workbook(plan))
    else:
        write_table(getattr(plan, args.show or "table"), args.out)
    if args.page:
        save(args.page, colour_sheet(plan))


COMMANDS = {"colours": (configure, run)}
