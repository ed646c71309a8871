import json
import random
from datetime import datetime

import pandas as pd
import pytest

from panelsmith import PanelsmithError
from panelsmith.files.write import to_csv, to_workbook
from panelsmith.genes import table as gene_table
from panelsmith.genes.identify import read_genes
from panelsmith.genes.lists import parse_gene_list, read_gene_list
from panelsmith.genes.match import match_genes
from writers.write_formats import workbook

LIST = ["CD3D", "MS4A1", "LYZ"]
IDS = ["ENSG00000167286", "ENSG00000156738", "ENSG00000090382"]
PANEL = pd.DataFrame({"rank": [1, 2, 3], "gene": LIST, "id": IDS, "instead": ["CD3E, CD2"] * 3})


def genes_of(names):
    return read_genes(pd.DataFrame(index=names))


@pytest.mark.parametrize(
    "text",
    [
        "CD3D\nMS4A1\nLYZ",
        "\ufeffCD3D\r\n\r\n MS4A1 \r\nLYZ\r\nCD3D\r\n",
        "CD3D, MS4A1;LYZ,",
        "CD3D, MS4A1\nLYZ",
        "CD3D MS4A1 LYZ",
        'c("CD3D", "MS4A1", "LYZ")',
        "['CD3D', 'MS4A1', 'LYZ']",
        "1. CD3D\n2. MS4A1\n- LYZ",
        "Gene Symbol\nCD3D\nMS4A1\nLYZ",
        "My panel\n\nType;Gene;Score\nT;CD3D;1,5\nB;MS4A1;2\n;;\nMono;LYZ;3",
        "T cell\tCD3D\t1.5\nB cell\tMS4A1\t2\nMonocyte\tLYZ\t3",
        'type,markers\nlymphoid,"CD3D, MS4A1"\nmyeloid,LYZ',
        '"p_val","gene"\n"a",0.1,"CD3D"\n"b",0.2,"MS4A1"\n"c",0.3,"LYZ"',
        ",p_val,avg_log2FC\nCD3D,0.1,2\nMS4A1,0.1,3\nLYZ,0.2,1",
        f"{IDS[0]},CD3D\n{IDS[1]},MS4A1\n{IDS[2]},LYZ",
        "CD3D,marker\nMS4A1,marker 2\nLYZ,marker",
        "Genes\n\nsymbol,score\nCD3D,1\nMS4A1,2\nLYZ,3",
        "Cell type,Markers,\nlymphoid,CD3D,MS4A1\nmyeloid,LYZ,",
        to_csv(PANEL),
        "T cells: CD3D\nB cells: MS4A1\nMonocytes: LYZ",
        "Lymphoid: CD3D, MS4A1\nMyeloid:\nLYZ",
        "Lymphoid:CD3D;MS4A1\nMyeloid = LYZ",
        "Genes: CD3D, MS4A1 and LYZ.",
        "CD3D: all T cells\nMS4A1 (CD20)\nLYZ - monocytes",
        "Cell type,Markers\nlymphoid,CD3D,MS4A1\nmyeloid,LYZ,CD3D",
        "Markers,Cell type\nCD3D,T\nMS4A1,LYZ,others",
        "Gene,CD4,TF\nCD3D,1.5,no\nMS4A1,0,no\nLYZ,0,no",
        "Gene,Type,Gene,Type\nCD3D,T,LYZ,myeloid\nMS4A1,B,,",
        "CD3D/MS4A1\nLYZ",
        "T cell CD3D\nOther cells MS4A1 & LYZ",
        "Lymphoid cells (CD3D, MS4A1), myeloid cells (LYZ)",
        "CD3D|MS4A1|LYZ",
        "- **CD3D** – T cells\n- `MS4A1`\n- *LYZ* (monocytes)",
        "| Type | Markers |\n|---|---|\n| lymphoid | CD3D, MS4A1 |\n| myeloid | LYZ |",
        "markers = {\n 'T': ['CD3D'],  # all\n 'other cells': ['MS4A1', 'LYZ'],\n}",
        'list(T = c("CD3D"), other = c("MS4A1", "LYZ"))',
        '[1] "CD3D"  "MS4A1"\n[3] "LYZ"',
        "Index(['CD3D', 'MS4A1',\n 'LYZ'], dtype='object')",
        "['CD3D' 'MS4A1' 'LYZ']",
        "CD3D # T cells\nMS4A1 or LYZ",
        "[CD3D, MS4A1]\nLYZ (CD3D)",
        "T,B,Mono\nCD3D,MS4A1,LYZ",
        "Cell type,Marker 1,Marker 2\nT,CD3D,\nB,MS4A1,LYZ",
        "Type,Gene,Other genes\nT,CD3D,\nB,MS4A1,LYZ",
    ],
)
def test_a_list_as_people_keep_it(text):
    assert parse_gene_list(text) == LIST
    assert read_gene_list(text.encode(), "list.txt") == LIST


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("CD3D,LYZ,GFP\nMS4A1,CD4,tdTomato", ["CD3D", "LYZ", "GFP", "MS4A1", "CD4", "tdTomato"]),
        ("CD3D,LYZ,GFP\nMS4A1", ["CD3D", "LYZ", "GFP", "MS4A1"]),
        ("elav nSyb\nrepo Gad1x", ["elav", "nSyb", "repo", "Gad1x"]),
        ("['l(2)gl', 'si:ch211-1', Granzyme B]", ["l(2)gl", "si:ch211-1", "Granzyme B"]),
        ("T,SOX2\nCD3D,LYZ", ["T", "SOX2", "CD3D", "LYZ"]),
        ("g1,g2\ng3", ["g1", "g2", "g3"]),
        ("g1,g2,\ng3,g4,", ["g1", "g2", "g3", "g4"]),
        ("Qdot 605-A\nHLA DR", ["Qdot 605-A", "HLA DR"]),
        ("MS4A1 GFP\nunc-54 myo-3", ["MS4A1", "GFP", "unc-54", "myo-3"]),
        ("cd3d, cd3e\nlyz, a note\ncd4, a note\ncd2, x y", ["cd3d", "cd3e", "lyz", "cd4", "cd2"]),
        ("gene1\ngene2", ["gene1", "gene2"]),
        (" \n", []),
    ],
)
def test_no_entry_is_lost_for_being_unknown(text, entries):
    assert parse_gene_list(text) == entries


