"""The pages, in the order of the work, and what every page starts with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import streamlit as st

from panelsmith.app.background import JOB_ENDED, in_background, panel_soon
from panelsmith.app.draft import Project
from panelsmith.app.history import Step
from panelsmith.app.internals import STYLE
from panelsmith.app.session import DECLINED, current_workspace, owners_work, resume
from panelsmith.app.widgets import action, notes, plain, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_some

JOB = "Reading the reference"
PAGES = {
    "Design a panel": (
        ("reference", "Reference", "database"),
        ("experiment", "Experiment", "science"),
        ("cells_of_interest", "Cells of interest", "checklist"),
        ("design", "Design", "tune"),
        ("check", "Check", "fact_check"),
    ),
    "At the bench": (
        ("order", "Order", "download"),
        ("sort", "Sort", "filter_alt"),
        ("run", "Run and cell inspector", "search"),
    ),
    "Save and share": (("project", "Project", "save"),),
}
TITLES = {name: title for pages in PAGES.values() for name, title, _ in pages}
NEXT = dict(pairwise(TITLES)) | {"order": "project", "sort": "project", "project": "run"}
FIRST_PAGE = "reference"
SIDEBAR_WIDTH = 240  # Leaves the gene table its nine columns in a window of 1,100 pixels.
LOGO = """<svg xmlns="http://www.w3.org/2000/svg" width="150" height="30"><text y="23"
font-family="sans-serif" font-size="25" font-weight="bold" fill="#1F86C4">Panelsmith</text></svg>"""


def _finish_loading(work: Workspace, loads_files: bool) -> None:
    """While a file is read the page shows only its progress; if that fails, the cause.

    A page that `loads_files` has the controls that could mend a failure.
    """
    draft = work.draft
    if draft is None:
        return
    if reference := in_background(work, JOB, draft, draft.read):
        work.take(draft, reference)
        st.rerun()
    job = work.jobs[JOB]
    if not job.failed and not job.cancelled:
        st.stop()
    if draft.project:
        files = draft.project.files if draft.project.unlabelled else ()
        work.draft, work.awaited = None, replace(draft.project, files=files)
        work.messages += [] if files or job.cancelled else [str(job.future.exception())]
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(plain(f"{draft.file.name} is not in use yet."), width="content")
        if not loads_files:
            st.page_link("pages/reference.py", label="Go to Reference", icon=":material/database:")
        stay = plain(f"Stay with {work.reference.source.name} as it was")
        st.button(stay, on_click=setattr, args=(work, "draft", None))


def navigate() -> Callable[[], None]:
    """Draw the menu, and return the function that runs the page."""
    # Without an icon of our own, the browser would fetch the page's from Google.
    st.set_page_config("Panelsmith", "🧬", layout="wide", initial_sidebar_state=SIDEBAR_WIDTH)
    st.logo(LOGO, size="large")
    menu = {
        section: [
            st.Page(
                f"pages/{name}.py",
                title=title,
                icon=f":material/{icon}:",
                default=name == FIRST_PAGE,
                url_path="start" if name == FIRST_PAGE else name,
            )
            for name, title, icon in pages
        ]
        for section, pages in PAGES.items()
    }
    # The default page answers only at the bare address; this lets its own link work too.
    alias = st.Page(_to_first_page, title="Reference", url_path=FIRST_PAGE, visibility="hidden")
    menu["Save and share"].append(alias)
    page = st.navigation(menu, expanded=True)
    st.session_state["navigated"] = page.url_path or FIRST_PAGE
    return page.run


def _to_first_page() -> None:
    st.switch_page(f"pages/{FIRST_PAGE}.py")


def open_page(question: str, *, loads_files: bool = False) -> Workspace:
    """Start a page with the question that it answers, and return this tab's workspace."""
    if "navigated" not in st.session_state:
        # On a fresh server a direct link runs the page without app.py, until a menu is declared.
        navigate()
        st.rerun()
    st.markdown(STYLE, unsafe_allow_html=True)  # st.html would wait for a script of its own.
    heading = st.container(horizontal=True, vertical_alignment="center")
    heading.title(question, anchor=False)
    work = current_workspace()
    step = NEXT.get(st.session_state["navigated"], "order")
    step = "sort" if (step, work.study.assay) == ("order", "facs") else step
    heading.page_link(
        f"pages/{step}.py",
        label=f"Next: {TITLES[step]}",
        icon=":material/arrow_forward:",
        icon_position="right",
    )
    _show_messages(work)
    _finish_loading(work, loads_files)
    return work


