"""A design resolved against one reference: the input of every method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.genes.identify import Genes, table_for
from panelsmith.genes.match import GeneMatch, match_genes, with_near_matches
from panelsmith.options import check_positive
from panelsmith.progress import Progress, silent
from panelsmith.reference.lineages import coarse_labels
from panelsmith.reference.reference import Reference
from panelsmith.selection.constants import TINY_TYPE
from panelsmith.selection.design import AssayLimits, Budget, Design, Priorities
from panelsmith.selection.profiles import (
    TITLES,
    detectable,
    most_varying_first,
    unspecific_families,
    usable_genes,
)

ACROSS_LINEAGES = 10.0
EVERY_FAMILY = "all"


def pair_weights(
    reference: Reference, priorities: Priorities, targets: Sequence[str] = ()
) -> np.ndarray:
    """Types by types: 0 on the diagonal, for ignored pairs and for those without a target."""
    # Work over every label: a dropped type, or one that a resample lacks, is no mistake.
    names = list(reference.labels.categories)

    def place(name: str) -> int:
        if name not in names:
            reference.type_code(name)  # Raises, and lists the types.
        return names.index(name)

    def pair(first: str, second: str) -> tuple[list[int], list[int]]:
        if place(first) == place(second):
            raise PanelsmithError(f"A pair needs two different types; got '{first}' twice.")
        return [place(first), place(second)], [place(second), place(first)]

    by_type = np.ones(len(names))
    for name, weight in priorities.types.items():
        check_positive(f"The weight of '{name}'", weight)
        by_type[place(name)] = weight
    weights = np.outer(by_type, by_type)
    for first, second, weight in priorities.pairs:
        check_positive(f"The weight of '{first}' against '{second}'", weight)
        weights[pair(first, second)] *= weight
    stressed = {frozenset(entry[:2]) for entry in priorities.pairs}
    for first, second in priorities.ignore:
        if frozenset((first, second)) in stressed:
            raise PanelsmithError(
                f"'{first}' against '{second}' is both a priority and a pair that need not be told "
                "apart. Remove it from one of the two."
            )
        weights[pair(first, second)] = 0
    if targets:
        others = np.setdiff1d(np.arange(len(names)), [place(name) for name in targets])
        weights[np.ix_(others, others)] = 0
    np.fill_diagonal(weights, 0)
    kept = [names.index(name) for name in reference.types]
    weights = weights[np.ix_(kept, kept)]
    if priorities.hierarchy is not None:
        codes, cells = reference.sample.codes, reference.source.obs.iloc[reference.sample.rows]
        coarse = coarse_labels(cells, codes, priorities.hierarchy).reindex(range(len(weights)))
        lineage = pd.factorize(coarse)[0]
        weights[lineage[:, None] != lineage] *= ACROSS_LINEAGES
    if not weights.any():
        if targets and not set(targets) & set(reference.types):
            reference.type_code(targets[0])
        raise PanelsmithError(
            "Every pair of types is marked as one that need not be told apart. Keep at least one."
        )
    return weights


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose `slots` genes among `allowed` to go with the `fixed` ones.

    Genes are column numbers of the reference. `allowed` is a mask without the fixed genes.
    `left_out` has the genes of each unspecific family that could otherwise be chosen. Only the
    default method goes without them; the goals beyond types always do, and use `sound`.
    `kept` names those of `required` that only stay from an earlier panel.
    `grouped` are those that came in as a pair or complex. `absent` names wanted genes that the
    reference lacks, which only take up room. `weights` is symmetric, types by types, and 0 for a
    pair that need not be told apart. `preferred` are the user's, and `routine` the assay's.
    """

    reference: Reference
    design: Design
    slots: int
    required: np.ndarray
    kept: frozenset[str]
    base: np.ndarray
    absent: tuple[str, ...]
    excluded: tuple[str, ...]
    allowed: np.ndarray
    weights: np.ndarray
    left_out: Mapping[str, np.ndarray]
    preferred: np.ndarray
    routine: np.ndarray
    grouped: frozenset[str]
    by_eye: bool = False
    first: tuple[int, ...] = ()
    budget: Budget | None = None
    efficiency: float = 1.0
    notes: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    progress: Progress = silent

    @property
    def fixed(self) -> np.ndarray:
        return np.concatenate([self.base, self.required])

    @property
    def nearest_size(self) -> int:
        """The m nearest to the design's that holds the required genes and can be filled."""
        free = int(self.allowed.sum()) + sum(map(len, self.left_out.values()))
        return self.design.m - self.slots + min(max(self.slots, 0), free)

    @property
    def sound(self) -> np.ndarray:
        sound = self.allowed.copy()
        for columns in self.left_out.values():
            sound[columns] = False
        return sound

    @property
    def wanted(self) -> np.ndarray:
        """The codes of the types that must stand out."""
        targets = np.isin(self.reference.types, self.design.targets or self.reference.types)
        return np.flatnonzero(targets & self.weights.any(axis=1))

    @property
    def tiny(self) -> np.ndarray:
        """Mask of the types that c does not wait for: their few cells can prove no separation."""
        tiny = self.reference.summary.sizes < TINY_TYPE
        return tiny & self.weights[np.ix_(~tiny, ~tiny)].any() & (not self.design.is_sepsolve)

    def given(self, columns: Sequence[int] | np.ndarray, slots: int) -> Problem:
        """What is left to choose once these genes are in the panel."""
        allowed, more = self.allowed.copy(), np.array(columns, dtype=np.intp)
        allowed[more] = False
        return replace(self, required=np.append(self.required, more), allowed=allowed, slots=slots)

    @property
    def room(self) -> np.ndarray:
        """The load that the fixed genes leave to each type."""
        assert self.budget is not None
        return self.budget.max_load - self.budget.load[:, self.fixed].sum(axis=1)

    def by_name(self, columns: np.ndarray) -> np.ndarray:
        return self.reference.genes.by_name(columns)


