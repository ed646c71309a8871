"""Explain one cell's verdict gene by gene, and show what an edit would change.

A gene's part in the score of A against B is written as `weight * textbook + offset`. The textbook
term knows only whether the gene was detected. The weight carries the rest: how many counts it has,
and how far other genes repeat it. So an edited q moves the score as it would move the textbook sum.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence import qtable, wording
from panelsmith.evidence.calls import DECISIVE_LEAD, calibrated
from panelsmith.evidence.decision import Weighing
from panelsmith.evidence.markers import marker_columns
from panelsmith.evidence.qtable import REST, QTable, contributions, posterior, soften
from panelsmith.evidence.settings import Edits, InspectorSettings
from panelsmith.evidence.subject import Subject
from panelsmith.options import as_names

GENE_WEIGHTS = (0.25, 3.0)
"""The least and the most weight of a gene's textbook term. An offset makes up any difference."""


@dataclass(frozen=True, eq=False)
class Inspection(Weighing):
    """`estimated` is the `table` before any `edits`, and `call` the row that a run's table would
    have after them. `ranking` has a row for every type."""

    subject: Subject
    estimated: QTable
    edits: Edits
    is_edited: bool
    call: pd.Series
    ranking: pd.DataFrame

    @property
    def description(self) -> str:
        return wording.cell_description(self.subject)

    @property
    def calibration_sentence(self) -> str:
        return wording.cell_calibration(self.log_lr)

    @property
    def remarks(self) -> list[str]:
        return wording.cell_remarks(self.subject, self.table, self.call, is_edited=self.is_edited)

    @property
    def cell(self) -> str:
        return self.subject.cell

    @property
    def pair(self) -> np.ndarray:
        return np.array([self.subject.types.index(name) for name in self.table.names])

    @property
    def calibrated_log_lr(self) -> float:
        return float(calibrated(self.log_lr))

    @property
    def least_decisive_sum(self) -> float:
        return DECISIVE_LEAD

    @property
    def probability(self) -> float | None:
        """The chance of A if the cell is A or B. The prior takes the place of the types' shares."""
        a, b = self.subject.caller.scorer.log_shares[self.pair]
        odds = float(calibrated(self.log_lr - a + b))
        return None if self.prior is None else posterior(odds, self.prior)

    @property
    def sentences(self) -> list[str]:
        verdict, *rest = super().sentences
        return [verdict, *self.remarks, *rest]

    def frame(self) -> pd.DataFrame:
        """The q-table, with the cells behind each q, the measured values, and what was edited.

        A last row holds what no gene adds, so that the contributions add up to `log_lr`.
        """
        subject, table, edits = self.subject, self.table, self.edits
        changes = {"q_a": edits.q.get(table.a, {}), "q_b": edits.q.get(table.b, {})}
        marks = {**changes, "detected": edits.detected}
        frame = table.frame()
        if subject.reference_q is not None:
            frame[["q_a_reference", "q_b_reference"]] = subject.reference_q[self.pair].T
        frame = frame.assign(
            weight=table.weights,
            cells_a=subject.tally.cells[self.pair[0]],
            cells_b=subject.tally.cells[self.pair[1]],
            value=subject.values,
            threshold=subject.detections.thresholds,
            edited=[", ".join(key for key in marks if gene in marks[key]) for gene in table.genes],
        )
        rest = {"gene": [REST], "contribution": table.rest, "contradicts": False, "edited": ""}
        return pd.concat([frame, pd.DataFrame(rest)], ignore_index=True)


def inspect_subject(subject: Subject, settings: InspectorSettings) -> Inspection:
    """Weigh a cell under the user's settings. Names that no longer exist are passed over."""
    names = _candidates(subject, settings)
    pair = np.array([subject.types.index(name) for name in names])
    edits = settings.edits_for(subject.cell, names, subject.file)
    used = subject.measured & ~np.isin(subject.genes, settings.switched_off)
    estimated = _estimate(subject, pair, used)
    estimated = estimated.with_ranges(np.full((2, len(used)), settings.use_ranges), settings.spread)

    genes = pd.Series(subject.detected, subject.genes)
    outcomes = np.array([edits.detected.get(gene, seen) for gene, seen in genes.items()])
    counts = _counts_showing(subject, outcomes, pair)
    scores, table = subject.scores(counts, used, pair[0]), estimated
    if (counts != subject.counts).any():
        table = replace(table, detected=np.where(used, outcomes, np.nan))
        table = _weighted(table, subject, counts)
    typed = np.array([genes.index.map(edits.q.get(name, {})) for name in names], dtype=float)
    before = q = table.q
    if settings.second_file.q_from == "reference" and subject.reference_q is not None:
        q = subject.reference_q[pair]
    q = soften(np.where(np.isnan(typed), q, typed))
    table = replace(table, q=q).with_ranges(q != before, settings.spread)
    scores[pair] += (table.weights * contributions(q, before, table.detected)).sum(axis=1)

    is_edited = (q != before).any() or (used != subject.measured).any() or bool(edits.detected)
    call = subject.call(counts, used, scores) if is_edited else subject.measured_call
    ranking = pd.DataFrame({"type": list(subject.types), "log_lr": scores - scores.max()})
    ranking["probability"] = subject.caller.chances(scores[None])[0]
    return Inspection(
        table=table,
        verdict=wording.cell_verdict(subject, call, table),
        factor=None,
        prior=settings.prior,
        notes=wording.cell_notes(subject, table, edits),
        subject=subject,
        estimated=estimated,
        edits=edits,
        is_edited=bool(is_edited),
        call=call,
        ranking=ranking.sort_values("log_lr", ascending=False, kind="stable", ignore_index=True),
    )


