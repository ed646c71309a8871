from io import BytesIO

import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.assays.facs.reagents import colour_key, parse_antibodies, read_antibodies
from simulate import simulate_counts
from simulate_stains import simulate_stains

WRITTEN = {
    "CD8 APC": ("CD8A", "APC"),
    "HLA-DR-APC": ("HLA-DRA", "APC"),
    "CCR7-PE": ("CCR7", "PE"),
    "PD-1-BV421": ("PDCD1", "BV421"),
    "Granzyme B": ("GZMB", ""),
    "Granzyme B/AF647": ("GZMB", "AF647"),
    "Ki-67": ("MKI67", ""),
    "Ki67_BUV395": ("MKI67", "BUV395"),
    "TCR beta": ("TRBC1", ""),
    "TCRβ H57-597 PerCP-Cy5.5": ("TRBC1", "PerCP-Cy5.5"),
    "PE/Cyanine7 anti-human CD197 (CCR7) Antibody": ("CCR7", "PE/Cyanine7"),
    "Alexa Fluor® 700 CD8α": ("CD8A", "Alexa Fluor 700"),
    "CD4PE": ("CD4", "PE"),
    "CD4-1 (APC-R700)": ("CD4", "APC-R700"),
    "PECAM-1 APC/Fire 750": ("PECAM1", "APC/Fire 750"),
    "145Nd_CD4": ("CD4", "145Nd"),
    "GrB AA750": ("GZMB", "AA750"),
    "TCF-1": ("TCF7", ""),
    "TCF1/TCF7 PE": ("TCF7", "PE"),
    "TCF1": ("TCF7", ""),
    "HLA-DR,DP,DQ PacB": ("HLA-DRA", "PacB"),
    "IgA": ("IGHA1", ""),
    "huCD8 KO": ("CD8A", "KO"),
    "αPD-1": ("PDCD1", ""),
    "Integrin β7": ("ITGB7", ""),
    "Galectin-3": ("LGALS3", ""),
    "CD45.2 APC": ("PTPRC", "APC"),
}
GENES = ["APC", "ITGA2B", "HNF1A", "CD79A", *dict.fromkeys(gene for gene, _ in WRITTEN.values())]


@pytest.fixture(scope="module")
def reference():
    data = simulate_counts(markers=1, genes=len(GENES))
    data.var_names = GENES
    return ps.load_reference(data, values="counts")


@pytest.mark.parametrize("entry", WRITTEN)
def test_antigen_and_fluorophore_are_read_in_any_order(reference, entry):
    assert len(parse_antibodies(entry)) == 1
    [row] = ps.Facs([entry]).stock(reference).entries.itertuples()
    assert (*row.features, row.fluorophore) == WRITTEN[entry]


def test_every_entry_has_a_fate(reference):
    stock = ps.Facs(["APC", "Zombie NIR", "CD45RA PE", "HLA-A,B,C", "CD999", "CD4"]).stock(
        reference
    )
    words = ["fluorophore", "viability", "isoforms", "every nucleated", "Not found", "Can be used"]
    assert all(word in fate for word, fate in zip(words, stock.account["fate"], strict=True))
    assert list(stock.markers.index) == ["CD4"]


def test_a_channel_is_found_under_another_of_its_bench_names():
    data = simulate_stains(cells=50)
    data.var_names = ["HLA-A-B-C", "Granzyme B", "mCD45", *data.var_names[3:]]
    stock = ps.Facs(["MHC-I", "GrB PE", "hCD45"]).stock(ps.load_reference(data))
    assert list(stock.entries["features"]) == [["HLA-A-B-C"], ["Granzyme B"], []]


@pytest.mark.parametrize(
    "text",
    [
        "CD8 APC, Granzyme B PE-Cy7",
        "CD8 APC Granzyme B PE-Cy7",
        "- CD8 APC\n\n- Granzyme B PE-Cy7\n",
        "CD8;APC\nGranzyme B;PE-Cy7",
        "CD8\tSK1\tAPC\nGranzyme B\tGB11\tPE-Cy7",
        "Fridge 2\n\nClone,FLUOROCHROME,Antigen\nSK1,APC,CD8\nGB11,PE-Cy7,Granzyme B",
    ],
)
def test_lists_and_tables_keep_each_fluorophore_with_its_antigen(text):
    assert parse_antibodies(text) == ["CD8 APC", "Granzyme B PE-Cy7"]


def test_a_workbook_keeps_even_an_unknown_fluorophore(reference):
    pd.DataFrame({"Marker": ["CD4"], "Dye": ["Glow 9"]}).to_excel(book := BytesIO(), index=False)
    entries = read_antibodies(book.getvalue(), "fridge.xlsx")
    assert ps.Facs(entries).stock(reference).fluorophores("CD4") == ["Glow 9"]


def test_clones_are_not_taken_for_antigens():
    with pytest.raises(ps.PanelsmithError, match="no column headed Antigen"):
        parse_antibodies("Clone,Fluorophore\nSK1,APC")


def test_spellings_of_a_fluorophore():
    groups = [("PE-Cy7", "PE/Cyanine7", "PC7"), ("AF647", "Alexa Fluor 647"), ("PE", "R-PE")]
    assert [len(set(map(colour_key, group))) for group in groups] == [1, 1, 1]
    assert len({colour_key(group[0]) for group in groups}) == 3


def test_a_shared_fluorophore_is_named_unless_the_lab_has_another():
    data, listed = simulate_stains(cells=100), ["CD56 PE-Cy7", "CD3-PE/Cyanine7"]
    plan = ps.plan_sort(data, "cell_type", "NK", antibodies=listed)
    assert all(reagent in plan.warnings[0] for reagent in ("CD56 PE-Cy7", "CD3 PE/Cyanine7"))
    plan = ps.plan_sort(data, "cell_type", "NK", antibodies=[*listed, "FITC CD3"])
    assert plan.warnings == []
    assert "<td>CD3</td><td>FITC</td>" in ps.sort_sheet(plan)
