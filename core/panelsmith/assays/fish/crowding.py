"""Optical crowding: how much of each cell type's RNA a panel lights up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import Screen, screen_genes
from panelsmith.assays.fish.vendor_names import matched, panel_names
from panelsmith.errors import counted, name_some
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Budget, Design
from panelsmith.selection.panel import Panel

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
) -> tuple[np.ndarray, np.ndarray]:
    """For every gene, its usual probe sets and the fewest that it may be dimmed to.

    Only required genes, best markers and rescued genes are dimmed, and none whose number is given.
    """
    full, base = fish.full_sets, _columns(reference, design.base)
    given = np.zeros(len(reference.genes), dtype=int)
    if fish.preset.probe_sets:
        given[base] = _by_column(reference, fish.base_probe_sets)[base]
        given = np.where(own := _by_column(reference, fish.probe_sets), own, given)
    usual = np.where(given > 0, given, full)
    if not fish.preset.probe_sets or not (max_load := budget_in_force(reference, fish, design)):
        return usual, usual
    wanted = np.union1d(np.flatnonzero(screen.exempt), _columns(reference, design.require))
    dimmable = np.setdiff1d(wanted[given[wanted] == 0], base)
    load = reference.summary.per_10k
    room = np.maximum(max_load - load[:, base] @ usual[base] / full, RESERVED_SHARE * max_load)
    shares = load[:, dimmable] / full / room[:, None]  # Of each type's room, for one probe set.
    alone = (BRIGHT_SHARE / shares.max(axis=0).clip(1e-9)).clip(1, full).astype(int)
    floor = np.where(full * shares.max(axis=0) > RESERVED_SHARE, 1, full)
    fewest = usual.copy()
    fewest[dimmable] = _dimmed(shares, alone, floor, 1 - RESERVED_SHARE)
    return usual, fewest


def _dimmed(load: np.ndarray, sets: np.ndarray, fewest: np.ndarray, room: float) -> np.ndarray:
    """Take one probe set at a time from the brightest gene of the types that are over `room`.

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

    Catalogue panels hold hormones such as SST, which alone would pass the budget and allow no
    add-on. So in a type that base and required genes fill, their loads are scaled down to leave
    `RESERVED_SHARE`. Our default budget does the same for best markers and rescued genes. A
    budget that the user set below the default is strict.
    """
    if (max_load := budget_in_force(reference, fish, design)) is None:
        return None
    fewest = _probe_set_range(reference, design, fish, screen)[1]
    load = reference.summary.per_10k
    load = load if (fewest == fish.full_sets).all() else load * (fewest / fish.full_sets)
    own = np.union1d(_columns(reference, design.base), _columns(reference, design.require))
    most = (1 - RESERVED_SHARE) * max_load
    if fish.max_load == "auto":
        own = np.union1d(own, np.flatnonzero(screen.exempt))
    elif max_load < (fish.preset.limits["max_load"].value or np.inf) or is_partial(reference):
        return Budget(load, max_load, tuple(screen.best))
    taken = load[:, own].sum(axis=1)
    if (filled := taken > (most if fish.max_load == "auto" else max_load)).any():
        load = load.copy()
        load[np.ix_(filled, own)] *= most / taken[filled, None]
    return Budget(load, max_load, tuple(screen.best))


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
        loads = self.by_gene.loc[cell_type]
        top = np.argsort(-loads.to_numpy(), kind="stable")[:3]
        return name_some(f"{loads.index[k]} ({loads.iloc[k]:,.0f})" for k in top)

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
        start = f"The most crowded type is {name}, with {load:,.0f} in 10,000 transcripts lit up"
        if self.max_load is None:
            return f"{start}; no budget applies."
        budget = f"the budget of {self.max_load:,.0f}"
        if not self.crowded:
            return f"{start}, within {budget}."
        return f"{start}, over {budget}, mostly from {self.brightest(name)}."

    @property
    def probe_set_notes(self) -> list[str]:
        """The genes that have their own number of probe sets, and what that does to the load."""
        notes = []
        for gene, sets in self.probe_sets.items():
            if gene not in self.base:
                name, load = self.by_gene[gene].idxmax(), self.by_gene[gene].max()
                notes.append(
                    f"{gene} gets {sets} of {self.full} probe sets, which takes its load in {name} "
                    f"from {load * self.full / sets:,.0f} to {load:,.0f} per 10,000."
                )
        if owned := len(self.probe_sets) - len(notes):
            notes.append(f"The base panel's own probe sets count for {counted(owned, 'gene')}.")
        estimate = "We assume that signal scales with probe sets; this is our estimate."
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
    full, (usual, fewest) = fish.full_sets, _probe_set_range(reference, panel.design, fish, screen)
    load = reference.summary.per_10k[:, columns] / full
    sets = _dimmed(load, usual[columns], fewest[columns], max_load or np.inf)
    genes = list(labels.values())
    return PanelLoad(
        pd.DataFrame(load * sets, index=list(reference.types), columns=genes),
        tuple(labels[gene] for gene in panel.base),
        max_load,
        {gene: n for gene, n in zip(genes, sets.tolist(), strict=True) if n != full},
        full,
    )
