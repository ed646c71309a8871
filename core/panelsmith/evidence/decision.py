"""From a q-table to a verdict, and the sentences that state it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from panelsmith.errors import name_some
from panelsmith.evidence import qtable
from panelsmith.evidence.qtable import REST, QTable

UNDECIDED, NEITHER = "undecided", "neither"
FIRM_CHANCE = 0.9
DECISIVE = float(logit(FIRM_CHANCE))


@dataclass(frozen=True)
class Decision:
    """`call` is a candidate's name, "undecided" or "neither". `doubts` make a name tentative."""

    call: str
    grounds: str
    decided: bool = False
    doubts: tuple[str, ...] = ()

    @property
    def tentative(self) -> bool:
        return bool(self.doubts)

    @property
    def sentence(self) -> str:
        return f"It is {self.short}: {self.grounds}" if self.decided else self.grounds

    @property
    def short(self) -> str:
        return f"{self.call} (tentative)" if self.tentative else self.call


def between(table: QTable, factor: float, doubts: tuple[str, ...] = ()) -> Decision:
    """The verdict if the cell is one of the two. It rests on `factor` times the plain sum."""
    winner, loser = table.names[table.favoured], table.names[1 - table.favoured]
    strength = factor * abs(table.log_lr)
    if strength < DECISIVE:
        lean = f"lean only {times(strength)} to 1 to {winner} over {loser}"
        if strength < np.log(1.05):
            lean = f"fit {table.a} and {table.b} about equally"
        return Decision(UNDECIDED, f"Undecided: the markers {lean}.")
    doubts = (*_weak_points(table, abs(table.log_lr) - DECISIVE / factor), *doubts)
    grounds = f"the markers favour that {times(strength)} to 1 over {loser}{despite(table)}."
    return Decision(winner, grounds, True, doubts)


def despite(table: QTable) -> str:
    """The clause that names the genes against the favoured candidate, if there are any."""
    against = np.argsort(-np.abs(table.contributions), kind="stable")
    expected = table.q[table.favoured] > table.q[1 - table.favoured]
    genes = [
        f"too little {table.genes[k]}" if expected[k] else table.genes[k]
        for k in against[table.contradicts[against]]
    ]
    return f", despite {name_some(genes, 3)}" if genes else ""


def _weak_points(table: QTable, margin: float) -> list[str]:
    """A sentence on each gene or q that alone takes more than `margin` off the lead."""
    toward, doubts = 1 - 2 * table.favoured, []
    support = toward * table.contributions
    if vital := [table.genes[gene] for gene in np.argsort(-support) if support[gene] > margin]:
        doubts.append(f"It depends on one gene: without {any_one_of(vital)}, it fails.")
    swings = qtable.tornado(table)
    worst = (toward * swings[["total_at_low", "total_at_high"]]).min(axis=1)
    if abs(table.log_lr) - worst.min() > margin:
        row = swings.loc[worst.idxmin()]
        doubts.append(
            f"It depends on an uncertain q: that of {row['gene']} in {row['type']} may be from "
            f"{row['low']:.2g} to {row['high']:.2g}, and at one end the verdict fails."
        )
    return doubts


def any_one_of(genes: list[str]) -> str:
    return genes[0] if len(genes) == 1 else f"any one of {name_some(genes, 4)}"


def times(log_ratio: float) -> str:
    """A ratio of at least 1, with no more digits than it deserves."""
    if log_ratio >= np.log(1e6):
        return "over a million"
    ratio = float(np.exp(log_ratio))
    return f"{ratio:.3g}" if ratio < 100 else f"{float(f'{ratio:.2g}'):,.0f}"


def q_text(q: float) -> str:
    """Three digits, and more where q would read as 1."""
    return f"{q:.6g}" if q > 0.99 else f"{q:.3g}"


def percent(chance: float) -> str:
    """A probability that never reads as certain."""
    if not 0.001 <= chance <= 0.999:
        return "over 99.9%" if chance > 0.5 else "under 0.1%"
    return f"{chance:.0%}" if 0.05 <= chance <= 0.95 else f"{chance:.1%}"


