from io import BytesIO, StringIO
from itertools import combinations, permutations
from zipfile import ZipFile

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.assays.fish.placement import PlacementCosts, place_genes
from panelsmith.cli import main
from panelsmith.project_file import parse_project, project_json

# Mean counts in the types A to D. Every other type has a trace.
RATES = {
    "INS": ("A", 300),
    "PDX1": ("A", 2),
    "GCG": ("B", 100),
    "ARX": ("B", 1),
    "SST": ("C", 50),
    "HHEX": ("C", 3),
    "KRT19": ("D", 20),
    "CFTR": ("D", 8),
    **dict.fromkeys(("TP53", "MYC", "EGFR", "KRAS", "PTEN", "BRAF", "NOTCH1"), ("ABCD", 5)),
}


@pytest.fixture(scope="module")
def cells():
    types = np.repeat(list("ABCD"), 80)
    means = [[rate if t in on else rate / 500 for on, rate in RATES.values()] for t in types]
    obs = pd.DataFrame({"cell_type": types}, index=[f"c{n}" for n in range(len(types))])
    counts = np.random.default_rng(0).poisson(means).astype(np.float32)
    return ad.AnnData(counts, obs=obs, var=pd.DataFrame(index=list(RATES)))


@pytest.fixture(scope="module")
def tissue(cells):
    return ps.load_reference(cells, "cell_type", species="human")


def panel_of(reference, genes, platform="rnascope", base=(), **settings):
    genes = list(RATES)[:genes] if isinstance(genes, int) else genes
    fish = ps.Fish(platform=platform, **settings)
    return ps.select_panel(
        reference, m=len(genes), require=genes, base=base, keep_absent=True, assay=fish
    )


def planned(reference, genes, platform="rnascope", **options):
    plan = ps.plan_imaging(reference, panel_of(reference, genes, platform), **options)
    assert not plan.table.duplicated(["round", "channel"]).any()
    assert not plan.table.duplicated(["round", "tag"]).any()
    return plan, plan.table.set_index("gene")


def random_costs(seed, genes, rounds, channels):
    rng = np.random.default_rng(seed)
    beside, apart = np.triu(
        rng.random((2, genes, genes)) * (rng.random((2, genes, genes)) < 0.5), 1
    )
    allowed = np.ones((genes, rounds, channels), dtype=bool)
    allowed[: seed % 3] = rng.random((seed % 3, rounds, channels)) < 0.4
    neighbours = abs(np.subtract.outer(range(channels), range(channels))) == 1
    exclusive = ([0, genes - 1],) if seed % 2 else ()
    channel = rng.normal(size=(genes, channels))
    return PlacementCosts(channel, 3 * beside, apart, neighbours, allowed, exclusive)


def cost_by_hand(costs, places):
    if not all(costs.allowed[gene, r, c] for gene, (r, c) in enumerate(places)):
        return np.inf
    total = sum(costs.channel[gene, c] for gene, (_, c) in enumerate(places))
    for one, other in combinations(range(len(places)), 2):
        if places[one][0] != places[other][0]:
            total += costs.apart[one, other]
        elif [one, other] in costs.exclusive:
            return np.inf
        elif abs(places[one][1] - places[other][1]) == 1:
            total += costs.beside[one, other]
    return total


def places_of(found):
    return list(zip(found.rounds, found.channels, strict=True))


