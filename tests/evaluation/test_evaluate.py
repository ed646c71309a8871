import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score

import panelsmith as ps
from panelsmith.evaluation.candidate import select_again
from panelsmith.evaluation.folds import split_cells
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.progress import Cancelled, silent
from simulate import log_normalised, simulate_counts, simulate_tissue

MARKERS = ["g0", "g3", "g6", "g9"]


def test_scores_match_scikit_learn_on_the_same_folds():
    data = simulate_counts(cells=[150, 60, 90, 40], fold=4)
    result = ps.evaluate_panel(data, "cell_type", MARKERS)

    folds = split_cells(ps.load_reference(data, "cell_type"), ps.Design(), EvaluationSettings())
    values = log_normalised(data)[folds.cells.rows][:, [0, 3, 6, 9]]
    truth = data.obs["cell_type"].to_numpy()[folds.cells.rows]
    called, per_fold = truth.copy(), []
    for train, test in folds:
        model = LogisticRegression(max_iter=2000).fit(values[train], truth[train])
        called[test] = model.predict(values[test])
        per_fold.append(f1_score(truth[test], called[test], average="macro"))

    assert 0.4 < result.macro_f1 < 0.95
    assert result.macro_f1 == pytest.approx(f1_score(truth, called, average="macro"), abs=0.01)
    assert result.spread == pytest.approx(np.std(per_fold, ddof=1), abs=0.01)
    for column, metric in (("recall", recall_score), ("precision", precision_score)):
        assert np.allclose(result.per_type[column], metric(truth, called, average=None), atol=0.03)
    assert list(result.confusion.sum(axis=1)) == [150, 60, 90, 40]


@pytest.mark.parametrize("method", ["refined", "sepsolve", "top-de"])
def test_noise_scores_at_chance_unless_the_list_has_seen_the_cells(method):
    noise = ps.load_reference(simulate_counts(types=2, cells=50, genes=2500, fold=1), "cell_type")
    honest = ps.cross_validate(noise, m=20, method=method)
    leaky = ps.evaluate_panel(noise, None, ps.select_panel(noise, m=20, method=method))
    assert honest.macro_f1 < 0.62 and not honest.optimistic
    assert leaky.macro_f1 > 0.7 and leaky.optimistic
    assert len(set(honest.panels)) == 5


def test_every_fold_obeys_the_design_and_required_genes_are_called_optimistic(counts):
    result = ps.cross_validate(
        counts, "cell_type", m=4, require=["g70"], exclude=["g0"], base=["g71"]
    )
    assert all(len(genes) == 5 and {"g70", "g71"} < {*genes} for genes in result.panels)
    assert not any("g0" in genes for genes in result.panels)
    assert result.optimistic and "1 required gene" in result.notes[0]


def test_required_genes_that_just_fit_a_budget_can_still_be_scored(counts):
    reference = ps.load_reference(counts, "cell_type")
    load = ps.Fish(max_load=1e9).limits(reference).budget.load[:, [0, 3, 6, 9]].sum(axis=1).max()
    assay = ps.Fish(max_load=float(load) * 1.0001)
    assert ps.cross_validate(reference, m=4, require=MARKERS, assay=assay).macro_f1 > 0.6


def test_a_fold_that_passes_the_budget_is_eased_without_its_held_out_cells(counts, monkeypatch):
    reference = ps.load_reference(counts, "cell_type")
    load = ps.Fish(max_load=1e9).limits(reference).budget.load[:, [0, 3, 6, 9]].sum(axis=1).max()
    design = ps.Design(m=5, require=MARKERS, assay=ps.Fish(float(load) / 2, "other"))
    half, seen, limits = (
        reference.with_cells(reference.sample.take(np.arange(0, 240, 2))),
        [],
        ps.Fish.limits_for,
    )
    monkeypatch.setattr(
        ps.Fish, "limits_for", lambda fish, *on: seen.append(on[0]) or limits(fish, *on)
    )
    assert len(select_again(half, design, silent)) == 5
    assert seen and all(cells is half for cells in seen)
    with pytest.raises(ps.PanelsmithError, match="budget"):
        ps.cross_validate(reference, **vars(design))


