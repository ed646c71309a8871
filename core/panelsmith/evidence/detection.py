"""Decide which markers a cell shows, and how deeply it was measured."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import entr

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.settings import MOST_MARKERS, Threshold
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import shared_columns
from panelsmith.io.dataset import Dataset
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values, choose_layer, judge

MOSTLY_FILLED = 0.8
COUNT_THRESHOLDS = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256)
LEAST_GAIN, FULL_VOICE = 0.03, 20
Depth = Literal["counts", "genes", "none"]

DEPTH_STEP = 0.1  # Cells within about 10% of each other's depth share one table of q.
FIXED, BACKGROUND, SPLIT = range(3)
COUNTS = ("counts", "antibody")
LOGS = ("log", "ambiguous", "scaled")


def is_continuous(reference: Reference) -> bool:
    """Whether nearly every cell has some signal, so that 'above zero' would tell nothing."""
    layer, raw = reference.reading.stored, reference.sample.raw
    if not reference.transform.is_rna or layer.modality != "rna":
        return True
    return not reference.has_counts and raw.nnz > MOSTLY_FILLED * raw.shape[0] * raw.shape[1]


def background_thresholds(counts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """0 for most genes. A gene with a background in most cells, such as insulin in a pancreas, gets
    the count that tells most about the type, if that at least doubles what 'above 0' tells."""
    members = [codes == code for code in np.unique(codes)]
    sizes = np.array([member.sum() for member in members])
    voice = np.minimum(sizes, FULL_VOICE) / np.minimum(sizes, FULL_VOICE).sum()
    by_type = [counts[member] for member in members]

    def entropy(q: np.ndarray) -> np.ndarray:
        return entr(q) + entr(1 - q)

    def information(threshold: int) -> np.ndarray:
        hits = np.stack([(cells > threshold).sum(axis=0) for cells in by_type])
        q = (hits + voice @ (hits / sizes[:, None])) / (sizes[:, None] + 1)
        return entropy(voice @ q) - voice @ entropy(q)

    told = np.stack([information(threshold) for threshold in COUNT_THRESHOLDS])
    by_chance = voice @ (1 / sizes)
    worthwhile = told.max(axis=0) - told[0] > np.maximum(told[0], LEAST_GAIN + by_chance)
    return np.where(worthwhile, np.array(COUNT_THRESHOLDS)[told.argmax(axis=0)], 0)


def split_thresholds(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """Otsu's cut of each marker into a low and a high group, on the log scale.

    Types are weighted equally, so that the marker of a rare type is still cut above its background.
    """
    sample, transform = reference.sample, reference.transform
    weights = 1 / np.bincount(sample.codes)[sample.codes]
    scale = transform.cofactor if transform.kind == "intensity" else 1.0
    markers = sample.raw[:, columns].tocsc()
    thresholds = np.empty(len(columns))
    for position in range(len(columns)):
        levels, level_of = np.unique(markers[:, [position]].toarray().ravel(), return_inverse=True)
        if len(levels) == 1:
            thresholds[position] = levels[0]
            continue
        mass = np.bincount(level_of, weights) / weights.sum()
        curved = transform.curve(levels.astype(float) / scale)
        below = np.cumsum(mass)[:-1]
        gap = np.cumsum(mass * (curved - mass @ curved))[:-1]
        cut = int(np.argmax(gap**2 / (below * (1 - below))))
        thresholds[position] = levels[cut] if reference.has_counts else levels[cut : cut + 2].mean()
    return thresholds


@dataclass(frozen=True, eq=False)
class Observed:
    """Cells by markers: the values as stored, and each cell's depth."""

    values: np.ndarray
    thresholds: np.ndarray
    totals: np.ndarray

    def __len__(self) -> int:
        return len(self.totals)

    @cached_property
    def detected(self) -> np.ndarray:
        return self.values > self.thresholds

    @cached_property
    def depth(self) -> np.ndarray:
        """The logarithm of the totals, in steps."""
        return np.round(np.log1p(self.totals) / DEPTH_STEP) * DEPTH_STEP

    def take(self, which: np.ndarray | slice) -> Observed:
        return Observed(self.values[which], self.thresholds, self.totals[which])

    def thinned(self, markers: np.ndarray, others: float, seed: int = 0) -> Observed:
        """The same cells if only a share of each marker's molecules, and of the rest, were seen."""
        rng = np.random.default_rng(seed)
        counts = np.rint(self.values).astype(np.int64)
        rest = np.maximum(np.rint(self.totals).astype(np.int64) - counts.sum(axis=1), 0)
        kept = rng.binomial(counts, markers)
        totals = kept.sum(axis=1) + rng.binomial(rest, others)
        return Observed(kept.astype(np.float32), self.thresholds, totals)


