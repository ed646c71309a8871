"""Decide which cells are scored and held out together, and choose genes from the rest."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evaluation.settings import FIND_DONOR, EvaluationSettings
from panelsmith.progress import Progress
from panelsmith.reference.cells import Cells, cells_per_type, hashed
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference
from panelsmith.reference.summary import TypeSummary, summarise
from panelsmith.selection.design import Assay, AssayLimits, Design
from panelsmith.selection.problem import pair_weights, pose_problem
from panelsmith.selection.select import select_columns

FEWEST_TO_SCORE = 10
FEWEST_TO_LEARN = 5
SMALLEST_CAP = 20
NEVER = -1
LIKELY_NAMES = (
    r"donor|patient|individual|subject|participant|(^|[._ ])(mouse|animal|ind)([._ ]?(id|name))?$",
    r"(^|[._ ])(bio)?sample([._ ]?(id|name|uuid))?$|orig[._]ident|specimen|replicate",
    r"batch|(^|[._ ])(library|run|lane|plate)([._ ]?(id|name|uuid))?$",
)
# Facts about a donor, such as donor_sex, do not identify one.
UNLIKELY_NAMES = (
    r"(^|[._ ])(sex|age|gender|bmi|type|status|living|cause|ethnicity|clusters?)($|[._ ])"
)
MOST_IN_ONE_FOLD = 0.9
FEWEST_TYPES_SPREAD = 0.8


def shuffled(reference: Reference, rng: np.random.Generator) -> np.ndarray:
    """Positions in the sample, type after type, and at random within each type.

    Cells are first sorted by their id, or by their values if ids are missing or repeated, so a
    reordered file gives the same cells in the same order.
    """
    sample, source = reference.sample, reference.source
    ids = source.obs.index[sample.rows].astype(str)
    if source.has_cell_ids and ids.is_unique and not ids.str.isdecimal().all():
        identity = hashed(ids)
    else:
        identity = sample.raw @ (hashed(reference.genes.names) % 2**24).astype(float)
    order = np.lexsort((identity, sample.codes))[rng.permutation(len(sample))]
    return order[np.argsort(sample.codes[order], kind="stable")]


def first_of_each_type(
    reference: Reference, order: np.ndarray, most: np.ndarray | int
) -> np.ndarray:
    """The first `most` positions of each type in an order from `shuffled`."""
    codes = reference.sample.codes[order]
    place = np.arange(len(codes)) - np.searchsorted(codes, codes)
    return order[place < np.broadcast_to(most, len(reference.types))[codes]]


def without_cells(reference: Reference, left_out: np.ndarray) -> Reference:
    """The reference less a mask of its sample. Cells outside the sample stay in the summary.

    Every type must keep two cells.
    """
    rest = reference.sample.take(~left_out)
    if not reference.is_sampled:
        return reference.with_cells(rest)
    whole, types = reference.summary, len(reference.types)
    part = summarise(reference.sample.take(left_out), types)
    sums = whole.sums - part.sums
    # Rounding must not leave a trace of a gene that only the left-out cells had.
    sums[:, whole.detected == part.detected] = 0
    return replace(reference, summary=TypeSummary(whole.sizes - part.sizes, sums), sample=rest)


def select_again(resample: Reference, design: Design, progress: Progress) -> np.ndarray:
    """The columns, base panel included, that the design measures when it sees only `resample`.

    A design that just works on all cells may by chance lack a gene or pass its budget here. It is
    then eased by as little as these cells need, so the cells left out still have no say.
    """
    with suppress(PanelsmithError):
        return select_columns(resample, design, progress)
    design = replace(design, m=min(design.m, possible_sizes(resample, design)[1]))
    problem = pose_problem(resample, design)
    if design.assay and problem.budget:
        load, free = problem.budget.load, np.flatnonzero(problem.allowed)
        dimmest = free[np.argsort(load[:, free].max(axis=0), kind="stable")[: problem.slots]]
        needed = load[:, [*problem.fixed, *dimmest]].sum(axis=1).max() * (1 + 1e-6)
        design = replace(design, assay=_Eased(design.assay, max(needed, problem.budget.max_load)))
    return select_columns(resample, design, progress)


def possible_sizes(reference: Reference, design: Design) -> tuple[int, int]:
    """The number of required and kept genes, and the largest m that the design allows."""
    named = max(len({*design.require, *design.keep}), 1)
    problem = pose_problem(reference, replace(design, m=named))
    return named - problem.slots, named - problem.slots + int(problem.allowed.sum())


@dataclass(frozen=True, eq=False)
class _Eased(Assay):
    """An assay with another budget."""

    assay: Assay
    max_load: float

    def limits(self, reference: Reference) -> AssayLimits:
        limits = self.assay.limits(reference)
        assert limits.budget is not None
        return replace(limits, budget=replace(limits.budget, max_load=self.max_load))


@dataclass(frozen=True, eq=False)
class Folds:
    """The `cells` that classifiers see, and the `fold` in which each is held out.

    Only the `scored` cells are predicted; the others still teach the classifier their type.
    `unscored` says why a type has no score. `sample_fold` is `fold` for the whole sample.
    `ignored` masks the pairs of types that need not be told apart.
    """

    reference: Reference
    cells: Cells
    fold: np.ndarray
    scored: np.ndarray
    sample_fold: np.ndarray
    donor: str | None
    unscored: Mapping[str, str]
    ignored: np.ndarray
    notes: tuple[str, ...]

    @property
    def numbers(self) -> list[int]:
        return np.unique(self.fold[self.scored]).tolist()

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the training cells and the test cells of each fold."""
        for number in self.numbers:
            yield self.fold != number, (self.fold == number) & self.scored

    def training_reference(self, index: int) -> Reference:
        """All that a selection may see in the fold at this place."""
        held_out = self.sample_fold == self.numbers[index]
        if self.donor is None:
            return without_cells(self.reference, held_out)
        # The summary cannot be split by donor, so cells outside the sample are of no use here.
        return self.reference.with_cells(self.reference.sample.take(~held_out))


