import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import panelsmith as ps
from panelsmith.evaluation.candidate import designed
from panelsmith.evaluation.embedding import embed
from panelsmith.evaluation.pairs import least_confusion, separating_genes
from panelsmith.evaluation.separation import judge_panel
from panelsmith.report.score_figures import confusion_heatmap, pair_distributions, score_bars
from simulate import simulate_counts


@pytest.fixture(scope="module")
def twins():
    """Three real types and a tiny one; the first is split at random into "<b>a" and "1"."""
    data = simulate_counts(types=["<b>a", "b", "c", "tiny"], cells=[160, 80, 80, 4])
    labels = data.obs["cell_type"].astype(str).to_numpy()
    labels[:160:2] = "1"
    data.obs["lineage"], data.obs["cell_type"] = data.obs["cell_type"], labels
    return ps.load_reference(data, "cell_type")


def test_the_verdict_has_a_row_for_each_type_and_merges_only_twins(twins):
    result = ps.assess_separation(twins, m=9)
    verdict, table = result.verdict, result.verdict.table.set_index("type")
    assert table["outcome"].to_dict() == {
        **dict.fromkeys(["1", "<b>a"], "lineage only"),
        **dict.fromkeys(["b", "c"], "identified"),
        "tiny": "not tested",
    }
    assert verdict.inseparable == [("1", "<b>a")] and not verdict.additions
    assert table.loc["1", "confused_with"] == "<b>a" and "<b>a" in table.loc["1", "action"]
    assert {*twins.lineages.table.loc[table.loc["1", "lineage"], "types"]} == {"1", "<b>a"}
    assert "2 of 5 types" in verdict.headline and "tiny" in verdict.advice
    assert result.macro_f1 == ps.cross_validate(twins, m=9).macro_f1
    scores = result.summary.query("classifier == 'logistic'").set_index("genes")["macro_f1"]
    assert scores["Random genes"] < scores["t-test markers"]


def test_the_genes_that_the_verdict_asks_for_do_help():
    reference = ps.load_reference(simulate_counts(fold=15), "cell_type")
    genes = ["g0", "g1", "g3", "g4"]
    result = ps.assess_separation(reference, genes=genes)
    verdict, worst = result.verdict, result.verdict.pairs.iloc[0]
    assert {*verdict.types("identified")} == {"type0", "type1"} and not verdict.inseparable
    assert {worst["type"], worst["taken_for"]} == {"type2", "type3"}
    assert result.evaluation.optimistic
    more = ps.assess_separation(reference, genes=[*genes, *verdict.additions]).verdict
    assert len(more.types("identified")) == 4 and not more.table["action"].any()


@pytest.mark.slow
@pytest.mark.parametrize("max_load", [40, 150])
def test_all_of_the_advised_genes_together_fit_the_crowding_budget(pbmc, max_load):
    assay = ps.Fish(max_load=max_load, platform="other")
    result = ps.assess_separation(pbmc, m=8, assay=assay, cells=800, folds=2)
    genes = [*result.genes, *result.verdict.additions]
    grown = ps.select_panel(pbmc, m=len(genes), keep=genes, assay=assay)
    assert len(genes) > 8 and ps.check_order(pbmc, None, grown).load.totals.max() <= max_load


def test_the_verdict_does_not_lean_on_a_total_that_the_assay_lacks():
    data = simulate_counts(types=2, cells=100, fold=1)
    data.X = data.X.toarray() * 20
    data.X[:100, 10:] *= 100
    listed = [f"g{gene}" for gene in range(10)]
    result = ps.assess_separation(data, "cell_type", genes=listed, values="counts")
    assert result.macro_f1 > 0.9 and len(result.verdict.types("not identified")) == 2
    sweep = ps.sweep_panels(data, "cell_type", m=[10], choose_from=listed, values="counts")
    assert sweep.smallest_m(0.9) is None


def test_many_weak_genes_part_a_pair_that_no_single_one_does():
    data = simulate_counts(types=2, cells=150, genes=400, markers=60, fold=1.6)
    reference = ps.load_reference(data, "cell_type")
    verdict = ps.assess_separation(reference, m=2).verdict
    assert not verdict.types("identified") and not verdict.inseparable
    assert least_confusion(reference, 0, 1, seed=0)[0] < 0.1


def test_types_that_more_genes_part_are_not_called_inseparable(shared):
    reference = ps.load_reference(shared / "data/kang_donors_small.h5ad", "cell_type")
    for m in (3, 10):
        assert not ps.assess_separation(reference, m=m).verdict.inseparable


