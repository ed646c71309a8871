"""How each population stains for each antigen: as measured, or as its RNA predicts.

Protein does not drop out as transcripts do. So a plan from RNA is made on modelled stains, whose
centre in each population follows from its mean RNA.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.assays.facs.channels import ALL_STAINED_FOLD, MIN_POPULATION, STAINED_FOLD
from panelsmith.assays.facs.markers import markers_of
from panelsmith.assays.facs.phenotypes import (
    LINEAGE_ANTIGENS,
    MIN_POSITIVE,
    Condition,
    match_phenotypes,
)
from panelsmith.assays.facs.sort_cells import Scale, SortCells, sort_cells
from panelsmith.reference.reference import Reference

MAX_BACKGROUND = 0.1
"""Up to this share of the brightest population's level may be background, or ambient RNA."""
MIN_RNA = 0.2
"""Per 10,000. A gene that no type shows at this level may still have its protein anywhere."""
SATURATION = 0.5
"""RNA above this share of the highest type's predicts no brighter a stain."""
UNSTAINED, STAINED, SPREAD = 10.0, 200.0, 0.5
"""The centres of a modelled stain, and its standard deviation on the log scale."""
DONOR_PRIOR = 5.0
"""A donor's own level of a gene counts half if this many detections are expected in it."""
TARGET_CELLS, OTHER_CELLS, MIN_MODELLED = 1_600, 12_000, 40
"""Modelled cells: for each target, for all other populations together, and at least for each."""
NEEDS_CD3 = ("TCRAB", "TCRGD")  # NK cells transcribe these chains, but show no receptor.


@dataclass(frozen=True, eq=False)
class Staining:
    """Populations by antigens. `levels` are shares of the brightest population's, and `sides` are
    1 for positive, -1 for negative and 0 where RNA cannot tell. `conditions` are those of each
    population's usual phenotype."""

    levels: pd.DataFrame
    sides: pd.DataFrame
    conditions: Mapping[str, list[Condition]]

    def usual_gates(self, name: str, offered: Collection[str]) -> Iterator[tuple[str, Condition]]:
        """A type's usual gates in order, each on the first antigen on offer that suits it."""
        for condition in self.conditions[name]:
            alone = len(condition.antigens) == 1
            for antigen in condition.antigens if condition.drawn else ():
                if antigen in offered and (alone or self.sides[antigen][name] > 0):
                    yield antigen, condition
                    break


def read_stained(
    reference: Reference, markers: tuple[str, ...], donor: str | None
) -> tuple[SortCells, pd.Series]:
    """Cells with these markers and the lineage antigens, and the antigen of each."""
    known = markers_of(reference)
    wanted = known["antigen"].isin(LINEAGE_ANTIGENS) | known.index.isin(markers)
    wanted &= reference.donors.measured.all(axis=0) & ~known["barred"]
    antigens = known["antigen"][wanted].sort_index()
    return sort_cells(reference, list(antigens.index), donor), antigens


