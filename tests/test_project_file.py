import json
from dataclasses import asdict, replace
from io import StringIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.app.autosave import earlier_work
from panelsmith.cli import main
from panelsmith.install import sample_path
from panelsmith.project_file import parse_project, project_json
from panelsmith.reference.load import as_source

FORMAT_1 = Path(__file__).parent / "export" / "format-1.panelsmith.json"
FORMAT_2 = FORMAT_1.with_name("format-2.panelsmith.json")
FORMAT_3 = FORMAT_1.with_name("format-3.panelsmith.json")


@pytest.fixture
def project(counts):
    reference = ps.load_reference(counts, merge={"type0": "both", "type1": "both"})
    priorities = ps.Priorities(types={"both": 2}, ignore=[("type2", "type3")])
    design = ps.Design(m=6, c=0.55, require=["g40"], base=["g0"], priorities=priorities)
    return ps.Study(design=design).recorded(reference, ps.select_panel(reference, **vars(design)))


def test_a_project_reads_back_whole(project):
    assert parse_project(project_json(project), "work.json") == project


def test_it_gives_the_same_panel_in_any_order_of_cells_and_genes(project, counts):
    rng = np.random.default_rng(0)
    shuffled = counts[rng.permutation(counts.n_obs)][:, rng.permutation(counts.n_vars)].copy()
    assert tuple(project.reproduce(shuffled).genes) == project.genes


def leaves(value, path=()):
    if isinstance(value, list) and value:
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {
            place: leaf for key in value for place, leaf in leaves(value[key], (*path, key)).items()
        }
    return {path: value}


def rewritten(file):
    return project_json(ps.read_project(file))


def test_the_first_format_opens_with_nothing_lost():
    old = json.loads(FORMAT_1.read_bytes())["choices"]
    new = json.loads(rewritten(FORMAT_1))["choices"]
    origin = old["evaluation"].pop("origins")["Small"]["design"]
    del old["design"]["assay"], old["design"]["c"], origin["c"]
    old["inspector"]["second_file"] |= {"fit_efficiency": True, "markers": "run"}  # The defaults.
    for before, after in [
        *(
            (old[part], new[part])
            for part in ("reference", "design", "evaluation", "inspector", "sort")
        ),
        ({"kind": old["assay"], **old["fish"]}, new["design"]["assay"]),
        (old["facs"], new["other_assays"]["facs"]),
        (old["panels"], {name: panel["genes"] for name, panel in new["panels"].items()}),
        (origin, new["panels"]["Small"]["design"]),
    ]:
        assert {path: leaves(after).get(path) for path in leaves(before)} == leaves(before)


def test_the_second_format_opens_with_nothing_lost():
    old, new = (json.loads(text) for text in (FORMAT_2.read_bytes(), rewritten(FORMAT_2)))
    del old["versions"], old["format_version"]
    for owner in (old["choices"], *old["choices"]["panels"].values()):
        (owner["design"] or {}).pop("c", None)
    old["choices"]["inspector"]["second_file"]["markers"] = "run"  # What "auto" has become.
    assert {path: leaves(new).get(path) for path in leaves(old)} == leaves(old)
    assert ps.read_project(FORMAT_2).reproduce(sample_path("pbmc3k")).genes == old["genes"]


def test_the_third_format_opens_with_nothing_lost_and_without_its_label_file():
    old, new = (json.loads(text) for text in (FORMAT_3.read_bytes(), rewritten(FORMAT_3)))
    del old["versions"], old["format_version"]
    assert {path: leaves(new).get(path) for path in leaves(old)} == leaves(old)
    study = ps.read_project(FORMAT_3)
    reference = study.read(as_source(sample_path("pbmc3k")))
    assert (len(reference.source.obs), reference.lineages.column) == (2025, "branch")
    assert "Lymphocytes" in reference.lineages.names
    assert study.panel(reference).genes == old["genes"]


