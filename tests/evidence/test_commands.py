from io import StringIO

import anndata as ad
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.cli import main
from panelsmith.evidence.settings import Edits, InspectorSettings
from panelsmith.install import sample_path
from panelsmith.project_file import project_json


@pytest.fixture
def run(capsys):
    def command(*words):
        assert main([str(word) for word in words]) == 0
        out, err = capsys.readouterr()
        return pd.read_csv(StringIO(out)), err

    return command


@pytest.fixture
def files(sparse_cells, tmp_path):
    sparse_cells[0].write_h5ad(tmp_path / "reference.h5ad")
    sparse_cells[1][:, :24].copy().write_h5ad(tmp_path / "run.h5ad")
    return tmp_path / "reference.h5ad", tmp_path / "run.h5ad"


def test_weigh(run, tmp_path):
    (tmp_path / "q.csv").write_text("gene;q_a;q_b;detected\nx;90%;0,2;no\n")
    table, said = run("weigh", tmp_path / "q.csv", "--prior", 0.5)
    assert table["contribution"].item() == pytest.approx(-2.07944)
    assert "no calibration" in said and "chance of A is 11%" in said
    assert run("weigh", "--example", 2, "--show", "without")[0]["total_without"].max() > 3.34


def test_inspect_gives_the_numbers_of_python(run, files, model, tmp_path):
    start = ("inspect", files[0], "--genes", ",".join(model.genes))
    cell = run(*start, "--list", "mislabelled")[0]["cell"][0]
    label = model.inspect(cell).table.a
    table, said = run(*start, "--cell", cell, "--set-q", label, "g1", "40%", "--off", "g2")
    expected = model.inspect(cell, q={(label, "g1"): 0.4}, off=["g2"])
    assert list(table["contribution"][:-1]) == pytest.approx(expected.table.contributions, abs=1e-4)
    assert expected.verdict.sentence in said
    run(*start, "--cell", cell, "--show", "types")
    third = next(name for name in model.types if name not in expected.edits.pair)
    assert f"and B is {third}." in run(*start, "--cell", cell, "--set-q", third, "g1", "40%")[1]
    table.to_csv(tmp_path / "q.csv", index=False)
    textbook = ps.weigh_evidence(*expected.table.q, expected.table.detected)
    again = run("weigh", tmp_path / "q.csv")[0]
    assert again["contribution"].sum() == pytest.approx(textbook.log_lr, abs=1e-3)


def test_annotate_uses_the_genes_of_a_targeted_run(run, files, model):
    table, said = run("annotate", *files)
    assert list(table["verdict"]) == list(model.annotate(files[1])["verdict"])
    assert "24 of the run's 24 genes" in said
    row, _ = run(
        "inspect", files[0], "--genes", ",".join(model.genes), "--in", files[1], "--cell", "cell1"
    )
    expected = ps.annotate_file(model, files[1]).inspect("cell1")
    assert row["contribution"].sum() == pytest.approx(expected.log_lr, abs=1e-3)


def test_a_project_brings_its_genes_settings_and_edits(run, files, model):
    reference, genes = ps.load_reference(files[0]), model.genes[::3]
    edits = Edits("cell0", ("type0", "type2")).with_q("type2", "g3", 0.4)
    study = ps.Study(genes=genes, inspector=InspectorSettings(threshold=1).with_edits(edits))
    study = study.changed("inspector.second_file.left_out", ["g6"]).recorded(reference)
    project = files[0].with_name("study.panelsmith.json")
    project.write_bytes(project_json(study))
    table = run("inspect", project, "--cell", "cell0")[0][:-1].set_index("gene")
    assert list(table.index) == genes and set(table["threshold"]) == {1}
    assert table.loc["g3", "q_b"] == 0.4
    assert "23 of the run's 24 genes" in run("annotate", project, files[1])[1]


@pytest.mark.slow
def test_every_output_of_a_run(run, tmp_path):
    start = ("annotate", sample_path("pbmc3k"), sample_path("simulated_run"))
    page, project, cells = (tmp_path / name for name in ("run.html", "two.json", "calls.h5ad"))
    table, said = run(*start, "--show", "version2", "--page", page, "--out-project", project)
    assert set(table.query("change == 'dropped'")["gene"]) == {"CD8B", "BANK1"}
    assert "1 failed (CD8B)" in said and "1 failed (CD8B)" in page.read_text(encoding="utf-8")
    assert set(ps.read_project(project).genes) == set(table.query("change != 'dropped'")["gene"])
    assert main([*map(str, start), "--fit-efficiency", "--out", str(cells)]) == 0
    saved, groups = ad.read_h5ad(cells), run(*start, "--show", "groups")[0]
    assert list(groups.columns) == ["cell_id", "group"] and "spatial" in saved.obsm
    assert list(groups["group"]) == list(saved.obs["group"])
