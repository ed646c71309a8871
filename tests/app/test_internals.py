"""What we need of Streamlit beyond its public API. Run this before allowing a newer version."""

import gc
import re
from pathlib import Path

import streamlit as st
from streamlit import net_util
from streamlit.runtime import Runtime
from streamlit.testing.v1 import AppTest
from streamlit.web import bootstrap
from streamlit.web.server.server_util import is_url_from_allowed_origins

from panelsmith.app import internals
from panelsmith.install import app_folder


def test_no_other_module_reaches_inside():
    package, app = Path(internals.__file__).parents[1], app_folder()
    inside = re.compile(
        r"(from|import) streamlit\.|from streamlit import (?!get_option|column_config)|data-testid"
    )
    files = [*package.rglob("*.py"), *app.glob("pages/*.py"), app / "app.py"]
    assert [file.name for file in files if inside.search(file.read_text("utf-8"))] == [
        "internals.py"
    ]


def test_the_hooks_and_the_styled_elements_exist():
    assert "_print_url" in bootstrap._on_server_start.__code__.co_names
    assert "discover_and_register_components" in Runtime.__init__.__code__.co_names
    assert callable(Runtime.is_active_session)
    scripts = Path(st.__file__).parent.glob("static/static/js/*.js")
    frontend = b"".join(script.read_bytes() for script in scripts)
    names = re.findall(r'(?:testid|label)="([^"]+)"', internals.STYLE)
    assert len(names) > 3
    assert [name for name in names if name.encode() not in frontend] == []


def test_streamlit_keeps_no_copy_of_an_upload():
    def script():
        import streamlit as st
        from streamlit.runtime.scriptrunner import get_script_run_ctx

        from panelsmith.app.internals import session_id, take_upload

        if st.file_uploader("File", key="file"):
            held = get_script_run_ctx().uploaded_file_mgr.file_storage[session_id()]
            st.session_state["seen"] = len(held), take_upload("file"), len(held)

    app = AppTest.from_function(script).run()
    app.file_uploader[0].set_value(("a.txt", b"CD3E", "text/plain")).run()
    assert app.session_state["seen"] == (1, ("a.txt", b"CD3E"), 0)


def test_a_widget_that_is_gone_holds_on_to_nothing():
    def script():
        import weakref

        import streamlit as st

        from panelsmith.app.internals import forget_old_callbacks

        if "held" not in st.session_state:
            st.session_state["held"] = weakref.ref(large := {1, 2})
            st.button("Once", on_click=large.clear)
            del large
        forget_old_callbacks()

    app = AppTest.from_function(script).run()
    gc.collect()
    assert app.session_state["held"]() is not None
    app.run()
    gc.collect()
    assert app.session_state["held"]() is None


def test_newer_input_does_not_end_a_callback():
    def script():
        import streamlit as st
        from streamlit.runtime.scriptrunner import get_script_run_ctx

        from panelsmith.app.internals import uninterrupted

        checks = []
        vars(get_script_run_ctx().session_state)["_yield_callback"] = lambda: checks.append(1)
        with uninterrupted():
            st.session_state["inside"] = True
        inside = len(checks)
        st.session_state["outside"] = True
        st.session_state["checks"] = inside, len(checks)

    assert AppTest.from_function(script).run().session_state["checks"] == (0, 1)


def test_another_site_is_turned_away_without_an_outside_lookup(monkeypatch):
    asked = []
    monkeypatch.setattr(net_util, "get_external_ip", lambda: asked.append("public address"))
    monkeypatch.setattr(net_util, "get_internal_ip", lambda: None)
    internals.forbid_address_lookup()
    assert not is_url_from_allowed_origins("http://another.example")
    assert asked == []
