"""The sentences about a run, and about one of its cells or of the reference's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.evidence import calls, probes
from panelsmith.evidence.decision import NEITHER, UNDECIDED, Decision, despite, percent, times
from panelsmith.evidence.qtable import CERTAINTY_NOTE, CONTRADICTION, QTable, contributions
from panelsmith.evidence.run_calls import RunCalls
from panelsmith.evidence.settings import Edits
from panelsmith.evidence.subject import Subject

NOTABLE_SHARE, HARDLY_ANY = 0.15, 0.05
SPILL_REACH, SOURCE_RATIO = 25, 2.0
"""A neighbour that spills lies within this many µm, and its type has this many times the level."""
GENES_EXPLAINED = 3


def run_headline(run: RunCalls) -> str:
    """How many cells are named."""
    (firm, lineage, doublets, strangers, unnamed), cells = run.counts.sum(), len(run.table)
    if not len(run.rows):
        return "No cell has any counts of the markers, so none is named."
    if not run.fits and firm + lineage < HARDLY_ANY * cells:
        sizes = {"cells": len(run.rows), "shared genes": len(run.used)}
        scarce = " and ".join(what for what, size in sizes.items() if size < probes.CELLS_TO_JUDGE)
        few = f", or the {scarce} are too few to show that it does" if scarce else ""
        return (
            f"The reference does not fit this run{few}: {firm + lineage:,} of "
            f"{counted(cells, 'cell')} clearly resemble a type or lineage in it."
        )
    others = (
        (lineage, "gets a firm lineage", "get a firm lineage"),
        (doublets, "looks like a doublet", "look like doublets"),
        (strangers, "fits no type", "fit no type"),
        (unnamed, "stays unnamed", "stay unnamed"),
    )
    told = name_some(f"{n:,} {one if n == 1 else many}" for n, one, many in others if n)
    rest = f" Of the {cells - firm:,} undecided, {told}." if told else ""
    return f"{firm:,} of {counted(cells, 'cell')} ({firm / cells:.0%}) get a firm type.{rest}"


def probe_summary(run: RunCalls) -> str:
    """How many probes got each verdict, and which are faulty."""
    verdicts, told = run.probes["verdict"], []
    for verdict in (probes.WORKED, probes.WEAK, *probes.FAULTY, probes.CANNOT_TELL):
        if len(genes := verdicts.index[verdicts == verdict]):
            words = "could not be judged" if verdict == probes.CANNOT_TELL else verdict
            named = f" ({name_some(genes, 5)})" if verdict in probes.FAULTY else ""
            told.append(f"{len(genes):,} {words}{named}")
    return f"Of {counted(len(verdicts), 'probe')}: {', '.join(told)}."


def run_notes(run: RunCalls) -> tuple[str, ...]:
    """What was used, left out and learned."""
    notes = [f"{len(run.used):,} of the run's {counted(len(run.query.genes), 'gene')} used."]
    if run.probes["trusted"].iloc[: len(run.matched.in_reference)].sum() > len(run.used):
        notes.append("They are each type's best markers; more would not help to name cells.")
    overruled = run.probes.index[run.probes["trusted"] & run.probes["verdict"].isin(probes.FAULTY)]
    names = run.reference.genes.names
    sums = [f"{' + '.join(names[genes])} (as {names[k]})" for k, genes in run.matched.joint.items()]
    lists = {
        "Not in the reference": run.matched.unknown,
        "Measured by one probe, so added up in the reference": sums,
        "Left out of the calls": run.left_out,
        "Trusted by you, despite the verdict": overruled,
    }
    notes += [f"{title}: {name_some(genes)}." for title, genes in lists.items() if len(genes)]
    notes += run.query.source.notes
    if run.caller.has_learned:
        cells = counted(len(run.rows), "cell")
        notes.append(f"Each probe's efficiency and background were learned from {cells}.")
    else:
        notes.append("The reference's rates are used as they are, without learning from the run.")
    if (controls := run.learning.controls) is not None and len(run.rows):
        usual = run.probes["mean_count"].median()
        notes.append(
            f"Mean negative control counts per cell: {controls:.2g} (median probe: {usual:.2g})."
        )
    return tuple(notes)


def run_warnings(run: RunCalls) -> tuple[str, ...]:
    """What the user should know before trusting the calls."""
    warnings, misfits = [], run.counts[["doublet", "no type"]].to_numpy().sum() / len(run.table)
    if len(run.rows) and not run.fits:
        warnings.append(
            "Few cells resemble the reference's types, so calls are stricter. Use a reference of "
            "the same species, tissue and disease. If the run holds one sorted type, add other "
            "cells from the same platform to it."
        )
    elif misfits > NOTABLE_SHARE:
        warnings.append(
            f"{misfits:.0%} of the cells fit no single type. The tissue may hold types that the "
            "reference lacks, or cells that were merged when they were outlined."
        )
    if (run.table["reason"] == calls.ONLY_RELATIVES).mean() > NOTABLE_SHARE:
        warnings.append(
            "Nearly all cells are of closely related types, so a dim or bright probe cannot be "
            "told from a real difference between them. Their types are only tentative."
        )
    if run.missing:
        warnings.append(f"Not measured in this file, so left out: {name_some(run.missing, 20)}.")
    return tuple(warnings)


def next_headline(table: pd.DataFrame, reordered: Sequence[str], ignored: int, lacking: int) -> str:
    """What version 2 keeps, drops and adds."""
    genes, changes = table["gene"], table["change"]
    kept, out, new = (genes[changes == change] for change in ("kept", "dropped", "new"))
    drops = f", drops {name_some(out, 5)}" if len(out) else ""
    adds = f" and adds {name_some(new, 5)}" if len(new) else ""
    same = "" if drops or adds else ", and changes none"
    told = [f"Version 2 keeps {counted(len(kept), 'gene')}{same}{drops}{adds}."]
    if reordered:
        told.append(f"Required, so kept, but in need of a new probe: {name_some(reordered)}.")
    if ignored:
        told.append(f"It omits the run's {counted(ignored, 'gene')} outside the chosen markers.")
    if lacking:
        told.append(
            f"The reference has no further gene to offer for {counted(lacking, 'place')}: "
            "load one with all genes, or allow more."
        )
    return " ".join(told)


def cell_verdict(subject: Subject, call: pd.Series, table: QTable) -> Decision:
    """A row of a run's table in words. The q-table names the genes that speak against it."""
    best, rival, odds = call["best_type"], call["runner_up"], times(call["calibrated_log_lr"])
    lineage = ""
    if call["reason"] and call["lineage"] != UNDECIDED:
        lineage = f" Its lineage is firm: {call['lineage']}."
    grounds = {
        calls.NO_COUNTS: "Undecided: this cell has no counts of the markers in use.",
        calls.DOUBLET: f"It looks like two cells in one, {best} and {call['doublet_with']}.",
        calls.NO_TYPE: f"It fits no type of the reference, not even the nearest, {best}.",
        calls.TOO_CLOSE: f"Undecided: the markers lean only {odds} to 1 to {best} over {rival}.",
    }
    if call["reason"] in grounds:
        return Decision(call["verdict"], grounds[call["reason"]] + lineage)
    cells = counted(int(subject.caller.reference_cells[subject.types.index(best)]), "cell")
    doubts = {
        calls.FEW_MARKERS: f"It shows too few of the markers of {best} to be sure.",
        calls.SMALL_TYPE: f"The reference has only {cells} of {best}.",
        calls.ONLY_RELATIVES: "The run holds only similar types, so its probes cannot be checked.",
        calls.OTHER_TYPES: f"Among all types, its chance is only {percent(call['probability'])}.",
    }
    against = despite(table) if table.names[table.favoured] == best else ""
    reason = f"the markers favour that {odds} to 1 over {rival}{against}.{lineage}"
    return Decision(best, reason, True, (doubts[call["reason"]],) if call["reason"] else ())