@pytest.mark.parametrize("file", [FORMAT_1, FORMAT_2])
@pytest.mark.parametrize(("method", "c"), [("refined", ps.Design().c), ("sepsolve", 0.5)])
def test_an_old_c_stays_only_where_its_meaning_has(file, method, c):
    old = json.loads(file.read_bytes())
    old["choices"]["design"]["method"] = method
    study = parse_project(json.dumps(old).encode(), file.name)
    assert (study.design.c, list(study.genes)) == (c, old["genes"])


@pytest.mark.parametrize("file", [FORMAT_1, FORMAT_2])
def test_work_that_an_earlier_version_kept_is_offered_and_opens(file, tmp_path, monkeypatch):
    kept = json.loads(file.read_bytes()) | {"sources": [str(sample_path("pbmc3k"))]}
    (tmp_path / "tab.0123.work.json").write_text(json.dumps(kept))
    monkeypatch.setenv("PANELSMITH_WORK", str(tmp_path))
    (earlier,) = earlier_work()
    assert earlier.study == ps.read_project(file)
    assert earlier.study.reproduce(earlier.paths).genes == kept["genes"]


def test_the_first_format_opens_on_a_file_whose_controls_it_took_for_genes(counts):
    saved = json.loads(FORMAT_1.read_bytes())
    saved["reference"] = asdict(ps.load_reference(counts).fingerprint)
    del saved["reference"]["is_first_format"]
    saved["choices"]["reference"] |= {"merge": {}, "drop": []}
    first = parse_project(json.dumps(saved).encode(), "old.json")
    with pytest.raises(ps.PanelsmithError, match="differ from it"):
        first.read(as_source(counts[:, 1:].copy()))

    tube = replace(first, made_from=replace(first.made_from, name="a.fcs"))
    assert tube.read(replace(as_source(one_count_more(counts.copy())), name="a.fcs")).types

    counts.var_names = [*counts.var_names[:-2], "ERCC-00002", "Blank-1"]
    assert "only the number of cells" in " ".join(first.read(as_source(counts)).notes)
    second = replace(first, made_from=replace(first.made_from, is_first_format=False))
    with pytest.raises(ps.PanelsmithError, match="differ from it"):
        second.read(as_source(counts))


def test_the_first_format_opens_on_a_run_whose_cell_0_it_took_for_a_cell(counts):
    saved = asdict(ps.load_reference(counts).fingerprint) | {"is_first_format": True}
    study = ps.Study(made_from=saved)
    counts.obs["fov"], counts.obs["cell_ID"] = np.divmod(np.arange(counts.n_obs), 80)
    assert study.read(as_source(counts)).summary.sizes.sum() == counts.n_obs - 3
    with pytest.raises(ps.PanelsmithError, match="has 236 cells"):
        study.read(as_source(counts[:-1].copy()))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["select", "order", "report"])
def test_the_saved_genes_are_the_panel_whatever_the_method_would_choose(command, tmp_path):
    content = json.loads(FORMAT_1.read_bytes())
    content["genes"][0] = "ITM2B"
    file, out = tmp_path / "old.json", tmp_path / ("out.zip" if command == "order" else "out.txt")
    file.write_text(json.dumps(content))
    assert main([command, str(file), "--out", str(out)]) == 0
    written = ZipFile(out).read("xenium_gene_list.csv") if command == "order" else out.read_bytes()
    assert all(gene.encode() in written for gene in content["genes"])
    if command == "select":
        assert written.decode().split() == content["genes"]


