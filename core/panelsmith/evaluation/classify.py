"""The two classifiers of the SepSolve paper, and the values that they are shown."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import minimize
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import ThreadpoolController

from panelsmith.evaluation.folds import Folds
from panelsmith.evaluation.scores import Scores, tally
from panelsmith.progress import Progress, silent, step
from panelsmith.reference.cells import Cells
from panelsmith.reference.values import Transform

NEIGHBOURS = 5
MOST_DIMENSIONS = 200
COMPONENTS = 40

Classifier = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@cache
def _thread_pools() -> ThreadpoolController:
    """On matrices this small, waking other threads costs more than they save."""
    return ThreadpoolController()


def centred(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Centring leaves the fitted model as it is, and saves most of the solver's steps."""
    values = values.astype(np.float32)
    values -= train.astype(np.float32) @ values / train.sum()
    return values


def fit_logistic(
    values: np.ndarray, codes: np.ndarray, start: np.ndarray | None = None, steps: int = 200
) -> np.ndarray:
    """Multinomial logistic regression: a row for each code present, its weights then its intercept.

    This is scikit-learn's model, solver and tolerance (C = 1). The loss is written out because
    NumPy's single-precision exponential makes it several times quicker.
    """
    own = np.unique(codes, return_inverse=True)[1], np.arange(len(codes))
    shape = own[0].max() + 1, values.shape[1] + 1

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercepts = np.split(flat.reshape(shape).astype(np.float32), [-1], axis=1)
        odds = weights @ values.T + intercepts
        odds -= odds.max(axis=0)
        right = odds[own].sum(dtype=float)
        totals = np.exp(np.maximum(odds, -50, out=odds), out=odds).sum(axis=0)  # No denormals.
        odds /= totals
        odds[own] -= 1
        slope = np.column_stack([odds @ values + weights, odds.sum(axis=1)])
        total = np.log(totals).sum(dtype=float) - right + (weights**2).sum(dtype=float) / 2
        return total / len(codes), slope.ravel().astype(float) / len(codes)

    first, limits = np.zeros(shape) if start is None else start, {"maxiter": steps, "gtol": 1e-3}
    with _thread_pools().limit(limits=1):
        found = minimize(loss, first.ravel(), jac=True, method="L-BFGS-B", options=limits)
    return found.x.reshape(shape).astype(np.float32)


def by_logistic(
    values: np.ndarray,
    codes: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    start: np.ndarray | None = None,
    steps: int = 200,
) -> np.ndarray:
    """The types of the `test` cells, by a logistic regression on the `train` cells."""
    values = centred(values, train)
    model = fit_logistic(values[train], codes[train], start, steps)
    return np.unique(codes[train])[(values[test] @ model[:, :-1].T + model[:, -1]).argmax(axis=1)]


def by_neighbours(
    values: np.ndarray, codes: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """The types of the `test` cells, by a vote of the nearest `train` cells."""
    values = centred(values, train)
    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        # Distances over many genes are mostly noise, which would make "all genes" a straw man.
        if values.shape[1] > MOST_DIMENSIONS and train.sum() > COMPONENTS:
            components = PCA(COMPONENTS, svd_solver="randomized", iterated_power=2, random_state=0)
            values = components.fit(values[train]).transform(values)
        # Weights by distance settle a tied vote without favouring the type that sorts first.
        voters = KNeighborsClassifier(NEIGHBOURS, weights="distance", algorithm="brute")
        return voters.fit(values[train], codes[train]).predict(values[test])


def amounts(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """What the probes report: counts or intensities as stored, and other values unlogged."""
    stored = cells.raw[:, columns].toarray().astype(float)
    if cells.transform.kind == "log":
        return np.maximum(cells.transform.linear(stored), 0)
    return stored * cells.transform.scale(np.ones(1), columns)


def thinned(counts: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Each molecule is kept with the chance `share`."""
    return rng.binomial(np.rint(counts).astype(np.int64), share).astype(float)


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


def filled(values: np.ndarray, cells: Cells, columns: np.ndarray, among: np.ndarray) -> np.ndarray:
    """`values` in which a cell `among` some borrows the genes that its file lacks.

    It borrows from another of them, of its own type if there is one, so a gap says nothing.
    """
    patterns, pattern_of = np.unique(cells.donors.measured[:, columns], axis=1, return_inverse=True)
    values, rng = values if patterns.all() else values.copy(), np.random.default_rng(0)
    for number, files in enumerate(patterns.T):
        has, genes = files[cells.file], np.flatnonzero(pattern_of.ravel() == number)
        for code in np.unique(cells.codes[among & ~has]) if (among & has).any() else ():
            own = among & (cells.codes == code)
            lenders = np.flatnonzero(has & (own if (own & has).any() else among))
            lent = values[np.ix_(rng.choice(lenders, (own & ~has).sum()), genes)]
            values[np.ix_(own & ~has, genes)] = lent
    return values


def predict(
    cells: Cells,
    columns: np.ndarray,
    read: np.ndarray,
    fold: tuple[np.ndarray, np.ndarray],
    classifier: Classifier = by_logistic,
    measured_as: Transform | None = None,
) -> np.ndarray:
    """The types of a fold's test cells, from what was `read` of `columns` in all `cells`.

    That is log values, or else `amounts` to be `measured_as` a transform says. Each cell is judged
    on the genes that both its own file and the training cells have.
    """
    train, test = fold
    measured, file, called = (
        cells.donors.measured[:, columns],
        cells.file,
        np.zeros_like(cells.codes),
    )
    usable = measured & measured[np.unique(file[train])].any(axis=0)
    read = filled(read, cells, columns, train)
    for genes in np.unique(usable[np.unique(file[test])], axis=0):
        some = test & (usable == genes).all(axis=1)[file]
        values = read if genes.all() else read[:, genes] if genes.any() else 0 * read[:, :1]
        values = as_measured(values, measured_as) if measured_as else values
        called[some] = classifier(values, cells.codes, train, some)
    return called[test]


def score_panels(
    folds: Folds,
    panels: Sequence[np.ndarray],
    classifier: Classifier = by_logistic,
    progress: Progress = silent,
    *,
    detection: float | None = None,
) -> Scores:
    """Classify each fold by its own columns; with `detection`, as an assay would measure them."""
    cells, predictions, last = folds.cells, [], None
    transform = None if detection is None else cells.transform
    if transform and transform.kind == "counts" and folds.by_file:
        transform = replace(transform, kind="linear")  # Totals differ between files.
    for index, fold in enumerate(folds):
        step(progress, index, len(folds), "Testing, round")
        # In the order of their names, so that the order of a list cannot tip a close call.
        columns = folds.reference.genes.by_name(panels[index])
        if last is None or not np.array_equal(columns, last):
            read = cells.values(columns) if detection is None else amounts(cells, columns)
            if detection is not None and detection < 1:
                # The cells come in a seeded order, so this draw too changes with the user's seed.
                read = thinned(read, detection, np.random.default_rng(0))
        last = columns
        predictions.append(predict(cells, columns, read, fold, classifier, transform))
    return tally(folds, predictions)
