"""Time the first page and the redraw after a move of m or c or an edit, in a real browser.

    python benchmarks/dashboard_speed.py

Needs the test extra and Chromium. The browser is open before the command is given, and has nothing
cached. A redraw runs from the key press on a slider until the page has stopped working and shows no
progress bar. The reference of 150 types is simulated.
"""

from __future__ import annotations

import compileall
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import panelsmith
from panelsmith.install import SAMPLES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
dashboard, simulate = import_module("dashboard"), import_module("simulate")

AT_REST = """(sidebar) => document.querySelector('[data-testid="stSidebar"]').textContent != sidebar
    && document.querySelector('[data-test-script-state="notRunning"]')
    && !document.querySelector('[data-testid="stProgress"], [data-stale="true"]')"""


def redraw(tab: Any, slider: str, key: str) -> float:
    before = tab.page.get_by_test_id("stSidebar").text_content()
    tab.page.get_by_role("slider", name=slider).focus()
    began = time.perf_counter()
    tab.page.keyboard.press(key)
    tab.page.wait_for_function(AT_REST, arg=before)
    elapsed = time.perf_counter() - began
    assert tab.settle().main.locator("button.symbol").count(), "the page shows no panel"
    return elapsed


def redraws(tab: Any, name: str, m: int) -> None:
    tab.go("design").fill("Type a number", m)
    to_and_fro = ["ArrowRight", "ArrowLeft"] * 3  # The range of c may end one step further on.
    for slider, keys in (("Number of genes m", ["ArrowRight"] * 5), ("Separation c", to_and_fro)):
        times = [redraw(tab, slider, key) for key in keys[:5]]
        print(f"{name}, {m} genes, {slider}: median {median(times):.2f} s, most {max(times):.2f} s")


def edits(tab: Any, name: str, m: int) -> None:
    """From the click on a button of the gene table until its row shows the decision."""
    tab.go("design").fill("Type a number", m)
    for kind in ("Veto", "Keep"):
        times = []
        for gene in tab.main.locator("button.symbol").all_inner_texts()[:5]:
            button = tab.main.get_by_role("button", name=f"{kind} {gene}", exact=True)
            handle, began = button.element_handle(), time.perf_counter()
            handle.dispatch_event("click")
            tab.page.wait_for_function("button => !button.isConnected", arg=handle)
            times.append(time.perf_counter() - began)
            tab.settle()
        print(f"{name}, {m} genes, {kind}: median {median(times):.2f} s, most {max(times):.2f} s")


def start(browser: Any, work: Path) -> list[float]:
    """Seconds from the command to the first screen, and to the sample's genes on it."""
    tab, times, began = dashboard.Tab(browser, ""), [], time.perf_counter()
    with dashboard.serve(work=work) as url:
        tab.page.goto(f"{url}/{tab.query}", wait_until="commit")
        for text in ("labelled cells", "Its genes"):
            tab.page.wait_for_function(f"document.body.textContent.includes('{text}')")
            times.append(time.perf_counter() - began)
        tab.page.close()
    return times


def main() -> None:
    compileall.compile_dir(Path(panelsmith.__file__).parent, quiet=1)  # As installing does.
    with dashboard.chromium() as browser, TemporaryDirectory() as folder:
        starts = zip(*(start(browser, Path(folder)) for _ in range(5)), strict=True)
        for what, times in zip(("the first screen", "its genes"), starts, strict=True):
            print(f"Command to {what}: median {median(times):.1f} s, most {max(times):.1f} s")
        with dashboard.serve(work=Path(folder)) as url:
            for name, title in SAMPLES.items():
                tab = dashboard.Tab(browser, url).open("reference")
                redraws(tab.choose("Choose a sample", title), name, 25)
                redraws(tab, name, 300)
                edits(tab, name, 300)
                tab.page.close()
            many = Path(folder) / "many.h5ad"
            simulate.simulate_counts(150, cells=60, genes=3000).write_h5ad(many)
            tab = dashboard.Tab(browser, url).open("reference")
            redraws(tab.fill("Or give its path", many), "150 types", 94)


if __name__ == "__main__":
    main()
