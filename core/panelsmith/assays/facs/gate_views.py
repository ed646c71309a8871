"""A target's gates as the two-marker plots that are drawn on a sorter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from panelsmith.assays.facs.gates import Gate, Step
from panelsmith.assays.facs.plan import SortPlan, strategy
from panelsmith.assays.facs.sort_cells import Scale

MOST_DOTS = 2500
JITTER = 0.45
MOST_TICKS = 7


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


def gate_views(plan: SortPlan, target: str) -> list[GateView]:
    """Two markers a plot. A last, odd marker is drawn against one that is stained anyway."""
    tube, outcome = plan.tube, plan.outcomes[target]
    markers = list(dict.fromkeys(step.gate.marker for step in outcome.steps))
    rng = np.random.default_rng(plan.settings.seed)
    reached = np.ones(len(tube.codes), dtype=bool)
    views: list[GateView] = []
    for start in range(0, len(markers), 2):
        pair = markers[start : start + 2]
        steps = [step for step in outcome.steps if step.gate.marker in pair]
        gates = [step.gate for step in steps]
        spare = [marker for marker in (*markers, *tube.markers) if marker not in pair]
        rows = _some(np.flatnonzero(reached), tube.is_a(target), rng)
        x, y = (_axis(plan, marker, gates, rows, rng) for marker in [*pair, *spare, None][:2])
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
    plan: SortPlan,
    marker: str | None,
    gates: Sequence[Gate],
    rows: np.ndarray,
    rng: np.random.Generator,
) -> Axis:
    if marker is None:
        return Axis("no second marker", rng.uniform(0.1, 0.9, len(rows)), (0, 1), (0, 1), ())
    scale, values = plan.origin.scale, plan.tube.column(marker)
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
    return Axis(plan.names[marker], places[rows], span, kept, _ticks(scale, span))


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
