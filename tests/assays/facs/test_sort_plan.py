from dataclasses import replace
from io import StringIO

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score, precision_score, recall_score

import panelsmith as ps
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sorting import design_sort
from panelsmith.cli import main
from panelsmith.reference import scan
from panelsmith.report.sort_sheet import gate_figure
from simulate import simulate_counts
from simulate_stains import STAINED, simulate_stains


@pytest.fixture(scope="module")
def blood():
    return simulate_stains(noise=0.9)


@pytest.fixture(scope="module")
def plan(blood):
    return ps.plan_sort(blood, "cell_type", "NK", max_markers=3)


def labels(plan, target):
    return {gate.label for gate in plan.gates[target]}


def test_figures_are_those_of_the_held_out_cells_after_each_gate(blood, plan):
    held = blood[plan.held_out.rows]
    wanted, kept = held.obs["cell_type"] == "NK", np.ones(len(held), dtype=bool)
    assert len(held) == len(blood) / 4
    for row in plan.table.iloc[1:].itertuples():
        values = held.to_df()[row.marker].to_numpy()
        kept &= values > row.threshold if row.keep == "above" else values <= row.threshold
        assert row.purity == pytest.approx(precision_score(wanted, kept))
        assert row.recovery == pytest.approx(recall_score(wanted, kept))
    assert (plan.apply(held) == kept).all()
    wilson = binomtest(int(kept[wanted].sum()), int(wanted.sum())).proportion_ci(method="wilson")
    assert plan.outcomes["NK"].recovery_range == pytest.approx(tuple(wilson), abs=1e-4)


def test_held_out_cells_have_no_say_in_the_gates(blood, plan):
    altered = blood.copy()
    altered.X[plan.held_out.rows] = altered.X[plan.held_out.rows[::-1]] * 3
    again = ps.plan_sort(altered, "cell_type", "NK", max_markers=3)
    assert again.gates == plan.gates
    assert not again.outcomes["NK"].works


def test_order_of_the_file_does_not_matter(blood, plan):
    assert ps.plan_sort(blood[::-1, ::-1].copy(), "cell_type", "NK", 3).gates == plan.gates


def test_a_sorter_needs_only_the_stained_markers(blood, plan):
    stained = blood[:, plan.markers[::-1]].copy()
    del stained.obs["cell_type"]
    assert (plan.apply(stained) == plan.apply(blood)).all()
    assert plan.apply(blood[:1].copy()).tolist() == plan.apply(blood)[:1].tolist()


def test_apply_refuses_other_markers_and_other_scales(blood, plan):
    with pytest.raises(ps.PanelsmithError, match="lacks CD56"):
        plan.apply(blood[:, blood.var_names != "CD56"].copy())
    with pytest.raises(ps.PanelsmithError, match="holds log values"):
        plan.apply(ad.AnnData(np.log1p(blood.X), var=blood.var))


def test_several_targets_share_the_colours():
    plan = ps.plan_sort(simulate_stains(), "cell_type", ["NK", "NKT", "T"], max_markers=2)
    assert labels(plan, "NK") == {"CD56+", "CD3−"}
    assert labels(plan, "T") == {"CD56−", "CD3+"}
    other = simulate_stains(seed=1)
    types = other.obs["cell_type"]
    assert f1_score(types.isin(plan.targets), plan.apply(other)) > 0.98
    assert f1_score(types == "NKT", plan.apply(other, "NKT")) > 0.98


def test_purity_is_traded_for_recovery(blood):
    loose, tight = (
        ps.plan_sort(blood, "cell_type", "NK", purity_weight=weight).outcomes["NK"]
        for weight in (0.1, 0.9)
    )
    assert tight.purity > loose.purity + 0.05
    assert tight.recovery < loose.recovery - 0.05


def test_frequency_corrects_purity_by_bayes_rule(blood, plan):
    before = plan.outcomes["NK"]
    rare = plan.adjusted(frequencies={"NK": 0.01})
    leak = 0.2 * before.recovery * (1 / before.purity - 1) / 0.8
    hits = 0.01 * before.recovery
    assert rare.outcomes["NK"].purity == pytest.approx(hits / (hits + 0.99 * leak))
    assert rare.outcomes["NK"].recovery == pytest.approx(before.recovery)
    assert rare.headline.startswith("These gates fall short")
    options = {"frequencies": {"NK": 0.01}, "tune_to_frequencies": True}
    tuned = ps.plan_sort(blood, "cell_type", "NK", 3, **options)
    assert tuned.outcomes["NK"].purity > rare.outcomes["NK"].purity


