"""Lineages that a reference lacks, and RNA that leaked from them."""

import anndata
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.genes.known import known_lineages
from panelsmith.install import sample_path

MARKERS = {lineage.name: lineage.genes for lineage in known_lineages("human")}


def tissue(names, leaking=(), follower="HGD"):
    """Known lineages under neutral labels. RNA of `leaking` is in all droplets, most in type 0."""
    rng = np.random.default_rng(0)
    genes = anndata.read_h5ad(sample_path("pbmc3k"), backed="r").var_names
    known = sorted({gene for some in MARKERS.values() for gene in some} | {follower})
    genes = pd.Index([*known, *genes.difference(known)[:13_000]])
    codes = np.repeat(np.arange(len(names)), 60)
    rates = np.tile(np.where(genes.isin(known), 0.002, 0.1), (len(codes), 1))
    for code, name in enumerate(names):
        rates[np.ix_(codes == code, genes.isin(MARKERS[name]))] = 4
    if leaking:
        leak = rng.lognormal(0, 0.8, len(codes)) * np.where(codes == 0, 2.5, 1)
        rates[:, genes.isin(leaking)] = leak[:, None]
        rates[:, genes.get_loc(follower)] = 0.4 * leak
    obs = pd.DataFrame({"cell_type": [f"k{code}" for code in codes]}).rename(index=str)
    counts = rng.poisson(rates).astype(np.float32)
    return ps.load_reference(anndata.AnnData(counts, obs, pd.DataFrame(index=genes)))


def test_a_breast_without_fat_and_mast_cells_is_offered_their_markers():
    stroma = ["T cells", "Macrophages", "Fibroblasts", "Endothelial cells"]
    breast = tissue([*stroma, "Hormone-sensing luminal cells", "Secretory luminal cells"])
    missing = ps.missing_lineages(breast).set_index("lineage")
    assert set(missing["tissue"]) == {"breast"}
    assert "ADIPOQ" in missing.at["Adipocytes", "markers"]
    assert "Mast cells" in missing.index and not set(stroma) & set(missing.index)


def test_a_dropped_type_goes_missing(pancreas):
    assert "Beta cells" not in set(ps.missing_lineages(pancreas)["lineage"])
    without = ps.load_reference(sample_path("baron_pancreas_h1"), "cell_type", drop=["mast"])
    assert list(ps.missing_lineages(without)["lineage"]) == ["Mast cells"]


def test_the_user_may_name_the_tissue(pbmc, counts):
    assert "Adipocytes" in set(ps.missing_lineages(pbmc, "Breast")["lineage"])
    assert ps.missing_lineages(ps.load_reference(counts), "breast").empty
    with pytest.raises(ps.PanelsmithError, match="lung"):
        ps.missing_lineages(pbmc, "moon")


@pytest.mark.parametrize("leaks", [True, False])
def test_a_gene_that_follows_leaked_rna_is_flagged(leaks):
    liver = tissue(["B cells", "T cells", "Macrophages"], MARKERS["Hepatocytes"] if leaks else ())
    panel = ps.select_panel(liver, m=4, require=["HGD", "CD79A", "CD3D", "CD68"])
    flagged = ps.review_table(liver, panel)["ambient"]
    assert flagged[flagged != ""].to_dict() == ({"HGD": "Hepatocytes"} if leaks else {})
    assert ("ambient" in ps.explain_gene(liver, panel, "HGD").sentence) == leaks
