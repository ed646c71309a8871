"""Would other cells, or slightly other counts, have given the same panel?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.candidate import Candidate, load_candidate, select_again
from panelsmith.evaluation.folds import MIN_SCORED_CELLS, draw_cells
from panelsmith.evaluation.pairs import gene_effects
from panelsmith.evaluation.settings import EvaluationSettings, Scheme, take_settings
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.cells import Cells, filled
from panelsmith.reference.load import Data
from panelsmith.reference.measurement import pair_confusion
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import DESCRIPTIONS, Values
from panelsmith.selection.design import Design
from panelsmith.selection.problem import Problem, resolve

STEADY_FREQUENCY, EQUIVALENT_CORRELATION = 0.8, 0.8
FRAGILE_RANGE, HARMLESS_RISE = 0.05, 0.01
"""Changes in the share of a pair's cells that is confused."""
DECIDING_GENES = 3
PERTURBATION = 0.05

REQUIRED, KEPT, STEADY, OUTSIDE = "required", "kept", "steady", "only in repeats"
INTERCHANGEABLE = "interchangeable with another gene"
NEEDED = "chosen inconsistently, but a pair of types depends on it"
DISPENSABLE = "chosen inconsistently; no pair of types depends on it"
RESAMPLES = {"subsample": "half of the cells", "perturb": "slightly changed counts"}


@dataclass(frozen=True, eq=False)
class Stability:
    """The `panels` chosen from resamples, without the base panel, and their mean `jaccard` index.

    The index leaves out required and kept genes, which cannot vary; it is NaN if no gene can.
    `genes` has each gene's selection `frequency` and a `finding`. `fragile` lists the pairs of
    types whose overlap ranges from `best` to `worst` among the panels, and the deciding `genes`.
    """

    scheme: Scheme
    jaccard: float
    panels: tuple[tuple[str, ...], ...]
    genes: pd.DataFrame
    fragile: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def frequency(self) -> pd.Series:
        """The share of the resamples that chose each gene."""
        return self.genes["frequency"]

    @property
    def sentences(self) -> tuple[str, ...]:
        """The result in words, the headline first."""
        own = self.genes["finding"][~self.genes["finding"].isin([REQUIRED, KEPT, OUTSIDE])]
        if own.empty or np.isnan(self.jaccard):
            return ("Every gene is required or kept, so other cells could not change the panel.",)
        pairs = counted(len(self.fragile), "pair") if len(self.fragile) else "no pair"
        needed = name_some(own.index[own == NEEDED])
        return (
            f"From {RESAMPLES[self.scheme]}, {(own == STEADY).sum()} of "
            f"{counted(len(own), 'gene')} are nearly always chosen again.",
            f"Two such panels have {self.jaccard:.0%} of their genes in common. The "
            f"differences affect {pairs} of types.",
            *([f"Require {needed}: a pair of types depends on each."] if needed else []),
        )


