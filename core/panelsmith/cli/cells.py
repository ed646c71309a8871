"""`weigh`, `inspect` and `annotate`: the evidence in a q-table, in one cell, and in a whole run."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pandas as pd

from panelsmith.cli import options
from panelsmith.cli.options import add_options, applied, given
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.inspection import Inspection, inspect_named
from panelsmith.evidence.markers import marker_columns
from panelsmith.evidence.model import DetectionModel, chosen_model, ranked
from panelsmith.evidence.next_panel import design_next
from panelsmith.evidence.qtable import tornado, without_each_gene
from panelsmith.evidence.query import open_query
from panelsmith.evidence.run import Annotation, call_run
from panelsmith.evidence.settings import InspectorSettings, RunSettings
from panelsmith.evidence.typed import (
    EXAMPLES,
    parse_outcome,
    parse_share,
    read_q_table,
    weigh_table,
)
from panelsmith.evidence.what_if import alternative_tables, simpler_rules
from panelsmith.files.write import replacing, save
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.options import check_whole
from panelsmith.project_file import project_json
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.study import Study

VIEWS = ("genes", "tornado", "without", "tables", "rules")
RUN_VIEWS = ("cells", "groups", "types", "probes", "confused", "version2")


def _add_cells(parser: argparse.ArgumentParser, of_run: str) -> None:
    options.add_reference_options(parser)
    add_options(parser, Design, "panel", ["m"])
    group = add_options(parser, InspectorSettings, "markers", ["threshold", "use_depth"])
    group.add_argument("--genes", metavar="GENES", help=f"The markers: {GENES_HELP}.")
    flags = ["left_out", "trusted", "fit_efficiency", of_run]
    add = add_options(parser, RunSettings, "run", flags).add_argument
    add("--fit-efficiency", dest="--no-fit-efficiency", action="store_true", help="The default.")
    add("--second-layer", help="The run's matrix. Default: the one that suits the reference.")
    add("--second-values", choices=get_args(Values), default="auto", help="What it holds.")


def _add_weighing(parser: argparse.ArgumentParser, views: Sequence[str]) -> None:
    group = add_options(parser, InspectorSettings, "evidence", ["prior", "spread", "efficiency"])
    group.add_argument("--show", choices=views, default="genes", help="The table to print.")
    add_out_option(parser)


def _model(args: argparse.Namespace, reference: Reference, study: Study) -> DetectionModel:
    """Of the listed genes, or else of the study's panel with the genes that were added to it."""
    settings = applied(args, study.inspector)
    if args.genes is not None and given(args, Design):
        raise PanelsmithError("--genes and -m both choose the markers. Give one of them.")
    if args.genes is not None:
        columns = marker_columns(reference, genes_from(args.genes))
        return DetectionModel(reference, columns, settings)
    model = chosen_model(reference, study.panel(reference, show_progress).measured, settings)
    say(f"Markers: {name_some(model.genes, 100)}.")
    return model


def _annotation(args: argparse.Namespace, reference: Reference, study: Study) -> Annotation:
    settings, source = applied(args, study.inspector), options.open_input(args, args.query)
    query = open_query(source, reference, args.second_values, args.second_layer)
    chosen = args.genes is not None or given(args, Design) or settings.second_file.markers != "run"
    columns = _model(args, reference, study).columns if chosen else None
    return call_run(reference, query, settings, columns, show_progress)


def _report(weighing: Weighing, settings: InspectorSettings, args: argparse.Namespace) -> None:
    """Say the verdict and how well it holds, and write the table that was asked for."""
    efficiency, column = settings.efficiency, settings.group_column
    others = alternative_tables(weighing, efficiency=efficiency, group_column=column)
    say(*weighing.sentences, *weighing.sensitivity(), *others.notes)
    views = {
        "genes": weighing.table.frame,
        "tornado": lambda: tornado(weighing.table),
        "without": lambda: without_each_gene(weighing.table),
        "tables": others.totals,
        "rules": lambda: simpler_rules(weighing),
    }
    if isinstance(weighing, Inspection):
        views |= {"genes": weighing.frame, "types": lambda: weighing.ranking}
    write_table(views[args.show](), args.out)


