from io import BytesIO
from zipfile import ZipFile

import pandas as pd


def test_a_fish_panel_goes_from_its_budget_to_the_order(tab, tmp_path):
    tab.open("experiment").press("FISH (Xenium, MERSCOPE, RNAscope…)")
    tab.shows("within the budget of 3,000").shows("Ours: no vendor figure was found")
    tab.fill("Crowding budget (transcripts per 10,000)", 300).shows("within the budget of 300.")
    tab.press("FACS").press("FISH (Xenium, MERSCOPE, RNAscope…)").shows("the budget of 300.")

    tab.click("Base panel and vendor's list", role="tab").fill("Base panel", "FTL")
    tab.shows("cannot be met").shows("from FTL")
    tab.fill("Base panel", "HLA-DRB5").shows("within the budget of 300.")

    (tmp_path / "mouse.txt").write_text("Cd3e\nMs4a1\nNkg7\n")
    tab.upload("List of designable genes", tmp_path / "mouse.txt")
    tab.shows("Load the list for this species").shows("within the budget of 300.")

    tab.go("order").shows("review").shows("HLA or H2").click("Prepare the order")
    with ZipFile(BytesIO(tab.download("Download the order"))) as bundle:
        assert len(pd.read_csv(bundle.open("xenium_gene_list.csv"))) == 25
        assert pd.read_csv(bundle.open("load.csv"))["load"].max() <= 300
        assert "HLA-DRB5" in set(pd.read_csv(bundle.open("genes_to_review.csv"))["gene"])
        assert {"reference.zip", "backups.csv"} <= set(bundle.namelist())


def test_the_order_page_alone_keeps_a_hormone_and_sizes_the_panel_to_the_platform(tab):
    tab.open("reference").choose("Choose a sample", "Human pancreas")
    tab.go("order").press("Xenium v1").shows("SST (delta)").shows("our estimate")
    listing = pd.read_csv(BytesIO(tab.download("Xenium gene list only")), index_col="Gene")
    assert listing.loc["SST", "Probe sets"] < 8

    tab.press("RNAscope").shows("from 25 to 4")
    tab.choose("Types that you are after", "beta", "delta")
    with ZipFile(BytesIO(tab.download("Download the order"))) as bundle:
        assert len(bundle.read("genes.txt").split()) == 4
        checks = pd.read_csv(bundle.open("checklist.csv"), index_col="check")
        assert checks.loc["Clear markers", "status"] == "passed"
    tab.press("MERSCOPE").shows("from 4 to 25").shows("still only for beta and delta")
