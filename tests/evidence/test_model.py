import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps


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


def test_copied_genes_earn_little_more_trust(sparse_cells):
    values, labels = sparse_cells[0].X.toarray(), sparse_cells[0].obs["cell_type"].to_numpy()
    once, thrice = (
        ps.fit_detection(data, "cell_type", data.var_names).inspect("c0", "type0", "type1")
        for data in (as_data(np.tile(values[:, :24], n), labels) for n in (1, 3))
    )
    assert 0 < thrice.calibrated_log_lr < 1.6 * once.calibrated_log_lr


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
    assert fitted.detections.thresholds[0] >= 16 and not fitted.detections.thresholds[1:].any()
    assert fitted.q.loc["alpha", "g0"] < 0.01 and fitted.q.loc["beta", "g0"] > 0.99
    fixed = ps.fit_detection(data, "cell_type", data.var_names, thresholds={"G0": 3})
    assert fixed.detections.thresholds[0] == 3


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


@pytest.mark.parametrize(("genes", "message"), [([], "at least one"), (["g0", "nope"], "nope")])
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
    last = joined.inspect(both.source.obs.index[-1]).frame()[:-1].set_index("gene")
    assert last["detected"].isna().tolist() == [True] + [False] * 23
