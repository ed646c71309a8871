"""The model of an assay, against SciPy's distributions and against its own draws."""

import numpy as np
import pytest
from scipy import stats

from panelsmith.reference.measurement import Measurement, pair_confusion

MEANS = np.array([0.02, 0.7, 4.0, 30.0])


def distribution(dispersion, mean):
    if not dispersion:
        return stats.poisson(mean)
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


def test_the_mean_mixes_the_cell_its_neighbours_and_the_background():
    assay = Measurement(efficiency=np.array([0.5, 2]), background=0.1, spill=0.25)
    levels = np.array([[8.0, 0], [0, 4]])
    np.testing.assert_allclose(assay.mean(levels, levels[::-1]), [[3.1, 2.1], [1.1, 6.1]])
    np.testing.assert_allclose(assay.mean(levels), [[3.6, 1.1], [0.6, 7.1]])


@pytest.mark.parametrize("dispersion", [0, 0.3, 2])
def test_moments_likelihoods_detection_and_draws_are_of_one_distribution(dispersion):
    assay, truth = Measurement(dispersion=dispersion), distribution(dispersion, MEANS)
    np.testing.assert_allclose(assay.variance(MEANS), truth.var())
    for threshold in (0, 1, 2.5):
        np.testing.assert_allclose(assay.detection(MEANS, threshold), truth.sf(threshold))
        np.testing.assert_allclose(assay.mean_for(truth.sf(threshold)[:3], threshold), MEANS[:3])
    per_count, at_zero = assay.likelihood_terms(MEANS)
    counts = np.arange(6)[:, None]
    np.testing.assert_allclose(np.diff(counts * per_count + at_zero), np.diff(truth.logpmf(counts)))
    drawn = assay.draw(np.tile(MEANS, (40_000, 1)), np.random.default_rng(0))
    np.testing.assert_allclose(drawn.mean(axis=0), truth.mean(), rtol=0.1)
    np.testing.assert_allclose(drawn.var(axis=0), truth.var(), rtol=0.1)


def test_real_cells_are_remeasured_around_the_same_mean():
    rng, counts = np.random.default_rng(0), np.tile([[10.0, 0], [0, 6]], (10_000, 1))
    beside = np.arange(len(counts)) ^ 1
    assay = Measurement(efficiency=0.5, background=0.2, spill=0.2)
    seen = assay.remeasure(counts, rng, beside).reshape(-1, 2, 2).mean(axis=0)
    np.testing.assert_allclose(seen, assay.mean(counts[:2], counts[1::-1]), rtol=0.05)
    np.testing.assert_array_equal(Measurement().remeasure(counts, rng), counts)
    assert Measurement(spill=0.3).remeasure(counts, rng).sum() == counts.sum()


def test_confusion_is_the_overlap_of_two_normal_clouds():
    codes = np.repeat([0, 1, 2], 5_000)
    centres = np.array([[0, 0], [2, 0], [0, 4]])
    confusion = pair_confusion(
        centres[codes] + np.random.default_rng(0).normal(size=(15_000, 2)), codes
    )
    np.testing.assert_allclose(confusion[0, 1:], stats.norm.cdf([-1, -2]), atol=0.01)
    np.testing.assert_allclose(confusion, confusion.T)
