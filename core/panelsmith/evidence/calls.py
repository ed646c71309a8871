"""From scores to the one verdict on a cell, be it of a run or of the reference.

Some type always scores best, so a call also needs evidence for that type. That is a similarity: the
cosine between a cell's standardised log counts and the type's centre in the reference, which does
not depend on what was learned in the run. It is noisy in one cell, so it is also taken after kNN
smoothing, on the mean of the most similar cells. Cells of a type that the reference lacks fail that
test together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from panelsmith.evidence.decision import DECISIVE, FIRM_CHANCE, NEITHER, UNDECIDED
from panelsmith.evidence.markers import round_robin
from panelsmith.evidence.scorer import LabelledCells, Scorer, learn_from_run, reference_scorer
from panelsmith.progress import Progress, silent
from panelsmith.reference.lineages import Lineages

ODDS_SCALE, ODDS_KNEE, RIVAL_SLOPE = 2.2, 4.15, 0.325
"""See `calibrated` and `_log_odds`."""
DECISIVE_LEAD = ODDS_KNEE * float(np.expm1(DECISIVE / ODDS_SCALE))
SIMILARITY_GENES, SIMILARITY_GENES_PER_TYPE = 50, 4
KNN, KNN_POOL = 20, 400
TYPE_SIMILARITY, LINEAGE_SIMILARITY, LEAST_SIMILARITY = 0.75, 0.6, 0.5
"""The smoothed similarity needed for a firm type, for a firm lineage, and to fit any type."""
CELL_SIMILARITY = 0.68
"""A cell's own similarity must pass this share of that of the type's cells in the reference."""
DOUBLET_GAIN, FOREIGN_MARKER = 0.12, 0.5
"""A doublet's gain in similarity as a mix, and its z-score on a marker of the second type."""
CELLS_FOR_FIRM_CALL, CELLS_TO_LEARN, CELLS_OF_FOUND_TYPE = 10, 10, 5
ONE_TYPE_SHARE, ONE_FAMILY_SHARE, COMMON_TYPE_SHARE, RELATIVES_COSINE = 0.75, 0.9, 0.1, 0.2
ADAPTATION_ENDS = (0.88, 0.95)
"""The run's median similarities at which types adapt to it fully, and not at all."""
FULL_SUPPORT, ONE_TYPE_SUPPORT, CLEAR_SHARE = 0.15, 0.3, 0.05
"""Shares of cells that show a full fit: those that resemble their type; the same after learning
has split what looked like one type; and those that also have a decisive lead."""
SURE_CHANCE, LABEL_PRIOR = 0.99, 0.02
"""See `label_noise`. The prior is a pseudo-count, as a share of one type's cells."""
HARMFUL_SIMILARITY_LOSS, HARMFUL_SHARE_LOSS = 0.03, 0.15

NO_COUNTS, DOUBLET, NO_TYPE = "no counts", "like a doublet", "fits no type"
TOO_CLOSE = "too close to call"
FEW_MARKERS, SMALL_TYPE = "few markers of its type", "few reference cells"
ONLY_RELATIVES, OTHER_TYPES = "the run holds only similar types", "other types possible"