def split_cells(reference: Reference, design: Design, settings: EvaluationSettings) -> Folds:
    """Hold out whole donors if there are any, and otherwise an equal share of every type."""
    sample, types = reference.sample, np.array(reference.types, dtype=object)
    sizes = np.bincount(sample.codes, minlength=len(types))
    large = sizes >= FEWEST_TO_SCORE
    if large.sum() < 2:
        raise PanelsmithError(
            f"Scoring needs two types with at least {FEWEST_TO_SCORE} cells each. Merge small "
            "types, or use a larger reference."
        )
    cap = max(cells_per_type(sizes, settings.cells), SMALLEST_CAP)
    order = shuffled(reference, np.random.default_rng(settings.seed))
    used = first_of_each_type(reference, order, cap)
    codes = sample.codes[used]

    donor, notes = _choose_donor(reference, settings, used[large[codes]])
    sample_fold = np.full(len(sample), NEVER)
    if donor is None:
        dealt = used[large[codes]]
        sample_fold[dealt] = np.arange(len(dealt)) % settings.folds
        notes.append(f"Each cell is scored once, held out in one of {settings.folds} folds.")
    else:
        sample_fold = _donor_folds(reference, donor, used[large[codes]], settings.folds)
        notes.append(f"Whole groups of '{donor}' are held out, in {sample_fold.max() + 1} folds.")
    fold = sample_fold[used]
    scored = _learnable(codes, fold) & (fold != NEVER)
    scorable = np.bincount(codes[scored], minlength=len(types)) >= FEWEST_TO_SCORE
    if scorable.sum() < 2:
        raise PanelsmithError(
            f"Nearly every type comes from a single '{donor}', so holding that out leaves nothing "
            "to learn from. Choose another column, or hold out single cells."
        )
    if unlearnt := int((~scored & scorable[codes]).sum()):
        notes.append(f"Not scored, as the other groups lack their type: {unlearnt:,} of the cells.")

    unscored = {}
    for reason, names in (
        (f"under {FEWEST_TO_SCORE} cells", types[~large]),
        (f"nearly all from one '{donor}'", types[large & ~scorable]),
    ):
        unscored.update(dict.fromkeys(names, reason))
        if len(names):
            notes.append(f"Not scored ({reason}): {name_some(names)}.")
    if len(used) < (total := reference.summary.sizes.sum()):
        notes.append(
            f"Scores use {len(used):,} of {total:,} cells: up to {np.bincount(codes).max():,} of "
            "each type, with rarer types whole. Precision refers to that more even mix."
        )
    scored &= scorable[codes]
    cells, ignored = sample.take(used), pair_weights(reference, design.priorities) == 0
    np.fill_diagonal(ignored, False)
    return Folds(reference, cells, fold, scored, sample_fold, donor, unscored, ignored, (*notes,))


