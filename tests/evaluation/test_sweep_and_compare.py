from io import StringIO

import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.cli import main
from panelsmith.evaluation.sweep import Sweep
from simulate import simulate_counts


@pytest.mark.slow
def test_each_point_of_a_sweep_is_a_cross_validation(counts):
    sweep = ps.sweep_panels(counts, "cell_type", m=[1, 8], c=[0.2, 1.0], method="sepsolve")
    assert len(sweep.table) == 4
    for row in sweep.table.itertuples():
        alone = ps.cross_validate(counts, "cell_type", m=row.m, c=row.c, method="sepsolve")
        assert row.macro_f1 == alone.as_measured.macro_f1
        assert row.share == alone.as_measured.pairs["share"].max()
    assert [sweep.smallest_m(target) for target in (0.1, 0.8, 1.01)] == [1, 8, None]


def test_a_sweep_keeps_to_the_sizes_that_the_design_allows():
    data = simulate_counts(genes=12)
    sweep = ps.sweep_panels(data, "cell_type", require=["g0", "g1", "g3"], method="top-de")
    assert list(sweep.table["m"]) == [3, 4, 5, 7, 10, 12] and sweep.optimistic
    partly = ps.sweep_panels(data, "cell_type", m=[4, 50], method="top-de")
    assert list(partly.table["m"]) == [4] and "m = 50" in partly.notes[0]
    with pytest.raises(ps.PanelsmithError, match="only 12 genes"):
        ps.sweep_panels(data, "cell_type", m=50)


@pytest.mark.slow
def test_the_search_for_the_smallest_panel_starts_at_one_gene():
    data = simulate_counts(types=2, fold=40, genes=120)
    sweep = ps.sweep_panels(data, "cell_type", method="top-de")
    assert list(sweep.table["m"].iloc[[0, 1, -1]]) == [1, 2, 100] and sweep.smallest_m(0.9) == 1


def test_c_is_changed_only_for_a_real_gain():
    f1 = [0.70, 0.75, 0.80, 0.900, 0.895, 0.85]
    table = pd.DataFrame({"m": np.repeat([10, 50], 3), "c": [0.2, 0.4, 1.0] * 2, "macro_f1": f1})
    sweep = Sweep(table, False, ())
    assert [sweep.suggested_c(12), sweep.suggested_c(40, 0.4)] == [1.0, 0.4]
    assert sweep.advice_on_c(12, 0.4).startswith("Try c = 1:")
    assert sweep.advice_on_c(40, 0.4).startswith("Keep c = 0.4:")
    steps = pd.DataFrame({"m": 25, "c": [0.4, 0.8, 1.0], "macro_f1": [0.875, 0.878, 0.887]})
    assert Sweep(steps, False, ()).suggested_c(25, 0.4) == 1
    default = Sweep(steps.assign(c=[0.4, np.nan, 1.0]), False, ())
    assert default.suggested_c(25) is None and "default" in default.advice_on_c(25, None)


@pytest.mark.slow
def test_a_designed_panel_is_compared_by_its_honest_score(counts):
    panel = ps.select_panel(counts, "cell_type", m=8)
    lists = {"ours": panel, "type": ["g0", "g1", "g60", "nonesuch"], "foreign": ["nonesuch"]}
    result = ps.compare_panels(counts, "cell_type", lists, skip_missing=True)
    ours, theirs = result.summary.loc["ours"], result.summary.loc["type"]
    assert ours["macro_f1"] == ps.cross_validate(counts, "cell_type", m=8).macro_f1
    assert ours["jaccard"] == ps.assess_stability(counts, "cell_type", m=8).jaccard
    assert ours["f1_low_detection"] < ours["f1_as_measured"]
    assert theirs["genes"] == 3 and np.isnan(theirs["jaccard"])
    assert result.overlap.loc["ours", "type"] == len({"g0", "g1", "g60"} & {*panel.genes})
    assert result.headline.startswith("No panel can be called the best, as some genes of type and")
    whole = ps.compare_panels(counts, "cell_type", {"ours": panel, "type": ["g0", "g1", "g60"]})
    assert whole.headline.startswith("ours tells the types apart best")
    assert list(result.table("types")) == ["type_", "ours", "type"]
    assert any(note.startswith("foreign cannot be scored") for note in result.notes)
    with pytest.raises(ps.PanelsmithError, match=r"type cannot be scored.*nonesuch"):
        ps.compare_panels(counts, "cell_type", lists)


def test_a_comparison_says_how_specific_and_how_crowded_each_list_is(pbmc):
    lists = {"markers": ["MS4A1", "GNLY", "PPBP", "FCER1A"], "bright": ["MS4A1", "ACTB", "FTL"]}
    summary = ps.compare_panels(pbmc, None, lists, cells=200, folds=2).summary
    assert list(summary["broad"]) == [0, pytest.approx(2 / 3)]
    assert summary.loc["markers", "specificity"] > 0.9 > 0.8 > summary.loc["bright", "specificity"]
    counts, codes = pbmc.sample.raw.toarray(), pbmc.sample.codes
    share = counts[:, pbmc.genes.positions(lists["bright"])].sum(axis=1) / counts.sum(axis=1)
    load = pd.Series(1e4 * share).groupby(np.array(pbmc.types)[codes]).mean()
    assert summary.loc["bright", "load"] == pytest.approx(load.max(), rel=0.02)
    assert summary.loc["bright", "most_crowded"] == load.idxmax()


@pytest.mark.slow
def test_a_kept_panel_is_chosen_again_under_its_own_assay(counts):
    assay = ps.Fish(max_load=None, max_counts=4, min_counts=None)
    panels = {
        "dim": ps.select_panel(counts, m=4, assay=assay),
        "free": ps.select_panel(counts, m=4),
    }
    result = ps.compare_panels(counts, "cell_type", panels).panels
    assert result["dim"].panels == ps.cross_validate(counts, m=4, assay=assay).panels
    assert result["dim"].panels != result["free"].panels


@pytest.mark.slow
def test_the_commands_print_what_python_returns(counts, tmp_path, capsys):
    counts.write_h5ad(path := tmp_path / "cells.h5ad")
    genes = ["g0", "g3", "g6"]

    def first(column, command, *options):
        assert main([command, str(path), "-m", "3", "--seed", "2", *options]) == 0
        return pytest.approx(pd.read_csv(StringIO(capsys.readouterr().out))[column][0], abs=1e-5)

    honest = ps.cross_validate(counts, m=3, seed=2)
    fixed = ps.evaluate_panel(counts, None, genes, seed=2)
    listed = ",".join(genes)
    assert first("macro_f1", "evaluate") == honest.macro_f1
    assert first("macro_f1", "sweep", "--sizes", "3") == honest.as_measured.macro_f1
    assert first("macro_f1", "compare", "--panel", "other", listed) == honest.macro_f1
    assert first("macro_f1", "evaluate", "--genes", listed) == fixed.macro_f1
    assert first("macro_f1", "stress", "--genes", listed) == fixed.as_measured.macro_f1
    verdict = ps.assess_separation(counts, m=3, seed=2).verdict.table
    assert first("f1_expected", "evaluate", "--show", "verdict") == verdict["f1_expected"][0]
    steadiness = ps.assess_stability(counts, m=3, seed=2).jaccard
    assert first("jaccard", "stability", "--show", "jaccard") == steadiness
    assert first("macro_f1", "evaluate", "--no-donor") == honest.macro_f1
    assert main(["evaluate", str(path), "--genes", "g0,nonesuch"]) == 1
    assert "nonesuch" in capsys.readouterr().err
