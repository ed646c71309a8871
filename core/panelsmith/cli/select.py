"""`panelsmith select`."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from panelsmith.cli.options import add_design_options, add_reference_options, open_study
from panelsmith.cli.output import add_out_option, say, show_progress, write_table
from panelsmith.errors import counted, name_all, name_some
from panelsmith.files.write import save
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.project_file import project_json
from panelsmith.reference.reference import Reference
from panelsmith.report.gene_list import order_table, panel_table, panel_workbook, plain_list
from panelsmith.review.coverage import missing_lineages
from panelsmith.review.edits import edit_panel, gene_key
from panelsmith.review.lookup import explain_gene
from panelsmith.review.rows import review_table
from panelsmith.review.workbook import read_review
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.explain import base_gain, explain_panel
from panelsmith.selection.markers import markers_by_type
from panelsmith.selection.panel import Panel, justified_sentence, separation_sentence

TABLES: dict[str, Callable[[Reference, Panel], pd.DataFrame]] = {
    "genes": lambda _, panel: panel_table(panel),
    "reasons": lambda reference, panel: panel_table(panel, explain_panel(reference, panel)),
    "types": markers_by_type,
    "replacements": find_replacements,
    "gain": base_gain,
    "left-out": lambda _, panel: panel.left_out,
    "sets": lambda _, panel: panel.sets,
    "passed-over": lambda _, panel: panel.passed_over,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_reference_options(parser)
    add_design_options(parser)
    add_out_option(parser)
    add = parser.add_argument
    add("--out-project", type=Path, metavar="JSON", help="Save the panel as a project.")
    add("--show", choices=[*TABLES, "table", "missing"], help="The table to print. Default: genes.")
    add("--tissue", help="For --show missing. Default: judged from the reference's lineages.")
    add("--explain", metavar="GENES", help="Print why these genes are in the panel, or why not.")
    add = parser.add_argument_group("edits, which leave the other genes in place").add_argument
    add("--add", metavar="GENES", help=f"Require these: {GENES_HELP}.")
    add("--veto", "--replace", metavar="GENES", help="Exclude these, and refill their places.")
    pairs: dict[str, Any] = {"nargs": 2, "action": "append", "default": []}
    add("--swap", metavar=("OLD", "NEW"), help="Put one gene in another's place.", **pairs)
    add("--comment", metavar=("GENE", "TEXT"), help="Comment on a gene.", **pairs)
    add("--review", type=Path, action="append", default=[], help="Apply an edited workbook.")


def run(args: argparse.Namespace) -> None:
    reference, study = open_study(args)
    panel, comments = _edited(
        args, reference, study.panel(reference, show_progress), study.comments
    )
    say(*panel.notes, *_account(reference, panel), separation_sentence(panel))
    if args.out_project:
        study = replace(study, design=panel.design, comments=comments)
        save(args.out_project, project_json(study.recorded(reference, panel)))
    suffix, show = args.out.suffix.lower() if args.out else "", args.show or "genes"
    if args.explain:
        found = (explain_gene(reference, panel, gene) for gene in genes_from(args.explain))
        rows = [(one.symbol, one.status, one.sentence) for one in found]
        write_table(pd.DataFrame(rows, columns=["gene", "status", "sentence"]), args.out)
    elif suffix == ".xlsx" and show in ("genes", "table"):
        save(args.out, panel_workbook(reference, panel, comments))
    elif suffix == ".txt" and show == "genes":
        save(args.out, plain_list(panel))
    elif show == "table":
        write_table(order_table(reference, panel, comments), args.out)
    elif show == "missing":
        missing = missing_lineages(reference, args.tissue)
        write_table(missing.assign(markers=missing["markers"].map(" ".join)), args.out)
    else:
        write_table(TABLES[show](reference, panel), args.out)


def _edited(
    args: argparse.Namespace, reference: Reference, panel: Panel, comments: Mapping[str, str]
) -> tuple[Panel, Mapping[str, str]]:
    for file in args.review:
        review = read_review(reference, panel, file, comments)
        say(review.sentence, *review.conflicts)
        panel, comments = review.panel, review.comments
    if args.add or args.veto or args.swap:
        keep, veto = (genes_from(text) if text else () for text in (args.add, args.veto))
        panel = edit_panel(reference, panel, keep=keep, veto=veto, swap=dict(args.swap))
    return panel, {**comments, **{gene_key(reference, panel, x): text for x, text in args.comment}}


def _account(reference: Reference, panel: Panel) -> Iterator[str]:
    """What the dashboard shows beside the list."""
    if len(panel.left_out):
        yield (
            f"Left out as unspecific: {counted(panel.left_out['genes'].sum(), 'gene')}. "
            "--show left-out names their families, and --allow lets any back in."
        )
    if len(panel.passed_over):
        passed = name_some(panel.passed_over["gene"])
        yield f"Preferred, but passed over: {passed}. --show passed-over says why."
    if len(panel.spent) > 1:
        yield f"Genes by goal: {name_all(f'{goal} {n}' for goal, n in panel.spent.items())}."
    if len(missing := missing_lineages(reference)):
        named = name_some(missing["lineage"])
        yield f"The reference seems to lack {named}. --show missing offers their markers."
    rows = review_table(reference, panel)
    if len(ambient := rows["gene"][rows["ambient"] != ""]):
        yield f"Perhaps ambient RNA: {name_some(ambient)}. --show table says whose."
    yield f"{panel.trade} {justified_sentence(panel)}".strip()


COMMANDS = {"select": (configure, run)}
