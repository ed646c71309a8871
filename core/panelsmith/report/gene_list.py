"""A panel as a plain list, a table and a workbook."""

from __future__ import annotations

import pandas as pd

from panelsmith.files.write import to_lines, to_workbook
from panelsmith.reference.reference import Reference
from panelsmith.selection.panel import Panel, gene_table, weakest_pairs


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
        "method": design.method,
        "m": design.m,
        "c": design.c,
    }
    sheets = {"Panel": panel_table(panel, reasons)}
    if panel.base:
        base = gene_table(reference, panel.base, [])
        sheets["Base panel"] = _by_symbol(base).drop(columns="required")
    sheets["Separation"] = weakest_pairs(panel.separation).rename(columns={"c": "c reached"})
    sheets["Settings"] = pd.DataFrame(settings.items(), columns=["setting", "value"])
    return to_workbook(sheets)
