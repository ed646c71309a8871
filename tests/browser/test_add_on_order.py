"""Add genes to a base panel, replace the rejected ones, and export the order."""

from io import BytesIO
from zipfile import ZipFile

import pandas as pd

BASE = ["INS", "GCG", "SST", "PPY", "KRT19", "PRSS1", "PECAM1", "PTPRC"]


def test_forty_genes_on_a_base_panel_with_three_replaced(tab, tmp_path):
    (tmp_path / "base.csv").write_text("\n".join(["Gene", *map(str.lower, BASE)]))
    tab.open("reference").choose("Choose a sample", "Human pancreas")
    tab.go("cells_of_interest").upload("Base panel: add from a file", tmp_path / "base.csv")
    tab.shows("8 matched, 0 ambiguous, 0 not found")
    tab.go("experiment").press("FISH (Xenium, MERSCOPE, RNAscope…)")
    tab.go("design").fill("Type a number", 40).shows("With 40 genes and the 8 of the base panel")
    tab.shows("Gain over the base panel")
    first = tab.go("order").download("Plain list").decode().split()
    assert len(first) == 40
    assert not set(first) & set(BASE)

    tab.go("design")
    for gene in first[:3]:
        tab.main.get_by_role("button", name=f"Veto {gene}", exact=True).click()
    tab.settle().shows(f"Vetoed {first[2]}")
    tab.go("order").click("Prepare the order")
    bundle = ZipFile(BytesIO(tab.download("Download the order")))
    name = next(name for name in bundle.namelist() if "gene_list" in name)
    order = pd.read_csv(bundle.open(name))
    assert len(order) == 40
    assert set(order["Gene"]) & set(first) == set(first[3:])
    assert order["Ensembl ID"].str.startswith("ENSG").all()
