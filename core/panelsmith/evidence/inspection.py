"""Weigh one cell's markers for two candidate types."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evidence.decision import (
    FEW_CELLS,
    NEITHER,
    SURE_ENOUGH,
    UNDECIDED,
    Decision,
    Weighing,
    between,
    percent,
)
from panelsmith.evidence.detection import BACKGROUND, Observed
from panelsmith.evidence.fit import Fit, marker_columns
from panelsmith.evidence.qtable import CERTAINTY_NOTE, INTERVAL_ERRORS, QTable, soften
from panelsmith.evidence.rates import Rates, doublet_gain, likeliest_partner, log_likelihood, misfit
from panelsmith.evidence.settings import Edits, InspectorSettings
from panelsmith.io.dataset import Dataset
from panelsmith.options import as_names

LEAST_CORRELATION, STANDARD_ERRORS = 0.25, 4.0
MOST_CELLS = 2_000


@dataclass(frozen=True, eq=False)
class Subject:
    """`position` is the cell's place among the model's own cells; `file` names its run."""

    model: Fit
    cell: str
    observed: Observed
    rates: Rates
    label: str | None = None
    position: int | None = None
    file: str | None = None
    unmeasured: tuple[str, ...] = ()
    """Markers that the cell's own file, among several of the reference, does not hold."""
    reference_q: np.ndarray | None = None
    """For a cell of a run: the reference's q, by type and gene."""

    @property
    def first_choices(self) -> tuple[str | None, ...]:
        """The candidates, unless the user names others."""
        return (self.label,)

    def qualified(self, verdict: Decision) -> Decision:
        """The verdict, given what else is known of the cell."""
        return verdict

    def remarks(self, table: QTable) -> list[str]:
        """What its surroundings explain."""
        return []

    @property
    def depth(self) -> float:
        return float(self.observed.depth[0])

    def other_cells(self) -> np.ndarray:
        """A mask of the model's cells without this one."""
        return np.arange(len(self.model.observed)) != self.position


def reference_subject(model: Fit, cell: str) -> Subject:
    """Any cell of the reference's file: sampled or not, labelled or not."""
    reference = model.reference
    row = find_row(reference.source, cell)
    name, label = cell_name(reference.source, row), reference.labels[row]
    label, position = None if pd.isna(label) else str(label), model.position_of(row)
    donors = reference.donors
    has = donors.measured[donors.file[donors.codes[row]], model.detector.columns]
    lacks = tuple(gene for gene, held in zip(model.genes, has, strict=True) if not held)
    if position is None:
        raw = reference.reading.stored.matrix.rows(np.array([row]))
        return Subject(
            model, name, model.detector.observe(raw), model.rates, label, unmeasured=lacks
        )
    observed = model.observed.take(np.array([position]))
    rates = model.rates_without(position)
    return Subject(model, name, observed, rates, label, position, unmeasured=lacks)


def cell_name(source: Dataset, row: int) -> str:
    """A cell's id, or "row 12" if another cell has the same."""
    ids = source.obs.index
    alone = ids.is_unique or (ids == ids[row]).sum() == 1  # pandas remembers the first.
    return str(ids[row]) if alone else f"row {row + 1}"


def find_row(source: Dataset, cell: str) -> int:
    """The row of a cell id. Letter case, and a suffix such as -1, may be left off."""
    ids, wanted = source.obs.index.astype(str), str(cell)
    rows = np.flatnonzero(ids == wanted)
    numbered = re.fullmatch(r"row ([1-9]\d*)", wanted.strip())
    if not len(rows) and numbered and int(numbered[1]) <= len(ids):
        return int(numbered[1]) - 1
    if not len(rows):
        wanted = wanted.strip().strip("\"'")
        near = np.flatnonzero(ids.str.contains(wanted, case=False, regex=False)) if wanted else rows
        whole = ids[near].str.casefold()
        rows = near[whole == wanted.casefold()]
        if not len(rows):
            rows = near[whole.str.replace(r"-\d+$", "", regex=True) == wanted.casefold()]
        if not len(rows):
            hint = f"Did you mean {name_some(ids[near], 3)}?" if len(near) else ""
            raise PanelsmithError(
                f"{source.name} has no cell '{wanted}'. {hint or f'Its ids look like {ids[0]}.'}"
            )
    if len(rows) > 1:
        raise PanelsmithError(
            f"{len(rows):,} cells of {source.name} go by '{wanted}' ({name_some(ids[rows], 3)}). "
            f"Give the whole id, or its place in the file, such as 'row {rows[0] + 1}'."
        )
    return int(rows[0])


