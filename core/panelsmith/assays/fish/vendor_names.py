"""The vendor's list of designable genes, and the id and symbol under which a gene is ordered."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_all
from panelsmith.files.tables import read_table
from panelsmith.genes.identify import Genes, table_for, table_rows, todays_symbols
from panelsmith.genes.lists import read_gene_list
from panelsmith.genes.match import match_genes
from panelsmith.genes.names import ensembl_id, spelling, undo_date
from panelsmith.genes.table import ID_PREFIXES, species_of, symbol_of
from panelsmith.options import existing_file

SYMBOL_HEADING = re.compile(r"(gene)?(symbol|name)s?|genes?")


def read_designable(file: bytes | str | os.PathLike[str], name: str = "The list") -> dict[str, str]:
    """Ensembl id to symbol, from a table such as `Species,Ensembl ID,Gene symbol`.

    The symbol is "" where the table has none, or where a spreadsheet has made a date of it. A gene
    that is listed without an id has its symbol in the id's place.
    """
    if not isinstance(file, bytes):
        file = existing_file("list of designable genes", file)
        name = file.name
    table = read_table(file, name)
    ids = table.map(ensembl_id)
    id_column = (ids != "").sum().idxmax()
    genes = ids[id_column]
    if (genes != "").sum() < max(1, (len(table) - 1) / 2):
        entries = [(ensembl_id(entry), entry) for entry in read_gene_list(file, name)]
        return {gene or entry: "" if gene else entry for gene, entry in entries}
    has_header = not genes.iloc[0]
    symbols = _symbols(table.drop(columns=id_column), has_header, name)
    symbols = ["" if undo_date(symbol, serial=True) else symbol for symbol in symbols]
    rows = list(zip(genes, symbols, strict=True))[has_header:]
    return {gene or symbol: symbol for gene, symbol in rows if gene or symbol}


def _symbols(others: pd.DataFrame, has_header: bool, name: str) -> list[str]:
    """The column headed as symbols; without a header, the one in which rows differ most."""
    if others.empty:
        return [""] * len(others)
    if not has_header:
        return list(others[others.nunique().idxmax()])
    for column, heading in others.iloc[0].items():
        if SYMBOL_HEADING.fullmatch(re.sub(r"[\W_]", "", heading.lower())):
            return list(others[column])
    raise PanelsmithError(
        f"{name} has no column headed 'Gene symbol'. Give the vendor's symbols that heading, or "
        "keep only the column of Ensembl ids."
    )


@dataclass(frozen=True, eq=False)
class OrderNames:
    """For each gene of a reference, its id ("" if unknown; never repeated) and its symbol.

    `listed` masks the genes on the vendor's list, whose symbols are then the vendor's own. `todays`
    is the current symbol of any other gene whose symbol is outdated, and else "".
    """

    names: pd.Index
    ids: np.ndarray
    symbols: np.ndarray
    todays: np.ndarray
    listed: np.ndarray

    def of(self, genes: Collection[str]) -> pd.DataFrame:
        """Each gene's `symbol`, `id` and `todays` symbol; absent genes keep their name."""
        rows = [
            (gene, "", "") if at < 0 else (self.symbols[at], self.ids[at], self.todays[at])
            for gene, at in zip(genes, self.names.get_indexer(list(genes)), strict=True)
        ]
        return pd.DataFrame(rows, index=list(genes), columns=["symbol", "id", "todays"])

    def labels(self, genes: Collection[str]) -> dict[str, str]:
        """Each gene's symbol, or its name in the file where two of `genes` share a symbol."""
        symbols = self.of(genes)["symbol"]
        return symbols.mask(symbols.duplicated(keep=False), symbols.index).to_dict()


def not_in_reference(entries: Sequence[str], genes: Genes) -> list[tuple[str, str]]:
    """The symbol and id, as far as they are known, of each entry that matches no single gene."""
    entries = list(match_genes(entries, genes).unmatched)
    return [
        (symbol_of(entry) or entry.partition("_ENS")[0], ensembl_id(entry)) for entry in entries
    ]


