import json
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import panelsmith as ps
from panelsmith.progress import Cancelled
from panelsmith.selection import sepsolve_ilp
from panelsmith.selection.sepsolve import paper_candidates
from simulate import log_normalised, simulate_counts


def moments(data):
    groups = pd.DataFrame(log_normalised(data)).groupby(data.obs["cell_type"].to_numpy(dtype=str))
    return groups.mean().to_numpy(), groups.var().to_numpy()


def whole_program(data, m, c, fixed=(), banned=(), weights=None):
    """The optimum with every row written out, by another route to the solver."""
    mean, variance = moments(data)
    pairs, genes = list(combinations(range(len(mean)), 2)), mean.shape[1]
    rows, sides = [], []
    for p, (i, j) in enumerate(pairs):
        for k in (i, j):
            slack = np.eye(len(pairs))[p] * variance[k].sum() / 2
            rows.append([*((mean[i] - mean[j]) ** 2 - c**2 / 2 * variance[k]), *slack])
            sides.append(c**2 / 4 * variance[k].sum())
    return linprog(
        [0] * genes + [(weights or {}).get(pair, 1) for pair in pairs],
        A_ub=-np.array(rows),
        b_ub=-np.array(sides),
        A_eq=[[1] * genes + [0] * len(pairs)],
        b_eq=[m],
        bounds=[(g in fixed, g not in banned) for g in range(genes)] + [(0, None)] * len(pairs),
    ).fun


def total_slack(mean, variance, genes, c):
    genes, total = list(genes), 0.0
    for i, j in combinations(range(len(mean)), 2):
        gap = ((mean[i] - mean[j])[genes] ** 2).sum()
        needed = [
            (c**2 / 4 * variance[k].sum() - gap + c**2 / 2 * variance[k, genes].sum())
            / (variance[k].sum() / 2)
            for k in (i, j)
        ]
        total += max(0, *needed)
    return total


@pytest.mark.parametrize(
    ("types", "m", "c"), [(2, 3, 1.5), (5, 6, 0.8), (22, 10, 0.4), (22, 40, 1)]
)
def test_generation_reaches_the_optimum_of_the_whole_program(types, m, c):
    data = simulate_counts(types, cells=60, genes=300, fold=3, seed=types)
    expected = whole_program(data, m, c)
    assert expected > 0
    panel = ps.select_panel(data, "cell_type", m=m, c=c, method="sepsolve")
    assert panel.objective == pytest.approx(expected, abs=1e-7)


def test_steering_enters_the_program_and_leaves_total_variance_alone():
    data = simulate_counts(4, fold=3)
    panel = ps.select_panel(
        data,
        m=5,
        c=1,
        method="sepsolve",
        require=["g50"],
        base=["g3"],
        exclude=["g0", "g70"],
        priorities=ps.Priorities(pairs=[("type1", "type0", 3)], ignore=[("type2", "type3")]),
    )
    expected = whole_program(data, 6, 1, (50, 3), (0, 70), {(0, 1): 3, (2, 3): 0})
    assert panel.objective == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_integer_program_matches_brute_force(seed):
    data = simulate_counts(4, cells=30, genes=12, markers=2, fold=2.5, seed=seed)
    mean, variance = moments(data)
    best = min(total_slack(mean, variance, genes, 0.9) for genes in combinations(range(12), 4))
    panel = ps.select_panel(data, m=4, c=0.9, method="sepsolve-ilp")
    chosen = data.var_names.get_indexer(panel.genes)
    assert best > 0
    assert panel.objective == pytest.approx(best, abs=1e-7)
    assert total_slack(mean, variance, chosen, 0.9) == pytest.approx(best, abs=1e-7)
    assert panel.searched_all
    assert panel.gap < 1e-5


@pytest.mark.parametrize("method", ["sepsolve", "sepsolve-ilp"])
def test_the_papers_illustration_keeps_the_gene_with_little_spread(method):
    means = np.array([[0, 0.45, 3, 3.45], [0, 8, 16, 24], [0, 8, 16, 24]]).T
    noise = np.random.default_rng(0).normal(size=(4, 200, 3))
    noise = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, ddof=1, keepdims=True)
    data = ad.AnnData(
        (means[:, None] + noise * [0.5, 12, 12]).reshape(-1, 3),
        obs=pd.DataFrame({"type": np.repeat(list("wxyz"), 200)}, index=map(str, range(800))),
        var=pd.DataFrame(index=list("ABC")),
    )
    assert "A" in ps.select_panel(data, "type", m=2, c=1, method=method, values="log").genes


