from dataclasses import replace

import pandas as pd
import pytest

from panelsmith.errors import NeedsAnswer, PanelsmithError
from panelsmith.io.dataset import Dataset
from panelsmith.io.label_file import join_labels
from writers.write_formats import workbook

A, C, G, T = (letter * 16 for letter in "ACGT")
LABELS = ["T cell", "B cell", "T cell", "NK"]
CLEAN = f"Barcode,type\n{T}-1,NK\n{A}-1,T cell\n{G}-1,T cell\n{C}-1,B cell\n"


def cells(*ids):
    return Dataset("cells.h5", pd.DataFrame(index=list(ids)), {})


BARCODED = cells(f"{A}-1", f"{C}-1", f"{G}-1", f"{T}-1")
EVENTS = replace(cells("0", "1", "2", "3"), has_cell_ids=False)


def join(text, source=BARCODED, **options):
    return join_labels(source, text.encode(), "labels.csv", **options)


@pytest.mark.parametrize("source", [BARCODED, cells(A, C, G, T)])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("-1", ""),
        CLEAN.replace("-1", ".1"),
        CLEAN.replace("Barcode", ""),
        CLEAN.partition("\n")[2],
        "\ufeffClusters of donor 1;\n;\n" + CLEAN.replace(",", ";"),
        CLEAN + f"{T}-1,NK\n",
        "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    ],
)
def test_labels_find_their_cells_by_barcode(text, source):
    joined = join(text, source, by_position=True)
    assert list(joined.obs.iloc[:, 0]) == LABELS
    assert joined.notes == ("4 of 4 cells were found in labels.csv by their id.",)
    assert source.obs.shape == (4, 0)


def test_an_excel_file_with_numbers_for_ids():
    table = pd.DataFrame({"cluster": [1, 1, 2, 3], "cell_id": [4, 3, 2, 1]})
    joined = join_labels(cells("1", "2", "3", "4"), workbook(table), "labels.xlsx")
    assert list(joined.obs["cluster"]) == ["3", "2", "1", "1"]


def test_the_note_counts_what_did_not_match():
    joined = join(CLEAN.replace(f"{T}-1", f"{T}-2"))
    assert list(joined.obs["type"].isna()) == [False, False, False, True]
    assert "3 of 4 cells" in joined.notes[0]
    assert "1 row of it matched no cell" in joined.notes[0]


def test_the_same_barcode_in_two_samples_stays_two_cells():
    joined = join(f"barcode,type\n{A}-2,B\n{A}-1,T\n", cells(f"{A}-1", f"{A}-2"))
    assert list(joined.obs["type"]) == ["T", "B"]


def test_a_column_of_the_same_name_is_not_lost():
    joined = join(CLEAN, join(CLEAN.replace("NK", "ILC")))
    assert joined.obs.iloc[3].to_dict() == {"type": "NK", "type (before)": "ILC"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("-1", "-3"), "No cell of labels.csv is in cells.h5"),
        (CLEAN + f"{T}-1,B cell\n", "more than once"),
        (f"Barcode\n{A}-1\n{C}-1\n{G}-1\n{T}-1\n", "no labels"),
        ("\n".join(LABELS * 2), "does not say which cell"),
    ],
)
def test_cells_with_ids_are_never_joined_by_position(text, cause):
    with pytest.raises(PanelsmithError, match=cause):
        join(text, by_position=True)


def test_barcodes_that_two_samples_share_by_chance_are_no_match():
    rows = [f"{A}{number},T" for number in range(98, 200)]
    with pytest.raises(PanelsmithError, match="Only 2 of the 102 barcodes"):
        join("\n".join(rows), cells(*(f"{A}{number}" for number in range(100))))


@pytest.mark.parametrize("header", [[], ["Population"]])
def test_labels_without_ids_need_the_users_word(header):
    text = "\n".join([*header, *LABELS])
    with pytest.raises(NeedsAnswer, match="only by their order"):
        join(text, EVENTS)
    assert list(join(text, EVENTS, by_position=True).obs.iloc[:, 0]) == LABELS


@pytest.mark.parametrize("rows", [["Population", *LABELS[:3]], [*LABELS, "NK"]])
def test_a_row_too_few_or_too_many_does_not_shift_the_labels(rows):
    with pytest.raises(PanelsmithError, match=r"has [35] rows of labels"):
        join("\n".join(rows), EVENTS, by_position=True)


def test_an_empty_line_is_an_unlabelled_event():
    labels = join("T\nT\n\nB\n", EVENTS, by_position=True).obs["label"]
    assert list(labels.isna()) == [False, False, True, False]


def test_numbered_rows_keep_their_place_after_sorting():
    joined = join(",x\n2,B cell\n4,NK\n1,T cell\n3,T cell\n", EVENTS, by_position=True)
    assert list(joined.obs["x"]) == LABELS


def test_scores_with_decimal_commas_become_numbers_and_subclusters_stay_apart():
    rows = [f"c{n};{n},5;1.1{'0' * (n % 2)}" for n in range(30)]
    obs = join("\n".join(["cell;score;cluster", *rows]), cells(*(f"c{n}" for n in range(30)))).obs
    assert list(obs["score"]) == [n + 0.5 for n in range(30)]
    assert set(obs["cluster"]) == {"1.1", "1.10"}


@pytest.mark.parametrize("form", ["s1:{}x", "liver_{}-1", "{}-1_2"])
def test_a_sample_mark_on_one_side_does_not_matter(form):
    joined = join(CLEAN, cells(*map(form.format, (A, C, G, T))))
    assert list(joined.obs["type"]) == LABELS


def test_a_column_of_samples_tells_equal_barcodes_apart():
    rows = [
        f"{code},{sample},{sample}{code[0]}"
        for sample, codes in (("x", (A, C, G)), ("y", (A, T, T[1:])))
        for code in codes
    ]
    source = cells(
        *(f"one_{code}" for code in (A, C, G)), *(f"two_{code}" for code in (A, T, T[1:]))
    )
    joined = join("\n".join(["barcode,sample,type", *rows]), source)
    assert list(joined.obs["type"]) == ["xA", "xC", "xG", "yA", "yT", "yT"]
