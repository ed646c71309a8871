from dataclasses import dataclass, replace

import anndata as ad
import numpy as np
import pytest

import panelsmith as ps
from panelsmith.progress import Cancelled
from panelsmith.selection.design import Assay, AssayLimits, Budget
from panelsmith.selection.problem import pose_problem
from panelsmith.selection.profiles import usable_genes
from panelsmith.selection.refined import refined
from simulate import reference_of, simulate_counts


@dataclass(frozen=True)
class Crowded(Assay):
    """An assay with a budget and no other rule."""

    max_load: float

    def limits(self, reference):
        budget = Budget(reference.summary.per_10k, self.max_load)
        return AssayLimits(np.ones(len(reference.genes), dtype=bool), budget)


def normal(means, spread=1.0, cells=300):
    """Genes with these means by type. Each gene's noise is independent."""
    rng, types = np.random.default_rng(0), len(next(iter(means.values())))
    spreads = spread if isinstance(spread, dict) else dict.fromkeys(means, spread)
    columns = {g: 6 + rng.normal(np.repeat(m, cells), spreads[g]) for g, m in means.items()}
    return columns, np.repeat(list("abcdefgh"[:types]), cells)


def marked(genes):
    return {int(gene[1:]) // 3 for gene in genes}


def heaviest_load(reference, panel):
    return reference.summary.per_10k[:, reference.genes.positions(panel.measured)].sum(axis=1).max()


def test_every_type_gets_a_marker(counts):
    assert marked(ps.select_panel(counts, "cell_type", m=4).genes) == {0, 1, 2, 3}


def test_the_papers_illustration_keeps_the_precise_gene():
    means = {"A": [0, 0.45, 3, 3.45], "B": [0, 8, 16, 24], "C": [0, 8, 16, 24]}
    reference = reference_of(*normal(means, {"A": 0.5, "B": 12, "C": 12}))
    assert "A" in ps.select_panel(reference, m=2).genes


def test_a_copy_loses_to_a_weaker_independent_gene_and_ranks_last():
    columns, labels = normal({"strong": [0, 2], "weaker": [0, 1.5]})
    reference = reference_of({"twin": columns["strong"], **columns}, labels)
    assert ps.select_panel(reference, m=2).genes == ["strong", "weaker"]
    assert ps.select_panel(reference, m=3, method="top-de").genes == ["strong", "weaker", "twin"]


def test_a_gene_goes_to_the_pair_that_the_base_panel_misses():
    means = {"owned": [0, 0, 6, 12], "hard": [0, 1, 0.5, 0.5], "broad": [0, 0, 8, 16]}
    assert ps.select_panel(reference_of(*normal(means)), m=1, base=["owned"]).genes == ["hard"]


@pytest.mark.parametrize("c", [1e-4, 0.05, 3, 1e3])
def test_extreme_c_still_picks_markers(counts, c):
    assert marked(ps.select_panel(counts, "cell_type", m=4, c=c).genes) <= {0, 1, 2, 3}


@pytest.mark.parametrize("efficiency", [1, 0.3])
def test_order_of_cells_and_genes_does_not_matter(efficiency):
    data = simulate_counts(types=6, genes=900, fold=3)
    twins = data[:, :20].copy()
    twins.var_names = [f"copy_{name}" for name in twins.var_names]
    data, rng = ad.concat([data, twins], axis=1, merge="same"), np.random.default_rng(1)
    shuffled = data[rng.permutation(data.n_obs)][:, rng.permutation(data.n_vars)].copy()
    panels = []
    for version in (data, shuffled):
        problem = pose_problem(ps.load_reference(version, "cell_type"), ps.Design(m=40))
        chosen = refined(replace(problem, efficiency=efficiency)).chosen
        panels.append([*version.var_names[chosen], *ps.select_panel(problem.reference, m=40).genes])
    assert panels[0] == panels[1]


@pytest.mark.parametrize(("option", "m"), [("base", 2), ("require", 4)])
def test_new_genes_complement_the_fixed_ones(counts, option, m):
    genes = ps.select_panel(counts, "cell_type", m=m, **{option: ["g0", "g3"]}).genes
    assert marked({*genes} - {"g0", "g3"}) == {2, 3}


def test_priorities_move_the_panel():
    reference = reference_of(*normal({"for_a": [3, 0, 0, 0], "for_d": [0, 0, 0, 2]}))
    assert ps.select_panel(reference, m=1).genes == ["for_a"]
    ignore = [("a", other) for other in "bcd"]
    for wish in ({"types": {"d": 10}}, {"pairs": [("c", "d", 10)]}, {"ignore": ignore}):
        assert ps.select_panel(reference, m=1, priorities=ps.Priorities(**wish)).genes == ["for_d"]


@pytest.mark.parametrize("cells", [[2, 2], [2, 200], [2, 2, 50]])
def test_tiny_types(cells):
    labels = np.repeat(np.arange(len(cells)), cells)
    rates = np.full((len(cells), 200), 20.0)
    rates[np.arange(len(cells)), np.arange(len(cells))] = 200
    counts = np.random.default_rng(0).poisson(rates[labels])
    reference = reference_of({f"g{g}": x for g, x in enumerate(counts.T)}, labels, "counts")
    genes = ps.select_panel(reference, m=len(cells)).genes
    assert {*genes} == {f"g{code}" for code in range(len(cells))}


def test_types_without_any_spread():
    columns = {"flat": [1.0] * 6, "x": [0.0, 0, 2, 2, 2, 2], "y": [0.0, 0, 0, 0, 3, 3]}
    assert {*ps.select_panel(reference_of(columns, list("aabbcc")), m=2).genes} == {"x", "y"}


def test_intensities_with_few_channels():
    columns, labels = normal({"CD3": [-6, 30, -6], "CD19": [-6, -6, 30], "blank": [-6, -6, -6]})
    reference = reference_of({g: 100 * x for g, x in columns.items()}, labels, "intensity")
    assert {*ps.select_panel(reference, m=2).genes} == {"CD3", "CD19"}


def test_every_usable_gene_or_none(counts):
    reference = ps.load_reference(counts, "cell_type")
    genes = ps.select_panel(reference, m=int(usable_genes(reference).sum())).genes
    assert sorted(genes) == sorted(counts.var_names)
    assert ps.select_panel(reference, m=2, require=["g50", "g0"]).genes == ["g0", "g50"]


@pytest.mark.slow
def test_a_thousand_genes(pbmc):
    assert len({*ps.select_panel(pbmc, m=1000).genes}) == 1000


def test_pbmc_panel_holds_known_markers_and_grows_better(pbmc):
    small, large = (ps.select_panel(pbmc, m=m) for m in (10, 25))
    assert {"NKG7", "CCL5", "FCGR3A", "CD79A", "LYZ"} <= {*large.genes}
    assert ps.base_gain(pbmc, large)["confused"].max() < ps.base_gain(pbmc, small)["confused"].max()


@pytest.mark.parametrize("share", [0.5, 0.1, 0.01])
def test_the_budget_holds_with_the_base_panel(pancreas, share):
    base = ["KRT19", "PECAM1"]
    free = ps.select_panel(pancreas, m=40, base=base)
    max_load = share * heaviest_load(pancreas, free)
    panel = ps.select_panel(pancreas, m=40, base=base, assay=Crowded(max_load))
    assert len({*panel.genes}) == 40
    assert 0.3 * max_load < heaviest_load(pancreas, panel) <= max_load * (1 + 1e-9)


def test_a_generous_budget_changes_nothing(counts):
    free = ps.select_panel(counts, "cell_type", m=8)
    assert ps.select_panel(counts, "cell_type", m=8, assay=Crowded(1e4)).genes == free.genes


@pytest.mark.parametrize("m", [1, 10])
def test_an_unmeetable_budget_names_the_gene(pancreas, m):
    with pytest.raises(ps.PanelsmithError, match=r"beta.*INS"):
        ps.select_panel(pancreas, m=m, require=["INS"], assay=Crowded(100))


def test_low_efficiency_prefers_the_bright_marker():
    rng, types = np.random.default_rng(0), np.repeat([0, 1], 500)
    rates = {"dim": [0, 6], "rest": [5000, 5000]}
    columns = {gene: rng.poisson(np.take(rate, types)) for gene, rate in rates.items()}
    columns["bright"] = rng.poisson(np.take([60, 240], types) * rng.lognormal(0, 0.4, 1000))
    problem = pose_problem(reference_of(columns, types.astype(str), "counts"), ps.Design(m=1))
    chosen = [refined(replace(problem, efficiency=share)).chosen[0] for share in (1, 2, 0.1)]
    assert list(problem.reference.genes.names[chosen]) == ["dim", "dim", "bright"]


def test_selection_can_be_cancelled(pbmc):
    def cancel(done, message):
        if done > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        ps.select_panel(pbmc, m=30, progress=cancel)
