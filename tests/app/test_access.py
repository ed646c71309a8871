import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from streamlit import net_util
from streamlit.web.server.server_util import is_url_from_allowed_origins

from panelsmith import PanelsmithError
from panelsmith.app import access
from panelsmith.app.launch import FOLDER_VARIABLE, forbid_address_lookup
from panelsmith.install import app_folder

DEFAULTS = tomllib.loads((app_folder() / ".streamlit/config.toml").read_text())


def pretend_server(monkeypatch, headers=(), **changes):
    options = {f"server.{name}": value for name, value in (DEFAULTS["server"] | changes).items()}
    context = SimpleNamespace(headers=dict.fromkeys(headers, "x"))
    monkeypatch.setattr(access, "st", SimpleNamespace(get_option=options.get, context=context))
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)


def test_by_default_the_server_is_private_and_opens_any_path(monkeypatch):
    pretend_server(monkeypatch)
    assert access.allowed_path(' "/data/my cells.h5ad" ') == Path("/data/my cells.h5ad")
    assert DEFAULTS["browser"]["gatherUsageStats"] is False


@pytest.mark.parametrize(
    "server",
    [
        {"address": "0.0.0.0"},
        {"address": None},
        {"allowedHosts": []},
        {"allowedHosts": ["localhost", "lab.example"]},
        {"headers": ["X-Forwarded-For"]},
    ],
)
def test_a_reachable_server_opens_no_path(monkeypatch, server):
    pretend_server(monkeypatch, **server)
    assert not access.paths_allowed()
    with pytest.raises(PanelsmithError, match="by path is off"):
        access.allowed_path("cells.h5ad")


def test_only_the_operators_folder_opens(monkeypatch, tmp_path):
    folder, outside = tmp_path / "data", tmp_path / "data-private"
    (folder / "store").mkdir(parents=True)
    outside.mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "store/X").symlink_to(outside)
    pretend_server(monkeypatch, address="0.0.0.0")
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    assert access.allowed_path("a.h5ad") == access.allowed_path(str(folder / "a.h5ad"))
    for path in ("../data-private/a.h5ad", str(outside / "a.h5ad"), "link/a.h5ad", "store"):
        with pytest.raises(PanelsmithError, match="data folder"):
            access.allowed_path(path)


def test_another_site_is_turned_away_without_an_outside_lookup(monkeypatch):
    asked = []
    monkeypatch.setattr(net_util, "get_external_ip", lambda: asked.append("public address"))
    monkeypatch.setattr(net_util, "get_internal_ip", lambda: None)
    forbid_address_lookup()
    assert not is_url_from_allowed_origins("http://another.example")
    assert asked == []
