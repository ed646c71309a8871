"""How many cells of a real imaging run are rightly named to a major class or finer.

    python benchmarks/lineage_calls.py FOLDER

FOLDER holds the files named below, with the authors' fine labels in `obs["cell_type"]`. Sorting
those labels into classes, by how they start, was model-labelled. A cell is right if every type of
its `lineage` is of the cell's class, and wrong if none is. All of the run's genes are used.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import anndata as ad
import pandas as pd

import panelsmith as ps

BRAIN = {
    "excitatory": "ca1 ca2 s1 sub clau el hpc pyram hippo l2 l5 l6 excit",
    "inhibitory": "int pvalb vip reln sst inhib lamp5",
    "oligodendrocyte": "oligo opc od immature mature newly",
    "astrocyte": "astro",
    "vascular": "vend vsmc peric endo smc vascular mural fibro",
    "immune": "pvm mgl micro perivas macro",
    "ependymal": "epend choroid c.",
}
EMBRYO = {
    "neural": "fore spinal neural nmp",
    "epithelial": "gut surface defin exe",
    "endothelial": "endoth haem",
    "blood": "eryth blood",
    "mesoderm": "cran splan cardio mixed dermo lateral sclero presom interm allant anterior",
}
PAIRS = (
    ("zeisel_cortex", "imaging_starmap_visp", BRAIN),
    ("ref_cortex_zeisel_allgenes", "fish_osmfish_cortex", BRAIN),
    ("allen_mop_500genes", "imaging_starmap_visp", BRAIN),
    ("ref_hypothalamus_moffitt_scrna", "imaging_merfish_hypothalamus", BRAIN),
    ("imaging_seqfish_3embryos", "imaging_seqfish_3embryos", EMBRYO),
)


def measure(known: ad.AnnData, run: ad.AnnData, classes: dict[str, str]) -> dict[str, float]:
    def class_of(label: str) -> str:
        starts = {name: tuple(words.split()) for name, words in classes.items()}
        return next((name for name in starts if label.lower().startswith(starts[name])), "")

    reference = ps.load_reference(known[known.obs["cell_type"] != "(none)"].copy(), "cell_type")
    genes, tree = list(run.var_names.intersection(known.var_names)), reference.lineages
    calls = ps.fit_detection(reference, None, genes).annotate(run)
    held = {name: set(map(class_of, tree.types_of(node))) for node, name in enumerate(tree.names)}
    truth = run.obs["cell_type"].astype(str).map(class_of)
    named = [
        (own, held[name]) for own, name in zip(truth, calls["lineage"], strict=True) if name in held
    ]
    return {
        "types": len(reference.types),
        "genes": len(genes),
        "firm type": (calls["cell_type"] != "undecided").mean(),
        "right class": sum(found == {own} for own, found in named) / run.n_obs,
        "wrong class": sum(own not in found for own, found in named) / run.n_obs,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Lineage calls in real imaging runs.")
    parser.add_argument("folder", type=Path)
    folder, rows = parser.parse_args().folder, {}
    for first, second, classes in PAIRS:
        known, run = (ad.read_h5ad(folder / f"{name}.h5ad") for name in (first, second))
        if first == second:
            is_known = known.obs["donor"] == "embryo3"
            known, run = known[is_known].copy(), run[~is_known].copy()
        rows[f"{first} > {second}"] = measure(known, run, classes)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
