"""Where each gene is detected, and which genes are too unspecific to order."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtr

from panelsmith.genes.families import FAMILIES, family_members
from panelsmith.reference.reference import Reference
from panelsmith.selection.constants import TINY_TYPE

UNSPECIFIC = ("mitochondrial", "ribosomal", "stress", "sex", "ubiquitous", "unnamed")
TITLES = {**{name: FAMILIES[name].title for name in UNSPECIFIC}, "everywhere": "High everywhere"}
BRIGHTEST_SHARE, FLAT_FOLD = 0.03, 4
LARGEST_TARGETED_FILE = 200
"""The genes of a smaller file were all chosen for a reason."""
DETECTABLE_SHARE, DETECTABLE_CELLS = 0.05, 3


def shares_seen(reference: Reference) -> np.ndarray:
    """Detection rates. A stain is never zero, so it is seen in the upper half of its range."""
    summary = reference.summary
    if reference.transform.is_rna:
        return summary.detection_rate
    middle = (summary.mean.min(axis=0) + summary.mean.max(axis=0)) / 2
    return ndtr((summary.mean - middle) / np.sqrt(summary.variance + 1e-9))


def share_lacking(reference: Reference) -> np.ndarray:
    """For each gene, the share of all cells in which it is not seen."""
    sizes = reference.summary.sizes
    return (1 - sizes @ shares_seen(reference) / sizes.sum()).clip(0)


def say_of(reference: Reference) -> np.ndarray:
    """How much each type counts, from 0 to 1. Only a tiny type counts much less than 1."""
    return reference.summary.sizes / (reference.summary.sizes + TINY_TYPE)


def highest_other(values: np.ndarray, weights: np.ndarray, types: np.ndarray) -> np.ndarray:
    """For each of `types`, the highest value among those that it is to be told from."""
    ordered = np.partition(values, -2, axis=0)
    second, first = ordered[-2], ordered[-1]
    highest = np.where(values[types] == first, second, first)
    for row, rivals in enumerate(weights[types] > 0):
        if rivals.sum() < len(values) - 1:
            highest[row] = values[rivals].max(axis=0)
    return highest


def detectable(reference: Reference) -> np.ndarray:
    """Mask of the genes that some type shows in more than the odd cell."""
    return reference.derived(_detectable)


def _detectable(reference: Reference) -> np.ndarray:
    summary = reference.summary
    shown = (summary.detection_rate >= DETECTABLE_SHARE) & (summary.detected >= DETECTABLE_CELLS)
    return np.asarray(shown.any(axis=0))


def usable_genes(reference: Reference) -> np.ndarray:
    """Mask of the genes whose value is not the same in every cell."""
    return reference.derived(_usable_genes).copy()


def _usable_genes(reference: Reference) -> np.ndarray:
    summary = reference.summary
    return (np.ptp(summary.mean, axis=0) > 1e-9) | (summary.variance.max(axis=0) > 1e-9)


def unspecific_families(reference: Reference) -> dict[str, np.ndarray]:
    """The columns of each family in `TITLES`, those that differ most between the types first."""
    return reference.derived(_unspecific_families) if reference.transform.is_rna else {}


def _unspecific_families(reference: Reference) -> dict[str, np.ndarray]:
    masks = {name: family_members(reference.genes, name) for name in UNSPECIFIC}
    masks["everywhere"] = _high_everywhere(reference) & ~np.any([*masks.values()], axis=0)
    return {name: most_varying_first(reference, np.flatnonzero(x)) for name, x in masks.items()}


def most_varying_first(reference: Reference, columns: np.ndarray) -> np.ndarray:
    columns = reference.genes.by_name(columns)
    spread = reference.summary.mean[:, columns].std(axis=0).round(9)
    return columns[np.argsort(-spread, kind="stable")]


def _high_everywhere(reference: Reference) -> np.ndarray:
    """The brightest genes that most cells of every type show, at much the same level."""
    summary = reference.summary
    if len(reference.genes) < LARGEST_TARGETED_FILE:
        return np.zeros(len(reference.genes), dtype=bool)
    sure = summary.sizes >= min(2 * TINY_TYPE, np.sort(summary.sizes)[-2])
    lowest = summary.mean[sure].min(axis=0).round(9)
    bright = lowest > np.quantile(lowest, 1 - BRIGHTEST_SHARE)
    flat = summary.mean.max(axis=0) - lowest < math.log(FLAT_FOLD)
    return bright & flat & (summary.detection_rate[sure].min(axis=0) > 0.5)
