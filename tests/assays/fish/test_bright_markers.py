"""A type's best marker stays however bright it is, and Xenium dims it before giving it up."""

import json
from io import BytesIO, StringIO

import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.cli import main
from simulate import simulate_counts

HORMONES = {"GCG", "INS", "SST"}


def probe_sets(reference, panel):
    files = ps.order_bundle(reference, None, panel, backups=0).files
    listing = pd.read_csv(BytesIO(files["xenium_gene_list.csv"]), index_col="Gene")
    return listing["Probe sets"].dropna().astype(int).to_dict()


def load_of(reference, panel):
    return ps.check_order(reference, None, panel).load


@pytest.fixture(scope="module")
def bright():
    """Cells in which g0, the only marker of type0, takes a third of its transcripts."""
    data = simulate_counts(genes=400, markers=1)
    counts = data.X.toarray()
    counts[:60, 0] = np.random.default_rng(0).poisson(counts[:60].sum(axis=1) / 2)
    data.X = counts
    per_10k = 1e4 * counts / counts.sum(axis=1, keepdims=True)
    return data, ps.load_reference(data), per_10k[:60, 0].mean()


@pytest.mark.parametrize("platform", ["xenium", "xenium-prime", "cosmx"])
def test_a_pancreas_panel_has_its_hormones_and_shows_the_crowding(pancreas, platform):
    panel = ps.select_panel(pancreas, m=25, assay=ps.Fish(platform=platform))
    assert set(panel.genes) >= HORMONES
    checklist = ps.check_order(pancreas, None, panel)
    too_bright = checklist.genes.query("check == 'Too bright'").set_index("gene")["role"]
    assert set(too_bright[sorted(HORMONES)]) == {"best marker"}
    assert any(all(gene in note for gene in HORMONES) for note in panel.notes)
    assert bool(checklist.load.crowded) == (platform == "cosmx")
    assert any("crowd" in note and "delta" in note for note in panel.notes)


def test_doublets_in_a_small_type_do_not_cost_a_type_its_bright_marker():
    data = simulate_counts(cells=[100, 100, 100, 12], genes=400)
    counts = data.X.toarray()
    counts[:100, 399] = counts[300:311, 399] = 400
    counts[:100, 399] += 100
    data.X = counts
    reference, fish = ps.load_reference(data), ps.Fish(max_counts=100)
    assert "g399" in ps.select_panel(reference, m=20).genes
    panel = ps.select_panel(reference, m=20, assay=fish)
    assert "g399" in panel.genes and "g399 (type0)" in " ".join(panel.notes)
    budget = 0.99 * load_of(reference, panel).totals.max()
    tight = ps.Fish(platform="cosmx", max_load=budget)
    assert "g399" in ps.select_panel(reference, m=20, assay=tight).genes


def test_a_best_marker_that_another_rule_removes_is_named_with_that_rule(pancreas):
    panel = ps.select_panel(pancreas, m=25, assay=ps.Fish(platform="merscope"))
    assert "INS" not in panel.genes and "GCG" in panel.genes
    assert any("INS" in note and "Too short" in note for note in panel.notes)
    why = ps.explain_gene(pancreas, panel, "INS").sentence
    assert "Too short" in why and "Too bright" not in why


def test_only_a_budget_that_the_user_set_removes_a_best_marker_and_says_so(pancreas):
    panel = ps.select_panel(pancreas, m=25, assay=ps.Fish(platform="cosmx", max_load=1500))
    assert "SST" not in panel.genes and load_of(pancreas, panel).totals.max() <= 1500
    assert any("1,500" in note and "SST (delta)" in note for note in panel.notes)


def test_an_excluded_marker_is_not_missed(pancreas):
    panel = ps.select_panel(pancreas, m=25, exclude=["SST"], assay=ps.Fish(max_load=400))
    assert "SST" not in panel.genes and "SST" not in " ".join(panel.notes)


