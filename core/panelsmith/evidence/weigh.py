"""The log likelihood ratio of two candidate types, gene by gene."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from panelsmith.errors import PanelsmithError
from panelsmith.options import check_inner_share

ALMOST_NEVER = 0.001
CERTAINTY_NOTE = (
    "A q of 0 or 1 would let a single stray or missed molecule overrule every other gene, so it "
    f"counts as {ALMOST_NEVER:g} or {1 - ALMOST_NEVER:g}"
)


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


def weigh_evidence(q_a: ArrayLike, q_b: ArrayLike, detected: ArrayLike) -> Evidence:
    """Weigh detected and undetected genes for type A against type B.

    `q_a` and `q_b` are each gene's chance of being detected in a cell of that type. A detected gene
    adds ln(q_a / q_b), an undetected one ln((1 - q_a) / (1 - q_b)), and one whose outcome is None
    or NaN (not measured) adds nothing. pandas Series are matched by their index.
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
