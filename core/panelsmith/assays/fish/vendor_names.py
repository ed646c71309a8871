"""The vendor's list of designable genes, and the id and symbol under which a gene is ordered."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.genes.identify import Genes, table_for, table_rows, todays_symbols
from panelsmith.genes.lists import read_gene_rows
from panelsmith.genes.match import GeneMatch, real_gene
from panelsmith.genes.names import ensembl_id, spelling, undo_date
from panelsmith.genes.table import ID_PREFIXES, species_of
from panelsmith.options import existing_file
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.selection import problem
from panelsmith.selection.design import Design

Table = bytes | str | os.PathLike[str]


def _rows(file: Table, name: str, what: str) -> pd.DataFrame:
    if not isinstance(file, bytes):
        file = existing_file(what, file)
        name = file.name
    return read_gene_rows(file, name)


@public()
def read_designable(file: Table, name: str = "The list") -> dict[str, str]:
    """Ensembl id to symbol, from a table such as `Species,Ensembl ID,Gene symbol`.

    Rows that a column marks as not designable are left out. The symbol is "" where the table has
    none, or where a spreadsheet has made a date of it. A gene that is listed without an id has its
    symbol in the id's place.

    Parameters
    ----------
    file
        The path or the bytes of a text, CSV or Excel file.
    name
        What errors call a file that is given as bytes.
    """
    rows = _rows(file, name, "list of designable genes")
    symbols = ["" if undo_date(symbol, serial=True) else symbol for symbol in rows["symbol"]]
    listed = zip(rows["id"], symbols, strict=True)
    return {gene or symbol: symbol for gene, symbol in listed if gene or symbol}


@public()
def read_probe_sets(file: Table, name: str = "The base panel") -> dict[str, int]:
    """Each gene's number of probe sets in a Xenium panel, where its file gives one.

    Parameters
    ----------
    file
        The path or the bytes of the vendor's table or `gene_panel.json`.
    name
        What errors call a file that is given as bytes.
    """
    rows = _rows(file, name, "base panel").query("1 <= probe_sets < inf")
    return dict(zip(rows["entry"], map(int, rows["probe_sets"]), strict=True))


def probe_sets_from(text: str) -> dict[str, int]:
    """The probe sets of a base panel that was typed as a file; none if it was typed in place."""
    return read_probe_sets(text) if os.path.isfile(text) else {}  # noqa: PTH113 - It may be long.


def matched(reference: Reference, entries: Collection[str]) -> GeneMatch:
    """`match_genes`, remembered: a base panel may have thousands of genes."""
    return problem.matched(tuple(entries), reference.genes)


@dataclass(frozen=True, eq=False)
class OrderNames:
    """For each gene of a reference, its id ("" if unknown; never repeated) and its symbol.

    `listed` masks the genes on the vendor's list, whose symbols are then the vendor's own. `todays`
    is the current symbol of any other gene whose symbol is outdated, and else "".
    """

    genes: Genes
    designable: Mapping[str, str]
    ids: np.ndarray
    symbols: np.ndarray
    todays: np.ndarray
    listed: np.ndarray

    def of(self, genes: Collection[str]) -> pd.DataFrame:
        """Each gene's `symbol`, `id`, `todays` symbol and whether it is `listed`."""
        at = self.genes.names.get_indexer(list(genes))
        rows = np.column_stack([self.symbols[at], self.ids[at], self.todays[at], self.listed[at]])
        for row, gene in enumerate(genes):
            if at[row] < 0:
                rows[row] = self._absent(gene)
        columns = ["symbol", "id", "todays", "listed"]
        return pd.DataFrame(rows, index=list(genes), columns=columns, dtype=object)

    def _absent(self, entry: str) -> tuple[str, str, str, bool]:
        """A real gene that the reference lacks has its id. Anything else keeps its name."""
        symbol, gene = real_gene(entry, self.genes) or (entry, ensembl_id(entry))
        listed = not {entry, symbol, gene}.isdisjoint(self.designable)
        return self.designable.get(gene) or symbol, gene, "", listed

    def labels(self, genes: Collection[str]) -> dict[str, str]:
        """Each gene's symbol, or its name in the file where two of `genes` share a symbol."""
        symbols = self.of(genes)["symbol"]
        return symbols.mask(symbols.duplicated(keep=False), symbols.index).to_dict()


def not_in_reference(reference: Reference, entries: Sequence[str]) -> list[tuple[str, str]]:
    """The symbol, as given, and the id of each entry that matches no single gene."""
    match, found = matched(reference, entries), []
    for entry in match.unmatched:
        symbol, gene = match.absent.get(entry, (entry, ensembl_id(entry)))
        found.append((symbol if entry == gene else entry.partition("_ENS")[0], gene))
    return found


def vendor_names(reference: Reference, designable: Mapping[str, str]) -> OrderNames:
    """`order_names`, kept with the reference."""
    return reference.derived(_vendor_names, tuple(designable.items()))


def _vendor_names(reference: Reference, rows: tuple[tuple[str, str], ...]) -> OrderNames:
    return order_names(reference.genes, dict(rows))


def panel_names(
    reference: Reference, design: Design, designable: Mapping[str, str] | None = None
) -> OrderNames:
    """The names of the order. A gene of the base panel keeps the symbol that the user gave.

    The vendor's list is that of the design's assay, unless another is given.
    """
    names = vendor_names(reference, designable or getattr(design.assay, "designable", {}))
    return reference.derived(_with_base_symbols, names, tuple(design.base))


def _with_base_symbols(
    reference: Reference, names: OrderNames, base: tuple[str, ...]
) -> OrderNames:
    match, table = matched(reference, base), table_for(reference.genes)
    symbols, todays = names.symbols.copy(), names.todays.copy()
    columns = reference.genes.positions(list(match.matched.values()))
    for entry, column in zip(match.matched, columns, strict=True):
        given = entry.partition("_ENS")[0]
        if spelling(given) != spelling(symbols[column]) and table.named(given):
            symbols[column], todays[column] = given, ""
    return replace(names, symbols=symbols, todays=todays)


def order_names(genes: Genes, designable: Mapping[str, str]) -> OrderNames:
    """Join a reference to the vendor's list, by Ensembl id where the list has one.

    Some ids change between genome builds (CCL5 has another in hg19), so a gene whose own id is not
    listed is tried under its current id, and last under an unclaimed id with its exact symbol.
    """
    rows = designable.items()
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
    return OrderNames(genes, designable, ids, symbols, todays, listed | named)


def _by_symbol(genes: Genes, listed: set[str]) -> np.ndarray:
    """Each gene's symbol on a list without ids, or "". The list may have an older or newer one."""
    found = np.array([symbol if symbol in listed else "" for symbol in genes.symbols], dtype=object)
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
