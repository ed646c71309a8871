"""Judge each gene of a reference by the rules of a FISH platform."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.assays.fish.platforms import FAMILY_SOURCES, FishSettings
from panelsmith.assays.fish.vendor_names import order_names
from panelsmith.errors import PanelsmithError, name_all
from panelsmith.genes.families import FAMILIES, family_members
from panelsmith.genes.identify import Genes, gene_facts
from panelsmith.genes.match import match_genes
from panelsmith.reference.reference import Reference

# Cells with more counts than this were counted in reads, which say little about molecules.
MOST_MOLECULES = 100_000
DESIGNABLE = "Designable genes"
UNKNOWN_GENES = "the genes were not recognised as human or mouse"


@dataclass(frozen=True, eq=False)
class Rule:
    """`broken` masks the genes that break it, and `evidence` says how for one column.

    A rule that the reference cannot answer has the reason in `obstacle`, and nothing breaks it.
    `unknown` masks single genes for which it cannot be answered.
    """

    title: str
    demand: str
    source: str
    broken: np.ndarray
    evidence: Callable[[int], str]
    obstacle: str = ""
    unknown: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Screen:
    """The rules in force for one reference, and a mask of the genes `rescued` from them."""

    rules: tuple[Rule, ...]
    rescued: np.ndarray
    notes: tuple[str, ...]

    @property
    def broken(self) -> np.ndarray:
        """Mask of the genes that break any rule."""
        return np.any([np.zeros_like(self.rescued), *(rule.broken for rule in self.rules)], axis=0)

    @property
    def allowed(self) -> np.ndarray:
        return ~self.broken | self.rescued

    def removed_by(self, column: int) -> str:
        """The title of the first rule that keeps a gene from being chosen, or ""."""
        titles = (rule.title for rule in self.rules if rule.broken[column])
        return "" if self.rescued[column] else next(titles, "")

    @property
    def table(self) -> pd.DataFrame:
        """How many genes each rule removes. A gene may count under several."""
        rows = [
            (
                rule.title,
                None if rule.obstacle else (rule.broken & ~self.rescued).sum(),
                (rule.broken & self.rescued).sum(),
                f"Not applied: {rule.obstacle}" if rule.obstacle else rule.demand,
                rule.source,
            )
            for rule in self.rules
        ]
        table = pd.DataFrame(rows, columns=["rule", "removed", "rescued", "demand", "source"])
        return table.astype({"removed": "Int64"})


def screen_genes(reference: Reference, fish: FishSettings) -> Screen:
    """Apply every rule that is switched on, and say which of them this reference cannot answer."""
    if not reference.transform.is_rna:
        raise PanelsmithError(
            f"FISH needs RNA, but this table of values ({reference.reading.layer}) holds "
            f"{reference.transform.kind} values. Choose one with RNA, or another assay."
        )
    genes = reference.genes
    rules = (
        *_count_rules(reference, fish),
        *_family_rules(reference, fish),
        *_length_rules(genes, fish),
        *_vendor_rules(genes, fish),
    )
    skipped: dict[str, list[str]] = {}
    for rule in rules:
        if rule.obstacle:
            skipped.setdefault(rule.obstacle, []).append(f"'{rule.title}'")
    notes = [f"Not applied, as {why}: {name_all(titles)}." for why, titles in skipped.items()]
    rescue = match_genes(fish.rescue, genes)
    if unmatched := rescue.unmatched:
        notes.append(f"Among the genes to rescue, no single gene matches {name_all(unmatched)}.")
    return Screen(rules, genes.names.isin(rescue.genes), tuple(notes))


def removed_genes(reference: Reference, screen: Screen, rule: Rule) -> pd.DataFrame:
    """The genes that a rule removes, those that differ most between types first."""
    columns = np.flatnonzero(rule.broken & ~screen.rescued)
    contrast = np.ptp(reference.summary.mean[:, columns], axis=0)
    columns = columns[np.argsort(-contrast, kind="stable")]
    return pd.DataFrame(
        {
            "gene": reference.genes.symbols[columns],
            "finding": [rule.evidence(column) for column in columns.tolist()],
        },
        index=reference.genes.names[columns],
    )


def too_bright(reference: Reference, fish: FishSettings) -> np.ndarray:
    """Mask of the genes whose mean counts pass `max_counts` in some type."""
    ceiling = fish.limit("max_counts")
    if ceiling is None or _why_no_molecules(reference):
        return np.zeros(len(reference.genes), dtype=bool)
    return reference.summary.raw_mean.max(axis=0) > ceiling


def _why_no_molecules(reference: Reference) -> str:
    if not reference.has_counts:
        return "the reference holds no counts"
    if np.median(reference.summary.raw_mean.sum(axis=1)) > MOST_MOLECULES:
        return f"with over {MOST_MOLECULES:,} counts per cell, these are reads and not molecules"
    return ""


def _count_rules(reference: Reference, fish: FishSettings) -> list[Rule]:
    means, obstacle = reference.summary.raw_mean, _why_no_molecules(reference)
    peak, brightest = means.max(axis=0), means.argmax(axis=0)

    def evidence(column: int) -> str:
        if peak[column] == 0:
            return "never detected"
        amount = f"{peak[column]:,.0f}" if peak[column] >= 1000 else f"{peak[column]:.3g}"
        return f"{amount} counts per cell in {reference.types[brightest[column]]}"

    rules = []
    if floor := fish.limit("min_counts"):
        demand = f"At least {floor:g} counts per cell in some type"
        broken = (peak < floor) & (not obstacle)
        rules.append(Rule("Too dim", demand, fish.source("min_counts"), broken, evidence, obstacle))
    if ceiling := fish.limit("max_counts"):
        demand = f"At most {ceiling:g} counts per cell in every type"
        broken, source = too_bright(reference, fish), fish.source("max_counts")
        rules.append(Rule("Too bright", demand, source, broken, evidence, obstacle))
    return rules


def _family_rules(reference: Reference, fish: FishSettings) -> list[Rule]:
    genes = reference.genes
    known = genes.species is not None

    def evidence(column: int) -> str:
        means = reference.summary.mean[:, column]
        return f"highest in {reference.types[means.argmax()]}" if means.any() else "never detected"

    rules = []
    for name in fish.avoided:
        broken = family_members(genes, name)
        obstacle = "" if known or broken.any() else UNKNOWN_GENES
        family = FAMILIES[name]
        demand = f"None of {family.members}"
        rules.append(Rule(family.title, demand, FAMILY_SOURCES[name], broken, evidence, obstacle))
    return rules


def _length_rules(genes: Genes, fish: FishSettings) -> list[Rule]:
    shortest = fish.limit("min_length")
    if shortest is None:
        return []
    lengths = gene_facts(genes)["length"].to_numpy(dtype=float, na_value=np.nan)
    rule = Rule(
        "Too short",
        f"At least {shortest:,.0f} nucleotides, where the length is known",
        fish.source("min_length"),
        (lengths > 0) & (lengths < shortest),
        lambda column: f"{lengths[column]:,.0f} nucleotides",
        "" if (lengths > 0).any() else UNKNOWN_GENES,
        unknown=~(lengths > 0),
    )
    return [rule]


def _vendor_rules(genes: Genes, fish: FishSettings) -> list[Rule]:
    if not fish.designable:
        return []
    names = order_names(genes, fish.designable)
    if not names.listed.any():
        raise PanelsmithError(
            "No gene of the reference is on the vendor's list of designable genes. Load the list "
            "for this species, or go without one."
        )
    rule = Rule(
        DESIGNABLE,
        "On the vendor's list of designable genes",
        "The list that you loaded.",
        ~names.listed,
        lambda column: "not on the vendor's list",
    )
    return [rule]
