"""Judge each probe of a run against the others.

Cells are typed without the probe, and parted into those that should show it and those that should
not. A sound probe tells the two apart. One that does not is unspecific if it has counts, and failed
if it has no more than the background.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from panelsmith.evidence.caller import KnownCells
from panelsmith.evidence.calls import GROUP_LIKENESS, Judge

WORKED, WEAK, FAILED = "worked", "weak", "failed"
UNSPECIFIC, CANNOT_TELL = "unspecific", "cannot tell"
PROBE_WORDS = {
    WORKED: "worked",
    WEAK: "weak",
    FAILED: "failed",
    UNSPECIFIC: "unspecific",
    CANNOT_TELL: "could not be judged",
}
FOLDS, FEWEST_CELLS, FEWEST_EXPECTED = 12, 30, 20
CLEAR, SURE = 3.0, 2.0  # Standard errors.
SOME_CONTRAST, STRONG_CONTRAST, MARKS = 1.5, 4.0, 0.3
TOGETHER, LUMPY = 0.1, 4.0
DIM, FAINT, FLAT, ABSENT = 0.2, 1.5, 1.1, 0.1


@dataclass(frozen=True, eq=False)
class Contrast:
    """By gene: mean counts in the cells that should show it (`on`) and in the others, and the ratio
    that the reference predicts. The tests are on square roots, which one bright cell cannot sway:
    `excess` is their ratio less 1, and `rise` their slope on the log of the cell's other counts."""

    on: np.ndarray
    off: np.ndarray
    predicted: np.ndarray
    excess: np.ndarray
    excess_error: np.ndarray
    rise: np.ndarray
    rise_error: np.ndarray


def judge_probes(
    known: KnownCells, judge: Judge, counts: np.ndarray, controls: float | None
) -> pd.DataFrame:
    """One row a gene, with its `verdict`, the `reason`, and the numbers behind them."""
    seen, cells, total = _contrasts(known, judge, counts), max(len(counts), 1), counts.sum(axis=0)
    in_reference = np.bincount(judge.best, minlength=known.types) @ known.profiles + 1e-9
    usual = max(float(np.median(total / in_reference)), 1e-9)
    efficiency = total / in_reference / usual
    background = cells * (np.quantile(seen.off, 0.1) / 4 if controls is None else controls)
    silent = (efficiency < DIM) & (total <= 2 * background + 1)
    due = np.maximum(usual * in_reference, 4 * background * (total == 0)) >= FEWEST_EXPECTED

    can_show = seen.predicted >= SOME_CONTRAST
    faint = seen.on < seen.off * np.minimum(FAINT, seen.predicted**0.3)
    at_most = 1 + seen.excess + SURE * seen.excess_error
    # Real molecules are commoner in larger cells. Without that too, less proof of flatness will do.
    adrift = seen.rise < CLEAR * seen.rise_error
    follows = can_show & (seen.excess > (CLEAR + 1.5 * adrift) * seen.excess_error)
    flat = np.where(
        adrift,
        can_show & (at_most < seen.predicted**0.4),
        (seen.predicted >= STRONG_CONTRAST) & (at_most < FLAT),
    )
    adrift &= seen.rise + SURE * seen.rise_error < np.median(seen.rise) / 2
    brightest_here = known.profiles[judge.found].max(axis=0, initial=0)
    elsewhere = brightest_here < ABSENT * known.profiles.max(axis=0)
    # A stray probe can itself hide a type, or make cells odd. It shows in bright cells that no
    # other gene goes with; an absent type leaves only an even background.
    company = _has_company(counts)
    elsewhere &= (
        company | ~adrift | ((counts**2).sum(axis=0) - total**2 / cells < LUMPY * total + 1)
    )
    always = np.ones(len(total), dtype=bool)
    cases = [
        (always & (cells < FEWEST_CELLS), CANNOT_TELL, "too few cells"),
        (always & (not judge.fits), CANNOT_TELL, "the reference does not fit the run"),
        (follows & (efficiency < DIM), WEAK, "in the right types, but dim"),
        (follows & faint, WEAK, "hardly stands out in the right types"),
        (follows, WORKED, "highest in the types that should show it"),
        (elsewhere & ~(due & (total == 0)), CANNOT_TELL, "the types that show it were not found"),
        (silent & due, FAILED, "no more counts than background"),
        (silent, CANNOT_TELL, "in the reference, the types found here hardly show it"),
        (
            always & (judge.is_one_type and not judge.has_learned),
            CANNOT_TELL,
            "nearly all cells are of one type",
        ),
        (
            company & _marks_strangers(judge, counts),
            CANNOT_TELL,
            "highest in cells that fit no known type",
        ),
        (_stands_alone(judge), CANNOT_TELL, "no other gene marks its type, to check it by"),
        (flat, UNSPECIFIC, "no higher in the types that should show it"),
        (adrift, UNSPECIFIC, "follows neither the types nor a cell's other counts"),
        (~can_show, CANNOT_TELL, "the types found here should show it about equally"),
        (always, CANNOT_TELL, "too little signal to judge"),
    ]
    case = np.argmax([holds for holds, _, _ in cases], axis=0)
    return pd.DataFrame([cases[k][1:] for k in case], columns=["verdict", "reason"]).assign(
        mean_count=total / cells,
        efficiency=efficiency,
        where_expected=seen.on,
        elsewhere=seen.off,
        predicted_ratio=seen.predicted,
    )


