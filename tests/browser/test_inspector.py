import re
from io import BytesIO

import anndata as ad
import pandas as pd
import pytest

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
    tab.open("inspector").shows("not the chance that the cell is")
    opening, before = verdict(tab), q_table(tab)
    assert "despite" in opening

    type_into(tab, 0, Q_UNDER_A, "80")
    tab.shows("80 is not a probability")
    assert verdict(tab) == opening and (q_table(tab)["edited"] == "").all()

    strongest = before.loc[before["contribution"].abs().idxmax()]
    type_into(tab, 0, Q_UNDER_A, "0,01%" if strongest["detected"] else "99,99%")
    edited = q_table(tab).query("edited == 'q_a'")
    assert list(edited["gene"]) == [strongest["gene"]]
    assert edited["q_a"].item() == pytest.approx(0.0001 if strongest["detected"] else 0.9999)
    changed = verdict(tab)
    assert changed != opening
    tab.click("Sensitivity", "tab").shows(re.compile("changes sign in .* plausible tables"))

    tab.go("annotate").go("inspector")
    assert verdict(tab) == changed
    tab.click("q-table", "tab").click("Reset 1 edit")
    assert verdict(tab) == opening
    tab.click("Next contradictory cell")
    assert verdict(tab) != opening


def test_a_typed_table_needs_no_reference(tab, tmp_path):
    tab.open("inspector").press("Type or upload a q-table (needs no reference)")
    tab.click("Example 2").shows("5.7 to 1").shows("no calibration")
    (tmp_path / "q.csv").write_text("gene;NK;T;detected\nNKG7;90%;0,1;yes\nCD3D;0;0,9;no\n")
    tab.upload("Upload a q-table", tmp_path / "q.csv").shows("It is NK").shows("counts as 0.001")
    tab.click("Example 1").click("Back to my table")
    assert list(q_table(tab)["q_a: NK"]) == [0.9, 0]


def test_annotate_a_run_and_open_one_of_its_cells(tab, tmp_path):
    genes = ["CD3D", "MS4A1", "CD79A", "LYZ", "NKG7", "GNLY", "PPBP", "FCGR3A", "CST3"]
    run = ad.read_h5ad(sample_path("pbmc3k"))[:200, genes].copy()
    run.obs = pd.DataFrame(index=[f"spot{n}" for n in range(200)])
    run.write_h5ad(tmp_path / "run.h5ad")
    tab.open("annotate").upload("The file to annotate", tmp_path / "run.h5ad")
    tab.shows("Not measured in this file").choose("Markers", "Every gene").shows("9 markers")
    calls = pd.read_csv(BytesIO(tab.download("Download all 200 cells")))
    assert list(calls["cell"]) == list(run.obs_names)
    tab.click("Cells", "tab")
    click_cell(tab, 1, 40, height=33)
    tab.shows("Cell, in run.h5ad").shows(f"plain {calls['log_lr'][1]:+.2f}")
    assert calls["verdict"][1].lower() in verdict(tab).lower()
