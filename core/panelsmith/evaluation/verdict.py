"""Should I order? For each type: whether the experiment will identify it, and what would help."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.candidate import Candidate
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.expectation import CAVEATS, Expectation
from panelsmith.evaluation.pairs import INSEPARABLE_SHARE, is_inseparable
from panelsmith.evaluation.scores import IDENTIFIED_F1, ratio
from panelsmith.progress import Progress, step
from panelsmith.selection.alternatives import best_additions
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import resolve
from panelsmith.selection.select import saved_panel

EXPECTED_F1 = 0.7
"""To be identified, a type needs this in the experiment, and `IDENTIFIED_F1` in the reference."""
CONFUSED_SHARE, MIN_CONFUSED_CELLS = 0.1, 2
MAX_PAIRS_ADVISED, GENES_ADVISED = 25, 2
WORTH_ADDING = 0.1
"""A gene is advised if it is estimated to remove this share of a pair's confusion."""

NEITHER, LINEAGE = "not identified", "lineage only"
UNTESTED, BLURRED, IDENTIFIED = "not tested", "identified, may blur", "identified"
OUTCOMES = NEITHER, LINEAGE, UNTESTED, BLURRED, IDENTIFIED
CONFUSED, INSEPARABLE, IGNORED = "confused", "even by all genes", "need not be told apart"
HEADINGS = {
    "type": "Cell type",
    "outcome": "Verdict",
    "lineage": "Identified as",
    "confused_with": "Confused with",
    "action": "What would help",
    "f1_expected": "Score",
}
ACTIONS = {
    "": "",
    "merge": "Merge with {rival}: even all genes cannot tell them apart.",
    "add": "Add {genes}.",
    "enlarge": "Add genes that tell it from {rival}.",
    "larger m": "No single allowed gene helps much against {rival}. Try a larger m.",
    "files": "It is lost between the files. Check that they mean the same by this label.",
    "imaging": "The genes tell it from {rival}. In tissue, that needs good cell outlines.",
    "imaging, add": "The genes tell it from {rival}. Adding {genes} would make that safer.",
    "cells": "Cannot be tested ({reason}). Add a reference with more of its cells.",
}


@dataclass(frozen=True, eq=False)
class Verdict:
    """`findings` has a row for each type that matters, the worst first.

    Its `outcome` is one of `OUTCOMES`, and `lineage` the finest that will be identified. `rival` is
    the first of the types that it is `confused_with`. `remedy` is a key of `ACTIONS`, with the
    `genes` to add or the `reason` for no test. `pairs` are the confused ones of `Scores.pairs`,
    each with a `finding`.
    """

    findings: pd.DataFrame
    pairs: pd.DataFrame
    candidate: Candidate
    expectation: Expectation

    def types(self, outcome: str) -> tuple[str, ...]:
        return tuple(self.findings.index[self.findings["outcome"] == outcome])

    @property
    def inseparable(self) -> list[tuple[str, str]]:
        """The pairs that even all genes cannot tell apart, each once."""
        rivals = self.findings["rival"][self.findings["remedy"] == "merge"]
        return list(dict.fromkeys((min(pair), max(pair)) for pair in rivals.items()))

    @property
    def additions(self) -> tuple[str, ...]:
        """Every gene that an action names."""
        return tuple(dict.fromkeys(gene for genes in self.findings["genes"] for gene in genes))

    @property
    def table(self) -> pd.DataFrame:
        """The verdict as it is read: the findings, with the `action` that would help in words."""
        actions = [
            ACTIONS[row["remedy"]].format_map({**row, "genes": name_some(row["genes"])})
            for row in self.findings.to_dict("records")
        ]
        return self.findings.assign(action=actions).reset_index()[[*HEADINGS, "f1_as_measured"]]

    @property
    def headline(self) -> str:
        base, noun = len(self.candidate.base), "target" if self.candidate.design.targets else "type"
        genes = counted(len(self.candidate.columns) - base, "gene")
        genes += f" and the {base:,} of the base panel" if base else ""
        blurred, total = len(self.types(BLURRED)), len(self.findings)
        found = len(self.types(IDENTIFIED)) + blurred
        share = f"{found:,} of {counted(total, noun)}"
        if found == total:
            share = {1: f"the {noun}", 2: f"both {noun}s"}.get(total, f"all {total:,} {noun}s")
        if blurred:
            share += f", though {'each' if blurred == found else blurred} may blur with a relative"
        endings = {LINEAGE: "only by lineage", NEITHER: "not at all", UNTESTED: "cannot be tested"}
        rest = [f"{len(self.types(o)):,} {words}" for o, words in endings.items() if self.types(o)]
        opening = f"In {self.expectation.where}, {genes} should identify {share}"
        return "; ".join([opening, *rest]) + "."

    @property
    def advice(self) -> str:
        """On what terms the panel can be ordered, and how far that holds for the planned assay."""
        terms = {
            LINEAGE: "the lineage is enough for",
            NEITHER: "you can do without",
            UNTESTED: "you can take a chance on",
            BLURRED: "you can accept some mistaken cells among",
        }
        ifs = [f"if {w} {name_some(self.types(o), 3)}" for o, w in terms.items() if self.types(o)]
        words = f"Order it only {', and '.join(ifs)}." if ifs else "It passes these tests."
        return f"{words} {CAVEATS[self.expectation.assay]}" if self.expectation.assay else words


