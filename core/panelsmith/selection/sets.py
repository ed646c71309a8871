"""Quotas for gene sets, and what became of the genes that the user prefers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_all
from panelsmith.genes.families import twin_groups
from panelsmith.reference.reference import Reference
from panelsmith.selection.problem import Problem, matched
from panelsmith.selection.profiles import (
    DETECTABLE_SHARE,
    TITLES,
    detectable,
    unspecific_families,
)
from panelsmith.selection.variation import excess_variance


def members_of(problem: Problem) -> dict[str, np.ndarray]:
    """The columns of each set."""
    genes = problem.reference.genes
    sets = problem.design.gene_sets.items()
    return {name: genes.positions(matched(entries, genes).genes) for name, entries in sets}


def set_genes(problem: Problem) -> Iterator[int]:
    """Yield a gene for each set in turn, until it has its quota. The most variable go first.

    A gene that the panel holds counts towards a quota only if this tissue expresses it.
    """
    reference, panel = problem.reference, list(problem.fixed)
    sets = {name: x[detectable(reference)[x]] for name, x in members_of(problem).items()}
    if not sets:
        return
    usable, twins = _usable(problem), twin_groups(reference.genes)
    varies = reference.derived(_variability).copy()
    varies[problem.preferred] *= 2
    offered = {name: problem.by_name(members[usable[members]]) for name, members in sets.items()}
    for quota in range(1, problem.design.per_set + 1):
        for name, members in sets.items():
            if len(panel) == len(problem.fixed) + problem.slots:
                return
            if np.isin(members, panel).sum() >= quota:
                continue
            if len(free := offered[name][~np.isin(offered[name], panel)]):
                repeats = np.isin(twins[free], twins[panel])
                panel.append(int(free[np.lexsort((-varies[free].round(6), repeats))[0]]))
                yield panel[-1]


def _variability(reference: Reference) -> np.ndarray:
    """Variance between types, plus that within them beyond what is usual at a gene's mean."""
    mean, votes = reference.summary.mean, np.sqrt(reference.summary.sizes)
    between = (mean - np.average(mean, axis=0, weights=votes)) ** 2
    return np.average(between + excess_variance(reference).clip(0), axis=0, weights=votes)


def with_room_for_sets(problem: Problem) -> Problem:
    """Kept genes give way, the last first, to sets that are short of their quota."""
    if not (problem.kept and problem.design.gene_sets):
        return problem
    short = len(list(set_genes(replace(problem, slots=problem.design.m)))) - problem.slots
    names, of_sets = problem.reference.genes.names, np.concatenate([*members_of(problem).values()])
    yielding = [g for g in problem.required[::-1] if names[g] in problem.kept and g not in of_sets]
    yielding = yielding[: max(short, 0)]
    return replace(
        problem,
        required=problem.required[~np.isin(problem.required, yielding)],
        kept=problem.kept - {*names[yielding]},
        slots=problem.slots + len(yielding),
    )


def _usable(problem: Problem) -> np.ndarray:
    return problem.sound & detectable(problem.reference)


def set_table(problem: Problem, panel: np.ndarray) -> pd.DataFrame:
    """For each `set`: the genes `wanted` and `found`, their names, and the `reason` for a lack."""
    reference, wanted, rows = problem.reference, problem.design.per_set, []
    limits = "your gene lists or the assay" if problem.design.assay else "your gene lists"
    room = "the panel or its budget" if problem.budget else "the panel"
    for name, members in members_of(problem).items():
        counts = np.isin(members, panel) & detectable(reference)[members]
        held, others = members[counts], members[~counts]
        entries = problem.design.gene_sets[name]
        faint, usable = ~detectable(reference)[others], _usable(problem)[others]
        unspecific = ~faint & np.isin(
            others, [c for some in problem.left_out.values() for c in some]
        )
        causes = {
            "not in the reference": len(matched(entries, reference.genes).unmatched),
            "hardly detected in this tissue": faint.sum(),
            "left out as unspecific": unspecific.sum(),
            f"ruled out by {limits}": (~faint & ~usable & ~unspecific).sum(),
            f"without room in {room}": usable.sum(),
        }
        reason = ""
        if len(held) < wanted:
            told = name_all(f"{n:,} {cause}" for cause, n in causes.items() if n)
            reason = f"It lists {counted(len(entries), 'gene')}{told and ': '}{told}."
        rows.append((name, wanted, len(held), ", ".join(reference.genes.symbols[held]), reason))
    return pd.DataFrame(rows, columns=["set", "wanted", "found", "genes", "reason"])


def passed_over(problem: Problem, panel: np.ndarray) -> pd.DataFrame:
    """Each preferred `gene` that the panel lacks, the `reason`, and its `stand_in` if it has one.

    That is the gene of the panel whose levels over the types are most like its own.
    """
    reference, names = problem.reference, problem.reference.genes.names
    match, mean = matched(problem.design.prefer, reference.genes), reference.summary.mean
    listed = matched(problem.design.choose_from, reference.genes).genes
    rows = [
        (entry, "No single gene of the reference has this name.", "") for entry in match.unmatched
    ]
    for column in reference.genes.positions(match.genes):
        if column in panel:
            continue
        if not detectable(reference)[column]:
            reason = f"This tissue hardly expresses it: under {DETECTABLE_SHARE:.0%} of any type."
            rows.append((names[column], reason, ""))
            continue
        centred = mean[:, [column, *panel]] - mean[:, [column, *panel]].mean(axis=0)
        likeness = centred[:, 0] @ centred[:, 1:] / (np.linalg.norm(centred[:, 1:], axis=0) + 0.1)
        marks = not any(column in members for members in unspecific_families(reference).values())
        stand_in = names[panel[likeness.argmax()]] if marks and likeness.max(initial=0) > 0 else ""
        if names[column] in problem.excluded:
            reason = "You also excluded it."
        elif family := [TITLES[key] for key, some in problem.left_out.items() if column in some]:
            reason = f"It is left out as unspecific ({family[0].lower()}). You can let it back in."
        elif problem.design.choose_from and names[column] not in listed:
            reason = "It is not on your list to choose from."
        elif not problem.allowed[column]:
            reason = "The assay's rules leave it out."
        elif problem.budget and _overloads(problem, panel, column, stand_in):
            reason = "It is too bright for what is left of the crowding budget."
        else:
            reason = "It would do clearly less for the panel than any gene that it could replace."
        rows.append((names[column], reason, stand_in))
    return pd.DataFrame(rows, columns=["gene", "reason", "stand_in"])


def _overloads(problem: Problem, panel: np.ndarray, column: int, leaving: str) -> bool:
    assert problem.budget is not None
    staying = panel[problem.reference.genes.names[panel] != leaving]
    return problem.budget.load[:, [*staying, column]].sum(axis=1).max() > problem.budget.max_load
