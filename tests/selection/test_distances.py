"""The default method's arithmetic against slow, obvious loops and simulated cells."""

import math
from itertools import islice

import numpy as np
import pytest
from scipy import stats

import panelsmith as ps
from panelsmith.reference.measurement import Measurement
from panelsmith.selection import constants
from panelsmith.selection.distances import Distances, Pairs, squared_distances
from panelsmith.selection.problem import pose_problem
from panelsmith.selection.refined import grow
from panelsmith.selection.search import Loss, followed_pairs
from panelsmith.selection.signal import Signal, as_counted, signal_of
from simulate import log_normalised, reference_of, simulate_counts


def mahalanobis(gaps, loadings, genes):
    correlation = loadings[genes] @ loadings[genes].T
    np.fill_diagonal(correlation, 1)
    return np.array([gap[genes] @ np.linalg.solve(correlation, gap[genes]) for gap in gaps])


@pytest.mark.parametrize("seed", range(3))
def test_distances_match_solving_each_panel_anew(seed):
    rng, panel = np.random.default_rng(seed), [1, 3, 7, 8]
    gaps, loadings = rng.normal(size=(6, 12)), rng.uniform(-0.4, 0.4, size=(12, 4))
    distances = Distances.of(gaps[:, :0], loadings[:0])
    for genes in ([3, 1], [7], [8]):
        distances = distances.plus(gaps[:, genes], loadings[genes])
    whole = mahalanobis(gaps, loadings, panel)
    assert distances.squared == pytest.approx(whole)
    with_nine = mahalanobis(gaps, loadings, [*panel, 9])
    assert distances.added(gaps, loadings)[:, 9] == pytest.approx(with_nine - whole, abs=1e-5)
    without = mahalanobis(gaps, loadings, [1, 7, 8])
    lost = distances.added(gaps[:, panel], loadings[panel], members=True)[:, 1]
    assert lost == pytest.approx(whole - without, abs=1e-5)


def test_the_loss_follows_its_formula_with_weights():
    weights = np.array([[0, 4, 1, 0], [4, 0, 2, 0], [1, 2, 0, 0], [0, 0, 0, 0]], dtype=float)
    of_pairs, leads = {(0, 1): 1.0, (0, 2): 9.0, (1, 2): 4.0}, [2.0, 0.0, 5.0]

    def cost(squared):
        return (1 + constants.STEEPNESS * squared) ** -2

    total = 0
    for code in range(3):
        costs = sum(weights[pair] * cost(x) for pair, x in of_pairs.items() if code in pair)
        total += weights[code].max() * math.log1p(costs / weights[code].max() + cost(leads[code]))
    loss, squared = Loss.of(None, weights, np.arange(3)), np.array([*of_pairs.values(), *leads])
    assert loss(squared) == pytest.approx(total / 10)
    added = np.random.default_rng(0).exponential(size=(6, 3))
    falls = [loss(squared) - loss(squared + more) for more in added.T]
    assert loss.fall(squared, added) == pytest.approx(falls, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_each_step_takes_the_gene_that_lowers_the_loss_most(seed):
    reference = ps.load_reference(simulate_counts(5, genes=40, fold=3, seed=seed))
    problem, signal = pose_problem(reference, ps.Design(m=8, base=["g7"])), signal_of(reference)
    loss, panel = Loss.of(signal, problem.weights, problem.wanted), [7]
    gaps = loss.gaps(signal)
    for gene in islice(grow(problem, signal, loss, np.ones(40)), 8):
        others = [other for other in range(40) if other not in panel]
        assert gene == min(
            others, key=lambda other: loss(mahalanobis(gaps, signal.loadings, [*panel, other]))
        )
        panel.append(gene)


def test_a_gap_is_the_difference_beyond_chance_in_standard_deviations():
    mean, variance, error = np.array(
        [[[3.0, 0, 1], [0, 2, 1.1]], [[1, 1, 1], [3, 1, 1]], [[0.5] * 3] * 2]
    )
    gaps = Signal(mean, variance, error, np.zeros((3, 0))).gaps([0], [1])
    assert gaps[0] == pytest.approx([2, -(3**0.5), 0])


def test_loadings_give_the_shrunk_correlations_within_types():
    data = simulate_counts(3, cells=200, genes=12, fold=6)
    values, types = log_normalised(data), data.obs["cell_type"].to_numpy()
    residuals = np.vstack([values[types == x] - values[types == x].mean(0) for x in set(types)])
    loadings, apart = signal_of(ps.load_reference(data)).loadings, ~np.eye(12, dtype=bool)
    expected = constants.CORRELATION_SHARE * np.corrcoef(residuals.T)
    assert (loadings @ loadings.T)[apart] == pytest.approx(expected[apart], abs=0.02)


@pytest.mark.parametrize("efficiency", [1, 0.3])
def test_moments_on_the_scale_of_counts_match_thinned_cells(pbmc, efficiency):
    cells = pbmc.sample.take(pbmc.sample.codes == pbmc.type_code("NK"))
    columns = pbmc.genes.positions(["NKG7", "GNLY", "CCL5", "CD247", "LTB", "KLRD1"])
    counts = np.tile(cells.raw[:, columns].toarray().astype(int), (30, 1))
    drawn = np.log1p(np.random.default_rng(0).binomial(counts, efficiency))
    scales = pbmc.summary.raw_mean.sum(axis=1, keepdims=True) / 10_000
    moments = as_counted(pbmc.summary, scales, Measurement(efficiency))
    mean, variance = (x[pbmc.type_code("NK"), columns] for x in moments)
    assert mean == pytest.approx(drawn.mean(axis=0), rel=0.1, abs=0.02)
    assert variance == pytest.approx(drawn.var(axis=0), rel=0.3, abs=0.02)


def test_the_separation_tells_the_share_of_misassigned_cells_and_errs_on_the_safe_side():
    rng = np.random.default_rng(0)
    values = 6 + rng.normal(size=(4_000, 4)) + np.repeat([[0], [1]], 2_000, axis=0)
    reference = reference_of(dict(zip("wxyz", values.T, strict=True)), np.repeat(["a", "b"], 2_000))
    c = ps.select_panel(reference, m=4).separation.loc["a", "b"]
    wrong = np.mean((values.sum(axis=1) > 26) != np.repeat([False, True], 2_000))
    assert wrong <= stats.norm.cdf(-c) <= wrong + 0.08


def test_distances_in_blocks_are_those_of_the_whole(pancreas, monkeypatch):
    signal, pairs = signal_of(pancreas), Pairs.of(1 - np.eye(len(pancreas.types)))
    columns = pancreas.genes.positions(["INS", "GCG", "KRT19", "SPARC", "TTR"])
    monkeypatch.setattr("panelsmith.selection.distances.BLOCK_VALUES", 10)
    expected = mahalanobis(signal.gaps(pairs.first, pairs.second), signal.loadings, columns)
    assert squared_distances(signal, pairs, columns) == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_with_too_many_pairs_the_closest_are_still_followed(monkeypatch):
    monkeypatch.setattr(constants, "MOST_PAIRS", 20)
    mean = np.repeat(np.arange(10.0) ** 2, 2)[:, None] + np.tile([0, 0.1], 10)[:, None]
    pairs = followed_pairs(Signal(mean, mean, mean, np.zeros((1, 0))), 1 - np.eye(20))
    followed = {*zip(pairs.first, pairs.second, strict=True)}
    assert len(followed) == 2 * 20 + 10
    assert followed >= {(code, code + 1) for code in range(0, 20, 2)}
