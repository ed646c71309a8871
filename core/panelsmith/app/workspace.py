"""What one browser tab has loaded and chosen."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Timer
from typing import Any, TypeVar
from uuid import uuid4

from panelsmith.app.autosave import Autosave
from panelsmith.app.carry_over import carry_over
from panelsmith.app.draft import SHIPPED, Draft, PickedFile, Project
from panelsmith.app.history import History, Step, describe_change, same_files
from panelsmith.app.jobs import Job
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.install import SAMPLES, sample_path
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import Reference, group_types
from panelsmith.reference.subset import whole_files
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.study import Study

Value = TypeVar("Value")
CHOOSING = "Choosing genes"
MAX_HELD_RUNS = 2


@dataclass(eq=False)
class Workspace:
    """The present `reference` and `study`, and the `history` that led to them.

    Change them inside `step`, as `set`, `change` and `use` do, so that the change can be undone.
    """

    reference: Reference
    study: Study = field(default_factory=Study)
    history: History = field(default_factory=History)
    jobs: dict[str, Job[Any]] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    """Errors from widget callbacks, shown once."""
    notices: list[str] = field(default_factory=list)
    """Choices that had to give way to another, shown once."""
    announced: Step | None = None
    """The last step, while every page shows the genes that it moved."""
    draft: Draft | None = None
    awaited: Project | None = None
    """A project that opens as soon as the user has given its files."""
    acted: bool = False
    """Whether the user has done anything here, be it only an upload or starting a job."""
    session: str = ""
    autosave: Autosave = field(default_factory=Autosave)
    token: str = field(default_factory=lambda: uuid4().hex, init=False)
    _runs: list[PickedFile] = field(default_factory=list)
    _views: dict[type, Any] = field(default_factory=dict)
    _cache: dict[object, tuple[tuple[object, ...], Any]] = field(default_factory=dict)
    _sentences: list[str] | None = None

    @property
    def design(self) -> Design:
        return self.study.design

    @property
    def panel(self) -> Panel | None:
        """The panel of the current choices, if it has been chosen already."""
        job = self.jobs.get(CHOOSING)
        current = job and job.key == (self.reference.token, (self.design, self.study.genes))
        return job.future.result() if job and current and job.succeeded else None

    @property
    def run(self) -> PickedFile | None:
        """The file that `study.run_file` names, unless the user has yet to give it again."""
        return next((run for run in self._runs if run.name == self.study.run_file), None)

    @property
    def sample(self) -> str | None:
        """The name of the shipped sample that is the reference, if one is."""
        paths = [part.path for part in whole_files(self.reference.source)]
        return next((name for name in SAMPLES if paths == [sample_path(name)]), None)

    @property
    def is_untouched(self) -> bool:
        """Whether the reference and the choices are those that the tab started with."""
        return not (self.history.past or self.history.future or self.draft or self.awaited)

    def view(self, kind: type[Value]) -> Value:
        """What a view keeps that is no choice, such as the open row: one `kind()` for the tab.

        It survives a change of page and a reload, but not a change of file.
        """
        return self._views.setdefault(kind, kind())

    def cached(self, compute: Callable[..., Value], *arguments: object) -> Value:
        """`compute(*arguments)`, computed again only when the arguments differ from the last."""
        if compute not in self._cache or self._cache[compute][0] != arguments:
            self._cache[compute] = arguments, compute(*arguments)
        return self._cache[compute][1]

    def get(self, path: str) -> Any:
        """The choice at a path such as "design.m"."""
        return self.study.get(path)

    def set(self, path: str, value: object) -> None:
        """Change the choice at a path such as "design.m"."""
        with self.step():
            self.study = self.study.changed(path, value)

    def change(self, what: str, design: Design) -> None:
        """Set the design, and announce `what` changed. This always releases any saved genes."""
        with self.step(what):
            self.study = replace(self.study.changed("design", design), genes=())

    @contextmanager
    def step(self, what: str = "") -> Iterator[None]:
        """Make all changes inside one step of the history, or none of them if there is an error.

        Pages announce a step that says `what` it is, with the genes that came and went.
        """
        if self._sentences is not None:
            self._sentences.append(what)
            yield
            return
        before, reference, self._sentences = self._state(""), self.reference, [what]
        steps = self.history.past[-1:], self.history.future[-1:]
        try:
            yield
        except Exception:
            self.reference, self.study = reference, before.study
            raise
        finally:
            sentences, self._sentences = [*filter(None, self._sentences)], None
        was_undo = steps != (self.history.past[-1:], self.history.future[-1:])
        if was_undo or (self.reference, self.study) == (reference, before.study):
            return
        what = " ".join(sentences) or self._describe(reference, before.study)
        if before.study.genes and not self.study.genes and not sentences:
            what, sentences = f"{what} The saved panel was chosen again.", [what]
        self.history.add(step := replace(before, what=what))
        self.history.free_memory(self.reference)
        self.announced = step if sentences else None

    def _describe(self, old: Reference, study: Study) -> str:
        if same_files(old.reading, self.reference.reading):
            after = replace(self.study, reference=self.reference.decided)
            return describe_change(replace(study, reference=old.decided), after)
        return f"Opened {self.reference.source.name}."

    def _state(self, what: str) -> Step:
        reference, genes = self.reference, self.panel.genes if self.panel else self.study.genes
        return Step(
            what=what,
            study=self.study,
            genes=tuple(genes),
            types=reference.types,
            settings=reference.settings,
            reading=reference.reading,
            paths=tuple(part.path for part in whole_files(reference.source)),
        )

    def undo(self) -> None:
        self._move(self.history.past, self.history.future)

    def redo(self) -> None:
        self._move(self.history.future, self.history.past)

    def _move(self, ahead: list[Step], behind: list[Step], read: Reference | None = None) -> None:
        """Return to the last state of `ahead`. If its reading was released, it is read again."""
        if not ahead:
            return
        step = ahead[-1]
        if not (reference := read or step.reference(self.reference)):
            self.open_project(step.study, step.paths)
            return
        behind.append(self._state(ahead.pop().what))
        self._replace(reference, step.study)
        self.history.free_memory(reference)
        self.announced = self.awaited = None

    def use(self, reference: Reference) -> None:
        """Switch to a reference, with the choices that still apply to it."""
        try:
            _ = reference.lineages
        except PanelsmithError:
            column, settings = reference.settings.lineages, reference.settings
            self.notices.append(f"'{column}' no longer groups the types, so it is not used.")
            reference = group_types(reference.reading, replace(settings, lineages="auto"))
        study, notices = carry_over(self.study, self.reference, reference, self.history.past)
        self.notices += notices
        with self.step():
            self._replace(reference, study)

    def _replace(self, reference: Reference, study: Study) -> None:
        if not same_files(reference.reading, self.reference.reading):
            self._views = {}
            _release_memory()
        if reference is not self.reference:
            self.cancel_jobs()
            self._cache = {}
        self.reference, self.study, self.draft = reference, study, None

    def cancel_jobs(self) -> None:
        while self.jobs:
            self.jobs.popitem()[1].cancel()

    def regroup(self, merge: dict[str, str], drop: Sequence[str]) -> None:
        """Merge and drop types. If that fails, nothing changes."""
        self.set_reference(merge=merge, drop=drop)

    def set_reference(self, **changes: Any) -> None:
        """Change settings of the reference that need no new reading of its file."""
        settings = replace(self.reference.settings, **changes)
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
        with self.step(f"Merged {name_some(types)}."):
            self.regroup({**settings.merge, **dict.fromkeys(joined, name)}, settings.drop)

    def use_experiment(self, name: str) -> None:
        """Design for a FISH platform, for "facs" or for "none", each with its own m and base."""
        study = self.study.for_experiment(name)
        old, new = self.design, study.design
        sentences = [f"Now for {new.assay.title}." if new.assay else "No experiment is chosen."]
        if new.m != old.m:
            sentences.append(f"The panel size m went from {old.m} to {new.m}.")
        if new.base != old.base:
            sentences.append("Its own base panel is back." if new.base else "It has no base panel.")
        if new.targets and new.m > old.m:
            sentences.append(f"It is still only for {name_some(new.targets)}.")
        with self.step(" ".join(sentences)):
            self.study = study

    def open_run(self, run: PickedFile | None) -> None:
        """Make this file the project's run, or close the run."""
        self._hold(run)
        self.set("run_file", run.name if run else "")

    def _hold(self, run: PickedFile | None) -> None:
        if run:
            others = [other for other in self._runs if other.name != run.name]
            self._runs = [run, *others][:MAX_HELD_RUNS]

    def open_project(
        self, study: Study, paths: Sequence[Path | None] = (), run: Path | None = None
    ) -> None:
        """Look for its files among those loaded, at `paths` and in the samples; await the rest."""
        loaded, files = [*whole_files(self.reference.source)], []
        for number, saved in enumerate(study.files):
            path = paths[number] if number < len(paths) else None
            same = [part for part in loaded if saved.could_be(part) and path in (None, part.path)]
            if same:
                loaded.remove(same[0])
                files.append(PickedFile.of(same[0]))
            elif (path := path or SHIPPED.get(saved.name)) and path.exists():
                files.append(PickedFile.at(path))
        run = run or SHIPPED.get(study.run_file)
        run_file = PickedFile.at(run) if run and run.exists() else None
        self.proceed(Project(study, tuple(files), run_file))

    def proceed(self, project: Project) -> None:
        """Read the project's reference if all of its files are there."""
        self.awaited, self.draft = project, None
        if not project.missing:
            file = PickedFile.joined([*project.files])
            self.draft = Draft(file, project=project, earlier=self.reference)

    def take(self, draft: Draft, reference: Reference) -> None:
        """Use the reference that was read for a draft: a new file, a project, undo or redo."""
        history, self.awaited = self.history, None
        if draft.project is None:
            self.use(reference)
        elif history.past and history.past[-1].study is draft.project.study:
            self._move(history.past, history.future, reference)
        elif history.future and history.future[-1].study is draft.project.study:
            self._move(history.future, history.past, reference)
        else:
            self._hold(draft.project.run)
            self.autosave.projects += 1
            saved = replace(draft.project.study, reference=reference.settings)
            with self.step():
                self._replace(reference, saved)
            genes = ", with its saved genes" if self.study.genes else ""
            self.notices.append(f"The project is open{genes}.")
            if saved.made_from and saved.made_from.is_earlier_format and saved.design.c is None:
                self.notices.append(
                    "It is from an earlier version, where separation c had another scale, so c "
                    "now comes from the data."
                )
        if draft.at_launch:
            self.history, self.announced, self.notices = History(), None, []

    def copy(self) -> Workspace:
        """The same work for another tab, sharing nothing that can change."""
        return replace(
            self,
            history=History([*self.history.past], [*self.history.future]),
            jobs={name: job for name, job in self.jobs.items() if job.future.done()},
            autosave=Autosave(),
            messages=[],
            notices=[],
            _views={kind: copy(view) for kind, view in self._views.items()},
            _cache=dict(self._cache),
        )


def _release_memory() -> None:
    """Return freed memory to the system, once the page no longer refers to the old reference."""

    def release() -> None:
        gc.collect()
        with suppress(OSError, AttributeError):  # Only glibc keeps freed memory for itself.
            ctypes.CDLL("libc.so.6").malloc_trim(0)

    timer = Timer(3, release)
    timer.daemon = True
    timer.start()
