"""Ids, annotations and controls never become genes; a name that the user chose is no modality."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from panelsmith import load_reference
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.open import open_upload
from writers import write_formats as write
from writers import write_r

CONTROLS = ["Blank-1", "NegPrb3", "Negative12", "ERCC-00002", "__no_feature", "N_unmapped"]
CONTROLS += ["NegControlProbe_00041", "chr1:1000-2000", "antisense_PROKR2", "NegativeControl1"]


@pytest.fixture(scope="module")
def data():
    return write.cells()


def genes(source):
    return list(next(iter(source.layers.values())).features.index)


def seurat(data, **assays):
    return open_upload("cells.rds", write_r.rds(write_r.seurat(data.obs, **assays)))


def test_controls_are_left_out_of_every_format(data):
    extra = ad.AnnData(np.ones((120, 12)), var=pd.DataFrame(index=[*CONTROLS, "ERCC1", "NEGR1"]))
    extra.obs_names = data.obs_names
    both = ad.concat([data, extra], axis="var", merge="first")
    for source in (
        from_anndata(both),
        open_upload("rows.csv", both.to_df().to_csv().encode()),
        open_upload("columns.csv", both.to_df().T.to_csv().encode()),
        seurat(both, RNA=write_r.assay3(both)),
    ):
        assert genes(source) == [*data.var_names, "ERCC1", "NEGR1"]
        assert next(iter(source.layers.values())).matrix.shape == (120, 62)
        assert "background: Blank-1" in " ".join(source.notes)


@pytest.mark.parametrize("by_rows", [True, False])
def test_numbers_about_cells_are_no_genes(data, by_rows):
    rng = np.random.default_rng(0)
    about = {name: rng.integers(0, 9, 120) for name in ("Sample_Tag", "age", "x", "y", "wellId")}
    about |= {"S.Score": rng.normal(size=120), "qc": rng.random(120), "uid": np.arange(120) * 7}
    table = data.to_df().assign(**about, GFP=rng.poisson(40, 120), ID2=1)
    source = open_upload("m.csv", (table if by_rows else table.T).to_csv().encode())
    assert genes(source) == [*data.var_names, "GFP", "ID2"]
    assert set(about) <= set(source.obs)


def test_facts_about_genes_are_no_cells_and_an_empty_well_is_no_control(data):
    wells = [*(f"plate1_{number}" for number in range(119)), "plate1_Blank1"]
    table = data.to_df().T.set_axis(wells, axis="columns").assign(tx_len=900, NumCells=7)
    source = open_upload("m.csv", table.to_csv().encode())
    assert (genes(source), list(source.obs.index)) == (list(data.var_names), wells)


def test_a_layer_of_what_was_detected_is_not_taken_for_counts(counts):
    counts.layers["detected"], counts.layers["umi"] = (counts.X > 0).astype(int), counts.X.copy()
    counts.X = counts.X.astype(float).log1p()
    assert load_reference(counts).reading.layer == "layers/umi"


def test_a_type_of_empty_cells_is_named(counts):
    counts.X = counts.X.toarray() * (counts.obs[["cell_type"]] != "type1").to_numpy()
    assert "all of their cells are empty: type1." in " ".join(load_reference(counts).notes)


@pytest.mark.parametrize("heading", ["Cell_Index", "EntityID", "cell number"])
def test_numbered_cells_keep_their_ids(data, heading):
    ids = pd.Index([f"{10**20 + k}" for k in range(120)], name=heading)
    source = open_upload("m.csv", data.to_df().set_axis(ids).to_csv().encode())
    assert (genes(source), list(source.obs.index)) == (list(data.var_names), list(ids))


def test_abseq_among_the_genes_gets_its_own_matrix(data):
    table = data.to_df().assign(**{"CD3:UCHT1|CD3E|AHS0231|pAbO": 500})
    source = open_upload("m.csv", table.to_csv().encode())
    assert "as antibodies: CD3:UCHT1" in source.notes[-1]
    assert [(one.modality, one.matrix.shape[1]) for one in source.layers.values()] == [
        ("rna", 60),
        ("antibody", 1),
    ]


@pytest.mark.parametrize("name", ["protein_coding", "chromium", "RNA_control", "tcr_stimulated"])
def test_an_assay_is_judged_by_its_features(data, name):
    scores = ad.AnnData(np.ones((120, 2)), data.obs, pd.DataFrame(index=["early", "late"]))
    assays = {name: data, "stain": write.antibodies(data), "guess": scores}
    source = seurat(data, **{key: write_r.assay3(one) for key, one in assays.items()})
    found = {key: layer.modality for key, layer in source.layers.items()}
    assert found == {f"{name}/counts": "rna", "stain/counts": "antibody"}


def test_a_table_in_obsm_is_judged_by_its_columns(data):
    data = data.copy()
    data.obsm["protein_activity"] = data.to_df().iloc[:, :5]
    assert list(from_anndata(data).layers) == ["X"]


@pytest.mark.parametrize("arm", ["Antibody treated", "Antibody Capture", "Peaks", "Custom"])
def test_a_layer_named_after_a_sample_holds_genes(data, arm):
    layers = {"counts.ctrl": data[:60], f"counts.{arm}": data[60:]}
    source = seurat(data, RNA=write_r.assay5(data, layers))
    assert source.layers["RNA/counts"].matrix.shape == data.shape


def test_layers_named_after_feature_types_are_kept_apart(data):
    parts = {
        "Gene Expression": data[:, :40],
        "Custom": data[:, 40:50],
        "Antibody Capture": data[:, 50:],
    }
    layers = {f"counts.{kind}.{k + 1}": one[k::2] for kind, one in parts.items() for k in (0, 1)}
    source = seurat(data, RNA=write_r.assay5(data, layers))
    assert [one.matrix.shape for one in source.layers.values()] == [(120, 40), (120, 10)]


def test_raw_without_gene_names_is_left_out(data):
    data = data.copy()
    data.raw = ad.AnnData(data.X)
    source = from_anndata(data)
    assert list(source.layers) == ["X"] and "raw" in source.notes[0]


def test_facts_about_genes_are_no_cells_and_rows_of_words_are_no_genes(data):
    table = data.to_df().T.assign(GC=0.4, tax_id=9606).astype(object)
    table.loc["total mRNA mol"], table.loc["level1class"] = 2000, "neuron"
    source = open_upload("m.csv", table.to_csv().encode())
    assert (genes(source), list(source.obs.index)) == (list(data.var_names), list(data.obs_names))
