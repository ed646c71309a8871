from itertools import combinations

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.evaluation import stability as swaps
from panelsmith.evaluation.classify import remeasured
from panelsmith.evaluation.folds import split_cells
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.stability import half_sample, perturbed
from panelsmith.reference.measurement import Measurement
from panelsmith.selection.problem import pose_problem
from simulate import log_normalised, simulate_counts


@pytest.mark.parametrize("scheme", ["subsample", "perturb"])
def test_jaccard_and_frequency_follow_from_the_panels(counts, scheme):
    options = {"m": 16, "scheme": scheme, "require": ["g70"], "exclude": ["g0"], "base": ["g71"]}
    result = ps.assess_stability(counts, "cell_type", **options)
    panels = [set(panel) for panel in result.panels]
    assert [len(panel) for panel in panels] == [16] * 5
    assert not {"g0", "g71"} & set.union(*panels)
    free = [panel - {"g70"} for panel in panels]
    expected = np.mean([len(a & b) / len(a | b) for a, b in combinations(free, 2)])
    assert result.jaccard == pytest.approx(expected) and expected < 1
    for gene, frequency in result.frequency.items():
        assert frequency == np.mean([gene in panel for panel in panels])
    assert result.genes.loc["g70", "finding"] == "required"
    assert " of 15 genes " in result.sentences[0]

    reordered = counts[np.random.default_rng(0).permutation(counts.n_obs)].copy()
    again = ps.assess_stability(reordered, "cell_type", **options)
    assert [set(panel) for panel in again.panels] == panels
    assert ps.assess_stability(counts, "cell_type", seed=1, **options).panels != result.panels


def test_a_half_sample_keeps_two_cells_of_every_type():
    reference = ps.load_reference(simulate_counts(cells=[60, 41, 3, 2]), "cell_type")
    cells = half_sample(reference, [0])
    assert list(np.bincount(cells.codes)) == [30, 21, 2, 2]


def test_perturbation_is_a_signed_poisson_of_a_twentieth(counts):
    counts.X = np.full(counts.shape, 200.0)
    counts.X[:, 0] = 0
    raw = perturbed(ps.load_reference(counts, "cell_type", values="counts"), [0]).raw.toarray()
    change = raw[:, 1:] - 200
    assert not raw[:, 0].any()
    assert np.mean(change) == pytest.approx(0, abs=0.3)
    assert np.abs(change).mean() == pytest.approx(10, abs=0.1)
    assert np.abs(change).var() == pytest.approx(10, abs=0.5)


def test_without_counts_nothing_is_perturbed_or_thinned(counts):
    counts.X = log_normalised(counts)
    with pytest.raises(ps.PanelsmithError, match="needs raw counts"):
        ps.assess_stability(counts, "cell_type", m=4, scheme="perturb", values="log")
    stress = ps.stress_panel(counts, "cell_type", ["g0", "g3", "g6"], values="log")
    assert set(stress.curves["stress"]) == {"spill"}
    assert any("no raw counts" in note for note in stress.notes)


def test_an_equivalent_swap_is_told_from_a_fragile_pair():
    data = simulate_counts(cells=300, fold=12, seed=3)
    matrix = data.X.toarray()
    matrix[:, 1] = matrix[:, 0].reshape(4, -1)[:, ::-1].ravel()
    data.X = matrix
    reference = ps.load_reference(data, "cell_type")
    # g0 and g1 both mark type0. Only g6 parts type2 from type3, and g50 is noise.
    own, swapped, broken = np.array([0, 3, 4, 6]), np.array([1, 3, 4, 6]), np.array([1, 3, 4, 50])
    problem = pose_problem(reference, ps.Design(m=4))
    own, swapped, broken = (np.append(panel, [2, 5]) for panel in (own, swapped, broken))
    panels = [own, swapped, broken]
    genes, fragile = swaps.compare_resamples(problem, panels)
    assert list(fragile.iloc[0][["first", "second", "genes"]]) == ["type2", "type3", "g6"]
    assert list(genes.loc["g0", ["finding", "swaps_with"]]) == [swaps.INTERCHANGEABLE, "g1"]
    assert list(genes.loc[["g3", "g6"], "finding"]) == [swaps.STEADY, swaps.NEEDED]
    assert swaps.compare_resamples(problem, [own, swapped])[1].empty


