"""What a matrix holds, and how its values reach the log scale on which panels are chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from panelsmith.errors import NeedsAnswer, PanelsmithError
from panelsmith.io.dataset import Dataset, Layer, Modality
from panelsmith.io.matrix import spread_rows

Kind = Literal["counts", "linear", "log", "antibody", "intensity"]

TARGET_TOTAL = 1e4
FLOW_COFACTOR = 150.0
LARGEST_LOG = 50.0

DESCRIPTIONS: dict[Kind, str] = {
    "counts": "counts, scaled to 10,000 per cell and log-transformed",
    "linear": "linear values (such as TPM), scaled to 10,000 per cell and log-transformed",
    "log": "log values, taken as they are",
    "antibody": "antibody counts, transformed by the centred log ratio within each cell",
    "intensity": "cytometry intensities, transformed by arcsinh",
}
Values = Literal["auto", "counts", "linear", "log", "antibody", "intensity"]

SURELY_LOG = 16.0  # The log2 of a very high TPM.
SURELY_NOT_LOG = 40.0
MASS_COFACTOR = 5.0
FLOW_RANGE = 262_144
METAL_CHANNEL = r"\d+\)?D[id]$"
BEST_FIRST = ("counts", "antibody", "intensity", "linear", "log", "ambiguous", "scaled", "empty")


@dataclass(frozen=True)
class Transform:
    """A factor for each cell, then a curve through zero, so that sparse data stay sparse.

    `log_base` is needed only to undo log values; `cofactor` only for intensities, with
    `cofactors` for each feature if they differ. RNA is scaled to `total` in each cell.
    """

    kind: Kind
    log_base: float = float(np.e)
    cofactor: float = FLOW_COFACTOR
    cofactors: tuple[float, ...] = ()
    total: float = TARGET_TOTAL

    @classmethod
    def of_intensities(cls, cofactors: np.ndarray) -> Transform:
        each = tuple(cofactors.tolist()) if np.ptp(cofactors) else ()
        return cls("intensity", cofactor=float(np.median(cofactors)), cofactors=each)

    def cofactor_of(self, columns: np.ndarray) -> np.ndarray:
        if self.cofactors:
            return np.array(self.cofactors)[columns]
        return np.full(np.shape(columns), self.cofactor)

    def scale(self, factors: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        """What values are multiplied by, from the `factors` of their cells and their `columns`."""
        if self.cofactors:
            return factors * self.cofactor / np.array(self.cofactors)[columns]
        return factors

    @property
    def is_rna(self) -> bool:
        return self.kind in ("counts", "linear", "log")

    def factors(self, raw: sparse.csr_matrix) -> np.ndarray:
        """What each cell's values are multiplied by, from all of its features."""
        if self.kind in ("counts", "linear"):
            totals = row_sums(raw)
            return self.total / np.where(totals > 0, totals, 1.0)
        if self.kind == "antibody":
            return np.exp(-row_sums(raw.astype(np.float64).log1p()) / raw.shape[1])
        return np.full(raw.shape[0], 1 / self.cofactor if self.kind == "intensity" else 1.0)

    def curve(self, scaled: np.ndarray) -> np.ndarray:
        """Log values, from values already multiplied by their cell's factor."""
        if self.kind == "log":
            return scaled
        return np.arcsinh(scaled) if self.kind == "intensity" else np.log1p(scaled)

    def linear(self, scaled: np.ndarray) -> np.ndarray:
        """The same values without any logarithm."""
        if self.kind != "log":
            return scaled
        return np.expm1(np.minimum(scaled * np.log(self.log_base), LARGEST_LOG))


def row_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    """Each row's total in double precision, whatever the matrix's own type."""
    return matrix @ np.ones(matrix.shape[1])


@dataclass(frozen=True)
class Judgement:
    """What a matrix seems to hold, and the evidence in words."""

    kind: Kind | Literal["ambiguous", "scaled", "empty"]
    reason: str
    log_base: float = float(np.e)


