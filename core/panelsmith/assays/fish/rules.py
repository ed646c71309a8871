"""Judge each gene of a reference by the rules of a FISH platform."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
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
from panelsmith.selection.constants import BRIGHT_FOLD
from panelsmith.selection.design import Design
from panelsmith.selection.priors import prior_of
from panelsmith.selection.problem import resolve
from panelsmith.selection.specificity import clear_markers

# Cells with more counts than this were counted in reads, which say little about molecules.
MOST_MOLECULES_PER_CELL = 100_000
# A vendor's list must match more genes than two species share by chance, such as C3 and F3.
LEAST_SHARE_LISTED = 0.1
DESIGNABLE, TOO_BRIGHT = "Designable genes", "Too bright"
ON_LIST = "On the vendor's list of designable genes"
NOT_ON_LIST = "not on the vendor's list, or marked as not designable"
UNKNOWN_GENES = "the genes were not recognised as human or mouse"


@dataclass(frozen=True, eq=False)
class Rule:
    """`broken` masks the genes that break it, and `evidence` says how for one column.

    A rule that the reference cannot answer has the reason in `obstacle`, and nothing breaks it.
    `unknown` has the columns of single genes for which it cannot be answered.
    """

    title: str
    demand: str
    source: str
    broken: np.ndarray
    evidence: Callable[[int], str]
    obstacle: str = ""
    unknown: np.ndarray | tuple[()] = ()


@dataclass(frozen=True, eq=False)
class Screen:
    """The rules in force for one reference, and a mask of the genes `rescued` from them.

    `best` maps the columns of the types' best markers to their types. These may be chosen however
    bright they are. `barred` maps those that would have been best, but break another rule.
    """

    rules: tuple[Rule, ...]
    rescued: np.ndarray
    notes: tuple[str, ...]
    best: Mapping[int, str]
    barred: Mapping[int, str]

    @property
    def exempt(self) -> np.ndarray:
        """Mask of the rescued genes and the best markers."""
        return self.rescued | np.isin(np.arange(len(self.rescued)), list(self.best))

    @property
    def broken(self) -> np.ndarray:
        """Mask of the genes that break any rule."""
        return np.any([np.zeros_like(self.rescued), *(rule.broken for rule in self.rules)], axis=0)

    @property
    def allowed(self) -> np.ndarray:
        return ~self.broken | self.exempt

    def against(self, column: int) -> list[Rule]:
        """The rules that keep a gene out. Brightness is not held against a best marker."""
        waived = TOO_BRIGHT if column in self.best or column in self.barred else ""
        return [rule for rule in self.rules if rule.broken[column] and rule.title != waived]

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
    """Apply every rule that is switched on. Only a `design` says whose best markers are exempt."""
    if not reference.transform.is_rna:
        raise PanelsmithError(
            f"FISH needs RNA, but this table of values ({reference.reading.layer}) holds "
            f"{reference.transform.kind} values. Choose one with RNA, or another assay."
        )
    genes, shortest = reference.genes, fish.limit("min_length")
    rules = (
        *_count_rules(reference, fish),
        *_family_rules(reference, fish),
        *([_length_rule(genes, shortest, fish.source("min_length"))] if shortest else ()),
        *([_vendor_rule(reference, fish.designable)] if fish.designable else ()),
    )
    skipped: dict[str, list[str]] = {}
    for rule in rules:
        if rule.obstacle:
            skipped.setdefault(rule.obstacle, []).append(f"'{rule.title}'")
    notes = [f"Not applied, as {why}: {name_all(titles)}." for why, titles in skipped.items()]
    rescue = matched(reference, fish.rescue)
    if unmatched := rescue.unmatched:
        notes.append(f"Among the genes to rescue, no single gene matches {name_all(unmatched)}.")
    screen = Screen(rules, genes.names.isin(rescue.genes), tuple(notes), {}, {})
    if design is None:
        return screen
    sound = replace(screen, rules=tuple(r for r in rules if r.title != TOO_BRIGHT)).allowed
    rankings = list(_marker_rankings(reference, design))
    return replace(
        screen,
        best={at: name for name, found in rankings for at in found[sound[found]][:1].tolist()},
        barred={at: name for name, found in rankings for at in found[:1].tolist() if not sound[at]},
    )


def _marker_rankings(reference: Reference, design: Design) -> Iterator[tuple[str, np.ndarray]]:
    """Each wanted type with its clear markers, and again with its genes of the highest fold change.

    A clear marker must beat every other type. So a few doublets in one small type can hide INS,
    which the fold change over all other cells still finds.
    """
    problem = resolve(reference, replace(design, assay=None))
    usable = problem.allowed.copy()
    usable[problem.fixed] = True
    clear = clear_markers(problem, prior_of(reference, design))
    top, fold = reference.derived(_fold_changes)
    strong = problem.by_name(np.flatnonzero(usable & (fold >= np.log(BRIGHT_FOLD))))
    strong = strong[np.argsort(-fold[strong], kind="stable")]
    for code, found in zip(problem.wanted, clear, strict=True):
        yield reference.types[code], found[usable[found]]
        yield reference.types[code], strong[top[strong] == code]


def _fold_changes(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's highest type, and its log fold change there over all other cells."""
    mean, sizes = reference.summary.mean, reference.summary.sizes
    top, total = mean.argmax(axis=0), sizes.sum()
    return top, ((total * mean.max(axis=0) - sizes @ mean) / (total - sizes[top])).round(5)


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


