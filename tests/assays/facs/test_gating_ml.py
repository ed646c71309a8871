"""Plans from cytometry files: what may be a gate, and Gating-ML as FlowKit reads it."""

import flowio
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.cli import main
from simulate_stains import simulate_stains

TYPES = np.resize(["CD4 T", "CD8 T", "B", "NK"], 2000)
STAINS = {"CD3": ["CD4 T", "CD8 T"], "CD4": ["CD4 T"], "CD19": ["B"], "CD56": ["NK"]}
CHANNELS = ["FITC-A", "PE-A", "BV421-A", "APC-A"]
SPILL = np.eye(4) + np.array([[0, 3, 0, 0], [1, 0, 0, 1], [2, 0, 0, 0], [0, 1, 1, 0]]) / 10


def events(gain=1, seed=0):
    rng = np.random.default_rng(seed)
    stained = np.transpose([np.isin(TYPES, some) for some in STAINS.values()])
    signal = stained * rng.lognormal(8, 0.8, stained.shape) * gain
    return signal + rng.normal(100 * gain, 150, stained.shape)


def write(path, values, channels=CHANNELS, markers=tuple(STAINS), spill=None):
    keywords = {}
    if spill is not None:
        values = values @ spill
        keywords["SPILLOVER"] = ",".join(map(str, [4, *channels, *spill.ravel()]))
    with path.open("wb") as file:
        flowio.create_fcs(file, values.ravel().tolist(), channels, list(markers), keywords)
    return path


def labelled(path):
    table = pd.DataFrame({"label": TYPES}).to_csv(index=False).encode()
    return ps.join_labels(ps.open_source(path), table, "labels.csv", by_position=True)


def read_back(plan, path, gate):
    flowkit = pytest.importorskip("flowkit", reason="FlowKit is installed only beside pandas 2")
    path.with_suffix(".xml").write_text(ps.gating_ml(plan), encoding="utf-8")
    strategy = flowkit.parse_gating_xml(str(path.with_suffix(".xml")))  # It checks the schema.
    return strategy.gate_sample(flowkit.Sample(str(path))).get_gate_membership(gate)


@pytest.mark.parametrize("spill", [None, SPILL])
@pytest.mark.parametrize("dump", [(), ("CD19", "CD56")])
def test_an_independent_reader_collects_the_same_events(tmp_path, spill, dump):
    path = write(tmp_path / "tube.fcs", events(), spill=spill)
    plan = ps.plan_sort(labelled(path), None, ["CD4 T", "CD8 T"], 4, dump=dump)
    assert plan.summary["f1"].min() > 0.9
    assert plan.warnings == [] or "dump channel needs one fluorophore" in plan.warnings[0]
    for target in plan.targets:
        ours = plan.apply(path, target)
        assert (read_back(plan, path, target.replace(" ", "_")) == ours).all()


def test_an_event_on_an_edited_threshold_falls_on_the_same_side(tmp_path):
    path = write(tmp_path / "tube.fcs", events().round(-2))
    plan = ps.plan_sort(labelled(path), None, "NK", thresholds={"NK": {"CD56+": 2000, "CD3-": 100}})
    assert (read_back(plan, path, "NK") == plan.apply(path)).all()


def test_each_sample_gets_the_tree_with_its_own_thresholds(tmp_path):
    paths = [write(tmp_path / f"day{k}.fcs", events(k, k)) for k in (1, 12)]
    plan = ps.plan_sort([labelled(path) for path in paths], None, "B")
    assert plan.is_placed
    for path, name in zip(paths, plan.cells.donor_names, strict=True):
        assert (read_back(plan, path, f"{name.replace('.', '_')}_B") == plan.apply(path)).all()


@pytest.mark.slow
def test_a_real_file_is_gated_alike(shared, tmp_path):
    (path := tmp_path / "real.fcs").write_bytes((shared / "formats/fcs/68983.fcs").read_bytes())
    labels = (shared / "formats/fcs/68983_gatingResult.csv").read_bytes()
    source = ps.join_labels(ps.open_source(path), labels, "labels.csv", by_position=True)
    plan = ps.plan_sort(source, None, "NK cells")
    assert (read_back(plan, path, "NK_cells") == plan.apply(path)).all()


def test_only_cytometry_is_exported():
    with pytest.raises(ps.PanelsmithError, match=r"FCS data.*antibody counts"):
        ps.gating_ml(ps.plan_sort(simulate_stains(cells=50), None, "B"))


def test_flowjos_headings_give_the_marker_its_dye_and_its_channel(tmp_path):
    headings = [f"Comp-{one} :: {marker}" for one, marker in zip(CHANNELS, STAINS, strict=True)]
    table = pd.DataFrame(events(), columns=headings).assign(Population=TYPES)
    table.to_csv(file := tmp_path / "export.csv", index=False)
    stains = ps.plan_sort(file, "Population", "CD4 T", 2).stains
    assert stains[["marker", "fluorophore"]].values.tolist() == [["CD3", "FITC"], ["CD4", "PE"]]
    words = ["sort", str(file), "--label", "Population", "--target", "B", "--gating-ml"]
    assert main([*words, str(tmp_path / "plan.xml")]) == 0
    assert '"Comp-BV421-A"' in (tmp_path / "plan.xml").read_text()


@pytest.mark.parametrize(
    "name",
    ["Size (FSC)", "Eccentricity (SSC (Imaging))", "LightLoss (Violet)-A", "optSNE_1", "FITC-W"],
)
def test_what_an_instrument_or_a_program_computed_is_no_gate(tmp_path, name):
    channels = [*CHANNELS[:3], name]
    path = write(tmp_path / "tube.fcs", events(), channels, channels)
    assert name not in ps.plan_sort(labelled(path), None, "NK").markers


def test_raw_spectral_detectors_are_refused_even_under_a_markers_name(tmp_path):
    channels = [f"V{k}-A" for k in range(1, 13)]
    path = write(tmp_path / "raw.fcs", np.tile(events(), 3), channels, [*STAINS, *channels[4:]])
    with pytest.raises(ps.PanelsmithError, match=r"raw spectral.*Unmix"):
        ps.plan_sort(labelled(path), None, "B")


def test_two_channels_of_one_antigen_are_no_spillover(tmp_path):
    values = events()
    values[:, 1] = values[:, 2] / 3
    path = write(tmp_path / "tube.fcs", values, markers=["CD3", "CD19", "CD19", "CD56"])
    plan = ps.plan_sort(labelled(path), None, "B", antibodies=["CD19 (PE-A)"])
    assert plan.markers == ["CD19 (PE-A)"] and plan.warnings == []
