"""The same simulated cells, written in each format."""

import gzip
import tarfile
import warnings
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse

from panelsmith.genes.table import gene_table
from simulate import simulate_counts
from writers import write_r


def cells():
    """Counts with real symbols and ids, and barcodes."""
    data = simulate_counts(cells=30, genes=60)
    table = gene_table("human").rows
    genes = table[table["biotype"] == "protein_coding"].iloc[:60]
    data.var = pd.DataFrame({"gene_ids": genes["id"].to_numpy()}, index=genes["symbol"].to_numpy())
    letters = np.random.default_rng(0).choice(list("ACGT"), (data.n_obs, 16))
    data.obs_names = ["".join(row) + "-1" for row in letters]
    return data


def antibodies(data):
    counts = np.random.default_rng(1).poisson(200, (data.n_obs, 3)).astype(np.float32)
    names = ["CD3_TotalSeqB", "CD19_TotalSeqB", "CD56_TotalSeqB"]
    var = pd.DataFrame({"gene_ids": ["CD3", "CD19", "CD56"]}, index=names)
    return ad.AnnData(sparse.csr_matrix(counts), obs=data.obs[[]], var=var)


def with_antibodies(data):
    parts = {"Gene Expression": data, "Antibody Capture": antibodies(data)}
    return ad.concat(parts, axis="var", label="feature_types")


def labels(data):
    return data.obs.rename_axis("barcode").to_csv().encode()


def zipped(files):
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(content := BytesIO()), mode="w:gz") as archive:
        for name, member in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(member)
            archive.addfile(info, BytesIO(member))
    return content.getvalue()


def hdf5(arrays):
    with h5py.File(content := BytesIO(), "w") as root:
        for key, values in arrays.items():
            array = np.asarray(values)
            root[key] = array.astype("S") if array.dtype.kind in "OU" else array
    return content.getvalue()


def mtx_files(data, prefix=""):
    both = with_antibodies(data)
    io.mmwrite(matrix := BytesIO(), both.X.T.astype(int))
    features = both.var.reset_index()[["gene_ids", "index", "feature_types"]]
    files = {
        "matrix.mtx": matrix.getvalue(),
        "features.tsv": features.to_csv(sep="\t", header=False, index=False).encode(),
        "barcodes.tsv": "\n".join(both.obs_names).encode(),
    }
    return {f"{prefix}{name}.gz": gzip.compress(content) for name, content in files.items()}


def tenx_h5(data):
    both = with_antibodies(data)
    arrays = {
        "data": both.X.data.astype(np.int32),
        "indices": both.X.indices,
        "indptr": both.X.indptr,
        "shape": both.shape[::-1],
        "barcodes": both.obs_names,
        "features/id": both.var["gene_ids"],
        "features/name": both.var_names,
        "features/feature_type": both.var["feature_types"],
    }
    return hdf5({f"matrix/{key}": values for key, values in arrays.items()})


def loom(data):
    return hdf5(
        {
            "matrix": data.X.toarray().T,
            "row_attrs/Gene": data.var_names,
            "col_attrs/CellID": data.obs_names,
            "col_attrs/cell_type": data.obs["cell_type"],
        }
    )


def h5ad(data, folder):
    data.write_h5ad(folder / "written.h5ad")
    return (folder / "written.h5ad").read_bytes()


def by_id(data):
    renamed = data.copy()
    renamed.var = pd.DataFrame(index=data.var["gene_ids"].to_numpy() + ".7")
    return renamed


def zarr_zip(data, folder):
    with warnings.catch_warnings(action="ignore"):
        data.write_zarr(folder / "cells.zarr")
    files = (path for path in (folder / "cells.zarr").rglob("*") if path.is_file())
    return zipped({path.relative_to(folder).as_posix(): path.read_bytes() for path in files})


def h5mu(folder, **modalities):
    import mudata

    with warnings.catch_warnings(action="ignore"):
        mudata.MuData({k: v.copy() for k, v in modalities.items()}).write(folder / "written.h5mu")
    return (folder / "written.h5mu").read_bytes()


def workbook(table, **options):
    table.to_excel(content := BytesIO(), **options)
    return content.getvalue()


def split_seurat(data):
    layers = {"counts.ctrl": data[::2], "counts.stim": data[1::2]}
    adt = antibodies(data)
    assays = {"RNA": write_r.assay5(data, layers), "ADT": write_r.assay5(adt, {"counts": adt})}
    return write_r.seurat(data.obs, **assays)


def old_seurat(data):
    assays = {"ADT": write_r.assay3(antibodies(data)), "RNA": write_r.assay3(data)}
    return write_r.seurat(data.obs, **assays)


def counts_table(data):
    return data.to_df().astype(int)


WRITERS = {
    "ids.h5ad": lambda data, folder: h5ad(by_id(data), folder),
    "cells.h5ad.gz": lambda data, folder: gzip.compress(h5ad(data, folder)),
    "cells.zarr.zip": zarr_zip,
    "cite.h5mu": lambda data, folder: h5mu(folder, prot=antibodies(data), rna=data),
    "cite.h5": lambda data, _: tenx_h5(data),
    "cite_mtx.zip": lambda data, _: zipped(mtx_files(data, "run/GSM1_")),
    "cite_mtx.tar.gz": lambda data, _: tarred(mtx_files(data, "filtered_feature_bc_matrix/")),
    "cite_v3.rds": lambda data, _: write_r.rds(old_seurat(data)),
    "cite_v5.rds": lambda data, _: write_r.rds(split_seurat(data)),
    "cite_v5.rda": lambda data, _: write_r.rda(note=["text"], cells=split_seurat(data)),
    "cite_sce.rds": lambda data, _: write_r.rds(
        write_r.experiment(data, ADT=write_r.experiment(antibodies(data)))
    ),
    "matrix.rds.gz": lambda data, _: gzip.compress(write_r.rds(write_r.dgc_matrix(data))),
    "cells.loom": lambda data, _: loom(data),
    "rows.csv": lambda data, _: counts_table(data).join(data.obs).to_csv().encode(),
    "columns.tsv.gz": lambda data, _: gzip.compress(counts_table(data).T.to_csv(sep="\t").encode()),
    "columns.xlsx": lambda data, _: workbook(counts_table(data).T),
}