def test_no_contaminant_seen_is_no_proof_of_purity_for_a_rare_target():
    plan = ps.plan_sort(simulate_stains(noise=0.1), "cell_type", "B", frequencies={"B": 1e-4})
    assert plan.outcomes["B"].purity == 1
    assert plan.outcomes["B"].purity_range[0] < 0.1


def test_edited_threshold_changes_figures_and_mask(blood, plan):
    edited = plan.adjusted(thresholds={"NK": {"CD56+": 100}})
    assert edited.outcomes["NK"].recovery < plan.outcomes["NK"].recovery / 2
    assert blood[edited.apply(blood), "CD56"].X.min() > 100
    with pytest.raises(ps.PanelsmithError, match="no gate CD99"):
        plan.adjusted(thresholds={"NK": {"CD99+": 1}})


@pytest.mark.parametrize(
    ("name", "drop", "obstacle"),
    [
        ("Twin", (), "Twin"),
        ("Twin", "Twin", "Twin (left out)"),
        ("Unknown", (), "unlabelled cells"),
    ],
)
def test_a_twin_in_the_tube_is_named_whatever_its_label(name, drop, obstacle):
    data = simulate_stains({**STAINED, name: STAINED["B"]})
    plan = ps.plan_sort(ps.load_reference(data, "cell_type", drop=drop), None, "B")
    assert plan.outcomes["B"].purity == pytest.approx(0.5, abs=0.05)
    assert not plan.outcomes["B"].works
    assert "No gate works" in plan.headline and obstacle in plan.headline


def test_sampled_cells_are_weighted_back_to_their_numbers(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 600)
    monkeypatch.setattr(scan, "NARROW_CELLS", 600)
    data = simulate_stains({"B": ["CD19"], "Twin": ["CD19"], "T": ["CD3"]}, [200, 1800, 2000], 0.1)
    reference = ps.load_reference(data, "cell_type")
    assert reference.is_sampled
    outcome = ps.plan_sort(reference, None, "B", antibodies=["CD3"]).outcomes["B"]
    assert outcome.frequency == pytest.approx(0.05)
    assert outcome.purity == pytest.approx(0.1, abs=0.02)


def test_stained_cells_are_not_called_negative():
    data = simulate_stains({"dim": ["CD56"], "bright": ["CD56"], "T": ["CD3"]}, noise=0.1)
    data.X[data.obs["cell_type"] == "bright", data.var_names.get_loc("CD56")] *= 10
    plan = ps.plan_sort(data, "cell_type", ["dim", "bright"], 1)
    assert labels(plan, "dim") == {"CD56+", "CD56 low"}
    assert labels(plan, "bright") == {"CD56 high"}
    data.X[data.obs["cell_type"] == "bright", data.var_names.get_loc("CD56")] *= 10
    plan = ps.plan_sort(data, "cell_type", "dim", 1)
    assert labels(plan, "dim") == {"CD56+", "CD56 low"}


def test_antibody_counts_are_preferred_to_rna():
    protein = simulate_stains(cells=100)
    data = simulate_counts(list(STAINED), 100)
    data.var_names = [*protein.var_names[:7], *data.var_names[7:]]
    data.obsm["protein"] = protein.to_df()
    loaded, settings = ps.load_reference(data), SortSettings(("B",))
    for plan in (ps.plan_sort(data, "cell_type", "B"), design_sort(loaded, ps.Facs(), settings)):
        assert not plan.is_hypothesis
        assert f1_score(data.obs["cell_type"] == "B", plan.apply(data)) > 0.98
    assert "antibody counts (obsm/protein)" in plan.notes[0]
    assert design_sort(loaded, ps.Facs(), replace(settings, prefer_antibodies=False)).is_hypothesis


