"""One m and one budget for types, states, a condition, gene sets and preferred genes."""

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.install import sample_path
from simulate import simulate_tissue

SETS = {"mixed": ["n1", "n2", "s0", "s1", "n3", "off", "unknown"], "tiny": ["n9", "off"]}


@pytest.fixture(scope="module")
def tissue():
    return ps.load_reference(simulate_tissue(), "cell_type")


def of_goal(panel, goal):
    return list(panel.table.index[panel.table["goal"] == goal])


@pytest.mark.parametrize("method", ["refined", "sepsolve", "top-de"])
def test_all_goals_share_m_and_each_reason_names_its_own(tissue, method):
    wishes = {"gene_sets": SETS, "per_set": 2, "states": 0.4, "condition": "treatment"}
    panel = ps.select_panel(tissue, m=15, method=method, require="n50", base="t0", **wishes)
    assert len(set(panel.genes)) == 15
    assert panel.spent.to_dict() == {
        "required": 1,
        "types": 5,
        "states": 3,
        "condition": 3,
        "sets": 3,
    }
    assert {gene[0] for gene in of_goal(panel, "condition")} == {"r"}
    words = {"required": "Required", "types": "types", "states": "states", "sets": "gene set"}
    for row in ps.explain_panel(tissue, panel).itertuples():
        assert words.get(row.goal, "condition") in row.reason
        assert not row.filler or row.goal in ("types", "required")
    assert set(panel.table["goal"][:9]) >= {"types", "states", "condition", "sets"}


def test_states_get_only_the_places_that_are_asked_for(tissue):
    assert ps.select_panel(tissue, m=150).spent.to_dict() == {"types": 150}
    some = ps.select_panel(tissue, m=60, states=1 / 6)
    assert some.spent.to_dict() == {"types": 50, "states": 10}
    assert set(of_goal(some, "types")) == set(ps.select_panel(tissue, m=50).genes)
    assert ps.select_panel(tissue, m=6, states=1).spent.to_dict() == {"states": 6}


def test_a_base_gene_that_nothing_expresses_fills_no_quota(tissue):
    panel = ps.select_panel(tissue, m=4, gene_sets={"x": ["off", "n9"]}, per_set=1, base="off")
    assert of_goal(panel, "sets") == ["n9"]


@pytest.mark.parametrize("method", ["refined", "top-de"])
def test_a_group_is_taken_whole_or_not_at_all(tissue, method):
    groups = [("n1", "n2"), ("t0", "n3"), ("t3", "n4", "n5", "n6"), ("n7", "n8"), ("t1", "typo")]
    options = {"together": groups, "exclude": "n3", "require": "n8", "method": method}
    panel = ps.select_panel(tissue, m=7, **options)
    assert set(of_goal(panel, "together")) == {"n1", "n2", "n7"}
    assert not {"t0", "t3", "t1", "n4"} & set(panel.genes)
    assert sum("Not taken together" in note for note in panel.notes) == 3
    assert "n2" not in ps.replace_genes(tissue, panel, "n1").genes


def test_a_real_gene_that_the_file_lacks_is_ordered_with_its_id(counts):
    counts = counts[:, :4].copy()
    counts.var_names = ["CD3E", "MS4A1", "CD47", "LYZ"]
    panel = ps.select_panel(counts, m=4, require=["FOXP3"], together=[("CD47", "SIRPA")])
    assert panel.absent == ["FOXP3", "SIRPA"]
    assert panel.table.loc["FOXP3", "ensembl_id"] == "ENSG00000049768"
    assert "together with CD47" in panel.table.loc["SIRPA", "reason"]


def test_kept_genes_keep_their_order_and_give_way_from_the_end(tissue):
    genes = ps.select_panel(tissue, m=10).genes[::-1]
    assert ps.select_panel(tissue, m=6, keep=genes).genes == genes[:6]
    panel = ps.select_panel(tissue, m=10, keep=genes, gene_sets={"x": ["n190", "n191"]})
    assert panel.genes[:8] == genes[:8]
    assert panel.spent.to_dict() == {"types": 8, "sets": 2}


@pytest.mark.slow
def test_a_file_without_labels_gives_a_panel():
    data = simulate_tissue()
    data.obs = data.obs[["donor", "batch"]]
    assert {"t", "s", "r"} <= {gene[0] for gene in ps.select_panel(data, None, m=12).genes}


def test_a_set_gives_the_genes_that_vary_and_says_what_is_lacking(tissue):
    panel = ps.select_panel(tissue, m=8, gene_sets=SETS, per_set=2)
    sets = panel.sets.set_index("set")
    assert set(sets.loc["mixed", "genes"].split(", ")) == {"s0", "s1"}
    assert sets["found"].tolist() == [2, 1]
    assert sets["reason"].tolist() == ["", "It lists 2 genes: 1 hardly detected in this tissue."]
    assert "'tiny' gets 1 of the 2" in panel.notes[-1]
    cramped = ps.select_panel(tissue, m=2, gene_sets=SETS, per_set=2).sets
    assert "3 without room in the panel" in cramped["reason"][0]