@pytest.mark.parametrize("shape", [(4, 1, 4), (5, 2, 3), (6, 3, 2), (4, 3, 3), (3, 4, 1)])
@pytest.mark.parametrize("seed", range(6))
def test_the_integer_program_finds_what_brute_force_does(seed, shape):
    costs = random_costs(seed, *shape)
    every = permutations(np.ndindex(shape[1:]), shape[0])
    best, found = min(cost_by_hand(costs, places) for places in every), place_genes(costs)
    if np.isinf(best):
        assert found is None
    else:
        assert found.proven and len(set(places_of(found))) == shape[0]
        assert cost_by_hand(costs, places_of(found)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_plan_keeps_every_demand_and_no_exchange_improves_it(seed):
    costs = random_costs(seed, 26, 7, 4)
    found = place_genes(costs)
    places = places_of(found)
    cost = cost_by_hand(costs, places)
    assert np.isfinite(cost) and len(set(places)) == 26 and not found.proven
    for one, other in combinations(places, 2):
        exchanged = [{one: other, other: one}.get(place, place) for place in places]
        assert cost_by_hand(costs, exchanged) >= cost - 1e-9


def test_spare_rounds_come_last(tissue):
    _, table = planned(tissue, ["INS"], rounds=3)
    assert table["round"].tolist() == [1]


def test_the_brightest_gene_goes_where_tissue_glows_and_the_dimmest_far_from_it(tissue):
    _, table = planned(tissue, ["INS", "ARX", "HHEX", "KRT19"], channels=4)
    assert table.loc[["INS", "ARX"], "channel"].tolist() == ["Opal 520", "Opal 690"]
    _, table = planned(tissue, ["INS", "ARX"], channels=["488", "Cy5"], background={"Cy5": 2})
    assert table.loc["INS", "channel"] == "Cy5"


def test_a_bright_gene_is_not_beside_a_dim_one_in_the_same_cells(tissue):
    plan, table = planned(tissue, ["INS", "PDX1", "GCG", "ARX"])
    place = table["channel"].map(plan.layout.channels.index)
    assert abs(place["INS"] - place["PDX1"]) > 1 and abs(place["GCG"] - place["ARX"]) > 1
    assert "bleed" not in {risk.kind for risk in plan.risks}


def test_a_move_is_obeyed_and_its_risks_are_named(tissue):
    moves = {"PDX1": "488", "ins": "Cy3"}
    plan, table = planned(tissue, ["INS", "PDX1", "SST"], in_channel=moves)
    assert table.loc[["PDX1", "INS"], "channel"].tolist() == ["Opal 520", "Opal 570"]
    risks = {risk.kind: risk for risk in plan.risks}
    assert risks["background"].gene == "PDX1" and risks["bleed"][1:4] == ("PDX1", "INS", "A")
    assert risks["bleed"].ratio == pytest.approx(150, rel=0.2)
    assert f"{risks['bleed'].ratio:.0f} times" in ps.bench_sheet(plan)


def test_genes_that_are_read_together_share_a_round_or_are_named(tissue):
    group = ["INS", "GCG", "SST", "KRT19"]
    _, table = planned(tissue, 12, read_together=[group])
    assert table.loc[group, "round"].nunique() == 1
    plan, _ = planned(tissue, 8, read_together=[["INS", "GCG"]], in_round={"INS": 1, "GCG": 2})
    assert [{r.gene, r.other} for r in plan.risks if r.kind == "apart"] == [{"INS", "GCG"}]


@pytest.mark.parametrize("kit", ["multiplex", "hiplex", "hcr"])
def test_every_kit_takes_three_channels_in_four_rounds(tissue, kit):
    _, table = planned(tissue, 12, kit=kit, channels=3, rounds=4)
    assert table["round"].value_counts().to_dict() == {1: 3, 2: 3, 3: 3, 4: 3}
    assert table["channel"].nunique() == 3


def test_a_hiplex_tail_fixes_round_and_dye_and_an_owned_probe_keeps_it(tissue):
    plan, table = planned(tissue, 12, owned_probes={"INS": "t7"})
    assert list(table["tag"]) == [f"T{n}" for n in range(1, 13)]
    assert table.loc["INS", ["round", "channel", "probe"]].tolist() == [2, "650", "Hs-INS-T7"]
    assert plan.order.set_index("probe").loc["Hs-INS-T7", "use"] == "target, already owned"


def test_two_owned_probes_of_one_amplifier_take_different_rounds(tissue):
    _, table = planned(tissue, 6, "hcr", owned_probes={"INS": "B2", "PDX1": "B2"})
    assert set(table.loc[["INS", "PDX1"], "tag"]) == {"B2"}
    assert table.loc["INS", "round"] != table.loc["PDX1", "round"]


@pytest.mark.parametrize(("genes", "channels"), [(2, 2), (4, 4), (12, 4)])
def test_each_tag_in_use_has_a_negative_control_and_none_has_two_positives(tissue, genes, channels):
    plan, table = planned(tissue, genes, channels=channels)
    uses = dict(list(plan.controls.groupby("use")))
    assert set(uses["negative control"]["probe"]) == {f"dapB-{tag}" for tag in table["tag"]}
    positive = uses["positive control"]
    assert positive["tag"].is_unique and set(positive["tag"]) <= set(table["tag"])
    assert list(positive["gene"]) == ["POLR2A", "PPIB", "UBC"][:channels]


def test_a_transgene_and_a_base_panel_take_channels_too(tissue):
    plan = ps.plan_imaging(tissue, panel_of(tissue, ["INS", "GFP"], base=["SST"]))
    probes = plan.table.set_index("gene")["probe"].str[:-3]
    assert probes.to_dict() == {"INS": "Hs-INS", "GFP": "GFP", "SST": "Hs-SST"}
    assert any("GFP" in note for note in plan.notes) and any("SST" in note for note in plan.notes)


def test_the_second_grid_shows_each_gene_in_its_own_type(tissue):
    plan, _ = planned(tissue, 8)
    assert plan.levels.idxmax().to_dict() == {gene: RATES[gene][0] for gene in list(RATES)[:8]}
    assert ((plan.levels > 0.2).sum() == 1).all()


def test_six_rnascope_genes_are_said_to_need_another_kit(tissue):
    def kit(genes, **settings):
        panel = panel_of(tissue, genes, **settings)
        checks = ps.check_order(tissue, None, panel).table.set_index("check")
        return checks.loc["Kit", "status"], "HiPlex" in " ".join(panel.notes)

    assert kit(4) == kit(6, kit="hiplex") == ("passed", False)
    assert kit(6) == ("review", True)
    assert kit(6, kit="multiplex")[0] == kit(6, kit="hiplex", rounds=1)[0] == "review"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 1}, "6 genes do not fit in 1 round"),
        ({"channels": 0}, "channels must be 1 or more"),
        ({"channels": 7}, "4 channels in a round"),
        ({"channels": ["488", "FITC", "Cy5"]}, "488 and FITC"),
        ({"in_round": {"INS": 3}}, "INS is to be in round 3"),
        ({"in_channel": {"INS": "purple"}}, "no channel 'purple'"),
        ({"kit": "hiplex", "owned_probes": {"INS": "C2"}}, "no tail 'C2'"),
        ({"owned_probes": {"INS": "T1", "GCG": "T1"}}, "INS and GCG"),
        ({"owned_probes": {"INS": "T1"}, "in_round": {"INS": 2}}, "tail T1"),
        ({"colours": 3}, "no option colours"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_with_its_cause(tissue, options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        planned(tissue, 6, **options)


def test_an_owned_tail_brings_its_round_of_the_kit_unless_its_gene_is_gone(tissue):
    _, table = planned(tissue, 3, owned_probes={"INS": "T10"})
    assert table.loc["INS", "channel"] == "550" and set(table["tag"]) < {"T9", "T10", "T11", "T12"}
    assert planned(tissue, 3, owned_probes={"INS": "T10", "GCG": "T1"})[0].layout.rounds == 2
    plan, table = planned(tissue, 3, owned_probes={"CFTR": "T10"})
    assert set(table["tag"]) < {"C1", "C2", "C3", "C4"} and "CFTR" in plan.notes[0]


def test_no_gene_is_put_in_the_channel_of_dapi(tissue):
    assert planned(tissue, 2, channels="DAPI, Cy5, 488")[0].layout.channels == ("488", "Cy5")


def test_the_bundle_has_the_probes_the_sheet_and_for_hcr_the_designers_list(tissue):
    panel = panel_of(tissue, 4, "hcr", owned_probes={"INS": "B3"})
    files = ps.order_bundle(tissue, None, panel).files
    tags = ps.plan_imaging(tissue, panel).table.set_index("gene")["tag"]
    designs = pd.read_csv(BytesIO(files["hcr_probe_designer.csv"]), index_col="gene_symbol")
    assert designs["channel"].to_dict() == tags.drop("INS").to_dict()
    probes = pd.read_csv(BytesIO(files["probes.csv"]))
    assert {"positive control", "negative control"} < set(probes["use"])
    sheet = files["bench_sheet.html"].decode()
    assert all(probe in sheet for probe in probes["probe"]) and "unverified" in sheet
    assert "hcr_probe_designer.csv" not in ps.order_bundle(tissue, None, panel_of(tissue, 4)).files


def test_users_text_stays_text_on_the_sheet(tissue):
    plan, _ = planned(tissue, ["INS", "<b>x"], channels=["<i>488", "Cy5"], negative_control="<u>")
    assert not any(tag in ps.bench_sheet(plan) for tag in ("<b>", "<i>", "<u>"))


def test_a_project_keeps_the_plan_and_a_move_keeps_the_genes(cells, tmp_path, capsys):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    reference = ps.load_reference(tmp_path / "cells.h5ad")
    panel = panel_of(reference, 6, channels=["488", "Cy3", "Cy5"], read_together=[["INS", "SST"]])
    study = ps.Study(design=panel.design).recorded(reference, panel)
    study = study.changed("fish.in_channel", {"ARX": "488"})
    assert list(study.genes) == panel.genes
    assert parse_project(project_json(study), "saved").fish == study.fish
    (project := tmp_path / "work.panelsmith.json").write_bytes(project_json(study))
    command = ["order", str(project), "--in-round", "INS", "2", "--show", "plan"]
    assert main([*command, "--out", str(tmp_path / "order.zip")]) == 0
    table = pd.read_csv(StringIO(capsys.readouterr().out), index_col="gene")
    assert table.loc["ARX", "channel"] == "488" and set(table.loc[["INS", "SST"], "round"]) == {2}
    with ZipFile(tmp_path / "order.zip") as order:
        assert set(table["probe"]) < set(pd.read_csv(order.open("probes.csv"))["probe"])
    assert main(["order", str(tmp_path / "cells.h5ad"), "--channels", "3"]) == 1
    assert "--platform rnascope" in capsys.readouterr().err
