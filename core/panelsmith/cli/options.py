"""Flags, derived from the declarations of options, and the Study that they describe."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Mapping
from dataclasses import is_dataclass, replace
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo

from panelsmith.cli.output import protect, say, show_progress
from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.io.dataset import Dataset, Modality
from panelsmith.io.label_file import join_labels
from panelsmith.options import CommandLine, Names, declared, existing_file
from panelsmith.project_file import find_references, is_project, read_project
from panelsmith.reference.load import as_source, load_reference
from panelsmith.reference.reference import Reference, ReferenceSettings
from panelsmith.selection.design import Assay, Design
from panelsmith.study import Study

Settings = TypeVar("Settings")


def add_options(
    parser: argparse.ArgumentParser,
    cls: type,
    title: str,
    only: Collection[str] | None = None,
    defaults: object = None,
) -> Any:
    """A flag for each option of a class, or for `only` some. Returns their group.

    A flag that two classes share is added once, and sets both. The help shows the class's
    defaults, or those of the instance `defaults`.
    """
    group, flags = parser.add_argument_group(title), parser.get_default("flags") or {}
    parser.set_defaults(flags=flags)

    def add(cls: type, only: Collection[str] | None) -> None:
        for name, field in declared(cls).items():
            if (typed := _typed(field)) is None or (only is not None and name not in only):
                continue
            if is_dataclass(field.default):
                add(type(field.default), None)
                continue
            usual = f"{'no-' * (field.default is True)}{name.replace('_', '-')}"
            flag = typed.flag or (f"--{usual}" if len(name) > 1 else f"-{name}")
            if flag not in flags.values():
                default = getattr(defaults, name, field.default)
                group.add_argument(*flag.split(), dest=flag, **_form(field, typed, default))
            flags[cls, name] = flag

    add(cls, only)
    return group


def _typed(field: FieldInfo) -> CommandLine | None:
    return next((entry for entry in field.metadata if isinstance(entry, CommandLine)), None)


def _form(field: FieldInfo, typed: CommandLine, default: object) -> dict[str, Any]:
    """How argparse takes an option. Words stay text: the class converts and checks them."""
    about = (field.description or "").replace("%", "%%")
    if isinstance(default, bool):
        about = f"Turn this off: {about}" if default else about
        return {"action": "store_const", "const": not default, "help": about}
    form: dict[str, Any] = {"metavar": typed.words or "VALUE", "help": about}
    if isinstance(default, tuple | Mapping):
        count = len(typed.words) if isinstance(typed.words, tuple) else None
        form |= {"action": "append", "nargs": count, "help": f"{about} Repeatable."}
    elif default is not None:
        form["help"] = f"{about} Default: {default}."
    if get_origin(field.annotation) is Literal:
        form |= {"choices": get_args(field.annotation), "type": str.lower, "metavar": None}
    return form


def given(args: argparse.Namespace, cls: type) -> dict[str, Any]:
    """The options of a class that were typed, without those of classes inside it."""
    found = {}
    for (owner, name), flag in getattr(args, "flags", {}).items():
        if owner is not cls or (value := getattr(args, flag)) is None:
            continue
        field = declared(cls)[name]
        parse = typed.parse if (typed := _typed(field)) else None
        if parse and isinstance(field.default, Mapping):
            value = _each_key_once(flag, [pair for one in value for pair in parse(one).items()])
        elif parse and isinstance(field.default, tuple):
            value = [entry for one in value for entry in parse(one)]
        elif parse:
            value = parse(value)
        elif field.annotation == Mapping[str, Names]:
            value = {key: [entry for other, entry in value if other == key] for key, _ in value}
        elif isinstance(field.default, Mapping) and len(value[0]) == 2:
            value = _each_key_once(flag, value)
        elif str(value).lower() == "none" and NoneType in get_args(field.annotation):
            value = None
        found[name] = value
    return found


def _each_key_once(flag: str, pairs: list[Any]) -> dict[str, Any]:
    entries = dict(pairs)
    if twice := [key for key, entry in pairs if entries[key] != entry]:
        raise PanelsmithError(f"{flag} is given twice for {twice[0]}. Keep one of them.")
    return entries


def applied(args: argparse.Namespace, settings: Settings) -> Settings:
    """`settings` with the options that were typed."""
    inner = {
        name: applied(args, value)
        for name, value in vars(settings).items()
        if is_dataclass(declared(type(settings))[name].default)
    }
    return replace(settings, **inner | given(args, type(settings)))  # type: ignore[type-var]


def add_reference_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="The reference, or a project file.")
    add = add_options(parser, ReferenceSettings, "reference").add_argument
    add("--label-file", type=Path, metavar="TABLE", help="Labels by barcode, from a second file.")
    add("--by-position", action="store_true", help="Match those labels to id-less cells by order.")
    files: dict[str, Any] = {"type": Path, "action": "append", "default": [], "metavar": "PATH"}
    add("--also", help="A further file of the reference. Repeatable.", **files)
    add("--reference", help="A project's reference, if not beside it. Repeatable.", **files)
    add("--cluster", metavar="ADDRESS", help="Read the matrix on this Dask cluster.")


def add_design_options(parser: argparse.ArgumentParser) -> None:
    add_options(parser, Design, "design").add_argument(
        "--assay",
        choices=list(Assay.kinds),
        help="What the panel is for. Any option of an assay also chooses that assay.",
    )
    for kind, cls in Assay.kinds.items():
        add_options(parser, cls, kind.upper())


def open_study(
    args: argparse.Namespace, *, assay: str | None = None, prefer: Modality | None = None
) -> tuple[Reference, Study]:
    """FILE's reference, and the project's choices or the defaults, with the options typed.

    A command that needs one kind of `assay` gets it if none was chosen; saved genes then stay.
    """
    saved = read_project(args.file) if is_project(args.file) else Study()
    study = saved.changed("design", applied(args, saved.design))
    study = study.changed("evaluation", applied(args, study.evaluation))
    if assay and study.assay == "none":
        study = replace(study.changed("assay", assay), genes=study.genes)
    study = _with_assay(args, study)
    if assay and study.assay != assay:
        raise PanelsmithError(f"This command is for {assay.upper()}, not {study.assay.upper()}.")
    if saved.genes and not study.genes:
        say("The options change the project's design, so its saved genes are chosen again.")
    modality = study.design.assay.modality if study.design.assay else "rna"
    reference = _read(args, study, prefer or modality)
    say(
        f"{reference.summary.sizes.sum():,} cells in {len(reference.types)} types by "
        f"'{reference.reading.label}'. The table of values ({reference.reading.layer}) is read as "
        f"'{reference.transform.kind}': {reference.reading.reason}.",
        *reference.notes,
    )
    return reference, replace(study, reference=reference.settings)


def _with_assay(args: argparse.Namespace, study: Study) -> Study:
    if "assay" not in args:  # Such as `sort`, whose antibodies choose no panel.
        for kind in Assay.kinds:
            study = study.changed(kind, applied(args, study.settings_of(kind)))
        return study
    asked = {args.assay: f"--assay {args.assay}"} if args.assay else {}
    shared = {flag for (owner, _), flag in args.flags.items() if owner is Design}
    for (owner, _), flag in args.flags.items():
        if issubclass(owner, Assay) and flag not in shared and getattr(args, flag) is not None:
            asked.setdefault(owner.kind, flag)
    if len(asked) > 1:
        both = " and ".join(f"{flag} is for {kind.upper()}" for kind, flag in asked.items())
        raise PanelsmithError(f"{both}. Leave one of them out.")
    for kind in asked:
        study = study.changed("assay", kind)
    assay = study.design.assay
    return study.changed(assay.kind, applied(args, assay)) if assay else study


def _read(args: argparse.Namespace, study: Study, prefer: Modality) -> Reference:
    if args.by_position and not args.label_file:
        raise PanelsmithError("--by-position goes with --label-file.")
    if study.made_from is None:
        if args.reference:
            raise PanelsmithError("--reference goes with a project. Give the reference as FILE.")
        reading = {"prefer": prefer, "cluster": args.cluster, **given(args, ReferenceSettings)}
        files = _labelled(args, [args.file, *args.also])
        return load_reference(files, progress=show_progress, **reading)
    stated = given(args, ReferenceSettings)
    if "donor" in given(args, EvaluationSettings):  # There it only says whose cells to hold out.
        del stated["donor"]
    if args.also or replace(study.reference, **stated) != study.reference:
        raise PanelsmithError(
            "A project file brings its own way of reading the reference. Leave those options out, "
            "or give the reference itself as FILE."
        )
    source = _labelled(args, args.reference or find_references(study, args.file.parent))
    return study.read(source, show_progress, cluster=args.cluster)


def _labelled(args: argparse.Namespace, paths: list[Path]) -> Dataset:
    """The files as one. A label file belongs to the first."""
    first, *others = (open_input(args, path) for path in paths)
    if args.label_file:
        table = existing_file("label file", args.label_file)
        first = join_labels(first, table, table.name, by_position=args.by_position)
    return as_source([first, *others]) if others else first


def open_input(args: argparse.Namespace, path: Path) -> Dataset:
    """Open a file or folder of cells, which no output may then write over."""
    source = as_source(path)
    protect(args, [path, *source.files])
    return source
