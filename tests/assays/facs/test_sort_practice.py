"""The plan as sorters work: donors, true names, required markers, a dump, a tree, own gates."""

from io import BytesIO

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import panelsmith as ps
from panelsmith.cli import main
from simulate_stains import STAINED, simulate_stains

T_CELLS = {
    "CD4 T": ["CD3", "CD4"],
    "CD8 T": ["CD3", "CD8"],
    "Treg": ["CD3", "CD4", "CD25"],
    "NK": ["CD56", "CD8"],
    "Monocyte": ["CD4", "HLA-DR"],
    "B": ["HLA-DR", "CD25"],
}
T_PANEL = ["CD3", "CD4", "CD8", "CD25", "CD56", "HLA-DR", "CD34"]


def labels(plan, target):
    return [gate.label for gate in plan.gates[target]]


def donor(name, gain, cells=100, seed=0):
    data = simulate_stains(cells=cells, seed=seed)
    data.X *= gain
    data.obs["donor"], data.obs_names = name, name + data.obs_names
    return data


@pytest.fixture(scope="module")
def donors():
    stains = [donor("dim", 1), donor("usual", 6, seed=1), donor("bright", 40, seed=2)]
    return ad.concat(stains, merge="same")


@pytest.fixture(scope="module")
def placed(donors):
    return ps.plan_sort(donors, "cell_type", "NK", 2)


@pytest.fixture(scope="module")
def t_cells():
    return ps.load_reference(simulate_stains(T_CELLS, 200, antibodies=T_PANEL))


def test_thresholds_follow_each_donor_where_one_for_all_fails(donors, placed):
    assert placed.by_donor[["recovery", "purity"]].min().min() > 0.95
    assert not ps.plan_sort(donors, "cell_type", "NK", 2, donor=None).outcomes["NK"].f1 > 0.8
    limits = placed.thresholds_by_donor
    for name, row in placed.by_donor.iterrows():
        own = donors[donors.obs["donor"] == name]
        counts, wanted = own.to_df(), own.obs["cell_type"] == "NK"
        kept = (counts["CD56"] > limits.loc[name, "NK: CD56+"]) & (
            counts["CD3"] <= limits.loc[name, "NK: CD3−"]
        )
        assert row["recovery"] == pytest.approx(recall_score(wanted, kept))
        assert row["purity"] == pytest.approx(precision_score(wanted, kept))


def test_a_new_donor_is_gated_without_labels(placed):
    new = donor("new", 300, [400, 60, 100, 400, 200], seed=3)
    wanted = new.obs.pop("cell_type") == "NK"
    assert (placed.apply(new) == wanted).mean() > 0.99


def test_several_new_files_are_gated_each_by_itself(placed):
    files = [donor("new", 1, seed=3), donor("new", 50, seed=4)]
    wanted = np.concatenate([file.obs["cell_type"] == "NK" for file in files])
    assert (placed.apply(files) == wanted).mean() > 0.99


def test_a_sample_of_the_target_alone_is_not_called_pure():
    data = simulate_stains({"B": ["CD19"], "Twin": ["CD19"], "T": ["CD3"]}, 100)
    data.obs["tube"] = data.obs["cell_type"]
    plan = ps.plan_sort(data, "cell_type", "B", 1, donor="tube")
    assert plan.by_donor["purity"].tolist() == pytest.approx([0.5], abs=0.05)


def test_a_marker_that_fails_in_one_donor_is_passed_over_or_named(donors):
    data = donors.copy()
    data.X[data.obs["donor"] == "dim", data.var_names.get_loc("CD19")] = 1
    assert "CD19" not in ps.plan_sort(data, "cell_type", "B", 2).markers
    assert "worst donor is dim" in ps.plan_sort(data, "cell_type", "B", 1, require="CD19").headline


def test_the_worst_donor_leads_the_table_and_one_with_few_cells_is_not_judged(donors):
    few = donor("few", 1, [2, 100, 100, 100, 100])
    few.X[:2] = 1
    plan = ps.plan_sort(ad.concat([donors, few], merge="same"), "cell_type", "B", 1)
    assert f"worst donor is {plan.by_donor.index[0]}," in plan.headline
    assert plan.by_donor["recovery"].isna().to_dict() == {
        name: name == "few" for name in ("few", "dim", "usual", "bright")
    }


