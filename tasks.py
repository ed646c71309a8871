"""Set up a private environment in .venv, then do one job. Needs only Python 3.11 or later.

python tasks.py run [FILE]     open the dashboard
python tasks.py test [OPTIONS] run every test
python tasks.py quick          run the quick ones
python tasks.py lint           run ruff and mypy
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def module(*arguments: str, cwd: Path | None = ROOT) -> None:
    """Run a module in the environment, and stop if it fails."""
    if code := subprocess.call([PYTHON, "-m", *arguments], cwd=cwd):
        sys.exit(code)


def install(extra: str) -> None:
    """Install the project, unless this version of its requirements is there already."""
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    requirements = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    done = ENVIRONMENT / f"installed-{extra}-{requirements}"
    if not done.exists():
        print("Installing into .venv; the first time takes a few minutes.", flush=True)
        module("pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")
        done.touch()


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python would run.
        sys.exit("Panelsmith needs Python 3.11 or later.")
    if task == "run":
        install("")
        module("panelsmith", *arguments, cwd=None)
    elif task in ("test", "quick"):
        install("test")
        if task == "quick":
            arguments = ("-m", "not slow and not browser", *arguments)
        module("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments)
    elif task == "lint":
        install("lint")
        module("ruff", "check", ".")
        module("ruff", "format", "--check", ".")
        module("mypy")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
