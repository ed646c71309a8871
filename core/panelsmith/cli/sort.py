"""`panelsmith sort`: plan the gates of a FACS sort."""

from __future__ import annotations

import argparse
from pathlib import Path

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sorting import design_sort
from panelsmith.cli.options import add_reference_options, number_from, project_from, reference_from
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.report.sort_sheet import sort_sheet

COLOURS = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add = parser.add_argument_group("sort").add_argument
    add(
        "--target",
        action="append",
        default=[],
        metavar="TYPE",
        help="repeatable; else a project's sort",
    )
    add(
        "--colours",
        "--colors",
        type=int,
        default=COLOURS,
        help="for all targets (default: %(default)s)",
    )
    add("--reserved", type=int, default=0, help="how many of them go to viability and the like")
    add(
        "--purity-weight",
        type=float,
        default=SortSettings.purity_weight,
        metavar="W",
        help="near 0 favours recovery, near 1 purity (default: %(default)s)",
    )
    add("--antibodies", metavar="NAMES", help=f"the lab's own: {GENES_HELP}")
    add("--exclude", metavar="NAMES", help="markers not to use")
    add(
        "--frequency",
        action="append",
        default=[],
        nargs=2,
        metavar=("TYPE", "SHARE"),
        help="a target's share of the real sample, such as 0.05 or 5%%; repeatable",
    )
    add("--tune-to-frequencies", action="store_true", help="choose the gates for those shares")
    add(
        "--threshold",
        action="append",
        default=[],
        nargs=3,
        metavar=("TYPE", "GATE", "VALUE"),
        help="move a gate, named by its marker in the file and its sign, such as CD56+; repeatable",
    )
    add("--seed", type=int, default=SortSettings.seed, help="picks the held-out cells")
    add_out_option(parser)
    parser.add_argument("--page", type=Path, metavar="HTML", help="also write a printable page")


def run(args: argparse.Namespace) -> None:
    plan = _stated_plan(args) if args.target else _saved_plan(args)
    say(*plan.notes, *plan.sentences)
    write_table(plan.table, args.out)
    if args.page:
        args.page.write_text(sort_sheet(plan), encoding="utf-8")


def _saved_plan(args: argparse.Namespace) -> SortPlan:
    project = project_from(args)
    if project is None or not project.sort.targets:
        raise PanelsmithError("Name the population to sort with --target.")
    unchanged = SortSettings(colours=COLOURS, reserved=0, prefer_antibodies=False)
    if _settings(args) != unchanged or args.antibodies or args.threshold:
        raise PanelsmithError(
            "Without --target, the project's own sort is planned. Leave the other sort options "
            "out, or add --target to plan a new one."
        )
    choices = project
    return design_sort(reference_from(args), choices.facs, choices.sort, show_progress)


def _settings(args: argparse.Namespace) -> SortSettings:
    return SortSettings(
        targets=args.target,
        colours=args.colours,
        reserved=args.reserved,
        purity_weight=args.purity_weight,
        frequencies={target: _share(text) for target, text in args.frequency},
        tune_to_frequencies=args.tune_to_frequencies,
        exclude=tuple(genes_from(args.exclude)),
        prefer_antibodies=False,  # The reference is already read from them, unless --layer differs.
        seed=args.seed,
    )


def _stated_plan(args: argparse.Namespace) -> SortPlan:
    settings = _settings(args)
    facs = Facs(tuple(genes_from(args.antibodies)))
    thresholds: dict[str, dict[str, float]] = {}
    for target, gate, text in args.threshold:
        value = number_from(text, "A threshold", "a number, such as 30")
        thresholds.setdefault(target, {})[gate.replace("−", "-")] = value
    reference = reference_from(args, facs.modality)
    for target in settings.targets:
        reference.type_code(target)
    plan = design_sort(reference, facs, settings, show_progress)
    return plan.adjusted(frequencies=settings.frequencies, thresholds=thresholds)


def _share(text: str) -> float:
    number = number_from(text.removesuffix("%"), "A frequency", "a number, such as 0.05")
    return number / 100 if text.endswith("%") else number
