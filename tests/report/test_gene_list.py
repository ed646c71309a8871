import csv
from io import BytesIO, StringIO

import openpyxl
import pytest

import panelsmith as ps
from panelsmith.files.write import to_csv
from panelsmith.report.gene_list import panel_table, panel_workbook, plain_list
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
