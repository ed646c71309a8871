"""The sentences of a selection: why each gene is in the panel, and what c did."""

from __future__ import annotations

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_all, name_some
from panelsmith.selection.condition import responses_to
from panelsmith.selection.constants import TINY_TYPE
from panelsmith.selection.goals import for_types
from panelsmith.selection.panel import beside
from panelsmith.selection.priors import confirmed_markers
from panelsmith.selection.problem import Problem, Solution, matched
from panelsmith.selection.profiles import say_of
from panelsmith.selection.refined import LARGEST_ORDER, orders_of
from panelsmith.selection.sets import members_of
from panelsmith.selection.specificity import ClearMarkers, specificity_of

OPENINGS = {
    "required": "Required by you",
    "kept": "Kept from an earlier panel",
    "types": "For the types",
}


def reasons(problem: Problem, table: pd.DataFrame) -> list[str]:
    """For the rows of `Panel.table`, from their `goal`, `marks` and `lineage`."""
    reference, design = problem.reference, problem.design
    types, summary = np.array(reference.types, dtype=object), reference.summary
    columns = reference.genes.names.get_indexer(table.index)
    markers = ClearMarkers.of(reference, problem.weights, problem.wanted, columns)
    sets, known = members_of(problem), confirmed_markers(reference).lineages
    groups = [matched(group, reference.genes) for group in design.together]
    say, described = say_of(reference), table[["marks", "lineage"]].to_numpy()
    sure = summary.sizes >= min(TINY_TYPE, np.sort(summary.sizes)[-2])

    def of_types(place: int) -> str:
        column, (marks, lineage) = columns[place], described[place]
        members = reference.lineages.members[specificity_of(reference).node[column]]
        if (clear := markers.clear[:, place]).any():
            return f"a clear marker of {name_all(types[markers.types[clear]])}"
        if lineage and (cells := summary.sizes[members].sum()) < TINY_TYPE:
            shown = f"{summary.detected[members, column].sum():.0f} of the {cells} cells"
            return f"seen in {shown} of {lineage}, too few to call it a marker"
        if marks:
            return f"on in {marks}"
        if lineage:
            return f"highest in {lineage}"
        mean = summary.mean[:, column]
        gaps = np.subtract.outer(mean, mean) * (problem.weights > 0) * np.outer(sure, sure)
        higher, lower = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps.max() == 0:
            return "the same in all types"
        return f"higher in {types[higher]} than in {types[lower]}"

    def sentence(place: int, gene: str, goal: str) -> str:
        column = columns[place]
        opening = OPENINGS.get(goal)
        if goal == "together":
            named = [(*group.genes, *group.unmatched) for group in groups]
            partners = [x for group in named if gene in group for x in group if x in table.index]
            partners = [table.at[x, "symbol"] for x in dict.fromkeys(partners) if x != gene]
            opening = f"Taken together with {name_some(partners) or 'the base panel'}"
        if column < 0:
            return f"{opening}: not in the reference."
        if goal == "states":
            most = types[(summary.variance[:, column] * say).argmax()]
            return f"For cell states: varies among the cells of a type, most in {most}."
        if goal == "condition":
            responses = responses_to(reference, str(design.condition))
            return f"For the condition: {responses.sentence(column)}."
        if goal == "sets":
            listing = name_all(f"'{name}'" for name, members in sets.items() if column in members)
            seen = summary.detection_rate[:, column]
            top = int((seen * say).argmax())
            return f"For the gene set {listing}: detected in {seen[top]:.0%} of {types[top]}."
        return f"{opening}: {of_types(place)}."

    def favour(column: int, goal: str) -> str:
        if column in problem.preferred:
            return " It is one of your preferred genes."
        if column < 0 or goal != "types" or design.method != "refined":
            return ""
        if column in problem.routine:
            return " It is a routine lineage antigen, which counted in its favour."
        if design.known_markers and column in known:
            return f" Being a known marker ({name_all(known[column])}) counted in its favour."
        return ""

    return [
        sentence(place, gene, goal) + favour(columns[place], goal)
        for place, (gene, goal) in enumerate(table["goal"].items())
    ]


def trade_sentence(problem: Problem, solution: Solution, weakest: float) -> str:
    """What c did, given the separation that the `weakest` pair reaches."""
    if problem.design.is_sepsolve:
        return "Under SepSolve, c is a target inside its program, not the separation shown."
    if solution.c is None:
        return "The top markers of each type take no account of c."
    c, of_types = solution.c, for_types(problem)
    if of_types.slots and not solution.separating and not problem.kept:
        kind = "markers, lineages first" if problem.by_eye else "specific and easy to read"
        return f"The genes for the types are all {kind}. Raise c to part the closest types further."
    if weakest < c:
        short = f"c = {c:g} is out of reach: the closest pair stays at {beside(weakest, c)}."
        if problem.kept:  # No search, so that an edit of one gene stays quick.
            return f"The genes that were kept leave the closest pair at {beside(weakest, c)}."
        if (needed := orders_of(of_types).genes_needed(c)) is None:
            return f"{short} No panel of up to {LARGEST_ORDER} genes would reach it."
        needed = max(needed - of_types.slots, 1) + problem.design.m
        return f"{short} About {needed} genes would reach it."
    reached = f"Every pair{' with enough cells' * bool(problem.tiny.any())} reaches c = {c:g}."
    goals = [solution.goals[gene] for gene in solution.chosen]
    readable = goals.count("types") - solution.separating
    if problem.kept or not readable + solution.separating:
        return reached
    if readable <= 0:
        return f"{reached} All genes for the types were chosen for separation alone."
    return (
        f"{reached} Separation alone chose {counted(solution.separating, 'gene')}; "
        f"the other {readable:,} for the types were chosen to be specific and easy to read."
    )
