"""Judge each probe of a run against the others.

Cells are typed without the probe, and parted into those that should show it and those that should
not. A sound probe tells the two apart. One that does not is blamed only if nothing else explains
it: it has failed if it has no more counts than the background, and else it is unspecific.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, softmax

from panelsmith.evidence.calls import TYPE_SIMILARITY, Caller

WORKED, WEAK, FAILED = "worked", "weak", "failed"
UNSPECIFIC, CANNOT_TELL = "unspecific", "cannot tell"
FAULTY = (FAILED, UNSPECIFIC)
CELLS_TO_JUDGE, COUNTS_DUE = 30, 20
FOLDS, GENES_LEFT_OUT_SINGLY = 12, 60
CLEAR_Z, UPPER_Z, PATTERN_Z = 3.0, 2.0, 6.0
"""Standard errors: for an effect to count, for its upper bound, and for a correlation to count."""
SOME_CONTRAST, STRONG_CONTRAST, WEAK_CONTRAST, FLAT_CONTRAST = 1.5, 4.0, 1.5, 1.1
"""Ratios of counts where expected to counts elsewhere: two as predicted, and two as measured."""
MARKER_CENTRE, CO_EXPRESSION, SPATIAL_CORRELATION = 0.3, 0.1, 0.05
DIM_EFFICIENCY, BRIGHT_EFFICIENCY = 0.2, 3.0
ABSENT_LEVEL = 0.25
"""A gene's types are absent if none that was found has this share of its highest level."""


@dataclass(frozen=True, eq=False)
class ProbeCounts:
    """The `counts` of the cells that a run is learned from, for every probe to be judged.

    `profiles` are the reference's mean counts by type, `graph` links neighbouring cells, and
    `controls` is the mean count of a negative control.
    """

    counts: np.ndarray
    profiles: np.ndarray
    graph: sparse.csr_matrix
    controls: float | None


@dataclass(frozen=True, eq=False)
class Contrast:
    """By gene: mean counts in the cells that should show it (`on`) and in the others, and the ratio
    that the reference predicts. The tests are on square roots, which one bright cell cannot sway:
    `excess` is their ratio less 1, and `slope` theirs on the log of the cell's other counts."""

    on: np.ndarray
    off: np.ndarray
    predicted: np.ndarray
    excess: np.ndarray
    excess_error: np.ndarray
    slope: np.ndarray
    slope_error: np.ndarray


