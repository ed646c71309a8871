import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.assays.fish.crowding import PanelLoad
from panelsmith.genes.lists import read_gene_list
from panelsmith.report.gene_list import base_table
from panelsmith.report.load_figure import load_figure
from simulate import log_normalised, simulate_counts


def loads_by_hand(data, genes):
    per_10k = pd.DataFrame(np.expm1(log_normalised(data)), columns=data.var_names)
    return per_10k[genes].sum(axis=1).groupby(data.obs["cell_type"].to_numpy()).mean()


def test_the_budget_holds_in_every_type_with_the_base_panel():
    data, base = simulate_counts(genes=400), ["g0", "g50"]
    free = ps.select_panel(data, "cell_type", m=10, base=base)
    budget = 0.7 * loads_by_hand(data, free.measured).max()
    fish = ps.Fish(platform="cosmx", max_load=budget)  # Xenium could dim a gene instead.
    panel = ps.select_panel(data, "cell_type", m=10, base=base, assay=fish)
    expected = loads_by_hand(data, [*base, *panel.genes])
    assert expected.max() <= budget
    load = ps.check_order(data, "cell_type", panel).load
    assert load.totals.to_dict() == pytest.approx(expected.to_dict())
    from_base = load.table.set_index("cell_type")["from_base"]
    assert from_base.to_dict() == pytest.approx(loads_by_hand(data, base).to_dict())


def test_our_default_binds_only_on_a_whole_transcriptome(pbmc, counts):
    assert ps.Fish().limits(pbmc).budget.max_load == 3000
    assert ps.Fish(max_load=None).limits(pbmc).budget is None
    partial = ps.load_reference(counts)
    assert ps.Fish().limits(partial).budget is None
    assert ps.Fish(max_load=3000).limits(partial).budget.max_load == 3000


@pytest.mark.slow
@pytest.mark.parametrize("wish", [{"base": ["SST", "KRT19"]}, {"require": ["SST"]}])
def test_a_kept_hormone_breaks_the_budget_openly_and_a_looser_one_is_not_refused(pancreas, wish):
    def panel_for(budget):
        fish = ps.Fish(platform="cosmx", max_load=budget)
        return ps.select_panel(pancreas, m=10, method="top-de", assay=fish, **wish)

    for budget, shown in (("auto", 3000), (3100, 3100)):
        panel = panel_for(budget)
        load = ps.check_order(pancreas, None, panel).load
        assert "delta" in load.crowded and list(load.blamed("delta").index) == ["SST"]
        assert load.totals["delta"] - load.by_gene.loc["delta", "SST"] <= 0.1 * shown + 1
        assert any(f"delta ({load.totals['delta']:,.0f})" in note for note in panel.notes)
    assert ps.check_order(pancreas, None, panel_for(3650)).load.totals.max() <= 3650
    with pytest.raises(ps.PanelsmithError, match=r"delta.*SST"):
        panel_for(2000)


def test_a_check_that_was_not_made_is_no_pass(pancreas):
    fish = ps.Fish(platform="merscope", max_counts=None, max_load=9000)
    checklist = ps.check_order(pancreas, None, ps.select_panel(pancreas, m=1, assay=fish))
    status = checklist.table.set_index("check")["status"]
    assert status["Designable genes"] == "not checked"
    passed = (status == "passed").sum()
    assert checklist.verdict.startswith(f"The panel passes {passed} of {len(status)} checks.")
    assert "Not checked: 'Designable genes'" in checklist.verdict


@pytest.mark.slow
def test_outdated_symbols_are_flagged_with_todays_names(pbmc):
    panel = ps.select_panel(pbmc, m=3, require=["GNB2L1", "SDPR", "CD3E"], assay=ps.Fish())
    flagged = ps.check_order(pbmc, None, panel).genes.query("check == 'Outdated symbols'")
    found = dict(zip(flagged["gene"], flagged["finding"], strict=True))
    assert found == {"GNB2L1": "now called RACK1", "SDPR": "now called CAVIN2"}
    owned = base_table(pbmc, ps.select_panel(pbmc, m=3, base=["CAVIN2", "CD3E", "NOSUCHGENE"]))
    assert owned["gene"].tolist() == ["CAVIN2", "CD3E", "NOSUCHGENE"]