@dataclass(frozen=True, eq=False)
class Solution:
    """A method's answer: the `slots` columns that it chose, without the fixed ones.

    Only the integer program has a `gap`, and says whether it `searched_all` candidates. The default
    method gives the `c` that it worked for, and how many of the genes were `separating` ones.
    `goals` come once all are served.
    """

    chosen: np.ndarray
    objective: float
    notes: tuple[str, ...] = ()
    gap: float | None = None
    searched_all: bool | None = None
    goals: Mapping[int, str] = field(default_factory=dict)
    c: float | None = None
    separating: int = 0


def pose_problem(reference: Reference, design: Design, progress: Progress = silent) -> Problem:
    """Resolve a design, and refuse wishes that conflict."""
    problem = resolve(reference, design)
    if problem.conflicts:
        raise PanelsmithError(problem.conflicts[0])
    return replace(problem, progress=progress)


def resolve(reference: Reference, design: Design) -> Problem:
    """Match the gene lists and apply the assay's limits. Conflicts are only listed."""
    genes = reference.genes
    require, exclude, base, choose_from = (
        matched(entries, genes)
        for entries in (design.require, design.exclude, design.base, design.choose_from)
    )
    excluded = [*exclude.genes, *(gene for group in exclude.ambiguous.values() for gene in group)]
    conflicts = list(_conflicts(require, {*excluded, *exclude.not_found}, design))
    limits = design.assay.limits_for(reference, design) if design.assay else None
    allowed, counts = usable_genes(reference), []
    open_to_choice = np.ones(len(genes), dtype=bool)
    for mask, words in (
        (open_to_choice.copy(), "vary in this reference"),
        (design.choose_from and genes.names.isin(choose_from.genes), "of those are on your list"),
        (limits and limits.allowed, "of those suit the assay"),
        (excluded and ~genes.names.isin(excluded), "of those are not excluded"),
    ):
        if isinstance(mask, np.ndarray):
            open_to_choice &= mask
            counts.append(f"{(allowed & open_to_choice).sum():,} {words}")
    allowed &= open_to_choice

    owned = {*base.genes, *base.not_found}
    insisted = [*(gene for gene in require.genes if gene not in owned), *require.not_found]
    if len(insisted) > design.m:
        conflicts.append(
            f"{counted(len(insisted), 'gene')} are required, but m is {design.m}. "
            "Raise m, or require fewer."
        )
    barred = {*excluded, *exclude.not_found}
    room = design.m - len(insisted)
    grouped, broken = _whole_groups(
        genes, design, {*insisted, *owned}, open_to_choice, barred, room
    )
    orphans = {gene for group in broken for gene in group} - {*insisted, *owned, *grouped}
    keep, placed = matched(design.keep, genes), {*insisted, *owned, *grouped, *orphans, *barred}
    kept = [keep.matched.get(entry, entry) for entry in design.keep if entry not in keep.ambiguous]
    kept = [gene for gene in dict.fromkeys(kept) if gene not in placed]
    kept = kept[: max(room - len(grouped), 0)]
    wanted = [*insisted, *grouped, *kept]
    required = [gene for gene in wanted if gene in genes.names]
    absent, slots = tuple(g for g in wanted if g not in genes.names), design.m - len(wanted)
    allowed &= ~genes.names.isin([*required, *owned, *orphans])

    notes = [
        *_unmatched("excluded genes", exclude.not_found),
        *_unmatched("base panel", _without_guesses(base, genes)),
        *_unmatched("list to choose from", _without_guesses(choose_from, genes)),
    ]
    if absent:
        notes.append(f"Not in the reference, but keeping a place: {name_all(absent)}.")
    if both := [gene for gene in require.genes if gene in owned]:
        notes.append(f"Required, but already in the base panel: {name_all(both)}.")
    if both := [gene for gene in base.genes if gene in exclude.genes]:
        notes.append(f"Excluded, but still measured by the base panel: {name_all(both)}.")
    for cause in dict.fromkeys(broken.values()):
        named = name_some(" + ".join(group) for group in broken if broken[group] == cause)
        notes.append(f"Not taken together, as {cause}: {named}.")
    demanded = genes.names.isin(set(require.genes) - set(base.genes))
    if limits and (unfit := genes.symbols[demanded & ~limits.allowed]).size:
        named = name_all(sorted(unfit))
        notes.append(f"Required, although the assay's rules would leave them out: {named}.")
    if slots > allowed.sum():
        most = design.m - slots + allowed.sum()
        conflicts.append(
            f"m is {design.m}, but only {counted(most, 'gene')} can be used "
            f"({'; '.join(counts)}). Lower m, or allow more genes."
        )
    preferred = genes.positions(matched(design.prefer, genes).genes)
    left_out = _left_out(reference, design, allowed, limits, notes)
    if design.method == "refined":
        left_out = _leaving_enough(reference, left_out, allowed.sum() - slots, notes)
        for columns in left_out.values():
            allowed[columns] = False
    elif design.markers_per_type:
        notes.append("Only the default method gives each type a set number of markers.")
    return Problem(
        reference=reference,
        design=design,
        slots=slots,
        required=genes.positions(required),
        kept=frozenset(kept),
        grouped=frozenset(grouped),
        base=genes.positions(base.genes),
        absent=absent,
        excluded=tuple(dict.fromkeys(excluded)),
        allowed=allowed,
        weights=pair_weights(reference, design.priorities, design.targets),
        left_out=left_out,
        preferred=preferred[detectable(reference)[preferred]],
        routine=np.flatnonzero(limits.routine if limits and limits.routine is not None else []),
        first=limits.first if limits and design.known_markers else (),
        by_eye=bool(limits and limits.by_eye),
        budget=limits.budget if limits else None,
        efficiency=limits.efficiency if limits else 1.0,
        notes=(*notes, *(limits.notes if limits else ())),
        conflicts=tuple(conflicts),
    )


