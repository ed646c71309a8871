"""The sheet of colours and controls for the flow core."""

from __future__ import annotations

import pandas as pd

from panelsmith.assays.facs.colours.findings import ColourPlan
from panelsmith.files.write import to_workbook
from panelsmith.parameters import public
from panelsmith.report.html_page import Section, render_sections

CAPTIONS = {
    "Colours": "Bright dyes go to dim antigens. Dumped markers share one colour.",
    "Lasers and detectors": "Dyes in one row give light of the same colour under different lasers. "
    "On a spectral cytometer a dye stands at its modelled peak, perhaps a detector or two off.",
    "Risky pairs": "Similarity runs from 0 to 1. The loss is the share of the second marker's "
    "stain index that spreading from the first takes. Markers on different cells do little harm.",
    "Tubes": "A fluorescence-minus-one (FMO) tube shows where to gate a marker that may have no "
    "clear valley.",
}


def colour_tables(plan: ColourPlan) -> dict[str, pd.DataFrame]:
    """The plan's tables by title, with headings for people."""
    words = {"antigen": "antigen_density", "dye": "dye_brightness"}
    colours = plan.table if plan.table["dump"].any() else plan.table.drop(columns="dump")
    risks = plan.risks.assign(
        similarity=plan.risks["similarity"].map("{:.2f}".format),
        same_cells=plan.risks["same_cells"].map({True: "yes", False: "no"}),
        loss=plan.risks["loss"].map("{:.0%}".format).replace("nan%", ""),
    )
    tables = (colours.rename(columns=words), plan.grid, risks, plan.controls)
    return {
        title: table.rename(columns=lambda name: name.replace("_", " ").capitalize())
        for title, table in zip(CAPTIONS, tables, strict=True)
        if len(table)
    }


@public()
def colour_sheet(plan: ColourPlan) -> str:
    """A printable HTML page with the colours, the grid, the risky pairs and the tubes.

    Parameters
    ----------
    plan
        From `plan_colours`.
    """
    sections = [Section("Summary", plan.headline, points=[*plan.warnings, *plan.notes])]
    for title, table in colour_tables(plan).items():
        sections.append(Section(title, text=[CAPTIONS[title]], tables=[table]))
    return render_sections("Colours and controls", sections)


def colour_workbook(plan: ColourPlan) -> bytes:
    """The same as an Excel file."""
    notes = pd.DataFrame({"Notes": [plan.headline, *plan.warnings, *plan.notes]})
    return to_workbook({**colour_tables(plan), "Notes": notes})