@dataclass(frozen=True, eq=False)
class Weighing:
    """`factor` scales the sum of a table that was copied from a cell. `prior` is that of A."""

    table: QTable
    verdict: Decision
    factor: float | None
    prior: float | None
    notes: tuple[str, ...]

    @property
    def log_lr(self) -> float:
        """The sum, before any calibration."""
        return self.table.log_lr

    @property
    def calibrated_log_lr(self) -> float:
        """What the verdict rests on."""
        return (self.factor or 1) * self.log_lr

    @property
    def least_decisive_sum(self) -> float:
        """The plain sum below which the verdict is undecided."""
        return DECISIVE / (self.factor or 1)

    def call_at(self, total: float) -> str:
        """The candidate that another sum would decide for, if any."""
        decided = abs(total) >= self.least_decisive_sum
        return self.table.names[int(total < 0)] if decided else UNDECIDED

    @property
    def probability(self) -> float | None:
        """The chance of A given the prior, if the cell is A or B."""
        return None if self.prior is None else qtable.posterior(self.calibrated_log_lr, self.prior)

    @property
    def meaning(self) -> str:
        """What the plain ratio means, and what it does not."""
        winner, loser = self.table.names[:: 1 - 2 * self.table.favoured]
        return (
            f"Taken at face value, this pattern is {times(abs(self.log_lr))} times as likely in "
            f"{winner} as in {loser}; that is not the chance that the cell is {winner}, and both "
            "candidates may be wrong."
        )

    @property
    def formula(self) -> list[str]:
        """The sum written out, the weightiest gene first."""
        table, adds, lines = self.table, self.table.contributions, []
        width, is_weighted = max(map(len, table.genes)), np.ndim(table.weights) > 0
        weights, offsets = np.broadcast_arrays(table.weights, table.offsets, adds)[:2]
        for k in np.argsort(-np.abs(adds), kind="stable"):
            if table.counted[k]:
                a, b = map(q_text, table.q[:, k])
                seen = table.detected[k] == 1
                term = f"ln({a} / {b})" if seen else f"ln((1 − {a}) / (1 − {b}))"
                term = f"{weights[k]:.2f} × {term}" if is_weighted else term
                term += f" {offsets[k]:+.2f}" if abs(offsets[k]) >= 0.005 else ""
                outcome = "detected    " if seen else "not detected"
                lines.append(f"{table.genes[k]:{width}}  {outcome}  {term:48} = {adds[k]:+.2f}")
        heading = [
            "A detected gene adds ln(q₁ / q₂), and an undetected one ln((1 − q₁) / (1 − q₂)).",
            f"q₁ is the chance of detection in {table.a}, and q₂ in {table.b}.",
        ]
        if is_weighted:
            heading.append("Each is weighted for its count, and for genes that repeat it.")
            lines.append(f"{REST:{width + 64}} = {table.rest:+.2f}")
        return [*heading, f"ln LR = {self.log_lr:+.2f}", "", *lines]

    @property
    def calibration_sentence(self) -> str:
        told = "A typed table has no calibration, so it is too sure where markers are correlated."
        if self.factor is not None:
            told = (
                f"The verdict rests on {self.factor:.0%} of that, as in the cell that was copied."
            )
        return f"The evidence adds up to {self.log_lr:+.2f}. {told}"

    @property
    def prior_sentence(self) -> str:
        """Empty without a prior."""
        if self.prior is None or self.probability is None:
            return ""
        doubt = ", which the verdict doubts" if self.verdict.call == NEITHER else ""
        return (
            f"With a prior of {self.prior * 100:.3g}%, the chance of {self.table.a} is "
            f"{percent(self.probability)}, if the cell is one of the two{doubt}."
        )

    @property
    def sentences(self) -> list[str]:
        """The verdict first, then everything that qualifies it."""
        told = [self.meaning, self.calibration_sentence, self.prior_sentence, *self.notes]
        return [self.verdict.sentence, *self.verdict.doubts, *filter(None, told)]

    def sensitivity(self, totals: np.ndarray | None = None) -> list[str]:
        """How well the sum holds: over plausible tables, without one gene, with one q changed."""
        totals = qtable.plausible_totals(self.table) if totals is None else totals
        share = np.mean((totals < 0) != self.table.favoured)
        low, high = np.quantile(totals, [0.025, 0.975])
        without, edge = qtable.without_each_gene(self.table), self.least_decisive_sum
        undecided = (without["total_without"].abs() < edge) & (abs(self.log_lr) >= edge)
        effects = {
            "makes it lean the other way": without["gene"][without["flips"]],
            "makes it undecided": without["gene"][undecided & ~without["flips"]],
        }
        alone = [
            f"Leaving out {any_one_of(list(genes))} {effect}."
            for effect, genes in effects.items()
            if len(genes)
        ]
        return [
            f"The sum changes sign in {f'{share:.1%}' if share else 'none'} of {len(totals):,} "
            f"plausible tables; 95% of them give {low:+.1f} to {high:+.1f}.",
            *(alone or ["It leans the same way without any one gene."]),
            _reversal_sentence(qtable.smallest_reversal(self.table)),
        ]


def _reversal_sentence(change: qtable.Reversal | None) -> str:
    if change is None:
        return "No single q can make it lean the other way."
    return (
        f"The smallest single change that reverses the sum: the q of {change.gene} under "
        f"{change.type} from {q_text(change.now)} to {q_text(change.needed)}, which is "
        f"{'within' if change.plausible else 'outside'} its plausible range."
    )
