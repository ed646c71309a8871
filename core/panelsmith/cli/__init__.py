"""The `panelsmith` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from panelsmith.errors import PanelsmithError

# Each is a module of panelsmith.commands, imported only when it is used.
COMMANDS = {
    "select": "choose a panel",
    "evaluate": "score a gene list, or a method, on held-out cells",
    "stability": "select again on half-samples or perturbed counts",
    "stress": "score a panel under low detection, spill-over and failed probes",
    "sweep": "score a range of m and c",
    "compare": "compare gene lists side by side",
    "order": "write the files for a FISH vendor",
    "sort": "plan the gates of a FACS sort",
    "weigh": "weigh the evidence in a table of detection probabilities",
    "inspect": "weigh one cell's markers, or list the cells worth a look",
    "annotate": "give every cell of a second file a type and a verdict",
    "report": "write the HTML report of a panel",
}
OUTPUTS = ("out", "page")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, or open the dashboard."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in COMMANDS:
        name = words.pop(0)
        command = import_module(f"panelsmith.cli.{name}")
        parser = argparse.ArgumentParser(f"panelsmith {name}", description=COMMANDS[name])
    else:
        command = import_module("panelsmith.app.launch")
        listing = "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())
        parser = argparse.ArgumentParser(
            "panelsmith",
            description="Open the dashboard, or run one of the commands below.",
            epilog=f"commands (panelsmith COMMAND --help):\n{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    command.configure(parser)
    try:
        args = parser.parse_args(words)
        _check_outputs(args)
        command.run(args)
    except (PanelsmithError, OSError) as error:
        print(f"panelsmith: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    """Refuse a file that cannot be written, or that another option names, before any work."""
    for option in OUTPUTS:
        if (out := getattr(args, option, None)) is None:
            continue
        if not out.parent.is_dir():
            raise PanelsmithError(
                f"--{option} is in {out.parent}, which is not a folder. Create it first."
            )
        others = [value for name, value in vars(args).items() if name != option]
        if os.path.realpath(out) in _paths_among(others):
            raise PanelsmithError(
                f"--{option} would overwrite {out}, which is also in use. Choose another name."
            )


def _paths_among(values: list[object]) -> Iterator[str]:
    """Text counts if it names a file, since a gene list is given either in place or as one."""
    for value in values:
        if isinstance(value, list):
            yield from _paths_among(value)
        elif isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
            yield os.path.realpath(value)
