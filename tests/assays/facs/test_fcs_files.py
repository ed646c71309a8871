import tracemalloc

import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.io.fcs import read_fcs

NAMES = ["FSC-A", "FITC-A", "PE-A", "APC-A"]
KIND = np.arange(300) % 3
WHOLE = np.random.default_rng(0).normal(200 + 700 * (KIND[:, None] + 1 == np.arange(4)), 20).round()
SPILL = np.array([[1, 0.3, 0], [0.02, 1, 0.1], [0, 0.01, 1]])
MEASURED = np.column_stack([WHOLE[:, 0], WHOLE[:, 1:] @ SPILL])
NUMBERS = ",".join(map(str, SPILL.ravel()))
MATRIX = f"3,FITC-A,PE-A,APC-A,{NUMBERS}"
START = 2048


def each(keyword, value):
    return {f"$P{n}{keyword}": value for n in range(1, 5)}


@pytest.fixture
def write(tmp_path):
    """An FCS file. A keyword set to None is left out; `supplement` is a second TEXT segment."""

    def fcs(values=WHOLE, keywords=(), form="<f4", header=None, supplement="", tail=b"", mark="/"):
        body = values if isinstance(values, bytes) else values.astype(form).tobytes()
        last = START + len(body) - 1
        stated = {"$PAR": 4, "$TOT": 300, "$MODE": "L", "$DATATYPE": "F", "$BYTEORD": "1,2,3,4"}
        stated |= {"$BEGINDATA": START, "$ENDDATA": last}
        for n, name in enumerate(NAMES, start=1):
            stated |= {f"$P{n}S": None, f"$P{n}N": name, f"$P{n}B": 32, f"$P{n}R": 1024}
        if supplement:
            stated |= {"$BEGINSTEXT": 1500, "$ENDSTEXT": 1499 + len(supplement)}
        pairs = [pair for pair in (stated | dict(keywords)).items() if pair[1] is not None]
        text = mark + "".join(f"{key}{mark}{value}{mark}" for key, value in pairs)
        offsets = (58, 57 + len(text), *(header or (START, last)), 0, 0)
        head = "FCS3.1    " + "".join(f"{offset:>8}" for offset in offsets) + text
        content = (head.ljust(1500) + supplement).ljust(START).encode() + body + tail
        (path := tmp_path / "sample.fcs").write_bytes(content)
        return path

    return fcs


def events(path):
    return ps.open_source(path).layers["X"].matrix.rows(slice(None)).toarray()


def packed(*forms):
    rows = np.zeros(300, ",".join(forms))
    for name, column in zip(rows.dtype.names, WHOLE.T, strict=True):
        rows[name] = column
    return rows.tobytes()


INTEGERS = {"$DATATYPE": "I"}
END = START + WHOLE.size * 4 - 1
SOUND = {
    "big-endian doubles": {
        "form": ">f8",
        "keywords": {"$DATATYPE": "D", "$BYTEORD": "4,3,2,1", **each("B", 64)},
    },
    "24 bits": {
        "values": WHOLE.astype("<u4").view("u1").reshape(-1, 4)[:, :3].tobytes(),
        "keywords": INTEGERS | each("B", 24),
    },
    "mixed widths": {
        "values": packed(">u2", ">u4", ">u2", ">u8"),
        "keywords": INTEGERS | {"$BYTEORD": "2,1", "$P1B": 16, "$P3B": 16, "$P4B": 64},
    },
    "mixed types": {
        "values": packed("<f4", "<u2", "<f8", "<f4"),
        "keywords": {"$P2DATATYPE": "I", "$P2B": 16, "$P3DATATYPE": "D", "$P3B": 64, "$MODE": None},
    },
    "flags above the range": {"values": WHOLE + 2**15, "form": "<u4", "keywords": INTEGERS},
    "gain": {"values": WHOLE * 4, "keywords": each("G", 4)},
    "amplifier stated for floats": {"keywords": each("E", "4,1")},
    "empty keywords": {"keywords": each("S", "") | each("G", ""), "mark": "\f"},
    "no count or offsets in the text": {"keywords": dict.fromkeys(["$TOT", "$BEGINDATA"])},
    "no offsets in the header": {"header": ("", "")},
    "end one byte on": {"header": (START, END + 1), "keywords": {"$ENDDATA": END + 1}},
    "header astray": {"header": (START + 400, END + 400)},
    "text astray": {"keywords": {"$BEGINDATA": START - 9, "$ENDDATA": END - 9}, "tail": b"0" * 8},
    "spillover": {"values": MEASURED, "keywords": {"$SRC": "", "$SPILLOVER": MATRIX}},
    "spillover by number": {"values": MEASURED, "keywords": {"SPILL": f"3,2,3,4,{NUMBERS}"}},
    "spillover in a supplement": {"values": MEASURED, "supplement": f"/$SPILLOVER/{MATRIX}/"},
    "spillover without numbers": {"keywords": {"$SPILLOVER": "3,FITC-A,PE-A,APC-A"}},
    "identity with a lost channel": {"keywords": {"SPILL": "2,FITC-A,BV421-A,1,0,0,1"}},
    "compensated already": {"keywords": {"SPILL": MATRIX, "$P2N": "Comp-FITC-A"}},
}


