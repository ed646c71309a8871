"""Set up a private environment in .venv, then do one job. Needs only Python 3.11 or later.

python tasks.py run [FILE]     open the dashboard
python tasks.py test [OPTIONS] run every test
python tasks.py quick          run the quick ones
python tasks.py lint           run ruff and mypy

PANELSMITH_VENV names another folder for the environment.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / os.environ.get("PANELSMITH_VENV", ".venv")
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# These need a compiler where they have no wheel, as on a Python that is too new for them.
COMPILED = "h5py,highspy,igraph,llvmlite,numba,numcodecs,numpy,pandas,pyarrow,scikit-learn,scipy"


def module(*arguments: str, cwd: Path | None = ROOT) -> None:
    """Run a module in the environment, and stop if it fails."""
    if code := subprocess.call([PYTHON, "-m", *arguments], cwd=cwd):
        sys.exit(code)


def install(extra: str) -> None:
    """Install the project, unless this version of its requirements is there already."""
    requirements = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    done = ENVIRONMENT / f"installed-{extra}-{requirements}"
    if done.exists():
        return
    is_new = not ENVIRONMENT.exists()
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing into {ENVIRONMENT.name}; the first time takes a few minutes.", flush=True)
    options = ["--quiet", "--prefer-binary", "--only-binary", COMPILED, "--editable"]
    command = [str(PYTHON), "-m", "pip", "install", *options, f".[{extra}]" if extra else "."]
    pip = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, errors="replace")
    if pip.returncode:
        if is_new:  # The next attempt may be with another Python.
            shutil.rmtree(ENVIRONMENT)
        sys.exit(explain(pip.stderr))
    done.touch()


def explain(errors: str) -> str:
    """One sentence if pip reached its index and found no build for this Python; else its errors."""
    lacks_build = "No matching distribution" in errors or "ResolutionImpossible" in errors
    if not lacks_build or "Retrying" in errors or "Could not fetch" in errors:
        return errors
    return (
        f"Panelsmith's libraries are not built for Python {sys.version_info[0]}."
        f"{sys.version_info[1]} on this computer, so install Python 3.13 and run this with it."
    )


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
