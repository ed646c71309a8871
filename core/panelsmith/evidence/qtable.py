"""A q-table: the log likelihood ratio of two candidates, gene by gene, and how it can move."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from panelsmith.errors import PanelsmithError
from panelsmith.options import check_inner_share
from panelsmith.parameters import public

ALMOST_NEVER = 0.001
CERTAINTY_NOTE = (
    "A q of 0 or 1 would let a single stray or missed molecule overrule every other gene, so it "
    f"counts as {ALMOST_NEVER:g} or {1 - ALMOST_NEVER:g}"
)
INTERVAL_ERRORS = 1.96  # The half-width of a 95% interval.
RANGE_EDGE = 0.01
MARKER_GAP, MARKER_ODDS = 0.1, 2.0
CONTRADICTION, NOTICEABLE = float(np.log(2)), 0.05
DRAWS = 2_000
REST = "cell size and type shares"
SMALLEST_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each gene's share of the natural log likelihood ratio. Positive values favour A."""

    contributions: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def log_lr(self) -> float:
        return float(self.contributions.sum())

    @property
    def lr(self) -> float:
        """How many times likelier the pattern is under A than under B."""
        return float(np.exp(np.clip(self.log_lr, -700, 700)))  # The range of a float.

    def probability(self, prior: float = 0.5) -> float:
        """The chance of A, if the cell is A or B and `prior` was that chance beforehand."""
        return posterior(self.log_lr, prior)


@public()
def weigh_evidence(q_a: ArrayLike, q_b: ArrayLike, detected: ArrayLike) -> Evidence:
    """Weigh detected and undetected genes for type A against type B.

    A detected gene adds ln(q_a / q_b), and an undetected one ln((1 - q_a) / (1 - q_b)). pandas
    Series are matched by their index.

    Parameters
    ----------
    q_a, q_b
        Each gene's chance of being detected in a cell of that type.
    detected
        Each gene's outcome. None or NaN, for a gene that was not measured, adds nothing.
    """
    first, second, outcomes = _aligned({"q_a": q_a, "q_b": q_b, "detected": detected})
    for name, values in (("q_a", first), ("q_b", second)):
        if (outside := ~((values >= 0) & (values <= 1))).any():
            raise PanelsmithError(
                f"{name} must hold probabilities from 0 to 1; its entry {outside.argmax() + 1} is "
                f"{values[outside][0]:g}. Write 80% as 0.8."
            )
    if (other := ~(np.isin(outcomes, (0, 1)) | np.isnan(outcomes))).any():
        raise PanelsmithError(
            f"detected must hold True or False (1 or 0); its entry {other.argmax() + 1} is "
            f"{outcomes[other][0]:g}. For counts, pass counts > 0."
        )
    q = np.stack([first, second])
    notes = (f"{CERTAINTY_NOTE}.",) if np.isin(q, (0, 1)).any() else ()
    first, second = soften(q)
    return Evidence(contributions(first, second, outcomes), notes)


def contributions(q_a: np.ndarray, q_b: np.ndarray, detected: np.ndarray) -> np.ndarray:
    """ln(q_a / q_b) where `detected` is 1, ln((1 - q_a) / (1 - q_b)) where it is 0, else 0."""
    hit, miss = np.log(q_a) - np.log(q_b), np.log1p(-q_a) - np.log1p(-q_b)
    return np.where(detected == 1, hit, np.where(detected == 0, miss, 0.0))


def soften(q: np.ndarray) -> np.ndarray:
    """Two rows of q without an exact 0 or 1, which stays the more extreme of its gene's two."""
    other = q[::-1]
    never = np.where(other > 0, np.clip(other / 2, 1e-300, ALMOST_NEVER), ALMOST_NEVER)
    always = 1 - np.where(other < 1, np.clip((1 - other) / 2, 1e-15, ALMOST_NEVER), ALMOST_NEVER)
    return np.where(q == 0, never, np.where(q == 1, always, q))


def posterior(log_lr: float, prior: float) -> float:
    """Bayes' rule for two candidates."""
    check_inner_share("The prior", prior)
    return float(expit(log_lr + logit(prior)))


