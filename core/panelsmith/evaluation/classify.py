"""Classify held-out cells from what an assay would report of them, and count the outcome."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import ThreadpoolController

from panelsmith.evaluation.folds import Folds
from panelsmith.progress import Progress, silent
from panelsmith.reference.cells import Cells
from panelsmith.reference.values import Transform

IDENTIFIED_F1 = 0.8
NEIGHBOURS = 5
MOST_DIMENSIONS = 200
COMPONENTS = 40

Classifier = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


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


@dataclass(frozen=True, eq=False)
class Scores:
    """`counts` of held-out cells: folds by true types by predicted types.

    A type without held-out cells has NaN for every figure, and no part in a mean. Within a pair
    that is `ignored`, either type is a right answer; `confusion` and `shares` still show it.
    """

    types: tuple[str, ...]
    counts: np.ndarray
    ignored: np.ndarray

    @cached_property
    def _forgiven(self) -> np.ndarray:
        counts, own = self.counts * ~self.ignored, np.arange(len(self.types))
        counts[:, own, own] += (self.counts * self.ignored).sum(axis=2)
        return counts

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the types, with all folds pooled."""
        return float(np.nanmean(self.f1))

    @property
    def spread(self) -> float:
        """The standard deviation of the folds' own macro F1."""
        if len(self.counts) < 2:
            return float("nan")
        return float(np.std([np.nanmean(_f1(fold)) for fold in self._forgiven], ddof=1))

    @cached_property
    def f1(self) -> np.ndarray:
        return _f1(self._forgiven.sum(axis=0))

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Numbers of cells, true types by predicted types."""
        return pd.DataFrame(self.counts.sum(axis=0), list(self.types), list(self.types))

    @property
    def confusion_table(self) -> pd.DataFrame:
        """`confusion` for a spreadsheet: the scored types' names in a first column."""
        scored = self.confusion[np.isfinite(self.f1)]
        return scored.reset_index(names=free_heading("true_type", self.types))

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of each type's cells that was given to each type."""
        counts = self.counts.sum(axis=0)
        return _ratio(counts, counts.sum(axis=1, keepdims=True))

    @property
    def per_type(self) -> pd.DataFrame:
        """The number of scored `cells`, `recall`, `precision` and `f1` of each type."""
        counts = self._forgiven.sum(axis=0)
        cells, right = counts.sum(axis=1), counts.diagonal()
        precision = np.where(cells > 0, _ratio(right, counts.sum(axis=0)), np.nan)
        columns = {"cells": cells, "recall": _ratio(right, cells), "precision": precision}
        return pd.DataFrame({**columns, "f1": self.f1}, index=pd.Index(self.types, name="type"))

    @property
    def pairs(self) -> pd.DataFrame:
        """Each pair once, the most confused first, in its worse direction.

        `share` and `cells` say how much of `type` was `taken_for` the other. `ignored` pairs
        come last.
        """
        shares = np.nan_to_num(self.shares, nan=-1)
        first, second = np.triu_indices(len(self.types), k=1)
        turned = shares[second, first] > shares[first, second]
        true, called = np.where(turned, second, first), np.where(turned, first, second)
        names = np.array(self.types, dtype=object)
        pairs = pd.DataFrame(
            {
                "type": names[true],
                "taken_for": names[called],
                "share": self.shares[true, called],
                "cells": self.counts.sum(axis=0)[true, called],
                "ignored": self.ignored[true, called],
            }
        ).dropna()
        return pairs.iloc[np.lexsort((-pairs["share"], pairs["ignored"]))].reset_index(drop=True)


def free_heading(wish: str, taken: Collection[str]) -> str:
    """A heading that differs from the user's own names in the other columns."""
    return free_heading(f"{wish}_", taken) if wish in taken else wish


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def _f1(counts: np.ndarray) -> np.ndarray:
    true, called = counts.sum(axis=1), counts.sum(axis=0)
    return _ratio(2 * counts.diagonal(), np.where(true > 0, true + called, 0))


def tally(folds: Folds, predictions: Sequence[np.ndarray]) -> Scores:
    """Count the predictions for the test cells of each fold."""
    types = folds.reference.types
    counts = np.zeros((len(predictions), len(types), len(types)), dtype=np.int32)
    for fold, (_, test), predicted in zip(counts, folds, predictions, strict=True):
        np.add.at(fold, (folds.cells.codes[test], predicted), 1)
    return Scores(types, counts, folds.ignored)


def score_values(
    folds: Folds,
    values_in: Callable[[int], np.ndarray],
    classifier: Classifier = by_logistic,
    progress: Progress = silent,
) -> Scores:
    """Classify every fold. `values_in` gives all cells' values for the fold at some place."""
    predictions = []
    for index, (train, test) in enumerate(folds):
        progress(index / len(folds), f"Scoring fold {index + 1} of {len(folds)}")
        predictions.append(classifier(values_in(index), folds.cells.codes, train, test))
    return tally(folds, predictions)
