"""The cells that go into the sorter: every cell of the file, whatever its label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.assays.facs.markers import measures_protein
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.io.dataset import Dataset
from panelsmith.reference.cells import cells_per_type
from panelsmith.reference.donors import NOT_STATED, donor_columns
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import LARGEST_LOG, TARGET_TOTAL, row_sums

HELD_OUT = 0.25
MAX_SEARCHED = 25_000
UNLABELLED = "unlabelled cells"
MIN_SAMPLE_FOR_PEAKS = 300
PURE_SAMPLE = 0.9  # A sample with this share of one type was sorted already.
SPILLOVER_CORRELATION, MIN_CORRELATED_CELLS = 0.95, 30
UNITS = {"antibody": "antibody counts", "intensity": "intensity", "log": "log value"}


@dataclass(frozen=True)
class Scale:
    """The values on which thresholds are set, and the axis on which they are drawn.

    A sorter sees each channel alone, so antibody counts and intensities stay as measured: a ratio
    to a cell's other antibodies would need stains that are not in the tube.
    """

    kind: str
    cofactor: float = 1.0

    @property
    def unit(self) -> str:
        return UNITS.get(self.kind, "modelled stain")

    def to_axis(self, values: np.ndarray | float) -> np.ndarray:
        values = np.asarray(values)
        if self.kind == "intensity":
            return np.arcsinh(values / self.cofactor)
        return values if self.kind == "log" else np.sign(values) * np.log1p(np.abs(values))

    def from_axis(self, places: np.ndarray) -> np.ndarray:
        if self.kind == "log":
            return places
        places = np.clip(places, -LARGEST_LOG, LARGEST_LOG)
        if self.kind == "intensity":
            return np.sinh(places) * self.cofactor
        return np.sign(places) * np.expm1(np.abs(places))

    def summed(self, values: np.ndarray) -> np.ndarray:
        """What one detector sees of several stains, given as columns. Of logs, the brightest."""
        return np.asarray(values.max(axis=1) if self.kind == "log" else values.sum(axis=1))


@dataclass(frozen=True, eq=False)
class SortCells:
    """Cells by markers. `codes` number `populations`: the reference's types, then the other cells.

    `weights` say how many cells of the file each one stands for, and `rows` where it is. `donors`
    number `donor_names`, which come from `donor_column`. `background` is where unstained cells
    lie on the axis, judged from all of the reference's markers.
    """

    markers: pd.Index
    values: sparse.csc_matrix
    scales: Mapping[str, Scale]
    is_protein: bool
    background: float
    populations: tuple[str, ...]
    codes: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    donors: np.ndarray
    donor_names: tuple[str, ...]
    donor_column: str | None

    @cached_property
    def has_mixed_samples(self) -> bool:
        """Whether there are several samples, most of them mixtures. Lining up samples of one sorted
        type each would wipe out their differences, and make new ones of the landmarks' noise."""
        sizes = pd.Series(self.weights).groupby([self.donors, self.codes]).sum().groupby(level=0)
        return len(self.donor_names) > 1 and bool(
            (sizes.max() / sizes.sum()).median() < PURE_SAMPLE
        )

    def columns(self, markers: Sequence[str]) -> np.ndarray:
        return self.values[:, [self.markers.get_loc(marker) for marker in markers]].toarray()

    def column(self, marker: str) -> np.ndarray:
        return self.columns([marker]).ravel()

    def on_axes(self) -> pd.DataFrame:
        """Cells by markers, each on its log or arcsinh axis."""
        places = {name: scale.to_axis(self.column(name)) for name, scale in self.scales.items()}
        return pd.DataFrame(places, pd.RangeIndex(len(self.codes)))

    def spillover(self, population: str, antigens: pd.Series) -> dict[str, str]:
        """The channels that, within one population, only follow a brighter one of another antigen;
        and that one."""
        rows, kind = np.flatnonzero(self.is_a(population)), next(iter(self.scales.values())).kind
        if len(rows) < MIN_CORRELATED_CELLS or kind != "intensity":
            return {}
        values = pd.DataFrame(self.values[rows].toarray(), columns=self.markers)
        level, stained = values.median(), antigens[self.markers].to_numpy()
        together = (values.rank().corr() > SPILLOVER_CORRELATION) & (stained[:, None] != stained)
        sources = {m: level[together[m]].idxmax() for m in self.markers if together[m].any()}
        return {m: str(source) for m, source in sources.items() if level[source] > 2 * level[m]}

    def is_a(self, population: str) -> np.ndarray:
        return self.codes == self.populations.index(population)

    def sizes(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The summed weights of each population, among some of the cells."""
        return np.bincount(self.codes[which], self.weights[which], len(self.populations))

    def part(self, mask: np.ndarray) -> SortCells:
        """Some of the cells, weighted so that each population is as common as before."""
        codes = self.codes[mask]
        weights = self.weights[mask] * self.sizes()[codes] / self.sizes(mask)[codes]
        per_cell = {name: getattr(self, name)[mask] for name in ("values", "rows", "donors")}
        return replace(self, codes=codes, weights=weights, **per_cell)

    def at_frequencies(self, frequencies: Mapping[str, float]) -> SortCells:
        """With these populations at these shares. The others fill the rest, in proportion."""
        sizes = self.sizes()
        shares = np.array([frequencies.get(name, np.nan) for name in self.populations])
        free = np.isnan(shares)
        shares[free] = max(1 - np.nansum(shares), 0) * sizes[free] / sizes[free].sum()
        return replace(self, weights=self.weights * shares[self.codes] / sizes[self.codes])


def sort_cells(reference: Reference, markers: Sequence[str], donor: str | None) -> SortCells:
    """The cells in memory, unlabelled and dropped ones included, weighted to their true numbers.

    RNA is given per 10,000 of a cell's total, without any logarithm.
    """
    scan, settings = reference.reading.scan, reference.settings
    names = []
    for label in reference.reading.labels.categories:
        merged = settings.merge.get(label, label)
        kept = merged in reference.types and label not in settings.drop
        names.append(merged if kept else f"{label} (left out)")
    names.append(f"other {UNLABELLED}" if UNLABELLED in reference.types else UNLABELLED)
    groups = scan.sample.codes
    populations = tuple(dict.fromkeys([*reference.types, *(names[g] for g in np.unique(groups))]))
    columns, transform = reference.genes.positions(markers), reference.transform
    sample, is_protein = scan.sample, measures_protein(reference)
    scales = [Scale(transform.kind, float(c)) for c in transform.cofactor_of(columns)]
    values = sample.raw[:, columns].astype(np.float64)
    if not is_protein:
        linear = sample.raw.copy() if transform.kind == "log" else sample.raw
        linear.data, values.data = transform.linear(linear.data), transform.linear(values.data)
        values = sparse.diags(TARGET_TOTAL / row_sums(linear).clip(1e-9)) @ values
    column, donor_names, donors = _samples(reference, donor)
    present, donors = np.unique(donors[sample.rows], return_inverse=True)
    return SortCells(
        markers=pd.Index(markers),
        values=values.tocsc(),
        scales=dict(zip(markers, scales, strict=True)),
        is_protein=is_protein,
        background=_background(reference),
        populations=populations,
        codes=pd.Index(populations).get_indexer(names)[groups],
        weights=scan.summary.sizes[groups] / np.bincount(groups)[groups],
        rows=sample.rows,
        donors=donors,
        donor_names=tuple(donor_names[k] for k in present),
        donor_column=column,
    )


def _background(reference: Reference) -> float:
    if (kind := reference.transform.kind) == "intensity":
        return 0.0
    return float(Scale(kind).to_axis(np.quantile(reference.summary.raw_mean.min(axis=0), 0.25)))


def _samples(reference: Reference, column: str | None) -> tuple[str | None, list[str], np.ndarray]:
    """The groups of a column, within each file. "auto" means the reference's donors or, if those
    have too few cells to show their peaks, a column that groups them, such as their study."""
    donors, obs = reference.donors, reference.source.obs
    if column == "auto" and not _shows_peaks(donors.codes):
        for coarser in donor_columns(obs, reference.reading.label):
            _, names, codes = _samples(reference, coarser)
            if _shows_peaks(codes) and pd.Series(codes).groupby(donors.codes).nunique().max() == 1:
                return coarser, names, codes
    if column is not None and column in ("auto", donors.column):
        return donors.column, list(donors.names), donors.codes
    if column is not None and column not in obs.columns:
        raise PanelsmithError(
            f"The cells have no column '{column}'. Choose among {name_some(obs.columns, 20)}."
        )
    names, codes = _groups(obs, column)
    pairs, codes = np.unique(donors.file[donors.codes] * len(names) + codes, return_inverse=True)
    files = [donors.files[k] for k in pairs // len(names)]
    own = [names[k] for k in pairs % len(names)]
    if len(donors.files) > 1 and column:
        own = [f"{file}: {name}" for file, name in zip(files, own, strict=True)]
    return column, own if column else files, codes


def samples_of(other: Dataset, column: str | None) -> np.ndarray:
    """Each of some other cells' sample: by a plan's own column, else by any with large groups."""
    for name in [column] if column in other.obs.columns else donor_columns(other.obs):
        if _shows_peaks(codes := _groups(other.obs, name)[1]) or name == column:
            return codes
    return np.zeros(len(other.obs), dtype=np.intp)


def _shows_peaks(codes: np.ndarray) -> bool:
    return bool(len(codes) and np.median(np.bincount(codes)) >= MIN_SAMPLE_FOR_PEAKS)


def _groups(obs: pd.DataFrame, column: str | None) -> tuple[list[str], np.ndarray]:
    """The groups of a column, and each cell's. Without such a column all cells form one."""
    if column not in obs.columns:
        return [NOT_STATED], np.zeros(len(obs), dtype=np.intp)
    groups = read_labels(obs, str(column))
    names = [*groups.categories, NOT_STATED] if groups.isna().any() else [*groups.categories]
    return names, groups.codes.astype(np.intp) % len(names)


def hold_out(tube: SortCells, ids: pd.Index, seed: int) -> np.ndarray:
    """Mask of a quarter of each population, and of any cells beyond what the search needs.

    Cells are drawn by their id, so that the order of the file does not matter.
    """
    names = ids[tube.rows].astype(str).to_numpy(dtype=object)
    draws = pd.Series(pd.util.hash_array(names, hash_key=f"{seed:016d}", categorize=False))
    places = draws.groupby(tube.codes).rank(method="first").to_numpy()
    searched = np.floor((1 - HELD_OUT) * np.bincount(tube.codes)).astype(int)
    return places > np.minimum(searched, cells_per_type(searched, MAX_SEARCHED))[tube.codes]
