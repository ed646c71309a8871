"""The refined method's arithmetic against slow, obvious loops."""

import math

import numpy as np
import pytest
from scipy import sparse, stats

import panelsmith as ps
from panelsmith.selection import contrasts
from panelsmith.selection import distances as search
from panelsmith.selection.contrasts import (
    Moments,
    Pairs,
    screen,
    signal_of,
    thinned_moments,
    thinned_values,
)
from panelsmith.selection.distances import FAR_TAIL, Confusion, Distances, Exchanges, grow, polish
from panelsmith.selection.fill import Allowance
from simulate import log_normalised, simulate_counts

PAIRS = Pairs.of(1 - np.eye(5))
LOSS = Confusion(PAIRS, 0.7)


def random_distances(seed, genes=14):
    rng = np.random.default_rng(seed)
    correlation = np.corrcoef(rng.normal(size=(genes, 8)))
    means = rng.normal(size=(5, genes))
    gaps = means[PAIRS.first] - means[PAIRS.second]
    return Distances(np.zeros(len(PAIRS)), gaps, 0.6 * correlation + 0.4 * np.eye(genes))


def mahalanobis(distances, genes):
    inverse = np.linalg.inv(distances.covariance[np.ix_(genes, genes)])
    return np.array([gap[genes] @ inverse @ gap[genes] for gap in distances.gaps])


def test_conditioning_in_steps_gives_the_mahalanobis_distance():
    distances = random_distances(0)
    state = distances.given(np.array([3, 1])).given(np.array([7]))
    assert state.squared == pytest.approx(mahalanobis(distances, [1, 3, 7]))
    assert state.with_each()[:, 9] == pytest.approx(mahalanobis(distances, [1, 3, 7, 9]))
    assert distances.after(2).with_each()[:, 0] == pytest.approx(mahalanobis(distances, [0, 1, 2]))


def test_exchanges_match_solving_each_panel_anew():
    distances, members = random_distances(1), [8, 2, 5, 11]
    exchanges = Exchanges(distances, np.array(members))
    for place, member in enumerate(members):
        rest = [gene for gene in members if gene != member]
        assert exchanges.without_each[:, place] == pytest.approx(mahalanobis(distances, rest))
        for gene in (0, 13, member):
            expected = mahalanobis(distances, [*rest, gene])
            assert exchanges.replacing(place)[:, gene] == pytest.approx(expected)


