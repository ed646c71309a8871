"""Decide which cells are scored and held out together."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.settings import FIND_DONOR, EvaluationSettings
from panelsmith.progress import Progress, step
from panelsmith.reference.cells import Cells, cells_per_type, hashed
from panelsmith.reference.donors import NOT_STATED
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.problem import pair_weights

MIN_SCORED_CELLS, MIN_TRAINING_CELLS, MIN_TYPE_CAP = 10, 5, 20
NEVER = -1  # The fold of a cell that is never held out.
MANY_TYPES = 40
MAX_SHARE_IN_ONE_FOLD, MIN_SHARE_OF_TYPES_SPREAD = 0.9, 0.8


def draw_cells(
    reference: Reference, seed: int | Sequence[int], most: np.ndarray | int
) -> np.ndarray:
    """Positions in the sample: up to `most` cells of each type at random, type after type."""
    codes, order = reference.sample.codes, reference.derived(_canonical_order)
    order = order[np.random.default_rng(seed).permutation(len(order))]
    order = order[np.argsort(codes[order], kind="stable")]
    place = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return order[place < np.broadcast_to(most, len(reference.types))[codes[order]]]


def _canonical_order(reference: Reference) -> np.ndarray:
    """By id, or by values if ids are missing or repeated: the order of the file plays no part."""
    sample, source = reference.sample, reference.source
    ids = source.obs.index[sample.rows].astype(str)
    if source.has_cell_ids and ids.is_unique and not ids.str.isdecimal().all():
        return np.lexsort((hashed(ids), sample.codes))
    weights = (hashed(reference.genes.names) % 2**24).astype(float)
    return np.lexsort((sample.raw @ weights, sample.codes))


@dataclass(frozen=True, eq=False)
class Folds:
    """The `cells` that classifiers see, and the `fold` in which each is held out.

    Only the `scored` cells are predicted; the others still teach the classifier their type.
    `unscored` says why a type has no score. `sample_fold` is `fold` for the whole sample. `group`
    is each cell's place among the `donors`, who are held out whole if `donor` names their column.
    `unusable_donor` names a column that could not serve for that, and `unlearnt` counts the cells
    of scored types that no other fold can teach.
    `ignored` masks the pairs of types that need not be told apart, and `wanted` the targets.
    """

    reference: Reference
    cells: Cells
    fold: np.ndarray
    scored: np.ndarray
    sample_fold: np.ndarray
    group: np.ndarray
    donors: list[str]
    donor: str | None
    unusable_donor: str | None
    by_file: bool
    unscored: Mapping[str, str]
    unlearnt: int
    ignored: np.ndarray
    wanted: np.ndarray

    @cached_property
    def numbers(self) -> list[int]:
        return np.unique(self.fold[self.scored]).tolist()

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the training cells and the test cells of each fold."""
        for number in self.numbers:
            yield self.fold != number, (self.fold == number) & self.scored

    @cached_property
    def batches(self) -> list[list[int]]:
        """The folds that share one choice of genes, which is made without any of their cells.

        With many types choosing is slow, so folds share it while each type keeps half its cells.
        """
        codes, batches = self.reference.sample.codes, [[number] for number in self.numbers]
        sizes = np.bincount(codes)
        for place in reversed(range(1, len(batches)) if len(sizes) > MANY_TYPES else ()):
            joined = batches[place - 1] + batches[place]
            lost = np.bincount(codes, np.isin(self.sample_fold, joined)) / sizes
            if lost[codes[self.sample_fold != NEVER]].max() < 0.5 and not self.by_file:
                batches[place - 1 : place + 1] = [joined]
        return batches

    def only(self, numbers: Sequence[int]) -> Folds:
        """With only the cells of some folds scored."""
        return replace(self, scored=self.scored & np.isin(self.fold, numbers))

    def trainings(self, progress: Progress) -> Iterator[tuple[Reference, list[int], Progress]]:
        """For each of the `batches`: all that a selection may see, its folds, and its progress."""
        for index, batch in enumerate(self.batches):
            inside = step(progress, index, len(self.batches), "Choosing genes again, round")
            held_out = np.isin(self.sample_fold, batch)
            if self.donor is None and not self.by_file:
                yield self.reference.without(held_out), batch, inside
            else:  # Cells outside the sample may be those of the donors held out.
                rest = self.reference.sample.take(~held_out)
                yield self.reference.with_cells(rest), batch, inside

    @property
    def notes(self) -> list[str]:
        """What was held out, left unscored and sampled."""
        notes = [f"Each cell is tested once, in one of {self.fold.max() + 1} rounds."]
        if self.donor:
            notes = [f"Each '{self.donor}' is left out whole, and then tested as if it were new."]
        if self.unusable_donor:
            notes.append(
                f"Too many types come from one '{self.unusable_donor}' for it to be left out of a "
                "test. Batch effects may pass for differences between types."
            )
        if self.reference.is_clustered:
            notes.append(
                "The clusters were found in these same cells. A high score shows that the panel "
                "finds them again, not that they are cell types."
            )
        if self.unlearnt:
            cells = counted(self.unlearnt, "cell")
            notes.append(f"Not scored, as the other groups lack their type: {cells}.")
        for reason in dict.fromkeys(self.unscored.values()):
            types = (name for name, own in self.unscored.items() if own == reason)
            notes.append(f"Not scored ({reason}): {name_some(types)}.")
        if len(self.cells) < (total := self.reference.summary.sizes.sum()):
            notes.append(
                f"Scores use {len(self.cells):,} of {total:,} cells, and up to "
                f"{np.bincount(self.cells.codes).max():,} of each type. Rare types are therefore "
                "more common in the test than in the tissue."
            )
        return notes


