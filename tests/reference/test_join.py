import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.project_file import parse_project, project_json
from panelsmith.reference import scan
from simulate import log_normalised, simulate_counts
from storage import FORMS, assert_same_reference, in_form, save, streamed  # noqa: F401

CELLS = simulate_counts(cells=200, genes=120)


@pytest.fixture
def first():
    return CELLS[::2].copy()


@pytest.fixture
def second():
    """Other cells of the same study, with about half of the genes, in another order."""
    return CELLS[1::2, 65:0:-1].copy()


def renamed(data, names):
    data.obs["cell_type"] = data.obs["cell_type"].astype(str).replace(names)
    return data


def test_a_gene_that_a_file_lacks_is_judged_on_the_other(first, second):
    both, alone = ps.load_reference([second, first], "cell_type"), ps.load_reference(first)
    lacking = [name for name in first.var_names if name not in second.var_names]
    here, there = both.genes.positions(lacking), alone.genes.positions(lacking)
    for figure in ("mean", "variance", "detection_rate", "raw_mean"):
        found, expected = (getattr(one.summary, figure) for one in (both, alone))
        np.testing.assert_allclose(found[:, here], expected[:, there])
    np.testing.assert_allclose(both.summary.per_10k[:, here], alone.summary.per_10k[:, there], 0.03)
    assert (both.summary.cells[:, here] == 100).all() and not both.blocks[0].known[:, here].any()
    assert (both.sample.measured(here) == both.sample.file[:, None]).all()


def test_a_file_with_fewer_genes_does_not_look_brighter(first, second):
    both = ps.load_reference([first, second])
    shared = both.donors.measured.all(axis=0)
    wide, narrow = (block.mean[:, shared].mean() for block in both.blocks)
    assert abs(narrow - wide) < 0.06 < ps.load_reference(second).summary.mean.mean() - wide - 0.2


def test_a_type_that_no_file_measured_a_gene_in_takes_no_extreme(first, second):
    both = ps.load_reference([first[first.obs["cell_type"] != "type3"], second])
    [column] = both.genes.positions(["g100"])
    assert both.summary.known[:, column].tolist() == [True, True, True, False]
    assert both.summary.mean[3, column] == np.median(both.summary.mean[:3, column])


@pytest.mark.parametrize("sampled", [False, True])
def test_smaller_references_know_what_is_missing(first, second, sampled, monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 200 if sampled else 800)
    monkeypatch.setattr(scan, "NARROW_VALUES", 0)
    both = ps.load_reference([first, second], merge={"type1": "type2"})
    left_out = both.sample.rows % 3 == 0
    rest = both.without(left_out)
    kept = ~np.isin(np.arange(400), both.sample.rows[left_out])
    logs = pd.Series(log_normalised(first)[kept, 0]).groupby(both.labels.codes[:400][kept])
    np.testing.assert_allclose(rest.summary.mean[:, 0], logs.mean())
    np.testing.assert_allclose(rest.summary.variance[:, 0], logs.var())
    np.testing.assert_allclose(both.sample.with_raw(both.sample.raw).factors, both.sample.factors)


def test_counts_and_log_values_join_on_one_scale(first):
    logs = first.copy()
    logs.X = log_normalised(first) / np.log(2)
    both = ps.load_reference([first, logs])
    assert not both.has_counts and [f.values for f in both.reading.files] == ["counts", "log"]
    np.testing.assert_allclose(both.blocks[1].mean, both.blocks[0].mean, rtol=1e-5)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("form", FORMS)
def test_files_are_streamed_and_any_row_can_be_read(first, second, form, tmp_path):
    paths = [
        save(in_form(one, form), tmp_path / f"{k}.h5ad") for k, one in enumerate((first, second))
    ]
    both = ps.load_reference(paths)
    assert_same_reference(both, ps.load_reference([first, second]))
    rows = np.array([799, 3, 400, 399])
    assert (both.reading.stored.matrix.rows(rows) != both.sample.raw[rows]).nnz == 0
    assert (both.sample.raw[400:, 65:0:-1] != second.X).nnz == 0