@pytest.mark.parametrize(("platform", "full"), [("xenium", 8), ("xenium-prime", 3)])
def test_a_marker_gets_fewer_probe_sets_before_it_is_given_up(bright, platform, full):
    _, reference, load = bright

    def panel_for(budget):
        return ps.select_panel(reference, m=4, assay=ps.Fish(platform=platform, max_load=budget))

    assert probe_sets(reference, panel_for(2 * load)) == {}
    dimmed = panel_for(0.6 * load)
    sets = probe_sets(reference, dimmed)
    assert sets == {"g0": int(0.55 * full)}
    found = load_of(reference, dimmed)
    assert found.by_gene.loc["type0", "g0"] == pytest.approx(load * sets["g0"] / full, rel=1e-4)
    assert found.totals.max() <= 0.6 * load
    assert any("g0" in note and "our estimate" in note for note in dimmed.notes)
    assert "g0" not in panel_for(0.9 * load / full).genes


def test_the_users_own_number_of_probe_sets_is_ordered(bright):
    _, reference, load = bright
    panel = ps.select_panel(reference, m=4, assay=ps.Fish(probe_sets={"G0": 2, "nosuch": 1}))
    assert probe_sets(reference, panel) == {"g0": 2}
    assert load_of(reference, panel).by_gene.loc["type0", "g0"] == pytest.approx(load / 4, rel=1e-4)
    assert any("nosuch" in note for note in panel.notes)


def gene_panel_json(sets):
    targets = [
        {"type": {"descriptor": "gene", "data": {"name": gene}}, "info": {"gene_coverage": number}}
        for gene, number in sets.items()
    ]
    return json.dumps({"payload": {"targets": targets}})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("base.csv", "Gene,Ensembl ID,Probe sets\ng0,,2\ng9,,8\n"),
        ("base.csv", "Genes;Num_Probesets\ng0;2\ng9;8\n"),
        ("gene_panel.json", gene_panel_json({"g0": 2, "g9": 8})),
    ],
)
def test_a_base_panels_own_probe_sets_count_in_the_load(bright, name, text, tmp_path, capsys):
    data, reference, load = bright
    (base := tmp_path / name).write_text(text)
    fish = ps.Fish(base_probe_sets=ps.read_probe_sets(base))
    found = load_of(reference, ps.select_panel(reference, m=3, base=["g0", "g9"], assay=fish))
    assert found.by_gene.loc["type0", "g0"] == pytest.approx(load / 4, rel=1e-4)
    data.write_h5ad(cells := tmp_path / "cells.h5ad")
    assert main(["order", str(cells), "-m", "3", "--base", str(base), "--show", "load"]) == 0
    printed = pd.read_csv(StringIO(capsys.readouterr().out), index_col="cell_type")["load"]
    assert printed.to_dict() == pytest.approx(found.totals.to_dict(), rel=1e-3)


def test_a_base_panel_alone_chooses_no_assay(counts, tmp_path, capsys):
    counts.write_h5ad(cells := tmp_path / "cells.h5ad")
    assert main(["select", str(cells), "-m", "3", "--base", "g0"]) == 0
    assert "inflated" not in capsys.readouterr().err


@pytest.mark.parametrize("platform", ["rnascope", "hcr"])
def test_four_genes_read_by_eye_give_two_targets_their_bright_markers(pancreas, platform):
    fish = ps.Fish(platform=platform)
    panel = ps.select_panel(pancreas, m=4, targets=["beta", "delta"], assay=fish)
    assert {"INS", "SST"} <= set(panel.genes)
    status = ps.check_order(pancreas, None, panel).table.set_index("check")["status"]
    assert status["Clear markers"] == "passed" and "Crowding" not in status


def test_four_genes_cannot_mark_eight_types_and_the_checklist_says_so(pbmc):
    panel = ps.select_panel(pbmc, m=4, assay=ps.Fish(platform="rnascope"))
    checks = ps.check_order(pbmc, None, panel).table.set_index("check")
    assert checks.loc["Clear markers", "status"] == "review"
