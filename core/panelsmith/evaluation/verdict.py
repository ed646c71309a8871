"""Should I order? For each type: whether the experiment will identify it, and what would help."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.expectation import Expectation
from panelsmith.evaluation.pairs import INSEPARABLE_SHARE, is_inseparable
from panelsmith.evaluation.scores import IDENTIFIED_F1, ratio
from panelsmith.genes.match import match_genes
from panelsmith.progress import Progress, step
from panelsmith.selection.alternatives import best_additions
from panelsmith.selection.select import saved_panel

EXPECTED_F1 = 0.7
"""To be identified, a type needs this in the experiment, and `IDENTIFIED_F1` in the reference."""
CONFUSED_SHARE, MIN_CONFUSED_CELLS = 0.1, 2
MAX_PAIRS_ADVISED, GENES_ADVISED = 25, 2
WORTH_ADDING = 0.1
"""A gene is advised if it is estimated to remove this share of a pair's confusion."""

OUTCOMES = NEITHER, LINEAGE, UNTESTED, IDENTIFIED = (
    "not identified",
    "lineage only",
    "not tested",
    "identified",
)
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
    "many": "No single gene that you allow helps much against {rival}: try a larger m.",
    "labels": "It is lost between the files. Check that they mean the same by this label.",
    "cells": "Add a reference with more of its cells ({reason} here).",
}


@dataclass(frozen=True, eq=False)
class Verdict:
    """`findings` has a row for each type that matters, the worst first.

    Its `outcome` is one of `OUTCOMES`, and `lineage` the finest that will be identified. `rival` is
    the first of the types that it is `confused_with`. `remedy` is a key of `ACTIONS`, with the
    `genes` to add or the `reason` for no test. `pairs` are the confused ones of `Scores.pairs`,
    with a `finding`. Of the panel's `genes`, the `base` are owned already. `caveat` says how far
    the verdict holds for the planned assay.
    """

    findings: pd.DataFrame
    pairs: pd.DataFrame
    genes: int
    base: int
    where: str
    noun: str
    caveat: str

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
        genes = counted(self.genes - self.base, "gene")
        genes += f" and the {self.base:,} of the base panel" if self.base else ""
        found, total = len(self.types(IDENTIFIED)), len(self.findings)
        share = f"{found:,} of {counted(total, self.noun)}"
        if found == total:
            share = {1: f"the {self.noun}", 2: f"both {self.noun}s"}.get(total, "")
            share = share or f"all {counted(total, self.noun)}"
        endings = {LINEAGE: "only by lineage", NEITHER: "not at all", UNTESTED: "cannot be tested"}
        rest = [f"{len(self.types(o)):,} {words}" for o, words in endings.items() if self.types(o)]
        return f"{'; '.join([f'In {self.where}, {genes} should identify {share}', *rest])}."

    @property
    def advice(self) -> str:
        """On what terms the panel can be ordered."""
        terms = {
            LINEAGE: "the lineage is enough for",
            NEITHER: "you can do without",
            UNTESTED: "you can take a chance on",
        }
        ifs = [f"if {w} {name_some(self.types(o), 3)}" for o, w in terms.items() if self.types(o)]
        words = f"Order it only {', and '.join(ifs)}" if ifs else "Nothing here is against ordering"
        return f"{words}. {self.caveat}".strip()


