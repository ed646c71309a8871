import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import panelsmith as ps
from panelsmith.evidence import rates
from panelsmith.evidence.fit import fit_factor
from panelsmith.evidence.rates import score
from simulate import simulate_counts


def as_data(values, labels):
    obs = pd.DataFrame({"cell_type": labels}, index=[f"c{n}" for n in range(len(labels))])
    var = pd.DataFrame(index=[f"g{n}" for n in range(values.shape[1])])
    return ad.AnnData(values.astype(np.float32), obs=obs, var=var)


def test_without_depth_q_is_the_smoothed_share(sparse_cells):
    train = sparse_cells[0][sparse_cells[0].X.getnnz(axis=1) > 0].copy()
    fitted = ps.fit_detection(train, "cell_type", ["g0", "g7"], threshold=1, use_depth=False)
    seen = (train[:, ["g0", "g7"]].to_df() > 1).groupby(train.obs["cell_type"], observed=True)
    expected = (seen.sum() + 0.25 + seen.mean().mean()) / (seen.count() + 1.5)
    assert fitted.q.to_numpy() == pytest.approx(expected.to_numpy())


def test_the_fit_with_depth_is_that_of_a_general_optimiser(model):
    codes, depth = model.reference.sample.codes, model.observed.depth
    seen, fitted = model.observed.detected[:, 3], rates.fit_rates(model.tally)
    away = depth - pd.Series(depth).groupby(codes).transform("mean").to_numpy()
    imagined = 0.25 + pd.Series(seen).groupby(codes).mean().mean()

    def loss(parameters):
        intercepts, slope = parameters[:4], parameters[4]
        logits = intercepts[codes] + slope * away
        data = np.sum(np.logaddexp(0, logits) - seen * logits)
        smoothing = np.sum(1.5 * np.logaddexp(0, intercepts) - imagined * intercepts)
        return data + smoothing + (slope - 1) ** 2

    best = minimize(loss, np.zeros(5)).x
    assert [*fitted.intercept[:, 3], fitted.slope[3]] == pytest.approx(best, abs=1e-3)


def test_scores_against_a_loop(model):
    cells = model.observed.take(slice(0, 1200, 100))
    for row, scores in enumerate(score(model.rates, cells).scores):
        q = expit(model.rates.logits(cells.depth[row]))
        assert scores == pytest.approx(np.log(np.where(cells.detected[row], q, 1 - q)).sum(axis=1))


def test_the_quick_leave_one_out_is_close_to_a_new_fit():
    data = simulate_counts(cells=12, genes=30, fold=4)
    small = ps.fit_detection(data, "cell_type", [f"g{n}" for n in range(12)], threshold=1)
    cells, codes = small.observed, small.reference.sample.codes
    exact = np.array(
        [small.rates_without(n).logits(cells.depth[n])[code] for n, code in enumerate(codes)]
    )
    quick, kept_in = (
        small.rates.logits_without(cells, codes),
        small.rates.logits(cells.depth, codes),
    )
    assert np.abs(quick - exact).mean() < 0.2 * np.abs(kept_in - exact).mean()


def test_the_factor_undoes_counting_each_gene_three_times():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 2, 20_000)
    codes = (rng.random(20_000) < expit(log_odds)).astype(int)
    factor, _ = fit_factor(np.c_[np.zeros(20_000), 3 * log_odds], codes, np.ones(20_000))
    assert factor == pytest.approx(1 / 3, abs=0.02)


def test_copied_genes_are_named_and_earn_no_more_trust(sparse_cells):
    train = sparse_cells[0]
    values, labels = train.X.toarray(), train.obs["cell_type"].to_numpy()
    once, thrice = (
        ps.fit_detection(data, "cell_type", data.var_names, threshold=0, use_depth=False).inspect(
            "c0", "type0", "type1"
        )
        for data in (as_data(np.tile(values[:, [0, 6, 12]], n), labels) for n in (1, 3))
    )
    assert thrice.log_lr == pytest.approx(3 * once.log_lr)
    assert thrice.calibrated_log_lr == pytest.approx(once.calibrated_log_lr, rel=0.1)
    assert once.correlated == ()
    assert sorted(thrice.correlated) == [("g0", "g3", "g6"), ("g1", "g4", "g7")]


def test_labels_that_mean_nothing_get_no_sure_calls(sparse_cells):
    train, test = sparse_cells
    shuffled = as_data(train.X.toarray()[:80], ["x", "y"] * 40)
    calls = ps.fit_detection(shuffled, "cell_type", shuffled.var_names).annotate(test[:300])
    assert calls["probability"].max() < 0.99


def test_a_gene_with_background_is_detected_above_it():
    rng = np.random.default_rng(0)
    means = np.repeat([[300, 2, 6], [6, 0.05, 6]], 100, axis=0)
    data = as_data(rng.poisson(means), np.repeat(["beta", "alpha"], 100))
    fitted = ps.fit_detection(data, "cell_type", data.var_names, use_depth=False)
    assert fitted.detector.thresholds[0] >= 16 and list(fitted.detector.thresholds[1:]) == [0, 0]
    assert fitted.q.loc["alpha", "g0"] < 0.01 and fitted.q.loc["beta", "g0"] > 0.99
    fixed = ps.fit_detection(data, "cell_type", data.var_names, thresholds={"G0": 3})
    assert fixed.detector.thresholds[0] == 3


def test_intensities_are_cut_between_their_populations():
    rng = np.random.default_rng(0)
    labels = np.repeat(["rare", "common"], [30, 970])
    values = rng.normal(40, 60, (1000, 2))
    values[:30, 0], values[30:, 1] = rng.lognormal(8, 0.3, 30), rng.lognormal(8, 0.3, 970)
    data = as_data(values, labels)
    fitted = ps.fit_detection(data, "cell_type", ["g0", "g1"], values="intensity")
    assert fitted.q.loc["rare", "g0"] > 0.95 and fitted.q.loc["common", "g0"] < 0.02
    assert (fitted.annotate(data)["best_type"] == labels).all()
    with pytest.raises(ps.PanelsmithError, match="same units"):
        fitted.annotate(as_data(np.arcsinh(values / 150), labels))


@pytest.mark.parametrize(("genes", "message"), [([], "1 to 1,000"), (["g0", "nope"], "nope")])
def test_bad_markers(counts, genes, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.fit_detection(counts, "cell_type", genes)


def test_a_panel_gives_its_genes_and_its_base(counts):
    panel = ps.select_panel(counts, m=3, base=["g0"])
    assert ps.fit_detection(counts, None, panel).genes == ["g0", *panel.genes]


def test_a_gene_that_one_file_lacks_is_not_undetected_there(sparse_cells, model):
    train, test = sparse_cells
    both = ps.load_reference([train, test[:, 1:].copy()], "cell_type")
    joined = ps.fit_detection(both, None, model.genes)
    assert joined.q["g0"].to_numpy() == pytest.approx(model.q["g0"].to_numpy(), abs=0.06)
    last = joined.inspect(both.source.obs.index[-1]).frame().set_index("gene")
    assert last["detected"].isna().tolist() == [True] + [False] * 23
