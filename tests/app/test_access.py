import tomllib
from types import SimpleNamespace

import pytest

from panelsmith import PanelsmithError
from panelsmith.app import access, server
from panelsmith.app.server import FILE_VARIABLE, FOLDER_VARIABLE, KEY
from panelsmith.install import app_folder, sample_path

DEFAULTS = tomllib.loads((app_folder() / ".streamlit/config.toml").read_text())


def pretend_server(monkeypatch, headers=(), key=KEY, **changes):
    options = {f"server.{name}": value for name, value in (DEFAULTS["server"] | changes).items()}
    context = SimpleNamespace(headers=dict.fromkeys(headers, "x"))
    monkeypatch.setattr(
        access, "st", SimpleNamespace(get_option=options.get, context=context, session_state={})
    )
    access.present_key(key)
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)


def test_by_default_the_owner_opens_any_path(monkeypatch):
    pretend_server(monkeypatch)
    assert len(access.pick_path(f' "{sample_path("pbmc3k")}" ').open().obs) == 2700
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
    assert access.why_no_paths()
    with pytest.raises(PanelsmithError, match="by path is off"):
        access.pick_path("cells.h5ad")


@pytest.mark.parametrize("key", [None, "", "wrong", pytest.param(KEY[:-1], id="nearly"), "é"])
@pytest.mark.parametrize("folder", ["", "/data"])
def test_without_the_key_a_private_server_gives_no_file(monkeypatch, key, folder):
    pretend_server(monkeypatch, key=key)
    monkeypatch.setenv(FOLDER_VARIABLE, folder)
    monkeypatch.setenv(FILE_VARIABLE, "/data/cells.h5ad")
    assert access.launch_file() is None
    with pytest.raises(PanelsmithError, match="address with the key"):
        access.pick_path("cells.h5ad")


def test_the_key_on_the_browsers_command_line_works_once(monkeypatch):
    monkeypatch.setattr(server, "_tickets", ["ticket"])
    assert [server.opens(key) for key in ("ticket", "ticket", KEY, KEY)] == [
        True,
        False,
        True,
        True,
    ]


def test_visitors_of_a_shared_server_get_the_operators_folder_alone(monkeypatch, tmp_path, counts):
    folder, outside = tmp_path / "data", tmp_path / "data-private"
    (folder / "run").mkdir(parents=True)
    outside.mkdir()
    for place in (folder, outside):
        counts.write_h5ad(place / "a.h5ad")
    (folder / "link").symlink_to(outside)
    (folder / "run/a.h5ad").symlink_to(outside / "a.h5ad")
    pretend_server(monkeypatch, key=None, address="0.0.0.0")
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    for path in ("a.h5ad", str(folder / "a.h5ad")):
        assert len(access.pick_path(path).open().obs) == 240
    for path in ("../data-private/a.h5ad", str(outside / "a.h5ad"), "link/a.h5ad", "run"):
        with pytest.raises(PanelsmithError, match="data folder"):
            access.pick_path(path).open()
