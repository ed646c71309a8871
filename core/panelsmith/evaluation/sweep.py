"""Held-out F1 over a range of m and c, from each panel's own counts alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.candidate import measurement_of, optimism, select_again
from panelsmith.evaluation.classify import score_panels
from panelsmith.evaluation.folds import MANY_TYPES, split_cells
from panelsmith.evaluation.scores import Scores
from panelsmith.evaluation.settings import NOT_SPLIT, EvaluationSettings, take_settings
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.problem import resolve
from panelsmith.selection.select import c_range, load_for, select_columns

SIZES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500)
SEPSOLVE_C, VALUES_OF_C = (0.2, 0.3, 0.4, 0.6, 0.8, 1.0), 5
NOISE = 0.01
"""A smaller difference in macro F1 is no reason to change anything."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """`table` has a row for each `m` and `c`: the `macro_f1` as measured, its `spread`, and the
    most confused pair, as the `share` of one `type` that is `taken_for` another. A `c` of NaN
    was left at its default."""

    table: pd.DataFrame
    optimistic: bool
    notes: tuple[str, ...]

    def smallest_m(self, target: float) -> int | None:
        """The smallest m tried whose macro F1 reaches `target`."""
        reaching = self.table.loc[self.table["macro_f1"] >= target, "m"]
        return int(reaching.min()) if len(reaching) else None

    @property
    def enough_m(self) -> int:
        """The smallest m that comes within `NOISE` of the best score."""
        return self.smallest_m(self.table["macro_f1"].max() - NOISE) or 0

    def _by_c(self, m: int) -> tuple[int, pd.Series]:
        """The size tried that is closest to `m`, by ratio, and its scores. The default c is 0."""
        size = int(min(self.table["m"].unique(), key=lambda size: abs(np.log(size / m))))
        return size, self.table[self.table["m"] == size].fillna(0).set_index("c")["macro_f1"]

    def suggested_c(self, m: int, usual: float | None = None) -> float | None:
        """The best c at the size nearest to `m`, where None is the default.

        It is `usual`, unless another c is better by more than `NOISE`. Among those that are also
        within `NOISE` of the best, it is then the closest to `usual`.
        """
        f1, now = self._by_c(m)[1], usual or 0
        worth_it = (f1.index == now) | (f1 - NOISE > f1.get(now, -1))
        good = f1.index[worth_it & (f1 >= f1.max() - NOISE)]
        return float(min(good, key=lambda c: abs(c - now))) or None

    def advice_on_m(self, target: float) -> str:
        """The size of the panel, in words."""
        f1 = self.table.groupby("m")["macro_f1"].max()
        if (m := self.smallest_m(target)) is not None:
            short = name_some(f1.index[(f1.index > m) & (f1 < target)])
            return (
                f"The smallest panel tried that reaches a score of {target:g} has "
                f"{counted(m, 'gene')} ({f1[m]:.3f})."
            ) + (f" That is a close call: with {short} genes it falls short." if short else "")
        nearly = f", and a panel of {self.enough_m} comes within {NOISE} of that"
        return (
            f"No panel tried reaches a score of {target:g}. The best is {f1.max():.3f} with "
            f"{counted(int(f1.idxmax()), 'gene')}{nearly if self.enough_m < f1.idxmax() else ''}."
        )

    def advice_on_c(self, m: int, current: float | None) -> str:
        """One sentence on c, for a panel of about `m` genes."""
        (size, f1), c = self._by_c(m), self.suggested_c(m, current)
        scores = f"with {counted(size, 'gene')} it scores {f1[c or 0]:.3f}"
        if c == current:
            return f"Keep {named_c(c)}: {scores}, and no c tried is more than {NOISE} better."
        if np.ptp(f1) <= NOISE:
            return f"With {counted(size, 'gene')}, every c tried scores about {f1[c or 0]:.2f}."
        now = f1.get(current or 0)
        against = "" if now is None else f", against {now:.3f} for {named_c(current)}"
        return f"Try {named_c(c)}: {scores}{against}."


def named_c(c: float | None) -> str:
    return f"c = {c:g}" if c else "the default c"


@public(Design, EvaluationSettings, without=NOT_SPLIT)
def sweep_panels(
    data: Data,
    label: str | None = None,
    m: int | Iterable[int] | None = None,
    c: float | Iterable[float | None] | None = Design.c,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Sweep:
    """Cross-validate every combination of `m` and `c` on the same folds, as measured.

    Parameters
    ----------
    m
        The sizes to try; else about fifteen, from 1 to 100 or more, or up to 25 for proteins.
    c
        The separations to try.
    """
    settings, design = take_settings(options), Design(**options)
    reference = load_for(design, data, label, values)
    sizes = None if m is None else _listed(m)
    return sweep_design(reference, design, settings, progress, sizes=sizes, separations=_listed(c))


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) else [values]


def _usual_sizes(
    reference: Reference, design: Design, largest: int | None, *, over_c: bool
) -> list[int]:
    """The sizes to try, among those that the design allows: only a few if c is the question."""
    least = max(resolve(reference, replace(design, m=1)).nearest_size, 1)
    for_rna = reference.transform.is_rna and not (design.assay and design.assay.modality != "rna")
    usual = int(np.clip(3 * len(reference.types), 100, SIZES[-1])) if for_rna else 25
    most = resolve(reference, replace(design, m=largest or max(usual, 2 * least))).nearest_size
    most, many = max(most, least), len(reference.types) > MANY_TYPES
    if over_c:
        shares = (0.25, 0.5) if many else (0.1, 0.25, 0.5)
        return sorted({max(least, round(most * share)) for share in shares})
    return sorted({least, most, *(m for m in (SIZES[::2] if many else SIZES) if least < m < most)})


def _usual_separations(reference: Reference, design: Design) -> list[float | None]:
    """The default c, and some across the range in which c changes the design's genes."""
    lowest, _, highest = c_range(reference, design)
    across = np.unique(np.linspace(lowest, highest, VALUES_OF_C).round(2)).tolist()
    return [None, *(SEPSOLVE_C if design.is_sepsolve else across)]


