"""What one browser tab has loaded and chosen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from panelsmith.app.draft import Draft
from panelsmith.app.job import Job
from panelsmith.errors import name_some
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design, Priorities
from panelsmith.selection.problem import usable_genes
from panelsmith.study import Study

SET_ASIDE = "priorities set aside"


@dataclass
class Workspace:
    """`study` is saved in a project file. `scratch` holds the rest of what a page keeps, such as
    uploads: it survives a change of page and a reload, but not a change of file."""

    reference: Reference
    study: Study = field(default_factory=Study)
    scratch: dict[str, Any] = field(default_factory=dict)
    jobs: dict[str, Job[Any]] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    """Errors from widget callbacks, shown once at the top of the page."""
    notices: list[str] = field(default_factory=list)
    """Study that had to give way to a change of reference, shown once in the same place."""
    draft: Draft | None = None
    previous: tuple[Reference, Study] | None = None
    """What the last change of file, label column or project replaced, so that it can be undone."""
    token: str = field(default_factory=lambda: uuid4().hex, init=False)

    @property
    def design(self) -> Design:
        return self.study.design

    def get(self, path: str) -> Any:
        """The choice at a path such as "design.m"."""
        return self.study.get(path)

    def set(self, path: str, value: object) -> None:
        """Change the choice at a path such as "design.m"."""
        self.study = self.study.changed(path, value)

    def use(self, reference: Reference) -> None:
        """Switch to a reference. Gene lists and named panels are kept."""
        old, new = self.reference.reading, reference.reading
        if new.source is not old.source or new.label != old.label:
            kept = self.study.for_other_cells()
            # Picking the label column of a file just opened must not block the way back.
            if new.source is not old.source or kept != self.study or not self.previous:
                self.previous = self.reference, self.study
            if kept.design.priorities != self.design.priorities:
                self.notices.append(
                    "Your priorities were for the earlier labels, so they no longer apply. 'Back "
                    "to…' on the Reference page returns to both."
                )
            self.study = kept
            self.scratch.pop(SET_ASIDE, None)
        if new.genes is not old.genes:
            self._fit_size(reference)
        self._fit_priorities(reference)
        self.restore(reference, self.study.changed("reference", reference.settings))

    def _fit_size(self, reference: Reference) -> None:
        if 0 < (most := int(usable_genes(reference).sum())) < self.design.m:
            self.notices.append(
                f"The panel size m went from {self.design.m} to {most}, which is all that "
                f"{reference.source.name} has to choose from."
            )
            self.set("design.m", most)

    def _fit_priorities(self, reference: Reference) -> None:
        """Set aside the priorities of types that are merged away, until they are split again."""
        wanted = self.design.priorities
        if (earlier := self.scratch.get(SET_ASIDE)) and earlier[0] == wanted:
            wanted = earlier[1]
        labels = reference.labels.categories
        kept = wanted.among(labels)
        if gone := [name for name in _named(self.design.priorities) if name not in labels]:
            self.notices.append(
                f"The priorities that name {name_some(gone)} were set aside, as there is no such "
                "type now. Set new ones under Genes and priorities."
            )
        self.scratch[SET_ASIDE] = kept, wanted
        self.set("design.priorities", kept)

    def restore(self, reference: Reference, study: Study) -> None:
        """Replace everything, and stop the work on what was there."""
        for job in self.jobs.values():
            job.cancel()
        if reference.source is not self.reference.source:
            self.scratch = {}
        self.reference, self.study, self.jobs, self.draft = reference, study, {}, None

    def swap(self, reference: Reference, study: Study) -> None:
        """Replace everything, but keep what was there as `previous`."""
        self.previous = self.reference, self.study
        self.scratch.pop(SET_ASIDE, None)
        self.restore(reference, study)

    def regroup(self, merge: dict[str, str], drop: Sequence[str]) -> None:
        """Merge and drop types. If that fails, nothing changes."""
        settings = replace(self.reference.settings, merge=merge, drop=drop)
        self.use(build_reference(self.reference.source, settings, self.reference))

    def merge_types(self, types: list[str], name: str | None = None) -> None:
        """Join some of the current types into one."""
        settings = self.reference.settings
        labels = self.reference.reading.labels.categories
        joined = [label for label in labels if settings.merge.get(label, label) in types]
        merge = {**settings.merge, **dict.fromkeys(joined, name or " + ".join(types))}
        self.regroup(merge, settings.drop)

    def copy(self) -> Workspace:
        """The same work for another tab, sharing nothing that can change."""
        finished = {name: job for name, job in self.jobs.items() if job.future.done()}
        return replace(self, scratch=dict(self.scratch), jobs=finished, messages=[], notices=[])


def _named(priorities: Priorities) -> list[str]:
    pairs = [*((first, second) for first, second, _ in priorities.pairs), *priorities.ignore]
    return list(dict.fromkeys([*priorities.types, *(name for pair in pairs for name in pair)]))
