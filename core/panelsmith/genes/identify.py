"""The names, symbols and ids of a matrix's columns, and what the shipped tables know of them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.genes.names import (
    ENSEMBL_ID,
    antibody_target,
    cd_name,
    ensembl_id,
    undo_date,
)
from panelsmith.genes.table import (
    LARGEST_PANEL,
    SPECIES,
    GeneTable,
    Species,
    descriptions,
    gene_table,
    share_known,
    species_of,
    spread,
    symbol_of,
)

SYMBOL_COLUMNS = re.compile(
    r"(feature|gene|hgnc|mgi|external.?gene)?.?(symbol|name)s?|genes?|gene.short.name"
    r"|features?|_?index|var.names",
    re.IGNORECASE,
)
ID_COLUMNS = re.compile(r"ens|id|accession|gene", re.IGNORECASE)
NUMBERED_REPEAT = re.compile(r"(.+)([-._])([1-9]\d{0,2})")
CLONE = re.compile(r"[A-Z]{1,2}\d{5,8}|[A-Z]\w*-\d+[A-Z]\d+", re.IGNORECASE)
DROP_SEQ_NAME = re.compile(r"[\w.]+:\d+-\d+:(.+)")  # MOUSE_10:100015630-100100413:Kitl
MISSING = frozenset({"", "nan", "NA", "None", "<NA>"})
MOST_DATES = 40  # Excel spoils about 30 symbols; more numbers than that are Entrez ids.


@dataclass(frozen=True, eq=False)
class Genes:
    """`names` are unique keys, `symbols` are for people, `ids` are Ensembl ids or ""."""

    names: pd.Index
    symbols: np.ndarray
    ids: np.ndarray
    notes: tuple[str, ...] = ()
    species: Species | None = None
    """None for any species but human and mouse."""
    table: Species | None = None
    """Where names are looked up: the species, or human for antibodies and others that tell none."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def full_names(self) -> np.ndarray:
        """Each gene's full name, such as "estrogen receptor 1", or "" if it is not known."""
        return self._described("name", "").astype(object)

    @cached_property
    def papers(self) -> np.ndarray:
        """The number of papers on each gene, or on a mouse gene's human orthologue; else 0."""
        return self._described("papers", 0)

    @cached_property
    def updated(self) -> Genes:
        """The same genes under today's symbols. Their `names` stay."""
        today = todays_symbols(self)
        return replace(self, symbols=np.where(today != "", today, self.symbols))

    def _described(self, column: str, unknown: str | int) -> np.ndarray:
        if self.table is None:
            return np.full(len(self), unknown)
        rows = [found[0] if len(found) == 1 else -1 for found in table_rows(self)]
        return descriptions(self.table)[column].reindex(rows, fill_value=unknown).to_numpy()

    def positions(self, names: Sequence[str]) -> np.ndarray:
        """The columns of these exact names."""
        found = self.names.get_indexer(list(names))
        if (found < 0).any():
            missing = name_some(np.asarray(names)[found < 0])
            raise PanelsmithError(f"The reference has no {missing}. Check the spelling.")
        return found

    def by_name(self, columns: np.ndarray) -> np.ndarray:
        """Columns in the order of their names, so that ties never follow the order of the file."""
        return columns[np.argsort(self.names.to_numpy()[columns].astype(str))]


def read_genes(features: pd.DataFrame, species: str = "auto") -> Genes:
    """The genes of a feature table.

    A gene is named as in the file if that name is unique, and no Ensembl id or row number; else by
    its symbol if that is unique; else by its id.
    """
    own = _texts(features.index)
    full_ids = _id_column(features, own)
    ids = [ensembl_id(text) for text in full_ids]
    stated = list(map(_without_id, _symbol_column(features, own), full_ids))
    symbols, notes = _fill_from_ids(stated, ids)
    chosen = species.strip().casefold()
    if chosen == "auto":
        id_columns = [key for key in features if ID_COLUMNS.search(str(key))]
        others = [text for key in id_columns for text in _texts(features[key][:200])]
        chosen = species_of(symbols, ids, [*own[:200], *others] if own != symbols else others)
    known = SPECIES.get(chosen)
    if known:
        symbols, date_notes = _undo_dates(symbols, ids, gene_table(known))
        notes += date_notes
        present, table = dict(zip(symbols, ids, strict=True)), gene_table(known)
        symbols = [one if one.isalnum() else _true_symbol(one, present, table) for one in symbols]
    if len(own) > LARGEST_PANEL and own[0].isdigit() and is_unnamed(features):
        notes.append("The genes have numbers and no names. Add their symbols before you order.")
    symbols = [symbol or gene or name for symbol, gene, name in zip(symbols, ids, own, strict=True)]
    repeated = [symbol for symbol, count in Counter(symbols).items() if count > 1 and symbol]
    if repeated:
        notes.append(
            f"More than one gene goes by the same symbol, for {counted(len(repeated), 'symbol')} "
            f"({name_some(repeated, 3)}). They are kept apart, and exported under that symbol."
        )
    names = pd.Index(_unique_names(own, symbols, ids), dtype=object)
    shown = [symbol or name for symbol, name in zip(symbols, names, strict=True)]
    arrays = (np.array(shown, dtype=object), np.array(ids, dtype=object))
    return Genes(names, *arrays, tuple(notes), known, known if chosen else "human")


