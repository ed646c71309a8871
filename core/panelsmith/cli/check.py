"""The commands that check a panel: evaluate, stability, stress, sweep and compare."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

import pandas as pd

from panelsmith.cli.options import (
    add_design_options,
    add_options,
    add_reference_options,
    given,
    open_study,
)
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evaluation.candidate import Candidate, GeneList, designed, listed
from panelsmith.evaluation.compare import TABLES, compare
from panelsmith.evaluation.separation import Separation, judge_panel
from panelsmith.evaluation.settings import SPLIT, EvaluationSettings, Scheme
from panelsmith.evaluation.stability import stability_of
from panelsmith.evaluation.stress import stress_of
from panelsmith.evaluation.sweep import sweep_design
from panelsmith.evaluation.variation import variation_kept
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.selection.design import Design

DESIGNED = "Panelsmith"
VERDICT_TABLES: dict[str, Callable[[Separation], pd.DataFrame]] = {
    "scores": lambda result: result.summary,
    "verdict": lambda result: result.verdict.table,
    "types": lambda result: result.per_type.reset_index(),
    "pairs": lambda result: result.verdict.pairs,
    "confusion": lambda result: result.evaluation.as_measured.confusion_table,
    "expected": lambda result: result.expectation.table,
    "donors": lambda result: result.expectation.by_donor,
    "files": lambda result: result.expectation.by_file,
    "variation": lambda result: variation_kept(result.evaluation, show_progress),
}
CHOOSING = ("m", "c", "method", "require", "keep", "prefer", "gene_sets", "states")
SKIP = "Leave out listed genes that the reference lacks."


def _configure(parser: argparse.ArgumentParser, only: Sequence[str], tables: Sequence[str]) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    add_out_option(parser)
    add = add_options(parser, EvaluationSettings, "testing", only).add_argument
    if "donor" in only:
        add("--no-donor", dest="--donor", action="store_const", const="none", help="--donor none.")
    if tables:
        purpose = "The table to write. Default: %(default)s."
        parser.add_argument("--show", choices=tables, default=tables[0], help=purpose)


def _configure_list(tables: Sequence[str], parser: argparse.ArgumentParser) -> None:
    _configure(parser, SPLIT, tables)
    parser.add_argument("--genes", help=f"Test this list instead of the design: {GENES_HELP}")
    parser.add_argument("--skip-missing", action="store_true", help=SKIP)


def _open(args: argparse.Namespace) -> tuple[Candidate, EvaluationSettings]:
    """The list that was typed, or else the study's panel."""
    reference, study = open_study(args)
    if getattr(args, "genes", None) is None:
        candidate = designed(reference, study.panel(reference, show_progress), show_progress)
    else:
        if idle := [args.flags[Design, name] for name in given(args, Design) if name in CHOOSING]:
            say(f"Not used, because --genes names the panel: {name_some(idle)}.")
        genes = genes_from(args.genes)
        candidate = listed(reference, genes, study.design, args.skip_missing)
    return candidate, study.evaluation


def _evaluate(args: argparse.Namespace) -> None:
    result = judge_panel(*_open(args), show_progress)
    say(*result.sentences, *result.notes)
    write_table(VERDICT_TABLES[args.show](result), args.out)


def _stress(args: argparse.Namespace) -> None:
    result = stress_of(*_open(args), show_progress)
    say(*result.sentences, *result.notes)
    tables = {"levels": result.curves, "probes": result.probes, "types": result.hangs_on}
    write_table(tables[args.show], args.out)


def _configure_stability(parser: argparse.ArgumentParser) -> None:
    _configure(parser, ["seed", "runs"], ["genes", "pairs", "jaccard"])
    purpose = "Half of each type's cells (the default), or counts changed by about a twentieth."
    parser.add_argument("--scheme", choices=get_args(Scheme), default="subsample", help=purpose)


def _stability(args: argparse.Namespace) -> None:
    result = stability_of(*_open(args), args.scheme, show_progress)
    say(*result.sentences, *result.notes)
    index = pd.DataFrame({"scheme": [result.scheme], "jaccard": [result.jaccard]})
    tables = {"genes": result.genes.reset_index(), "pairs": result.fragile, "jaccard": index}
    write_table(tables[args.show], args.out)


def _configure_sweep(parser: argparse.ArgumentParser) -> None:
    _configure(parser, [*SPLIT, "target", "largest_m"], [])
    add = parser.add_argument_group("sweep").add_argument
    add("--sizes", type=int, nargs="+", metavar="M", help="The m to try. Default: about fifteen.")
    purpose = "The c to try instead of -c; without values, the usual range at a few sizes."
    add("--separations", type=float, nargs="*", metavar="C", help=purpose)


def _sweep(args: argparse.Namespace) -> None:
    reference, study = open_study(args)
    design, settings, over_c = study.design, study.evaluation, args.separations is not None
    points = {"sizes": args.sizes, "separations": args.separations or None}
    result = sweep_design(reference, design, settings, show_progress, over_c=over_c, **points)
    say(result.advice_on_c(design.m, design.c) if over_c else result.advice_on_m(settings.target))
    say(*result.notes)
    write_table(result.table, args.out)


def _configure_compare(parser: argparse.ArgumentParser) -> None:
    _configure(parser, [*SPLIT, "runs"], TABLES)
    add, purpose = parser.add_argument, f"A list to compare; repeatable. GENES are {GENES_HELP}"
    add("--panel", action="append", nargs=2, required=True, metavar=("NAME", "GENES"), help=purpose)
    add("--lists-only", action="store_true", help="Leave out the design's own panel.")
    add("--skip-missing", action="store_true", help=SKIP)


def _compare(args: argparse.Namespace) -> None:
    panels: dict[str, GeneList] = {name: genes_from(genes) for name, genes in args.panel}
    if len(panels) < len(args.panel) or (DESIGNED in panels and not args.lists_only):
        raise PanelsmithError(f"Give every panel a name of its own, other than '{DESIGNED}'.")
    reference, study = open_study(args)
    if not args.lists_only:
        panels = {DESIGNED: study.panel(reference, show_progress), **panels}
    design, settings, skip = study.design, study.evaluation, args.skip_missing
    result = compare(reference, panels, design, settings, show_progress, skip_missing=skip)
    say(result.headline, *result.notes)
    write_table(result.table(args.show), args.out)


COMMANDS = {
    "evaluate": (partial(_configure_list, list(VERDICT_TABLES)), _evaluate),
    "stability": (_configure_stability, _stability),
    "stress": (partial(_configure_list, ["levels", "probes", "types"]), _stress),
    "sweep": (_configure_sweep, _sweep),
    "compare": (_configure_compare, _compare),
}
