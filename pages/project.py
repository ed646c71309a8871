"""Save and reopen the work, and write the report."""

from functools import partial
from pathlib import Path

import streamlit as st

from panelsmith.app.access import is_owner
from panelsmith.app.autosave import work_folder
from panelsmith.app.background import in_background, panel_if_ready
from panelsmith.app.navigation import open_page
from panelsmith.app.session import open_project, owners_work, resume
from panelsmith.app.views.run_state import current_run
from panelsmith.app.widgets import action, download, lead, plain, upload_once
from panelsmith.io.cache import cache_folder, cache_size, clear_cache
from panelsmith.project_file import LARGEST_MB, parse_project, project_json
from panelsmith.report.report import panel_report

work = open_page("How do you keep and share this work?")
lead("A project file brings your work back later. A report shows it to anyone with a browser.")
reference, choices, panel = work.reference, work.study, panel_if_ready(work)

keep, share = st.columns(2, gap="large", border=True)
with keep:
    st.subheader("Project file", anchor=False)
    st.markdown(
        "It holds every choice and the genes, for you or a colleague to open later. It holds no "
        "cells, so keep the reference too."
    )
    download(
        "Save project",
        lambda: project_json(choices.recorded(reference, panel)),
        f"{Path(reference.source.name).stem}.panelsmith.json",
        type="primary",
        icon=":material/save:",
        help="The genes and all your choices, in one small file.",
    )
    upload_once(
        work,
        "Open a project",
        lambda name, content: open_project(work, parse_project(content, name)),
        key="project",
        max_upload_size=LARGEST_MB,
        help="If its reference is not loaded and is no sample, you are asked for it.",
    )
with share:
    st.subheader("Report", anchor=False)
    st.markdown(
        "One page that opens offline and prints: the verdict, each gene's reasons, the figures, "
        "the assay checklist, your run if one is open, caveats and a methods paragraph."
    )
    report = None
    if panel:
        write = partial(panel_report, reference, panel, choices, run=(run := current_run(work)))
        report = in_background(
            work, "Writing the report", (choices, id(run)), write, button="Write the report"
        )
    if report:
        download(
            "Download the report",
            partial(str, report),
            "panel_report.html",
            type="primary",
            help="Open it in any browser, and print it from there for a PDF.",
        )

st.subheader("Kept on this computer", anchor=False)
kept = owners_work()  # This waits for any write that is under way.
if not is_owner():
    st.caption(
        "Your choices last for a day, and only in this tab. Save a project file to keep them."
    )
elif failure := work.autosave.failure:
    st.warning(plain(f"Your choices are not being kept: {failure} Save a project file."))
elif folder := work_folder():
    st.caption(plain(f"Your choices, without any cells, are kept as you go in {folder}."))
else:
    st.caption("Nothing is kept on disk here. Save a project file to keep your choices.")
for earlier in kept:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(plain(earlier.title), width=380)
        again = action(work, resume, work, earlier)
        st.button("Open", key=f"open {earlier.files[0].name}", on_click=again)
        key = f"forget {earlier.files[0].name}"
        st.button("Forget", key=key, type="tertiary", on_click=earlier.forget)
if is_owner() and (folder := cache_folder()):
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            plain(
                "So that a very large file opens quickly the next time, its summaries and a "
                f"sample of its cells are copied to {folder}, which only you can read. It "
                f"holds {(size := cache_size()) / 1e6:,.0f} MB."
            )
        )
        st.button("Clear the cache", disabled=not size, on_click=action(work, clear_cache))

st.subheader("Figures and tables", anchor=False)
st.radio(
    "Tables have a CSV button. Figures have a camera button in their corner, which saves them as",
    ["PNG", "SVG"],
    horizontal=True,
    help="SVG stays sharp at any size, and can be edited.",
    key="figure format",
    persist_state="session",
)
