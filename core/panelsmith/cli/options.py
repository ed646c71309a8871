"""Numbers among the words of an option, where argparse cannot convert them."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.fish.assay import Fish
from panelsmith.assays.fish.platforms import FAMILIES, PRESETS
from panelsmith.assays.fish.vendor_names import read_designable
from panelsmith.cli.output import add_out_option, say, show_progress
from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.genes.lists import GENES_HELP, genes_from
from panelsmith.io.dataset import Dataset, Modality
from panelsmith.io.label_file import join_labels
from panelsmith.project_file import find_reference, is_project, read_project
from panelsmith.reference.load import as_source, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design, Method, Priorities
from panelsmith.study import Study

LIMITS = {
    "max_load": "the most that the panel may sum to in any type, in counts per 10,000",
    "min_counts": "a gene's brightest type needs this mean count",
    "max_counts": "no type may pass this mean count",
    "min_length": "the shortest gene, in nucleotides",
    "max_genes": "the largest panel that can be ordered",
}
FISH_OPTIONS = ("platform", *LIMITS, "families", "rescue", "designable", "efficiency")
SETTLED_BY_PROJECT = (
    "A project file brings its own reference and design settings. Leave those options out, or give "
    "the reference itself as FILE."
)


def number_from(text: str, what: str, allowed: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise PanelsmithError(f"{what} must be {allowed}; got '{text}'.") from None


def add_assay_options(parser: argparse.ArgumentParser) -> None:
    about = "Any option of an assay chooses that assay. Limits start from the platform's preset."
    add = parser.add_argument_group("assay", about).add_argument
    add("--assay", choices=["fish", "facs"], help="what the panel is for")
    add("--platform", type=str.lower, choices=list(PRESETS), help="FISH (default: xenium)")
    for name, purpose in LIMITS.items():
        add(_flag(name), metavar="N", help=f"FISH: {purpose}; or 'none'")
    add("--families", metavar="NAMES", help=f"FISH: avoid {', '.join(FAMILIES)}; or 'none'")
    add("--rescue", metavar="GENES", help=f"FISH: genes exempt from the rules: {GENES_HELP}")
    add("--designable", metavar="FILE", help="FISH: the vendor's list of designable genes")
    add("--efficiency", type=float, help="FISH: counts detected, relative to the reference")
    add("--antibodies", metavar="GENES", help=f"FACS: the lab's antibodies: {GENES_HELP}")


def assay_from(args: argparse.Namespace) -> Fish | Facs | None:
    given = {name: getattr(args, name) for name in FISH_OPTIONS if getattr(args, name) is not None}
    for_fish = ["--assay fish"] if args.assay == "fish" else [_flag(name) for name in given]
    for_facs = ["--assay facs"] * (args.assay == "facs") + ["--antibodies"] * bool(args.antibodies)
    if for_fish and for_facs:
        raise PanelsmithError(
            f"{for_fish[0]} is for FISH and {for_facs[0]} for FACS. Leave one of them out."
        )
    if for_facs:
        return Facs(antibodies=tuple(genes_from(args.antibodies)))
    if for_fish:
        return Fish(**{name: _setting(name, value) for name, value in given.items()})
    return None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _setting(name: str, text: Any) -> Any:
    """The value of a field of `Fish`, from its option."""
    if name == "rescue":
        return tuple(genes_from(text))
    if name == "designable":
        return read_designable(text)
    if name == "families":
        return tuple(word for word in text.lower().replace(",", " ").split() if word != "none")
    if name not in LIMITS:
        return text
    return None if text.lower() == "none" else number_from(text, _flag(name), "a number or 'none'")


def add_reference_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="the labelled reference, or a project file"
    )
    add = parser.add_argument_group("reference").add_argument
    add("--label", metavar="COLUMN", help="the column of cell types (default: the likeliest)")
    add("--label-file", type=Path, metavar="TABLE", help="labels by barcode, from a second file")
    add("--by-position", action="store_true", help="match those labels to id-less cells by order")
    add("--layer", help="the matrix, such as X, raw or layers/counts (default: the best)")
    add("--values", choices=get_args(Values), default="auto", help="what the matrix holds")
    add("--drop", action="append", metavar="TYPE", help="leave a type out; repeatable")
    add("--merge", action="append", nargs=2, metavar=("TYPE", "INTO"), help="repeatable")
    add("--reference", type=Path, metavar="PATH", help="a project's reference, if not beside it")
    add("--cluster", metavar="ADDRESS", help="read the matrix on this Dask cluster")


def project_from(args: argparse.Namespace) -> Study | None:
    """The project, if FILE is one."""
    return read_project(args.file) if is_project(args.file) else None


def reference_from(args: argparse.Namespace, prefer: Modality = "rna") -> Reference:
    """Load the reference, and say what was decided about it."""
    if project := project_from(args):
        if args.label or args.layer or args.drop or args.merge or args.values != "auto":
            raise PanelsmithError(SETTLED_BY_PROJECT)
        path = args.reference or find_reference(project, args.file.parent)
        reference = project.read(_source(path, args), show_progress)
    elif args.reference:
        raise PanelsmithError("--reference goes with a project file. Give the reference as FILE.")
    else:
        reference = load_reference(
            _source(args.file, args),
            args.label,
            values=args.values,
            layer=args.layer,
            merge=dict(args.merge or []),
            drop=args.drop,
            prefer=prefer,
            cluster=args.cluster,
            progress=show_progress,
        )
    say(
        f"{reference.summary.sizes.sum():,} cells in {len(reference.types)} types by "
        f"'{reference.reading.label}'. The matrix {reference.reading.layer} is read as "
        f"'{reference.transform.kind}': {reference.reading.reason}.",
        *reference.notes,
    )
    return reference


def _source(path: Path, args: argparse.Namespace) -> Dataset:
    source = as_source(path)
    if args.label_file is None:
        return source
    content = args.label_file.read_bytes()
    return join_labels(source, content, args.label_file.name, by_position=args.by_position)


def add_design_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("design").add_argument
    add("-m", type=int, default=Design.m, help="the number of genes (default: %(default)s)")
    add("-c", type=float, default=Design.c, help="the separation (default: %(default)s)")
    add("--method", choices=get_args(Method), default=Design.method)
    add("--require", metavar="GENES", help=f"genes that must be in the panel: {GENES_HELP}")
    add("--exclude", metavar="GENES", help="genes that must not")
    add("--base", metavar="GENES", help="a panel that is already owned, outside m")
    add("--choose-from", metavar="GENES", help="the only genes that may be chosen")
    add("--keep-absent", action="store_true", help="required genes that are absent keep a slot")
    repeatable = {"action": "append", "default": []}
    for option, values, purpose in (
        ("--weigh-type", ("TYPE", "WEIGHT"), "a type that matters more than the usual 1"),
        ("--weigh-pair", ("TYPE", "TYPE", "WEIGHT"), "a pair that matters more"),
        ("--ignore-pair", ("TYPE", "TYPE"), "a pair that need not be told apart"),
    ):
        add(option, nargs=len(values), metavar=values, help=purpose, **repeatable)  # type: ignore[arg-type]
    add("--hierarchy", metavar="COLUMN", help="coarser labels; their lineages come apart first")
    add("--all-genes", action="store_true", help="SepSolve: not only the variable genes")
    add("--time-limit", type=float, default=Design.time_limit, help="SepSolve: in seconds")
    add_assay_options(parser)


def design_from(args: argparse.Namespace) -> Design:
    """The design of the options, or of the project if FILE is one."""
    design, project = _stated_design(args), project_from(args)
    if project and design != Design():
        raise PanelsmithError(SETTLED_BY_PROJECT)
    return project.design if project else design


def _stated_design(args: argparse.Namespace) -> Design:
    return Design(
        m=args.m,
        c=args.c,
        method=args.method,
        require=genes_from(args.require),
        exclude=genes_from(args.exclude),
        base=genes_from(args.base),
        choose_from=genes_from(args.choose_from),
        keep_absent=args.keep_absent,
        priorities=Priorities(
            types={name: _weight(weight) for name, weight in args.weigh_type},
            pairs=tuple(
                (first, second, _weight(weight)) for first, second, weight in args.weigh_pair
            ),
            ignore=tuple((first, second) for first, second in args.ignore_pair),
            hierarchy=args.hierarchy,
        ),
        assay=assay_from(args),
        all_genes=args.all_genes,
        time_limit=args.time_limit,
    )


def reference_and_design(args: argparse.Namespace) -> tuple[Reference, Design]:
    """Both, with the matrix that suits the assay."""
    design = design_from(args)
    return reference_from(args, design.assay.modality if design.assay else "rna"), design


def _weight(text: str) -> float:
    return number_from(text, "A weight", "a number, such as 3")


def add_scoring_options(parser: argparse.ArgumentParser, tables: Sequence[str]) -> None:
    """The reference, the design, the seed and the output. The first of `tables` is the default."""
    add_reference_options(parser)
    add_design_options(parser)
    add_out_option(parser)
    parser.add_argument("--seed", type=int, help="fixes every random draw (default: 0)")
    if tables:
        purpose = "the table to write (default: %(default)s)"
        parser.add_argument("--show", choices=tables, default=tables[0], help=purpose)


def add_split_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("held-out cells")
    held_out = group.add_mutually_exclusive_group().add_argument
    purpose = "hold out whole groups of this column (default: a donor or batch column, if any)"
    held_out("--donor", metavar="COLUMN", help=purpose)
    held_out("--no-donor", action="store_true", help="hold out single cells")
    for name, purpose in (("folds", "the number of folds"), ("cells", "the most cells to score")):
        default = getattr(EvaluationSettings, name)
        group.add_argument(f"--{name}", type=int, help=f"{purpose} ({default})")


def add_runs_option(parser: argparse.ArgumentParser) -> None:
    purpose = f"the number of resamples (default: {EvaluationSettings.runs})"
    parser.add_argument("--runs", type=int, help=purpose)


def add_skip_option(parser: argparse.ArgumentParser) -> None:
    purpose = "leave out listed genes that the reference lacks"
    parser.add_argument("--skip-missing", action="store_true", help=purpose)


def settings_from(args: argparse.Namespace) -> EvaluationSettings:
    """The defaults, or a project's settings if FILE is one, with the options that were given."""
    names = ("seed", "donor", "folds", "cells", "runs", "target", "largest_m")
    given = {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}
    if getattr(args, "no_donor", False):
        given["donor"] = None
    project = project_from(args)
    return replace(project.evaluation if project else EvaluationSettings(), **given)
