from io import StringIO

import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.cli import COMMANDS, main
from panelsmith.project_file import project_json


@pytest.fixture
def file(counts, tmp_path):
    counts.write_h5ad(tmp_path / "cells.h5ad")
    return str(tmp_path / "cells.h5ad")


def printed(capsys, *words):
    assert main(["select", *map(str, words)]) == 0
    return pd.read_csv(StringIO(capsys.readouterr().out))


def test_select_prints_the_panel_of_python(file, counts, capsys):
    table = printed(capsys, file, "--label", "cell_type", "-m", 7, "-c", 0.6)
    assert list(table["gene"]) == ps.select_panel(counts, "cell_type", m=7, c=0.6).genes


def test_a_list_given_twice_keeps_both(file, capsys):
    table = printed(capsys, file, "-m", 2, "--require", "g70", "--require", "g71")
    assert set(table["gene"]) == {"g70", "g71"}


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("select --merge type0 a --merge type0 b", 1, "--merge is given twice for type0"),
        ("select --out panel.tsv", 1, "writes no .tsv file"),
        ("stress --genes g0,g3 -m 9 --folds 2", 0, "--genes names the panel: -m."),
    ],
)
def test_no_option_is_ignored_in_silence(file, capsys, monkeypatch, tmp_path, words, status, said):
    monkeypatch.chdir(tmp_path)
    assert main([*words.split(), file]) == status
    assert said in capsys.readouterr().err


def test_several_files_are_one_reference(counts, tmp_path, capsys):
    counts[::2].write_h5ad(one := tmp_path / "one.h5ad")
    counts[1::2, 3:].write_h5ad(two := tmp_path / "two.h5ad")
    reference = ps.load_reference([one, two])
    panel = ps.select_panel(reference, m=6)
    assert list(printed(capsys, one, "--also", two, "-m", 6)["gene"]) == panel.genes
    project = project_json(ps.Study(design=panel.design).recorded(reference, panel))
    (tmp_path / "both.json").write_bytes(project)
    assert list(printed(capsys, tmp_path / "both.json")["gene"]) == panel.genes


def test_steering(file, counts, tmp_path, capsys):
    (tmp_path / "base.csv").write_text("Gene;Note\nG0;old\nG3;old\n")
    options = ["--require", "g70,G71", "--exclude", "g6", "--base", tmp_path / "base.csv"]
    options += ["--weigh-type", "type2", 5, "--ignore-pair", "type0", "type1"]
    expected = ps.select_panel(
        counts,
        m=5,
        require=["g70", "g71"],
        exclude=["g6"],
        base=["g0", "g3"],
        priorities=ps.Priorities(types={"type2": 5}, ignore=[("type0", "type1")]),
    )
    assert list(printed(capsys, file, "-m", 5, *options)["gene"]) == expected.genes


def test_replacing_and_reasons(file, capsys):
    first = list(printed(capsys, file, "-m", 5)["gene"])
    table = printed(capsys, file, "-m", 5, "--replace", first[0], "--show", "reasons")
    assert set(table["gene"]) & set(first) == set(first[1:])
    assert {"separates", "loss", "filler"} <= set(table)


def test_goals_are_accounted_for(file, capsys):
    words = ["select", file, "-m", "8", "--gene-sets", "mine: g0, g3, g70", "--per-set", "2"]
    assert main([*words, "--prefer", "g60", "--show", "passed-over"]) == 0
    out, err = capsys.readouterr()
    assert list(pd.read_csv(StringIO(out))["gene"]) == ["g60"]
    assert "passed over: g60" in err
    assert list(printed(capsys, *words[1:], "--show", "sets")["set"]) == ["mine"]


def test_replace_takes_the_symbol_that_select_printed(counts, tmp_path, capsys):
    counts.var_names = ["TBCE.1", *counts.var_names[1:-1], "TBCE"]
    counts.write_h5ad(tmp_path / "twins.h5ad")
    words = [tmp_path / "twins.h5ad", "-m", 4, "--require", "TBCE.1", "--species", "human"]
    first = set(printed(capsys, *words)["gene"])
    assert first - set(printed(capsys, *words, "--replace", "TBCE")["gene"]) == {"TBCE"}


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("panel.csv", lambda path: pd.read_csv(path)["gene"]),
        ("panel.xlsx", lambda path: pd.read_excel(path)["gene"]),
        ("panel.txt", lambda path: path.read_text().split()),
    ],
)
def test_out_writes_the_format_of_its_name(file, counts, tmp_path, name, read):
    assert main(["select", file, "-m", "4", "--out", str(tmp_path / name)]) == 0
    assert list(read(tmp_path / name)) == ps.select_panel(counts, m=4).genes


def test_out_never_overwrites_the_reference(file, capsys):
    assert main(["select", file, "--out", file]) == 1
    assert "--out" in capsys.readouterr().err
    assert len(ps.load_reference(file).types) == 4


def test_no_output_overwrites_an_input_by_another_name(file, tmp_path, counts, capsys):
    (tmp_path / "twin.csv").hardlink_to(file)
    counts.write_zarr(tmp_path / "cells.zarr")
    inside = next(path for path in (tmp_path / "cells.zarr").iterdir() if path.is_file())
    for source, out in ((file, tmp_path / "twin.csv"), (tmp_path / "cells.zarr", inside)):
        assert main(["select", str(source), "--out", str(out)]) == 1
        assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        ["select", "--base", "LIST", "--out", "LIST"],
        ["compare", "--panel", "mine", "LIST", "--out", "LIST"],
        ["sort", "--target", "type0", "--antibodies", "LIST", "--page", "LIST"],
    ],
)
def test_no_output_overwrites_a_gene_list(file, tmp_path, capsys, words):
    listed = tmp_path / "genes.csv"
    listed.write_text("g0\ng3\n")
    command, *options = (str(listed) if word == "LIST" else word for word in words)
    assert main([command, file, *options]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert listed.read_text() == "g0\ng3\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "kind"], "no column 'kind'"),
        (["-c", "0"], "c must be greater than 0"),
        (["-m", "500"], "only 80 genes"),
        (["--require", "genes.txt"], "no gene list at genes.txt"),
        (["--weigh-type", "type0", "much"], "must be a number"),
    ],
)
def test_a_mistake_is_one_message_and_a_failure(file, capsys, options, message):
    assert main(["select", file, *options]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err.splitlines()[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: panelsmith {command}")


def test_a_misspelt_command_starts_no_server(capsys):
    assert main(["selct"]) == 1
    assert "no file or folder 'selct'" in capsys.readouterr().err
