"""Keeping cells by a column gives what a file of those cells alone would give."""

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.cli import main
from panelsmith.io.embedding import embedding
from panelsmith.project_file import parse_project, project_json
from simulate import simulate_counts


@pytest.fixture
def data():
    data, rng = simulate_counts(), np.random.default_rng(0)
    data.obs["tissue"] = rng.choice(["lung", "nose", "Trachea"], data.n_obs)
    data.obs["age"] = rng.choice([30.0, 60.0, np.nan], data.n_obs)
    data.obsm["X_umap"] = rng.normal(size=(data.n_obs, 2))
    return data


@pytest.mark.parametrize("layout", ["tocsr", "tocsc", "toarray"])
def test_the_kept_cells_are_read_as_a_file_of_their_own(data, tmp_path, layout):
    data.X = getattr(data.X, layout)()
    data.write_h5ad(tmp_path / "all.h5ad")
    keep = {"tissue": ["lung", "trachea"], "age": ["30", "(empty)"]}
    kept = ps.load_reference(tmp_path / "all.h5ad", "cell_type", keep_cells=keep)
    some = data[(data.obs["tissue"] != "nose") & (data.obs["age"] != 60)].copy()
    alone = ps.load_reference(some, "cell_type")
    np.testing.assert_allclose(kept.summary.mean, alone.summary.mean)
    np.testing.assert_allclose(embedding(kept.source.obs)[1], some.obsm["X_umap"], rtol=1e-6)
    assert f"{some.n_obs} of {data.n_obs} cells" in " ".join(kept.notes)


@pytest.mark.parametrize(
    ("keep", "said"),
    [({"organ": ["lung"]}, "no column 'organ'.*tissue"), ({"tissue": ["gut"]}, "'gut'.*lung")],
)
def test_a_column_or_value_that_is_not_there_is_named(data, keep, said):
    with pytest.raises(ps.PanelsmithError, match=said):
        ps.load_reference(data, keep_cells=keep)


def test_a_project_and_the_command_line_keep_the_same_cells(data, tmp_path, capsys):
    data.write_h5ad(file := tmp_path / "all.h5ad")
    reference = ps.load_reference(file, keep_cells={"tissue": ["lung", "nose"]})
    project = parse_project(project_json(ps.Study(design=ps.Design(m=6)).recorded(reference)), "p")
    genes = ps.select_panel(reference, m=6).genes
    assert project.reproduce(file).genes == genes
    keep = ["--keep-cells", "tissue", "lung", "--keep-cells", "tissue", "nose"]
    assert main(["select", str(file), "-m", "6", *keep]) == 0
    out, err = capsys.readouterr()
    assert all(gene in out for gene in genes)
    assert f"{(data.obs['tissue'] != 'Trachea').sum()} of {data.n_obs} cells" in err


def test_nuclei_among_cells_and_copies_are_noted_until_they_are_left_out(data):
    data.obs["suspension_type"] = ["nucleus", "cell", "cell", "cell"] * (data.n_obs // 4)
    data.obs["is_primary_data"] = np.arange(data.n_obs) % 6 != 1
    notes = " ".join(ps.load_reference(data).notes)
    assert "60 nuclei" in notes and "180 whole cells" in notes and "40 cells as copies" in notes
    keep = {"suspension_type": ["cell"], "is_primary_data": ["true"]}
    assert not ps.load_reference(data, keep_cells=keep).reading.mixtures
