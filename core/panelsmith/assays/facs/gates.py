"""Gates, and what they collect."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.assays.facs.channels import Sign, Word
from panelsmith.assays.facs.sort_cells import SortCells

Z_95 = 1.96
MIN_PURITY, MIN_RECOVERY = 0.7, 0.1
REAL_GAIN = 0.03
"""The gain in F for which a cytometrist would leave the usual gates."""
MIN_DONOR_CELLS = 10
"""A donor with fewer cells of the target is not judged, unless none has as many."""
AGREEING_DONORS = 0.8


def purity_needed(frequency: float) -> float:
    """For a usable tube, which also has at most half the sample's share of other cells."""
    return max(MIN_PURITY, (1 + frequency) / 2)


@dataclass(frozen=True)
class Gate:
    """A "+" gate keeps the cells above `threshold`, and a "-" gate those at or below it.

    `marker` is the feature's name in the file, and `name` the one that cytometrists use.
    `word` says where the threshold lies between the populations.
    """

    marker: str
    name: str
    sign: Sign
    threshold: float
    word: Word = field(compare=False)
    edited: bool = False

    @property
    def label(self) -> str:
        """Such as 'CD56+' or 'CD127 low'."""
        return self.name + self.word if self.word in "+−" else f"{self.name} {self.word}"

    @property
    def key(self) -> str:
        """What an edited threshold is filed under."""
        return f"{self.marker}{self.sign}"

    @property
    def side(self) -> str:
        return "above" if self.sign == "+" else "at most"

    def passes(self, values: np.ndarray) -> np.ndarray:
        return values > self.threshold if self.sign == "+" else values <= self.threshold


