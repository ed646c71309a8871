"""One sentence for each gene of a panel, which names its goal."""

from __future__ import annotations

import numpy as np
import pandas as pd

from panelsmith.errors import name_all
from panelsmith.selection.condition import responses_to
from panelsmith.selection.markers import markers_of
from panelsmith.selection.problem import Problem
from panelsmith.selection.sets import members_of


def reasons(problem: Problem, table: pd.DataFrame) -> list[str]:
    """For the rows of `Panel.table`, from their `goal` and `marks`."""
    reference, types = problem.reference, np.array(problem.reference.types, dtype=object)
    columns, summary = reference.genes.names.get_indexer(table.index), reference.summary
    markers, sets = markers_of(problem, columns), members_of(problem)

    def of_types(place: int) -> str:
        mean = summary.mean[:, columns[place]]
        if (clear := markers.clear[:, place]).any():
            marked = name_all(types[markers.types[clear]])
            used = markers.established[place]
            return f"a clear marker of {marked}" + ", and a widely used marker gene" * bool(used)
        if marks := table["marks"].iloc[place]:
            return f"on in {marks}"
        gaps = np.subtract.outer(mean, mean) * (problem.weights > 0)
        higher, lower = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps.max() == 0:
            return "the same in all types"
        return f"higher in {types[higher]} than in {types[lower]}"

    def sentence(place: int, goal: str) -> str:
        column = columns[place]
        start = {"required": "Required by you", "kept": "Kept from an earlier panel"}.get(goal)
        if column < 0:
            return f"{start}: not in the reference."
        if goal == "states":
            spread = summary.variance[:, column] * summary.sizes / (summary.sizes + 20)
            most = types[spread.argmax()]
            return f"For cell states: varies among the cells of a type, most in {most}."
        if goal == "condition":
            responses = responses_to(reference, str(problem.design.condition))
            return f"For the condition: {responses.sentence(column)}."
        if goal == "sets":
            named = name_all(f"'{name}'" for name, members in sets.items() if column in members)
            seen = summary.detection_rate[:, column]
            top = int((seen * summary.sizes / (summary.sizes + 20)).argmax())
            return f"For the gene set {named}: detected in {seen[top]:.0%} of {types[top]}."
        return f"{start or 'For the types'}: {of_types(place)}."

    liked = np.isin(columns, problem.preferred)
    return [
        sentence(place, goal) + " It is one of your preferred genes." * bool(liked[place])
        for place, goal in enumerate(table["goal"])
    ]