def _whole_groups(
    genes: Genes, design: Design, had: set[str], allowed: np.ndarray, barred: set[str], room: int
) -> tuple[list[str], dict[tuple[str, ...], str]]:
    """The genes that the pairs and complexes add, and why each other group was not taken.

    Groups that already have a member in the panel go first. A real gene that the reference lacks
    is taken like any other.
    """
    matches = [matched(group, genes) for group in design.together]
    taken: dict[str, None] = {}
    broken = {}
    for match in sorted(matches, key=lambda match: had.isdisjoint(match.genes)):
        group = (*match.genes, *match.unmatched)
        new = [gene for gene in group if gene not in had and gene not in taken]
        if any(gene in match.unmatched and gene not in match.absent for gene in new):
            broken[group] = "a name matches no single gene"
        elif barred & {*new} or not allowed[genes.names.isin(new)].all():
            broken[group] = "your gene lists or the assay rule out a member"
        elif len(taken) + len(new) > room:
            broken[group] = "there is no room"
        else:
            taken |= dict.fromkeys(new)
    return list(taken), broken


@lru_cache(maxsize=512)
def matched(entries: Sequence[str], genes: Genes) -> GeneMatch:
    """`match_genes`, remembered: a slider moves, and the lists stay."""
    return match_genes(entries, genes)


