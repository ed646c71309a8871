import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.genes.identify import gene_facts


def with_values(data, values):
    return ad.AnnData(np.asarray(values, dtype=np.float32), obs=data.obs[[]], var=data.var[[]])


def thinned(data, kept):
    return with_values(data, np.random.default_rng(0).binomial(data.X.toarray().astype(int), kept))


def accuracy(calls, data):
    return (calls["cell_type"].to_numpy() == data.obs["cell_type"].to_numpy()).mean()


@pytest.mark.parametrize("kept", [1, 0.25])
@pytest.mark.parametrize("genes", [40, 24])
def test_probabilities_are_honest_on_new_cells(model, sparse_cells, kept, genes):
    test = sparse_cells[1][:, :genes]
    calls = model.annotate(thinned(test, kept))
    assert list(calls.index) == list(test.obs_names)
    assert calls["probability"].mean() == pytest.approx(accuracy(calls, test), abs=0.03)
    assert accuracy(calls, test) > 0.65 and (calls["verdict"] == "neither").mean() < 0.05
    assert any("times as deep" in text for text in calls.attrs["warnings"]) == (kept < 1)


def test_another_mix_of_types_is_no_cause_for_a_warning(model, sparse_cells):
    assert model.annotate(sparse_cells[1][:330, :24].copy()).attrs["warnings"] == []


def test_a_gene_that_was_not_measured_is_not_undetected(model, sparse_cells):
    train, test = sparse_cells
    calls = model.annotate(test[:, 3:24].copy())
    never_asked = ps.fit_detection(train[:, 3:24].copy(), "cell_type", model.genes[3:])
    pd.testing.assert_frame_equal(calls, never_asked.annotate(test[:, 3:24].copy()))
    assert calls.attrs["missing"] == ["g0", "g1", "g2"]


def test_genes_in_another_order_case_or_as_ids(pbmc):
    genes = ["CD3D", "MS4A1", "LYZ", "NKG7", "PPBP", "FCGR3A", "IL7R"]
    fitted, columns = ps.fit_detection(pbmc, None, genes), pbmc.genes.positions(genes)
    counts = pbmc.sample.raw[:300, columns].toarray()
    ids = gene_facts(pbmc.genes)["ensembl_id"][genes].tolist()
    plain, *others = (
        fitted.annotate(ad.AnnData(counts[:, ::step], var=pd.DataFrame(index=names[::step])))
        for names, step in ((genes, 1), ([gene.title() for gene in genes], -1), (ids, -1))
    )
    for calls in others:
        pd.testing.assert_frame_equal(calls, plain)


def test_failed_probes_are_named_and_an_efficiency_corrects_for_them(model, sparse_cells):
    test = sparse_cells[1][:, :24]
    query = thinned(test, np.where(np.arange(24) < 4, 0.05, 1))
    result = ps.annotate_file(model, query)
    assert list(result.adapted.detection.query("differs")["gene"]) == ["g0", "g1", "g2", "g3"]
    assert "Fit one efficiency" in " ".join(result.warnings)
    assert accuracy(model.annotate(query, fit_efficiency=True), test) > accuracy(result.table, test)


def test_an_efficiency_is_the_same_in_every_type(model, sparse_cells):
    query = with_values(sparse_cells[1], np.log1p(thinned(sparse_cells[1], 0.5).X))
    plain, fitted = (
        ps.annotate_file(model, query, fit_efficiency=fit).adapted.model.rates.intercept
        for fit in (False, True)
    )
    assert np.ptp(fitted - plain, axis=0).max() < 1e-9 < np.abs(fitted - plain).max()


def test_every_row_opens_with_the_verdict_of_the_table(model, sparse_cells):
    result = ps.annotate_file(model, thinned(sparse_cells[1], 0.7))
    rows = result.table.groupby("reason").head(15)
    assert rows["reason"].nunique() >= 5
    for cell, row in rows.iterrows():
        inspection = result.inspect(cell)
        assert inspection.log_lr == pytest.approx(row["log_lr"])
        assert inspection.verdict.call == row["verdict"]
        assert inspection.verdict.tentative == row["tentative"]


def test_a_type_that_the_reference_lacks_is_neither(sparse_cells, model):
    train, test = sparse_cells
    others = ps.fit_detection(train[300:].copy(), "cell_type", model.genes)
    neither = others.annotate(test)["verdict"] == "neither"
    assert neither[:300].mean() > 0.5 and neither[300:].mean() < 0.05


def test_one_cell_and_empty_cells(model, sparse_cells):
    test = sparse_cells[1]
    assert model.annotate(test[:1].copy())["cell_type"].item() == "type0"
    empty = model.annotate(with_values(test[:30], np.zeros((30, 40))))
    assert set(empty["verdict"]) == {"undecided"} and set(empty["probability"]) == {0.25}


def test_files_that_cannot_be_annotated(model, sparse_cells):
    test = sparse_cells[1][:50]
    values = test.X.toarray()
    gap = values.copy()
    gap[7, 2] = np.nan
    for query, message in (
        (test[:, 30:].copy(), "none of the markers"),
        (test[:0].copy(), "no cells"),
        (with_values(test, values - values.mean(axis=0)), "scaled"),
        (with_values(test, gap), "g2 in cell cell15"),
    ):
        with pytest.raises(ps.PanelsmithError, match=message):
            model.annotate(query)