def _candidates(subject: Subject, settings: InspectorSettings) -> tuple[str, str]:
    """The chosen types; else the cell's label, its best type, and that type's rival."""
    types, call = subject.types, subject.measured_call
    usual = subject.label, call["best_type"], call["doublet_with"], call["runner_up"]
    chosen_b = settings.b if settings.b != settings.a else None
    a = next(name for name in (settings.a, *usual) if name in types and name != chosen_b)
    return a, next(name for name in (chosen_b, *usual) if name in types and name != a)


def _estimate(subject: Subject, pair: np.ndarray, used: np.ndarray) -> QTable:
    hits, misses = subject.tally.hits[pair], subject.tally.misses[pair]
    q = subject.at_own_size(hits / (hits + misses), pair)
    reach = qtable.INTERVAL_ERRORS * np.sqrt(1 / hits + 1 / misses)
    low, high = (expit(np.clip(logit(q) + end * reach, -30, 30)) for end in (-1, 1))
    a, b = (subject.types[code] for code in pair)
    detected, ranged = np.where(used, subject.detected, np.nan), np.zeros(q.shape, dtype=bool)
    table = QTable(a, b, tuple(subject.genes), q, low, high, ranged, detected)
    return _weighted(table, subject, subject.counts)


def _weighted(table: QTable, subject: Subject, counts: np.ndarray) -> QTable:
    """The table whose genes add what they add to the caller's scores for these counts."""
    scorer, (a, b) = subject.caller.scorer, map(subject.types.index, table.names)
    terms, scores = scorer.terms(counts, a)[b], scorer.scores(counts[None])[0]
    textbook = contributions(table.q[0], table.q[1], table.detected)
    weights = np.divide(terms, textbook, np.ones_like(terms), where=textbook != 0)
    weights = weights.clip(*GENE_WEIGHTS)
    rest = float(scores[a] - scores[b] - terms.sum())
    return replace(table, weights=weights, offsets=terms - weights * textbook, rest=rest)


def _counts_showing(subject: Subject, outcomes: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """A gene that the user calls detected gets the level of the candidate that shows it more, and
    one called undetected that of the other."""
    low, high = np.sort(subject.caller.scorer.profiles[pair] * subject.sizes[pair, None], axis=0)
    typical = np.where(outcomes, np.maximum(high, np.ceil(low) + 1), np.floor(low))
    typical *= outcomes | (subject.detections.thresholds > 0)
    return np.where(outcomes == subject.detected, subject.counts, typical)


def inspect_named(
    subject: Subject,
    a: str | None = None,
    b: str | None = None,
    *,
    prior: float | None = None,
    q: Mapping[tuple[str, str], float | None] | None = None,
    detected: Mapping[str, bool] | None = None,
    off: Sequence[str] = (),
    spread: float | None = None,
    settings: InspectorSettings | None = None,
) -> Inspection:
    """Weigh a cell for `a` against `b`, on top of any `settings`. A wrong name is an error.

    `q` maps (type, gene) to an edited q, `detected` a gene to an edited outcome, and `off` lists
    genes to switch off. With `spread`, every q has that range in place of its interval.
    """
    reference, types = subject.reference, subject.types
    a, b = (None if name is None else types[reference.type_code(name)] for name in (a, b))
    if a is not None and a == b:
        raise PanelsmithError(f"Both candidates are {a}. Choose two different types.")

    def marker(entry: str) -> str:
        gene = reference.genes.names[marker_columns(reference, [entry])[0]]
        if gene not in subject.genes:
            raise PanelsmithError(f"{entry} is not among the markers: {name_some(subject.genes)}.")
        return gene

    settings = settings or InspectorSettings()
    if (settings.cell, settings.file) != (subject.cell, subject.file):
        settings = settings.looking_at(subject.cell, subject.file)
    if a or b:
        settings = replace(settings, a=a, b=b, prior=None)
    off = (*settings.switched_off, *map(marker, as_names(off)))
    settings = replace(settings, switched_off=off, prior=settings.prior if prior is None else prior)
    if spread is not None:
        settings = replace(settings, use_ranges=True, spread=spread)
    pair = _candidates(subject, settings)
    others = {str(name) for name, _ in q or {}} - {*pair}
    if len(others) == 1 and b is None and others <= {*types}:  # An edited q names the rival.
        pair, settings = (pair[0], others.pop()), replace(settings, prior=prior)
    edits = settings.edits_for(subject.cell, pair, subject.file)
    for (name, gene), value in (q or {}).items():
        if str(name) not in edits.pair:
            raise PanelsmithError(
                f"A q is given for {name}, but the candidates are {name_some(edits.pair)}. "
                "Make that type a candidate."
            )
        edits = edits.with_q(str(name), marker(gene), value)
    for gene, outcome in (detected or {}).items():
        edits = edits.with_outcome(marker(gene), bool(outcome))
    return inspect_subject(subject, settings.with_edits(edits))
