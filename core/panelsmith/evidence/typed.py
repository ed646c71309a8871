"""Weigh a q-table that was typed or uploaded, with no reference."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.qtable import QTable
from panelsmith.evidence.settings import USUAL_SPREAD, TypedRow, TypedTable
from panelsmith.evidence.verdict import between
from panelsmith.evidence.weigh import CERTAINTY_NOTE, soften
from panelsmith.evidence.weighing import Weighing
from panelsmith.options import check_share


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


def weigh_table(
    typed: TypedTable, *, spread: float = USUAL_SPREAD, prior: float | None = None
) -> Weighing:
    """The verdict on a typed table. Each q may be off by `spread`, unless its row has its own."""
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
    notes = []
    if certain := [row.gene for row in rows if {row.q_a, row.q_b} & {0, 1}]:
        notes.append(f"{CERTAINTY_NOTE}: {name_some(certain)}.")
    if partial := [row.gene for row in typed.rows if None in (row.q_a, row.q_b, row.detected)]:
        notes.append(f"Not counted, for lack of a q or an outcome: {name_some(partial)}.")
    return Weighing(table, between(table, 1.0), None, prior, tuple(notes))


def as_typed(table: QTable) -> TypedTable:
    """An estimated table as one to edit freely."""
    outcomes = [None if np.isnan(seen) else bool(seen) for seen in table.detected]
    columns = zip(table.genes, table.q[0].tolist(), table.q[1].tolist(), outcomes, strict=True)
    return TypedTable(tuple(TypedRow(*row) for row in columns), table.a, table.b)


def with_names(typed: TypedTable) -> TypedTable:
    """With a name for each row that lacks one."""
    taken = {row.gene for row in typed.rows}
    free = (name for n in range(1, 2 * len(typed.rows) + 1) if (name := f"Gene {n}") not in taken)
    rows = tuple(row if row.gene else replace(row, gene=next(free)) for row in typed.rows)
    return replace(typed, rows=rows)
