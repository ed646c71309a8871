"""Simulate the example run from the blood sample. No part of it was measured in a tissue.

python benchmarks/make_example_run.py

Real cells are laid out like a lymph node, and read by probes of unequal efficiency, with counts
from neighbours and a background. One probe is dead, and one binds anywhere.
"""

from __future__ import annotations

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from panelsmith.install import sample_path

GENES = """
    CD3D CD3E CD2 IL7R CCR7 LEF1 MAL LDHB NOSIP CD27 LTB IL32 CD8A CD8B GZMK GZMH CCL5 KLRG1 NKG7
    GNLY PRF1 GZMB FGFBP2 SPON2 CST7 MS4A1 CD79A CD79B TCL1A BANK1 CD37 CD14 LYZ S100A8 S100A9
    FCN1 LGALS2 MS4A6A FCGR3A MS4A7 LST1 IFITM3 CDKN1C FCER1A CLEC10A CD1C CST3 PPBP PF4 GNG11
"""
DEAD, STICKY = "CD8B", "BANK1"
SIDE, SPACING, CONTROLS = 55, 10.0, 10
SPILL, BACKGROUND = 0.08, 0.03
MIXES = {
    "follicle": {"B": 88, "CD4 T": 9, "Dendritic": 3},
    "rim": {"CD14 Monocytes": 55, "FCGR3A Monocytes": 25, "NK": 17, "Megakaryocytes": 3},
    "core": {"CD4 T": 60, "CD8 T": 27, "NK": 4, "B": 4, "Dendritic": 5},
}


def lay_out(rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    grid = np.indices((SIDE, SIDE)).reshape(2, -1).T - SIDE / 2
    places = grid[np.hypot(*grid.T) < SIDE / 2]
    places = places + rng.normal(0, 0.22, places.shape)
    angles = np.linspace(0, 2 * np.pi, 5, endpoint=False)
    follicles = KDTree(0.29 * SIDE * np.c_[np.cos(angles), np.sin(angles)])
    in_rim, in_follicle = np.hypot(*places.T) > 0.43 * SIDE, follicles.query(places)[0] < SIDE / 10
    zones = np.select([in_rim, in_follicle], ["rim", "follicle"], "core")
    types = [rng.choice(list(MIXES[z]), p=np.array([*MIXES[z].values()]) / 100) for z in zones]
    return (places + SIDE / 2) * SPACING, types


def main() -> None:
    rng, genes = np.random.default_rng(0), GENES.split()
    sample = ad.read_h5ad(sample_path("pbmc3k"))
    xy, types = lay_out(rng)
    rows = [rng.choice(np.flatnonzero(sample.obs["cell_type"] == name)) for name in types]
    own = sample[:, genes].X.toarray()[rows]
    neighbours = KDTree(xy).query(xy, 4)[1][np.arange(len(xy)), rng.integers(1, 4, len(xy))]
    spill = rng.exponential(SPILL, (len(xy), 1)).clip(max=0.5)
    means = ((1 - spill) * own + spill * own[neighbours]) * rng.lognormal(0.7, 0.5, len(genes))
    means[:, genes.index(DEAD)], means[:, genes.index(STICKY)] = 0, 1.2
    counts = rng.poisson(np.c_[means, np.zeros((len(xy), CONTROLS))] + BACKGROUND)
    names = [*genes, *(f"NegControlProbe_{n:05}" for n in range(CONTROLS))]
    ids = pd.Index([f"simulated-{n}" for n in range(len(xy))])
    obs = pd.DataFrame({"simulated_type": pd.Categorical(types)}, index=ids)
    run = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, pd.DataFrame(index=names))
    run.obsm["spatial"] = xy.round(1)
    run.write_h5ad(sample_path("simulated_run"), compression="gzip")


if __name__ == "__main__":
    main()
