"""Set a threshold anew in each sample, from its unlabelled values alone, as a sorter does.

A rule finds two landmarks in a sample's histogram, an origin and a unit. A threshold lies the same
number of units from the origin in every sample. Moving each sample's landmarks onto those of the
typical sample therefore lets one number stand for all of the thresholds.

| Rule | Origin | Unit |
| valley | Otsu's split | the distance between the means of its two classes |
| negative peak | the dimmest peak | the distance to the brightest; with one peak, the usual |
| positive peak | the brightest peak | the same |
| dimmest | the dimmest peak | one on the axis |
| span | the 2nd percentile | the distance to the 98th |
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from panelsmith.reference.otsu import otsu

Rule = Literal["valley", "negative peak", "positive peak", "dimmest", "span"]
STEP, SMOOTHING = 0.05, 0.3  # On the axis, which is about a natural logarithm.
MIN_PROMINENCE = 0.03
TAIL = 0.02
MIN_SAMPLE_CELLS = 15
VALLEY_DEPTH = 0.5  # A valley's density, as a share of the lower peak beside it.


@dataclass(frozen=True, eq=False)
class Placement:
    """A `rule`, and the landmarks of the typical sample."""

    rule: Rule
    origin: float
    unit: float

    def landmarks(self, places: np.ndarray, samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each sample's origin and unit. One with too few cells is taken to be typical."""
        found = _landmarks(self.rule, *_histograms(places, samples, weights))
        return self.completed(found, np.bincount(samples))

    def completed(self, found: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        unknown = np.isnan(found) | (sizes < MIN_SAMPLE_CELLS)
        return np.where(unknown, [[self.origin], [self.unit]], found)

    def aligned(self, places: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """Where these places lie in the typical sample; `landmarks` has a column for each."""
        origin, unit = landmarks
        return np.asarray(self.origin + self.unit * (places - origin) / unit)

    def in_samples(self, place: float, landmarks: np.ndarray) -> np.ndarray:
        """Where a place of the typical sample lies in each sample."""
        origin, unit = landmarks
        return np.asarray(origin + unit * (place - self.origin) / self.unit)


def placements(
    places: np.ndarray, samples: np.ndarray, weights: np.ndarray
) -> list[tuple[Placement, np.ndarray]]:
    """Every rule for one marker, with each sample's landmarks."""
    histograms, options = _histograms(places, samples, weights), []
    for rule in get_args(Rule):
        found = _landmarks(rule, *histograms)
        if (whole := ~np.isnan(found).any(axis=0)).any():
            placement = Placement(rule, *map(float, np.median(found[:, whole], axis=1)))
            options.append((placement, placement.completed(found, np.bincount(samples))))
    return options


def _histograms(
    places: np.ndarray, samples: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bins' centres, and samples by bins: as they are, and smoothed."""
    margin = round(4 * SMOOTHING / STEP)
    # Zeros go just below the least that was measured. Far from it, they would pass for a peak.
    least = pd.Series(np.where(places == 0, np.nan, places)).groupby(samples).transform("min")
    places = np.where(places == 0, np.fmax(least.to_numpy() - np.log(2), 0), places)
    bins = np.round(places / STEP).astype(np.intp)
    centres = np.arange(bins.min() - margin, bins.max() + margin + 1)
    size = (samples.max() + 1) * len(centres)
    counts = np.bincount(samples * len(centres) + bins - centres[0], weights, size)
    counts = counts.reshape(-1, len(centres))
    return centres * STEP, counts, gaussian_filter1d(counts, SMOOTHING / STEP, mode="constant")


def _landmarks(rule: Rule, grid: np.ndarray, counts: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Origins and units, with NaN for what a sample does not show."""
    if rule == "valley":
        _, low, high = otsu(grid, counts)
        return np.array([(low + high) / 2, high - low])
    if rule == "span":
        shares = smooth.cumsum(axis=1) / np.maximum(smooth.sum(axis=1, keepdims=True), 1e-300)
        low, high = (grid[(shares >= share).argmax(axis=1)] for share in (TAIL, 1 - TAIL))
        return np.array([low, high - low])
    low = grid[_first_peak(smooth)]
    high = grid[::-1][_first_peak(smooth[:, ::-1])]
    if rule == "dimmest":
        return np.array([low, np.ones(len(low))])
    return np.array(
        [low if rule == "negative peak" else high, np.where(high > low, high - low, np.nan)]
    )


def _first_peak(density: np.ndarray) -> np.ndarray:
    """In each row, the first summit after which the density clearly falls."""
    highest = np.maximum.accumulate(density, axis=1)
    drop = np.maximum(MIN_PROMINENCE * density.max(axis=1, keepdims=True), 0.1 * highest)
    fallen = (highest - density > drop).argmax(axis=1)
    return np.asarray((density >= highest[np.arange(len(density)), fallen, None]).argmax(axis=1))


def has_valley(places: np.ndarray, weights: np.ndarray, threshold: float | None = None) -> bool:
    """Whether the density at a threshold, or at Otsu's, lies well below the peaks on both sides.

    `places` are on a logarithmic or arcsinh axis.
    """
    if not len(places):
        return False
    grid, [counts], [density] = _histograms(places, np.zeros(len(places), dtype=np.intp), weights)
    if threshold is None:
        threshold = float(np.mean(otsu(grid, counts)[1:]))
    below, above = density[grid <= threshold], density[grid > threshold]
    peak = min(below.max(initial=0), above.max(initial=0))
    return bool(np.interp(threshold, grid, density) < VALLEY_DEPTH * peak)
