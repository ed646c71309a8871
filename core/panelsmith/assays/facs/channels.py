"""A colour as it is gated: its values, its possible thresholds, and what each would be called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.assays.facs.placement import Placement, placements
from panelsmith.assays.facs.sort_cells import Scale, SortCells

Sign = Literal["+", "-"]
Word = Literal["−", "low", "not high", "not low", "+", "high"]

BINS = 128
DUMP = "dump"
MIN_POPULATION = 10  # A smaller one has no say in what counts as stained.
# A population is stained at three times the background, and clearly so halfway to the brightest.
STAINED_FOLD = 3.0
ALIKE_FOLD, ALL_STAINED_FOLD = 1.5, 6.0
STRAY_SHARE = 0.15  # Of a stained population, this much may lie among the negative cells.
GATE_RANGE = 15.0, 100.0
"""Where a threshold on a modelled stain may lie: between the negative and positive cells."""


@dataclass(frozen=True)
class Boundaries:
    """Where the words for a gate change, as thresholds.

    A gate that keeps the cells below is "-" up to `negative`, and "low" up to `brightest`. One that
    keeps those above is "+" from `dimmest`, and "high" from `bright`.
    """

    dimmest: float
    negative: float
    bright: float
    brightest: float

    def word(self, sign: Sign, threshold: float) -> Word:
        if sign == "-":
            dim = threshold <= self.brightest
            return "−" if threshold <= self.negative else "low" if dim else "not high"
        return (
            "high" if threshold > self.bright else "+" if threshold >= self.dimmest else "not low"
        )


PLAIN = Boundaries(-np.inf, np.inf, np.inf, np.inf)
"""Only + and -: for a dump channel, and for RNA, which does not predict dim and bright."""


@dataclass(frozen=True, eq=False)
class Channel:
    """One marker, or the sum of a dump channel's `features`.

    With a `placement`, values and thresholds are those of the typical sample, and `landmarks` are
    each donor's. `levels` are the thresholds on offer, `bins` say how many of them each searched
    cell lies above, and `passing` is the share of each population that lies above each.
    """

    marker: str
    features: tuple[str, ...]
    scale: Scale
    placement: Placement | None
    landmarks: np.ndarray
    levels: np.ndarray
    bins: np.ndarray
    passing: np.ndarray
    boundaries: Boundaries

    def values(self, cells: SortCells) -> np.ndarray:
        """For cells of the reference."""
        measured = self.scale.summed(cells.columns(self.features))
        return _aligned(measured, self.scale, self.placement, self.landmarks[:, cells.donors])

    def placed_anew(self, features: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """For other cells, given as cells by `features`, by the landmarks of their own samples."""
        measured = self.scale.summed(features)
        if self.placement is None or not len(measured):
            return measured
        places = self.scale.to_axis(measured)
        landmarks = self.placement.landmarks(places, samples, np.ones(len(places)))
        return _aligned(measured, self.scale, self.placement, landmarks[:, samples])

    def by_donor(self, threshold: float) -> np.ndarray:
        """A threshold as it stands in each donor's own values."""
        if self.placement is None:
            return np.full(self.landmarks.shape[1], threshold)
        place = float(self.scale.to_axis(threshold))
        return self.scale.from_axis(self.placement.in_samples(place, self.landmarks))

    @cached_property
    def is_stained(self) -> np.ndarray:
        """For each population, whether most of it lies beyond the negative cells."""
        beyond = self.passing[:, self.levels >= self.boundaries.negative].max(axis=1, initial=0)
        return np.asarray(beyond >= 0.5)

    def boundaries_for(self, code: int) -> Boundaries:
        """A population that is unstained is called negative, even if faintly stained ones pass."""
        end = self.levels[self.levels < self.boundaries.bright].max(
            initial=self.boundaries.negative
        )
        return self.boundaries if self.is_stained[code] else replace(self.boundaries, negative=end)

    def named(self, code: int, *words: Word) -> np.ndarray:
        """Sides (below, above) by levels: a population's gates that go by one of these words."""
        boundaries, levels = self.boundaries_for(code), self.levels
        masks = {
            "−": (0, levels <= boundaries.negative),
            "low": (0, (levels > boundaries.negative) & (levels <= boundaries.brightest)),
            "+": (1, (levels >= boundaries.dimmest) & (levels <= boundaries.bright)),
            "high": (1, levels > boundaries.bright),
        }
        named = np.zeros((2, len(levels)), dtype=bool)
        for word in words:
            named[masks[word][0]] |= masks[word][1]
        if self.scale.kind == "modelled" and self.marker != DUMP:
            named &= (levels >= GATE_RANGE[0]) & (levels <= GATE_RANGE[1])
        return named


