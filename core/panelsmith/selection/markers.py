"""A panel as a biologist reads it: type by type."""

from __future__ import annotations

import numpy as np
import pandas as pd

from panelsmith.errors import name_some
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.selection.constants import BRIGHT_FOLD, CLEAR_GAP, TINY_TYPE
from panelsmith.selection.panel import Panel
from panelsmith.selection.priors import prior_of
from panelsmith.selection.profiles import shares_seen
from panelsmith.selection.specificity import (
    ClearMarkers,
    marked_types,
    specificity_of,
)

FAINTEST_GAP = 0.15
LONGEST_SIGNATURE = 4
CLEAR, BRIGHT = "clear marker", "clear marker, by brightness"
POSITIVE, NEGATIVE = "positive", "negative"


@public()
def markers_by_type(reference: Reference, panel: Panel) -> pd.DataFrame:
    """Each type's genes, base panel included: clear markers, other positive ones, then negative.

    Columns: `cell_type`, `gene`, `role`, the share of the type's cells in which it is `detected`,
    the other type that shows it most (`nearest`), and the share there (`detected_nearest`).
    """
    recipes, rows = _Recipes(reference, panel), []
    marked = [marked_types(reference, column) for column in recipes.columns]
    marked = [types if len(types) <= max(3, len(reference.types) / 2) else [] for types in marked]
    for row, code in enumerate(recipes.markers.types):
        name, rivals = reference.types[code], np.flatnonzero(panel.weights.iloc[code] > 0)
        roles = dict.fromkeys(recipes.clear[row], CLEAR)
        signature = recipes.signature(row)[0]
        near_the_top = recipes.seen[code] >= recipes.seen.max(axis=0) / 2
        shared = [
            place for place, types in enumerate(marked) if name in types and near_the_top[place]
        ]
        for place in (*(p for p, positive in signature if positive), *shared):
            roles.setdefault(place, POSITIVE)
        roles |= {place: NEGATIVE for place, positive in signature if not positive}
        for place, role in roles.items():
            seen = recipes.seen[:, place]
            other = rivals[np.lexsort((recipes.mean[rivals, place], seen[rivals]))[-1]]
            rows.append(
                (name, recipes.genes[place], role, seen[code], reference.types[other], seen[other])
            )
    columns = ["cell_type", "gene", "role", "detected", "nearest", "detected_nearest"]
    table = pd.DataFrame(rows, columns=columns)
    seen_elsewhere = table["detected"] - table["detected_nearest"] < CLEAR_GAP - 1e-9
    table.loc[seen_elsewhere & (table["role"] == CLEAR), "role"] = BRIGHT
    return table


@public()
def type_signatures(reference: Reference, panel: Panel) -> pd.DataFrame:
    """How to recognise each type: by a `clear` marker, or else by a combination of genes.

    Columns: `cell_type`, `clear`, the `signature` of genes on and off, the types that it stays
    `together` with, and a `sentence`. A signature always starts with a positive gene; a type that
    has none in the panel has no signature.
    """
    recipes, rows = _Recipes(reference, panel), []
    symbols, tree = reference.genes.symbols[recipes.columns], reference.lineages
    for row, code in enumerate(recipes.markers.types):
        name, (genes, left) = reference.types[code], recipes.signature(row)
        signature = " ".join(f"{symbols[place]}{'+' if on else '−'}" for place, on in genes)
        together = [reference.types[other] for other in left]
        if clear := len(recipes.clear[row]) > 0:
            sentence = f"{symbols[genes[0][0]]} is a clear marker of {name}."
        elif genes:
            sentence = f"{name} has no clear marker in this panel. Look for {signature}."
        else:
            sentence = f"No gene of this panel is positive in {name} and sets it apart."
        if genes and together:
            lineage = tree.common([code, *left])
            within = "" if lineage == tree.root else f", among the {tree.names[lineage]}"
            sentence += f" It stays together with {name_some(together)}{within}."
        if (cells := reference.summary.sizes[code]) < TINY_TYPE:
            sentence += f" Its {cells} cells in the reference are too few to be sure."
        rows.append((name, clear, signature, together, sentence))
    return pd.DataFrame(rows, columns=["cell_type", "clear", "signature", "together", "sentence"])


class _Recipes:
    """The genes that an experiment measures, by their place in `Panel.measured`."""

    def __init__(self, reference: Reference, panel: Panel) -> None:
        self.genes, self.weights = panel.measured, panel.weights.to_numpy()
        self.columns = reference.genes.positions(self.genes)
        types = panel.weights.index.get_indexer(panel.wanted)
        self.markers = ClearMarkers.of(reference, self.weights, types, self.columns)
        self.clear = self.markers.ranked(prior_of(reference, panel.design)[self.columns])
        self.seen = shares_seen(reference)[:, self.columns]
        self.mean = reference.summary.mean[:, self.columns]
        self.known, self.sizes = reference.summary.known[:, self.columns], reference.summary.sizes
        self.of_lineage = reference.lineages.members[specificity_of(reference).node[self.columns]]

    def signature(self, row: int) -> tuple[list[tuple[int, bool]], np.ndarray]:
        """A few genes, each on or off, and the types that they leave too close.

        Each gene closes as much as it can of what is lacking to a clear gap from every other type.
        The first is positive. A tiny type is read by the genes of the lineage that it belongs to.
        """
        code = self.markers.types[row]
        rivals = np.flatnonzero(self.weights[code])
        if len(self.clear[row]):
            return [(self.clear[row][0], True)], rivals[:0]
        seen, steps = self.seen[code], self.mean[code] - self.mean[rivals]
        bright = np.where(abs(steps) >= np.log(BRIGHT_FOLD), np.sign(steps) * CLEAR_GAP, 0)
        gaps = (seen - self.seen[rivals] + bright) * (self.known[code] & self.known[rivals])
        # What a type only picks up from a far brighter one is not a gene to look for in it.
        level = self.mean - self.mean.min(axis=0).clip(max=0)
        shows = (seen >= 0.25) & (level[code] >= level.max(axis=0) / 3)
        lacks = (seen <= 0.5) & ~shows
        if self.sizes[code] < TINY_TYPE:
            shows, lacks = shows & self.of_lineage[:, code], lacks & False
        gaps = np.hstack([gaps * shows, -gaps * lacks]).clip(0)
        genes: list[tuple[int, bool]] = []
        reached, count = np.zeros((len(rivals), 1)), len(self.columns)
        while count and len(genes) < LONGEST_SIGNATURE:
            closed = np.minimum(gaps, CLEAR_GAP) + gaps / 10 - reached
            gains = (closed.clip(0) * (reached < CLEAR_GAP)).sum(axis=0)
            best = int((gains if genes else gains[:count]).argmax())
            if gains[best] < FAINTEST_GAP:
                break
            genes.append((best % count, best < count))
            reached, gaps[:, best] = np.maximum(reached, gaps[:, [best]]), 0
        return sorted(genes, key=lambda gene: not gene[1]), rivals[reached[:, 0] < CLEAR_GAP]
