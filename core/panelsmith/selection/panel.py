"""A chosen panel, and what it achieves."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_all
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design, Priorities

BRIGHT_STEP = math.log(6)
WELL_APART = 2.0
GOALS = ("required", "kept", "types", "states", "condition", "sets")


@dataclass(frozen=True, eq=False)
class Panel:
    """The m chosen `genes`, most useful first. The `base` panel is not among them.

    `objective` is the method's own. `separation` is the c that each pair of types really reaches,
    with the base panel, and `trade` says what the design's c did. `table` has a row for each gene:
    its `symbol`, `ensembl_id`, the types that it `marks`, whether it was `required`, its `goal` and
    the `reason`. `absent` genes hold a slot but are not in the reference.

    `excluded` has the excluded genes by their names in the reference. `weights` are those that the
    method gave each pair of types, 0 for a pair that need not be told apart. `left_out` has a row
    for each family of unspecific genes, `sets` for each gene set, and `passed_over` for each
    preferred gene that was not taken.

    The integer program adds its relative `gap` and whether it `searched_all` genes.
    A `saved` panel came from a project, and its design might choose other genes today.
    """

    genes: list[str]
    base: list[str]
    absent: list[str]
    objective: float
    separation: pd.DataFrame
    table: pd.DataFrame
    design: Design
    excluded: list[str]
    weights: pd.DataFrame
    left_out: pd.DataFrame
    sets: pd.DataFrame
    passed_over: pd.DataFrame
    trade: str
    notes: tuple[str, ...] = ()
    gap: float | None = None
    searched_all: bool | None = None
    saved: bool = False

    @property
    def spent(self) -> pd.Series:
        """The number of genes for each goal that has any."""
        counts = self.table["goal"].value_counts()
        return counts.reindex([goal for goal in GOALS if goal in counts]).rename("genes")

    @property
    def wanted(self) -> list[str]:
        """The types that must stand out."""
        types = self.weights.index[self.weights.any(axis=1)]
        return [name for name in types if name in (self.design.targets or types)]

    @property
    def priorities(self) -> Priorities:
        """Those of the design that had an effect. The t-test baseline heeds none."""
        heeded = Priorities() if self.design.method == "top-de" else self.design.priorities
        return heeded.among(self.weights.index)

    @property
    def measured(self) -> list[str]:
        """Every gene of the experiment that the reference has, the base panel first."""
        return [*self.base, *(gene for gene in self.genes if gene not in self.absent)]


def reached_separation(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """The largest c for which each pair of types is c-separated on these genes.

    c_ij = |mean_i - mean_j| / sqrt(max(trace_i, trace_j)). The diagonal is 0.
    """
    mean, summary = reference.summary.mean[:, columns], reference.summary
    trace = summary.variance[:, columns].sum(axis=1)
    # The floor keeps c finite for types without any spread.
    spread = np.maximum(np.maximum.outer(trace, trace), 1e-12)
    return np.sqrt(squared_distances(mean) / spread)


def squared_distances(points: np.ndarray) -> np.ndarray:
    """Between all rows, from one Gram matrix."""
    points = points - points.mean(axis=0)
    gram = points @ points.T
    return np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 0)


def weakest_pairs(separation: pd.DataFrame, weights: pd.DataFrame | None = None) -> pd.DataFrame:
    """The pairs of types as `first`, `second` and `c`, the least separated first.

    With `weights`, only those that are to be told apart.
    """
    rows, columns = np.nonzero(
        np.triu(np.ones(separation.shape) if weights is None else weights, 1)
    )
    types, reached = separation.index, separation.to_numpy()[rows, columns]
    pairs = pd.DataFrame({"first": types[rows], "second": types[columns], "c": reached})
    return pairs.sort_values("c", kind="stable", ignore_index=True)


def beside(reached: float, c: float) -> str:
    """A separation to two decimals, never rounded up to the c that it misses."""
    return f"{math.floor(reached * 100) / 100 if reached < c <= round(reached, 2) else reached:.2f}"


def separation_sentence(panel: Panel) -> str:
    """How many pairs reach c, and which are the weakest. It is no verdict on accuracy."""
    pairs = weakest_pairs(panel.separation, panel.weights)
    genes = counted(len(panel.genes), "gene")
    genes += f" and the {len(panel.base):,} of the base panel" if panel.base else ""
    c = panel.design.c if panel.design.method == "refined" else 1
    weak = [f"{one} against {other} ({beside(x, c)})" for one, other, x in pairs.head(2).to_numpy()]
    if len(pairs) == 1:
        return f"With {genes}, the separation reached is: {weak[0]}."
    which = "of types" if len(pairs) == math.comb(len(panel.weights), 2) else "that matter"
    return (
        f"With {genes}, {(pairs['c'] >= c).sum():,} of {len(pairs):,} pairs {which} "
        f"reach a separation of {c:g}. The weakest are {' and '.join(weak)}."
    )


def marked_types(reference: Reference, column: int) -> list[str]:
    """The types in which a gene is on, above a clear step to the rest. A mere shift marks none."""
    summary = reference.summary
    order = np.argsort(-summary.mean[:, column].round(9), kind="stable")
    steps = -np.diff(summary.mean[order, column])
    if reference.transform.is_rna:
        seen = summary.detection_rate[order, column]
        least, rest = np.minimum.accumulate(seen)[:-1], np.maximum.accumulate(seen[::-1])[-2::-1]
        # A very bright marker is detected in every type, through the RNA that its cells spill.
        clear = ((least - rest >= 0.2) & (rest <= 0.4)) | (steps >= BRIGHT_STEP)
        clear &= (np.arange(1, len(order)) <= max(3, len(order) / 2)) | (rest <= 0.1)
    else:
        variance = summary.variance[order, column]
        clear = steps**2 > (variance[:-1] + variance[1:]) / 2
    high = int(np.argmax(steps * clear)) + 1 if clear.any() else 0
    return [reference.types[code] for code in order[:high]]


def gene_table(reference: Reference, genes: list[str], required: list[str]) -> pd.DataFrame:
    """One row for each gene; those that the reference lacks have a symbol only."""
    known = reference.genes
    rows = [
        (name, "", "")
        if column < 0
        else (known.symbols[column], known.ids[column], name_all(marked_types(reference, column)))
        for name, column in zip(genes, known.names.get_indexer(genes), strict=True)
    ]
    index = pd.Index(genes, name="gene")
    table = pd.DataFrame(rows, index=index, columns=["symbol", "ensembl_id", "marks"])
    return table.assign(required=index.isin(required))
