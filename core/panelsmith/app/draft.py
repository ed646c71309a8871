"""A reference that is being loaded. The current one stays until this one has been read whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import Reference, ReferenceSettings
from panelsmith.study import Study


@dataclass(eq=False)
class PickedFile:
    """`content` is the opened file, or the function that will open it."""

    name: str
    content: Dataset | Callable[[], Dataset]

    @property
    def source(self) -> Dataset | None:
        """The file if it is open already."""
        return self.content if isinstance(self.content, Dataset) else None

    def open(self) -> Dataset:
        if not isinstance(self.content, Dataset):
            self.content = self.content()
        return self.content


@dataclass(frozen=True)
class Draft:
    """A `project` brings settings, and what was read for an `earlier` reference may serve again.

    `unlabelled` is the file before `label_file` was joined.
    """

    file: PickedFile
    settings: ReferenceSettings = field(default_factory=ReferenceSettings)
    unlabelled: Dataset | None = None
    label_file: tuple[str, bytes] | None = None
    project: Study | None = None
    earlier: Reference | None = None

    @property
    def source(self) -> Dataset | None:
        """As much of the file as has been opened, if the user may still say how to read it."""
        return None if self.project else self.file.source or self.unlabelled

    def read(self, progress: Progress) -> Reference:
        progress(0, "Opening the file")
        source = self.file.open()
        if self.project:
            return self.project.read(source, progress)
        return build_reference(source, self.settings, self.earlier, progress=progress)
