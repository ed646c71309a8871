"""Held-out F1 over a range of m and c."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.classify import score_panels
from panelsmith.evaluation.entrant import fixed_beforehand, possible_sizes, select_again
from panelsmith.evaluation.evaluate import take_settings
from panelsmith.evaluation.folds import MANY_TYPES, Folds, split_cells
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.select import load_for, select_columns

LADDER = (1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500)
AUTHORS_C = (0.2, 0.3, 0.4, 0.6, 0.8, 1.0)
REFINED_C = (0.4, 0.6, 0.8, 1.0, 1.4, 2.0)
LEVEL_WITHIN = 0.01

Point = tuple[int, float]


@dataclass(frozen=True, eq=False)
class Sweep:
    """`table` has a row for each `m` and `c`: the `macro_f1`, its `spread`, and the most confused
    pair, as the `share` of one `type` that is `taken_for` another."""

    table: pd.DataFrame
    optimistic: bool
    notes: tuple[str, ...]

    def smallest_m(self, target: float) -> int | None:
        """The smallest m tried whose macro F1 reaches `target`."""
        reaching = self.table.loc[self.table["macro_f1"] >= target, "m"]
        return int(reaching.min()) if len(reaching) else None

    @property
    def enough_m(self) -> int:
        """The smallest m that comes within 0.01 of the best score."""
        best = self.table["macro_f1"].max()
        return int(self.table.loc[self.table["macro_f1"] >= best - LEVEL_WITHIN, "m"].min())

    def nearest_m(self, m: int) -> int:
        """The size tried that is closest to `m`, by ratio."""
        return int(min(self.table["m"].unique(), key=lambda size: abs(np.log(size / m))))

    def suggested_c(self, m: int, usual: float = Design.c) -> float:
        """The best c at the size nearest to `m`.

        Gains under 0.01 are mostly noise, so of the c within that of the best, this is the one
        closest to `usual`. It is `usual` itself, or more than 0.01 better.
        """
        f1 = self.table[self.table["m"] == self.nearest_m(m)].set_index("c")["macro_f1"]
        worth_it = (f1.index == usual) | (f1 - LEVEL_WITHIN > f1.get(usual, -1))
        good = f1.index[worth_it & (f1 >= f1.max() - LEVEL_WITHIN)]
        return float(min(good, key=lambda c: abs(c - usual)))

    def advice_on_m(self, target: float) -> str:
        """One sentence on the size of the panel."""
        if (m := self.smallest_m(target)) is not None:
            best_by_m = self.table.groupby("m")["macro_f1"].max()
            short = best_by_m.index[(best_by_m.index > m) & (best_by_m < target)]
            return (
                f"The smallest panel tried that reaches a score of {target:g} has "
                f"{counted(m, 'gene')} ({best_by_m[m]:.3f})."
            ) + f" That is a near thing: with {name_some(short)} it falls short." * bool(len(short))
        best = self.table.loc[self.table["macro_f1"].idxmax()]
        sentence = (
            f"No panel tried reaches a score of {target:g}. The best is {best['macro_f1']:.3f} "
            f"with {counted(int(best['m']), 'gene')}"
        )
        nearly = f", and a panel of {self.enough_m} comes within {LEVEL_WITHIN} of that"
        return f"{sentence}{nearly if self.enough_m < best['m'] else ''}."

    def advice_on_c(self, m: int, current: float) -> str:
        """One sentence on c, for a panel of about `m` genes."""
        size, c = self.nearest_m(m), self.suggested_c(m, current)
        f1 = self.table[self.table["m"] == size].set_index("c")["macro_f1"]
        if c == current:
            return (
                f"Keep c = {c:g}: with {counted(size, 'gene')} it scores {f1[c]:.3f}, and no "
                f"other c tried is more than {LEVEL_WITHIN} better."
            )
        if np.ptp(f1) <= LEVEL_WITHIN:
            return f"With {counted(size, 'gene')}, every c tried scores about {f1[c]:.2f}."
        against = f", against {f1[current]:.3f} for c = {current:g}" if current in f1 else ""
        return f"Try c = {c:g}: with {counted(size, 'gene')} it scores {f1[c]:.3f}{against}."


def sweep_panels(
    data: Data,
    label: str | None = None,
    m: int | Iterable[int] | None = None,
    c: float | Iterable[float] = Design.c,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Sweep:
    """`cross_validate` every combination of `m` and `c` on the same folds.

    Without `m`, about fifteen sizes from 1 to 100 are tried, or up to 25 for proteins.
    """
    settings, design = take_settings(options), Design(**options)
    reference = load_for(design, data, label, values)
    sizes = curve_sizes(reference, design) if m is None else _listed(m)
    return sweep_design(reference, design, sizes, _listed(c), settings, progress)


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) else [values]


def size_range(reference: Reference, design: Design, largest: int | None) -> tuple[int, int]:
    """The smallest m that the design allows, and the largest that it allows up to `largest`."""
    required, most = possible_sizes(reference, design)
    for_rna = reference.transform.is_rna and not (design.assay and design.assay.modality != "rna")
    largest = largest or max(100 if for_rna else 25, 2 * required)
    least = max(required, 1)
    return least, max(least, min(largest, most))


def curve_sizes(reference: Reference, design: Design, largest: int | None = None) -> list[int]:
    """The sizes to try when m is the question."""
    least, most = size_range(reference, design, largest)
    ladder = LADDER[::2] if len(reference.types) > MANY_TYPES else LADDER
    return sorted({least, most, *(m for m in ladder if least < m < most)})


def map_sizes(reference: Reference, design: Design, largest: int | None = None) -> list[int]:
    """The sizes at which to try every c."""
    least, most = size_range(reference, design, largest)
    shares = (0.25, 0.5) if len(reference.types) > MANY_TYPES else (0.1, 0.25, 0.5)
    return sorted({max(least, round(most * share)) for share in shares})


def usual_separations(design: Design) -> Sequence[float]:
    """The values of c worth trying. SepSolve's c is on a scale of its own."""
    return REFINED_C if design.method == "refined" else AUTHORS_C


