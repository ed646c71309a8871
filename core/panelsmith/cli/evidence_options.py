"""The options and output that `weigh`, `inspect` and `annotate` share."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import PanelsmithError
from panelsmith.evidence import sensitivity
from panelsmith.evidence.alternatives import alternative_tables, simpler_rules
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.model import DetectionModel, fit_detection
from panelsmith.evidence.settings import USUAL_SPREAD, InspectorSettings
from panelsmith.evidence.weighing import Weighing
from panelsmith.files.tables import parse_number
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.select import select

VIEWS = ("genes", "tornado", "without", "tables", "rules")


def add_marker_options(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("markers").add_argument
    add("--genes", metavar="GENES", help=f"{GENES_HELP} (default: {default})")
    add("-m", type=int, help="choose a panel of this many genes instead")
    add("--threshold", default="auto", help="detected means above this value; or auto, or split")
    add("--no-depth", action="store_true", help="do not adjust q for a cell's depth")


def genes_for(args: argparse.Namespace, reference: Reference) -> list[str]:
    """The listed genes, or else a panel chosen with the default settings."""
    if args.genes is not None and args.m is not None:
        raise PanelsmithError("--genes and -m both choose the markers. Give one of them.")
    if args.genes is not None:
        return genes_from(args.genes)
    genes = select(reference, Design(m=Design.m if args.m is None else args.m), show_progress).genes
    say(f"Markers: {', '.join(genes)}.")
    return genes


def model_from(
    args: argparse.Namespace, reference: Reference, genes: Sequence[str]
) -> DetectionModel:
    named = args.threshold in ("auto", "split")
    return fit_detection(
        reference,
        None,
        genes,
        threshold=args.threshold if named else parse_number(args.threshold),
        use_depth=not args.no_depth,
        progress=show_progress,
    )


def add_weighing_options(parser: argparse.ArgumentParser, views: Sequence[str] = VIEWS) -> None:
    add = parser.add_argument_group("evidence").add_argument
    add("--prior", type=float, help="the chance of A beforehand; gives a probability")
    add("--range", type=float, help=f"move every q by this much (typed ones: {USUAL_SPREAD})")
    add(
        "--efficiency",
        type=float,
        default=InspectorSettings.efficiency,
        help="for the table at lower detection (default: %(default)s)",
    )
    add("--show", choices=views, default="genes", help="the table to print (default: genes)")
    add_out_option(parser)


def report(weighing: Weighing, args: argparse.Namespace, group_column: str | None = None) -> None:
    """Say the verdict and how well it holds, and write the table that was asked for."""
    table = weighing.table
    others = alternative_tables(weighing, efficiency=args.efficiency, group_column=group_column)
    say(*weighing.sentences, *sensitivity.sentences(table), *others.notes)
    views = {
        "genes": table.frame,
        "tornado": lambda: sensitivity.tornado(table),
        "without": lambda: sensitivity.without_each_gene(table),
        "tables": others.totals,
        "rules": lambda: simpler_rules(weighing),
    }
    if isinstance(weighing, Inspection):
        views |= {"genes": weighing.frame, "types": lambda: weighing.ranking}
    write_table(views[args.show](), args.out)
