"""Read back the decisions and comments that people wrote into a panel's workbook."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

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


@dataclass
class _Wishes:
    """For each gene, the decisions and comments of its rows that differ from those exported."""

    decisions: dict[str, set[str]] = field(default_factory=dict)
    comments: dict[str, list[str]] = field(default_factory=dict)
    swaps: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)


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
    before = {key: row for row in baseline if (key := _key(reference, panel, row, []))}
    wishes = _wishes(reference, panel, rows, before)
    changes = _settle_decisions(reference, panel, wishes, before)
    merged = _settle_comments(dict(comments or {}), wishes, before)
    keep, veto, release = ([g for g in changes if changes[g] == d] for d in (KEEP, VETO, ""))
    if changes:
        panel = edit_panel(reference, panel, keep=keep, veto=veto, release=release)
    commented = [gene for gene in wishes.comments if merged.get(gene) != (comments or {}).get(gene)]
    return Review(panel, merged, changes, commented, wishes.conflicts)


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
                gene, blank = "".join(texts["gene"][:1]), "" if places["decision"] else None
                comment = " | ".join(texts["comment"]) if places["comment"] else None
                for decision in (texts["decision"] or [blank]) if gene else []:
                    yield _Row(gene, decision, comment, "".join(texts["id"][:1]))
            return


def _key(reference: Reference, panel: Panel, row: _Row, faults: list[str]) -> str:
    """By its symbol, or by its id where the symbol is shared or Excel has spoilt it."""
    errors = []
    for entry in filter(None, (row.gene, row.id)):
        try:
            return gene_key(reference, panel, entry)
        except PanelsmithError as error:
            errors.append(str(error))
    faults.append(f"{errors[0]} Its row was passed over.")
    return ""


def _wishes(
    reference: Reference, panel: Panel, rows: list[_Row], before: dict[str, _Row]
) -> _Wishes:
    wishes, listed = _Wishes(), set()
    for row in rows:
        has_content = bool(row.decision or row.comment)
        if not (gene := _key(reference, panel, row, wishes.conflicts if has_content else [])):
            continue
        listed.add(gene)
        old = before.get(gene, _Row(gene))
        if row.comment is not None and row.comment != old.comment:
            wishes.comments.setdefault(gene, []).append(row.comment)
        decision = _decision(reference, panel, gene, row, wishes)
        if decision is not None and decision != old.decision:
            wishes.decisions.setdefault(gene, set()).add(decision)
        if before and gene not in before and not has_content:
            wishes.conflicts.append(f"{row.gene} has a new row. Write 'keep' there to add it.")
    if deleted := [before[gene].gene for gene in panel.genes if gene in before.keys() - listed]:
        wishes.conflicts.append(
            f"Still in the panel, although their rows are gone: {name_all(deleted)}. Write 'veto' "
            "beside a gene to take it out."
        )
    return wishes


def _decision(
    reference: Reference, panel: Panel, gene: str, row: _Row, wishes: _Wishes
) -> str | None:
    """What a row decides, or None if that is unclear. A swap also asks to keep the new gene."""
    if row.decision is None:
        return None
    text = row.decision.rstrip(".!")
    for decision, words in DECISIONS.items():
        if re.fullmatch(words, text, re.IGNORECASE):
            return decision
    if not (swap := SWAP.fullmatch(text)):
        wishes.conflicts.append(
            f"{row.gene}: '{row.decision}' is no decision. Write 'keep', 'veto' or 'swap for GENE'."
        )
    elif new := _key(reference, panel, _Row(swap[1]), wishes.conflicts):
        wishes.swaps[gene] = new
        wishes.decisions.setdefault(new, set()).add(KEEP)
        return VETO
    return None


def _settle_decisions(
    reference: Reference, panel: Panel, wishes: _Wishes, before: dict[str, _Row]
) -> dict[str, str]:
    design, changes, refused = panel.design, {}, set()
    now = dict.fromkeys(listed_genes(reference, design.require).values(), KEEP)
    now |= dict.fromkeys(listed_genes(reference, design.exclude).values(), VETO)
    for gene, asked in wishes.decisions.items():
        decision, current = max(asked), now.get(gene, "")
        old, symbol = before.get(gene, _Row(gene)), panel.table["symbol"].get(gene, gene)
        if {KEEP, VETO} <= asked:
            fault = "is both kept and vetoed in the workbook"
        elif decision == current:
            continue
        elif current and current != old.decision:
            state = "kept" if current == KEEP else "vetoed"
            fault = f"is marked '{decision}' in the workbook, but was {state} in the project"
        elif decision and gene in panel.base:
            fault = "is in the base panel, which is measured anyway"
        else:
            changes[gene] = decision
            continue
        refused.add(gene)
        wishes.conflicts.append(f"{symbol} {fault}. It stays as it was.")
    for old_gene, new_gene in wishes.swaps.items():
        if refused & {old_gene, new_gene}:
            changes = {gene: d for gene, d in changes.items() if gene not in (old_gene, new_gene)}
            wishes.conflicts.append(f"So {old_gene} was not swapped for {new_gene}.")
    return changes


def _settle_comments(
    comments: dict[str, str], wishes: _Wishes, before: dict[str, _Row]
) -> dict[str, str]:
    """Where a comment changed on both sides, both are kept."""
    for gene, texts in wishes.comments.items():
        new, current = " | ".join(filter(None, dict.fromkeys(texts))), comments.get(gene, "")
        is_untouched = tidy(current).strip() == before.get(gene, _Row(gene)).comment
        if is_untouched or current in new:
            comments[gene] = new
        elif new not in current:
            comments[gene] = f"{current} | {new}"
            wishes.conflicts.append(f"{gene} has another comment in the project. Both are kept.")
    return {gene: text for gene, text in comments.items() if text}
