"""Bring the marker tables of Seurat, scanpy and other tools into one form, for lists and sets."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence, Sized
from itertools import compress, pairwise

import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.files.tables import NUMBER, Rows, count_title_rows, split_rows
from panelsmith.genes.entries import (
    LIKE_A_SYMBOL,
    LIST_LITERAL,
    all_entries,
    column_of,
    columns_of,
    is_numeric,
    is_symbol,
    is_type_name,
    share_of_genes,
)
from panelsmith.genes.names import squeezed

# Each is matched against a heading's letters in lower case. Of several, the best comes first.
GENE_HEADINGS = (
    r"genes?",
    r"(gene|hgnc|mgi|official|approved|positive|human|mouse)*symbols?(more1)?|(gene|feature)names?",
    r"(positive)?(marker|target)(gene)?s?|features?|antibod(y|ies)|antigens?|genelist|members?",
)
ID_HEADING = r"ensembl(gene)?(ids?)?|(gene|feature)?(stable)?ids?"
SET_HEADINGS = (
    r"(gene)?sets?(name)?|gsname|(pathway|signature|program(me)?|module|term)s?(name)?",
    r"(cell(type|name)|annotation|type|cluster|group|ident)s?(name|id|label)?|category|source",
    r"labels?|populations?",
)
LOG_RATIO = r"log(2|10)?(fc|fold(change)?s?)"
FOLD_CHANGE = rf".*({LOG_RATIO}|foldchanges?|avgdiff)|l2?fc|fc"
STATISTIC = rf"{FOLD_CHANGE}|.*(pval(ue)?s?(adj)?|padj|fdr|auc|scores?|pct[12])"
WANTED = r"(is)?(select(ed|ion)?|included?|keep|use|chosen|inpanel|final)|.*designab(le|ility).*"
# Headings such as "Selected for panel" count only above a column of nothing but yes and no.
PERHAPS_WANTED = r"(is|to)?(select|includ|keep|chosen|final|order|pass|approv|accept).*"
UNWANTED = r"(is)?((exclude|drop|remove|veto|reject)(p?e?d)?|(not|non|un)(designable|selected))"
VERDICT = r"(design|probe)?status|decision|direction|regulation|sign|markertype|polarity|expression"
YES = r"y(es)?|t(rue)?|1([.,]0)?|x|[✓✔+]|ja|wahr|oui|vrai|ok|keep|selected|included?|designable"
NO = (
    r"no?|f(alse|alsch|aux)?|0([.,]0)?|[✗✘−-]|nein|non|veto|fail(ed)?|down.*|neg(ative)?"
    r"|(drop|remove|exclude|reject)(p?e?d)?"
    r"|(not|non|un|can ?not be)[ _-]?(design|select|avail|express).*"
)
YES_AND_NO = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"positive", "negative"})
# These two are matched against a label as it is written, since its sign may be all that tells.
POSITIVE, NEGATIVE = (
    rf"(?:(?:marker|gene)s?[ _.(]*)?(?:{words})\)?(?:[ _.]?(?:marker|gene|selection)s?)*"
    rf"|(?:marker|gene)s?[ (]*{sign}\)?"
    for words, sign in (
        ("pos(?:itive)?|expressed(?: above| between)?", "[+]"),
        ("neg(?:ative)?|not[ _.]?expressed|absent|exclusion|geneSymbolmore2", "[-−–]"),
    )
)
# scanpy and COSG join the statistic's name to the type's: B_n, B_names, names.B, names::B.
OF_TYPE = re.compile(r"(?P<first>.+)_(?:n|names?|genes?)|(?:names?|genes?)(?:::|[._])(?P<last>.+)")
OF_CHANGE = re.compile(r"(?i)(.+)[ ._]log2?[ ._]fold[ ._]change")
SIGNIFICANT = 0.05


def headed(header: list[str], *rules: str) -> list[int]:
    """The columns whose heading fits one of the rules, those of the first rule first."""
    plain = [squeezed(heading) for heading in header]
    return [k for rule in rules for k, text in enumerate(plain) if re.fullmatch(rule, text)]


def split_table(text: str) -> Rows:
    """The cells of delimited text, or of a marker table that R or pandas printed with spaces."""
    printed = re.sub(r"(?<=\de-) +", "", text)  # A tibble lines up its exponents with spaces.
    lines = [line for line in printed.splitlines() if line.strip() and line.lstrip()[0] not in "#<"]
    if len(lines) < 2 or re.search(r"[\t,;]", lines[0]) or not headed(lines[0].split(), STATISTIC):
        return split_rows(text, "The list")
    header, *body = csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True)
    if not any(NUMBER.fullmatch(cell) for row in body[:1] for cell in row):
        return split_rows(text, "The list")
    first = column_of(body, 0)
    if min(map(len, body)) > len(header) and (
        all(map(str.isdigit, first)) or (headed(header[:1], STATISTIC) and not is_numeric(first))
    ):
        header = ["", *header]
    for k in headed(header, *SET_HEADINGS)[:1]:  # Only a type's name can hold a space.
        for row in body:
            words = slice(k, k + 1 + max(0, len(row) - len(header)))
            row[words] = [" ".join(row[words])]
    return [header, *body]


def marker_table(rows: Rows) -> tuple[Rows, list[str]]:
    """A table with its genes under a known heading and only the rows that count; and notes.

    Rows that are no table with a header come back as they are.
    """
    top = count_title_rows(rows)
    body = [list(row) for row in rows[top + 1 :] if any(row) and row != rows[top]]
    if not body or max(map(len, body)) < 2:
        return rows, []
    header = _aligned(rows[top], body)
    for kinds, types in ((header, body[0]), (body[0], header)):  # pandas' two rows of headings.
        if kinds.count("names") > 1 and body[1:]:
            header = [kind and f"{kind}::{name}" for kind, name in zip(kinds, types, strict=False)]
            body = body[1:]
    header, body, notes = _positive_columns(header, body)
    if not headed(header, *GENE_HEADINGS):
        genes = _gene_columns(header, body)
        markers = [k for k in genes if "marker" in header[k].lower()]
        names_sets = headed(header, *SET_HEADINGS) or not all(header[k] for k in genes)
        if len(genes) > 1 and not names_sets and _heads_genes(header, genes):
            header, body = _lengthened(header, body, genes)
            notes.append(f"Taken as headings: {name_some(dict.fromkeys(column_of(body, 0)))}.")
        elif len(genes) == 1 and headed(header, STATISTIC, WANTED, UNWANTED, *SET_HEADINGS):
            header = ["gene" if k in genes else text for k, text in enumerate(header)]
        elif markers and names_sets:
            left = name_some(f"'{header[k]}'" for k in genes if header[k] and k not in markers)
            notes += [f"The genes are those of '{header[markers[0]]}', not {left}."] if left else []
            header = [
                "gene" if k in markers else "-" if k in genes else text
                for k, text in enumerate(header)
            ]
    verdicts = _verdicts(header, body)
    if not verdicts and (unused := [header[k] for k in _yes_no_columns(header, body)]):
        notes.append(f"All rows were read, whatever they say under {name_some(unused)}.")
    if header == rows[top] and not verdicts:
        return rows, notes
    names = column_of(body, next(iter(headed(header, *GENE_HEADINGS, ID_HEADING)), 0))
    for column, counts in verdicts.items():
        dropped = [gene for gene, counts_in in zip(names, counts, strict=True) if not counts_in]
        some = name_some(dict.fromkeys(dropped), 4)
        notes.append(f"Left out by the column {column}: {counted(len(dropped), 'row')} ({some}).")
    for k in headed(header, *SET_HEADINGS)[:1]:  # A set may be named only beside its first gene.
        for above, row in pairwise(body):
            row[k : k + 1] = column_of([row], k) if any(row[k : k + 1]) else above[k : k + 1]
    kept = [row for row, *counts in zip(body, *verdicts.values(), strict=True) if all(counts)]
    return [header, *kept], notes


def _positive_columns(header: list[str], body: Rows) -> tuple[list[str], Rows, list[str]]:
    """A table without the negative markers that stand beside its positive ones; and notes."""
    positive, negative = (
        [k for k, text in enumerate(header) if re.fullmatch(rule, text, re.IGNORECASE)]
        for rule in (POSITIVE, NEGATIVE)
    )
    negative = [k for k in negative if not is_numeric(column_of(body, k))]
    negative = [k for k in negative if k not in _yes_no_columns(header, body)]
    others = negative and [*positive, *headed(header, *GENE_HEADINGS), *_gene_columns(header, body)]
    if set(others) <= set(negative):
        return header, body, []
    notes = [_left_under(header[k], column_of(body, k)) for k in negative]
    named = ["gene" if k in positive else text for k, text in enumerate(header)]
    header, *body = ([c for k, c in enumerate(row) if k not in negative] for row in (named, *body))
    return header, body, notes


def positive_lines(text: str) -> tuple[str, list[str]]:
    """Lines of markers without those such as 'negative: CD3D'; and notes.

    A type in Garnett's form, '>B cells' above 'expressed: CD19', becomes 'B cells: CD19'.
    """
    label, lines = NEGATIVE, "\n".join(text.splitlines())
    is_garnett = re.search(r"(?m)^>", lines) and re.search(r"(?m)^\s*expressed[ a-z]*:", lines)
    if is_garnett:
        lines = re.sub(r"#.*|references:(.*,\s*\n)*.*", "", lines)
        lines = re.sub(r"expressed \w+:.*", lambda line: re.sub(r" [\d.]+\b", "", line[0]), lines)
        label = rf"(?! *(?:{POSITIVE}):)[\w. ]+(?=:)"  # Also 'subtype of', and facts about cells.
    below, beside = r"(?:\n[^:>#\n]+$)+", r"[^;\n]*(?:(?<=,)\s*[^:>\n]+$)*"
    rule = rf"(?im)^[ \t*-]*({label}):? *({below})|(?:^|[;,|])[ \t*-]*({label}):({beside})"
    rule += rf"""|["']({NEGATIVE})["']: *\[([^]]*)\],?"""  # In a dictionary.
    left: dict[str, list[str]] = {}
    for found in re.finditer(rule, lines):
        heading, genes = (part for part in found.groups() if part is not None)
        left.setdefault(heading, []).append(genes.strip())
    if not (left or is_garnett) or not (lines := re.sub(rule, "", lines)).strip():
        return text, []
    positive = rf"[ \t*-]*(?:{POSITIVE}):"
    name = r"^> *(.*?) *$" if is_garnett else rf"^([^:\n]+)$(?=\n+{positive})"
    lines = re.sub(rf"(?im)(?:^|(?<=:)){positive}", "", re.sub(f"(?im){name}", r"\1:", lines))
    return lines, [_left_under(heading, cells) for heading, cells in left.items()]


def _left_under(heading: str, cells: list[str]) -> str:
    entries = all_entries([cells]) or dict.fromkeys(filter(None, cells))
    return f"Left out under '{heading}': {name_some(entries, 4) or 'nothing'}."


def sets_by_fold_change(rows: Rows) -> dict[str, list[str]]:
    """From a table with a fold change for each type, as Loupe and Cell Ranger write it."""
    header, *body = rows[count_title_rows(rows) :] or [[]]
    types = {k: found[1] for k, text in enumerate(header) if (found := OF_CHANGE.fullmatch(text))}
    genes, sets = headed(header, *GENE_HEADINGS), {}
    for k, name in types.items() if genes and len(types) > 1 else ():
        tests = headed(header, f"{re.escape(squeezed(name))}(adjusted)?pvalue")
        p_values = [cell.replace(",", ".") for cell in column_of(body, [*tests, len(header)][0])]
        counts = ~(pd.to_numeric(p_values, errors="coerce") >= SIGNIFICANT)
        counts &= _rises(header[k], column_of(body, k))
        sets[name] = list(compress(column_of(body, genes[0]), counts))
    return sets


def _aligned(header: list[str], body: Rows) -> list[str]:
    """R writes no heading above its row names, which puts every heading one column too far left."""

    def fitting(headings: list[str]) -> float:
        genes = [share_of_genes(column_of(body, k)) for k in headed(headings, *GENE_HEADINGS)]
        numbers = [is_numeric(column_of(body[:200], k)) for k in headed(headings, STATISTIC)]
        return sum(genes) + sum(numbers)

    shifted = ["", *header[: len(header) - (not header[-1])]]
    if not header[0] or {len(row) for row in body} != {len(shifted)} or not body[0][-1]:
        return header
    is_numbered = column_of(body, 0) == [str(number + 1) for number in range(len(body))]
    return shifted if is_numbered or fitting(shifted) - fitting(header) > 0.5 else header


def _gene_columns(header: list[str], body: Rows) -> list[int]:
    """By their content; for other species, by being the names that stand beside statistics."""
    others = headed(header, ID_HEADING, STATISTIC, WANTED, UNWANTED, VERDICT, *SET_HEADINGS)
    columns = {k: column_of(body, k) for k in range(len(header)) if k not in others}
    texts = {k: cells for k, cells in columns.items() if not is_numeric(cells[:200])}
    known = [
        k
        for k, cells in texts.items()
        if LIST_LITERAL.fullmatch(cells[0]) or share_of_genes(cells) > 0.5
    ]
    if known and not headed(header, STATISTIC):  # A type's column may hold many unknown names.
        return [k for k in texts if k in known or (known[1:] and is_type_name(header[k]))]
    named = [k for k in texts if squeezed(header[k]) == "names" or OF_TYPE.fullmatch(header[k])]
    unnamed = [k for k in texts if not header[k] and headed(header, STATISTIC, WANTED)]
    return [k for k in known if header[k]] or named or unnamed


def _heads_genes(header: list[str], genes: list[int]) -> bool:
    """Whether the first row names types, and is not more genes. CD4 and T could be either."""
    cells = [header[k] for k in genes]
    if not header[0] or all(map(OF_TYPE.fullmatch, cells)):  # Behind a column of row numbers.
        return sum(is_symbol(cell) and not cell.startswith("CD") for cell in cells) < len(cells) / 2
    types = [cell for cell in cells if is_type_name(cell) or re.fullmatch(r"[XV]?\d+", cell)]
    types += ["CD4", "CD8"] if "CD8" in cells else []
    others = [cell for cell in cells if cell not in types]
    unlike_words = sum(bool(LIKE_A_SYMBOL.fullmatch(cell)) for cell in others)
    return not share_of_genes(others) and unlike_words < len(cells) / 2


def _lengthened(header: list[str], body: Rows, genes: list[int]) -> tuple[list[str], Rows]:
    """From a column for each type to a row for each gene, with the type's fold change if given."""
    rows = []
    for k in genes:
        found = OF_TYPE.fullmatch(header[k])
        name = (found["first"] or found["last"]) if found else header[k]
        own = re.escape(squeezed(name))
        change = [*headed(header, f"{own}(l|{LOG_RATIO})|{LOG_RATIO}{own}"), len(header)][0]
        pairs = zip(column_of(body, k), column_of(body, change), strict=True)
        rows += [[name, gene, value] for gene, value in pairs if gene not in ("", "NA", "nan")]
    return ["set", "gene", "log fold change"], rows


def _yes_no_columns(header: list[str], body: Rows) -> list[int]:
    """The columns that say yes to some rows and no to the others, in words."""
    words = [{cell.lower() for cell in column_of(body, k)} - {""} for k in range(len(header))]
    return [k for k, own in enumerate(words) if own in YES_AND_NO]


def _verdicts(header: list[str], body: Rows) -> dict[str, list[bool]]:
    """For each column that leaves rows out, whether each row counts."""
    verdicts, yes_no = {}, _yes_no_columns(header, body)
    for k, heading in enumerate(header):
        cells = [cell.lower() for cell in column_of(body, k)]
        yes, no = ({one for one in set(cells) if re.fullmatch(rule, one)} for rule in (YES, NO))
        if headed([heading], UNWANTED):
            refused = yes | {one for one in no if len(one) > 6}  # "excluded", but not "no".
        elif headed([heading], WANTED) or (k in yes_no and headed([heading], PERHAPS_WANTED)):
            refused = no | ({"", "na"} if yes else set())
        elif headed([heading], VERDICT):
            refused = {one for one in no if not NUMBER.fullmatch(one)}
        else:
            refused = {one for one in no if "design" in one}
        verdicts[f"'{heading}'"] = [cell not in refused for cell in cells]
    if changes := headed(header, FOLD_CHANGE) or headed(header, "scores|zscore"):
        # With a fold change for each type or condition, one that is positive is enough.
        rising = zip(*(_rises(header[k], column_of(body, k)) for k in changes), strict=True)
        verdicts[f"'{header[changes[0]]}' (lower in the type)"] = list(map(any, rising))
    return {column: counts for column, counts in verdicts.items() if not all(counts)}


def _rises(heading: str, cells: list[str]) -> list[bool]:
    """A ratio falls when it is under 1; a logarithm or a difference, when it is negative."""
    negative = [bool(re.match(r"'?[-−(]|.*\d-$", cell)) for cell in cells]
    if any(negative) or not headed([heading], r"(avg|mean)?(foldchanges?|fc)"):
        return [not one for one in negative]
    return [not re.match(r"0?[.,]\d|0$", cell) for cell in cells]


def marker_sheets(sheets: Mapping[str, Rows]) -> tuple[dict[str, Rows], list[str]]:
    """The first sheet of genes and those laid out like it, as when each type has one; and notes."""
    tables = {name: marker_table(rows) for name, rows in sheets.items()}
    layouts = {name: _layout(rows) if len(tables) > 1 else () for name, (rows, _) in tables.items()}
    layouts |= {name: () for name in tables if re.fullmatch(NEGATIVE, name, re.IGNORECASE)}
    first = max(layouts, key=lambda name: (len(layouts[name]) > 1, bool(layouts[name])))
    read = [name for name in tables if layouts[name] == layouts[first]]
    notes = [f"{name}: {note}" if read[1:] else note for name in read for note in tables[name][1]]
    if read[1:]:
        notes.insert(0, f"Read {len(read):,} sheets: {name_some(read)}.")
    if others := [name for name in tables if name not in read]:
        notes.append(f"Not read, because they differ in kind from {first}: {name_some(others)}.")
    return {name: tables[name][0] for name in read}, notes


def _layout(rows: Rows) -> tuple[str, ...]:
    """What sheets of one kind share. It is longest under a heading, and empty without genes."""
    for header in rows[: count_title_rows(rows) + 2]:
        if headed(header, *GENE_HEADINGS, "ensembl.*"):
            headings = map(squeezed, filter(None, header))
            return ("headed", "markers") if headed(header, FOLD_CHANGE) else ("headed", *headings)
    return ("plain",) if any(share_of_genes(cells) > 0.5 for cells in columns_of(rows)) else ()


def check_some_count(found: Sized, notes: Sequence[str]) -> None:
    """Refuse a table that its own columns leave empty."""
    if not len(found) and (reasons := [note for note in notes if "Left out" in note]):
        raise PanelsmithError(f"No gene is left. {reasons[0]} To use them, remove that column.")
