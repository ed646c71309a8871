"""Choose a panel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.genes.match import find_member, match_genes
from panelsmith.options import as_names
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.goals import goals_today, solve
from panelsmith.selection.markers import markers_of
from panelsmith.selection.panel import Panel, gene_table, reached_separation
from panelsmith.selection.problem import Problem, Solution, pose_problem, resolve
from panelsmith.selection.profiles import TITLES
from panelsmith.selection.reasons import reasons
from panelsmith.selection.refined import rank_genes
from panelsmith.selection.sets import passed_over, set_table

EXAMPLES = 6


def select_panel(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float = 0.4,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Panel:
    """Choose `m` genes that tell apart the cell types in the column `label`.

    `c` is the separation to aim for. `options` are the other fields of `Design`: `method`,
    `require`, `base`, `targets`, `gene_sets`, `states`, `assay` and so on. A file without labels
    is clustered, and most of its panel goes to variation among the cells.
    """
    design = Design(m=m, c=c, **options)
    return select(load_for(design, data, label, values, progress), design, progress)


def load_for(
    design: Design, data: Data, label: str | None, values: Values, progress: Progress = silent
) -> Reference:
    """Load a reference from the matrix that suits the design's assay."""
    prefer = design.assay.modality if design.assay else "rna"
    return load_reference(data, label, values=values, prefer=prefer, progress=progress)


def select(reference: Reference, design: Design, progress: Progress = silent) -> Panel:
    """Choose a panel from a loaded reference."""
    problem = pose_problem(reference, design, progress)
    solution = solve(problem)
    ranked = reference.genes.names[_ranked(problem, solution)]
    return _panel(problem, [*ranked, *problem.absent], solution)


def _ranked(problem: Problem, solution: Solution) -> np.ndarray:
    """Each goal's genes in their order, merged so that any head of the list serves every goal."""
    by_goal: dict[str, list[int]] = {"types": []}
    for gene in np.concatenate([problem.required, solution.chosen]).tolist():
        goal = solution.goals.get(gene, "types")
        by_goal.setdefault(goal, []).append(gene)
    by_goal["types"] = list(rank_genes(problem, np.array(by_goal["types"], dtype=np.intp)))
    # Squared, so that the first genes for the types come before those for other goals.
    turns = {
        gene: ((place + 0.5) / len(genes)) ** (2 if goal == "types" else 1)
        for goal, genes in by_goal.items()
        for place, gene in enumerate(genes)
    }
    return np.array(sorted(turns, key=turns.__getitem__), dtype=np.intp)


def saved_panel(reference: Reference, design: Design, genes: Sequence[str]) -> Panel:
    """These very `genes` as the panel of a design, whatever its method would choose today."""
    problem, known = resolve(reference, design), reference.genes.names.get_indexer(list(genes))
    goals = dict.fromkeys(known[known >= 0].tolist(), "kept")
    if not problem.conflicts:
        with suppress(PanelsmithError):
            goals |= goals_today(problem, list(goals))
    absent = tuple(gene for gene, column in zip(genes, known, strict=True) if column < 0)
    kept = problem.kept | (set(absent) - set(problem.absent))
    trade = "These genes were saved with the project."
    solution = Solution(known[:0], math.nan, goals=goals, trade=trade)
    problem = replace(problem, absent=absent, kept=kept, left_out={})
    return replace(_panel(problem, list(genes), solution), saved=True)


def _panel(problem: Problem, genes: list[str], solution: Solution) -> Panel:
    reference, design, names = problem.reference, problem.design, problem.reference.genes.names
    present = reference.genes.positions([gene for gene in genes if gene not in problem.absent])
    measured, types = np.concatenate([problem.base, present]), list(reference.types)
    required = {*names[problem.required], *problem.absent} - problem.kept
    goals = [
        "required" if gene in required else solution.goals.get(column, "kept")
        for gene, column in zip(genes, names.get_indexer(genes).tolist(), strict=True)
    ]
    table = gene_table(reference, genes, list(required)).assign(goal=goals)
    # The t-test baseline weighs no pair above another.
    weights = np.sign(problem.weights) if design.method == "top-de" else problem.weights
    left_out, sets = _left_out(problem), set_table(problem, measured)
    passed = passed_over(problem, measured)
    panel = Panel(
        genes=genes,
        base=list(names[problem.base]),
        absent=list(problem.absent),
        objective=solution.objective,
        separation=pd.DataFrame(reached_separation(reference, measured), types, types),
        table=table.assign(reason=reasons(problem, table)),
        design=design,
        excluded=list(problem.excluded),
        weights=pd.DataFrame(weights, types, types),
        left_out=left_out,
        sets=sets,
        passed_over=passed,
        trade=solution.trade,
        notes=(
            *problem.notes,
            *solution.notes,
            *_shortfalls(sets),
            *_few_markers(problem, measured),
            *[f"Preferred, but passed over: {name_some(passed['gene'])}."] * bool(len(passed)),
        ),
        gap=solution.gap,
        searched_all=solution.searched_all,
    )
    return design.assay.finish(reference, panel) if design.assay else panel


def _left_out(problem: Problem) -> pd.DataFrame:
    """The `examples` of a family are those that differ most between the types."""
    symbols = problem.reference.genes.symbols
    families = problem.left_out if problem.design.method == "refined" else {}
    rows = [
        (key, TITLES[key], len(columns), ", ".join(symbols[columns[:EXAMPLES]]))
        for key, columns in families.items()
    ]
    return pd.DataFrame(rows, columns=["family", "title", "genes", "examples"])


def _shortfalls(sets: pd.DataFrame) -> list[str]:
    short = sets[sets["found"] < sets["wanted"]]
    if len(short) > EXAMPLES:
        return [
            f"{counted(len(short), 'gene set')} get fewer genes than you asked for. "
            "Raise m, or choose fewer sets."
        ]
    return [
        f"The set '{name}' gets {found} of the {wanted} genes that you asked for. {reason}"
        for name, wanted, found, _, reason in short.to_numpy()
    ]


def _few_markers(problem: Problem, columns: np.ndarray) -> list[str]:
    asked = problem.design.markers_per_type
    if not asked or problem.design.method != "refined":
        return []
    found = zip(problem.wanted, markers_of(problem, columns).clear.sum(axis=1), strict=True)
    short = [f"{problem.reference.types[code]} ({n})" for code, n in found if n < asked]
    return [
        f"You asked for {counted(asked, 'clear marker')} for each type. The data, your limits or m "
        f"allow fewer for {name_all(short)}."
    ] * bool(short)


def select_columns(reference: Reference, design: Design, progress: Progress = silent) -> np.ndarray:
    """The columns that `select` would measure, base panel first, without ranking or tables."""
    problem = pose_problem(reference, design, progress)
    return np.concatenate([problem.fixed, solve(problem).chosen])


def replacing(reference: Reference, panel: Panel, rejected: Sequence[str]) -> Design:
    """The design that excludes the `rejected` genes and keeps the rest of the panel."""
    names = [find_member(entry, panel.genes, reference.genes) for entry in as_names(rejected)]
    kept = [gene for gene in panel.genes if gene not in names]
    design = panel.design
    required = [
        entry
        for entry in design.require
        if not {entry, *match_genes([entry], reference.genes).genes} & set(names)
    ]
    exclude = (*design.exclude, *names)
    return replace(design, m=len(panel.genes), require=required, keep=kept, exclude=exclude)


def replace_genes(reference: Reference, panel: Panel, rejected: Sequence[str]) -> Panel:
    """Replace some genes of a panel and keep the rest."""
    return select(reference, replacing(reference, panel, rejected))
