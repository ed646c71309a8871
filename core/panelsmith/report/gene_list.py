"""A panel as a plain list, a table and a workbook."""

from __future__ import annotations

import re

import pandas as pd

from panelsmith.assays.fish.checklist import Checklist
from panelsmith.assays.fish.vendor_names import not_in_reference, panel_names
from panelsmith.errors import name_all
from panelsmith.files.write import to_lines, to_workbook
from panelsmith.genes.match import match_genes
from panelsmith.reference.reference import Reference
from panelsmith.report.methods import how_chosen
from panelsmith.selection.markers import markers_by_type
from panelsmith.selection.panel import Panel, gene_table, weakest_pairs

CUT_SHORT = re.compile(r" and [\d,]+ more\b")
KEY = {
    "Panel": {
        "gene": "The gene's symbol, as in the order.",
        "rank": "1 is the most useful gene.",
        "ensembl_id": "Its Ensembl id, where one is known.",
        "now_called": "Today's name, where the symbol is outdated.",
        "stain_for": "The antibody, by its usual name.",
        "marks": "The cell types in which it is clearly on.",
        "required": "TRUE if you insisted on this gene.",
        "goal": "What it is there for. 'states' is variation within types.",
        "reason": "The same in a sentence.",
        "separates": "The types that it helps most to tell apart.",
        "loss": "How many more cells in 100 would be mistaken without it; an estimate.",
        "without_it": "The types that would suffer most without it.",
        "filler": "TRUE if it adds nothing to telling the types apart.",
    },
    "By type": {
        "cell_type": "The cell type.",
        "gene": "A gene of the experiment that helps to recognise it.",
        "role": "A clear marker is on in this type alone, or far brighter; a negative one is off.",
        "detected": "The share of the type's cells that show the gene, from 0 to 1.",
        "nearest": "The other type that comes nearest in this gene.",
        "detected_nearest": "The share of that type's cells that show it.",
    },
    "Base panel": {
        "gene": "A gene that you already own. It is not ordered again.",
        "ensembl_id": "Its Ensembl id, where one is known.",
        "now_called": "Today's name, where the symbol is outdated.",
        "in_reference": "FALSE if the reference lacks it, so that nothing is known about it here.",
        "marks": "The cell types in which it is clearly on.",
    },
    "Separation": {
        "first": "One type of a pair that is to be told apart. The weakest pair comes first.",
        "second": "The other type.",
        "c reached": "How far apart the panel puts them. From 1 up they overlap little.",
    },
    "Gene sets": {
        "set": "A gene set that you asked for.",
        "wanted": "How many of its genes you asked for.",
        "found": "How many are measured.",
        "genes": "Which.",
        "reason": "Why there are fewer than you asked for.",
    },
    "Passed over": {
        "gene": "A gene that you preferred, and that is not in the panel.",
        "reason": "Why.",
        "stand_in": "The gene of the panel that is most like it.",
    },
    "Left out": {
        "family": "The word with which to let this kind of gene back in.",
        "title": "A kind of gene that makes poor markers.",
        "genes": "How many were left out.",
        "examples": "Those that would have mattered most.",
    },
    "Checks": {
        "check": "A check against the limits of the platform.",
        "status": "Passed, to review, or not checked.",
        "detail": "What was found.",
    },
    "Genes to review": {
        "gene": "A gene that fails a check.",
        "role": "How it came to be measured: chosen, required, rescued (let back in) or base.",
        "check": "The check.",
        "finding": "What was found.",
    },
    "Crowding": {
        "cell_type": "The cell type, the most crowded first.",
        "load": "How many of every 10,000 of its transcripts the experiment lights up.",
        "from_base": "The part of that which comes from the base panel.",
        "brightest": "The three genes that add most.",
    },
}