@pytest.mark.parametrize("method", ["sepsolve", "sepsolve-ilp"])
def test_a_tie_at_zero_goes_to_the_markers_in_any_order_of_genes(method):
    data = simulate_counts(4, genes=60, fold=20)
    panels = [
        ps.select_panel(
            data[:, np.random.default_rng(seed).permutation(60)], m=8, c=0.05, method=method
        )
        for seed in range(3)
    ]
    assert [panel.objective for panel in panels] == [0, 0, 0]
    assert panels[0].genes == panels[1].genes == panels[2].genes
    assert set(panels[0].genes) <= {f"g{g}" for g in range(12)}


def test_a_shortlist_is_reported(monkeypatch):
    monkeypatch.setattr(sepsolve_ilp, "MOST_COEFFICIENTS", 10)
    data = simulate_counts(3, genes=150, fold=3)
    panel = ps.select_panel(data, m=4, c=1, method="sepsolve-ilp")
    assert panel.searched_all is False
    assert "shortlist of 100 of the 150" in panel.notes[0]


def test_integer_programs_solve_side_by_side():
    reference = ps.load_reference(simulate_counts(5, genes=40, fold=3))

    def solve(m):
        return ps.select_panel(reference, m=m, c=1, method="sepsolve-ilp").genes

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(solve, [3, 4, 5, 6], timeout=120))
    assert together == [solve(m) for m in (3, 4, 5, 6)]


def test_the_integer_search_can_be_cancelled(pancreas):
    def cancel_in_search(done, message):
        if message.startswith("Searching"):
            raise Cancelled

    with pytest.raises(Cancelled):
        ps.select_panel(pancreas, c=0.8, method="sepsolve-ilp", progress=cancel_in_search)


@pytest.mark.parametrize("method", ["sepsolve", "sepsolve-ilp"])
def test_a_time_out_is_an_error_and_not_a_panel(counts, method):
    with pytest.raises(ps.PanelsmithError, match=r"time limit.*Raise"):
        ps.select_panel(counts, m=5, method=method, time_limit=1e-9)


@pytest.mark.slow
def test_variable_genes_are_scanpys(pbmc):
    import scanpy as sc

    data = ad.AnnData(pbmc.sample.sparse_values(), var=pd.DataFrame(index=pbmc.genes.names))
    data = data[:, data.X.getnnz(axis=0) >= 10].copy()
    found = sc.pp.highly_variable_genes(data, n_top_genes=2000, flavor="seurat", inplace=False)
    assert set(pbmc.genes.names[paper_candidates(pbmc)]) == set(
        data.var_names[found["highly_variable"]]
    )


def test_a_required_gene_bypasses_the_variable_gene_filter(pbmc):
    assert not paper_candidates(pbmc)[pbmc.genes.positions(["OR4F5"])]
    assert "OR4F5" in ps.select_panel(pbmc, m=10, method="sepsolve", require=["OR4F5"]).genes


def test_agrees_with_the_authors_package(shared):
    cases = pd.DataFrame(json.loads((shared / "bench/sepsolve_answers.json").read_text()))
    for name, group in cases.groupby("dataset"):
        data = ad.read_h5ad(shared / f"data/{name}.h5ad")
        labels = data.obs["cell_type"].astype(str)
        data = data[~labels.isin(["(none)", "Mis"]) & (labels.map(labels.value_counts()) >= 50)]
        columns = np.flatnonzero(data.X.getnnz(axis=0) >= 10)[:1500]
        values = sparse.csr_matrix(log_normalised(data)[:, columns])
        reference = ps.load_reference(
            ad.AnnData(values, data.obs, data.var.iloc[columns]), "cell_type"
        )
        for case in group.itertuples():
            panel = ps.select_panel(reference, m=case.m, c=case.c, method="sepsolve")
            assert panel.objective == pytest.approx(case.objective, abs=1e-6)
            assert case.genes is None or sorted(panel.genes) == sorted(case.genes)


def test_a_solver_that_fails_is_not_said_to_have_run_out_of_time(monkeypatch):
    load = sepsolve_ilp._load

    def hobbled(*arguments):
        highs = load(*arguments)
        highs.setOptionValue("mip_max_nodes", 0)
        return highs

    monkeypatch.setattr(sepsolve_ilp, "_load", hobbled)
    panel = ps.select_panel(simulate_counts(5, fold=3), m=4, c=1, method="sepsolve-ilp")
    assert "ended early" in panel.notes[0]
    assert "time limit" not in panel.notes[0]