@public(Design, EvaluationSettings, without=["donor", "folds", "cells", "target", "largest_m"])
def assess_stability(
    data: Data,
    label: str | None = None,
    m: int = 50,
    c: float | None = Design.c,
    *,
    scheme: Scheme = "subsample",
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Stability:
    """Choose the panel `runs` times from other cells, with the same settings.

    Parameters
    ----------
    scheme
        'subsample' draws half of each type's cells, and 'perturb' changes the counts by about 5%.
    """
    settings, design = take_settings(options, ["seed", "runs"]), Design(m=m, c=c, **options)
    candidate = load_candidate(data, label, values, None, design)
    return stability_of(candidate, settings, scheme, progress)


def stability_of(
    candidate: Candidate, settings: EvaluationSettings, scheme: Scheme, progress: Progress = silent
) -> Stability:
    """`assess_stability` for a loaded reference."""
    reference, notes = candidate.reference, []
    problem, sizes = resolve(reference, candidate.design), np.bincount(reference.sample.codes)
    panels, jaccard = resample_panel(candidate, settings, scheme, part(progress, 0, 0.9))
    progress(0.9, "Comparing the panels")
    genes, fragile = compare_resamples(problem, [candidate.columns, *panels])
    names = reference.genes.names
    chosen = tuple((*names[some[len(problem.base) :]], *problem.absent) for some in panels)
    if not candidate.chosen_again:
        notes.append("The settings of these saved genes would choose others even from all cells.")
    if fixed := problem.design.m - problem.slots:
        notes.append(f"Left out, as they cannot vary: {counted(fixed, 'required or kept gene')}.")
    if reference.is_sampled:
        notes.append(
            f"Repeats draw from {sizes.sum():,} of the {reference.summary.sizes.sum():,} cells, "
            "with rare types whole. The panel rests on all of them, so it is steadier than this."
        )
    if small := name_some(np.array(reference.types)[sizes < MIN_SCORED_CELLS]):
        notes.append(f"Too small to judge their pairs: {small}.")
    return Stability(scheme, jaccard, chosen, genes, fragile, tuple(notes))


def resample_panel(
    candidate: Candidate, settings: EvaluationSettings, scheme: Scheme, progress: Progress
) -> tuple[list[np.ndarray], float]:
    """The columns chosen from each resample, and the mean Jaccard index of those that can vary."""
    reference, panels = candidate.reference, []
    if scheme not in RESAMPLES:
        raise PanelsmithError(f"scheme must be 'subsample' or 'perturb'; got {scheme!r}.")
    if scheme == "perturb" and not reference.has_counts:
        raise PanelsmithError(
            f"Changing the counts needs raw counts, and the reference holds "
            f"{DESCRIPTIONS[reference.transform.kind]}. Use half of the cells instead."
        )
    draw = half_sample if scheme == "subsample" else perturbed
    for run in range(settings.runs):
        inside = step(progress, run, settings.runs, "Repeat")
        resample = reference.with_cells(draw(reference, [settings.seed, run]))
        panels.append(select_again(resample, candidate.design, inside))
    problem = resolve(reference, candidate.design)
    pairs = combinations([{*columns} - {*problem.fixed} for columns in panels], 2)
    indices = [len(one & other) / max(len(one | other), 1) for one, other in pairs]
    return panels, float(np.mean(indices)) if problem.slots else np.nan


def half_sample(reference: Reference, seed: Sequence[int]) -> Cells:
    """Half of each type's cells, and at least two."""
    halves = np.maximum((np.bincount(reference.sample.codes) + 1) // 2, 2)
    return reference.sample.take(np.sort(draw_cells(reference, seed, halves)))


def perturbed(reference: Reference, seed: Sequence[int]) -> Cells:
    """Every count e, raised or lowered with equal chance by a Poisson(0.05 e) draw."""
    cells = reference.sample.take(draw_cells(reference, seed, len(reference.sample)))
    raw, rng = cells.raw.astype(np.float32).sorted_indices(), np.random.default_rng(seed)
    change = rng.poisson(PERTURBATION * raw.data) * rng.choice([-1, 1], raw.nnz)
    raw.data[:] = np.maximum(raw.data + change, 0)
    return cells.with_raw(raw)


def compare_resamples(
    problem: Problem, panels: Sequence[np.ndarray]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `genes` and `fragile` tables of `Stability`. The user's own panel comes first.

    Every panel is judged on the same cells. A fragile pair's genes are those of its best panel that
    its worst lacks and that most separate it.
    """
    reference, cells = problem.reference, problem.reference.sample
    columns = reference.genes.by_name(np.unique(np.concatenate(panels)))
    names, types = reference.genes.names[columns].to_numpy(), np.array(reference.types)
    values = filled(cells.values(columns), cells, columns, np.ones(len(cells), dtype=bool))
    member = np.stack([np.isin(columns, panel) for panel in panels])
    own, frequency = member[0], member[1:].mean(axis=0)
    large = np.bincount(cells.codes) >= MIN_SCORED_CELLS
    first, second = np.nonzero(np.triu((problem.weights > 0) & np.outer(large, large)))

    def overlap(genes: np.ndarray) -> np.ndarray:
        """The confusion of each pair of types under a mask of the genes."""
        return pair_confusion(values[:, genes], cells.codes)[first, second]

    def deciding(pairs: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Pairs by genes: a mask of the few strongest of `among` for each pair."""
        effects = np.abs(gene_effects(reference, columns, first[pairs], second[pairs])) * among
        least = np.sort(effects, axis=1)[:, -DECIDING_GENES:]
        return among & (effects >= np.maximum(least[:, :1], least[:, -1:] / 2))

    overlaps = np.stack([overlap(genes) for genes in member])
    ranges = np.ptp(overlaps, axis=0)
    pairs = np.argsort(-ranges, kind="stable")[: (ranges >= FRAGILE_RANGE).sum()]
    seen = overlaps[:, pairs]
    needed = deciding(pairs, member[seen.argmin(axis=0)] & ~member[seen.argmax(axis=0)])
    fragile = pd.DataFrame({"first": types[first[pairs]], "second": types[second[pairs]]})
    fragile = fragile.assign(overlap=seen[0], best=seen.min(axis=0), worst=seen.max(axis=0))
    fragile["genes"] = [", ".join(names[genes]) for genes in needed]

    # An equivalent came in when the gene went out, and rises and falls with it across the types.
    came_instead = ((~member[1:]).T.astype(float) @ member[1:] > 0) & ~own
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.corrcoef(reference.summary.mean[:, columns].T) >= EQUIVALENT_CORRELATION
        agreement = np.where(came_instead & alike, np.corrcoef(values.T), -np.inf)
    equivalent = agreement.argmax(axis=1)
    swaps = own & (frequency < STEADY_FREQUENCY) & (came_instead & alike).any(axis=1)
    swaps &= ~needed.any(axis=0)
    while swaps.any():  # Make all swaps at once, and take back those that harm a pair.
        swapped = np.union1d(np.flatnonzero(own & ~swaps), equivalent[swaps])
        if not len(harmed := np.flatnonzero(overlap(swapped) - overlaps[0] > HARMLESS_RISE)):
            break
        swaps &= ~deciding(harmed, swaps).any(axis=0)

    findings = {
        KEPT: np.isin(names, list(problem.kept)),
        REQUIRED: np.isin(columns, problem.required),
        OUTSIDE: ~own,
        STEADY: frequency >= STEADY_FREQUENCY,
        NEEDED: needed.any(axis=0),
        INTERCHANGEABLE: swaps,
    }
    genes = pd.DataFrame({"frequency": frequency, "in_panel": own}, pd.Index(names, name="gene"))
    genes["finding"] = np.select(list(findings.values()), list(findings), DISPENSABLE)
    genes["swaps_with"] = np.where(swaps, names[equivalent], "")
    genes = genes[~np.isin(columns, problem.base)]
    return genes.sort_values(["in_panel", "frequency"], ascending=False, kind="stable"), fragile
