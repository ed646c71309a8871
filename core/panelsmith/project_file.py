"""A Study as versioned JSON."""

from __future__ import annotations

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from panelsmith.errors import PanelsmithError
from panelsmith.install import SAMPLES, sample_path
from panelsmith.options import existing_file, plain_errors
from panelsmith.parameters import public
from panelsmith.study import Study

FORMAT = "panelsmith-project"
FORMAT_VERSION = 3
LARGEST_MB = 20
LIBRARIES = ("panelsmith", "numpy", "scipy", "scikit-learn", "highspy")


def project_json(study: Study) -> bytes:
    """The file's content, for a study that has been `recorded`."""
    choices = TypeAdapter(Study).dump_python(study, mode="json")
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "versions": {name: version(name) for name in LIBRARIES},
        "reference": choices.pop("made_from"),
        "files": choices.pop("files"),
        "genes": choices.pop("genes"),
        "choices": choices,
    }
    return json.dumps(content, indent=1, ensure_ascii=False).encode()


def parse_project(content: bytes, name: str) -> Study:
    """The study in the bytes of a file."""
    _check_size(len(content), name)
    try:
        stated = json.loads(content)
    except (ValueError, RecursionError):
        raise PanelsmithError(
            f"{name} is damaged, cut short, or not a project file. Open another copy of it."
        ) from None
    if not isinstance(stated, dict) or stated.get("format") != FORMAT:
        raise PanelsmithError(
            f"{name} is not a Panelsmith project. Choose a .panelsmith.json file."
        )
    if isinstance(number := stated.get("format_version"), int) and number > FORMAT_VERSION:
        raise PanelsmithError(
            f"{name} is in project format {number}, and this Panelsmith reads up to format "
            f"{FORMAT_VERSION}. Update Panelsmith to open it."
        )
    try:
        choices = _from_format_1(stated["choices"]) if number == 1 else stated["choices"]
        made_from = {"is_first_format": number == 1, "is_second_format": number == 2}
        made_from |= stated["reference"]
        if number in (1, 2):
            choices, files = _from_format_2(choices), _files_of_format_2(made_from)
        else:
            files = stated["files"]
        whole = {**choices, "genes": stated["genes"], "files": files, "made_from": made_from}
        with plain_errors():
            return TypeAdapter(Study).validate_python(whole)
    except PanelsmithError as error:
        fault = str(error)
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"A part is missing or of the wrong kind ({error})."
    raise PanelsmithError(f"{name} is damaged. {fault} Open another copy of it.")


def _from_format_2(choices: dict[str, Any]) -> dict[str, Any]:
    """The settings whose meaning has changed. One that is new simply takes its default."""
    for owner in (choices, *choices["panels"].values()):
        if (design := owner["design"]) and design["method"] == "refined":
            del design["c"]  # It had another scale.
    run = choices["inspector"]["second_file"]  # "auto" and "shared" are now the run's own genes.
    run["markers"] = "panel" if run.get("markers") == "panel" else "run"
    return choices


def _files_of_format_2(saved: dict[str, Any]) -> list[dict[str, Any]]:
    """Several files were known only by name. Format 1 counted the cells of some in another way."""
    if saved.get("files") or saved["is_first_format"]:
        return [{"name": name} for name in saved.get("files") or [saved["name"]]]
    return [{"name": saved["name"], "cells": saved["cells"]}]


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept both assays beside the design, and named panels apart from their designs."""
    choices = {key: value for key, value in old.items() if key not in ("assay", "fish", "facs")}
    assays = {kind: {"kind": kind, **old[kind]} for kind in ("fish", "facs")}
    origins = choices["evaluation"].pop("origins")
    run = choices["inspector"]["second_file"]
    for name, old_default in (("fit_efficiency", False), ("markers", "panel")):
        if run.get(name) == old_default:  # Not a choice of the user's, so today's default holds.
            del run[name]

    def design(origin: dict[str, Any] | None) -> dict[str, Any] | None:
        return {**origin["design"], "assay": assays.get(origin["assay"])} if origin else None

    return choices | {
        "design": design(old),
        "other_assays": {kind: assay for kind, assay in assays.items() if kind != old["assay"]},
        "panels": {
            name: {"genes": genes, "design": design(origins.get(name))}
            for name, genes in old["panels"].items()
        },
    }


@public()
def read_project(path: str | os.PathLike[str]) -> Study:
    """Read a project file that the dashboard saved.

    Parameters
    ----------
    path
        The .panelsmith.json file, of any released format.
    """
    file = existing_file("project file", path)
    _check_size(file.stat().st_size, file.name)
    return parse_project(file.read_bytes(), file.name)


def is_project(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def find_references(study: Study, folder: Path) -> list[Path]:
    """The files of the study's reference, each in `folder` or among the samples."""
    found = []
    for name in (file.name for file in study.files):
        beside, stem = folder / Path(name).name, name.removesuffix(".h5ad")
        if not beside.exists() and stem not in SAMPLES:
            raise PanelsmithError(
                f"This project was made from {name}, which is not beside it. Put the two in one "
                "folder, or name the reference with --reference."
            )
        found.append(beside if beside.exists() else sample_path(stem))
    return found


def _check_size(size: int, name: str) -> None:
    if size > LARGEST_MB * 2**20:
        raise PanelsmithError(f"{name} is over {LARGEST_MB} MB, too large to be a project file.")
