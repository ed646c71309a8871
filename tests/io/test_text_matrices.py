import numpy as np
import pytest

import panelsmith as ps
from panelsmith.io.open import open_upload

CLEAN = "gene,c1,c2,c3\nCD3D,1.5,0,2\nMS4A1,0,3,4\nLYZ,5,0,1200.25\n"
VALUES = [[1.5, 0, 5], [0, 3, 0], [2, 4, 1200.25]]


def read(text):
    return open_upload("matrix.csv", text.encode())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace(",", "\t").removeprefix("gene\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", ").replace("\n", ",\n"),
        "Counts of donor 1,,,\n,,,\n" + CLEAN.replace("LYZ", "\nLYZ") + ",,,\n",
        "# exported today\n" + CLEAN + "Total,6.5,3,1206.25\n",
        '"c1" "c2" "c3"\n"CD3D" 1.5 0 2\n"MS4A1" 0 3 4\n"LYZ" 5 0 1200.25\n',
        ",CD3D,MS4A1,LYZ\nc1,1.5,0,5\nc2,0,3,0\nc3,2,4,1200.25\n",
        "CD3D,MS4A1,LYZ,cell\n1.5,0,5,c1\n0,3,0,c2\n2,4,1200.25,c3\n",
        "gene,Length,c1,c2,c3\nCD3D,701,1.5,0,2\nMS4A1,3300,0,3,4\nLYZ,1500,5,0,1200.25\n",
    ],
)
def test_a_matrix_as_people_save_it(text):
    source = read(text)
    assert list(source.obs.index) == ["c1", "c2", "c3"]
    assert list(source.layers["X"].features.index) == ["CD3D", "MS4A1", "LYZ"]
    np.testing.assert_array_equal(source.layers["X"].matrix.rows(slice(None)).toarray(), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        ",CD3D,LYZ,cluster\nc1,1,0,7\nc2,0,3,7\nc3,2,4,9\nc4,1,1,9\n",
        "gene,c1,c2,c3,c4\ncluster,7,7,9,9\nCD3D,1,0,2,1\nLYZ,0,3,4,1\n",
    ],
)
def test_numbered_clusters_are_labels_and_not_a_gene(text):
    source = read(text)
    assert list(source.layers["X"].features.index) == ["CD3D", "LYZ"]
    assert list(source.obs["cluster"]) == ["7", "7", "9", "9"]


def test_cells_that_are_named_after_their_cluster_stay_cells():
    assert len(read(CLEAN.replace(",c", ",cluster_")).obs) == 3


def test_exported_cytometry_has_intensities_and_no_ids():
    source = read("Time,FSC-A,CD4,population\n1,900,-20,B\n2,800,5000,T\n3,850,4000,T\n")
    assert not source.has_cell_ids
    assert source.layers["X"].modality == "intensity"
    assert list(source.layers["X"].features.index) == ["FSC-A", "CD4"]


def test_unknown_names_need_a_word_in_the_corner():
    text = ",aa,bb,cc\nxx,1,2,3\nyy,4,5,6\n"
    with pytest.raises(ps.PanelsmithError, match="top left corner"):
        read(text)
    assert list(read("cell" + text).obs.index) == ["xx", "yy"]
    assert list(read("gene" + text).obs.index) == ["aa", "bb", "cc"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("", "Line 3 .* c2: the value is missing"),
        ("NaN", "Line 3 .* c2: 'NaN' is not a number"),
        ("#DIV/0!", "Line 3 .* c2: '#DIV/0!' is not a number"),
        ('"1,234"', "Line 3 .* c2: '1,234' could mean 1234 or 1.234"),
        ("3,3", "Line 3 .* has 5 entries"),
    ],
)
def test_a_bad_value_is_named_with_its_place(cell, cause):
    with pytest.raises(ps.PanelsmithError, match=cause):
        read(CLEAN.replace("0,3,4", f"0,{cell},4"))


def test_a_point_among_decimal_commas_is_not_guessed_at():
    with pytest.raises(ps.PanelsmithError, match=r"'1\.200' could mean 1200 or 1,2"):
        read(CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200.25", "1.200"))


def test_cells_are_not_taken_for_genes_when_the_genes_have_no_names():
    with pytest.raises(ps.PanelsmithError, match="have no names"):
        read("c1,c2,c3\n1,0,2\n0,3,4\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_encodings_of_excel(encoding):
    text = "cell\ttype\tCD3D\tLYZ\r\nc1\tnaïve\t1\t0\r\nc2\tMüller\t0\t3\r\n"
    assert list(open_upload("m.txt", text.encode(encoding)).obs["type"]) == ["naïve", "Müller"]