def test_each_file_has_its_own_donors_and_columns(first, second):
    first.obs["donor"] = np.arange(400) % 2
    second.obs = second.obs.rename(columns={"cell_type": "kind"})
    for label in ("cell_type", ["cell_type", "kind"], None):
        both = ps.load_reference([first, second], label, donor="donor")
        assert both.summary.sizes.tolist() == [200] * 4
        assert both.donors.file.tolist() == [0, 0, 1] and len(both.blocks) == 3


def test_spellings_are_one_type_and_other_names_are_proposed(first, second):
    renamed(first, {"type0": "B", "type1": "CD14+ Monocytes", "type2": "CD4-", "type3": "NK"})
    renamed(
        second, {"type0": "b_cells", "type1": "CD14 monocyte", "type2": "CD4+", "type3": "Killer"}
    )
    both = ps.load_reference([first, second])
    assert both.types == ("B", "CD4+", "CD4-", "CD14+ Monocytes", "Killer", "NK")
    assert any("Killer like NK" in note for note in both.notes)
    merged = ps.load_reference(both, merge={"Killer": "NK"}, drop=["b_cells", "CD4+"])
    assert merged.types == ("CD4-", "CD14+ Monocytes", "NK")
    assert not any("look like" in note for note in merged.notes)


@pytest.mark.parametrize(("name", "proposed"), [("CD4+/CD25 Reg", True), ("CD8+/CD45RA+", False)])
def test_no_match_is_proposed_against_the_names(first, second, name, proposed):
    renamed(first, {"type0": "CD4 T", "type1": "CD8 T"})
    renamed(second, {"type0": name, "type1": "CD8 T"})
    notes = " ".join(ps.load_reference([first, second]).notes)
    assert (f"{name} like CD4 T" in notes) == proposed


def test_numbered_clusters_of_two_files_stay_apart(first, second):
    for data in (first, second):
        data.obs["cell_type"] = data.obs["cell_type"].cat.codes
    assert len(ps.load_reference([first, second], "cell_type").types) == 8


def test_loaded_references_bring_their_settings(first, second):
    second.obs["kind"] = second.obs["cell_type"].astype(str).replace({"type0": "zero"})
    loaded = ps.load_reference(second, "kind", merge={"zero": "type0"})
    assert ps.load_reference([first, loaded]).summary.sizes.tolist() == [200] * 4


def test_a_project_reopens_on_its_files_in_any_order(first, second, tmp_path):
    second.obs = second.obs.rename(columns={"cell_type": "kind"})
    paths = [save(first, tmp_path / "a.h5ad"), save(second, tmp_path / "b.h5ad")]
    both = ps.load_reference(paths, drop=["type1"])
    study = parse_project(project_json(ps.Study().recorded(both, ps.select_panel(both, m=4))), "p")
    assert study.reproduce(paths[::-1]).genes == list(study.genes)
    with pytest.raises(ps.PanelsmithError, match=r"made from a\.h5ad \+ b\.h5ad"):
        study.reproduce(paths[0])


def test_mistakes_are_named(first, second, tmp_path):
    bare, foreign, broken, path = (
        second.copy(),
        second.copy(),
        second.copy(),
        save(first, tmp_path / "a.h5ad"),
    )
    del bare.obs["cell_type"]
    foreign.var_names = "x" + foreign.var_names
    broken.X.data[-1] = np.nan
    for files, options, message in [
        ([], {}, "1 to 12 files"),
        ([path, path], {}, "a.h5ad is in the reference twice"),
        ([first, bare], {"label": "cell_type"}, r"\(2\) has no labels yet"),
        ([first, foreign], {}, "shares no gene"),
        ([first, second], {"label": ["cell_type"]}, "one for each of 2 files"),
        ([first, second], {"values": ["counts", "antibody"]}, "measure different things"),
        ([first, broken], {}, r"NaN\) for g\d+ in cell cell799"),
    ]:
        with pytest.raises(ps.PanelsmithError, match=message):
            ps.load_reference(files, **options)
