"""The colours of a sort or of an analysis panel, and the sheet for the core."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from panelsmith.app.background import in_background
from panelsmith.app.widgets import (
    action,
    download,
    editor,
    lead,
    linked,
    notes,
    plain,
    steady,
    upload_once,
)
from panelsmith.app.workspace import Workspace
from panelsmith.assays.facs.colours.antigens import LEVELS
from panelsmith.assays.facs.colours.cytometers import layout_of, presets, read_layout
from panelsmith.assays.facs.colours.dyes import VIABILITY, dye_table
from panelsmith.assays.facs.colours.findings import ColourPlan
from panelsmith.assays.facs.colours.plan import design_colours, panel_markers
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.options import declared
from panelsmith.report.colour_sheet import CAPTIONS, colour_sheet, colour_tables, colour_workbook

KINDS = {"Judge by the detectors": None, "Conventional": False, "Spectral": True}


def colours_section(work: Workspace, sort: SortPlan | None) -> None:
    """The colours of the markers that the user lists, or else of the sort."""
    st.subheader("Colours and controls", anchor="colours")
    _controls(work)
    reference, settings, owned = work.reference, work.study.colours, work.study.facs.antibodies
    if settings.markers:
        sort = None
    elif sort and sort.markers:
        settings = replace(settings, dump=())
    else:
        notes(["The colours follow once there are gates above, or markers in the box."])
        return
    key = (settings, owned, sort and (sort.settings, sort.stains.to_dict()))
    plan = in_background(
        work, "Choosing colours", key, lambda _: design_colours(reference, settings, owned, sort)
    )
    if plan:
        _result(work, plan)
    if settings.fixed or settings.levels:
        edits = [" ".join(edit) for edit in (*settings.fixed.items(), *settings.levels.items())]
        freed = replace(work.study.colours, fixed={}, levels={})
        st.button(
            "Let the plan choose again",
            on_click=action(work, work.set, "colours", freed),
            help=plain(f"Forget your edits of the table: {', '.join(edits)}."),
        )


def _controls(work: Workspace) -> None:
    settings = work.study.colours

    def tied(name: str, shown: str) -> dict[str, Any]:
        store = partial(work.set, f"colours.{name}")
        help = plain(declared(ColourSettings)[name].description)
        return {"help": help, **steady(work, f"colours {name}", shown, store)}

    left, right = st.columns(2)
    left.text_area(
        "Markers of an analysis panel, or your own panel",
        placeholder="CD3, CD4 APC, CD25… Leave empty to colour the sort",
        height=152,
        **tied("markers", "\n".join(settings.markers)),
    )
    if work.study.assay == "facs" and (panel := work.panel):
        listed = partial(panel_markers, work.reference, panel)
        left.button(
            "Take the panel from the Design page",
            on_click=action(work, lambda: work.set("colours.markers", listed())),
            help="Its markers replace those in the box.",
        )
    titles = {key: preset["title"] for key, preset in presets().items()}
    titles.setdefault(settings.cytometer, "Your own layout")
    right.selectbox(
        "Cytometer",
        list(titles),
        format_func=titles.__getitem__,
        help="A usual layout. Your own goes in the box below.",
        **linked(work, "cytometer", settings.cytometer, partial(_use_cytometer, work)),
    )
    words = {"auto": "Choose for me", "none": "None"}
    dyes = dye_table().index[dye_table()["use"].isin(VIABILITY)]
    right.selectbox(
        "Viability dye",
        list(dict.fromkeys([*words, *dyes, settings.viability])),
        format_func=lambda name: words.get(name, name),
        help="DAPI, SYTOX, PI and 7-AAD suit only cells that are not fixed.",
        **linked(work, "viability", settings.viability, partial(work.set, "colours.viability")),
    )
    if settings.markers:
        right.text_input("Dump channel of this panel", **tied("dump", ", ".join(settings.dump)))
    with st.expander("Your cytometer's lasers and filters"):
        typed, uploaded = st.columns([3, 2])
        typed.text_area(
            "One laser a line, with its filters",
            height=160,
            help="Edit it to match your instrument.",
            **steady(work, "layout", layout_of(settings.cytometer), partial(_use_cytometer, work)),
        )
        with uploaded:
            upload_once(
                work,
                "Load a layout",
                lambda name, content: _use_cytometer(work, read_layout(content, name)),
                key="layout file",
                help="FACSDiva's export of a configuration, or columns headed Laser and Filter.",
                max_upload_size=5,
            )
        kind = next(word for word, spectral in KINDS.items() if spectral == settings.spectral)
        st.radio(
            "Kind of cytometer",
            list(KINDS),
            horizontal=True,
            help="A spectral one unmixes all detectors, so two dyes may peak in the same one.",
            **linked(
                work, "spectral", kind, lambda word: work.set("colours.spectral", KINDS[word])
            ),
        )


def _use_cytometer(work: Workspace, cytometer: str) -> None:
    settings = work.study.colours
    spectral = None if cytometer in presets() else settings.spectral
    work.set("colours", replace(settings, cytometer=cytometer, spectral=spectral))


def _result(work: Workspace, plan: ColourPlan) -> None:
    lead(plan.headline)
    if plan.warnings:
        st.warning("  \n".join(map(plain, plan.warnings)), icon=":material/palette:")
    tables = colour_tables(plan)
    for tab, (title, frame) in zip(st.tabs(list(tables)), tables.items(), strict=True):
        with tab:
            if title == "Colours":
                _editor(work, plan, frame)
            else:
                st.table(frame.map(plain), hide_index=True)
            notes([CAPTIONS[title]])
    with st.container(horizontal=True):
        for label, name, write in (
            ("Colour sheet for the core", "colours.html", colour_sheet),
            ("Colours as Excel", "colours.xlsx", colour_workbook),
        ):
            download(
                label,
                partial(write, plan),
                name,
                help="The colours, the grid, the risky pairs and the tubes.",
            )
    notes(plan.notes)


def _editor(work: Workspace, plan: ColourPlan, frame: Any) -> None:
    edited = {"Fluorophore": "colours.fixed", "Antigen density": "colours.levels"}

    def store(row: int, column: str, value: str | None) -> None:
        choices = {**work.get(edited[column]), frame["Marker"][row]: value}
        work.set(edited[column], {name: choice for name, choice in choices.items() if choice})

    readable = dye_table().index[plan.problem.optics.detector >= 0]
    options = list(dict.fromkeys([*readable, *frame["Fluorophore"]])), list(LEVELS)
    editor(
        work,
        frame,
        "colour table",
        store,
        height="content",
        disabled=[column for column in frame if column not in edited],
        column_config={
            column: st.column_config.SelectboxColumn(options=choices)
            for column, choices in zip(edited, options, strict=True)
        },
    )
    notes(["Double-click a fluorophore to fix it, or a density to correct it. The others adapt."])
