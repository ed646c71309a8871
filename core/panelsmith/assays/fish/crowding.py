"""Optical crowding: how much of each cell type's RNA a panel lights up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import too_bright
from panelsmith.errors import counted, name_some
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Budget
from panelsmith.selection.panel import Panel

if TYPE_CHECKING:
    from panelsmith.evaluation.evaluate import Evaluation

# Whole-transcriptome references keep 12,000 genes or more even after the usual filters.
WHOLE_TRANSCRIPTOME = 10_000


def is_partial(reference: Reference) -> bool:
    """Whether the reference holds only some genes, so that each one's share is inflated."""
    return len(reference.genes) < WHOLE_TRANSCRIPTOME


def budget_in_force(reference: Reference, fish: FishSettings) -> float | None:
    """The ceiling on every type's load. Our default is not applied to loads that are inflated."""
    return None if fish.max_load == "auto" and is_partial(reference) else fish.limit("max_load")


def crowding_budget(reference: Reference, fish: FishSettings) -> Budget | None:
    """The constraint for the selection. A `max_load` that the user set counts every gene.

    Our default does not count genes that are too bright on their own. Those are in a panel only at
    the user's wish, and catalogue panels hold hormones that would use up any budget alone.
    """
    max_load, load = budget_in_force(reference, fish), reference.summary.per_10k
    if max_load is None:
        return None
    if fish.max_load == "auto" and (exempt := too_bright(reference, fish)).any():
        load = load * ~exempt
    return Budget(load, float(max_load))


def crowding_notes(reference: Reference, fish: FishSettings) -> list[str]:
    """Say when loads are inflated."""
    if not is_partial(reference):
        return []
    note = (
        f"The reference holds only {counted(len(reference.genes), 'gene')}, so loads per 10,000 "
        "are inflated."
    )
    if fish.max_load == "auto":
        note += " Our default crowding budget is therefore not applied; one that you set would be."
    return [note]


@dataclass(frozen=True, eq=False)
class PanelLoad:
    """`by_gene` is counts per 10,000, types by genes, and includes the `base` panel.

    `max_load` is the budget in force, if any, and `exempt` the genes that it does not count.
    """

    by_gene: pd.DataFrame
    base: tuple[str, ...]
    max_load: float | None
    exempt: tuple[str, ...] = ()

    @property
    def totals(self) -> pd.Series:
        """Each type's load, the highest first."""
        return self.by_gene.sum(axis=1).sort_values(ascending=False, kind="stable")

    @property
    def crowded(self) -> list[str]:
        """The types whose whole load is over the budget."""
        return list(self.totals.index[self.totals > (self.max_load or np.inf) * (1 + 1e-9)])

    def blamed(self, cell_type: str) -> pd.Series:
        """The fewest genes without which a type would be within the budget, with their loads."""
        loads = self.by_gene.loc[cell_type].sort_values(ascending=False, kind="stable")
        with_dimmer = loads[::-1].cumsum()[::-1]
        return loads[with_dimmer > (self.max_load or np.inf)]

    def brightest(self, cell_type: str) -> str:
        """The three genes that add most to a type's load, in words."""
        top = self.by_gene.loc[cell_type].nlargest(3)
        return name_some(f"{gene} ({load:,.0f})" for gene, load in top.items())

    @property
    def table(self) -> pd.DataFrame:
        """One row for each type, the most crowded first."""
        totals = self.totals
        table = pd.DataFrame({"cell_type": totals.index, "load": totals.to_numpy()})
        if self.base:
            table["from_base"] = self.by_gene.loc[totals.index, list(self.base)].sum(axis=1).array
        return table.assign(brightest=[self.brightest(name) for name in totals.index])

    @property
    def verdict(self) -> str:
        """The most crowded type against the budget."""
        name, load = str(self.totals.index[0]), self.totals.iloc[0]
        start = (
            f"In the most crowded type, {name}, the panel lights up {load:,.0f} of 10,000 counts"
        )
        if self.max_load is None:
            return f"{start}; no budget applies."
        if not self.crowded:
            return f"{start}, within the budget of {self.max_load:,.0f}."
        return (
            f"{start}, over the budget of {self.max_load:,.0f}, mostly from {self.brightest(name)}."
        )

    @property
    def notes(self) -> list[str]:
        if not self.exempt:
            return []
        return [
            f"Too bright, but in the panel at your wish: {name_some(self.exempt)}. Our default "
            "budget does not count such genes when it chooses the others; one that you set does. "
            "Ask the vendor about fewer probes for them."
        ]


def panel_load(reference: Reference, panel: Panel, fish: FishSettings) -> PanelLoad:
    """The load of every gene that the experiment measures, in every type."""
    columns = reference.genes.positions(panel.measured)
    load = reference.summary.per_10k[:, columns]
    by_gene = pd.DataFrame(load, index=list(reference.types), columns=panel.measured)
    budget = crowding_budget(reference, fish)
    if budget is None:
        return PanelLoad(by_gene, tuple(panel.base), None)
    exempt = by_gene.columns[(budget.load[:, columns] < load).any(axis=0)]
    return PanelLoad(by_gene, tuple(panel.base), budget.max_load, tuple(exempt))


@dataclass(frozen=True, eq=False)
class BudgetCost:
    """Scores `within` the budget and `without` it, on the same folds, choosing anew in each.

    `load_within` and `load_without` are those of the most crowded type, for panels from all cells.
    """

    within: Evaluation
    without: Evaluation
    load_within: float
    load_without: float

    @property
    def cost(self) -> float:
        """The macro F1 that is given up; negative if the budget happens to help."""
        return self.without.macro_f1 - self.within.macro_f1

    @property
    def table(self) -> pd.DataFrame:
        """Each type's F1 both ways, the type that loses most first."""
        within, without = self.within.per_type["f1"], self.without.per_type["f1"]
        table = pd.DataFrame({"f1_within": within, "f1_without": without, "cost": without - within})
        return table.sort_values("cost", ascending=False).reset_index(names="cell_type")

    @property
    def verdict(self) -> str:
        if self.within.panels == self.without.panels:
            return (
                "The budget costs nothing: every fold chooses the same genes without it "
                f"(held-out F1 {self.within.macro_f1:.3f})."
            )
        noise = max(self.within.spread, self.without.spread)
        judgement = (
            f"The difference is within the spread between folds ({noise:.3f})"
            if abs(self.cost) <= noise
            else f"The budget {'costs' if self.cost > 0 else 'gains'} {abs(self.cost):.3f}"
        )
        return (
            f"Held-out F1 is {self.within.macro_f1:.3f} at a load of {self.load_within:,.0f}, and "
            f"{self.without.macro_f1:.3f} without the budget, at {self.load_without:,.0f}. "
            f"{judgement}."
        )
