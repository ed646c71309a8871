from io import BytesIO

import pandas as pd

from dashboard import Tab, serve
from simulate_stains import simulate_stains

MARKERS = "Markers of an analysis panel, or your own panel"


def test_a_sort_and_then_an_own_panel_get_their_colours(browser, tmp_path):
    simulate_stains(cells=150).write_h5ad(file := tmp_path / "blood.h5ad")
    (layout := tmp_path / "ours.csv").write_text("Laser,Filter\n405,450/50\n,525/50\n640,670/30\n")
    with serve(file) as url:
        tab = Tab(browser, url).open("sort").shows("colours on a BD FACSAria")
        tab.fill(MARKERS, "CD3\tAPC\tUCHT1\nCD4\tAlexa Fluor 647\tSK3").shows("will not work")
        tab.choose("Cytometer", "Aurora, 5").shows("Aurora, 5 lasers (spectral)")
        tab.fill(MARKERS, "CD3 APC, CD4").press("Your cytometer's lasers and filters")
        tab.upload("Load a layout", layout).shows("3 colours on a custom layout")
        tab.go("design").go("sort").shows("3 colours on a custom layout")
        sheets = pd.read_excel(BytesIO(tab.download("Colours as Excel")), sheet_name=None)
        assert set(sheets["Colours"]["Detector"]) == {"V 450/50", "V 525/50", "R 670/30"}
        assert "CD3 APC" in tab.download("Colour sheet for the core").decode()
        tab.fill(MARKERS, "CD3, CD4, CD14, CD19").shows("cannot hold")
        tab.page.close()
