import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.reference.labels import propose_label
from simulate import simulate_counts


def relabel(data, changes):
    labels = data.obs["cell_type"].astype(object)
    for position, label in changes.items():
        labels.iloc[position] = label
    data.obs["cell_type"] = labels
    return data


def test_unlabelled_cells_are_counted_and_never_a_type(counts):
    missing = [None, np.nan, "", " ", "nan", "Unknown", "(none)", "Unlabeled"]
    reference = ps.load_reference(relabel(counts, dict(enumerate(missing))))
    assert reference.types == ("type0", "type1", "type2", "type3")
    assert reference.summary.sizes.tolist() == [52, 60, 60, 60]
    assert "Left out for having no label: 8 cells." in reference.notes


def test_small_types_stay_and_a_single_cell_is_set_aside():
    reference = ps.load_reference(simulate_counts(["big", "few", "one"], cells=[60, 2, 1]))
    assert reference.types == ("big", "few")
    assert reference.notes[0].endswith("no spread: one.")
    assert reference.notes[1].endswith("few (2).")


def test_numbers_are_names_in_natural_order(counts):
    counts.obs["cluster"] = np.repeat([10.0, 2.0, 1.0, np.nan], 60)
    assert ps.load_reference(counts, "cluster").types == ("1", "2", "10")


def test_merging_and_dropping_equal_editing_the_file(counts):
    loaded = ps.load_reference(counts)
    regrouped = ps.load_reference(loaded, merge={"type0": "both", "type2": "both"}, drop=["type1"])
    edited = counts[counts.obs["cell_type"] != "type1"].copy()
    edited.obs["cell_type"] = np.where(edited.obs["cell_type"] == "type3", "type3", "both")
    expected = ps.load_reference(edited)
    assert regrouped.reading is loaded.reading
    assert regrouped.types == expected.types
    np.testing.assert_allclose(regrouped.summary.variance, expected.summary.variance)
    np.testing.assert_array_equal(regrouped.sample.codes, expected.sample.codes)


def test_the_label_column_is_proposed():
    cells = np.arange(40)
    obs = pd.DataFrame(
        {
            "barcode": cells.astype(str),
            "percent_mito": cells / 7,
            "donor": cells % 2,
            "leiden": cells % 5,
            "cell_type_ontology_term_id": cells % 4,
            "CellType": (cells % 4).astype(str),
        }
    )
    assert propose_label(obs) == "CellType"
    assert propose_label(obs, ["barcode", "leiden"]) == "leiden"
    assert propose_label(obs[["donor"]].assign(cluster_id=cells % 3)) == "cluster_id"
    assert propose_label(obs.drop(columns="CellType")) == "leiden"
    assert propose_label(obs[["barcode", "percent_mito", "donor"]].assign(genes=cells % 7)) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "celltype"}, "no column 'celltype'.*Try cell_type"),
        ({"label": "tissue"}, "only one type"),
        ({"drop": ["type0", "type1", "type2"]}, "only one type"),
        ({"drop": ["T"]}, "no label T to merge or drop"),
        ({"layer": "raw"}, "no matrix 'raw'"),
        ({"values": "tpm"}, "values must be 'auto', 'counts'"),
        ({"labels": "cell_type"}, "no option labels"),
    ],
)
def test_a_mistake_is_named(counts, options, message):
    counts.obs["tissue"] = "blood"
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.load_reference(counts, **options)


def test_a_column_named_by_a_number_does_not_stop_the_proposal(counts):
    counts.obs[0] = [1, 2] * 120
    assert ps.load_reference(counts).reading.label == "cell_type"


@pytest.mark.parametrize("values", ["counts", "log", "antibody"])
def test_empty_cells_are_left_out_and_counted(counts, values):
    counts.X = counts.X.toarray()
    counts.X[::3] = 0
    reference = ps.load_reference(counts, values=values)
    expected = ps.load_reference(counts[counts.X.any(axis=1)].copy(), values=values)
    np.testing.assert_allclose(reference.summary.mean, expected.summary.mean)
    np.testing.assert_allclose(reference.summary.variance, expected.summary.variance)
    assert len(reference.sample) == reference.labels.notna().sum() == 160
    assert "Left out for being empty, with only zeros: 80 cells." in reference.notes


def test_a_cell_may_lack_all_of_a_few_markers(counts):
    few = counts[:, [0, 3, 6]].copy()
    assert not few.X.getnnz(axis=1).all()
    assert ps.load_reference(few).summary.sizes.sum() == 240


def test_nearly_empty_cells_are_named():
    data = simulate_counts(genes=400)
    data.X = data.X.toarray()
    data.X[:7] = np.arange(400) == 20
    assert ps.load_reference(data).notes == ("Kept, but nearly empty and perhaps debris: 7 cells.",)


def test_a_loaded_reference_keeps_what_is_not_given(counts):
    counts.obs["half"] = np.repeat(["a", "b"], 120)
    loaded = ps.load_reference(counts, drop=["type1"])
    assert ps.load_reference(loaded, "cell_type", values="auto", layer="X", drop=None) is loaded
    assert ps.load_reference(loaded, values="linear").types == loaded.types
    assert ps.load_reference(loaded, "half").types == ("a", "b")


def test_the_species_is_proposed_and_can_be_said(pbmc):
    pig = ps.load_reference(pbmc, species="pig")
    assert (pbmc.genes.species, pig.genes.species) == ("human", None)
    assert pig.reading.scan is pbmc.reading.scan
    assert pig.fingerprint == pbmc.fingerprint


@pytest.mark.parametrize(
    ("columns", "best"),
    [
        ("anatomical_division_label cluster class subclass", "subclass"),
        ("class_label class_name", "class_name"),
        ("cortical_layer_label full_genotype_label cluster_label cluster_color", "cluster_label"),
    ],
)
def test_allens_tables_give_their_types(columns, best):
    obs = pd.DataFrame(dict.fromkeys(columns.split(), ["a", "b"] * 4))
    if "class_label" in obs:
        obs["class_label"] = ["CS20230722_CLAS_01", "CS20230722_CLAS_02"] * 4
    assert propose_label(obs) == best


def test_minus_one_is_no_type(counts):
    counts.obs["cluster"] = np.repeat([-1, 0, 1, 2], 60)
    assert ps.load_reference(counts, "cluster").types == ("0", "1", "2")


def test_a_column_with_too_many_types_is_named(counts):
    counts.obs["cluster"] = np.arange(240) % 200
    assert "'cluster' (200)" in " ".join(ps.load_reference(counts).notes)
