"""Why any gene is in a panel, or why not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from panelsmith.errors import PanelsmithError, name_all, name_some
from panelsmith.genes.match import match_genes
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.review.edits import gene_key, listed_genes
from panelsmith.review.rows import HIGHEST_IN, gene_facts
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import resolve
from panelsmith.selection.profiles import shares_seen

Status = Literal["in panel", "in base", "vetoed", "not chosen", "not in reference", "unknown"]
RARELY_DETECTED = 0.05


@dataclass(frozen=True)
class GeneExplanation:
    """`gene` is the name under which it is required or excluded, and `name` its full name.

    `status` is "in panel", "in base", "vetoed", "not chosen", "not in reference" for a real gene
    that the file lacks, or "unknown" for a name of no single gene, which has its `near` matches.
    """

    gene: str
    symbol: str
    status: Status
    sentence: str
    name: str = ""
    ensembl_id: str = ""
    known_for: str = ""
    near: tuple[str, ...] = ()


@public()
def explain_gene(reference: Reference, panel: Panel, gene: str) -> GeneExplanation:
    """For any gene, a `sentence` on why it is in the panel, or why not.

    Parameters
    ----------
    gene
        A symbol, former symbol, protein name or Ensembl id.
    """
    entry = str(gene).strip()
    try:
        key = gene_key(reference, panel, entry)
    except PanelsmithError as error:
        near = match_genes([entry], reference.genes).unmatched[entry]
        return GeneExplanation(entry, entry, "unknown", str(error), near=near)
    facts = gene_facts(reference, panel, [key]).iloc[0]
    symbol = panel.table["symbol"].get(key, facts["gene"])
    status, sentence = _status(reference, panel, key, facts)
    if facts["ambient"]:
        sentence += f" Its counts here look like ambient RNA of {facts['ambient']}."
    described = facts[["name", "ensembl_id", "known_for"]]
    return GeneExplanation(key, symbol, status, f"{symbol} {sentence}", *described)


def _status(reference: Reference, panel: Panel, gene: str, facts: pd.Series) -> tuple[Status, str]:
    if gene in panel.genes:
        place = f"number {panel.genes.index(gene) + 1} of {len(panel.genes)}"
        return "in panel", f"is in the panel, as {place}. {panel.table.at[gene, 'reason']}"
    if gene in listed_genes(reference, panel.design.base).values() or gene in panel.base:
        return "in base", "is in your base panel, so it is measured without taking a place."
    if gene in listed_genes(reference, panel.design.exclude).values() or gene in panel.excluded:
        return "vetoed", "is not in the panel, because it was vetoed or excluded."
    if gene not in reference.genes.names:
        if not facts["ensembl_id"]:
            return "not in reference", "is not in this reference. If you add it, it takes a place."
        return "not in reference", (
            "is a real gene, but it is not in this reference, which can say nothing about it. If "
            f"you add it, it takes a place and is ordered as {facts['ensembl_id']}."
        )
    why = _obstacle(reference, panel, gene) or _rivals(reference, panel, facts)
    return "not chosen", f"is not in the panel. {why}"


def _obstacle(reference: Reference, panel: Panel, gene: str) -> str:
    """What kept a gene of the reference from being considered, if anything did."""
    design, column = panel.design, reference.genes.names.get_loc(gene)
    for group in design.together:
        if gene in listed_genes(reference, group).values():
            return f"{name_all(group)} go in together or not at all, and not all of them could."
    if design.choose_from and gene not in match_genes(design.choose_from, reference.genes).genes:
        return "It is not on your list to choose from."
    if (seen := shares_seen(reference)[:, column].max()) == 0:
        return "No cell of this reference shows it."
    if seen < RARELY_DETECTED:
        return f"It is barely detected here: in at most {seen:.1%} of any type's cells."
    if design.assay and not design.assay.limits_for(reference, design).allowed[column]:
        return design.assay.why_not(reference, design, column)
    problem = resolve(reference, design)
    for family, title in panel.left_out[["family", "title"]].to_numpy():
        if column in problem.left_out.get(family, ()):
            return f"Its family is left out as unspecific: {title}."
    if budget := problem.budget:
        load = budget.load[:, reference.genes.positions([*panel.measured, gene])]
        if (crowded := (load.sum(axis=1) > budget.max_load) & (load[:, -1] > 0)).any():
            worst = reference.types[int((load[:, -1] * crowded).argmax())]
            return f"Beside the other genes, it would put {worst} over the crowding budget."
    return ""


def _rivals(reference: Reference, panel: Panel, facts: pd.Series) -> str:
    """What a gene would show, and which genes of the panel show that already."""
    shares = f"{facts['detected']:.0%} of those cells and {facts['elsewhere']:.0%} of the others"
    if facts["marks"].startswith(HIGHEST_IN):
        top = facts["marks"].removeprefix(HIGHEST_IN)
        return f"It marks no type clearly. It is highest in {top}, and detected in {shares}."
    others = gene_facts(reference, panel, panel.measured)
    rivals = others["gene"][others["marks"] == facts["marks"]]
    if rivals.empty:
        cause = f"At m = {panel.design.m}, the places went to other genes."
    else:
        cause = f"The panel has {name_some(rivals, 4)} for that."
    return f"It marks {facts['marks']}, and is detected in {shares}. {cause}"