def _show_messages(work: Workspace) -> None:
    """They stay until the user's next step, even if a job ends and redraws the page."""
    earlier = st.session_state.get("messages", []) if st.session_state.pop(JOB_ENDED, False) else []
    shown = st.session_state["messages"] = [
        *earlier,
        *((st.error, text) for text in work.messages),
        *((st.info, text) for text in work.notices),
    ]
    work.messages, work.notices = [], []
    # The container is there even when empty, so that a message does not redraw all that follows.
    with st.container(key="page_messages"):
        for box, text in shown:
            box(plain(text))
        if work.announced:
            _show_change(work, work.announced)
        _offer_earlier(work)


def _offer_earlier(work: Workspace) -> None:
    if work.awaited and not work.draft:
        _ask_for_files(work, work.awaited)
    elif work.is_untouched and DECLINED not in st.session_state and (earlier := owners_work()):
        with _card(f"You last worked on {earlier[0].title}."):
            st.button("Continue", type="primary", on_click=action(work, resume, work, earlier[0]))
            st.button("Start afresh", on_click=st.session_state.update, kwargs={DECLINED: True})


def _ask_for_files(work: Workspace, project: Project) -> None:
    def add_labels(name: str, content: bytes) -> None:
        work.proceed(project.with_labels(name, content))

    if file := project.unlabelled:
        card = _card(f"The labels of {file.name} came from a second file. Give that to continue.")
        with card:
            upload_once(work, "Its label file", add_labels, key="labels of the project")
    else:
        card = _card(f"Open {name_some(project.missing)}, and its project continues.")
        card.page_link("pages/reference.py", label="Reference", icon=":material/database:")
    card.button("Never mind", on_click=setattr, args=(work, "awaited", None))


def _card(text: str) -> Any:
    card = st.container(border=True, horizontal=True, wrap=False, vertical_alignment="center")
    card.markdown(plain(text))
    return card


def _show_change(work: Workspace, change: Step) -> None:
    words = [change.what]
    if change.genes and (panel := panel_soon(work)):
        known = work.reference.genes
        symbol = dict(zip(known.names.tolist(), known.symbols.tolist(), strict=True))
        symbol |= panel.table["symbol"].to_dict()
        out = [symbol.get(gene, gene) for gene in change.genes if gene not in panel.genes]
        new = [symbol.get(gene, gene) for gene in panel.genes if gene not in change.genes]
        for way, genes in (("Out", out), ("In", new)):
            words += [f"{way}: {name_some(genes, 20)}."] if genes else []
        words.append(f"{len(change.genes) - len(out)} of {len(change.genes)} genes stay.")
    with _card(" ".join(words)):
        st.button("Undo", key="undo change", on_click=action(work, work.undo))
        st.button("OK", key="accept change", on_click=setattr, args=(work, "announced", None))


def sidebar(work: Workspace) -> None:
    """What is loaded and chosen, undo and redo, and the steps so far."""
    reference, design = work.reference, work.design
    past, future = work.history.past, work.history.future
    badge = " :orange-badge[Sample data]" if work.sample else ""
    st.markdown(f"**{plain(reference.source.name)}**{badge}")
    lines = [
        f"{reference.summary.sizes.sum():,} cells in {len(reference.types)} types",
        f"m = {counted(design.m, 'gene')}" + (f", c = {design.c:g}" if design.c else ""),
    ]
    notes([*lines, f"for {design.assay.title}"] if design.assay else lines)
    with st.container(horizontal=True, gap="xsmall"):
        for label, steps, move in (("Undo", past, work.undo), ("Redo", future, work.redo)):
            st.button(
                label,
                icon=f":material/{label.lower()}:",
                disabled=not steps,
                help=plain(steps[-1].what) if steps else None,
                on_click=action(work, move),
            )
    with st.popover("History", icon=":material/history:", type="tertiary"):
        lines = [f":gray[Undone: {plain(step.what)}]" for step in future]
        lines += [plain(step.what) for step in reversed(past)]
        st.markdown("  \n".join(lines) or "Every change that you make is listed here.")
    if work.autosave.failure:
        st.warning("Your work is not being kept. Save a project file.", icon=":material/warning:")
