"""Read gene lists as people keep them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File
from panelsmith.files.tables import (
    MOST_TITLE_ROWS,
    NUMBER,
    TOTAL,
    Rows,
    decode,
    is_workbook,
    read_content,
    read_sheets,
    split_rows,
    tidy,
)
from panelsmith.genes.names import ensembl_id, undo_date
from panelsmith.genes.table import gene_of_protein, gene_table, is_known_gene, table_of_id

GENE_HEADINGS = (  # The best first. Each is matched against a heading's letters in lower case.
    re.compile(r"genes?"),
    re.compile(r"(gene|hgnc|mgi|official|approved|officialgene)?symbols?|(gene|feature)names?"),
    re.compile(r"(marker|target)(gene)?s?|features?|antibod(y|ies)|antigens?|genelist"),
    re.compile(r"names?"),
)
ID_HEADING = re.compile(r"ensembl(gene)?(ids?)?|(gene|feature)?(stable)?ids?")
MORE_GENES = re.compile(r".*(genes|markers)|(gene|marker)\d+")
SYMBOL = re.compile(r"\S*(?:\d|[A-Z]{3})\S*")
LABEL = re.compile(r"(.*?)(?::\s+|:$|\s+[=–—-]\s+|:(?=[A-Z]\w+$))(.*)")
FOREIGN_SYMBOL = re.compile(r"[a-z][\w.-]+|[A-Z][\w.-]*\d[\w.-]*")
TYPE_WORD = re.compile(r"T|B|NK|(?i:.*\b(cells?|types?|markers?)\b.*)")
CALL = r"\b(?:c|list|Index|array)\("
CODE = re.compile(rf"""(?s)(?:[\w.]+ *(?:=|<-) *)?(?:{CALL}|[\[{{]|\(['"]).*[)\]}}"]""")
IN_CODE = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,'"()\[\]{}=:<][^\n,'"()\[\]{}=:<]*)""")
IS_KEY = re.compile(r"\s*(?:<-|[:=])")
FEWEST_GENES = 0.5
LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx", ".xls", ".json", ".gmt")
GENES_HELP = "names separated by commas, or a file"


def parse_gene_list(text: str) -> list[str]:
    """The entries of a pasted list, each once: one a line, with separators, or a whole table."""
    text = without_markdown(text).strip()
    if CODE.fullmatch(text):
        text = re.sub(rf"#.*|\[\d+\]|\b(dtype|name)=.*|{CALL}", "(", text)
        values = (one for one in IN_CODE.finditer(text) if not IS_KEY.match(text, one.end()))
        return all_entries([["".join(one.groups("")) for one in values]])
    if sets := gmt_sets(text):
        if len(sets) > 1:
            raise PanelsmithError(
                f"This is a GMT file of {len(sets):,} gene sets ({name_some(sets, 2)}), not one "
                "list. Load it as gene sets, or keep only the line of the set that you mean."
            )
        return next(iter(sets.values()))
    if all(map(FOREIGN_SYMBOL.fullmatch, words := text.split())) and not _symbols_in([words]):
        text = text if _is_gene(text) else "\n".join(words)  # elav nSyb brp
    rows = split_rows(text, "The list")
    entries = _under_heading(rows)
    return _without_heading(rows) if entries is None else entries


def without_markdown(text: str) -> str:
    """Text as a chat or a notebook shows it. A table gets tabs between its cells."""
    text = re.sub(r"(?m)^(```.*|\|[-:| ]+\r?)$\n?|\*\*|`", "", tidy(text))
    text = re.sub(r"(?<!\S)\*([^\s*]+)\*", r"\1", text)
    return re.sub(r"(?m)^\|(.*)\| *\r?$", lambda row: row[1].replace("|", "\t"), text)


def gmt_sets(text: str, *, surely: bool = False) -> dict[str, list[str]]:
    """The sets of a GMT file, whose lines hold a name, a description and genes; else nothing."""
    rows = [[cell.strip(' "') for cell in line.split("\t")] for line in text.splitlines()]
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    if not surely and not all(row[2:] and re.match(r"https?://|(na|NA)$", row[1]) for row in rows):
        return {}
    sets: dict[str, list[str]] = {}
    for name, _, *genes in (row for row in rows if any(row[2:])):
        listed = (re.sub(r",[\d.]+$", "", gene) for gene in genes)  # Enrichr adds weights.
        sets[name] = _each_once([*sets.get(name, []), *listed])
    return sets


def read_gene_list(file: File, name: str) -> list[str]:
    """The entries of an uploaded list: text, CSV, Excel or a Xenium gene_panel.json."""
    content = read_content(file, name)
    if is_workbook(content):
        sheets = read_sheets(content, name)
        headed = [found for found in map(_under_heading, sheets) if found is not None]
        if headed or not sheets:
            entries = next(filter(None, headed), [])
        else:
            entries = max(map(_without_heading, sheets), key=share_of_genes)
    else:
        text = decode(content)[0]
        is_json = name.lower().endswith(".json") or text.lstrip().startswith("{")
        if ".gmt" in name.lower():  # Whatever its descriptions are.
            text = re.sub(r"(?m)^([^\t\n]*)\t[^\t\n]*", r"\1\tna", text)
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
    """The symbol, which people can read, if it can only mean this id; else both, or the id."""
    if not (gene := ensembl_id(gene)):
        return symbol
    if (table := table_of_id(gene)) is None:
        return symbol or gene
    row = table.by_id.get(gene)
    if table.named(symbol) == [row] and not table.rows["repeated"].iat[row]:
        return symbol
    return f"{symbol}_{gene}" if _is_symbol(symbol) else gene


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
        if row[genes] in column_of([cells for cells in rows if cells != row], genes):
            continue  # A note beside each gene, such as "marker".
        under_genes = [column_of(body, k) for k, cell in enumerate(row) if _is_symbol(cell)]
        if body and any(share_of_genes(cells) or not any(cells) for cells in under_genes):
            continue  # A line of the list that starts with "Markers".
        above = [cells for cells in rows[:number] if share_of_genes(cells) > FEWEST_GENES]
        if sum(map(bool, row)) == 1 and not genes:  # A title, or the heading of a plain list.
            below = _under_heading(body) or _without_heading(body)
            return _each_once([*all_entries(above), *_symbols_in(rows[:number]), *below])
        if not body:  # A header alone, or the first word of a list that is all on one line.
            return all_entries([*above, row[1:] if share_of_genes(row) else []])
        symbols, shifted = column_of(body, genes), column_of(body, genes + 1)
        is_wider = {len(cells) for cells in body} == {len(row) + 1} and body[0][-1]
        if is_wider and (
            _is_numeric(symbols) or share_of_genes(shifted) - share_of_genes(symbols) > FEWEST_GENES
        ):
            body, symbols = [cells[1:] for cells in body], shifted  # R's row names have no heading.
        ids = next((ids for k in with_ids if any(map(ensembl_id, ids := column_of(body, k)))), None)
        if ids is None:
            # Markers of a type often run on into columns without a heading.
            if not any(row[genes + 1 :]):
                return _without_heading([cells[genes:] for cells in body])
            alike = [
                k
                for k, heading in enumerate(headings)
                if heading == headings[genes]
                or (MORE_GENES.fullmatch(heading) and share_of_genes(column_of(body, k)) > 0.5)
            ]
            overfull = [cells for cells in body if any(cells[len(row) :])]
            listed = all_entries([column_of(body, k) for k in alike])
            return _each_once([*listed, *_symbols_in(overfull)])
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
        return all_entries(rows)
    rows = rows[_names_types(rows[0]) :]
    columns = [column_of(rows, k) for k in range(width)]
    shares = [share_of_genes(column) for column in columns]
    has_numbers = any(any(column[1:]) and _is_numeric(column[1:]) for column in columns)

    def is_aside(column: list[str], share: float) -> bool:
        """In doubt a column is kept: a stray word is then reported, and a transgene is not lost."""
        filled = [cell for cell in column if cell]
        wordy = len(set(filled)) < len(filled) or any(" " in cell for cell in filled)
        descriptive = wordy and sum(map(bool, map(SYMBOL.fullmatch, filled))) < len(filled) / 2
        unlike_genes = share < FEWEST_GENES * max(shares) and (has_numbers or descriptive)
        numbers = _is_numeric(column[1:]) and (any(column[1:]) or not column[0])
        return unlike_genes or numbers or _names_types(column)

    kept = [k for k in range(width) if not is_aside(columns[k], shares[k])] or [0]
    with_ids = [k for k in kept if sum(map(bool, map(ensembl_id, columns[k]))) > len(rows) / 2]
    if len(kept) == 2 and len(with_ids) == 1:
        symbols = columns[next(k for k in kept if k not in with_ids)]
        return _each_once(map(_symbol_or_id, symbols, columns[with_ids[0]]))
    if has_numbers and not any(map(NUMBER.fullmatch, rows[0])) and not share_of_genes(rows[0]):
        rows = rows[1:]
    return _each_once(
        entry
        for row in rows
        for k, cell in enumerate(row)
        for entry in _entries(cell)
        if k in kept or _is_symbol(entry.upper() if entry.islower() else entry)
    )


def _names_types(cells: list[str]) -> bool:
    """Whether a row or column heads the genes. T is a gene too, but not beside B and NK."""
    filled = [cell for cell in cells if cell]
    headings = sum(bool(TYPE_WORD.fullmatch(cell)) and ":" not in cell for cell in filled)
    return headings > 1 and not _symbols_in([filled])


def _is_symbol(entry: str) -> bool:
    """Whether a word is surely meant as a gene, wherever it stands. 'T' and 'pDC' are not."""
    exact = bool(entry) and any(
        entry in gene_table(one).exact_symbols for one in ("human", "mouse")
    )
    return (exact and len(entry) > 1) or bool(gene_of_protein(entry))


def _symbols_in(rows: Rows) -> list[str]:
    return list(filter(_is_symbol, all_entries(rows)))


def column_of(rows: Rows, position: int) -> list[str]:
    return [row[position] if position < len(row) else "" for row in rows]


def _is_numeric(cells: list[str]) -> bool:
    return all(NUMBER.fullmatch(cell) for cell in cells if cell)


def share_of_genes(cells: list[str]) -> float:
    """How much of a column is human or mouse genes."""
    entries = all_entries([cells[:: max(1, len(cells) // 200)]])
    return sum(map(_is_gene, entries)) / max(1, len(entries))


def _is_gene(entry: str) -> bool:
    return bool(
        ensembl_id(entry) or undo_date(entry) or is_known_gene(entry) or gene_of_protein(entry)
    )


def all_entries(rows: Rows) -> list[str]:
    return _each_once(entry for row in rows for cell in row for entry in _entries(cell))


def _entries(cell: str) -> list[str]:
    """A cell may hold several genes. Spaces separate them only if most words are known genes."""
    entries = []
    for part in map(_bare, re.split(r"[,;\t\n，、]", cell)):
        found = LABEL.fullmatch(part)  # T cells: CD3D, or CD3D: a note.
        label, rest = (_bare(found[1]), _entries(found[2])) if found else ("", [])
        lists_genes = any(map(_is_gene, rest))
        if _is_symbol(label) and not (lists_genes and ":" in part):
            entries += [label, *rest] if lists_genes else [label]
        elif lists_genes or (found and ": " in f"{part} "):
            entries += rest
        else:
            entries += _words(part)
    return entries


def _words(part: str) -> list[str]:
    """The genes of 'B cells CD19/MS4A1 & CD79A.', or the whole of an entry such as 'HLA DR'."""
    alone = re.fullmatch(r"(\S+) \([^()]*\)", part)  # MS4A1 (CD20)
    if alone and _is_symbol(alone[1]):
        return [alone[1]]
    text = re.sub(r"(?i)^.*\bcells?\b|\.$", "", part)
    words = re.split(r"[\s()]+|(?<=\w\w)[/|](?=\w\w)", text)
    words = [word for word in words if word not in ("", "and", "or", "&", "+", "•")]
    known, sure = sum(map(_is_gene, words)), sum(map(_is_symbol, words))
    if len(words) < 2 or _is_gene(part):
        return words if sure and not _is_gene(part) else [part]
    like_symbols = all(map(SYMBOL.fullmatch, words)) and (sure or not any(map(str.isalpha, words)))
    is_list = known > max(1, len(words) / 2) or sure > 1 or (like_symbols and " " in part)
    return words if is_list and not re.search(r"(?i)pabo|total.?seq", part) else [part]


def _bare(entry: str) -> str:
    """Without quotes, a bullet, a comment, or the apostrophe that protects a cell."""
    entry = re.sub(r"\s+#\s.*", "", entry)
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
