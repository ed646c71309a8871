"""Gates that an immunologist recognises, from protein and from RNA."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import panelsmith as ps
from simulate_stains import simulate_stains

BLOOD = {
    "CD4 T": ["CD3", "CD4", "CD99"],
    "CD8 T": ["CD3", "CD8"],
    "NK": ["CD56", "CD8"],
    "B": ["CD19", "CD22"],
    "Monocyte": ["CD14", "CD4"],
}
PANEL = ["CD3", "CD4", "CD8", "CD14", "CD19", "CD22", "CD56", "CD99"]


def gates(plan, target=None):
    return [gate.label for gate in plan.gates[target or plan.targets[0]]]


def blood_with_cd19_lost(share, donors=("a",)):
    """In these donors, CD19 misses some B cells that CD22 finds."""
    data = simulate_stains(BLOOD, 1200, 0.3, PANEL)
    data.obs["donor"] = np.resize(["a", "b", "c"], len(data))
    lost = np.random.default_rng(0).random(len(data)) < share
    data.X[lost & data.obs["donor"].isin(donors), PANEL.index("CD19")] = 2
    return data


def test_the_tree_goes_from_lineage_to_subset():
    data = simulate_stains(BLOOD, 200, 0.3, PANEL)
    data.obs["lineage"] = data.obs["cell_type"].str.replace(r"CD\d T", "T cells", regex=True)
    plan = ps.plan_sort(data, "cell_type", list(BLOOD), 6)
    assert [gates(plan, target) for target in BLOOD] == [
        ["CD3+", "CD4+"],
        ["CD3+", "CD8+"],
        ["CD3−", "CD56+"],
        ["CD19+"],
        ["CD14+"],
    ]
    assert (plan.tree[0].targets, plan.lineage(plan.tree[0])) == (("CD4 T", "CD8 T"), "T cells")


def test_a_type_of_both_subsets_gets_the_gate_of_neither():
    data = simulate_stains(BLOOD, [600, 150, 200, 200, 200], 0.3, PANEL)
    data.obs["coarse"] = data.obs["cell_type"].str.replace(r"CD\d T", "T", regex=True)
    assert gates(ps.plan_sort(data, "coarse", "T")) == ["CD3+"]


@pytest.mark.parametrize(
    ("share", "donors", "offered"), [(0.03, "abc", False), (0.12, "abc", True), (0.12, "ab", False)]
)
def test_a_departure_needs_a_real_gain_that_holds_across_donors(share, donors, offered):
    plan = ps.plan_sort(blood_with_cd19_lost(share, list(donors)), "cell_type", "B", 1)
    assert gates(plan) == ["CD19+"]
    assert bool(plan.departure) == offered == any("CD22+" in line for line in plan.sentences)
    assert plan.score("CD19+").change is None


def test_a_gain_on_a_handful_of_test_cells_is_no_reason_to_depart():
    data = simulate_stains(BLOOD, [300, 300, 300, 60, 300], 0.3, PANEL)
    test_cells = ps.plan_sort(data, "cell_type", "B", 1).held_out
    data.X[test_cells.rows[test_cells.is_a("B")][:3], PANEL.index("CD19")] = 2
    data.X[np.flatnonzero(data.obs["cell_type"] == "B")[:5], PANEL.index("CD19")] = 2
    usual, free = (ps.plan_sort(data, "cell_type", "B", 1, usual_gates=k) for k in (True, False))
    assert (gates(usual), gates(free)) == (["CD19+"], ["CD22+"])
    assert free.outcomes["B"].f1 > usual.outcomes["B"].f1 + 0.05
    assert usual.departure is None


def test_a_departure_can_be_taken():
    data = blood_with_cd19_lost(0.12, list("abc"))
    offered = ps.plan_sort(data, "cell_type", "B", 1).departure
    assert ps.plan_sort(data, "cell_type", "B", 1, usual_gates=False).gates == offered.gates


def test_a_lineage_antigen_that_the_data_do_not_bear_out_gives_way():
    data = blood_with_cd19_lost(0.45, list("abc"))
    assert gates(ps.plan_sort(data, "cell_type", "B", 1)) == ["CD22+"]


@pytest.mark.slow
def test_t_cells_among_216_antibodies_are_gated_on_cd3(shared):
    plan = ps.plan_sort(shared / "data/adt_mimitou_pbmc.h5ad", "cell_type", "Tcell")
    assert gates(plan)[0] == "CD3+"
    assert "in place of CD3" not in plan.score("CD3+ CD19-").sentence


RNA = pd.DataFrame(
    {  # Counts in a cell of about 2,000.
        "PTPRC": [0.6, 0.7, 0.8, 0.5],
        "CD3E": [1.5, 1.5, 0.3, 0.02],
        "CD4": [0.1, 0.03, 0, 0],
        "CD8A": [0.2, 0.9, 0.1, 0.02],
        "NCAM1": [0, 0.002, 0.08, 0],
        "CD19": [0, 0, 0, 0.2],
        "TRDC": [0, 0.02, 1.5, 0],
        "CD27": [0.06, 0.3, 0, 0.2],
        "CD55": [0.3, 2, 2, 2],
        "IL2RA": [0.002, 0.002, 0.002, 0.002],
        "ACTB": [2000] * 4,
    },
    ["CD4 T", "CD8 T", "NK", "B"],
)


@pytest.fixture(scope="module")
def rna():
    labels = np.repeat(RNA.index, 500)
    counts = np.random.default_rng(0).poisson(RNA.loc[labels]).astype(np.float32)
    obs = pd.DataFrame({"cell_type": labels}, np.arange(len(labels)).astype(str))
    data = ad.AnnData(counts, obs, pd.DataFrame(index=RNA.columns))
    return ps.load_reference(data, "cell_type", species="human", values="counts")


def test_a_gene_that_mostly_drops_out_is_a_good_stain(rna):
    plan = ps.plan_sort(rna, None, "NK")
    assert gates(plan) == ["CD3 (CD3E)−", "CD56 (NCAM1)+"]
    assert plan.outcomes["NK"].recovery > 0.9
    assert plan.stains["needs_fmo"].tolist() == [False, True]
    assert plan.departure is None


@pytest.mark.parametrize(
    ("target", "marker", "gate"),
    [("NK", "CD45", "CD45 (PTPRC)+"), ("NK", "TCRgd", "TCRgd (TRDC)−"), ("B", "CD27", "CD27+")],
)
def test_a_required_marker_gets_the_side_of_its_protein(rna, target, marker, gate):
    plan = ps.plan_sort(rna, None, target, require=[marker])
    assert gate in gates(plan)
    assert plan.outcomes[target].recovery > 0.9


@pytest.mark.parametrize("marker", ["CD25", "CD27"])
def test_a_side_that_rna_cannot_tell_is_not_guessed(rna, marker):
    plan = ps.plan_sort(rna, None, "CD4 T", 3, require=[marker])
    assert gates(plan) == ["CD3 (CD3E)+", "CD4+"]
    assert plan.stains["marker"].iloc[-1].startswith(marker)
    assert any("cannot tell" in line and marker in line for line in plan.warnings)
    told = ps.plan_sort(rna, None, "CD4 T", 3, require=[f"{marker}+"])
    assert gates(told)[-1].startswith(marker) and gates(told)[-1].endswith("+")
    own = ps.plan_sort(rna, None, "CD4 T").score(f"CD3+ CD4+ {marker}-")
    assert own.unscored == [marker] and own.outcome.recovery > 0.9


def test_less_rna_than_in_other_types_is_no_proof_that_a_protein_is_absent(rna):
    plan = ps.plan_sort(rna, None, "CD4 T", antibodies=["CD3", "CD55"])
    assert gates(plan) == ["CD3 (CD3E)+"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "usual"),
    [
        ("B", {"CD19+"}),
        ("CD4 T", {"CD3 (CD3D)+", "CD4+"}),
        ("NK", {"CD3 (CD3D)−", "CD56 (NCAM1)+"}),
        ("CD14 Monocytes", {"CD14+"}),
        ("FCGR3A Monocytes", {"CD16 (FCGR3A)+"}),
    ],
)
def test_blood_rna_gives_the_textbook_gates_as_a_hypothesis(pbmc, target, usual):
    plan = ps.plan_sort(pbmc, "cell_type", target)
    assert usual <= set(gates(plan))
    assert "hypothesis" in plan.warnings[0]
    assert "hypothesis" in plan.table["unit"].iloc[1]
    assert f1_score(pbmc.labels == target, plan.apply(pbmc)) > 0.85


def test_a_threshold_for_a_gate_that_the_plan_lacks_is_named(rna):
    plan = ps.plan_sort(rna, None, "B").adjusted(thresholds={"B": {"CD27-": 8}})
    assert "no gate CD27-" in plan.warnings[-1]


def test_a_threshold_in_units_of_rna_does_not_spoil_a_modelled_gate(rna):
    plan = ps.plan_sort(rna, None, "B", thresholds={"B": {"CD19+": 1.5}})
    assert plan.outcomes["B"].purity > 0.9
    assert "CD19+ in B is not used" in plan.warnings[-1]


@pytest.mark.slow
def test_twelve_markers_for_blood_hold_the_usual_lineage_antigens(pbmc):
    panel, names = ps.select_panel(pbmc, m=12, assay=ps.Facs()), ps.Facs().usual_names(pbmc)
    assert {"CD3", "CD4", "CD8", "CD14", "CD19", "CD56"} <= {
        names[gene].split()[0] for gene in panel.genes
    }


def test_a_panel_has_cd8_even_if_most_t_cells_of_the_one_label_are_cd4_cells():
    data = simulate_stains(BLOOD, [900, 60, 200, 200, 200], 0.3, PANEL)
    data.obs["coarse"] = data.obs["cell_type"].str.replace(r"CD\d T", "T", regex=True)
    panel = ps.select_panel(data, "coarse", m=6, assay=ps.Facs())
    assert set(panel.genes) == {"CD3", "CD4", "CD8", "CD14", "CD19", "CD56"}