def panel_table(panel: Panel, reasons: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row a gene, under its true symbol, with the `reasons` of `explain_panel` if given."""
    table = panel.table.reset_index(drop=True).rename(columns={"symbol": "gene"})
    table.insert(1, "rank", range(1, len(table) + 1))
    if reasons is not None:
        table = table.join(
            reasons.drop(columns=table.columns, errors="ignore").set_axis(table.index)
        )
    return _without_empty(table, "ensembl_id")


def order_table(
    reference: Reference, panel: Panel, reasons: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`panel_table` with every id that is known, and today's name for an outdated symbol."""
    table = panel_table(panel, reasons)
    if stains := panel.design.assay.usual_names(reference) if panel.design.assay else {}:
        table.insert(2, "stain_for", [stains.get(gene, "") for gene in panel.genes])
    if not reference.transform.is_rna:
        return table
    named = panel_names(reference, panel.design).of(panel.genes)
    table = table.drop(columns="ensembl_id", errors="ignore")
    table.insert(2, "ensembl_id", named["id"].to_numpy())
    table.insert(3, "now_called", named["todays"].to_numpy())
    return _without_empty(table, "ensembl_id", "now_called")


def checklist_of(reference: Reference, panel: Panel) -> Checklist | None:
    """The checks of the panel's assay, if it has any."""
    return panel.design.assay.check(reference, panel) if panel.design.assay else None


def _without_empty(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table.drop(columns=[name for name in columns if not table[name].astype(bool).any()])


def plain_list(panel: Panel) -> str:
    """One symbol a line, most useful first."""
    return to_lines(panel.table["symbol"])


def base_table(reference: Reference, panel: Panel) -> pd.DataFrame:
    """Every gene of the base panel, those that the reference lacks last."""
    named = panel_names(reference, panel.design).of(panel.base)
    marks = gene_table(reference, panel.base, [])["marks"]
    lacking = not_in_reference(panel.design.base, reference.genes)
    rows = [(*named.loc[g, ["symbol", "id", "todays"]], True, marks[g]) for g in panel.base]
    rows += [(*gene, "", False, "") for gene in lacking]
    columns = ["gene", "ensembl_id", "now_called", "in_reference", "marks"]
    return _without_empty(pd.DataFrame(rows, columns=columns), "ensembl_id", "now_called")


def by_type_table(reference: Reference, panel: Panel) -> pd.DataFrame:
    """`markers_by_type` under the symbols of the order."""
    table = markers_by_type(reference, panel)
    named = panel_names(reference, panel.design).of(table["gene"])
    return table.assign(gene=named["symbol"].to_numpy())


def panel_workbook(
    reference: Reference, panel: Panel, reasons: pd.DataFrame | None = None
) -> bytes:
    """The genes, what they achieve, the checks and settings, and a key to every column."""
    checklist = checklist_of(reference, panel)
    pairs = weakest_pairs(panel.separation, panel.weights)
    sheets = {
        "Panel": order_table(reference, panel, reasons),
        "By type": by_type_table(reference, panel),
        "Base panel": base_table(reference, panel),
        "Separation": pairs.rename(columns={"c": "c reached"}),
        "Gene sets": panel.sets,
        "Passed over": panel.passed_over,
        "Left out": panel.left_out,
    }
    if checklist:
        sheets["Checks"], sheets["Genes to review"] = checklist.table, checklist.genes
        sheets["Crowding"] = checklist.load.table
    sheets = {name: table.round(4) for name, table in sheets.items() if len(table)}
    key = [
        (name, column, meaning)
        for name, table in sheets.items()
        for column, meaning in KEY[name].items()
        if column in table
    ]
    sheets["Settings"] = _settings(reference, panel, checklist)
    sheets["Key"] = pd.DataFrame(key, columns=["sheet", "column", "meaning"])
    return to_workbook(sheets)


def _settings(reference: Reference, panel: Panel, checklist: Checklist | None) -> pd.DataFrame:
    design = panel.design
    rows: list[tuple[str, object]] = [
        ("reference", reference.source.name),
        ("label column", reference.reading.label),
        ("table of values", f"{reference.reading.layer} ({reference.transform.kind})"),
        ("method", "saved genes" if panel.saved else design.method),
        ("m", design.m),
        *([] if design.method == "top-de" else [("c", design.c)]),
        ("assay", design.assay.kind.upper() if design.assay else "not decided"),
    ]
    if checklist:
        rows.append(("platform", checklist.platform))
        rows.append(("crowding budget, per 10,000", checklist.load.max_load or "none"))
    rows += [("how the genes were chosen", line) for line in how_chosen(reference, panel)]
    for words, entries in (("excluded", design.exclude), ("to choose from", design.choose_from)):
        if unmatched := match_genes(entries, reference.genes).unmatched:
            rows.append((f"{words}, but not in the reference", name_all(unmatched)))
    # A note that the screen cuts short has its whole list in a row or a sheet of its own.
    rows += [("note", note) for note in panel.notes if not CUT_SHORT.search(note)]
    return pd.DataFrame(rows, columns=["setting", "value"])
