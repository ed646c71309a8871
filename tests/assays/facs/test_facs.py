import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.assays.facs.markers import antigen_key, is_stain
from simulate import simulate_counts


@pytest.mark.parametrize(
    "names",
    [
        ("CD8", "CD8a", "cd8", "anti-human CD8α FITC", "CD8_TotalSeqB", "CD8.1", "adt_CD8A"),
        ("CD56", "NCAM1", "CD56(NCAM)Recombinant", "CD56-2", "BV421 CD56"),
        ("HLA-DR", "HLA.DR-AB", "HLA-DR PE-Cy7", "HLA-DRA"),
        ("NK1.1", "NK1/1", "Klrb1c"),
        ("CD197", "CCR7", "CD197 (CCR7)"),
    ],
)
def test_spellings_of_one_antigen(names):
    assert len(set(map(antigen_key, names))) == 1


def test_different_antigens_stay_apart():
    names = [
        "CD4",
        "CD45",
        "CD45RA",
        "CD45RO",
        "CD45.1",
        "CD45.2",
        "CD1a",
        "CD1c",
        "CD11b",
        "CD11c",
        "Notch1",
        "Notch3",
        "抗体",
        "标记",
    ]
    assert len(set(map(antigen_key, names))) == len(names)


def test_what_is_no_stain():
    others = (
        "FSC-A;SSC-B-H;FS Lin;Time;Event_length;l/d;Live/Dead Aqua;Zombie NIR;7-AAD;DAPI;DNA1;"
        "HTO_3;Hashtag1;IgG1_control_TotalSeqB;Mouse IgG2a;Rat-IgG2b;IgG1;Isotype_HTK888"
    )
    assert [name for name in others.split(";") if is_stain(name)] == []
    stains = [
        "CD3",
        "GFP",
        "IgG",
        "IgD",
        "TIM-3",
        "Tim4",
        "SSEA-4",
        "PD-1",
        "LDLR",
        "Siglec-F",
        "FITC-A",
        "DNAM-1",
        "CD25 BC96",
        "H-2Ld",
        "Histamine H4R",
    ]
    assert [name for name in stains if not is_stain(name)] == []


def test_scatter_and_empty_detectors_are_never_colours():
    channels = {"FSC-A": "FSC-A", "Viability": "V1-A", "PE-A": "PE-A", "CD3": "B1-A", "CD4": "R1-A"}
    wanted = np.arange(400) < 200
    values = np.random.default_rng(0).normal(0, 100, (400, 5))
    values[wanted] += [9000, 9000, 9000, 150, 0]
    obs = pd.DataFrame({"type": np.where(wanted, "T", "B")}, np.arange(400).astype(str))
    data = ad.AnnData(values, obs, pd.DataFrame({"channel": channels}))
    assert ps.plan_sort(data, "type", "T", 1, values="intensity").markers == ["CD3"]
    listed = ps.plan_sort(data, "type", "T", 1, values="intensity", antibodies=["PE-A", "CD3"])
    assert listed.markers == ["PE-A"]


@pytest.mark.slow
def test_rna_offers_surface_markers_once_each(pbmc):
    limits = ps.Facs().limits(pbmc)
    allowed = set(pbmc.genes.names[limits.allowed])
    assert {"CD14", "MS4A1", "NCAM1", "CD4"} <= allowed
    assert not {"LYZ", "GNLY", "CD79A", "CD74", "B2M", "ACTB"} & allowed
    assert len({"CD3D", "CD3E", "CD3G"} & allowed) == 1
    panel = ps.select_panel(pbmc, m=8, method="top-de", assay=ps.Facs())
    assert set(panel.genes) <= allowed
    assert any("hypothesis" in note for note in panel.notes)


def test_the_labs_list_is_accounted_for(pbmc):
    stock = ps.Facs(["CD56", "anti-CD3 FITC", "cd20", "GNLY", "CD45RA", "CD999"]).stock(pbmc)
    assert set(stock.markers.index) == {"NCAM1", "CD3D", "CD3E", "CD3G", "MS4A1", "GNLY"}
    assert stock.markers["name"]["NCAM1"] == "CD56 (NCAM1)"
    assert [note.split(": ")[1] for note in stock.notes] == [
        "4 of 6.",
        "GNLY.",
        "CD45RA.",
        "CD999.",
    ]


def test_mouse_markers_go_by_their_usual_names():
    data = simulate_counts(markers=1, genes=6)
    data.var_names = ["Ly6g", "Klrb1c", "Itgam", "Actb", "Gapdh", "Lyz2"]
    markers = ps.Facs().stock(ps.load_reference(data)).markers
    assert markers["name"].tolist() == ["Ly-6G (Ly6g)", "NK1.1 (Klrb1c)", "CD11b (Itgam)"]


def test_unknown_genes_need_a_list(counts):
    with pytest.raises(ps.PanelsmithError, match="List the antibodies"):
        ps.plan_sort(counts, "cell_type", "type0")
    assert ps.plan_sort(counts, "cell_type", "type0", antibodies=["g0", "g20"]).markers == ["g0"]
