"""Find the entries of a list among the genes of a reference, or of a panel."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest

import numpy as np

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.identify import Genes, table_for, table_rows
from panelsmith.genes.joint import genes_of_probe
from panelsmith.genes.names import antibody_target, ensembl_id, spelling, undo_date
from panelsmith.genes.table import LARGEST_PANEL, gene_of_protein, gene_table, symbol_of

MOST_SUGGESTIONS = 3
LETTERS_COMPARED = 40
# The keys under which each gene is found.
LOOKUPS: dict[str, Callable[[Genes], Iterable[Iterable[Hashable]]]] = {
    "id": lambda genes: ([gene] for gene in genes.ids),
    "name": lambda genes: ([spelling(name)] for name in genes.names.tolist()),
    "symbol": lambda genes: ([spelling(symbol)] for symbol in genes.symbols),
    "target": lambda genes: ([spelling(antibody_target(symbol))] for symbol in genes.symbols),
    "date": lambda genes: ([] if one.isalnum() else undo_date(one) for one in genes.symbols),
    "typo": lambda genes: map(_one_letter_off, genes.symbols),
    "row": table_rows,
}


@dataclass(frozen=True)
class GeneMatch:
    """Each entry of a list is in exactly one of these, with names from `Genes.names`."""

    matched: Mapping[str, str]
    ambiguous: Mapping[str, tuple[str, ...]]
    not_found: Mapping[str, tuple[str, ...]]
    """The near matches of each entry that was not found."""
    joint: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """All genes of each matched entry that names several, such as the probe FCGR3A/B."""
    absent: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The symbol and Ensembl id of those of `not_found` that are real genes, and no typing slip."""

    @property
    def genes(self) -> list[str]:
        """The matched genes in the list's order, each once."""
        named = (self.joint.get(entry, (gene,)) for entry, gene in self.matched.items())
        return list(dict.fromkeys(gene for genes in named for gene in genes))

    @property
    def unmatched(self) -> dict[str, tuple[str, ...]]:
        """The entries that name no single gene, with what each may have meant."""
        return {**self.ambiguous, **self.not_found}


def with_near_matches(entries: Mapping[str, Sequence[str]]) -> str:
    """Unmatched entries for a sentence: 'CD3 (perhaps CD3D or CD3E) and GFP'."""
    return name_some(
        f"{entry} (perhaps {' or '.join(near[:MOST_SUGGESTIONS])})" if near else entry
        for entry, near in entries.items()
    )


def match_genes(entries: Sequence[str], genes: Genes) -> GeneMatch:
    """Find each entry among the genes.

    The first of these to find anything decides: the exact name; the Ensembl id; the name or symbol
    in any letter case; an antibody's target; the current symbol, CD name, former symbol, protein or
    alias of the same gene; a date that Excel made of a symbol. A guess is only ever a near match.
    """
    matched, ambiguous, not_found, joint = {}, {}, {}, {}
    finder = _finder(genes)
    for entry in dict.fromkeys(entries):
        if entry in finder.exact:
            matched[entry] = entry
            continue
        text = re.sub("[‐-―−]", "-", unicodedata.normalize("NFKC", str(entry))).strip()
        found = [finder.names[position] for position in sorted(set(finder.find(text)))]
        if len(found) == 1:
            matched[entry] = found[0]
        elif found:
            ambiguous[entry] = tuple(found)
        elif bound := match_genes(genes_of_probe(text), genes).genes:
            matched[entry], joint[entry] = bound[0], tuple(bound)
        else:
            not_found[entry] = tuple(finder.names[position] for position in finder.near(text))
    real = {entry: real_gene(entry, genes) for entry, near in not_found.items() if not near}
    absent = {entry: gene for entry, gene in real.items() if gene}
    return GeneMatch(matched, ambiguous, not_found, joint, absent)