def test_a_fold_that_lacks_a_gene_makes_do_with_the_others():
    data = simulate_counts(genes=12)
    matrix = data.X.toarray()
    matrix[1:, 11], matrix[0, 11] = 0, 3
    data.X = sparse.csr_matrix(matrix)
    result = ps.cross_validate(data, "cell_type", m=12, method="top-de")
    assert sorted(map(len, result.panels)) == [11, 12, 12, 12, 12]


def test_kept_genes_make_a_score_optimistic(counts):
    result = ps.assess_separation(counts, "cell_type", m=5, keep=MARKERS)
    assert result.evaluation.optimistic and "4 genes kept" in result.notes[0]
    assert not any("without the held-out cells" in note for note in result.notes)


@pytest.mark.parametrize("keep_ids", [True, False])
def test_the_order_of_cells_and_of_the_list_does_not_matter(keep_ids):
    data = simulate_counts(fold=3, cells=100)
    shuffled = data[np.random.default_rng(1).permutation(data.n_obs)].copy()
    if not keep_ids:
        data.obs_names = shuffled.obs_names = [str(row) for row in range(data.n_obs)]
    first = ps.evaluate_panel(data, "cell_type", MARKERS, cells=200)
    second = ps.evaluate_panel(shuffled, "cell_type", MARKERS[::-1], cells=200)
    assert first.confusion.equals(second.confusion)
    assert first.neighbours.confusion.equals(second.neighbours.confusion)
    assert (
        first.macro_f1 != ps.evaluate_panel(data, "cell_type", MARKERS, cells=200, seed=1).macro_f1
    )


def test_a_type_too_small_has_no_score_and_no_part_in_the_mean():
    result = ps.cross_validate(simulate_counts(cells=[60, 60, 60, 3]), "cell_type", m=8)
    assert result.per_type.loc["type3", ["recall", "precision", "f1"]].isna().all()
    assert result.macro_f1 == pytest.approx(result.per_type["f1"].iloc[:3].mean())
    assert "Not scored (under 10 cells): type3." in result.notes


def test_a_large_reference_is_sampled_with_rare_types_whole():
    data = simulate_counts(cells=[500, 400, 20, 30])
    result = ps.evaluate_panel(data, "cell_type", MARKERS, cells=250)
    assert list(result.per_type["cells"]) == [100, 100, 20, 30]
    assert any("250 of 950 cells" in note for note in result.notes)


@pytest.mark.parametrize(("cells", "choices"), [(20, 3), (80, 1)])
def test_with_many_types_folds_share_a_choice_that_saw_none_of_their_cells(cells, choices):
    reference = ps.load_reference(simulate_counts(types=45, cells=cells, genes=140), "cell_type")
    folds = split_cells(reference, ps.Design(), EvaluationSettings(cells=900))
    trainings = list(folds.trainings(silent))
    assert len(trainings) == choices
    assert [number for _, batch, _ in trainings for number in batch] == folds.numbers
    for training, batch, _ in trainings:
        tested = folds.cells.rows[np.isin(folds.fold, batch)]
        assert not np.isin(tested, training.sample.rows).any()
        assert training.summary.sizes.sum() == 45 * cells - len(tested)


@pytest.mark.parametrize("values", ["counts", "log"])
def test_as_measured_sees_no_other_gene(values):
    """The two types differ only outside the panel, which shows in a whole-cell total."""
    data = simulate_counts(types=2, cells=100, fold=1)
    matrix = data.X.toarray() * 20
    matrix[:100, 10:] *= 100
    data.X = sparse.csr_matrix(matrix)
    if values == "log":
        data.X = sparse.csr_matrix(log_normalised(data))
    result = ps.evaluate_panel(data, "cell_type", [f"g{gene}" for gene in range(10)], values=values)
    assert result.macro_f1 > 0.9
    assert result.as_measured.macro_f1 < 0.65


def test_as_measured_follows_the_detection_of_a_fish_assay(counts):
    def scored(efficiency):
        assay = ps.Fish(max_load=None, max_counts=None, min_counts=None, efficiency=efficiency)
        return ps.cross_validate(counts, "cell_type", m=4, require=MARKERS, assay=assay)

    full, faint = scored(1.0), scored(0.05)
    assert faint.macro_f1 == full.macro_f1
    assert faint.as_measured.macro_f1 < full.as_measured.macro_f1 - 0.2
    assert any("5% of" in note for note in faint.notes)