def configure_weigh(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("table", nargs="?", type=Path, help="CSV or Excel, with gene, q_a, q_b and detected.")
    add("--example", type=int, choices=range(1, len(EXAMPLES) + 1), help="A built-in table.")
    _add_weighing(parser, VIEWS)


def weigh(args: argparse.Namespace) -> None:
    typed = read_q_table(args.table) if args.table else [*EXAMPLES.values()][args.example - 1]
    settings = applied(args, InspectorSettings())
    _report(weigh_table(typed, spread=settings.spread, prior=settings.prior), settings, args)


def configure_inspect(parser: argparse.ArgumentParser) -> None:
    _add_cells(parser, "q_from")
    add = add_options(parser, InspectorSettings, "a list of cells", ["ranking"]).add_argument
    add("--top", type=int, default=20, help="How many. Default: %(default)s.")
    about = ["cell", "a", "b", "switched_off", "group_column"]
    add = add_options(parser, InspectorSettings, "one cell", about).add_argument
    add("--set-q", action="append", nargs=3, metavar=("TYPE", "GENE", "Q"), help="Repeatable.")
    add("--set-detected", action="append", nargs=2, metavar=("GENE", "YES|NO"), help="Repeatable.")
    add("--in", dest="query", type=Path, metavar="FILE", help="The cell is in this run.")
    _add_weighing(parser, (*VIEWS, "types"))


def inspect(args: argparse.Namespace) -> None:
    typed = given(args, InspectorSettings)
    for_one = typed.keys() - {"ranking", "threshold", "use_depth"}
    asked = for_one or args.set_q or args.set_detected or args.query or args.show != "genes"
    if "cell" not in typed and asked:
        raise PanelsmithError("These options are about one cell. Name it with --cell.")
    if "cell" in typed and "ranking" in typed:
        raise PanelsmithError("--list lists cells and --cell weighs one. Give one of them.")
    if not args.query and (given(args, RunSettings) or args.second_layer):
        raise PanelsmithError("These options are about a run. Name it with --in.")
    check_whole("--top", args.top, 1)
    reference, study = options.open_study(args)
    settings = applied(args, study.inspector)
    if args.query:
        subject = _annotation(args, reference, study).subject(typed["cell"])
    else:
        model = _model(args, reference, study)
        if "cell" not in typed:
            suspects = model.suspects(show_progress)
            return write_table(ranked(suspects, settings.ranking, args.top), args.out)
        subject = model.subject(typed["cell"])
    q = {(name, gene): parse_share(text, "--set-q") for name, gene, text in args.set_q or []}
    seen = {gene: parse_outcome(text, "--set-detected") for gene, text in args.set_detected or []}
    inspection = inspect_named(
        subject,
        typed.get("a"),
        typed.get("b"),
        prior=settings.prior if "prior" in typed else None,
        q=q,
        detected={gene: value for gene, value in seen.items() if value is not None},
        off=[*typed.get("switched_off", ()), *(gene for gene in seen if seen[gene] is None)],
        spread=settings.spread if "spread" in typed else None,
        settings=replace(study.inspector, second_file=settings.second_file),
    )
    say(f"{inspection.description}. A is {inspection.table.a}, and B is {inspection.table.b}.")
    _report(inspection, settings, args)


def configure_annotate(parser: argparse.ArgumentParser) -> None:
    _add_cells(parser, "add")
    parser.add_argument("query", type=Path, metavar="RUN", help="The run: a folder or a file.")
    add = parser.add_argument_group("output").add_argument
    add("--show", choices=RUN_VIEWS, default="cells", help="The table to write. Default: cells.")
    add("--against", metavar="COLUMN", help="Write our calls against these labels of the run.")
    add("--region", help="With --show groups: the region to write, if the run has several.")
    add("--out", type=Path, help="Write a .csv, .xlsx or, of the cells, an .h5ad file.")
    add("--page", type=Path, metavar="HTML", help="Also write the report on the run.")
    add("--out-project", type=Path, metavar="JSON", help="Also save version 2 as a project.")


def _region(run: Annotation, name: str | None) -> pd.DataFrame:
    tables = run.explorer_tables()
    if name is None and len(tables) == 1:
        return tables.popitem()[1]
    if name not in tables:
        regions = name_some(filter(None, tables), 20) or "this run has only one"
        raise PanelsmithError(f"Xenium Explorer takes a file a region. Give --region: {regions}.")
    return tables[name]


def annotate(args: argparse.Namespace) -> None:
    as_h5ad = args.out is not None and args.out.suffix.lower() == ".h5ad"
    redesign = args.show == "version2" or args.out_project
    if sum([args.show != "cells", bool(args.against), as_h5ad]) > 1:
        raise PanelsmithError("--show, --against and an .h5ad each choose the output. Give one.")
    if "add" in given(args, RunSettings) and not redesign:
        raise PanelsmithError("--add goes with --show version2 or --out-project.")
    reference, study = options.open_study(args)
    run = _annotation(args, reference, study)
    say(run.headline, run.probe_sentence, *run.notes, *run.warnings)
    if redesign:
        add = applied(args, study.inspector.second_file).add
        new = design_next(run, study.design, add=add, progress=show_progress)
        say(new.headline)
    views: dict[str, Callable[[], pd.DataFrame]] = {
        "cells": run.table.reset_index,
        "groups": lambda: _region(run, args.region),
        "types": run.shares.reset_index,
        "probes": run.probes.reset_index,
        "confused": lambda: run.confused,
        "version2": lambda: new.changes,
    }
    if as_h5ad:
        with replacing(args.out) as draft:
            run.to_anndata().write_h5ad(draft)
    elif args.against:
        write_table(run.against(args.against).reset_index(allow_duplicates=True), args.out)
    else:
        write_table(views[args.show](), args.out)
    if args.page:
        from panelsmith.report.run_section import run_report  # Plotly is slow to import.

        save(args.page, run_report(run))
    if args.out_project:
        second = study.changed("design", new.panel.design).recorded(reference, new.panel)
        save(args.out_project, project_json(second))


COMMANDS = {
    "weigh": (configure_weigh, weigh),
    "inspect": (configure_inspect, inspect),
    "annotate": (configure_annotate, annotate),
}
