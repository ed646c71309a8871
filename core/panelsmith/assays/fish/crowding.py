"""Optical crowding: how much of each cell type's RNA a panel lights up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import screen_genes, too_bright
from panelsmith.assays.fish.vendor_names import order_names
from panelsmith.errors import counted, name_all, name_some
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Budget
from panelsmith.selection.panel import Panel

if TYPE_CHECKING:
    from panelsmith.evaluation.evaluate import Evaluation

# Whole-transcriptome references keep 12,000 genes or more even after the usual filters.
WHOLE_TRANSCRIPTOME = 10_000
SPARE = 0.1
"""The share of the budget that other genes get in a type which the user's own genes fill."""


def is_partial(reference: Reference) -> bool:
    """Whether the reference holds only some genes, so that each one's share is inflated."""
    return len(reference.genes) < WHOLE_TRANSCRIPTOME


def budget_in_force(reference: Reference, fish: FishSettings) -> float | None:
    """The ceiling on every type's load. Our default is not applied to loads that are inflated."""
    return None if fish.max_load == "auto" and is_partial(reference) else fish.limit("max_load")


@dataclass(frozen=True, eq=False)
class YieldingBudget(Budget):
    """Gives way in a type where the user's own genes alone have more load than `full`.

    Catalogue panels hold hormones such as SST, which would otherwise allow no add-on at all. Genes
    that are `rescued` from the rule against bright ones count among the user's own.
    """

    full: float
    rescued: np.ndarray

    def given(self, demanded: np.ndarray) -> Budget:
        own = np.union1d(demanded, self.rescued).astype(int)
        load, taken = self.load, self.load[:, own].sum(axis=1)
        if (filled := taken > self.full).any():
            load = load.copy()
            load[np.ix_(filled, own)] *= (1 - SPARE) * self.max_load / taken[filled, None]
        return Budget(load, self.max_load)


def crowding_budget(reference: Reference, fish: FishSettings) -> Budget | None:
    """The constraint for the selection. One that is tighter than the preset never gives way."""
    max_load, load = budget_in_force(reference, fish), reference.summary.per_10k
    if max_load is None:
        return None
    if fish.max_load == "auto":
        rescued = np.flatnonzero(
            too_bright(reference, fish) & screen_genes(reference, fish).rescued
        )
        return YieldingBudget(load, max_load, (1 - SPARE) * max_load, rescued)
    if max_load >= (fish.preset.limits["max_load"].value or np.inf) and not is_partial(reference):
        return YieldingBudget(load, max_load, max_load, np.arange(0))
    return Budget(load, max_load)


def crowding_notes(reference: Reference, fish: FishSettings) -> list[str]:
    """Say when loads are inflated."""
    if not is_partial(reference) or fish.limit("max_load") is None:
        return []
    note = (
        f"The reference holds only {counted(len(reference.genes), 'gene')}, so transcripts per "
        "10,000 are inflated."
    )
    if fish.max_load == "auto":
        note += " Our default crowding budget is therefore not applied; one that you set would be."
    return [note]


@dataclass(frozen=True, eq=False)
class PanelLoad:
    """`by_gene` is counts per 10,000, types by genes, and includes the `base` panel.

    Genes go by the symbols of the order. `max_load` is the budget in force, if any.
    """

    by_gene: pd.DataFrame
    base: tuple[str, ...]
    max_load: float | None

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
        start = f"The most crowded type is {name}: the panel lights up {load:,.0f} in 10,000"
        start += " of its transcripts"
        if self.max_load is None:
            return f"{start}; no budget applies."
        if not self.crowded:
            return f"{start}, within the budget of {self.max_load:,.0f}."
        return (
            f"{start}, over the budget of {self.max_load:,.0f}, mostly from {self.brightest(name)}."
        )

    @property
    def notes(self) -> list[str]:
        """A warning, if any type is over the budget."""
        if not self.crowded:
            return []
        types = name_all(f"{name} ({self.totals[name]:,.0f})" for name in self.crowded)
        blamed = pd.Index([gene for name in self.crowded for gene in self.blamed(name).index])
        return [
            f"The panel is over the crowding budget of {self.max_load:,.0f} in {types}, because of "
            f"{name_all(blamed.unique())}. Crowded spots cannot be told apart, so every gene may "
            "be undercounted there. Ask the vendor about fewer probes for the brightest genes."
        ]


def panel_load(reference: Reference, panel: Panel, fish: FishSettings) -> PanelLoad:
    """The load of every gene that the experiment measures, in every type."""
    labels = order_names(reference.genes, fish.designable).labels(panel.measured)
    load = reference.summary.per_10k[:, reference.genes.positions(panel.measured)]
    by_gene = pd.DataFrame(load, index=list(reference.types), columns=list(labels.values()))
    base = tuple(labels[gene] for gene in panel.base)
    return PanelLoad(by_gene, base, budget_in_force(reference, fish))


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
            return "The budget costs nothing: each test chooses the same genes without it."
        noise = max(self.within.spread, self.without.spread)
        judgement = (
            f"The difference is within the spread between tests ({noise:.3f})"
            if abs(self.cost) <= noise
            else f"The budget {'costs' if self.cost > 0 else 'gains'} {abs(self.cost):.3f}"
        )
        return (
            f"The types are identified with a score of {self.within.macro_f1:.3f} within the "
            f"budget and {self.without.macro_f1:.3f} without it, while the most crowded type goes "
            f"from {self.load_within:,.0f} to {self.load_without:,.0f} transcripts. {judgement}."
        )
