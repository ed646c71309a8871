import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.neighbors import KNeighborsClassifier

import panelsmith as ps
from panelsmith.evaluation.embedding import embed
from panelsmith.evaluation.pairs import pair_overlaps, separating_genes
from panelsmith.evaluation.separation import judge_panel
from panelsmith.report.score_figures import confusion_heatmap, pair_distributions, score_bars
from simulate import simulate_counts


@pytest.fixture(scope="module")
def twins():
    """Three real types and a tiny one; the first is split at random into "<b>a" and "1"."""
    data = simulate_counts(types=["<b>a", "b", "c", "tiny"], cells=[160, 80, 80, 4])
    labels = data.obs["cell_type"].astype(str).to_numpy()
    labels[:160:2] = "1"
    data.obs["cell_type"] = labels
    return ps.load_reference(data, "cell_type")


def test_the_verdict_names_what_even_all_genes_cannot_part(twins):
    result = ps.assess_separation(twins, m=9)
    assert result.verdict.identified == ("b", "c")
    assert [set(pair) for pair in result.verdict.inseparable] == [{"<b>a", "1"}]
    assert result.verdict.headline.startswith("9 genes identify 2 of 4 types that can be scored;")
    assert result.per_type.loc["tiny", "finding"] == "not scored: under 10 cells"
    assert result.macro_f1 == ps.cross_validate(twins, m=9).macro_f1
    assert result.logistic["Random genes"].macro_f1 < result.logistic["t-test markers"].macro_f1


def test_a_pair_that_more_genes_would_part_is_only_confused(counts):
    result = ps.assess_separation(counts, "cell_type", genes=["g0", "g1", "g3", "g4"])
    worst = result.verdict.pairs.iloc[0]
    assert {worst["type"], worst["taken_for"]} == {"type2", "type3"}
    assert worst["finding"] == "confused" and worst["all_genes"] < 0.05
    assert result.notes[0].startswith("Optimistic")


@pytest.mark.slow
def test_an_ignored_pair_is_not_held_against_the_panel(twins):
    result = ps.assess_separation(twins, m=9, priorities=ps.Priorities(ignore=[("1", "<b>a")]))
    assert not result.verdict.inseparable
    assert "no pair that matters" in result.verdict.headline
    assert (
        "identify all 4 types that can be scored (leaving aside 1 pair" in result.verdict.headline
    )
    assert result.macro_f1 > 0.9 and result.evaluation.confusion.loc["1", "<b>a"] > 10
    listed = ps.assess_separation(
        twins, genes=result.genes, priorities=ps.Priorities(ignore=[("1", "<b>a")])
    )
    assert not listed.verdict.missed


@pytest.mark.slow
def test_a_saved_panel_is_its_design_only_while_that_gives_its_genes(counts):
    reference, design = ps.load_reference(counts, "cell_type"), ps.Design(m=4)

    def judged(genes):
        study = ps.Study(design=design, genes=genes)
        return judge_panel(reference, study.panel(reference), study.evaluation)

    same = judged(ps.select_panel(reference, m=4).genes)
    assert same.evaluation.chosen_again and not same.evaluation.optimistic
    assert same.macro_f1 == ps.cross_validate(reference, m=4).macro_f1
    other = judged(genes := ["g0", "g50", "g51", "g52"])
    assert other.macro_f1 == ps.evaluate_panel(reference, None, genes).macro_f1
    assert other.evaluation.optimistic and "saved genes are scored as a fixed" in other.notes[0]


def test_two_types_and_one_gene():
    result = ps.assess_separation(simulate_counts(types=2, fold=40), "cell_type", m=1)
    assert result.verdict.headline.startswith("1 gene identifies both types")


def test_figures_keep_names_as_text_and_unscored_types_blank(twins):
    result = ps.assess_separation(twins, m=9)
    heatmap = confusion_heatmap(result.evaluation.logistic, pair=("1", "<b>a"))
    assert np.isnan(heatmap.data[0].z[twins.type_code("tiny")]).all()
    violins = pair_distributions(twins, ["g0", "g3"], ("<b>a", "b"))
    assert violins.data[0].name == "&lt;b&gt;a" and "&lt;b&gt;a" in heatmap.layout.xaxis.ticktext
    assert score_bars(result).data[0].x[0] == result.macro_f1


def test_the_genes_of_a_pair_come_first(counts):
    reference = ps.load_reference(counts, "cell_type")
    genes = separating_genes(reference, ["g50", "g0", "g6", "g3"], ("type0", "type1"))
    assert dict(genes[["gene", "higher_in"]].to_numpy()[:2]) == {"g0": "type0", "g3": "type1"}


def test_overlap_matches_the_bayes_error_of_two_gaussians():
    data = simulate_counts(types=2, cells=4000, genes=2, markers=1)
    covariance, gap = np.array([[1, 0.6], [0.6, 1]]), np.array([1.5, 0])
    values = np.random.default_rng(0).multivariate_normal([6, 6], covariance, 8000)
    values[:4000] += gap
    data.X = values
    cells = ps.load_reference(data, "cell_type", values="log").sample
    bayes = norm.cdf(-np.sqrt(gap @ np.linalg.solve(covariance, gap)) / 2)
    assert pair_overlaps(cells.values(np.arange(2)), cells.codes)[0, 1] == pytest.approx(
        bayes, abs=0.01
    )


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
