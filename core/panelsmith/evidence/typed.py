"""A q-table that was typed or uploaded: read it as people save it, weigh it, write it back."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.decision import Weighing, between
from panelsmith.evidence.qtable import CERTAINTY_NOTE, QTable, contributions, soften
from panelsmith.evidence.settings import MOST_MARKERS, USUAL_SPREAD, TypedRow, TypedTable
from panelsmith.files.tables import NUMBER, TOTAL, parse_number, read_table
from panelsmith.options import check_share, existing_file
from panelsmith.parameters import public

LAYOUT = "Give it the columns gene, q_a, q_b and detected."
HEADINGS = {
    "gene": r"(gene|marker|feature|protein|target)s?( ?(name|symbol|id))?|symbol|name",
    "q_a": r"q ?(for |under )?a( ?[:(].*)?",
    "q_b": r"q ?(for |under )?b( ?[:(].*)?",
    "detected": r"(is |was )?(detected|detection|observed|outcome|seen|present|result)\b.*",
    "spread": r"(range|spread|±|\+/-)( ?[(±%].*)?",
}
PERCENT = re.compile(r"^%|\s*(?:in |[(\[]|(?<!\d))%[)\]]?$")
YES = {"1", "yes", "y", "true", "t", "+", "x", "✓", "detected", "positive", "pos", "present"}
NO = {"0", "no", "n", "false", "f", "-", "−", "undetected", "not detected", "negative", "neg"}
YES |= {"wahr", "vrai", "verdadero", "ja", "oui", "sí"}  # As Excel writes TRUE elsewhere.
NO |= {"absent", "falsch", "faux", "falso", "nein", "non"}
EMPTY = {"", "na", "n/a", "#n/a", "nan", "none", "null", "?", "not measured"}


def _example(*rows: tuple[float, float, bool]) -> TypedTable:
    return TypedTable(tuple(TypedRow(f"Gene {n}", *row) for n, row in enumerate(rows, start=1)))


EXAMPLES = {
    "A contradiction that cancels the rest": _example(
        (0.8, 0.2, True), (0.6, 0.3, True), (0.05, 0.7, True), (0.1, 0.5, False)
    ),
    "A contradiction that is outweighed": _example(
        (0.9, 0.2, True), (0.8, 0.3, True), (0.05, 0.6, False), (0.1, 0.5, True)
    ),
}


@public()
def weigh_table(
    typed: TypedTable, *, spread: float = USUAL_SPREAD, prior: float | None = None
) -> Weighing:
    """The verdict on a typed table, by the textbook sum.

    Parameters
    ----------
    typed
        From `read_q_table`.
    spread
        How far each q may be off, unless its row has a range of its own.
    prior
        The chance of A beforehand. It turns the ratio into a probability.
    """
    check_share("The range", spread)
    rows = [row for row in typed.rows if row.q_a is not None and row.q_b is not None]
    if not any(row.detected is not None for row in rows):
        raise PanelsmithError(
            "No gene has both of its q-values and an outcome yet. Fill in a whole row: q for A, "
            "q for B, and whether the gene was detected."
        )
    given = np.array([[row.q_a for row in rows], [row.q_b for row in rows]], dtype=float)
    q, everywhere = soften(given), np.ones(given.shape, dtype=bool)
    detected = np.array([row.detected for row in rows], dtype=float)
    genes = tuple(row.gene for row in rows)
    table = QTable(typed.a, typed.b, genes, q, q, q, everywhere, detected).with_ranges(
        everywhere, np.array([spread if row.spread is None else row.spread for row in rows])
    )
    for gene, row in enumerate(rows):
        if row.intervals and row.spread is None:
            table.low[:, gene], table.high[:, gene] = np.transpose(row.intervals)
            table.ranged[:, gene] = False
    notes = []
    if certain := [row.gene for row in rows if {row.q_a, row.q_b} & {0, 1}]:
        notes.append(f"{CERTAINTY_NOTE}: {name_some(certain)}.")
    if partial := [row.gene for row in typed.rows if None in (row.q_a, row.q_b, row.detected)]:
        notes.append(f"Not counted, for lack of a q or an outcome: {name_some(partial)}.")
    verdict = between(table, typed.factor or 1, typed.doubts)
    return Weighing(table, verdict, typed.factor, prior, tuple(notes))


def as_typed(weighing: Weighing) -> TypedTable:
    """A cell's table as one to edit freely. Its verdict is no surer than the cell's."""
    table, verdict, rows = weighing.table, weighing.verdict, []
    for k, gene in enumerate(table.genes):
        seen = bool(table.detected[k]) if table.counted[k] else None
        ends = np.c_[table.low[:, k], table.high[:, k]]
        rows.append(TypedRow(gene, table.q[0, k], table.q[1, k], seen, None, ends.tolist()))
    textbook = contributions(table.q[0], table.q[1], table.detected).sum()
    doubts = verdict.doubts
    if verdict.call != table.names[int(textbook < 0)]:
        doubts = (f"The cell's own verdict was: {verdict.sentence}",)
    factor = np.clip(abs(weighing.calibrated_log_lr) / (abs(textbook) + 1e-9), 0.001, 1)
    return TypedTable(tuple(rows), table.a, table.b, float(factor), doubts)


def with_names(typed: TypedTable) -> TypedTable:
    """With a name for each row that lacks one."""
    taken = {row.gene for row in typed.rows}
    free = (name for n in range(1, 2 * len(typed.rows) + 1) if (name := f"Gene {n}") not in taken)
    rows = tuple(row if row.gene else replace(row, gene=next(free)) for row in typed.rows)
    return replace(typed, rows=rows)


@public()
def read_q_table(path: str | os.PathLike[str]) -> TypedTable:
    """A q-table from a file.

    Parameters
    ----------
    path
        CSV or Excel, with the columns gene, q_a, q_b and detected.
    """
    file = existing_file("q-table", path)
    return parse_q_table(file, file.name)


def parse_q_table(content: bytes | Path, name: str) -> TypedTable:
    """Columns are found by heading, or else by order. Headings of the q columns name the types."""
    rows = read_table(content, name).to_numpy().tolist()
    has_header = not _is_data(rows[0])
    headings = rows[0] if has_header else [""] * len(rows[0])
    body = [row for row in rows[has_header:] if row != headings and not _is_aside(row)]
    if not 1 <= len(body) <= MOST_MARKERS:
        raise PanelsmithError(
            f"{name} has {len(body):,} rows of genes, and a q-table takes 1 to {MOST_MARKERS:,}."
        )
    places = _find_columns(headings, body, name)
    percent = [column for column, place in places.items() if PERCENT.search(headings[place])]
    _check_percentages([row[places[column]] for column in percent for row in body], name)
    parsed = []
    for number, row in enumerate(body, start=1):
        cells = {column: row[place] for column, place in places.items()}
        gene = re.sub(r"^'(?=[=+\-@])", "", cells.get("gene", ""))
        where = f"{name}, {gene or f'row {number}'}"
        q_a, q_b, spread = (
            parse_share(cells[column], f"{where}, {column}", column in percent)
            if column in places
            else None
            for column in ("q_a", "q_b", "spread")
        )
        parsed.append(TypedRow(gene, q_a, q_b, parse_outcome(cells["detected"], where), spread))
    a, b = _type_name(headings[places["q_a"]]) or "A", _type_name(headings[places["q_b"]]) or "B"
    return with_names(TypedTable(tuple(parsed), *((a, b) if a != b else ("A", "B"))))


def parse_share(text: str, where: str, in_percent: bool = False) -> float | None:
    """A probability such as 0.8, 0,8 or 80%; None for an empty cell."""
    if text.strip().casefold() in EMPTY:
        return None
    try:
        value = parse_number(text) / (100 if in_percent and "%" not in text else 1)
    except PanelsmithError as error:
        raise PanelsmithError(f"{where}: {error}") from None
    if not 0 <= value <= 1:
        raise PanelsmithError(
            f"{where}: {text} is not a probability from 0 to 1. Write a percentage with its sign, "
            "as in 80%."
        )
    return value


def parse_outcome(text: str, where: str) -> bool | None:
    """Whether a gene was detected; None if it was not measured."""
    word = re.sub(r"(?<=^[01])[.,]0*$", "", text.strip().lstrip("'").casefold())
    if word not in YES | NO | EMPTY:
        raise PanelsmithError(
            f"{where}: '{text}' does not say whether the gene was detected. Write yes or no, or "
            "leave it empty if the gene was not measured."
        )
    return None if word in EMPTY else word in YES


def typed_frame(typed: TypedTable) -> pd.DataFrame:
    """The table to download."""
    a = "q_a" if typed.a == "A" else f"q_a: {typed.a}"
    b = "q_b" if typed.b == "B" else f"q_b: {typed.b}"
    words = {True: "yes", False: "no", None: ""}
    rows = [(row.gene, row.q_a, row.q_b, words[row.detected], row.spread) for row in typed.rows]
    frame = pd.DataFrame(rows, columns=["gene", a, b, "detected", "range"])
    return frame.astype({a: float, b: float, "range": float})


def _check_percentages(cells: list[str], name: str) -> None:
    """Excel stores 80% as 0.8, so small numbers under a heading with % could be either."""
    bare = [parse_number(cell) for cell in cells if _is_number(cell) and "%" not in cell]
    if bare and 0 < max(bare) <= 1:
        raise PanelsmithError(
            f"A heading of {name} says %, but no value under it is above 1, so {max(bare):g} could "
            f"mean {max(bare):g}% or {max(bare):.0%}. Remove % from the heading, or add it to the "
            "values."
        )


def _is_aside(row: list[str]) -> bool:
    """A comment, a row of totals, or one of units under the header."""
    is_units = not any(map(_is_number, row)) and row[0] in ("", "-") and "-" in row[1:]
    return row[0].startswith("#") or any(map(TOTAL.fullmatch, row)) or is_units


def _is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch("".join(text.split())))


def _is_data(row: list[str]) -> bool:
    """Types may be numbered, so a row of numbers is still a header if it has a known heading."""
    named = any(_is_heading(cell, column) for cell in row for column in ("gene", "q_a", "q_b"))
    return sum(map(_is_number, row)) >= 2 and not named


def _is_heading(cell: str, column: str) -> bool:
    words = re.sub(r"[\s_.]+", " ", cell.casefold()).strip()
    return bool(re.fullmatch(rf"(?:{HEADINGS[column]})(?: ?%| ?\[%\])?", words))


def _find_columns(headings: list[str], body: list[list[str]], name: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for column in HEADINGS:
        found = [place for place, cell in enumerate(headings) if _is_heading(cell, column)]
        if len(found) > 1 and column in ("q_a", "q_b", "detected"):
            twice = name_some(headings[place] for place in found)
            raise PanelsmithError(f"{name} has more than one {column} column: {twice}. Keep one.")
        places |= {column: found[0]} if found else {}
    if ("q_a" in places) != ("q_b" in places):  # 'q B' beside 'q T' names a type, not a side.
        places = {column: place for column, place in places.items() if column[:2] != "q_"}
    columns = [[cell for cell in cells if cell] for cells in zip(*body, strict=True)]
    free = [place for place, cells in enumerate(columns) if cells and place not in places.values()]
    numeric = [k for k in free if 2 * sum(map(_is_number, columns[k])) >= len(columns[k])]
    if "detected" not in places:
        outcomes = [k for k in free if {cell.casefold() for cell in columns[k]} <= YES | NO | EMPTY]
        if not outcomes:
            raise PanelsmithError(f"{name} does not say which genes were detected. {LAYOUT}")
        places["detected"] = outcomes[-1]
    if "q_a" not in places:
        row_numbers = [str(n) for n in range(len(body) + 1)]
        counters = (row_numbers[:-1], row_numbers[1:]) if len(numeric) > 2 else ()
        numeric = [k for k in numeric if k != places["detected"] and columns[k] not in counters]
        if len(numeric) != 2:
            raise PanelsmithError(
                f"{name} needs one column of probabilities for each of two types, and seems to "
                f"have {len(numeric)}. {LAYOUT}"
            )
        places["q_a"], places["q_b"] = numeric
    if "gene" not in places and (texts := [k for k in free if k not in places.values()]):
        places["gene"] = next((k for k in texts if not _is_number(columns[k][0])), texts[0])
    return places


def _type_name(heading: str) -> str:
    """'NK' from 'q_a: NK', 'q (NK)', 'q_NK' or 'NK (%)'; nothing from 'q_a'."""
    text = heading = PERCENT.sub("", heading.removeprefix("'")).strip()
    text = re.sub(r"(?i)^q[\s_.]?(for |under )?[ab](\s*:\s*|\s*(?=\()|$)", "", text, count=1)
    text = re.sub(r"^[qQ]([\s_.:]+(for |under )?|(?=\())", "", text) if text == heading else text
    return text[1:-1] if re.fullmatch(r"\([^()]*\)", text) else text