def test_workbooks():
    sheets = {"About": pd.DataFrame({"setting": ["m"], "value": [3]}), "Panel": PANEL}
    assert read_gene_list(to_workbook(sheets), "panel.xlsx") == LIST
    bare = workbook(pd.DataFrame(["CD3D", datetime(2021, 9, 2)]), index=False, header=False)
    found = match_genes(read_gene_list(bare, "list.xlsx"), genes_of(["SEPTIN2", *LIST]))
    assert found.genes == ["CD3D", "SEPTIN2"]


def test_a_xenium_panel_gives_its_genes_and_not_its_controls():
    targets = [
        {"type": {"descriptor": "gene", "data": {"id": gene, "name": symbol}}}
        for gene, symbol in zip(IDS, LIST, strict=True)
    ]
    control = {"type": {"descriptor": "negative_control", "data": {"name": "NegControlProbe_1"}}}
    content = json.dumps({"payload": {"targets": [*targets, control]}}).encode()
    assert read_gene_list(content, "gene_panel.json") == LIST
    with pytest.raises(PanelsmithError, match="not a whole Xenium"):
        read_gene_list(content[:-20], "gene_panel.json")


def test_the_vendors_list_is_read_by_id():
    content = b"Species,Ensembl ID,Gene symbol\nHomo sapiens,ENSG00000188486,H2AFX\n"
    assert read_gene_list(content, "designable.csv") == ["ENSG00000188486"]


@pytest.mark.slow
def test_every_exported_gene_is_read_back_as_itself_even_if_its_symbol_is_repeated(pbmc):
    genes = pbmc.genes
    exported = to_csv(pd.DataFrame({"gene": genes.symbols, "ensembl_id": genes.ids}))
    assert match_genes(parse_gene_list(exported), genes).genes == list(genes.names)


def test_a_file_without_genes_is_refused():
    with pytest.raises(PanelsmithError, match="lists no genes"):
        read_gene_list(b"gene,note\n", "list.csv")


RENAMED = ["H2AFX", "SEPTIN2", "MARCH1", "MARC1"]
REFERENCE = genes_of([*LIST, *RENAMED, "NCAM1", "FCGR3A", "FCGR3B", "HLA-DRA", "PTPRC", "MKI67"])


