"""What genes are known to mark. The table, data/known_markers.txt, is model-labelled."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from panelsmith.genes.identify import Genes
from panelsmith.genes.table import DATA, Species, gene_table

ENTRY = re.compile(r"^(\w[^<\[\n]*?)(?: < (.+?))? \[(.*)\]\n(.*)\|(.*)$", re.MULTILINE)
FURTHER, DEFINING = 1, 2
ANY_SOLID, ANY_TISSUE = ANYWHERE = "solid", "all"


@dataclass(frozen=True)
class KnownLineage:
    """`genes` are its markers, the best first; it is routinely named by the first `defining`.

    `tissues` are those in which it is usual: "all", "solid" (all but blood and marrow), or names.
    """

    name: str
    parent: str | None
    tissues: tuple[str, ...]
    genes: tuple[str, ...]
    defining: int


@dataclass(frozen=True, eq=False)
class KnownMarkers:
    """The table for the genes of one file.

    `tier` is `DEFINING`, `FURTHER` or 0 for each gene, and `marks` names its lineages.
    `columns` has the genes of each lineage that the file holds, the best first; so many of
    them are `defining`.
    """

    tier: np.ndarray
    marks: np.ndarray
    columns: dict[str, np.ndarray]
    defining: dict[str, int]


@cache
def known_lineages(species: Species | None = None) -> tuple[KnownLineage, ...]:
    """Every lineage, with today's symbols of a species, or else all symbols in capitals."""
    spelt = {symbol.upper(): symbol for symbol in gene_table(species).symbols}

    def symbols(text: str) -> list[str]:
        return [spelt[name] for name in text.split() if name in spelt] if species else text.split()

    entries = ENTRY.findall((DATA / "known_markers.txt").read_text("utf-8"))
    return tuple(
        KnownLineage(
            name,
            parent or None,
            tuple(tissues.split()),
            tuple(symbols(f"{defining} {further}")),
            len(symbols(defining)),
        )
        for name, parent, tissues, defining, further in entries
    )


@lru_cache(maxsize=4)
def known_markers(genes: Genes) -> KnownMarkers:
    """Genes of other species than human and mouse are known for nothing."""
    tier, marks = np.zeros(len(genes), dtype=int), np.full(len(genes), "", dtype=object)
    # R turns the hyphen of a symbol into a dot, and Seurat swaps it with an underscore.
    spelt = re.sub("[._]", "-", "\n".join(genes.symbols).upper()).split("\n")
    column_of = dict(zip(spelt, range(len(genes)), strict=False)) if genes.table else {}
    columns, defining = {}, {}
    for lineage in known_lineages():
        found = {rank: column_of[x] for rank, x in enumerate(lineage.genes) if x in column_of}
        columns[lineage.name] = np.array([*found.values()], dtype=np.intp)
        defining[lineage.name] = sum(rank < lineage.defining for rank in found)
        for rank, column in found.items():
            tier[column] = max(tier[column], DEFINING if rank < lineage.defining else FURTHER)
            marks[column] = f"{marks[column]}; {lineage.name}".removeprefix("; ")
    return KnownMarkers(tier, marks, columns, defining)


def known_for(genes: Genes) -> np.ndarray:
    """For each gene, the lineages that it is known to mark, or ""."""
    return known_markers(genes).marks
