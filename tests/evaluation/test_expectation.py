import anndata as ad
import numpy as np
import pytest

import panelsmith as ps
from simulate import simulate_counts

MARKERS = ["g0", "g1", "g3", "g4", "g6", "g7", "g9", "g10"]
ANY_GENE = {"max_load": None, "max_counts": None, "min_counts": None}


def halves(data):
    return data[::2].copy(), data[1::2].copy()


def test_the_verdict_leads_with_a_range_under_the_best_case():
    data = simulate_counts(fold=5, cells=100)
    result = ps.assess_separation(data, "cell_type", genes=MARKERS)
    study, imaging = result.expectation.study, result.expectation.imaging
    assert study.low < study.score < study.high <= result.evaluation.as_measured.macro_f1
    assert study.score == pytest.approx(0.96 * result.evaluation.as_measured.macro_f1)
    assert imaging.score < study.score
    facts = f"{study} in another study", f"{imaging} in FISH"
    assert all(fact in " ".join(result.sentences) for fact in facts)


def test_a_verdict_without_an_experiment_is_no_go_ahead_for_fish():
    reference = ps.load_reference(simulate_counts(fold=20), "cell_type")
    unplanned = ps.assess_separation(reference, genes=MARKERS).verdict
    assert len(unplanned.types("identified")) == 4 and "for sequencing" in unplanned.advice
    faint = ps.Fish(efficiency=0.3, **ANY_GENE)
    planned = ps.assess_separation(reference, genes=MARKERS, assay=faint).verdict
    assert "for sequencing" not in planned.advice
    lost = planned.table.query("outcome != 'identified' and f1_as_measured >= 0.8")
    assert set(lost["outcome"]) == {"identified, may blur"}


@pytest.mark.slow
def test_a_fish_design_expects_less_of_a_fainter_assay_and_of_fewer_markers():
    reference = ps.load_reference(simulate_counts(fold=20), "cell_type")

    def expected(genes, efficiency=1.0):
        assay = ps.Fish(efficiency=efficiency, **ANY_GENE)
        result = ps.assess_separation(reference, genes=genes, assay=assay)
        assert result.sentences[0].startswith("In a FISH experiment")
        return result.expectation.planned.score

    assert expected(MARKERS) > expected(MARKERS[::2]) + 0.05
    assert expected(MARKERS) > expected(MARKERS, 0.2) + 0.05


@pytest.mark.slow
def test_noise_promises_nothing():
    noise = simulate_counts(types=3, cells=30, genes=1500, fold=1)
    assert ps.assess_separation(noise, "cell_type", m=20).expectation.imaging.high < 0.5


def test_the_worst_donor_is_named_and_sets_the_low_end():
    data = simulate_counts(cells=120, fold=12)
    data.obs["donor"] = np.array(["ann", "bob", "cyd"])[np.arange(480) % 3]
    labels, mixed = data.obs["cell_type"].to_numpy(str), (data.obs["donor"] == "bob").to_numpy()
    labels[mixed] = np.where(np.arange(160) % 2, labels[mixed], np.roll(labels[mixed], 40))
    data.obs["cell_type"] = labels
    result = ps.assess_separation(data, "cell_type", genes=MARKERS)
    table = result.expectation.by_donor
    assert list(table["cells"]) == [160] * 3 and table["name"][0] == "bob"
    assert table["macro_f1"][0] == pytest.approx(0.5, abs=0.06) and table["macro_f1"][1] > 0.85
    assert result.expectation.study.low <= table["macro_f1"][0]
    assert any(line.startswith("The worst donor is bob") for line in result.sentences)


def test_libraries_are_not_called_donors_and_rnascope_is_not_simulated(counts):
    counts.obs["library"] = ["one", "two"] * 120
    assay = ps.Fish(platform="rnascope")
    result = ps.assess_separation(counts, "cell_type", genes=MARKERS, assay=assay, donor="library")
    assert result.expectation.imaging is None and "a new sample" in result.sentences[0]
    assert "not simulated" in result.verdict.advice
    assert "donor" not in " ".join([*result.sentences, *result.notes])


def test_a_donor_with_few_types_is_not_set_beside_the_others():
    data = simulate_counts(types=6, cells=90, fold=12)
    data.obs["donor"] = np.where(np.arange(540) < 30, "narrow", np.arange(540) % 3)
    result = ps.assess_separation(data, "cell_type", genes=MARKERS, donor="donor")
    scores = result.expectation.by_donor.set_index("name")["macro_f1"]
    assert list(scores.index[scores.isna()]) == ["narrow"]
    assert "a new donor" in result.sentences[0]
    assert any("1 of the 4 donors" in note for note in result.notes)


