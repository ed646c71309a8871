"""A FISH experiment: its limits, notes, description and checks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from panelsmith.assays.fish.checklist import Checklist, check_panel, kit_check, size_check
from panelsmith.assays.fish.crowding import (
    budget_in_force,
    crowding_budget,
    crowding_notes,
    panel_load,
)
from panelsmith.assays.fish.kits import Imaging
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import TOO_BRIGHT, screen_genes
from panelsmith.assays.fish.vendor_names import matched, vendor_names
from panelsmith.errors import PanelsmithError, name_all, name_some
from panelsmith.genes.families import family_members
from panelsmith.genes.identify import gene_facts
from panelsmith.options import declared, options
from panelsmith.parameters import public
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Assay, AssayLimits, Design
from panelsmith.selection.panel import Panel


@options
class Fish(FishSettings, Assay):
    """A FISH experiment. A limit is a number, "auto" for the platform's preset, or None."""

    kind: ClassVar[str] = "fish"
    is_imaging: ClassVar[bool] = True
    order_only: ClassVar = ("max_genes", "max_cells", "max_megabytes", *declared(Imaging))

    @property
    def title(self) -> str:
        return f"FISH ({self.preset.title})"

    @property
    def experiment(self) -> str:
        return self.platform

    def starting_size(self, genes: int) -> int | None:
        most = self.size_limit(on_base=False).value
        return self.preset.usual_size if most and genes > most else None

    def why_not(self, reference: Reference, design: Design, column: int) -> str:
        broken = screen_genes(reference, self, design).against(column)
        findings = name_all(f"'{rule.title}' ({rule.evidence(column)})" for rule in broken)
        return f"The platform's rules remove it: {findings}."

    def limits(self, reference: Reference) -> AssayLimits:
        """The genes that may be chosen from this reference, and the crowding budget."""
        return self.limits_for(reference, None)

    def limits_for(self, reference: Reference, design: Design | None) -> AssayLimits:
        """As `limits`. Each of the design's types may have its best marker, however bright."""
        screen = screen_genes(reference, self, design)
        notes = [*screen.notes, *crowding_notes(reference, self)]
        if self.efficiency > 1 or (self.efficiency < 1 and not reference.has_counts):
            notes.append(
                f"The detection efficiency of {self.efficiency:g} has no effect: it works by "
                "thinning counts, so it needs counts and a value under 1."
            )
        waived = [name for name in self.preset.families if name not in self.avoided]
        let_in = [screen.rescued, *(family_members(reference.genes, name) for name in waived)]
        return AssayLimits(
            screen.allowed,
            crowding_budget(reference, design or Design(), self, screen),
            min(self.efficiency, 1.0),
            tuple(notes),
            let_in=np.any(let_in, axis=0),
            by_eye=self.by_eye,
        )

    def finish(self, reference: Reference, panel: Panel) -> Panel:
        """Give the genes the symbols and ids of the order, and say what the limits did."""
        named = vendor_names(reference, self.designable).of(panel.genes)
        pairs = zip(panel.table["symbol"], named["symbol"], strict=True)
        renamed = {ours: theirs for ours, theirs in pairs if ours != theirs and self.designable}
        notes = [*self._marker_notes(reference, panel), *self._order_notes(reference, panel)]
        if changes := name_all(f"{ours} as {theirs}" for ours, theirs in renamed.items()):
            notes.append(f"Shown and ordered under the vendor's symbols: {changes}.")
        members = [
            ", ".join(renamed.get(g, g) for g in row.split(", ")) for row in panel.sets["genes"]
        ]
        return replace(
            panel,
            table=panel.table.assign(symbol=named["symbol"], ensembl_id=named["id"]),
            sets=panel.sets.assign(genes=members),
            passed_over=panel.passed_over.replace({"stand_in": renamed}),
            notes=(*panel.notes, *notes),
        )

    def _marker_notes(self, reference: Reference, panel: Panel) -> Iterator[str]:
        """The bright best markers that stayed, the crowding, and the best markers that are lost."""
        screen = screen_genes(reference, self, panel.design)
        load = panel_load(reference, panel, self, screen)
        symbols = vendor_names(reference, self.designable).symbols
        measured = reference.genes.positions(panel.measured)
        best = {at: f"{symbols[at]} ({name})" for at, name in screen.best.items()}
        chosen = [at for at in best if at in measured[len(panel.base) :]]
        bright = next((rule.broken for rule in screen.rules if rule.title == TOO_BRIGHT), None)
        if bright is not None and (kept := [best[at] for at in chosen if bright[at]]):
            yield f"Very bright, but kept as a type's best marker: {name_some(kept)}."
            yield from () if load.crowded else [load.verdict]
        yield from load.notes
        if barred := [
            f"{symbols[at]} ({name}: {screen.against(at)[0].title})"
            for at, name in screen.barred.items()
            if at not in measured
        ]:
            yield f"The rules leave out these best markers, unless required: {name_some(barred)}."
        budget = self.max_load != "auto" and crowding_budget(reference, panel.design, self, screen)
        if budget:
            room = budget.max_load - budget.load[:, measured].sum(axis=1)
            missing = [at for at in best if at not in measured]
            if lost := [best[at] for at in missing if (budget.load[:, at] > room).any()]:
                yield (
                    f"Your crowding budget of {budget.max_load:,.0f} leaves no room for these best "
                    f"markers: {name_some(lost)}."
                )

    def _order_notes(self, reference: Reference, panel: Panel) -> Iterator[str]:
        checks = [kit_check(reference, panel, self)] if self.by_eye else []
        yield from (c.detail for c in (*checks, size_check(panel, self)) if c.status == "review")
        if unknown := matched(reference, self.probe_sets).unmatched:
            yield f"Among the probe sets, no single gene matches {name_some(unknown)}."
        if span := self.preset.full_probe:
            lengths = gene_facts(reference.genes)["length"].reindex(panel.genes)
            if len(short := panel.table["symbol"][lengths < span]):
                yield (
                    f"Shorter than the {span:,} nucleotides of a standard probe, so the vendor "
                    f"will fit fewer pairs on them: {name_all(short)}."
                )

    def describe(self, reference: Reference, design: Design) -> list[str]:
        """Only the rules that this reference can answer."""
        screen = screen_genes(reference, self)
        demands = [rule.demand for rule in screen.rules if not rule.obstacle]
        if budget := budget_in_force(reference, self, design):
            demands.append(f"a crowding budget of {budget:g} transcripts per 10,000 in each type")
        rules = "; ".join(demand[0].lower() + demand[1:] for demand in demands) or "none"
        sentences = [f"The limits set for FISH ({self.preset.title}) were: {rules}."]
        if self.limit("max_counts"):
            sentences.append("Each type's best marker was allowed however bright it was.")
        if self.by_eye and design.method == "refined":
            sentences.append("As genes are read by eye, lineages were marked before types.")
        if self.designable:
            sentences.append(f"The vendor's list held {len(self.designable):,} genes.")
        if len(rescued := reference.genes.symbols[screen.rescued & screen.broken]):
            sentences.append(f"Exempt from the rules: {name_all(rescued)}.")
        return sentences

    def check(self, reference: Reference, panel: Panel) -> Checklist:
        return check_panel(reference, panel, self)


def fish_of(panel: Panel) -> Fish:
    """The FISH experiment for which a panel was chosen."""
    if not isinstance(panel.design.assay, Fish):
        raise PanelsmithError("This panel was not chosen for FISH. Choose it with assay=Fish().")
    return panel.design.assay


@public()
def check_order(
    data: Data,
    label: str | None,
    panel: Panel,
    *,
    assay: Fish | None = None,
    values: Values = "auto",
) -> Checklist:
    """Name everything in a panel, base included, that breaks a rule of its FISH platform.

    Required, base and rescued genes bypass the rules, so they are the usual cause.

    Parameters
    ----------
    assay
        Other limits to check against than those that the panel was chosen under.
    """
    return (assay or fish_of(panel)).check(load_reference(data, label, values=values), panel)
