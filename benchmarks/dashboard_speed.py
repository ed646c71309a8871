"""Time the first page and the redraw after a move of m or c, in a real browser.

    python benchmarks/dashboard_speed.py

Needs the test extra and Chromium. A redraw runs from the key press on a slider until the page has
stopped working and shows no progress bar.
"""

from __future__ import annotations

import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from panelsmith.install import SAMPLES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
dashboard = import_module("dashboard")

AT_REST = """(sidebar) => document.querySelector('[data-testid="stSidebar"]').textContent != sidebar
    && document.querySelector('[data-test-script-state="notRunning"]')
    && !document.querySelector('[data-testid="stProgress"], [data-stale="true"]')"""


def redraw(tab: Any, slider: int) -> float:
    before = tab.page.get_by_test_id("stSidebar").text_content()
    start = time.perf_counter()
    tab.page.get_by_role("slider").nth(slider).press("ArrowRight")
    tab.page.wait_for_function(AT_REST, arg=before)
    elapsed = time.perf_counter() - start
    tab.settle()
    return elapsed


def main() -> None:
    with dashboard.chromium() as browser:
        start = time.perf_counter()
        with dashboard.serve() as url:
            tab = dashboard.Tab(browser, url)
            tab.page.goto(url)
            tab.main.locator("h5").wait_for()
            print(f"From the command to the answer: {time.perf_counter() - start:.1f} s")
            tab.main.locator(".js-plotly-plot").nth(1).wait_for()
            print(f"From the command to the figures: {time.perf_counter() - start:.1f} s")
            for name, title in SAMPLES.items():
                tab.go("reference").choose("Choose a sample", title).go("design")
                tab.fill("Exact m", 45)
                for slider, control in enumerate("mc"):
                    times = [redraw(tab, slider) for _ in range(5)]
                    print(
                        f"{name}, {control}: median {median(times):.2f} s, most {max(times):.2f} s"
                    )


if __name__ == "__main__":
    main()
