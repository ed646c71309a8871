"""Run the dashboard's pages without a browser."""

from streamlit.testing.v1 import AppTest

from panelsmith.app import background
from panelsmith.install import app_folder

background.PATIENCE = 120  # No browser polls here, so a page waits for its jobs.


def show(work, name, state=None):
    """A file of pages/ on this workspace. `state` sets widgets by their keys."""
    app = AppTest.from_file(app_folder() / "app.py", default_timeout=300)
    for key, value in {"workspace": work, **(state or {})}.items():
        app.session_state[key] = value
    app.switch_page(f"pages/{name}.py").run()
    assert not app.exception
    return app


def words(elements):
    return " ".join(element.value for element in elements).replace("\\", "")


def press(app, label):
    return next(button for button in app.button if button.label == label).click().run()
