"""`panelsmith stability`."""

from __future__ import annotations

import argparse
from typing import get_args

import pandas as pd

from panelsmith.cli.options import (
    add_runs_option,
    add_scoring_options,
    reference_and_design,
    settings_from,
)
from panelsmith.cli.output import say, show_progress, write_table
from panelsmith.evaluation.settings import Scheme
from panelsmith.evaluation.stability import resample_design


def configure(parser: argparse.ArgumentParser) -> None:
    add_scoring_options(parser, ["genes", "pairs", "jaccard"])
    parser.add_argument(
        "--scheme",
        choices=get_args(Scheme),
        default="subsample",
        help="half of each type's cells (the default), or counts changed by about a twentieth",
    )
    add_runs_option(parser)


def run(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    result = resample_design(*reference_and_design(args), args.scheme, settings, show_progress)
    say(*result.sentences, *result.notes)
    tables = {
        "genes": result.genes.reset_index(),
        "pairs": result.fragile,
        "jaccard": pd.DataFrame({"scheme": [result.scheme], "jaccard": [result.jaccard]}),
    }
    write_table(tables[args.show], args.out)
