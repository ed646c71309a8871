import gzip
import json
from io import BytesIO, StringIO
from zipfile import ZipFile

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import panelsmith as ps
from panelsmith.assays.fish import reference_zip
from panelsmith.cli import main
from panelsmith.genes.identify import gene_facts
from panelsmith.install import sample_path
from panelsmith.project_file import project_json
from simulate import log_normalised, simulate_counts


def bundle_of(data, fish=None, backups=0, **options):
    reference = ps.load_reference(data)
    panel = ps.select_panel(reference, m=8, method="top-de", assay=fish or ps.Fish(), **options)
    return panel, ps.order_bundle(reference, None, panel, backups=backups)


def csv_in(bundle, name):
    return pd.read_csv(BytesIO(bundle.files[name]), keep_default_na=False)


def read_back(bundle, folder):
    with ZipFile(BytesIO(bundle.files["reference.zip"])) as archive:
        archive.extractall(folder)
    data = sc.read_10x_mtx(folder, make_unique=False)
    labels = pd.read_csv(folder / "annotations.csv", dtype=str, keep_default_na=False)
    assert list(labels) == ["barcode", "annotation"]
    assert list(labels["barcode"]) == list(data.obs_names)
    return data, labels["annotation"].to_numpy()


@pytest.mark.slow
def test_the_sample_reads_back_with_the_same_counts_and_labels(pancreas, tmp_path):
    _, bundle = bundle_of(pancreas)
    data, labels = read_back(bundle, tmp_path)
    original = ad.read_h5ad(sample_path("baron_pancreas_h1"))
    assert data.shape == original.shape and (data.X != original.X).nnz == 0
    assert list(data.obs_names) == list(original.obs_names)
    assert list(labels) == list(original.obs["cell_type"])
    assert "HLA.DRA" in original.var_names
    assert data.var.loc["HLA-DRA", "gene_ids"] == "ENSG00000204287"
    assert data.var["gene_ids"].is_unique
    with gzip.open(tmp_path / "matrix.mtx.gz", "rt") as matrix:
        assert "integer" in matrix.readline() and "." not in matrix.read(10_000)