@pytest.mark.parametrize("layout", SOUND)
def test_every_layout_gives_the_true_values(write, layout):
    np.testing.assert_allclose(events(write(**SOUND[layout])), WHOLE, rtol=1e-4)


def test_a_logarithmic_amplifier_is_undone_and_sets_the_range(write):
    path = write(form="<u4", keywords=INTEGERS | {"$P2E": "4,0", "$P2G": 2})
    np.testing.assert_allclose(events(path)[:, 1], 10 ** (4 * WHOLE[:, 1] / 1024), rtol=1e-5)
    assert ps.open_source(path).layers["X"].features["range"].tolist() == [1024, 1e4, 1024, 1024]


def test_compensation_in_the_instrument_is_named_and_not_repeated(write):
    path = write(keywords={"$COMP": f"3,{NUMBERS}"})
    assert "$COMP" in ps.open_source(path).notes[0]
    np.testing.assert_allclose(events(path), WHOLE)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"keywords": {"$BYTEORD": "3,4,1,2"}}, "byte order"),
        ({"keywords": {"$DATATYPE": "A"}}, "as text"),
        ({"keywords": INTEGERS | each("B", 10)}, "10 bits"),
        ({"keywords": {"$MODE": "U"}}, "histograms"),
        ({"keywords": {"$TOT": 0}}, "no events"),
        ({"keywords": {"$TOT": 200}}, "do not fit"),
        ({"keywords": {"$P3B": None}}, "P3B"),
        ({"header": (START - 9, END - 9), "tail": b"?" * 50}, "two different places"),
        ({"keywords": {"SPILL": f"3,FITC-A,PE-A,BV421-A,{NUMBERS}"}}, "needs BV421-A"),
        ({"keywords": {"SPILL": "2,FITC-A,PE-A,1,1,1,1"}}, "cannot be inverted"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(write, layout, cause):
    with pytest.raises(ps.PanelsmithError, match=cause):
        ps.open_source(write(**layout))


@pytest.mark.parametrize("length", [30, 100, START + 100])
def test_a_short_file_is_called_so(write, length):
    (path := write()).write_bytes(path.read_bytes()[:length])
    with pytest.raises(ps.PanelsmithError, match="cut short"):
        ps.open_source(path)


def labelled(path):
    table = pd.DataFrame({"label": np.array(["T", "B", "Blast"])[KIND]}).to_csv(index=False)
    source = ps.join_labels(ps.open_source(path), table.encode(), "labels.csv", by_position=True)
    return ps.load_reference(source)


def test_the_transform_follows_each_channels_range(write):
    plain = labelled(write()).summary.mean
    rescaled = labelled(write(WHOLE * [1, 256, 1, 16], {"$P2R": 2**18, "$P4R": 2**14}))
    np.testing.assert_allclose(rescaled.summary.mean, plain, rtol=1e-5)


@pytest.mark.parametrize(
    ("channel", "marker"),
    [
        ("TIME_MSW", None),
        ("Ir193Di", "193Ir"),
        ("Ir191Di", "Cells"),
        ("Pt195Di", "195Pt_Cisplatin"),
        ("V450-A", "Hoechst 33342"),
        ("APC-A", "LD"),
        ("APC-A", "FVS780"),
        ("APC-A", "ViaDye Red"),
    ],
)
def test_time_dna_and_viability_are_never_gates(write, channel, marker):
    keywords = {"$P2S": "CD3", "$P3S": "CD19", "$P4N": channel, "$P4S": marker}
    reference = labelled(write(keywords=keywords))
    for antibodies in ((), ("CD3", "CD19", marker or channel)):
        plan = ps.plan_sort(reference, None, "Blast", antibodies=antibodies)
        assert sorted(plan.markers) == ["CD19", "CD3"]


def test_a_clock_is_known_by_its_values_and_an_antibody_by_its_name(write):
    values = np.column_stack([np.arange(300), WHOLE[:, 1:]])
    keywords = {"$P1N": "Q", "$P1S": "Q7", "$P2S": "CD3", "$P3S": "CD19", "$P4S": "CD34"}
    reference = labelled(write(values, keywords | {"$P4N": "DAPI-A"}))
    assert list(ps.Facs().stock(reference).markers.index) == ["CD3", "CD19", "CD34"]
    assert ps.plan_sort(reference, None, "T", 1).stains["fluorophore"].tolist() == ["FITC"]


@pytest.mark.parametrize("marked", [{}, {"transformation": "custom"}])
def test_a_transformed_file_is_not_compensated_again(write, marked):
    values = np.column_stack([WHOLE[:, 0], np.arcsinh(WHOLE[:, 1:] / 150)])
    np.testing.assert_allclose(events(write(values, {"SPILL": MATRIX, **marked})), values, 1e-5)


def test_a_file_opens_in_three_times_its_size(write):
    values = np.random.default_rng(0).normal(0, 1000, (400_000, 4))
    path = write(values, {"$TOT": len(values), "SPILL": MATRIX})
    events(path)
    tracemalloc.start()
    layer = read_fcs(path, path.name).layers["X"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert layer.matrix.shape == values.shape
    assert peak < 3 * path.stat().st_size + 100 * len(values)  # The second term is the row names.
