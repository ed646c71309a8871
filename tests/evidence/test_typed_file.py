import pytest

import panelsmith as ps
from panelsmith.evidence.settings import TypedRow, TypedTable
from panelsmith.evidence.typed import parse_q_table, typed_frame
from panelsmith.files.write import to_csv, to_workbook

ROWS = (TypedRow("CD3D", 0.8, 0.2, True), TypedRow("MS4A1", 0.05, 0.7, False))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gene,q_a,q_b,detected\nCD3D,0.8,0.2,1\nMS4A1,0.05,0.7,0", "AB"),
        ("My table\n\nGene;qA;qB;Detected?\nCD3D;0,8;0,2;WAHR\n;;;\nMS4A1;0,05;0,7;FALSCH", "AB"),
        ("seen\tq B\tq A\tmarker\nyes\t20%\t80 %\tCD3D\nno\t70%\t5%\tMS4A1", "AB"),
        ("gene,q_a (%),q_b (%),detected\nCD3D,80,20,+\nMS4A1,5,70,-", "AB"),
        ("gene,q_a,q_b,seen\n,-,-,\nCD3D,0.8,0.2,1\nMS4A1,0.05,0.7,0\nTotal,0.85,0.9,1", "AB"),
        ("CD3D,0.8,0.2,TRUE\nMS4A1,0.05,0.7,FALSE", "AB"),
        (",gene,T cell,B cell,call\n0,CD3D,.8,.2,y\n1,MS4A1,.05,.7,n", ("T cell", "B cell")),
        ("gene,q_T,q_B,detected\nCD3D,0.8,0.2,1\nMS4A1,0.05,0.7,0", "TB"),
        ("gene,3,12,detected\nCD3D,0.8,0.2,1.0\nMS4A1,0.05,0.7,0.0", ("3", "12")),
    ],
)
def test_tables_as_people_save_them(text, names):
    assert parse_q_table(text.encode(), "q.csv") == TypedTable(ROWS, *names)


@pytest.mark.parametrize("names", [("A", "B"), ("B", "A"), ("=T (naive)", "单核 50%")])
def test_a_download_reads_back(names):
    rows = (*ROWS, TypedRow("-x", 0, 1, None, 0.25), TypedRow("half", 0.5, None, True))
    typed = TypedTable(rows, *names)
    frame = typed_frame(typed)
    assert parse_q_table(to_csv(frame).encode(), "q.csv") == typed
    assert parse_q_table(to_workbook({"q": frame}), "q.xlsx") == typed


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("CD3D,80,0.2,1", "CD3D, q_a: 80 is not a probability"),
        ("CD3D,0.8,-0.2,1", "CD3D, q_b"),
        ("CD3D,high,0.2,1", "'high' is not a number"),
        ("CD3D,0.8,0.2,maybe", "yes or no"),
        ("CD3D,0.8,0.2,1\nCD3D,0.7,0.2,1", "count a gene twice"),
        ("", "0 rows"),
    ],
)
def test_mistakes_are_named(rows, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        parse_q_table(f"gene,q_a,q_b,detected\n{rows}".encode(), "q.csv")


def test_fractions_under_a_percent_heading_are_ambiguous():
    with pytest.raises(ps.PanelsmithError, match=r"0\.8% or 80%"):
        parse_q_table(b"gene,q_a %,q_b %,detected\nCD3D,0.8,0.2,1", "q.csv")


def test_three_types_are_not_guessed_between():
    with pytest.raises(ps.PanelsmithError, match="seems to have 3"):
        parse_q_table(b"gene,T,B,NK,detected\nCD3D,0.8,0.2,0.1,1", "q.csv")
