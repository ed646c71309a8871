import anndata as ad
import pandas as pd
import pytest

from panelsmith.install import sample_path


@pytest.fixture(scope="module")
def cells():
    data = ad.read_h5ad(sample_path("pbmc3k"))
    data = data[data.obs["cell_type"].notna()][::3]
    return data[:, data.X.getnnz(axis=0) > 20].copy()


def test_a_second_study_is_added_matched_and_removed(tab, cells, tmp_path):
    other = cells.copy()
    names = {"B": "b cells", "NK": "Natural killer", "Dendritic": "DC"}
    kinds = other.obs["cell_type"].astype(str).replace(names)
    other.obs = pd.DataFrame(
        {"CellType": kinds, "donor": ["a", "b"] * (len(kinds) // 2) + ["a"] * (len(kinds) % 2)}
    )
    other.write_h5ad(tmp_path / "other.h5ad")
    tab.open("reference").press("Add my next file to pbmc3k.h5ad, as another study of this tissue")
    tab.upload("Or upload your own", tmp_path / "other.h5ad").shows("in 10 types")
    tab.shows("Natural killer like NK").click("Accept 2 proposals").shows("in 8 types")
    tab.click("Remove").shows("other.h5ad has")


def test_a_file_without_labels_is_clustered_until_labels_come(tab, cells, tmp_path):
    cells.obs[["cell_type"]].to_csv(tmp_path / "labels.csv")
    ad.AnnData(cells.X, obs=cells.obs[[]], var=cells.var).write_h5ad(tmp_path / "bare.h5ad")
    tab.open("reference").upload("Or upload your own", tmp_path / "bare.h5ad")
    tab.shows("clusters of similar cells")
    assert not tab.page.get_by_test_id("stAlertContentError").count()
    tab.upload("Label file", tmp_path / "labels.csv").shows("in 8 types")