@dataclass(frozen=True, eq=False)
class Inspection(Weighing):
    """`estimated` is the `table` before any `edits`. `ranking` has a row for every type."""

    subject: Subject
    estimated: QTable
    edits: Edits
    ranking: pd.DataFrame
    correlated: tuple[tuple[str, ...], ...]

    @property
    def cell(self) -> str:
        return self.subject.cell

    @property
    def description(self) -> str:
        """Which cell this is."""
        subject = self.subject
        if subject.file:
            return f"Cell {self.cell} of {subject.file}"
        label = "has no label" if subject.label is None else f"is labelled {subject.label}"
        return f"Cell {self.cell} {label}"

    @property
    def sentences(self) -> list[str]:
        verdict, *rest = super().sentences
        return [verdict, *self.subject.remarks(self.table), *rest]

    def frame(self) -> pd.DataFrame:
        """The q-table, with the cells behind each q, the measured values, and what was edited."""
        subject, table, edits = self.subject, self.table, self.edits
        cells = [int(subject.rates.cells[subject.model.types.index(n)]) for n in table.names]
        changes = {"q_a": edits.q.get(table.a, {}), "q_b": edits.q.get(table.b, {})}
        marks = {**changes, "detected": edits.detected}
        frame = table.frame()
        if subject.reference_q is not None:
            pair = [subject.model.types.index(name) for name in table.names]
            frame[["q_a_reference", "q_b_reference"]] = subject.reference_q[pair].T
        return frame.assign(
            cells_a=cells[0],
            cells_b=cells[1],
            value=subject.observed.values[0],
            threshold=subject.observed.thresholds,
            edited=[", ".join(key for key in marks if gene in marks[key]) for gene in table.genes],
        )


def inspect_subject(subject: Subject, settings: InspectorSettings) -> Inspection:
    """Weigh a cell under the user's settings. Names that no longer exist are passed over."""
    model, genes = subject.model, subject.model.genes
    logits = subject.rates.logits(subject.depth)
    used = ~np.isin(genes, (*settings.switched_off, *subject.unmeasured))
    measured = np.where(used, subject.observed.detected[0], np.nan)
    scores = log_likelihood(measured[used], logits[:, used])
    pair = _candidates(subject, scores, settings)
    a, b = (model.types[code] for code in pair)

    reach = INTERVAL_ERRORS * subject.rates.errors(subject.depth, pair)
    q, low, high = (expit(np.clip(logits[pair] + end * reach, -30, 30)) for end in (0, -1, 1))
    estimated = QTable(a, b, tuple(genes), q, low, high, np.zeros(q.shape, dtype=bool), measured)
    estimated = estimated.with_ranges(np.full(q.shape, settings.use_ranges), settings.spread)
    edits = settings.edits_for(subject.cell, (a, b), subject.file)
    table = _edited(estimated, edits, settings.spread)

    logits[pair] = logit(table.q)
    detected, logits = table.detected[used] == 1, logits[:, used]
    scores = log_likelihood(detected, logits)
    ranking = pd.DataFrame({"type": list(model.types), "log_lr": scores - scores.max()})
    ranking["probability"] = model.calibration.probabilities(scores)
    groups = correlated_groups(subject, table, pair)
    return Inspection(
        table,
        subject.qualified(_verdict(subject, table, pair, detected, logits, scores)),
        model.calibration.factor,
        settings.prior,
        _notes(subject, table, edits, groups),
        subject,
        estimated,
        edits,
        ranking.sort_values("log_lr", ascending=False, kind="stable", ignore_index=True),
        groups,
    )


def _candidates(subject: Subject, scores: np.ndarray, settings: InspectorSettings) -> np.ndarray:
    """The chosen types; else the cell's label, and then the best of the others."""
    types = subject.model.types
    ranked = [types[code] for code in np.argsort(-scores, kind="stable")]
    chosen_b = settings.b if settings.b != settings.a else None
    a = next(
        n for n in (settings.a, *subject.first_choices, *ranked) if n in types and n != chosen_b
    )
    b = next(n for n in (chosen_b, *subject.first_choices, *ranked) if n in types and n != a)
    return np.array([types.index(a), types.index(b)])


def _edited(table: QTable, edits: Edits, spread: float) -> QTable:
    """An edited q is final: no depth is applied to it, and it has a range, not an interval."""
    typed = np.array(
        [[edits.q.get(name, {}).get(gene, np.nan) for gene in table.genes] for name in table.names]
    )
    outcomes = np.array([edits.detected.get(gene, np.nan) for gene in table.genes], dtype=float)
    detected = np.where(np.isnan(outcomes) | ~table.counted, table.detected, outcomes)
    q = soften(np.where(np.isnan(typed), table.q, typed))
    return replace(table, q=q, detected=detected).with_ranges(~np.isnan(typed), spread)


