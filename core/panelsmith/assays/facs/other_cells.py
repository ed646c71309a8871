"""Read a plan's markers from other cells, on the scale of its thresholds."""

from __future__ import annotations

import numpy as np
import pandas as pd

from panelsmith.assays.facs.markers import MAX_ANTIBODIES
from panelsmith.assays.facs.sort_cells import SortCells
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.identify import read_genes
from panelsmith.genes.match import shared_columns
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.matrix import row_chunks
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import judge

TRANSFORMED = ("log", "scaled")
MIN_SHARED_GENES = 0.1
PRIOR_CELLS = 5  # A type's profile is smoothed with this many average cells.


def read_markers(
    source: Dataset, markers: list[str], reference: Reference, cells: SortCells
) -> pd.DataFrame:
    """Other cells' values for these markers, from the matrix most like the reference's.

    On RNA, a cell gets the median modelled stain of the type that it resembles most.
    """
    if not markers or not len(source.obs):
        return pd.DataFrame(0.0, pd.RangeIndex(len(source.obs)), markers)
    judged, own = (
        {name: judge(x).kind for name, x in source.layers.items()},
        reference.reading.layer,
    )
    kind = judge(reference.source.layers[own]).kind
    problems, ours = [], reference.genes.positions(markers)
    for name in sorted(judged, key=lambda other: (judged[other] != kind, other != own)):
        layer = source.layers[name]
        columns = shared_columns(reference.genes, read_genes(layer.features), ours)
        chunks = map(layer.matrix.rows, row_chunks(layer.matrix))
        if missing := [markers[k] for k in np.flatnonzero(columns[ours] < 0)]:
            problems.append(f"{name} lacks {name_some(missing)}")
        elif misfit := _misfit(layer, judged[name], kind, columns >= 0, cells.is_protein):
            problems.append(f"{name} {misfit}")
        elif cells.is_protein:
            values = [raw[:, columns[ours]].toarray() for raw in chunks]
            return pd.DataFrame(np.vstack(values), columns=markers, dtype=float)
        else:
            shares = _log_shares(reference, columns >= 0)
            types = [(raw[:, columns[columns >= 0]] @ shares).argmax(axis=1) for raw in chunks]
            stains = pd.DataFrame(cells.columns(markers), columns=markers).groupby(cells.codes)
            return stains.median().loc[np.concatenate(types)]
    raise PanelsmithError(
        f"The plan does not fit {source.name}: {'; '.join(problems) or 'it holds no matrix'}. Use "
        "cells that were measured and saved in the same way as the reference."
    )


def _log_shares(reference: Reference, genes: np.ndarray) -> np.ndarray:
    """Genes by types, for a multinomial likelihood."""
    means, sizes = reference.summary.raw_mean[:, genes], reference.summary.sizes
    amounts = sizes[:, None] * means + PRIOR_CELLS * (sizes @ means) / sizes.sum() + 1e-9
    return np.asarray(np.log(amounts / amounts.sum(axis=1, keepdims=True)).T)


def _misfit(layer: Layer, judged: str, kind: str, shared: np.ndarray, protein: bool) -> str | None:
    """Why the thresholds would mean something else on this matrix."""
    if judged in TRANSFORMED and kind not in (*TRANSFORMED, "ambiguous"):
        return f"holds {judged} values, and the plan needs them untransformed"
    if kind in TRANSFORMED and judged in ("counts", "antibody", "intensity"):
        return "holds untransformed values, and the plan was made on log values"
    is_wide = layer.matrix.shape[1] > max(MAX_ANTIBODIES, 2 * len(shared))
    if protein and layer.modality == "rna" and is_wide:
        return "holds RNA, and the plan was made on protein"
    if not protein and layer.modality != "rna":
        return "holds protein, and the plan was made on RNA"
    if not protein and shared.mean() < MIN_SHARED_GENES:
        return f"shares only {shared.sum():,} genes with the reference, too few to tell types by"
    return None