def test_loss_follows_its_formula_with_weights():
    weights = np.array([[0, 4, 1, 0], [4, 0, 2, 0], [1, 2, 0, 0], [0, 0, 0, 0]], dtype=float)
    squared = {(0, 1): 1.0, (0, 2): 9.0, (1, 2): 4.0}
    total = 0
    for code in range(3):
        errors = sum(
            weights[pair] * (1 / (1 + math.exp(0.5 * value**0.5)) + FAR_TAIL / (1 + value))
            for pair, value in squared.items()
            if code in pair
        )
        total += weights[code].max() * math.log1p(errors / weights[code].max())
    loss = Confusion(Pairs.of(weights), 0.5)(np.array([*squared.values()]))
    assert loss == pytest.approx(total / weights.max(axis=1).sum(), rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_growth_takes_the_best_gene_at_every_step(seed):
    distances, expected = random_distances(seed), []
    for _ in range(14):
        free = [gene for gene in range(14) if gene not in expected]
        expected.append(min(free, key=lambda g: LOSS(mahalanobis(distances, [*expected, g]))))
    assert list(grow(distances, LOSS, 14)) == expected


def test_shortlists_cost_little(monkeypatch):
    distances = random_distances(2, genes=300)
    exact = list(grow(distances, LOSS, 20))
    monkeypatch.setattr(search, "STEP_WORK", 0)
    quick = list(grow(distances, LOSS, 20))
    assert len(set(quick)) == 20
    assert LOSS(mahalanobis(distances, quick)) < 1.2 * LOSS(mahalanobis(distances, exact))


@pytest.mark.parametrize("seed", range(4))
def test_polishing_leaves_no_better_single_swap(seed, monkeypatch):
    monkeypatch.setattr(search, "SWAP_PASSES", 20)
    distances = random_distances(seed)
    panel = list(polish(distances, LOSS, np.arange(4)))
    swaps = [list({*panel} - {out} | {new}) for out in panel for new in {*range(14)} - {*panel}]
    best = min(LOSS(mahalanobis(distances, swap)) for swap in swaps)
    assert LOSS(mahalanobis(distances, panel)) <= best * (1 + 1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_an_allowance_always_completes_the_panel_within_budget(seed):
    rng, distances = np.random.default_rng(seed), random_distances(seed)
    load = rng.exponential(size=(5, 14)) ** 2
    reserve = np.argsort(load.max(axis=0))[:7]
    room = load[:, reserve].sum(axis=1) + rng.exponential(2, size=5)
    allowance = Allowance(load, room, reserve, thrift=seed % 2)
    core = np.array(list(grow(distances, LOSS, 4, limits=allowance)))
    core = polish(distances, LOSS, core, allowance)
    panel = [*core, *grow(distances, LOSS, 3, taken=core, limits=allowance)]
    assert len(set(panel)) == 7
    assert (load[:, panel].sum(axis=1) <= room + 1e-9).all()


def test_gaps_discount_chance_and_keep_their_sign():
    mean, variance = np.array([[1.0, 1.0], [3.0, 1.1]]), np.array([[1.0, 1.0], [2.0, 1.0]])
    moments = Moments(mean, variance, variance / [[10], [20]], None, np.zeros((1, 2)), unit=0.5)
    gaps = moments.gaps(Pairs.of(1 - np.eye(2)), floor=0.2)
    assert gaps[0] == pytest.approx([-math.sqrt((4 - 0.1 - 0.1) / (1.5 + 0.1)), 0])


def test_correlations_are_pooled_within_types():
    data = simulate_counts(types=3, cells=[16, 36, 100], genes=12)
    signal = signal_of(ps.load_reference(data, "cell_type"))
    values, labels = log_normalised(data), data.obs["cell_type"].to_numpy()
    pooled = sum(w / 20 * np.cov(values[labels == f"type{k}"].T) for k, w in enumerate((4, 6, 10)))
    spread = np.sqrt(pooled.diagonal() + 0.1 * signal.moments.unit)
    share = contrasts.CORRELATION_SHARE * 152 / (152 + contrasts.CORRELATION_CELLS)
    expected = np.where(np.eye(12), 1, share * pooled / np.outer(spread, spread))
    assert signal.correlation(np.arange(12)) == pytest.approx(expected, abs=1e-5)


def test_screening_keeps_every_marker():
    signal = signal_of(ps.load_reference(simulate_counts(genes=900, fold=20), "cell_type"))
    assert {*range(12)} <= {*screen(signal, Pairs.of(1 - np.eye(4)), np.arange(900), 30)}


@pytest.mark.parametrize("efficiency", [0.05, 0.2, 0.9])
def test_thinned_values_are_binomial_expectations(efficiency):
    counts, factor = [1, 4, 30, 128, 2000], 3.0
    mean, variance = thinned_values(sparse.csr_matrix([counts]), np.array([factor]), efficiency)
    for column, count in enumerate(counts):
        kept = np.arange(count + 1)
        chances, values = (
            stats.binom.pmf(kept, count, efficiency),
            np.log1p(kept * factor / efficiency),
        )
        expected, tolerance = chances @ values, 1e-8 if count <= 128 else 0.1
        assert mean[0, column] == pytest.approx(expected, abs=tolerance)
        spread = chances @ (values - expected) ** 2
        assert variance[0, column] == pytest.approx(spread, abs=tolerance / 5)


def test_thinned_moments_match_really_thinned_cells():
    cells = ps.load_reference(simulate_counts(types=2, cells=4000, genes=10), "cell_type").sample
    kept = np.random.default_rng(0).binomial(cells.raw.toarray().astype(int), 0.3)
    values = np.log1p(kept * cells.factors[:, None] / 0.3)[cells.codes == 1]
    mean, variance, _ = thinned_moments(cells, 2, 0.3)
    assert mean[1] == pytest.approx(values.mean(axis=0), abs=0.15)
    assert variance[1] == pytest.approx(values.var(axis=0), rel=0.15)
