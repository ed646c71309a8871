import re
from io import BytesIO

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from dashboard import Tab, serve
from panelsmith.install import sample_path

HEADER, ROW = 35, 30
Q_UNDER_A = 300  # Pixels from the q-table's left edge.


def verdict(tab):
    return tab.main.locator("h5").inner_text()


def grid(tab):
    return tab.main.locator('[data-testid="stDataFrame"]:visible .dvn-scroller').first


def click_cell(tab, row, x, height=ROW):
    grid(tab).evaluate("grid => grid.scrollIntoView({block: 'center'})")
    # The grid drops a click that comes in the instant in which it is entered or gets the focus.
    position = {"x": x, "y": HEADER + height * (row + 0.5)}
    grid(tab).hover(position=position)
    tab.settle()
    grid(tab).click(position=position, delay=200)
    tab.settle()


def type_into(tab, row, x, text):
    click_cell(tab, row + 2, x)
    click_cell(tab, row, x)
    tab.page.keyboard.press("Enter")
    editor = tab.page.locator("textarea.gdg-input")
    editor.fill(text)
    editor.press("Enter")
    tab.settle()


def q_table(tab):
    return pd.read_csv(BytesIO(tab.download("Download the q-table")), keep_default_na=False)


def test_find_a_contradictory_cell_change_a_q_and_read_the_verdict(tab):
    tab.open("run").press("Cell inspector").shows("not the chance that the cell is")
    opening, before = verdict(tab), q_table(tab)
    assert "despite" in opening

    type_into(tab, 0, Q_UNDER_A, "80")
    tab.shows("80 is not a probability")
    assert verdict(tab) == opening and (q_table(tab)["edited"] == "").all()

    strongest = before.loc[before["contribution"][:-1].abs().idxmax()]
    seen = strongest["detected"] == "True"
    type_into(tab, 0, Q_UNDER_A, "0,01%" if seen else "99,99%")
    edited = q_table(tab).query("edited == 'q_a'")
    assert list(edited["gene"]) == [strongest["gene"]]
    assert float(edited["q_a"].item()) == pytest.approx(0.0001 if seen else 0.9999)
    changed = verdict(tab)
    assert changed != opening
    tab.click("Sensitivity", "tab").shows(re.compile("changes sign in .* plausible tables"))

    tab.go("project").go("run")
    assert verdict(tab) == changed
    tab.click("q-table", "tab").click("Reset 1 edit")
    assert verdict(tab) == opening
    tab.click("Next contradictory cell")
    assert verdict(tab) != opening


def test_a_typed_table_needs_no_reference(tab, tmp_path):
    tab.open("run").press("Type or upload a q-table")
    tab.click("Example 2").shows("5.7 to 1").shows("no calibration")
    (tmp_path / "q.csv").write_text("gene;NK;T;detected\nNKG7;90%;0,1;yes\nCD3D;0;0,9;no\n")
    tab.upload("Upload a q-table", tmp_path / "q.csv").shows("It is NK").shows("counts as 0.001")
    tab.click("Example 1").shows("was replaced").click("Undo")
    assert list(q_table(tab)["q_a: NK"]) == [0.9, 0]


def on_map(tab, across, down):
    chart = tab.main.get_by_test_id("stPlotlyChart").first
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    box = chart.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def test_a_run_from_its_map_to_a_cell_and_to_version_2(tab):
    mouse = tab.page.mouse
    tab.open("run").click("Try a simulated run").shows("1 failed (CD8B)")
    calls = pd.read_csv(BytesIO(tab.download("Table of all 2,348 cells")), index_col="cell")
    mouse.move(*on_map(tab, 0.42, 0.5), steps=3)
    tab.settle()
    mouse.click(*on_map(tab, 0.42, 0.5), delay=100)
    tab.shows("Cell, in simulated_run.h5ad").settle()
    cell = tab.main.get_by_role("textbox").first.input_value()
    assert calls["best_type"][cell] in verdict(tab)
    assert "q_a_reference" in q_table(tab)

    tab.press("Your run").click("Version 2", "tab").shows("drops BANK1 and CD8B")
    tab.click("Make version 2 my panel").shows("This is your panel now").shows("1 failed (CD8B)")
    tab.step("Undo")
    tab.shows("Make version 2 my panel")


def test_a_large_section_is_zoomed_to_every_cell(tab, tmp_path):
    run = ad.read_h5ad(sample_path("simulated_run"))
    rows = np.arange(32_000) % run.n_obs
    large = ad.AnnData(run.X[rows], var=run.var)
    large.obsm["spatial"] = np.random.default_rng(0).uniform(0, 2_000, (len(rows), 2))
    large.write_h5ad(tmp_path / "large.h5ad")
    tab.open("run").upload("Your run", tmp_path / "large.h5ad")
    tab.shows("30,000 drawn at random of 32,000").press("Drag a box to see every cell")
    tab.page.mouse.move(*on_map(tab, 0.35, 0.4))
    tab.page.mouse.down()
    tab.page.mouse.move(*on_map(tab, 0.45, 0.6), steps=3)
    tab.page.mouse.up()
    tab.shows("in view, of 32,000").click("Whole section").shows("drawn at random")


def test_a_run_and_its_settings_come_back_after_a_restart(browser, tmp_path):
    seen = []
    for is_first in (True, False):
        with serve(work=tmp_path) as url:
            tab = Tab(browser, url).open("run")
            if is_first:
                tab.fill("Or give its path", sample_path("simulated_run")).shows("firm type")
                tab.press("Options").fill("Leave out", "LYZ")
            else:
                tab.click("Continue")
            tab.shows("BANK1, CD8B and LYZ")
            seen.append(tab.download("Table of all 2,348 cells"))
            tab.page.close()
    assert seen[0] == seen[1]
