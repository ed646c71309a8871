"""Gates, and what they collect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from panelsmith.assays.facs.sort_cells import Scale, SortCells

Shade = Literal["bright", "not bright", "not low"]

Z_95 = 1.96
# Cells count as stained at three times background, and halfway to the brightest type.
STAINED_FOLD, STAINED_SHARE = 3.0, 0.5
CLEAN, USABLE, LEAST_RECOVERY = 0.9, 0.7, 0.1


@dataclass(frozen=True)
class Gate:
    """A "+" gate keeps the cells above `threshold`, and a "-" gate those at or below it.

    `marker` is the feature's name in the file, and `name` the one that cytometrists use.
    `shade` replaces the sign in print if the gate does not part stained cells from unstained.
    """

    marker: str
    name: str
    sign: Literal["+", "-"]
    threshold: float
    shade: Shade | None = None
    edited: bool = False

    @property
    def label(self) -> str:
        """Such as 'CD56+' or 'CD2 not bright'."""
        if self.shade:
            return f"{self.name} {self.shade}"
        return self.name + ("+" if self.sign == "+" else "−")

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
        return 2 * self.purity * self.recovery / ((self.purity + self.recovery) or 1)

    @property
    def works(self) -> bool:
        """Whether the gates give a usable tube, and at least halve the share of other cells."""
        enough = max(USABLE, (1 + self.frequency) / 2)
        return self.purity >= enough and self.recovery >= LEAST_RECOVERY


def with_shades(
    tube: SortCells, scale: Scale, target: str, gates: Sequence[Gate]
) -> tuple[Gate, ...]:
    """Reword the gates that would be set wrongly on a sorter if they went by their sign alone.

    Background is the median of the dimmest population. On RNA a positive gate keeps its sign, as
    counts cannot promise how bright a stain will be.
    """

    def shade(gate: Gate) -> Shade | None:
        medians = pd.Series(tube.column(gate.marker)).groupby(tube.codes).median()
        places = pd.Series(scale.to_axis(medians.to_numpy()), medians.index).clip(lower=0)
        rise = max(np.log(STAINED_FOLD), STAINED_SHARE * (places.max() - places.min()))
        stained = places > places.min() + rise
        target_stained = stained[tube.populations.index(target)]
        if gate.sign == "-":
            both_sides = sum(other.marker == gate.marker for other in gates) == 2
            return "not bright" if both_sides or target_stained else None
        if scale.per_total or not stained.any():
            return None
        if not target_stained:
            return "not low"
        return "bright" if (stained & (medians <= gate.threshold)).any() else None

    return tuple(replace(gate, shade=shade(gate)) for gate in gates)


def run_gates(tube: SortCells, target: str, gates: Sequence[Gate]) -> Outcome:
    """Pass a tube through the gates in order."""
    wanted, weights = tube.is_a(target), tube.weights
    kept = np.ones(len(wanted), dtype=bool)
    steps = []
    for gate in gates:
        reached, kept = kept, kept & gate.passes(tube.column(gate.marker))
        shares = (
            _share(weights, *pair) for pair in ((kept, reached), (wanted, kept), (kept, wanted))
        )
        steps.append(Step(gate, *shares))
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