@dataclass(frozen=True, eq=False)
class Detector:
    """Reads markers from rows of one matrix. A value above its threshold is a detection.

    Depth is the sum of the counts, or the number of genes seen. Each column of the matrix enters it
    with its weight in `depth_weights`: 0 for a gene that another file lacks.
    """

    columns: np.ndarray
    thresholds: np.ndarray
    rules: np.ndarray
    """Where each threshold comes from: FIXED by the user, BACKGROUND (see `tuned`) or SPLIT."""
    depth: Depth
    depth_weights: np.ndarray

    def observe(self, raw: sparse.csr_matrix) -> Observed:
        values = raw[:, self.columns].astype(np.float32).toarray()
        if self.depth == "none":
            return Observed(values, self.thresholds, np.ones(len(values)))
        amounts = raw if self.depth == "counts" else raw > 0
        return Observed(values, self.thresholds, amounts @ self.depth_weights)

    def tuned(self, cells: Observed, codes: np.ndarray) -> Detector:
        """With the thresholds that follow the background chosen on these labelled cells."""
        free, thresholds = self.rules == BACKGROUND, self.thresholds.copy()
        thresholds[free] = background_thresholds(cells.values[:, free], codes)
        return replace(self, thresholds=thresholds)

    def scaled(self, gains: np.ndarray) -> Detector:
        """For counts that are `gains` times as high. Zero, and the user's thresholds, stay."""
        moves = (self.rules != FIXED) & (self.thresholds > 0)
        scaled = np.floor((self.thresholds + 0.5) * gains)
        return replace(self, thresholds=np.where(moves, scaled, self.thresholds))


def make_detector(
    reference: Reference, columns: np.ndarray, threshold: Threshold, by_gene: Mapping[str, float]
) -> Detector:
    """The detector for the reference's own cells. Thresholds are in the units of its matrix."""
    continuous, names = is_continuous(reference), reference.genes.names[columns]
    rule, thresholds = FIXED, np.zeros(len(columns))
    if threshold == "split" or (threshold == "auto" and continuous):
        rule, thresholds = SPLIT, split_thresholds(reference, columns)
    elif threshold != "auto":
        thresholds[:] = threshold
    elif reference.has_counts:
        rule = BACKGROUND
    own = names.isin(list(by_gene))
    thresholds[own] = [by_gene[gene] for gene in names[own]]
    depth: Depth = "counts" if reference.has_counts else "none" if continuous else "genes"
    rules, weights = np.where(own, FIXED, rule), np.ones(len(reference.genes))
    return Detector(columns, thresholds.astype(np.float32), rules, depth, weights)


@dataclass(frozen=True, eq=False)
class Query:
    """The matrix of a second file. `kind` says what it holds."""

    source: Dataset
    layer: str
    kind: str
    genes: Genes

    def __len__(self) -> int:
        return len(self.source.obs)

    def observe(self, detector: Detector, rows: slice | np.ndarray) -> Observed:
        """Read some rows."""
        raw = self.source.layers[self.layer].matrix.rows(rows)
        bad = ~np.isfinite(raw.data) | ((raw.data < 0) & (self.kind in COUNTS))
        if bad.any():
            place = int(bad.argmax())
            cell = self.source.obs.index[rows][np.searchsorted(raw.indptr, place, "right") - 1]
            raise PanelsmithError(
                f"{self.source.name} has the value {raw.data[place]:g} for "
                f"{self.genes.names[raw.indices[place]]} in cell {cell}. Remove that gene if it "
                "was not measured, or that cell, and save the file again."
            )
        return detector.observe(raw)