def sweep_design(
    reference: Reference,
    design: Design,
    settings: EvaluationSettings,
    progress: Progress = silent,
    *,
    over_c: bool = False,
    sizes: Sequence[int] | None = None,
    separations: Sequence[float | None] | None = None,
) -> Sweep:
    """`sweep_panels` for a loaded reference, by default over the usual sizes or, with `over_c`,
    the usual separations. A point that the design cannot meet is left out."""
    if sizes is None:
        sizes = _usual_sizes(reference, design, settings.largest_m, over_c=over_c)
    if separations is None:
        largest = replace(design, m=max(sizes))
        separations = _usual_separations(reference, largest) if over_c else [design.c]
    points = {(m, c): replace(design, m=m, c=c) for m, c in product(sizes, separations)}
    if not points:
        raise PanelsmithError("A sweep needs at least one m and one c.")
    folds, notes = split_cells(reference, design, settings), []
    if len(reference.types) > MANY_TYPES and len(folds.batches) > 1:
        batch = max(folds.batches, key=lambda some: folds.only(some).scored.sum())
        notes.append(f"To save time, only {len(batch)} of the {len(folds)} rounds are used here.")
        folds = folds.only(batch)
    panels, refused = {point: list[np.ndarray]() for point in points}, {}
    for training, batch, inside in folds.trainings(part(progress, 0, 0.7)):
        for place, point in enumerate(todo := list(panels)):
            within = step(inside, place, len(todo), "Panel")
            try:
                panels[point] += [_choose(reference, training, points[point], within)] * len(batch)
            except PanelsmithError as error:
                refused[f"m = {point[0]}"] = error
                del panels[point]
    if not panels:
        raise next(iter(refused.values()))
    if refused:
        notes.append(f"Left out: {name_some(refused, 4)}. {next(iter(refused.values()))}")
    rows, scored, measurement = [], dict[bytes, Scores](), measurement_of(reference, design)
    for place, (point, chosen) in enumerate(panels.items()):
        step(part(progress, 0.7, 1), place, len(panels), "Testing panel")
        key = np.concatenate([np.sort(columns) for columns in chosen]).tobytes()  # Many c agree.
        scores = scored[key] = scored.get(key) or score_panels(folds, chosen, measurement)
        pairs = scores.pairs.query("~ignored")[["type", "taken_for", "share"]]
        worst = pairs.iloc[0] if len(pairs) else ("", "", 0.0)
        rows.append((*point, scores.macro_f1, scores.spread, *worst))
    columns = ["m", "c", "macro_f1", "spread", "type", "taken_for", "share"]
    table = pd.DataFrame(rows, columns=columns).astype({"c": float})
    table = table.sort_values(["m", "c"], ignore_index=True)
    return Sweep(table, bool(optimism(design)), (*optimism(design), *notes, *folds.notes))


def _choose(
    whole: Reference, training: Reference, design: Design, progress: Progress
) -> np.ndarray:
    try:
        return select_columns(training, design, progress)
    except PanelsmithError:
        select_columns(whole, design)  # A point that cannot work on all cells says why.
        return select_again(training, design, silent)