def test_a_target_that_is_gone_gives_way_to_a_default(blood):
    settings = SortSettings(("merged away",), frequencies={"merged away": 0.1})
    plan = design_sort(ps.load_reference(blood), ps.Facs(), settings)
    assert plan.targets == ("B",)
    assert "merged away" in plan.notes[0]


@pytest.mark.parametrize("cells", [2, 200])
def test_types_that_nothing_parts_still_get_a_verdict(cells):
    data = simulate_stains({1: [], 2: []}, cells)
    plan = ps.plan_sort(data, "cell_type", 1)
    assert ("too few to rely on" in plan.warnings[0]) == (cells == 2)
    assert cells == 2 or not plan.outcomes["1"].works
    assert len(plan.apply(data)) == len(data)
    assert "Sort plan" in ps.sort_sheet(plan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "NK cells"}, "no type 'NK cells'"),
        ({"target": []}, "names no type"),
        ({"max_markers": 0}, "max_markers must be"),
        ({"purity_weight": 1}, "between 0 and 1"),
        ({"frequencies": {"NK": 5}}, "0.05 is 5%"),
        ({"frequencies": {"B": 0.1}}, "not a target"),
        ({"target": ["NK", "B"], "frequencies": {"NK": 0.6, "B": 0.6}}, "add up to 120"),
        ({"antibodies": ["CD1a"]}, "none of your antibodies"),
        ({"antibodies": ["CD3"], "exclude": ["CD3"]}, "Exclude fewer"),
    ],
)
def test_mistakes_are_named(blood, options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.plan_sort(blood, "cell_type", **{"target": "NK", **options})


@pytest.mark.slow
def test_the_box_of_each_plot_holds_the_cells_that_pass(plan, pbmc):
    for made, target in ((plan, "NK"), (ps.plan_sort(pbmc, None, "CD4 T"), "CD4 T")):
        for view in map(made.view, made.tree):
            x, y = ((a.places > a.kept[0]) & (a.places <= a.kept[1]) for a in (view.x, view.y))
            recovered = (x & y & view.groups[-1][1]).sum() / view.groups[-1][1].sum()
            shares = [1, *(step.recovery for step in made.outcomes[target].steps)]
            before, after = len(view.node.above), len(view.node.above + view.node.gates)
            assert recovered == pytest.approx(shares[after] / shares[before], abs=0.005)


def test_a_type_has_as_many_dots_as_its_frequency_says():
    data = simulate_stains({"B": ["CD19"], "T": ["CD3"], "NK": ["CD56"]}, 2000, 0.1)
    plan = ps.plan_sort(data, "cell_type", ["B", "NK"], frequencies={"B": 0.45, "NK": 0.05})
    view = plan.view(next(node for node in plan.tree if node.ends == ("B",)))
    assert len(view.x.places) == pytest.approx(500 + 500 + 50, abs=25)


def test_names_stay_text_in_the_sheet_and_figures():
    name = "<img src=x onerror=alert(1)> 细胞"
    data = simulate_stains({name: ["<b>CD19"], "T": []}, antibodies=["<b>CD19"])
    plan = ps.plan_sort(data, "cell_type", name)
    sheet = ps.sort_sheet(plan)
    assert "&lt;img src=x onerror=alert(1)&gt; 细胞" in sheet
    [view] = map(plan.view, plan.tree)
    figure = gate_figure(view, plan)
    for text in (sheet, str(figure.to_dict())):
        assert "<img" not in text
        assert "<b>" not in text


def test_command_prints_the_table_and_writes_the_sheet(blood, tmp_path, capsys):
    blood.write_h5ad(file := tmp_path / "blood.h5ad")
    words = (
        "--target NK --target B --colours 5 --reserved 2 --frequency B 2% --threshold NK CD56+ 40"
    )
    assert main(["sort", str(file), *words.split(), "--page", str(tmp_path / "plan.html")]) == 0
    printed = capsys.readouterr()
    table = pd.read_csv(StringIO(printed.out)).set_index(["target", "gate"])
    assert table["marker"].nunique() == 3
    assert table.loc[("B", "before sorting"), "purity"] == 0.02
    assert table.loc[("NK", "CD56+"), "threshold"] == 40
    assert "above 40 (edited)" in (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert main(["sort", str(file), "--target", "Platelet"]) == 1
    assert "no type 'Platelet'" in capsys.readouterr().err
