"""`panelsmith sweep`."""

from __future__ import annotations

import argparse

from panelsmith.cli.options import (
    add_scoring_options,
    add_split_options,
    reference_and_design,
    settings_from,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.sweep import AUTHORS_C, curve_sizes, map_sizes, sweep_design


def configure(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser, [])
    add = parser.add_argument_group("sweep").add_argument
    add("--sizes", type=int, nargs="+", metavar="M", help="the m to try (default: about ten)")
    add("--largest-m", type=int, metavar="M", help="where those end (100; for proteins 25)")
    add(
        "--separations",
        type=float,
        nargs="*",
        metavar="C",
        help="the c to try instead of -c; without values, 0.2 to 1 at three sizes",
    )
    target = EvaluationSettings.target
    add("--target", type=float, help=f"the macro F1 to reach ({target})")
    add_split_options(parser)


def run(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    reference, design = reference_and_design(args)
    over_c = args.separations is not None
    separations = (args.separations or AUTHORS_C) if over_c else [design.c]
    usual_sizes = map_sizes if over_c else curve_sizes
    sizes = args.sizes or usual_sizes(reference, design, settings.largest_m)
    result = sweep_design(reference, design, sizes, separations, settings, show_progress)
    advice = (
        result.advice_on_c(design.m, design.c) if over_c else result.advice_on_m(settings.target)
    )
    say(advice, *result.notes)
    write_table(result.table, args.out)
