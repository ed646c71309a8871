"""The whole verdict on a panel: its honest score, the baselines, and the words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evaluation.classify import by_logistic, by_neighbours, score_panels
from panelsmith.evaluation.entrant import Entrant, GeneList, design_of, enter, enter_list
from panelsmith.evaluation.evaluate import Evaluation, detection_of, score_folds, take_settings
from panelsmith.evaluation.expectation import Expectation, expect
from panelsmith.evaluation.folds import MANY_TYPES, split_cells
from panelsmith.evaluation.scores import IDENTIFIED_F1, Scores
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.verdict import PanelVerdict, give_verdict
from panelsmith.genes.match import match_genes
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import pose_problem
from panelsmith.selection.select import load_for, select_columns
from panelsmith.selection.sepsolve import paper_candidates
from panelsmith.selection.top_de import welch_scores

ALL_GENES, T_TEST, RANDOM = "All genes", "t-test markers", "Random genes"
GENES_PER_TYPE = 10
FEWEST_GENES, MOST_GENES = 1_000, 2_000
PANEL, AS_MEASURED, EXACT_LIST = "Panel", "Panel, as measured", "Exact list (optimistic)"
NO_GOALS: dict[str, Any] = {"prefer": (), "gene_sets": {}, "states": 0, "condition": None}
FIRST_LOOK_CELLS = 2_000
CHOSEN_AGAIN = (
    "For each test the genes are chosen again, with your settings and without the cells tested."
)


def baseline_columns(
    training: Reference, design: Design, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each baseline's genes for one fold, from its training cells alone.

    The two small panels have the design's size, base panel and limits, but not its required or
    kept genes, which could make them copies of it. They are left out if no such panel exists.
    """
    rival = replace(design, method="top-de", require=(), keep=(), **NO_GOALS)
    columns = {ALL_GENES: informative_genes(training)}
    try:
        columns[T_TEST] = select_columns(training, rival, silent)
    except PanelsmithError:
        return columns
    problem = pose_problem(training, rival)
    pool = problem.allowed & paper_candidates(training, all_genes=True)
    candidates = problem.by_name(
        np.flatnonzero(pool if pool.sum() >= design.m else problem.allowed)
    )
    columns[RANDOM] = np.concatenate(
        [problem.base, rng.choice(candidates, design.m, replace=False)]
    )
    return columns


