"""Fluorophores for a panel: the rules of the bench, and the mathematics against slow answers."""

import io
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.assays.facs.colours.assign import PHOTON_NOISE, ColourProblem, assign_dyes
from panelsmith.assays.facs.colours.conjugates import choose_conjugates
from panelsmith.assays.facs.colours.cytometers import detectors_of, presets, read_layout
from panelsmith.assays.facs.colours.dyes import Optics, dye_named, dye_table
from panelsmith.assays.facs.reagents import parse_antibodies
from panelsmith.cli import main
from panelsmith.project_file import project_json
from simulate_stains import simulate_stains

LINEAGES = ["CD3", "CD4", "CD14", "CD16", "CD19", "CD56", "HLA-DR"]
TWENTY = " ".join(LINEAGES) + " CD8 CD25 CD127 CD45RA CCR7 CD27 CD38 CD11c CD123 PD-1 CD28 IgD CD45"
LAYOUT = "405: 450/50\n488: 530/30 585/42\n640: 670/30"


@pytest.fixture(scope="module")
def blood():
    return ps.load_reference(simulate_stains(cells=150), "cell_type")


def dyes_of(plan):
    return dict(zip(plan.table["marker"], plan.table["fluorophore"], strict=True))


def rows_of(*dyes):
    return dye_table().index.get_indexer(dyes)


@pytest.mark.parametrize("cytometer", presets())
def test_every_cytometer_gives_each_colour_its_own_detector(blood, cytometer):
    plan = ps.plan_colours(blood, LINEAGES, cytometer=cytometer)
    assert plan.table["marker"].tolist() == [*LINEAGES, "Viability"]
    assert plan.table["detector"].is_unique and plan.table["detector"].all()
    assert all(dye in plan.grid.to_string() for dye in plan.table["fluorophore"])


def test_the_dim_antigen_gets_the_brighter_dye():
    for dim, bright in permutations(["CD34", "CD27"]):
        data = simulate_stains({"A": (dim, bright), "B": ()}, 200, antibodies=(dim, bright, "CD9"))
        data.X[:200, 0] = np.round(data.X[:200, 0] / 6)
        plan = ps.plan_colours(
            data, [dim, bright], cytometer="405: 525/50\n561: 585/15", viability="none"
        )
        assert dyes_of(plan)[dim] == "PE"
        assert plan.table["antigen"].tolist()[0] == "dim"


def test_a_file_that_lacks_a_marker_does_not_dim_it():
    first, second = (simulate_stains(cells=cells, seed=cells) for cells in (60, 900))
    second.obs["donor"] = np.resize(["a", "b", "c"], len(second))
    files = [first, second[:, second.var_names != "CD19"].copy()]
    alone, joined = (ps.plan_colours(data, ["CD19"], label="cell_type") for data in (first, files))
    assert joined.table["antigen"][0] == alone.table["antigen"][0] != "dim"


def test_an_awkward_pair_goes_on_markers_that_never_meet(blood):
    owned = [
        f"{name} {dye}" for name in ("CD3", "CD4", "CD19") for dye in ("PE", "PE-CF594", "APC")
    ]
    plan = ps.plan_colours(blood, ["CD3", "CD4", "CD19"], antibodies=owned, viability="none")
    assert "APC" in (dyes_of(plan)["CD3"], dyes_of(plan)["CD4"])


def test_spreading_is_a_risk_only_on_the_same_cells(blood):
    def risks(other):
        panel = ["CD3 PE-Cy5", f"{other} APC"]
        levels = {other: "dim", "CD3": "bright"}
        return ps.plan_colours(blood, panel, levels=levels, viability="none").risks

    assert risks("CD4")[["risk", "first"]].values.tolist() == [["spreading", "CD3 PE-Cy5"]]
    assert "spreading" not in risks("CD19")["risk"].tolist()


def test_a_dim_marker_of_a_few_cells_is_guarded():
    stained = {"T": ("CD3", "CD4"), "Treg": ("CD3", "CD4", "CD25"), "B": ()}
    data = simulate_stains(stained, [340, 60, 100], antibodies=("CD3", "CD4", "CD25", "CD9"))
    data.obs["cell_type"] = data.obs["cell_type"].astype(str).replace("Treg", "T")
    plan = ps.plan_colours(data, ["CD3 APC", "CD25 AF700"], levels={"CD25": "dim"})
    assert plan.risks[["first", "second", "same_cells"]].values.tolist() == [
        ["CD3 APC", "CD25 AF700", True]
    ]
    assert any("dim dye" in line and "CD25" in line for line in plan.warnings)


