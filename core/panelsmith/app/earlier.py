"""The owner's choices, kept on their disk so that they outlive a closed tab and a restart."""

from __future__ import annotations

import hashlib
import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import platformdirs

from panelsmith.app.workspace import Workspace
from panelsmith.errors import PanelsmithError
from panelsmith.files.write import save
from panelsmith.project_file import parse_project, project_json
from panelsmith.study import Study

SWITCH = "PANELSMITH_WORK"
MOST_KEPT = 20
ENDING = ".work.json"
_writer = ThreadPoolExecutor(1)  # One thread keeps the order, and finishes before Python exits.


@dataclass(frozen=True)
class EarlierWork:
    """A project `file` of one `tab`. `source` is the path of its reference; None for an upload."""

    file: Path
    tab: str
    when: datetime
    study: Study
    source: str | None

    @property
    def title(self) -> str:
        assert self.study.made_from
        return f"{self.study.made_from.name}, {self.study.design.m} genes, {self.when:%d %b %H:%M}"


def work_folder() -> Path | None:
    """The folder that PANELSMITH_WORK names, else the user's own; None if it says "off"."""
    setting = os.environ.get(SWITCH, "").strip()
    if setting.casefold() == "off":
        return None
    own = platformdirs.user_data_path("panelsmith", appauthor=False) / "work"
    return Path(setting).expanduser() if setting else own


def keep_work(work: Workspace) -> Future[None]:
    """Write in the background. Another reference, label column or project starts another file."""
    tab, reference, study, panel = work.token, work.reference, work.study, work.panel
    path, reading = (
        reference.source.path,
        (reference.source.name, reference.reading.label, work.swaps),
    )

    def write() -> None:
        if folder := work_folder():
            content = json.loads(project_json(study.recorded(reference, panel)))
            content["source"] = str(path.absolute()) if path else None
            name = hashlib.sha256(ascii((content["source"], reading)).encode()).hexdigest()[:12]
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            save(file := folder / f"{tab}.{name}{ENDING}", json.dumps(content))
            file.chmod(0o600)
            for old in _files()[MOST_KEPT:]:
                old.unlink(missing_ok=True)

    return _writer.submit(write)


def earlier_work() -> list[EarlierWork]:
    """The latest first. A file that cannot be read, or repeats a later one, is passed over."""
    found: list[EarlierWork] = []
    for file in _writer.submit(_files).result():
        with suppress(OSError, PanelsmithError):
            content, when = file.read_bytes(), datetime.fromtimestamp(file.stat().st_mtime)
            study, tab = parse_project(content, file.name), file.name.partition(".")[0]
            if all(study != later.study for later in found):
                found.append(EarlierWork(file, tab, when, study, json.loads(content).get("source")))
    return found


def _files() -> list[Path]:
    with suppress(OSError):
        if folder := work_folder():
            return sorted(folder.glob(f"*{ENDING}"), key=lambda file: -file.stat().st_mtime_ns)
    return []
