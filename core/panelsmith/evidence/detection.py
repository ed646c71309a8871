"""Decide which markers a cell shows, and how deeply it was measured."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr

from panelsmith.evidence.settings import Threshold
from panelsmith.reference.cells import Cells
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import row_sums

MOSTLY_FILLED = 0.8
COUNT_THRESHOLDS = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256)
LEAST_GAIN, FULL_VOICE = 0.03, 20
Depth = Literal["counts", "genes", "none"]

DEPTH_STEP = 0.1  # Cells within about 10% of each other's depth share one table of q.
FIXED, BACKGROUND, SPLIT = range(3)


def is_continuous(reference: Reference) -> bool:
    """Whether nearly every cell has some signal, so that 'above zero' would tell nothing."""
    layer, raw = reference.reading.stored, reference.sample.raw
    if not reference.transform.is_rna or layer.modality != "rna":
        return True
    return not reference.has_counts and raw.nnz > MOSTLY_FILLED * raw.shape[0] * raw.shape[1]


def background_thresholds(counts: np.ndarray, codes: np.ndarray, gain: float) -> np.ndarray:
    """0 for most genes. A gene with a background in most cells, such as insulin in a pancreas, gets
    the count that tells most about the type, if that adds `gain` times what 'above 0' tells."""
    members = [codes == code for code in np.unique(codes)]
    sizes = np.array([member.sum() for member in members])
    voice = np.minimum(sizes, FULL_VOICE) / np.minimum(sizes, FULL_VOICE).sum()
    by_type = [counts[member] for member in members]

    def entropy(q: np.ndarray) -> np.ndarray:
        return entr(q) + entr(1 - q)

    def information(threshold: int) -> np.ndarray:
        hits = np.stack([(cells > threshold).sum(axis=0) for cells in by_type])
        q = (hits + voice @ (hits / sizes[:, None])) / (sizes[:, None] + 1)
        return entropy(voice @ q) - voice @ entropy(q)

    told = np.stack([information(threshold) for threshold in COUNT_THRESHOLDS])
    by_chance = voice @ (1 / sizes)
    worthwhile = told.max(axis=0) - told[0] > np.maximum(gain * told[0], LEAST_GAIN + by_chance)
    return np.where(worthwhile, np.array(COUNT_THRESHOLDS)[told.argmax(axis=0)], 0)


def split_thresholds(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """Otsu's cut of each marker into a low and a high group, on the log scale.

    Types are weighted equally, so that the marker of a rare type is still cut above its background.
    """
    sample, transform = reference.sample, reference.transform
    weights = 1 / np.bincount(sample.codes)[sample.codes]
    scale = transform.cofactor if transform.kind == "intensity" else 1.0
    markers = sample.raw[:, columns].tocsc()
    thresholds = np.empty(len(columns))
    for position in range(len(columns)):
        levels, level_of = np.unique(markers[:, [position]].toarray().ravel(), return_inverse=True)
        if len(levels) == 1:
            thresholds[position] = levels[0]
            continue
        mass = np.bincount(level_of, weights) / weights.sum()
        curved = transform.curve(levels.astype(float) / scale)
        below = np.cumsum(mass)[:-1]
        gap = np.cumsum(mass * (curved - mass @ curved))[:-1]
        cut = int(np.argmax(gap**2 / (below * (1 - below))))
        thresholds[position] = levels[cut] if reference.has_counts else levels[cut : cut + 2].mean()
    return thresholds


@dataclass(frozen=True, eq=False)
class Observed:
    """Cells by markers: the values as stored, and each cell's depth."""

    values: np.ndarray
    thresholds: np.ndarray
    totals: np.ndarray

    def __len__(self) -> int:
        return len(self.totals)

    @cached_property
    def detected(self) -> np.ndarray:
        return self.values > self.thresholds

    @cached_property
    def depth(self) -> np.ndarray:
        """The logarithm of the totals, in steps."""
        return np.round(np.log1p(self.totals) / DEPTH_STEP) * DEPTH_STEP

    def take(self, which: np.ndarray | slice) -> Observed:
        return Observed(self.values[which], self.thresholds, self.totals[which])


@dataclass(frozen=True, eq=False)
class Detector:
    """Reads markers from rows of one matrix. A value above its threshold is a detection.

    Depth is the sum of the counts, or the number of genes seen.
    """

    columns: np.ndarray
    thresholds: np.ndarray
    rules: np.ndarray
    """Where each threshold comes from: FIXED by the user, BACKGROUND (see `tuned`) or SPLIT."""
    depth: Depth

    def observe(self, raw: sparse.csr_matrix) -> Observed:
        values = raw[:, self.columns].astype(np.float32).toarray()
        if self.depth == "none":
            return Observed(values, self.thresholds, np.ones(len(values)))
        amounts = raw if self.depth == "counts" else raw > 0
        return Observed(values, self.thresholds, row_sums(amounts))

    def of(self, columns: np.ndarray) -> Detector:
        """For these of its markers, in this order."""
        at = pd.Index(self.columns).get_indexer(columns)
        return Detector(columns, self.thresholds[at], self.rules[at], self.depth)

    def tuned(self, cells: Observed, codes: np.ndarray, gain: float = 1) -> Detector:
        """With the thresholds that follow the background chosen on these labelled cells."""
        free, thresholds = self.rules == BACKGROUND, self.thresholds.copy()
        thresholds[free] = background_thresholds(cells.values[:, free], codes, gain)
        return replace(self, thresholds=thresholds)


def make_detector(
    reference: Reference, columns: np.ndarray, threshold: Threshold, by_gene: Mapping[str, float]
) -> Detector:
    """The detector for the reference's own cells. Thresholds are in the units of its matrix."""
    continuous, names = is_continuous(reference), reference.genes.names[columns]
    rule, thresholds = FIXED, np.zeros(len(columns))
    if threshold == "split" or (threshold == "auto" and continuous):
        rule, thresholds = SPLIT, split_thresholds(reference, columns)
    elif threshold != "auto":
        thresholds[:] = threshold
    elif reference.has_counts:
        rule = BACKGROUND
    own = names.isin(list(by_gene))
    thresholds[own] = [by_gene[gene] for gene in names[own]]
    depth: Depth = "counts" if reference.has_counts else "none" if continuous else "genes"
    return Detector(columns, thresholds.astype(np.float32), np.where(own, FIXED, rule), depth)


def marker_values(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """Stored values. Where a cell's file lacks a gene, it borrows from others of its type."""
    values, measured = cells.raw[:, columns].astype(np.float32).toarray(), cells.measured(columns)
    for gene in np.flatnonzero(~measured.all(axis=0) & measured.any(axis=0)):
        rng, known = np.random.default_rng(columns[gene]), measured[:, gene]
        for code in np.unique(cells.codes[~known]):
            own = cells.codes == code
            lenders = own & known if (own & known).any() else known
            values[own & ~known, gene] = rng.choice(values[lenders, gene], (own & ~known).sum())
    return values