def give_verdict(evaluation: Evaluation, expectation: Expectation, progress: Progress) -> Verdict:
    """Everything here rests on the panel's own counts, as the planned assay would see them.

    The simulated imaging run says little about any one type, so it can only cast doubt on it.
    """
    folds, own, planned = evaluation.folds, evaluation.as_measured, expectation.planned
    tree, names = folds.reference.lineages, np.array(folds.reference.types, dtype=object)
    passes = (own.lineage_f1 >= IDENTIFIED_F1) & (expectation.study.lineage_f1 >= EXPECTED_F1)
    mistakes = {test: scores.tally(scores.credited) for test, scores in planned.tests.items()}
    adviser, rows = _Adviser(evaluation), dict[str, dict[str, object]]()
    worst_first = np.argsort(planned.f1, kind="stable")
    for code in worst_first[folds.wanted[worst_first]]:
        step(progress, len(rows), folds.wanted.sum(), "Judging type")
        node = next((node for node in tree.path(code) if passes[code, node]), None)
        outcome = NEITHER if node is None else IDENTIFIED if node == code else LINEAGE
        if outcome == IDENTIFIED and planned.f1[code] < EXPECTED_F1:
            outcome = BLURRED
        # A type's rivals are those of the first test that it fails.
        tests = (planned if outcome == BLURRED else expectation.study).tests
        failed = (test for test, scores in tests.items() if scores.f1[code] < IDENTIFIED_F1)
        test = "reference" if outcome == IDENTIFIED else next(failed, "reference")
        rivals, remedy = _rivals(mistakes[test], code, outcome == IDENTIFIED), Remedy("")
        if names[code] in folds.unscored:
            outcome, rivals, remedy = UNTESTED, rivals[:0], Remedy("cells")
        elif outcome != IDENTIFIED:
            remedy = adviser.remedy(code, rivals[0], test)
        rows[names[code]] = {
            "outcome": outcome,
            "lineage": "" if node is None or node == code else tree.names[node],
            "confused_with": name_some(names[rivals]),
            "rival": next(iter(names[rivals]), ""),
            **remedy._asdict(),
            "reason": folds.unscored.get(names[code], ""),
            "f1_expected": planned.f1[code],
            "f1_as_measured": own.f1[code],
        }
    findings = pd.DataFrame.from_dict(rows, orient="index").rename_axis("type")
    findings = findings.sort_values("outcome", key=lambda o: o.map(OUTCOMES.index), kind="stable")

    pairs = own.pairs[own.pairs[["type", "taken_for"]].isin({*rows}).any(axis=1)]
    pairs = pairs[(pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= MIN_CONFUSED_CELLS)]
    codes = pairs[["type", "taken_for"]].map(folds.reference.type_code).to_numpy()
    kinds = [
        IGNORED if ignored else INSEPARABLE if adviser.inseparable(*sorted(pair)) else CONFUSED
        for pair, ignored in zip(codes, pairs["ignored"], strict=True)
    ]
    pairs = pairs.drop(columns="ignored").assign(finding=kinds).reset_index(drop=True)
    return Verdict(findings, pairs, evaluation.candidate, expectation)


class Remedy(NamedTuple):
    remedy: str
    genes: tuple[str, ...] = ()


class _Adviser:
    """Finds what would part two types, and works on each pair only once."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.reference = evaluation, evaluation.folds.reference
        self.inseparable = cache(self._inseparable)
        self.additions: dict[tuple[str, str], tuple[str, ...]] = {}
        self.with_advice = {*evaluation.candidate.genes}

    @cached_property
    def panel(self) -> Panel:
        candidate = self.evaluation.candidate
        genes = [gene for gene in candidate.genes if gene not in candidate.base]
        return saved_panel(self.reference, candidate.design, genes)

    def _inseparable(self, *pair: int) -> bool:
        counts = self.evaluation.as_measured.confusion.to_numpy()[np.ix_(pair, pair)]
        # A pair that the panel itself tells apart needs no test of all genes.
        if 1 - ratio(counts.diagonal(), counts.sum(axis=1)).mean() < INSEPARABLE_SHARE:
            return False
        return is_inseparable(self.reference, pair[0], pair[1], self.evaluation.settings.seed)

    def _worth_adding(self, pair: tuple[str, str]) -> Iterator[str]:
        """Genes that help the pair, and fit any budget together with all that were advised."""
        best = best_additions(self.reference, self.panel, pair)
        budget = resolve(self.reference, self.panel.design).budget
        for gene in best["gene"][best["confused"] <= (1 - WORTH_ADDING) * best["confused_now"]]:
            columns = self.reference.genes.positions(sorted({*self.with_advice, gene}))
            if budget is None or budget.load[:, columns].sum(axis=1).max() <= budget.max_load:
                self.with_advice.add(gene)
                yield gene

    def remedy(self, code: int, rival: int, test: str) -> Remedy:
        """For a type that is lost to a `rival` in one of `Expected.tests`."""
        first, second = sorted((code, rival))
        if self.inseparable(first, second):
            return Remedy("merge")
        if test == "files":
            return Remedy("files")
        pair = self.reference.types[first], self.reference.types[second]
        if pair not in self.additions and len(self.additions) < MAX_PAIRS_ADVISED:
            self.additions[pair] = tuple(islice(self._worth_adding(pair), GENES_ADVISED))
        if genes := self.additions.get(pair):
            return Remedy("imaging, add" if test == "imaging" else "add", genes)
        if test == "imaging":
            return Remedy("imaging")
        return Remedy("larger m" if pair in self.additions else "enlarge")


def _rivals(counts: np.ndarray, code: int, only_notable: bool) -> np.ndarray:
    """Up to three types with which this one exchanges most cells, in either direction."""
    exchanged = np.where(np.arange(len(counts)) == code, -1, counts[code] + counts[:, code])
    most = np.argsort(-exchanged, kind="stable")[:3]
    notable = max(CONFUSED_SHARE * counts[code].sum(), MIN_CONFUSED_CELLS)
    return most[exchanged[most] >= (notable if only_notable else min(notable, exchanged.max()))]
