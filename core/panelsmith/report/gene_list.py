"""A panel as a plain list, a table and a workbook."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from panelsmith.assays.fish.checklist import Checklist
from panelsmith.assays.fish.vendor_names import not_in_reference, panel_names
from panelsmith.errors import name_all
from panelsmith.files.write import to_lines, to_workbook
from panelsmith.genes.match import match_genes
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.report.methods import how_chosen
from panelsmith.report.panel_figures import GOAL_WORDS
from panelsmith.review.rows import KEEP, VETO, outside_table, review_table
from panelsmith.review.workbook import BASELINE
from panelsmith.selection.markers import markers_by_type
from panelsmith.selection.panel import Panel, gene_table

CUT_SHORT = re.compile(r" and [\d,]+ more\b")
COLUMNS = {
    "gene": (12, "The symbol, as in the order. To add a gene, give it a new row and 'keep'."),
    "decision": (16, "Write keep, veto or 'swap for GENE'. Then load the file on the Design page."),
    "comment": (30, "Kept in the project and the report."),
    "name": (30, "The gene's full name."),
    "lineage": (20, "The lineage that it is grouped under."),
    "marks": (24, "What it marks in this reference."),
    "known_for": (24, "What it is known to mark, by a model-labelled table."),
    "detected": (11, "The share of the cells that it marks in which it is detected."),
    "elsewhere": (12, "The share of all other cells in which it is detected."),
    "goal": (11, "What it is in the panel for."),
    "reason": (60, "The same in a sentence."),
    "ambient": (16, "Its counts look like RNA that leaked from these cells."),
    "rank": (7, "1 is the most useful gene."),
    "ensembl_id": (21, "Its Ensembl id, where one is known."),
    "now_called": (13, "Today's symbol, where the file's is outdated."),
    "stain_for": (16, "The antibody, by its usual name."),
}
"""The width and the note of each column of the workbook's gene tables."""
BASELINE_COLUMNS = ["gene", "decision", "comment", "ensembl_id"]
SPARE_ROWS = 200


def panel_table(panel: Panel, reasons: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row a gene, under its true symbol, with the `reasons` of `explain_panel` if given."""
    table = panel.table.reset_index(drop=True).rename(columns={"symbol": "gene"})
    table.insert(1, "rank", range(1, len(table) + 1))
    if reasons is not None:
        further = reasons.drop(columns=table.columns, errors="ignore")
        table = table.join(further.set_axis(table.index))
    return _without_empty(table, "ensembl_id")


def order_table(
    reference: Reference, panel: Panel, comments: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """`review_table` without its empty columns, and with the antibodies of a FACS panel."""
    table = review_table(reference, panel, comments).reset_index(drop=True)
    if stains := panel.design.assay.usual_names(reference) if panel.design.assay else {}:
        table.insert(3, "stain_for", [stains.get(gene, "") for gene in panel.genes])
    table["goal"] = table["goal"].map(GOAL_WORDS)
    return _without_empty(table, "name", "known_for", "ambient", "ensembl_id", "now_called")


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
    lacking = not_in_reference(reference, panel.design.base)
    rows = [(*named.loc[g, ["symbol", "id", "todays"]], True, marks[g]) for g in panel.base]
    rows += [(*gene, "", False, "") for gene in lacking]
    columns = ["gene", "ensembl_id", "now_called", "in_reference", "marks"]
    return _without_empty(pd.DataFrame(rows, columns=columns), "ensembl_id", "now_called")


def by_type_table(reference: Reference, panel: Panel) -> pd.DataFrame:
    """`markers_by_type` under the symbols of the order."""
    table = markers_by_type(reference, panel)
    named = panel_names(reference, panel.design).of(table["gene"])
    return table.assign(gene=named["symbol"].to_numpy())


@public()
def panel_workbook(
    reference: Reference, panel: Panel, comments: Mapping[str, str] | None = None
) -> bytes:
    """An Excel file that leads with the gene table. `read_review` takes it back with its edits.

    Parameters
    ----------
    comments
        Text for each gene, such as a project's `Study.comments`.
    """
    checklist = checklist_of(reference, panel)
    tables = {
        "Panel": order_table(reference, panel, comments),
        "Not in the panel": outside_table(reference, panel, comments),
    }
    sheets = tables | {
        "By type": by_type_table(reference, panel),
        "Base panel": base_table(reference, panel),
        "Checks": checklist.table if checklist else pd.DataFrame(),
        "Settings": _settings(reference, panel, checklist),
        BASELINE: pd.concat(t.filter(BASELINE_COLUMNS) for t in tables.values() if len(t)),
    }

    def finish(book: Any) -> None:
        book.get_worksheet_by_name(BASELINE).very_hidden()
        for name, table in tables.items():
            if len(table):
                _make_editable(book, book.get_worksheet_by_name(name), table)

    return to_workbook({name: t.round(3) for name, t in sheets.items() if len(t)}, finish)


def _make_editable(book: Any, sheet: Any, table: pd.DataFrame) -> None:
    text, percent = (book.add_format({"num_format": form}) for form in ("@", "0%"))
    for place, name in enumerate(table):
        width, note = COLUMNS[str(name)]
        form = {"detected": percent, "elsewhere": percent, "rank": None}.get(str(name), text)
        sheet.set_column(place, place, width, form)
        sheet.write_comment(0, place, note)
    choices = {"validate": "list", "source": [KEEP, VETO], "show_error": False}
    sheet.data_validation(1, 1, len(table) + SPARE_ROWS, 1, choices)
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    sheet.freeze_panes(1, 1)


def _settings(reference: Reference, panel: Panel, checklist: Checklist | None) -> pd.DataFrame:
    design = panel.design
    rows: list[tuple[str, object]] = [
        ("reference", reference.source.name),
        ("label column", reference.reading.label),
        ("table of values", f"{reference.reading.layer} ({reference.transform.kind})"),
        ("method", "saved genes" if panel.saved else design.method),
        ("m", design.m),
        *([] if design.method == "top-de" else [("c", panel.c)]),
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