def _left_out(
    reference: Reference,
    design: Design,
    allowed: np.ndarray,
    limits: AssayLimits | None,
    notes: list[str],
) -> dict[str, np.ndarray]:
    """The allowed columns of each unspecific family, less what the user has let back in."""
    keys = {name.lower(): key for key, title in TITLES.items() for name in (key, title)}
    lifted = {keys.get(entry.lower(), entry.lower()) for entry in design.allow}
    entries = tuple(e for e in design.allow if e.lower() not in (*keys, EVERY_FAMILY))
    let_in = matched(entries, reference.genes)
    if let_in.unmatched:
        notes.append(
            f"Nothing was let back in for {with_near_matches(let_in.unmatched)}. "
            f"Name a gene, or one of the families {name_some(TITLES)}."
        )
    allowed = allowed.copy()
    allowed[reference.genes.positions(let_in.genes)] = False
    if limits and limits.let_in is not None:
        allowed &= ~limits.let_in
    left_out = {}
    for key, members in unspecific_families(reference).items():
        if not {key, EVERY_FAMILY} & lifted and len(columns := members[allowed[members]]):
            left_out[key] = columns
            allowed[columns] = False
    return left_out


def _leaving_enough(
    reference: Reference, left_out: dict[str, np.ndarray], spare: int, notes: list[str]
) -> dict[str, np.ndarray]:
    """Let the best unspecific genes back in, if the panel cannot be filled without them."""
    columns = np.array([column for some in left_out.values() for column in some], dtype=np.intp)
    if not 0 <= spare < len(columns):
        return left_out
    needed = most_varying_first(reference, columns)[: len(columns) - spare]
    named = name_all(reference.genes.symbols[needed])
    notes.append(f"Taken although unspecific, because no other gene is left: {named}.")
    rest = {key: some[~np.isin(some, needed)] for key, some in left_out.items()}
    return {key: some for key, some in rest.items() if len(some)}


def _conflicts(require: GeneMatch, excluded: set[str], design: Design) -> Iterator[str]:
    if both := [gene for gene in (*require.genes, *require.not_found) if gene in excluded]:
        yield (
            f"Both required and excluded: {name_some(both)}. Remove each from one of the two lists."
        )
    for entry, options in require.ambiguous.items():
        yield (
            f"The required gene '{entry}' could be any of {name_some(options)}. Name one of them."
        )
    unknown = {name: near for name, near in require.not_found.items() if name not in require.absent}
    if unknown and not design.keep_absent:
        yield (
            f"Required, but not in the reference: {with_near_matches(unknown)}. Correct the "
            "spelling, remove the gene, or keep a place for it, as for a transgene."
        )


def _without_guesses(match: GeneMatch, genes: Genes) -> dict[str, tuple[str, ...]]:
    """The unmatched entries. A real gene that the reference merely lacks is no typing slip."""
    lacking = {entry: () for entry in match.not_found if table_for(genes).named(entry)}
    return match.unmatched | lacking


def _unmatched(where: str, entries: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if lacking := [entry for entry, near in entries.items() if not near]:
        yield f"The reference lacks {name_some(lacking)}, of the {where}."
    if unclear := {entry: near for entry, near in entries.items() if near}:
        yield f"In the {where}, no single gene matches {with_near_matches(unclear)}."
