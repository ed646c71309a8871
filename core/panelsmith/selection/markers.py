"""Clear positive markers, and a panel as a biologist reads it: type by type."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.errors import name_all
from panelsmith.genes.families import established_markers
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.panel import BRIGHT_STEP, Panel, marked_types
from panelsmith.selection.problem import Problem, resolve
from panelsmith.selection.profiles import highest_other, profiles_of, shares_seen

CLEAR_GAP = 0.4
FAINTEST_GAP = 0.15
ESTABLISHED_STRENGTH = 2.5
LONGEST_SIGNATURE = 4
CLEAR, BRIGHT = "clear marker", "clear marker, by brightness"
POSITIVE, NEGATIVE = "positive", "negative"


@dataclass(frozen=True, eq=False)
class Markers:
    """Arrays are the `types` that must stand out by some genes.

    A gene is `on_off` if it is seen in 40 percentage points more of a type's cells than of any
    other's. A very bright one, such as INS, spills into every cell, and is `clear` by being six
    times higher. `strength` is its lead in mean log value over the next type, plus half that
    value: of two specific genes, the brighter is the better probe. That of an `established` marker
    (one mask for all types) counts more, since other studies have relied on it.
    """

    types: np.ndarray
    on_off: np.ndarray
    clear: np.ndarray
    strength: np.ndarray
    established: np.ndarray

    @classmethod
    def of(
        cls, reference: Reference, weights: np.ndarray, types: np.ndarray, columns: np.ndarray
    ) -> Markers:
        """A type that need not be told from another may share its marker with it."""
        profiles = profiles_of(reference)
        mean, seen, surely = (
            x[:, columns] for x in (profiles.levels.mean, profiles.seen, profiles.surely_seen)
        )
        step = (mean[types] - highest_other(mean, weights, types)).round(6)
        known = reference.summary.known[:, columns].all(axis=0)
        gap = surely[types] - highest_other(seen, weights, types)
        on_off = known & (gap >= CLEAR_GAP - 1e-9)
        bright = known & (step >= BRIGHT_STEP) & (surely[types] >= 0.5)
        bright &= step**2 >= profiles.levels.within[np.ix_(types, columns)]
        established = established_markers(reference.genes)[columns]
        favour = np.where(established, ESTABLISHED_STRENGTH, 1)
        strength = (step + mean[types].round(6) / 2) * favour
        return cls(types, on_off, on_off | bright, strength, established)

    def best(self, mask: np.ndarray) -> list[np.ndarray]:
        """For each type, its genes in `mask`, the strongest first."""
        found = map(np.flatnonzero, mask)
        return [
            x[np.argsort(-row[x], kind="stable")]
            for x, row in zip(found, self.strength, strict=True)
        ]


def markers_of(problem: Problem, columns: np.ndarray) -> Markers:
    return Markers.of(problem.reference, problem.weights, problem.wanted, columns)


def best_markers(reference: Reference, design: Design) -> dict[str, np.ndarray]:
    """The columns of each wanted type's clear markers, the best first, whatever the assay."""
    problem = resolve(reference, replace(design, assay=None))
    columns = problem.by_name(np.union1d(np.flatnonzero(problem.allowed), problem.fixed))
    markers = markers_of(problem, columns)
    best = zip(markers.types, markers.best(markers.clear), strict=True)
    return {reference.types[code]: columns[found] for code, found in best}


def markers_by_type(reference: Reference, panel: Panel) -> pd.DataFrame:
    """Each type's genes, base panel included: clear markers, other positive ones, then negative.

    Columns: `cell_type`, `gene`, `role`, the share of the type's cells in which it is `detected`,
    the other type that shows it most (`nearest`), and the share there (`detected_nearest`).
    """
    reading, rows = _Reading(reference, panel), []
    marked = [marked_types(reference, column) for column in reading.columns]
    marked = [types if len(types) <= max(3, len(reference.types) / 2) else [] for types in marked]
    for row, code in enumerate(reading.markers.types):
        name, rivals = reference.types[code], np.flatnonzero(panel.weights.iloc[code] > 0)
        roles = dict.fromkeys(reading.clear[row], CLEAR)
        signature = reading.signature(row)[0]
        near_the_top = reading.seen[code] >= reading.seen.max(axis=0) / 2
        shared = [
            place for place, types in enumerate(marked) if name in types and near_the_top[place]
        ]
        for place in (*(p for p, positive in signature if positive), *shared):
            roles.setdefault(place, POSITIVE)
        roles |= {place: NEGATIVE for place, positive in signature if not positive}
        for place, role in roles.items():
            seen = reading.seen[:, place]
            other = rivals[np.lexsort((reading.mean[rivals, place], seen[rivals]))[-1]]
            rows.append(
                (name, reading.genes[place], role, seen[code], reference.types[other], seen[other])
            )
    columns = ["cell_type", "gene", "role", "detected", "nearest", "detected_nearest"]
    table = pd.DataFrame(rows, columns=columns)
    seen_elsewhere = table["detected"] - table["detected_nearest"] < CLEAR_GAP - 1e-9
    table.loc[seen_elsewhere & (table["role"] == CLEAR), "role"] = BRIGHT
    return table