def sweep_design(
    reference: Reference,
    design: Design,
    sizes: Sequence[int],
    separations: Sequence[float],
    settings: EvaluationSettings,
    progress: Progress = silent,
    *,
    quick: bool = False,
) -> Sweep:
    """`sweep_panels` for a loaded reference. A point that the design cannot meet is left out.

    If it is to be `quick`, or there are many types, each point's genes are chosen only once, and
    only the cells that were held out from that choice are scored.
    """
    points = {(m, c): replace(design, m=m, c=c) for m, c in product(sizes, separations)}
    if not points:
        raise PanelsmithError("A sweep needs at least one m and one c.")
    folds, notes = split_cells(reference, design, settings), []
    if (quick or len(reference.types) > MANY_TYPES) and len(folds.batches) > 1:
        batch = max(folds.batches, key=lambda some: folds.only(some).scored.sum())
        notes.append(f"To save time, only {len(batch)} of the {len(folds)} rounds are used here.")
        folds = folds.only(batch)
    panels, refused = _choose_points(folds, points, part(progress, 0, 0.7))
    rows, scored = [], dict[bytes, Scores]()
    for place, ((m, c), chosen) in enumerate(panels.items()):
        progress(0.7 + 0.3 * place / len(panels), f"Testing m = {m}, c = {c:g}")
        key = np.concatenate([np.sort(columns) for columns in chosen]).tobytes()
        scores = scored[key] = scored.get(key) or score_panels(folds, chosen)  # Many c agree.
        pairs = scores.pairs
        worst = pairs[~pairs["ignored"] & (pairs["share"] > 0)].to_numpy()[:1, :3]
        rows.append((m, c, scores.macro_f1, scores.spread, *(*worst, ("", "", 0.0))[0]))
    if not rows:
        raise next(iter(refused.values()))
    table = pd.DataFrame(
        rows, columns=["m", "c", "macro_f1", "spread", "type", "taken_for", "share"]
    )
    if refused:
        where = (f"m = {m} at c = {c:g}" for m, c in refused)
        notes.append(f"Left out: {name_some(where, 4)}. {next(iter(refused.values()))}")
    optimism, table = fixed_beforehand(design), table.sort_values(["m", "c"], ignore_index=True)
    return Sweep(table, bool(optimism), (*optimism, *notes, *folds.notes))


def _choose_points(
    folds: Folds, points: dict[Point, Design], progress: Progress
) -> tuple[dict[Point, list[np.ndarray]], dict[Point, PanelsmithError]]:
    """Each point's columns in each fold, and the error of each point that has none."""
    panels: dict[Point, list[np.ndarray]] = {point: [] for point in points}
    refused = {}
    for training, batch, inside in folds.trainings(progress):
        for place, point in enumerate(todo := list(panels)):
            design, within = points[point], part(inside, place / len(todo), (place + 1) / len(todo))
            within(0, "")
            try:
                panels[point] += [_choose(folds.reference, training, design, within)] * len(batch)
            except PanelsmithError as error:
                refused[point] = error
                del panels[point]
    return panels, refused


def _choose(
    whole: Reference, training: Reference, design: Design, progress: Progress
) -> np.ndarray:
    try:
        return select_columns(training, design, progress)
    except PanelsmithError:
        select_columns(whole, design, silent)  # A point that cannot work on all cells says why.
        return select_again(training, design, silent)
