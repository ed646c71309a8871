import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.evidence.query import open_query
from panelsmith.evidence.run import call_run
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.genes.identify import read_genes
from panelsmith.genes.joint import genes_of_probe
from panelsmith.genes.match import shared_columns


@pytest.mark.parametrize(
    ("probe", "genes"),
    [
        ("FCGR3A/B", "FCGR3A FCGR3B"),
        ("XCL1/2", "XCL1 XCL2"),
        ("TPSAB1/B2", "TPSAB1 TPSB2"),
        ("CCL3/L1/L3", "CCL3 CCL3L1 CCL3L3"),
        ("HLA-DQB1/2", "HLA-DQB1 HLA-DQB2"),
        ("KRT6A/B/C", "KRT6A KRT6B KRT6C"),
        ("CXCL1/2/3", "CXCL1 CXCL2 CXCL3"),
        ("MAP1LC3B/2", "MAP1LC3B MAP1LC3B2"),
        ("IFNA1/13", "IFNA1 IFNA13"),
        ("Lyz1/2", "Lyz1 Lyz2"),
        ("S100A8 / S100A9", "S100A8 S100A9"),
        ("FCGR3A", ""),
        ("FCGR3A/", ""),
        ("T/NK", ""),
        ("n/a", ""),
    ],
)
def test_a_joint_name_gives_its_genes(probe, genes):
    assert genes_of_probe(probe) == genes.split()


def test_a_joint_probe_of_the_base_panel_measures_all_its_genes(pbmc):
    base = ["FCGR3A/B", "XCL1/2"]
    panel = ps.select_panel(pbmc, m=3, base=base, prefer=["FCGR3A", "XCL2"], method="top-de")
    assert {"FCGR3A", "XCL1", "XCL2"} <= set(panel.base)
    assert not set(panel.genes) & set(panel.base)


def test_a_joint_probe_of_a_run_stands_once_for_one_of_its_genes():
    ours = read_genes(pd.DataFrame(index=["CD3E", "FCGR3A", "XCL1", "XCL2", "CCL3", "CCL3L1"]))
    run = read_genes(pd.DataFrame(index=["XCL1/2", "FCGR3A/B", "CD3E", "CCL3/L1/L3", "CCL3"]))
    assert shared_columns(ours, run).tolist() == [2, 1, 0, -1, 4, 3]
    assert shared_columns(ours, run, markers=[3]).tolist() == [2, 1, -1, 0, 4, 3]


@pytest.mark.parametrize("markers", [None, ["CD3E", "MS4A1", "FCGR3A", "FCGR3B", "LYZ"]])
def test_a_run_compares_a_joint_probe_with_the_sum_of_its_genes(markers, tmp_path):
    genes = ["CD3E", "MS4A1", "FCGR3A", "FCGR3B", "LYZ"]
    types = np.arange(600) % 5  # Each gene marks one type.
    counts = np.random.default_rng(0).poisson(0.1 + 8 * np.eye(5)[types])
    cells = pd.DataFrame(counts, pd.Index([f"c{k}" for k in range(600)], name="cell"), genes)
    added = cells.assign(FCGR3A=cells["FCGR3A"] + cells["FCGR3B"]).drop(columns="FCGR3B")
    added.rename(columns={"FCGR3A": "FCGR3A/B"}).to_csv(tmp_path / "run.csv")
    runs = []
    for table in (cells, added):
        table.assign(cell_type=[f"type {k}" for k in types]).to_csv(tmp_path / "reference.csv")
        reference = ps.load_reference(tmp_path / "reference.csv", "cell_type")
        columns = markers and reference.genes.positions(list(table))
        query = open_query(tmp_path / "run.csv", reference)
        runs.append(call_run(reference, query, InspectorSettings(), columns))
    pd.testing.assert_frame_equal(runs[0].probes, runs[1].probes)
    assert runs[0].table["best_type"].equals(runs[1].table["best_type"])
    assert "FCGR3A + FCGR3B" in " ".join(runs[0].notes) and not runs[0].missing
