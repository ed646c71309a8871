"""Every page and tab, without a browser, at both ends of the number of types."""

import pytest
from streamlit.testing.v1 import AppTest

import panelsmith as ps
from panelsmith.app import background
from panelsmith.app.navigation import PAGES
from panelsmith.app.workspace import Workspace
from panelsmith.install import app_folder
from simulate import simulate_counts

NAMES = [name for pages in PAGES.values() for name, *_ in pages]


@pytest.fixture(scope="module", params=[2, 100])
def work(request):
    data = simulate_counts(request.param, cells=12, genes=300)
    return Workspace(ps.load_reference(data))


@pytest.mark.parametrize("name", NAMES)
def test_a_page_answers(work, name, monkeypatch):
    monkeypatch.setattr(background, "PATIENCE", 120)
    app = AppTest.from_file(app_folder() / "app.py", default_timeout=300)
    app.session_state["workspace"] = work
    app.run().switch_page(f"pages/{name}.py").run()
    assert not app.exception
    assert len(app.title) == 1
    # The simulated genes are no surface markers, which is all that a sort may object to.
    errors = [error.value for error in app.error]
    assert [text for text in errors if name != "sort" or "antibodies" not in text] == []
    assert errors or any(text.value.startswith("##### ") for text in app.markdown)
