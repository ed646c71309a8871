"""The familiar baseline: each type's best t-test markers in turn."""

from __future__ import annotations

import numpy as np

from panelsmith.reference.summary import TypeSummary
from panelsmith.selection.budget import fill_slots
from panelsmith.selection.problem import Problem, Solution


def welch_scores(summary: TypeSummary) -> np.ndarray:
    """Welch's t of each type against all other cells, types by genes."""
    cells = summary.sizes[:, None]
    others = cells.sum() - cells
    sums = cells * summary.mean
    squares = (cells - 1) * summary.variance + sums * summary.mean
    other_mean = (sums.sum(axis=0) - sums) / others
    other_variance = (squares.sum(axis=0) - squares - others * other_mean**2) / (others - 1)
    error = summary.variance / cells + np.maximum(other_variance, 0) / others
    return (summary.mean - other_mean) / np.sqrt(np.maximum(error, 1e-12))


def top_de(problem: Problem) -> Solution:
    """Take every type's best marker, then every type's second best, and so on.

    The objective is the mean t of the chosen genes, each in the type that it marks best.
    """
    candidates = problem.by_name(np.flatnonzero(problem.allowed))
    all_scores = welch_scores(problem.reference.summary)
    scores = all_scores[:, candidates][problem.weights.any(axis=1)].round(8)
    rounds = np.argsort(-scores, axis=1, kind="stable").T
    # Within a round the strongest marker goes first, which matters when m is under the types.
    strength = np.take_along_axis(scores.T, rounds, axis=0)
    turns = np.take_along_axis(rounds, np.argsort(-strength, axis=1, kind="stable"), axis=1).ravel()
    _, first_turn = np.unique(turns, return_index=True)
    chosen = fill_slots(problem, candidates[turns[np.sort(first_turn)]])
    return Solution(chosen, float(all_scores[:, chosen].max(axis=0).sum() / max(len(chosen), 1)))