@dataclass(frozen=True, eq=False)
class Caller:
    """A scorer, with what is needed to judge whether its best type is firm.

    Similarity is taken over `top_markers`. `usual_similarity` is its median in each type's
    reference cells, and `knn_pool` holds the cells to smooth with, by best type. `best`, `lead` and
    the smoothed `similarity` are those of the cells that the caller was fitted to.
    """

    scorer: Scorer
    top_markers: np.ndarray
    usual_similarity: np.ndarray
    reference_cells: np.ndarray
    knn_pool: Sequence[np.ndarray]
    best: np.ndarray
    similarity: np.ndarray
    lead: np.ndarray
    label_noise: np.ndarray
    has_learned: bool = False
    full_support: float = FULL_SUPPORT

    @property
    def support(self) -> float:
        """The share of cells that resemble their best type, after smoothing."""
        return float((self.similarity > TYPE_SIMILARITY).sum() / max(len(self.best), 1))

    def present(self, least: int = CELLS_OF_FOUND_TYPE) -> np.ndarray:
        """The types that at least so many of the run's cells resemble."""
        alike = self.best[self.similarity > LINEAGE_SIMILARITY]
        return np.bincount(alike, minlength=len(self.knn_pool)) >= least

    @property
    def shares(self) -> np.ndarray:
        return np.bincount(self.best, minlength=len(self.knn_pool)) / max(len(self.best), 1)

    @property
    def is_one_type(self) -> bool:
        return bool(self.shares.max() >= ONE_TYPE_SHARE)

    @cached_property
    def unverifiable(self) -> np.ndarray:
        """In a run of only related types, those that a dim or bright probe could mimic."""
        centres = _unit(self.scorer.reference_centres[:, self.top_markers])
        related, commonest = centres @ centres.T > RELATIVES_COSINE, self.shares.argmax()
        family = related[related[commonest] & (self.shares >= COMMON_TYPE_SHARE)].any(axis=0)
        family &= not self.has_learned and self.shares[family].sum() >= ONE_FAMILY_SHARE
        family[commonest] &= not self.is_one_type
        return family

    @cached_property
    def fit(self) -> float:
        """How well the reference fits the run, from 0 to 1. A poorer fit makes calls stricter.

        With few genes some cells resemble any type by chance, but then they resemble several.
        """
        if not len(self.best):
            return 0.0
        clear = np.mean((self.similarity > TYPE_SIMILARITY) & (self.lead >= DECISIVE_LEAD))
        alike = np.interp(self.similarity.mean(), (LINEAGE_SIMILARITY, TYPE_SIMILARITY), (0, 1))
        return float(min(self.support / self.full_support, max(clear / CLEAR_SHARE, alike), 1))

    @property
    def fits(self) -> bool:
        return self.fit == 1

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """Cells by types: the chance of each label, if the cell is of one of the types."""
        chances = _chances(scores)
        sureness = np.interp(chances.max(axis=1, keepdims=True), (FIRM_CHANCE, SURE_CHANCE), (0, 1))
        return chances + sureness * (chances @ self.label_noise - chances)

    def call(
        self,
        counts: np.ndarray,
        tree: Lineages,
        scores: np.ndarray | None = None,
        used: np.ndarray | bool = True,
    ) -> pd.DataFrame:
        """One row a cell. The inspector passes edited `scores`, and the genes that are `used`."""
        rows, counted = np.arange(len(counts)), counts * used
        scores = self.scorer.scores(counts) if scores is None else scores
        empty = ~counted.any(axis=1)
        # An empty cell has no evidence. Scaling keeps its best guess, where zeros would not.
        scores = np.where(empty[:, None], 1e-9 * scores, scores)
        best, rival = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
        lead = scores[rows, best] - scores[rows, rival]
        probability = self.chances(scores)[rows, best]

        logs, centres = self.scorer.scale(counts) * used, self.scorer.reference_centres * used
        shows_marker = ((counted > 0) & (logs > 0) & (centres[best] > 0)).any(axis=1)
        logs, centres = logs[:, self.top_markers], centres[:, self.top_markers]
        cosines = _unit(logs) @ _unit(centres).T
        smoothed = _unit(_knn_smoothed(logs, best, self.knn_pool) * centres.any(axis=0))
        own, similarity = cosines[rows, best], (smoothed * _unit(centres)[best]).sum(axis=1)
        usual = self.usual_similarity[best]

        partner, mixed = _likeliest_mix(cosines, best, centres)
        foreign = np.minimum(logs, centres[partner]) > centres[best] + FOREIGN_MARKER
        doublet = mixed > np.maximum(own + DOUBLET_GAIN, 0.8 * usual)
        doublet &= shows_marker & foreign.any(axis=1)

        # The similarity that is needed rises to 1 as the reference's fit falls to 0.
        for_type, for_lineage = 1 - self.fit * (1 - np.array([TYPE_SIMILARITY, LINEAGE_SIMILARITY]))
        resembles = (own > CELL_SIMILARITY * usual) & (similarity > for_type)

        unnamed = {
            NO_COUNTS: empty,
            DOUBLET: doublet,
            NO_TYPE: similarity < 1 - self.fit * (1 - LEAST_SIMILARITY),
            TOO_CLOSE: lead < DECISIVE_LEAD,
        }
        doubts = {
            FEW_MARKERS: ~resembles | ~shows_marker,
            SMALL_TYPE: self.reference_cells[best] < CELLS_FOR_FIRM_CALL,
            ONLY_RELATIVES: self.unverifiable[best],
            OTHER_TYPES: probability < FIRM_CHANCE,
        }
        reasons = np.array([*unnamed, *doubts, ""], dtype=object)
        why = np.select([*unnamed.values(), *doubts.values()], range(len(reasons) - 1), -1)
        names = np.array([*tree.names, UNDECIDED, NEITHER, ""], dtype=object)
        undecided, neither, nothing = -3, -2, -1
        verdict = np.select(list(unnamed.values()), [undecided, neither, neither, undecided], best)

        lineage = np.where(why < 0, best, undecided)
        for node in tree.inner:  # The finest come first.
            inside = tree.members[node]
            pending = (lineage == undecided) & inside[best] & shows_marker
            pending &= inside[partner] | ~doublet
            if self.reference_cells[inside].sum() < CELLS_FOR_FIRM_CALL or not pending.any():
                continue
            if self.unverifiable[inside].any() and self.unverifiable[~inside].any():
                continue
            to_node = smoothed[pending] @ _unit(centres[inside].mean(axis=0, keepdims=True))[0]
            alike = np.maximum(to_node, similarity[pending]) > for_lineage
            lineage[rows[pending][alike & (_log_odds(scores[pending], inside) >= DECISIVE)]] = node
        return pd.DataFrame(
            {
                "cell_type": names[np.where(why < 0, best, undecided)],
                "lineage": names[lineage],
                "verdict": names[verdict],
                "tentative": why >= len(unnamed),
                "reason": reasons[why],
                "best_type": names[best],
                "probability": probability,
                "runner_up": names[rival],
                "log_lr": lead,
                "calibrated_log_lr": calibrated(lead),
                "doublet_with": names[np.where(reasons[why] == DOUBLET, partner, nothing)],
                "markers_detected": np.count_nonzero(counted, axis=1),
            }
        )


