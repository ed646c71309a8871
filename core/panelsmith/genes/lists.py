"""Read gene lists as people keep them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from panelsmith.errors import PanelsmithError
from panelsmith.files.archives import File
from panelsmith.files.tables import (
    MOST_TITLE_ROWS,
    NUMBER,
    TOTAL,
    Rows,
    is_workbook,
    read_content,
    read_sheets,
    read_text,
    split_rows,
)
from panelsmith.genes.names import ensembl_id, undo_date
from panelsmith.genes.table import is_known_gene, table_of_id

GENE_HEADINGS = (  # The best first. Each is matched against a heading's letters in lower case.
    re.compile(r"genes?"),
    re.compile(r"(gene|hgnc|mgi|official|approved|officialgene)?symbols?|(gene|feature)names?"),
    re.compile(r"(marker|target)(gene)?s?|features?|antibod(y|ies)|antigens?|genelist"),
    re.compile(r"names?"),
)
ID_HEADING = re.compile(r"ensembl(gene)?(ids?)?|(gene|feature)?(stable)?ids?")
FEWEST_GENES = 0.5
LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx", ".xls", ".json")
GENES_HELP = "names separated by commas, or a file"


def parse_gene_list(text: str) -> list[str]:
    """The entries of a pasted list, each once: one a line, with separators, or a whole table."""
    text = text.strip().removeprefix("\ufeff")
    if code := re.fullmatch(r"(?:\w+ *(?:=|<-) *)?(?:c\(|\[)(.*)[)\]]", text, re.DOTALL):
        text = code[1].replace('"', "")
    rows = split_rows(text, "The list")
    entries = _under_heading(rows)
    return _without_heading(rows) if entries is None else entries


def read_gene_list(file: File, name: str) -> list[str]:
    """The entries of an uploaded list: text, CSV, Excel or a Xenium gene_panel.json."""
    content = read_content(file, name)
    if is_workbook(content):
        sheets = read_sheets(content, name)
        headed = [found for found in map(_under_heading, sheets) if found is not None]
        if headed or not sheets:
            entries = next(filter(None, headed), [])
        else:
            entries = max(map(_without_heading, sheets), key=_share_of_genes)
    else:
        text = read_text(content, name)
        is_json = name.lower().endswith(".json") or text.lstrip().startswith("{")
        entries = _from_json(text, name) if is_json else parse_gene_list(text)
    if not entries:
        raise PanelsmithError(f"{name} lists no genes. Put one gene in each row.")
    return entries


def _from_json(text: str, name: str) -> list[str]:
    try:
        panel = json.loads(text)
        if isinstance(panel, list):
            return _each_once(entry.strip() for entry in panel)
        targets = [target["type"] for target in panel["payload"]["targets"]]
        genes = [target["data"] for target in targets if target["descriptor"] == "gene"]
        return _each_once(_symbol_or_id(gene.get("name", ""), gene.get("id", "")) for gene in genes)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PanelsmithError(
            f"{name} is not a whole Xenium gene_panel.json, which lists its genes under "
            "payload.targets. Copy that file again, or save the genes as a CSV file."
        ) from error


def _symbol_or_id(symbol: str, gene: str) -> str:
    """The symbol, which people can read, if it can only mean this id; else the id."""
    if not (gene := ensembl_id(gene)):
        return symbol
    if (table := table_of_id(gene)) is None:
        return symbol or gene
    row = table.by_id.get(gene)
    return symbol if table.named(symbol) == [row] and not table.rows["repeated"].iat[row] else gene


def _under_heading(rows: Rows) -> list[str] | None:
    """The column of genes of a table with a header; None if no heading names one."""
    for number, row in enumerate(rows[:MOST_TITLE_ROWS]):
        headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
        named = [k for rule in GENE_HEADINGS for k, h in enumerate(headings) if rule.fullmatch(h)]
        with_ids = [k for k, heading in enumerate(headings) if ID_HEADING.fullmatch(heading)]
        if not (named or with_ids):
            continue
        genes = (named or with_ids)[0]
        body = [cells for cells in rows[number + 1 :] if any(cells) and cells != row]
        if row[genes] in _column([cells for cells in rows if cells != row], genes):
            continue  # A note beside each gene, such as "marker".
        above = [cells for cells in rows[:number] if _share_of_genes(cells) > FEWEST_GENES]
        if sum(map(bool, row)) == 1 and not genes:  # A title, or the heading of a plain list.
            below = _under_heading(body) or _without_heading(body)
            return _each_once([*_all_cells(above), *below])
        if not body:  # A header alone, or the first word of a list that is all on one line.
            return _all_cells([*above, row[1:] if _share_of_genes(row) else []])
        if max(map(len, body)) == len(row) + 1 == min(map(len, body)) and body[0][-1]:
            body = [cells[1:] for cells in body]  # R gives its row names no heading.
        symbols = _column(body, genes)
        ids = next((ids for k in with_ids if any(map(ensembl_id, ids := _column(body, k)))), None)
        if ids is None:
            # Markers of a type often run on into columns without a heading.
            runs_on = not any(row[genes + 1 :]) and _share_of_genes(_column(body, genes + 1))
            return _all_cells([cells[genes:] for cells in body] if runs_on else [symbols])
        pairs = zip(symbols, ids, strict=True)
        if "species" in headings:  # The vendor's list of designable genes, with symbols of 2020.
            return _each_once(gene or symbol for symbol, gene in pairs)
        return _each_once(_symbol_or_id(_bare(symbol), gene) for symbol, gene in pairs)
    return None


def _without_heading(rows: Rows) -> list[str]:
    """Every cell, or in a table with other things too, the columns that hold genes."""
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    width = max(map(len, rows), default=0)
    if len(rows) < 2 or width < 2:
        return _all_cells(rows)
    columns = [_column(rows, k) for k in range(width)]
    shares = [_share_of_genes(column) for column in columns]
    has_numbers = any(any(column[1:]) and _is_numeric(column[1:]) for column in columns)

    def is_about_genes(column: list[str], share: float) -> bool:
        """In doubt a column is kept: a stray word is then reported, and a transgene is not lost."""
        filled = [cell for cell in column if cell]
        descriptive = len(set(filled)) < len(filled) or any(" " in cell for cell in filled)
        unlike_genes = share < FEWEST_GENES * max(shares) and (has_numbers or descriptive)
        return unlike_genes or (_is_numeric(column[1:]) and (any(column[1:]) or not column[0]))

    kept = [k for k in range(width) if not is_about_genes(columns[k], shares[k])] or [0]
    with_ids = [k for k in kept if sum(map(bool, map(ensembl_id, columns[k]))) > len(rows) / 2]
    if len(kept) == 2 and len(with_ids) == 1:
        symbols = columns[next(k for k in kept if k not in with_ids)]
        return _each_once(map(_symbol_or_id, symbols, columns[with_ids[0]]))
    if has_numbers and not any(map(NUMBER.fullmatch, rows[0])) and not _share_of_genes(rows[0]):
        rows = rows[1:]
    return _all_cells([[row[k] for k in kept if k < len(row)] for row in rows])


def _column(rows: Rows, position: int) -> list[str]:
    return [row[position] if position < len(row) else "" for row in rows]


def _is_numeric(cells: list[str]) -> bool:
    return all(NUMBER.fullmatch(cell) for cell in cells if cell)


def _share_of_genes(cells: list[str]) -> float:
    """How much of a column is human or mouse genes."""
    entries = _all_cells([cells[:: max(1, len(cells) // 200)]])
    known = [
        bool(ensembl_id(entry) or undo_date(entry) or is_known_gene(entry)) for entry in entries
    ]
    return sum(known) / max(1, len(known))


def _all_cells(rows: Rows) -> list[str]:
    return _each_once(entry for row in rows for cell in row for entry in _entries(cell))


def _entries(cell: str) -> list[str]:
    """A cell may hold several genes. Spaces separate them only if most words are known genes."""
    entries = []
    for part in map(_bare, re.split(r"[,;\t\n，、]", cell)):
        words = part.split()
        entries += words if len(words) > 1 and _are_genes(words) else [part]
    return entries


def _are_genes(words: list[str]) -> bool:
    known = sum(bool(ensembl_id(w) or is_known_gene(w)) for w in words)
    return known > max(1, len(words) / 2) or (len(words) > 4 and not any(map(str.isalpha, words)))


def _bare(entry: str) -> str:
    """Without the quotes of code, the bullet of a list, or the apostrophe that protects a cell."""
    return re.sub(r"^(?:[-*•]|\d+[.)])\s+|^['\"‘“]|['\"’”]$", "", entry.strip())


def _each_once(entries: Iterable[str]) -> list[str]:
    return [entry for entry in dict.fromkeys(entries) if entry and not TOTAL.fullmatch(entry)]


def genes_from(text: str | None) -> list[str]:
    """The entries of a list that is given in place, or as a file."""
    if not text:
        return []
    # Path.is_file raises when a long list of names is too long to be a file name.
    if os.path.isfile(text):  # noqa: PTH113
        return read_gene_list(Path(text), Path(text).name)
    if text.lower().endswith(LIST_SUFFIXES):
        raise PanelsmithError(f"There is no gene list at {text}. Check the path.")
    return parse_gene_list(text)
