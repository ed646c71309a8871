"""Folders with several matrices, runs that other tools saved, and columns that are no genes."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import panelsmith as ps
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.features import negative_controls
from panelsmith.io.folders import choose_matrices, populations
from panelsmith.io.open import open_upload
from writers import write_formats as write
from writers import write_r

DATA = write.cells()
COUNTS, GENES, IDS = DATA.to_df(), list(DATA.var_names), list(DATA.obs_names)
KIND = DATA.obs["cell_type"].cat.codes.to_numpy()
RNG = np.random.default_rng(0)
XY = RNG.uniform(0, 900, (120, 2)).round(1)
H5, RAW = "filtered_feature_bc_matrix.h5", "raw_feature_bc_matrix.h5"


def csv(table, **options):
    return table.to_csv(**options).encode()


def opened(files):
    return open_upload("run.zip", write.zipped(files))


def on_disk(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def genes(source):
    return list(next(iter(source.layers.values())).features.index)


@pytest.mark.parametrize(
    ("read", "left"),
    [
        ([f"per_sample_outs/{s}/count/sample_{H5}" for s in "ab"], [H5, f"multi/count/{RAW}"]),
        ([f"a/outs/{H5}", "b/outs/filtered_feature_bc_matrix/matrix.mtx"], [f"a/outs/{RAW}"]),
        ([f"square_008um/{H5}"], [f"square_002um/{H5}", f"square_016um/{H5}"]),
        (["segmented_outputs/filtered_feature_cell_matrix.h5"], [f"square_008um/{H5}"]),
        ([H5], ["cellbender_filtered.h5", "processed.h5ad"]),
        (["Gene/filtered/matrix.mtx"], ["Gene/raw/matrix.mtx", "GeneFull/filtered/matrix.mtx"]),
        ([f"WT/{H5}", f"WT_treated/{H5}"], [f"WT_soupx/{H5}"]),
        (["run.zarr/tables/table/"], ["run.zarr/tables/nuclei/"]),
        (["a.fcs", "b.fcs"], ["Compensation Controls_PE.fcs", "unstained.fcs"]),
    ],
)
def test_the_recommended_version_is_read_and_the_others_are_named(read, left):
    assert choose_matrices(sorted(read + left), [], "folder") == (read, left)


@pytest.mark.parametrize(
    "paths",
    [[f"square_002um/{H5}", f"square_016um/{H5}"], ["x.zarr/tables/a/", "x.zarr/tables/b/"]],
)
def test_without_a_recommended_version_the_user_is_asked(paths):
    with pytest.raises(ps.PanelsmithError, match=paths[1]):
        choose_matrices(paths, [], "folder")


def test_the_folder_of_cellranger_multi_gives_the_samples_cells(tmp_path):
    files = write.mtx_files(DATA, "outs/multi/count/raw_feature_bc_matrix/")
    for name, part in {"liver": DATA[:40], "lung": DATA[40:90]}.items():
        folder = f"outs/per_sample_outs/{name}/count/sample_filtered_feature_bc_matrix/"
        files |= write.mtx_files(part.copy(), folder)
    source = ps.open_source(on_disk(files, tmp_path))
    assert source.obs["sample"].value_counts().to_dict() == {"liver": 40, "lung": 50}
    assert "raw_feature" in source.notes[0]


def merscope(start, xy, first=0):
    ids = pd.Index(10**12 + first + np.arange(120), name="cell")
    cells = pd.DataFrame(xy, ids, ["center_x", "center_y"])
    return {
        f"{start}cell_by_gene.csv": csv(COUNTS.set_axis(ids)),
        f"{start}cell_metadata.csv": csv(cells),
    }


@pytest.mark.parametrize("other", ["cellpose_", "mine_", "second try/"])
def test_the_instruments_segmentation_is_read(other):
    source = opened(merscope("", XY) | merscope(other, XY + 1, 500))
    np.testing.assert_array_equal(source.xy, XY)
    assert other in source.notes[0]


@pytest.mark.parametrize("text", ["1707.081", "1707,081", "1,707.081", "1.707,081", "1 707,081"])
def test_positions_in_local_notations(text):
    np.testing.assert_array_equal(opened(merscope("", np.full((120, 2), text))).xy, 1707.081)


def test_one_tissue_is_known_by_its_cells_places_and_one_sample_by_its_barcodes():
    assert len(opened(merscope("a/", XY) | merscope("b/", XY[:, ::-1])).obs) == 240
    for files in (
        merscope("a/", XY) | merscope("b/", XY + RNG.normal(0, 2, XY.shape), 500),
        write.mtx_files(DATA, "a/") | write.mtx_files(DATA[:100].copy(), "b/"),
    ):
        with pytest.raises(ps.PanelsmithError, match=r"a/.* and b/"):
            opened(files)


def test_baysor_and_proseg_keep_ids_and_positions(tmp_path):
    cells = pd.DataFrame({"cell": IDS, "x": XY[:, 0], "y": XY[:, 1]})
    stats = csv(cells[::-1], index=False)
    loom = {"matrix": COUNTS.T.to_numpy(), "row_attrs/Name": GENES, "col_attrs/Name": IDS}
    proseg = cells.rename(columns={"x": "centroid_x", "y": "centroid_y"})
    folders = [
        {
            "out_counts.tsv": csv(COUNTS.T.rename_axis("gene"), sep="\t"),
            "out_cell_stats.csv": stats,
            "out.csv": b"x,y,gene\n1,2,LYZ",
        },
        {
            "out_counts.loom": write.hdf5(loom | {"col_attrs/CellID": np.arange(1.0, 121)}),
            "out_cell_stats.csv": stats,
        },
        {
            "expected-counts.csv": csv(COUNTS, index=False),
            "maxpost-counts.csv": csv(COUNTS, index=False),
            "cell-metadata.csv": csv(proseg, index=False),
        },
        {
            "expected-counts.parquet": COUNTS.to_parquet(index=False),
            "cell-metadata.parquet": proseg.to_parquet(),
        },
    ]
    for number, files in enumerate(folders):
        folder = on_disk(files, tmp_path / str(number))
        for path in (folder, folder / next(iter(files))):
            source = ps.open_source(path)
            assert (list(source.obs.index), genes(source)) == (IDS, GENES)
            np.testing.assert_array_equal(source.xy, XY)


def test_a_spatialdata_store_gives_its_table(tmp_path):
    table = ad.AnnData(DATA.X, var=DATA.var, obsm={"spatial": XY * 0, "global": XY})
    table.obs["cell_id"] = IDS
    table.obsm["blank"] = pd.DataFrame({"Blank-1": KIND, "Blank-2": 0}, table.obs_names)
    zarr.open_group(store := tmp_path / "run.zarr", mode="w", zarr_format=2).create_group("tables")
    write.zarr_zip(table, tmp_path)
    next(path for path in tmp_path.glob("*.zarr") if path != store).rename(store / "tables/table")
    files = {
        path.relative_to(tmp_path).as_posix(): path.read_bytes()
        for path in store.rglob("*")
        if path.is_file()
    }
    for source in (ps.open_source(store), ps.open_source(tmp_path), opened(files)):
        assert list(source.obs.index) == IDS and source.has_cell_ids
        np.testing.assert_array_equal(source.xy, XY)
        assert source.controls.matrix.rows(slice(None)).sum() == KIND.sum()


def test_seurats_imaging_object_keeps_positions_and_controls():
    def assay(*names):
        values = np.ones((120, len(names)))
        return write_r.assay3(ad.AnnData(values, DATA.obs, pd.DataFrame(index=[*names])))

    def image(rows):
        coords = write_r.R(XY[rows], {"dim": np.array(XY[rows].shape)})
        centroids = write_r.s4("Centroids", {"cells": IDS[rows], "coords": coords})
        return write_r.s4("FOV", {"boundaries": {"centroids": centroids}})

    seurat = write_r.seurat(
        DATA.obs,
        Xenium=write_r.assay3(DATA),
        BlankCodeword=assay("BLANK-0006", "BLANK-0013"),
        ControlProbe=assay("NegControlProbe-00042"),
    )
    seurat.attributes["images"] = {"fov": image(slice(None, None, -1)), "zoom": image(slice(9))}
    source = open_upload("x.rds", write_r.rds(seurat))
    np.testing.assert_array_equal(source.xy, XY)
    assert source.controls.matrix.shape == (120, 3) and source.sections is None
    assert list(negative_controls(source).features.index) == ["NegControlProbe-00042"]


@pytest.mark.parametrize(
    ("names", "background"),
    [
        (["Negative1", "SystemControl1", "FalseCode2"], ["Negative1"]),
        (["NegControlCodeword_1", "UnassignedCodeword_2", "DeprecatedCodeword_3"], None),
    ],
)
def test_the_background_is_of_one_kind_of_control(names, background):
    source = open_upload("m.csv", csv(COUNTS.assign(**dict.fromkeys(names, 1))))
    assert genes(source) == GENES
    assert list(negative_controls(source).features.index) == (background or names[:1])


def test_xeniums_proteins_take_their_scaling_factor(tmp_path):
    both = write.with_antibodies(DATA)
    (path := tmp_path / "m.h5").write_bytes(write.tenx_h5(DATA))
    with h5py.File(path, "a") as file:
        del file["matrix/features/feature_type"]
        file["matrix/features/feature_type"] = ["Gene Expression"] * 60 + ["Protein Expression"] * 3
        file.attrs["protein_scaling_factor"] = 10
    rna, protein = (one.matrix.rows(slice(None)) for one in ps.open_source(path).layers.values())
    np.testing.assert_allclose(protein.toarray() * 10, both.X[:, 60:].toarray(), rtol=1e-6)
    np.testing.assert_array_equal(rna.toarray(), COUNTS)


def test_ids_in_a_column_are_the_ids_also_after_filtering():
    data = ad.AnnData(DATA.X, var=DATA.var)
    data.obs["barcode"] = IDS
    source = from_anndata(data[::2].copy())
    assert list(ps.join_labels(source, write.labels(DATA), "l.csv").obs.index) == IDS[::2]
    assert data.obs_names[0] == "0"


UNNAMED = {
    "Rundheit": RNG.random(120),
    "E1": KIND * 8 - 12 + RNG.normal(size=120),
    "U": RNG.integers(2_000, 9_000, 120),
    "K4": KIND + 1,
    "gruppe": RNG.geometric(0.3, 120) - 1,
}


@pytest.mark.parametrize("scale", [lambda table: table, np.log1p])
@pytest.mark.parametrize("name", UNNAMED)
def test_a_column_is_known_by_its_values_whatever_its_name(name, scale):
    own = {"tdTomato": RNG.poisson(30, 120), "Probe7": RNG.poisson(2, 120)}
    table = scale(COUNTS.assign(**own))
    table.insert(0, name, UNNAMED[name])
    source = open_upload("m.csv", csv(table))
    assert genes(source) == [*GENES, *own] and name in source.notes[-1]


def test_negative_values_among_counts_are_no_gene_wherever_they_stand():
    table = COUNTS.copy()
    table.insert(30, "FR1", UNNAMED["E1"])
    assert genes(open_upload("m.csv", csv(table))) == GENES


def events():
    stains = {
        name: np.where(k == KIND, RNG.lognormal(8, 0.5, 120), RNG.normal(50, 200, 120))
        for k, name in enumerate(["CD3", "CD19", "CD56", "CD14"])
    }
    return pd.DataFrame({"FSC-A": RNG.normal(6e4, 5e3, 120), **stains, "Zombie": stains["CD3"] / 2})


@pytest.mark.parametrize("scale", [lambda table: table, lambda table: np.arcsinh(table / 150)])
def test_a_cytometry_table_keeps_its_stains_alone(scale):
    table = scale(events())
    source = open_upload("m.csv", csv(table.assign(E1=UNNAMED["E1"], SOM=KIND), index=False))
    assert genes(source) == list(table)
    assert list(source.obs["SOM"]) == list(KIND)


def test_shapes_are_no_stains_even_if_they_outnumber_them():
    stains = pd.DataFrame(RNG.lognormal(size=(120, 3)), IDS, ["CD3", "PanCK", "SMA"])
    shapes = dict.fromkeys(["MajorAxisLength", "Roundness", "FeretMax", "Sphericity"], XY[:, 0])
    assert genes(open_upload("m.csv", csv(stains.assign(**shapes)))) == list(stains)


@pytest.mark.parametrize(("yes", "no"), [(True, False), (1, 0), ("yes", "no")])
def test_a_column_for_each_gate(yes, no):
    inside = {"Live": KIND >= 0, "T": KIND < 2, "CD4 T": KIND == 0, "B": KIND == 2}
    gates = pd.DataFrame({key: np.where(cells, yes, no) for key, cells in inside.items()})
    bare = open_upload("m.csv", csv(events(), index=False))
    for source in (
        open_upload("m.csv", csv(pd.concat([events(), gates], axis=1), index=False)),
        ps.join_labels(bare, csv(gates, index=False), "gates.csv", by_position=True),
    ):
        expected = np.array(["CD4 T", "T", "B", "Live"])[KIND]
        assert list(ps.load_reference(source).labels) == list(expected)


def test_a_file_for_each_population():
    names = ["CD4 T", "B cells", "NK", "Mono"]
    files = {
        f"export_{tube}_{name}.csv": csv(events()[k == KIND], index=False)
        for k, name in enumerate(names)
        for tube in ("anna", "ben")
    }
    reference = ps.load_reference(opened(files))
    assert set(reference.types) == set(names) and list(reference.donors.names) == ["anna", "ben"]
    assert populations(["Tregs.csv", "pDC.csv", "Th17.csv"])[1] == ("", "pDC")
    assert not populations(["A.fcs", "B.fcs"])
