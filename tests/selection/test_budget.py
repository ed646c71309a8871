from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import OptimizeResult

import panelsmith as ps
from simulate import simulate_counts


@pytest.mark.parametrize("method", ["refined", "sepsolve", "sepsolve-ilp", "top-de"])
@pytest.mark.parametrize("seed", range(4))
def test_a_budget_is_refused_only_if_no_panel_keeps_it(method, seed):
    reference = ps.load_reference(simulate_counts(seed=seed))
    listed = [f"g{gene}" for gene in range(12)]
    load = reference.summary.per_10k

    def heaviest(genes):
        return load[:, reference.genes.positions([*genes, "g40"])].sum(axis=1).max()

    def panel_within(max_load):
        fish = ps.Fish(platform="other", max_load=max_load)
        options = {"choose_from": listed, "base": ["g40"], "assay": fish}
        return ps.select_panel(reference, m=5, method=method, **options).genes

    least = min(map(heaviest, combinations(listed, 5)))
    genes = panel_within(least * 1.001)
    assert len(np.unique(genes)) == 5
    assert heaviest(genes) <= least * 1.001
    with pytest.raises(ps.PanelsmithError, match="cannot be met"):
        panel_within(least * 0.999)


def test_a_search_that_runs_out_of_time_does_not_call_the_budget_impossible(counts, monkeypatch):
    monkeypatch.setattr("scipy.optimize.milp", lambda *_, **__: OptimizeResult(x=None, status=1))
    reference, listed = ps.load_reference(counts), ["g0", "g1", "g2", "g3", "g4", "g5"]
    load = reference.summary.per_10k
    ceiling = 0.99 * load[:, np.argsort(load[:, :6].max(axis=0))[:4]].sum(axis=1).max()
    with pytest.raises(ps.PanelsmithError, match="there may be one"):
        ps.select_panel(
            reference, m=4, choose_from=listed, assay=ps.Fish(platform="other", max_load=ceiling)
        )
