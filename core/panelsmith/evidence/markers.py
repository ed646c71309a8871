"""The genes that cells are named by, and the reference's cells on those genes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from panelsmith.errors import PanelsmithError
from panelsmith.evidence.scorer import LabelledCells
from panelsmith.evidence.settings import MOST_MARKERS
from panelsmith.genes.lists import parse_gene_list
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.reference.cells import Cells, filled, sample_per_type
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Transform

CONTINUOUS_DENSITY = 0.8
"""Values other than counts are continuous if more than this share of them is not zero."""
COUNTS_PER_COFACTOR = 3.0
TRAINING_CELLS = 12_000


def marker_columns(reference: Reference, genes: Sequence[str]) -> np.ndarray:
    """The reference's column of each gene, once."""
    entries = parse_gene_list(genes) if isinstance(genes, str) else [str(gene) for gene in genes]
    if not entries:
        raise PanelsmithError("Evidence needs at least one marker. Give the genes of a panel.")
    match = match_genes(entries, reference.genes)
    if unmatched := match.unmatched:
        raise PanelsmithError(
            f"The reference has no single gene called {with_near_matches(unmatched)}. Correct or "
            f"remove {'it' if len(unmatched) == 1 else 'them'}."
        )
    return reference.genes.positions(match.genes)


def round_robin(levels: np.ndarray, count: int) -> np.ndarray:
    """The positions of `count` genes: each type's highest, then each type's second, and so on."""
    best_rank = np.argsort(np.argsort(-levels, axis=1, kind="stable"), axis=1).min(axis=0)
    return np.lexsort((-levels.max(axis=0), best_rank))[:count]


def strongest(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """Ascending positions in `columns`: all of them, or of very many each type's best markers."""
    means = reference.summary.mean[:, columns]
    return np.sort(round_robin(means - means.mean(axis=0), MOST_MARKERS))


def is_continuous(reference: Reference) -> bool:
    """Whether nearly every cell has some signal, so that 'above zero' would tell nothing."""
    layer, raw = reference.reading.stored, reference.sample.raw
    if not reference.transform.is_rna or layer.modality != "rna":
        return True
    return not reference.has_counts and raw.nnz > CONTINUOUS_DENSITY * raw.shape[0] * raw.shape[1]


def as_counts(values: np.ndarray, transform: Transform) -> np.ndarray:
    """Without a logarithm, and never negative. An intensity at its noise level is a few counts."""
    if transform.kind == "intensity":
        values = values * (COUNTS_PER_COFACTOR / transform.cofactor)
    return np.maximum(transform.linear(values), 0)


def stored_values(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """Cells by `columns`, in the units of the file."""
    values = cells.raw[:, columns].toarray().astype(float)
    return filled(values, cells, columns, np.ones(len(cells), dtype=bool))


def reference_counts(values: np.ndarray, factors: np.ndarray, transform: Transform) -> np.ndarray:
    """Stored values of the reference's cells on the scale of counts."""
    return as_counts(values * factors[:, None] if transform.kind == "linear" else values, transform)


def training_cells(reference: Reference) -> np.ndarray:
    """The positions, in the reference's sample, of the cells that types are learned from."""
    sample = reference.sample
    return sample_per_type(sample.codes, reference.source.obs.index[sample.rows], TRAINING_CELLS)


def labelled_cells(
    reference: Reference,
    columns: np.ndarray,
    use_depth: bool,
    joint: Mapping[int, list[int]] | None = None,
) -> LabelledCells:
    """The reference's training cells on these genes. A column in `joint` is the sum of several."""
    sample, some = reference.sample, reference.derived(training_cells)

    def counts_of(genes: np.ndarray) -> np.ndarray:
        values = stored_values(sample, genes)[some]
        return reference_counts(values, sample.factors[some], sample.transform)

    counts = counts_of(columns)
    for column, genes in (joint or {}).items():
        counts[:, columns == column] = counts_of(np.array(genes)).sum(axis=1, keepdims=True)
    has_depth = reference.has_counts or not is_continuous(reference)
    return LabelledCells(counts, sample.codes[some], len(reference.types), has_depth, use_depth)
