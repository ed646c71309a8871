"""From held-out predictions to F1, recall, precision and confusion."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from panelsmith.evaluation.folds import Folds

IDENTIFIED_F1 = 0.8


@dataclass(frozen=True, eq=False)
class Scores:
    """The `true` and the `called` type of held-out cells, and the `fold` of each.

    A type without held-out cells, or that is no target, has NaN for every figure and no part in a
    mean. Within a pair that need not be told apart, either type is a right answer; `confusion` and
    `shares` still show it.
    """

    folds: Folds
    true: np.ndarray
    called: np.ndarray
    fold: np.ndarray

    @property
    def types(self) -> tuple[str, ...]:
        return self.folds.reference.types

    def only(self, cells: np.ndarray) -> Scores:
        return replace(
            self, true=self.true[cells], called=self.called[cells], fold=self.fold[cells]
        )

    @cached_property
    def credited(self) -> np.ndarray:
        """`called`, with the mistakes that do not matter put right."""
        return np.where(self.folds.ignored[self.true, self.called], self.true, self.called)

    def tally(self, called: np.ndarray) -> np.ndarray:
        """Numbers of cells, true types by `called` types."""
        size = len(self.types)
        return np.bincount(self.true * size + called, minlength=size**2).reshape(size, size)

    @cached_property
    def per_type(self) -> pd.DataFrame:
        """The number of scored `cells`, `recall`, `precision` and `f1` of each type."""
        cells, calls, right = (
            np.bincount(codes, minlength=len(self.types))
            for codes in (self.true, self.credited, self.true[self.true == self.credited])
        )
        right = np.where((cells > 0) & self.folds.wanted, right, np.nan)
        totals = {"recall": cells, "precision": calls, "f1": (cells + calls) / 2}
        ratios = {name: ratio(right, total) for name, total in totals.items()}
        return pd.DataFrame({"cells": cells, **ratios}, pd.Index(self.types, name="type"))

    @property
    def f1(self) -> np.ndarray:
        return self.per_type["f1"].to_numpy()

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the types, with all folds pooled."""
        return float(self.per_type["f1"].mean())

    @property
    def spread(self) -> float:
        """The standard deviation of the folds' own macro F1."""
        each = [self.only(self.fold == number).macro_f1 for number in np.unique(self.fold)]
        return float(pd.Series(each).std())

    @property
    def lineage_f1(self) -> np.ndarray:
        """Types by nodes of the lineage tree: a type's F1 if naming that node is enough.

        Recall is the share of the type's cells that are called within the node, and precision the
        share of the cells called within it that belong there. A type's own node gives its `f1`.
        """
        members = self.folds.reference.lineages.members.T.astype(float)
        inside = self.tally(self.credited) @ members
        recall = ratio(inside * members, inside[:, -1:])
        precision = np.nan_to_num(ratio((inside * members).sum(axis=0), inside.sum(axis=0)))
        f1 = 2 * recall * precision / np.maximum(recall + precision, 1e-12)
        return np.where(np.isnan(self.f1)[:, None], np.nan, f1)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Numbers of cells, true types by predicted types."""
        return pd.DataFrame(self.tally(self.called), list(self.types), list(self.types))

    @property
    def confusion_table(self) -> pd.DataFrame:
        """`confusion` for a spreadsheet: the scored types' names in a first column."""
        scored = self.confusion[self.confusion.any(axis=1)]
        return scored.reset_index(names=free_heading("true_type", self.types))

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of each type's cells that was given to each type."""
        counts = self.confusion.to_numpy()
        return ratio(counts, counts.sum(axis=1, keepdims=True))

    @property
    def pairs(self) -> pd.DataFrame:
        """Each pair with a mistake once, in its worse direction, the most confused first.

        `share` and `cells` say how much of `type` was `taken_for` the other. `ignored` pairs
        come last.
        """
        shares, names = np.nan_to_num(self.shares), np.array(self.types, dtype=object)
        worse = (shares > shares.T) | np.triu((shares == shares.T) & (shares > 0), 1)
        true, called = np.nonzero(worse)
        pairs = pd.DataFrame({"type": names[true], "taken_for": names[called]}).assign(
            share=shares[worse],
            cells=self.confusion.to_numpy()[worse],
            ignored=self.folds.ignored[worse],
        )
        return pairs.sort_values(["ignored", "share"], ascending=[True, False], ignore_index=True)


def free_heading(heading: str, taken: Collection[str]) -> str:
    """A heading that differs from the user's own names in the other columns."""
    return free_heading(f"{heading}_", taken) if heading in taken else heading


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where the whole is zero."""
    return part / np.where(whole > 0, whole, np.nan)
