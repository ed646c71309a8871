"""Name every cell of a run, and judge its probes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evidence import wording
from panelsmith.evidence.calls import LEAST_SIMILARITY, Caller, fit_caller
from panelsmith.evidence.detection import (
    RUN_GAIN,
    Detections,
    choose_thresholds,
    reference_detections,
)
from panelsmith.evidence.inspection import Inspection, inspect_named
from panelsmith.evidence.markers import labelled_cells, marker_columns, strongest
from panelsmith.evidence.neighbours import nearest_cells, neighbour_graph
from panelsmith.evidence.probes import FAULTY, ProbeCounts, judge_probes, judge_unknown
from panelsmith.evidence.query import COUNTS, Query, match_run
from panelsmith.evidence.run_calls import OUTCOMES, RunCalls, outcomes_of
from panelsmith.evidence.settings import MOST_MARKERS, InspectorSettings
from panelsmith.evidence.subject import Subject, find_row
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.reference import Reference

PROBE_ROUNDS = 2


class Annotation(RunCalls):
    """A run's calls, with their sentences and the way to the inspector."""

    headline = property(wording.run_headline)
    probe_sentence = property(wording.probe_summary)
    notes = property(wording.run_notes)
    warnings = property(wording.run_warnings)

    @cached_property
    def _reference_q(self) -> np.ndarray:
        columns = self.matched.in_reference[self.used]
        return reference_detections(self.reference, columns, self.settings).q()

    @cached_property
    def detections(self) -> Detections:
        """The run's cells by their best type. A rare type leans on what the caller expects."""
        query, scorer = self.query, self.caller.scorer
        alike = self.caller.similarity > LEAST_SIMILARITY
        rows, codes = self.rows[alike], self.caller.best[alike]
        values = query.values(self.matched.shared[self.used], rows)
        counts = values if query.kind in COUNTS else None
        columns = self.matched.in_reference[self.used]
        limits = choose_thresholds(self.reference, columns, self.settings, counts, codes, RUN_GAIN)
        q = scorer.measurement.detection(scorer.profiles, query.counts(limits))
        return Detections(query.source, rows, codes, len(q), limits, values > limits, q)

    def subject(self, cell: str) -> Subject:
        """A cell for the inspector."""
        source, columns = self.query.source, self.matched.shared[self.used]
        row, neighbours, their_counts = find_row(source, cell), None, None
        for section in self.sections.values():
            if row in section and len(section) > 1:
                near = nearest_cells(source, section, row).sort_index()
                calls = self.table.iloc[near.index]
                neighbours = calls[["group", "best_type"]].assign(**near.to_dict("list"))
                their_counts = self.query.counts(self.query.values(columns, near.index.to_numpy()))
        values = self.query.values(columns, np.array([row]))[0]
        return Subject(
            reference=self.reference,
            genes=self.genes,
            caller=self.caller,
            detections=self.detections,
            cell=self.cell_id(row),
            row=row,
            values=values,
            counts=self.query.counts(values),
            measured=np.ones(len(values), dtype=bool),
            file=source.name,
            reference_q=self._reference_q,
            neighbours=neighbours,
            neighbour_counts=their_counts,
        )

    def inspect(
        self, cell: str, a: str | None = None, b: str | None = None, **options: Any
    ) -> Inspection:
        """Explain a verdict, with the `options` of `DetectionModel.inspect` and `q_from`."""
        run = replace(self.settings.second_file, q_from=options.pop("q_from", "run"))
        options.setdefault("settings", InspectorSettings(second_file=run))
        return inspect_named(self.subject(cell), a, b, **options)


def call_run(
    reference: Reference,
    query: Query,
    settings: InspectorSettings,
    markers: np.ndarray | None = None,
    progress: Progress = silent,
) -> Annotation:
    """Name the cells of a run by its own genes, or by the reference's at the columns `markers`.

    Faulty probes are found first, and left out unless the user trusts them.
    """
    progress(0, "Matching genes")
    matched, choices = match_run(reference, query, markers), settings.second_file
    names, ours, controls = matched.names, matched.in_reference, query.control_level()
    distrusted, trusted = (
        names.isin(_probe_names(reference, names, genes))
        for genes in (choices.left_out, choices.trusted)
    )
    rows = query.draw(matched.shared[strongest(reference, ours)], part(progress, 0, 0.1))
    counts = query.all_counts(matched.probes, rows)
    blocks = np.array_split(ours, 1 + len(ours) // MOST_MARKERS)
    profiles = np.hstack(
        [labelled_cells(reference, block, True, matched.joint).profiles for block in blocks]
    )
    graph = neighbour_graph(query.source, rows)
    learning = ProbeCounts(counts[:, : len(ours)], profiles, graph, controls)
    unknown = judge_unknown(counts[:, len(ours) :])

    def fit(left_out: np.ndarray, start: float) -> tuple[np.ndarray, Caller]:
        if not len(kept := np.flatnonzero(~left_out[: len(ours)])):
            raise PanelsmithError("Every marker is left out. Take some off that list.")
        used = kept[strongest(reference, ours[kept])]
        known = labelled_cells(reference, ours[used], settings.use_depth, matched.joint)
        cells, steps = counts[:, used].astype(float), part(progress, start, start + 0.1)
        return used, fit_caller(known, cells, choices.fit_efficiency, controls or 0, steps)

    left_out = distrusted
    used, caller = fit(left_out, 0.1)
    for start in np.linspace(0.2, 0.4, PROBE_ROUNDS):
        progress(start, "Judging the probes")
        probes = pd.concat([judge_probes(learning, caller, used), unknown], ignore_index=True)
        before, left_out = left_out, distrusted | (probes["verdict"].isin(FAULTY) & ~trusted).values
        if (left_out == before)[: len(ours)].all() or left_out[: len(ours)].all():
            break
        used, caller = fit(left_out, start + 0.1)
    if caller.has_learned:
        probes.loc[used, "background"] = caller.scorer.measurement.background

    chunks = query.chunks(matched.shared[used], part(progress, 0.6, 1), "Naming cells")
    table = pd.concat([caller.call(query.counts(chunk), reference.lineages) for chunk in chunks])
    outcomes = outcomes_of(table)
    table.insert(0, "group", np.where(outcomes < 2, table["lineage"], np.array(OUTCOMES)[outcomes]))
    run = Annotation(
        table=table.set_axis(query.source.obs.index.rename("cell")),
        probes=probes.assign(trusted=~left_out).set_axis(names.rename("gene")),
        reference=reference,
        query=query,
        settings=settings,
        matched=matched,
        used=used,
        caller=caller,
        rows=rows,
        learning=learning,
    )
    run.table.attrs = {name: list(getattr(run, name)) for name in ("missing", "notes", "warnings")}
    return run


def _probe_names(reference: Reference, probes: pd.Index, genes: Sequence[str]) -> list[str]:
    """Genes by any of their names, or by the run's own where the reference lacks them."""
    others = [gene for gene in genes if gene not in probes]
    return [*genes, *reference.genes.names[marker_columns(reference, others) if others else []]]
