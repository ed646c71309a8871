"""From held-out predictions to F1, recall, precision and confusion."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from panelsmith.evaluation.folds import Folds

IDENTIFIED_F1 = 0.8


@dataclass(frozen=True, eq=False)
class Scores:
    """`counts` of held-out cells: folds by true types by predicted types.

    A type without held-out cells has NaN for every figure, and no part in a mean. Within a pair
    that is `ignored`, either type is a right answer; `confusion` and `shares` still show it. If
    only some types are `wanted`, the others have no figures either. `called` is the type given to
    each of the folds' cells, or -1.
    """

    types: tuple[str, ...]
    counts: np.ndarray
    ignored: np.ndarray
    wanted: np.ndarray
    called: np.ndarray

    @cached_property
    def _forgiven(self) -> np.ndarray:
        counts, own = self.counts * ~self.ignored, np.arange(len(self.types))
        counts[:, own, own] += (self.counts * self.ignored).sum(axis=2)
        return counts

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the types, with all folds pooled."""
        return float(pd.Series(self.f1).mean())

    @property
    def spread(self) -> float:
        """The standard deviation of the folds' own macro F1."""
        return float(pd.DataFrame(map(self._f1, self._forgiven)).mean(axis=1).std())

    @cached_property
    def f1(self) -> np.ndarray:
        return self._f1(self._forgiven.sum(axis=0))

    def _f1(self, counts: np.ndarray) -> np.ndarray:
        true, called = counts.sum(axis=1), counts.sum(axis=0)
        return _ratio(2 * counts.diagonal(), np.where((true > 0) & self.wanted, true + called, 0))

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Numbers of cells, true types by predicted types."""
        return pd.DataFrame(self.counts.sum(axis=0), list(self.types), list(self.types))

    @property
    def confusion_table(self) -> pd.DataFrame:
        """`confusion` for a spreadsheet: the scored types' names in a first column."""
        scored = self.confusion[self.confusion.any(axis=1)]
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
        table = pd.DataFrame(
            {"recall": _ratio(right, cells), "precision": _ratio(right, counts.sum(axis=0))},
            index=pd.Index(self.types, name="type"),
        ).assign(f1=self.f1)
        table[np.isnan(self.f1)] = np.nan
        return table.assign(cells=cells)[["cells", "recall", "precision", "f1"]]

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


def count_calls(folds: Folds, calls: Sequence[tuple[np.ndarray, np.ndarray]]) -> Scores:
    """Scores from the true and the called types of some sets of cells."""
    types = folds.reference.types
    counts = np.zeros((len(calls), len(types), len(types)), dtype=np.int32)
    for some, true_and_called in zip(counts, calls, strict=True):
        np.add.at(some, true_and_called, 1)
    return Scores(types, counts, folds.ignored, folds.wanted, np.full(len(folds.cells), -1))


def tally(folds: Folds, predictions: Sequence[np.ndarray]) -> Scores:
    """Count the predictions for the test cells of each fold."""
    called, calls = np.full(len(folds.cells), -1), []
    for (_, test), predicted in zip(folds, predictions, strict=True):
        called[test] = predicted
        calls.append((folds.cells.codes[test], predicted))
    return replace(count_calls(folds, calls), called=called)