def test_an_own_strategy_has_thresholds_and_figures_by_donor(donors, placed):
    own = placed.score("CD56+").plan
    for name, limit in own.thresholds_by_donor["NK: CD56+"].items():
        cells = donors[donors.obs["donor"] == name]
        purity = precision_score(cells.obs["cell_type"] == "NK", cells.to_df()["CD56"] > limit)
        assert own.by_donor["purity"][name] == pytest.approx(purity)
    assert own.table["threshold"].notna().sum() == 1


def test_an_own_strategy_may_name_markers_that_the_plan_may_not_use(t_cells):
    plan = ps.plan_sort(t_cells, None, "CD8 T", antibodies=["CD8"], dump=["CD56", "HLA-DR"])
    assert plan.score("Lin- CD3+ CD4- CD56-").outcome.f1 > 0.95


def test_small_donors_go_by_their_study_unless_asked(donors):
    data = donors.copy()
    data.obs["study"] = data.obs["donor"]
    data.obs["donor"] = data.obs["study"].astype(str) + (np.arange(len(data)) % 4).astype(str)
    assert len(ps.plan_sort(data, "cell_type", "B", 1).by_donor) == 3
    assert len(ps.plan_sort(ps.load_reference(data, donor="donor"), None, "B", 1).by_donor) == 12


@pytest.mark.slow
def test_naive_cd4_cells_sort_in_each_of_13_studies(shared):
    file = shared / "data/adt_13studies_9antibodies.h5ad"
    plan = ps.plan_sort(file, "cell_type", "naive CD4", 4, require=["CD3"])
    assert len(plan.by_donor) == 13
    assert (plan.by_donor[["recovery", "purity"]].min() >= [0.7, 0.65]).all()
    assert plan.by_donor["recovery"].idxmin() in plan.headline


def test_a_name_says_where_its_threshold_lies():
    data = simulate_stains({"negative": [], "dim": ["CD4"], "bright": ["CD4"]}, 100, 0.1)
    data.X[data.obs["cell_type"] == "bright", data.var_names.get_loc("CD4")] *= 10
    plan = ps.plan_sort(data, "cell_type", ["negative", "bright"], 1)
    assert [labels(plan, target) for target in plan.targets] == [["CD4−"], ["CD4 high"]]
    moved = plan.adjusted(thresholds={"negative": {"CD4-": 200}, "bright": {"CD4+": 20}})
    assert [labels(moved, target) for target in plan.targets] == [["CD4 low"], ["CD4+"]]


def test_a_marker_on_every_cell_is_positive_and_one_on_none_negative():
    stained = {name: [*markers, "CD117"] for name, markers in STAINED.items()}
    plan = ps.plan_sort(simulate_stains(stained, 200), None, "B", require="CD117, CD34")
    assert set(labels(plan, "B")) == {"CD19+", "CD117+", "CD34−"}
    assert plan.outcomes["B"].recovery > 0.95


def test_a_positive_marker_leads_even_if_negative_ones_would_do():
    data = simulate_stains({"T": ["CD3"], "B": ["CD19"]}, 400, 0.1)
    data.X[:40, data.var_names.get_loc("CD3")] = 0
    assert labels(ps.plan_sort(data, "cell_type", "T"), "T")[0] == "CD3+"
    assert "No positive marker" in ps.plan_sort(data, None, "T", exclude="CD3").warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["B", "NK", "CD14 Monocytes"])
def test_more_antibodies_never_lose_a_plan(pbmc, target):
    fridge = [*(f"CD{number}" for number in (3, 4, 8, 19, 56, 14, 16, 20, 27, 45, 2)), "HLA-DR"]
    order = np.random.default_rng(0).permutation(fridge).tolist()
    plans = [ps.plan_sort(pbmc, None, target, antibodies=order[:k]) for k in (2, 4, 7, 12)]
    works = [plan.outcomes[target].works for plan in plans]
    assert works == sorted(works)
    assert works[-1]


