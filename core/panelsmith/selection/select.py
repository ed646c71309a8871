"""Choose a panel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.genes.match import find_member, match_genes
from panelsmith.options import as_names
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design, Method
from panelsmith.selection.panel import Panel, achieved_separation, gene_table
from panelsmith.selection.problem import Problem, Solution, pose_problem, resolve
from panelsmith.selection.refined import rank_genes, refined
from panelsmith.selection.sepsolve import sepsolve
from panelsmith.selection.top_de import top_de


def _sepsolve_ilp(problem: Problem) -> Solution:
    from panelsmith.selection.sepsolve_ilp import sepsolve_ilp  # Pyomo is slow to import.

    return sepsolve_ilp(problem)


METHODS: dict[Method, Callable[[Problem], Solution]] = {
    "refined": refined,
    "sepsolve": sepsolve,
    "sepsolve-ilp": _sepsolve_ilp,
    "top-de": top_de,
}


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
    `require`, `exclude`, `base`, `choose_from`, `priorities`, `assay` and so on.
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
    solution = METHODS[design.method](problem)
    ranked = rank_genes(problem, np.concatenate([problem.required, solution.chosen]))
    return _panel(problem, [*reference.genes.names[ranked], *problem.absent], solution)


def saved_panel(reference: Reference, design: Design, genes: Sequence[str]) -> Panel:
    """These very `genes` as the panel of a design, whatever its method would choose today."""
    absent = tuple(gene for gene in genes if gene not in reference.genes.names)
    problem = replace(resolve(reference, design), absent=absent)
    nothing = Solution(problem.required[:0], math.nan)
    return replace(_panel(problem, list(genes), nothing), saved=True)


def _panel(problem: Problem, genes: list[str], solution: Solution) -> Panel:
    reference, names = problem.reference, problem.reference.genes.names
    present = reference.genes.positions([gene for gene in genes if gene not in problem.absent])
    required = list({*names[problem.required], *problem.absent} - problem.kept)
    # The t-test baseline weighs no pair above another.
    weights = np.sign(problem.weights) if problem.design.method == "top-de" else problem.weights
    panel = Panel(
        genes=genes,
        base=list(names[problem.base]),
        absent=list(problem.absent),
        objective=solution.objective,
        separation=achieved_separation(reference, np.concatenate([problem.base, present])),
        table=gene_table(reference, genes, required),
        design=problem.design,
        excluded=list(problem.excluded),
        weights=pd.DataFrame(weights, index=reference.types, columns=reference.types),
        notes=(*problem.notes, *solution.notes),
        gap=solution.gap,
        searched_all=solution.searched_all,
    )
    assay = problem.design.assay
    return assay.finish(reference, panel) if assay else panel


def select_columns(reference: Reference, design: Design, progress: Progress = silent) -> np.ndarray:
    """The columns that `select` would measure, base panel first, without ranking or tables."""
    problem = pose_problem(reference, design, progress)
    return np.concatenate([problem.fixed, METHODS[design.method](problem).chosen])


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
