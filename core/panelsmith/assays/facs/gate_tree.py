"""The gates of all targets as one tree of the two-colour plots that are drawn on a sorter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from panelsmith.assays.facs.gates import Gate, passing, strategy
from panelsmith.assays.facs.sort_cells import Scale, SortCells

MAX_DOTS, JITTER, MAX_TICKS = 2500, 0.45, 7
OUTLYING = 0.002


@dataclass(frozen=True, eq=False)
class Axis:
    """In drawing units: where the cells are, the axis's `span`, and the part that is `kept`."""

    title: str
    places: np.ndarray
    span: tuple[float, float]
    kept: tuple[float, float]
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True, eq=False)
class GateNode:
    """One plot of the gating tree: gates on up to two colours, which all of `targets` pass.

    `above` are the gates before it, and `parent` is the number of the plot that holds the last of
    them, or 0. `ends` are the targets that are collected from this plot.
    """

    number: int
    parent: int
    above: tuple[Gate, ...]
    gates: tuple[Gate, ...]
    targets: tuple[str, ...]
    ends: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.number}. {strategy(self.gates)}"


def gating_tree(paths: Mapping[str, Sequence[Gate]]) -> list[GateNode]:
    """The plots, each before those below it. Targets share a plot while their gates are equal."""
    nodes: list[GateNode] = []

    def branch(targets: Sequence[str], depth: int, parent: int) -> None:
        going = [name for name in targets if len(paths[name]) > depth]
        for first in dict.fromkeys(paths[name][depth] for name in going):
            members = tuple(name for name in going if paths[name][depth] == first)
            path, end = paths[members[0]], depth + 1
            while (
                all(len(paths[name]) > end and paths[name][end] == path[end] for name in members)
                and len({gate.marker for gate in path[depth : end + 1]}) <= 2
            ):
                end += 1
            ends = tuple(name for name in members if len(paths[name]) == end)
            above, gates = tuple(path[:depth]), tuple(path[depth:end])
            nodes.append(GateNode(len(nodes) + 1, parent, above, gates, members, ends))
            branch(members, end, len(nodes))

    branch(list(paths), 0, 0)
    return nodes


@dataclass(frozen=True, eq=False)
class GateView:
    """A node's plot, of the test cells that passed the plots above it.

    `groups` give each legend entry its dots, in drawing order: other cells, the population hardest
    to remove, the targets. `passed` is the share of the cells here that the node's gates keep.
    """

    node: GateNode
    passed: float
    x: Axis
    y: Axis
    groups: Sequence[tuple[str | None, np.ndarray]]


def gate_view(
    node: GateNode, tube: SortCells, names: Mapping[str, str], obstacle: str | None
) -> GateView:
    """A lone marker is drawn against one that is stained anyway, if possible one not yet gated."""
    rng, reached = np.random.default_rng(0), passing(tube, node.above)
    gated = [gate.marker for gate in node.above]
    spare = sorted(tube.markers, key=gated.__contains__)
    pair = [*dict.fromkeys([*(gate.marker for gate in node.gates), *spare]), None][:2]
    wanted = np.any([tube.is_a(name) for name in node.targets], axis=0)
    rows = _thinned(tube.weights * reached, wanted, rng)
    x, y = (_axis(tube, names, marker, node.gates, rows, rng) for marker in pair)
    named = [*node.targets] if obstacle in (None, *node.targets) else [str(obstacle), *node.targets]
    masks = [tube.is_a(name)[rows] for name in named]
    groups = [(None, ~np.any(masks, axis=0)), *zip(named, masks, strict=True)]
    kept = tube.weights[reached & passing(tube, node.gates)].sum()
    return GateView(node, float(kept / (tube.weights[reached].sum() or 1)), x, y, groups)


def _thinned(weights: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At most MAX_DOTS rows. Other types are as common as in the tube; a rare target is visible."""
    drawn = weights > rng.random(len(weights)) * weights[~wanted].max(initial=0)
    own = rng.permutation(np.flatnonzero(wanted & (weights > 0)))
    others = rng.permutation(np.flatnonzero(~wanted & drawn))
    own = own[: max(MAX_DOTS * len(own) // max(len(own) + len(others), 1), MAX_DOTS // 10)]
    return np.concatenate([others[: MAX_DOTS - len(own)], own])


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
    scale, values = tube.scales[marker], tube.column(marker)
    cuts = {gate.sign: gate.threshold for gate in gates if gate.marker == marker}
    # Equal values would hide each other. They are spread out, but never across a threshold.
    if tube.is_protein and (values == np.round(values)).all():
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
    ends = [*np.quantile(places, [OUTLYING, 1 - OUTLYING]), *edges.values()]
    low, high = min(ends), max(ends)
    margin = 0.04 * (high - low) or 1.0
    places = places.clip(low - margin / 2, high + margin / 2)  # Outliers pile up at the edge.
    span = (float(low - margin), float(high + margin))
    bottom = edges.get("+", span[0])
    kept = (bottom, max(edges.get("-", span[1]), bottom))
    return Axis(names[marker], places[rows], span, kept, _ticks(scale, span))


def _ticks(scale: Scale, span: tuple[float, float]) -> list[tuple[float, str]]:
    """Powers of ten in the measured unit, or whole numbers if the values are logs already."""
    if scale.kind == "log":
        step = np.ceil((span[1] - span[0]) / MAX_TICKS)
        values = np.arange(np.ceil(span[0] / step), span[1] / step) * step + 0.0
    elif scale.kind == "intensity":
        decades = 10.0 ** np.arange(np.ceil(np.log10(scale.cofactor)), 9)
        values = np.concatenate([-decades[::-1], [0], decades])
    else:
        values = np.append(0, 10.0 ** np.arange(9))
    ticks = zip(scale.to_axis(values).tolist(), values.tolist(), strict=True)
    return [(place, _short(value)) for place, value in ticks if span[0] <= place <= span[1]]


def _short(value: float) -> str:
    text = f"{value / 1000:g}k" if abs(value) >= 1000 else f"{value:g}"
    return text.replace("-", "−")