def judge(layer: Layer) -> Judgement:
    """Tell counts, linear, log and scaled values apart. The matrix's name plays no part."""
    rows = _some_rows(layer)
    values = rows.data
    if not values.size:
        return Judgement("empty", "it holds no values")
    whole = bool(np.allclose(values, np.round(values), rtol=0, atol=1e-4))
    largest = values.max()
    if layer.modality == "intensity":
        if largest > SURELY_NOT_LOG:
            return Judgement("intensity", "it comes from a cytometer")
        return Judgement("log", "its intensities are small, so already transformed")
    if values.min() < 0:
        if np.quantile(values, 0.9) > SURELY_NOT_LOG:
            return Judgement("intensity", "its values are large and some are negative")
        if layer.modality == "antibody":
            return Judgement("ambiguous", "its antibody values are small and some are negative")
        return Judgement("scaled", "it has negative values")
    if layer.modality == "antibody" or _named_like_antibodies(layer, rows):
        if whole or largest > SURELY_NOT_LOG:
            return Judgement("antibody", "its features are antibodies")
        return Judgement("log", "its antibody values are small, so already transformed")
    if whole:
        return Judgement("counts", "all of its values are whole numbers")
    return _judge_fractions(rows)


def _judge_fractions(rows: sparse.csr_matrix) -> Judgement:
    """Non-negative values that are not whole numbers."""
    largest, typical = rows.data.max(), np.median(rows.data)
    if _constant(row_sums(rows)) or _from_counts(rows):
        return Judgement("linear", "its values are counts times a factor for each cell")
    if largest <= SURELY_NOT_LOG:
        for base in (float(np.e), 2.0, 10.0):
            undone = (rows * np.log(base)).expm1()
            if _constant(row_sums(undone)) or _from_counts(undone):
                return Judgement("log", "undoing a logarithm gives normalised counts", base)
    if _same_spread(rows):
        return Judgement("scaled", "every gene has been given the same spread")
    if largest > min(SURELY_NOT_LOG, max(SURELY_LOG, 10 * typical)):
        return Judgement("linear", f"its values reach {largest:,.0f}, too large for logarithms")
    if 1 < largest <= SURELY_LOG and largest < 20 * typical:
        return Judgement("log", f"its values are fractions no larger than {largest:.1f}")
    return Judgement("ambiguous", f"its values are fractions that reach {largest:.3g}")


def _some_rows(layer: Layer) -> sparse.csr_matrix:
    rows = layer.matrix.rows(spread_rows(layer.matrix.shape[0])).astype(np.float64)
    rows.data[~np.isfinite(rows.data)] = 0  # The full pass reports these, with their place.
    rows.eliminate_zeros()
    return rows


def _constant(totals: np.ndarray) -> bool:
    totals = totals[totals > 0]
    return len(totals) > 2 and bool(np.std(totals) < 0.005 * np.mean(totals))


def _from_counts(rows: sparse.csr_matrix) -> bool:
    """Whether most cells' two smallest values stand as 1 to 2, like one and two molecules."""
    levels = [np.unique(values)[:2] for values in np.split(rows.data, rows.indptr[1:-1])]
    ratios = np.array([pair[1] / pair[0] for pair in levels if len(pair) == 2])
    return len(ratios) > 2 and bool(np.mean(np.abs(ratios - 2) < 1e-3) > 0.6)


