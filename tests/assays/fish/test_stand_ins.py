import pytest

import panelsmith as ps
from panelsmith.assays.fish.stand_ins import keeping, lost_markers
from panelsmith.cli import main
from panelsmith.install import sample_path
from simulate import simulate_counts

HORMONES = {"alpha": "GCG", "beta": "INS", "delta": "SST"}


def lost_in(reference, panel):
    return {lost.cell_type: lost for lost in lost_markers(reference, panel, panel.design.assay)}


@pytest.fixture(scope="module")
def xenium(pancreas):
    return ps.select_panel(pancreas, m=25, assay=ps.Fish())


def test_hormones_that_are_too_bright_are_named_with_a_stand_in(pancreas, xenium):
    lost = lost_in(pancreas, xenium)
    for cell_type, gene in HORMONES.items():
        marker = lost[cell_type]
        assert gene in marker.genes and marker.stand_in in xenium.genes
        assert "'Too bright'" in marker.sentence and marker.sentence in xenium.notes
        means = pancreas.summary.mean[:, pancreas.genes.positions([marker.stand_in])[0]]
        assert pancreas.types[means.argmax()] == cell_type


def test_a_gene_that_the_user_excluded_is_not_missed(pancreas):
    panel = ps.select_panel(pancreas, m=5, method="top-de", exclude=["INS"], assay=ps.Fish())
    assert "INS" not in lost_in(pancreas, panel)["beta"].genes


def test_keeping_one_in_a_saved_panel_changes_only_its_stand_in(pancreas, xenium):
    saved = ps.Study(design=xenium.design, genes=xenium.genes).panel(pancreas)
    marker = lost_in(pancreas, saved)["delta"]
    design, budget = keeping(pancreas, saved, ps.Fish(), "SST", marker.stand_in)
    kept = ps.Study(design=design).panel(pancreas)
    assert budget is None and set(kept.genes) ^ set(saved.genes) == {"SST", marker.stand_in}


def test_a_marker_that_the_budget_removes_can_be_kept_under_a_higher_one():
    data = simulate_counts(genes=400)
    counts = data.X.toarray()
    counts[:, 0] *= 10
    data.X = counts
    reference, fish = ps.load_reference(data), ps.Fish(max_load=400)
    panel = ps.select_panel(reference, m=6, assay=fish)
    marker = lost_in(reference, panel)["type0"]
    assert list(marker.genes) == ["g0"] and "crowding budget of 400" in marker.sentence
    design, budget = keeping(reference, panel, fish, "g0", marker.stand_in)
    kept = ps.select_panel(reference, m=6, require=design.require, assay=ps.Fish(max_load=budget))
    assert "g0" in kept.genes
    assert not lost_in(reference, ps.select_panel(reference, m=2, assay=ps.Fish(max_load=9000)))


@pytest.mark.parametrize("platform", ["rnascope", "hcr"])
def test_four_genes_read_by_eye_give_two_targets_their_bright_markers(pancreas, pbmc, platform):
    fish = ps.Fish(platform=platform)
    panel = ps.select_panel(pancreas, m=4, targets=["beta", "delta"], assay=fish)
    assert {"INS", "SST"} <= set(panel.genes) and not lost_in(pancreas, panel)
    for reference, targets in ((pancreas, ["beta", "delta"]), (pbmc, ["B", "Dendritic"])):
        panel = ps.select_panel(reference, m=4, targets=targets, assay=fish)
        status = ps.check_order(reference, None, panel).table.set_index("check")["status"]
        assert status["Clear markers"] == "passed" and "Crowding" not in status


def test_four_genes_cannot_mark_eight_types_and_the_checklist_says_so(pbmc):
    panel = ps.select_panel(pbmc, m=4, assay=ps.Fish(platform="rnascope"))
    checks = ps.check_order(pbmc, None, panel).table.set_index("check")
    assert checks.loc["Clear markers", "status"] == "review"


@pytest.mark.slow
def test_the_command_line_names_them_too(capsys):
    assert main(["select", str(sample_path("baron_pancreas_h1")), "--platform", "xenium"]) == 0
    assert "SST, the best marker of delta, is left out" in capsys.readouterr().err
