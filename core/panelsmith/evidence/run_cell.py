"""A cell of a run in the inspector: its call from the counts, and its neighbours."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.errors import name_some
from panelsmith.evidence.caller import Caller
from panelsmith.evidence.calls import DOUBLET, NO_COUNTS, NO_FIT, NO_TYPE, calibrated
from panelsmith.evidence.decision import Decision
from panelsmith.evidence.inspection import Inspection, Subject
from panelsmith.evidence.qtable import CONTRADICTION, QTable

NEIGHBOURS, REACH, SOURCE_RATIO = 8, 3.0, 2.0
REST = "size and type shares"


@dataclass(frozen=True, eq=False, kw_only=True)
class RunCell(Subject):
    """`call` is the cell's row of the run's table, and `counts` are what that was made from.

    `neighbours` has their rows, with `x`, `y` and `distance`; `neighbour_counts` their counts.
    """

    call: pd.Series
    caller: Caller
    counts: np.ndarray
    q_from_run: bool
    xy: np.ndarray
    neighbours: pd.DataFrame
    neighbour_counts: np.ndarray

    @property
    def first_choices(self) -> tuple[str | None, ...]:
        return self.call["best_type"], self.call["doublet_with"] or self.call["runner_up"]

    @property
    def short_call(self) -> str:
        return f"{self.call['verdict']}{' (tentative)' * bool(self.call['tentative'])}"

    @property
    def told_call(self) -> str:
        """The call, or why there is none."""
        call = self.call
        if call["reason"] == DOUBLET:
            return f"like two cells in one, {call['best_type']} and {call['doublet_with']}"
        if call["reason"] == NO_TYPE:
            return "like no type of the reference"
        return self.short_call + f" ({call['reason']})" * (call["reason"] in (NO_COUNTS, NO_FIT))

    def qualified(self, verdict: Decision) -> Decision:
        """Yes or no is never surer than the counts that it was taken from."""
        if not verdict.decided or not self.call["reason"]:
            return verdict
        doubt = f"Its counts allow no firm call ({self.call['reason']})."
        return replace(verdict, doubts=(*verdict.doubts, doubt))

    def remarks(self, table: QTable) -> list[str]:
        """Whether a detected marker that contradicts may belong to a neighbour."""
        types, profiles = self.model.types, self.caller.profiles
        own = types.index(table.names[table.favoured])
        theirs = pd.Index(types).get_indexer(self.neighbours["best_type"])
        remarks = []
        for gene in np.argsort(-np.abs(table.contributions), kind="stable"):
            if not (table.contradicts[gene] and table.detected[gene] == 1 and self.counts[gene]):
                continue
            counts = self.neighbour_counts[:, gene]
            makes_it = profiles[theirs, gene] > SOURCE_RATIO * profiles[own, gene]
            if (sources := makes_it & (counts > self.counts[gene])).any():
                source = int(np.argmax(counts * sources))
                remarks.append(
                    f"{table.genes[gene]} may have spilled over: the neighbour "
                    f"{self.neighbours.index[source]} (most like {types[theirs[source]]}) has "
                    f"{counts[source]:.3g} counts of it, and this cell {self.counts[gene]:.3g}."
                )
        return remarks[:3]


def nearest_cells(xy: np.ndarray, among: np.ndarray, row: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, ascending, and distances of a cell's neighbours. A gap in the tissue ends them."""
    distances = np.hypot(*(xy[among] - xy[row]).T)
    near = np.argsort(distances, kind="stable")[:NEIGHBOURS]
    if len(near):
        near = np.sort(near[distances[near] <= REACH * np.median(distances[near[:3]])])
    return among[near], distances[near]


def counts_against_detection(inspection: Inspection) -> pd.DataFrame:
    """What each gene adds to the log odds of A: from its count, and as detected or not.

    The genes on which the two differ most come first.
    """
    cell, table = inspection.subject, inspection.table
    assert isinstance(cell, RunCell)
    a, b = (cell.model.types.index(name) for name in table.names)
    terms, scores = cell.caller.terms(cell.counts, a, b), cell.caller.scores(cell.counts[None])[0]
    lead = scores[a] - scores[b]
    trust = calibrated(abs(lead) + 1e-9) / (abs(lead) + 1e-9)
    frame = pd.DataFrame(
        {
            "gene": [*table.genes, REST],
            "count": [*cell.counts, np.nan],
            "from_counts": trust * np.append(terms, lead - terms.sum()),
            "from_detection": (inspection.factor or 1) * np.append(table.contributions, 0),
        }
    )
    gaps = (frame["from_counts"] - frame["from_detection"]).abs().to_numpy()
    return frame.iloc[np.argsort(-gaps, kind="stable")].reset_index(drop=True)


def why_different(inspection: Inspection) -> str:
    """Why the inspector's verdict is not the cell's call; empty if they agree."""
    cell, verdict = inspection.subject, inspection.verdict
    if not isinstance(cell, RunCell) or verdict.short == cell.short_call:
        return ""
    start = f"By its counts this cell is {cell.told_call}; this table says {verdict.short}."
    if len(inspection.edits) or not inspection.table.counted.all():
        return f"{start} Your edits count only here."
    if cell.call["best_type"] not in inspection.table.names:
        return f"{start} Its best type, {cell.call['best_type']}, is not among your candidates."
    if cell.call["reason"] in (NO_COUNTS, NO_FIT, DOUBLET, NO_TYPE):
        return (
            f"{start} The table only asks which of two types fits better. The call also asks "
            "whether any one type fits well."
        )
    both = counts_against_detection(inspection)
    gaps = (both["from_counts"] - both["from_detection"]).abs()
    genes = both[(gaps >= min(CONTRADICTION, gaps.max() / 2)) & both["count"].notna()].head(3)
    named = [
        f"{gene} ({count:.3g})" for gene, count in zip(genes["gene"], genes["count"], strict=True)
    ]
    most = f" They differ most on the counts of {name_some(named)}." if named else ""
    return f"{start} The call weighs how many molecules there are; the table only yes or no.{most}"
