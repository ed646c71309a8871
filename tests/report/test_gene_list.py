import csv
import re
from io import BytesIO, StringIO

import openpyxl
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.files.write import to_csv
from panelsmith.report.gene_list import panel_table, panel_workbook, plain_list
from panelsmith.report.methods import how_chosen
from simulate import simulate_counts

TRICKY = ["SEPT2", "MARCH1", "=1+1", "+A1", "-A1", "@SUM(A1)", "2310009", "http://a.b"]


@pytest.fixture(scope="module")
def tricky():
    data = simulate_counts(["=cmd()", "B"], genes=len(TRICKY))
    data.var_names = TRICKY
    reference = ps.load_reference(data)
    return reference, ps.select_panel(reference, m=len(TRICKY))


def test_names_stay_text_in_the_workbook(tricky):
    book = openpyxl.load_workbook(BytesIO(panel_workbook(*tricky)))
    genes = book["Panel"]["A"][1:]
    assert sorted(cell.value for cell in genes) == sorted(TRICKY)
    assert {(cell.data_type, cell.number_format) for cell in genes} == {("s", "@")}
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]


def test_no_text_file_runs_as_a_formula(tricky):
    _, panel = tricky
    fields = [field for row in csv.reader(StringIO(to_csv(panel_table(panel)))) for field in row]
    lines = plain_list(panel).splitlines()
    assert {"SEPT2", "'=1+1", "'=cmd()"} <= set(fields)
    assert {"SEPT2", "'=1+1"} <= set(lines)
    assert not [text for text in fields + lines if text.startswith(tuple("=+-@"))]


def test_ids_are_exported_where_the_reference_has_them(pbmc, counts):
    table = panel_table(ps.select_panel(pbmc, m=2, require=["MS4A1"])).set_index("gene")
    assert table.loc["MS4A1", "ensembl_id"] == "ENSG00000156738"
    assert "ensembl_id" not in panel_table(ps.select_panel(counts, m=2))


def said(data, **options):
    reference = ps.load_reference(data, drop=["type3"])
    return " ".join(how_chosen(reference, ps.select_panel(reference, m=4, **options)))


def test_only_weights_that_had_a_say_are_claimed(counts):
    priorities = ps.Priorities({"type0": 3, "type3": 5}, [("type1", "type3", 7)])
    assert "We weighted type0 by 3." in said(counts, priorities=priorities)
    assert "weighted" not in said(counts, priorities=priorities, method="top-de")


def test_lists_are_named_as_they_matched(counts):
    words = said(counts, base=["G1", "g2"], exclude=["G5", "nothing"], require=["G9"], keep=["g70"])
    expected = ["of 2 genes: g1 and g2.", "We excluded g5.", "We required g9.", "we kept g70."]
    assert [part for part in expected if part not in words] == []


def test_rules_that_could_not_be_applied_are_not_claimed(counts):
    assert "counts per cell" in said(counts, assay=ps.Fish())
    linear = ps.load_reference(counts, values="linear")
    assert "counts per cell" not in said(linear, assay=ps.Fish())


def test_the_methods_say_where_c_came_from_and_when_known_markers_counted(counts):
    assert "from the data" in said(counts) and "known markers" in said(counts)
    own = said(counts, c=0.7, known_markers=False)
    assert "c = 0.7" in own and "from the data" not in own and "known markers" not in own
    assert "by eye" in said(counts, assay=ps.Fish(platform="hcr"))


def test_saved_genes_are_not_credited_to_todays_method(counts):
    reference = ps.load_reference(counts)
    design = ps.Design(m=2, priorities=ps.Priorities({"type1": 3}))
    first, *rest = how_chosen(
        reference, ps.Study(design=design, genes=["g70", "g0"]).panel(reference)
    )
    assert "saved" in first and "type1 by 3" in " ".join(rest)


@pytest.fixture(scope="module")
def add_on(pancreas):
    listed = [symbol.replace("SDPR", "CAVIN2") for symbol in pancreas.genes.symbols]
    fish = ps.Fish(max_load=900, designable=ps.read_designable("\n".join(listed).encode()))
    lists = {"require": ["SDPR", "HLA-DRA"], "base": ["KRT19", "NOSUCHGENE"], "prefer": ["MS4A1"]}
    sets = {"gene_sets": {"matrix": ["SDPR", "NOSUCHGENE"]}, "per_set": 1}
    panel = ps.select_panel(pancreas, m=12, assay=fish, **lists, **sets)
    book = panel_workbook(pancreas, panel)
    return panel, pd.read_excel(BytesIO(book), sheet_name=None, keep_default_na=False)


@pytest.mark.slow
def test_the_panel_the_workbook_and_the_order_use_the_same_names(pancreas, add_on):
    panel, sheets = add_on
    files = ps.order_bundle(pancreas, None, panel, backups=0).files
    order = pd.read_csv(BytesIO(files["xenium_gene_list.csv"]))
    ordered = dict(zip(order["Gene"], order["Ensembl ID"], strict=True))
    assert {"CAVIN2", "HLA-DRA"} <= set(ordered)
    assert sheets["Panel"].set_index("gene")["ensembl_id"].to_dict() == ordered
    assert panel.table.set_index("symbol")["ensembl_id"].to_dict() == ordered
    named = set(sheets["By type"]["gene"])
    assert named <= {*ordered, "KRT19", "NOSUCHGENE"}


@pytest.mark.slow
def test_the_workbook_holds_the_assay_and_the_whole_base(add_on):
    sheets = dict(add_on[1])
    settings = dict(sheets["Settings"].to_numpy())
    assert (settings["platform"], settings["crowding budget, per 10,000"]) == ("Xenium v1", 900)
    base = sheets["Base panel"].set_index("gene")["in_reference"]
    assert base.to_dict() == {"KRT19": True, "NOSUCHGENE": False}
    assert list(sheets["Not in the panel"]["gene"]) == ["MS4A1"]


def test_without_an_assay_the_workbook_still_has_ids_and_todays_names(pancreas):
    panel = ps.select_panel(pancreas, m=1, require=["SDPR"])
    row = pd.read_excel(BytesIO(panel_workbook(pancreas, panel))).iloc[0]
    assert list(row[["gene", "ensembl_id", "now_called"]]) == ["SDPR", "ENSG00000168497", "CAVIN2"]


def test_the_workbook_cuts_no_list_short(counts):
    reference, unknown = ps.load_reference(counts), [f"NONE{number}" for number in range(24)]
    lists = {"base": unknown[:12], "exclude": unknown[12:]}
    book = panel_workbook(reference, ps.select_panel(reference, m=4, assay=ps.Fish(), **lists))
    sheets = openpyxl.load_workbook(BytesIO(book))
    words = " ".join(str(cell) for sheet in sheets for row in sheet.values for cell in row)
    assert set(unknown) <= set(re.findall(r"NONE\d+", words))
    assert not re.search(r"and \d+ more", words)


@pytest.mark.slow
def test_a_facs_workbook_has_cd_names_and_calls_rna_a_hypothesis(pbmc):
    panel = ps.select_panel(pbmc, m=3, require=["NCAM1"], assay=ps.Facs())
    sheets = pd.read_excel(BytesIO(panel_workbook(pbmc, panel)), sheet_name=None)
    assert sheets["Panel"].set_index("gene").loc["NCAM1", "stain_for"].startswith("CD56")
    assert sheets["Settings"]["value"].astype(str).str.contains("hypothesis").any()
