"""Which known lineages a reference holds, which it lacks, and whose RNA floats in its droplets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_all
from panelsmith.genes.known import (
    ANY_SOLID,
    ANY_TISSUE,
    KnownLineage,
    known_lineages,
    known_markers,
)
from panelsmith.genes.table import LARGEST_PANEL, WHOLE_GENOME
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference

MIN_DETECTION = 0.2
"""A marker is on in a type if this share of its cells show it, at a level near its top type's."""
MIN_MARKERS_ON = 0.3
DISTINCT_FOLD = 5.0
"""Levels that lie further apart than this differ by cell type; closer ones may differ by chance."""
MIN_TYPE_CELLS = 10
MIN_TISSUE_VOTES = 0.5
MARKERS_OFFERED = 3
AMBIENT_Z = 2.0
LIQUID = ("blood", "marrow")
AMBIENT_SOURCES = (
    *("Hepatocytes", "Acinar cells", "Beta cells", "Alpha cells", "Erythroid cells", "Adipocytes"),
    *("Cardiomyocytes", "Skeletal muscle", "Alveolar type 2 cells", "Airway secretory cells"),
    *("Excitatory neurons", "Oligodendrocytes", "Photoreceptors", "Keratinocytes", "Enterocytes"),
    *("Goblet cells", "Proximal tubule"),
)
"""Cells that break easily, and that a few very abundant transcripts give away. Model-labelled."""


@dataclass(frozen=True)
class Coverage:
    """Known lineages by name. Those that are `ambient` show in the counts, but as no type."""

    present: frozenset[str]
    ambient: tuple[str, ...]
    tissue: str | None


def tissues() -> list[str]:
    """Those whose usual lineages are known."""
    named = {tissue for lineage in known_lineages() for tissue in lineage.tissues}
    return sorted(named - {ANY_SOLID, ANY_TISSUE})


@public()
def missing_lineages(reference: Reference, tissue: str | None = None) -> pd.DataFrame:
    """The lineages that are usual in the tissue, and that no type of the reference shows.

    Columns: `lineage`, its best `markers`, the `tissue`, and whether its RNA is there as `ambient`.
    It rests on the model-labelled table of known markers, so only for human and mouse RNA.

    Parameters
    ----------
    tissue
        Such as "breast" or "lung"; else judged by the lineages that are there.
    """
    if tissue is not None and (tissue := str(tissue).strip().lower()) not in tissues():
        raise PanelsmithError(f"tissue must be one of {name_all(tissues())}; got '{tissue}'.")
    found, genes, rows = reference.derived(coverage), reference.genes, []
    tissue = tissue or found.tissue
    held = known_markers(genes.updated).columns
    for lineage in _lineages(reference) if tissue else ():
        # A file of chosen genes says nothing about a lineage whose markers it never measured.
        measured = len(genes) > WHOLE_GENOME or len(held[lineage.name]) >= MARKERS_OFFERED
        if measured and _is_usual(lineage, tissue) and lineage.name not in found.present:
            markers = list(lineage.genes[:MARKERS_OFFERED])
            rows.append((lineage.name, markers, tissue, lineage.name in found.ambient))
    return pd.DataFrame(rows, columns=["lineage", "markers", "tissue", "ambient"])


def _lineages(reference: Reference) -> tuple[KnownLineage, ...]:
    species = reference.genes.species
    return known_lineages(species) if species and reference.transform.is_rna else ()


def _is_usual(lineage: KnownLineage, tissue: str | None) -> bool:
    is_solid = ANY_SOLID in lineage.tissues and tissue not in LIQUID
    return is_solid or bool({tissue, ANY_TISSUE} & set(lineage.tissues))


def coverage(reference: Reference) -> Coverage:
    """Judge every known lineage by its markers' levels in the types."""
    lineages = {lineage.name: lineage for lineage in _lineages(reference)}
    evidence = {name: _weigh(reference, lineage) for name, lineage in lineages.items()}

    def ancestry(name: str) -> list[str]:
        return [name, *(ancestry(parent) if (parent := lineages[name].parent) else [])]

    def is_foreign(name: str) -> bool:
        """Whether most types are plainly of an unrelated lineage. Cycling cells count as none."""
        unrelated = [
            found.distinct
            for other, found in evidence.items()
            if ancestry(other)[-1] != ancestry(name)[-1]
            and any(lineages[above].tissues for above in ancestry(other))
        ]
        return bool(np.any(unrelated, axis=0).mean() >= 0.5)

    labelled = [name for name in lineages if _is_labelled(name, reference.types)]
    spread = [name for name in AMBIENT_SOURCES if name in evidence and evidence[name].everywhere]
    ambient = [name for name in spread if is_foreign(name) and name not in labelled]
    ambient.sort(key=lambda name: -evidence[name].level)
    own = {name: found for name, found in evidence.items() if name not in ambient}
    likely = [*labelled, *(name for name, found in own.items() if found.possible.any())]
    voters = [name for name, found in own.items() if found.evident.any()]
    # Red cells burst in every tissue, so their RNA says nothing about the tissue.
    voters += [name for name in ambient[:1] if name != "Erythroid cells"]
    tissue = _stated_tissue(reference) or _likeliest_tissue(lineages, voters)
    present = frozenset(above for name in likely for above in ancestry(name))
    return Coverage(present, tuple(ambient), tissue)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """Masks of the types that may belong to a known lineage, by rising strength of evidence.

    A `possible` type shows several of its markers, an `evident` one also a defining marker, and a
    `distinct` one far more of them than the median type. The lineage's RNA is `everywhere` if the
    median type shows it and none stands out; `level` is its amount there.
    """

    possible: np.ndarray
    evident: np.ndarray
    distinct: np.ndarray
    everywhere: bool
    level: float


