"""What counts as detected, and q: how often each gene is detected in each type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from panelsmith.evidence.markers import is_continuous, stored_values
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.io.dataset import Dataset
from panelsmith.reference.otsu import otsu
from panelsmith.reference.reference import Reference

COUNT_THRESHOLDS = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256)
REFERENCE_GAIN, RUN_GAIN, LEAST_GAIN = 1.0, 0.25, 0.03
"""What a threshold above 0 must add to the mutual information: as a share, and in nats. Less is
asked in a run, where every bright gene spills into its neighbours."""
FULL_WEIGHT_CELLS = 20
EVEN_PSEUDO_CELLS, TYPICAL_PSEUDO_CELLS, EXPECTED_PSEUDO_CELLS = 0.5, 1.0, 5.0


class Tally(NamedTuple):
    """Smoothed `hits` and `misses` by type and gene, and the `cells` of each type."""

    hits: np.ndarray
    misses: np.ndarray
    cells: np.ndarray


@dataclass(frozen=True, eq=False)
class Detections:
    """Which genes are `detected` in some `rows` of a file, whose types are numbered by `codes`.

    `expected` is q by type and gene, where a model gives it beforehand.
    """

    source: Dataset
    rows: np.ndarray
    codes: np.ndarray
    types: int
    thresholds: np.ndarray
    detected: np.ndarray
    expected: np.ndarray | None = None

    def tally(self, among: np.ndarray | bool = True) -> Tally:
        """Count detections in the cells marked by `among`.

        Each type gets pseudo-cells with even odds, and others with the `expected` q, or else with
        each gene's mean rate over the types.
        """
        weights, cells = np.ones(len(self.codes)) * among, np.arange(len(self.codes))
        members = sparse.csr_matrix((weights, (self.codes, cells)), (self.types, len(cells)))
        found, sizes = members @ self.detected, np.bincount(self.codes, weights, self.types)
        prior, q = EXPECTED_PSEUDO_CELLS, self.expected
        if q is None:
            prior, q = TYPICAL_PSEUDO_CELLS, np.mean(found[sizes > 0] / sizes[sizes > 0, None], 0)
        hits = found + EVEN_PSEUDO_CELLS / 2 + prior * q
        return Tally(hits, (sizes + EVEN_PSEUDO_CELLS + prior)[:, None] - hits, sizes.astype(int))

    def q(self, among: np.ndarray | bool = True) -> np.ndarray:
        """Types by genes: the chance of detection in a usual cell."""
        hits, misses, _ = self.tally(among)
        return hits / (hits + misses)


def reference_detections(
    reference: Reference, columns: np.ndarray, settings: InspectorSettings
) -> Detections:
    """Those of the reference's sample."""
    cells, types = reference.sample, len(reference.types)
    values = stored_values(cells, columns)
    counts = values if reference.has_counts else None
    limits = choose_thresholds(reference, columns, settings, counts, cells.codes, REFERENCE_GAIN)
    return Detections(reference.source, cells.rows, cells.codes, types, limits, values > limits)


def choose_thresholds(
    reference: Reference,
    columns: np.ndarray,
    settings: InspectorSettings,
    counts: np.ndarray | None,
    codes: np.ndarray,
    gain: float,
) -> np.ndarray:
    """A stored value above its gene's threshold is a detection. `counts` are of labelled cells."""
    rule = settings.threshold
    if rule == "split" or (rule == "auto" and is_continuous(reference)):
        thresholds = _split_thresholds(reference, columns)
    elif rule == "auto" and counts is not None and len(counts):
        thresholds = _background_thresholds(counts, codes, gain)
    else:
        thresholds = np.full(len(columns), 0 if rule == "auto" else rule)
    named = zip(reference.genes.names[columns], thresholds, strict=True)
    return np.array([settings.thresholds.get(*gene) for gene in named], dtype=np.float32)


def _background_thresholds(counts: np.ndarray, codes: np.ndarray, gain: float) -> np.ndarray:
    """0 for most genes. A gene with a background in most cells, such as insulin in a pancreas, gets
    the count that tells most about the type, if that adds `gain` times what 'above 0' tells."""
    by_type = [counts[codes == code] for code in np.unique(codes)]
    sizes = np.array([len(cells) for cells in by_type])
    weights = np.minimum(sizes, FULL_WEIGHT_CELLS) / np.minimum(sizes, FULL_WEIGHT_CELLS).sum()

    def entropy(q: np.ndarray) -> np.ndarray:
        return entr(q) + entr(1 - q)

    def information(threshold: int) -> np.ndarray:
        hits = np.stack([(cells > threshold).sum(axis=0) for cells in by_type])
        q = (hits + weights @ (hits / sizes[:, None])) / (sizes[:, None] + 1)
        return entropy(weights @ q) - weights @ entropy(q)

    told = np.stack([information(threshold) for threshold in COUNT_THRESHOLDS])
    by_chance = weights @ (1 / sizes)
    worthwhile = told.max(axis=0) - told[0] > np.maximum(gain * told[0], LEAST_GAIN + by_chance)
    return np.where(worthwhile, np.array(COUNT_THRESHOLDS)[told.argmax(axis=0)], 0)


def _split_thresholds(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """Otsu's cut of each marker on the log scale. Types weigh equally, so that the marker of a rare
    type is still cut above its background."""
    sample, transform = reference.sample, reference.transform
    weights = 1 / np.bincount(sample.codes)[sample.codes]
    scale = transform.cofactor if transform.kind == "intensity" else 1.0
    thresholds = []
    for values in sample.raw[:, columns].T.tocsr():
        levels, level_of = np.unique(values.toarray().ravel(), return_inverse=True)
        cut = int(otsu(transform.curve(levels / scale), np.bincount(level_of, weights))[0])
        thresholds.append(levels[cut] if reference.has_counts else levels[cut : cut + 2].mean())
    return np.array(thresholds)
