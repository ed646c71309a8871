"""What one browser tab has loaded and chosen."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from threading import Thread, Timer
from typing import Any, Generic, TypeVar
from uuid import uuid4

from panelsmith.app.draft import Draft
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.install import SAMPLES, sample_path
from panelsmith.progress import Cancelled, Progress
from panelsmith.reference.join import parts_of
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design, Priorities
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import usable_genes
from panelsmith.study import Study

Result = TypeVar("Result")
SET_ASIDE = "priorities set aside"
FIRST_SAMPLE = next(iter(SAMPLES))
LARGE = 10_000_000
CHOOSING = "Choosing genes"
LEFT_SAVED = "The saved panel was chosen again."


class Job(Generic[Result]):
    """A computation that outlives the run of its page. `key` holds all that it depends on."""

    def __init__(self, key: object, compute: Callable[[Progress], Result]) -> None:
        self.key = key
        self.future: Future[Result] = Future()
        self.done, self.message = 0.0, ""
        self.cancelled = False
        # A daemon thread, not a pool: no tab queues behind another, and Ctrl-C ends the server.
        Thread(target=self._run, args=(compute,), daemon=True).start()

    @property
    def failed(self) -> bool:
        return self.future.done() and self.future.exception() is not None

    @property
    def succeeded(self) -> bool:
        return self.future.done() and not self.failed

    def cancel(self) -> None:
        """Stop at the next report of progress."""
        if not self.future.done():
            self.cancelled = True

    def _report(self, done: float, message: str) -> None:
        if self.cancelled:
            raise Cancelled
        self.done, self.message = done, message

    def _run(self, compute: Callable[[Progress], Result]) -> None:
        try:
            self.future.set_result(compute(self._report))
        except Exception as error:
            self.future.set_exception(error)


@dataclass(frozen=True)
class Change:
    """A step that altered the panel: `what` was done, and the work and its genes before it."""

    what: str
    reference: Reference
    study: Study
    genes: Sequence[str]


@dataclass(eq=False)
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
    """Choices that had to give way to a change of reference, shown once in the same place."""
    draft: Draft | None = None
    previous: tuple[Reference, Study] | None = None
    """What the last change of file, label column or project replaced, so that it can be undone."""
    last_change: Change | None = None
    """Shown with its before and after, until it is undone or the design moves on."""
    awaited: Study | None = None
    """A project that opens as soon as its reference has been loaded."""
    left: Study | None = None
    """The choices for a large reference that was let go. They wait for it in the same way."""
    first_state: tuple[str, Study] | None = None
    """The token of the reference and the choices with which a file given at launch opened."""
    acted: bool = False
    """Whether the user has done anything here, be it only an upload or starting a job."""
    swaps: int = 0
    session: str = ""
    token: str = field(default_factory=lambda: uuid4().hex, init=False)

    @property
    def design(self) -> Design:
        return self.study.design

    @property
    def is_untouched(self) -> bool:
        """Whether the reference and the choices are those of a new tab."""
        if self.draft or self.awaited:
            return False
        if self.first_state:
            return self.first_state == (self.reference.token, self.study)
        return self.study == Study() and self.reference.source.path == sample_path(FIRST_SAMPLE)

    def get(self, path: str) -> Any:
        """The choice at a path such as "design.m"."""
        return self.study.get(path)

    def set(self, path: str, value: object) -> None:
        """Change the choice at a path such as "design.m"."""
        self._move_to(self.study.changed(path, value))

    @property
    def panel(self) -> Panel | None:
        """The panel of the current choices, if it has been chosen already."""
        job = self.jobs.get(CHOOSING)
        current = job and job.key == (self.reference.token, (self.design, self.study.genes))
        return job.future.result() if job and current and job.succeeded else None

    def change(self, what: str, design: Design) -> None:
        """Take another design. Every page then says `what`, with the genes that came and went, and
        offers to undo it. Saved genes are let go even if the design is the same."""
        genes = self.panel.genes if self.panel else self.study.genes
        change = Change(what, self.reference, self.study, genes)
        self.study = replace(self.study.changed("design", design), genes=())
        self.last_change = change

    def undo(self) -> None:
        """Back to the panel before the last change. Choices that do not bear on it stay."""
        if change := self.last_change:
            parts = ("reference", "design", "genes", "other_assays")
            study = replace(self.study, **{name: getattr(change.study, name) for name in parts})
            self.reference, self.study, self.last_change = change.reference, study, None

    def _move_to(self, study: Study) -> None:
        old, change = self.study, self.last_change
        if old.genes and not study.genes:
            self.last_change = Change(LEFT_SAVED, self.reference, old, old.genes)
        elif change and not change.study.genes:  # The way back to a saved panel stays open.
            moved = (study.design, study.reference) != (old.design, old.reference)
            self.last_change = None if moved else change
        self.study = study

    def use(self, reference: Reference) -> None:
        """Switch to a reference. Gene lists and named panels are kept."""
        old, new = self.reference.reading, reference.reading
        other_file = not _same_files(reference, self.reference)
        other_clusters = reference.decided.clustering != self.reference.decided.clustering
        if other_file or new.label != old.label or other_clusters:
            kept = self.study.for_other_cells()
            if other_file and _shares_types(reference, self.reference):
                kept = kept.changed("design", _with_goals(kept.design, self.design, reference))
            # Picking the label column of a file just opened must not block the way back.
            if other_file or kept != self.study or not self.previous:
                self._leave(reference)
            if lost := _left_behind(self.study, kept):
                self.notices.append(
                    f"Left with {old.source.name} by {old.label}: {name_some(lost)}. "
                    + ("'Back to…' on the Reference page undoes this." if self.previous else "")
                )
            self.study, self.last_change = kept, None
            self.scratch.pop(SET_ASIDE, None)
        if new.genes is not old.genes:
            self._fit_size(reference)
        self._fit_priorities(reference)
        self.set("reference", reference.settings)
        self.restore(reference, self.study)

    def _leave(self, successor: Reference) -> None:
        """Keep the way back. A large file is let go, and its choices wait for it to come again."""
        old = self.reference
        self.previous = old, self.study
        if not _same_files(successor, old) and is_large(old):
            self.previous = None
            if self.study.for_other_cells() != self.study:
                self.left = self.study.recorded(old)
                self.notices.append(
                    f"{old.source.name} was let go to free memory. Open it again, and the choices "
                    "that you made for it come back."
                )

    def _fit_size(self, reference: Reference) -> None:
        if 0 < (most := int(usable_genes(reference).sum())) < self.design.m:
            self.notices.append(
                f"The panel size m went from {self.design.m} to {most}, which is all that "
                f"{reference.source.name} has to choose from."
            )
            self.set("design.m", most)

    def _fit_priorities(self, reference: Reference) -> None:
        """Set aside the wishes for types that are merged away, until they are split again."""
        priorities, targets = now = self.design.priorities, self.design.targets
        if (earlier := self.scratch.get(SET_ASIDE)) and earlier[0] == now:
            priorities, targets = earlier[1]
        labels = reference.labels.categories
        kept = priorities.among(labels), tuple(name for name in targets if name in reference.types)
        gone = [name for name in _named(now[0]) if name not in labels]
        if gone := list(dict.fromkeys([*gone, *(name for name in now[1] if name not in kept[1])])):
            self.notices.append(
                f"The wishes that name {name_some(gone)} were set aside, as there is no such "
                "type now. Set new ones under Genes and goals."
            )
        self.scratch[SET_ASIDE] = kept, (priorities, targets)
        self.set("design", replace(self.design, priorities=kept[0], targets=kept[1]))

    def restore(self, reference: Reference, study: Study) -> None:
        """Replace everything, and stop the work on what was there."""
        for job in self.jobs.values():
            job.cancel()
        if not _same_files(reference, self.reference):
            self.scratch = {}
            release_memory()
        self.reference, self.study, self.jobs, self.draft = reference, study, {}, None

    def swap(self, reference: Reference, study: Study) -> None:
        """Replace everything, but keep what was there as `previous`."""
        self._leave(reference)
        self.last_change, self.swaps = None, self.swaps + 1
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
        name = name or " + ".join(types)
        taken = {*labels, *settings.merge.values()} - {*types}
        joined = [label for label in labels if settings.merge.get(label, label) in types]
        if name.casefold() in {other.casefold() for other in taken - {*joined}}:
            raise PanelsmithError(
                f"There is a type '{name}' already. Give the merged type another name, or choose "
                f"'{name}' too if it is to join them."
            )
        merge = {**settings.merge, **dict.fromkeys(joined, name)}
        self.regroup(merge, settings.drop)

    def copy(self) -> Workspace:
        """The same work for another tab, sharing nothing that can change."""
        finished = {name: job for name, job in self.jobs.items() if job.future.done()}
        return replace(self, scratch=dict(self.scratch), jobs=finished, messages=[], notices=[])


def _same_files(one: Reference, other: Reference) -> bool:
    return parts_of(one.source) == parts_of(other.source)


def _shares_types(one: Reference, other: Reference) -> bool:
    """Whether a labelled file was only added or removed, so that the types keep their meaning."""
    shared = any(part in parts_of(other.source) for part in parts_of(one.source))
    return shared and not (one.is_clustered or other.is_clustered)


def _with_goals(design: Design, earlier: Design, reference: Reference) -> Design:
    """With the targets, priorities and condition of `earlier`, as far as their columns remain."""
    obs, priorities = reference.source.obs, earlier.priorities
    if priorities.hierarchy not in obs:
        priorities = replace(priorities, hierarchy=None)
    condition = earlier.condition if earlier.condition in obs else None
    return replace(design, targets=earlier.targets, priorities=priorities, condition=condition)


def is_large(reference: Reference) -> bool:
    """Whether it holds enough values to matter in memory: about 100 MB."""
    return bool(reference.reading.scan.summary.detected.sum() > LARGE)


def release_memory() -> None:
    """Hand back to the system what was let go, once the page has dropped its last hold on it."""

    def release() -> None:
        gc.collect()
        with suppress(OSError, AttributeError):  # Only glibc keeps freed memory for itself.
            ctypes.CDLL("libc.so.6").malloc_trim(0)

    timer = Timer(3, release)
    timer.daemon = True
    timer.start()


def _left_behind(study: Study, kept: Study) -> list[str]:
    names = {
        "genes": "the saved panel",
        "design.keep": "the genes kept from an earlier panel",
        "design.priorities": "your priorities",
        "design.targets": "the types that must stand out",
        "design.condition": "the condition",
        "facs.antibodies": "your antibodies",
    }
    return [name for path, name in names.items() if study.get(path) != kept.get(path)]


def _named(priorities: Priorities) -> list[str]:
    pairs = [*((first, second) for first, second, _ in priorities.pairs), *priorities.ignore]
    return list(dict.fromkeys([*priorities.types, *(name for pair in pairs for name in pair)]))
