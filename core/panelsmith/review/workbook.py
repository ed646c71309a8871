"""Read back the decisions and comments that people wrote into a panel's workbook."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from panelsmith.errors import PanelsmithError, counted, name_all
from panelsmith.files.tables import Rows, is_workbook, read_content, read_rows, read_sheets, tidy
from panelsmith.options import existing_file
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.review.edits import edit_panel, gene_key, listed_genes
from panelsmith.review.rows import KEEP, VETO
from panelsmith.selection.panel import Panel

BASELINE = "As exported"
"""A hidden sheet with the decisions and comments as they were, so that only changes count."""
HEADINGS = {
    "gene": r"gene( ?(symbol|name))?|symbol",
    "decision": r".*\bdecisions?\b.*",
    "comment": r".*\b(comment|note)s?\b.*",
    "id": r"ensembl[ _]?id",
}
DECISIONS = {
    KEEP: r"keep|kept|add|require[d]?|include|yes",
    VETO: r"veto(ed)?|drop|remove|exclude|no|swap|replace",
    "": r"-?|undecided",
}
SWAP = re.compile(r"(?:(?:swap|replace)(?: (?:for|with|by|to))?[ :]|-?>|→) *(\S+)", re.IGNORECASE)


@dataclass(frozen=True)
class Review:
    """What a workbook asks for. `panel` and `comments` have all that could be applied.

    `changes` lead from a gene to "keep", "veto" or "" for no decision. `commented` are the genes
    whose comment changed, and each of `conflicts` names something that was not applied as written.
    """

    panel: Panel
    comments: dict[str, str]
    changes: dict[str, str]
    commented: list[str]
    conflicts: list[str]

    @property
    def sentence(self) -> str:
        decided = list(self.changes.values())
        counts = {"kept": KEEP, "vetoed": VETO, "released": ""}
        parts = [f"{decided.count(d):,} {word}" for word, d in counts.items() if d in decided]
        if self.commented:
            parts.append(counted(len(self.commented), "comment"))
        return f"From the workbook: {name_all(parts) or 'nothing new'}."


@dataclass(frozen=True)
class _Row:
    """A column that the table lacks is None, and changes nothing."""

    gene: str
    decision: str | None = ""
    comment: str | None = ""
    id: str = ""


@public()
def read_review(
    reference: Reference,
    panel: Panel,
    file: bytes | str | os.PathLike[str],
    comments: Mapping[str, str] | None = None,
    name: str = "The workbook",
) -> Review:
    """Apply an edited workbook's decisions to a panel, and merge its comments.

    Only cells that were changed count, so several people's copies can be read one after another.
    A decision that contradicts one made since the export is named, and not applied.

    Parameters
    ----------
    file
        A path or bytes: the workbook, or any table with the columns gene, and decision or comment.
        A decision is "keep", "veto" or "swap for GENE".
    comments
        The comments so far, by gene.
    name
        What to call the file in messages, if it is given as bytes.
    """
    if not isinstance(file, bytes):
        file = existing_file("workbook", file)
        name = file.name
    content = read_content(file, name)
    sheets = read_sheets(content, name) if is_workbook(content) else {"": read_rows(content, name)}
    baseline = list(_rows(sheets.pop(BASELINE, [])))
    if not (rows := [row for sheet in sheets.values() for row in _rows(sheet)]):
        raise PanelsmithError(
            f"{name} has no table with a column 'gene' and a column 'decision' or 'comment'. "
            "Download the workbook again, and leave its headings as they are."
        )
    edits, comments = _Edits(reference, panel, baseline, rows), dict(comments or {})
    changes, merged = edits.decisions_to_apply(), edits.merge_comments(comments)
    keep, veto, release = ([g for g in changes if changes[g] == d] for d in (KEEP, VETO, ""))
    if changes:
        panel = edit_panel(reference, panel, keep=keep, veto=veto, release=release)
    commented = [gene for gene in edits.comments if merged.get(gene) != comments.get(gene)]
    return Review(panel, merged, changes, commented, edits.conflicts)


def _rows(sheet: Rows) -> Iterator[_Row]:
    """The rows under the first line of headings. Comments from several columns are joined."""
    for number, cells in enumerate(sheet):
        places = {
            part: [k for k, cell in enumerate(cells) if re.fullmatch(rule, cell, re.IGNORECASE)]
            for part, rule in HEADINGS.items()
        }
        if places["gene"] and (places["decision"] or places["comment"]):
            for row in sheet[number + 1 :]:
                texts = {p: [row[k] for k in places[p] if k < len(row) and row[k]] for p in places}
                gene = "".join(texts["gene"][:1])
                decisions = (texts["decision"] or [""]) if places["decision"] else [None]
                comment = " | ".join(texts["comment"]) if places["comment"] else None
                for decision in decisions if gene else []:
                    yield _Row(gene, decision, comment, "".join(texts["id"][:1]))
            return


class _Edits:
    """For each gene, the decisions and comments in `rows` that differ from the exported ones."""

    def __init__(
        self, reference: Reference, panel: Panel, baseline: list[_Row], rows: list[_Row]
    ) -> None:
        self.reference, self.panel = reference, panel
        self.decisions: dict[str, set[str]] = {}
        self.comments: dict[str, list[str]] = {}
        self.swaps: dict[str, str] = {}
        self.conflicts: list[str] = []
        self.exported = {gene: row for row in baseline if (gene := self._gene(row, report=False))}
        gone = self.exported.keys() - {self._read(row) for row in rows}
        if deleted := [self.exported[gene].gene for gene in panel.genes if gene in gone]:
            self.conflicts.append(
                f"Still in the panel, although their rows are gone: {name_all(deleted)}. Write "
                "'veto' beside a gene to take it out."
            )

    def _gene(self, row: _Row, report: bool = True) -> str:
        """By its symbol, or by its id where the symbol is shared or Excel has made it a date."""
        errors = []
        for entry in filter(None, (row.gene, row.id)):
            try:
                return gene_key(self.reference, self.panel, entry)
            except PanelsmithError as error:
                errors.append(error)
        if report:
            self.conflicts.append(f"{errors[0]} Its row was skipped.")
        return ""

    def _read(self, row: _Row) -> str:
        """Note what a row changes, and return its gene."""
        has_content = bool(row.decision or row.comment)
        if gene := self._gene(row, report=has_content):
            old = self.exported.get(gene, _Row(gene))
            if row.comment is not None and row.comment != old.comment:
                self.comments.setdefault(gene, []).append(row.comment)
            decision = self._decision(gene, row)
            # A CSV has no baseline to show whether an empty cell was emptied on purpose.
            if decision is not None and (decision != old.decision or not self.exported):
                self.decisions.setdefault(gene, set()).add(decision)
            if self.exported and gene not in self.exported and not has_content:
                self.conflicts.append(f"{row.gene} has a new row. Write 'keep' there to add it.")
        return gene

    def _decision(self, gene: str, row: _Row) -> str | None:
        """What a row decides, or None if that is unclear. A swap also keeps the new gene."""
        if row.decision is None:
            return None
        text = row.decision.rstrip(".!")
        for decision, words in DECISIONS.items():
            if re.fullmatch(words, text, re.IGNORECASE):
                return decision
        if not (swap := SWAP.fullmatch(text)):
            advice = "Write 'keep', 'veto' or 'swap for GENE'."
            self.conflicts.append(f"{row.gene}: '{row.decision}' is no decision. {advice}")
        elif new := self._gene(_Row(swap[1])):
            self.swaps[gene] = new
            self.decisions.setdefault(new, set()).add(KEEP)
            return VETO
        return None

    def decisions_to_apply(self) -> dict[str, str]:
        """Those that contradict neither each other nor a decision made since the export."""
        panel, changes, refused = self.panel, {}, set()
        now = dict.fromkeys(listed_genes(self.reference, panel.design.require).values(), KEEP)
        now |= dict.fromkeys(listed_genes(self.reference, panel.design.exclude).values(), VETO)
        for gene, asked in self.decisions.items():
            decision, current = max(asked), now.get(gene, "")
            if {KEEP, VETO} <= asked:
                fault = "is both kept and vetoed in the workbook"
            elif decision == current:
                continue
            elif current and current != self.exported.get(gene, _Row(gene)).decision:
                fault = (
                    f"is '{decision or 'undecided'}' in the file, but '{current}' in the project"
                )
            elif decision and gene in panel.base:
                fault = "is in the base panel, which is measured anyway"
            else:
                changes[gene] = decision
                continue
            refused.add(gene)
            symbol = panel.table["symbol"].get(gene, gene)
            self.conflicts.append(f"{symbol} {fault}. It stays as it was.")
        for old, new in self.swaps.items():
            if refused & {old, new}:
                changes = {gene: d for gene, d in changes.items() if gene not in (old, new)}
                self.conflicts.append(f"So {old} was not swapped for {new}.")
        return changes

    def merge_comments(self, comments: Mapping[str, str]) -> dict[str, str]:
        """Where a comment changed both in the workbook and in the project, both are kept."""
        merged = dict(comments)
        for gene, texts in self.comments.items():
            new, current = " | ".join(filter(None, dict.fromkeys(texts))), merged.get(gene, "")
            exported = self.exported.get(gene, _Row(gene)).comment
            if tidy(current).strip() == exported or current in new:
                merged[gene] = new
            elif new not in current:
                merged[gene] = f"{current} | {new}"
                self.conflicts.append(f"{gene} has another comment in the project. Both are kept.")
        return {gene: text for gene, text in merged.items() if text}