def real_gene(entry: str, genes: Genes) -> tuple[str, str] | None:
    """Today's symbol and the Ensembl id of the one gene of this species that `entry` names."""
    table, text = gene_table(genes.species), str(entry).strip()
    rows = table.named(text) or table.named(gene_of_protein(text))
    if (gene := ensembl_id(text)) in table.by_id:
        rows = [table.by_id[gene]]
    if len(rows) != 1:
        return None
    return table.symbols[rows[0]] or text, table.rows["id"].iat[rows[0]]


def shared_columns(ours: Genes, theirs: Genes, markers: Iterable[int] = ()) -> np.ndarray:
    """For each of our genes its column among theirs, or -1. No column is claimed twice.

    Ids and names settle most. Our columns in `markers`, and all genes of a targeted run, are also
    sought as `match_genes` does: by former symbol, alias or antibody target. A probe such as
    FCGR3A/B is given to the first of its `bound_columns` that is left, markers first.
    """
    found, markers = np.full(len(ours), -1), list(markers)
    taken = np.zeros(len(theirs), dtype=bool)

    def claim(our: int, their: int) -> None:
        if found[our] < 0 and not taken[their]:
            found[our], taken[their] = their, True

    for our_places, their_places in zip(_places(ours), _places(theirs), strict=True):
        for key in our_places.keys() & their_places.keys():
            claim(our_places[key], their_places[key])
    for our, their in _by_alias(ours, [k for k in markers if found[k] < 0], theirs):
        claim(our, their)
    if len(theirs) <= LARGEST_PANEL:
        for their, our in _by_alias(theirs, np.flatnonzero(~taken), ours):
            claim(our, their)
    for their in np.flatnonzero(~taken & theirs.names.str.contains("/")).tolist():
        bound = bound_columns(ours, theirs.names[their])
        for our in sorted(bound, key=lambda column: column not in markers):
            claim(our, their)
    return found


def bound_columns(genes: Genes, probe: str) -> list[int]:
    """The columns of the genes that a probe such as FCGR3A/B binds; none for a usual probe."""
    return list(genes.positions(match_genes(genes_of_probe(probe), genes).genes))


def _places(genes: Genes) -> Iterable[dict[str, int]]:
    """The column of each id, name and symbol that only one gene has."""
    for keys in (genes.ids.tolist(), genes.names.tolist(), list(map(spelling, genes.symbols))):
        counts = Counter(keys)
        yield {key: place for place, key in enumerate(keys) if key and counts[key] == 1}


def _by_alias(genes: Genes, columns: Iterable[int], among: Genes) -> list[tuple[int, int]]:
    entries = [(int(k), name) for k in columns for name in (genes.ids[k], genes.symbols[k]) if name]
    finder = _finder(among)
    found = [(column, set(finder.find(name))) for column, name in entries]
    return [(column, places.pop()) for column, places in found if len(places) == 1]


