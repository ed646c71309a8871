"""Gates, what they collect, and their two-marker plots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from panelsmith.assays.facs.sort_cells import Scale, SortCells

Shade = Literal["bright", "not bright", "not low"]

Z_95 = 1.96
# Cells count as stained at three times background, and halfway to the brightest type.
STAINED_FOLD, STAINED_SHARE = 3.0, 0.5
USABLE, LEAST_RECOVERY = 0.7, 0.1
MOST_DOTS, JITTER, MOST_TICKS = 2500, 0.45, 7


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
        return self.purity >= enough and not self.loses_target

    @property
    def loses_target(self) -> bool:
        return self.recovery < LEAST_RECOVERY


def with_shades(tube: SortCells, target: str, gates: Sequence[Gate]) -> tuple[Gate, ...]:
    """Reword the gates that would be set wrongly on a sorter if they went by their sign alone.

    Background is the median of the dimmest population. On RNA a positive gate keeps its sign, as
    counts cannot promise how bright a stain will be.
    """

    def shade(gate: Gate) -> Shade | None:
        medians = pd.Series(tube.column(gate.marker)).groupby(tube.codes).median()
        places = pd.Series(tube.scale.to_axis(medians.to_numpy()), medians.index).clip(lower=0)
        rise = max(np.log(STAINED_FOLD), STAINED_SHARE * (places.max() - places.min()))
        stained = places > places.min() + rise
        target_stained = stained[tube.populations.index(target)]
        if gate.sign == "-":
            both_sides = sum(other.marker == gate.marker for other in gates) == 2
            return "not bright" if both_sides or target_stained else None
        if tube.scale.per_total or not stained.any():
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


def strategy(gates: Sequence[Gate]) -> str:
    """The gates on one line."""
    return ", ".join(gate.label for gate in gates) or "no gate"


@dataclass(frozen=True, eq=False)
class Axis:
    """In drawing units: where the cells are, the axis's `span`, and the part that is `kept`."""

    title: str
    places: np.ndarray
    span: tuple[float, float]
    kept: tuple[float, float]
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True, eq=False)
class GateView:
    """One plot, of the held-out cells that passed the plots before it.

    `groups` give each legend entry its dots, in drawing order: other cells, the population most in
    the way, the target. `passed` is the share of the cells here that the gates of `steps` keep.
    """

    title: str
    steps: Sequence[Step]
    passed: float
    x: Axis
    y: Axis
    groups: Sequence[tuple[str | None, np.ndarray]]


def gate_views(tube: SortCells, names: Mapping[str, str], outcome: Outcome) -> list[GateView]:
    """Two markers a plot. A last, odd marker is drawn against one that is stained anyway."""
    target = outcome.target
    markers = list(dict.fromkeys(step.gate.marker for step in outcome.steps))
    rng = np.random.default_rng(0)
    reached = np.ones(len(tube.codes), dtype=bool)
    views: list[GateView] = []
    for start in range(0, len(markers), 2):
        pair = markers[start : start + 2]
        steps = [step for step in outcome.steps if step.gate.marker in pair]
        gates = [step.gate for step in steps]
        spare = [marker for marker in (*markers, *tube.markers) if marker not in pair]
        rows = _some(np.flatnonzero(reached), tube.is_a(target), rng)
        x, y = (_axis(tube, names, m, gates, rows, rng) for m in [*pair, *spare, None][:2])
        named = [name for name in (outcome.obstacle, target) if name is not None]
        masks = [tube.is_a(name)[rows] for name in named]
        groups = [(None, ~np.any(masks, axis=0)), *zip(named, masks, strict=True)]
        title = f"{len(views) + 1}. {strategy(gates)}"
        passed = float(np.prod([step.passed for step in steps]))
        views.append(GateView(title, steps, passed, x, y, groups))
        for gate in gates:
            reached &= gate.passes(tube.column(gate.marker))
    return views


def _some(rows: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At most MOST_DOTS of the rows, thinned evenly, but with a rare target still visible."""
    own, others = rng.permutation(rows[wanted[rows]]), rng.permutation(rows[~wanted[rows]])
    own = own[: max(MOST_DOTS * len(own) // max(len(rows), 1), MOST_DOTS // 10)]
    return np.concatenate([others[: MOST_DOTS - len(own)], own])


def _axis(
    tube: SortCells,
    names: Mapping[str, str],
    marker: str | None,
    gates: Sequence[Gate],
    rows: np.ndarray,
    rng: np.random.Generator,
) -> Axis:
    if marker is None:
        return Axis("no second marker", rng.uniform(0.1, 0.9, len(rows)), (0, 1), (0, 1), ())
    scale, values = tube.scale, tube.column(marker)
    cuts = {gate.sign: gate.threshold for gate in gates if gate.marker == marker}
    # Equal values would hide each other. They are spread out, but never across a threshold.
    if not scale.per_total and (values == np.round(values)).all():
        drawn = values + rng.uniform(-JITTER, JITTER, len(values))
        cuts = {sign: np.floor(value) + 0.5 for sign, value in cuts.items()}
    elif values.min() >= 0:
        drawn = np.where(values == 0, rng.uniform(-JITTER, -0.05, len(values)), values)
        cuts = {sign: value if value >= 0 else min(value, -0.5) for sign, value in cuts.items()}
    else:
        drawn = values
    places = scale.to_axis(drawn)
    lowest = -np.inf if values.min() < 0 else -0.5
    edges = {sign: float(scale.to_axis(np.maximum(cut, lowest))) for sign, cut in cuts.items()}
    low, high = min([places.min(), *edges.values()]), max([places.max(), *edges.values()])
    margin = 0.04 * (high - low) or 1.0
    span = (float(low - margin), float(high + margin))
    bottom = edges.get("+", span[0])
    kept = (bottom, max(edges.get("-", span[1]), bottom))
    return Axis(names[marker], places[rows], span, kept, _ticks(scale, span))


def _ticks(scale: Scale, span: tuple[float, float]) -> list[tuple[float, str]]:
    """Powers of ten in the measured unit, or whole numbers if the values are logs already."""
    if scale.transform.kind == "log":
        step = np.ceil((span[1] - span[0]) / MOST_TICKS)
        values = np.arange(np.ceil(span[0] / step), span[1] / step) * step + 0.0
    elif scale.transform.kind == "intensity":
        decades = 10.0 ** np.arange(np.ceil(np.log10(scale.transform.cofactor)), 9)
        values = np.concatenate([-decades[::-1], [0], decades])
    else:
        values = np.append(0, 10.0 ** np.arange(9))
    ticks = zip(scale.to_axis(values).tolist(), values.tolist(), strict=True)
    return [(place, _short(value)) for place, value in ticks if span[0] <= place <= span[1]]


def _short(value: float) -> str:
    text = f"{value / 1000:g}k" if abs(value) >= 1000 else f"{value:g}"
    return text.replace("-", "−")
