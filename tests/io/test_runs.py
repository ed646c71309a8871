import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.io.anndata_file import from_anndata
from panelsmith.io.dataset import LOAD_LIMIT
from panelsmith.io.open import open_upload
from writers import write_formats as write

RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(RNG.poisson(2, (60, 3)), columns=["CD3D", "LYZ", "GNLY"])
BLANKS, XY = RNG.poisson(0.3, 60), RNG.uniform(0, 900, (60, 2)).round(2)


def csv(table):
    return table.to_csv(index=False).encode()


def shuffled(table, x, y):
    return table.assign(**{x: XY[:, 0], y: XY[:, 1]}).sample(frac=1, random_state=0)


def xenium(form="csv"):
    ids = [f"aaa{k}-1" for k in range(60)]
    cells = shuffled(pd.DataFrame({"cell_id": ids}), "x_centroid", "y_centroid")
    matrix = ad.AnnData(COUNTS.assign(blank=BLANKS).to_numpy()).X
    arrays = {"data": matrix.ravel(), "indices": np.tile(range(4), 60), "indptr": np.arange(61) * 4}
    arrays |= {"barcodes": ids, "features/name": [*COUNTS, "BLANK_0006"]}
    arrays["features/feature_type"] = ["Gene Expression"] * 3 + ["Blank Codeword"]
    table = (
        {"cells.parquet": cells.to_parquet()}
        if form == "parquet"
        else {"cells.csv.gz": gzip.compress(csv(cells))}
    )
    counts = write.hdf5({f"matrix/{key}": values for key, values in arrays.items()})
    return table | {
        "cell_feature_matrix.h5": counts,
        "analysis/clusters.csv": b"a,b",
        "cells.zarr.zip": b"x",
    }


def merscope():
    ids = pd.DataFrame({"": [str(10**38 + k) for k in range(60)]})
    counts = pd.concat([ids, COUNTS], axis=1).assign(**{"Blank-1": BLANKS})
    cells = shuffled(ids.rename(columns={"": "EntityID"}), "center_x", "center_y")
    return {"cell_by_gene.csv": csv(counts), "cell_metadata.csv": csv(cells)}


def cosmx():
    ids = pd.DataFrame({"fov": np.repeat([1, 2], 30), "cell_ID": np.tile(range(1, 31), 2)})
    counts = pd.concat([ids, COUNTS], axis=1).assign(NegPrb3=BLANKS)
    outside = pd.DataFrame([[fov, 0, 900, 900, 900, 90] for fov in (1, 2)], columns=counts.columns)
    cells = shuffled(
        ids.assign(CenterX_local_px=1, CenterY_local_px=2), "CenterX_global_px", "CenterY_global_px"
    )
    return {
        "a_exprMat_file.csv": csv(pd.concat([outside, counts])),
        "a_metadata_file.csv": csv(cells),
        "a_fov_positions_file.csv": b"fov",
    }


def resaved():
    return {k: v.replace(b",", b";").replace(b".", b",") for k, v in cosmx().items()}


def dense(layer):
    return layer.matrix.rows(slice(None)).toarray()


@pytest.mark.parametrize("run", [xenium, lambda: xenium("parquet"), merscope, cosmx, resaved])
def test_a_run_opens_as_a_folder_a_zip_or_by_its_counts(run, tmp_path):
    files = run()
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    counts = next(
        name for name in files if any(w in name for w in ("matrix", "by_gene", "exprMat"))
    )
    packed = open_upload("run.zip", write.zipped({f"out/{k}": v for k, v in files.items()}))
    for source in (ps.open_source(tmp_path), ps.open_source(tmp_path / counts), packed):
        assert list(source.layers["X"].features.index) == list(COUNTS)
        np.testing.assert_array_equal(dense(source.layers["X"]), COUNTS)
        np.testing.assert_array_equal(dense(source.controls)[:, 0], BLANKS)
        np.testing.assert_allclose(source.xy, XY)
        assert source.obs.index.is_unique and source.platform
    alone = open_upload(counts, files[counts])
    assert (alone.xy, len(alone.obs)) == (None, 60)


def test_a_runs_images_do_not_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(LOAD_LIMIT, "size", 100_000)
    assert (
        len(open_upload("r.zip", write.zipped(merscope() | {"dapi.tif": bytes(10**6)})).obs) == 60
    )


def test_cells_missing_from_the_table_have_no_position_and_another_runs_table_is_refused():
    files = merscope()
    lines = files["cell_metadata.csv"].splitlines()
    source = open_upload(
        "r.zip", write.zipped(files | {"cell_metadata.csv": b"\n".join(lines[:-2])})
    )
    assert np.isnan(source.xy[:, 0]).sum() == 2 and "2 cells" in " ".join(source.notes)
    with pytest.raises(ps.PanelsmithError, match="same run"):
        open_upload("r.zip", write.zipped(files | {"cell_metadata.csv": b"\n".join(lines[:9])}))


def test_regions_are_joined_as_sections():
    files = {f"region_{k}/{name}": one for k in (0, 1) for name, one in merscope().items()}
    source = open_upload("run.zip", write.zipped(files))
    assert list(source.sections) == ["region_0"] * 60 + ["region_1"] * 60
    assert source.controls.matrix.shape == (120, 1)


def test_cosmx_labels_are_joined_by_field_and_cell():
    labels = b"fov,cell_ID,type\n2,1,B\n1,1,T\n"
    obs = ps.join_labels(open_upload("r.zip", write.zipped(cosmx())), labels, "l.csv").obs
    assert obs["type"].dropna().to_dict() == {"1_1": "T", "1_2": "B"}


@pytest.mark.parametrize("in_obsm", [True, False])
def test_positions_of_an_h5ad(in_obsm, tmp_path):
    data = ad.AnnData(COUNTS.set_axis(COUNTS.index.astype(str)))
    data.obs["fov"], data.obs["donor"] = (XY[:, 0] // 300).astype(int), ["a", "b"] * 30
    if in_obsm:
        data.obsm["spatial"] = np.column_stack([XY, BLANKS])
    else:
        data.obs[["x", "y"]] = XY
    for source in (from_anndata(data), open_upload("a.h5ad", write.h5ad(data, tmp_path))):
        np.testing.assert_array_equal(source.xy, XY)
        assert list(source.sections) == ["a", "b"] * 30
    del data.obs["donor"]
    assert from_anndata(data).sections is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "shape", "controls", "first"),
    [
        ("xenium_mouse_brain", (36602, 248), 293, (1898.81, 2540.96)),
        ("merscope_liver", (100, 347), 38, (2613.26, 39.07)),
        ("cosmx_lung", (9233, 960), 20, (7586.56, 147688.56)),
    ],
)
def test_real_runs(shared, run, shape, controls, first):
    source = ps.open_source(shared / "formats/runs" / run)
    assert (source.layers["X"].matrix.shape, source.controls.matrix.shape[1]) == (shape, controls)
    np.testing.assert_allclose(source.xy[0], first, atol=0.01)
    assert source.sections is None
