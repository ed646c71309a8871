"""A FISH experiment: its limits, description, checks and the files for its vendor."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from typing import ClassVar
from zipfile import ZipFile

import numpy as np
import pandas as pd

from panelsmith.assays.fish.checklist import Checklist, check_panel
from panelsmith.assays.fish.crowding import (
    BudgetCost,
    budget_in_force,
    crowding_budget,
    crowding_notes,
    panel_load,
)
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.reference_zip import NoCounts, reference_zip, zip_entry
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.assays.fish.stand_ins import lost_markers
from panelsmith.assays.fish.vendor_names import OrderNames, order_names, outdated_note
from panelsmith.errors import PanelsmithError, name_all
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.files.write import save, to_csv
from panelsmith.genes.families import family_members
from panelsmith.genes.identify import gene_facts
from panelsmith.options import check_whole, options
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import door
from panelsmith.reference.reference import Reference
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.design import Assay, AssayLimits
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import select

CONTENTS = {
    "backups.csv": "Each gene's best replacements, should the vendor turn it down. 'recovered' is "
    "the share of its work that a backup does. Each swap was checked alone.",
    "reference.zip": "The labelled counts, for the Xenium panel designer. Upload it as it is.",
    "checklist.csv": "Each check and its result.",
    "genes_to_review.csv": "Every gene that fails a check, and why.",
    "load.csv": "How many of each cell type's transcripts the panel lights up, per 10,000.",
}
UNCONFIRMED = (
    "The formats follow public descriptions, and no vendor has confirmed that it accepts them. "
    "Read the panel designer's own report before you order."
)


@dataclass(frozen=True, eq=False)
class OrderBundle:
    """The `files` of an order by name, its `checklist`, and what was sampled or left out."""

    files: Mapping[str, bytes]
    checklist: Checklist
    notes: tuple[str, ...]

    def to_zip(self) -> bytes:
        """All files in one zip."""
        content = BytesIO()
        with ZipFile(content, "w") as archive:
            for name, file in self.files.items():
                archive.writestr(zip_entry(name), file)
        return content.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write that zip."""
        save(path, self.to_zip())


@options
class Fish(FishSettings, Assay):
    """A FISH experiment. A limit is a number, "auto" for the platform's preset, or None."""

    kind: ClassVar[str] = "fish"
    is_imaging: ClassVar[bool] = True
    order_only: ClassVar = ("max_genes", "max_cells", "max_megabytes")

    @property
    def title(self) -> str:
        return f"FISH ({self.preset.title})"

    def limits(self, reference: Reference) -> AssayLimits:
        """The genes that may be chosen from this reference, and the crowding budget."""
        screen = screen_genes(reference, self)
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
            crowding_budget(reference, self),
            min(self.efficiency, 1.0),
            tuple(notes),
            let_in=np.any(let_in, axis=0),
            by_eye=bool(self.preset.handful),
        )

    def finish(self, reference: Reference, panel: Panel) -> Panel:
        """Give the genes the symbols and ids of the order, and say what the limits did."""
        named = order_names(reference.genes, self.designable).of(panel.genes)
        notes = [
            *panel_load(reference, panel, self).notes,
            *(lost.sentence for lost in lost_markers(reference, panel, self)),
            *outdated_note(named),
        ]
        most = self.most_genes(on_base=bool(panel.design.base))
        if most and len(panel.genes) > most:
            notes.append(f"The panel has more genes than the {most:,.0f} that an order can hold.")
        if span := self.preset.full_probe:
            lengths = gene_facts(reference.genes)["length"].reindex(panel.genes)
            if len(short := named["symbol"][lengths < span]):
                notes.append(
                    f"Shorter than the {span:,} nucleotides of a standard probe, so the vendor "
                    f"will fit fewer pairs on them: {name_all(short)}."
                )
        pairs = zip(panel.table["symbol"], named["symbol"], strict=True)
        if renamed := {ours: theirs for ours, theirs in pairs if ours != theirs}:
            changes = name_all(f"{ours} as {theirs}" for ours, theirs in renamed.items())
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

    def describe(self, reference: Reference) -> list[str]:
        """Only the rules that this reference can answer."""
        screen = screen_genes(reference, self)
        demands = [rule.demand for rule in screen.rules if not rule.obstacle]
        if budget := budget_in_force(reference, self):
            demands.append(f"a crowding budget of {budget:g} transcripts per 10,000 in each type")
        rules = "; ".join(demand[0].lower() + demand[1:] for demand in demands) or "none"
        sentences = [f"The limits set for FISH ({self.preset.title}) were: {rules}."]
        if self.designable:
            sentences.append(f"The vendor's list held {len(self.designable):,} genes.")
        if len(rescued := reference.genes.symbols[screen.rescued & screen.broken]):
            sentences.append(f"Exempt from the rules: {name_all(rescued)}.")
        return sentences

    def check(self, reference: Reference, panel: Panel) -> Checklist:
        return check_panel(reference, panel, self)

    def gene_list(self, reference: Reference, panel: Panel) -> bytes:
        """The genes to order, in the platform's format. The base panel is not among them."""
        genes = order_names(reference.genes, self.designable).of(panel.genes)
        required = panel.table.loc[panel.genes, "required"].to_numpy()
        return self.preset.gene_list.write(genes.assign(required=required)).encode()

    def order(
        self, reference: Reference, panel: Panel, backups: int = 5, progress: Progress = silent
    ) -> OrderBundle:
        """The gene list, backups and checklist, and the reference if the vendor takes one."""
        check_whole("backups", backups, 0)
        checklist, listing = self.check(reference, panel), self.preset.gene_list
        names = order_names(reference.genes, self.designable)
        files, notes = {listing.file: self.gene_list(reference, panel)}, list[str]()
        if backups:
            progress(0, "Ranking backups")
            found = find_replacements(reference, panel, count=backups)
            files["backups.csv"] = to_csv(_backup_table(names, found)).encode()
            if len(alone := names.of(panel.genes)["symbol"].drop(found["gene"])):
                notes.append(f"No backup was found for {name_all(alone)}.")
        if self.preset.takes_reference:
            try:
                content, held = reference_zip(reference, names.ids, self, part(progress, 0.3, 1))
                files["reference.zip"] = content
                notes += held
            except NoCounts as reason:
                notes.append(
                    f"The order has no reference.zip, because {reason}. Load a file with raw "
                    "counts, or choose one of the vendor's own references."
                )
            notes.append(UNCONFIRMED)
        tables = {
            "checklist.csv": checklist.table,
            "genes_to_review.csv": checklist.genes,
            "load.csv": checklist.load.table,
        }
        files |= {name: to_csv(t).encode("utf-8-sig") for name, t in tables.items() if len(t)}
        paragraphs = [
            f"An order from Panelsmith. Platform: {self.preset.title}.",
            checklist.verdict,
            *(f"{name}\n    {CONTENTS.get(name, listing.about)}" for name in files),
            *(" ".join(note.split()) for note in (*panel.notes, *notes)),
        ]
        readme = "\n\n".join(paragraphs) + "\n"
        return OrderBundle({"README.txt": readme.encode(), **files}, checklist, tuple(notes))