@pytest.mark.parametrize("table", ["hBrain_v1_metadata", "hMulti_v1_metadata_annotations"])
def test_a_real_catalogue_panel_takes_an_add_on(shared, pancreas, table):
    file = shared / "formats" / "lists" / f"Xenium_{table}.csv"
    panel = ps.select_panel(pancreas, m=30, base=read_gene_list(file, file.name), assay=ps.Fish())
    assert len(panel.base) > 0.97 * len(pd.read_csv(file))
    checklist = ps.check_order(pancreas, None, panel)
    assert checklist.load.crowded == ["delta"]
    assert "genes of the base panel are at fault" in checklist.verdict


@pytest.mark.slow
def test_the_checklist_names_every_gene_that_breaks_a_rule(pbmc):
    ribosomal = [f"RPL{number}" for number in (3, 4, 5, 6, 7, 8, 9, 10, 11, 12)]
    panel = ps.select_panel(
        pbmc,
        m=12,
        method="top-de",
        require=["FTL", "GFP", "CD3E"],
        keep_absent=True,
        base=[*ribosomal, "INS", "NOSUCHGENE"],
        assay=ps.Fish(max_genes=10),
    )
    checklist = ps.check_order(pbmc, None, panel)
    found = set(checklist.genes[["gene", "role", "check"]].itertuples(index=False, name=None))
    assert found >= {
        *((gene, "base", "Ribosomal") for gene in ribosomal),
        ("FTL", "required", "Too bright"),
        ("INS", "base", "Too dim"),
        ("GFP", "required", "Not in the reference"),
        ("GFP", "required", "Ensembl ids"),
        ("NOSUCHGENE", "base", "Not in the reference"),
    }
    assert "CD3E" not in set(checklist.genes["gene"])
    status = checklist.table.set_index("check")["status"]
    assert list(status[["Panel size", "Designable genes", "Mitochondrial"]]) == [
        "review",
        "not checked",
        "passed",
    ]
    assert not checklist.passed


def test_a_panel_chosen_under_the_rules_passes_them(pancreas):
    panel = ps.select_panel(pancreas, m=20, method="top-de", assay=ps.Fish(platform="merscope"))
    failed = ps.check_order(pancreas, None, panel).genes.query("role != 'best marker'")
    assert set(failed["check"]) <= {"Outdated symbols"}
    careless = ps.select_panel(pancreas, m=20, method="top-de")
    assert "INS" in set(ps.check_order(pancreas, None, careless, assay=ps.Fish()).genes["gene"])
    with pytest.raises(ps.PanelsmithError, match="not chosen for FISH"):
        ps.check_order(pancreas, None, careless)


@pytest.mark.slow
def test_the_cost_of_a_budget_is_the_gap_between_two_cross_validations():
    reference = ps.load_reference(simulate_counts(genes=400))
    tight, free = (ps.Fish(platform="other", max_load=most) for most in (120, None))
    cost = ps.budget_cost(reference, None, ps.select_panel(reference, m=6, assay=tight))
    within, without = (
        ps.cross_validate(reference, m=6, assay=a).as_measured.macro_f1 for a in (tight, free)
    )
    assert cost.cost == pytest.approx(without - within) and cost.cost > 0.1
    assert cost.load_within <= 120 < cost.load_without
    assert "The budget costs 0." in cost.verdict
    loose = ps.select_panel(reference, m=6, assay=ps.Fish(max_load=9000))
    assert "costs nothing" in ps.budget_cost(reference, None, loose).verdict


@pytest.mark.parametrize(("types", "genes"), [(2, 1), (100, 400)])
def test_the_bars_add_up_to_each_load(types, genes):
    values = np.random.default_rng(0).lognormal(0, 2, (types, genes))
    names = [f"<b>g{number}" for number in range(genes)]
    frame = pd.DataFrame(values, [str(number) for number in range(types)], names)
    figure = load_figure(PanelLoad(frame, tuple(names[: genes // 2]), 3000))
    drawn = np.sum([bar.x for bar in figure.data], axis=0)
    assert drawn == pytest.approx(np.sort(values.sum(axis=1))[::-1])
    assert len(figure.data) <= 10
    assert figure.data[0].text[0].startswith("&lt;b&gt;g")


def test_the_fewest_genes_are_blamed(counts):
    reference = ps.load_reference(counts)
    panel = ps.select_panel(reference, m=20)
    load = ps.check_order(reference, None, panel, assay=ps.Fish(max_load=1500)).load
    name = load.crowded[0]
    blamed = load.blamed(name)
    assert load.totals[name] - blamed.sum() <= 1500 < load.totals[name] - blamed.iloc[:-1].sum()
    assert blamed.min() >= load.by_gene.loc[name].drop(blamed.index).max()
