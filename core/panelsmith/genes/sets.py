"""Read named sets of genes: pasted, from a GMT file, or from a table of markers."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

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
    split_rows,
)
from panelsmith.genes.lists import (
    LIST_SUFFIXES,
    all_entries,
    column_of,
    gmt_sets,
    share_of_genes,
    without_markdown,
)
from panelsmith.genes.modules import module_named
from panelsmith.options import existing_file

GeneSets = dict[str, list[str]]

# Each is matched against a heading's letters in lower case, the best first.
GENE_HEADINGS = (
    r"(official|positive|human|mouse)?(gene)?symbols?(more1)?|genes?(names?)?",
    r"(positive)?(marker|target)(gene)?s?|members?|features?",
    r"ensembl(gene)?(ids?)?",
)
NAME_HEADINGS = (
    r"(gene)?sets?(name)?|gsname|(pathway|signature|program(me)?|module|term)s?(name)?",
    r"cell(type|name)s?|annotations?|types?|clusters?|groups?|category|names?|source",
)
TISSUE_HEADING = r"(tissue|organ)s?(type)?"
NAMED_LINE = re.compile(r"\s*(?:[-*•] )?([^,;\t]+?)\s*(?::(?!\d{7}|//)|=|<-)(.*)")
EXAMPLE = "Write each set on a line of its own, as in 'hypoxia: CA9, VEGFA, SLC2A1'."
SETS_HELP = "'name: A, B; other: C, D', a GMT file, a table, or a shipped module's name"


def parse_gene_sets(text: str) -> GeneSets:
    """Pasted sets by name: lines such as 'hypoxia: CA9, VEGFA', a GMT file's lines, or a table."""
    lines = without_markdown(text).splitlines()
    text = "\n".join(one for one in lines if not (is_markup(one) or one.startswith("# "))).strip(
        "\n "
    )
    if not text.strip():
        return {}
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        return _gathered(json.loads(text).items())
    return gmt_sets(text) or _from_lines(text) or _from_table(split_rows(text, "The list"))


def read_gene_sets(file: File | str, name: str = "The file") -> GeneSets:
    """The sets of a GMT file, a text file or a workbook, given by its path or its bytes."""
    if not isinstance(file, bytes):
        file = existing_file("file of gene sets", file)
        name = file.name
    content = read_content(file, name)
    if is_workbook(content):
        sets = _from_table(max(read_sheets(content, name), key=len, default=[]))
    else:
        text = decode(content)[0]
        sets = gmt_sets(text, surely=".gmt" in name.lower()) or parse_gene_sets(text)
    if not sets:
        raise PanelsmithError(f"{name} holds no gene sets. {EXAMPLE}")
    return sets


def gene_sets_from(text: str | None) -> GeneSets:
    """The sets that are given in place, or as a file."""
    if text and os.path.isfile(text):  # noqa: PTH113 (Path's raises for a long text)
        return read_gene_sets(text)
    if text and text.lower().endswith(LIST_SUFFIXES):
        raise PanelsmithError(f"There is no file of gene sets at {text}. Check the path.")
    return module_named(text or "") or parse_gene_sets(text or "")


def _gathered(pairs: Iterable[tuple[str, Iterable[str] | str]]) -> GeneSets:
    """A name that comes again continues its set."""
    cells: GeneSets = {}
    for name, genes in pairs:
        cells.setdefault(name, []).extend([genes] if isinstance(genes, str) else genes)
    sets = {
        name: all_entries([[g for g in genes if "://" not in g]]) for name, genes in cells.items()
    }
    if sets.get(""):
        raise PanelsmithError(f"No set is named for {sets[''][0]}. {EXAMPLE}")
    return {name: genes for name, genes in sets.items() if genes}


def _from_lines(text: str) -> GeneSets:
    """A set runs on until the next name."""
    lines = re.split(r"[\r\n]+|;(?=[^,;\n]+[:=])", text)
    found = [NAMED_LINE.fullmatch(line) for line in lines]
    is_foreign = found[0] and not share_of_genes(lines[1:])
    if not any(
        one and (not one[2].strip() or share_of_genes([one[2]]) or is_foreign) for one in found
    ):
        return {}
    if sum(map(bool, found)) <= len(lines) / 2 and _columns(split_rows(text, "The list")):
        return {}  # A table under a line such as "Exported: today".
    name, pairs = "", []
    for line, one in zip(lines, found, strict=True):
        name, genes = (one[1].strip("'\"*"), one[2]) if one else (name, line)
        if name or share_of_genes([genes]):
            pairs.append((name, re.sub(r"^\s*c?[(\[]|[)\]],?\s*$", "", genes)))
    return _gathered(pairs)


def _columns(rows: Rows) -> tuple[int, int, int, int | None] | None:
    """The header's row, and the columns of names, of genes and of tissues."""
    for number, row in enumerate(rows[: count_title_rows(rows) + 2]):
        headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
        genes, names, tissues = (
            [k for rule in rules for k, text in enumerate(headings) if re.fullmatch(rule, text)]
            for rules in (GENE_HEADINGS, NAME_HEADINGS, [TISSUE_HEADING])
        )
        others = [k for k, text in enumerate(headings) if text and k not in genes]
        names = names or (others if len(others) == 1 else [])
        if genes and names:
            return number, names[0], genes[0], next(iter(set(tissues) - {names[0]}), None)
    return None


def _from_table(rows: Rows) -> GeneSets:
    if found := _columns(rows):
        return _under_headings(rows, *found)
    if all(not any(row[1:]) for row in rows):  # Blocks, each under its name.
        blocks = re.split(r"\n{2,}", "\n".join(column_of(rows, 0)).strip())
        return _from_lines("\n".join(blocks)) or _by_rows([block.split("\n") for block in blocks])
    rows = [
        row for row in rows if any(row) and not (row[0].endswith(":") and not share_of_genes(row))
    ]
    while rows[1:] and sum(map(bool, rows[0])) == 1 and not share_of_genes(rows[0]):
        rows = rows[1:]
    first, down, across = column_of(rows, 0), column_of(rows[1:], 0), rows[0][1:]
    if share_of_genes(down) > 0.5 >= share_of_genes(across):
        columns = [column_of(rows, k) for k in range(max(map(len, rows)))]
        if len(columns) == 2 and share_of_genes(first[:1]) > share_of_genes(columns[1]):
            return _gathered(zip(columns[1], first, strict=True))  # A gene, then its set.
        return _by_rows([column for column in columns if any(column)])
    return _by_rows(rows)


def _by_rows(rows: Rows) -> GeneSets:
    """Each row is a name and its genes."""
    names = column_of(rows, 0)
    numbers = any(NUMBER.fullmatch(cell) for row in rows for cell in row[1:] if cell)
    if share_of_genes([name for name in names if len(name) > 2]) > 0.5 or numbers:
        raise PanelsmithError(
            f"It is not clear what the sets are called. {EXAMPLE} In a table, head one column "
            "'set' and another 'gene'."
        )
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
    end = genes + 1 if any(header[genes + 1 :]) else None
    return _gathered(
        (name.strip(), row[genes:end])
        for title, row in zip(titles, body, strict=True)
        for name in (title.split(";") if per_gene else [title])
    )