def _weigh(reference: Reference, lineage: KnownLineage) -> _Evidence:
    genes, summary = reference.genes.updated, reference.summary
    columns = known_markers(genes).columns[lineage.name]
    level, rate = summary.per_10k[:, columns], summary.detection_rate[:, columns]
    on = (rate >= MIN_DETECTION) & (summary.detected[:, columns] >= 2)
    on &= level * DISTINCT_FOLD >= level.max(axis=0)
    # A whole genome lacks a gene because no cell had it, and a file of chosen genes by design.
    listed = len(lineage.genes) if len(genes) > WHOLE_GENOME else len(columns)
    symbols = [symbol.upper() for symbol in genes.symbols[columns]]
    ranks = pd.Index([gene.upper() for gene in lineage.genes]).get_indexer(symbols)
    defining = (ranks >= 0) & (ranks < lineage.defining)
    enough = on.sum(axis=1) >= max(2, MIN_MARKERS_ON * listed)
    evident = enough & on[:, defining].any(axis=1)
    possible = enough | (on[:, ranks == 0].any(axis=1) & (on.sum(axis=1) >= 2))
    outstanding = _stands_out(level.sum(axis=1))
    sizeable = summary.sizes >= min(MIN_TYPE_CELLS, np.median(summary.sizes))
    typical = np.median(rate, axis=0) >= MIN_DETECTION
    everywhere = typical[defining].any() and typical.sum() >= 2 and len(genes) > LARGEST_PANEL
    everywhere = everywhere and not (outstanding & (sizeable | evident)).any()
    return _Evidence(possible, evident, evident & outstanding, everywhere, np.median(level.sum(1)))


def _stands_out(levels: np.ndarray) -> np.ndarray:
    """Mask of the types that lie far above the typical one."""
    return levels > DISTINCT_FOLD * np.quantile(levels, 0.5, axis=0, method="lower")


def _is_labelled(lineage: str, types: Sequence[str]) -> bool:
    """Whether a type bears the lineage's name, as 'activated_stellate' that of stellate cells."""
    stems = [part.rstrip("s") for part in lineage.removesuffix(" cells").split(" and ")]
    words = re.sub(r"[\W_]", " ", " ".join(types))
    if lineage.endswith(" cells"):
        stems.append("".join(word[0] for word in lineage.split()))  # DC
    return any(re.search(rf"\b{re.escape(stem)}s?\b", words, re.IGNORECASE) for stem in stems)


def _stated_tissue(reference: Reference) -> str | None:
    """The one that a column called 'tissue' or 'organ' names for every cell."""
    obs = reference.source.obs
    columns = [column for column in obs if str(column).casefold() in ("tissue", "organ")]
    values = [str(value).casefold() for column in columns for value in obs[column].unique()]
    named = [[word for word in re.findall(r"[a-z]+", text) if word in tissues()] for text in values]
    found = {words[-1] if words else None for words in named}  # Bone marrow is marrow.
    return found.pop() if len(found) == 1 else None


def _likeliest_tissue(lineages: dict[str, KnownLineage], voters: list[str]) -> str | None:
    """Each lineage shares one vote among its tissues. Of tied tissues, the simplest wins."""
    usual = {
        tissue: {name for name, lineage in lineages.items() if _is_usual(lineage, tissue)}
        for tissue in tissues()
    }
    shares = Counter(name for names in usual.values() for name in names)
    votes = {
        tissue: round(sum(1 / shares[name] for name in names.intersection(voters)), 6)
        for tissue, names in usual.items()
    }
    best = max(votes, key=lambda tissue: (votes[tissue], -len(usual[tissue])))
    return best if votes[best] >= MIN_TISSUE_VOTES else None


def ambient_sources(reference: Reference, columns: np.ndarray) -> np.ndarray:
    """For each gene, the absent lineage whose ambient RNA it looks like, or ""."""
    sources = np.full(len(columns), "", dtype=object)
    for name in reversed(reference.derived(coverage).ambient):  # The most abundant one wins.
        markers = known_markers(reference.genes.updated).columns[name]
        is_even = ~_stands_out(reference.summary.per_10k[:, columns]).any(axis=0)
        is_marker = np.isin(columns, markers) & is_even
        sources[is_marker | _follows_markers(reference, columns, markers)] = name
    return sources


def _follows_markers(reference: Reference, columns: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Whether a gene's counts grow with a cell's count of `markers`, more than with its size.

    Within each type, counts that are Poisson in the markers' count must be likelier than counts
    that are Poisson in the cell's total, and the score test of the latter must reject it.
    """
    cells = reference.sample
    depth = (
        np.asarray(cells.raw.sum(axis=1)).ravel() if reference.has_counts else np.ones(len(cells))
    )
    counts = np.expm1(cells.values(columns)) * depth[:, None]
    ambient = np.expm1(cells.values(markers)).sum(axis=1) * depth
    ambient += ambient[ambient > 0].min()

    def type_sums(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(values).groupby(cells.codes).transform("sum").to_numpy()

    own_share, ambient_share = (x[:, None] / type_sums(x) for x in (depth, ambient))
    log_ratio = np.log(ambient_share / own_share)
    residuals = counts - own_share * type_sums(counts)
    scores = residuals * (log_ratio - type_sums(own_share * log_ratio))
    is_significant = scores.sum(axis=0) > AMBIENT_Z * np.sqrt((scores**2).sum(axis=0))
    return is_significant & ((counts * log_ratio).sum(axis=0) > 0)
