"""All that is known of how well a panel will tell the types apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from panelsmith.evaluation.baselines import ALL_GENES, Baselines, score_baselines
from panelsmith.evaluation.candidate import Candidate, GeneList, load_candidate
from panelsmith.evaluation.evaluate import Evaluation, evaluate
from panelsmith.evaluation.expectation import Expectation, expect
from panelsmith.evaluation.settings import NOT_SPLIT, EvaluationSettings, take_settings
from panelsmith.evaluation.verdict import Verdict, give_verdict
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design

CHOSEN_AGAIN = (
    "For each test the genes are chosen again, with your settings and without the cells tested."
)


@dataclass(frozen=True, eq=False)
class Separation:
    """A panel's `evaluation` in the reference, the `expectation` for an experiment, and the
    `verdict` on each type. The `baselines` are computed on first use."""

    evaluation: Evaluation
    expectation: Expectation
    verdict: Verdict

    @property
    def genes(self) -> tuple[str, ...]:
        return self.evaluation.candidate.genes

    @property
    def macro_f1(self) -> float:
        """As `cross_validate` or `evaluate_panel` gives it."""
        return self.evaluation.macro_f1

    @cached_property
    def baselines(self) -> Baselines:
        return score_baselines(self.evaluation)

    @property
    def sentences(self) -> tuple[str, ...]:
        """The verdict, the advice, the score to expect, and the best case."""
        expected, *groups = self.expectation.sentences
        best = f"Unseen cells of this reference score {self.evaluation.as_measured.macro_f1:.2f}."
        return self.verdict.headline, self.verdict.advice, f"{expected} {best}", *groups

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats: what may be optimistic, and what was held out, sampled or not scored."""
        first = () if self.evaluation.optimistic else (CHOSEN_AGAIN,)
        return *first, *self.evaluation.notes, *self.expectation.notes

    @property
    def summary(self) -> pd.DataFrame:
        """Macro F1 and its spread for the panel and each baseline, by each classifier."""
        rows = [(*names, it.macro_f1, it.spread) for names, it in self.baselines.items()]
        return pd.DataFrame(rows, columns=["genes", "classifier", "macro_f1", "spread"])

    @property
    def per_type(self) -> pd.DataFrame:
        """`Scores.per_type`, the F1 as measured, by all genes and expected, and the verdict."""
        table = self.evaluation.per_type
        return table.assign(
            f1_as_measured=self.evaluation.as_measured.f1,
            f1_all_genes=self.baselines[ALL_GENES, "logistic"].f1,
            finding=self.verdict.findings["outcome"].reindex(table.index).fillna("not a target"),
            f1_expected=self.expectation.planned.f1,
        )


def judge_panel(
    candidate: Candidate, settings: EvaluationSettings, progress: Progress = silent
) -> Separation:
    """`assess_separation` for a loaded reference."""
    evaluation = evaluate(candidate, settings, part(progress, 0, 0.7))
    expectation = expect(evaluation, part(progress, 0.7, 0.9))
    verdict = give_verdict(evaluation, expectation, part(progress, 0.9, 1))
    return Separation(evaluation, expectation, verdict)


@public(Design, EvaluationSettings, without=NOT_SPLIT)
def assess_separation(
    data: Data,
    label: str | None = None,
    m: int = Design.m,
    c: float | None = Design.c,
    *,
    genes: GeneList | None = None,
    values: Values = "auto",
    skip_missing: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Separation:
    """Say for each type whether the experiment will identify it: see `verdict.table`.

    Parameters
    ----------
    genes
        A list or a `Panel` to judge as `evaluate_panel` does. Without it, the design is judged as
        `cross_validate` does.
    skip_missing
        Leave out listed genes that the reference lacks, which are otherwise an error.
    """
    settings, design = take_settings(options), Design(m=m, c=c, **options)
    candidate = load_candidate(data, label, values, genes, design, skip_missing)
    return judge_panel(candidate, settings, progress)