@pytest.mark.parametrize("limit", [{"max_cells": 300}, {"max_megabytes": 0.03}])
def test_limits_sample_the_common_types_and_keep_rare_ones_whole(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(reference_zip, "CHUNK_CELLS", 70)
    monkeypatch.setattr(reference_zip, "TRIAL_CELLS", 50)
    original, fish = simulate_counts(cells=[900, 400, 20, 1]), ps.Fish(**limit)
    _, bundle = bundle_of(original, fish)
    data, labels = read_back(bundle, tmp_path)
    assert 100 < len(data) <= min(fish.max_cells, 1000)
    assert len(bundle.files["reference.zip"]) <= fish.max_megabytes * 1e6
    sizes = pd.Series(labels).value_counts()
    assert sizes["type0"] == sizes["type1"] and list(sizes[["type2", "type3"]]) == [20, 1]
    assert (data.X != original[data.obs_names].X).nnz == 0
    assert list(labels) == list(original.obs.loc[data.obs_names, "cell_type"])
    assert "type0 and type1" in " ".join(bundle.notes)


def test_limits_that_nothing_fits_are_refused(counts):
    with pytest.raises(ps.PanelsmithError, match="Even two cells of each type"):
        bundle_of(counts, ps.Fish(max_megabytes=1e-4))


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_barcodes_are_made_unique_and_only_labelled_cells_go(counts, tmp_path):
    counts.obs_names = [f"AAC\t{number % 50}" for number in range(len(counts))]
    counts.obs["cell_type"] = counts.obs["cell_type"].where(np.arange(len(counts)) >= 5)
    reference = ps.load_reference(counts, merge={"type1": "T, 1"}, drop=["type3"])
    data, labels = read_back(bundle_of(reference)[1], tmp_path)
    assert data.obs_names.is_unique and (counts.X[5:180] != data.X).nnz == 0
    assert list(labels) == ["type0"] * 55 + ["T, 1"] * 60 + ["type2"] * 60


@pytest.mark.slow
def test_the_xenium_list_has_must_haves_first_and_the_vendors_names(pancreas):
    ids = ["ENSG00000188486", *filter(None, gene_facts(pancreas.genes)["ensembl_id"])]
    designable = {**dict.fromkeys(ids[::2], ""), ids[0]: "VENDORS-OWN"}
    fish = ps.Fish(designable=designable)
    panel, bundle = bundle_of(pancreas, fish, backups=3, require=["H2AFX"], base=["KRT19"])
    listing = bundle.files["xenium_gene_list.csv"].decode().splitlines()
    assert listing[:2] == ["Gene,Ensembl ID,Probe sets,Force", f"VENDORS-OWN,{ids[0]},,forced"]
    rest = csv_in(bundle, "xenium_gene_list.csv").iloc[1:]
    chosen = panel.table.loc[[gene for gene in panel.genes if gene != "H2AFX"], "symbol"]
    assert list(rest["Gene"]) == list(chosen) and set(rest["Force"]) == {""}
    backups = csv_in(bundle, "backups.csv")
    assert set(backups["gene"]) == {"VENDORS-OWN", *rest["Gene"]}
    assert all(list(ranks) == [1, 2, 3] for _, ranks in backups.groupby("gene")["rank"])
    assert {*rest["Ensembl ID"], *backups["backup_ensembl_id"]} <= set(designable)
    assert not set(backups["backup"]) & set(panel.measured)


def test_other_platforms_get_a_plain_list(counts):
    panel, bundle = bundle_of(counts, ps.Fish(platform="cosmx"))
    assert bundle.files["genes.txt"].decode().splitlines() == panel.genes
    assert not {"reference.zip", "xenium_gene_list.csv"} & set(bundle.files)


@pytest.mark.parametrize("values", ["log", "counts"])
def test_without_whole_counts_the_rest_is_still_given(counts, values):
    counts.X = log_normalised(counts)
    _, bundle = bundle_of(ps.load_reference(counts, values=values))
    assert "reference.zip" not in bundle.files and "xenium_gene_list.csv" in bundle.files
    assert "has no reference.zip" in bundle.files["README.txt"].decode()


@pytest.mark.parametrize("platform", ["xenium", "other"])
def test_no_file_runs_as_a_formula(platform):
    data = simulate_counts(types=["=1+1", "@b", "-1+c"])
    data.var_names = [f"=G{number}()" for number in range(data.n_vars)]
    data.obs_names = [f"+C{number}" for number in range(data.n_obs)]
    fish = ps.Fish(platform=platform, max_counts=6)
    _, bundle = bundle_of(data, fish, backups=1, require=["=G0()", "=G1()"])
    files = dict(bundle.files)
    if platform == "xenium":
        with ZipFile(BytesIO(files.pop("reference.zip"))) as archive:
            files |= {name: archive.read(name) for name in archive.namelist()}
    del files["README.txt"]
    for name, content in files.items():
        separator = "," if name.endswith(".csv") else "\t"
        packing = "gzip" if name.endswith(".gz") else None
        cells = pd.read_csv(BytesIO(content), sep=separator, header=None, compression=packing)
        texts = [cell for cell in cells.to_numpy().ravel() if isinstance(cell, str)]
        numbers = pd.to_numeric(pd.Series(texts), errors="coerce").notna()
        assert not [t for t, n in zip(texts, numbers, strict=True) if t[0] in "=+-@" and not n], (
            name
        )


def test_the_command_checks_and_writes_an_order(counts, tmp_path, capsys):
    counts.write_h5ad(tmp_path / "cells.h5ad")
    targets = [
        {"type": {"descriptor": "gene", "data": {"id": "", "name": "g0"}}},
        {"type": {"descriptor": "negative_control", "data": {"name": "g3"}}},
    ]
    (tmp_path / "gene_panel.json").write_text(json.dumps({"payload": {"targets": targets}}))
    command = ["order", str(tmp_path / "cells.h5ad"), "-m", "6", "--max-load", "1200"]
    command += ["--base", str(tmp_path / "gene_panel.json"), "--show", "load"]
    assert main([*command, "--out", str(tmp_path / "order.zip")]) == 0
    assert pd.read_csv(StringIO(capsys.readouterr().out))["load"].max() <= 1200
    panel = ps.select_panel(counts, m=6, base=["g0"], assay=ps.Fish(max_load=1200))
    assert (tmp_path / "order.zip").read_bytes() == ps.order_bundle(counts, None, panel).to_zip()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--antibodies", "CD3"], "not FACS"),
        (["--assay", "facs", "--max-load", "5"], "--max-load is for FISH"),
        (["--max-load", "much"], "must be a positive number"),
        (["--designable", "missing.csv"], "no list of designable genes"),
        (["--out", "order.csv"], "must name a .zip"),
    ],
)
def test_the_command_names_a_mistake_before_reading_the_reference(options, message, capsys):
    assert main(["order", "unread.h5ad", *options]) == 1
    assert message in capsys.readouterr().err


def test_a_projects_saved_genes_are_what_is_ordered(counts, tmp_path):
    counts.write_h5ad(tmp_path / "cells.h5ad")
    reference, saved = ps.load_reference(tmp_path / "cells.h5ad"), ["g70", "g0", "g41"]
    study = ps.Study(design=ps.Design(m=3, assay=ps.Fish(platform="cosmx")), genes=saved)
    project = tmp_path / "work.panelsmith.json"
    project.write_bytes(project_json(study.recorded(reference)))
    assert main(["order", str(project), "--out", str(tmp_path / "order.zip")]) == 0
    with ZipFile(tmp_path / "order.zip") as order:
        assert order.read("genes.txt").decode().split() == saved


def test_kept_genes_are_not_forced(counts):
    _, bundle = bundle_of(counts, require=["g9"], keep=["g70", "g71"])
    listing = csv_in(bundle, "xenium_gene_list.csv").set_index("Gene")["Force"]
    assert listing[["g9", "g70", "g71"]].tolist() == ["forced", "", ""]


def test_no_list_is_cut_short_in_a_file(counts):
    base = [f"g{number}" for number in range(12)]
    _, bundle = bundle_of(counts, ps.Fish(max_counts=5, min_counts=0), base=[*base, *"ABCDEFGHIJ"])
    details = csv_in(bundle, "checklist.csv").set_index("check")["detail"]
    assert "g10 and g11." in details["Too bright"]
    assert "H, I and J." in details["Not in the reference"]


def test_a_gene_that_a_file_did_not_measure_is_not_given_to_the_vendor_as_zero(tmp_path):
    whole, lacking, few = (simulate_counts(seed=seed) for seed in range(3))
    _, bundle = bundle_of([whole, lacking[:, :70].copy(), few[:, :12].copy()])
    data, _ = read_back(bundle, tmp_path)
    assert data.shape == (len(whole) + len(lacking), 70)
    assert (data.X[len(whole) :] != lacking.X[:, :70]).nnz == 0
    assert "too few genes" in " ".join(bundle.notes)
