import numpy as np
import pytest
from scipy import stats

import panelsmith as ps
from panelsmith.selection import condition, variation
from panelsmith.selection.problem import pose_problem
from simulate import simulate_tissue


@pytest.fixture(scope="module")
def reference():
    return ps.load_reference(simulate_tissue(), "cell_type")


def chosen(reference, count):
    return ps.select_panel(reference, m=count, states=1).genes


def test_states_are_found_and_depth_donor_batch_and_type_are_none(reference):
    kinds = {gene[0] for gene in chosen(reference, 6)}
    assert {"s", "r"} <= kinds <= {"s", "r", "o"}


def test_the_order_of_cells_and_genes_changes_nothing(reference):
    data, rng = simulate_tissue(), np.random.default_rng(1)
    shuffled = data[rng.permutation(data.n_obs)][:, rng.permutation(data.n_vars)].copy()
    assert chosen(ps.load_reference(shuffled, "cell_type"), 8) == chosen(reference, 8)


def test_unseen_variation_is_recovered_by_its_genes_and_not_by_others(reference):
    unseen = np.arange(len(reference.sample)) % 3 == 0
    training, cells = reference.without(unseen), reference.sample.take(unseen)

    def share(*kinds):
        columns = np.flatnonzero(reference.genes.names.str[0].isin(kinds))[:18]
        whole, left = variation.variation_recovered(training, cells, columns).sum(axis=1)
        return 1 - left / whole

    assert share("s", "r", "o") > 0.6
    assert share("n") < 0.15


def test_a_response_in_all_donors_beats_one_in_a_single_donor(reference):
    responses = condition.responses_to(reference, "treatment")
    genes = list(condition.condition_genes(responses, pose_problem(reference, ps.Design(m=20))))
    assert sorted(reference.genes.names[genes]) == [f"r{n}" for n in range(6)]
    assert responses.across_donors
    assert responses.sentence(genes[0]) == "higher in drug than in none, most clearly in A"


def test_the_effect_is_the_bound_of_a_paired_t_test(reference):
    cells, gene = reference.sample, reference.genes.names.get_loc("r0")
    table = reference.source.obs.iloc[cells.rows].assign(value=cells.values([gene])[:, 0])
    groups = table[table["cell_type"] == "A"].groupby(["treatment", "donor"], observed=True)[
        "value"
    ]
    mean, size = groups.mean(), groups.size()
    variance = (groups.var() * (size - 1)).groupby(level=0).sum() / (size - 1).groupby(
        level=0
    ).sum()
    low = stats.ttest_rel(mean["drug"], mean["none"]).confidence_interval().low
    by_cells = np.sqrt((variance / size.groupby(level=0).sum()).sum()) * 1.959964
    low = min(low, (mean["drug"] - mean["none"]).mean() - by_cells)
    expected = low / np.sqrt(variance.mean() + condition.NOISE_FLOOR)
    assert condition.responses_to(reference, "treatment").effects[0, gene] == pytest.approx(
        expected, rel=1e-4
    )


def test_a_column_that_goes_with_the_type_is_no_condition(reference):
    with pytest.raises(ps.PanelsmithError, match="No type has cells under two values"):
        condition.responses_to(reference, "cell_type")
