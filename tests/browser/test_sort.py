from io import BytesIO

import pandas as pd

from dashboard import Tab, serve
from simulate_stains import simulate_stains


def test_six_colour_sort_of_nk_and_b_cells_from_antibody_counts(browser, tmp_path):
    simulate_stains(noise=0.7).write_h5ad(file := tmp_path / "blood.h5ad")
    with serve(file) as url:
        tab = Tab(browser, url).open("sort").shows("CD19+")
        tab.choose("Populations to sort", "NK", "B").fill("Colours", 6).fill(
            "Kept for viability", 2
        )
        tab.shows("colours sort NK").shows("and B (")
        assert "hypothesis" not in tab.text()
        gates = pd.read_csv(BytesIO(tab.download("Table of gates")))
        assert gates["marker"].nunique() <= 4
        assert {"CD56+", "CD19+"} <= set(gates["gate"])
        assert (gates.groupby("target")["purity"].last() > 0.9).all()

        tab.fill("CD56 above", 100).fill("Frequency in your sample (%)", 2).shows("NK: from 2%")
        sheet = tab.download("Printable page").decode()
        assert "above 100 (edited)" in sheet
        assert "NK: from 2%" in sheet
        assert "your own threshold" not in tab.fill("CD56 above", "").text()
        tab.fill("CD56 above", 100).shows("your own threshold")
        assert "your own threshold" not in tab.click("Reset the thresholds").text()
        tab.fill("Score my own strategy for NK", "CD56+").shows("help most: add CD3−")
        tab.fill("Markers that must be used", "CD16 APC").shows("CD16 APC")
        assert "Stains" in pd.ExcelFile(BytesIO(tab.download("Workbook"))).sheet_names
        tab.page.close()
