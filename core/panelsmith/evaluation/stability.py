"""Would other cells, or slightly other counts, have given the same panel?"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, get_args

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.classify import filled
from panelsmith.evaluation.entrant import Entrant, enter, select_again
from panelsmith.evaluation.evaluate import take_settings
from panelsmith.evaluation.folds import FEWEST_TO_SCORE, first_of_each_type, shuffled
from panelsmith.evaluation.pairs import gene_effects, pair_overlaps
from panelsmith.evaluation.settings import EvaluationSettings, Scheme
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.cells import Cells
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import DESCRIPTIONS, Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import Problem, pose_problem
from panelsmith.selection.select import load_for

STEADY_FREQUENCY = 0.8
EQUIVALENT_CORRELATION = 0.8
FRAGILE_RANGE = 0.05
HARMLESS_RISE = 0.01
KEY_GENES = 3

REQUIRED, KEPT, STEADY = "required", "kept", "steady"
SWAPS, HOLDS_PAIR = "swaps with an equivalent", "holds a fragile pair"
SPARE, VISITOR = "comes and goes, holds no fragile pair", "only in repeats"
PERTURBATION = 0.05
RESAMPLES: dict[Scheme, str] = {
    "subsample": "half of the cells",
    "perturb": "slightly changed counts",
}


def _values(cells: Cells, columns: np.ndarray) -> np.ndarray:
    return filled(cells.values(columns), cells, columns, np.ones(len(cells), dtype=bool))


def fragile_pairs(problem: Problem, panels: Sequence[np.ndarray]) -> pd.DataFrame:
    """The pairs whose overlap depends on which panel was drawn; the user's own panel comes first.

    Every panel is judged on the same cells. `genes` are those of the best panel that the worst
    lacks and that most separate the pair: requiring them makes it safe.
    """
    reference, cells = problem.reference, problem.reference.sample
    overlaps = np.stack([pair_overlaps(_values(cells, panel), cells.codes) for panel in panels])
    large = np.bincount(cells.codes) >= FEWEST_TO_SCORE
    fragile = (np.ptp(overlaps, axis=0) >= FRAGILE_RANGE) & np.outer(large, large)
    rows = []
    for first, second in np.argwhere(np.triu(fragile & (problem.weights > 0))):
        overlap = overlaps[:, first, second]
        lost = problem.by_name(
            np.setdiff1d(panels[int(overlap.argmin())], panels[int(overlap.argmax())])
        )
        effects = np.abs(gene_effects(reference, lost, first, second))
        strongest = np.argsort(-effects, kind="stable")[:KEY_GENES]
        strongest = strongest[effects[strongest] >= effects.max(initial=0) / 2]
        names = reference.types[first], reference.types[second]
        genes = ", ".join(reference.genes.names[lost[strongest]])
        rows.append((*names, overlap[0], overlap.min(), overlap.max(), genes))
    table = pd.DataFrame(rows, columns=["first", "second", "overlap", "best", "worst", "genes"])
    widest = np.argsort((table["best"] - table["worst"]).to_numpy(dtype=float), kind="stable")
    return table.iloc[widest].reset_index(drop=True)


def gene_findings(
    problem: Problem, panels: Sequence[np.ndarray], fragile: pd.DataFrame
) -> pd.DataFrame:
    """A row for each gene of any panel: how often the resamples chose it, and what that means."""
    reference, (own, *resampled) = problem.reference, panels
    columns = problem.by_name(np.setdiff1d(np.concatenate(panels), problem.base))
    names = reference.genes.names[columns]
    chosen = np.stack([np.isin(columns, panel) for panel in resampled])
    frequency, in_panel = chosen.mean(axis=0), np.isin(columns, own)
    stand_in = _stand_ins(problem, columns, chosen, in_panel)
    held = {gene for genes in fragile["genes"] for gene in genes.split(", ")}
    finding = np.select(
        [
            names.isin(problem.kept),
            np.isin(columns, problem.required),
            ~in_panel,
            frequency >= STEADY_FREQUENCY,
            names.isin(held),
            stand_in >= 0,
        ],
        [KEPT, REQUIRED, VISITOR, STEADY, HOLDS_PAIR, SWAPS],
        SPARE,
    )
    table = pd.DataFrame(
        {
            "frequency": frequency,
            "in_panel": in_panel,
            "finding": finding,
            "swaps_with": np.where(finding == SWAPS, names[stand_in], ""),
        },
        index=pd.Index(names, name="gene"),
    )
    return table.sort_values(["in_panel", "frequency"], ascending=False, kind="stable")


def _stand_ins(
    problem: Problem, columns: np.ndarray, chosen: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """For each unsteady gene, the place of an equivalent that came in when it went out, or -1.

    Of the genes that rise and fall with it across the types, the one that agrees best cell by cell
    is tried in its place. It passes if no pair that matters then overlaps a point more.
    """
    cells = problem.reference.sample
    values, base = _values(cells, columns), _values(cells, problem.base)
    came_instead = ((~chosen).T.astype(float) @ chosen > 0) & ~own
    alike = _correlations(problem.reference.summary.mean[:, columns]) >= EQUIVALENT_CORRELATION
    agreement = np.where(came_instead & alike, _correlations(values), -np.inf)
    panel, stand_in = np.flatnonzero(own), np.full(len(columns), -1)

    def overlaps(places: np.ndarray) -> np.ndarray:
        return pair_overlaps(np.hstack([base, values[:, places]]), cells.codes)[problem.weights > 0]

    before, unsteady = overlaps(panel), own & (chosen.mean(axis=0) < STEADY_FREQUENCY)
    for gene in np.flatnonzero(unsteady & np.isfinite(agreement).any(axis=1)):
        other = agreement[gene].argmax()
        if (overlaps(np.where(panel == gene, other, panel)) - before).max() <= HARMLESS_RISE:
            stand_in[gene] = other
    return stand_in


def _correlations(values: np.ndarray) -> np.ndarray:
    """Between columns; 0 for a constant one."""
    centred = values - values.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return unit.T @ unit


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
        own = self.genes[self.genes["in_panel"] & ~self.genes["finding"].isin([REQUIRED, KEPT])]
        if own.empty or np.isnan(self.jaccard):
            return ("Every gene is required or kept, so other cells could not change the panel.",)
        steady = (own["finding"] == STEADY).sum()
        outcome = "no pair of types depends on the draw"
        if len(self.fragile):
            outcome = f"the separation of {counted(len(self.fragile), 'pair')} depends on the draw"
        headline = (
            f"From {RESAMPLES[self.scheme]}, {steady} of {counted(len(own), 'gene')} nearly always "
            f"come back, and {outcome}. Two such panels have {self.jaccard:.0%} of their genes in "
            "common."
        )
        swaps = own.loc[own["finding"] == SWAPS, "swaps_with"]
        lines = {
            "Fragile": name_some(
                (
                    f"{row.first} against {row.second} ({row.best:.0%} to {row.worst:.0%} overlap)"
                    for row in self.fragile.itertuples()
                ),
                3,
            ),
            "Often lost, and a fragile pair needs them": name_some(
                own.index[own["finding"] == HOLDS_PAIR]
            ),
            "Swaps that were tried one at a time and harm no pair": name_some(
                (f"{gene} with {other}" for gene, other in swaps.items()), 5
            ),
            "These come and go, but hold no fragile pair": name_some(
                own.index[own["finding"] == SPARE]
            ),
        }
        return headline, *(f"{title}: {names}." for title, names in lines.items() if names)


def assess_stability(
    data: Data,
    label: str | None = None,
    m: int = 50,
    c: float = Design.c,
    *,
    scheme: Scheme = "subsample",
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Stability:
    """Choose the panel `runs` times, from half of each type's cells or from perturbed counts.

    `options` are `seed`, `runs` and those of `select_panel`, which hold in every run.
    """
    settings, design = take_settings(options, ["seed", "runs"]), Design(m=m, c=c, **options)
    reference = load_for(design, data, label, values)
    return resample_panel(reference, design, scheme, settings, progress)


def resample_panel(
    reference: Reference,
    panel: Panel | Design | Entrant,
    scheme: Scheme,
    settings: EvaluationSettings,
    progress: Progress = silent,
) -> Stability:
    """`assess_stability` for a loaded reference."""
    if scheme not in get_args(Scheme):
        raise PanelsmithError(f"scheme must be 'subsample' or 'perturb'; got {scheme!r}.")
    if scheme == "perturb" and not reference.has_counts:
        raise PanelsmithError(
            f"Changing the counts needs raw counts, and the reference holds "
            f"{DESCRIPTIONS[reference.transform.kind]}. Use half of the cells instead."
        )
    entrant = enter(reference, panel, part(progress, 0, 0.1))
    design, panels, rng = entrant.design, [entrant.columns], np.random.default_rng(settings.seed)
    problem = pose_problem(reference, design)
    draw = half_sample if scheme == "subsample" else perturbed
    for run in range(settings.runs):
        inside = step(part(progress, 0.1, 0.95), run, settings.runs, "Repeat")
        resample = reference.with_cells(draw(reference, rng))
        panels.append(select_again(resample, design, inside))

    progress(0.95, "Comparing the panels")
    names = reference.genes.names
    chosen = tuple((*names[some[len(problem.base) :]], *problem.absent) for some in panels[1:])
    free = [np.setdiff1d(some, problem.fixed) for some in panels[1:]]
    index = mean_jaccard(free) if problem.slots else np.nan
    fragile = fragile_pairs(problem, panels)
    genes = gene_findings(problem, panels, fragile)
    return Stability(scheme, index, chosen, genes, fragile, _notes(problem, entrant))


def half_sample(reference: Reference, rng: np.random.Generator) -> Cells:
    """Half of each type's cells, and at least two."""
    halves = np.maximum((np.bincount(reference.sample.codes) + 1) // 2, 2)
    drawn = first_of_each_type(reference, shuffled(reference, rng), halves)
    return reference.sample.take(np.sort(drawn))


def perturbed(reference: Reference, rng: np.random.Generator) -> Cells:
    """Every count e, raised or lowered with equal chance by a Poisson(0.05 e) draw."""
    cells = reference.sample.take(shuffled(reference, rng))
    raw = cells.raw.astype(np.float32)
    raw.sort_indices()
    change = rng.poisson(PERTURBATION * raw.data)
    changed = np.flatnonzero(change)
    raw.data[changed] += change[changed] * rng.choice([-1, 1], len(changed))
    np.maximum(raw.data, 0, out=raw.data)
    return cells.with_raw(raw)


def mean_jaccard(panels: Sequence[Collection[object]]) -> float:
    """The genes in both panels as a share of those in either, averaged over all pairs."""
    pairs = combinations(map(set, panels), 2)
    return float(np.mean([len(one & other) / max(len(one | other), 1) for one, other in pairs]))


def _notes(problem: Problem, entrant: Entrant) -> tuple[str, ...]:
    reference, notes = problem.reference, []
    if not entrant.chosen_again:
        notes.append(
            "These are the saved genes. Their settings would choose others today even from all "
            "cells, so fewer come back."
        )
    if fixed := problem.design.m - problem.slots:
        notes.append(f"Left out, as they cannot vary: {counted(fixed, 'required or kept gene')}.")
    if reference.is_sampled:
        notes.append(
            f"Repeats draw from {len(reference.sample):,} of the "
            f"{reference.summary.sizes.sum():,} cells, with rare types whole. The panel "
            "rests on all of them, so it is steadier than this."
        )
    sizes = np.bincount(reference.sample.codes)
    if small := list(np.array(reference.types)[sizes < FEWEST_TO_SCORE]):
        notes.append(f"Too small to judge their pairs: {name_some(small)}.")
    return tuple(notes)