def test_a_swap_is_harmless_only_if_it_was_tried_and_held():
    """g1 follows g0 across the types, but it is so faint that type0 is lost with it."""
    data = simulate_counts(types=3, cells=300, fold=12, markers=2)
    matrix = data.X.toarray()
    matrix[:, 1] = np.random.default_rng(0).binomial(matrix[:, 1].astype(int), 0.03)
    data.X = matrix
    problem = pose_problem(ps.load_reference(data, "cell_type"), ps.Design(m=2))
    panels = [np.array([0, 2]), np.array([1, 2]), np.array([1, 2])]
    assert np.corrcoef(problem.reference.summary.mean[:, :2].T)[0, 1] > 0.9
    assert swaps.compare_resamples(problem, panels)[0].loc["g0", "finding"] != swaps.INTERCHANGEABLE


def test_a_panel_that_cannot_vary_has_no_stability(counts):
    result = ps.assess_stability(counts, "cell_type", m=3, require=["g0"], keep=["g3", "g6"])
    assert np.isnan(result.jaccard) and result.sentences[0].startswith("Every gene is required")
    assert sorted(result.genes["finding"]) == ["kept", "kept", "required"]


def test_a_type_that_was_never_identified_cannot_be_lost():
    stress = ps.stress_panel(simulate_counts(cells=100, fold=3), "cell_type", ["g0", "g3", "g6"])
    assert stress.intact.f1.max() < 0.8 and stress.probes["its_loss"].max() > 0.15
    assert stress.hangs_on.empty and "would be lost" not in " ".join(stress.sentences)


@pytest.mark.slow
def test_stress_names_the_gene_that_a_type_hangs_on():
    data = simulate_counts(cells=100, fold=15)
    genes = ["g0", "g1", "g3", "g4", "g6"]
    stress = ps.stress_panel(data, "cell_type", genes)
    assert set(stress.hangs_on["gene"]) == {"g6"}
    assert set(stress.hangs_on["type"]) == {"type2", "type3"}
    for gene in ("g0", "g6"):
        from_scratch = ps.evaluate_panel(data, "cell_type", set(genes) - {gene}).as_measured
        assert stress.failures[gene].macro_f1 == pytest.approx(from_scratch.macro_f1, abs=0.02)
    falling = [stress.detection[share].macro_f1 for share in (1, 0.25, 0.05)]
    assert falling == sorted(falling, reverse=True) and falling[-1] < falling[0] - 0.2
    assert stress.spill[0.3].macro_f1 < stress.intact.macro_f1 - 0.02


@pytest.mark.slow
def test_the_probe_that_a_type_depends_on_is_found_in_a_large_panel():
    data = simulate_counts(cells=100, fold=15, markers=1)
    genes = [f"g{gene}" for gene in range(80) if gene != 3]
    stress = ps.stress_panel(data, "cell_type", genes, folds=2)
    assert len(stress.probes) < len(genes) and {*stress.probes["gene"][:3]} == {"g0", "g1", "g2"}


def test_spill_moves_molecules_only_within_a_fold(counts):
    folds = split_cells(ps.load_reference(counts, "cell_type"), ps.Design(), EvaluationSettings())
    private = 1000 * np.eye(len(folds.cells))
    mixed = remeasured(folds, private, Measurement(spill=0.2))
    assert (mixed.sum(axis=0) == 1000).all()
    assert mixed.diagonal().mean() == pytest.approx(800, abs=5)
    receivers, givers = np.nonzero(mixed)
    assert (folds.fold[receivers] == folds.fold[givers]).all()


def test_a_panel_of_absent_genes_is_refused(counts):
    with pytest.raises(ps.PanelsmithError, match="None of the panel's genes"):
        ps.assess_stability(counts, m=1, require=["GFP"], keep_absent=True)