@pytest.mark.parametrize("cytometer", ["aria", "aurora"])
@pytest.mark.parametrize("pair", [("APC", "Alexa Fluor 647"), ("BV421", "Pacific Blue")])
def test_look_alikes_in_an_own_panel_are_named(blood, cytometer, pair):
    plan = ps.plan_colours(blood, [f"CD3 {pair[0]}", f"CD4 {pair[1]}"], cytometer=cytometer)
    assert (dyes_of(plan)["CD3"], dyes_of(plan)["CD4"]) == pair
    assert all(dye in plan.warnings[0] for dye in pair)
    apart = ps.plan_colours(blood, [f"CD3 {pair[0]}", f"CD19 {pair[1]}"], cytometer=cytometer)
    assert len(apart.risks) == 1
    assert cytometer == "aurora" or "will not work" in plan.headline


def test_a_sort_names_dyes_that_share_a_detector(blood):
    plan = ps.plan_sort(blood, None, "NK", antibodies=["CD56 APC", "CD3 AF647"])
    assert any("CD56 APC" in line and "CD3 AF647" in line for line in plan.warnings)


def test_owned_conjugates_are_used_first_and_never_clash(blood):
    owned = ["CD3 PE", "CD4 PE", "CD4 APC", "CD19 Alexa Fluor 647", "Zombie Aqua"]
    plan = ps.plan_colours(blood, ["CD3", "CD4", "CD19"], antibodies=owned)
    assert plan.table["source"].tolist().count("owned") == 3
    assert dyes_of(plan)["Viability"] == "Zombie Aqua"
    assert plan.table["detector"].is_unique
    assert any("Owned, but not used" in line for line in plan.notes)


def test_conjugates_are_matched_however_many_there_are():
    dyes = ["BUV395", "BV421", "BV510", "BV605", "BV711", "FITC", "PE", "PE-Cy7", "APC"]
    owned = {f"m{k}": dyes[: k + 1] for k in reversed(range(len(dyes)))}
    assert sorted(choose_conjugates(owned).values()) == sorted(dyes)


def test_a_fixed_dye_stays_under_any_name_of_its_marker(blood):
    plan = ps.plan_colours(blood, LINEAGES, fixed={"NCAM1": "fitc", "CD99": "PE"})
    assert dyes_of(plan)["CD56"] == "fitc" and plan.table["detector"].is_unique
    assert "CD99" in plan.warnings[-1]


def test_a_dye_outside_the_table_is_kept_and_named(blood):
    plan = ps.plan_colours(blood, ["CD3 Spark Violet 538", "CD4 Spark Violet 538", "CD19"])
    assert plan.risks["risk"].tolist() == ["cannot be told apart"]
    assert sum("Spark Violet 538" in line for line in plan.warnings) == 3
    assert "CD3 Spark Violet 538" in plan.controls["tube"].tolist()


def test_a_panel_of_only_unknown_dyes_and_markers_is_still_listed(blood):
    plan = ps.plan_colours(blood, ["Foo Spark Violet 538"], viability="none")
    assert dyes_of(plan) == {"Foo": "Spark Violet 538"}
    assert "cannot be placed" in plan.headline and "Foo" in ps.colour_sheet(plan)


def test_the_dump_is_one_colour(blood):
    plan = ps.plan_colours(blood, ["CD3", "CD4"], dump=["CD14", "CD19"])
    assert dyes_of(plan)["CD14"] == dyes_of(plan)["CD19"]
    assert plan.controls["kind"].tolist().count("single stain") == 4
    mixed = ps.plan_colours(blood, ["CD3"], dump=["CD14 FITC", "CD19 PE"])
    assert "CD19 PE" in mixed.warnings[0]


@pytest.mark.parametrize("viability", ["auto", "Zombie Violet"])
def test_viability_joins_the_dump_where_no_detector_is_left(blood, viability):
    options = {"cytometer": LAYOUT, "dump": ["CD14"], "viability": viability}
    plan = ps.plan_colours(blood, ["CD3", "CD4", "CD56"], **options)
    detector = plan.table.set_index("marker")["detector"]
    assert detector["Viability"] == detector["CD14"] and detector.nunique() == 4
    assert "will not work" not in plan.headline


def test_a_full_cytometer_drops_viability_aloud_and_refuses_more(blood):
    plan = ps.plan_colours(blood, LINEAGES[:4], cytometer=LAYOUT)
    assert "Viability" not in dyes_of(plan) and "viability" in plan.warnings[-1]
    with pytest.raises(ps.PanelsmithError, match="5 colours"):
        ps.plan_colours(blood, LINEAGES[:5], cytometer=LAYOUT)


