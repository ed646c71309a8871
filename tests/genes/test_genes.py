import pandas as pd
import pytest

from panelsmith.genes.identify import gene_facts, read_genes
from panelsmith.genes.match import match_genes, shared_columns

CD3D, TBCE, OTHER_TBCE = "ENSG00000167286", "ENSG00000284770", "ENSG00000285053"
HUMAN = ["CD4", "LYZ", "MS4A1", "NKG7", "GNLY", "ACTB"]


def genes_of(names, **columns):
    return read_genes(pd.DataFrame(columns, index=names))


def test_symbols_name_genes_that_the_file_names_by_id():
    genes = genes_of([CD3D, TBCE, OTHER_TBCE], feature_name=["CD3D", "TBCE", f"TBCE_{OTHER_TBCE}"])
    assert list(genes.names) == ["CD3D", TBCE, OTHER_TBCE]
    assert list(genes.symbols) == ["CD3D", "TBCE", "TBCE"]
    assert list(genes.ids) == [CD3D, TBCE, OTHER_TBCE]


def test_ids_alone_get_their_symbols_from_the_table():
    genes = genes_of([f"{CD3D}.9", "ENSMUSG00000004366", "ENSG09999999999"])
    assert list(genes.names) == ["CD3D", "Sst", "ENSG09999999999"]
    assert "2 of 3 genes" in genes.notes[0]


@pytest.mark.parametrize(
    "names", [["TBCE", "TBCE.1"], ["TBCE", "TBCE-1", "TBCE-2"], ["TBCE", "TBCE_1"], ["TBCE.1"]]
)
def test_an_invented_name_stays_the_key_but_is_no_symbol(names):
    genes = genes_of([*names, *HUMAN])
    assert list(genes.names) == [*names, *HUMAN]
    assert list(genes.symbols) == ["TBCE"] * len(names) + HUMAN


def test_real_symbols_that_look_invented_stay():
    names = [
        "NKX2-1",
        "NKX2",
        "HLA-DRB1",
        "RP11-34P13.7",
        "AL627309.1",
        "AL627309",
        "LOX-1",
        "H1-2",
    ]
    assert list(genes_of([*names, *HUMAN]).symbols) == [*names, *HUMAN]


def test_dots_that_r_put_in_are_taken_out():
    assert list(genes_of(["HLA.DRA", "NKX2.1", *HUMAN]).symbols[:2]) == ["HLA-DRA", "NKX2-1"]


def test_repeats_without_ids_get_distinct_keys():
    genes = genes_of(["TBCE", "CD4", "TBCE"])
    assert list(genes.names) == ["TBCE (column 1)", "CD4", "TBCE (column 3)"]
    assert list(genes.symbols) == ["TBCE", "CD4", "TBCE"]


def test_what_is_joined_to_a_symbol_is_taken_off():
    assert genes_of(["GRCh38_CD3D"], gene_ids=[f"GRCh38_{CD3D}"]).symbols[0] == "CD3D"
    genes = genes_of([f"{CD3D}|CD3D", "MOUSE_10:100015630-100100413:Kitl"])
    assert (list(genes.symbols), list(genes.ids)) == (["CD3D", "Kitl"], [CD3D, ""])


@pytest.mark.parametrize("date", ["2-Sep", "02-Sep", "Sep-02", "X2.Sep", "2021-09-02", "44441"])
def test_a_date_is_recognised_and_reported(date):
    genes = genes_of([date, *HUMAN, "CD8A", "CD14", "CD19"])
    assert genes.symbols[0] == "SEPTIN2"
    assert f"{date} is SEPTIN2" in genes.notes[0]


def test_a_date_that_two_genes_share_is_settled_only_by_an_id():
    genes = genes_of(["1-Mar", *HUMAN])
    assert genes.symbols[0] == "1-Mar"
    assert "MARCHF1 or MTARC1" in genes.notes[0]
    assert genes_of(["1-Mar"], gene_ids=["ENSG00000186205"]).symbols[0] == "MTARC1"


