"""Fit and calibrate q on the reference, and rank its cells by how much they deserve a look."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax

from panelsmith.errors import PanelsmithError
from panelsmith.evidence.decision import SURE_ENOUGH
from panelsmith.evidence.detection import Detector, Observed, marker_values
from panelsmith.evidence.rates import (
    Rates,
    Scored,
    Tally,
    count_detections,
    fit_rates,
    fit_weighted,
    log_miss,
    score,
)
from panelsmith.evidence.settings import MOST_MARKERS, Ranking
from panelsmith.genes.lists import parse_gene_list
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.io.dataset import Dataset
from panelsmith.progress import Progress, silent
from panelsmith.reference.cells import sample_per_type
from panelsmith.reference.reference import Reference

DEPTH_WEIGHTS = (1.0, 0.75, 0.5, 0.25, 0.0)
FULL_VOICE = 10  # A type with fewer cells counts less: three cells cannot set the scale for all.
MISFIT_SHARE, DOUBLET_SHARE = 0.02, 0.01
LEAST_MISFIT, LEAST_DOUBLET_GAIN = 2.5, float(np.log(100))
CALIBRATION_CELLS, CHUNK_CELLS = 6_000, 4_000


@dataclass(frozen=True)
class Calibration:
    """`factor` scales the plain sum, and `depth_weight` the effect of depth.

    Past `misfit_limit` a cell fits no type, and past `doublet_limit` it looks like two.
    """

    factor: float
    depth_weight: float
    misfit_limit: float
    doublet_limit: float

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The chance of each type, if all were equally common."""
        return softmax(self.factor * scores, axis=-1)


@dataclass(frozen=True, eq=False)
class Fit:
    """q for every type and marker, and how far a sum over the markers can be trusted.

    The `rates` were estimated from the `observed` cells: these `rows` of the `source`, with types
    numbered by `codes`.
    """

    reference: Reference
    detector: Detector
    observed: Observed
    source: Dataset
    rows: np.ndarray
    codes: np.ndarray
    tally: Tally
    rates: Rates
    calibration: Calibration
    use_depth: bool

    @property
    def genes(self) -> list[str]:
        return list(self.reference.genes.names[self.detector.columns])

    @property
    def types(self) -> tuple[str, ...]:
        return self.reference.types

    @property
    def q(self) -> pd.DataFrame:
        """Types by genes: the chance of detection in a cell of that type's usual depth."""
        return pd.DataFrame(expit(self.rates.intercept), list(self.types), self.genes)

    def position_of(self, row: int) -> int | None:
        """Where a row of the source is in `observed`, if it is."""
        found = np.flatnonzero(self.rows == row)
        return int(found[0]) if len(found) else None

    def rates_without(self, position: int) -> Rates:
        """The rates fitted anew without one of the `observed` cells."""
        cell = self.observed.take(np.array([position]))
        tally = self.tally.without(cell, self.codes[position])
        return fit_weighted(tally, self.calibration.depth_weight)


def fit_reference(
    reference: Reference, detector: Detector, use_depth: bool, progress: Progress = silent
) -> Fit:
    """The fit to the reference's sample."""
    sample = reference.sample
    observed = replace(detector.observe(sample.raw), values=marker_values(sample, detector.columns))
    detector = detector.tuned(observed, sample.codes)
    observed = replace(observed, thresholds=detector.thresholds)
    labelled = reference.source, sample.rows, sample.codes
    use_depth = use_depth and detector.depth != "none"
    return fit_labelled(reference, detector, observed, labelled, use_depth, progress=progress)


def fit_labelled(
    reference: Reference,
    detector: Detector,
    observed: Observed,
    labelled: tuple[Dataset, np.ndarray, np.ndarray],
    use_depth: bool,
    expected: np.ndarray | None = None,
    progress: Progress = silent,
) -> Fit:
    """The fit to cells whose file, rows and type codes are `labelled`."""
    source, rows, codes = labelled
    tally = replace(count_detections(observed, codes, len(reference.types)), expected=expected)
    some = sample_per_type(codes, source.obs.index[rows], CALIBRATION_CELLS)
    fitted = calibrate(tally, observed.take(some), codes[some], use_depth, progress)
    return Fit(reference, detector, observed, *labelled, tally, *fitted, use_depth)


def marker_columns(reference: Reference, genes: Sequence[str]) -> np.ndarray:
    """The reference's column of each gene, once."""
    entries = parse_gene_list(genes) if isinstance(genes, str) else [str(gene) for gene in genes]
    if not 1 <= len(entries) <= MOST_MARKERS:
        raise PanelsmithError(
            f"Evidence is weighed over 1 to {MOST_MARKERS:,} markers; got {len(entries):,}. "
            "Give the genes of a panel."
        )
    match = match_genes(entries, reference.genes)
    if unmatched := match.unmatched:
        raise PanelsmithError(
            f"The reference has no single gene called {with_near_matches(unmatched)}. Correct or "
            f"remove {'it' if len(unmatched) == 1 else 'them'}."
        )
    return reference.genes.positions(match.genes)