def test_the_command_line_reproduces_it(project, counts, tmp_path, capsys):
    project = replace(project, files=[replace(project.files[0], name="cells.h5ad")])
    file = tmp_path / "work.panelsmith.json"
    file.write_bytes(project_json(project))
    assert main(["select", str(file)]) == 1
    assert "not beside it" in capsys.readouterr().err

    counts.write_h5ad(tmp_path / "cells.h5ad")
    assert main(["select", str(file), "--out", str(tmp_path / "cells.h5ad")]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert main(["select", str(file)]) == 0
    assert tuple(pd.read_csv(StringIO(capsys.readouterr().out))["gene"]) == project.genes
    assert main(["select", str(file), "-m", "25"]) == 0
    out, err = capsys.readouterr()
    assert len(pd.read_csv(StringIO(out))) == 25
    assert "chosen again" in err
    assert main(["select", str(file), "--drop", "type2"]) == 1
    assert "brings its own" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        ("order", [], "holds 100 cells"),
        ("order", ["--max-cells", "80"], "holds 80 cells"),
        ("evaluate", [], "3 rounds"),
        ("evaluate", ["--folds", "5"], "5 rounds"),
    ],
)
def test_commands_start_from_the_saved_settings(counts, tmp_path, capsys, command, options, said):
    counts.write_h5ad(tmp_path / "cells.h5ad")
    choices = ps.Study(design=ps.Design(m=4, assay=ps.Fish(max_cells=100)))
    choices = choices.changed("evaluation.folds", 3)
    file = tmp_path / "work.panelsmith.json"
    file.write_bytes(project_json(choices.recorded(ps.load_reference(tmp_path / "cells.h5ad"))))
    assert main([command, str(file), *options, "--out", str(tmp_path / "out.zip")]) == 0
    assert said in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_line_plans_the_saved_sort(capsys):
    assert main(["sort", str(FORMAT_1)]) == 0
    printed = capsys.readouterr()
    assert pd.read_csv(StringIO(printed.out))["purity"][0] == pytest.approx(0.05)
    assert "Your threshold for CD19+" in printed.err  # It was in RNA counts, not a modelled stain.
    assert main(["sort", str(FORMAT_1), "--colours", "2"]) == 0
    assert pd.read_csv(StringIO(capsys.readouterr().out))["marker"].nunique() == 1


def one_count_more(data):
    data.X.data[0] += 1
    return data


def one_cell_relabelled(data):
    data.obs.iloc[0, 0] = "type3"
    return data


@pytest.mark.parametrize(
    "change", [one_count_more, one_cell_relabelled, lambda data: data[1:], lambda data: data[:, 1:]]
)
def test_another_reference_is_refused(project, counts, change):
    with pytest.raises(ps.PanelsmithError, match=r"This project was made from.*240 cells"):
        project.reproduce(change(counts).copy())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged, cut short"),
        (lambda text: b"\x80\x04pickle", "damaged, cut short"),
        (lambda text: b"[1, 2]", "not a Panelsmith project"),
        (
            lambda text: text.replace(b'_version": 3', b'_version": 4'),
            "format 4.*Update Panelsmith",
        ),
        (
            lambda text: text.replace(b'"m": 6', b'"m": "six"'),
            "damaged. design m must be a whole number",
        ),
        (lambda text: text.replace(b'"m": 6', b'"m": -6'), "m must be greater"),
        (
            lambda text: text.replace(b'"require"', b'"reqiure"'),
            "damaged. design reqiure",
        ),
        (lambda text: text + b" " * 21 * 2**20, "too large"),
    ],
)
def test_a_bad_file_is_named(project, damage, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        parse_project(damage(project_json(project)), "work.json")


@pytest.mark.parametrize(
    ("choice", "target"),
    [({}, "-1"), ({"merge": {"-1": "noise"}}, "noise"), ({"drop": ["-1"]}, "type1")],
)
def test_the_second_format_keeps_the_label_minus_one_as_a_type(counts, choice, target):
    counts.obs["cell_type"] = counts.obs["cell_type"].cat.rename_categories({"type0": "-1"})
    then = ps.load_reference(counts, keep_minus_one=True, **choice)
    study = ps.Study(design=ps.Design(m=4, targets=[target]))
    study = study.recorded(then, study.panel(then))
    saved = json.loads(project_json(study)) | {"format_version": 2}
    del saved["reference"]["is_second_format"], saved["choices"]["reference"]["keep_minus_one"]

    opened = parse_project(json.dumps(saved).encode(), "old.json")
    reference = opened.read(as_source(counts))
    assert target in reference.types
    assert (reference.types, reference.notes) == (then.types, then.notes)
    saved_again = parse_project(project_json(opened.recorded(reference)), "new.json")
    assert tuple(saved_again.reproduce(counts).genes) == study.genes
    assert "-1" not in ps.load_reference(counts).types