def backbone(reference: Reference, offered: frozenset[str], targets: tuple[str, ...]) -> list[str]:
    """The antigens of the usual gates of `targets`, or of all types: those of most cells first."""
    if offered.isdisjoint(LINEAGE_ANTIGENS):
        return []
    read = *read_stained(reference, (), None), len(reference.types)
    staining = measured_staining(*read) if read[0].is_protein else StainModel(*read).staining
    usual = {name: dict(staining.usual_gates(name, offered)) for name in reference.types}
    t_cells = [name for name, gates in usual.items() if "CD3" in gates and gates["CD3"].positive]
    served: Counter[str] = Counter()
    for name in targets or reference.types:
        size = int(reference.summary.sizes[reference.type_code(name)])
        served.update(dict.fromkeys(usual[name], size))
        # T cells under one label are CD4 and CD8 cells, even if the median shows only the former.
        if t_cells == [name] or list(usual[name]) == ["CD3"]:
            served.update(dict.fromkeys(sorted(offered & {"CD4", "CD8"}), size // 2))
    return [antigen for antigen, _ in served.most_common()]


def measured_staining(cells: SortCells, antigens: pd.Series, types: int) -> Staining:
    """From medians. Of an antigen that is alike in all types, only the background of the other
    markers tells whether it is on all of them, as CD45 is in blood, or on none."""
    groups = cells.on_axes().groupby(cells.codes)
    medians, sizes = groups.median(), groups.size().loc[: types - 1]
    large = medians.loc[sizes.index[sizes >= min(MIN_POPULATION, sizes.max())]]
    dimmest, top = large.min(), large.max()
    distinct = medians >= dimmest.clip(lower=cells.background) + np.log(STAINED_FOLD)
    on_all = dimmest > cells.background + np.log(ALL_STAINED_FOLD)
    floor = np.exp(dimmest - top).clip(upper=MAX_BACKGROUND)
    shares = (np.exp((medians - top).clip(upper=0)) - floor).clip(lower=0) / (1 - floor)

    def by_antigen(stained: pd.DataFrame) -> pd.DataFrame:
        table = (shares * stained).reindex(range(len(cells.populations)), fill_value=0.0)
        return table.set_axis(cells.populations).T.groupby(antigens.to_numpy()).max().T

    # An antibody that sticks to every cell names no lineage, unless the reference is all T or B
    # cells. And in blood no cell lacks CD45, so a weak stain for it would pass for none.
    naming = by_antigen(distinct | (on_all & antigens.isin(["CD3", "CD19"]).to_numpy()))
    conditions = match_phenotypes(naming[:types].drop(columns="CD45", errors="ignore"))
    levels = by_antigen(distinct | on_all)
    return Staining(levels, 2 * (levels >= MIN_POSITIVE) - 1, conditions)


class StainModel:
    """Stains as the RNA of `cells` predicts them. The chains of an antigen are summed."""

    def __init__(self, cells: SortCells, antigens: pd.Series, types: int) -> None:
        codes, names = pd.factorize(antigens)
        self.cells, self.antigens = cells, pd.Index(names)
        self.rna = rna = (cells.values @ _one_hot(codes, len(names))).tocsc()
        sizes = np.bincount(cells.codes, minlength=len(cells.populations))[:, None].clip(1)
        # Most detections are single transcripts, so in these units a sum is about Poisson.
        self.unit = np.array([np.median([*x] or 1) for x in np.split(rna.data, rna.indptr[1:-1])])
        members = _one_hot(cells.codes, len(sizes)).T
        self.seen = (members @ rna).toarray() / self.unit
        error = np.sqrt((members @ rna.power(2)).toarray() / self.unit**2 + 1)
        lower, upper = ((self.seen + k * error).clip(0) * self.unit / sizes for k in (-1, 1))
        top = lower[:types].max(axis=0)
        self.per_detection = self.unit / sizes / top.clip(MIN_RNA)

        levels = pd.DataFrame((lower / top.clip(MIN_RNA)).clip(0, 1), cells.populations, names)
        # Lineage antigens are known to be absent from some cells, so the lowest types count as
        # negative. Any other, such as CD55, may be on all cells: it must be near background.
        among_lowest = (lower <= upper[:types].min(axis=0)) & (upper < SATURATION * top)
        negative = (upper <= MAX_BACKGROUND * top) | (among_lowest & names.isin(LINEAGE_ANTIGENS))
        highest = upper[lower[:types].argmax(axis=0), np.arange(len(names))].clip(MIN_RNA)
        positive = (lower >= MIN_POSITIVE * highest) & (top >= MIN_RNA / 2)
        signs = np.select([positive, negative & (top >= MIN_RNA)], [1, -1])
        sides = pd.DataFrame(signs, cells.populations, names)
        conditions = match_phenotypes(levels[:types])
        self.settled = _settled_by_phenotype(levels, conditions)
        sides = sides.mask(self.settled != 0, self.settled)
        self.staining = Staining(levels.mask(self.settled < 0, 0), sides, conditions)

    def stained_cells(self, antigens: pd.Series, targets: tuple[str, ...]) -> SortCells:
        """Modelled cells, with a column for each feature in the index of `antigens`.

        A stain is log-normal. Its centre is drawn anew for each cell from what the counts leave
        open, so that a type with few cells has a wide cloud.
        """
        real, present = self.cells, np.unique(self.cells.codes)
        others = int(np.clip(OTHER_CELLS // len(present), MIN_MODELLED, TARGET_CELLS))
        picks = []
        for code in present:
            rows = np.flatnonzero(real.codes == code)
            count = TARGET_CELLS if real.populations[code] in targets else others
            rows = rows[np.argsort(real.donors[rows], kind="stable")]
            picks.append(rows[np.arange(count) * len(rows) // count])
        cells = real.part(np.concatenate(picks))
        _, group = np.unique(real.donors * len(real.populations) + real.codes, return_inverse=True)
        sizes, own = np.bincount(real.codes)[cells.codes], group[np.concatenate(picks)]
        columns = []
        for antigen in antigens:
            k, rng = self.antigens.get_loc(antigen), np.random.default_rng(_seed(antigen))
            seen, settled = self.seen[cells.codes, k], self.settled[antigen].to_numpy()[cells.codes]
            side = self.staining.sides[antigen].to_numpy()[cells.codes]
            in_donor = np.bincount(group, self.rna[:, k].toarray().ravel())[own] / self.unit[k]
            expected = seen * np.bincount(group)[own] / sizes
            level = rng.gamma(seen + 0.5) * self.per_detection[cells.codes, k] / SATURATION
            level *= (in_donor + DONOR_PRIOR) / (expected + DONOR_PRIOR)
            level = np.where(side < 0, 0, np.where(settled > 0, 1, level.clip(0, 1)))
            centre = UNSTAINED + (STAINED - UNSTAINED) * level
            columns.append(centre * rng.lognormal(0, SPREAD, len(centre)))
        return replace(
            cells,
            markers=antigens.index,
            values=sparse.csc_matrix(np.transpose(columns)),
            scales=dict.fromkeys(antigens.index, Scale("modelled")),
        )


def _settled_by_phenotype(
    levels: pd.DataFrame, conditions: Mapping[str, list[Condition]]
) -> pd.DataFrame:
    """The sides that follow from each type's phenotype. Labels made from RNA are impure, so that
    CD4 T cells show some CD8A; a stain would part them cleanly."""
    settled = pd.DataFrame(0, levels.index, levels.columns)
    for name, some in conditions.items():
        for antigens, positive, *_ in some:
            for antigen in levels.columns.intersection(antigens):
                shown = levels.loc[name, antigen] >= MIN_POSITIVE or antigens == (antigen,)
                settled.loc[name, antigen] = int(shown) if positive else -1
    if "CD3" in settled:
        settled.loc[settled["CD3"] < 0, settled.columns.intersection(NEEDS_CD3)] = -1
    return settled


def _one_hot(codes: np.ndarray, count: int) -> sparse.csr_matrix:
    return sparse.identity(count, format="csr")[codes]


def _seed(antigen: str) -> int:
    """So that a stain is the same whichever others are modelled."""
    return zlib.crc32(antigen.encode())
