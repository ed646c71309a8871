"""The whole verdict on a panel: its honest score, the baselines, and the words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.classify import IDENTIFIED_F1, Scores, by_logistic, by_neighbours, tally
from panelsmith.evaluation.evaluate import (
    Entrant,
    Evaluation,
    GeneList,
    design_of,
    enter,
    enter_list,
    score_folds,
    take_settings,
)
from panelsmith.evaluation.folds import Folds, select_again, split_cells
from panelsmith.evaluation.settings import EvaluationSettings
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

CONFUSED_SHARE = 0.1
INSEPARABLE_SHARE = 0.2
FEWEST_MISTAKES = 2
FEWEST_TO_ADVISE_MERGING = 5
CONFUSED, INSEPARABLE, IGNORED = "confused", "even by all genes", "need not be told apart"
ALL_GENES, T_TEST, RANDOM = "All genes", "t-test markers", "Random genes"
GENES_PER_TYPE = 20
FEWEST_GENES, MOST_GENES = 1_000, 2_000
PANEL, AS_MEASURED, EXACT_LIST = "Panel", "Panel, as measured", "Exact list (optimistic)"
CHOSEN_AGAIN = (
    "The genes are chosen again in each fold, with your settings and without the held-out cells."
)


def baseline_columns(
    training: Reference, design: Design, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each baseline's genes for one fold, from its training cells alone.

    The two small panels have the design's size, base panel and limits, but not its required or
    kept genes, which could make them copies of it. They are left out if no such panel exists.
    """
    rival = replace(design, method="top-de", require=(), keep=())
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
class PanelVerdict:
    """The `headline` and its `details`, with the lists behind them.

    `pairs` are the confused pairs as in `Scores.pairs`, with the same share for `all_genes` and a
    `finding`.
    """

    headline: str
    details: tuple[str, ...]
    identified: tuple[str, ...]
    missed: tuple[str, ...]
    pairs: pd.DataFrame

    @property
    def inseparable(self) -> list[tuple[str, str]]:
        """The pairs that even all genes cannot tell apart."""
        rows = self.pairs[self.pairs["finding"] == INSEPARABLE]
        return list(zip(rows["type"], rows["taken_for"], strict=True))


def give_verdict(panel: Scores, all_genes: Scores, genes: int, base: int) -> PanelVerdict:
    """Which types a panel of so many `genes`, `base` of them owned, identifies and confuses."""
    f1 = panel.per_type["f1"].dropna()
    identified, missed = f1[f1 >= IDENTIFIED_F1], f1[f1 < IDENTIFIED_F1].sort_values(kind="stable")
    pairs = _confused_pairs(panel, all_genes)
    confused = pairs[pairs["finding"] != IGNORED]

    how_many = "all" if missed.empty else f"{len(identified)} of" if len(identified) else "none of"
    types = "types" if len(f1) == len(panel.types) else "types that can be scored"
    headline = counted(genes - base, "gene")
    headline += f" and the {base:,} of the base panel" if base else ""
    headline += " identifies " if genes == 1 else " identify "
    headline += (
        f"both {types}" if missed.empty and len(f1) == 2 else f"{how_many} {len(f1)} {types}"
    )
    if ignored := int(panel.ignored.sum()) // 2:
        headline += f" (leaving aside {counted(ignored, 'pair')} that need not be told apart)"
    if confused.empty:
        headline += ", and no pair that matters is often confused."
    else:
        true, called, share = confused.iloc[0][["type", "taken_for", "share"]]
        headline += f"; {share:.0%} of {true} is still taken for {called}"
        headline += f", the worst of {len(confused)} confused pairs." if len(confused) > 1 else "."

    def named(finding: str) -> str:
        rows = pairs[pairs["finding"] == finding].itertuples()
        return name_some(
            (
                f"{row.type} taken for {row.taken_for} "
                f"({row.share:.0%} of its cells; {row.all_genes:.0%} with all genes)"
                for row in rows
            ),
            3,
        )

    lines = {
        f"Identified, with an F1 of {IDENTIFIED_F1} or more": name_some(identified.index, 12),
        "Not reliably identified": name_some(_with_score(*entry) for entry in missed.items()),
        "Confused": named(CONFUSED),
        "Even all genes cannot tell these apart": named(INSEPARABLE),
        "Confused, but marked as not needing to be told apart": named(IGNORED),
    }
    details = tuple(f"{title}: {names}." for title, names in lines.items() if names)
    return PanelVerdict(headline, details, tuple(identified.index), tuple(missed.index), pairs)