@dataclass(frozen=True, eq=False)
class Pairing:
    """A detector for each file, which read the same markers and take depth from the same genes."""

    in_reference: Detector
    in_query: Detector
    missing: tuple[str, ...]
    shared: int


def open_query(
    data: Data, reference: Reference, values: Values = "auto", layer: str | None = None
) -> Query:
    """Choose the matrix of a second file that suits the reference."""
    source = as_source(data)
    if not len(source.obs):
        raise PanelsmithError(f"{source.name} holds no cells. Choose another file.")
    modality = reference.reading.stored.modality
    if reference.transform.kind == "antibody":
        modality = "antibody"
    best = choose_layer(source, values, modality)
    layer = layer or best
    stored = source.layer(layer)
    kind: str = judge(stored).kind if values == "auto" else values
    if kind == "empty":
        kind = reference.transform.kind
    if kind == "scaled" and not is_continuous(reference):
        raise PanelsmithError(
            f"The matrix {layer} of {source.name} holds scaled values, which no longer show "
            "whether a gene was detected. Use the file with its counts."
        )
    return Query(source, layer, kind, read_genes(stored.features))


def pair_up(reference: Reference, detector: Detector, query: Query) -> Pairing:
    """Match the two files by gene. A marker that was not measured is left out on both sides."""
    found = shared_columns(reference.genes, query.genes, detector.columns)
    measured = found[detector.columns] >= 0
    if not measured.any():
        raise PanelsmithError(
            f"{query.source.name} has none of the markers "
            f"({name_some(reference.genes.names[detector.columns], 4)}). Its genes "
            f"are {name_some(query.genes.names, 4)}. Choose another file or other markers."
        )
    rules, depth = detector.rules[measured], detector.depth
    thresholds = np.where(rules == BACKGROUND, 0, detector.thresholds[measured])
    if thresholds.any() and not _same_units(reference, query):
        raise PanelsmithError(
            f"The detection thresholds are in the reference's units ({reference.transform.kind}), "
            f"but {query.source.name} seems to hold {query.kind} values. Give both files in the "
            "same units."
        )
    if depth == "counts" and query.kind not in COUNTS:
        depth, rules = "genes", np.full_like(rules, FIXED)
    columns = detector.columns[measured]
    in_reference = Detector(columns, thresholds, rules, depth, (found >= 0).astype(float))
    weights = np.isin(np.arange(len(query.genes)), found).astype(float)
    in_query = replace(in_reference, columns=found[columns], depth_weights=weights)
    missing = tuple(reference.genes.names[detector.columns[~measured]])
    return Pairing(in_reference, in_query, missing, int(weights.sum()))


def shared_markers(reference: Reference, query: Query) -> list[str]:
    """Every gene of the reference that a targeted run has measured."""
    found = shared_columns(reference.genes, query.genes)
    names = list(reference.genes.names[found >= 0])
    if not 1 <= len(names) <= MOST_MARKERS:
        raise PanelsmithError(
            f"{query.source.name} shares {len(names):,} genes with the reference, and from 1 to "
            f"{MOST_MARKERS:,} can be markers. "
            + ("Use a panel instead." if names else "Choose a file of the same species.")
        )
    return names


def _same_units(reference: Reference, query: Query) -> bool:
    kind = reference.transform.kind
    if kind == "intensity":  # Without a cytometer's mark, these are judged counts or linear.
        return query.kind not in LOGS
    return any({kind, query.kind} <= {*units} for units in (COUNTS, LOGS, ("linear", "ambiguous")))
