"""From a reference to an exported gene list."""

from io import BytesIO
from urllib.parse import urlparse

import pandas as pd
from playwright.sync_api import expect

import panelsmith as ps
from simulate import simulate_counts


def test_from_a_sample_and_an_upload_to_the_gene_list(tab, tmp_path):
    hosts = set()
    tab.page.on("request", lambda request: hosts.add(urlparse(request.url).hostname))
    tab.page.set_viewport_size({"width": 1100, "height": 768})
    tab.open("").shows("Panelsmith")
    expect(tab.main.get_by_text("Its genes")).to_be_in_viewport(ratio=1)
    tab.click("See the sample's panel", "link")
    tab.shows("25 genes").shows("CD79A")

    data = simulate_counts(["Alpha", "Beta", "Gamma"])
    data.write_h5ad(tmp_path / "mine.h5ad")
    tab.go("reference").upload("Or upload your own", tmp_path / "mine.h5ad")
    tab.shows("mine.h5ad has 180 labelled cells in 3 types")

    tab.go("design").fill("Type a number", 7)
    for slider in ("Number of genes m", "Separation c"):
        tab.page.get_by_role("slider", name=slider).press("ArrowRight")
        tab.settle()
    c = tab.holds("m = 8 genes").project()["choices"]["design"]["c"]
    expected = ps.select_panel(data, m=8, c=c).genes

    tab.go("order")
    assert tab.download("Plain list").decode().split() == expected
    assert list(pd.read_csv(BytesIO(tab.download("CSV table")))["gene"]) == expected
    assert list(pd.read_excel(BytesIO(tab.download("Excel workbook")))["gene"]) == expected
    assert hosts - {None} == {"127.0.0.1"}


def test_a_bad_file_leaves_the_reference_loaded(tab, tmp_path):
    simulate_counts().write_h5ad(tmp_path / "whole.h5ad")
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "whole.h5ad").read_bytes()[:9000])
    tab.open("reference").upload("Or upload your own", tmp_path / "cut.h5ad")
    assert tab.main.get_by_test_id("stAlert").count() == 1
    tab.shows("cut.h5ad").shows("pbmc3k.h5ad has 2,700 labelled cells")
