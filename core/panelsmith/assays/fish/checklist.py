"""Check a panel against its FISH platform before it is ordered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from panelsmith.assays.fish.crowding import PanelLoad, crowding_notes, is_partial, panel_load
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import Rule, screen_genes
from panelsmith.assays.fish.vendor_names import order_names
from panelsmith.errors import counted, name_some
from panelsmith.genes.match import match_genes
from panelsmith.reference.reference import Reference
from panelsmith.selection.panel import Panel

Status = Literal["review", "not checked", "passed"]


class Check(NamedTuple):
    """One line of the checklist. `genes` pairs each gene at fault with what is wrong."""

    check: str
    status: Status
    detail: str
    genes: tuple[tuple[str, str], ...] = ()

    def said(self, most: int) -> str:
        """The detail, after the names of at `most` so many genes."""
        names = name_some(dict.fromkeys(gene for gene, _ in self.genes), most)
        return f"Affects {names}. {self.detail}" if names else self.detail


@dataclass(frozen=True, eq=False)
class Checklist:
    """The `checks`, those to review first.

    `genes` has a row for each gene and check that it fails: `gene`, `role`, `check`, `finding`.
    """

    checks: tuple[Check, ...]
    genes: pd.DataFrame
    load: PanelLoad

    @property
    def table(self) -> pd.DataFrame:
        """A row for each `check`, with its `status` and a `detail` that names every gene."""
        rows = [(one.check, one.status, one.said(len(one.genes))) for one in self.checks]
        return pd.DataFrame(rows, columns=["check", "status", "detail"])

    @property
    def passed(self) -> bool:
        """Whether nothing is left to review. Some checks may not have been possible."""
        return not (self.table["status"] == "review").any()

    @property
    def verdict(self) -> str:
        """The checklist in a sentence."""
        checks = self.table.groupby("status")["check"].agg(list)
        review, unchecked = checks.get("review", []), checks.get("not checked", [])
        if review:
            titles = name_some((f"'{title}'" for title in review), 4)
            return f"Before you order, review {len(review)} of {len(self.table)} checks: {titles}."
        passed = f"The panel passes {counted(len(checks.get('passed', [])), 'check')}"
        return f"{passed}; {len(unchecked)} could not be made." if unchecked else f"{passed}."


def check_panel(reference: Reference, panel: Panel, fish: FishSettings) -> Checklist:
    """Name everything in a panel, base included, that breaks a rule of the platform."""
    screen, load = screen_genes(reference, fish), panel_load(reference, panel, fish)
    # The genes to order come first: a catalogue panel always has many that are dim in one tissue.
    columns = np.roll(reference.genes.positions(panel.measured), -len(panel.base))
    checks = [
        *(_rule_check(reference, rule, columns) for rule in screen.rules),
        _crowding_check(reference, fish, load),
        *_size_checks(panel, fish),
        *_absence_checks(reference, panel),
        *(_id_checks(reference, panel, fish) if fish.preset.gene_list.has_ids else ()),
        *(_upload_checks(reference) if fish.preset.takes_reference else ()),
    ]
    checks.sort(key=lambda check: ("review", "not checked", "passed").index(check.status))
    roles = {
        **dict.fromkeys(panel.genes, "chosen"),
        **dict.fromkeys(reference.genes.names[screen.rescued].intersection(panel.genes), "rescued"),
        **dict.fromkeys(panel.table.index[panel.table["required"]], "required"),
    }
    faults = [
        (gene, roles.get(gene, "base"), check.check, finding)
        for check in checks
        for gene, finding in check.genes
    ]
    genes = pd.DataFrame(faults, columns=["gene", "role", "check", "finding"])
    return Checklist(tuple(checks), genes, load)


def _about_genes(title: str, demand: str, faults: list[tuple[str, str]]) -> Check:
    if not faults:
        return Check(title, "passed", f"{demand}.")
    return Check(title, "review", f"The rule: {demand[0].lower()}{demand[1:]}.", tuple(faults))


def _rule_check(reference: Reference, rule: Rule, columns: np.ndarray) -> Check:
    if rule.obstacle:
        return Check(rule.title, "not checked", f"Not possible, as {rule.obstacle}.")
    broken = columns[rule.broken[columns]]
    faults = [(reference.genes.names[column], rule.evidence(column)) for column in broken]
    return _about_genes(rule.title, rule.demand, faults)


def _crowding_check(reference: Reference, fish: FishSettings, load: PanelLoad) -> Check:
    detail = " ".join([load.verdict, *crowding_notes(reference, fish)])
    if load.max_load is None:
        return Check("Crowding", "not checked", detail)
    blamed = [
        (str(gene), f"{amount:,.0f} of the load of {load.totals[name]:,.0f} in {name}")
        for name in load.crowded
        for gene, amount in load.blamed(name).items()
    ]
    return Check("Crowding", "review" if blamed else "passed", detail, tuple(blamed))


def _size_checks(panel: Panel, fish: FishSettings) -> Iterator[Check]:
    if most := fish.most_genes(on_base=bool(panel.design.base)):
        size = len(panel.genes)
        detail = f"{counted(size, 'gene')} to order; the limit is {most:,.0f}."
        status: Status = "review" if size > most else "passed"
        yield Check("Panel size", status, f"{detail} {fish.source('max_genes')}")


def _absence_checks(reference: Reference, panel: Panel) -> Iterator[Check]:
    base = match_genes(panel.design.base, reference.genes)
    if unknown := [*panel.absent, *base.unmatched]:
        demand = "Found in the reference, without which neither brightness nor load is known"
        faults = [(gene, "no single gene of the reference matches") for gene in unknown]
        yield _about_genes("In the reference", demand, faults)


def _id_checks(reference: Reference, panel: Panel, fish: FishSettings) -> Iterator[Check]:
    genes, names = reference.genes, order_names(reference.genes, fish.designable)
    faults = []
    for gene, column in zip(panel.genes, genes.names.get_indexer(panel.genes), strict=True):
        if column < 0 or not names.ids[column]:
            faults.append((gene, "no Ensembl id is known; fill it in"))
        elif genes.ids[column] not in ("", names.ids[column]):
            change = f"{genes.ids[column]} in the reference, but ordered as {names.ids[column]}"
            faults.append((gene, change))
    yield _about_genes("Ensembl ids", "Each gene has one id, which is still in use", faults)
    if not fish.designable:
        detail = "Load the vendor's list of designable genes: it also has the vendor's symbols."
        yield Check("Designable genes", "not checked", detail)


def _upload_checks(reference: Reference) -> Iterator[Check]:
    if not reference.has_counts:
        detail = "The reference holds no counts, so the bundle has no reference for the vendor."
        yield Check("Vendor's reference", "review", detail)
    elif is_partial(reference):
        detail = f"The vendor wants all genes; the reference holds only {len(reference.genes):,}."
        yield Check("Vendor's reference", "review", detail)
