"""A workbook that was edited in a spreadsheet and loaded again."""

from datetime import datetime
from io import BytesIO

import openpyxl
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.cli import main
from simulate import simulate_counts


@pytest.fixture(scope="module")
def made():
    reference = ps.load_reference(simulate_counts())
    return reference, ps.select_panel(reference, m=6, require=["g0"], exclude=["g1"])


def edited(content, new_rows=(), **cells):
    """`cells` give a gene's decision, or its decision and comment."""
    book = openpyxl.load_workbook(BytesIO(content))
    for sheet in (sheet for sheet in book if sheet.title in ("Panel", "Not in the panel")):
        for gene, decision, comment, *_ in sheet.iter_rows(min_row=2):
            if (wish := cells.get(gene.value)) is not None:
                both = (wish, comment.value) if isinstance(wish, str) else wish
                decision.value, comment.value = both
    for row in new_rows:
        book["Panel"].append(row)
    book.save(saved := BytesIO())
    return saved.getvalue()


def free(panel):
    return [gene for gene in panel.genes if gene != "g0"]


def test_an_untouched_workbook_changes_nothing(made):
    comments = {"g0": "=two\nlines  “quoted” ", "g1": "out", "g70": "maybe"}
    book = ps.panel_workbook(*made, comments)
    for content in (book, edited(book)):
        review = ps.read_review(*made, content, comments)
        assert (review.changes, review.conflicts, review.comments) == ({}, [], comments)
    assert list(pd.read_excel(BytesIO(book)))[:3] == ["gene", "decision", "comment"]


def test_decisions_and_comments_are_applied(made):
    a, b, c, *rest = free(made[1])
    cells = {a: (" Veto", "too dim"), b: "KEEP", c: "swap for G60", "g0": "", "g1": "keep"}
    book = edited(ps.panel_workbook(*made), [("g61", "keep", "mine")], **cells)
    review = ps.read_review(*made, book)
    assert set(review.panel.genes) == {"g0", "g1", b, "g60", "g61", *rest}
    assert set(review.panel.design.require) == {"g1", b, "g60", "g61"}
    assert (review.comments, review.conflicts) == ({a: "too dim", "g61": "mine"}, [])


def test_two_copies_are_merged_and_their_conflicts_named(made):
    reference, panel = made
    a, b, *_ = free(panel)
    book = ps.panel_workbook(*made)
    first = ps.read_review(*made, edited(book, **{a: ("keep", "classic")}))
    other = edited(book, **{a: ("veto", "bad probe"), b: "veto"})
    second = ps.read_review(reference, first.panel, other, first.comments)
    assert set(panel.genes) - set(second.panel.genes) == {b}
    assert second.comments == {a: "classic | bad probe"}
    assert len(second.conflicts) == 2 and all(a in line for line in second.conflicts)


def test_what_is_unclear_is_named_and_left(made):
    a, b, c, *_ = free(made[1])
    rows = [(b, "veto"), ("NOSUCH", "keep"), ("g62",)]
    book = edited(ps.panel_workbook(*made), rows, **{a: "perhaps", b: "keep", c: "swap for XYZQ"})
    review = ps.read_review(*made, book)
    assert review.changes == {} and review.panel.genes == made[1].genes
    for word in ("perhaps", b, "NOSUCH", "g62", "XYZQ"):
        assert any(word in line for line in review.conflicts)


def test_a_deleted_row_is_no_veto(made):
    book = openpyxl.load_workbook(BytesIO(ps.panel_workbook(*made)))
    book["Panel"].delete_rows(7)
    book.save(saved := BytesIO())
    review = ps.read_review(*made, saved.getvalue())
    assert not review.changes and made[1].genes[5] in review.conflicts[0]


@pytest.mark.parametrize("column", [2, 3])
def test_a_deleted_column_erases_nothing(made, column):
    book = openpyxl.load_workbook(BytesIO(ps.panel_workbook(*made, {"g0": "ours"})))
    book["Panel"].delete_cols(column)
    book.save(saved := BytesIO())
    review = ps.read_review(*made, saved.getvalue(), {"g0": "ours"})
    assert (review.changes, review.comments) == ({}, {"g0": "ours"})


def test_a_symbol_that_became_a_date_is_found(pbmc):
    panel = ps.select_panel(pbmc, m=3, require=["SEPT1"])
    book = openpyxl.load_workbook(BytesIO(ps.panel_workbook(pbmc, panel)))
    row = book["Panel"][panel.genes.index("SEPT1") + 2]
    row[0].value, row[0].number_format, row[1].value = datetime(2026, 9, 1), "d-mmm", "veto"
    book.save(saved := BytesIO())
    assert ps.read_review(pbmc, panel, saved.getvalue()).changes == {"SEPT1": "veto"}


def test_a_plain_table_serves_and_another_file_is_refused(made):
    gene = free(made[1])[0]
    text = f"Our notes\n\nGene;Final decision;Notes (lab 2)\n{gene};drop;no\n"
    review = ps.read_review(*made, text.encode("utf-16"))
    assert (review.changes, review.comments) == ({gene: "veto"}, {gene: "no"})
    with pytest.raises(ps.PanelsmithError, match="decision"):
        ps.read_review(*made, b"gene\ng1\n")


def test_a_decision_that_was_emptied_in_a_csv_is_named(made):
    review = ps.read_review(*made, f"gene,decision\ng0,\n{free(made[1])[0]},".encode())
    assert not review.changes and [note[:3] for note in review.conflicts] == ["g0 "]


def test_the_command_line_edits_explains_and_keeps_comments(tmp_path, capsys):
    simulate_counts().write_h5ad(data := tmp_path / "cells.h5ad")
    book, project, page = (tmp_path / name for name in ("a.xlsx", "a.panelsmith.json", "a.html"))
    assert main(["select", str(data), "-m", "5", "--out", str(book)]) == 0
    a, b, *rest = pd.read_excel(book)["gene"]
    book.write_bytes(edited(book.read_bytes(), **{a: ("veto", "<b>dim</b>")}))
    edits = ["--review", str(book), "--swap", b, "g70", "--comment", "G70", "ours"]
    assert main(["select", str(data), "-m", "5", *edits, "--out-project", str(project)]) == 0
    study = ps.read_project(project)
    assert study.comments == {a: "<b>dim</b>", "g70": "ours"}
    assert {"g70", *rest} < set(study.genes) and not {a, b} & set(study.genes)
    capsys.readouterr()
    assert main(["select", str(project), "--explain", a]) == 0
    assert f"{a},vetoed" in capsys.readouterr().out
    assert main(["report", str(project), "--out", str(page)]) == 0
    assert all(x in page.read_text("utf-8") for x in ("<td>ours</td>", "&lt;b&gt;dim"))
