"""Held-out F1 over a range of m and c."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.classify import by_logistic, tally
from panelsmith.evaluation.evaluate import fixed_beforehand, take_settings
from panelsmith.evaluation.folds import Folds, possible_sizes, select_again, split_cells
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.select import load_for, select_columns

LADDER = (1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500)
RUNGS = 11
AUTHORS_C = (0.2, 0.3, 0.4, 0.6, 0.8, 1.0)
LEVEL_WITHIN = 0.01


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
        closest to `usual`.
        """
        rows = self.table[self.table["m"] == self.nearest_m(m)]
        good = rows.loc[rows["macro_f1"] >= rows["macro_f1"].max() - LEVEL_WITHIN, "c"]
        return float(min(good, key=lambda c: abs(c - usual)))

    def advice_on_m(self, target: float) -> str:
        """One sentence on the size of the panel."""
        if (m := self.smallest_m(target)) is not None:
            f1 = self.table.loc[self.table["m"] == m, "macro_f1"].max()
            return (
                f"The smallest panel tried that reaches a macro F1 of {target:g} has "
                f"{counted(m, 'gene')} ({f1:.3f})."
            )
        best = self.table.loc[self.table["macro_f1"].idxmax()]
        sentence = (
            f"No panel tried reaches a macro F1 of {target:g}. The best is {best['macro_f1']:.3f} "
            f"at m = {best['m']}"
        )
        nearly = f", and m = {self.enough_m} comes within {LEVEL_WITHIN} of that"
        return f"{sentence}{nearly if self.enough_m < best['m'] else ''}."

    def advice_on_c(self, m: int, current: float) -> str:
        """One sentence on c, for a panel of about `m` genes."""
        size, c = self.nearest_m(m), self.suggested_c(m, current)
        f1 = self.table[self.table["m"] == size].set_index("c")["macro_f1"]
        if c == current:
            return (
                f"Keep c = {c:g}: at m = {size} it scores {f1[c]:.3f}, and no other c tried is "
                f"more than {LEVEL_WITHIN} better."
            )
        against = f", against {f1[current]:.3f} for c = {current:g}" if current in f1 else ""
        return f"Try c = {c:g}: at m = {size} it scores {f1[c]:.3f}{against}."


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

    Without `m`, about ten sizes up to 100 are tried, or up to 25 for proteins.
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
    return sorted({least, most, *(m for m in LADDER if least < m < most)})[-RUNGS:]


def map_sizes(reference: Reference, design: Design, largest: int | None = None) -> list[int]:
    """The sizes at which to try every c."""
    least, most = size_range(reference, design, largest)
    return sorted({max(least, round(most * share)) for share in (0.1, 0.25, 0.5)})


def sweep_design(
    reference: Reference,
    design: Design,
    sizes: Sequence[int],
    separations: Sequence[float],
    settings: EvaluationSettings,
    progress: Progress = silent,
) -> Sweep:
    """`sweep_panels` for a loaded reference. A point that the design cannot meet is left out."""
    points = {(m, c): replace(design, m=m, c=c) for m, c in product(sizes, separations)}
    if not points:
        raise PanelsmithError("A sweep needs at least one m and one c.")
    folds = split_cells(reference, design, settings)
    predictions, refused = _predict_points(folds, list(points.values()), progress)
    rows = []
    for place, (m, c) in enumerate(points):
        if place not in refused:
            scores = tally(folds, predictions[place])
            pairs = scores.pairs
            worst = pairs[~pairs["ignored"] & (pairs["share"] > 0)].to_numpy()[:1, :3]
            rows.append((m, c, scores.macro_f1, scores.spread, *(*worst, ("", "", 0.0))[0]))
    if not rows:
        raise next(iter(refused.values()))
    table = pd.DataFrame(
        rows, columns=["m", "c", "macro_f1", "spread", "type", "taken_for", "share"]
    )
    optimism, left_out = fixed_beforehand(design), []
    if refused:
        where = (f"m = {m} at c = {c:g}" for place, (m, c) in enumerate(points) if place in refused)
        left_out.append(f"Left out: {name_some(where, 4)}. {next(iter(refused.values()))}")
    notes = (*optimism, *left_out, *folds.notes)
    return Sweep(table.sort_values(["m", "c"], ignore_index=True), bool(optimism), notes)


def _predict_points(
    folds: Folds, designs: list[Design], progress: Progress
) -> tuple[list[list[np.ndarray]], dict[int, PanelsmithError]]:
    """Each design's predictions in each fold, and the error of each design that has none."""
    predictions: list[list[np.ndarray]] = [[] for _ in designs]
    refused: dict[int, PanelsmithError] = {}
    for index, (train, test) in enumerate(folds):
        training = folds.training_reference(index)
        by_panel: dict[bytes, np.ndarray] = {}  # Several c often give the same genes.
        for place, design in enumerate(designs):
            if place in refused:
                continue
            done = (index + place / len(designs)) / len(folds)
            message = f"Fold {index + 1} of {len(folds)}: m = {design.m}, c = {design.c:g}"
            inside = _standing_at(progress, done, message)
            try:
                if index == 0:  # A point that cannot work on all cells says why.
                    select_columns(folds.reference, design, inside)
                columns = select_again(training, design, inside)
            except PanelsmithError as error:
                refused[place] = error
                continue
            columns = folds.reference.genes.by_name(columns)
            if (key := columns.tobytes()) not in by_panel:
                values = folds.cells.values(columns)
                by_panel[key] = by_logistic(values, folds.cells.codes, train, test)
            predictions[place].append(by_panel[key])
    return predictions, refused


def _standing_at(progress: Progress, done: float, message: str) -> Progress:
    """Progress that stays where it is, but can still be cancelled."""
    progress(done, message)
    return lambda *_: progress(done, message)