def split_cells(
    reference: Reference, design: Design, settings: EvaluationSettings, *, by_file: bool = False
) -> Folds:
    """Hold out whole donors if there are any, or whole files, or an equal share of every type."""
    sample, types = reference.sample, np.array(reference.types, dtype=object)
    sizes = np.bincount(sample.codes, minlength=len(types))
    large = sizes >= MIN_SCORED_CELLS
    if large.sum() < 2:
        raise PanelsmithError(
            f"Scoring needs two types with at least {MIN_SCORED_CELLS} cells each. Merge small "
            "types, or use a larger reference."
        )
    cap = max(cells_per_type(sizes, settings.cells), MIN_TYPE_CAP)
    used = draw_cells(reference, settings.seed, cap)
    codes = sample.codes[used]
    dealt = used[large[codes]]

    donor, group, names = _donors(reference, settings)
    unusable_donor = None
    if by_file or donor:
        sample_fold = _deal(sample.file if by_file else group, sample.codes, dealt, settings.folds)
    if donor and not by_file and not _can_hold_out(sample_fold[dealt], sample.codes[dealt]):
        if settings.donor == FIND_DONOR:
            donor, unusable_donor = None, donor
        elif sample_fold.max() == 0:
            raise PanelsmithError(
                f"'{donor}' has the same value for every cell, so no donor can be left out. "
                "Choose another column, or test on single cells."
            )
    if not (by_file or donor):
        sample_fold = np.full(len(sample), NEVER)
        sample_fold[dealt] = np.arange(len(dealt)) % settings.folds

    fold = sample_fold[used]
    scored = _learnable(codes, fold) & (fold != NEVER)
    scorable = np.bincount(codes[scored], minlength=len(types)) >= MIN_SCORED_CELLS
    if scorable.sum() < 2:
        raise PanelsmithError(
            f"Nearly every type comes from a single '{donor}', so leaving that out leaves nothing "
            "to learn from. Choose another column, or test on single cells."
        )
    unscored = dict.fromkeys(types[~large], f"under {MIN_SCORED_CELLS} cells")
    unscored |= dict.fromkeys(types[large & ~scorable], f"nearly all from one '{donor}'")
    wanted, ignored = _what_matters(reference, design)
    if not (wanted & scorable).any():
        reasons = (f"{name} ({unscored[name]})" for name in types[wanted])
        raise PanelsmithError(f"No target can be scored: {name_some(reasons)}.")
    return Folds(
        reference,
        sample.take(used),
        fold=fold,
        scored=scored & scorable[codes],
        sample_fold=sample_fold,
        group=group[used],
        donors=names,
        donor=donor,
        unusable_donor=unusable_donor,
        by_file=by_file,
        unscored=unscored,
        unlearnt=int((~scored & scorable[codes]).sum()),
        ignored=ignored,
        wanted=wanted,
    )


def _what_matters(reference: Reference, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the target types, and of the pairs of types that need not be told apart."""
    for name in sorted({*design.targets} - {*reference.labels.categories}):
        reference.type_code(name)  # Raises, and lists the types.
    wanted = np.isin(reference.types, design.targets)
    wanted |= not wanted.any()  # There are no targets, or all of them were dropped.
    ignored = (pair_weights(reference, design.priorities) == 0) | ~(wanted | wanted[:, None])
    np.fill_diagonal(ignored, False)
    return wanted, ignored


def _donors(
    reference: Reference, settings: EvaluationSettings
) -> tuple[str | None, np.ndarray, list[str]]:
    """The column to hold out by, each sample cell's donor, and the donors' names."""
    donors, sample = reference.donors, reference.sample
    if settings.donor in (FIND_DONOR, None, donors.column):
        return settings.donor and donors.column, sample.donor, list(donors.names)
    labels = read_labels(reference.source.obs, str(settings.donor))
    names = [*labels.categories, NOT_STATED]
    return settings.donor, labels.codes[sample.rows].astype(np.intp) % len(names), names


def _deal(group: np.ndarray, codes: np.ndarray, dealt: np.ndarray, folds: int) -> np.ndarray:
    """Every cell's fold, from 0, with each group whole and the `dealt` types well spread."""
    fold_of, groups = np.full(group.max() + 1, NEVER), np.unique(group[dealt])
    fold_of[groups] = np.arange(len(groups))
    if len(groups) > folds:
        parts = StratifiedGroupKFold(folds).split(dealt, codes[dealt], group[dealt])
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About rare types.
            for number, (_, held_out) in enumerate(parts):
                fold_of[group[dealt[held_out]]] = number
    return fold_of[group]


def _can_hold_out(fold: np.ndarray, codes: np.ndarray) -> bool:
    """Whether most types have enough cells beyond any one fold to be learnt without it."""
    largest_share = pd.crosstab(codes, fold, normalize="index").max(axis=1)
    return bool((largest_share <= MAX_SHARE_IN_ONE_FOLD).mean() >= MIN_SHARE_OF_TYPES_SPREAD)


def _learnable(codes: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Mask of the cells whose type, and one other type, has enough cells in the other folds."""
    counts = np.zeros((codes.max() + 1, fold.max() + 2))
    np.add.at(counts, (codes, fold), 1)
    learnt = counts.sum(axis=1, keepdims=True) - counts >= MIN_TRAINING_CELLS
    return (learnt & (learnt.sum(axis=0) >= 2))[codes, fold]