def test_tubes_have_an_fmo_only_without_a_valley(blood):
    controls = ps.plan_colours(blood, ["CD3", "CD56", "CD117"]).controls
    assert controls["kind"].value_counts().to_dict() == {
        "unstained": 1, "single stain": 4, "FMO": 1, "sample": 1
    }  # fmt: skip
    assert "FMO CD117" in controls["tube"].tolist()


def test_a_sort_is_coloured_with_its_own_antibodies(blood):
    sort = ps.plan_sort(blood, None, "NK", antibodies=["CD56 PE", "CD3 PE", "CD3 APC"])
    assert dyes_of(ps.plan_colours(blood, sort, viability="none")) == {"CD56": "PE", "CD3": "APC"}


def test_a_facs_panel_from_rna_is_coloured(pbmc):
    plan = ps.plan_colours(pbmc, ps.select_panel(pbmc, m=6, assay=ps.Facs()))
    assert len(plan.table) == 7 and any("RNA" in line for line in plan.notes)


@pytest.mark.parametrize(
    ("markers", "options", "cause"),
    [
        ([], {}, "no markers"),
        ([f"CD{k}" for k in range(1, 32)], {}, "up to 30"),
        (["CD3", "DAPI", "Zombie NIR"], {}, "DAPI and Zombie NIR"),
        (["CDD3"], {}, "CDD3"),
        (["CD3", "FITC"], {}, "FITC"),
        (["CD3 PE", "CD3 APC"], {}, "APC and PE"),
        (["CD3"], {"cytometer": "calibur"}, "aurora"),
        (["CD3"], {"cytometer": "530/30"}, "without a laser"),
    ],
)
def test_mistakes_are_named(blood, markers, options, cause):
    with pytest.raises(ps.PanelsmithError, match=cause):
        ps.plan_colours(blood, markers, **options)


@pytest.mark.parametrize(
    "text",
    [
        "CD3\tFITC\tUCHT1\nCD4\tPE\tRPA-T4\nCD28\tAPC\tCD28.2",
        "CD3, FITC, UCHT1\nCD4, PE, RPA-T4\nCD28, APC, CD28.2",
        "CD3 FITC UCHT1\nCD4 PE RPA-T4\nCD28 APC CD28.2",
        "UCHT1;CD3;FITC\nRPA-T4;CD4;PE\nCD28.2;CD28;APC",
        "CD3,UCHT1,FITC,BioLegend\nCD4,RPA-T4,PE,BD\nCD28,CD28.2,APC,BD",
        "CD3,FITC,MEM-57\nCD4,PE,MEM-16\nCD28,APC,CD28.2",
        "Antigen,Fluorochrome,Clone\nCD3,FITC,UCHT1\nCD4,PE,RPA-T4\nCD28,APC,CD28.2",
    ],
)
def test_pasted_rows_lose_their_clones(blood, text):
    assert len(parse_antibodies(text)) == 3
    plan = ps.plan_colours(blood, text, viability="none")
    assert dyes_of(plan) == {"CD3": "FITC", "CD4": "PE", "CD28": "APC"}


@pytest.mark.parametrize(
    "text",
    [
        "405 nm: 450/50\n488: 488/10, 530/30, 585/42\n640: 670/30",
        "Laser;Filter\nViolet;450/50\nBlue;530/30\nblue;585/42 BP\nRed;670/30",
        "Laser,Filter\n405,425-475\n488,515-545 nm\n488,585/42\n640,670-30\n640,none",
        "Our sorter\n\nLaser Name,Wavelength,Mirror,Filter\nV,405,,450/50 BP\n"
        "B,488,550 LP,585/42 BP\n,,505 LP,530/30 BP\nR,640,,670/30 BP",
    ],
)
def test_a_layout_is_read_however_it_is_written(text):
    assert read_layout(text.encode(), "ours.csv") == LAYOUT


@pytest.mark.parametrize("row", ["green,585/42", "488,585", "488,LP 670"])
def test_a_row_of_a_layout_is_never_skipped_or_put_on_another_laser(row):
    with pytest.raises(ps.PanelsmithError, match=row.split(",")[1]):
        read_layout(f"Laser,Filter\n405,450/50\n{row}".encode(), "ours.csv")


def test_every_dye_is_found_by_each_of_its_names():
    for name, also in dye_table()["also"].items():
        assert {dye_named(one) for one in (name.lower(), *filter(None, also.split("|")))} == {name}


