import pandas as pd
import pytest

from panelsmith import PanelsmithError, read_gene_sets
from panelsmith.genes.identify import read_genes, todays_symbols
from panelsmith.genes.lists import read_gene_list
from panelsmith.genes.sets import gene_sets_from, parse_gene_sets
from writers.write_formats import workbook

SETS = {"hypoxia": ["CA9", "VEGFA", "SLC2A1"], "interferon response": ["ISG15", "MX1"]}
GMT = "hypoxia\t{0}\tCA9\tVEGFA\tSLC2A1\ninterferon response\t{0}\tISG15\tMX1\t\n"
LONG = (
    "hypoxia,CA9\nhypoxia,VEGFA\ninterferon response,ISG15\nhypoxia,SLC2A1\ninterferon response,MX1"
)


@pytest.mark.parametrize(
    "text",
    [
        "hypoxia: CA9, VEGFA, SLC2A1\ninterferon response: ISG15 MX1",
        "hypoxia:CA9,VEGFA,SLC2A1; interferon response:ISG15,MX1",
        "My sets\r\n- hypoxia:\r\nCA9\r\nVEGFA; SLC2A1\r\n\r\n- interferon response:\r\nISG15, MX1",
        'hypoxia <- c("CA9", "VEGFA", "SLC2A1")\ninterferon response = ["ISG15", "MX1"]',
        '{"hypoxia": ["CA9", "VEGFA", "SLC2A1"], "interferon response": ["ISG15", "MX1"]}',
        "hypoxia\nCA9\nVEGFA\nSLC2A1\n\ninterferon response\nISG15\nMX1",
        "hypoxia,CA9,VEGFA,SLC2A1\ninterferon response,ISG15,MX1",
        "hypoxia;interferon response\nCA9;ISG15\nVEGFA;MX1\nSLC2A1;",
        GMT.format("https://example.org/set"),
        GMT.format(""),
        GMT.format("http://x").replace("\t", ","),
        "sep=;\nSource: a paper\nhypoxia;interferon response\nCA9;ISG15\nVEGFA;MX1\nSLC2A1;",
        "- **hypoxia:** `CA9`, VEGFA, SLC2A1\n- **interferon response**: ISG15, MX1",
        LONG,
        "Exported: today\n\nPathway,Gene\n" + LONG,
        "\n".join(",".join(line.split(",")[::-1]) for line in LONG.splitlines()),
        'Set,Genes,Note\nhypoxia,"CA9, VEGFA",x\n,SLC2A1,\ninterferon response,ISG15 MX1,y',
    ],
)
def test_sets_as_people_keep_them(text):
    assert parse_gene_sets(text) == read_gene_sets(text.encode(), "sets.txt") == SETS


def test_names_of_another_species():
    assert parse_gene_sets("muscle: unc-54, myo-3") == {"muscle": ["unc-54", "myo-3"]}


def test_a_marker_table_gives_its_positive_markers_by_tissue():
    rows = [["Blood", "T", "CD3D,CD2", "CD19"], ["Gut", "T", "CD3E", ""], ["Gut", "M", "GP2", ""]]
    headings = ["tissueType", "cellName", "geneSymbolmore1", "geneSymbolmore2"]
    sets = read_gene_sets(workbook(pd.DataFrame(rows, columns=headings), index=False), "m.xlsx")
    assert sets == {"T (Blood)": ["CD3D", "CD2"], "T (Gut)": ["CD3E"], "M": ["GP2"]}


@pytest.mark.parametrize("text", ["CA9, VEGFA", "CA9\nVEGFA", "CA9\nhypoxia: VEGFA"])
def test_genes_without_a_name_are_refused(text):
    with pytest.raises(PanelsmithError, match="hypoxia: CA9"):
        parse_gene_sets(text)


@pytest.mark.parametrize(("about", "name"), [("http://x", "sets.txt"), ("curated", "sets.gmt")])
def test_a_gmt_file_is_no_plain_list_unless_it_has_one_set(about, name):
    content = GMT.format(about).encode()
    assert read_gene_sets(content, name) == SETS
    with pytest.raises(PanelsmithError, match="2 gene sets"):
        read_gene_list(content, name)
    assert read_gene_list(content.splitlines()[0], name) == SETS["hypoxia"]


def test_outdated_symbols_get_todays():
    genes = read_genes(pd.DataFrame(index=["GNB2L1", "SDPR", "LYZ", "CD56", "GFP", "CD4", "CD14"]))
    assert list(todays_symbols(genes)) == ["RACK1", "CAVIN2", "", "", "", "", ""]


@pytest.mark.slow
def test_real_lists(shared):
    folder = shared / "formats/lists"
    hallmarks = gene_sets_from(str(folder / "h.all.v2024.1.Hs.symbols.gmt"))
    assert (len(hallmarks), len(hallmarks["HALLMARK_HYPOXIA"])) == (50, 200)
    markers = read_gene_sets(folder / "ScTypeDB_full.xlsx")
    assert markers["Ureteric Bud cells"][-3:] == ["Wnt11", "Etv4", "WNT7B"]
    for file in folder.glob("Xenium*.csv"):
        symbols = [entry.partition("_ENSG")[0] for entry in read_gene_list(file, file.name)]
        assert symbols == list(pd.read_csv(file).iloc[:, 0])