def calibrate(
    tally: Tally, cells: Observed, codes: np.ndarray, use_depth: bool, progress: Progress = silent
) -> tuple[Rates, Calibration]:
    """The rates and calibration under which left-out `cells` of the tally get their own labels."""
    weights = 1 / np.maximum(np.bincount(codes), FULL_VOICE)[codes]
    depth_weights = DEPTH_WEIGHTS if use_depth else (0.0,)
    slope = fit_rates(tally).slope
    best: tuple[float, float, float, Scored] | None = None
    for done, depth_weight in enumerate(depth_weights):
        progress(done / len(depth_weights), "Calibrating on left-out cells")
        scored = score(fit_rates(tally, depth_weight * slope), cells, codes)
        factor, loss = fit_factor(scored.scores, codes, weights)
        if best is None or loss < best[0]:
            best = loss, factor, depth_weight, scored
    assert best is not None
    _, factor, depth_weight, scored = best
    oddity = scored.oddity()

    def limit(values: np.ndarray, share: float, least: float) -> float:
        return max(least, np.quantile(values, 1 - share, weights=weights, method="inverted_cdf"))

    return scored.rates, Calibration(
        factor,
        depth_weight,
        float(limit(oddity.misfit, MISFIT_SHARE, LEAST_MISFIT)),
        float(limit(oddity.doublet_gain, DOUBLET_SHARE, LEAST_DOUBLET_GAIN)),
    )


def fit_factor(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The factor, at most 1, that gives the true types the highest likelihood; and its loss."""
    rows = np.arange(len(codes))

    def loss(factor: float) -> float:
        return -np.average(log_softmax(factor * scores, axis=1)[rows, codes], weights=weights)

    fitted = minimize_scalar(loss, bounds=(0.001, 1), method="bounded", options={"xatol": 2e-3})
    return float(fitted.x), float(fitted.fun)


def find_suspects(model: Fit, progress: Progress = silent) -> pd.DataFrame:
    """One row for each cell of the sample, weighed with that cell left out.

    The `rival` is the best type besides the `label`, and `probability` that of the label among all
    types. Higher scores mean more of each trouble:

    - `contradictory`: what detected genes say for the label or for the rival, whichever is less;
      `against` is the detected gene that speaks most for the rival;
    - `ambiguous`: the chance of the second-best type;
    - `mislabelled`: the calibrated log odds of the rival over the label.
    """
    sample = model.reference.sample
    parts = []
    for start in range(0, len(sample), CHUNK_CELLS):
        progress(start / len(sample), "Ranking cells")
        parts.append(_weigh(model, slice(start, start + CHUNK_CELLS)))
    ids = model.reference.source.obs.index[sample.rows].astype(str)
    return pd.concat(parts).set_axis(ids.rename("cell"))


def _weigh(model: Fit, chunk: slice) -> pd.DataFrame:
    cells, own = model.observed.take(chunk), model.reference.sample.codes[chunk]
    calibration, rows = model.calibration, np.arange(len(own))
    scored = score(model.rates, cells, own)
    rival = scored.strongest_besides(own)
    chances, oddity = calibration.probabilities(scored.scores), scored.oddity()
    said = cells.detected * (log_miss(-scored.logits(own)) - log_miss(-scored.logits(rival)))
    genes, types = np.array(model.genes, dtype=object), np.array(model.types, dtype=object)
    return pd.DataFrame(
        {
            "label": types[own],
            "rival": types[rival],
            "probability": chances[rows, own],
            "against": np.where(said.min(axis=1) < 0, genes[said.argmin(axis=1)], ""),
            "fits_no_type": (oddity.misfit > calibration.misfit_limit)
            | (oddity.doublet_gain > calibration.doublet_limit),
            "contradictory": np.minimum(
                said.clip(min=0).sum(axis=1), -said.clip(max=0).sum(axis=1)
            ),
            "ambiguous": np.sort(chances, axis=1)[:, -2],
            "mislabelled": calibration.factor
            * (scored.scores[rows, rival] - scored.scores[rows, own]),
        }
    )


def ranked(suspects: pd.DataFrame, ranking: Ranking, count: int) -> pd.DataFrame:
    """The top of one list, with its `score`. A cell whose label fits best is not mislabelled."""
    top = suspects[suspects[ranking] > 0].nlargest(count, ranking)
    shown = ["label", "rival", "probability", "against", "fits_no_type"]
    return top[shown].assign(score=top[ranking]).reset_index()


def opening_cell(suspects: pd.DataFrame) -> str:
    """The most contradictory cell that still is what its label says, if there is one."""
    holds = (suspects["probability"] >= SURE_ENOUGH) & ~suspects["fits_no_type"]
    unique = ~suspects.index.duplicated(keep=False)
    return str(suspects.index[np.lexsort((-suspects["contradictory"], ~holds, ~unique))[0]])
