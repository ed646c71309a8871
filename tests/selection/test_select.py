"""What holds for every method, on seeded random references."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import ttest_ind

import panelsmith as ps
from panelsmith.selection.panel import separation_sentence
from panelsmith.selection.top_de import welch_scores
from simulate import log_normalised, simulate_counts

METHODS = ["refined", "sepsolve", "sepsolve-ilp", "top-de"]
STEERABLE = METHODS[:3]


def random_reference(rng):
    types = int(rng.integers(2, 6))
    cells, genes = rng.integers(2, 50, types), int(rng.integers(20, 40))
    return simulate_counts(types, cells + 5, genes, fold=rng.uniform(2, 8), seed=rng.integers(99))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_cells_and_genes_does_not_matter(method, seed):
    rng = np.random.default_rng(seed)
    data = random_reference(rng)
    shuffled = data[rng.permutation(data.n_obs)][:, rng.permutation(data.n_vars)].copy()
    options = {"m": int(rng.integers(1, 9)), "c": rng.uniform(0.2, 1), "method": method}
    assert ps.select_panel(data, **options).genes == ps.select_panel(shuffled, **options).genes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_every_wish_is_kept(method, seed):
    rng = np.random.default_rng(seed)
    data = random_reference(rng)
    genes = list(rng.permutation(data.var_names))
    require, exclude, base, allowed = genes[:2], genes[2:5], genes[5:7], genes[3:15]
    panel = ps.select_panel(
        data, m=6, method=method, require=require, exclude=exclude, base=base, choose_from=allowed
    )
    assert len(set(panel.genes)) == 6
    assert set(require) <= set(panel.genes) <= {*require, *allowed} - {*exclude, *base}
    assert panel.base == base


@pytest.mark.parametrize("method", METHODS)
def test_m_runs_from_the_required_genes_to_all(method):
    data = simulate_counts(3, genes=12)
    assert set(ps.select_panel(data, m=12, method=method).genes) == set(data.var_names)
    assert ps.select_panel(data, m=1, method=method, require=["g11"]).genes == ["g11"]


def test_sepsolves_separation_is_the_papers_and_includes_the_base_panel(counts):
    panel = ps.select_panel(counts, m=4, method="sepsolve", base=["g40"])
    values = log_normalised(counts)[:, counts.var_names.get_indexer([*panel.genes, "g40"])]
    first, second = (values[counts.obs["cell_type"] == name] for name in ("type1", "type3"))
    spread = max(first.var(axis=0, ddof=1).sum(), second.var(axis=0, ddof=1).sum())
    expected = np.sqrt(((first.mean(axis=0) - second.mean(axis=0)) ** 2).sum() / spread)
    assert panel.separation.loc["type1", "type3"] == pytest.approx(expected)
    assert panel.separation.loc["type3", "type1"] == pytest.approx(expected)


def test_the_input_is_not_modified(counts):
    before = counts.copy()
    ps.select_panel(counts, "cell_type", m=5)
    assert (before.X != counts.X).nnz == 0
    assert before.obs.equals(counts.obs)
    assert before.var.equals(counts.var)


def test_t_scores_are_welchs(counts):
    values, inside = log_normalised(counts), (counts.obs["cell_type"] == "type2").to_numpy()
    expected = ttest_ind(values[inside], values[~inside], equal_var=False).statistic
    np.testing.assert_allclose(welch_scores(ps.load_reference(counts).summary)[2], expected)


def test_t_test_markers_serve_each_type_in_turn(counts):
    marks = ps.select_panel(counts, m=8, method="top-de").table["marks"]
    assert marks.value_counts().to_dict() == {f"type{k}": 2 for k in range(4)}


@pytest.mark.parametrize("method", STEERABLE)
def test_new_genes_complement_the_base_panel(method):
    data = simulate_counts(4, cells=150, fold=12)
    panel = ps.select_panel(data, m=1, c=1, method=method, base=[f"g{g}" for g in range(6)])
    assert panel.table["marks"].iloc[0] in ("type2", "type3")


@pytest.mark.parametrize("method", STEERABLE)
@pytest.mark.parametrize("favourite", ["type0", "type3"])
def test_a_type_that_matters_more_gets_the_only_gene(counts, method, favourite):
    priorities = ps.Priorities(types={favourite: 20})
    panel = ps.select_panel(counts, m=1, c=1, method=method, priorities=priorities)
    assert panel.table["marks"].iloc[0] == favourite


def test_a_hierarchy_weighs_pairs_across_lineages(counts):
    counts.obs["lineage"] = np.where(counts.obs["cell_type"].isin(["type0", "type1"]), "a", "b")
    counts.obs["batch"] = np.arange(counts.n_obs) % 2
    reference = ps.load_reference(counts, "cell_type")
    priorities = ps.Priorities(hierarchy="lineage", ignore=[("type2", "type3")])
    weights = ps.select_panel(reference, m=2, priorities=priorities).weights.to_numpy()
    baseline = ps.select_panel(reference, m=2, priorities=priorities, method="top-de")
    assert (baseline.weights.to_numpy() == (weights > 0)).all()
    assert weights.tolist() == [[0, 1, 10, 10], [1, 0, 10, 10], [10, 10, 0, 0], [10, 10, 0, 0]]
    with pytest.raises(ps.PanelsmithError, match="does not sort the types into lineages"):
        ps.select_panel(reference, priorities=ps.Priorities(hierarchy="batch"))


def test_pairs_from_an_iterator_are_not_lost():
    priorities = ps.Priorities(ignore=combinations([1, 2, 3], 2))
    assert priorities.ignore == (("1", "2"), ("1", "3"), ("2", "3"))


def test_names_may_come_as_an_array_or_a_lone_number():
    assert ps.Fish(rescue=np.array(["INS", "GCG"])).rescue == ("INS", "GCG")
    assert ps.load_reference(simulate_counts(["1", "2", "3"]), drop=3).types == ("1", "2")


def test_an_absent_gene_can_keep_its_slot(counts):
    panel = ps.select_panel(counts, m=4, require=["tdTomato"], keep_absent=True)
    assert panel.genes == [*ps.select_panel(counts, m=3).genes, "tdTomato"]


@pytest.mark.parametrize("method", METHODS)
def test_replacing_genes_keeps_the_rest(counts, method):
    reference = ps.load_reference(counts)
    panel = ps.select_panel(reference, m=6, method=method)
    new = ps.replace_genes(reference, panel, [gene.upper() for gene in panel.genes[:2]])
    assert len(new.genes) == 6
    assert set(new.genes) & set(panel.genes) == set(panel.genes[2:])


@pytest.mark.parametrize("twins", [["TBCE.1", "TBCE"], ["TBCE", "TBCE"]])
def test_a_gene_is_replaced_by_the_symbol_that_the_panel_shows(counts, twins):
    counts.var_names = [twins[0], *counts.var_names[1:-1], twins[1]]
    reference = ps.load_reference(counts, species="human")
    marker = reference.genes.names[0]
    panel = ps.select_panel(reference, m=4, require=[marker])
    assert panel.table.loc[marker, "symbol"] == "TBCE"
    assert set(panel.genes) - set(ps.replace_genes(reference, panel, "TBCE").genes) == {marker}
    assert set(ps.find_replacements(reference, panel, "TBCE")["gene"]) == {marker}


def test_a_symbol_that_two_genes_of_the_panel_share_is_refused(counts):
    counts.var_names = ["TBCE", "TBCE", *counts.var_names[2:]]
    reference = ps.load_reference(counts)
    panel = ps.select_panel(reference, m=4, require=reference.genes.names[:2])
    with pytest.raises(ps.PanelsmithError, match="could be any of"):
        ps.replace_genes(reference, panel, "TBCE")


def test_a_required_gene_that_the_assay_cannot_use_is_named(pbmc):
    panel = ps.select_panel(pbmc, m=4, require=["LYZ", "CD14"], assay=ps.Facs())
    assert "Required, although the assay's rules would leave them out: LYZ." in panel.notes


def test_the_headline_leaves_out_pairs_that_need_not_be_told_apart(pbmc):
    assert "CD4 T and CD8 T" in separation_sentence(ps.select_panel(pbmc))
    priorities = ps.Priorities(ignore=[("CD4 T", "CD8 T")])
    sentence = separation_sentence(ps.select_panel(pbmc, priorities=priorities))
    assert "that matter" in sentence
    assert "CD4 T and CD8 T" not in sentence


def test_only_a_gene_that_is_off_elsewhere_marks_a_type(pbmc, pancreas):
    shifted = ["EIF1", "RPS19", "CD74", "MALAT1", "FTL", "B2M"]
    marks = ps.select_panel(pbmc, m=8, require=[*shifted, "CD79A", "CD3D"]).table["marks"]
    assert set(marks[shifted]) == {""}
    assert marks["CD79A"] == "B"
    assert set(marks["CD3D"].split(" and ")) == {"CD4 T", "CD8 T"}
    assert ps.select_panel(pancreas, m=1, require="INS").table["marks"]["INS"] == "beta"


def test_marks_are_never_cut_short():
    data = simulate_counts(14, cells=20)
    counts = data.X.toarray()
    counts[:, -1] = np.repeat([30] * 6 + [0] * 8, 20)
    data.X = counts
    assert ps.select_panel(data, m=1, require="g79").table["marks"]["g79"].count("type") == 6


def test_a_panel_claims_only_the_priorities_that_had_an_effect(counts):
    reference = ps.load_reference(counts, drop="type3")
    wished = ps.Priorities(types={"type0": 2, "type3": 5})
    assert ps.select_panel(reference, m=2, priorities=wished).priorities.types == {"type0": 2}
    assert not ps.select_panel(reference, m=2, priorities=wished, method="top-de").priorities.types


def test_excluded_genes_are_recorded_as_matched(counts):
    assert ps.select_panel(counts, m=2, exclude=["G1", "unknown"]).excluded == ["g1"]


@pytest.mark.parametrize(
    "design",
    [
        ps.Design(m=2, require=["g5", "g6", "g7"]),
        ps.Design(m=500, exclude=["g70"], require=["g70", "unknown"]),
        ps.Design(m=3, choose_from=["g1"], assay=ps.Fish(max_load=1e-3)),
    ],
)
def test_saved_genes_open_whatever_the_rules_say_now(counts, design):
    reference = ps.load_reference(counts)
    panel = ps.Study(design=design, genes=["g70", "EGFP", "g0"]).panel(reference)
    assert (panel.genes, panel.absent, panel.saved) == (["g70", "EGFP", "g0"], ["EGFP"], True)
    assert len(ps.explain_panel(reference, panel)) == 3
    assert "g70" not in set(ps.find_replacements(reference, panel)["replacement"])


def test_kept_genes_are_not_required_genes(counts):
    reference = ps.load_reference(counts)
    panel = ps.select_panel(reference, m=5, require=["g50", "EGFP"], keep_absent=True)
    new = ps.replace_genes(reference, panel, panel.genes[1])
    assert set(new.table.index[new.table["required"]]) == set(new.design.require) == {"g50", "EGFP"}
    assert set(panel.genes) - set(new.genes) == {panel.genes[1]}
    last = ps.replace_genes(reference, new, ["g50", "EGFP"])
    assert (len(last.genes), last.design.require) == (5, ())


def test_a_saved_panel_keeps_its_size_when_a_gene_is_replaced(counts):
    reference = ps.load_reference(counts)
    saved = ps.Study(genes=["g70", "EGFP", "g0"]).panel(reference)
    new = ps.replace_genes(reference, saved, "g70")
    assert len(new.genes) == 3
    assert {"EGFP", "g0"} < set(new.genes)


ALL_PAIRS = [(f"type{i}", f"type{j}") for i in range(4) for j in range(i)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 81}, "only 80 genes can be used"),
        ({"m": 0}, "m must be greater"),
        ({"m": 2.5}, "m must be a whole number"),
        ({"c": 0}, "c must be greater than 0"),
        ({"c": float("nan")}, "c must be a finite"),
        ({"method": "best"}, "method must be .refined"),
        ({"assay": "fish"}, "assay must be Fish"),
        ({"assay": ps.Fish}, "assay must be Fish"),
        ({"priorities": {"type0": 2}}, "priorities|no option type0"),
        ({"require": ["g1"], "exclude": ["G1"]}, "Both required and excluded: g1"),
        ({"m": 1, "require": ["g1", "g2"]}, "2 genes are required, but m is 1"),
        ({"require": ["tdTomato"]}, "not in the reference: tdTomato"),
        ({"m": 3, "choose_from": ["g1", "g2"]}, "2 of those are on your list"),
        ({"priorities": ps.Priorities(types={"T": 2})}, "no type 'T'"),
        ({"priorities": ps.Priorities(types={"type0": -1})}, "must be a positive number"),
        ({"priorities": ps.Priorities(ignore=ALL_PAIRS)}, "Keep at least one"),
        (
            {"priorities": ps.Priorities(pairs=[("type0", "type1", 2)], ignore=ALL_PAIRS[:1])},
            "both a priority and",
        ),
    ],
)
def test_a_mistake_is_named(counts, options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.select_panel(counts, **options)