def is_unnamed(features: pd.DataFrame) -> bool:
    """Whether a feature table has only numbers for its genes."""
    own = _texts(features.index)
    is_numbered = all(map(str.isdigit, own))
    return is_numbered and own == _symbol_column(features, own) == _id_column(features, own)


def _texts(values: pd.Index | pd.Series) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values.tolist()]


def _mostly_ids(texts: Sequence[str]) -> bool:
    return sum(bool(ensembl_id(text)) for text in spread(texts)) > len(spread(texts)) / 2


def _id_column(features: pd.DataFrame, own: list[str]) -> list[str]:
    others = (_texts(values) for key, values in features.items() if ID_COLUMNS.search(str(key)))
    return next(filter(_mostly_ids, chain([own], others)), own)


def _symbol_column(features: pd.DataFrame, own: list[str]) -> list[str]:
    """The index, unless it holds ids or numbers and a column holds the symbols."""
    columns = [str(column) for column in features if SYMBOL_COLUMNS.fullmatch(str(column))]
    numbered = all(re.fullmatch(r"\d+|(FBgn|WBGene|AT\dG)\d+", name) for name in own)
    if numbered or _mostly_ids(own):
        for column in sorted(columns, key=lambda name: "symbol" not in name.lower()):
            texts = _texts(features[column])
            if not all(map(str.isdigit, texts)) and (len(columns) == 1 or not _mostly_ids(texts)):
                return texts
        for _, values in features.select_dtypes(exclude="number").items():
            if numbered and share_known(texts := _texts(values)) > 0.5 and len(set(texts)) > 1:
                return texts
    return own


def _without_id(symbol: str, full_id: str) -> str:
    """TBCE from TBCE_ENSG00000284770, and from GRCh38_TBCE if its id has that prefix too."""
    symbol = symbol.strip()
    if len(symbol) >= 15 and (found := ENSEMBL_ID.fullmatch(symbol)):
        genome = re.fullmatch(r"(GRC[hm]|hg|mm)\d+.*", found[1] or "")
        return found[3] or ("" if genome else found[1] or "")
    if ":" in symbol and (found := DROP_SEQ_NAME.fullmatch(symbol)):
        return found[1]
    if "_" in full_id and (found := ENSEMBL_ID.fullmatch(full_id)) and found[1]:
        return symbol.removeprefix(full_id[: found.start(2)])
    return "" if symbol in MISSING else symbol


def _fill_from_ids(stated: list[str], ids: list[str]) -> tuple[list[str], list[str]]:
    symbols = [symbol or symbol_of(gene) for symbol, gene in zip(stated, ids, strict=True)]
    if any(stated) or not any(ids):
        return symbols, []
    note = (
        f"The file names its genes by Ensembl id. Symbols were found for "
        f"{sum(map(bool, symbols)):,} of {counted(len(ids), 'gene')}"
    )
    return symbols, [note + ("." if all(symbols) else "; the others keep their id.")]


def _undo_dates(
    symbols: list[str], ids: list[str], table: GeneTable
) -> tuple[list[str], list[str]]:
    serial = sum(symbol.isdigit() for symbol in symbols) <= min(MOST_DATES, len(symbols) / 10)
    dated = {
        position: meant
        for position, symbol in enumerate(symbols)
        if not symbol.isalnum() or symbol.isdigit()
        if (meant := undo_date(symbol, serial=serial))
    }
    if not dated:
        return symbols, []
    restored, told = list(symbols), []
    for position, meant in dated.items():
        options = [table.symbols[row] for name in meant for row in table.known_as(name)] or meant
        by_id = symbol_of(ids[position])
        options = [by_id] if by_id else list(dict.fromkeys(options))
        if len(options) == 1:
            restored[position] = options[0]
        told.append((len(options) == 1, f"{symbols[position]} is {' or '.join(options)}"))
    examples = name_some(dict.fromkeys(text for _, text in sorted(told)), 4)
    note = f"Excel has turned {counted(len(dated), 'gene symbol')} into dates: {examples}."
    if not all(certain for certain, _ in told):
        note += " A date that could be either of two genes stays a date; check it before ordering."
    return restored, [note]


