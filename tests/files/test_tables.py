import gzip
import tracemalloc
from datetime import datetime
from io import BytesIO

import pandas as pd
import pytest
import xlsxwriter

from panelsmith import PanelsmithError
from panelsmith.files import tables
from panelsmith.files.tables import parse_number, read_table, with_header
from panelsmith.files.write import to_workbook
from writers.write_formats import workbook

ROWS = [["cell", "type", "note"], ["a", "T, naïve", "NA"], ["b", "B", ""], ["c", "007", "x"]]
CLEAN = 'cell,type,note\na,"T, naïve",NA\nb,B,\nc,007,x\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig").replace(b"\n", b"\r\n"),
        gzip.compress(CLEAN.encode()),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("T\t", "T,").encode("utf-16"),
        workbook(pd.DataFrame([*ROWS, [None] * 3]), index=False, header=False),
        "sep=;\ncell;type;note\na;T, naïve;NA\nb;B;\nc;007;x\n;;\n".encode(),
        "cell\ttype\tnote\na\t T,\xa0nai\u0308ve \tNA\n\nb\tB\t\nc\t007\tx".encode(),
        ("Donor 1\n\n" + CLEAN).encode(),
        ("# Exported: today\nSource:,Loupe\n" + CLEAN).encode(),
        CLEAN.replace("\n", ",\n").encode(),
        workbook(
            pd.DataFrame([["Title", None, None][: len(ROWS[0])], [None] * len(ROWS[0]), *ROWS]),
            index=False,
            header=False,
            startcol=2,
        ),
    ],
    ids=range(12),
)
def test_a_table_as_people_save_it(content):
    assert read_table(content, "table").to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    "text", ['"x" "y"\n"a" "T cell" 1\n"b" "B" 2\n', ",x,y\na,T cell,1\nb,B,2"]
)
def test_row_names_without_a_heading(text):
    table = with_header(read_table(text.encode(), "table"))
    assert table.to_dict("list") == {"column 1": ["a", "b"], "x": ["T cell", "B"], "y": ["1", "2"]}


def test_one_column_keeps_its_spaces_and_its_first_row():
    assert list(read_table(b"CD3D\n\nT cell\nB; naive\nNK\n", "t")[0]) == [
        "CD3D",
        "T cell",
        "B; naive",
        "NK",
    ]


def test_a_cover_sheet_is_passed_over():
    sheets = {"About": pd.DataFrame({"note": []}), "Cells": pd.DataFrame(ROWS[1:], columns=ROWS[0])}
    assert read_table(to_workbook(sheets), "t.xlsx").to_numpy().tolist() == ROWS


def test_excel_cells_become_the_text_that_they_show():
    content = workbook(pd.DataFrame({"x": [3.0, datetime(2021, 9, 2), 0.5]}), index=False)
    assert list(read_table(content, "t.xlsx")[0]) == ["x", "3", "2021-09-02", "0.5"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n,,\n", "is empty"),
        (b'cell,type\na,"T\nb,B\nc,B\nd,B\n', "never closed"),
        (b"PK\x03\x04 and no more", "cannot be read as an Excel file"),
    ],
)
def test_an_unreadable_table_names_the_cause(content, cause):
    with pytest.raises(PanelsmithError, match=cause):
        read_table(content, "table")


def test_a_table_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(tables.TABLE_LIMIT, "size", 10_000)
    for content in (gzip.compress(b"a,b\n" * 10_000), workbook(pd.DataFrame({"x": [1] * 900}))):
        with pytest.raises(PanelsmithError, match="the limit"):
            read_table(content, "table")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,5", 1.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1\xa0234,5", 1234.5),
        ("1,234,567", 1234567),
        ("−2,5e-1", -0.25),
        ("12,5 %", 0.125),
        ("１２", 12),
    ],
)
def test_numbers_in_local_notations(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["1,234", "", "nan", "inf", "about 3", "1,2,3", "1_0"])
def test_what_is_ambiguous_or_no_number_is_refused(text):
    with pytest.raises(PanelsmithError, match=r"could mean|not a number"):
        parse_number(text)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "big.csv").open("wb") as stream:
        stream.truncate(tables.TABLE_LIMIT.size + 1)
    tracemalloc.start()
    with pytest.raises(PanelsmithError, match="500 MB"):
        read_table(path, path.name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_far_stray_cell_adds_one_row_and_one_column():
    with xlsxwriter.Workbook(content := BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["CD74", "GNLY"])
        sheet.write("XFD20001", "x")
    assert read_table(content.getvalue(), "t").to_numpy().tolist() == [
        ["CD74", ""],
        ["GNLY", ""],
        ["", "x"],
    ]
