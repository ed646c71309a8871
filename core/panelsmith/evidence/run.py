"""Give every cell of a run a type and a verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from panelsmith.errors import counted, name_some
from panelsmith.evidence.decision import DECISIVE, FEW_CELLS, NEITHER, SURE_ENOUGH, UNDECIDED
from panelsmith.evidence.detection import Detector, Observed, Pairing, Query, pair_up
from panelsmith.evidence.fit import Fit, fit_observed
from panelsmith.evidence.inspection import Inspection, Subject, find_row, inspect_named
from panelsmith.evidence.qtable import INTERVAL_ERRORS
from panelsmith.evidence.rates import Rates, Scored, fit_rates, log_miss, score
from panelsmith.progress import Progress, part
from panelsmith.reference.cells import sample_per_type

CELLS_COMPARED, FEWEST_CELLS = 4_000, 20
ROUNDS = 8
DEPTH_TOLERANCE = 1.25
ODDS_TOLERANCE, SHARE_TOLERANCE, STANDARD_ERRORS = 2.0, 0.15, 4.0
CHUNK_CELLS = 4_000
OUTCOMES = ("firm", "tentative", "undecided", "neither")
MANY_MISFITS = 0.15


@dataclass(frozen=True, eq=False)
class Adapted:
    """The `model` for a second file, and the `detector` that reads it.

    `depth_ratio` is the file's depth over the reference's, type for type; 1 if they are alike.
    `detection` has a row for each marker: the share of cells in which it was `observed`, the share
    `expected` from the reference at that depth, the `efficiency` (the ratio of their odds), and
    whether it `differs` by more than chance.
    """

    model: Fit
    detector: Detector
    depth_ratio: float
    detection: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each cell's chance of each type, and each gene's shift in log odds."""

    chances: np.ndarray
    offsets: np.ndarray


def adapt(
    model: Fit, query: Query, pairing: Pairing, fit_efficiency: bool, progress: Progress
) -> Adapted:
    """Fit the model anew on what the files share, under the second file's conditions.

    Where that file is shallower, the reference's counts are thinned to match, so that q and the
    calibration are learned at the depth at which they are used. Where it is deeper, q is raised.
    """
    observed = pairing.in_reference.observe(model.reference.sample.raw)
    alike = fit_observed(
        model.reference, pairing.in_reference, observed, model.use_depth, part(progress, 0, 0.3)
    )
    model, detector = alike, replace(pairing.in_query, thresholds=alike.detector.thresholds)
    rows = sample_per_type(np.zeros(len(query), dtype=int), query.source.obs.index, CELLS_COMPARED)

    def compared(done: float) -> tuple[Observed, Mixture]:
        progress(done, "Comparing detection with the reference")
        cells = query.observe(detector, rows)
        cells = cells.take(cells.totals > 0)
        return cells, fit_mixture(model.rates, model.calibration.factor, cells)

    cells, mixture = compared(0.3)
    enough, has_counts = len(cells) >= FEWEST_CELLS, detector.depth == "counts"
    ratio = _depth_ratio(alike, cells, mixture.chances) if enough else 1.0
    if has_counts and ratio != 1:
        ratios = np.full(len(detector.columns), ratio)
        model, detector = _rescaled(alike, pairing, ratios, ratio, part(progress, 0.4, 0.6))
        cells, mixture = compared(0.6)
    detection = _compare(model, cells, mixture)
    if fit_efficiency and enough:
        if has_counts:
            ratios = _gene_ratios(alike, cells, mixture.chances, ratio)
            model, detector = _rescaled(alike, pairing, ratios, ratio, part(progress, 0.7, 0.9))
            cells, mixture = compared(0.9)
        model = replace(model, rates=model.rates.shifted(mixture.offsets))
    return Adapted(model, detector, ratio, detection)


