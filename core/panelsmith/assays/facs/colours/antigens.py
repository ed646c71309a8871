"""How bright each antigen is, which share a cell, and which show a valley."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from panelsmith.assays.facs.colours.stains import DUMP, LIVE_DEAD, Stain
from panelsmith.assays.facs.markers import measures_protein
from panelsmith.assays.facs.phenotypes import BIMODAL
from panelsmith.assays.facs.placement import has_valley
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


def _log_stains(reference: Reference, features: Sequence[str]) -> np.ndarray:
    """Cells by features, on a log scale. A cytometer sees each stain alone, so antibody counts are
    not normalised. A cell has its type's mean RNA, since its own zeros are mostly dropouts."""
    cells, columns = reference.sample, reference.genes.positions(list(features))
    if reference.transform.kind == "antibody":
        values = np.log1p(cells.raw[:, columns].toarray())
    elif measures_protein(reference):
        values = cells.values(columns)
    else:
        linear = pd.DataFrame(np.expm1(cells.values(columns))).where(cells.measured(columns))
        values = np.log1p(linear.groupby(cells.codes).transform("mean").to_numpy())
    return np.where(cells.measured(columns), values, np.nan)


def _measure(reference: Reference, features: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each feature's `level` and whether it has a clear `valley`; and, for each pair, the largest
    share of a type's cells that carry both, relative to the largest that carries the row's."""
    values, codes = _log_stains(reference, features), reference.sample.codes
    by_type = pd.DataFrame(values).groupby(codes)
    positive = by_type.quantile(POSITIVE_QUANTILE).max().to_numpy()
    if protein := measures_protein(reference):
        # An antigen of every cell, such as CD45, has no negative type; other stains show the floor.
        negative = np.minimum(by_type.median().min().to_numpy(), _floor(reference))
        levels, cut = np.exp(positive - negative) / DIM_FOLD, (positive + negative) / 2
    else:
        levels, cut = np.expm1(positive) / DIM_RNA, np.log1p(np.expm1(positive) * RNA_PRESENT)
    carried = [(values[codes == code] > cut).astype(float) for code in np.unique(codes)]
    shares = np.max([cells.T @ cells / len(cells) for cells in carried], axis=0)
    shares /= np.maximum(shares.diagonal(), 1e-9)[:, None]
    # One donor is one tube; pooling several would blur the peaks.
    tube = reference.sample.donor == np.bincount(reference.sample.donor).argmax()
    seen = [column[tube & np.isfinite(column)] for column in values.T]
    valleys = [protein and has_valley(column, np.ones(len(column))) for column in seen]
    table = pd.DataFrame({"level": np.clip(levels, *LEVEL_RANGE), "valley": valleys}, features)
    return table, pd.DataFrame(shares, features, features)


def _floor(reference: Reference) -> float:
    """The highest that a negative population is believed to stain."""
    if reference.transform.kind == "antibody":
        usual = np.log1p(np.median(reference.summary.raw_mean.min(axis=0)))
    else:
        usual = np.median(reference.summary.mean.min(axis=0))
    return float(usual + np.log(DIM_FOLD))