@pytest.mark.parametrize(
    ("names", "species"),
    [
        (HUMAN, "human"),
        (["Sst", "Pvalb", "Gad1"], "mouse"),
        (["ENSMUSG00000004366"], "mouse"),
        (["ENSDARG00000000001", "ENSDARG00000000002"], None),
        (["sox2", "pax6a", "gfap"], None),
        (["g1", "g2"], None),
        ([*HUMAN, "ENSSSCG00000000001"], None),
        ([*HUMAN, "SLA-DRA"], None),
        (["Sst", "Pvalb", "Gad1", "RT1-A1"], None),
        (["Sst", "Pvalb", "H2-Aa", "ENSG00000130234"], "mouse"),
    ],
)
def test_species(names, species):
    assert genes_of(names).species == species


def test_facts_about_human_genes():
    facts = gene_facts(genes_of(["NCAM1", "CD68", "ENO1", "KRT20", "H2AFX", "GFP", *HUMAN]))
    assert list(facts["cd_name"][:6]) == ["CD56", "CD68", "", "", "", ""]
    assert list(facts["surface"][:6]) == [True, False, False, False, False, False]
    assert facts.loc["H2AFX", "ensembl_id"] == "ENSG00000188486"
    assert facts.loc["NCAM1", "length"] > 5000
    assert facts.loc["NCAM1", "biotype"] == "protein_coding"
    assert facts.loc["GFP", "ensembl_id"] == ""


def test_facts_about_mouse_genes():
    facts = gene_facts(genes_of(["Ly6g", "Ly6a", "Ptprc", "Fcgr3", "Eno1"]))
    assert list(facts["surface"]) == [True, True, True, True, False]
    assert list(facts["cd_name"][2:4]) == ["CD45", "CD16"]


def test_an_id_is_never_guessed():
    assert gene_facts(genes_of(["CD99", *HUMAN])).loc["CD99", "ensembl_id"] == ""  # On X and on Y.
    assert gene_facts(genes_of(["CD3D"], gene_ids=[TBCE])).loc["CD3D", "ensembl_id"] == TBCE
    assert set(gene_facts(genes_of(["sox2", "gfap"]))["ensembl_id"]) == {""}


def test_another_species_keeps_its_names_and_meets_no_table():
    names = ["sep-1", "dec-1", "CD74", "CD74-1", "HLA.DRA", "NCAM1"]
    for genes in (
        genes_of(names, gene_ids=[f"WBGene{k:08}" for k in range(6)]),
        read_genes(pd.DataFrame(index=names), "pig"),
    ):
        assert (list(genes.symbols), genes.species) == (names, None)
        assert set(gene_facts(genes)["ensembl_id"]) == {""}
        assert match_genes(["CD56", "SEP-1", "1-Sep"], genes).matched == {"SEP-1": "sep-1"}


def test_the_species_can_be_stated():
    genes = read_genes(pd.DataFrame(index=["SST", "PVALB"]), "mouse")
    assert gene_facts(genes).loc["SST", "ensembl_id"] == "ENSMUSG00000004366"


def test_an_allele_is_no_repeat():
    names = ["Thy1", "Thy1.1", "Sst", "Pvalb"]
    assert list(genes_of(names).symbols) == names


@pytest.mark.parametrize("column", ["features", "_index", "anything"])
def test_numbered_genes_take_their_symbols_from_a_column(column):
    assert list(genes_of(list("012345"), **{column: HUMAN}).names) == HUMAN


def test_two_files_are_paired_by_id_name_and_former_symbol():
    ours = genes_of(["H2AFX", "CD3D", "GFP", "LYZ"], gene_ids=["", CD3D, "", ""])
    assert list(shared_columns(ours, genes_of(["lyz", "H2AX", CD3D, "CD4"]))) == [1, 2, -1, 0]


def test_genes_have_their_full_names_and_numbers_of_papers():
    human = genes_of([*HUMAN, "TP53", "GNB2L1", "my_reporter"])
    assert list(human.full_names[[1, 7, 8]]) == [
        "lysozyme",
        "receptor for activated C kinase 1",
        "",
    ]
    assert human.papers[6] > human.papers[0] > human.papers[3] > human.papers[8] == 0
    mouse = genes_of(["Sst", "Pvalb", "Gad1", "Trp53"])
    assert list(mouse.full_names[:2]) == ["somatostatin", "parvalbumin"]
    assert mouse.papers[3] == human.papers[6]
    fly = genes_of(["FBgn0000008", "FBgn0000014"])
    assert (list(fly.full_names), list(fly.papers)) == (["", ""], [0, 0])