def cell_description(subject: Subject) -> str:
    """Which cell this is."""
    if subject.file:
        return f"Cell {subject.cell} of {subject.file}"
    label = "has no label" if subject.label is None else f"is labelled {subject.label}"
    return f"Cell {subject.cell} {label}"


def cell_calibration(log_lr: float) -> str:
    """What the sum is worth."""
    return (
        f"The evidence adds up to {log_lr:+.2f}. Calibrated on other studies, that means "
        f"odds of {times(abs(float(calls.calibrated(log_lr))))} to 1."
    )


def cell_remarks(subject: Subject, table: QTable, call: pd.Series, *, is_edited: bool) -> list[str]:
    """What edits change, whether the candidates hold the answer, and what neighbours explain."""
    remarks = []
    if is_edited:
        measured = subject.measured_call
        was, now = (
            row["reason"] if row["verdict"] == NEITHER else cell_verdict(subject, row, table).short
            for row in (measured, call)
        )
        effect = f"change the verdict from '{was}' to '{now}'"
        effect = f"leave the verdict at '{now}'" if was == now else effect
        a, b = (subject.measured_scores[subject.types.index(name)] for name in table.names)
        kept = " The run's map and tables keep the verdict as measured." if subject.file else ""
        remarks.append(
            f"Your edits {effect}, and move the evidence from {a - b:+.2f} to "
            f"{table.log_lr:+.2f}.{kept}"
        )
    if call["best_type"] not in table.names:
        remarks.append(f"Its best type, {call['best_type']}, is not one of these two.")
    return remarks + _spill(subject, table)


