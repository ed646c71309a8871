"""The gene table: a row for each gene of a panel, and for those that were decided against."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from panelsmith.assays.fish.vendor_names import panel_names
from panelsmith.genes.known import known_lineages, known_markers
from panelsmith.genes.table import descriptions, gene_table
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.review.coverage import ambient_sources
from panelsmith.review.edits import listed_genes
from panelsmith.selection.constants import TINY_TYPE
from panelsmith.selection.panel import MOSTLY, Panel
from panelsmith.selection.profiles import say_of, shares_seen
from panelsmith.selection.specificity import marked_types, specificity_of

KEEP, VETO = "keep", "veto"
NOT_IN_REFERENCE, NO_LINEAGE = "Not in the reference", "No one lineage"
HIGHEST_IN = "Highest in "


@public()
def review_table(
    reference: Reference, panel: Panel, comments: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """The gene table of the dashboard and the workbook, indexed by `panel.genes`.

    Columns: the `gene`'s symbol; the `decision` ("keep" if it is required) and `comment`; its full
    `name`; the `lineage` that it is grouped under; what it `marks` here and is `known_for`; the
    share of cells in which it is `detected` there and `elsewhere`; its `goal` and `reason`; the
    lineage whose `ambient` RNA it looks like, if any; its `rank` and `ensembl_id`; and what it is
    `now_called` if its symbol is outdated.

    Parameters
    ----------
    comments
        Text for each gene, such as a project's `Study.comments`.
    """
    table = panel.table
    rows = gene_facts(reference, panel, panel.genes, comments).join(table[["goal", "reason"]])
    rows["gene"], rows["rank"] = table["symbol"], np.arange(1, len(rows) + 1)
    rows["decision"] = np.where(table["required"], KEEP, "")
    order = "gene decision comment name lineage marks known_for detected elsewhere goal reason"
    return rows[[*order.split(), "ambient", "rank", "ensembl_id", "now_called"]]


def outside_table(
    reference: Reference, panel: Panel, comments: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """The genes outside the panel that were commented on, preferred or vetoed, with the reason."""
    vetoed = dict.fromkeys(listed_genes(reference, panel.design.exclude).values(), "Vetoed.")
    passed = panel.passed_over.set_index("gene")["reason"].map("Preferred. {}".format).to_dict()
    reasons = dict.fromkeys(comments or {}, "Not chosen.") | passed | vetoed
    reasons |= {gene: "In the base panel." for gene in panel.base if gene in reasons}
    genes = [gene for gene in reasons if gene not in panel.table.index]
    rows = gene_facts(reference, panel, genes, comments)
    rows["decision"] = [VETO if gene in vetoed else "" for gene in genes]
    rows["reason"] = [reasons[gene] for gene in genes]
    return rows[["gene", "decision", "comment", "name", "marks", "known_for", "reason"]]


def gene_facts(
    reference: Reference,
    panel: Panel,
    genes: Sequence[str],
    comments: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The columns of `review_table` that any gene has, whether it was chosen or not."""
    named = panel_names(reference, panel.design).of(genes)
    rows = named[["symbol", "id", "todays"]].set_axis(["gene", "ensembl_id", "now_called"], axis=1)
    rows["comment"] = [(comments or {}).get(gene, "") for gene in genes]
    columns = reference.genes.names.get_indexer(list(genes))
    measured = _measured_facts(reference, columns[columns >= 0])
    rows = rows.join(measured.set_axis(rows.index[columns >= 0]))
    for gene in rows.index[columns < 0]:
        name, known_for = _absent_facts(reference, rows.loc[gene])
        facts = {"name": name, "known_for": known_for, "lineage": NOT_IN_REFERENCE}
        rows.loc[gene, [*facts, "marks", "ambient"]] = [*facts.values(), "", ""]
    return rows


def _measured_facts(reference: Reference, columns: np.ndarray) -> pd.DataFrame:
    tree, summary = reference.lineages, reference.summary
    inside = np.zeros((len(columns), len(reference.types)), dtype=bool)
    groups, marks = [], []
    for mask, column in zip(inside, columns, strict=True):
        mask[:], node, words = _marked(reference, column)
        if node < len(mask) and tree.parents[node] != tree.root:  # A type joins its lineage.
            node = tree.parents[node]
        groups.append(NO_LINEAGE if node == tree.root else tree.names[node])
        marks.append(words)
    cells = np.broadcast_to(summary.cells, summary.mean.shape)[:, columns].T
    seen = cells * shares_seen(reference)[:, columns].T
    texts = {
        "name": reference.genes.full_names[columns],
        "known_for": known_markers(reference.genes.updated).marks[columns],
        "lineage": groups,
        "marks": marks,
        "ambient": ambient_sources(reference, columns),
    }
    shares = {
        title: (seen * part).sum(axis=1) / np.maximum((cells * part).sum(axis=1), 1)
        for title, part in (("detected", inside), ("elsewhere", ~inside))
    }
    return pd.DataFrame(texts, dtype=object).assign(**shares)


def _marked(reference: Reference, column: int) -> tuple[np.ndarray, int, str]:
    """The mask of the types that a gene marks, the node that holds them, and their names.

    A gene that marks none is described by the type in which it is highest.
    """
    tree, summary, specificity = reference.lineages, reference.summary, specificity_of(reference)
    node = int(specificity.node[column])
    if specificity.exclusivity[column] >= MOSTLY:
        cells = int(summary.sizes[tree.members[node]].sum())
        caution = f" (only {cells} cells)" if cells < TINY_TYPE else ""
        return tree.members[node], node, tree.names[node] + caution
    if marked := marked_types(reference, column):
        mask = np.isin(reference.types, marked)
        return mask, tree.common(np.flatnonzero(mask)), ", ".join(marked)
    top = int((summary.mean[:, column] * say_of(reference)).argmax())
    return tree.members[top], tree.root, HIGHEST_IN + reference.types[top]


def _absent_facts(reference: Reference, row: pd.Series) -> tuple[str, str]:
    """The full name of a gene that the reference lacks, and what it is known for."""
    species = reference.genes.species
    if species is None or (place := gene_table(species).by_id.get(row["ensembl_id"])) is None:
        return "", ""
    marked = [known.name for known in known_lineages(species) if row["gene"] in known.genes]
    return descriptions(species)["name"].iat[place], "; ".join(marked)
