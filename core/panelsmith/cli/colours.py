"""`panelsmith colours`: give FACS markers their fluorophores, or check a panel."""

from __future__ import annotations

import argparse
from dataclasses import replace

from panelsmith.assays.facs.colours.plan import design_colours, panel_markers
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.cli.options import add_options, add_reference_options, applied, given, open_study
from panelsmith.cli.output import say, write_table
from panelsmith.cli.sort import add_sort_options, planned_sort
from panelsmith.files.write import save
from panelsmith.report.colour_sheet import colour_sheet, colour_workbook


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_options(parser, ColourSettings, "colours (without --markers, a project's own)")
    add_sort_options(parser, ["table", "grid", "risks", "controls"])


def run(args: argparse.Namespace) -> None:
    reference, study = open_study(args, prefer="antibody")
    settings, sort = applied(args, study.colours), None
    if "targets" in given(args, SortSettings) or (study.sort.targets and not settings.markers):
        sort = planned_sort(args, reference, study)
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