def type_signatures(reference: Reference, panel: Panel) -> pd.DataFrame:
    """How to recognise each type: by a `clear` marker, or else by a combination of genes.

    Columns: `cell_type`, `clear`, the `signature` of genes on and off, and a `sentence`.
    """
    reading, rows = _Reading(reference, panel), []
    for row, code in enumerate(reading.markers.types):
        name, (genes, left) = reference.types[code], reading.signature(row)
        symbols = reference.genes.symbols[reading.columns]
        signature = " ".join(f"{symbols[place]}{'+' if on else '−'}" for place, on in genes)
        if clear := len(reading.clear[row]) > 0:
            sentence = f"{symbols[genes[0][0]]} is a clear marker of {name}."
        elif genes:
            sentence = f"{name} has no clear marker in this panel. Look for {signature}."
        else:
            sentence = f"No gene of this panel sets {name} apart by itself."
        if genes and len(left):
            others = name_all(reference.types[other] for other in left)
            sentence += f" That parts it only faintly, if at all, from {others}."
        rows.append((name, clear, signature, sentence))
    return pd.DataFrame(rows, columns=["cell_type", "clear", "signature", "sentence"])


class _Reading:
    """The genes that an experiment measures, by their place in `Panel.measured`."""

    def __init__(self, reference: Reference, panel: Panel) -> None:
        self.genes, self.weights = panel.measured, panel.weights.to_numpy()
        self.columns = reference.genes.positions(self.genes)
        types = panel.weights.index.get_indexer(panel.wanted)
        self.markers = Markers.of(reference, self.weights, types, self.columns)
        self.clear = self.markers.best(self.markers.clear)
        self.seen = shares_seen(reference)[:, self.columns]
        self.mean = reference.summary.mean[:, self.columns]
        self.known = reference.summary.known[:, self.columns]

    def signature(self, row: int) -> tuple[list[tuple[int, bool]], np.ndarray]:
        """A few genes, each on or off, and the types that they leave too close.

        Each gene closes as much as it can of what is lacking to a clear gap from every other type.
        """
        code = self.markers.types[row]
        rivals = np.flatnonzero(self.weights[code])
        if len(self.clear[row]):
            return [(self.clear[row][0], True)], rivals[:0]
        seen, steps = self.seen[code], self.mean[code] - self.mean[rivals]
        bright = np.where(abs(steps) >= BRIGHT_STEP, np.sign(steps) * CLEAR_GAP, 0)
        gaps = (seen - self.seen[rivals] + bright) * (self.known[code] & self.known[rivals])
        # What a type only picks up from a far brighter one is not a gene to look for in it.
        level = self.mean - self.mean.min(axis=0).clip(max=0)
        shows = (seen >= 0.25) & (level[code] >= level.max(axis=0) / 3)
        gaps = np.hstack([gaps * shows, -gaps * (seen <= 0.5)]).clip(0)
        genes: list[tuple[int, bool]] = []
        reached, count = np.zeros((len(rivals), 1)), len(self.columns)
        while count and len(genes) < LONGEST_SIGNATURE:
            closed = np.minimum(gaps, CLEAR_GAP) + gaps / 10 - reached
            gains = (closed.clip(0) * (reached < CLEAR_GAP)).sum(axis=0)
            # A type is known by what it has before it is known by what it lacks.
            best = int(
                (gains if genes or gains[:count].max() < FAINTEST_GAP else gains[:count]).argmax()
            )
            if gains[best] < FAINTEST_GAP:
                break
            genes.append((best % count, best < count))
            reached, gaps[:, best] = np.maximum(reached, gaps[:, [best]]), 0
        return sorted(genes, key=lambda gene: not gene[1]), rivals[reached[:, 0] < CLEAR_GAP]
