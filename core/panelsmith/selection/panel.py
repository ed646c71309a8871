"""A chosen panel, and what it achieves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_all, name_some
from panelsmith.genes.match import real_gene
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design, Priorities
from panelsmith.selection.distances import Pairs, misassigned, separation, squared_distances
from panelsmith.selection.signal import signal_of
from panelsmith.selection.specificity import marked_types, specificity_of

WELL_APART = 2.0
MOSTLY = 0.5**0.5
"""The cosine at which half of a gene's squared amounts are those of one lineage."""
GOALS = ("required", "kept", "types", "states", "condition", "sets", "together")


@dataclass(frozen=True, eq=False)
class Panel:
    """The m chosen `genes`, the user's own and then the most useful first; not the `base`.

    `separation` is the c that each pair of types really reaches, with the base panel; under
    SepSolve it is the paper's figure. `c` is the one that the method worked for, and `trade` says
    what that did; c does not wait for `tiny` types. `objective` is the method's own. The reference
    has specific genes for `justified` places.

    `table` has a row for each gene: its `symbol`, `ensembl_id` and full `name`, the types that it
    `marks`, its `lineage`, whether it was `required`, its `goal` and the `reason`. `absent` genes
    hold a place but are not in the reference.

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
    c: float
    tiny: tuple[str, ...] = ()
    justified: int | None = None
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


def reached_separation(
    reference: Reference, columns: np.ndarray, efficiency: float = 1.0
) -> np.ndarray:
    """Types by types: the separation c on these genes. It never falls when a gene is added."""
    reached = np.zeros((len(reference.types),) * 2)
    pairs = Pairs.of(reached + 1)
    squared = squared_distances(signal_of(reference, efficiency), pairs, columns)
    reached[pairs.first, pairs.second] = separation(squared)
    return reached + reached.T


def weakest_pairs(
    separation: pd.DataFrame, weights: pd.DataFrame | None = None, without: Sequence[str] = ()
) -> pd.DataFrame:
    """The pairs of types as `first`, `second` and `c`, the least separated first.

    With `weights`, only those that are to be told apart, and `without` some types.
    """
    rows, columns = np.nonzero(
        np.triu(np.ones(separation.shape) if weights is None else weights, 1)
    )
    types, reached = separation.index, separation.to_numpy()[rows, columns]
    pairs = pd.DataFrame({"first": types[rows], "second": types[columns], "c": reached})
    pairs = pairs[~pairs[["first", "second"]].isin(without).any(axis=1)]
    return pairs.sort_values("c", kind="stable", ignore_index=True)


def beside(reached: float, c: float) -> str:
    """A separation to two decimals, never rounded up to the c that it misses."""
    return f"{math.floor(reached * 100) / 100 if reached < c <= round(reached, 2) else reached:.2f}"


def as_cells(c: float) -> str:
    """What a separation means: 'about 7% of their cells misassigned'."""
    share = float(misassigned(c))
    return f"{f'about {share:.0%}' if share >= 0.01 else 'under 1%'} of their cells misassigned"


def separation_sentence(panel: Panel) -> str:
    """The weakest pair of types, and what its separation means. It is an estimate, not a test."""
    pairs = weakest_pairs(panel.separation, panel.weights, panel.tiny)
    one, other, reached = pairs.iloc[0]
    genes = counted(len(panel.genes), "gene")
    genes += f" and the {len(panel.base):,} of the base panel" if panel.base else ""
    judged = len(panel.weights) - len(panel.tiny)
    which = "" if len(pairs) == math.comb(judged, 2) else " that matter"
    weakest = f"With {genes}, the closest types{which} are {one} and {other}"
    if panel.design.is_sepsolve:
        return f"{weakest}, at {reached:.2f} by the SepSolve paper's measure."
    sentence = f"{weakest}: a separation of {beside(reached, panel.c)}, or {as_cells(reached)}."
    if panel.tiny:
        sentence += f" Too few cells to judge: {name_some(panel.tiny, 3)}."
    return sentence


def justified_sentence(panel: Panel) -> str:
    """How many genes the reference has a use for, so that the rest can be spent on purpose."""
    if panel.justified is None:
        return ""
    sentence = f"The reference justifies up to {counted(panel.justified, 'gene')} for its types."
    if (spare := panel.spent.get("types", 0) - panel.justified) > 0:
        return f"{sentence} The other {spare:,} could go to modules, pairs or cell states instead."
    return sentence


def gene_table(reference: Reference, genes: list[str], required: list[str]) -> pd.DataFrame:
    """One row for each gene. One that the reference lacks has at most its symbol and id."""
    known, specificity, rows = reference.genes, specificity_of(reference), []
    for name, column in zip(genes, known.names.get_indexer(genes), strict=True):
        if column < 0:
            rows.append((*(real_gene(name, known) or (name, "")), "", "", ""))
            continue
        is_specific = specificity.exclusivity[column] >= MOSTLY
        lineage = reference.lineages.names[specificity.node[column]] if is_specific else ""
        marks = name_all(marked_types(reference, column))
        rows.append(
            (known.symbols[column], known.ids[column], known.full_names[column], marks, lineage)
        )
    index = pd.Index(genes, name="gene")
    table = pd.DataFrame(rows, index, ["symbol", "ensembl_id", "name", "marks", "lineage"])
    return table.assign(required=index.isin(required))
