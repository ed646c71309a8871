"""The whole verdict on a panel: its honest score, the baselines, and the words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evaluation.classify import by_logistic, by_neighbours
from panelsmith.evaluation.evaluate import (
    FIXED_LIST,
    Evaluation,
    GeneList,
    detection_of,
    evaluate_columns,
    find_columns,
    fixed_beforehand,
)
from panelsmith.evaluation.folds import Folds, select_again, split_cells
from panelsmith.evaluation.scores import Scores, tally
from panelsmith.evaluation.settings import FIND_DONOR, EvaluationSettings
from panelsmith.evaluation.verdict import Verdict, give_verdict, ignored_pairs
from panelsmith.genes.match import match_genes
from panelsmith.progress import Progress, part, silent, step
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import pose_problem
from panelsmith.selection.program import paper_candidates
from panelsmith.selection.select import load_for, select_columns
from panelsmith.selection.top_de import welch_scores

ALL_GENES, T_TEST, RANDOM = "All genes", "t-test markers", "Random genes"
GENES_PER_TYPE = 20
FEWEST_GENES, MOST_GENES = 1_000, 2_000
PANEL, AS_MEASURED, EXACT_LIST = "Panel", "Panel, as measured", "Exact list (optimistic)"
CHOSEN_AGAIN = (
    "The genes are chosen again in each fold, with your settings and without the held-out cells, "
    "so the score is what such a panel reaches on new cells."
)


def baseline_columns(
    training: Reference, design: Design, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each baseline's genes for one fold, from its training cells alone.

    The two small panels have the design's size, base panel and limits, but not its required genes:
    after "replace one gene" they would otherwise be copies of the panel. They are left out if no
    such panel exists.
    """
    rival = replace(design, method="top-de", require=())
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
    """The `verdict` on a panel of `genes`, from its `evaluation`.

    `logistic` and `neighbours` hold the scores of the panel and of each baseline, by name.
    """

    genes: tuple[str, ...]
    verdict: Verdict
    evaluation: Evaluation
    logistic: Mapping[str, Scores]
    neighbours: Mapping[str, Scores]
    unscored: Mapping[str, str]

    @property
    def macro_f1(self) -> float:
        return self.evaluation.macro_f1

    @property
    def sentences(self) -> tuple[str, ...]:
        """The verdict in words, the headline first."""
        scores = (
            f"On held-out cells, macro F1 (1 is perfect) is {self.macro_f1:.2f}"
            f"{_plus_minus(self.evaluation.spread)}, and "
            f"{self.evaluation.as_measured.macro_f1:.2f} from the panel's own signal alone. "
            f"All genes reach {self.logistic[ALL_GENES].macro_f1:.2f}."
        )
        return self.verdict.headline, scores, *self.verdict.details

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats: what may be optimistic, and what was held out, sampled or not scored."""
        return self.evaluation.notes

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
        """`Scores.per_type`, with the F1 as measured and with all genes, and a `finding`."""
        findings = {
            **dict.fromkeys(self.verdict.identified, "identified"),
            **dict.fromkeys(self.verdict.missed, "not reliably identified"),
            **{name: f"not scored: {reason}" for name, reason in self.unscored.items()},
        }
        table = self.evaluation.per_type
        return table.assign(
            f1_as_measured=self.evaluation.as_measured.f1,
            f1_all_genes=self.logistic[ALL_GENES].f1,
            finding=table.index.map(findings),
        )


def _plus_minus(spread: float) -> str:
    return "" if np.isnan(spread) else f" ± {spread:.2f}"


def assess_separation(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float = 0.4,
    *,
    genes: GeneList | None = None,
    values: Values = "auto",
    seed: int = 0,
    donor: str | None = FIND_DONOR,
    folds: int = EvaluationSettings.folds,
    cells: int = EvaluationSettings.cells,
    skip_missing: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Separation:
    """Baselines and a verdict on top of `cross_validate` or, given `genes`, `evaluate_panel`."""
    settings, design = EvaluationSettings(seed, donor, folds, cells), Design(m=m, c=c, **options)
    chosen_by = genes.design if isinstance(genes, Panel) else design
    reference = load_for(chosen_by, data, label, values)
    if genes is None:
        return judge_design(reference, design, settings, progress)
    return judge_list(reference, genes, settings, progress, skip_missing=skip_missing)


def judge_design(
    reference: Reference, design: Design, settings: EvaluationSettings, progress: Progress = silent
) -> Separation:
    """The verdict on a design, whose genes are chosen again in each fold."""
    folds = split_cells(reference, settings)
    columns = select_columns(reference, design, part(progress, 0, 0.05))
    return _judge(folds, design, columns, settings.seed, part(progress, 0.05, 1), fixed=None)


def judge_list(
    reference: Reference,
    genes: GeneList,
    settings: EvaluationSettings,
    progress: Progress = silent,
    *,
    skip_missing: bool = False,
) -> Separation:
    """The verdict on a fixed list."""
    columns, notes = find_columns(reference, genes, skip_missing=skip_missing)
    folds = split_cells(reference, settings)
    return _judge(folds, Design(m=len(columns)), columns, settings.seed, progress, fixed=notes)


def _judge(
    folds: Folds,
    design: Design,
    columns: np.ndarray,
    seed: int,
    progress: Progress,
    *,
    fixed: Sequence[str] | None,
) -> Separation:
    """`fixed` holds the notes on a fixed list, and is None if the design is to choose again."""
    reference, rng = folds.reference, np.random.default_rng(seed)
    panels, rivals = [], []
    for index in range(len(folds)):
        inside = step(part(progress, 0, 0.4), index, len(folds), "Choosing genes in fold")
        training = folds.training_reference(index)
        panels.append(
            select_again(reference, training, design, inside) if fixed is None else columns
        )
        rivals.append(baseline_columns(training, design, rng))

    optimism = fixed_beforehand(design) if fixed is None else [FIXED_LIST]
    notes = [CHOSEN_AGAIN] if fixed is None else fixed
    evaluation = evaluate_columns(
        folds,
        panels,
        optimism,
        notes,
        part(progress, 0.4, 0.55),
        detection=detection_of(design, reference),
    )
    logistic = {PANEL: evaluation.logistic, AS_MEASURED: evaluation.as_measured}
    neighbours = {PANEL: evaluation.neighbours}
    others = {
        name: [fold[name] for fold in rivals]
        for name in rivals[0]
        if all(name in fold for fold in rivals)
    }
    if fixed is None:
        others[EXACT_LIST] = [reference.genes.by_name(columns)] * len(folds)
    for index, (name, chosen) in enumerate(others.items()):
        inside = step(part(progress, 0.55, 1), index, len(others), "Scoring comparison")
        logistic[name], neighbours[name] = _by_both(folds, chosen, inside)

    base, ignored = len(match_genes(design.base, reference.genes).genes), ignored_pairs(design)
    verdict = give_verdict(
        reference, len(columns), evaluation.logistic, logistic[ALL_GENES], ignored, base=base
    )
    genes = tuple(reference.genes.names[columns])
    return Separation(genes, verdict, evaluation, logistic, neighbours, folds.unscored)


def _by_both(folds: Folds, panels: list[np.ndarray], progress: Progress) -> tuple[Scores, Scores]:
    logistic, neighbours, codes = [], [], folds.cells.codes
    for index, (train, test) in enumerate(folds):
        progress(index / len(folds), "")
        values = folds.cells.values(panels[index])
        logistic.append(by_logistic(values, codes, train, test))
        neighbours.append(by_neighbours(values, codes, train, test))
    return tally(folds, logistic), tally(folds, neighbours)
