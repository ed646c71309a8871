"""Genes for variation within types, and how much of that variation a panel recovers.

The cells' leading patterns of variation are found once type, donor, batch and depth are taken out.
Several clusterings on those patterns give groups of like cells, and genes are added by forward
regression onto the groups. Unlike the patterns themselves, groups give a rare state its due.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.genes.families import family_members
from panelsmith.reference.cells import Cells, hashed, sample_per_type
from panelsmith.reference.donors import donor_columns
from panelsmith.reference.reference import Reference
from panelsmith.selection.contrasts import variance_trend
from panelsmith.selection.problem import NEARLY_AS_WELL
from panelsmith.selection.profiles import UNSPECIFIC

MOST_CELLS = 4_000
VARIABLE_GENES, BRIGHT_GENES = 2_000, 300
PATTERNS, SPARE_PATTERNS = 20, 10
GROUPS, CLUSTERINGS = 24, 8
SMALLEST_GROUP = 10
"""A group of this many cells counts half, so that a few odd cells draw no gene."""
RIDGE, NOISE_FLOOR = 0.2, 0.5
"""Added to each gene's variance: to keep a regression stable, and to favour large differences."""
SHORTLIST = 500
BATCH = re.compile("batch|library|lane|plate|study|platform", re.IGNORECASE)
FEW_CELLS = 3
"""Half of the mean of this many cells is taken out, or many donors would leave no variation."""

Fits = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Variation:
    """`loadings` (`columns` by patterns) give any cell's patterns; `groups` is cells by groups."""

    cells: Cells
    columns: np.ndarray
    loadings: np.ndarray
    groups: np.ndarray

    @cached_property
    def links(self) -> np.ndarray:
        """Every gene's covariance with the groups, in its own standard deviations."""
        values = self.cells.sparse_values().astype(np.float32)
        mean, squares = (np.asarray(x.mean(axis=0)).ravel() for x in (values, values.power(2)))
        return values.T @ self.groups / np.sqrt(squares - mean**2 + NOISE_FLOOR)[:, None]


_VARIATIONS: WeakKeyDictionary[Reference, Variation] = WeakKeyDictionary()


def state_genes(
    reference: Reference,
    allowed: np.ndarray,
    given: np.ndarray,
    count: int,
    fits: Fits | None = None,
    preferred: Sequence[int] | np.ndarray = (),
    widespread: float = 1,
) -> Iterator[int]:
    """Yield up to `count` of the `allowed` columns, each adding most to `given` and those before.

    `fits` is asked before every step which columns may still join, as under a budget. A gene that
    most cells of most types show has its gain multiplied by `widespread`.
    A gene's gain is the part of the groups' variance that it explains and the others do not:
    |cov(gene, groups)|^2 / (var(gene) + floor), both conditional on the genes so far.
    """
    variation, given = variation_of(reference), reference.genes.by_name(given)
    offered = np.setdiff1d(allowed, given)
    offered = _varying(reference, offered[fits(offered)] if fits else offered, count)
    wished = np.setdiff1d(np.intersect1d(allowed, preferred).astype(np.intp), [*given, *offered])
    offered = np.concatenate([offered, reference.genes.by_name(wished)])
    values = _within_types(reference, variation.cells, np.concatenate([given, offered]))
    shared, floor = values.T @ variation.groups, NOISE_FLOOR * len(values)
    alone = (shared**2).sum(axis=1) / (np.einsum("ij,ij->j", values, values) + floor)
    best = np.argsort(-alone[len(given) :], kind="stable")[: SHORTLIST + count]
    kept = np.concatenate([np.arange(len(given)), len(given) + np.sort(best)])
    values, columns = values[:, kept], np.concatenate([given, offered])[kept]
    gram, shared = (values.T @ values).astype(float), shared[kept].astype(float)
    free, variances = np.arange(len(kept)) >= len(given), gram.diagonal() + floor
    favour = np.where(np.isin(columns, preferred), 1 / NEARLY_AS_WELL, 1)
    favour[np.median(reference.summary.detection_rate[:, columns], axis=0) > 0.5] *= widespread
    factor = np.zeros((len(given) + count, len(kept)))  # The rows of a Cholesky factor.
    for step in range(len(factor)):
        gene = step
        if step >= len(given):
            if not (usable := free & fits(columns) if fits else free).any():
                return
            gains = favour * np.einsum("ij,ij->i", shared, shared) / variances
            gene = int(np.where(usable, gains, -1).argmax())
            free[gene] = False
            yield int(columns[gene])
        spread = np.sqrt(variances[gene])
        factor[step] = (gram[gene] - factor[:step, gene] @ factor[:step]) / spread
        shared -= np.outer(factor[step], shared[gene] / spread)
        variances = variances - factor[step] ** 2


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


