"""Optical crowding: how much of each cell type's RNA a panel lights up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import Screen, screen_genes, too_bright
from panelsmith.assays.fish.vendor_names import matched, panel_names
from panelsmith.errors import counted, name_some
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Budget, Design
from panelsmith.selection.panel import Panel

if TYPE_CHECKING:
    from panelsmith.evaluation.evaluate import Evaluation

WHOLE_TRANSCRIPTOME = 10_000
"""Whole-transcriptome references keep 12,000 genes or more even after the usual filters."""
LARGE_BASE = 1_000
"""A base panel of more genes, as for Xenium Prime or CosMx, can fill our default budget alone."""
RESERVED_SHARE = 0.1
"""The share of the budget that other genes get in a type which the user's own genes fill."""
BRIGHT_SHARE = 0.5
"""A gene that takes more of what the base panel leaves of a type's budget may be dimmed."""


def is_partial(reference: Reference) -> bool:
    """Whether the reference holds only some genes, so that each one's share is inflated."""
    return len(reference.genes) < WHOLE_TRANSCRIPTOME


def budget_in_force(reference: Reference, fish: FishSettings, design: Design) -> float | None:
    """The ceiling on every type's load.

    Our default is not applied to loads that are inflated, and comes on top of a large base panel.
    """
    if fish.max_load != "auto" or (default := fish.limit("max_load")) is None:
        return fish.limit("max_load")
    if is_partial(reference):
        return None
    base = _columns(reference, design.base if len(design.base) > LARGE_BASE else ())
    return default + float(reference.summary.per_10k[:, base].sum(axis=1).max().round(-2))


def _columns(reference: Reference, entries: Sequence[str]) -> np.ndarray:
    return reference.genes.positions(matched(reference, entries).genes)


def _by_column(reference: Reference, numbers: Mapping[str, int]) -> np.ndarray:
    """The number of each gene that has one, and 0 for the others."""
    named, found = matched(reference, numbers).matched, np.zeros(len(reference.genes), dtype=int)
    found[reference.genes.positions(list(named.values()))] = [numbers[entry] for entry in named]
    return found


def _probe_set_range(
    reference: Reference, design: Design, fish: FishSettings, screen: Screen
) -> tuple[np.ndarray, np.ndarray, int]:
    """For every gene its usual probe sets and the fewest that it may get; and the full number.

    Only required genes, best markers and rescued genes are dimmed, and none whose number is given.
    """
    full = fish.full_probe_sets or fish.preset.probe_sets or 1
    usual, base = np.full(len(reference.genes), full), _columns(reference, design.base)
    if not fish.preset.probe_sets:
        return usual, usual, full
    given = np.zeros_like(usual)
    given[base] = _by_column(reference, fish.base_probe_sets)[base]
    given = np.where(own := _by_column(reference, fish.probe_sets), own, given)
    usual = np.where(given > 0, given, usual)
    if (max_load := budget_in_force(reference, fish, design)) is None:
        return usual, usual, full
    wanted = np.union1d(np.flatnonzero(screen.exempt), _columns(reference, design.require))
    dimmable = np.setdiff1d(wanted[given[wanted] == 0], base)
    load = reference.summary.per_10k
    room = np.maximum(max_load - load[:, base] @ usual[base] / full, RESERVED_SHARE * max_load)
    shares = load[:, dimmable] / full / room[:, None]
    fitting = (BRIGHT_SHARE / shares.max(axis=0).clip(1e-9)).clip(1, full).astype(int)
    floor = np.where(full * shares.max(axis=0) > RESERVED_SHARE, 1, full)
    fewest = usual.copy()
    fewest[dimmable] = _dimmed(shares, fitting, floor, np.full(len(room), 1 - RESERVED_SHARE))
    return usual, fewest, full


