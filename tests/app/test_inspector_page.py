from concurrent.futures import wait
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import panelsmith as ps
from panelsmith.app.views import run_inspector as cell_finder
from panelsmith.app.views.run_inspector import TABS
from panelsmith.app.views.run_state import NAMING, RunView
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.settings import Edits, InspectorSettings
from panelsmith.install import sample_path
from simulate import simulate_counts

TABLES = ("q-table", "All types")


def settled(page, work):
    """Run the page until its background jobs have ended."""
    for _ in range(4):
        page.run()
        if all(job.future.done() for job in work.jobs.values()) and not page.get("progress"):
            break
        wait([job.future for job in work.jobs.values()])
    assert not page.exception and not [error.value for error in page.error]
    return page


def finished_run(work):
    return work.jobs[NAMING].future.result()


def opened(data, **settings):
    work = Workspace(ps.load_reference(data, "cell_type"))
    work.set("design.method", "top-de")
    work.set("inspector", InspectorSettings(**settings))
    page = AppTest.from_file(str(Path(__file__).parents[2] / "app.py"), default_timeout=120)
    page.session_state["workspace"] = work
    work.view(RunView).section = "cell"
    return settled(page.run().switch_page("pages/run.py"), work), work


@pytest.mark.parametrize(
    "types", [["![x](y) <b>T</b>", "10"], [f"细胞 *{n}* " * 9 for n in range(100)]], ids=len
)
@pytest.mark.slow
def test_every_tab_with_few_and_many_types(types, monkeypatch):
    monkeypatch.setattr(cell_finder, "MAPPED", 200)
    data = simulate_counts(types=types, cells=8, genes=300)
    data.obs["donor"] = ["d1", "d2"] * (data.n_obs // 2)
    page, work = opened(data, added=tuple(data.var_names), group_column="donor")
    for tab in TABS:
        page.session_state["tabs"] = tab
        assert len(settled(page, work).get("plotly_chart")) >= 1 + (tab not in TABLES)
    assert not any("![x]" in text.value for text in (*page.markdown, *page.caption))


@pytest.mark.slow
def test_what_the_settings_name_may_be_gone(counts):
    edits = (Edits("cell3", ("type0", "type1"), {"type1": {"g0": 0.5, "gone": 0.1}}),)
    page, work = opened(counts, cell="gone", a="gone", added=("gone",), edits=edits)
    assert page.text_input(key="cell id").value in counts.obs_names
    page.text_input(key="cell id").set_value("cell3").run()
    assert page.button(key="reset edits").label == "Reset 2 edits"
    work.merge_types(["type1", "type2"])
    assert settled(page, work).button(key="reset edits").disabled
    assert work.study.inspector.edits == edits


@pytest.mark.slow
def test_the_inspector_opens_on_the_run_and_goes_through_its_contradictory_cells(pbmc):
    work = Workspace(pbmc)
    page = AppTest.from_file(str(Path(__file__).parents[2] / "app.py"), default_timeout=120)
    page.session_state["workspace"] = work

    def press(label):
        next(button for button in page.button if button.label == label).click()
        settled(page, work)
        shown = [box.value for box in page.text_input if box.label.startswith("Cell")]
        return work.study.inspector.file, *shown

    page.run().switch_page("pages/run.py").run()
    press("Try a simulated run")
    assert "not a real experiment" in page.info[0].value
    first, second, *_ = finished_run(work).table.query("reason == 'like a doublet'").index
    work.view(RunView).section = "cell"
    assert settled(page, work).text_input(key="cell id").value == first
    assert press("Next contradictory cell") == ("simulated_run.h5ad", second)
    file, cell = press("A cell of the reference")
    assert file is None and cell in pbmc.source.obs.index
    assert press("A cell of your run") == ("simulated_run.h5ad", first)


@pytest.mark.slow
def test_the_run_keeps_its_genes_when_version_2_becomes_the_panel(pbmc):
    work = Workspace(pbmc)
    page = AppTest.from_file(str(Path(__file__).parents[2] / "app.py"), default_timeout=120)
    page.session_state["workspace"] = work
    page.run().switch_page("pages/run.py").run()
    next(button for button in page.button if "simulated" in button.label).click()
    for tab in ("Types", "Probes", "Cells", "Version 2"):
        page.session_state["run tabs"] = tab
        settled(page, work)
    first = finished_run(work)
    next(button for button in page.button if "version 2" in button.label).click()
    settled(page, work)
    assert set(work.design.exclude) == {"BANK1", "CD8B"}
    assert finished_run(work) is first and len(first.probes) == 50

    again = Workspace(pbmc, work.study.recorded(pbmc, work.panel))
    again.open_run(work.run)
    page.session_state["workspace"] = again
    settled(page, again)
    assert finished_run(again).table.equals(first.table)
    page.session_state["workspace"] = work

    work.use(ps.load_reference(sample_path("baron_pancreas_h1"), "cell_type"))
    page.session_state["run tabs"] = "Types"
    settled(page, work)
    assert "does not fit" in finished_run(work).headline