def _aligned(columns: dict[str, ArrayLike]) -> list[np.ndarray]:
    genes = next((given.index for given in columns.values() if isinstance(given, pd.Series)), None)
    arrays = []
    for name, given in columns.items():
        if isinstance(given, pd.Series) and genes is not None and not given.index.equals(genes):
            if not (given.index.is_unique and set(given.index) == set(genes)):
                raise PanelsmithError(f"{name} names other genes. Give all three the same index.")
            given = given[genes]
        entries = np.atleast_1d(np.asarray(given, dtype=object))
        try:
            arrays.append(np.where(pd.isna(entries), np.nan, entries).astype(float))
        except (TypeError, ValueError):
            raise PanelsmithError(f"{name} must be a list of numbers, one a gene.") from None
    if any(array.ndim != 1 for array in arrays) or len({len(array) for array in arrays}) > 1:
        shapes = ", ".join("×".join(map(str, array.shape)) for array in arrays)
        raise PanelsmithError(f"q_a, q_b and detected need one entry for each gene; got {shapes}.")
    return arrays


@dataclass(frozen=True, eq=False)
class QTable:
    """`q`, `low`, `high` and `ranged` have a row for A and one for B, and a column for each gene.

    `low` to `high` is a 95% interval, or where `ranged` a range that the user set. `detected` is 1,
    0, or NaN for a gene that was not measured or is switched off. A cell's table has
    `weights` and `offsets` for its genes, and the `rest` of its score; a typed one has none.
    """

    a: str
    b: str
    genes: tuple[str, ...]
    q: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ranged: np.ndarray
    detected: np.ndarray
    weights: np.ndarray | float = 1.0
    offsets: np.ndarray | float = 0.0
    rest: float = 0.0

    @property
    def names(self) -> tuple[str, str]:
        return self.a, self.b

    @property
    def counted(self) -> np.ndarray:
        return ~np.isnan(self.detected)

    @cached_property
    def contributions(self) -> np.ndarray:
        return self.contributions_at(*self.q)

    def contributions_at(self, q_a: np.ndarray, q_b: np.ndarray) -> np.ndarray:
        """What each gene would add with these q-values."""
        return self.weights * contributions(q_a, q_b, self.detected) + self.offsets * self.counted

    @property
    def log_lr(self) -> float:
        """The sum, before any calibration."""
        return float(self.contributions.sum() + self.rest)

    @property
    def favoured(self) -> int:
        """0 if the sum leans to A, 1 if to B."""
        return int(self.log_lr < 0)

    @cached_property
    def marks(self) -> np.ndarray:
        """The genes whose q-values lie far apart, whatever this cell shows."""
        gap, odds = np.abs(self.q[0] - self.q[1]), np.abs(logit(self.q[0]) - logit(self.q[1]))
        return (gap >= MARKER_GAP - 1e-9) & (odds >= np.log(MARKER_ODDS))

    @cached_property
    def roles(self) -> np.ndarray:
        """Each gene as a marker of A against B. One that moves the sum is never uninformative."""
        size = np.abs(self.contributions)
        side = np.where(self.q[0] > self.q[1], "positive", "negative")
        slight = np.where(size >= NOTICEABLE, "weak", "uninformative")
        return np.where(self.marks | (size >= CONTRADICTION), side, slight)

    @property
    def contradicts(self) -> np.ndarray:
        """The genes that at least halve the odds of the candidate to which the sum leans."""
        return self.contributions * (1 - 2 * self.favoured) <= -CONTRADICTION

    def with_ranges(self, where: np.ndarray, spread: float | np.ndarray) -> QTable:
        """With q ± `spread` as the range of the marked entries, kept off 0 and 1."""
        low = np.maximum(self.q - spread, np.minimum(self.q, RANGE_EDGE))
        high = np.minimum(self.q + spread, np.maximum(self.q, 1 - RANGE_EDGE))
        return replace(
            self,
            low=np.where(where, low, self.low),
            high=np.where(where, high, self.high),
            ranged=self.ranged | where,
        )

    def frame(self) -> pd.DataFrame:
        """One row a gene."""
        outcomes = pd.array(self.detected, dtype="Float64").astype("boolean")
        columns: dict[str, object] = {"gene": list(self.genes)}
        for side, name in enumerate(("q_a", "q_b")):
            columns |= {name: self.q[side], f"{name}_low": self.low[side]}
            columns |= {f"{name}_high": self.high[side]}
        return pd.DataFrame(columns).assign(
            role=self.roles,
            detected=outcomes,
            contribution=self.contributions,
            contradicts=self.contradicts,
        )


