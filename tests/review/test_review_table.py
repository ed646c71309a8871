"""The table's facts, edits in place, and the look-up of any gene."""

import anndata
import numpy as np
import pytest

import panelsmith as ps
from panelsmith.install import sample_path


@pytest.fixture(scope="module")
def panel(pbmc):
    return ps.select_panel(pbmc, m=20, require=["MS4A1"], exclude=["CD79B"], base=["GNLY"])


def test_a_row_has_the_name_the_marks_and_the_detection_in_the_cells(pbmc, panel):
    row = ps.review_table(pbmc, panel, {"MS4A1": "CD20"}).loc["MS4A1"]
    data = anndata.read_h5ad(sample_path("pbmc3k"))
    seen, inside = data[:, "MS4A1"].X.toarray().ravel() > 0, data.obs["cell_type"] == row["marks"]
    assert row["marks"].startswith("B") and "B cells" in row["known_for"]
    assert (row["decision"], row["comment"]) == ("keep", "CD20")
    assert "membrane spanning" in row["name"]
    shares = [seen[inside].mean(), seen[~inside].mean()]
    np.testing.assert_allclose([row["detected"], row["elsewhere"]], shares, atol=1e-6)


def test_a_veto_refills_one_place_and_leaves_the_rest(pbmc, panel):
    for gene in ("MS4A1", panel.genes[-1]):
        after = ps.edit_panel(pbmc, panel, veto=[gene.lower()])
        assert set(panel.genes) - set(after.genes) == {gene}
        assert len(after.genes) == 20 and "CD79B" not in after.genes


def test_keeping_adding_and_swapping_move_no_other_gene(pbmc, panel):
    last = next(gene for gene in panel.genes[::-1] if gene != "MS4A1")
    kept = ps.edit_panel(pbmc, panel, keep=[last], release=["MS4A1"])
    assert set(kept.genes) == set(panel.genes)
    assert list(kept.table.index[kept.table["required"]]) == [last]
    assert set(ps.edit_panel(pbmc, panel, keep=["CD79B"]).genes) == {*panel.genes, "CD79B"}
    swapped = ps.edit_panel(pbmc, panel, swap={last: "CD19"})
    assert set(swapped.genes) ^ set(panel.genes) == {last, "CD19"}


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"veto": ["GNLY"]}, "base panel"),
        ({"keep": ["CD19"], "veto": ["cd19"]}, "CD19"),
        ({"keep": ["MS4A11"]}, "MS4A1"),
    ],
)
def test_an_impossible_edit_names_its_cause(pbmc, panel, edits, cause):
    with pytest.raises(ps.PanelsmithError, match=cause):
        ps.edit_panel(pbmc, panel, **edits)


@pytest.mark.parametrize(
    ("gene", "status", "fact"),
    [
        ("cd20", "in panel", "MS4A1"),
        ("GNLY", "in base", "base panel"),
        ("CD79B", "vetoed", "vetoed"),
        ("BANK1", "not chosen", "MS4A1"),
        ("RPL13", "not chosen", "ibosomal"),
        ("ESR1", "not chosen", "barely detected"),
        ("OR4F5", "not chosen", "No cell"),
        ("MS4A11", "unknown", "MS4A1"),
    ],
)
def test_any_gene_is_explained(pbmc, panel, gene, status, fact):
    found = ps.explain_gene(pbmc, panel, gene)
    assert found.status == status and fact in found.sentence


def test_the_limits_that_kept_a_gene_out_are_named(pbmc):
    listed = ps.select_panel(pbmc, m=2, choose_from=["CD3D", "LYZ", "NKG7"])
    assert "choose from" in ps.explain_gene(pbmc, listed, "CD79A").sentence
    bright = ps.select_panel(pbmc, m=5, assay=ps.Fish(max_counts=20))
    assert "bright" in ps.explain_gene(pbmc, bright, "FTL").sentence
    stains = ps.select_panel(pbmc, m=5, assay=ps.Facs())
    assert "stain" in ps.explain_gene(pbmc, stains, "BANK1").sentence


def test_a_real_gene_that_the_file_lacks_is_no_typo():
    data = anndata.read_h5ad(sample_path("pbmc3k"))
    reference = ps.load_reference(data[:, data.var_names != "FOXP3"].copy(), "cell_type")
    panel = ps.select_panel(reference, m=5)
    found = ps.explain_gene(reference, panel, "Foxp3")
    assert (found.status, found.name) == ("not in reference", "forkhead box P3")
    assert "ENSG00000049768" in found.sentence and "FOXP1" not in found.sentence
    added = ps.edit_panel(reference, panel, keep=["Foxp3"])
    assert set(added.genes) == {*panel.genes, "FOXP3"}
    row = ps.review_table(reference, added).loc["FOXP3"]
    assert (row["ensembl_id"], row["decision"]) == ("ENSG00000049768", "keep")
    assert "FOXP3" not in ps.edit_panel(reference, added, veto=["FOXP3"]).genes


def test_a_veto_takes_the_partner_along(pbmc):
    panel = ps.select_panel(pbmc, m=10, together=[("CD47", "SIRPA")])
    after = ps.edit_panel(pbmc, panel, veto=["CD47"])
    assert set(panel.genes) - set(after.genes) == {"CD47", "SIRPA"} and len(after.genes) == 10
    assert "CD47" in ps.explain_gene(pbmc, after, "SIRPA").sentence