def _choose_donor(
    reference: Reference, settings: EvaluationSettings, positions: np.ndarray
) -> tuple[str | None, list[str]]:
    if settings.donor != FIND_DONOR:
        return settings.donor, []
    confounded = []
    for column in donor_columns(reference):
        try:
            fold = _donor_folds(reference, column, positions, settings.folds)
        except PanelsmithError:
            continue  # One donor is left after dropping types.
        if not is_confounded(fold[positions], reference.sample.codes[positions]):
            return column, []
        confounded.append(f"'{column}'")
    note = (
        f"{name_some(confounded)} goes with the cell type, so its groups cannot be held out. "
        "Batch effects may pass for differences between types."
    )
    return None, [note] if confounded else []


def _donor_folds(
    reference: Reference, column: str, positions: np.ndarray, folds: int
) -> np.ndarray:
    """Every sample cell's fold, from dealing the donors of the cells at `positions`."""
    # Cells without a donor count as one more.
    donors = read_labels(reference.source.obs, column).codes[reference.sample.rows].astype(int) + 1
    if len(np.unique(donors[positions])) < 2:
        raise PanelsmithError(
            f"'{column}' has the same value for every cell, so no donor can be held out. "
            "Choose another column, or hold out single cells."
        )
    fold_of_donor = np.full(donors.max() + 1, NEVER)
    codes = reference.sample.codes[positions]
    fold_of_donor[donors[positions]] = deal_donors(donors[positions], codes, folds)
    return fold_of_donor[donors]


def _learnable(codes: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Mask of the cells whose type, and one other type, has enough cells in the other folds."""
    counts = np.zeros((codes.max() + 1, fold.max() + 2))
    np.add.at(counts, (codes, fold), 1)
    learnt = counts.sum(axis=1, keepdims=True) - counts >= FEWEST_TO_LEARN
    return (learnt & (learnt.sum(axis=0) >= 2))[codes, fold]


def donor_columns(reference: Reference) -> list[str]:
    """The columns whose name suggests a donor, a sample or a batch, in that order."""
    obs = reference.source.obs
    names = [
        name
        for pattern in LIKELY_NAMES
        for name in obs.columns
        if re.search(pattern, str(name), re.IGNORECASE)
        and not re.search(UNLIKELY_NAMES, str(name), re.IGNORECASE)
        and name != reference.reading.label
        and 2 <= obs[name].nunique() <= len(obs) // 10
    ]
    return list(dict.fromkeys(names))


def deal_donors(donors: np.ndarray, codes: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each cell, numbered from 0, with each donor whole and the types well spread."""
    dealer = StratifiedGroupKFold(min(folds, len(np.unique(donors))))
    fold = np.zeros(len(codes), dtype=np.intp)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About rare types.
        for number, (_, held_out) in enumerate(dealer.split(codes, codes, donors)):
            fold[held_out] = number
    return np.unique(fold, return_inverse=True)[1]


def is_confounded(fold: np.ndarray, codes: np.ndarray) -> bool:
    """Whether so many types come from one fold that holding it out would leave them unlearnt."""
    largest_share = pd.crosstab(codes, fold, normalize="index").max(axis=1)
    return bool((largest_share <= MOST_IN_ONE_FOLD).mean() < FEWEST_TYPES_SPREAD)
