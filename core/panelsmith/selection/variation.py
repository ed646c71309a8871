"""The leading patterns of variation within types, and how much of them a panel recovers.

They are principal components of the cells once type, donor, batch and depth are taken out.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.genes.families import family_members
from panelsmith.reference.cells import Cells, hashed, sample_per_type
from panelsmith.reference.donors import donor_columns
from panelsmith.reference.reference import Reference
from panelsmith.selection.profiles import UNSPECIFIC

SAMPLE_CELLS = 4_000
VARIABLE_GENES, BRIGHT_GENES = 2_000, 300
PATTERNS, SPARE_PATTERNS = 20, 10
RIDGE = 0.2
TREND_BINS = 16
BATCH = re.compile("batch|library|lane|plate|study|platform", re.IGNORECASE)
SHRINKAGE_CELLS = 3
"""Half of the mean of this many cells is taken out, or many donors would leave no variation."""


@dataclass(frozen=True, eq=False)
class Variation:
    """`loadings` (`columns` by patterns) give any cell's patterns, and `cells` have `scores`."""

    cells: Cells
    columns: np.ndarray
    loadings: np.ndarray
    scores: np.ndarray


def variation_recovered(training: Reference, unseen: Cells, columns: np.ndarray) -> np.ndarray:
    """For each `unseen` cell, its variation and what a panel leaves of it, as two rows.

    Variation is the squared length of a cell's patterns, which come from `training`, as does the
    ridge regression that predicts them from the panel. Sum the rows over any cells: the share
    recovered is 1 - left / variation.
    """
    variation = variation_of(training)

    def patterns(cells: Cells) -> np.ndarray:
        return _residuals(training, cells, variation.columns) @ variation.loadings

    known, panel = patterns(variation.cells), _within_types(training, variation.cells, columns)
    ridge = RIDGE * len(panel) * np.eye(len(columns))
    slopes = np.linalg.solve(panel.T @ panel + ridge, panel.T @ known)
    actual = patterns(unseen)
    left = actual - _within_types(training, unseen, columns) @ slopes
    return np.array([(actual**2).sum(axis=1), (left**2).sum(axis=1)])


def variation_of(reference: Reference) -> Variation:
    return reference.derived(_variation)


def _variation(reference: Reference) -> Variation:
    from sklearn.utils.extmath import randomized_svd  # Slow to import, and not always needed.

    genes, cells = reference.genes, _some_cells(reference)
    sound = ~np.any([family_members(genes, family) for family in UNSPECIFIC], axis=0)
    columns = _varying(reference, np.flatnonzero(sound) if sound.any() else np.arange(len(genes)))
    residuals = _residuals(reference, cells, columns)
    rank = min(PATTERNS + SPARE_PATTERNS, *residuals.shape)
    scores, sizes, loadings = randomized_svd(residuals, rank, n_iter=4, random_state=0)
    # The last spare pattern shows how large one is that holds only noise.
    signal = np.sqrt((sizes**2 - (sizes[-1] ** 2 if rank > PATTERNS else 0)).clip(0))[:PATTERNS]
    shrunk = loadings[:PATTERNS].T * signal / np.maximum(sizes[:PATTERNS], 1e-9)
    return Variation(cells, columns, shrunk, scores[:, :PATTERNS] * signal)


def excess_variance(reference: Reference) -> np.ndarray:
    """Types by genes: the variance beyond what is usual for that type's genes of like mean."""
    excess = []
    for mean, variance in zip(reference.summary.mean, reference.summary.variance, strict=True):
        place = (mean - mean.min()) / max(np.ptp(mean), 1e-12)
        bins = (place * TREND_BINS).round(6).astype(np.intp)
        genes = np.bincount(bins)
        at, usual = (np.bincount(bins, x)[genes > 0] / genes[genes > 0] for x in (mean, variance))
        excess.append(variance - np.interp(mean, at, usual))
    return np.array(excess)


def _some_cells(reference: Reference) -> Cells:
    """Drawn and ordered by their values, so that the order of the file changes nothing."""
    sample = reference.sample
    identity = sample.raw @ (hashed(reference.genes.names) % 2**24).astype(float)
    rows = sample_per_type(sample.codes, pd.Index(identity.round(2).astype(str)), SAMPLE_CELLS)
    return sample.take(rows[np.lexsort((identity[rows], sample.codes[rows]))])


def _varying(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """The genes that vary within types more than others of like mean do, and the brightest."""
    summary, columns = reference.summary, reference.genes.by_name(columns)
    weights = np.sqrt(summary.sizes)
    excess = weights @ excess_variance(reference)[:, columns]
    varying = np.argsort(-np.round(excess, 6), kind="stable")[:VARIABLE_GENES]
    bright = np.argsort(-(weights @ summary.mean[:, columns]).round(6), kind="stable")
    return columns[np.union1d(varying, bright[:BRIGHT_GENES])]


def _within_types(reference: Reference, cells: Cells, columns: np.ndarray) -> np.ndarray:
    return _centred(reference, cells, cells.values(columns).astype(np.float32))


def _residuals(reference: Reference, cells: Cells, columns: np.ndarray) -> np.ndarray:
    """RNA is taken by its square root, on which counting noise is the same for every gene."""
    if cells.transform.is_rna:
        scaled = cells.raw[:, columns].astype(np.float32).toarray()
        scaled *= cells.factors[:, None]
        values = np.sqrt(np.maximum(cells.transform.linear(scaled), 0), dtype=np.float32)
    else:
        values = cells.values(columns).astype(np.float32)
    return _without_depth(reference, cells, _centred(reference, cells, values))


def _centred(reference: Reference, cells: Cells, values: np.ndarray) -> np.ndarray:
    """Less the means of each cell's type, donor and batch. This changes `values`."""
    obs, ones = reference.source.obs, np.ones(len(cells))
    batches = [name for name in donor_columns(obs) if BATCH.search(str(name))]
    values = _without(values, cells.codes, ones)
    for group in (cells.donor, *(obs[name].iloc[cells.rows].factorize()[0] for name in batches)):
        if np.ptp(group):
            group = group - group.min()
            values = _without(values, group, ones, 1)
            values = _without(
                values, group * len(reference.types) + cells.codes, ones, SHRINKAGE_CELLS
            )
    return values


def _without_depth(reference: Reference, cells: Cells, values: np.ndarray) -> np.ndarray:
    """Less each type's slope on log depth. Where totals are gone, the genes detected tell it."""
    if not cells.transform.is_rna:
        return values
    counted = cells.transform.kind == "counts"
    depth = -np.log(cells.factors) if counted else np.log1p(np.diff(cells.raw.indptr))
    return _without(values, cells.codes, _centred(reference, cells, depth[:, None])[:, 0])


def _without(
    values: np.ndarray, blocks: np.ndarray, along: np.ndarray, ridge: float = 1e-9
) -> np.ndarray:
    """What a regression on `along` within each block leaves of `values`, which it changes."""
    unit = along / np.sqrt(np.bincount(blocks, along**2)[blocks] + ridge)
    basis = sparse.csr_array((unit.astype(values.dtype), (np.arange(len(blocks)), blocks)))
    values -= basis @ (basis.T @ values)
    return values
