from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from panelsmith.reference import summary as module
from panelsmith.reference.cells import Cells
from panelsmith.reference.donors import read_donors
from panelsmith.reference.summary import Chunk, summarise_blocks, summarise_chunks, total
from panelsmith.reference.values import Transform

TYPES = 7


def random_cells(kind, seed=0):
    """Shuffled cells of six types, some of them empty; type 3 has no cells."""
    rng = np.random.default_rng(seed)
    values = rng.poisson(rng.gamma(0.5, 3, 30), (200, 30)).astype(np.float32)
    values[rng.random(200) < 0.05] = 0
    if kind == "intensity":
        values *= rng.normal(100, 200, values.shape).astype(np.float32)
    raw, transform = sparse.csr_matrix(values), Transform(kind)
    codes = rng.choice([0, 1, 2, 4, 5, 6], 200)
    obs, measured = pd.DataFrame({"donor": np.arange(200) % 3}), np.ones((1, 30), dtype=bool)
    donors = read_donors([obs], ["donor"], ["cells"], measured, TYPES)
    return Cells(raw, transform.factors(raw), codes, np.arange(200), transform, donors)


def summarise(cells, types):
    return total(summarise_blocks(cells, types))


def log_values(row, kind):
    if kind == "counts":
        return np.log1p(1e4 * row / max(row.sum(), 1))
    if kind == "antibody":
        return np.log1p(row / np.exp(np.log1p(row).mean()))
    return np.arcsinh(row / 150) if kind == "intensity" else row


@pytest.mark.parametrize("block", [10, 300, 10**6])
@pytest.mark.parametrize("kind", ["counts", "log", "antibody", "intensity"])
def test_summary_matches_a_loop_over_cells(kind, block, monkeypatch):
    monkeypatch.setattr(module, "BLOCK_VALUES", block)
    cells = random_cells(kind)
    summary = summarise(cells, TYPES)
    assert summary.sizes[3] == 0 and not summary.sums[:, 3].any()
    present = summary.regroup(np.array([0, 1, 2, -1, 3, 4, 5]))
    for place, code in enumerate([0, 1, 2, 4, 5, 6]):
        raw = cells.raw.toarray().astype(float)[cells.codes == code]
        logs = np.array([log_values(row, kind) for row in raw])
        assert present.sizes[place] == len(raw)
        np.testing.assert_allclose(present.mean[place], logs.mean(axis=0), atol=1e-12)
        np.testing.assert_allclose(present.variance[place], logs.var(axis=0, ddof=1), atol=1e-11)
        np.testing.assert_array_equal(present.detected[place], (raw != 0).sum(axis=0))
        np.testing.assert_allclose(present.raw_mean[place], raw.mean(axis=0), atol=1e-10)


def test_linear_moments_are_those_of_counts_per_10k():
    cells = random_cells("counts")
    raw = cells.raw.toarray().astype(float)
    scaled = 1e4 * raw / np.maximum(raw.sum(axis=1, keepdims=True), 1)
    mean, variance = summarise(cells, TYPES).linear_moments()
    np.testing.assert_allclose(mean, scaled.mean(axis=0))
    np.testing.assert_allclose(variance, scaled.var(axis=0, ddof=1))


@pytest.mark.parametrize("seed", range(5))
def test_summaries_of_any_split_add_up_to_the_whole(seed):
    cells, rng = random_cells("counts", seed), np.random.default_rng(seed)
    pieces = np.split(rng.permutation(200), np.sort(rng.integers(0, 200, 3)))
    parts = [summarise(cells.take(piece), TYPES) for piece in pieces]
    merged, whole = total(parts), summarise(cells, TYPES)
    np.testing.assert_array_equal(merged.sizes, whole.sizes)
    np.testing.assert_allclose(merged.sums, whole.sums, rtol=1e-12)


def test_threads_change_no_digit_and_the_cells_are_left_alone(monkeypatch):
    monkeypatch.setattr(module, "BLOCK_VALUES", 50)
    monkeypatch.setattr(module, "CORES", 3)
    cells = random_cells("log")
    cells.raw.data = cells.raw.data.astype(float) / 3
    before = cells.raw.data.copy()
    chunks = [Chunk(cells.raw, cells.factors, cells.codes)]
    alone, threaded = (
        summarise_chunks(chunks, cells.transform, (TYPES, 30), flag) for flag in (False, True)
    )
    np.testing.assert_array_equal(alone.sums, threaded.sums)
    np.testing.assert_array_equal(cells.raw.data, before)


@pytest.mark.parametrize("codes", [[0, 1, 2, 3, 4, -1, -1], [1, 0, 1, 0, 2, -1, 2]])
def test_regrouping_equals_relabelling(codes):
    cells, codes = random_cells("counts"), np.array(codes)
    kept = cells.take(codes[cells.codes] >= 0)
    relabelled = replace(kept, codes=codes[kept.codes])
    found, expected = summarise(cells, TYPES).regroup(codes), summarise(relabelled, codes.max() + 1)
    np.testing.assert_array_equal(found.sizes, expected.sizes)
    np.testing.assert_allclose(found.sums, expected.sums, rtol=1e-12)
