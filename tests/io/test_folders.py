"""Matrix Market files in the layouts of GEO and of other vendors."""

import gzip

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.io import samples
from panelsmith.io.open import open_upload
from writers import write_formats as write

HEADER = "%%MatrixMarket matrix coordinate integer general\n% a note\n3 2 2\n"
NAMES = {"genes.tsv": b"CD3D\nLYZ\nGNLY\n", "barcodes.tsv": b"a\nb\n"}


@pytest.fixture(scope="module")
def data():
    return write.cells()


def values(source):
    return source.layers["X"].matrix.rows(slice(None)).toarray()


def opened(files):
    return open_upload("run.zip", write.zipped(files))


@pytest.mark.parametrize(("text", "value"), [("1e+05", 1e5), ("0.7", 0.7), ("16777217", 2**24 + 1)])
def test_values_are_read_as_written(text, value):
    source = opened(NAMES | {"matrix.mtx": f"{HEADER}1 1 {text}\r\n3\t2  4\n".encode()})
    assert values(source).tolist() == [[value, 0, 0], [0, 0, 4]]


@pytest.mark.parametrize("line", ["1 1 NA", "0 1 3", "4 1 3", "1 1 1,5", "1 1", "1 1 1\n2 2 2", ""])
def test_a_bad_entry_is_refused(line):
    with pytest.raises(ps.PanelsmithError, match=r"cannot be read|cut short"):
        opened(NAMES | {"matrix.mtx": f"{HEADER}3 2 4\n{line}\n".encode()})


@pytest.mark.parametrize(
    "files",
    [
        {
            "all_genes.csv": b"gene_id,gene_name\nCD3D,CD3D\nLYZ,LYZ\nGNLY,GNLY\n",
            "cell_metadata.csv": b"bc_wells,type\na,T\nb,B\n",
        },
        {"genes.csv": b'"","x"\n"1","CD3D"\n"2","LYZ"\n"3","GNLY"\n', "barcodes.txt": b"a\nb\n"},
        {"GSE1_features.tsv": NAMES["genes.tsv"], "barcodes_count.tsv": NAMES["barcodes.tsv"]},
    ],
)
def test_names_in_other_layouts(files):
    source = opened(files | {"count_matrix.mtx": f"{HEADER}1 1 5\n3 2 4\n".encode()})
    assert list(source.obs.index) == ["a", "b"]
    assert list(source.layers["X"].features.index) == ["CD3D", "LYZ", "GNLY"]


def test_no_sample_is_passed_over_in_silence():
    three = NAMES | {"matrix.mtx": f"{HEADER}1 1 5\n3 2 4\n".encode()}

    def samples_of(*starts):
        return opened({start + name: text for start in starts for name, text in three.items()})

    assert len(samples_of("GSM1_ctrl", "GSM2_labels_").obs) == 4
    assert "Not read: a/matrix.mtx" in samples_of("a/", "b_filtered/").notes[0]


def test_a_list_with_a_row_too_many_is_not_taken_to_have_a_header():
    with pytest.raises(ps.PanelsmithError, match="one row more"):
        opened(
            NAMES
            | {
                "genes.tsv": b"CD4\n" + NAMES["genes.tsv"],
                "m.mtx": f"{HEADER}1 1 5\n3 2 4\n".encode(),
            }
        )


LAYOUTS = {
    "triplets": lambda one, title: write.mtx_files(one, f"{title}_"),
    "folders": lambda one, title: write.mtx_files(one, f"{title}/outs/filtered_feature_bc_matrix/"),
    "tables": lambda one, title: {
        f"{title}_counts.csv.gz": gzip.compress(one.to_df().T.to_csv().encode())
    },
    "tars": lambda one, title: {f"{title}.tar.gz": write.tarred(write.mtx_files(one))},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_samples_are_joined_and_find_their_labels(data, layout):
    parts = {"GSM1_liver": data[:70], "GSM12_lung": data[70:, ::-1]}
    files = {
        k: v for title, one in parts.items() for k, v in LAYOUTS[layout](one.copy(), title).items()
    }
    source = open_upload("GSE1_RAW.tar", write.tarred(files))
    assert source.obs["sample"].value_counts().to_dict() == {"GSM1_liver": 70, "GSM12_lung": 50}
    expected = data[
        [cell.rpartition("_")[2] for cell in source.obs.index], source.layers["X"].features.index
    ]
    np.testing.assert_array_equal(values(source), expected.X.toarray())
    marked = data.obs.set_axis([f"{cell}_{1 + (k >= 70)}" for k, cell in enumerate(data.obs_names)])
    joined = ps.join_labels(source, marked.to_csv().encode(), "labels.csv")
    assert list(joined.obs["cell_type"]) == list(expected.obs["cell_type"])


def test_a_gene_that_one_sample_lacks_is_not_zero_there(data):
    source = opened(write.mtx_files(data[:70], "a/") | write.mtx_files(data[70:, 5:], "b/"))
    assert list(source.layers["X"].features.index) == list(data.var_names[5:])
    assert "Left out 5 genes" in " ".join(source.notes)


def test_two_matrices_of_the_same_cells_are_no_samples(data):
    with pytest.raises(ps.PanelsmithError, match="several files"):
        opened(write.mtx_files(data, "spliced/") | write.mtx_files(data, "unspliced/"))


def test_one_triplet_among_several_opens_by_its_path(data, tmp_path):
    for name, content in (
        write.mtx_files(data[:70], "GSM1_") | write.mtx_files(data[70:], "GSM2_")
    ).items():
        (tmp_path / name).write_bytes(content)
    source = ps.open_source(str(tmp_path / "GSM2_matrix.mtx.gz"))
    assert list(source.obs.index) == list(data.obs_names[70:])
    assert set(source.files) == set(tmp_path.glob("GSM2_*"))


def test_a_gene_is_zero_in_a_sample_that_lists_only_what_it_detected(monkeypatch):
    monkeypatch.setattr(samples, "WHOLE_GENOME", 1)
    tables = {
        "GSM1.csv": b"gene,a,b\nLYZ,1,2\nCD3D,3,0",
        "GSM2.csv": b"gene,a,b\nCD19,4,0\nLYZ,5,6",
    }
    source = opened(tables)
    assert list(source.layers["X"].features.index) == ["LYZ", "CD3D", "CD19"]
    assert values(source).tolist() == [[1, 3, 0], [2, 0, 0], [5, 0, 4], [6, 0, 0]]