def test_a_lineages_score_is_the_f1_of_naming_it(twins):
    scores, tree = ps.evaluate_panel(twins, None, ["g0", "g3"]).as_measured, twins.lineages
    assert np.allclose(scores.lineage_f1.diagonal(), scores.f1, equal_nan=True)
    code = twins.type_code("1")
    inside = tree.members[node := tree.path(code)[1]]
    recall = inside[scores.called[scores.true == code]].mean()
    precision = inside[scores.true[inside[scores.called]]].mean()
    assert scores.lineage_f1[code, node] == pytest.approx(2 / (1 / recall + 1 / precision))


@pytest.mark.slow
def test_an_ignored_pair_is_not_held_against_the_panel(twins):
    priorities = ps.Priorities(ignore=[("1", "<b>a")])
    result = ps.assess_separation(twins, m=9, priorities=priorities)
    assert not result.verdict.inseparable and len(result.verdict.types("identified")) == 4
    assert result.macro_f1 > 0.9 and result.evaluation.confusion.loc["1", "<b>a"] > 10
    listed = ps.assess_separation(twins, genes=result.genes, priorities=priorities)
    assert len(listed.verdict.types("identified")) == 4


@pytest.mark.slow
def test_a_saved_panel_is_its_design_only_while_that_gives_its_genes(counts):
    reference, design = ps.load_reference(counts, "cell_type"), ps.Design(m=4)

    def judged(genes):
        study = ps.Study(design=design, genes=genes)
        return judge_panel(designed(reference, study.panel(reference)), study.evaluation)

    same = judged(ps.select_panel(reference, m=4).genes)
    assert same.evaluation.candidate.chosen_again and not same.evaluation.optimistic
    assert same.macro_f1 == ps.cross_validate(reference, m=4).macro_f1
    other = judged(genes := ["g0", "g50", "g51", "g52"])
    assert other.macro_f1 == ps.evaluate_panel(reference, None, genes).macro_f1
    assert other.evaluation.optimistic and "saved genes are scored as a fixed" in other.notes[0]


def test_two_types_and_one_gene():
    result = ps.assess_separation(simulate_counts(types=2, fold=40), "cell_type", m=1)
    assert "1 gene should identify both types" in result.verdict.headline


def test_figures_keep_names_as_text_and_unscored_types_blank(twins):
    result = ps.assess_separation(twins, m=9)
    heatmap = confusion_heatmap(result.evaluation.logistic, pair=("1", "<b>a"))
    assert np.isnan(heatmap.data[0].z[twins.type_code("tiny")]).all()
    violins = pair_distributions(twins, ["g0", "g3"], ("<b>a", "b"))
    assert violins.data[0].name == "&lt;b&gt;a" and "&lt;b&gt;a" in heatmap.layout.xaxis.ticktext
    assert score_bars(result.baselines).data[0].x[0] == result.macro_f1


def test_the_genes_of_a_pair_come_first(counts):
    reference = ps.load_reference(counts, "cell_type")
    genes = separating_genes(reference, ["g50", "g0", "g6", "g3"], ("type0", "type1"))
    assert dict(genes[["gene", "higher"]].to_numpy()[:2]) == {"g0": "type0", "g3": "type1"}


@pytest.mark.slow
def test_the_map_keeps_types_together_and_copes_with_one_gene():
    cells = ps.load_reference(simulate_counts(cells=30, fold=30), "cell_type").sample
    points = embed(cells, np.arange(12))
    assert KNeighborsClassifier().fit(points, cells.codes).score(points, cells.codes) > 0.9
    for some, columns in ((cells, np.array([0])), (cells, None), (cells.take([0, 1]), None)):
        points = embed(some, columns)
        assert points.shape == (len(some), 2) and np.isfinite(points).all()


def test_a_facs_panel_is_judged_on_the_antibodies_that_it_was_chosen_from(counts):
    names = ["CD3", "CD4", "CD19", "CD56"]
    counts.obsm["protein"] = pd.DataFrame(counts.X[:, :12:3].toarray(), counts.obs_names, names)
    panel = ps.select_panel(counts, m=3, assay=ps.Facs())
    judged = ps.assess_separation(counts, genes=panel)
    assert judged.macro_f1 == ps.evaluate_panel(counts, None, panel).macro_f1


@pytest.mark.slow
def test_the_simulated_run_only_casts_doubt_on_types_that_the_genes_tell_apart(pancreas):
    verdict = ps.assess_separation(pancreas, m=30, folds=2, assay=ps.Fish()).verdict
    islets = verdict.findings.loc[["alpha", "beta", "delta"]]
    assert islets["f1_as_measured"].min() > 0.9 > 0.7 > islets["f1_expected"].max()
    assert set(islets["outcome"]) == {"identified, may blur"}
    assert "may blur" in verdict.headline and "mistaken cells" in verdict.advice
