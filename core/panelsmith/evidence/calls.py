"""From scores to calls. The best type always exists; a call also needs evidence for that type.

The evidence is a likeness: the cosine between standardised log counts and the reference's centre of
the type, which nothing learned in the run can bend. One cell's is noisy, so it is also taken for
the mean of its look-alikes. Cells of a type that the reference lacks fail that test together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from panelsmith.evidence.caller import Caller, KnownCells, as_in_reference, learned
from panelsmith.evidence.decision import DECISIVE, FEW_CELLS, NEITHER, SURE_ENOUGH, UNDECIDED
from panelsmith.progress import Progress, silent

SURE_SCALE, SURE_KNEE = 2.2, 2.7
WITNESSES, WITNESSES_PER_TYPE = 50, 4
LOOK_ALIKES, MOST_PEERS = 20, 400
CELL_LIKENESS, GROUP_LIKENESS, SOME_LIKENESS = 0.68, 0.75, 0.5
FEWEST_TO_LEARN, ONE_TYPE, POOR_SUPPORT, NO_SUPPORT, FEW_CLEAR = 10, 0.75, 0.3, 0.15, 0.05
UNLIKE_TO_ALIKE = (0.88, 0.95)
RELATED, COMMON, ONE_FAMILY, BROKEN_UP, LIKENESS_LOST = 0.2, 0.1, 0.9, 0.15, 0.03
FEWEST_FOUND, DOUBLET_GAIN = 5, 0.12
NO_COUNTS, NO_FIT, DOUBLET, NO_TYPE, TOO_CLOSE = REASONS = (
    "no counts",
    "the reference does not fit",
    "like a doublet",
    "fits no type",
    "too close to call",
)
ONLY_RELATIVES = "the run holds only similar types"


@dataclass(frozen=True, eq=False)
class Judge:
    """A caller, and what its cells are held against.

    Likeness is taken over the `witnesses`, the best markers of every type. `usual` is that of each
    type's own cells in the reference, and `peers` are some of the run's cells, by their best type.
    `best`, its `lead` and `likeness` (of the look-alikes) are those of the cells that were drawn.
    """

    caller: Caller
    has_learned: bool
    witnesses: np.ndarray
    usual: np.ndarray
    known_cells: np.ndarray
    peers: Sequence[np.ndarray]
    best: np.ndarray
    lead: np.ndarray
    likeness: np.ndarray

    @property
    def support(self) -> float:
        """The share of cells whose look-alikes resemble their best type."""
        return float((self.likeness > GROUP_LIKENESS).sum() / max(len(self.best), 1))

    @property
    def found(self) -> np.ndarray:
        """The types that the run really holds: some of their cells resemble them."""
        alike = self.best[self.likeness > (SOME_LIKENESS + GROUP_LIKENESS) / 2]
        return np.bincount(alike, minlength=len(self.usual)) >= FEWEST_FOUND

    @property
    def shares(self) -> np.ndarray:
        return np.bincount(self.best, minlength=len(self.usual)) / max(len(self.best), 1)

    @property
    def is_one_type(self) -> bool:
        return bool(self.shares.max() >= ONE_TYPE)

    @property
    def unchecked(self) -> np.ndarray:
        """In a run of one family of types, those that a dim or bright probe could have made up."""
        centres, commonest = _unit(self.caller.expected[:, self.witnesses]), self.shares.argmax()
        related = centres @ centres.T > RELATED
        family = related[related[commonest] & (self.shares >= COMMON)].any(axis=0)
        family &= not self.has_learned and self.shares[family].sum() >= ONE_FAMILY
        family[commonest] &= not self.is_one_type
        return family

    @property
    def fits(self) -> bool:
        """With few genes some cells resemble any type by chance, but then they resemble several."""
        clear = (self.likeness > GROUP_LIKENESS) & (calibrated(self.lead) >= DECISIVE)
        return self.support >= NO_SUPPORT and bool(
            clear.mean() >= FEW_CLEAR or self.likeness.mean() > GROUP_LIKENESS
        )

    def call(self, counts: np.ndarray, types: Sequence[str]) -> pd.DataFrame:
        """One row a cell."""
        names, rows = (
            np.array([*types, UNDECIDED, NEITHER, ""], dtype=object),
            np.arange(len(counts)),
        )
        scores, empty = self.caller.scores(counts), ~counts.any(axis=1)
        scores[empty] *= 1e-9  # No evidence, but the best guess is not the first in the alphabet.
        best, rival = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
        lead = scores[rows, best] - scores[rows, rival]
        # The other types keep their distance from the runner-up, so that many far ones add little.
        beyond = np.minimum(scores - scores[rows, rival, None], 0) / 2
        probability = expit(calibrated(lead) - np.log(np.exp(beyond).sum(axis=1) - 1))
        logs, expected = self.caller.scale(counts), self.caller.expected
        shown = ((counts > 0) & (logs > 0) & (expected[best] > 0)).any(axis=1)
        logs, expected = logs[:, self.witnesses], expected[:, self.witnesses]
        cosines = _unit(logs) @ _unit(expected).T
        own, group = cosines[rows, best], _group_likeness(logs, best, self.peers, expected)
        partner, mixed = _likeliest_mix(cosines, best, expected)
        alike = (own > CELL_LIKENESS * self.usual[best]) & (group > GROUP_LIKENESS)
        foreign = (logs > expected[best] + 1) & (expected[partner] > expected[best] + 1)
        doublet = mixed > np.maximum(own + DOUBLET_GAIN, 0.8 * self.usual[best])
        doublet &= shown & foreign.any(axis=1)
        no_fit = np.full(len(rows), not self.fits)
        stops = [empty, no_fit, doublet, group < SOME_LIKENESS, calibrated(lead) < DECISIVE]
        doubts = {
            "few markers of its type": ~alike | ~shown,
            "few reference cells": self.known_cells[best] < FEW_CELLS,
            ONLY_RELATIVES: self.unchecked[best],
            "other types possible": probability < SURE_ENOUGH,
        }
        reasons = np.array([*REASONS, *doubts, ""], dtype=object)
        reason = np.select([*stops, *doubts.values()], list(range(len(reasons) - 1)), -1)
        verdict = np.select(stops, [-3, -3, -2, -2, -3], best)
        return pd.DataFrame(
            {
                "cell_type": names[np.where(reason < 0, best, -3)],
                "verdict": names[verdict],
                "tentative": reason >= len(stops),
                "reason": reasons[reason],
                "best_type": names[best],
                "probability": probability,
                "runner_up": names[rival],
                "log_lr": lead,
                "calibrated_log_lr": calibrated(lead),
                "doublet_with": names[np.where(reasons[reason] == DOUBLET, partner, -1)],
                "markers_detected": np.count_nonzero(counts, axis=1),
            }
        )


def calibrated(lead: np.ndarray) -> np.ndarray:
    """The log odds that a lead in score is worth. Ten times the lead is not ten times as sure."""
    return SURE_SCALE * np.log1p(lead / SURE_KNEE)


def fit_judge(
    known: KnownCells, counts: np.ndarray, learn: bool, controls: float, progress: Progress = silent
) -> Judge:
    """Learn from these cells of a run, unless they are too few or of too few types.

    A probe is learned from the contrast between types. In a run of one or two, learning would split
    them along their noise; the reference's rates then explain the run better, and are kept.
    """
    plain = _judge(as_in_reference(known, counts, controls), False, known, counts)
    if not learn or len(counts) < FEWEST_TO_LEARN:
        return plain
    # Where the types already look as in the reference, letting them move would only blur them.
    freedom = float(np.interp(np.median(plain.likeness), UNLIKE_TO_ALIKE, (1, 0)))
    adapted = _judge(learned(known, counts, controls, freedom, progress), True, known, counts)
    worse = adapted.likeness.mean() < plain.likeness.mean() - LIKENESS_LOST
    if plain.is_one_type:
        broken_up = adapted.shares.max() < plain.shares.max() - BROKEN_UP
        worse |= (broken_up and plain.fits) or adapted.support < max(plain.support, POOR_SUPPORT)
    return plain if worse and (plain.fits or plain.is_one_type) else adapted


def _judge(caller: Caller, has_learned: bool, known: KnownCells, counts: np.ndarray) -> Judge:
    places = np.argsort(np.argsort(-caller.expected, axis=1), axis=1).min(axis=0)
    order = np.lexsort((-caller.expected.max(axis=0), places))
    witnesses = order[: max(WITNESSES, WITNESSES_PER_TYPE * known.types)]
    expected = caller.expected[:, witnesses]
    own = _unit(caller.reference_scale(known.counts)[:, witnesses]) * _unit(expected)[known.codes]
    usual = pd.Series(own.sum(axis=1)).groupby(known.codes).median()
    scores, logs = caller.scores(counts), caller.scale(counts)[:, witnesses]
    best = scores.argmax(axis=1)
    peers = [logs[best == code][:MOST_PEERS] for code in range(known.types)]
    return Judge(
        caller,
        has_learned,
        witnesses,
        usual.reindex(range(known.types), fill_value=1).clip(lower=0.2).to_numpy(),
        known.members.sum(axis=0),
        peers,
        best,
        np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1),
        _group_likeness(logs, best, peers, expected),
    )


def _group_likeness(
    logs: np.ndarray, best: np.ndarray, peers: Sequence[np.ndarray], expected: np.ndarray
) -> np.ndarray:
    """The likeness of the mean of each cell's nearest peers."""
    likeness = np.empty(len(logs))
    for code in np.unique(best):
        cells, others = logs[best == code], peers[code]
        if len(others):
            nearest = min(LOOK_ALIKES, len(others))
            closeness = (cells @ _unit(others).T).round(9)
            edge = np.partition(closeness, -nearest, axis=1)[:, [-nearest]]
            cells = (closeness >= edge) @ others
        likeness[best == code] = _unit(cells) @ _unit(expected[[code]])[0]
    return likeness


def _likeliest_mix(
    cosines: np.ndarray, best: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The unlike type that, mixed evenly with the best, is most like each cell; and that cosine."""
    between = (_unit(expected) @ _unit(expected).T)[best]
    own = np.take_along_axis(cosines, best[:, None], axis=1)
    mixed = (own + cosines) / np.sqrt(np.maximum(2 + 2 * between, 1))
    mixed[(between > 0.3) | (cosines < own / 3)] = -1
    return mixed.argmax(axis=1), mixed.max(axis=1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