def why_no_molecules(reference: Reference) -> str:
    """Why the reference's values cannot be read as molecules per cell, or "" if they can."""
    if not reference.has_counts:
        return "the reference holds no counts"
    if np.median(reference.summary.raw_mean.sum(axis=1)) > MOST_MOLECULES_PER_CELL:
        return f"over {MOST_MOLECULES_PER_CELL:,} counts per cell are reads and not molecules"
    return ""


def _count_rules(reference: Reference, fish: FishSettings) -> Iterator[Rule]:
    means, obstacle = reference.summary.raw_mean, why_no_molecules(reference)
    peak = means.max(axis=0)

    def evidence(column: int) -> str:
        if peak[column] == 0:
            return "never detected"
        amount = f"{peak[column]:,.0f}" if peak[column] >= 1000 else f"{peak[column]:.3g}"
        return f"{amount} counts per cell in {reference.types[means[:, column].argmax()]}"

    if floor := fish.limit("min_counts"):
        demand = f"At least {floor:g} counts per cell in some type"
        broken = (peak < floor) & (not obstacle)
        yield Rule("Too dim", demand, fish.source("min_counts"), broken, evidence, obstacle)
    if ceiling := fish.limit("max_counts"):
        demand = f"At most {ceiling:g} counts per cell in every type"
        broken = (peak > ceiling) & (not obstacle)
        yield Rule(TOO_BRIGHT, demand, fish.source("max_counts"), broken, evidence, obstacle)


def _family_rules(reference: Reference, fish: FishSettings) -> Iterator[Rule]:
    def evidence(column: int) -> str:
        means = reference.summary.mean[:, column]
        return f"highest in {reference.types[means.argmax()]}" if means.any() else "never detected"

    for name in fish.avoided:
        family, broken = FAMILIES[name], family_members(reference.genes, name)
        obstacle = "" if reference.genes.species or broken.any() else UNKNOWN_GENES
        demand = f"None of {family.members}"
        yield Rule(family.title, demand, FAMILY_SOURCES[name], broken, evidence, obstacle)


def _length_rule(genes: Genes, shortest: float, source: str) -> Rule:
    lengths = gene_facts(genes)["length"].to_numpy(dtype=float, na_value=0)
    return Rule(
        "Too short",
        f"At least {shortest:,.0f} nucleotides, where the length is known",
        source,
        (lengths > 0) & (lengths < shortest),
        lambda column: f"{lengths[column]:,.0f} nucleotides",
        "" if lengths.any() else UNKNOWN_GENES,
        unknown=np.flatnonzero(lengths == 0),
    )


def _vendor_rule(reference: Reference, designable: Mapping[str, str]) -> Rule:
    genes, listed = reference.genes, vendor_names(reference, designable).listed
    if listed.sum() < LEAST_SHARE_LISTED * min(len(genes), len(designable)):
        theirs = species_of(list(filter(None, designable.values())), map(ensembl_id, designable))
        cause = "It is probably for another species"
        if genes.species and theirs in {"human", "mouse"} - {genes.species}:
            cause += f": its genes are {theirs}, and the reference's are {genes.species}"
        raise PanelsmithError(
            f"The vendor's list of {counted(len(designable), 'designable gene')} matches only "
            f"{listed.sum():,} of the reference's {len(genes):,}. {cause}. Load the list for this "
            "species, or go without one."
        )
    return Rule(DESIGNABLE, ON_LIST, "The list that you loaded.", ~listed, lambda _: NOT_ON_LIST)