@pytest.mark.parametrize(
    ("entry", "gene"),
    [
        ("cd3d", "CD3D"),
        (IDS[0], "CD3D"),
        (IDS[0].lower() + ".12", "CD3D"),
        ("H2AX", "H2AFX"),
        ("ENSG00000188486", "H2AFX"),
        ("SEPT2", "SEPTIN2"),
        ("2-Sep", "SEPTIN2"),
        ("CD56", "NCAM1"),
        ("CD56_TotalSeqB", "NCAM1"),
        ("CD20", "MS4A1"),
        ("hla.dra", "HLA-DRA"),
        ("HLA‑DRA", "HLA-DRA"),
        ("MIB-1", "MKI67"),
        ("Ki-67", "MKI67"),
        ("lysozyme", "LYZ"),
        ("NCAM-1", "NCAM1"),
        ("LYZ_ENSG00000284862", "LYZ"),
    ],
)
def test_every_name_finds_its_gene(entry, gene):
    assert match_genes([entry], REFERENCE).matched == {entry: gene}


def test_every_entry_is_accounted_for():
    found = match_genes(["LYZ", "CD16", "1-Mar", "NCMA1", "CD45RA", "tdTomato", "lyz"], REFERENCE)
    assert found.genes == ["LYZ"]
    assert found.ambiguous == {"CD16": ("FCGR3A", "FCGR3B"), "1-Mar": ("MARCH1", "MARC1")}
    assert found.not_found == {"NCMA1": ("NCAM1",), "CD45RA": ("PTPRC",), "tdTomato": ()}


def test_an_absent_gene_is_not_replaced_by_one_with_its_symbol_for_an_alias():
    # CAD is a gene of its own, and an alias of DFFB; KRT20 has been called CD20.
    assert not match_genes(["CAD", "CD20"], genes_of(["DFFB", "KRT20", "LYZ"])).matched


def test_an_id_does_not_find_another_gene_of_the_same_symbol():
    table = pd.DataFrame({"gene_ids": ["ENSG00000002586"]}, index=["CD99"])
    assert match_genes(["ENSG00000292348"], read_genes(table)).not_found == {
        "ENSG00000292348": ("CD99",)
    }


def test_a_repeated_symbol_is_ambiguous():
    assert len(match_genes(["TBCE"], genes_of(["TBCE", "LYZ", "TBCE"])).ambiguous["TBCE"]) == 2


def test_antibodies_are_found_by_target_or_by_gene():
    antibodies = genes_of(["CD56_TotalSeqB", "CD4_TotalSeqB", "CD45RA_TotalSeqB"])
    found = match_genes(["NCAM1", "cd4", "CD45RA"], antibodies)
    assert found.genes == list(antibodies.names)


def test_an_exact_name_wins_and_needs_no_table():
    genes = genes_of(["CD56", "NCAM1", "Cd56"])
    gene_table.gene_table.cache_clear()
    assert match_genes(["Cd56", "CD56"], genes).genes == ["Cd56", "CD56"]
    assert gene_table.gene_table.cache_info().misses == 0


def test_no_layout_of_a_pasted_list_loses_a_gene():
    rng = random.Random(0)
    pool = [
        *LIST,
        "CD4",
        "KIT",
        "INS",
        "Sst",
        "HLA-DRA",
        "IL7R",
        "APC",
        "NKX2-1",
        "Gad1",
        "C3",
        "TH",
    ]
    for _ in range(500):
        genes, lines = rng.sample(pool, rng.randint(2, len(pool))), []
        labels = rng.choice([[""], ["T cells: ", "NK: ", "B: "], ["T cells, ", "Mast cell\t"]])
        marks = rng.choice([[","], [", "], [" "], ["\t"], [", ", " ", "; "]])
        rest = list(genes)
        while rest:
            words = [rest.pop() for _ in range(min(len(rest), rng.randint(1, 4)))]
            lines.append(
                rng.choice(labels) + "".join(w + rng.choice(marks) for w in words).strip(",; ")
            )
        text = "\n".join([*rng.choice([[], ["Genes"], ["My markers:"]]), *lines])
        assert set(genes) <= set(parse_gene_list(text)), text
