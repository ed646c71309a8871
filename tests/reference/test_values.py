import anndata as ad
import numpy as np
import pytest

import panelsmith as ps
from panelsmith.errors import NeedsAnswer
from simulate import log_normalised, simulate_counts

DATA = simulate_counts(genes=200)
COUNTS = DATA.X.toarray().astype(float)
LOG = log_normalised(DATA)
LENGTHS = np.random.default_rng(0).uniform(0.5, 5, 200)
TPM = 1e6 * (COUNTS / LENGTHS) / (COUNTS / LENGTHS).sum(axis=1, keepdims=True)
SCALED = (LOG - LOG.mean(axis=0)) / LOG.std(axis=0)


def holding(values, raw=None, **layers):
    data = ad.AnnData(values, obs=DATA.obs, var=DATA.var, layers=layers)
    if raw is not None:
        data.raw = ad.AnnData(raw, obs=DATA.obs, var=DATA.var)
    return data


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (COUNTS, "counts"),
        (TPM, "linear"),
        (np.expm1(LOG), "linear"),
        (COUNTS / COUNTS.sum(axis=1, keepdims=True), "linear"),
        (COUNTS * np.random.default_rng(0).uniform(0.8, 1, COUNTS.shape), "linear"),
        (LOG, "log"),
        (LOG.astype(np.float32), "log"),
        (np.log2(1 + TPM), "log"),
        (np.log1p(COUNTS), "log"),
    ],
)
def test_values_are_judged(values, kind):
    assert ps.load_reference(holding(values)).transform.kind == kind


@pytest.mark.parametrize("values", [np.expm1(LOG), LOG])
def test_the_same_cells_give_the_same_summary_however_normalised(values):
    expected = ps.load_reference(DATA).summary
    summary = ps.load_reference(holding(values)).summary
    np.testing.assert_allclose(summary.mean, expected.mean)
    np.testing.assert_allclose(summary.per_10k, expected.per_10k)


def test_the_base_of_the_logarithm_is_found():
    summary = ps.load_reference(holding(LOG / np.log(2))).summary
    np.testing.assert_allclose(summary.per_10k, ps.load_reference(DATA).summary.per_10k)


@pytest.mark.parametrize("values", [SCALED, LOG / LOG.std(axis=0), LOG / LOG.max(axis=0)])
def test_scaled_values_are_never_taken(values):
    for stated in ("auto", "counts"):
        with pytest.raises(NeedsAnswer, match="scaled"):
            ps.load_reference(holding(values), values=stated)


@pytest.mark.parametrize(
    ("data", "layer"),
    [
        (holding(SCALED, raw=LOG), "raw"),
        (holding(LOG, counts=SCALED, scaled=COUNTS), "layers/scaled"),
        (holding(COUNTS, counts=LOG), "X"),
        (holding(LOG, unspliced=COUNTS * (COUNTS > 12)), "X"),
    ],
)
def test_the_matrix_is_chosen_by_its_values_and_not_its_name(data, layer):
    assert ps.load_reference(data).reading.layer == layer


def test_ambiguous_values_are_asked_about():
    data = holding(np.random.default_rng(0).uniform(0, 25, COUNTS.shape))
    with pytest.raises(NeedsAnswer, match="log values or linear"):
        ps.load_reference(data)
    assert ps.load_reference(data, values="linear").transform.kind == "linear"


def test_nan_is_refused_with_its_place():
    values = LOG.copy()
    values[101, 7] = np.nan
    with pytest.raises(ps.PanelsmithError, match=r"NaN.*g7 in cell cell101"):
        ps.load_reference(holding(values))


def intensities(ranges):
    data = holding(COUNTS - 0.5)[:, : len(ranges)].copy()
    data.X = data.X * np.array(ranges) / 20
    return data


def test_each_flow_channel_is_transformed_by_its_own_range():
    ranges = np.array([1024, 262_144, 262_144, 2**24])
    data = intensities(ranges)
    data.var["range"] = ranges.astype(float)
    reference = ps.load_reference(data, values="intensity")
    expected = np.arcsinh(data.X / (150 * ranges / 262_144))
    np.testing.assert_allclose(reference.sample.values(np.array([3, 0])), expected[:, [3, 0]])
    np.testing.assert_allclose(reference.sample.sparse_values().toarray(), expected)
    np.testing.assert_allclose(reference.summary.mean, expected.reshape(4, 60, 4).mean(axis=1))


def test_flow_files_of_different_ranges_join_on_one_scale():
    small, large = (intensities([top] * 3) for top in (1024, 262_144))
    small.var["range"], large.var["range"] = 1024.0, 262_144.0
    joined = ps.load_reference([small, large], values="intensity")
    np.testing.assert_allclose(joined.blocks[0].mean, joined.blocks[1].mean, rtol=1e-5)
    values = joined.sample.values(np.arange(3))
    np.testing.assert_allclose(values[:240], values[240:], rtol=1e-5)
