"""Read named sets of genes: pasted, from a GMT file, or from a table of markers."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import starmap
from typing import Any
from unicodedata import normalize

from panelsmith.errors import PanelsmithError
from panelsmith.files.archives import File
from panelsmith.files.tables import (
    NUMBER,
    Rows,
    count_title_rows,
    decode,
    is_markup,
    is_workbook,
    read_content,
    read_sheets,
)
from panelsmith.genes.entries import (
    all_entries,
    column_of,
    columns_of,
    is_gene,
    is_type_name,
    share_of_genes,
    without_brackets,
)
from panelsmith.genes.lists import from_argument, gmt_sets, list_entries, without_markdown
from panelsmith.genes.marker_tables import (
    GENE_HEADINGS,
    PERHAPS_WANTED,
    POSITIVE,
    SET_HEADINGS,
    SIGNIFICANT,
    STATISTIC,
    UNWANTED,
    WANTED,
    check_some_count,
    headed,
    marker_sheets,
    marker_table,
    positive_lines,
    sets_by_fold_change,
    split_table,
)
from panelsmith.genes.modules import module_named
from panelsmith.options import existing_file
from panelsmith.parameters import public

GeneSets = dict[str, list[str]]

TISSUE_HEADING = r"(tissue|organ)s?(type)?"
NAMED_LINE = re.compile(
    r"\s*(?:[-*•] )?([^\s,;][^,;\t]*?)\s*(?::(?!\d{7}|//)|=|<-| [-–—] (?!.*:))(.*)"
)
NO_LITERAL = (ValueError, AttributeError, TypeError, RecursionError, SyntaxError, MemoryError)
EXAMPLE = "Write each set on a line of its own, as in 'hypoxia: CA9, VEGFA, SLC2A1'."
IN_A_TABLE = "In a table, head one column 'set' and another 'gene'."
SETS_HELP = "'name: A, B; other: C, D', a GMT file, a table, or a shipped module's name"


class NotedSets(GeneSets):
    """Sets by name, with `notes` on the rows, columns and sheets that were left out."""

    def __init__(self, sets: GeneSets, notes: Iterable[str] = ()) -> None:
        super().__init__(sets)
        self.notes = tuple(notes)


def parse_gene_sets(text: str) -> NotedSets:
    """Pasted sets by name: lines such as 'hypoxia: CA9, VEGFA', a GMT file's lines, or a table."""
    text, notes = positive_lines(without_markdown(text))
    lines = re.sub(r"(?m)^##+ (.*?):?$", r"\1:", text).splitlines()
    lines = [line for line in lines if not (is_markup(line) or line.startswith("# "))]
    if not (text := "\n".join(lines).strip("\n ")).strip():
        return NotedSets({})
    text = re.sub(r"^[\w.]+ *(=|<-) *(?={|list\()", "", text)  # As in the tools' tutorials.
    with suppress(*NO_LITERAL):
        return NotedSets(_gathered(starmap(_literal_set, ast.literal_eval(text).items())), notes)
    if r_list := re.fullmatch(r"(?s)list\((.*)\)\s*", text):
        text = re.sub(r"\),", ")\n", r_list[1])
    if sets := gmt_sets(text) or _from_lines(text):
        return NotedSets(sets, notes)
    table = _from_sheets({"": split_table(text)})
    return NotedSets(table, [*notes, *table.notes])


def _literal_set(name: object, genes: Any) -> tuple[str, Iterable[str]]:
    """MSigDB's JSON keeps a set's genes among other facts about it."""
    if isinstance(genes, dict):
        (genes,) = (genes[key] for key in genes if re.fullmatch(f"(?i)geneSymbols|{POSITIVE}", key))
    return str(name), genes


