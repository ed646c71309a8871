"""Read a plan's markers from other cells, on the scale of its thresholds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.assays.facs.markers import MOST_ANTIBODIES, measures_protein
from panelsmith.assays.facs.sort_cells import PER_TOTAL, gated_values
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import shared_columns
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.matrix import row_chunks
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Transform, judge

TRANSFORMED = ("log", "scaled")
FEWEST_GENES = 0.1


@dataclass(frozen=True)
class Measurement:
    """The matrix that a plan was made from. `judged` is what its values looked like."""

    file: str
    layer: str
    transform: Transform
    is_protein: bool
    judged: str
    genes: Genes

    @classmethod
    def of(cls, reference: Reference) -> Measurement:
        source, layer = reference.source, reference.reading.layer
        return cls(
            file=source.name,
            layer=layer,
            transform=reference.transform,
            is_protein=measures_protein(reference.reading),
            judged=judge(source.layers[layer]).kind,
            genes=reference.genes,
        )

    def values(self, raw: sparse.csr_matrix, columns: np.ndarray) -> np.ndarray:
        """Some columns of stored rows that hold all of their features."""
        per_total = self.transform.kind in PER_TOTAL
        factors = self.transform.factors(raw) if per_total else np.ones(raw.shape[0])
        return gated_values(raw, columns, factors).toarray()


def read_markers(
    source: Dataset, markers: list[str], measured: Measurement, needs_totals: bool
) -> pd.DataFrame:
    """Other cells' values for these markers, from the matrix most like the plan's."""
    if not markers or not len(source.obs):
        return pd.DataFrame(0.0, pd.RangeIndex(len(source.obs)), markers)
    judged = {name: judge(layer).kind for name, layer in source.layers.items()}
    problems, ours = [], measured.genes.positions(markers)
    for name in sorted(judged, key=lambda n: (judged[n] != measured.judged, n != measured.layer)):
        layer = source.layers[name]
        columns = shared_columns(measured.genes, read_genes(layer.features), ours)[ours]
        if missing := [markers[k] for k in np.flatnonzero(columns < 0)]:
            problems.append(f"{name} lacks {name_some(missing)}")
        elif misfit := _misfit(layer, judged[name], measured, needs_totals):
            problems.append(f"{name} {misfit}")
        else:
            chunks = map(layer.matrix.rows, row_chunks(layer.matrix))
            values = [measured.values(raw, columns) for raw in chunks]
            return pd.DataFrame(np.vstack(values), columns=markers)
    raise PanelsmithError(
        f"The plan does not fit {source.name}: {'; '.join(problems) or 'it holds no matrix'}. Use "
        "cells that were measured and saved in the same way as the reference."
    )


def _misfit(layer: Layer, judged: str, measured: Measurement, needs_totals: bool) -> str | None:
    """Why the thresholds would mean something else on this matrix."""
    features = layer.matrix.shape[1]
    if judged in TRANSFORMED and measured.judged not in (*TRANSFORMED, "ambiguous"):
        return f"holds {judged} values, and the plan needs them untransformed"
    if measured.judged in TRANSFORMED and judged in ("counts", "antibody", "intensity"):
        return "holds untransformed values, and the plan was made on log values"
    like_rna = layer.modality == "rna" and features > max(MOST_ANTIBODIES, 2 * len(measured.genes))
    if measured.is_protein and like_rna:
        return "holds RNA, and the plan was made on protein"
    if not measured.is_protein and layer.modality != "rna":
        return "holds protein, and the plan was made on RNA"
    if (
        needs_totals
        and measured.transform.kind in PER_TOTAL
        and features < FEWEST_GENES * len(measured.genes)
    ):
        return f"has only {features:,} genes, too few to give each cell's total"
    return None