def judge_probes(run: ProbeCounts, caller: Caller, used: np.ndarray) -> pd.DataFrame:
    """One row a probe, with its `verdict`, the `reason`, and the numbers behind them.

    The `caller` names cells by the probes at the positions `used`.
    """
    counts, profiles, cells = run.counts, run.profiles, max(len(run.counts), 1)
    seen, total = _contrasts(run, caller, used), counts.sum(axis=0, dtype=float)
    predicted = np.bincount(caller.best, minlength=len(profiles)) @ profiles + 1e-9
    usual = max(float(np.median((total / predicted)[used])), 1e-9)
    efficiency = total / predicted / usual
    level = np.quantile(seen.off[used], 0.1) / 4 if run.controls is None else run.controls
    dim = efficiency < DIM_EFFICIENCY
    silent = dim & (total <= 2 * cells * level + 1)
    due = usual * predicted >= COUNTS_DUE

    can_show = seen.predicted >= SOME_CONTRAST
    faint = seen.on < seen.off * np.minimum(WEAK_CONTRAST, seen.predicted**0.3)
    upper_z = max(UPPER_Z, -ndtri(1 / len(total)))  # Among thousands, some look flat by chance.
    at_most = 1 + seen.excess + upper_z * seen.excess_error
    # Real transcripts rise with cell size. A probe that does not is held to stricter limits.
    ignores_size = seen.slope < CLEAR_Z * seen.slope_error
    follows = can_show & (seen.excess > (CLEAR_Z + 1.5 * ignores_size) * seen.excess_error)
    flat = np.where(
        ignores_size,
        can_show & (at_most < seen.predicted**0.4),
        (seen.predicted >= STRONG_CONTRAST) & (at_most < FLAT_CONTRAST),
    )
    ignores_size &= seen.slope + upper_z * seen.slope_error < np.median(seen.slope) / 2
    co_expressed, patterned, in_unknown_cells = _signs_of_real_signal(run, caller, used)
    # To blame a probe takes many cells of its types: a few may be miscalled cells of a relative.
    absent, unfound = (
        profiles[types].max(axis=0, initial=0) < ABSENT_LEVEL * profiles.max(axis=0)
        for types in (caller.present(CELLS_TO_JUDGE), caller.present())
    )
    # An unspecific probe can make its own type look absent, but is then far too bright.
    absent &= co_expressed | ~ignores_size | (efficiency < BRIGHT_EFFICIENCY)
    cases = [
        (cells < CELLS_TO_JUDGE, CANNOT_TELL, "too few cells"),
        ((total == 0) & (4 * cells * level >= COUNTS_DUE), FAILED, "no counts at all"),
        (not caller.fits, CANNOT_TELL, "the reference does not fit the run"),
        (follows & dim, WEAK, "in the right types, but dim"),
        (follows & faint, WEAK, "hardly stands out in the right types"),
        (follows, WORKED, "highest in the types that should show it"),
        (patterned, CANNOT_TELL, "forms a pattern in the tissue that the reference does not have"),
        (silent & due & (~unfound | (total == 0)), FAILED, "no more counts than background"),
        (absent, CANNOT_TELL, "the types that show it are rare or absent here"),
        (silent, CANNOT_TELL, "in the reference, the types found here hardly show it"),
        (caller.is_one_type and not caller.has_learned, CANNOT_TELL, "most cells are of one type"),
        (co_expressed & in_unknown_cells, CANNOT_TELL, "highest in cells that fit no known type"),
        (_only_markers(caller, used, len(total)), CANNOT_TELL, "no other gene marks its type"),
        (dim & (total < np.median(total)), CANNOT_TELL, "too dim to judge"),
        (flat, UNSPECIFIC, "no higher in the types that should show it"),
        (ignores_size, UNSPECIFIC, "follows neither the types nor a cell's other counts"),
        (~can_show, CANNOT_TELL, "the types found here should show it about equally"),
        (True, CANNOT_TELL, "too little signal to judge"),
    ]
    case = np.argmax([np.broadcast_to(holds, total.shape) for holds, _, _ in cases], axis=0)
    return pd.DataFrame([cases[k][1:] for k in case], columns=["verdict", "reason"]).assign(
        mean_count=total / cells,
        efficiency=efficiency,
        where_expected=seen.on,
        elsewhere=seen.off,
        predicted_ratio=seen.predicted,
    )


def judge_unknown(counts: np.ndarray) -> pd.DataFrame:
    """Rows for probes whose genes the reference lacks. Only a dead one can be told."""
    total = counts.sum(axis=0, dtype=float)
    dead = (total == 0) & (len(counts) >= CELLS_TO_JUDGE)
    return pd.DataFrame({"verdict": np.where(dead, FAILED, CANNOT_TELL)}).assign(
        reason=np.where(dead, "no counts at all", "not in the reference"),
        mean_count=total / max(len(counts), 1),
    )


def _only_markers(caller: Caller, used: np.ndarray, genes: int) -> np.ndarray:
    """Genes whose brightest type has no other marker to find its cells by."""
    centres = caller.scorer.reference_centres
    marks, alone = centres > MARKER_CENTRE, np.zeros(genes, dtype=bool)
    alone[used] = marks.any(axis=0) & (marks.sum(axis=1)[centres.argmax(axis=0)] == 1)
    return alone


