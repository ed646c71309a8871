"""A reason for every gene, whichever method chose it.

A `distance` is the Mahalanobis distance between two types on the panel, in standard deviations.
`confused` is the percentage of the two types' cells that this distance would put on the wrong side.
Both are estimates from the reference's means and spreads, not results on held-out cells.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import name_all
from panelsmith.genes.match import find_member
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.selection.distances import Distances, Pairs, confused, squared_distances
from panelsmith.selection.panel import Panel
from panelsmith.selection.search import followed_pairs
from panelsmith.selection.signal import signal_of

PAIRS_NAMED = 3
OTHER_GOALS = ("states", "condition", "sets", "together")
NEGLIGIBLE_LOSS = 0.05
NOTICEABLE = 0.03
"""The least distance, in standard deviations, that counts as serving a pair."""


@public()
def explain_panel(reference: Reference, panel: Panel) -> pd.DataFrame:
    """One row for each of `panel.genes`: `gene`, `separates`, `loss`, `without_it`, `filler`,
    `goal` and `reason`.

    `loss` is the estimated rise in misassigned cells, in percentage points and averaged over the
    types, if this gene alone were dropped. A `filler` loses next to nothing and serves no goal.
    A gene that the reference lacks cannot be judged: its loss is 0, and it is no filler.
    """
    given = Contributions.of(reference, panel)
    rises = confused(given.without) - confused(given.squared)[:, None]
    losses = 100 * given.pairs.weight / given.pairs.weight.max() @ rises * 2 / len(panel.wanted)
    places = {gene: place for place, gene in enumerate(given.genes)}
    rows = []
    for gene in panel.genes:
        if gene not in places:
            rows.append((gene, "not in the reference", 0.0, "unknown", False))
            continue
        place = places[gene]
        served, loss = given.served(place), float(losses[place])
        filler = len(served) == 0 and loss < NEGLIGIBLE_LOSS
        idle, filler = filler, filler and panel.table.at[gene, "goal"] not in OTHER_GOALS
        separates = _directions(reference, *given.direction(place, served[:PAIRS_NAMED]))
        suffering = "nothing is lost" if filler else "nothing is lost for the types"
        suffering = suffering if idle else _worst_hit(reference, given, place, served)
        rows.append((gene, separates or "no pair by itself", loss, suffering, filler))
    table = pd.DataFrame(rows, columns=["gene", "separates", "loss", "without_it", "filler"])
    return table.join(panel.table[["goal", "reason"]], on="gene")


@public()
def gene_pairs(reference: Reference, panel: Panel, gene: str) -> pd.DataFrame:
    """The pairs that one gene serves, those that depend on it most first.

    Columns: the `higher` and `lower` type; the gene's `share` of the pair's squared distance, from
    0 to 1; `distance` and `distance_without`; `confused` and `confused_without`.

    Parameters
    ----------
    gene
        A gene of the panel or its base panel.
    """
    gene = find_member(str(gene), [*panel.base, *panel.genes], reference.genes)
    given, types = Contributions.of(reference, panel), np.array(reference.types, dtype=object)
    names = ["higher", "lower", "share", "distance", "distance_without"]
    names += ["confused", "confused_without"]
    if gene not in given.genes:
        return pd.DataFrame(columns=names)
    place = given.genes.index(gene)
    served = given.served(place)
    both = np.array([given.squared, given.without[:, place]])
    columns = (
        *(types[codes] for codes in given.direction(place, served)),
        given.shares(place)[served].astype(float),
        *np.sqrt(both[:, served]),
        *100 * confused(both[:, served]),
    )
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


@public()
def base_gain(reference: Reference, panel: Panel) -> pd.DataFrame:
    """How well the base panel separates each pair, alone and with the additions.

    Columns: `first`, `second`, `distance_base`, `distance`, `confused_base`, `confused`, and the
    `gain` between those two in percentage points, largest first. Ignored pairs are left out.
    """
    pairs = Pairs.of(panel.weights.to_numpy())
    columns = reference.genes.positions(panel.measured)
    panels = columns[: len(panel.base)], columns
    both = np.array([squared_distances(signal_of(reference), pairs, genes) for genes in panels])
    shares = 100 * confused(both)
    types = np.array(reference.types, dtype=object)
    names = ["first", "second", "distance_base", "distance", "confused_base", "confused", "gain"]
    gain = np.maximum(shares[0] - shares[1], 0)
    values = types[pairs.first], types[pairs.second], *np.sqrt(both), *shares, gain
    table = pd.DataFrame(dict(zip(names, values, strict=True)))
    return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def _directions(reference: Reference, higher: np.ndarray, lower: np.ndarray) -> str:
    """'higher in A than B and C; higher in D than E'."""
    names = np.array(reference.types, dtype=object)
    if len(set(lower)) == 1:
        return f"higher in {name_all(names[higher])} than {names[lower[0]]}"
    return "; ".join(
        f"higher in {names[code]} than {name_all(names[lower[higher == code]])}"
        for code in dict.fromkeys(higher)
    )


def _worst_hit(reference: Reference, given: Contributions, place: int, served: np.ndarray) -> str:
    """The pair whose confusion rises most, among those that the gene serves if there are any."""
    which = served if len(served) else np.arange(len(given.pairs))
    pairs = given.pairs.take(which)
    now, then = confused(given.squared[which]), confused(given.without[which, place])
    worst = int(np.argmax((then - now) * pairs.weight))
    pair = f"{reference.types[pairs.first[worst]]} and {reference.types[pairs.second[worst]]}"
    before, after = f"{now[worst]:.1%}", f"{then[worst]:.1%}"
    if before == after:
        return f"{pair} come a little closer, but other genes cover for it"
    return f"{pair}: estimated confusion rises from {before} to {after}"


@dataclass(frozen=True, eq=False)
class Contributions:
    """Each pair's `squared` distance on `genes`, which are those of `Panel.measured`.

    `gaps` and the squared distance `without` each gene are pairs by genes.
    """

    genes: list[str]
    pairs: Pairs
    gaps: np.ndarray
    squared: np.ndarray
    without: np.ndarray

    @classmethod
    def of(cls, reference: Reference, panel: Panel) -> Contributions:
        signal = signal_of(reference).take(reference.genes.positions(panel.measured))
        pairs = followed_pairs(signal, panel.weights.to_numpy())
        gaps = signal.gaps(pairs.first, pairs.second)
        distances = Distances.of(gaps, signal.loadings)
        without = distances.squared[:, None] - distances.added(gaps, signal.loadings, members=True)
        return cls(panel.measured, pairs, gaps, distances.squared, np.maximum(without, 0))

    def shares(self, place: int) -> np.ndarray:
        """The part of each pair's squared distance that goes when this gene does."""
        return (self.squared - self.without[:, place]) / np.maximum(self.squared, 1e-12)

    def served(self, place: int) -> np.ndarray:
        """The pairs that differ in this gene and are further apart for it, most dependent first."""
        gain = np.sqrt(self.squared) - np.sqrt(self.without[:, place])
        served = np.flatnonzero((gain >= NOTICEABLE) & (self.gaps[:, place] != 0))
        dependence = (self.shares(place) * self.pairs.weight)[served]
        return served[np.argsort(-dependence, kind="stable")]

    def direction(self, place: int, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For some pairs, the type with more of this gene and the type with less."""
        pairs, rising = self.pairs.take(which), self.gaps[which, place] > 0
        first, second = pairs.first, pairs.second
        return np.where(rising, first, second), np.where(rising, second, first)
