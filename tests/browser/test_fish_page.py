from io import BytesIO
from zipfile import ZipFile

import pandas as pd


def test_a_fish_panel_goes_from_its_budget_to_the_order(tab):
    tab.open("assay").press("FISH (Xenium, MERSCOPE, CosMx…)")
    tab.shows("within the budget of 3,000").shows("Ours: no vendor figure was found")
    tab.fill("Crowding budget, per 10,000", 300).shows("within the budget of 300.")

    tab.click("Base panel and vendor's list", role="tab").fill("Base panel", "FTL")
    tab.shows("cannot be met").shows("from FTL")
    tab.fill("Base panel", "HLA-DRB5").shows("within the budget of 300.")

    tab.go("export").shows("review").shows("HLA or H2").click("Prepare the order bundle")
    with ZipFile(BytesIO(tab.download("Download the order bundle"))) as bundle:
        assert len(pd.read_csv(bundle.open("xenium_gene_list.csv"))) == 25
        assert pd.read_csv(bundle.open("load.csv"))["load"].max() <= 300
        assert "HLA-DRB5" in set(pd.read_csv(bundle.open("genes_to_review.csv"))["gene"])
        assert {"reference.zip", "backups.csv"} <= set(bundle.namelist())
