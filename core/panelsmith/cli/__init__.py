"""The `panelsmith` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from panelsmith.cli.output import outputs, protect
from panelsmith.errors import PanelsmithError

# Each command's module, which is imported only when it is used, and its purpose.
COMMANDS = {
    "select": ("select", "choose a panel"),
    "evaluate": ("check", "score a gene list, or a method, on held-out cells"),
    "stability": ("check", "select again on half-samples or perturbed counts"),
    "stress": ("check", "score a panel under low detection, spill-over and failed probes"),
    "sweep": ("check", "score a range of m and c"),
    "compare": ("check", "compare gene lists side by side"),
    "order": ("order", "write the files for a FISH vendor"),
    "sort": ("sort", "plan the gates of a FACS sort"),
    "colours": ("colours", "give FACS markers their fluorophores, or check a panel"),
    "weigh": ("cells", "weigh the evidence in a table of detection probabilities"),
    "inspect": ("cells", "weigh one cell's markers, or list the cells worth a look"),
    "annotate": ("cells", "give every cell of a second file a type and a verdict"),
    "report": ("order", "write the HTML report of a panel"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, or open the dashboard."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows redirects in its own code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in COMMANDS:
        name = words.pop(0)
        configure, run = import_module(f"panelsmith.cli.{COMMANDS[name][0]}").COMMANDS[name]
        files = {"annotate": "FILE RUN", "weigh": "[table]"}.get(name, "FILE")
        usage = f"%(prog)s {files} [options]"  # In full it would bury an error under forty lines.
        parser = argparse.ArgumentParser(f"panelsmith {name}", usage, COMMANDS[name][1])
    else:
        launch = import_module("panelsmith.app.launch")
        configure, run = launch.configure, launch.run
        listing = "\n".join(f"  {name:<11}{purpose}" for name, (_, purpose) in COMMANDS.items())
        parser = argparse.ArgumentParser(
            "panelsmith",
            description="Open the dashboard, or run one of the commands below.",
            epilog=f"commands (panelsmith COMMAND --help):\n{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    configure(parser)
    try:
        args = parser.parse_args(words)
        _check_outputs(args)
        run(args)
    except (PanelsmithError, OSError) as error:
        print(f"panelsmith: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    """Refuse a file that cannot be written, or that another option names, before any work."""
    written = outputs(args)
    for flag, out in written.items():
        if not out.parent.is_dir():
            raise PanelsmithError(
                f"{flag} is in {out.parent}, which is not a folder. Create it first."
            )
        if out.suffix.lower() in (".tsv", ".xls"):
            raise PanelsmithError(f"{flag} writes no {out.suffix} file. Use .csv or .xlsx.")
        if sum(out.resolve() == other.resolve() for other in written.values()) > 1:
            raise PanelsmithError(f"{flag} would overwrite {out}, which another option writes.")
    typed = [
        value for value in vars(args).values() if all(value is not out for out in written.values())
    ]
    protect(args, _paths_among(typed))


def _paths_among(values: list[object]) -> Iterator[str | Path]:
    """Text counts if it names a file, since a gene list is given either in place or as one."""
    for value in values:
        if isinstance(value, list):
            yield from _paths_among(value)
        elif isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
            yield value