def _rescaled(
    model: Fit, pairing: Pairing, markers: np.ndarray, others: float, progress: Progress
) -> tuple[Fit, Detector]:
    """The model and detector if the markers, and the other genes, yield so many times more."""
    losses, gains = np.minimum(markers, 1), np.maximum(markers, 1)
    if min(others, losses.min()) < 1:
        thinned = model.observed.thinned(losses, min(others, 1))
        detector = model.detector.scaled(losses)
        model = fit_observed(model.reference, detector, thinned, model.use_depth, progress)
    weights = pairing.in_query.depth_weights / max(others, 1)
    weights[pairing.in_query.columns] = 1 / gains
    thresholds = model.detector.scaled(gains).thresholds
    # A gain that the threshold has not followed makes detection likelier.
    unfollowed = thresholds == model.detector.thresholds
    rates = model.rates.shifted(unfollowed * fit_rates(model.tally).slope * np.log(gains))
    detector = replace(pairing.in_query, thresholds=thresholds, depth_weights=weights)
    return replace(model, rates=rates), detector


def fit_mixture(rates: Rates, factor: float, cells: Observed, *, shift: bool = True) -> Mixture:
    """Fit the share of each type and a `shift` for each gene, by expectation and maximisation."""
    types, genes = rates.intercept.shape
    shares, offsets = np.full(types, 1 / types), np.zeros(genes)
    for _ in range(ROUNDS):
        shifted = rates.shifted(offsets)
        chances = softmax(factor * score(shifted, cells).scores + np.log(shares), axis=1)
        shares = (chances.sum(axis=0) + 1 / types) / (len(cells) + 1)
        if shift:
            expected, variance = _expected_hits(shifted, cells, chances)
            # The offsets have a standard normal prior, so a gene that is seldom seen stays put.
            step = (cells.detected.sum(axis=0) - expected - offsets) / (variance + 1)
            offsets = offsets + np.clip(step, -1, 1)
    return Mixture(chances, offsets)


