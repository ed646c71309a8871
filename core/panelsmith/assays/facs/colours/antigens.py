"""How bright each antigen is, which share a cell, and which show a valley."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from panelsmith.assays.facs.colours.stains import DUMP, LIVE_DEAD, Stain
from panelsmith.assays.facs.markers import measures_protein
from panelsmith.assays.facs.phenotypes import BIMODAL
from panelsmith.assays.facs.placement import has_valley
from panelsmith.assays.facs.sort_cells import sort_cells
from panelsmith.reference.reference import Reference

LEVELS = {"dim": 1.5, "medium": 5.0, "bright": 16.0}
LEVEL_RANGE = (0.5, 30.0)
DIM_FOLD = 3.0  # A stain of this many times the background has level 1.
DIM_RNA = 0.5  # So has a gene with this many counts per 10,000.
POSITIVE_QUANTILE = 0.9  # A type's brighter cells count, as CD8 is on only some T cells.
RNA_PRESENT = 0.25  # A type carries an antigen if it has this share of the top type's RNA.
STRAY_OVERLAP = 0.02  # Markers that never meet still share doublets and odd cells.

# The usual density of routine antigens on their cells, by `antigen_key`. Model-labelled.
_USUAL = {
    "bright": "CD2 CD3 CD4 CD5 CD8 CD11B CD14 CD15 CD16 CD20 CD31 CD41 CD44 CD45 CD45RA CD57 CD66B "
    "CD90 CD235A CD326 B220 HLADR MHCII LY6C LY6G TER119 VIABILITY",
    "medium": "CD1C CD7 CD11C CD19 CD21 CD24 CD27 CD28 CD33 CD34 CD38 CD45RO CD62L CD64 CD94 CD95 "
    "CD123 CD138 IGD IGM TCRAB F480 NK11 SCA1",
    "dim": "CD10 CD25 CD56 CD69 CD80 CD115 CD117 CD122 CD127 CD133 CD135 CD141 CD161 CD183 CD184 "
    "CD185 CD192 CD194 CD196 CD197 CD278 CD279 CD335 TCRGD FOXP3",
}
USUAL_LEVELS = {key: LEVELS[word] for word, keys in _USUAL.items() for key in keys.split()}


def describe_antigens(
    reference: Reference, stains: Sequence[Stain]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each colour's `level`, its `density` in a word and whether it `needs_fmo`; and how far each
    pair of colours is on the same cells."""
    features = list(dict.fromkeys(stain.feature for stain in stains if stain.feature))
    measured, shares = _measure(reference, features)
    protein, rows = measures_protein(reference), []
    for stain in stains:
        seen, usual = measured["level"].get(stain.feature), USUAL_LEVELS.get(stain.key)
        level = LEVELS.get(stain.density) or _combined(seen, usual, protein)
        bimodal = stain.key in BIMODAL and _in_a_word(level) != "dim"
        no_valley = not (measured["valley"].get(stain.feature) or bimodal)
        rows.append(
            (stain.colour, level, no_valley if stain.needs_fmo is None else stain.needs_fmo)
        )
    table = pd.DataFrame(rows, columns=["colour", "level", "needs_fmo"])
    antigens = table.groupby("colour", sort=False).agg({"level": "min", "needs_fmo": "any"})
    # What the reference lacks may be on any cell, and dead or dumped cells are gated out first.
    own = {stain.colour: "" if stain.colour == DUMP else stain.feature for stain in stains}
    overlap = shares.reindex(index=[*own.values()], columns=[*own.values()]).fillna(1).to_numpy()
    overlap = np.maximum(overlap * ~antigens.index.isin([DUMP, LIVE_DEAD]), STRAY_OVERLAP)
    np.fill_diagonal(overlap, 0)
    antigens["density"] = antigens["level"].map(_in_a_word)
    return antigens, pd.DataFrame(overlap, antigens.index, antigens.index)


def _combined(measured: float | None, usual: float | None, protein: bool) -> float:
    """RNA is a weak guide, so what is usual counts as much. Protein decides, but an antigen that
    is usually dim stays fairly dim: it may be induced, or over-titrated, in the reference."""
    if not (measured and usual):
        return measured or usual or LEVELS["dim"]
    return min(measured, 2 * usual) if protein else float(np.sqrt(measured * usual))


def _in_a_word(level: float) -> str:
    return min(LEVELS, key=lambda word: abs(np.log(level / LEVELS[word])))


def _measure(reference: Reference, features: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each feature's `level` and whether it has a clear `valley`; and, for each pair, the largest
    share of a type's cells that carry both, relative to the largest that carries the row's."""
    cells, donors = sort_cells(reference, features, "auto"), reference.donors
    files = donors.file[donors.codes[cells.rows]]
    measured = donors.measured[:, reference.genes.positions(features)][files]
    if cells.is_protein:
        values = cells.on_axes().where(measured)
        by_type = values.groupby(cells.codes)
        positive = by_type.quantile(POSITIVE_QUANTILE).max()
        # An antigen of every cell, such as CD45, has no negative type; other stains show the floor.
        negative = by_type.median().min().clip(upper=cells.background + np.log(DIM_FOLD))
        levels, cut = np.exp(positive - negative) / DIM_FOLD, (positive + negative) / 2
    else:  # A cell has its type's mean RNA, since its own zeros are mostly dropouts.
        values = pd.DataFrame(cells.values.toarray(), columns=features).where(measured)
        values = values.groupby(cells.codes).transform("mean")
        levels, cut = values.max() / DIM_RNA, values.max() * RNA_PRESENT
    carried = (values > cut).astype(float).groupby(cells.codes)
    shares = np.max([some.T @ some / len(some) for _, some in carried], axis=0)
    shares /= np.maximum(shares.diagonal(), 1e-9)[:, None]
    # One donor is one tube; pooling several would blur the peaks.
    tube = values[cells.donors == np.bincount(cells.donors).argmax()]
    seen = [tube[name].dropna().to_numpy() for name in features]
    valleys = [cells.is_protein and has_valley(column, np.ones(len(column))) for column in seen]
    table = pd.DataFrame({"level": np.clip(levels, *LEVEL_RANGE), "valley": valleys}, features)
    return table, pd.DataFrame(shares, features, features)
