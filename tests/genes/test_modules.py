import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.genes.identify import read_genes
from panelsmith.genes.match import match_genes
from panelsmith.genes.modules import groups_from, parse_groups
from panelsmith.genes.sets import gene_sets_from
from panelsmith.genes.table import gene_table

PAIRS = [("CD47", "SIRPA"), ("HLA-E", "KLRC1")]


def test_every_gene_of_our_modules_is_a_current_human_symbol():
    own = ps.gene_modules("programme") | ps.gene_modules("pair")
    assert {gene for genes in own.values() for gene in genes} <= gene_table("human").exact_symbols
    assert own["CD47–SIRPA"] == ["CD47", "SIRPA"]
    hallmarks = ps.gene_modules("hallmark")
    assert (len(hallmarks), len(hallmarks["HALLMARK_HYPOXIA"])) == (50, 200)
    assert ps.gene_modules() == own | hallmarks


def test_a_module_is_named_on_the_command_line():
    assert list(gene_sets_from("hallmark hypoxia")) == ["HALLMARK_HYPOXIA"]
    assert "MKI67" in gene_sets_from("cycling")["Cycling"]


@pytest.mark.parametrize(
    "text",
    [
        "CD47, SIRPA\nHLA-E, KLRC1",
        "CD47-SIRPA\r\n\r\nHLA-E-KLRC1\r\n",
        "CD47,SIRPA; HLA-E,KLRC1",
        "CD47;SIRPA\nHLA-E;KLRC1",
        "CD47 - SIRPA\nHLA-E -> KLRC1",
        "CD47_SIRPA\nHLA-E:KLRC1",
        "My pairs\n1 CD47 and SIRPA\ninhibitory: HLA-E + KLRC1",
        "pathway\tligand\treceptor\tscore\nSIRP\tCD47\tSIRPA\t0.5\nMHC\tHLA-E\tKLRC1\t0.1",
    ],
)
def test_pairs_are_read_however_they_are_written(text):
    assert parse_groups(text) == PAIRS


def test_a_complex_stays_whole_and_a_single_gene_is_refused(tmp_path):
    assert parse_groups("TGFB1 - (TGFBR1+TGFBR2)") == [("TGFB1", "TGFBR1", "TGFBR2")]
    pd.DataFrame(PAIRS, columns=["Ligand", "Receptor"]).to_excel(tmp_path / "pairs.xlsx")
    assert groups_from(str(tmp_path / "pairs.xlsx")) == PAIRS
    with pytest.raises(ps.PanelsmithError, match="CXCL12"):
        parse_groups("CD47, SIRPA\nCXCL12")


def test_a_real_gene_that_the_file_lacks_is_no_typing_slip():
    genes = read_genes(pd.DataFrame(index=["FOXP1", "CD4", "LYZ"]))
    found = match_genes(["foxp3", "FOXPP1", "ENSG00000091831", "GFP"], genes)
    assert found.absent == {
        "foxp3": ("FOXP3", "ENSG00000049768"),
        "ENSG00000091831": ("ESR1", "ENSG00000091831"),
    }
    assert (found.not_found["foxp3"], found.not_found["FOXPP1"]) == ((), ("FOXP1",))
