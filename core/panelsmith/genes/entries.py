"""Find the genes in a cell or a line of a list, among its labels, marks and remarks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import zip_longest

from panelsmith.files.tables import NUMBER, TOTAL, Rows
from panelsmith.genes.joint import genes_of_probe
from panelsmith.genes.names import cd_name, ensembl_id, undo_date
from panelsmith.genes.table import both_tables, gene_of_protein, is_known_gene, spread

LIKE_A_SYMBOL = re.compile(r"\S*(?:\d|[A-Z]{3})\S*")
LABEL = re.compile(r"(.*?)(?::\s+|:$|\s+[=–—-]\s+|:(?=[A-Z]\w+$))(.*)")
BRACKETED = re.compile(r"""([^\s,;:()"][^,;:\t\n()"]{0,60}?) ?(?:\(| \[)([^()[\]\n]+)[)\]]""")
LIST_LITERAL = re.compile(r"""(?:\[|c\(|\{)\s*['"].*['"]\s*[\])}]""", re.DOTALL)
LEVEL = re.compile(r"(?<=\w)\^?(?:[+⁺]+(?:/[-−])?|[-−–⁻](?![\w-])|_?(?:hi(?:gh)?|low?|dim)\b)")
FILLER_WORDS = ("", "and", "or", "&", "+", "•", "hi", "high", "lo", "low", "dim")
CELL_TYPE = re.compile(
    r"(?:\S+ ){0,3}(?i:t|b|nkt?|[pcm]?dc\d?|tfh|th\d+|mait|naive|memory|cluster[ _-]?\d+"
    r"|(?:cell|type|marker|platelet|treg|mono)s?|tumou?r|immune|stromal?|myeloid|lymphoid"
    r"|\S*(?:cyte|blast|phage|phil|neuron|glia|thelial|thelium)s?)"
)


def all_entries(rows: Rows) -> list[str]:
    """The entries of every cell, each once."""
    return each_once(entry for row in rows for cell in row for entry in entries_of(cell))


def each_once(entries: Iterable[str]) -> list[str]:
    """Without repeats, empty entries or the word that heads a row of totals."""
    return [entry for entry in dict.fromkeys(entries) if entry and not TOTAL.fullmatch(entry)]


def entries_of(cell: str) -> list[str]:
    """A cell may hold several genes. Spaces separate them only if most words are known genes."""
    if LIST_LITERAL.fullmatch(cell):
        return re.findall(r"""['"]([^'"]+)['"]""", cell)
    entries = []
    for part in map(bare, re.split(r"[,;\t\n，、]", without_brackets(cell))):
        found = LABEL.fullmatch(part)  # T cells: CD3D, or CD3D: a note.
        label, rest = (bare(found[1]), entries_of(found[2])) if found else ("", [])
        lists_genes = any(map(is_gene, rest))
        if is_symbol(label) and not (lists_genes and ":" in part):
            entries += [label, *rest] if lists_genes else [label]
        elif lists_genes or (found and ": " in f"{part} "):
            entries += rest
        else:
            entries += _words(part)
    return entries


def without_brackets(text: str) -> str:
    """'Naive (CCR7, SELL)' as 'Naive: CCR7, SELL', and 'MS4A1 (CD20, B cells)' as 'MS4A1'."""

    def plain(found: re.Match[str]) -> str:
        label, inside = found[1], all_entries([[found[2]]])
        symbols = sum(map(is_symbol, inside))
        if symbols > 1 or (symbols and not LIKE_A_SYMBOL.fullmatch(label) and not is_symbol(label)):
            before = [word for word in label.split() if is_symbol(word)]
            names_type = len(label.split()) == 1 or len(before) < len(label.split())
            return f"{label}: {found[2]}" if names_type else f"{label}, {found[2]}"
        return label if is_symbol(bare(label)) else found[0]

    return BRACKETED.sub(plain, text) if re.search(r"[(\[]", text) else text


def _words(part: str) -> list[str]:
    """The genes of 'B cells CD19/MS4A1 & CD79A+.', or the whole of an entry such as 'HLA DR'."""
    if is_gene(part):
        return [part]
    if is_type_name(part):
        return []
    text = re.sub(r"(?i)^.*\bcells?\b(?=.)|(?: [TB]| NK)? cells?$|\.$", "", part)
    words = [gene for word in re.split(r"[\s()]+", text) for gene in _joined_genes(word)]
    words = [word for word in words if word not in FILLER_WORDS]
    known, sure = sum(map(is_gene, words)), sum(map(is_symbol, words))
    if len(words) < 2:
        return words if known else [part]
    like_symbols = " " in part and all(map(LIKE_A_SYMBOL.fullmatch, words))
    like_symbols &= bool(sure) or not any(map(str.isalpha, words))
    is_list = known > max(1, len(words) / 2) or sure > 1 or like_symbols
    return words if is_list and not re.search(r"(?i)pabo|total.?seq", part) else [part]


def _joined_genes(word: str) -> list[str]:
    """The genes of CD3D+CD8A-, S100A8/9 or CD19|MS4A1."""
    if is_gene(word):
        return [word]
    unmarked = LEVEL.sub(" ", word).replace(" /", " ").split()
    if unmarked != [word]:
        named = [is_gene(one) or cd_name(one) or genes_of_probe(one) for one in unmarked]
        if any(named):
            return [gene for one in unmarked for gene in _joined_genes(one)]
    whole = re.split(r"(?<=\w\w)[/|](?=\w\w)", word)
    joint = genes_of_probe(word)
    return joint if len(joint) > word.count("/") and not all(map(is_symbol, whole)) else whole


def bare(entry: str) -> str:
    """Without quotes, a bullet, a comment, or the apostrophe that protects a cell."""
    entry = re.sub(r"\s+#\s.*", "", entry)
    return re.sub(r"^(?:[-*•]|\d+[.)])\s+|^['\"‘“]|['\"’”]$", "", entry.strip())


def is_symbol(entry: str) -> bool:
    """Whether a word is surely meant as a gene, wherever it stands. 'T' and 'pDC' are not."""
    is_exact = len(entry) > 1 and any(entry in table.exact_symbols for table in both_tables())
    return is_exact or bool(gene_of_protein(entry))


def is_type_name(text: str) -> bool:
    """Whether this is a heading such as 'CD4 T' or 'Mast cells', and lists no gene after it."""
    first, *others = text.split() or [""]
    # CD4 T cells are a type, but 'MS4A1 B cells' is a gene and what it marks.
    has_gene = any(map(is_symbol, others if re.fullmatch(r"(?i)CD\d+", first) else text.split()))
    return bool(CELL_TYPE.fullmatch(text)) and not has_gene


def is_gene(entry: str) -> bool:
    """Whether a word could be a human or mouse gene."""
    return any(test(entry) for test in (ensembl_id, undo_date, is_known_gene, gene_of_protein))


def share_of_genes(cells: list[str]) -> float:
    """How much of a column is human or mouse genes."""
    entries = all_entries([list(spread(cells))])
    return sum(map(is_gene, entries)) / max(1, len(entries))


def column_of(rows: Rows, position: int) -> list[str]:
    """One cell of each row; an empty one where the row is too short."""
    return [row[position] if position < len(row) else "" for row in rows]


def columns_of(rows: Rows) -> Rows:
    """Every column, each with a cell for every row."""
    return [list(cells) for cells in zip_longest(*rows, fillvalue="")]


def is_numeric(cells: list[str]) -> bool:
    """Whether every cell is a number or missing."""
    return all(
        NUMBER.fullmatch(cell) or cell.lstrip("-") in ("", "NA", "Inf", "inf") for cell in cells
    )