class _Finder:
    """The lookups of one reference. Each is built when an entry first needs it."""

    def __init__(self, genes: Genes) -> None:
        self.genes = genes
        self.names: list[str] = genes.names.tolist()
        self.symbols: list[str] = genes.symbols.tolist()
        self.exact = {name: position for position, name in enumerate(self.names)}
        self.lookups: dict[str, dict[Hashable, list[int]]] = {}

    def by(self, kind: str, *keys: Hashable) -> list[int]:
        """The genes that have one of these keys in one of the `LOOKUPS`."""
        if kind not in self.lookups:
            lookup = defaultdict(list)
            for position, own_keys in enumerate(LOOKUPS[kind](self.genes)):
                for key in own_keys:
                    lookup[key].append(position)
            self.lookups[kind] = lookup
        return [position for key in keys for position in self.lookups[kind].get(key, [])]

    def find(self, text: str) -> list[int]:
        """The genes that `text` surely means: several if it is ambiguous."""
        if not text:
            return []
        if text in self.exact:
            return [self.exact[text]]
        table, key = table_for(self.genes), spelling(text)
        if gene := ensembl_id(text):
            # Some ids change between genome builds; then the symbol given with one decides.
            symbol = text.partition(f"_{gene}")[0] if f"_{gene}" in text else ""
            return self.by("id", gene) or self.by("row", table.by_id.get(gene)) or self.find(symbol)
        if found := self.by("name", key) or self.by("symbol", key):
            return [position for position in found if self.symbols[position] == text] or found
        if rows := table.named(text):
            # A gene that is absent stays absent, even if its symbol is an alias of another.
            found = self.by("row", *rows)
            # CD16 means the antibody CD16_TotalSeqB, before it means CD16b's gene as well.
            return [p for p in found if spelling(antibody_target(self.symbols[p])) == key] or found
        if found := self.by("target", key):
            return found
        if self.genes.table and (gene := gene_of_protein(text)) and spelling(gene) != key:
            return self.find(gene)
        if self.genes.table and (meant := undo_date(text)):
            return [position for symbol in meant for position in self.find(symbol)]
        if rows := table.rows_with("aliases", text):
            found = self.by("row", *rows)
            return found if len(rows) == 1 or len(found) > 1 else []
        if table.named(joined := re.sub(r"(?<=[A-Za-z])[- ](?=\d)", "", text)):
            return self.find(joined)  # IL-7R
        target = antibody_target(text)
        is_antibody = target != text and re.search(r"(?i)seq|adt|\bab\b|prot|anti|\(", text)
        return self.find(target) if is_antibody else []

    def near(self, text: str) -> list[int]:
        """What `text` may have meant, the most likely first."""
        if gene := ensembl_id(text):
            return self.find(symbol_of(gene))[:MOST_SUGGESTIONS]
        table, key = table_for(self.genes), spelling(text)
        isoform = re.sub(r"(?<=\d)R[A-CO]$|[+-]$", "", antibody_target(text), flags=re.IGNORECASE)
        guesses = [*undo_date(text, serial=True), *([isoform] if isoform != text else [])]
        related = [position for guess in guesses for position in self.find(guess)]
        for row in table.named(text):
            related += self.by("date", *table.rows["former"].iat[row].upper().split())
        if real_gene(text, self.genes):  # FOXP3 is no slip for FOXP1.
            return list(dict.fromkeys(related))[:MOST_SUGGESTIONS]
        related += self.by("row", *table.rows_with("aliases", text))

        def distance(position: int) -> tuple[bool, list[bool], str]:
            symbol = spelling(self.symbols[position])
            differences = [a != b for a, b in zip_longest(symbol, key)]
            return sorted(symbol) != sorted(key), differences, symbol

        similar = set(self.by("typo", *_one_letter_off(text)))
        return list(dict.fromkeys(related + sorted(similar, key=distance)))[:MOST_SUGGESTIONS]


_finder = lru_cache(maxsize=2)(_Finder)


def _one_letter_off(name: str) -> set[str]:
    """A name, and that name less each letter in turn. Names a typing slip apart share one."""
    key = spelling(name).replace("-", "")[:LETTERS_COMPARED]
    return {key} | {key[:k] + key[k + 1 :] for k in range(len(key)) if len(key) > 3}


def find_member(entry: str, members: Sequence[str], genes: Genes) -> str:
    """The one of `members` that goes by this name, symbol, id or alias.

    A panel's own symbols come before the reference's other names: exports show TBCE for the
    file's TBCE.1, even if the file has a TBCE as well.
    """
    if entry in members:
        return entry
    columns = genes.names.get_indexer(list(members))
    found = [
        name
        for name, column in zip(members, columns, strict=True)
        if spelling(name if column < 0 else genes.symbols[column]) == spelling(entry)
    ]
    if len(found) != 1:
        match = match_genes([entry], genes)
        meant = (*match.genes, *match.ambiguous.get(entry, ()))
        found = [name for name in members if name in meant] or found
    if not found:
        raise PanelsmithError(f"'{entry}' is not in the panel. Name one of the panel's genes.")
    if len(found) > 1:
        raise PanelsmithError(f"'{entry}' could be any of {name_some(found)}. Name one of them.")
    return found[0]