def _dimmed(load: np.ndarray, sets: np.ndarray, fewest: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Take one probe set at a time from the brightest gene of the types that are over their room.

    `load` is that of one probe set, types by genes.
    """
    sets = sets.copy()
    while True:
        over = load @ sets > room
        brightness = (load[over] * sets).max(axis=0, initial=0) * (sets > fewest)
        if not brightness.any():
            return sets
        sets[brightness.argmax()] -= 1


def crowding_budget(
    reference: Reference, design: Design, fish: FishSettings, screen: Screen
) -> Budget | None:
    """The constraint for the selection, in which a bright marker has its fewest probe sets.

    Catalogue panels hold hormones such as SST, which would allow no add-on at all. So unless the
    budget is tighter than the preset, it gives way in a type that the user's own genes fill. Our
    default budget also gives way to the best markers.
    """
    if (max_load := budget_in_force(reference, fish, design)) is None:
        return None
    _, fewest, full = _probe_set_range(reference, design, fish, screen)
    load = reference.summary.per_10k
    load = load if (fewest == full).all() else load * (fewest / full)
    own = np.union1d(_columns(reference, design.base), _columns(reference, design.require))
    most = (1 - RESERVED_SHARE) * max_load
    if fish.max_load == "auto":
        rescued = np.flatnonzero(screen.rescued & too_bright(reference, fish))
        own = np.unique([*own, *rescued, *screen.best.values()]).astype(int)
    elif max_load < (fish.preset.limits["max_load"].value or np.inf) or is_partial(reference):
        return Budget(load, max_load)
    taken = load[:, own].sum(axis=1)
    if (filled := taken > (most if fish.max_load == "auto" else max_load)).any():
        load = load.copy()
        load[np.ix_(filled, own)] *= most / taken[filled, None]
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

    Genes go by the symbols of the order. `max_load` is the budget in force, if any. `probe_sets`
    has each gene whose number differs from the `full` one; its load is in proportion.
    """

    by_gene: pd.DataFrame
    base: tuple[str, ...]
    max_load: float | None
    probe_sets: Mapping[str, int] = field(default_factory=dict)
    full: int = 1

    @cached_property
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
        loads, genes = (
            self.by_gene.to_numpy()[self.by_gene.index.get_loc(cell_type)],
            self.by_gene.columns,
        )
        top = np.argsort(-loads, kind="stable")[:3]
        return name_some(f"{genes[k]} ({loads[k]:,.0f})" for k in top)

    @cached_property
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
    def dimmed(self) -> pd.DataFrame:
        """The ordered genes with their own number of `probe_sets`, and their highest load."""
        sets = pd.Series(self.probe_sets, dtype=int).drop(list(self.base), errors="ignore")
        loads = self.by_gene[sets.index]
        columns = {"probe_sets": sets, "cell_type": loads.idxmax(), "load": loads.max()}
        table = pd.DataFrame(columns).assign(undimmed=loads.max() * self.full / sets)
        return table.reset_index(names="gene")

    @property
    def probe_set_notes(self) -> list[str]:
        """Which loads rest on numbers of probe sets."""
        notes = [
            f"{gene} gets {sets} of {self.full} probe sets, which takes its crowding of {name} "
            f"from {undimmed:,.0f} to {load:,.0f} per 10,000."
            for gene, sets, name, load, undimmed in self.dimmed.to_numpy()
        ]
        if owned := len(self.probe_sets) - len(notes):
            notes.append(f"The base panel's own probe sets count for {counted(owned, 'gene')}.")
        estimate = "That a gene's signal follows its probe sets is our estimate, not the vendor's."
        return [" ".join([*notes, estimate])] if notes else []

    @property
    def notes(self) -> list[str]:
        """A warning if any type is over the budget, and the genes that were dimmed."""
        if not self.crowded:
            return self.probe_set_notes
        types = name_some(f"{name} ({self.totals[name]:,.0f})" for name in self.crowded)
        blamed = pd.Index([gene for name in self.crowded for gene in self.blamed(name).index])
        return [
            f"The panel is over the crowding budget of {self.max_load:,.0f} in {types}, because of "
            f"{name_some(blamed.unique())}. Crowded spots cannot be told apart, so every gene may "
            "be undercounted there. Ask the vendor about fewer probes for the brightest genes.",
            *self.probe_set_notes,
        ]


def panel_load(
    reference: Reference, panel: Panel, fish: FishSettings, screen: Screen | None = None
) -> PanelLoad:
    """The load of every measured gene in every type. A gene is dimmed only as far as it must be."""
    screen = screen or screen_genes(reference, fish, panel.design)
    labels = panel_names(reference, panel.design, fish.designable).labels(panel.measured)
    columns = reference.genes.positions(panel.measured)
    max_load = budget_in_force(reference, fish, panel.design)
    usual, fewest, full = _probe_set_range(reference, panel.design, fish, screen)
    load = reference.summary.per_10k[:, columns] / full
    sets = _dimmed(load, usual[columns], fewest[columns], np.full(len(load), max_load or np.inf))
    genes = list(labels.values())
    return PanelLoad(
        pd.DataFrame(load * sets, index=list(reference.types), columns=genes),
        tuple(labels[gene] for gene in panel.base),
        max_load,
        {gene: n for gene, n in zip(genes, sets.tolist(), strict=True) if n != full},
        full,
    )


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
        """The macro F1, as measured, that is given up; negative if the budget happens to help."""
        return self.without.as_measured.macro_f1 - self.within.as_measured.macro_f1

    @property
    def table(self) -> pd.DataFrame:
        """Each type's F1 both ways, the type that loses most first."""
        within, without = (
            self.within.as_measured.per_type["f1"],
            self.without.as_measured.per_type["f1"],
        )
        table = pd.DataFrame({"f1_within": within, "f1_without": without, "cost": without - within})
        return table.sort_values("cost", ascending=False).reset_index(names="cell_type")

    @property
    def verdict(self) -> str:
        if self.within.panels == self.without.panels:
            return "The budget costs nothing: each test chooses the same genes without it."
        within, without = self.within.as_measured, self.without.as_measured
        noise = max(within.spread, without.spread)
        judgement = (
            f"The difference is within the spread between tests ({noise:.3f})"
            if abs(self.cost) <= noise
            else f"The budget {'costs' if self.cost > 0 else 'gains'} {abs(self.cost):.3f}"
        )
        return (
            f"The types are identified with a score of {within.macro_f1:.3f} within the "
            f"budget and {without.macro_f1:.3f} without it, while the most crowded type goes "
            f"from {self.load_within:,.0f} to {self.load_without:,.0f} transcripts. {judgement}."
        )