@dataclass(frozen=True)
class Step:
    """The tube after a gate. `passed` is the share of the cells that reached the gate."""

    gate: Gate
    passed: float
    purity: float
    recovery: float


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one target's gates collect from the held-out cells.

    `frequency` is the purity before sorting, and `tested` the number of held-out target cells.
    The ranges are 95% intervals. `contaminants` are shares of the collected cells, largest first.
    `obstacle` is the population most in the way, if any is.
    """

    target: str
    steps: tuple[Step, ...]
    frequency: float
    purity: float
    recovery: float
    purity_range: tuple[float, float]
    recovery_range: tuple[float, float]
    tested: int
    contaminants: pd.Series
    obstacle: str | None

    @property
    def f1(self) -> float:
        return float(f_score(self.purity, self.recovery))

    @property
    def works(self) -> bool:
        """Whether the gates give a usable tube."""
        return self.purity >= purity_needed(self.frequency) and not self.loses_target

    @property
    def loses_target(self) -> bool:
        return self.recovery < MIN_RECOVERY

    @property
    def strategy(self) -> str:
        return strategy([step.gate for step in self.steps])

    def cells_to_stain(self, wanted: int) -> float:
        """Live single cells, if the sorter lost none. NaN if the gates keep none of the target."""
        share = self.frequency * self.recovery
        return math.ceil(round(wanted / share, 3)) if share else math.nan


def run_gates(tube: SortCells, target: str, gates: Sequence[Gate]) -> Outcome:
    """Pass a tube through the gates in order."""
    wanted, weights = tube.is_a(target), tube.weights
    kept = np.ones(len(wanted), dtype=bool)
    steps = []
    for gate in gates:
        reached, kept = kept, kept & gate.passes(tube.column(gate.marker))
        purity, recovery = _share(weights, wanted, kept), _share(weights, kept, wanted)
        steps.append(Step(gate, _share(weights, kept, reached), purity, recovery))
    frequency = float(weights[wanted].sum() / weights.sum())
    purity, recovery = _share(weights, wanted, kept), _share(weights, kept, wanted)
    others = pd.Series(tube.sizes(kept) / (weights[kept].sum() or 1), tube.populations).drop(target)
    contaminants = others[others > 0].sort_values(ascending=False, kind="stable")
    hits, leaks = (_effective_counts(weights[among], kept[among]) for among in (wanted, ~wanted))
    low, high = _purity_range(frequency, hits, leaks)
    return Outcome(
        target=target,
        steps=tuple(steps),
        frequency=frequency,
        purity=purity,
        recovery=recovery,
        purity_range=(min(low, purity), max(high, purity)),
        recovery_range=_wilson(*hits),
        tested=int(wanted.sum()),
        contaminants=contaminants,
        obstacle=_obstacle(tube, target, gates, contaminants),
    )


def _share(weights: np.ndarray, which: np.ndarray, among: np.ndarray) -> float:
    return float(weights[which & among].sum() / (weights[among].sum() or 1))


def _effective_counts(weights: np.ndarray, passed: np.ndarray) -> tuple[float, float]:
    """How many cells passed, of how many, in equally weighted cells (Kish's effective number)."""
    cells = weights.sum() ** 2 / (weights**2).sum()
    return float(cells * weights[passed].sum() / weights.sum()), float(cells)


def _wilson(passed: float, cells: float) -> tuple[float, float]:
    centre = passed + Z_95**2 / 2
    reach = Z_95 * np.sqrt(max(passed * (1 - passed / cells), 0) + Z_95**2 / 4)
    low, high = np.clip((centre + np.array([-reach, reach])) / (cells + Z_95**2), 0, 1)
    return float(low), float(high)


def _purity_range(
    frequency: float, hits: tuple[float, float], leaks: tuple[float, float]
) -> tuple[float, float]:
    """The odds of purity are the odds of frequency times recovery over the others' pass rate.

    Katz's interval for that ratio, with half a cell added, stays wide when no contaminant was seen
    but the target is so rare that one would matter.
    """
    passed, cells = np.array([hits, leaks]).T + 0.5
    rates = passed / cells
    reach = Z_95 * np.sqrt(max((1 / passed - 1 / cells).sum(), 0))
    odds = frequency / (1 - frequency) * rates[0] / rates[1] * np.exp([-reach, reach])
    low, high = odds / (1 + odds)
    return float(low), float(high)


def _obstacle(
    tube: SortCells, target: str, gates: Sequence[Gate], contaminants: pd.Series
) -> str | None:
    """The main contaminant. If the gates let none in, the type that comes nearest to passing."""
    if len(contaminants):
        return str(contaminants.index[0])
    failed = np.sum([~gate.passes(tube.column(gate.marker)) for gate in gates], axis=0)
    others = ~tube.is_a(target)
    nearest = tube.sizes(others & (failed == failed[others].min()))
    return tube.populations[int(nearest.argmax())] if nearest.any() else None


def windowed(gates: Sequence[Gate]) -> tuple[Gate, ...]:
    """A marker that is also cut from above is not "high", wherever its lower threshold lies."""
    capped = {gate.marker for gate in gates if gate.sign == "-"}
    return tuple(
        replace(gate, word="+") if gate.word == "high" and gate.marker in capped else gate
        for gate in gates
    )


def strategy(gates: Sequence[Gate]) -> str:
    """The gates on one line."""
    return ", ".join(gate.label for gate in gates) or "no gate"


def passing(cells: SortCells, gates: Sequence[Gate]) -> np.ndarray:
    """Mask of the cells that pass all of these gates."""
    masks = [gate.passes(cells.column(gate.marker)) for gate in gates]
    return np.asarray(np.all([np.ones(len(cells.codes), dtype=bool), *masks], axis=0))


def in_each_donor(
    cells: SortCells, target: str, gates: Sequence[Gate], frequency: float | None
) -> pd.DataFrame:
    """A row for each donor that has the target, the worst first and those with too few cells last.

    A `frequency` stands in for each donor's own.
    """
    wanted, kept = cells.is_a(target), passing(cells, gates)
    present = np.unique(cells.donors[wanted])

    def total(mask: np.ndarray) -> np.ndarray:
        return np.bincount(cells.donors, cells.weights * mask)[present]

    own, others = total(wanted), total(~wanted)
    # A sample of the target alone says nothing of purity, so all samples' other cells stand in.
    alone = others == 0
    leak = total(~wanted & kept) / np.where(alone, 1, others)
    leak[alone] = _share(cells.weights, kept, ~wanted)
    share = np.where(alone, own.sum() / cells.weights.sum(), own / (own + others))
    share[:] = share if frequency is None else frequency
    recovery = total(wanted & kept) / own
    figures = {
        "target": target,
        "cells": own.round().astype(int),
        "frequency": share,
        "purity": share * recovery / np.maximum(share * recovery + (1 - share) * leak, 1e-300),
        "recovery": recovery,
    }
    table = pd.DataFrame(figures, pd.Index([cells.donor_names[k] for k in present], name="donor"))
    if (enough := table["cells"] >= MIN_DONOR_CELLS).any():
        table.loc[~enough, ["purity", "recovery"]] = np.nan
    return table.iloc[np.argsort(table[["purity", "recovery"]].min(axis=1).to_numpy(), stable=True)]


def f_score(purity: Any, recovery: Any, purity_weight: float = 0.5) -> Any:
    """The weighted harmonic mean, which is F1 at 0.5."""
    return purity * recovery / (purity_weight * recovery + (1 - purity_weight) * purity + 1e-300)