def informative_genes(training: Reference) -> np.ndarray:
    """The 1,000 to 2,000 genes that stand for the whole transcriptome: each type's best in turn.

    The other genes would add noise and time, not accuracy.
    """
    count = np.clip(GENES_PER_TYPE * len(training.types), FEWEST_GENES, MOST_GENES)
    by_name = training.genes.names.argsort()
    scores = welch_scores(training.summary)[:, by_name].round(8)
    best_rank = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1).min(axis=0)
    return by_name[np.argsort(best_rank, kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class Separation:
    """The `expectation` for a panel of `genes`, and the `verdict` in the best case: on held-out
    cells of the reference itself, by its `evaluation`.

    `logistic` and `neighbours` hold the scores of the panel and of each baseline, by name.
    """

    genes: tuple[str, ...]
    expectation: Expectation
    verdict: PanelVerdict
    evaluation: Evaluation
    logistic: Mapping[str, Scores]
    neighbours: Mapping[str, Scores]
    unscored: Mapping[str, str]

    @property
    def macro_f1(self) -> float:
        return self.evaluation.macro_f1

    @property
    def sentences(self) -> tuple[str, ...]:
        """In words: what to expect, then the best case."""
        expected = pd.Series(self.expectation.planned.f1, self.evaluation.logistic.types)
        doubtful = expected[list(self.verdict.identified)].sort_values(kind="stable")
        doubtful = doubtful[doubtful < IDENTIFIED_F1 - 0.1]
        at_risk = name_some(f"{name} (about {f1:.1f})" for name, f1 in doubtful.items())
        return (
            self.expectation.headline,
            f"The best case, on unseen cells of this reference, is {self.macro_f1:.2f}; all genes "
            f"reach {self.logistic[ALL_GENES].macro_f1:.2f}. There, {self.verdict.headline}",
            *self.expectation.details,
            *self.verdict.details,
            *[f"Identified here, but at risk in the experiment: {at_risk}."] * bool(at_risk),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats: what may be optimistic, and what was held out, sampled or not scored."""
        unbiased = self.evaluation.chosen_again and not self.evaluation.optimistic
        return *[CHOSEN_AGAIN] * unbiased, *self.evaluation.notes, *self.expectation.notes

    @property
    def summary(self) -> pd.DataFrame:
        """Macro F1 and its spread over the folds, for each set of genes and each classifier."""
        rows = [
            (name, classifier, scores[name].macro_f1, scores[name].spread)
            for name in self.logistic
            for classifier, scores in (("logistic", self.logistic), ("neighbours", self.neighbours))
            if name in scores
        ]
        return pd.DataFrame(rows, columns=["genes", "classifier", "macro_f1", "spread"])

    @property
    def per_type(self) -> pd.DataFrame:
        """`Scores.per_type`, the F1 as measured, by all genes and expected, and a `finding`."""
        findings = {
            **dict.fromkeys(self.verdict.identified, "identified"),
            **dict.fromkeys(self.verdict.missed, "not reliably identified"),
            **{name: f"not scored: {reason}" for name, reason in self.unscored.items()},
        }
        table = self.evaluation.per_type
        return table.assign(
            f1_as_measured=self.evaluation.as_measured.f1,
            f1_all_genes=self.logistic[ALL_GENES].f1,
            finding=table.index.map(findings).fillna("not a target"),
            f1_expected=self.expectation.planned.f1,
        )


def assess_separation(
    data: Data,
    label: str | None = None,
    m: int = Design.m,
    c: float = Design.c,
    *,
    genes: GeneList | None = None,
    values: Values = "auto",
    skip_missing: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Separation:
    """Baselines and a verdict on top of `cross_validate` or, given `genes`, `evaluate_panel`."""
    settings, design = take_settings(options), design_of(genes, Design(m=m, c=c, **options))
    reference = load_for(design, data, label, values)
    if genes is None:
        return judge_panel(reference, design, settings, progress)
    entrant = enter_list(reference, genes, design, skip_missing=skip_missing)
    return judge_panel(reference, entrant, settings, progress)


def judge_panel(
    reference: Reference,
    panel: Panel | Design | Entrant,
    settings: EvaluationSettings,
    progress: Progress = silent,
) -> Separation:
    """The verdict on a panel. Its genes are chosen again in each fold if its design gives them."""
    entrant = enter(reference, panel, part(progress, 0, 0.05))
    design, columns, rng = entrant.design, entrant.columns, np.random.default_rng(settings.seed)
    folds, panels, rivals = split_cells(reference, design, settings), [], []
    for training, batch, inside in folds.trainings(part(progress, 0.05, 0.45)):
        panels += [entrant.choose(training, inside)] * len(batch)
        rivals += [baseline_columns(training, design, rng)] * len(batch)

    evaluation = score_folds(folds, entrant, panels, part(progress, 0.45, 0.55))
    own = evaluation.as_measured, evaluation.macro_f1
    expectation = expect(folds, entrant, *own, settings, part(progress, 0.55, 0.7))
    logistic = {PANEL: evaluation.logistic, AS_MEASURED: evaluation.as_measured}
    neighbours = {PANEL: evaluation.neighbours}
    others = {
        name: [fold[name] for fold in rivals]
        for name in rivals[0]
        if all(name in fold for fold in rivals)
    }
    if entrant.chosen_again:
        others[EXACT_LIST] = [columns] * len(folds)
    # With many types the first fold has to do for the baselines that the verdict does not rest on.
    rough = folds.only(folds.numbers[:1]) if len(reference.types) > MANY_TYPES else folds
    for index, (name, chosen) in enumerate(others.items()):
        inside = step(part(progress, 0.7, 1), index, len(others), "Scoring comparison")
        tested = folds if name == ALL_GENES else rough
        logistic[name] = score_panels(tested, chosen, by_logistic, part(inside, 0, 0.6))
        neighbours[name] = score_panels(rough, chosen, by_neighbours, part(inside, 0.6, 1))

    base = len(match_genes(design.base, reference.genes).genes)
    verdict = give_verdict(evaluation.logistic, logistic[ALL_GENES], len(columns), base)
    genes = tuple(reference.genes.names[columns])
    return Separation(genes, expectation, verdict, evaluation, logistic, neighbours, folds.unscored)


def first_look(
    reference: Reference, panel: Panel, settings: EvaluationSettings, progress: Progress = silent
) -> Expectation:
    """A quick estimate to show while `judge_panel` works: the exact list, on fewer cells."""
    entrant = enter_list(reference, panel, panel.design, skip_missing=True)
    settings = replace(settings, cells=min(settings.cells, FIRST_LOOK_CELLS))
    folds, detection = (
        split_cells(reference, panel.design, settings),
        detection_of(panel.design, reference),
    )
    scores = score_panels(
        folds, [entrant.columns] * len(folds), progress=progress, detection=detection
    )
    return expect(folds, entrant, scores, scores.macro_f1, settings, silent)