def calibrated(lead: np.ndarray | float) -> np.ndarray:
    """The log odds that a lead in score is worth. Ten times the lead is not ten times as sure."""
    return np.sign(lead) * ODDS_SCALE * np.log1p(np.abs(lead) / ODDS_KNEE)


def _chances(scores: np.ndarray) -> np.ndarray:
    """Cells by types. Types behind the runner-up fall off quickly, so many far ones add little."""
    behind = scores - np.partition(scores, -2, axis=1)[:, [-2]]
    return softmax(np.where(behind > 0, calibrated(behind), RIVAL_SLOPE * behind), axis=1)


def label_noise(known: LabelledCells) -> np.ndarray:
    """Types by types: the labels of the reference's cells that surely look like each type.

    Where such cells carry other labels, as in impure sorts, no call can be surer than they are.
    """
    chances = _chances(reference_scorer(known).scores(known.counts))
    weights = (chances.max(axis=1) > SURE_CHANCE) / np.bincount(known.codes)[known.codes]
    cells = LABEL_PRIOR * np.eye(known.types)
    np.add.at(cells, (chances.argmax(axis=1), known.codes), weights)
    return cells / cells.sum(axis=1, keepdims=True)


def _log_odds(scores: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The log odds of the lineage `inside`, which holds each cell's best type, against the rest."""
    ours, theirs = scores[:, inside], scores[:, ~inside]

    def log_number(side: np.ndarray) -> np.ndarray:
        return logsumexp(RIVAL_SLOPE * (side - side.max(axis=1, keepdims=True)), axis=1)

    return calibrated(ours.max(axis=1) - theirs.max(axis=1)) + log_number(ours) - log_number(theirs)


def fit_caller(
    known: LabelledCells,
    counts: np.ndarray,
    learn: bool = True,
    controls: float = 0,
    progress: Progress = silent,
) -> Caller:
    """Learn from these cells of a run, unless they are too few or of too few types.

    A probe is learned from the contrast between types. In a run of one or two, learning would split
    them along their noise; the reference's rates then explain the run better, and are kept.
    """
    gain = max(counts.mean() / known.profiles.mean(), 1e-9) if len(counts) else 1.0
    labels = label_noise(known)
    plain = _run_caller(reference_scorer(known, gain, controls), known, labels, counts)
    if not learn or len(counts) < CELLS_TO_LEARN:
        return plain
    # Where the types already look as in the reference, letting them move would only blur them.
    adaptation = float(np.interp(np.median(plain.similarity), ADAPTATION_ENDS, (1, 0)))
    scorer = learn_from_run(plain.scorer, known, counts, controls, adaptation, progress)
    adapted = _run_caller(scorer, known, labels, counts)
    loss = plain.similarity.mean() - adapted.similarity.mean()
    worse = plain.fits and loss > HARMFUL_SIMILARITY_LOSS
    if plain.is_one_type:
        adapted = replace(adapted, full_support=ONE_TYPE_SUPPORT)
        broken_up = adapted.shares.max() < plain.shares.max() - HARMFUL_SHARE_LOSS
        worse |= (broken_up and plain.fits) or adapted.support <= plain.support
    return plain if worse else replace(adapted, has_learned=True)


def reference_caller(
    known: LabelledCells, labels: np.ndarray, scorer: Scorer | None = None
) -> Caller:
    """The caller for other cells of the reference itself, smoothed with its labelled cells."""
    scorer = scorer or reference_scorer(known)
    count = max(SIMILARITY_GENES, SIMILARITY_GENES_PER_TYPE * known.types)
    top = round_robin(scorer.reference_centres, count)
    logs, centres = scorer.reference_scale(known.counts)[:, top], scorer.reference_centres[:, top]
    own = (_unit(logs) * _unit(centres)[known.codes]).sum(axis=1)
    usual = pd.Series(own).groupby(known.codes).median().reindex(range(known.types), fill_value=1)
    return Caller(
        scorer=scorer,
        top_markers=top,
        usual_similarity=usual.clip(lower=0.2).to_numpy(),
        reference_cells=known.members.sum(axis=0),
        knn_pool=[logs[known.codes == code][:KNN_POOL] for code in range(known.types)],
        best=known.codes,
        similarity=np.ones(len(logs)),
        lead=np.full(len(logs), np.inf),
        label_noise=labels,
    )


def _run_caller(
    scorer: Scorer, known: LabelledCells, labels: np.ndarray, counts: np.ndarray
) -> Caller:
    """The caller for a run, smoothed with these of its cells."""
    caller, scores = reference_caller(known, labels, scorer), scorer.scores(counts)
    logs, best = scorer.scale(counts)[:, caller.top_markers], scores.argmax(axis=1)
    centres = _unit(scorer.reference_centres[:, caller.top_markers])
    pool = [logs[best == code][:KNN_POOL] for code in range(known.types)]
    similarity = (_unit(_knn_smoothed(logs, best, pool)) * centres[best]).sum(axis=1)
    lead = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)
    return replace(caller, knn_pool=pool, best=best, similarity=similarity, lead=lead)


def _knn_smoothed(logs: np.ndarray, best: np.ndarray, pool: Sequence[np.ndarray]) -> np.ndarray:
    """For each cell, up to a factor: the mean of the cells most like it with the same best type."""
    sums = logs.copy()
    for code in np.unique(best):
        if nearest := min(KNN, len(pool[code])):
            closeness = (logs[best == code] @ _unit(pool[code]).T).round(9)
            edge = np.partition(closeness, -nearest, axis=1)[:, [-nearest]]
            sums[best == code] = (closeness >= edge) @ pool[code]
    return sums


def _likeliest_mix(
    cosines: np.ndarray, best: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The unlike type that, mixed evenly with the best, is most like each cell; and that cosine."""
    between = (_unit(centres) @ _unit(centres).T)[best]
    own = np.take_along_axis(cosines, best[:, None], axis=1)
    mixed = (own + cosines) / np.sqrt(np.maximum(2 + 2 * between, 1))
    mixed[(between > 0.3) | (cosines < own / 3)] = -1
    return mixed.argmax(axis=1), mixed.max(axis=1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
