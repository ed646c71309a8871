"""What other genes would score on the same held-out cells."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

import numpy as np

from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.classify import by_logistic, by_neighbours, score_panels
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.folds import MANY_TYPES, MIN_SCORED_CELLS
from panelsmith.evaluation.scores import Scores
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.problem import pose_problem
from panelsmith.selection.select import select_columns
from panelsmith.selection.top_de import welch_scores

PANEL, AS_MEASURED, EXACT_LIST = "Panel", "Panel, as measured", "Exact list (optimistic)"
ALL_GENES, T_TEST, RANDOM = "All genes", "t-test markers", "Random genes"
INFORMATIVE_GENES = 1_000, 2_000
"""Ten genes a type, within these bounds, stand for all genes. More would only add noise."""

Baselines = dict[tuple[str, str], Scores]
"""By the name of the genes and of the classifier."""


def score_baselines(evaluation: Evaluation, progress: Progress = silent) -> Baselines:
    """The panel beside all genes, t-test markers and random genes, each chosen in every fold."""
    candidate, folds = evaluation.candidate, evaluation.folds
    rng = np.random.default_rng(evaluation.settings.seed)
    rivals: dict[str, list[np.ndarray]] = defaultdict(list)
    for training, batch, _ in folds.trainings(part(progress, 0, 0.3)):
        for name, columns in _baseline_columns(training, candidate.design, rng).items():
            rivals[name] += [columns] * len(batch)
    if candidate.chosen_again:
        rivals[EXACT_LIST] = [candidate.columns] * len(folds)
    scores = {
        (PANEL, "logistic"): evaluation.logistic,
        (PANEL, "neighbours"): evaluation.neighbours,
        (AS_MEASURED, "logistic"): evaluation.as_measured,
    }
    # With many types each fit is slow, so the less important bars get one fold.
    fewer = folds.only(folds.numbers[:1]) if len(folds.reference.types) > MANY_TYPES else folds
    for index, (name, panels) in enumerate(rivals.items()):
        inside = step(part(progress, 0.3, 1), index, len(rivals), "Scoring comparison")
        if len(panels) == len(folds):
            tested = folds if name == ALL_GENES else fewer
            scores[name, "logistic"] = score_panels(tested, panels, None, inside, by_logistic)
            scores[name, "neighbours"] = score_panels(fewer, panels, None, silent, by_neighbours)
    return scores


def _baseline_columns(
    training: Reference, design: Design, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The two small panels have the design's size, base panel and limits, but not its required or
    kept genes, which could make them copies of it. They are left out if no such panel exists."""
    by_name = training.genes.names.argsort()
    scores = welch_scores(training.summary)[:, by_name].round(8)
    best_rank = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1).min(axis=0)
    count = np.clip(10 * len(training.types), *INFORMATIVE_GENES)
    columns = {ALL_GENES: by_name[np.argsort(best_rank, kind="stable")[:count]]}

    shared = ("m", "base", "exclude", "choose_from", "priorities", "targets", "assay")
    rival = Design(method="top-de", states=0, **{name: getattr(design, name) for name in shared})
    with suppress(PanelsmithError):
        columns[T_TEST], problem = select_columns(training, rival), pose_problem(training, rival)
        seen = problem.allowed & (training.summary.detected.sum(axis=0) >= MIN_SCORED_CELLS)
        pool = by_name[(seen if seen.sum() >= design.m else problem.allowed)[by_name]]
        columns[RANDOM] = np.append(problem.base, rng.choice(pool, design.m, replace=False))
    return columns
