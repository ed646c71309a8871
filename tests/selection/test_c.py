"""The separation c as a control, and as a figure."""

import re
from itertools import pairwise

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.selection import constants
from panelsmith.selection.panel import beside, separation_sentence, weakest_pairs
from simulate import simulate_counts


def weakest(panel):
    return weakest_pairs(panel.separation)["c"][0]


def slider(reference, m):
    lowest, _, highest = ps.c_range(reference, ps.Design(m=m))
    return np.arange(lowest, highest + 0.01, 0.05).round(2)


@pytest.mark.parametrize("m", [12, 40, 300])
@pytest.mark.parametrize("sample", ["pbmc", "pancreas"])
def test_raising_c_never_lowers_the_weakest_pair_and_changes_the_panel(sample, m, request):
    reference = request.getfixturevalue(sample)
    values = slider(reference, m)
    panels = [ps.select_panel(reference, m=m, c=c) for c in [*values[:-1:4], values[-1]]]
    reached = [weakest(panel) for panel in panels]
    assert reached == sorted(reached)
    assert reached[-1] > reached[0]
    assert len({frozenset(panel.genes) for panel in panels}) >= min(m / 6, 4)
    ends = (ps.select_panel(reference, m=m, c=c).genes for c in (values[-1], 9))
    assert next(ends) == next(ends)
    assert {*ps.select_panel(reference, m=m, c=0.01).genes} == {*panels[0].genes}


@pytest.mark.parametrize("seed", range(3))
def test_that_holds_when_the_search_follows_only_some_pairs(seed, monkeypatch):
    monkeypatch.setattr(constants, "MOST_PAIRS", 10)
    reference = ps.load_reference(simulate_counts(14, genes=150, fold=3 + seed, seed=seed))
    reached = [weakest(ps.select_panel(reference, m=40, c=c)) for c in slider(reference, 40)]
    assert reached == sorted(reached)


def test_panels_nest_and_no_separation_falls_as_m_grows(pbmc):
    panels = [ps.select_panel(pbmc, m=m) for m in (5, 12, 25, 100, 300)]
    for small, large in pairwise(panels):
        assert large.genes[: len(small.genes)] == small.genes
        assert (large.separation >= small.separation - 1e-6).all(axis=None)


@pytest.mark.parametrize("c", [0.5, 1.5])
def test_under_a_set_c_the_weakest_pair_does_not_fall_as_m_grows(pancreas, c):
    reached = [weakest(ps.select_panel(pancreas, m=m, c=c)) for m in (8, 15, 25, 60, 200)]
    assert reached == sorted(reached)


def test_the_default_comes_from_the_data(pbmc):
    panel = ps.select_panel(pbmc)
    assert panel.c == ps.c_range(pbmc, panel.design)[1] <= weakest(panel)
    assert ps.select_panel(pbmc, c=panel.c).genes == panel.genes
    hard = ps.select_panel(simulate_counts(5, genes=150, fold=2))
    assert hard.c < panel.c


def test_out_of_reach_it_says_how_many_genes_would_do_or_that_none_would(pancreas):
    c = ps.c_range(pancreas, ps.Design(m=40))[2]
    needed = int(re.search(r"(\d+) genes would", ps.select_panel(pancreas, m=12, c=c).trade)[1])
    assert weakest(ps.select_panel(pancreas, m=needed, c=c)) >= c
    assert weakest(ps.select_panel(pancreas, m=needed // 2, c=c)) < c
    assert "No panel" in ps.select_panel(pancreas, m=12, c=3.9).trade


def test_the_headline_gives_misassigned_cells_except_for_the_papers_figure(pbmc):
    ours, papers = (ps.select_panel(pbmc, method=method) for method in ("refined", "sepsolve"))
    assert re.search(rf"{weakest(ours):.2f}.* \d+% of their cells", separation_sentence(ours))
    assert re.search(rf"{weakest(papers):.2f}.*SepSolve", separation_sentence(papers))
    assert papers.c == 0.4
    assert ps.select_panel(pbmc, method="sepsolve", c=0.4).genes == papers.genes


def test_a_separation_is_not_rounded_up_to_the_c_that_it_misses():
    assert [beside(x, 0.4) for x in (0.398, 0.4, 0.386, 0.456)] == ["0.39", "0.40", "0.39", "0.46"]


def test_the_answer_does_not_depend_on_what_was_asked_before():
    data = simulate_counts(6, genes=200, fold=3)
    used, fresh = (ps.load_reference(data) for _ in range(2))
    for m, c in ((80, 3), (5, 0.1), (30, None)):
        ps.select_panel(used, m=m, c=c)
    assert ps.select_panel(used, m=50, c=0.6).genes == ps.select_panel(fresh, m=50, c=0.6).genes


def test_a_tiny_type_that_no_gene_can_part_does_not_put_c_out_of_use():
    data = simulate_counts(5, cells=[60, 60, 60, 60, 2], genes=150, fold=4)
    data.X = data.X[[*range(240), 0, 1]]
    reference = ps.load_reference(data)
    low, high = (ps.select_panel(reference, m=40, c=c) for c in slider(reference, 40)[[0, -1]])
    assert weakest(high) < high.c / 2 and low.genes != high.genes
    closest, doubt = separation_sentence(high).split(". Too few cells")
    assert "type4" in doubt and "type4" not in closest
