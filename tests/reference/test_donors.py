import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.reference import donors, scan
from simulate import log_normalised, simulate_counts


@pytest.fixture
def data(counts):
    counts.obs["donor"] = np.tile(["ann", "ann", "ann", "bo", "bo", "cy"], 40)
    return counts


def assert_blocks_hold(reference, data, rows):
    """Each block's figures are those of its own cells among `rows`, computed the obvious way."""
    logs = pd.DataFrame(log_normalised(data))
    block = reference.donors.block[reference.donors.codes]
    for number, summary in enumerate(reference.blocks):
        for code, name in enumerate(reference.types):
            own = logs[rows & (block == number) & (reference.labels == name)]
            assert summary.sizes[code] == len(own)
            if len(own) > 1:
                np.testing.assert_allclose(summary.mean[code], own.mean(), atol=1e-10)
                np.testing.assert_allclose(summary.variance[code], own.var(), atol=1e-10)
    np.testing.assert_allclose(reference.summary.sums, sum(one.sums for one in reference.blocks))


def test_the_column_is_found_and_each_donor_summarised(data):
    reference = ps.load_reference(data)
    assert (reference.donors.column, reference.donors.names) == ("donor", ("ann", "bo", "cy"))
    assert list(np.array(reference.donors.names)[reference.sample.donor]) == list(data.obs["donor"])
    assert_blocks_hold(reference, data, True)


@pytest.mark.parametrize("donor", [None, "none"])
def test_donors_can_be_ignored_and_change_no_pooled_figure(data, donor):
    found = ps.load_reference(data)
    pooled = ps.load_reference(found, donor=donor)
    assert pooled.donors.column is None and len(pooled.blocks) == 1
    np.testing.assert_allclose(pooled.summary.sums, found.summary.sums)
    assert pooled.fingerprint.matches(found.fingerprint)


def test_any_column_can_be_named_and_a_wrong_one_is_refused(data):
    data.obs["who"] = np.tile(["x", "y", None], 80)
    assert ps.load_reference(data, donor="who").donors.names == ("x", "y", "not stated")
    with pytest.raises(ps.PanelsmithError, match=r"no column 'donors'.*Try donor"):
        ps.load_reference(data, donor="donors")


def test_a_column_that_goes_with_the_type_is_passed_over(counts):
    counts.obs["sample"] = counts.obs["cell_type"].cat.codes.astype(str)
    reference = ps.load_reference(counts)
    assert reference.donors.column is None
    assert "'sample' goes with the cell type" in reference.notes[0]
    counts.obs["batch"] = np.arange(240) % 2
    assert ps.load_reference(counts).donors.column == "batch"


def test_one_very_large_donor_does_not_hide_the_others():
    data = simulate_counts(cells=600)
    data.obs["donor"] = np.tile(np.repeat(["large", "a", "b"], [570, 15, 15]), 4)
    assert len(ps.load_reference(data).blocks) == 3


def test_many_donors_share_a_few_blocks(monkeypatch):
    data = simulate_counts(cells=1_500, genes=20)
    data.obs["donor"] = np.where(np.arange(6_000) % 6, np.arange(6_000) % 499, 499)
    reference = ps.load_reference(data)
    assert (len(reference.donors), len(reference.blocks)) == (500, 8)
    largest, *others = (block.sizes.sum() for block in reference.blocks)
    assert largest == 1_000 and np.ptp(others) <= 11
    monkeypatch.setattr(donors, "BLOCKS_BYTES", 3 * reference.reading.scan.summary.sums.nbytes)
    assert len(ps.load_reference(data).blocks) == 3


def test_merging_and_dropping_keep_the_blocks(data):
    reference = ps.load_reference(data, merge={"type0": "type3"}, drop=["type1"])
    assert_blocks_hold(reference, data, True)


@pytest.mark.parametrize("sampled", [False, True])
def test_leaving_cells_out_keeps_the_blocks(data, sampled, monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 100 if sampled else 240)
    monkeypatch.setattr(scan, "NARROW_VALUES", 0)
    reference = ps.load_reference(data)
    sample = reference.sample
    left_out = (sample.donor == 2) | (sample.rows % 5 == 0)
    assert reference.is_sampled == sampled
    gone = np.isin(np.arange(240), sample.rows[left_out])
    assert_blocks_hold(reference.without(left_out), data, ~gone)
    assert_blocks_hold(reference.with_cells(sample.take(left_out)), data, gone)
