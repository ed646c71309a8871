"""A chosen panel, and what it achieves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design

LITTLE_OVERLAP = 1.0


@dataclass(frozen=True, eq=False)
class Panel:
    """The m chosen `genes`, most useful first. The `base` panel is not among them.

    `objective` is the method's own. `separation` is the c that each pair of types really reaches,
    with the base panel. `table` has a row for each gene: its `symbol`, `ensembl_id`, the types that
    it `marks`, and whether it was `required`. `absent` genes hold a slot but are not in the
    reference. The integer program adds its relative `gap` and whether it `searched_all` genes.
    A `saved` panel came from a project, and its design might choose other genes today.
    """

    genes: list[str]
    base: list[str]
    absent: list[str]
    objective: float
    separation: pd.DataFrame
    table: pd.DataFrame
    design: Design
    notes: tuple[str, ...] = ()
    gap: float | None = None
    searched_all: bool | None = None
    saved: bool = False

    @property
    def measured(self) -> list[str]:
        """Every gene of the experiment that the reference has, the base panel first."""
        return [*self.base, *(gene for gene in self.genes if gene not in self.absent)]


def achieved_separation(reference: Reference, columns: np.ndarray) -> pd.DataFrame:
    """The largest c for which each pair of types is c-separated on these genes.

    c_ij = |mean_i - mean_j| / sqrt(max(trace_i, trace_j)). The diagonal is 0.
    """
    mean, summary = reference.summary.mean[:, columns], reference.summary
    trace = summary.variance[:, columns].sum(axis=1)
    # The floor keeps c finite for types without any spread.
    spread = np.maximum(np.maximum.outer(trace, trace), 1e-12)
    reached = np.sqrt(squared_distances(mean) / spread)
    return pd.DataFrame(reached, index=list(reference.types), columns=list(reference.types))


def squared_distances(points: np.ndarray) -> np.ndarray:
    """Between all rows, from one Gram matrix."""
    points = points - points.mean(axis=0)
    gram = points @ points.T
    return np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 0)


def weakest_pairs(separation: pd.DataFrame) -> pd.DataFrame:
    """Every pair of types as `first`, `second` and `c`, the least separated first."""
    rows, columns = np.triu_indices(len(separation), k=1)
    types, reached = separation.index, separation.to_numpy()[rows, columns]
    pairs = pd.DataFrame({"first": types[rows], "second": types[columns], "c": reached})
    return pairs.sort_values("c", kind="stable", ignore_index=True)


def separation_sentence(panel: Panel) -> str:
    """How many pairs overlap little, and which are the weakest. It is no verdict on accuracy."""
    pairs = weakest_pairs(panel.separation)
    genes = counted(len(panel.genes), "gene")
    genes += f" and the {len(panel.base):,} of the base panel" if panel.base else ""
    weak = [f"{one} against {other} ({c:.2f})" for one, other, c in pairs.head(2).to_numpy()]
    if len(pairs) == 1:
        return f"With {genes}, the separation reached is: {weak[0]}."
    return (
        f"With {genes}, {(pairs['c'] >= LITTLE_OVERLAP).sum():,} of {len(pairs):,} pairs of types "
        f"reach a separation of {LITTLE_OVERLAP:g}. The weakest are {' and '.join(weak)}."
    )


def marked_types(reference: Reference, column: int) -> str:
    """The types above the widest gap between a gene's sorted means."""
    means = reference.summary.mean[:, column]
    order = np.argsort(-means, kind="stable")
    if means[order[0]] == means[order[-1]]:
        return ""
    names = [reference.types[code] for code in order]
    high = int(np.argmax(-np.diff(means[order]))) + 1
    if high > max(3, len(names) - high):
        return f"all but {name_some(names[high:][::-1], 4)}"
    return name_some(names[:high], 4)


def gene_table(reference: Reference, genes: list[str], required: list[str]) -> pd.DataFrame:
    """One row for each gene; those that the reference lacks have a symbol only."""
    known = reference.genes
    rows = [
        (name, "", "")
        if column < 0
        else (known.symbols[column], known.ids[column], marked_types(reference, column))
        for name, column in zip(genes, known.names.get_indexer(genes), strict=True)
    ]
    index = pd.Index(genes, name="gene")
    table = pd.DataFrame(rows, index=index, columns=["symbol", "ensembl_id", "marks"])
    return table.assign(required=index.isin(required))
