"""The vendor's list of designable genes, and the id and symbol under which a gene is ordered."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.files.tables import read_table
from panelsmith.genes.identify import Genes, table_for, table_rows
from panelsmith.genes.names import ensembl_id, undo_date
from panelsmith.genes.table import ID_PREFIXES
from panelsmith.options import existing_file

SYMBOL_HEADING = re.compile(r"(gene)?(symbol|name)s?|genes?")


def read_designable(file: bytes | str | os.PathLike[str], name: str = "The list") -> dict[str, str]:
    """Ensembl id to symbol, from a table such as `Species,Ensembl ID,Gene symbol`.

    The symbol is "" where the table has none, or where a spreadsheet has made a date of it.
    """
    if not isinstance(file, bytes):
        file = existing_file("list of designable genes", file)
        name = file.name
    table = read_table(file, name)
    ids = table.map(ensembl_id)
    id_column = (ids != "").sum().idxmax()
    genes = ids[id_column]
    if (genes != "").sum() < max(1, (len(table) - 1) / 2):
        raise PanelsmithError(
            f"{name} has no column of Ensembl ids, by which designable genes are joined. Load the "
            "vendor's list as it came. A list of symbols can be the list to choose from instead."
        )
    symbols = _symbols(table.drop(columns=id_column), int((genes != "").argmax()), name)
    return {
        gene: "" if undo_date(symbol, serial=True) else symbol
        for gene, symbol in zip(genes, symbols, strict=True)
        if gene
    }


def _symbols(others: pd.DataFrame, first_row: int, name: str) -> list[str]:
    """The column headed as symbols; without a header, the one in which rows differ most."""
    if others.empty:
        return [""] * len(others)
    if first_row == 0:
        return list(others[others.nunique().idxmax()])
    for column, heading in others.iloc[first_row - 1].items():
        if SYMBOL_HEADING.fullmatch(re.sub(r"[\W_]", "", heading.lower())):
            return list(others[column])
    raise PanelsmithError(
        f"{name} has no column headed 'Gene symbol'. Give the vendor's symbols that heading, or "
        "keep only the column of Ensembl ids."
    )


@dataclass(frozen=True, eq=False)
class OrderNames:
    """For each gene of a reference, its id ("" if unknown; never repeated) and its symbol.

    `listed` masks the genes on the vendor's list, whose symbols are then the vendor's own.
    """

    ids: np.ndarray
    symbols: np.ndarray
    listed: np.ndarray
    names: pd.Index

    def of(self, genes: Collection[str]) -> pd.DataFrame:
        """The `symbol` and `id` under which to order each gene; absent genes keep their name."""
        rows = [
            (gene, "") if column < 0 else (self.symbols[column], self.ids[column])
            for gene, column in zip(genes, self.names.get_indexer(list(genes)), strict=True)
        ]
        return pd.DataFrame(rows, columns=["symbol", "id"])


def order_names(genes: Genes, designable: Mapping[str, str]) -> OrderNames:
    """Join a reference to the vendor's list by Ensembl id.

    Some ids change between genome builds (CCL5 has another in hg19), so a gene whose own id is not
    listed is tried under its current id, and last under an unclaimed id with its exact symbol.
    """
    current = _current_ids(genes)
    ids = np.full(len(genes), "", dtype=object)
    if designable:
        for candidates in (genes.ids, current, _ids_by_symbol(genes, designable)):
            _claim(ids, np.where([gene in designable for gene in candidates], candidates, ""))
    listed = ids != ""
    for candidates in (np.where(genes.ids == current, current, ""), current, genes.ids):
        _claim(ids, candidates)
    symbols = [
        designable.get(gene) or symbol for gene, symbol in zip(ids, genes.symbols, strict=True)
    ]
    return OrderNames(ids, np.array(symbols, dtype=object), listed, genes.names)


def _claim(ids: np.ndarray, candidates: np.ndarray) -> None:
    """Give genes without an id their candidate, unless another gene has that id or wants it."""
    wanted = pd.Series(np.where(ids == "", candidates, ""), dtype=object)
    free = ~(wanted.duplicated(keep=False) | wanted.isin(ids)).to_numpy() & (ids == "")
    ids[free] = wanted[free]


@lru_cache(maxsize=4)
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