def _with_score(name: object, f1: float) -> str:
    # 0.797 must not read as the 0.80 that it misses.
    return f"{name} (F1 {min(f1, IDENTIFIED_F1 - 0.01):.2f})"


def _confused_pairs(panel: Scores, all_genes: Scores) -> pd.DataFrame:
    pairs = panel.pairs
    pairs = pairs[(pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= FEWEST_MISTAKES)]
    types = pd.Index(panel.types)
    true, called = types.get_indexer(pairs["type"]), types.get_indexer(pairs["taken_for"])
    at_best = all_genes.shares[true, called]
    hopeless = np.minimum(pairs["share"].to_numpy(), at_best) >= INSEPARABLE_SHARE
    hopeless &= all_genes.confusion.to_numpy()[true, called] >= FEWEST_TO_ADVISE_MERGING
    finding = np.select([pairs.pop("ignored"), hopeless], [IGNORED, INSEPARABLE], CONFUSED)
    return pairs.assign(all_genes=at_best, finding=finding).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Separation:
    """The `verdict` on a panel of `genes`, from its `evaluation`.

    `logistic` and `neighbours` hold the scores of the panel and of each baseline, by name.
    """

    genes: tuple[str, ...]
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
        """The verdict in words, the headline first."""
        spread = "" if np.isnan(self.evaluation.spread) else f" ± {self.evaluation.spread:.2f}"
        scores = (
            f"On held-out cells, macro F1 (1 is perfect) is {self.macro_f1:.2f}{spread}, and "
            f"{self.evaluation.as_measured.macro_f1:.2f} from the panel's own signal alone. "
            f"All genes reach {self.logistic[ALL_GENES].macro_f1:.2f}."
        )
        return self.verdict.headline, scores, *self.verdict.details

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats: what may be optimistic, and what was held out, sampled or not scored."""
        unbiased = self.evaluation.chosen_again and not self.evaluation.optimistic
        return *[CHOSEN_AGAIN] * unbiased, *self.evaluation.notes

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
    for index in range(len(folds)):
        inside = step(part(progress, 0.05, 0.4), index, len(folds), "Choosing genes in fold")
        training = folds.training_reference(index)
        panels.append(select_again(training, design, inside) if entrant.chosen_again else columns)
        rivals.append(baseline_columns(training, design, rng))

    evaluation = score_folds(folds, entrant, panels, part(progress, 0.4, 0.55))
    logistic = {PANEL: evaluation.logistic, AS_MEASURED: evaluation.as_measured}
    neighbours = {PANEL: evaluation.neighbours}
    others = {
        name: [fold[name] for fold in rivals]
        for name in rivals[0]
        if all(name in fold for fold in rivals)
    }
    if entrant.chosen_again:
        others[EXACT_LIST] = [reference.genes.by_name(columns)] * len(folds)
    for index, (name, chosen) in enumerate(others.items()):
        inside = step(part(progress, 0.55, 1), index, len(others), "Scoring comparison")
        logistic[name], neighbours[name] = _by_both(folds, chosen, inside)

    base = len(match_genes(design.base, reference.genes).genes)
    verdict = give_verdict(evaluation.logistic, logistic[ALL_GENES], len(columns), base)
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
