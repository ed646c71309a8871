"""The two classifiers of the SepSolve paper, and the values that they are shown."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import ThreadpoolController

from panelsmith.evaluation.folds import Folds
from panelsmith.evaluation.scores import Scores
from panelsmith.progress import Progress, silent, step
from panelsmith.reference.cells import Cells, filled
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.values import Transform

MAX_NEIGHBOUR_GENES, NEIGHBOUR_COMPONENTS = 200, 40
"""Distances over more genes are mostly noise, so neighbours are found among their components."""

Classifier = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From values, types, and masks of the training and test cells to the types of the test cells."""

_thread_pools = cache(ThreadpoolController)


def fit_predict(
    model: Any, values: np.ndarray, codes: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    # Centring leaves the fitted model as it is, and saves most of the solver's steps.
    values = (values - values[train].mean(axis=0)).astype(np.float32)
    # On matrices this small, threads cost more than they save. The warnings are about small types.
    with _thread_pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        return model.fit(values[train], codes[train]).predict(values[test])


def by_logistic(
    values: np.ndarray,
    codes: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    earlier: dict[tuple[bytes, int], LogisticRegression] | None = None,
) -> np.ndarray:
    """Logistic regression. `earlier` collects each fold's first model, for later fits to resume."""
    earlier, key = {} if earlier is None else earlier, (train.tobytes(), values.shape[1])
    model = deepcopy(earlier.get(key, LogisticRegression(tol=1e-3, max_iter=200, warm_start=True)))
    earlier.setdefault(key, model)
    return fit_predict(model, values, codes, train, test)


def by_neighbours(
    values: np.ndarray, codes: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Five nearest neighbours, weighted so that a tie does not favour the type that sorts first."""
    model = KNeighborsClassifier(weights="distance", algorithm="brute")
    if values.shape[1] > MAX_NEIGHBOUR_GENES and train.sum() > NEIGHBOUR_COMPONENTS:
        pca = PCA(NEIGHBOUR_COMPONENTS, svd_solver="randomized", iterated_power=2, random_state=0)
        model = make_pipeline(pca, model)
    return fit_predict(model, values, codes, train, test)


def amounts(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """What the probes report: counts or intensities as stored, and other values unlogged."""
    stored = cells.raw[:, columns].toarray().astype(float)
    if cells.transform.kind == "log":
        return np.maximum(cells.transform.linear(stored), 0)
    return stored * cells.transform.scale(np.ones(1), columns)


def remeasured(folds: Folds, reported: np.ndarray, measurement: Measurement) -> np.ndarray:
    """The `amounts` of the folds' cells in another assay.

    Signal spills only within a fold and a file, so no held-out molecule is trained on.
    """
    if measurement.efficiency >= 1 and not measurement.spill:
        return reported
    # The cells come in a seeded order, so these draws too change with the user's seed.
    rng, neighbours = np.random.default_rng(0), np.arange(len(reported))
    places = folds.fold * len(folds.cells.donors.files) + folds.cells.file
    for place in np.unique(places):
        ring = rng.permutation(np.flatnonzero(places == place))
        neighbours[ring] = np.roll(ring, 1)
    if folds.reference.has_counts:
        return measurement.remeasure(reported, rng, neighbours)
    return measurement.mean(reported, reported[neighbours])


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


def score_values(
    folds: Folds,
    by_fold: Callable[[int], tuple[np.ndarray, np.ndarray]],
    transform: Transform | None,
    classifier: Classifier = by_logistic,
    progress: Progress = silent,
) -> Scores:
    """Classify each fold by the columns and values that `by_fold` gives for its place.

    They are log values or, with a `transform`, `amounts` to be taken `as_measured`. Each cell is
    judged on the genes that both its own file and the training cells have.
    """
    cells, file, called = folds.cells, folds.cells.file, np.zeros_like(folds.cells.codes)
    for index, (train, test) in enumerate(folds):
        step(progress, index, len(folds), "Testing, round")
        columns, read = by_fold(index)
        measured, read = cells.donors.measured[:, columns], filled(read, cells, columns, train)
        usable = measured & measured[np.unique(file[train])].any(axis=0)
        for genes in np.unique(usable[np.unique(file[test])], axis=0):
            some = test & (usable == genes).all(axis=1)[file]
            values = read if genes.all() else read[:, genes] if genes.any() else 0 * read[:, :1]
            values = as_measured(values, transform) if transform else values
            called[some] = classifier(values, cells.codes, train, some)
    return Scores(folds, cells.codes.astype(np.intp), called, folds.fold).only(folds.scored)


def score_panels(
    folds: Folds,
    panels: Sequence[np.ndarray],
    measurement: Measurement | None,
    progress: Progress = silent,
    classifier: Classifier = by_logistic,
) -> Scores:
    """Classify each fold by its own panel's counts alone, as the `measurement` would see them.

    Without one, values are normalised by each cell's whole total, which no targeted assay knows.
    """
    cells, transform = folds.cells, folds.cells.transform
    if transform.kind == "counts" and folds.by_file:
        transform = replace(transform, kind="linear")  # Totals differ between files.

    def read(index: int) -> tuple[np.ndarray, np.ndarray]:
        # In the order of their names, so that the order of a list cannot tip a close call.
        columns = folds.reference.genes.by_name(panels[index])
        if measurement is None:
            return columns, cells.values(columns)
        return columns, remeasured(folds, amounts(cells, columns), measurement)

    return score_values(folds, read, transform if measurement else None, classifier, progress)
