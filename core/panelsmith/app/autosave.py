"""Write the owner's choices to their disk as they work, and offer them again after a restart."""

from __future__ import annotations

import hashlib
import json
import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import platformdirs

from panelsmith.errors import PanelsmithError
from panelsmith.files.write import save
from panelsmith.project_file import parse_project, project_json
from panelsmith.reference.reference import Reference
from panelsmith.reference.subset import whole_files
from panelsmith.selection.panel import Panel
from panelsmith.study import Study

FOLDER_VARIABLE = "PANELSMITH_WORK"
MAX_FILES = 20
ENDING = ".work.json"
FAILURE_SHOWS_WITHIN = 0.05  # Seconds. A slower one shows at the next step.

_writer = ThreadPoolExecutor(1)  # One thread keeps the order, and finishes before Python exits.


@dataclass(frozen=True)
class EarlierWork:
    """A `tab`'s work, in `files` that hold the same. A path is None if the file was uploaded."""

    files: list[Path]
    tab: str
    when: datetime
    study: Study
    paths: list[Path | None]
    run: Path | None

    @property
    def title(self) -> str:
        assert self.study.made_from
        return f"{self.study.made_from.name}, {self.study.design.m} genes, {self.when:%d %b %H:%M}"

    def forget(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)


@dataclass
class Autosave:
    """What one tab last wrote. A project that is opened adds to `projects`, and gets a new file."""

    projects: int = 0
    state: tuple[object, ...] | None = None
    failure: str = ""
    """Why the last write failed."""

    def write(
        self, tab: str, reference: Reference, study: Study, panel: Panel | None, run: Path | None
    ) -> None:
        """In the background. Another reference or label column starts another file."""
        state = reference.token, study, panel, run
        if state == self.state and not self.failure:
            return
        paths = [part.path and str(part.path.absolute()) for part in whole_files(reference.source)]
        subject = paths, reference.source.name, reference.reading.label, self.projects
        name = f"{tab}.{hashlib.sha256(ascii(subject).encode()).hexdigest()[:12]}{ENDING}"

        def write() -> None:
            if folder := work_folder():
                content = json.loads(project_json(study.recorded(reference, panel)))
                content |= {"sources": paths, "run": run and str(run.absolute())}
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                save(folder / name, json.dumps(content))
                (folder / name).chmod(0o600)
                for old in _files()[MAX_FILES:]:
                    old.unlink(missing_ok=True)

        def note_outcome(writing: Future[None]) -> None:
            self.failure = str(writing.exception() or "")

        self.state, writing = state, _writer.submit(write)
        writing.add_done_callback(note_outcome)
        wait([writing], timeout=FAILURE_SHOWS_WITHIN)


def work_folder() -> Path | None:
    """The folder that PANELSMITH_WORK names, else the user's own; None if it says "off"."""
    setting = os.environ.get(FOLDER_VARIABLE, "").strip()
    if setting.casefold() == "off":
        return None
    own = platformdirs.user_data_path("panelsmith", appauthor=False) / "work"
    return Path(setting).expanduser() if setting else own


def earlier_work() -> list[EarlierWork]:
    """The work on disk, latest first, without files that are damaged."""
    found: list[EarlierWork] = []
    for file in _writer.submit(_files).result():
        with suppress(OSError, PanelsmithError, TypeError):
            content, when = file.read_bytes(), datetime.fromtimestamp(file.stat().st_mtime)
            study, tab = parse_project(content, file.name), file.name.partition(".")[0]
            if same := next((later for later in found if later.study == study), None):
                same.files.append(file)
            else:
                kept = json.loads(content)
                run, *paths = (p and Path(p) for p in (kept.get("run"), *kept.get("sources", ())))
                found.append(EarlierWork([file], tab, when, study, paths, run))
    return found


def _files() -> list[Path]:
    with suppress(OSError):
        if folder := work_folder():
            return sorted(folder.glob(f"*{ENDING}"), key=lambda file: -file.stat().st_mtime_ns)
    return []
