"""Otsu's threshold."""

from __future__ import annotations

import numpy as np


def otsu(levels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split histograms in two so that the variance between the classes is greatest.

    `levels` ascend, and `weights` has them along its last axis. Returns the position of the low
    class's last level, and the means of the low and the high class. A histogram with one occupied
    level has position 0 and means of NaN.
    """
    below, moment = weights.cumsum(axis=-1), (weights * levels).cumsum(axis=-1)
    above = below[..., -1:] - below
    both = (below > 0) & (above > 1e-9 * below)
    low = moment / np.where(both, below, np.nan)
    high = (moment[..., -1:] - moment) / np.where(both, above, np.nan)
    cut = np.nan_to_num(below * above * (high - low) ** 2).argmax(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(means, cut, axis=-1)[..., 0] for means in (low, high))
    return cut[..., 0], low, high
