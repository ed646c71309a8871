"""Give each marker a dye, so that every marker is resolved as well as it can be."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from panelsmith.assays.facs.colours.dyes import Optics

CLASH_COST, SIMILAR_COST = 1e6, 10.0  # Both far above what resolution costs, about 1 a colour.
SIMILAR = 0.65  # Below the 0.8 that cores avoid, by the error of our modelled similarities.
PHOTON_NOISE = 0.5  # The variance that one unit of signal adds, against a background of 1.


@dataclass(frozen=True, eq=False)
class ColourProblem:
    """One row a colour. `price` is colours by dyes, and infinite where a dye is not on offer.

    `overlap[j, i]` is the share of the cells in which j is read that also carry i.
    """

    optics: Optics
    levels: np.ndarray
    overlap: np.ndarray
    price: np.ndarray

    def noise(self, panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For panels (rows of dyes): each colour's variance in unstained cells, and what each
        other colour adds to it.

        With signatures M and the unmixing U = (M M')^-1 M, these are sum_k U_jk^2, and
        sum_k U_jk^2 M_ik times the signal of i, since photon counts vary as their mean.
        """
        optics, size = self.optics, panels.shape[1]
        seen = optics.signatures[panels]
        if not optics.spectral:  # Compensation uses only the detectors that have a dye.
            used = optics.detector[panels][:, :, None] == np.arange(seen.shape[2])
            seen = seen * used.any(axis=1, keepdims=True)
        gram = seen @ seen.swapaxes(1, 2) + 1e-6 * np.eye(size)
        weights = (np.linalg.inv(gram) @ seen) ** 2
        signal = self.overlap * (self.levels * optics.brightness[panels])[:, None, :]
        return weights.sum(axis=2), PHOTON_NOISE * (weights @ seen.swapaxes(1, 2)) * signal

    def cost(self, panels: np.ndarray) -> np.ndarray:
        """Over colours: 1 / stain index, the noise of unmixing, the prices and the penalties."""
        background, spread = self.noise(panels)
        signal = self.levels * self.optics.brightness[panels]
        blur = np.sqrt(background + spread.sum(axis=2)) / signal
        first, second = (panels[:, side] for side in np.triu_indices(panels.shape[1], 1))
        excess = np.maximum(self.optics.similarity[first, second] - SIMILAR, 0) / (1 - SIMILAR)
        pairs = CLASH_COST * self.optics.clashes(first, second) + SIMILAR_COST * excess
        own = self.price[np.arange(panels.shape[1]), panels] + blur
        return (own + np.sqrt(background)).sum(axis=1) + pairs.sum(axis=1)


def assign_dyes(problem: ColourProblem) -> np.ndarray:
    """Each colour's row in the table of dyes. Clashes remain only where they cannot be avoided."""
    alone = problem.price + 1 / np.outer(problem.levels, problem.optics.brightness + 1e-9)
    return _improved(problem, _matched(problem, alone))


def _matched(problem: ColourProblem, costs: np.ndarray) -> np.ndarray:
    """The cheapest panel with one colour a detector, which uses the most of the lab's own."""
    detectors, size = problem.optics.detector, len(costs)
    reads = detectors == np.unique(detectors[detectors >= 0])[:, None]
    # A spare place for each colour takes any dye, at the cost of a clash.
    places = np.vstack([np.where(reads, 0, np.inf), np.full((size, len(detectors)), CLASH_COST)])
    choices = costs[:, None, :] + places
    rows, columns = linear_sum_assignment(choices.min(axis=2))
    return np.asarray(choices.argmin(axis=2)[rows, columns])


def _improved(problem: ColourProblem, panel: np.ndarray) -> np.ndarray:
    """Give one colour after another its best dye, swapping if that is taken, until none gains."""
    best, size = problem.cost(panel[None])[0], len(panel)
    colour = unchanged = 0
    while unchanged < size:
        dyes = np.flatnonzero(np.isfinite(problem.price[colour]))
        trials = np.where(problem.optics.clashes(dyes[:, None], panel), panel[colour], panel)
        trials[:, colour] = dyes
        costs = problem.cost(trials)
        unchanged += 1
        if costs.min() < best - 1e-6:
            panel, best, unchanged = trials[costs.argmin()], costs.min(), 0
        colour = (colour + 1) % size
    return panel
