"""Read gene lists as people keep them."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File
from panelsmith.files.tables import (
    MOST_TITLE_ROWS,
    NUMBER,
    Rows,
    decode,
    is_workbook,
    parse_number,
    read_content,
    read_sheets,
    tidy,
)
from panelsmith.genes.entries import (
    LIKE_A_SYMBOL,
    all_entries,
    bare,
    column_of,
    columns_of,
    each_once,
    entries_of,
    is_gene,
    is_numeric,
    is_symbol,
    is_type_name,
    share_of_genes,
    without_brackets,
)
from panelsmith.genes.marker_tables import (
    GENE_HEADINGS,
    ID_HEADING,
    check_some_count,
    headed,
    marker_sheets,
    positive_lines,
    split_table,
)
from panelsmith.genes.names import ensembl_id, squeezed
from panelsmith.genes.table import table_of_id
from panelsmith.options import existing_file

Parsed = TypeVar("Parsed")

SYMBOL_HEADINGS = (*GENE_HEADINGS, "names?")
ANY_HEADING = (*GENE_HEADINGS, ID_HEADING)
MORE_GENES = re.compile(r".*(genes|markers)|(gene|marker)\d+")
PROBE_SETS = r"(n|no|num|number)?(of)?probesets?(count)?|genecoverage"
FOREIGN_SYMBOL = re.compile(r"[a-z][\w.-]+|[A-Z][\w.-]*\d[\w.-]*")
CALL = r"\b(?:c|list|Index|array)\("
R_OR_PYTHON = re.compile(rf"""(?s)(?:[\w.]+ *(?:=|<-) *)?(?:{CALL}|[\[{{]|\(['"]).*[)\]}}"]""")
IN_CODE = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,'"()\[\]{}=:<][^\n,'"()\[\]{}=:<]*)""")
IS_KEY = re.compile(r"\s*[:=]")
GENE_COLUMN_SHARE = 0.5
LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx", ".xls", ".json", ".gmt")
GENES_HELP = "names separated by commas, or a file"


class GeneEntries(list[str]):
    """The entries of a list, with `notes` on the rows, columns and sheets that were left out."""

    def __init__(self, entries: Iterable[str] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(each_once(entries))
        self.notes = tuple(notes)


def parse_gene_list(text: str) -> GeneEntries:
    """The entries of a pasted list, each once: one a line, with separators, or a whole table."""
    return _read_text(text)[0]


def _read_text(text: str) -> tuple[GeneEntries, list[Rows]]:
    text, notes = positive_lines(without_markdown(text))
    return _read_tables({"": _text_rows(text.strip("\r\n "))}, notes)


def _text_rows(text: str) -> Rows:
    if R_OR_PYTHON.fullmatch(text):
        text = re.sub(rf"#.*|\[\d+\]|\b(dtype|name)=.*|{CALL}", "(", text.replace("<-", "="))
        values = (one for one in IN_CODE.finditer(text) if not IS_KEY.match(text, one.end()))
        return [["".join(one.groups("")) for one in values]]
    if sets := gmt_sets(text):
        if len(sets) > 1:
            raise PanelsmithError(
                f"This is a GMT file of {len(sets):,} gene sets ({name_some(sets, 2)}), not one "
                "list. Load it as gene sets, or keep only the line of the set that you mean."
            )
        return list(sets.values())
    if all(map(FOREIGN_SYMBOL.fullmatch, words := text.split())) and not _symbols_in([words]):
        text = text if is_gene(text) else "\n".join(words)  # elav nSyb brp
    rows = split_table(text)
    is_cut = any(len(re.findall(r"[][()]", cell)) % 2 for row in rows for cell in row)
    return split_table(without_brackets(text)) if is_cut else rows


def _read_tables(
    sheets: Mapping[str, Rows], said: Iterable[str] = ()
) -> tuple[GeneEntries, list[Rows]]:
    tables, notes = marker_sheets(sheets)
    entries = [entry for rows in tables.values() for entry in list_entries(rows)]
    check_some_count(entries, notes)
    if is_numeric(entries) and not all(map(str.isdigit, entries)):
        raise PanelsmithError("This table has no column of genes. Save it with its row names.")
    return GeneEntries(entries, [*said, *notes]), list(tables.values())


def list_entries(rows: Rows) -> list[str]:
    """The entries of one table or list."""
    entries = _under_heading(rows)
    return _without_heading(rows) if entries is None else entries


def without_markdown(text: str) -> str:
    """Text as a chat or a notebook shows it. A table gets tabs between its cells."""
    text = re.sub(r"(?m)^(```.*|\|[-:| ]+\r?)$\n?|\*\*|`", "", tidy(text))
    if all(line.startswith("##") for line in text.strip().splitlines()):  # knitr's output.
        text = re.sub(r"(?m)^##", "", text)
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
        sets[name] = each_once([*sets.get(name, []), *listed])
    return sets


def read_gene_list(file: File, name: str) -> GeneEntries:
    """The entries of an uploaded list: text, CSV, Excel or a Xenium gene_panel.json."""
    return _read_file(file, name)[0]


def read_gene_rows(file: File, name: str) -> pd.DataFrame:
    """Each `entry` of a list, with the `symbol`, `id` and `probe_sets` of its row, if it has them.

    `attrs["notes"]` says what was left out.
    """
    entries, tables = _read_file(file, name)
    facts: dict[str, tuple[str, str, str]] = {}
    for rows in tables:
        header = next((row for row in rows[:MOST_TITLE_ROWS] if headed(row, *ANY_HEADING)), [])
        columns = columns_of(rows)
        with_ids = [k for k, cells in enumerate(columns) if any(map(ensembl_id, cells[:200]))]
        named = headed(header, *SYMBOL_HEADINGS)
        if with_ids and not header:  # Of the columns of words, symbols repeat least.
            named = [k for k, cells in enumerate(columns) if not is_numeric(cells[1:200])]
            named.sort(key=lambda k: -len(set(columns[k])))
        places = ([k for k in named if k not in with_ids], with_ids, headed(header, PROBE_SETS))
        own = [columns[found[0]] if found else [""] * len(rows) for found in places]
        for symbol, gene, sets in zip(*own, strict=True):
            row = (bare(symbol), ensembl_id(gene), sets)
            facts |= {key: row for key in (*entries_of(symbol), *row[:2]) if key not in facts}
    found = [facts.get(ensembl_id(one) or one, ("", "", "")) for one in entries]
    table = pd.DataFrame(found, columns=["symbol", "id", "probe_sets"])
    table.insert(0, "entry", entries)
    table["id"] = [gene or ensembl_id(one) for one, gene in zip(entries, table["id"], strict=True)]
    table["symbol"] = table["symbol"].where(table["entry"].map(ensembl_id) != "", table["entry"])
    try:
        given = [parse_number(n) if re.search(r"\d", n) else None for n in table["probe_sets"]]
    except PanelsmithError as error:
        raise PanelsmithError(f"{name}, the column of probe sets: {error}") from None
    table["probe_sets"] = pd.Series(given, dtype=float)
    table.attrs["notes"] = entries.notes
    return table


def _read_file(file: File, name: str) -> tuple[GeneEntries, list[Rows]]:
    content = read_content(file, name)
    if is_workbook(content):
        entries, tables = _read_tables(read_sheets(content, name) or {"": []})
    else:
        text = decode(content)[0]
        is_json = name.lower().endswith(".json") or text.lstrip().startswith("{")
        if ".gmt" in name.lower():  # Whatever its descriptions are.
            text = re.sub(r"(?m)^([^\t\n]*)\t[^\t\n]*", r"\1\tna", text)
        entries, tables = (
            _read_tables({"": _json_rows(text, name)}) if is_json else _read_text(text)
        )
    if not entries:
        raise PanelsmithError(f"{name} lists no genes. Put one gene in each row.")
    return entries, tables


def _json_rows(text: str, name: str) -> Rows:
    try:
        panel = json.loads(text)
        if isinstance(panel, list):
            return [[entry.strip() for entry in panel]]
        rows = [["gene", "id", "probe sets"]]
        for target in panel["payload"]["targets"]:
            if target["type"]["descriptor"] == "gene":
                gene, sets = target["type"]["data"], target.get("info", {}).get("gene_coverage", "")
                rows.append([gene.get("name", "").strip(), gene.get("id", "").strip(), str(sets)])
        return rows
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PanelsmithError(
            f"{name} is not a whole Xenium gene_panel.json, which lists its genes under "
            "payload.targets. Copy that file again. If it holds named sets, load it as gene sets."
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
    return f"{symbol}_{gene}" if is_symbol(symbol) else gene


def _under_heading(rows: Rows) -> list[str] | None:
    """The column of genes of a table with a header; None if no heading names one."""
    for number, row in enumerate(rows[:MOST_TITLE_ROWS]):
        headings = [squeezed(cell) for cell in row]
        named, with_ids = headed(row, *SYMBOL_HEADINGS), headed(row, ID_HEADING)
        if not (named or with_ids):
            continue
        genes = (named or with_ids)[0]
        body = [cells for cells in rows[number + 1 :] if any(cells) and cells != row]
        if row[genes] in column_of([cells for cells in rows if cells != row], genes):
            continue  # A note beside each gene, such as "marker".
        under_genes = [column_of(body, k) for k, cell in enumerate(row) if is_symbol(cell)]
        if body and any(share_of_genes(cells) or not any(cells) for cells in under_genes):
            continue  # A line of the list that starts with "Markers".
        above = [cells for cells in rows[:number] if share_of_genes(cells) > GENE_COLUMN_SHARE]
        if sum(map(bool, row)) == 1 and not genes:  # A title, or the heading of a plain list.
            below = list_entries(body)
            return each_once([*all_entries(above), *_symbols_in(rows[:number]), *below])
        if not body:  # A header alone, or the first word of a list that is all on one line.
            return all_entries([*above, row[1:] if share_of_genes(row) else []])
        symbols = column_of(body, genes)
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
            return each_once([*listed, *_symbols_in(overfull)])
        pairs = zip(symbols, ids, strict=True)
        if "species" in headings:  # The vendor's list of designable genes, with symbols of 2020.
            return each_once(gene or symbol for symbol, gene in pairs)
        return each_once(_symbol_or_id(bare(symbol), gene) for symbol, gene in pairs)
    return None


def _without_heading(rows: Rows) -> list[str]:
    """Every cell, or in a table with other things too, the columns that hold genes."""
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    if len(rows) < 2 or max(map(len, rows)) < 2:
        return all_entries(rows)
    rows = rows[1:] if _names_types(rows[0]) else rows
    columns = columns_of(rows)
    shares = [share_of_genes(column) for column in columns]
    has_numbers = any(any(column[1:]) and is_numeric(column[1:]) for column in columns)

    def is_aside(column: list[str], share: float) -> bool:
        """In doubt a column is kept: a stray word is then reported, and a transgene is not lost."""
        filled = [cell for cell in column if cell]
        wordy = len(set(filled)) < len(filled) or any(" " in cell for cell in filled)
        descriptive = wordy and len([*filter(LIKE_A_SYMBOL.fullmatch, filled)]) < len(filled) / 2
        unlike_genes = share < GENE_COLUMN_SHARE * max(shares) and (has_numbers or descriptive)
        numbers = is_numeric(column[1:]) and (any(column[1:]) or not column[0])
        return unlike_genes or numbers or _names_types(column)

    kept = [k for k, column in enumerate(columns) if not is_aside(column, shares[k])] or [0]
    id_counts = [sum(map(bool, map(ensembl_id, column))) for column in columns]
    with_ids = [k for k in kept if id_counts[k] > sum(map(bool, columns[k])) / 2]
    if len(kept) == 2 and len(with_ids) == 1:
        symbols = columns[next(k for k in kept if k not in with_ids)]
        return each_once(map(_symbol_or_id, symbols, columns[with_ids[0]]))
    if has_numbers and not any(map(NUMBER.fullmatch, rows[0])) and not share_of_genes(rows[0]):
        rows = rows[1:]
    return each_once(
        entry
        for row in rows
        for k, cell in enumerate(row)
        for entry in entries_of(cell)
        if k in kept or is_symbol(entry.upper() if entry.islower() else entry)
    )


def _names_types(cells: list[str]) -> bool:
    """Whether a row or column heads the genes. T is a gene too, but not beside B and NK."""
    filled = [cell for cell in cells if cell]
    return sum(map(is_type_name, filled)) > 1 and not _symbols_in([filled])


def _symbols_in(rows: Rows) -> list[str]:
    return list(filter(is_symbol, all_entries(rows)))


def from_argument(
    text: str, what: str, read: Callable[[File, str], Parsed], parse: Callable[[str], Parsed]
) -> Parsed:
    """A command-line argument that is given in place or as a file. Its notes are printed."""
    # Path.is_file raises when a long list of names is too long to be a file name.
    if os.path.isfile(text) or text.lower().endswith(LIST_SUFFIXES):  # noqa: PTH113
        found = read(file := existing_file(what, text), file.name)
    else:
        found = parse(text)
    sys.stderr.writelines(f"{note}\n" for note in getattr(found, "notes", ()))
    return found


def genes_from(text: str | None) -> list[str]:
    """The entries of a list on the command line."""
    return from_argument(text or "", "gene list", read_gene_list, parse_gene_list)