def _backup_table(names: OrderNames, found: pd.DataFrame) -> pd.DataFrame:
    genes, backups = (names.of(found[key]).reset_index() for key in ("gene", "replacement"))
    return pd.DataFrame(
        {
            "gene": genes["symbol"],
            "ensembl_id": genes["id"],
            "rank": found["rank"].to_numpy(),
            "backup": backups["symbol"],
            "backup_ensembl_id": backups["id"],
            "recovered": found["recovered"].to_numpy().round(3),
            "backup_now_called": backups["todays"],
        }
    )


def fish_of(panel: Panel) -> Fish:
    """The FISH experiment for which a panel was chosen."""
    if not isinstance(panel.design.assay, Fish):
        raise PanelsmithError("This panel was not chosen for FISH. Choose it with assay=Fish().")
    return panel.design.assay


@door
def check_order(reference: Reference, panel: Panel, *, assay: Fish | None = None) -> Checklist:
    """Name everything in a panel, base included, that breaks a rule of its FISH platform.

    Required, base and rescued genes bypass the rules, so they are the usual cause. `assay` checks
    the panel against other limits than those that it was chosen under.
    """
    return (assay or fish_of(panel)).check(reference, panel)


@door
def order_bundle(
    reference: Reference, panel: Panel, *, backups: int = 5, progress: Progress = silent
) -> OrderBundle:
    """The files with which to order a FISH panel, with up to `backups` replacements a gene."""
    return fish_of(panel).order(reference, panel, backups, progress)


def cost_of_budget(
    reference: Reference,
    panel: Panel,
    *,
    settings: EvaluationSettings | None = None,
    progress: Progress = silent,
) -> BudgetCost:
    """Cross-validate the way that a FISH panel was chosen, with its budget and without.

    Crowding itself is not simulated, so this is the price of the budget and not its benefit.
    """
    from panelsmith.evaluation.evaluate import score_design  # scikit-learn is slow to import.

    fish, settings = fish_of(panel), settings or EvaluationSettings()
    if budget_in_force(reference, fish) is None:
        raise PanelsmithError("No crowding budget applies to this panel. Set one to see its cost.")
    unbounded = replace(panel.design, assay=replace(fish, max_load=None))
    free = select(reference, unbounded, part(progress, 0, 0.1))
    return BudgetCost(
        within=score_design(reference, panel.design, settings, part(progress, 0.1, 0.55)),
        without=score_design(reference, unbounded, settings, part(progress, 0.55, 1)),
        load_within=float(panel_load(reference, panel, fish).totals.max()),
        load_without=float(panel_load(reference, free, fish).totals.max()),
    )


budget_cost = door(cost_of_budget)