def _true_symbol(symbol: str, present: dict[str, str], table: GeneTable) -> str:
    """Undo R's dots (HLA.DRA), and the number that makes a repeat unique (TBCE.1).

    Thy1.1 is no second Thy1: a number goes only where the table or an id shows a repeat.
    """
    for spelt in (symbol, symbol.replace(".", "-")):
        if spelt in table.exact_symbols:
            return spelt
    found = NUMBERED_REPEAT.fullmatch(symbol)
    if not found or (found[2] == "." and CLONE.fullmatch(found[1])):
        return symbol
    base, mark, number = found[1], found[2], int(found[3])
    follows = base in present and (number == 1 or f"{base}{mark}{number - 1}" in present)
    is_repeated = base in table.repeated_symbols
    if follows and (is_repeated or (present.get(symbol) and present[base])):
        return _true_symbol(base, {}, table)
    # The first of the repeats may have been filtered out. But LOX-1 is not a second LOX.
    if is_repeated and base in table.exact_symbols and number == 1:
        return symbol if any(map(table.known_as, (symbol, f"{base}{number}"))) else base
    return symbol


def _is_only_an_id(name: str) -> bool:
    """An id joined to a symbol, as in TBCE_ENSG00000284770, is a name in its own right."""
    found = ENSEMBL_ID.fullmatch(name) if len(name) >= 15 else None
    return found is not None and not found[3] and not _without_id(name, name)


def _unique_names(own: list[str], symbols: list[str], ids: list[str]) -> list[str]:
    counts = Counter(own)
    names = [name if counts[name] == 1 and not _is_only_an_id(name) else "" for name in own]
    if all(map(str.isdigit, own)) and own != symbols:
        names = [""] * len(own)
    numbered = [f"{symbol} (column {n})".strip() for n, symbol in enumerate(symbols, start=1)]
    for choices in (symbols, ids, own, numbered):
        if all(names):
            break
        counts, taken = Counter(choices), set(names)
        names = [
            name or (choice if counts[choice] == 1 and choice not in taken else "")
            for name, choice in zip(names, choices, strict=True)
        ]
    return names


def gene_facts(genes: Genes) -> pd.DataFrame:
    """For each gene `ensembl_id`, `cd_name`, `surface`, `length` and `biotype`.

    `length` is that of all exons merged, in nucleotides, so no transcript is longer. What is not
    known is '', False or NaN. A reference of another species gets only its own ids, and a CD name
    where a gene's own name is one.
    """
    return _facts(genes).copy()


def todays_symbols(genes: Genes) -> np.ndarray:
    """For each gene today's symbol if its own is surely outdated (RACK1 for GNB2L1), else ''."""
    table, today = table_for(genes), np.full(len(genes), "", dtype=object)
    for position, rows in enumerate(table_rows(genes) if genes.species else []):
        symbol = genes.symbols[position]
        if len(rows) == 1 and rows[0] not in table.rows_with("symbol", symbol):
            # An alias counts as an older symbol only where the gene's id confirms it.
            older = ("former", "aliases") if genes.ids[position] in table.by_id else ("former",)
            if any(rows[0] in table.rows_with(column, symbol) for column in older):
                today[position] = table.symbols[rows[0]]
    return today


def table_for(genes: Genes) -> GeneTable:
    """The table in which to look these genes up."""
    return gene_table(genes.table)


@lru_cache(maxsize=4)
def table_rows(genes: Genes) -> list[list[int]]:
    """For each gene, the rows of `table_for(genes)` that it may be: usually one, or none."""
    table = table_for(genes)
    symbols = genes.symbols.tolist()
    rows = [
        [table.by_id[gene]] if gene in table.by_id else table.named(symbol)
        for gene, symbol in zip(genes.ids.tolist(), symbols, strict=True)
    ]
    taken = {found[0] for found in rows if len(found) == 1}
    for position in [position for position, found in enumerate(rows) if not found]:
        symbol = symbols[position]
        target = antibody_target(symbol)
        if target != symbol and (found := table.named(target)):
            rows[position] = found
        else:
            # An alias is weak evidence, so it never claims a gene that is there under its own name.
            found = table.rows_with("aliases", target)
            rows[position] = found if len(found) == 1 and found[0] not in taken else []
    return rows


@lru_cache(maxsize=4)
def _facts(genes: Genes) -> pd.DataFrame:
    table, rows = table_for(genes).rows, table_rows(genes)
    first = table.reindex([found[0] if found else -1 for found in rows]).set_axis(genes.names)
    matches = np.array([len(found) for found in rows])
    certain = first.where(pd.Series((matches == 1) & bool(genes.species), genes.names), axis=0)
    names = np.array([one.partition(" ")[0] for one in first["cd_names"].fillna("")], dtype=object)
    surface = (first["surface"] == 1).to_numpy(copy=True)
    for position in np.flatnonzero((first["symbol"] != genes.symbols) & (genes.ids == "")):
        # CD16 is the product of two genes, and CD45RA an isoform: the name itself says more.
        if name := cd_name(genes.symbols[position]):
            names[position] = name
            surface[position] |= matches[position] == 0
    return pd.DataFrame(
        {
            "ensembl_id": np.where(genes.ids != "", genes.ids, certain["id"].fillna("")),
            "cd_name": names,
            "surface": surface,
            "length": certain["length"],
            "biotype": certain["biotype"].fillna(""),
        },
        index=genes.names,
    )