def test_noise_is_that_of_unmixed_photon_counts():
    optics, panel = Optics(*detectors_of("aurora")), rows_of("PE", "PE-CF594", "APC")
    problem = ColourProblem(optics, np.array([9.0, 1, 1]), 1 - np.eye(3), np.empty(0))
    background, spread = (part[0] for part in problem.noise(panel[None]))
    seen, rng = optics.signatures[panel], np.random.default_rng(0)
    light = 9 * optics.brightness[panel[0]] * seen[0]
    events = rng.poisson(light / PHOTON_NOISE, (40_000, len(light))) * PHOTON_NOISE
    events += rng.normal(size=events.shape)
    unmixed = np.linalg.lstsq(seen.T, events.T, rcond=None)[0]
    assert unmixed.var(axis=1)[1:] == pytest.approx((background + spread[:, 0])[1:], rel=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_is_as_good_as_brute_force(seed):
    rng, optics = np.random.default_rng(seed), Optics(*detectors_of(("aria", "aurora")[seed % 2]))
    offered = rng.choice(np.flatnonzero(dye_table()["use"] == "common"), 8, replace=False)
    price = np.full((4, len(dye_table())), np.inf)
    price[:, offered[optics.detector[offered] >= 0]] = 0
    overlap = np.triu(rng.random((4, 4)), 1)
    problem = ColourProblem(optics, rng.uniform(1, 20, 4), overlap + overlap.T, price)
    best = problem.cost(np.array([*permutations(np.flatnonzero(price[0] == 0), 4)])).min()
    assert problem.cost(assign_dyes(problem)[None])[0] == pytest.approx(best, rel=0.01)


def test_the_command_line_and_a_project_give_the_same_plan(tmp_path, capsys):
    simulate_stains(cells=150).write_h5ad(file := tmp_path / "blood.h5ad")
    (layout := tmp_path / "ours.txt").write_text(LAYOUT)
    plan = ps.plan_colours(file, ["CD3", "CD4 PE"], cytometer=layout)
    words = ["--markers", "CD3, CD4 PE", "--cytometer", str(layout)]
    assert main(["colours", str(file), *words, "--out", str(tmp_path / "a.xlsx")]) == 0
    assert "Tubes" in pd.read_excel(tmp_path / "a.xlsx", sheet_name=None)
    layout.unlink()
    reference = ps.load_reference(file)
    study = replace(ps.Study(), colours=plan.settings)
    (project := tmp_path / "a.panelsmith.json").write_bytes(project_json(study.recorded(reference)))
    assert main(["colours", str(project)]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert printed["fluorophore"].tolist() == plan.table["fluorophore"].tolist()


def test_the_command_colours_the_sort_that_the_same_words_plan(tmp_path, capsys):
    simulate_stains(cells=150).write_h5ad(file := tmp_path / "blood.h5ad")
    markers = []
    for words in (["sort", "--show", "stains"], ["colours", "--viability", "none"]):
        assert main([*words, str(file), "--target", "NK", "--target", "B"]) == 0
        markers.append(pd.read_csv(io.StringIO(capsys.readouterr().out))["marker"].tolist())
    assert markers[0] == markers[1]
    assert main(["sort", str(file), "--target", "B", "--gating-ml", str(file)]) == 1
    assert "overwrite" in capsys.readouterr().err


def test_the_sheet_keeps_names_as_text(blood):
    sheet = ps.colour_sheet(ps.plan_colours(blood, ["<b>x</b> PE", "CD3"]))
    assert "<b>x" not in sheet and "Unstained" in sheet


def test_twenty_colours_on_measured_signatures(pbmc, shared):
    file = shared / "formats/dyes/Aurora_spectral_reference_library.csv"
    measured = pd.read_csv(file, index_col=0).rename(index=dye_named).fillna(0)
    dyes = ps.plan_colours(pbmc, TWENTY, cytometer="aurora").table["fluorophore"]
    seen = measured[~measured.index.duplicated()].loc[dyes].to_numpy()
    seen = seen / np.linalg.norm(seen, axis=1, keepdims=True)
    assert np.linalg.cond(seen) < 6 and np.triu(seen @ seen.T, 1).max() < 0.8


@pytest.mark.parametrize(("name", "detectors"), [("Fortessa", 16), ("CytoFlex", 19)])
def test_real_exports_of_layouts(blood, shared, name, detectors):
    file = shared / f"formats/dyes/cytometer_{name}.csv"
    plan = ps.plan_colours(blood, TWENTY.split()[:12], cytometer=file)
    assert plan.settings.cytometer.count("/") == detectors
    assert plan.table["detector"].is_unique and len(plan.table) == 13
