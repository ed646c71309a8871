from itertools import combinations, product

import numpy as np
import pytest

from panelsmith.assays.facs.channels import BINS
from panelsmith.assays.facs.gate_score import MAX_GATES, GateProblem
from panelsmith.assays.facs.gate_search import GateSearch


def search_gates(posed):
    search = GateSearch(posed)
    return [sorted(cuts) for cuts in search.run()]


def problem(bins, wanted, max_markers, **options):
    bins = np.asarray(bins, dtype=np.uint8)
    targets, sides = len(np.atleast_2d(wanted)), (len(bins), 2, BINS - 1)
    defaults = {
        "donors": np.zeros(bins.shape[1], dtype=int),
        "allowed": np.ones((targets, *sides), dtype=bool),
        "bonus": np.zeros((targets, len(bins), 2)),
        "graded": np.zeros((targets, *sides), dtype=bool),
        "defining": np.zeros((targets, len(bins), BINS - 1), dtype=bool),
        "weights": np.ones(bins.shape[1]),
        "antigens": np.arange(len(bins)),
        "costs": np.zeros(len(bins)),
    }
    return GateProblem(
        bins=bins, wanted=np.atleast_2d(wanted), max_markers=max_markers, **{**defaults, **options}
    )


def f1(posed, cuts):
    kept = np.all([(posed.bins[m] > level) == positive for m, positive, level in cuts], axis=0)
    wanted, weights = posed.wanted[0], posed.weights
    return 2 * weights[kept & wanted].sum() / (weights[kept].sum() + weights[wanted].sum())


@pytest.mark.parametrize("seed", range(6))
def test_search_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(6, size=3000)
    bins = np.clip(rng.normal(rng.uniform(1, 6, (5, 6))[:, codes], 1.2), 0, 7)
    posed = problem(bins, codes == 0, 2, weights=rng.uniform(1, 4, 6)[codes])
    sides = list(product((True, False), range(7)))
    best = max(
        f1(posed, [(a, *first), (b, *second)])
        for a, b in combinations(range(5), 2)
        for first, second in product(sides, sides)
    )
    assert f1(posed, search_gates(posed)[0]) >= best - 0.005


def test_best_single_marker_gives_way_to_a_better_pair():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 4000)) < 0.5
    wanted = first & second
    decoy = wanted ^ (rng.random(4000) < 0.05)
    posed = problem(10 * np.array([decoy, first, second]), wanted, 2)
    assert {cut.marker for cut in search_gates(posed)[0]} == {1, 2}
    assert [cut.marker for cut in search_gates(problem(posed.bins, wanted, 1))[0]] == [0]


def test_threshold_lies_in_the_middle_of_a_gap():
    wanted = np.arange(200) < 100
    [[cut]] = search_gates(problem([np.where(wanted, 100, 20)], wanted, 1))
    assert (cut.positive, cut.level) == (True, 60)


def test_dim_cells_are_cut_from_both_sides_with_one_colour():
    levels = np.repeat([10, 50, 90], 100)
    posed = problem([levels], levels == 50, 1)
    assert f1(posed, search_gates(posed)[0]) == 1


def test_one_antigen_is_stained_once():
    first, second = np.random.default_rng(0).random((2, 1000)) < 0.5
    posed = problem([first, second], first & second, 2, antigens=np.array([0, 0]))
    assert len(search_gates(posed)[0]) == 1


def test_cost_decides_only_between_near_equals():
    wanted = np.arange(1000) < 500
    near, far = wanted & (np.arange(1000) >= 10), wanted & (np.arange(1000) >= 200)
    costs = np.array([0.05, 0])
    assert search_gates(problem([wanted, near], wanted, 1, costs=costs))[0][0].marker == 1
    assert search_gates(problem([wanted, far], wanted, 1, costs=costs))[0][0].marker == 0


def test_targets_share_markers_rather_than_take_their_own():
    first, second = np.random.default_rng(0).random((2, 2000)) < 0.5
    wanted = [first & second, first & ~second, ~first & second]
    found = search_gates(problem([*wanted, first, second], wanted, 2))
    assert [{cut.marker for cut in cuts} for cuts in found] == [{3, 4}] * 3


def test_gates_stay_within_what_a_sorter_takes():
    codes = np.repeat(np.arange(13), 300)
    found = search_gates(problem([codes == k for k in range(1, 13)], codes == 0, 12))
    assert len(found[0]) == MAX_GATES
