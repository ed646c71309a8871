"""Read a plan's markers from other cells, on the scale of its thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.assays.facs.gates import Gate
from panelsmith.assays.facs.markers import MOST_ANTIBODIES, measures_protein
from panelsmith.assays.facs.sort_cells import Scale
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.identify import read_genes
from panelsmith.genes.match import match_genes
from panelsmith.io.dataset import Layer
from panelsmith.io.matrix import row_chunks
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import judge

TRANSFORMED = ("log", "scaled")
FEWEST_GENES = 0.1


@dataclass(frozen=True)
class Origin:
    """The matrix that a plan was made from. `judged` is what its values looked like."""

    file: str
    layer: str
    scale: Scale
    is_protein: bool
    judged: str
    features: int

    @classmethod
    def of(cls, reference: Reference) -> Origin:
        source, layer = reference.source, reference.reading.layer
        return cls(
            file=source.name,
            layer=layer,
            scale=Scale(reference.transform),
            is_protein=measures_protein(reference.reading),
            judged=judge(source.layers[layer]).kind,
            features=len(reference.genes),
        )


def read_markers(data: Data, gates: Sequence[Gate], origin: Origin) -> pd.DataFrame:
    """Every cell's value for the markers of these gates, from the matrix most like the plan's."""
    source = as_source(data)
    markers = list(dict.fromkeys(gate.marker for gate in gates))
    if not markers or not len(source.obs):
        return pd.DataFrame(0.0, pd.RangeIndex(len(source.obs)), markers)
    judged = {name: judge(layer).kind for name, layer in source.layers.items()}
    needs_totals = origin.scale.per_total and any(gate.threshold > 0 for gate in gates)
    problems = []
    for name in sorted(judged, key=lambda n: (judged[n] != origin.judged, n != origin.layer)):
        layer = source.layers[name]
        genes = read_genes(layer.features)
        found = match_genes(markers, genes).matched
        if missing := [marker for marker in markers if marker not in found]:
            problems.append(f"{name} lacks {name_some(missing)}")
        elif misfit := _misfit(layer, judged[name], origin, needs_totals):
            problems.append(f"{name} {misfit}")
        else:
            columns = genes.positions([found[marker] for marker in markers])
            chunks = (
                origin.scale.values(layer.matrix.rows(rows), columns)
                for rows in row_chunks(layer.matrix)
            )
            return pd.DataFrame(np.vstack([chunk.toarray() for chunk in chunks]), columns=markers)
    raise PanelsmithError(
        f"The plan does not fit {source.name}: {'; '.join(problems) or 'it holds no matrix'}. Use "
        "cells that were measured and saved in the same way as the reference."
    )


def _misfit(layer: Layer, judged: str, origin: Origin, needs_totals: bool) -> str | None:
    """Why the thresholds would mean something else on this matrix."""
    features = layer.matrix.shape[1]
    if judged in TRANSFORMED and origin.judged not in (*TRANSFORMED, "ambiguous"):
        return f"holds {judged} values, and the plan needs them untransformed"
    if origin.judged in TRANSFORMED and judged in ("counts", "antibody", "intensity"):
        return "holds untransformed values, and the plan was made on log values"
    like_rna = layer.modality == "rna" and features > max(MOST_ANTIBODIES, 2 * origin.features)
    if origin.is_protein and like_rna:
        return "holds RNA, and the plan was made on protein"
    if not origin.is_protein and layer.modality != "rna":
        return "holds protein, and the plan was made on RNA"
    if needs_totals and features < FEWEST_GENES * origin.features:
        return f"has only {features:,} genes, too few to give each cell's total"
    return None