def with_donors(data, donors):
    data.obs["donor_id"] = pd.Categorical(donors)
    return data


def test_whole_donors_are_held_out_by_default():
    """Each donor has markers of its own, so only a split within donors looks good."""
    data = simulate_counts(types=8, cells=30, fold=60)
    group = data.obs["cell_type"].cat.codes.to_numpy()
    data.obs["cell_type"] = np.where(group % 2, "A", "B")
    with_donors(data, group // 2)
    by_donor = ps.cross_validate(data, "cell_type", m=24, method="top-de")
    assert by_donor.donor == "donor_id" and len(by_donor.panels) == 4
    assert by_donor.macro_f1 < 0.7
    assert ps.cross_validate(data, "cell_type", m=24, method="top-de", donor=None).macro_f1 > 0.9

    folds = split_cells(ps.load_reference(data, "cell_type"), ps.Design(), EvaluationSettings())
    for (training, *_), (_, test) in zip(folds.trainings(silent), folds, strict=True):
        trained_on = set(group[training.sample.rows] // 2)
        assert trained_on.isdisjoint(group[folds.cells.rows[test]] // 2)


def test_a_donor_column_that_goes_with_the_type_is_not_used(counts):
    with_donors(counts, counts.obs["cell_type"].cat.codes)
    result = ps.evaluate_panel(counts, "cell_type", MARKERS)
    assert result.donor is None
    with pytest.raises(ps.PanelsmithError, match="single 'donor_id'"):
        ps.evaluate_panel(counts, "cell_type", MARKERS, donor="donor_id")


def test_a_type_from_one_donor_is_reported_not_scored():
    data = simulate_counts(types=6)
    with_donors(data, np.where(data.obs["cell_type"] == "type5", 0, np.arange(360) % 3))
    result = ps.cross_validate(data, "cell_type", m=12)
    assert result.per_type["f1"].isna().tolist() == [False] * 5 + [True]
    assert "Not scored (nearly all from one 'donor_id'): type5." in result.notes


@pytest.mark.parametrize(
    ("genes", "options", "message"),
    [
        ([], {}, "empty"),
        (["g0", "nonesuch"], {}, "nonesuch"),
        (["nonesuch"], {"skip_missing": True}, "No gene of the list"),
        (MARKERS, {"folds": 1}, "folds must be"),
        (MARKERS, {"seed": -1}, "seed must be"),
        (MARKERS, {"donor": "nobody"}, "no column 'nobody'"),
    ],
)
def test_mistakes_are_named(counts, genes, options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.evaluate_panel(counts, "cell_type", genes, **options)


def test_too_few_cells_to_score_anything():
    with pytest.raises(ps.PanelsmithError, match="at least 10 cells"):
        ps.cross_validate(simulate_counts(cells=6), "cell_type", m=4)


@pytest.mark.parametrize("name", ["cross_validate", "assess_separation", "assess_stability"])
def test_progress_rises_and_can_cancel(counts, name):
    seen = []

    def cancel_late(done, message):
        seen.append(done)
        if done > 0.7:
            raise Cancelled

    with pytest.raises(Cancelled):
        getattr(ps, name)(counts, "cell_type", m=4, progress=cancel_late)
    assert len(seen) > 5 and min(np.diff(seen)) > -1e-9


@pytest.mark.slow
def test_a_score_on_clusters_says_that_they_came_from_the_same_cells(counts):
    bare = counts.copy()
    bare.obs = bare.obs[[]]
    for data, said in ((bare, True), (counts, False)):
        folds = split_cells(ps.load_reference(data), ps.Design(), EvaluationSettings())
        assert any("clusters were found in these same" in note for note in folds.notes) == said


def test_one_treated_and_one_untreated_donor_can_be_scored():
    data = simulate_tissue()
    data.obs["donor"] = data.obs["treatment"]
    reference = ps.load_reference(data, "cell_type", donor="donor")
    scored = ps.cross_validate(reference, m=5, condition="treatment")
    assert scored.donor == "donor" and [len(genes) for genes in scored.panels] == [5, 5]
    with pytest.raises(ps.PanelsmithError, match="No type has cells under two values"):
        ps.sweep_panels(reference, m=[5], condition="cell_type")