def shared_variation(reference: Reference, column: int, others: np.ndarray) -> np.ndarray:
    """How much of a gene's link to the groups of like cells each other gene has, from 0 to 1."""
    variation = variation_of(reference)
    links = variation.links[[column, *others]]
    own = links[0] @ links[0]
    overlap = (links[1:] @ links[0]).clip(0)
    return (
        overlap**2 / np.maximum(own * np.maximum((links[1:] ** 2).sum(axis=1), own), 1e-12)
    ).round(6)


def variation_of(reference: Reference) -> Variation:
    """Computed once for each reference."""
    if reference not in _VARIATIONS:
        from sklearn.utils.extmath import randomized_svd  # Slow to import, and not always needed.

        genes, cells = reference.genes, _some_cells(reference)
        sound = ~np.any([family_members(genes, family) for family in UNSPECIFIC], axis=0)
        columns = _varying(
            reference, np.flatnonzero(sound) if sound.any() else np.arange(len(genes))
        )
        residuals = _residuals(reference, cells, columns)
        rank = min(PATTERNS + SPARE_PATTERNS, *residuals.shape)
        scores, sizes, loadings = randomized_svd(residuals, rank, n_iter=4, random_state=0)
        # The last spare pattern shows how large one is that holds only noise.
        signal = np.sqrt((sizes**2 - (sizes[-1] ** 2 if rank > PATTERNS else 0)).clip(0))[:PATTERNS]
        groups = _groups(reference, cells, scores[:, :PATTERNS] * signal)
        shrunk = loadings[:PATTERNS].T * signal / np.maximum(sizes[:PATTERNS], 1e-9)
        _VARIATIONS[reference] = Variation(cells, columns, shrunk, groups)
    return _VARIATIONS[reference]


def _some_cells(reference: Reference) -> Cells:
    """Drawn and ordered by their values, so that the order of the file changes nothing."""
    sample = reference.sample
    identity = sample.raw @ (hashed(reference.genes.names) % 2**24).astype(float)
    rows = sample_per_type(sample.codes, pd.Index(identity.round(2).astype(str)), MOST_CELLS)
    return sample.take(rows[np.lexsort((identity[rows], sample.codes[rows]))])


def _varying(reference: Reference, columns: np.ndarray, more: int = 0) -> np.ndarray:
    """The genes that vary within types more than others of like mean do, and the brightest."""
    summary, columns = reference.summary, reference.genes.by_name(columns)
    weights = np.sqrt(summary.sizes)
    excess = sum(
        weight * (variance - variance_trend(mean, variance))[columns]
        for weight, mean, variance in zip(weights, summary.mean, summary.variance, strict=True)
    )
    varying = np.argsort(-np.round(excess, 6), kind="stable")[: VARIABLE_GENES + more]
    bright = np.argsort(-(weights @ summary.mean[:, columns]).round(6), kind="stable")
    return columns[np.union1d(varying, bright[:BRIGHT_GENES])]


def _groups(reference: Reference, cells: Cells, patterns: np.ndarray) -> np.ndarray:
    """Memberships of small groups within the types, scaled so that each group counts alike."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    directions = patterns / np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), 1e-9)
    types = np.eye(cells.codes.max() + 1, dtype=np.float32)[cells.codes]
    points = np.hstack([directions, types])
    typical, memberships = max(GROUPS, 3 * types.shape[1]), []
    for seed, count in enumerate(np.geomspace(typical / 1.5, typical * 1.5, CLUSTERINGS)):
        count = int(np.clip(len(cells) // SMALLEST_GROUP, 1, count))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Twin cells.
            group = KMeans(count, n_init=1, max_iter=20, random_state=seed).fit_predict(points)
        memberships.append(np.eye(count, dtype=np.float32)[group])
    groups = _without_depth(reference, cells, _centred(reference, cells, np.hstack(memberships)))
    return groups / np.sqrt((groups**2).sum(axis=0) + SMALLEST_GROUP)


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
            values = _without(values, group * len(reference.types) + cells.codes, ones, FEW_CELLS)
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