def _stands_alone(judge: Judge) -> np.ndarray:
    """Genes whose brightest type has no other marker."""
    expected = judge.caller.expected
    marks, own = expected > MARKS, expected.argmax(axis=0)
    return marks.any(axis=0) & (marks.sum(axis=1)[own] == 1)


def _has_company(counts: np.ndarray) -> np.ndarray:
    """Genes that rise and fall with some other gene."""
    if len(counts) < FEWEST_CELLS:
        return np.zeros(counts.shape[1], dtype=bool)
    centred = np.sqrt(counts) - np.sqrt(counts).mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-12
    together = np.sort(centred.T @ centred, axis=1)[:, :-1].max(axis=1, initial=0)
    return together > max(TOGETHER, 2 * CLEAR / np.sqrt(len(counts)))


def _marks_strangers(judge: Judge, counts: np.ndarray) -> np.ndarray:
    """Genes that may well mark a type which the reference lacks."""
    odd = judge.likeness < GROUP_LIKENESS
    if odd.all() or not odd.any():
        return np.zeros(counts.shape[1], dtype=bool)
    roots = np.sqrt(counts)
    error = roots.std(axis=0) * np.sqrt(1 / odd.sum() + 1 / (~odd).sum())
    clear = roots[odd].mean(axis=0) - roots[~odd].mean(axis=0) > (CLEAR + 1) * error
    return clear & (counts[odd].mean(axis=0) > FAINT * counts[~odd].mean(axis=0))


def _contrasts(known: KnownCells, judge: Judge, counts: np.ndarray) -> Contrast:
    genes = counts.shape[1]
    found = np.zeros((7, genes))
    if len(counts) < FEWEST_CELLS or genes < 2 or not judge.found.any():
        return Contrast(*found)
    folds = np.arange(genes) % (genes if genes <= 5 * FOLDS else FOLDS)
    totals, known_totals = counts.sum(axis=1), known.profiles.sum(axis=1)
    for fold in np.unique(folds):
        others = np.where(folds == fold, counts.mean(axis=0), counts)  # Not even through depth.
        scores = judge.caller.scores(others, folds != fold)
        chances = softmax(np.where(judge.found, scores, -np.inf), axis=1)
        best = chances.argmax(axis=1)
        for gene in np.flatnonzero(folds == fold):
            # Halfway between a count and a share: cell sizes differ less in images.
            share = known.profiles[:, gene] / np.sqrt(known_totals)
            rest = np.log1p(totals - counts[:, gene])
            found[:, gene] = _contrast(counts[:, gene], chances @ share, rest, best)
    return Contrast(*found)


def _contrast(
    counts: np.ndarray, expected: np.ndarray, log_size: np.ndarray, best: np.ndarray
) -> tuple[float, ...]:
    """Cells weigh by how far their `expected` level lies above or below the mean."""

    def within_types(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(best, values) / np.maximum(np.bincount(best), 1))[best]

    roots, size = np.sqrt(counts), within_types(log_size)
    left, scale = within_types(roots), max(roots.mean(), 1e-9) * (size @ size + 1e-9)
    rise, rise_error = size @ left / scale, np.sqrt(size**2 @ left**2) / scale
    sizes = np.exp((log_size - log_size.mean()).clip(-1.5, 1.5))
    roots = roots / sizes ** (np.clip(rise, 0, 1) * (rise > CLEAR * rise_error))
    lean = expected - expected.mean()
    on, off = (side / max(side.sum(), 1e-300) for side in (lean.clip(min=0), (-lean).clip(min=0)))
    base, error = max(off @ roots, 1e-9), roots.std() * np.linalg.norm(on - off)
    even = counts / sizes ** np.clip(2 * rise, 0, 1)
    predicted = on @ expected / (off @ expected + 1e-300)
    return (
        on @ even,
        off @ even,
        predicted,
        (on - off) @ roots / base,
        error / base,
        rise,
        rise_error,
    )
