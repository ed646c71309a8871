"""The shipped tables of human and mouse genes. data/README.md credits their sources."""

from __future__ import annotations

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import pandas as pd

from panelsmith.genes.names import ensembl_id, spelling, squeezed

Species = Literal["human", "mouse"]

DATA = Path(__file__).parent / "data"
ID_PREFIXES: dict[str, Species] = {"ENSG": "human", "ENSMUSG": "mouse"}
SPECIES: dict[str, Species] = {
    "human": "human",
    "homo sapiens": "human",
    "mouse": "mouse",
    "mus musculus": "mouse",
}
OWN_NAMES = re.compile(r"HLA[-.]|LINC\d|RP11[-.]|H2[-.][A-Z]|Gm\d{3}|.*\dR(ik|IK)$")
FOREIGN_NAMES = re.compile(
    r"WBGene\d|FBgn\d|AT[1-5CM]G\d{5}|Y[A-P][LR]\d{3}[WC]|ZDB-|XB-|si:|zgc:|CG\d{4}"
    r"|(SLA|BOLA|BoLA|MAMU|Mamu|DLA|OVAR|RT1)[-.]|RGD\d{6}|AABR\d|C\d+H\d+orf"
)
WHOLE_GENOME = 8_000
LARGEST_PANEL = 1_000
MIN_KNOWN_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class GeneTable:
    """One row a gene. Each lookup is built on first use."""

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
    def repeated_symbols(self) -> frozenset[str]:
        """Those, of today or former, of genes that have shared a symbol with another."""
        rows = self.rows[self.rows["repeated"] == 1]
        return frozenset(" ".join([*rows["symbol"], *rows["former"]]).split())

    def rows_with(self, column: str, name: str) -> list[int]:
        """The genes that have this name, in any `spelling`, in one column."""
        return _lookup(self, column).get(spelling(name), [])

    def named(self, name: str) -> list[int]:
        """The genes with this symbol; failing that, with this CD name or former symbol."""
        return (
            self.rows_with("symbol", name)
            or self.rows_with("cd_names", name)
            or self.rows_with("former", name)
        )

    def known_as(self, name: str) -> list[int]:
        """As `named`, and failing that the genes with this alias."""
        return self.named(name) or self.rows_with("aliases", name)


@cache
def _lookup(table: GeneTable, column: str) -> dict[str, list[int]]:
    # One call spells the whole column, which is several times quicker than one for each name.
    cells = spelling("\n".join(table.rows[column].tolist()).replace(" ", "\t")).split("\n")
    lookup: dict[str, list[int]] = {}
    for row, names in enumerate(cells):
        for name in names.split():
            lookup.setdefault(name, []).append(row)
    return lookup


@cache
def gene_table(species: Species | None) -> GeneTable:
    """The table of one species, read once. That of any other species is empty."""
    if species is None:
        file = DATA / "human.tsv.gz"
        return GeneTable(pd.read_csv(file, sep="\t", nrows=0).astype({"length": float}))
    file = DATA / f"{species}.tsv.gz"
    return GeneTable(pd.read_csv(file, sep="\t", keep_default_na=False, na_values={"length": [""]}))


def both_tables() -> Iterator[GeneTable]:
    """The human table, then the mouse one, which is read only if it is reached."""
    return map(gene_table, ID_PREFIXES.values())


@cache
def descriptions(species: Species) -> pd.DataFrame:
    """The full `name` and the number of `papers` for each row of `gene_table(species)`."""
    known = pd.read_csv(DATA / f"{species}_names.tsv.gz", sep="\t", index_col="id")
    rows = known.reindex(gene_table(species).rows["id"]).fillna({"name": "", "papers": 0})
    return rows.astype({"papers": int}).reset_index(drop=True)


@cache
def _proteins() -> dict[str, str]:
    genes = tomllib.loads((DATA / "proteins.toml").read_text("utf-8"))
    return {squeezed(name): gene for gene, names in genes.items() for name in names.split(",")}


def gene_of_protein(name: str) -> str:
    """PRF1 for Perforin: the symbol behind a name from the bench, or ''."""
    return _proteins().get(squeezed(name), "")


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
    return any(table.named(name) for table in both_tables())


def spread(names: Sequence[str]) -> Sequence[str]:
    """About 200 names from all over a list, which is enough to tell what it holds."""
    return names[:: max(1, len(names) // 200)]


def share_known(names: Sequence[str]) -> float:
    """How many of the names, from 0 to 1, are ids or names of human or mouse genes."""
    known = [bool(ensembl_id(name) or is_known_gene(name)) for name in spread(names)]
    return sum(known) / max(1, len(known))


def species_of(symbols: Sequence[str], ids: Iterable[str], other_ids: Iterable[str] = ()) -> str:
    """'human', 'mouse' or 'other', by ids and else by symbols; '' for a panel that does not tell.

    A pig's symbols are the human ones, and a rat's the mouse's. They give themselves away by the
    ids of unnamed genes, by names such as SLA-DRA, or by a whole genome without any HLA-A or Gm123.
    """
    prefixes = Counter(gene.rstrip("0123456789") for gene in ids if gene)
    by_id = ID_PREFIXES.get(prefixes.most_common(1)[0][0], "other") if prefixes else ""
    if prefixes.total() > len(symbols) / 2:
        return by_id
    own = sum(map(bool, map(OWN_NAMES.match, symbols))) + sum(prefixes[k] for k in ID_PREFIXES)
    foreign = sum(map(bool, map(FOREIGN_NAMES.match, (*symbols, *other_ids))))
    foreign += sum(count for prefix, count in prefixes.items() if prefix not in ID_PREFIXES)
    lower = sum(symbol.islower() for symbol in symbols) >= len(symbols) / 2
    if foreign > own or lower or (len(symbols) > WHOLE_GENOME and not own):
        return "other"
    if sum(symbol.endswith("RIK") for symbol in symbols) >= 5:
        return "mouse"  # RIKEN clones give away mouse genes that were put in capitals.
    capitals = sum(symbol.isupper() for symbol in symbols)
    species: Species = "human" if capitals > len(symbols) / 2 else "mouse"
    known = len(gene_table(species).exact_symbols.intersection(symbols))
    if known >= MIN_KNOWN_SHARE * len(set(symbols)):
        return species
    return "other" if len(symbols) > LARGEST_PANEL else ""
