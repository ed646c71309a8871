"""Put held-out scores into words: which pairs are confused, and whether any gene parts them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.scores import IDENTIFIED_F1, Scores

CONFUSED_SHARE = 0.1
INSEPARABLE_SHARE = 0.2
FEWEST_MISTAKES = 2
FEWEST_TO_ADVISE_MERGING = 5
CONFUSED, INSEPARABLE, IGNORED = "confused", "even by all genes", "need not be told apart"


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
    types = "types" if panel.wanted.all() else "targets"
    types += "" if len(f1) == panel.wanted.sum() else " that can be scored"
    found = f"both {types}" if missed.empty and len(f1) == 2 else f"{how_many} {len(f1)} {types}"
    headline = counted(genes - base, "gene")
    headline += f" and the {base:,} of the base panel" if base else ""
    if len(f1) > 1:
        headline += f" {'identifies' if genes == 1 else 'identify'} {found}"
    elif missed.empty:
        headline += f" {'identifies' if genes == 1 else 'identify'} {f1.index[0]}"
    else:
        headline += f" {'does' if genes == 1 else 'do'} not reliably identify {f1.index[0]}"
    headline += "" if panel.wanted.all() else " among all other cells"
    if ignored := int(np.triu(panel.ignored & (panel.wanted | panel.wanted[:, None])).sum()):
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
        f"Identified, with a score of {IDENTIFIED_F1} or more": name_some(identified.index, 12),
        "Not reliably identified": name_some(_with_score(*entry) for entry in missed.items()),
        "Confused": named(CONFUSED),
        "Even all genes cannot tell these apart": named(INSEPARABLE),
        "Confused, but marked as not needing to be told apart": named(IGNORED),
    }
    details = tuple(f"{title}: {names}." for title, names in lines.items() if names)
    return PanelVerdict(headline, details, tuple(identified.index), tuple(missed.index), pairs)


def _with_score(name: object, f1: float) -> str:
    # 0.797 must not read as the 0.80 that it misses.
    return f"{name} ({min(f1, IDENTIFIED_F1 - 0.01):.2f})"


def _confused_pairs(panel: Scores, all_genes: Scores) -> pd.DataFrame:
    pairs, targets = panel.pairs, np.array(panel.types)[panel.wanted]
    pairs = pairs[pairs[["type", "taken_for"]].isin(targets).any(axis=1)]
    pairs = pairs[(pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= FEWEST_MISTAKES)]
    types = pd.Index(panel.types)
    true, called = types.get_indexer(pairs["type"]), types.get_indexer(pairs["taken_for"])
    at_best = all_genes.shares[true, called]
    hopeless = np.minimum(pairs["share"].to_numpy(), at_best) >= INSEPARABLE_SHARE
    hopeless &= all_genes.confusion.to_numpy()[true, called] >= FEWEST_TO_ADVISE_MERGING
    finding = np.select([pairs.pop("ignored"), hopeless], [IGNORED, INSEPARABLE], CONFUSED)
    return pairs.assign(all_genes=at_best, finding=finding).reset_index(drop=True)
