"""What the report says of a run."""

from __future__ import annotations

import numpy as np

from panelsmith.errors import counted
from panelsmith.evidence.probes import WORKED
from panelsmith.evidence.run import Annotation
from panelsmith.parameters import public
from panelsmith.report.html_page import Section, render_sections
from panelsmith.report.run_figures import calls_map, probes_figure, shares_figure, some_of

MAPPED = 20_000
PROBE_COLUMNS = ["verdict", "reason", "where_expected", "elsewhere"]
SHARES = (
    "Each type's share of the named cells, by their best guess, beside its share of the reference."
)
PROBES = (
    "Each probe's mean count in the cells that should show it and in the others, with cells typed "
    "without that probe. A sound probe lies well above the line."
)


def run_sections(run: Annotation) -> list[Section]:
    """The cells, and the probes."""
    source, figures = run.query.source, []
    for name, rows in list(run.sections.items())[:1]:
        shown = some_of(rows, MAPPED)
        calls = run.table["group"].to_numpy()[shown]
        figure = calls_map(np.asarray(source.xy)[shown], calls, run.reference.lineages, 520)
        where = f"Section {name}, one of {len(run.sections)}. " * (len(run.sections) > 1)
        caption = f"{where}{len(shown):,} of {counted(len(rows), 'cell')}, by their call."
        figures.append((figure, caption))
    figures.append((shares_figure(run.shares), SHARES))
    tables = [run.shares.reset_index()]
    if len(run.confused):
        headings = ["type", "confused_with", "cells_too_close_to_call", "share_of_both"]
        tables.append(run.confused.set_axis(headings, axis="columns"))
    doubtful = run.probes[run.probes["verdict"] != WORKED].sort_values("verdict")
    listed = [doubtful[PROBE_COLUMNS].reset_index()] if len(doubtful) and run.fits else []
    probes = [(probes_figure(run.probes, run.learning.controls), PROBES)]
    text = [*run.warnings, *run.notes]
    return [
        Section(f"The run: {source.name}", run.headline, text, figures=figures, tables=tables),
        Section("The run's probes", run.probe_sentence, figures=probes, tables=listed),
    ]


@public()
def run_report(run: Annotation) -> str:
    """One self-contained HTML page on the run alone.

    Parameters
    ----------
    run
        From `annotate_file`.
    """
    return render_sections(f"Named by {run.reference.source.name}", run_sections(run))
