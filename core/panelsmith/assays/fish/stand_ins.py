"""The best markers that a platform's rules or budget keep out of a panel, and their stand-ins."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from panelsmith.assays.fish.crowding import SPARE, crowding_budget
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.assays.fish.vendor_names import order_names
from panelsmith.errors import name_all
from panelsmith.genes.match import match_genes
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.markers import best_markers
from panelsmith.selection.panel import Panel

MOST_NAMED = 3


@dataclass(frozen=True)
class LostMarkers:
    """`genes` lead from names in the reference to the symbols of the order, the best first.

    The `stand_in` is the type's best clear marker in the panel, or "" if it has none.
    """

    cell_type: str
    genes: Mapping[str, str]
    stand_in: str
    sentence: str


def lost_markers(reference: Reference, panel: Panel, fish: FishSettings) -> list[LostMarkers]:
    """Wanted types whose best markers break a rule, or would not fit even for their stand-in."""
    genes, screen = reference.genes, screen_genes(reference, fish)
    symbols, measured = order_names(genes, fish.designable).symbols, genes.positions(panel.measured)
    demanded = _demanded(reference, panel)
    budget = (budget := crowding_budget(reference, fish)) and budget.given(demanded)

    def obstacle(marker: int, stand_in: np.ndarray) -> str:
        if marker in measured:
            return ""
        if title := screen.removed_by(marker):
            return f"the rule '{title}'"
        swapped = [*np.setdiff1d(measured, np.setdiff1d(stand_in, demanded)), marker]
        if budget and budget.load[:, swapped].sum(axis=1).max() > budget.max_load:
            return f"the crowding budget of {budget.max_load:,.0f}"
        return ""

    lost = []
    for cell_type, markers in best_markers(reference, panel.design).items():
        stand_in = markers[np.isin(markers, measured)][:1]
        reasons = list(takewhile(bool, (obstacle(gene, stand_in) for gene in markers[:MOST_NAMED])))
        if not reasons:
            continue
        missed = markers[: len(reasons)]
        best = "marker of {}, is" if len(missed) == 1 else "markers of {}, are"
        instead = symbols[stand_in[0]] if len(stand_in) else "No clear marker"
        sentence = (
            f"{name_all(symbols[missed])}, the best {best.format(cell_type)} left out by "
            f"{name_all(dict.fromkeys(reasons))}. {instead} stands in."
        )
        named = dict(zip(genes.names[missed], symbols[missed], strict=True))
        lost.append(LostMarkers(cell_type, named, "".join(genes.names[stand_in]), sentence))
    return lost


def keeping(
    reference: Reference, panel: Panel, fish: FishSettings, gene: str, stand_in: str
) -> tuple[Design, float | None]:
    """The design that requires a lost marker, and the higher budget that it needs, if any.

    Where genes are saved or kept, they stay, and only the stand-in or the last of them gives way.
    """
    design, required = panel.design, panel.table["required"]
    free = list(required.index[~required])
    held = panel.genes if panel.saved else match_genes(design.keep, reference.genes).genes
    if held and free:
        leaving = stand_in if stand_in in free else free[-1]
        design = replace(design, keep=[other for other in free if other != leaving])
    design = replace(design, require=(*design.require, gene), m=design.m + (not free))
    if (budget := crowding_budget(reference, fish)) is None:
        return design, None
    demanded = np.append(_demanded(reference, panel), reference.genes.positions([gene]))
    fixed = np.union1d(demanded, reference.genes.positions(design.keep if held and free else []))
    room = 1 if held else 1 - SPARE / 2
    if budget.given(demanded).load[:, fixed].sum(axis=1).max() <= room * budget.max_load:
        return design, None
    needed = budget.load[:, fixed].sum(axis=1).max() / (1 - SPARE)
    return design, 10.0 * math.ceil(needed / 10)


def overfilled_by(reference: Reference, panel: Panel, fish: FishSettings, gene: str) -> list[str]:
    """The types that the user's own genes would newly put over the budget, with this one more."""
    if (budget := crowding_budget(reference, fish)) is None:
        return []
    before = budget.load[:, _demanded(reference, panel)].sum(axis=1)
    after = before + budget.load[:, reference.genes.names.get_loc(gene)]
    over = (before <= budget.max_load) & (after > budget.max_load)
    return [reference.types[code] for code in np.flatnonzero(over)]


def _demanded(reference: Reference, panel: Panel) -> np.ndarray:
    required = panel.table.index[panel.table["required"]].difference(panel.absent)
    return reference.genes.positions([*panel.base, *required])
