"""Choose a panel."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.parameters import public
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.distances import paper_separation
from panelsmith.selection.goals import for_types, kept_goals, solve
from panelsmith.selection.panel import Panel, gene_table, reached_separation, weakest_pairs
from panelsmith.selection.problem import Problem, Solution, matched, pose_problem, resolve
from panelsmith.selection.profiles import TITLES
from panelsmith.selection.reasons import reasons, trade_sentence
from panelsmith.selection.refined import C_STEP, justified_genes, orders_of, rank_genes, whole_steps
from panelsmith.selection.sepsolve import PAPERS_C
from panelsmith.selection.sets import passed_over, set_table, with_room_for_sets
from panelsmith.selection.specificity import ClearMarkers

EXAMPLES = 6


@public(Design)
def select_panel(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float | None = None,
    *,
    values: Values = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Panel:
    """Choose `m` genes that tell apart the cell types in the column `label`.

    A file without labels is clustered, and most of its panel goes to variation among the cells.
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
    problem = with_room_for_sets(pose_problem(reference, design, progress))
    solution = solve(problem)
    progress(0.9, "Describing the genes")
    return _panel(problem, _ranked(problem, solution), solution)


def _ranked(problem: Problem, solution: Solution) -> list[str]:
    """The user's own genes, then each goal's in its order, merged so that any head serves all.

    Genes of an earlier panel keep their order, ahead of the rest.
    """
    names, design = problem.reference.genes.names, problem.design
    by_goal: dict[str, list[int]] = {"types": []}
    for gene in solution.chosen.tolist():
        by_goal.setdefault(solution.goals[gene], []).append(gene)
    if design.method != "refined":
        by_goal["types"] = [*rank_genes(problem, np.array(by_goal["types"], int), problem.fixed)]
    # Squared, so that the first genes for the types come before those for other goals.
    turns = {
        gene: ((place + 0.5) / len(genes)) ** (2 if goal == "types" else 1)
        for goal, genes in by_goal.items()
        for place, gene in enumerate(genes)
    }
    own = problem.required[~names[problem.required].isin(problem.kept | problem.grouped)]
    columns = [*rank_genes(problem, own, problem.base), *problem.required]
    genes = dict.fromkeys([*names[columns + sorted(turns, key=turns.__getitem__)], *problem.absent])
    keep = matched(design.keep, problem.reference.genes).matched
    earlier = [gene for entry in design.keep if (gene := keep.get(entry, entry)) in genes]
    return list(dict.fromkeys([*earlier, *genes]))


def saved_panel(reference: Reference, design: Design, genes: Sequence[str]) -> Panel:
    """These very `genes` as the panel of a design, whatever its method would choose today."""
    problem, known = resolve(reference, design), reference.genes.names.get_indexer(list(genes))
    goals = {}
    if not problem.conflicts:
        with suppress(PanelsmithError):
            goals = kept_goals(problem, among=known[known >= 0])
    absent = tuple(gene for gene, column in zip(genes, known, strict=True) if column < 0)
    problem = replace(problem, absent=absent, kept=problem.kept | ({*absent} - {*problem.absent}))
    return _panel(problem, list(genes), Solution(known[:0], math.nan, goals=goals), saved=True)


@public()
def c_range(reference: Reference, design: Design) -> tuple[float, float, float]:
    """The lowest, the default and the highest c: beyond these ends it changes no gene.

    The genes that a design keeps are disregarded. SepSolve has the range of its paper.

    Parameters
    ----------
    design
        What is wanted of the panel, such as `panel.design`.
    """
    if design.method == "refined":
        with suppress(PanelsmithError):  # Selecting the panel will name the conflict.
            problem = for_types(pose_problem(reference, replace(design, keep=())))
            orders, slots = orders_of(problem), problem.slots
            default, highest = orders.default_c(slots), whole_steps(orders.reached(slots))
            lowest = min(orders.lowest_c(slots), whole_steps(default - C_STEP / 2))
            return lowest, default, round(highest + C_STEP, 2)
    return 0.1, PAPERS_C, 2.0


def _panel(problem: Problem, genes: list[str], solution: Solution, saved: bool = False) -> Panel:
    reference, design, names = problem.reference, problem.design, problem.reference.genes.names
    present = reference.genes.positions([gene for gene in genes if gene not in problem.absent])
    measured, types = np.concatenate([problem.base, present]), list(reference.types)
    required = {*names[problem.required], *problem.absent} - problem.kept - problem.grouped
    named = dict.fromkeys(problem.grouped, "together") | dict.fromkeys(required, "required")
    goals = [
        named.get(gene) or solution.goals.get(column, "kept")
        for gene, column in zip(genes, names.get_indexer(genes).tolist(), strict=True)
    ]
    table = gene_table(reference, genes, list(required)).assign(goal=goals)
    # The t-test baseline weighs no pair above another.
    heeded = np.sign(problem.weights) if design.method == "top-de" else problem.weights
    if design.is_sepsolve:
        summary = reference.summary
        reached = paper_separation(summary.mean[:, measured], summary.variance[:, measured])
    else:
        reached = reached_separation(reference, measured, problem.efficiency)
    separation, weights = (pd.DataFrame(x, types, types) for x in (reached, heeded))
    tiny = list(separation.index[problem.tiny])
    weakest = weakest_pairs(separation, weights, tiny)["c"][0]
    default_c = PAPERS_C if design.is_sepsolve else solution.c or whole_steps(weakest)
    sets, passed = set_table(problem, measured), passed_over(problem, measured)
    notes = [*problem.notes, *solution.notes, *_shortfalls(sets), *_few_markers(problem, measured)]
    if len(passed):
        notes.append(f"Preferred, but passed over: {name_some(passed['gene'])}.")
    panel = Panel(
        genes=genes,
        base=list(names[problem.base]),
        absent=list(problem.absent),
        objective=solution.objective,
        separation=separation,
        table=table.assign(reason=reasons(problem, table)),
        design=design,
        excluded=list(problem.excluded),
        weights=weights,
        left_out=_left_out(problem),
        sets=sets,
        passed_over=passed,
        trade="These genes were saved with the project."
        if saved
        else trade_sentence(problem, solution, weakest),
        c=design.c or default_c,
        tiny=tuple(tiny),
        justified=justified_genes(problem) if design.method == "refined" else None,
        notes=tuple(notes),
        gap=solution.gap,
        searched_all=solution.searched_all,
        saved=saved,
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


def _few_markers(problem: Problem, columns: np.ndarray) -> Iterator[str]:
    reference, asked = problem.reference, problem.design.markers_per_type
    if asked and problem.design.method == "refined":
        clear = ClearMarkers.of(reference, problem.weights, problem.wanted, columns).clear
        found = zip(problem.wanted, clear.sum(axis=1), strict=True)
        if short := [f"{reference.types[code]} ({n})" for code, n in found if n < asked]:
            yield (
                f"You asked for {counted(asked, 'clear marker')} for each type. The data, your "
                f"limits or m allow fewer for {name_all(short)}."
            )


def select_columns(reference: Reference, design: Design, progress: Progress = silent) -> np.ndarray:
    """The columns that `select` would measure, base panel first, without ranking or tables."""
    problem = with_room_for_sets(pose_problem(reference, design, progress))
    return np.concatenate([problem.fixed, solve(problem).chosen])
