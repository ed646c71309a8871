"""Open a second file, and find the reference's genes in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.detection import BACKGROUND, FIXED, Detector, Observed
from panelsmith.evidence.model import DetectionModel
from panelsmith.evidence.settings import MOST_MARKERS
from panelsmith.evidence.thresholds import is_continuous
from panelsmith.genes.identify import Genes, read_genes
from panelsmith.genes.match import match_genes
from panelsmith.genes.names import spelling
from panelsmith.io.dataset import Dataset
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values, choose_layer, judge

COUNTS = ("counts", "antibody")
LOGS = ("log", "ambiguous", "scaled")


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


def pair_up(model: DetectionModel, query: Query) -> Pairing:
    """Match the two files by gene. A marker that was not measured is left out on both sides."""
    reference, detector = model.reference, model.detector
    found = shared_columns(reference.genes, query.genes, detector.columns)
    measured = found[detector.columns] >= 0
    if not measured.any():
        raise PanelsmithError(
            f"{query.source.name} has none of the markers ({name_some(model.genes, 4)}). Its genes "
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
    found = shared_columns(reference.genes, query.genes, np.array([], dtype=np.intp))
    names = list(reference.genes.names[found >= 0])
    if not 1 <= len(names) <= MOST_MARKERS:
        raise PanelsmithError(
            f"{query.source.name} shares {len(names):,} genes with the reference, and from 1 to "
            f"{MOST_MARKERS:,} can be markers. "
            + ("Use a panel instead." if names else "Choose a file of the same species.")
        )
    return names


def shared_columns(ours: Genes, theirs: Genes, markers: np.ndarray) -> np.ndarray:
    """For each of our genes its column among theirs, or -1. No column is claimed twice.

    Ids and names settle most. The `markers`, and a targeted run's genes, are also sought by alias.
    """
    found = np.full(len(ours), -1)
    taken = np.zeros(len(theirs), dtype=bool)

    def claim(our: int, their: int) -> None:
        if found[our] < 0 and not taken[their]:
            found[our], taken[their] = their, True

    for our_keys, their_keys in zip(_keys(ours), _keys(theirs), strict=True):
        places = _unique_places(their_keys)
        for key, our in _unique_places(our_keys).items():
            if key in places:
                claim(our, places[key])
    for our, their in _by_alias(ours, markers[found[markers] < 0], theirs):
        claim(our, their)
    if len(theirs) <= MOST_MARKERS:
        for their, our in _by_alias(theirs, np.flatnonzero(~taken), ours):
            claim(our, their)
    return found


def _keys(genes: Genes) -> list[Sequence[str]]:
    return [genes.ids.tolist(), genes.names.tolist(), [spelling(name) for name in genes.symbols]]


def _unique_places(keys: Sequence[str]) -> dict[str, int]:
    counts = Counter(keys)
    return {key: place for place, key in enumerate(keys) if key and counts[key] == 1}


def _by_alias(genes: Genes, columns: np.ndarray, among: Genes) -> list[tuple[int, int]]:
    entries = [(int(k), name) for k in columns for name in (genes.ids[k], genes.symbols[k]) if name]
    matched = match_genes([name for _, name in entries], among).matched
    places = pd.Series(np.arange(len(among)), among.names)
    return [(column, int(places[matched[name]])) for column, name in entries if name in matched]


def _same_units(reference: Reference, query: Query) -> bool:
    kind = reference.transform.kind
    if kind == "intensity":  # Without a cytometer's mark, these are judged counts or linear.
        return query.kind not in LOGS
    return any({kind, query.kind} <= {*units} for units in (COUNTS, LOGS, ("linear", "ambiguous")))
