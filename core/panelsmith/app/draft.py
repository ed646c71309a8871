"""A reference that is being loaded. The current one stays until this one has been read whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from panelsmith.app.server import data_folder, file_at_launch
from panelsmith.app.shared import open_path, read_once
from panelsmith.install import SAMPLES, sample_path
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress
from panelsmith.reference.join import join
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import Reference, ReferenceSettings
from panelsmith.study import Study

SHIPPED = {sample_path(name).name: sample_path(name) for name in (*SAMPLES, "simulated_run")}


@dataclass(eq=False)
class PickedFile:
    """`content` is the opened file, or the function that will open it. An upload has no `path`."""

    name: str
    content: Dataset | Callable[[], Dataset]
    path: Path | None = None

    @classmethod
    def at(cls, path: Path, *, anywhere: bool = False) -> PickedFile:
        """A file on disk. Unless it is the operator's own, it must lie in any data folder."""
        is_own = anywhere or path in (file_at_launch(), *SHIPPED.values())
        return cls(path.name, partial(open_path, path, None if is_own else data_folder()), path)

    @classmethod
    def of(cls, source: Dataset) -> PickedFile:
        return cls(source.name, source, source.path)

    @classmethod
    def joined(cls, files: list[PickedFile]) -> PickedFile:
        name = " + ".join(file.name for file in files)
        return cls(name, lambda: join([file.open() for file in files]))

    @property
    def source(self) -> Dataset | None:
        """The file if it is open already."""
        return self.content if isinstance(self.content, Dataset) else None

    def open(self) -> Dataset:
        if not isinstance(self.content, Dataset):
            self.content = self.content()
        return self.content


@dataclass(frozen=True)
class Project:
    """A saved study that is being opened, with as many of its `files` as are at hand."""

    study: Study
    files: tuple[PickedFile, ...] = ()
    run: PickedFile | None = None

    @property
    def missing(self) -> list[str]:
        """The names of the files that are still needed."""
        names = [file.name for file in self.study.files]
        for file in sorted(self.files, key=lambda file: file.name not in names)[: len(names)]:
            names.remove(file.name if file.name in names else names[0])
        return names

    @property
    def unlabelled(self) -> PickedFile | None:
        """A file that lacks its label column: formats 1 and 2 saved no labels of a second file."""
        settings = self.study.reference
        labels = {own.label for own in (settings, *settings.further)}
        if None in labels or any(file.columns for file in self.study.files):
            return None
        return next((f for f in self.files if f.source and labels.isdisjoint(f.source.obs)), None)

    def with_labels(self, name: str, content: bytes) -> Project:
        from panelsmith.io.label_file import join_labels

        bare = self.unlabelled
        assert bare
        # Matching by position is safe here, as the project's fingerprint covers the labels.
        labelled = PickedFile.of(join_labels(bare.open(), content, name, by_position=True))
        return replace(self, files=(*(labelled if f is bare else f for f in self.files),))


@dataclass(frozen=True)
class Draft:
    """A file to read, with its `settings` or those of a `project`.

    The reading of an `earlier` reference is reused where it can be. `unlabelled` is the file before
    `label_file` was joined. A file that was given `at_launch` adds no step to the history.
    """

    file: PickedFile
    settings: ReferenceSettings = field(default_factory=ReferenceSettings)
    unlabelled: Dataset | None = None
    label_file: tuple[str, bytes] | None = None
    project: Project | None = None
    earlier: Reference | None = None
    at_launch: bool = False

    @property
    def source(self) -> Dataset | None:
        """As much of the file as has been opened, if the user may still say how to read it."""
        return None if self.project else self.file.source or self.unlabelled

    def read(self, progress: Progress) -> Reference:
        progress(0, "Opening the file")
        source, study = self.file.open(), self.project and self.project.study

        def read(shared: Reference | None) -> Reference:
            if study:
                return study.read(source, progress, earlier=shared or self.earlier)
            return build_reference(source, self.settings, self.earlier or shared, progress=progress)

        return read_once(source, study.reference if study else self.settings, read, progress)