def _verdict(
    subject: Subject,
    table: QTable,
    pair: np.ndarray,
    detected: np.ndarray,
    logits: np.ndarray,
    scores: np.ndarray,
) -> Decision:
    types, calibration = subject.model.types, subject.model.calibration
    if not len(detected):
        return Decision(UNDECIDED, "Undecided: every marker is switched off.")
    if subject.observed.totals[0] == 0 and not detected.any():
        return Decision(UNDECIDED, "Undecided: this cell has no counts at all.")
    best, winner = int(scores.argmax()), pair[table.favoured]
    chances = calibration.probabilities(scores)
    rows = detected[None], logits[[best]]
    partner = likeliest_partner(*rows, np.array([best]), logits)[0]
    if doublet_gain(detected, logits[best], logits[partner]) > calibration.doublet_limit:
        return Decision(
            NEITHER,
            f"Neither: it looks like a doublet, with the markers of both {types[best]} and "
            f"{types[partner]}.",
        )
    if misfit(detected, logits[best]) > calibration.misfit_limit:
        return Decision(
            NEITHER,
            f"Neither: it fits no type of the reference, not even the nearest, {types[best]}.",
        )
    if best not in pair and chances[pair].sum() < 1 - SURE_ENOUGH:
        return Decision(
            NEITHER, f"Neither: {types[best]} fits much better than {table.a} or {table.b}."
        )
    doubts = []
    if (cells := int(subject.rates.cells[winner])) < FEW_CELLS:
        doubts.append(f"Its q-values rest on only {counted(cells, 'cell')} of {types[winner]}.")
    if chances[winner] < SURE_ENOUGH:
        doubts.append(
            f"Other types remain possible: among all of them, {types[winner]} has a chance of "
            f"{percent(chances[winner])}."
        )
    return between(table, calibration.factor, tuple(doubts))


def _notes(
    subject: Subject, table: QTable, edits: Edits, groups: tuple[tuple[str, ...], ...]
) -> tuple[str, ...]:
    notes = []
    if subject.model.calibration.depth_weight > 0:
        usual = np.expm1(subject.rates.centre[subject.model.types.index(table.a)])
        if usual > 0 and (ratio := subject.observed.totals[0] / usual) > 0:
            effect = "less" if ratio < 1 else "more"
            notes.append(
                f"This cell has about as many counts as a usual {table.a} cell."
                if 0.8 < ratio < 1.25
                else f"This cell has {ratio:.2g} times the counts of a usual {table.a} cell, so a "
                f"missed gene says {effect}. Each estimated q allows for that."
            )
    elif subject.model.use_depth:
        notes.append("A cell's total counts did not help to predict its genes, so q ignores them.")
    values, limits = subject.observed.values[0], subject.observed.thresholds
    low = (subject.model.detector.rules == BACKGROUND) & (values > 0) & (values <= limits)
    if faint := [
        k for k in np.argsort(-abs(table.contributions)) if low[k] and not table.detected[k]
    ]:
        named = name_some((f"{table.genes[k]} ({values[k]:.3g})" for k in faint), 4)
        notes.append(f"Not taken as detected, as cells of many types have that little: {named}.")
    if groups:
        named = "; ".join(name_some(group, 6) for group in groups[:5])
        more = f"; and {len(groups) - 5} more groups" if len(groups) > 5 else ""
        notes.append(
            f"Detected together within a type, so the sum counts them over again: {named}{more}."
        )
    certain = [g for genes in edits.q.values() for g, q in genes.items() if q in (0, 1)]
    if certain := [gene for gene in table.genes if gene in certain]:
        notes.append(f"{CERTAINTY_NOTE}: {name_some(certain)}.")
    return tuple(notes)


def correlated_groups(
    subject: Subject, table: QTable, pair: np.ndarray
) -> tuple[tuple[str, ...], ...]:
    """Groups of informative markers, linked by the correlation of their surprises in A and B cells.

    The group that adds most to the sum comes first.
    """
    model, markers = subject.model, np.flatnonzero(table.counted & table.marks)
    codes = model.codes
    rows = np.flatnonzero(np.isin(codes, pair) & subject.other_cells())
    rows = rows[:: 1 + len(rows) // MOST_CELLS]
    cells = model.observed.take(rows)
    q = expit(model.rates.logits(cells.depth, codes[rows])[:, markers])
    surprise = cells.detected[:, markers] - q
    surprise -= surprise.mean(axis=0)
    products, squares = surprise.T @ surprise, surprise**2
    size = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    # Each pair's own standard error: two rare genes that met in one cell prove nothing.
    clear = products > STANDARD_ERRORS * np.sqrt(squares.T @ squares)
    count, group_of = connected_components(clear & (products > LEAST_CORRELATION * size))
    groups = [markers[group_of == group] for group in range(count)]
    groups.sort(key=lambda members: -abs(table.contributions[members].sum()))
    return tuple(tuple(table.genes[g] for g in members) for members in groups if len(members) > 1)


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
    model, reference = subject.model, subject.model.reference
    a, b = (None if name is None else model.types[reference.type_code(name)] for name in (a, b))
    if a is not None and a == b:
        raise PanelsmithError(f"Both candidates are {a}. Choose two different types.")

    def marker(entry: str) -> str:
        gene = reference.genes.names[marker_columns(reference, [entry])[0]]
        if gene not in model.genes:
            raise PanelsmithError(f"{entry} is not among the markers: {name_some(model.genes)}.")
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
    edits = inspect_subject(subject, settings).edits
    others = {str(name) for name, _ in q or {}} - {*edits.pair}
    if len(others) == 1 and b is None and others <= {*model.types}:  # It names the rival.
        settings = replace(settings, a=edits.pair[0], b=others.pop(), prior=prior)
        edits = inspect_subject(subject, settings).edits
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
