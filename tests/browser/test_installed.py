"""A wheel holds everything: it runs outside the checkout."""

import subprocess
import sys
from pathlib import Path

from dashboard import Tab, serve

ROOT = Path(__file__).parents[2]


def test_the_wheel_serves_the_samples_and_runs_commands(browser, tmp_path, monkeypatch):
    def python(*arguments, cwd=tmp_path):
        return subprocess.check_output([sys.executable, *map(str, arguments)], cwd=cwd, text=True)

    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    site = tmp_path / "site"
    python(
        "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")
    )
    monkeypatch.setenv("PYTHONPATH", str(site))
    sample = python("-c", "from panelsmith.install import *; print(sample_path('pbmc3k'))").strip()
    assert Path(sample).is_relative_to(site)

    assert len(python("-m", "panelsmith", "select", sample, "-m", 5).splitlines()) == 6
    with serve(cwd=tmp_path) as url:
        tab = Tab(browser, url).open().holds("m = 25 genes")
        assert tab.go("sort").download("Printable page").startswith(b"<!doctype html>")
        assert tab.go("reference").main.get_by_text("Or give its path").is_visible()
        tab.page.close()
