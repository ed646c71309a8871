"""The shipped gene modules, and pairs or complexes as people write them."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from typing import Literal

from panelsmith.errors import PanelsmithError, name_all
from panelsmith.files.archives import File
from panelsmith.files.tables import NUMBER, read_rows, split_rows, tidy
from panelsmith.genes.entries import is_gene
from panelsmith.genes.lists import from_argument
from panelsmith.genes.names import squeezed
from panelsmith.genes.table import DATA, both_tables
from panelsmith.parameters import public

Kind = Literal["programme", "hallmark", "pair"]
Group = tuple[str, ...]

BETWEEN_GENES = re.compile(r"(?:\s|[,;:_+&/|()\[\]\"'–—→↔]|<?-+>|(?<!\S)(?:-|and)(?!\S))+")
MEMBER_HEADING = re.compile(
    r"(ligand|receptor|gene|partner|subunit|chain|source|target)s?[ ._]?"
    r"(gene)?[ ._]?(symbol|name|complex)?[ ._]?[ab\d]?",
    re.IGNORECASE,
)
EXAMPLE = "Write each pair or complex on a line of its own, as in 'CD47, SIRPA'."


@public()
def gene_modules(kind: Kind | None = None) -> dict[str, list[str]]:
    """The shipped modules by name, under human symbols, which also match mouse genes.

    Use some as `gene_sets`, and the values of the pairs as `together`.

    Parameters
    ----------
    kind
        "programme" for short model-labelled lists such as checkpoints and cycling, "hallmark" for
        the MSigDB hallmark sets (Liberzon et al. 2015, CC BY 4.0), or "pair" for model-labelled
        ligands with their receptors, and complexes. None gives all.
    """
    if kind is not None and kind not in _shipped():
        raise PanelsmithError(f"kind must be one of {name_all(_shipped())}; got {kind!r}.")
    kinds = [_shipped()[kind]] if kind else _shipped().values()
    return {name: list(genes) for modules in kinds for name, genes in modules.items()}


@cache
def _shipped() -> dict[str, dict[str, list[str]]]:
    own = tomllib.loads((DATA / "modules.toml").read_text("utf-8"))
    hallmarks = map(str.split, (DATA / "hallmarks.gmt").read_text("utf-8").splitlines())
    pairs = [pair.split("-") for pair in " ".join(own["pair"].values()).split()]
    return {
        "programme": {name: genes.split() for name, genes in own["programme"].items()},
        "hallmark": {name: genes for name, _, *genes in hallmarks},
        "pair": {group_name(genes): genes for genes in pairs},
    }


def module_named(text: str) -> dict[str, list[str]]:
    """The module with this name, however it is capitalised and spaced; else nothing."""
    modules = gene_modules()
    return {name: modules[name] for name in modules if squeezed(name) == squeezed(text)}


def group_name(genes: Iterable[str]) -> str:
    return "–".join(genes)


def parse_groups(text: str) -> list[Group]:
    """Pairs or complexes, one a line: 'CD47, SIRPA', 'CD47-SIRPA', 'TGFB1_TGFBR1_TGFBR2'."""
    if _member_columns(rows := split_rows(text, "The list")):
        return _from_rows(rows)
    lines = []
    for line in tidy(text).splitlines():
        parts = [part for part in line.split(";") if part.strip()]
        lines += parts if all(len(_members(part)) > 1 for part in parts) else [line]
    return _from_rows([[line] for line in lines])


def read_groups(file: File, name: str) -> list[Group]:
    """The pairs or complexes of a text file or a table, one a row."""
    if groups := _from_rows(read_rows(file, name)):
        return groups
    raise PanelsmithError(f"{name} holds no pairs. {EXAMPLE}")


def groups_from(text: str) -> list[Group]:
    """The groups that are given in place, with semicolons between them, or as a file."""
    return from_argument(text, "file of pairs", read_groups, parse_groups)


def _member_columns(rows: list[list[str]]) -> tuple[int, list[int]] | None:
    """The row of headings such as 'ligand' and 'receptor', and their columns."""
    for number, row in enumerate(rows):
        if len(columns := [k for k, cell in enumerate(row) if MEMBER_HEADING.fullmatch(cell)]) > 1:
            return number, columns
    return None


def _from_rows(rows: list[list[str]]) -> list[Group]:
    if found := _member_columns(rows):
        rows = [[row[k] for k in found[1] if k < len(row)] for row in rows[found[0] + 1 :]]
    groups = [group for row in rows if (group := _members(", ".join(row)))]
    with_genes = [group for group in groups if any(map(_is_gene, group))]
    if with_genes:  # What stands above the first gene is a title or a heading.
        groups = groups[groups.index(with_genes[0]) :]
    if single := [group[0] for group in groups if len(group) < 2]:
        raise PanelsmithError(f"{single[0]} stands alone, without a partner. {EXAMPLE}")
    return list(dict.fromkeys(groups))


def _members(line: str) -> Group:
    title, colon, rest = line.partition(":")
    if colon and len(_members(rest)) > 1 and not _is_gene(title.strip()):
        line = rest
    words = [word for word in BETWEEN_GENES.split(line) if word and not NUMBER.fullmatch(word)]
    return tuple(dict.fromkeys(gene for word in words for gene in _split_at_hyphens(word)))


def _split_at_hyphens(word: str) -> list[str]:
    """CD47-SIRPA is two genes, and HLA-E-KLRC1 too, but HLA-E is one."""
    if not _is_gene(word):
        for hyphen in reversed([found.start() for found in re.finditer("-", word)]):
            if _is_gene(word[:hyphen]):
                return [word[:hyphen], *_split_at_hyphens(word[hyphen + 1 :])]
    return [word]


def _is_gene(name: str) -> bool:
    """Aliases count here, since ligands often go by them."""
    return is_gene(name) or any(table.known_as(name) for table in both_tables())
