"""The two classifiers of the SepSolve paper, and the values that they are shown."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import ThreadpoolController

from panelsmith.reference.cells import Cells
from panelsmith.reference.values import Transform

NEIGHBOURS = 5
MOST_DIMENSIONS = 200
COMPONENTS = 40


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _small_fit() -> Iterator[None]:
    # On matrices this small, waking other threads costs more than they save. A fit that stops at
    # its limit of steps, or has many rare types, is still judged fairly by the held-out cells.
    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def centred(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Centring leaves the fitted model as it is, and saves most of the solver's steps."""
    return (values - values[train].mean(axis=0)).astype(np.float32)


def fit_logistic(
    values: np.ndarray, codes: np.ndarray, start: np.ndarray | None = None, steps: int = 200
) -> LogisticRegression:
    """Multinomial logistic regression on centred values. `start` holds weights, then intercepts."""
    model = LogisticRegression(max_iter=steps, tol=1e-3, warm_start=start is not None)
    if start is not None:
        model.coef_, model.intercept_ = start[:, :-1], start[:, -1]
    with _small_fit():
        return model.fit(values, codes)


def by_logistic(
    values: np.ndarray, codes: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """The types of the `test` cells, by a logistic regression on the `train` cells."""
    values = centred(values, train)
    return fit_logistic(values[train], codes[train]).predict(values[test])


def by_neighbours(
    values: np.ndarray, codes: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """The types of the `test` cells, by a vote of the nearest `train` cells."""
    values = centred(values, train)
    with _small_fit():
        # Distances over many genes are mostly noise, which would make "all genes" a straw man.
        if values.shape[1] > MOST_DIMENSIONS and train.sum() > COMPONENTS:
            components = PCA(COMPONENTS, svd_solver="randomized", random_state=0)
            values = components.fit(values[train]).transform(values)
        # Weights by distance settle a tied vote without favouring the type that sorts first.
        voters = KNeighborsClassifier(NEIGHBOURS, weights="distance", algorithm="brute")
        return voters.fit(values[train], codes[train]).predict(values[test])


def amounts(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """What the probes report: counts or intensities as stored, and other values unlogged."""
    stored = cells.raw[:, columns].toarray().astype(float)
    if cells.transform.kind == "log":
        return np.maximum(cells.transform.linear(stored), 0)
    return stored


def thinned(counts: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Each molecule is kept with the chance `share`."""
    return rng.binomial(np.rint(counts).astype(np.int64), share).astype(float)


def measure(cells: Cells, columns: np.ndarray, detection: float = 1.0) -> np.ndarray:
    """The values `as_measured` by an assay that finds the share `detection` of the counts."""
    reported = amounts(cells, columns)
    if detection < 1:
        # The cells come in a seeded order, so this draw too changes with the user's seed.
        reported = thinned(reported, detection, np.random.default_rng(0))
    return as_measured(reported, cells.transform)


def as_measured(reported: np.ndarray, transform: Transform) -> np.ndarray:
    """Log values from the panel's `amounts` alone.

    Each cell is scaled to the median total of the panel. An assay also sees that total, so it is
    a last column; but not for normalised values, where it would bring back the other genes.
    Intensities are never normalised.
    """
    if transform.kind == "intensity":
        return transform.curve(reported / transform.cofactor)
    totals = reported.sum(axis=1, keepdims=True)
    usual = np.median(totals[totals > 0]) if totals.any() else 1.0
    values = np.log1p(reported * usual / np.where(totals > 0, totals, 1))
    if transform.kind in ("counts", "antibody"):
        return np.hstack([values, np.log1p(totals)])
    return values