def give_verdict(evaluation: Evaluation, expectation: Expectation, progress: Progress) -> Verdict:
    """Everything here rests on the panel's own counts, as the planned assay would see them."""
    candidate, folds, own = evaluation.candidate, evaluation.folds, evaluation.as_measured
    reference, tree, planned = folds.reference, folds.reference.lineages, expectation.planned
    holds = (own.lineage_f1 >= IDENTIFIED_F1) & (planned.lineage_f1 >= EXPECTED_F1)
    mistakes = {name: scores.tally(scores.credited) for name, scores in planned.tests.items()}
    counts, names = own.confusion.to_numpy(), np.array(reference.types, dtype=object)
    within_pair = ratio(counts, counts + counts.diagonal()[:, None])
    # A pair that the panel itself tells apart needs no test of all genes.
    suspect = ~((within_pair + within_pair.T) / 2 < INSEPARABLE_SHARE)

    @cache
    def inseparable(first: int, second: int) -> bool:
        seed = evaluation.settings.seed
        return suspect[first, second] and is_inseparable(reference, first, second, seed)

    base = match_genes(candidate.design.base, reference.genes).genes
    genes = [gene for gene in candidate.genes if gene not in base]
    panel = cache(partial(saved_panel, reference, candidate.design, genes))
    additions: dict[tuple[str, str], tuple[str, ...]] = {}

    def remedy(code: int, rival: int, test: str) -> tuple[str, tuple[str, ...]]:
        first, second = sorted((code, rival))
        if inseparable(first, second):
            return "merge", ()
        if test == "files":
            return "labels", ()
        if (pair := (names[first], names[second])) not in additions:
            if len(additions) == MAX_PAIRS_ADVISED:
                return "enlarge", ()
            best = best_additions(reference, panel(), pair, count=GENES_ADVISED)
            helps = best["confused"] <= (1 - WORTH_ADDING) * best["confused_now"]
            additions[pair] = tuple(best["gene"][helps])
        return "add" if additions[pair] else "many", additions[pair]

    rows: list[tuple[object, ...]] = []
    order = np.argsort(np.where(folds.wanted, np.fmin(planned.f1, 2), 3), kind="stable")
    for code in order[: folds.wanted.sum()]:
        step(progress, len(rows), folds.wanted.sum(), "Judging type")
        node = next((node for node in tree.path(code) if holds[code, node]), None)
        outcome = NEITHER if node is None else IDENTIFIED if node == code else LINEAGE
        failed = (test for test, scores in planned.tests.items() if scores.f1[code] < IDENTIFIED_F1)
        test = "reference" if outcome == IDENTIFIED else next(failed, "reference")
        rivals = _rivals(mistakes[test], code, outcome == IDENTIFIED)
        found: tuple[str, tuple[str, ...]] = "", ()
        if names[code] in folds.unscored:
            outcome, rivals, found = UNTESTED, rivals[:0], ("cells", ())
        elif outcome != IDENTIFIED:
            found = remedy(code, rivals[0], test)
        lineage = tree.names[node] if node is not None and node != code else ""
        rival, reason = next(iter(names[rivals]), ""), folds.unscored.get(names[code], "")
        scores = planned.f1[code], own.f1[code]
        rows.append((outcome, lineage, name_some(names[rivals]), rival, *found, reason, *scores))
    columns = ["outcome", "lineage", "confused_with", "rival", "remedy", "genes", "reason"]
    index = pd.Index(names[order[: len(rows)]], name="type")
    findings = pd.DataFrame(rows, index, [*columns, "f1_expected", "f1_as_measured"])
    findings = findings.sort_values("outcome", key=lambda o: o.map(OUTCOMES.index), kind="stable")

    pairs = own.pairs[own.pairs[["type", "taken_for"]].isin(set(index)).any(axis=1)]
    pairs = pairs[(pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= MIN_CONFUSED_CELLS)]
    codes = pairs[["type", "taken_for"]].map(reference.type_code).to_numpy()
    kinds = [
        IGNORED if ignored else INSEPARABLE if inseparable(*sorted(pair)) else CONFUSED
        for pair, ignored in zip(codes, pairs["ignored"], strict=True)
    ]
    pairs = pairs.drop(columns="ignored").assign(finding=kinds).reset_index(drop=True)
    noun = "type" if folds.wanted.all() else "target"
    caveat = expectation.notes[-1] if candidate.design.assay and reference.transform.is_rna else ""
    sizes = len(candidate.columns), len(base)
    return Verdict(findings, pairs, *sizes, expectation.where, noun, caveat)


def _rivals(counts: np.ndarray, code: int, only_notable: bool) -> np.ndarray:
    """Up to three types with which this one exchanges most cells, in either direction."""
    exchanged = np.where(np.arange(len(counts)) == code, -1, counts[code] + counts[:, code])
    most = np.argsort(-exchanged, kind="stable")[:3]
    notable = max(CONFUSED_SHARE * counts[code].sum(), MIN_CONFUSED_CELLS)
    return most[exchanged[most] >= (notable if only_notable else min(notable, exchanged.max()))]