def _expected_hits(
    rates: Rates, cells: Observed, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean, variance = np.zeros((2, rates.intercept.shape[1]))
    for depth in np.unique(cells.depth):
        q, members = expit(rates.logits(depth)), chances[cells.depth == depth].sum(axis=0)
        mean, variance = mean + members @ q, variance + members @ (q * (1 - q))
    return mean, variance


def _type_means(model: Fit, values: np.ndarray) -> np.ndarray:
    """Over the cells with any signal, like those that they are compared with."""
    signal = model.observed.totals > 0
    means = pd.DataFrame(values[signal]).groupby(model.reference.sample.codes[signal]).mean()
    return means.reindex(range(len(model.types)), fill_value=0).to_numpy()


def _depth_ratio(model: Fit, cells: Observed, chances: np.ndarray) -> float:
    expected = np.maximum(chances @ _type_means(model, model.observed.totals).ravel(), 1e-9)
    ratio = float(cells.totals.sum() / expected.sum())
    error = np.std(cells.totals - ratio * expected) / np.sqrt(len(cells)) / cells.totals.mean()
    return ratio if abs(np.log(ratio)) > max(np.log(DEPTH_TOLERANCE), 3 * error) else 1.0


def _gene_ratios(model: Fit, cells: Observed, chances: np.ndarray, overall: float) -> np.ndarray:
    """Molecules seen over molecules expected; near the `overall` ratio where there are few."""
    expected = chances.sum(axis=0) @ _type_means(model, model.observed.values)
    return (cells.values.sum(axis=0) + 5) / (expected + 5 / overall)


def _compare(model: Fit, cells: Observed, mixture: Mixture) -> pd.DataFrame:
    """A gene differs if its odds are off twofold, and no mix of types explains its count."""
    rates, count = model.rates, max(len(cells), 1)
    chances = fit_mixture(rates, model.calibration.factor, cells, shift=False).chances
    expected, variance = _expected_hits(rates, cells, chances)
    # The reference's own rates are uncertain too, by the cells of the types that are present.
    variance += (chances.sum(axis=0) / rates.cells) ** 2 @ rates.information
    observed = cells.detected.sum(axis=0)
    slight = SHARE_TOLERANCE * np.minimum(expected, count - expected)
    clear = np.abs(observed - expected) > np.maximum(
        STANDARD_ERRORS * np.sqrt(variance + 1), slight
    )
    large = np.abs(mixture.offsets) > np.log(ODDS_TOLERANCE)
    return pd.DataFrame(
        {
            "gene": model.genes,
            "observed": observed / count,
            "expected": expected / count,
            "efficiency": np.exp(mixture.offsets),
            "differs": clear & large & (count >= FEWEST_CELLS),
        }
    )


def call_cells(model: Fit, cells: Observed) -> pd.DataFrame:
    """Weigh each cell's best type against its runner-up. The cells must be new to the model."""
    calibration, names = model.calibration, np.array(model.types, dtype=object)
    scored, rows = score(model.rates, cells), np.arange(len(cells))
    best = scored.scores.argmax(axis=1)
    rival = scored.strongest_besides(best)
    plain = scored.scores[rows, best] - scored.scores[rows, rival]
    probability = calibration.probabilities(scored.scores)[rows, best]
    oddity, empty = scored.oddity(), cells.totals == 0
    doublet = (oddity.doublet_gain > calibration.doublet_limit) & ~empty
    neither = doublet | ((oddity.misfit > calibration.misfit_limit) & ~empty)
    margin = plain - DECISIVE / calibration.factor
    decided = ~neither & ~empty & (margin >= 0)
    one_gene, one_q = _largest_losses(scored, best, rival)
    doubts = {
        "hangs on one gene": one_gene > margin,
        "thinly supported q": (one_q > margin) | (model.rates.cells[best] < FEW_CELLS),
        "other types possible": probability < SURE_ENOUGH,
    }
    reason = np.select(
        [empty, doublet, neither, ~decided, *doubts.values()],
        ["no counts", "like a doublet", "fits no type", "too close to call", *doubts],
        "",
    )
    return pd.DataFrame(
        {
            "cell_type": names[best],
            "probability": np.where(empty, 1 / len(names), probability),
            "verdict": np.where(decided, names[best], np.where(neither, NEITHER, UNDECIDED)),
            "tentative": decided & (reason != ""),
            "reason": reason.astype(object),
            "runner_up": names[rival],
            "log_lr": plain,
            "calibrated_log_lr": calibration.factor * plain,
            "doublet_with": np.where(doublet, names[oddity.partner], ""),
            "markers_detected": cells.detected.sum(axis=1),
        }
    )


def _largest_losses(
    scored: Scored, best: np.ndarray, rival: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most that the plain sum loses without one gene, and with one q at its interval's end."""
    cells = scored.cells
    against = np.where(cells.detected, -1.0, 1.0)  # Turns logit q into that of the other outcome.
    chances, swings = [], []
    for types, direction in ((best, 1), (rival, -1)):
        logits = against * scored.logits(types)
        reach = direction * INTERVAL_ERRORS * scored.rates.errors(cells.depth, types)
        chances.append(log_miss(logits))
        swings.append(np.abs(log_miss(logits + reach) - chances[-1]).max(axis=1))
    return (chances[0] - chances[1]).max(axis=1), np.maximum(*swings)


@dataclass(frozen=True, eq=False)
class Annotation:
    """`table` has one row a cell. `missing` markers were not measured, and count for nothing."""

    table: pd.DataFrame
    query: Query
    adapted: Adapted
    missing: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    counts: pd.DataFrame
    """Cells by their best type and by outcome: firm, tentative, undecided or neither."""

    @property
    def headline(self) -> str:
        totals, cells = self.counts.sum(), len(self.table)
        named = totals["firm"] + totals["tentative"]
        return (
            f"{named:,} of {counted(cells, 'cell')} ({named / cells:.0%}) get a type, "
            f"{totals['tentative']:,} of them tentatively; {totals['undecided']:,} are undecided, "
            f"and {totals['neither']:,} fit no single type."
        )

    def inspect(
        self, cell: str, a: str | None = None, b: str | None = None, **options: Any
    ) -> Inspection:
        """Weigh one row in full, with the `options` of `DetectionModel.inspect`."""
        return inspect_named(self.subject(cell), a, b, **options)

    def subject(self, cell: str) -> Subject:
        """A cell of the second file, ready for the inspector."""
        source, model = self.query.source, self.adapted.model
        row = find_row(source, cell)
        observed = self.query.observe(self.adapted.detector, np.array([row]))
        name = str(source.obs.index[row])
        return Subject(model, name, observed, model.rates, file=source.name, warnings=self.warnings)


def call_run(model: Fit, query: Query, fit_efficiency: bool, progress: Progress) -> Annotation:
    """Name the cells of a run, and compare its detection with the reference's."""
    progress(0, "Matching genes")
    pairing = pair_up(model.reference, model.detector, query)
    adapted = adapt(model, query, pairing, fit_efficiency, part(progress, 0, 0.4))
    chunks = []
    for start in range(0, len(query), CHUNK_CELLS):
        progress(0.4 + 0.6 * start / len(query), "Weighing cells")
        cells = query.observe(adapted.detector, slice(start, start + CHUNK_CELLS))
        chunks.append(call_cells(adapted.model, cells))
    table = pd.concat(chunks).set_axis(query.source.obs.index.rename("cell"))
    counts = pd.crosstab(table["cell_type"].to_numpy(), outcomes(table))
    counts = counts.reindex(index=list(model.types), columns=list(OUTCOMES), fill_value=0)
    notes = _notes(query, pairing, fit_efficiency)
    misfits = counts["neither"].sum() / len(table)
    warnings = _warnings(query, pairing, adapted, fit_efficiency, misfits)
    table.attrs = {"missing": list(pairing.missing), "notes": notes, "warnings": warnings}
    return Annotation(table, query, adapted, pairing.missing, tuple(notes), tuple(warnings), counts)


def outcomes(table: pd.DataFrame) -> np.ndarray:
    """Each row's outcome, one of OUTCOMES."""
    neither = table["reason"].isin(("like a doublet", "fits no type"))
    cases = [table["reason"] == "", table["tentative"], neither]
    return np.select(cases, ["firm", "tentative", "neither"], "undecided")


def _notes(query: Query, pairing: Pairing, fit_efficiency: bool) -> list[str]:
    detector = pairing.in_query
    used = f"{counted(len(detector.columns), 'marker')} found in the matrix {query.layer}."
    if detector.depth != "none":
        measure = "the counts" if detector.depth == "counts" else "the number detected"
        used += f" On both sides, depth is {measure} of the {pairing.shared:,} genes they share."
    notes = [used, *query.source.notes]
    if len(query) < FEWEST_CELLS:
        notes.append(f"Under {FEWEST_CELLS} cells are too few to compare with the reference.")
    elif fit_efficiency:
        notes.append("One efficiency was fitted for each gene, the same in every type.")
    return notes


def _warnings(
    query: Query, pairing: Pairing, adapted: Adapted, fit_efficiency: bool, misfits: float
) -> list[str]:
    warnings = []
    if pairing.missing:
        warnings.append(
            f"Not measured in this file, so left out rather than counted as undetected: "
            f"{name_some(pairing.missing, 20)}."
        )
    if (ratio := adapted.depth_ratio) != 1:
        if adapted.detector.depth != "counts":
            remedy = "Without counts on both sides, the probabilities may be too sure."
        elif ratio < 1:
            remedy = "The model was fitted and calibrated on reference cells thinned to match."
        else:
            remedy = "q was raised to match, but the reference cannot check it at this depth."
        warnings.append(
            f"Detection differs from the reference's: type for type, this file's cells are "
            f"{ratio:.2g} times as deep. {remedy}"
        )
    differing = adapted.detection[adapted.detection["differs"]]
    if len(differing) and not fit_efficiency:
        worst = differing.iloc[np.argsort(-np.abs(np.log(differing["efficiency"].to_numpy())))]
        told = [f"{r.gene} ({r.observed:.1%}, not {r.expected:.1%})" for r in worst.itertuples()]
        warnings.append(
            f"Detection differs from the reference's for {counted(len(told), 'gene')}: "
            f"{name_some(told, 4)}. The probabilities may be too sure. Fit one efficiency per "
            "gene to correct for it."
        )
    if misfits > MANY_MISFITS and len(query) >= FEWEST_CELLS:
        warnings.append(
            f"{misfits:.0%} of the cells fit no single type; in the reference about 2% do. The "
            "file may hold other types, merged cells, or come from another tissue or assay."
        )
    return warnings
