"""Every page and tab, without a browser, at both ends of the number of types."""

import subprocess
import sys
from pathlib import Path

import pytest

import panelsmith as ps
from panelsmith.app.navigation import TITLES
from panelsmith.app.workspace import Workspace
from panelsmith.install import app_folder
from screens import show
from simulate import simulate_counts


@pytest.fixture(scope="module", params=[2, pytest.param(100, marks=pytest.mark.slow)])
def work(request):
    data = simulate_counts(request.param, cells=12, genes=300)
    return Workspace(ps.load_reference(data))


def test_the_menu_has_every_page_and_at_most_nine():
    assert {file.stem for file in (app_folder() / "pages").glob("*.py")} == set(TITLES)
    assert len(TITLES) <= 9


@pytest.mark.parametrize("name", TITLES)
def test_a_page_answers(work, name):
    app = show(work, name)
    assert len(app.title) == 1
    # The simulated genes are no surface markers, which is all that a sort may object to.
    errors = [error.value for error in app.error]
    assert [text for text in errors if name != "sort" or "antibodies" not in text] == []
    assert errors or any(text.value.startswith("##### ") for text in app.markdown)


@pytest.mark.parametrize("view", ["Separation", "Dot plot", "By type", "What each gene adds"])
def test_each_view_of_the_panel_draws(work, view):
    tab = next(tab for tab in show(work, "design", {"panel view": view}).tabs if tab.label == view)
    assert not tab.error
    assert tab.dataframe or tab.get("plotly_chart")


@pytest.mark.slow
def test_the_first_page_loads_no_slow_library():
    script = (
        "import sys; from screens import show; from panelsmith.app import shared, workspace; "
        "show(workspace.Workspace(shared.sample_reference('pbmc3k')), 'design'); "
        "print(*sys.modules)"
    )
    tests = Path(__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tests, text=True).split()
    assert "panelsmith.app.views.design_table" in loaded
    assert not {"anndata", "numba", "pyomo", "scanpy", "scipy.stats", "sklearn"} & {*loaded}
