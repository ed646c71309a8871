"""A panel in writing: a plain list, a table, a workbook, and how it was chosen."""

from __future__ import annotations

from importlib.metadata import version

import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.files.write import to_lines, to_workbook
from panelsmith.genes.match import match_genes
from panelsmith.reference.reference import Reference
from panelsmith.selection.panel import Panel, gene_table, weakest_pairs

METHODS = {
    "refined": "Panelsmith's refined method, a greedy search that minimises the expected confusion "
    "between types, judged by shrunken Mahalanobis distances",
    "sepsolve": "the linear program of SepSolve (Borozan et al. 2025), solved with HiGHS",
    "sepsolve-ilp": "the integer program of SepSolve (Borozan et al. 2025), solved with HiGHS",
    "top-de": "taking each type's best marker by Welch's t-test in turn",
}


def panel_table(panel: Panel, reasons: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row a gene, under its true symbol, with the `reasons` of `explain_panel` if given."""
    table = _by_symbol(panel.table)
    table.insert(1, "rank", range(1, len(table) + 1))
    return (
        table
        if reasons is None
        else table.join(reasons.drop(columns="gene").reset_index(drop=True))
    )


def _by_symbol(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=True).rename(columns={"symbol": "gene"})
    return table if table["ensembl_id"].astype(bool).any() else table.drop(columns="ensembl_id")


def plain_list(panel: Panel) -> str:
    """One symbol a line, most useful first."""
    return to_lines(panel.table["symbol"])


def panel_workbook(
    reference: Reference, panel: Panel, reasons: pd.DataFrame | None = None
) -> bytes:
    """The panel, the base panel if there is one, the separation reached, and the settings."""
    design = panel.design
    settings = {
        "reference": reference.source.name,
        "label column": reference.reading.label,
        "matrix": f"{reference.reading.layer} ({reference.transform.kind})",
        "method": "saved genes" if panel.saved else design.method,
        "m": design.m,
        "c": design.c,
        "how the genes were chosen": " ".join(how_chosen(reference, panel)),
    }
    sheets = {"Panel": panel_table(panel, reasons)}
    if panel.base:
        base = gene_table(reference, panel.base, [])
        sheets["Base panel"] = _by_symbol(base).drop(columns="required")
    sheets["Separation"] = weakest_pairs(panel.separation, panel.weights).rename(
        columns={"c": "c reached"}
    )
    sheets["Settings"] = pd.DataFrame(settings.items(), columns=["setting", "value"])
    return to_workbook(sheets)


def how_chosen(reference: Reference, panel: Panel) -> list[str]:
    """Sentences for a methods paragraph, with only the wishes that had a say."""
    design, genes = panel.design, reference.genes
    priorities = panel.priorities
    parameters = f"m = {design.m}" + ("" if design.method == "top-de" else f", c = {design.c:g}")
    if design.method.startswith("sepsolve"):
        parameters += ", all genes" if design.all_genes else ", at most 2,000 variable genes"
    how = f"{METHODS[design.method]} ({parameters})"
    weights = [
        *(f"{name} by {weight:g}" for name, weight in priorities.types.items()),
        *(f"{one} against {other} by {weight:g}" for one, other, weight in priorities.pairs),
    ]
    ignored = [f"{one} from {other}" for one, other in priorities.ignore]
    base, listed = counted(len(panel.base), "gene"), match_genes(design.choose_from, genes).genes
    required = panel.table["required"]
    kept = panel.table.index.isin(match_genes(design.keep, genes).genes) & ~required
    lists = {
        f"They complement a base panel of {base}:": genes.symbols[genes.positions(panel.base)],
        "We required": panel.table["symbol"][required],
        "From an earlier panel we kept": panel.table["symbol"][kept],
        "We excluded": genes.symbols[genes.positions(panel.excluded)],
        "We weighted": weights,
        "We did not ask to tell": ignored,
        "We first separated the lineages of": [priorities.hierarchy] * bool(priorities.hierarchy),
        "The choice was limited to a list of": [counted(len(listed), "gene")] * bool(listed),
    }
    return [
        f"The genes are those saved in the project, and were not chosen again. Its design asks for "
        f"selection by {how}."
        if panel.saved
        else f"Genes were chosen with Panelsmith {version('panelsmith')} by {how}.",
        *(
            f"{start} {name_some(names, len(names))}."
            for start, names in lists.items()
            if len(names)
        ),
        *(design.assay.describe(reference) if design.assay else ()),
    ]