def _aligned(
    values: np.ndarray, scale: Scale, placement: Placement | None, landmarks: np.ndarray
) -> np.ndarray:
    if placement is None:
        return values
    return scale.from_axis(placement.aligned(scale.to_axis(values), landmarks))


def as_gated(cells: SortCells, channels: Sequence[Channel]) -> SortCells:
    """The same cells with a column for each of these channels."""
    values = np.array([channel.values(cells) for channel in channels]).reshape(-1, len(cells.codes))
    scales = {channel.marker: channel.scale for channel in channels}
    return replace(
        cells, markers=pd.Index(list(scales)), values=sparse.csc_matrix(values.T), scales=scales
    )


def channels_of(
    marker: str, features: tuple[str, ...], cells: SortCells, searched: np.ndarray
) -> list[Channel]:
    """A marker with one threshold for all and, for protein in several donors, with each rule."""
    scale = cells.scales[features[0]]
    measured = scale.summed(cells.columns(features))
    rules: list[tuple[Placement | None, np.ndarray]] = [
        (None, np.ones((2, len(cells.donor_names))))
    ]
    if cells.is_protein and cells.has_mixed_samples:
        rules += placements(scale.to_axis(measured), cells.donors, cells.weights)
    codes, donors, found = cells.codes[searched], cells.donors[searched], []
    for placement, landmarks in rules:
        values = _aligned(measured[searched], scale, placement, landmarks[:, donors])
        levels = _levels(values, scale, trimmed=placement is not None)
        bins = np.searchsorted(levels, values).astype(np.uint8)
        counts = np.bincount(codes * BINS + bins, minlength=len(cells.populations) * BINS)
        below = counts.reshape(-1, BINS).cumsum(axis=1)
        sizes = below[:, -1]
        passing = 1 - below[:, :-1] / np.maximum(sizes, 1)[:, None]
        large = passing[sizes >= min(MIN_POPULATION, sizes.max())]
        boundaries = PLAIN
        if cells.is_protein and marker != DUMP:
            boundaries = _shades(levels, large, scale, cells.background)
        found.append(
            Channel(
                marker, features, scale, placement, landmarks, levels, bins, passing, boundaries
            )
        )
    return found


def _levels(values: np.ndarray, scale: Scale, trimmed: bool) -> np.ndarray:
    """Evenly spaced on the axis, and rounded first, so the printed thresholds are those used."""
    low, high = scale.to_axis(np.quantile(values, [0.001, 0.999] if trimmed else [0, 1]))
    spaced = scale.from_axis(np.linspace(low, high, BINS - 1, endpoint=False))
    digits = 10.0 ** (2 - np.floor(np.log10(np.maximum(np.abs(spaced), 1e-6))))
    spaced = np.round(np.round(spaced * digits) / digits, 8)
    return np.asarray(np.floor(spaced) if (values == np.round(values)).all() else spaced)


def _quantile(levels: np.ndarray, passing: np.ndarray, share: float) -> np.ndarray:
    """For each population, the first level with at least this share at or below it."""
    return np.asarray(levels[np.minimum((passing > 1 - share).sum(axis=-1), len(levels) - 1)])


def _shades(levels: np.ndarray, passing: np.ndarray, scale: Scale, background: float) -> Boundaries:
    """From the populations' medians. The dimmest one is unstained, unless all are alike: then only
    the `background` of other markers can tell CD45 on every cell from CD34 on none."""
    medians = _quantile(levels, passing, 0.5)
    places = scale.to_axis(medians)
    floor = places.min() if scale.kind == "log" else min(max(places.min(), 0), places.max())
    half = (places.max() - floor) / 2
    if 2 * half < np.log(STAINED_FOLD) and floor > background + np.log(ALL_STAINED_FOLD):
        return Boundaries(levels[0], -np.inf, medians.min(), medians.max())
    if 2 * half < np.log(ALIKE_FOLD):
        return Boundaries(medians.min(), np.inf, medians.max(), np.inf)
    stained = places >= floor + min(np.log(STAINED_FOLD), half)
    clearly = places >= floor + half
    # Where populations overlap, the valley between them is still the end of the negative one.
    valleys = scale.from_axis((places + floor) / 2)
    ends = np.maximum(_quantile(levels, passing, STRAY_SHARE), valleys)
    below = np.append(levels[0], levels)[np.searchsorted(levels, medians.max())]
    negative = max(min(ends[stained].min(), below), levels[0])
    return Boundaries(medians.min(), negative, medians[clearly].min(), max(below, negative))
