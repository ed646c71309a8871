"""Judge each gene of a reference by the rules of a FISH platform."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.assays.fish.platforms import FAMILY_SOURCES, FishSettings
from panelsmith.assays.fish.vendor_names import matched, vendor_names
from panelsmith.errors import PanelsmithError, counted, name_all
from panelsmith.genes.families import FAMILIES, family_members
from panelsmith.genes.identify import Genes, gene_facts
from panelsmith.genes.names import ensembl_id
from panelsmith.genes.table import species_of
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.markers import best_markers

# Cells with more counts than this were counted in reads, which say little about molecules.
MOST_MOLECULES_PER_CELL = 100_000
# Of the shorter of a vendor's list and a reference. Two species share a few symbols, such as C3.
LEAST_SHARE_LISTED = 0.1
DESIGNABLE, TOO_BRIGHT = "Designable genes", "Too bright"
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
    """The rules in force for one reference, and a mask of the genes `rescued` from them.

    `best` has the column of each type's best marker, which may be chosen however bright it is.
    """

    rules: tuple[Rule, ...]
    rescued: np.ndarray
    notes: tuple[str, ...]
    best: Mapping[str, int]

    @property
    def exempt(self) -> np.ndarray:
        """Mask of the rescued genes and the best markers."""
        exempt = self.rescued.copy()
        exempt[list(self.best.values())] = True
        return exempt

    @property
    def broken(self) -> np.ndarray:
        """Mask of the genes that break any rule."""
        return np.any([np.zeros_like(self.rescued), *(rule.broken for rule in self.rules)], axis=0)

    @property
    def allowed(self) -> np.ndarray:
        return ~self.broken | self.exempt

    @property
    def table(self) -> pd.DataFrame:
        """How many genes each rule removes. A gene may count under several."""
        rows = [
            (
                rule.title,
                None if rule.obstacle else (rule.broken & ~self.exempt).sum(),
                (rule.broken & self.exempt).sum(),
                f"Not applied: {rule.obstacle}" if rule.obstacle else rule.demand,
                rule.source,
            )
            for rule in self.rules
        ]
        table = pd.DataFrame(rows, columns=["rule", "removed", "rescued", "demand", "source"])
        return table.astype({"removed": "Int64"})


def screen_genes(reference: Reference, fish: FishSettings, design: Design | None = None) -> Screen:
    """Apply every rule that is switched on, and say which of them this reference cannot answer.

    With a `design`, each of its types' best marker among the genes that pass the other rules is
    exempt from the rule against bright genes.
    """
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
        *_vendor_rules(reference, fish),
    )
    skipped: dict[str, list[str]] = {}
    for rule in rules:
        if rule.obstacle:
            skipped.setdefault(rule.obstacle, []).append(f"'{rule.title}'")
    notes = [f"Not applied, as {why}: {name_all(titles)}." for why, titles in skipped.items()]
    rescue = matched(reference, fish.rescue)
    if unmatched := rescue.unmatched:
        notes.append(f"Among the genes to rescue, no single gene matches {name_all(unmatched)}.")
    screen = Screen(rules, genes.names.isin(rescue.genes), tuple(notes), {})
    if design is None or not (fish.limit("max_counts") or fish.limit("max_load")):
        return screen
    sound = replace(screen, rules=tuple(r for r in rules if r.title != TOO_BRIGHT)).allowed
    markers = {name: found[sound[found]] for name, found in best_markers(reference, design).items()}
    return replace(screen, best={name: int(at[0]) for name, at in markers.items() if len(at)})


def removed_genes(reference: Reference, screen: Screen, rule: Rule) -> pd.DataFrame:
    """The genes that a rule removes, those that differ most between types first."""
    columns = np.flatnonzero(rule.broken & ~screen.exempt)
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
    if ceiling is None or why_no_molecules(reference):
        return np.zeros(len(reference.genes), dtype=bool)
    return reference.summary.raw_mean.max(axis=0) > ceiling


def why_no_molecules(reference: Reference) -> str:
    """Why the reference's values cannot be read as molecules per cell, or "" if they can."""
    if not reference.has_counts:
        return "the reference holds no counts"
    if np.median(reference.summary.raw_mean.sum(axis=1)) > MOST_MOLECULES_PER_CELL:
        return f"over {MOST_MOLECULES_PER_CELL:,} counts per cell are reads and not molecules"
    return ""


def _count_rules(reference: Reference, fish: FishSettings) -> list[Rule]:
    means, obstacle = reference.summary.raw_mean, why_no_molecules(reference)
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
        rules.append(Rule(TOO_BRIGHT, demand, source, broken, evidence, obstacle))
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


def _vendor_rules(reference: Reference, fish: FishSettings) -> list[Rule]:
    if not fish.designable:
        return []
    genes, names = reference.genes, vendor_names(reference, fish.designable)
    if (found := int(names.listed.sum())) < LEAST_SHARE_LISTED * min(
        len(genes), len(fish.designable)
    ):
        ids = map(ensembl_id, fish.designable)
        theirs = species_of(list(filter(None, fish.designable.values())), ids)
        cause = "It is probably for another species"
        if genes.species and theirs in {"human", "mouse"} - {genes.species}:
            cause += f": its genes are {theirs}, and the reference's are {genes.species}"
        raise PanelsmithError(
            f"The vendor's list of {counted(len(fish.designable), 'designable gene')} matches only "
            f"{found:,} of the reference's {len(genes):,}. {cause}. Load the list for this "
            "species, or go without one."
        )
    rule = Rule(
        DESIGNABLE,
        "On the vendor's list of designable genes",
        "The list that you loaded.",
        ~names.listed,
        lambda column: "not on the vendor's list",
    )
    return [rule]