def _spill(subject: Subject, table: QTable) -> list[str]:
    """For each contradicting marker with counts: the neighbour that it may come from, or none."""
    near, their_counts = subject.neighbours, subject.neighbour_counts
    if near is None or their_counts is None:
        return []
    profiles, own = subject.caller.scorer.profiles, subject.types.index(table.names[table.favoured])
    theirs = pd.Index(subject.types).get_indexer(near["best_type"])
    stray = table.contradicts & (subject.counts > 0) & (table.detected == subject.detected)
    stray &= table.q[table.favoured] < table.q[1 - table.favoured]
    genes = np.argsort(-np.abs(table.contributions), kind="stable")
    remarks, unexplained = [], []
    for gene in genes[stray[genes]][:GENES_EXPLAINED]:
        counts = their_counts[:, gene] * (near["distance"].to_numpy() <= SPILL_REACH)
        counts *= profiles[theirs, gene] > SOURCE_RATIO * profiles[own, gene]
        if counts[source := counts.argmax()] <= subject.counts[gene]:
            unexplained.append(table.genes[gene])
            continue
        remarks.append(
            f"{table.genes[gene]} may have spilled over: the neighbour {near.index[source]} (most "
            f"like {near['best_type'].iat[source]}), {near['distance'].iat[source]:.0f} µm away, "
            f"has {counts[source]:.3g} counts of it, and this cell {subject.counts[gene]:.3g}."
        )
    if unexplained:
        remarks.append(
            f"No neighbour within {SPILL_REACH} µm explains {name_some(unexplained)}. The nearest "
            f"cell is {near['distance'].min():.0f} µm away."
        )
    return remarks


def cell_notes(subject: Subject, table: QTable, edits: Edits) -> tuple[str, ...]:
    """On the cell's size, on counts that yes or no misstates, and on q-values of 0 or 1."""
    notes, size = [], subject.sizes[subject.types.index(table.a)]
    if size != 1:
        notes.append(
            f"This cell has about {size:.2g} times the counts of a usual {table.a} cell, so a "
            f"missed gene counts {'less' if size < 1 else 'more'}. Each q allows for that."
        )
    genes = np.argsort(-abs(table.contributions), kind="stable")
    faint = genes[((subject.values > 0) & (table.detected == 0) & ~subject.detected)[genes]]
    if named := name_some((f"{table.genes[k]} ({subject.values[k]:.3g})" for k in faint), 4):
        notes.append(f"Not above their thresholds, so shown as not detected: {named}.")
    textbook = contributions(table.q[0], table.q[1], table.detected)
    opposed = (np.sign(textbook) * table.contributions <= -CONTRADICTION)[genes]
    if named := name_some((table.genes[k] for k in genes[opposed]), 4):
        notes.append(f"For {named}, the count says the opposite of Detected. Bars follow counts.")
    certain = [gene for typed in edits.q.values() for gene, q in typed.items() if q in (0, 1)]
    if certain := [gene for gene in table.genes if gene in certain]:
        notes.append(f"{CERTAINTY_NOTE}: {name_some(certain)}.")
    return tuple(notes)
