import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import panelsmith as ps
from panelsmith.project_file import parse_project, project_json
from panelsmith.reference import clusters, scan
from simulate import simulate_counts

pytestmark = pytest.mark.slow  # They import scanpy.

CELLS = simulate_counts(cells=[120, 90, 70, 50], genes=150, markers=10)
TRUTH = CELLS.obs["cell_type"].cat.codes.to_numpy()


@pytest.fixture
def bare():
    data = CELLS.copy()
    data.obs = pd.DataFrame({"batch": np.arange(330) % 2}, index=data.obs_names)
    return data


def is_pure(reference, truth=TRUTH):
    """Whether nearly every cell is in a cluster of its own type."""
    table = pd.crosstab(reference.labels.codes[: len(truth)], truth)
    return table.max(axis=1).sum() >= 0.98 * len(truth) and len(table) <= 2 * table.shape[1]


def test_a_file_without_labels_gives_clusters_and_a_panel(bare):
    reference = ps.load_reference(bare)
    assert reference.is_clustered and is_pure(reference)
    assert reference.types[:2] == ("Cluster 1", "Cluster 2")
    assert (np.diff(reference.summary.sizes) <= 0).all()
    assert sum("clusters" in note for note in reference.notes) == 1
    genes = ps.select_panel(bare, None, m=8, states=0).genes
    assert {int(gene[1:]) // 10 for gene in genes} >= {0, 1, 2, 3}
    assert list(bare.obs) == ["batch"]


def test_the_order_of_cells_and_genes_changes_nothing(bare):
    reverse = ps.load_reference(bare[::-1, ::-1].copy()).labels[::-1]
    assert list(ps.load_reference(bare).labels) == list(reverse)


def test_cells_beyond_the_sample_are_assigned_and_droplets_are_not(bare, monkeypatch):
    monkeypatch.setattr(clusters, "CLUSTERED_CELLS", 160)
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 320)
    monkeypatch.setattr(scan, "NARROW_VALUES", 0)
    ids = pd.DataFrame(index=[f"droplet{k}" for k in range(3_000)])
    droplets = sparse.random(3_000, 150, 0.004, "csr", rng=0, data_rvs=np.ones)
    reference = ps.load_reference(ad.concat([bare, ad.AnnData(droplets, ids, bare.var)]))
    assert is_pure(reference) and reference.summary.sizes.sum() == 330


def test_labels_can_be_set_aside_and_taken_back():
    clustered = ps.load_reference(ps.load_reference(CELLS, drop=["type1"]), clustering=0.5)
    assert clustered.is_clustered and is_pure(clustered)
    assert len(ps.load_reference(clustered, clustering=5).types) > len(clustered.types)
    assert ps.load_reference(clustered, "cell_type").types == ("type0", "type1", "type2", "type3")


def test_a_project_keeps_its_clusters_and_their_names(bare, monkeypatch):
    named = ps.load_reference(bare, merge={"Cluster 1": "T cells"})
    study = parse_project(project_json(ps.Study().recorded(named)), "project")
    monkeypatch.delattr(clusters, "_leiden")
    reopened = study.reproduce(bare[::-1].copy())
    assert reopened.genes == ps.select_panel(named).genes
    assert list(ps.load_reference(named, donor=None).labels) == list(named.labels)


def test_two_unlabelled_files_are_clustered_together(bare):
    other = bare[1::2, :100].copy()
    other.X = sparse.csr_matrix(other.X.toarray() * np.where(np.arange(100) % 7, 1, 3))
    both = ps.load_reference([bare[::2].copy(), other])
    assert is_pure(both, np.concatenate([TRUTH[::2], TRUTH[1::2]]))
    assert all(block.sizes.all() for block in both.blocks)


def test_values_that_are_high_in_every_cell_still_count(bare):
    bare.X = 12 + np.log1p(bare.X.toarray()) / 4
    assert is_pure(ps.load_reference(bare, values="log"))


def test_types_within_a_class_are_found_and_coarser_gives_the_classes(monkeypatch):
    monkeypatch.setattr(clusters, "COMPONENTS", 5)
    monkeypatch.setattr(clusters, "CLUSTERED_CELLS", 1_000)
    truth, rng = np.repeat(np.arange(24), 50), np.random.default_rng(0)
    means = np.full((24, 500), 0.1)
    for code, row in enumerate(means):
        row[code // 4 * 50 :][:50], row[300 + 6 * code :][:6] = 3, 5
    data = ad.AnnData(rng.poisson(means[truth]).astype(np.float32))
    data.var_names = [f"g{number}" for number in range(500)]
    usual = ps.load_reference(data)
    assert is_pure(usual, truth) and len(usual.types) == 24
    coarser = ps.load_reference(usual, clustering="coarser")
    assert is_pure(coarser, truth // 4) and coarser.settings.clustering < 1


def test_too_few_cells_are_refused(bare):
    with pytest.raises(ps.PanelsmithError, match=r"too few cells.*label file"):
        ps.load_reference(bare[:12].copy())
    bare.X = np.tile(bare.X[0].toarray(), (330, 1))
    with pytest.raises(ps.PanelsmithError, match="varying genes"):
        ps.load_reference(bare)