@public()
def read_gene_sets(file: File | str, name: str = "The file") -> NotedSets:
    """Named sets of genes, as a dictionary whose `notes` say what was left out.

    Parameters
    ----------
    file
        The path or the bytes of a GMT file, a text file, a marker table or a workbook.
    name
        What messages call a file that is given as bytes.
    """
    if not isinstance(file, bytes):
        file = existing_file("file of gene sets", file)
        name = file.name
    content = read_content(file, name)
    if is_workbook(content):
        sets = _from_sheets(read_sheets(content, name) or {"": []})
    else:
        text = decode(content)[0]
        sets = NotedSets(gmt_sets(text, surely=".gmt" in name.lower())) or parse_gene_sets(text)
    if not sets:
        raise PanelsmithError(f"{name} holds no gene sets. {EXAMPLE}")
    return sets


def gene_sets_from(text: str | None) -> GeneSets:
    """The sets on the command line, where a shipped module may be named too."""
    shipped = module_named(text := text or "")
    return shipped or from_argument(text, "file of gene sets", read_gene_sets, parse_gene_sets)


def _from_sheets(sheets: Mapping[str, Rows]) -> NotedSets:
    """One of several sheets that names no sets itself is a set, under the sheet's name."""
    tables, notes = marker_sheets(sheets)
    pairs: list[tuple[str, list[str]]] = []
    for name, rows in tables.items():
        if by_change := sets_by_fold_change(rows):
            pairs += by_change.items()
            notes.append(f"A set has the genes that rise in it, less any with P ≥ {SIGNIFICANT}.")
            continue
        is_plain = all(not any(row[1:]) for row in rows) or any(
            headed(row, *GENE_HEADINGS) for row in rows[: count_title_rows(rows) + 1]
        )
        is_one_set = len(tables) > 1 and is_plain and not _columns(rows, sure=True)
        pairs += [(name, list_entries(rows))] if is_one_set else _from_table(rows).items()
    check_some_count(sets := _gathered(pairs), notes)
    return NotedSets(sets, notes)


def _gathered(pairs: Iterable[tuple[str, Iterable[str] | str]]) -> GeneSets:
    """A name that comes again continues its set."""
    cells: GeneSets = {}
    spellings: dict[str, str] = {}
    for name, genes in pairs:
        name = spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        cells.setdefault(name, []).extend([genes] if isinstance(genes, str) else genes)
    sets = {
        name: all_entries([[g for g in genes if "://" not in g]]) for name, genes in cells.items()
    }
    if sets.get(""):
        raise PanelsmithError(f"No set is named for {sets[''][0]}. {EXAMPLE}")
    return {name: genes for name, genes in sets.items() if genes}


def _from_lines(text: str) -> GeneSets:
    """A set runs on until the next name."""
    lines = re.split(r"[\r\n]+|;(?=[^,;\n]+[:=])|(?<=\))[;,](?=[^,;\n]+\([^()]*\)(?:[;,]|$))", text)
    found = [
        NAMED_LINE.fullmatch(one) or NAMED_LINE.fullmatch(without_brackets(one)) for one in lines
    ]
    is_foreign = found[0] and not share_of_genes(lines[1:])
    if not any(
        one and (not one[2].strip() or share_of_genes([one[2]]) or is_foreign) for one in found
    ):
        return {}
    if sum(map(bool, found)) <= len(lines) / 2 and _columns(marker_table(split_table(text))[0]):
        return {}  # A table under a line such as "Exported: today".
    name, pairs = "", []
    for line, one in zip(lines, found, strict=True):
        name, genes = (one[1].strip("'\"*"), one[2]) if one else (name, line)
        if name or share_of_genes([genes]):
            pairs.append((name, re.sub(r"^\s*c?[(\[]|[)\]],?\s*$", "", genes)))
    return _gathered(pairs)


