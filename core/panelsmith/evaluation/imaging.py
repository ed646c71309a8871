"""Simulate imaging runs from a reference's types, and score a panel in them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from panelsmith.evaluation.classify import by_logistic
from panelsmith.evaluation.folds import MIN_SCORED_CELLS, Folds
from panelsmith.evaluation.scores import Scores
from panelsmith.reference.measurement import Measurement
from panelsmith.reference.reference import Reference

IMAGING_DEPTH = 0.35
"""The counts of a gene in an average cell, as benchmarks/expected_score.py fits and checks it."""
PROBE_LOG_SD, CELL_LOG_SD, DISPERSION = 0.5, 0.4, 0.5
MAX_ENRICHMENT, WELL_DETECTED = 8.0, 0.2
SIMILARITY_GENES, MAX_RELATIVES_WEIGHT = 500, 2.0
SIMULATED_CELLS, SIMULATED_PROBES = 4_000, 200


def simulate_imaging(folds: Folds, columns: np.ndarray, depth: float, seed: int) -> Scores:
    """Scores in simulated imaging runs, by a classifier trained within each run.

    Sequencing says little about how bright a probe will be, so every well-detected gene gets about
    `depth` counts a cell, shared among the types as in the reference. Each cell is blended with a
    related type, since outlines and labels blur most between relatives, and gains background.
    """
    reference, rng = folds.reference, np.random.default_rng(seed)
    types = np.flatnonzero(np.bincount(reference.sample.codes) >= MIN_SCORED_CELLS)
    grid, summary = np.ix_(types, reference.genes.by_name(columns)), reference.summary
    means, detected = np.maximum(summary.per_10k[grid], 0), summary.detection_rate[grid].max(axis=0)
    level = np.maximum(means.mean(axis=0), means.max(axis=0) / MAX_ENRICHMENT)
    rates = depth * means / np.maximum(level, 1e-12) * np.minimum(detected / WELL_DETECTED, 1)

    # A small panel's score depends on the luck of its probes, so it gets more runs.
    runs = np.clip(SIMULATED_PROBES // len(columns), 1, 12) if len(types) < 30 else 1
    own = np.repeat(np.arange(len(types)), np.clip(SIMULATED_CELLS // len(types), 30, 120))
    blending, train = _blending(reference, types).cumsum(axis=1), np.arange(len(own)) % 3 > 0
    called = []
    for _ in range(runs):
        other = (rng.random((len(own), 1)) > blending[own, :-1]).sum(axis=1)
        probes, spill = rng.lognormal(0, PROBE_LOG_SD, len(columns)), rng.random((len(own), 1))
        sizes = rng.lognormal(0, CELL_LOG_SD, (len(own), 1))
        run = Measurement(probes, spill=spill, dispersion=DISPERSION)
        levels = sizes * rates[own], sizes * rates[other]
        run = replace(run, background=run.mean(*levels).mean(axis=0))
        counts = run.draw(run.mean(*levels), rng)
        called.append(by_logistic(np.log1p(counts), types[own], train, ~train))
    number, true = np.meshgrid(np.arange(runs), types[own[~train]], indexing="ij")
    return Scores(folds, true.ravel(), np.concatenate(called), number.ravel())


def _blending(reference: Reference, types: np.ndarray) -> np.ndarray:
    """The chance that a cell of each type is blended with each, itself included."""
    means = reference.summary.mean[types]
    means = means[:, np.argsort(-means.var(axis=0).round(9), kind="stable")[:SIMILARITY_GENES]]
    # What nearly all types share, such as ribosomal genes, makes no two of them relatives.
    means = (means - np.quantile(means, 0.25, axis=0)) / np.maximum(means.max(axis=0), 1e-9)
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = np.maximum(np.nan_to_num(np.corrcoef(means)), 0) ** 2
    np.fill_diagonal(weights, 0)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True) / MAX_RELATIVES_WEIGHT, 1)
    np.fill_diagonal(weights, 1)
    return weights / weights.sum(axis=1, keepdims=True)
