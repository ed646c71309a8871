import numpy as np

from panelsmith.reference.otsu import otsu


def test_the_cut_leaves_the_least_variance_within_the_classes():
    rng = np.random.default_rng(0)
    levels, counts = np.sort(rng.normal(size=12)), rng.integers(1, 30, (5, 12))
    for row, cut, low, high in zip(counts, *otsu(levels, counts), strict=True):
        values = np.repeat(levels, row)
        splits = [np.split(values, [end]) for end in row.cumsum()[:-1]]
        best = np.argmin([sum(part.var() * len(part) for part in split) for split in splits])
        assert cut == best
        np.testing.assert_allclose([low, high], [part.mean() for part in splits[best]])
