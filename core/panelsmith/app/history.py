"""Every earlier state of a tab's work, for undo and redo."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from panelsmith.errors import name_some
from panelsmith.reference.reference import Reading, Reference, ReferenceSettings, group_types
from panelsmith.reference.subset import whole_files
from panelsmith.study import Study

MAX_STEPS = 200
MAX_HELD_READINGS = 4
LARGE_READING = 10_000_000  # Non-zero values: about 100 MB.
SETTING_NAMES = {
    "require": "the required genes",
    "prefer": "the preferred genes",
    "exclude": "the excluded genes",
    "base": "the base panel",
    "keep": "the genes that stay in place",
    "together": "the pairs and complexes",
    "choose_from": "the genes to choose from",
    "targets": "the types that must stand out",
    "keep_cells": "the cells that are kept",
    "lineage_names": "the name of a lineage",
    "lineages": "the column of lineages",
    "todays_symbols": "the genes' symbols",
    "label": "the column of cell types",
    "merge": "the names and merges of types",
    "drop": "the types that are left out",
    "states": "the share for variation within types",
    "panels": "the panels to compare",
    "run_file": "the run",
}


@dataclass(frozen=True, eq=False)
class Step:
    """`what` was done, and the state to return to: before it for undo, after it for redo.

    `genes` are the panel of that state, if it had been chosen. Once `reading` has been released to
    free memory, `study` holds what a project file would, and the files are read again from `paths`.
    """

    what: str
    study: Study
    genes: tuple[str, ...]
    types: tuple[str, ...]
    settings: ReferenceSettings
    reading: Reading | None
    paths: tuple[Path | None, ...]

    def reference(self, present: Reference) -> Reference | None:
        if (self.reading, self.settings) == (present.reading, present.settings):
            return present
        return group_types(self.reading, self.settings) if self.reading else None


@dataclass
class History:
    """The last of `past` is undone first, and the last of `future` is redone first."""

    past: list[Step] = field(default_factory=list)
    future: list[Step] = field(default_factory=list)

    def add(self, step: Step) -> None:
        self.past, self.future = [*self.past[1 - MAX_STEPS :], step], []

    def free_memory(self, present: Reference) -> None:
        """Release the readings of large files that are not in use, and all but the latest few."""
        steps = [*reversed(self.past), *reversed(self.future)]
        readings = [*dict.fromkeys(step.reading for step in steps if step.reading)]
        for age, reading in enumerate(readings):
            is_heavy = is_large(reading) and not same_files(reading, present.reading)
            if reading is not present.reading and (is_heavy or age >= MAX_HELD_READINGS):
                self._release(reading)

    def _release(self, reading: Reading) -> None:
        references: dict[str, Reference] = {}
        for steps in (self.past, self.future):
            for place, step in enumerate(steps):
                if step.reading is reading:
                    if (key := repr(step.settings)) not in references:
                        references[key] = group_types(reading, step.settings)
                    study = step.study.recorded(references[key])
                    steps[place] = replace(step, study=study, reading=None)


def same_files(one: Reading, other: Reading) -> bool:
    return whole_files(one.source) == whole_files(other.source)


def is_large(reading: Reading) -> bool:
    return bool(reading.scan.summary.detected.sum() > LARGE_READING)


def describe_change(before: Study, after: Study) -> str:
    """A sentence such as "Changed m from 25 to 30.", for a step that has none of its own."""
    changes = [
        f"{SETTING_NAMES.get(name, name.replace('_', ' '))}{_from_to(old, new)}"
        for name, old, new in _differences("", replace(before, genes=after.genes), after)
    ]
    return f"Changed {name_some(changes or ['the panel'], 3)}."


def _differences(name: str, old: Any, new: Any) -> Iterator[tuple[str, object, object]]:
    if is_dataclass(old) and type(old) is type(new):
        for part in fields(old):
            yield from _differences(part.name, getattr(old, part.name), getattr(new, part.name))
    elif old != new:
        yield name, old, new


def _from_to(old: object, new: object) -> str:
    if {type(old), type(new)} <= {int, float}:
        return f" from {old:g} to {new:g}"
    return f" to {new}" if new and isinstance(new, str) else ""