def _signs_of_real_signal(run: ProbeCounts, caller: Caller, used: np.ndarray) -> np.ndarray:
    """Three masks: genes that rise and fall with another gene, that do so with their own level in
    neighbouring cells (Moran's I), and that are highest in the cells that resemble no type."""
    counts, signs = run.counts, np.zeros((3, run.counts.shape[1]), dtype=bool)
    if len(counts) < CELLS_TO_JUDGE:
        return signs
    roots = np.sqrt(counts, dtype=np.float32)
    roots -= roots.mean(axis=0)
    roots /= np.linalg.norm(roots, axis=0) + 1e-12
    correlations = roots[:, used].T @ roots
    correlations[np.arange(len(used)), used] = 0
    signs[0] = correlations.max(axis=0) > max(CO_EXPRESSION, PATTERN_Z / np.sqrt(len(counts)))

    odd = caller.similarity < TYPE_SIMILARITY
    if odd.any() and not odd.all():
        z = odd @ roots / np.sqrt(odd.mean() * (~odd).mean())
        higher = counts[odd].mean(axis=0) > WEAK_CONTRAST * counts[~odd].mean(axis=0)
        signs[2] = higher & (z > CLEAR_Z + 1)

    if links := run.graph.sum():
        # Large cells lie together too, which says nothing about any one probe.
        size = np.sqrt(counts.sum(axis=1, dtype=np.float32))
        size -= size.mean()
        roots -= np.outer(size, size @ roots / (size @ size + 1e-12))
        moran = np.einsum("cg,cg->g", roots, run.graph @ roots) * len(counts) / links
        signs[1] = moran > max(SPATIAL_CORRELATION, PATTERN_Z * np.sqrt(2 / links))
    return signs


def _contrasts(run: ProbeCounts, caller: Caller, used: np.ndarray) -> Contrast:
    counts, found = run.counts, np.zeros((7, run.counts.shape[1]))
    if len(counts) < CELLS_TO_JUDGE or len(used) < 2 or not caller.present().any():
        return Contrast(*found)
    folds = np.full(counts.shape[1], -1)
    folds[used] = np.arange(len(used)) % (FOLDS if len(used) > GENES_LEFT_OUT_SINGLY else len(used))
    markers, totals = counts[:, used].astype(float), counts.sum(axis=1, dtype=float)
    # Halfway between a count and a share: cell sizes differ less in images.
    shares = run.profiles / np.sqrt(run.profiles.sum(axis=1, keepdims=True))
    for fold in np.unique(folds):
        kept = folds[used] != fold
        others = np.where(kept, markers, markers.mean(axis=0))  # So its counts add no depth.
        scores = caller.scorer.scores(others, kept)
        chances = softmax(np.where(caller.present(), scores, -np.inf), axis=1)
        best = chances.argmax(axis=1)
        for gene in np.flatnonzero(folds == fold):
            own = counts[:, gene].astype(float)
            found[:, gene] = _contrast(own, chances @ shares[:, gene], np.log1p(totals - own), best)
    return Contrast(*found)


def _contrast(
    counts: np.ndarray, expected: np.ndarray, log_size: np.ndarray, best: np.ndarray
) -> tuple[float, ...]:
    """Cells weigh by how far their `expected` level lies above or below the mean."""

    def within_types(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(best, values) / np.maximum(np.bincount(best), 1))[best]

    roots, size = np.sqrt(counts), within_types(log_size)
    left, scale = within_types(roots), max(roots.mean(), 1e-9) * (size @ size + 1e-9)
    slope, slope_error = size @ left / scale, np.sqrt(size**2 @ left**2) / scale
    sizes = np.exp((log_size - log_size.mean()).clip(-1.5, 1.5))
    roots = roots / sizes ** (np.clip(slope, 0, 1) * (slope > CLEAR_Z * slope_error))
    lean = expected - expected.mean()
    on, off = (side / max(side.sum(), 1e-300) for side in (lean.clip(min=0), (-lean).clip(min=0)))
    base, error = max(off @ roots, 1e-9), roots.std() * np.linalg.norm(on - off)
    even = counts / sizes ** np.clip(2 * slope, 0, 1)
    predicted, excess = on @ expected / (off @ expected + 1e-300), (on - off) @ roots / base
    return on @ even, off @ even, predicted, excess, error / base, slope, slope_error