def outdated_note(named: pd.DataFrame) -> list[str]:
    """A sentence on those of `OrderNames.of` whose symbol has changed, if there are any."""
    old = named[named["todays"] != ""]
    changes = name_all(old["symbol"] + " is now " + old["todays"])
    return [f"Outdated symbols, which a vendor may not know: {changes}."] if changes else []


def order_names(genes: Genes, designable: Mapping[str, str]) -> OrderNames:
    """Join a reference to the vendor's list, by Ensembl id where the list has one.

    Some ids change between genome builds (CCL5 has another in hg19), so a gene whose own id is not
    listed is tried under its current id, and last under an unclaimed id with its exact symbol.
    """
    return _joined(genes, tuple(designable.items()))


@lru_cache(maxsize=4)
def _joined(genes: Genes, rows: tuple[tuple[str, str], ...]) -> OrderNames:
    by_id = {gene: symbol for gene, symbol in rows if gene != symbol}
    current = _current_ids(genes)
    ids = np.full(len(genes), "", dtype=object)
    if by_id:
        for candidates in (genes.ids, current, _ids_by_symbol(genes, by_id)):
            _claim(ids, np.where([gene in by_id for gene in candidates], candidates, ""))
    listed = ids != ""
    theirs = _by_symbol(genes, {symbol for gene, symbol in rows if gene == symbol})
    theirs[listed] = [by_id[gene] for gene in ids[listed]]
    for candidates in (np.where(genes.ids == current, current, ""), current, genes.ids):
        _claim(ids, candidates)
    named = theirs != ""
    symbols = np.where(named, theirs, genes.symbols)
    todays = np.where(named, "", todays_symbols(genes))
    return OrderNames(genes.names, ids, symbols, todays, listed | named)


def _by_symbol(genes: Genes, listed: set[str]) -> np.ndarray:
    """Each gene's symbol on a list without ids, or "". The list may have an older or newer one."""
    found = np.array([symbol * (symbol in listed) for symbol in genes.symbols], dtype=object)
    others = sorted(listed.difference(found))
    if not others or species_of(others, []) in {"human", "mouse"} - {genes.species}:
        return found
    table, spelt = table_for(genes), set(map(spelling, others))
    meant = [(rows, other) for other in others if len(rows := table.named(other)) == 1]
    by_row = {rows[0]: other for rows, other in meant}
    for column, (symbol, rows) in enumerate(zip(genes.symbols, table_rows(genes), strict=True)):
        if spelling(symbol) in spelt:
            found[column] = symbol
        elif len(rows) == 1 and not found[column]:
            found[column] = by_row.get(rows[0], "")
    return found


def _claim(ids: np.ndarray, candidates: np.ndarray) -> None:
    """Give genes without an id their candidate, unless another gene has that id or wants it."""
    wanted = pd.Series(np.where(ids == "", candidates, ""), dtype=object)
    free = ~(wanted.duplicated(keep=False) | wanted.isin(ids)).to_numpy() & (ids == "")
    ids[free] = wanted[free]


def _current_ids(genes: Genes) -> np.ndarray:
    """The id that each gene has in the shipped annotation, where there is no doubt."""
    if not genes.species:
        return np.full(len(genes), "", dtype=object)
    known = table_for(genes).rows["id"].tolist()
    ids = [known[rows[0]] if len(rows) == 1 else "" for rows in table_rows(genes)]
    return np.array(ids, dtype=object)


def _ids_by_symbol(genes: Genes, designable: Mapping[str, str]) -> np.ndarray:
    prefixes = tuple(f"{prefix}0" for prefix, name in ID_PREFIXES.items() if name == genes.species)
    by_symbol = {symbol: gene for gene, symbol in designable.items() if gene.startswith(prefixes)}
    return np.array([by_symbol.get(symbol, "") for symbol in genes.symbols], dtype=object)
