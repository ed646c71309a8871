"""The same cell under other q-tables, and under two simpler rules."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.decision import NEITHER, UNDECIDED, Weighing
from panelsmith.evidence.inspection import Inspection
from panelsmith.evidence.qtable import QTable
from panelsmith.evidence.subject import LARGEST_LOGIT
from panelsmith.parameters import public
from panelsmith.reference.labels import read_labels
from panelsmith.reference.measurement import Measurement

MOST_GROUPS, CELLS_PER_GROUP = 12, 5
SHOULD_LACK = 0.1


@dataclass(frozen=True, eq=False)
class Alternatives:
    """Named q-tables for one cell. `notes` name the groups that gave none."""

    tables: dict[str, QTable]
    weighing: Weighing
    notes: tuple[str, ...]

    def totals(self) -> pd.DataFrame:
        """Each table's sum, and its call between the two candidates."""
        sums = [table.log_lr for table in self.tables.values()]
        calls = [self.weighing.call_at(total) for total in sums]
        return pd.DataFrame({"table": list(self.tables), "log_lr": sums, "call": calls})

    def side_by_side(self) -> pd.DataFrame:
        """One row a gene, with both q-values and the contribution under each table."""
        columns: dict[str, object] = {"gene": list(self.weighing.table.genes)}
        for name, table in self.tables.items():
            columns |= {f"{name}: q A": table.q[0], f"{name}: q B": table.q[1]}
            columns |= {f"{name}: adds": table.contributions}
        return pd.DataFrame(columns)


@public()
def alternative_tables(
    weighing: Weighing, *, efficiency: float = 0.5, group_column: str | None = None
) -> Alternatives:
    """Estimated, edited, without depth, at lower detection, and from each donor or condition.

    Parameters
    ----------
    weighing
        An inspected cell, or the result of `weigh_table`.
    efficiency
        The share of molecules seen in the table at lower detection.
    group_column
        A column of donors or conditions, each of which gets a table.
    """
    tables = {"As typed": weighing.table}
    notes: list[str] = []
    if isinstance(weighing, Inspection):
        tables = {"Estimated": weighing.estimated}
        subject, pair = weighing.subject, weighing.pair
        if weighing.is_edited:
            tables["Edited"] = weighing.table
        if (subject.sizes[pair] != 1).any():
            q = subject.detections.q(subject.others)[pair]
            tables["Ignoring depth"] = replace(weighing.estimated, q=q)
        if subject.reference_q is not None:
            tables["The reference's q"] = replace(weighing.estimated, q=subject.reference_q[pair])
    tables[f"Detection at {efficiency:.0%}"] = lower_detection(weighing.table, efficiency)
    if isinstance(weighing, Inspection) and group_column is not None:
        by_group, notes = _by_group(weighing, group_column)
        tables |= by_group
    return Alternatives(tables, weighing, tuple(notes))


def lower_detection(table: QTable, efficiency: float) -> QTable:
    """The table of an assay that sees only this share of the molecules, for Poisson counts."""
    if not 0 < efficiency <= 1:
        raise PanelsmithError(f"efficiency must be above 0 and at most 1; got {efficiency:g}.")
    assay = Measurement(efficiency)
    return replace(table, q=assay.detection(assay.mean(assay.mean_for(table.q))))


def _by_group(inspection: Inspection, column: str) -> tuple[dict[str, QTable], list[str]]:
    """The estimated table, moved by how far each group's cells differ from all of them."""
    subject, pair, estimated = inspection.subject, inspection.pair, inspection.estimated
    cells, tables = subject.detections, dict[str, QTable]()
    groups = read_labels(cells.source.obs.iloc[cells.rows], column)
    pooled, thin, beyond = logit(cells.q(subject.others)[pair]), [], 0
    for code, name in enumerate(groups.categories):
        members = (groups.codes == code) & subject.others
        if np.bincount(cells.codes, members, cells.types)[pair].min() < CELLS_PER_GROUP:
            thin.append(name)
        elif len(tables) == MOST_GROUPS:
            beyond += 1
        else:
            moved = logit(estimated.q) + logit(cells.q(members)[pair]) - pooled
            q = expit(moved.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
            tables[f"{column} {name}"] = replace(estimated, q=q)
    notes = []
    if thin:
        notes.append(f"No table, with under {CELLS_PER_GROUP} cells of a type: {name_some(thin)}.")
    if beyond:
        notes.append(f"{beyond:,} more groups are not shown.")
    return tables, notes


@public()
def simpler_rules(weighing: Weighing) -> pd.DataFrame:
    """The verdicts of counting positive markers and of the hard veto, beside the weighed one.

    Parameters
    ----------
    weighing
        An inspected cell, or the result of `weigh_table`.
    """
    table = weighing.table
    seen, genes = table.detected == 1, np.array(table.genes, dtype=object)
    markers = table.counted & table.marks & (table.q > table.q[::-1])  # Of A, and of B.
    counts = (markers & seen).sum(axis=1)
    by_count = UNDECIDED if counts[0] == counts[1] else table.names[int(counts[1] > counts[0])]
    tallies = [f"{counts[k]} of {markers[k].sum()} for {table.names[k]}" for k in (0, 1)]

    rejects = markers[::-1] & seen & (table.q <= SHOULD_LACK)
    vetoes = {name: name_some(genes[rejects[k]], 3) for k, name in enumerate(table.names)}
    left = [name for name, veto in vetoes.items() if not veto]
    by_veto = left[0] if len(left) == 1 else UNDECIDED if left else NEITHER
    rejected = [f"{name} is rejected by {veto}" for name, veto in vetoes.items() if veto]
    rows = [
        ("Weighed evidence", weighing.verdict.short, "Detected and undetected genes both count."),
        ("Positive markers only", by_count, f"Markers detected: {', '.join(tallies)}."),
        ("Hard veto", by_veto, f"{'; '.join(rejected) or 'Neither type is rejected'}."),
    ]
    return pd.DataFrame(rows, columns=["rule", "verdict", "why"])