@dataclass(frozen=True)
class Reversal:
    """The q of `gene` under `type` that brings the sum to zero; just past it, the sign flips.

    It is `plausible` if `needed` lies within that q's interval or range.
    """

    gene: str
    type: str
    now: float
    needed: float
    plausible: bool


@public()
def tornado(table: QTable) -> pd.DataFrame:
    """The sum with each q in turn at the ends of its range, the widest swing first.

    Parameters
    ----------
    table
        The `table` of an inspected cell, or of `weigh_table`.
    """
    parts, rest = [], table.log_lr - table.contributions
    for side, name in enumerate(table.names):
        part = pd.DataFrame({"gene": list(table.genes), "type": name, "q": table.q[side]})
        part["low"], part["high"], q = table.low[side], table.high[side], table.q.copy()
        for end in ("low", "high"):
            q[side] = part[end]
            part[f"total_at_{end}"] = rest + table.contributions_at(*q)
        parts.append(part[table.counted])
    swings = pd.concat(parts)
    width = (swings["total_at_high"] - swings["total_at_low"]).abs().to_numpy()
    return swings.iloc[np.argsort(-width, kind="stable")].reset_index(drop=True)


@public()
def plausible_totals(table: QTable, *, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """The sum for tables drawn at random: estimates by their uncertainty, ranges evenly.

    Parameters
    ----------
    table
        The `table` of an inspected cell, or of `weigh_table`.
    draws, seed
        How many tables are drawn, and the seed of the random numbers.
    """
    rng = np.random.default_rng(seed)
    q = np.empty((draws, *table.q.shape))
    ranged, estimated = table.ranged, ~table.ranged
    q[:, ranged] = rng.uniform(table.low[ranged], table.high[ranged], (draws, ranged.sum()))
    centre = logit(table.q[estimated])
    error = (centre - logit(table.low[estimated])) / INTERVAL_ERRORS
    q[:, estimated] = expit(np.clip(rng.normal(centre, error, (draws, len(centre))), -30, 30))
    return table.contributions_at(q[:, 0], q[:, 1]).sum(axis=1) + table.rest


@public()
def without_each_gene(table: QTable) -> pd.DataFrame:
    """The sum without each gene, the gene that does most for the favoured candidate first.

    Parameters
    ----------
    table
        The `table` of an inspected cell, or of `weigh_table`.
    """
    totals = table.log_lr - table.contributions
    frame = pd.DataFrame({"gene": list(table.genes), "contribution": table.contributions})
    frame = frame.assign(total_without=totals, flips=(totals < 0) != table.favoured)[table.counted]
    ascending = bool(table.favoured)
    return frame.sort_values("contribution", ascending=ascending, kind="stable", ignore_index=True)


@public()
def smallest_reversal(table: QTable) -> Reversal | None:
    """The least change of one q, measured in log odds, that takes the sum to zero.

    None if no q can do it without making an outcome rarer than one in a million.

    Parameters
    ----------
    table
        The `table` of an inspected cell, or of `weigh_table`.
    """
    seen = table.detected == 1
    chance = np.where(seen, table.q, 1 - table.q)
    log_needed = np.log(chance) + np.array([[-table.log_lr], [table.log_lr]]) / table.weights
    possible = table.counted & (log_needed < 0) & (log_needed > np.log(SMALLEST_CHANCE))
    if not possible.any():
        return None
    needed = np.exp(np.where(possible, log_needed, -1))
    change = np.where(possible, np.abs(logit(needed) - logit(chance)), np.inf)
    at = side, gene = np.unravel_index(change.argmin(), change.shape)
    q = float(needed[at] if seen[gene] else 1 - needed[at])
    plausible = bool(table.low[at] <= q <= table.high[at])
    return Reversal(table.genes[gene], table.names[side], float(table.q[at]), q, plausible)
