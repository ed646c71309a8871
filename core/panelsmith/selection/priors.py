"""What is known of a gene, where the reference bears it out, as a multiplier of its scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from panelsmith.genes.known import DEFINING, FURTHER, known_lineages, known_markers
from panelsmith.reference.reference import Reference
from panelsmith.selection import constants
from panelsmith.selection.design import Design
from panelsmith.selection.problem import matched

FEWEST_PAPERS, USUAL_PAPERS, MOST_PAPERS = 10, 60, 300
COMPANIONS = 5


def prior_of(reference: Reference, design: Design, routine: np.ndarray | None = None) -> np.ndarray:
    """For each gene. The user's preferred genes and an assay's `routine` ones count most."""
    genes, prior = reference.reading.genes, np.ones(len(reference.genes))
    if design.known_markers:
        prior = np.take([1, *constants.KNOWN_PRIOR], confirmed_markers(reference).tier)
    prior[genes.positions(matched(design.prefer, genes).genes)] = constants.PREFERRED_PRIOR
    prior[[] if routine is None else routine] = constants.PREFERRED_PRIOR
    if design.known_markers and genes.papers.any():
        prior *= (
            genes.papers.clip(FEWEST_PAPERS, MOST_PAPERS) / USUAL_PAPERS
        ) ** constants.PAPERS_POWER
    return prior


@dataclass(frozen=True, eq=False)
class Confirmed:
    """The known markers that the data confirm.

    `tier` is `DEFINING`, `FURTHER` or 0 for each gene. For each confirmed column, `lineages` names
    what it is known for, and `types` has the types that bear that out.
    """

    tier: np.ndarray
    lineages: dict[int, list[str]]
    types: dict[int, list[int]]


def confirmed_markers(reference: Reference) -> Confirmed:
    """A gene is confirmed for a lineage if some type shows both it and the lineage's other genes.

    So a marker of neurons counts for nothing in blood, whatever it happens to mark there. The genes
    of the parent lineage weigh in, from halving that evidence to raising it by half.
    """
    return reference.derived(_confirmed_markers)


def _confirmed_markers(reference: Reference) -> Confirmed:
    known, mean = known_markers(reference.reading.genes.updated), reference.summary.mean
    found = Confirmed(np.zeros(len(known.tier), dtype=int), {}, {})
    # A file of few genes lacks most companions by design; a whole one, because no cell has them.
    listed = {gene for lineage in known_lineages() for gene in lineage.genes}
    expected = COMPANIONS * np.count_nonzero(known.tier) / len(listed)
    of_parent: dict[str | None, np.ndarray] = {}
    for lineage in known_lineages():
        columns = known.columns[lineage.name]
        levels = mean[:, columns]
        levels = levels - levels.min(axis=0).clip(max=0 if reference.transform.is_rna else None)
        own, shown = (levels / levels.max(axis=0).clip(least) for least in (1e-9, 1))
        support = 0.5 + of_parent.get(lineage.parent, 0.5)
        if len(columns):
            of_parent[lineage.name] = shown[:, :COMPANIONS].mean(axis=1)
        for place, column in enumerate(columns.tolist()):
            companions = np.delete(shown, place, axis=1)[:, :COMPANIONS]
            present = companions.sum(axis=1) / max(companions.shape[1], expected)
            if not companions.size and expected < 1:
                present += constants.CONFIRMING_LEVEL
            types = np.flatnonzero(own[:, place] * present * support >= constants.CONFIRMING_LEVEL)
            if len(types):
                tier = DEFINING if place < known.defining[lineage.name] else FURTHER
                found.tier[column] = max(found.tier[column], tier)
                found.lineages.setdefault(column, []).append(lineage.name)
                found.types.setdefault(column, []).extend(types.tolist())
    return found
