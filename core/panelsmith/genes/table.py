"""The shipped tables of human and mouse genes. data/README.md credits their sources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import pandas as pd

from panelsmith.genes.names import spelling

Species = Literal["human", "mouse"]
Lookup = dict[str, list[int]]

ID_PREFIXES: dict[str, Species] = {"ENSG": "human", "ENSMUSG": "mouse"}
SPECIES: dict[str, Species] = {"human": "human", "mouse": "mouse"}
FEWEST_KNOWN = 0.3


@dataclass(frozen=True, eq=False)
class GeneTable:
    """One row a gene. Each lookup leads from a `spelling` to rows, and is built on first use."""

    rows: pd.DataFrame

    @cached_property
    def by_id(self) -> dict[str, int]:
        return dict(zip(self.rows["id"].tolist(), range(len(self.rows)), strict=True))

    @cached_property
    def symbols(self) -> list[str]:
        return self.rows["symbol"].tolist()

    @cached_property
    def exact_symbols(self) -> frozenset[str]:
        return frozenset(self.symbols) - {""}

    @cached_property
    def by_symbol(self) -> Lookup:
        return self._lookup("symbol")

    @cached_property
    def by_former_symbol(self) -> Lookup:
        return self._lookup("former")

    @cached_property
    def by_cd_name(self) -> Lookup:
        return self._lookup("cd_names")

    @cached_property
    def by_alias(self) -> Lookup:
        return self._lookup("aliases")

    def named(self, name: str) -> list[int]:
        """The genes with this symbol; failing that, with this CD name or former symbol."""
        key = spelling(name)
        return (
            self.by_symbol.get(key)
            or self.by_cd_name.get(key)
            or self.by_former_symbol.get(key, [])
        )

    def known_as(self, name: str) -> list[int]:
        """As `named`, and failing that the genes with this alias."""
        return self.named(name) or self.by_alias.get(spelling(name), [])

    def _lookup(self, column: str) -> Lookup:
        cells = self.rows.loc[self.rows[column] != "", column]
        lines = spelling("\n".join(cells.tolist()).replace(" ", "\t")).split("\n")
        lookup: Lookup = {}
        for row, names in zip(cells.index.tolist(), lines, strict=True):
            for name in names.split("\t"):
                lookup.setdefault(name, []).append(row)
        return lookup


@cache
def gene_table(species: Species) -> GeneTable:
    """The table of one species, read once."""
    file = Path(__file__).parent / "data" / f"{species}.tsv.gz"
    return GeneTable(pd.read_csv(file, sep="\t", keep_default_na=False, na_values={"length": [""]}))


def table_of_id(gene: str) -> GeneTable | None:
    """The table for an Ensembl id of a human or mouse gene, which it may or may not list."""
    species = ID_PREFIXES.get(gene.rstrip("0123456789"))
    return gene_table(species) if species else None


def symbol_of(gene: str) -> str:
    """The current symbol of an Ensembl id, or ''."""
    table = table_of_id(gene)
    return table.symbols[table.by_id[gene]] if table and gene in table.by_id else ""


def is_known_gene(name: str) -> bool:
    """Whether a human or mouse gene has this name. Aliases do not count: 'NK' and 'B' are some."""
    return any(gene_table(species).named(name) for species in ID_PREFIXES.values())


def species_of(symbols: Sequence[str], ids: Iterable[str]) -> Species | None:
    """The species by Ensembl ids if most genes have one, else by how the symbols are written."""
    prefixes = Counter(gene.rstrip("0123456789") for gene in ids if gene)
    if prefixes.total() > len(symbols) / 2:
        return ID_PREFIXES.get(prefixes.most_common(1)[0][0])
    capitals = sum(symbol.isupper() for symbol in symbols)
    if sum(symbol.endswith("RIK") for symbol in symbols) >= 5:
        return "mouse"  # RIKEN clones give away mouse genes that were put in capitals.
    if sum(symbol.islower() for symbol in symbols) >= len(symbols) / 2:
        return None
    species: Species = "human" if capitals > len(symbols) / 2 else "mouse"
    known = len(gene_table(species).exact_symbols.intersection(symbols))
    return species if known >= FEWEST_KNOWN * len(set(symbols)) else None
