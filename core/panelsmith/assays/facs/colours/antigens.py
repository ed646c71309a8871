"""How bright each antigen is, which share a cell, and which show a valley."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from panelsmith.assays.facs.markers import antigen_key, measures_protein
from panelsmith.assays.facs.placement import has_valley
from panelsmith.reference.reference import Reference

LEVELS = {"dim": 1.5, "medium": 5.0, "bright": 16.0}
LEVEL_RANGE = (0.5, 30.0)
DIM_FOLD = 3.0  # A stain of this many times the background has level 1.
DIM_RNA = 0.5  # So has a gene with this many counts per 10,000.
POSITIVE_QUANTILE = 0.75  # A type's brighter cells count, as a marker may be on only some.
RNA_PRESENT = 0.25  # A type carries an antigen if it has this share of the top type's RNA.

# The usual density of routine antigens on the cells that carry them. Model-labelled.
_KNOWN = {
    "bright": "CD2 CD3 CD4 CD5 CD8 CD11b CD14 CD15 CD16 CD20 CD31 CD41 CD44 CD45 CD45RA CD57 CD66b "
    "CD90 CD235a CD326 B220 HLA-DR MHC-II Ly-6C Ly-6G Ter-119",
    "medium": "CD1c CD7 CD11c CD19 CD21 CD24 CD27 CD28 CD33 CD34 CD38 CD45RO CD62L CD64 CD94 CD95 "
    "CD123 CD138 IgD IgM TCRab F4/80 NK1.1 Sca-1",
    "dim": "CD10 CD25 CD56 CD69 CD80 CD115 CD117 CD122 CD127 CD133 CD135 CD141 CD161 CD183 CD184 "
    "CD185 CD192 CD194 CD196 CD197 CD278 CD279 CD335 TCRgd FOXP3",
}


def known_level(antigen: str) -> str:
    """'dim', 'medium' or 'bright' for a routine antigen, else empty."""
    return _known_levels().get(antigen_key(antigen), "")


@cache
def _known_levels() -> dict[str, str]:
    return {antigen_key(name): word for word, names in _KNOWN.items() for name in names.split()}


def believed_level(measured: float | None, known: str, protein: bool) -> float:
    """RNA is a weak guide, so what is known counts as much. Protein decides, but an antigen that
    is usually dim stays fairly dim: it may be induced, or over-titrated, in the reference."""
    if measured is None or not known:
        return measured or LEVELS[known or "dim"]
    return min(measured, 2 * LEVELS[known]) if protein else (measured * LEVELS[known]) ** 0.5


def level_word(level: float) -> str:
    return min(LEVELS, key=lambda word: abs(np.log(level / LEVELS[word])))


def stains(reference: Reference, features: Sequence[str]) -> np.ndarray:
    """Cells by features, on a log scale. A cytometer sees each stain alone, so antibody counts are
    not normalised. A cell has its type's mean RNA, since its own zeros are mostly dropouts."""
    cells, columns = reference.sample, reference.genes.positions(list(features))
    if reference.transform.kind == "antibody":
        values = np.log1p(cells.raw[:, columns].toarray())
    elif measures_protein(reference.reading):
        values = cells.values(columns)
    else:
        linear = pd.DataFrame(np.expm1(cells.values(columns))).where(cells.measured(columns))
        values = np.log1p(linear.groupby(cells.codes).transform("mean").to_numpy())
    return np.where(cells.measured(columns), values, np.nan)


def measure_antigens(
    reference: Reference, features: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each feature's `level` and whether it has a clear `valley`; and, for each pair, the largest
    share of a type's cells that carry both."""
    values, codes = stains(reference, features), reference.sample.codes
    by_type = pd.DataFrame(values).groupby(codes)
    positive = by_type.quantile(POSITIVE_QUANTILE).max().to_numpy()
    if protein := measures_protein(reference.reading):
        # An antigen of every cell, such as CD45, has no negative type; other stains show the floor.
        negative = np.minimum(by_type.median().min().to_numpy(), _floor(reference))
        levels, cut = np.exp(positive - negative) / DIM_FOLD, (positive + negative) / 2
    else:
        levels, cut = np.expm1(positive) / DIM_RNA, np.log1p(np.expm1(positive) * RNA_PRESENT)
    carried = (values > cut).astype(float)
    shares = [
        carried[codes == code].T @ carried[codes == code] / (codes == code).sum()
        for code in np.unique(codes)
    ]
    # One donor is one tube; pooling several would blur the peaks.
    tube = reference.sample.donor == np.bincount(reference.sample.donor).argmax()
    seen = [column[tube & np.isfinite(column)] for column in values.T]
    valleys = [protein and has_valley(column, np.ones(len(column))) for column in seen]
    table = pd.DataFrame({"level": np.clip(levels, *LEVEL_RANGE), "valley": valleys}, features)
    return table, np.max(shares, axis=0)


def _floor(reference: Reference) -> float:
    """The highest that a negative population is believed to stain."""
    if reference.transform.kind == "antibody":
        usual = np.log1p(np.median(reference.summary.raw_mean.min(axis=0)))
    else:
        usual = np.median(reference.summary.mean.min(axis=0))
    return float(usual + np.log(DIM_FOLD))
