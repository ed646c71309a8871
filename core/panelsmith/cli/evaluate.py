"""`panelsmith evaluate`."""

from __future__ import annotations

import argparse

from panelsmith.cli.options import (
    add_scoring_options,
    add_skip_option,
    add_split_options,
    reference_and_design,
    settings_from,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.evaluation.separation import judge_design, judge_list
from panelsmith.genes.lists import GENES_HELP, genes_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser, ["scores", "types", "pairs", "confusion"])
    parser.add_argument("--genes", help=f"score this list instead of the design: {GENES_HELP}")
    add_skip_option(parser)
    add_split_options(parser)


def run(args: argparse.Namespace) -> None:
    settings, genes = settings_from(args), genes_from(args.genes)
    reference, design = reference_and_design(args)
    if args.genes is None:
        result = judge_design(reference, design, settings, show_progress)
    else:
        result = judge_list(
            reference, genes, settings, show_progress, skip_missing=args.skip_missing
        )
    say(*result.sentences, *result.notes)
    tables = {
        "scores": result.summary,
        "types": result.per_type.reset_index(),
        "pairs": result.verdict.pairs,
        "confusion": result.evaluation.logistic.confusion_table,
    }
    write_table(tables[args.show], args.out)