def test_base_and_required_genes_count_towards_a_quota(tissue):
    options = {"gene_sets": {"mixed": SETS["mixed"]}, "per_set": 2, "base": "n1", "require": "n2"}
    assert "sets" not in ps.select_panel(tissue, m=4, **options).spent


def test_a_preferred_gene_is_taken_only_where_it_does_nearly_as_well(tissue):
    plain = ps.select_panel(tissue, m=2).genes
    sister = next(f"t{n}" for n in range(6) if f"t{n}" not in plain)
    panel = ps.select_panel(tissue, m=2, prefer=[sister, "n7", "off", "unknown"])
    assert sister in panel.genes
    assert "preferred" in panel.table.loc[sister, "reason"]
    passed = panel.passed_over.set_index("gene")
    assert set(passed.index) == {"n7", "off", "unknown"}
    assert "hardly expresses" in passed.loc["off", "reason"]
    assert "clearly less" in passed.loc["n7", "reason"]


def test_textbook_markers_are_preferred_in_blood(pbmc):
    panel = ps.select_panel(pbmc, prefer=["CD3E", "CD79B", "CD19", "INS", "FOS"])
    assert {"CD3E", "CD79B"} <= set(panel.genes)
    passed = panel.passed_over.set_index("gene")["stand_in"]
    assert passed["CD19"] in ("CD79A", "CD79B")
    assert passed["INS"] == passed["FOS"] == ""
    assert "Preferred, but passed over: CD19, INS and FOS." in panel.notes
    assert "unspecific" in panel.passed_over["reason"].iloc[-1]


@pytest.mark.parametrize("tightness", [1, 2, 6])
def test_all_goals_share_one_budget(tissue, tightness):
    load = tissue.summary.per_10k
    dimmest = [*np.argsort(load.max(axis=0))[:17], tissue.genes.names.get_loc("n0")]
    assay = ps.Fish(max_load=tightness * load[:, dimmest].sum(axis=1).max())
    wishes = {"gene_sets": SETS, "states": 0.4, "condition": "treatment", "prefer": ["t3"], "c": 2}
    panel = ps.select_panel(tissue, m=16, base="n0", assay=assay, **wishes)
    assert len(set(panel.genes)) == 16
    total = load[:, tissue.genes.positions(panel.measured)].sum(axis=1).max()
    assert total <= assay.max_load + 1e-6


@pytest.mark.parametrize("goal", ["types", "states", "sets"])
def test_a_gene_is_replaced_by_one_for_the_same_goal(tissue, goal):
    panel = ps.select_panel(
        tissue, m=6, states=0.34, gene_sets={"x": ["n1", "n2", "n3"]}, per_set=1
    )
    gene = of_goal(panel, goal)[0]
    new = ps.replace_genes(tissue, panel, gene)
    (added,) = set(new.genes) - set(panel.genes)
    assert new.table.loc[added, "goal"] == goal
    assert ps.find_replacements(tissue, panel, gene)["replacement"][0][0] == gene[0]


def test_saved_genes_keep_their_goals(tissue):
    panel = ps.select_panel(tissue, m=10, states=0.5)
    saved = ps.Study(design=panel.design, genes=[*panel.genes, "off"]).panel(tissue)
    assert saved.table["goal"].tolist() == [*panel.table["goal"], "kept"]


def test_a_saved_panel_reads_as_it_did_without_any_search(pbmc, monkeypatch):
    panel = ps.select_panel(pbmc, m=40, gene_sets={"x": ["ISG15", "MX1"]})
    monkeypatch.delattr("panelsmith.selection.search.Search.best")
    fresh = ps.load_reference(sample_path("pbmc3k"), "cell_type")
    saved = ps.Study(design=panel.design, genes=panel.genes).panel(fresh)
    assert saved.table.equals(panel.table)
    assert saved.left_out.equals(panel.left_out)


def test_a_short_set_tells_unspecific_genes_from_those_that_the_user_ruled_out(pbmc):
    panel = ps.select_panel(pbmc, gene_sets={"x": ["FOS", "JUN", "ISG15"]}, exclude=["ISG15"])
    assert panel.sets["reason"][0] == (
        "It lists 3 genes: 2 left out as unspecific and 1 ruled out by your gene lists."
    )


def test_a_preferred_gene_is_told_which_limit_it_met(pbmc):
    listed = ["ACTB", "CD3D", "LYZ"]
    panel = ps.select_panel(pbmc, m=2, choose_from=listed, prefer=["ACTB", "CD3E"], assay=ps.Fish())
    assert panel.passed_over.to_numpy().tolist() == [
        ["ACTB", "The assay's rules leave it out.", ""],
        ["CD3E", "It is not on your list to choose from.", "CD3D"],
    ]