def _columns(rows: Rows, *, sure: bool = False) -> tuple[int, int, int, int | None] | None:
    """The header's row, and the columns of names, of genes and of tissues.

    Unless we must be `sure`, the only column of words beside the genes names the sets.
    """
    for number, row in enumerate(rows[: count_title_rows(rows) + 2]):
        genes = headed(row, *GENE_HEADINGS, r"ensembl(gene)?(ids?)?")
        names, tissues = headed(row, *SET_HEADINGS, "names?"), headed(row, TISSUE_HEADING)
        known = [*genes, *headed(row, STATISTIC, WANTED, PERHAPS_WANTED, UNWANTED)]
        others = [k for k, text in enumerate(row) if text and k not in known]
        names = names or (others if len(others) == 1 and not sure else [])
        if genes and names:
            return number, names[0], genes[0], next(iter(set(tissues) - {names[0]}), None)
    return None


def _from_table(rows: Rows) -> GeneSets:
    if found := _columns(rows):
        return _under_headings(rows, *found)
    if all(not any(row[1:]) for row in rows):  # Blocks, each under its name.
        lines = column_of(rows, 0)
        lines = [f"\n{one}" if is_type_name(one) and not is_gene(one) else one for one in lines]
        blocks = re.split(r"\n{2,}", "\n".join(lines).strip())
        return _from_lines("\n".join(blocks)) or _by_rows([block.split("\n") for block in blocks])
    if headed(rows[0], *GENE_HEADINGS) and not share_of_genes(rows[0]):
        with_genes = sum(share_of_genes(cells) > 0.5 for cells in columns_of(rows[1:]))
        if with_genes == 1 or headed(rows[0], STATISTIC, WANTED):
            raise PanelsmithError(f"This table of markers does not name their types. {IN_A_TABLE}")
    rows = [
        row for row in rows if any(row) and not (row[0].endswith(":") and not share_of_genes(row))
    ]
    while rows[1:] and sum(map(bool, rows[0])) == 1 and not share_of_genes(rows[0]):
        rows = rows[1:]
    first, down, across = column_of(rows, 0), column_of(rows[1:], 0), rows[0][1:]
    if share_of_genes(down) > 0.5 >= share_of_genes(across):
        columns = columns_of(rows)
        if len(columns) == 2 and share_of_genes(first[:1]) > share_of_genes(columns[1]):
            return _gathered(zip(columns[1], first, strict=True))  # A gene, then its set.
        return _by_rows([column for column in columns if any(column)])
    return _by_rows(rows)


def _by_rows(rows: Rows) -> GeneSets:
    """Each row is a name and its genes."""
    names = column_of(rows, 0)
    numbers = any(NUMBER.fullmatch(cell) for row in rows for cell in row[1:] if cell)
    if share_of_genes([name for name in names if len(name) > 2]) > 0.5 or numbers:
        raise PanelsmithError(f"It is not clear what the sets are called. {EXAMPLE} {IN_A_TABLE}")
    return _gathered((row[0], row[1:]) for row in rows)


def _under_headings(rows: Rows, top: int, names: int, genes: int, tissues: int | None) -> GeneSets:
    """A row for each gene or for each set. A type that several tissues have is named with each."""
    header, body = rows[top], [row for row in rows[top + 1 :] if any(row) and row != rows[top]]
    titles = column_of(body, names)
    for number in range(1, len(titles)):  # A name is often written only beside its first gene.
        titles[number] = titles[number] or titles[number - 1]
    per_gene = all(len(all_entries([[cell]])) <= 1 for cell in column_of(body, genes)[:200])
    if tissues is not None and not (per_gene and any(";" in title for title in titles)):
        pairs = list(zip(titles, column_of(body, tissues), strict=True))
        counts = Counter(title for title, _ in set(pairs))
        titles = [f"{t} ({tissue})" if counts[t] > 1 and tissue else t for t, tissue in pairs]
    more = [k for k in range(genes + 1, len(header)) if header[k] == header[genes]]
    end = genes + 1 if any(header[genes + 1 :]) else None
    return _gathered(
        (name.strip(), [*row[genes:end], *(row[k] for k in more if k < len(row))])
        for title, row in zip(titles, body, strict=True)
        for name in (title.split(";") if per_gene else [title])
    )
