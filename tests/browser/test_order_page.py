from io import BytesIO
from zipfile import ZipFile

import pandas as pd


def probes(tab):
    with ZipFile(BytesIO(tab.download("Download the order"))) as bundle:
        return pd.read_csv(bundle.open("probes.csv")).query("use.str.startswith('target')")


def test_six_genes_get_a_kit_and_a_moved_gene_shows_its_risk(tab):
    tab.open("cells_of_interest").fill("Required genes", "LYZ, MS4A1")
    tab.go("order").press("RNAscope").fill("Number of genes", 6).shows("another kit")
    tab.choose("Kit", "RNAscope Multiplex").choose("Your channels", "Cy7")
    tab.shows("has 4 channels in a round")
    tab.page.get_by_test_id("stSidebar").get_by_role("button", name="Undo").click()
    tab.settle().fill("Rounds", 3).shows("RNAscope Multiplex, 3 rounds of 4 channels")
    before = probes(tab)

    tab.choose("Move a gene", "MS4A1").choose("To channel", "Opal 520").shows("MS4A1 is dim")
    tab.choose("Move a gene", "LYZ").choose("I own it as", "C3").shows("Hs-LYZ-C3, owned")
    tab.go("design").go("order")
    after = probes(tab).set_index("gene")
    assert set(after.index) == set(before["gene"]) and after.loc["MS4A1", "channel"] == "Opal 520"
    assert "MS4A1 is dim" in tab.download("Sheet for the bench").decode()
    assert "MS4A1 is dim" not in tab.click("Undo all moves").text()


def test_a_base_panels_file_brings_its_probe_sets_and_a_gene_can_be_dimmed(tab, tmp_path):
    (tmp_path / "base.csv").write_text("Gene,Probe sets\nLYZ,2\nCD3E,8\n")
    tab.open("order").press("Xenium v1").go("cells_of_interest")
    tab.upload("Base panel: add from a file", tmp_path / "base.csv")
    tab.go("experiment").shows("own probe sets count for 1 gene")
    tab.fill("Its probe sets", 3).shows("gets 3 of 8 probe sets")
    listing = pd.read_csv(BytesIO(tab.go("order").download("Xenium gene list only")))
    assert listing["Probe sets"].dropna().tolist() == [3]