def test_a_required_marker_is_gated_on_and_takes_a_colour(t_cells):
    assert labels(ps.plan_sort(t_cells, None, "NK", 2), "NK") == ["CD3−", "CD56+"]
    plan = ps.plan_sort(t_cells, None, "NK", 2, require=["CD34 PE"], antibodies=["CD56"])
    assert plan.stains[["marker", "fluorophore"]].values.tolist() == [["CD56", ""], ["CD34", "PE"]]
    assert labels(ps.plan_sort(t_cells, None, "NK", 1, require=["CD3"]), "NK") == ["CD3−"]
    assert labels(ps.plan_sort(t_cells, None, "NK", 1, require=["CD3+"]), "NK") == ["CD3+"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": ["CD99"]}, "CD99 cannot be required. Not found"),
        ({"require": ["CD3"], "exclude": ["CD3"]}, "also excluded"),
        ({"require": ["CD3", "CD4"], "dump": ["CD8"]}, "need 3 colours"),
        ({"require": ["CD3"], "dump": ["CD3"]}, "both required and dumped"),
        ({"strategies": {"NK": "CD56+ CD99- CD3-"}}, "no marker CD99"),
        ({"strategies": {"NK": "CD56 CD3-"}}, "from 'CD56 CD3-' on"),
        ({"donor": "mouse"}, "no column 'mouse'"),
    ],
)
def test_wishes_that_cannot_be_met_are_refused(t_cells, options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.plan_sort(t_cells, None, "NK", 2, **options)


@pytest.mark.parametrize("dump", [["CD3", "CD14", "CD19"], ["auto"]])
def test_a_dump_channel_is_one_threshold_on_the_summed_signal(dump):
    stained = {name: ["CD34", name] for name in ("CD3", "CD14", "CD19")}
    data = simulate_stains({"Stem": ["CD34"], "Debris": [], **stained}, 200, 0.2)
    assert not ps.plan_sort(data, "cell_type", "Stem", 2).outcomes["Stem"].works
    plan = ps.plan_sort(data, "cell_type", "Stem", 2, dump=dump)
    assert plan.outcomes["Stem"].f1 > 0.95
    assert sorted(plan.stains.groupby("colour").size()) == [1, 3]
    limits, counts = plan.table.set_index("marker")["threshold"], data.to_df()
    kept = counts[["CD3", "CD14", "CD19"]].sum(axis=1) <= limits["dump"]
    assert (plan.apply(data) == kept & (counts["CD34"] > limits["CD34"])).all()
    assert plan.score("Lin- CD34+").outcome.f1 > 0.95


def test_dumping_a_marker_of_the_target_gets_a_warning(t_cells):
    plan = ps.plan_sort(t_cells, None, "B", dump=["CD25", "CD3"])
    assert "stains for CD25." in plan.warnings[0]


def test_a_dump_channel_of_other_lineages_is_plainly_negative():
    data = simulate_stains(T_CELLS, 200, 0.9, T_PANEL)
    data.X[data.obs["cell_type"] == "CD8 T", T_PANEL.index("CD56")] *= 3
    plan = ps.plan_sort(data, None, "CD8 T", dump=["CD56", "HLA-DR"])
    assert (labels(plan, "CD8 T")[0], plan.warnings) == ("Dump (CD56, HLA-DR)−", [])


def test_targets_share_the_upper_gates_of_one_tree(t_cells):
    plan = ps.plan_sort(t_cells, None, ["CD4 T", "Treg", "CD8 T"], 4)
    top = plan.tree[0]
    assert ([gate.label for gate in top.gates], top.targets) == (["CD3+"], plan.targets)
    for node in plan.tree:
        assert len({gate.marker for gate in node.gates}) <= 2
        assert all(plan.gates[target] == node.above + node.gates for target in node.ends)
    assert sorted(name for node in plan.tree for name in node.ends) == sorted(plan.targets)
    assert plan.summary["f1"].min() > 0.97


@pytest.mark.parametrize(
    "text",
    ["CD3+ CD25 high HLA-DR−", "cd3+cd25hiHLA-DR-", "Live singlets > CD3 pos, CD25++ / HLA-DR neg"],
)
def test_an_own_strategy_is_read_as_people_write_it(t_cells, text):
    own = ps.plan_sort(t_cells, None, "Treg", 1).score(text)
    assert [step.gate.label for step in own.outcome.steps] == ["CD3+", "CD25 high", "HLA-DR−"]


@pytest.mark.parametrize(
    "text", ["CD3- Foo+", "CD3-Foo+", "FSC low CD3+", "Foo- CD3+", "HLA-DR hi Foo2+", "Lin- CD3+"]
)
def test_an_unknown_marker_of_a_strategy_is_not_swallowed_by_its_neighbour(t_cells, text):
    with pytest.raises(ps.PanelsmithError, match=r"no marker (Foo2?|FSC)\.|dump channel"):
        ps.plan_sort(t_cells, None, "Treg", 1).score(text)


def test_spillover_is_no_positive_marker_and_is_named_where_it_is_used():
    stained = {"B": ("CD19",), "Other": ("CD19",), "T": ("CD3",)}
    data = simulate_stains(stained, [1000, 30, 1000], antibodies=("CD19", "CD3", "CD4"))
    rng, data.var = np.random.default_rng(0), data.var[[]]
    data.X = data.X * 300 + rng.normal(0, 500, data.shape).astype(np.float32)
    data.X[:1000, 2] = 0.4 * data.X[:1000, 0] + rng.normal(0, 100, 1000)
    reference = ps.load_reference(data, "cell_type", values="intensity")
    plan = ps.plan_sort(reference, None, "B", 1)
    assert plan.markers == ["CD19"] and plan.warnings == []
    assert "CD4 follows CD19" in ps.plan_sort(reference, None, "B", require=["CD4"]).warnings[0]


def test_an_own_strategy_gets_its_figures_and_its_best_change(t_cells):
    plan = ps.plan_sort(t_cells, None, "CD4 T", 3)
    own = plan.score("CD3+ CD4+")
    assert own.outcome.purity == pytest.approx(0.5, abs=0.03)
    assert (own.change, own.changed.f1 > 0.97) == ("add CD25−", True)
    assert plan.score("CD3+ CD4+ CD25+").change == "use CD25− in place of CD25+"
    assert plan.score(plan.summary["gates"][0]).change is None


def test_cells_to_stain_follow_from_frequency_and_recovery():
    data = simulate_stains(cells=100, noise=0.1)
    plan = ps.plan_sort(data, None, "B", frequencies={"B": 0.04}, cells_wanted=50_000)
    assert plan.summary["cells_to_stain"][0] == 1_250_000
    assert "stain at least 1.3 million" in plan.sentences[2]


def test_a_plan_without_a_gate_names_the_antibody_that_is_missing(t_cells):
    plan = ps.plan_sort(t_cells, None, "CD4 T", antibodies=["CD3", "CD4"])
    assert "try next: allow CD25, in which it differs from Treg" in plan.warnings[-1]


def test_the_workbook_of_an_rna_plan_has_cd_names_and_says_hypothesis(pbmc):
    plan = ps.plan_sort(pbmc, None, "B", antibodies=["MS4A1 PE", "CD999"])
    sheets = pd.read_excel(BytesIO(ps.sort_workbook(plan)), sheet_name=None)
    assert sheets["Gates (hypothesis)"]["gate"][1] == "CD20 (MS4A1)+"
    assert sheets["Stains"]["fluorophore"].tolist() == ["PE"]
    assert len(sheets["Your antibodies"]) == 2


def test_the_command_takes_every_wish(donors, tmp_path, capsys):
    donors.write_h5ad(file := tmp_path / "blood.h5ad")
    words = ["sort", str(file), "--target", "NK", "--require", "CD16 APC", "--dump", "CD3,CD14"]
    assert main([*words, "--strategy", "NK", "CD56+", "--show", "donors"]) == 0
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 4
    assert "Dump (CD3, CD14)−" in printed.err
    assert "Your strategy for NK, CD56+, gives 50% purity" in printed.err