def _same_spread(rows: sparse.csr_matrix) -> bool:
    """Whether genes were divided by their standard deviation, or by their largest value."""
    common = rows[:, rows.getnnz(axis=0) >= max(10, rows.shape[0] // 20)].toarray()
    if common.shape[1] < 10:
        return False
    unit_variance = np.mean(np.abs(common.std(axis=0) - 1) < 0.15) > 0.8
    return bool(unit_variance or (common.max() <= 1 and np.median(common.max(axis=0)) > 0.7))


def _named_like_antibodies(layer: Layer, rows: sparse.csr_matrix) -> bool:
    """A few hundred features at most, seen in most cells and mostly with CD names."""
    cells, features = rows.shape
    if features > 400 or rows.nnz < 0.25 * cells * features:
        return False
    names = layer.features.index.astype(str)
    return bool(names.str.contains(r"(?:^|[-_ ])CD\d|TotalSeq|AbSeq", case=False).mean() > 0.5)


def choose_layer(source: Dataset, values: Values = "auto", prefer: Modality = "rna") -> str:
    """The matrix to work from: the least processed among those with most of the genes.

    With `values` stated, the first matrix that holds such values, else the main one. "log" always
    means the main one.
    """
    if not source.layers:
        raise PanelsmithError(f"{source.name} holds no expression matrix. Save it with its counts.")
    main = next(iter(source.layers))
    if values == "log" or len(source.layers) == 1:
        return main
    kinds = {name: judge(layer).kind for name, layer in source.layers.items()}
    if values != "auto":
        return next((name for name in kinds if kinds[name] == values), main)
    names = [name for name in kinds if source.layers[name].modality == prefer]
    names = names or [name for name in kinds if source.layers[name].modality == "rna"] or [*kinds]
    names = [name for name in names if kinds[name] not in ("scaled", "empty")] or names
    rows = {name: _some_rows(source.layers[name]) for name in names}
    # A matrix with far fewer values than another is a part of it: some genes, or unspliced reads.
    most = max(block.nnz for block in rows.values())
    widest = max(block.shape[1] for block in rows.values())

    def merit(name: str) -> tuple[bool, bool, int, int, int]:
        block = rows[name]
        narrow, thin = (
            block.shape[1] < widest / 2,
            block.nnz < min(most, np.prod(block.shape) // 20) / 2,
        )
        is_mask = bool((block.data == 1).all())  # It says only what was detected.
        return narrow, thin or is_mask, BEST_FIRST.index(kinds[name]), -block.shape[1], -block.nnz

    return min(names, key=merit)


def table_name(source: Dataset, layer: str) -> str:
    """A matrix as the subject of a sentence."""
    table = "main table of values" if layer == "X" else f"table '{layer}'"
    return f"The {table} in {source.name}"


def choose_transform(name: str, layer: Layer, values: Values) -> tuple[Transform, str]:
    """The transform for a matrix, and the reason for it. The user's word beats the judgement.

    `name` is what a message calls the matrix.
    """
    judged = judge(layer)
    kind = judged.kind if values == "auto" else values
    reason = judged.reason if kind == judged.kind else "you said so"
    if kind == "empty":
        raise PanelsmithError(f"{name} holds only zeros. Choose another table or file.")
    if kind == "scaled" or (judged.kind == "scaled" and kind in ("counts", "linear", "antibody")):
        raise NeedsAnswer(
            f"{name} seems to hold scaled values: {judged.reason}. Scaling hides how "
            "strongly a gene is expressed, so use counts or log values instead. If these really "
            "are log values, say that the values are on a log scale (log)."
        )
    if kind == "ambiguous":
        raise NeedsAnswer(
            f"{name} could hold log values or linear ones: {judged.reason}. "
            "Say whether the values are on a log scale (log) or only normalised (linear)."
        )
    if kind == "intensity":
        return Transform.of_intensities(_cofactors(layer)), reason
    return Transform(kind, log_base=judged.log_base), reason


def _cofactors(layer: Layer) -> np.ndarray:
    """A flow channel's cofactor follows its range. Mass cytometry has one for all.

    That counts ions, so it has many exact zeros and no negative values. Flow files of whole
    numbers can look the same, but an FCS file tells them apart by the names of its channels.
    """
    rows, features = _some_rows(layer), layer.features
    mass = rows.nnz < 0.9 * np.prod(rows.shape) and rows.min() >= 0
    if "range" in features:
        channels = features.get("channel", features.index).astype(str)
        mass, tops = mass and channels.str.contains(METAL_CHANNEL).any(), features["range"]
    else:
        # The next power of two is the same whichever cells happen to be looked at.
        top = 2 ** np.ceil(np.log2(max(rows.max(), 1)))
        tops = np.full(len(features), top if top < FLOW_RANGE / 16 else FLOW_RANGE)
    flow = FLOW_COFACTOR * np.asarray(tops, dtype=float) / FLOW_RANGE
    return np.full(len(features), MASS_COFACTOR) if mass else flow