@pytest.mark.slow
def test_unrelated_types_are_not_blended_for_sharing_housekeeping_genes(pbmc):
    genes = ["CD79A", "MS4A1", "CD3D", "IL7R", "CD8A", "NKG7", "GNLY", "S100A8", "FCGR3A", "PPBP"]
    result = ps.assess_separation(pbmc, genes=genes, cells=400, folds=2, assay=ps.Fish())
    expected = result.per_type["f1_expected"]
    assert expected["B"] > 0.65 and expected["B"] > expected["CD4 T"] + 0.1


@pytest.mark.slow
def test_another_file_gives_the_expectation():
    """Two types trade their markers in the second file, which no test within files can see."""
    first, second = halves(simulate_counts(cells=160, fold=12, markers=2))
    same = ps.assess_separation([first, second], "cell_type", genes=["g0", "g2", "g4", "g6"])
    assert same.expectation.study.score > 0.85 and len(same.expectation.by_file) == 2
    second.X = second.X[:, [2, 3, 0, 1, *range(4, 80)]]
    traded = ps.assess_separation([first, second], "cell_type", genes=["g0", "g2", "g4", "g6"])
    assert traded.expectation.study.score == pytest.approx(0.5, abs=0.08)
    assert any(line.startswith("The worst file is") for line in traded.sentences)


def test_a_gene_that_a_file_lacks_is_missing_and_not_zero():
    """Only the second file has type3, and it lacks g50. Read as zero, g50 would mark type3."""
    data = simulate_counts(cells=100, fold=1)
    data.X = data.X.toarray() + 20 * (np.arange(80) == 50)
    first, second = halves(data)
    first = first[first.obs["cell_type"] != "type3"].copy()
    second = second[
        second.obs["cell_type"].isin(["type2", "type3"]), data.var_names != "g50"
    ].copy()
    result = ps.evaluate_panel([first, second], "cell_type", ["g50", "g51"])
    zeros = ps.evaluate_panel(
        ad.concat([first, second], join="outer", fill_value=0), "cell_type", ["g50", "g51"]
    )
    assert zeros.per_type.loc["type3", "recall"] > result.per_type.loc["type3", "recall"] + 0.2
    assert any("lacks: g50" in note for note in result.notes)


@pytest.mark.slow
def test_a_file_is_judged_on_the_genes_that_it_has():
    first, second = halves(simulate_counts(cells=160, fold=15))
    reference = ps.load_reference([first, second[:, second.var_names != "g0"].copy()], "cell_type")
    result = ps.assess_separation(reference, genes=MARKERS)
    assert result.expectation.by_file["macro_f1"].min() > 0.9
    assert ps.stress_panel(reference, None, MARKERS).intact.macro_f1 > 0.9


@pytest.mark.slow
def test_only_targets_count():
    data = simulate_counts(fold=20)
    result = ps.assess_separation(data, "cell_type", genes=MARKERS[:4], targets=["type0", "type1"])
    assert "both targets" in result.verdict.headline and len(result.verdict.table) == 2
    assert result.macro_f1 > 0.95 and result.verdict.pairs.empty
    assert list(result.per_type["finding"][2:]) == ["not a target"] * 2
    one = ps.assess_separation(data, "cell_type", genes=MARKERS[:4], targets=["type3"])
    assert not one.verdict.types("identified") and list(one.verdict.table["type"]) == ["type3"]


@pytest.mark.slow
def test_every_goal_holds_in_folds_resamples_and_sweeps(counts):
    sets = {"mine": [f"g{gene}" for gene in range(60, 70)]}
    goals = {
        "targets": ["type1"],
        "states": 0.25,
        "gene_sets": sets,
        "per_set": 2,
        "prefer": ["g5"],
    }
    reference = ps.load_reference(counts, "cell_type")
    scored = ps.assess_separation(reference, m=8, **goals)
    for panel in (*scored.evaluation.panels, *ps.assess_stability(reference, m=8, **goals).panels):
        assert len(panel) == 8 and {*panel} & {"g3", "g4", "g5"}
        assert len({*panel} & {*sets["mine"]}) >= 2
    sweep = ps.sweep_panels(reference, m=[1, 8], **goals).table
    assert sweep["macro_f1"].iloc[-1] == scored.evaluation.as_measured.macro_f1


@pytest.mark.slow
def test_variation_is_recovered_only_by_the_genes_that_carry_it():
    data = simulate_counts(types=2, cells=200, genes=120)
    matrix, rng = data.X.toarray(), np.random.default_rng(0)
    matrix[:200:2, 40:60] += rng.poisson(8, (100, 20))  # Two states within type0 alone.
    matrix[1:200:2, 60:80] += rng.poisson(8, (100, 20))
    data.X = matrix

    def kept(genes):
        return ps.assess_variation(data, "cell_type", genes).set_index("type")["share"]

    with_state = kept(["g0", "g3", "g40", "g41", "g42"])
    assert with_state["type0"] > 0.5 > with_state["type1"]
    assert kept(["g0", "g3", "g100", "g101", "g102"])["type0"] < with_state["type0"] - 0.3
