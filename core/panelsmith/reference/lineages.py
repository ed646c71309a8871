"""The types of a reference as a tree of lineages, from coarser labels or from the data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_all
from panelsmith.genes.identify import Genes
from panelsmith.genes.known import ANYWHERE, DEFINING, known_lineages, known_markers
from panelsmith.reference.labels import read_labels
from panelsmith.reference.summary import TypeSummary

ROOT = "All cells"
COARSE_COLUMN = re.compile("lineage|compartment|class|coarse|broad|major|type|annot", re.IGNORECASE)
AGREEMENT = 0.8
"""Coarser labels group the types if this share of the cells carry their type's usual one."""
PROFILE_GENES = 1_000
HALF_WEIGHT_CELLS = 10
"""A type of this many cells has half a say in which genes the types are compared on."""
MARKER_FOLD, MARKER_LEVEL = 2.0, 0.5
"""An inferred lineage needs a gene whose mean log value is this many times that in other types, and
at least this high. Otherwise it is an accident of the clustering, and could not be marked."""
EXCEPTIONS = 0.2
"""The share of a lineage's types that may lack its marker, or belie its name."""
DISTINCT_SHARE = 0.7
"""A node without a name that holds more of its parent's types than this only repeats the parent."""
NAMING_GENES, NAMING_SCORE, NEAR_BEST = 4, 0.3, 0.65
"""A type belongs to a known lineage if it shows this share of the level of its first genes,
and nearly as much as any type shows of them, or as it shows of any lineage's."""
NAME_PARTS = r"[^\s_,.]+", r"^[^\W\d_]{3,}(?=\d)"
"""The words of a type's name, and the stem of a numbered one such as Oligo2."""
LONGEST_NAME = 45
CYCLING = "Dividing cells"
"""In the table of known markers, but a state of any lineage."""


@dataclass(frozen=True, eq=False)
class Lineages:
    """A tree whose first nodes are the types, in their order, and whose last is the root.

    The nodes between are the lineages. Each comes after all of its descendants. `members` is nodes
    by types. `names` are unique, `proposed` are the same before the user's renaming, and `column`
    names the coarser labels that gave the tree, if any.
    """

    names: tuple[str, ...]
    members: np.ndarray
    column: str | None = None
    proposed: tuple[str, ...] = ()

    @property
    def root(self) -> int:
        return len(self.names) - 1

    @property
    def inner(self) -> range:
        """The nodes that are neither a type nor the root."""
        return range(self.members.shape[1], self.root)

    @cached_property
    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        parents, latest = np.full(len(self.members), -1), np.arange(self.members.shape[1])
        for node in range(self.members.shape[1], len(self.members)):
            parents[latest[self.members[node]]] = node
            latest[self.members[node]] = node
        return parents

    def children(self, node: int) -> list[int]:
        return np.flatnonzero(self.parents == node).tolist()

    def path(self, node: int) -> list[int]:
        """The node and its ancestors, finest first, without the root."""
        return [] if node == self.root else [node, *self.path(int(self.parents[node]))]

    def common(self, types: Iterable[int]) -> int:
        """The finest node that holds all of these types. It may be the root."""
        return int(self.members[:, list(types)].all(axis=1).argmax())

    def types_of(self, node: int) -> list[str]:
        return [self.names[code] for code in np.flatnonzero(self.members[node])]

    def walk(self, node: int | None = None) -> list[int]:
        """Every node below this one or the root, each followed by its descendants."""
        below = self.children(self.root if node is None else node)
        return [each for child in below for each in (child, *self.walk(child))]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each lineage: its `parent` and its `types`."""
        nodes = [node for node in self.walk() if node in self.inner]
        rows = [(self.names[self.parents[node]], self.types_of(node)) for node in nodes]
        index = pd.Index([self.names[node] for node in nodes], name="lineage")
        return pd.DataFrame(rows, index=index, columns=["parent", "types"])


def coarse_labels(obs: pd.DataFrame, codes: np.ndarray, column: str) -> pd.Series:
    """For each type's code, the value of `column` that most of its cells carry, if they agree."""
    coarse = read_labels(obs, column)
    cells = pd.crosstab(codes, coarse)
    usual = cells.idxmax(axis=1).astype(str) if len(cells) else pd.Series()
    if usual.nunique() < 2 or cells.max(axis=1).sum() < AGREEMENT * coarse.notna().sum():
        raise PanelsmithError(
            f"'{column}' does not sort the types into lineages. Choose a coarser label column, in "
            "which the cells of each type share one value."
        )
    return usual.rename(column)


def find_coarse_labels(obs: pd.DataFrame, codes: np.ndarray) -> pd.Series | None:
    """The finest of the columns that group the types, and whose names suggest that they do."""
    found = []
    for column in obs.columns:
        named = COARSE_COLUMN.search(str(column)) and not str(column).endswith("_id")
        if named and 2 <= obs[column].nunique() <= codes.max():
            try:
                found.append(coarse_labels(obs, codes, column))
            except PanelsmithError:
                continue
    return max(found, key=pd.Series.nunique, default=None)


def infer_lineages(
    types: tuple[str, ...],
    summary: TypeSummary,
    genes: Genes,
    coarse: pd.Series | None,
    renamed: Mapping[str, str],
) -> Lineages:
    """Join types by average linkage on their correlation, first those of one `coarse` label."""
    levels = summary.mean - summary.mean.min(axis=0).clip(max=0)
    weights = summary.sizes / (summary.sizes + HALF_WEIGHT_CELLS)
    spread = weights @ (levels - np.average(levels, axis=0, weights=weights)) ** 2
    columns = genes.by_name(np.arange(len(genes)))
    columns = columns[np.argsort(-spread[columns].round(9), kind="stable")[:PROFILE_GENES]]
    profiles = levels[:, columns]
    labels = (pd.Series() if coarse is None else coarse).reindex(range(len(types)))
    given = {(labels == name).to_numpy().tobytes(): name for name in labels.dropna().unique()}
    known, is_known = _known_members(levels, genes), known_markers(genes).tier[columns]
    words = [[re.findall(pattern, name) for name in types] for pattern in NAME_PARTS]

    # From the root down, so that a name goes to the widest node that it fits.
    kept: list[tuple[np.ndarray, str, str]] = []
    *merges, root = _merges(
        profiles - np.quantile(profiles, EXCEPTIONS, axis=0), pd.factorize(labels)[0]
    )
    for row in reversed(merges):
        margins = _marker_margins(profiles, row)
        name = given.get(row.tobytes(), "")
        if not name and margins.max() <= 0:
            continue
        options = (
            name,
            _known_name(known, row, weights),
            *(_shared_words(each, row) for each in words),
        )
        name = next(
            (x for x in options if x and x.lower() not in (y.lower() for _, y, _ in kept)), ""
        )
        parent = next((above for above, *_ in reversed(kept) if above[row].all()), root)
        margins *= is_known if is_known.any() else 1
        if name or (margins.max() > 0 and row.sum() <= DISTINCT_SHARE * parent.sum()):
            kept.append((row, name, f"{genes.symbols[columns[margins.argmax()]]}+ types"))

    members = np.array([*np.eye(len(types), dtype=bool), *(row for row, *_ in kept[::-1]), root])
    tree, proposed, names = Lineages((), members), list(types), list(types)
    for node, (_, name, by_marker) in enumerate(reversed(kept), len(types)):
        listed = name_all(proposed[child] for child in tree.children(node))
        plain = (
            len(listed) <= LONGEST_NAME and listed.count(" and ") == 1 and "+ types" not in listed
        )
        proposed.append(_unused(name or (listed if plain else by_marker), proposed))
        names.append(_unused(renamed.get(proposed[-1], "").strip() or proposed[-1], names))
    column = None if coarse is None else str(coarse.name)
    return Lineages((*names, _unused(ROOT, names)), members, column, (*proposed, ROOT))


def _merges(profiles: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The masks of the types that each step of the clustering joins."""
    from scipy.cluster.hierarchy import linkage

    centred = profiles - profiles.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
    # Correlation distances end at 2, so adding 3 keeps every labelled group whole.
    apart = 1 - centred @ centred.T + 3 * ((groups[:, None] != groups) | (groups < 0))
    apart = apart[np.triu_indices(len(groups), 1)].round(9).clip(0)
    members = list(np.eye(len(groups), dtype=bool))
    for one, other, *_ in linkage(apart, "average"):
        members.append(members[int(one)] | members[int(other)])
    return members[len(groups) :]


def _exceptions(row: np.ndarray) -> int:
    return int(min(row.sum(), (~row).sum()) * EXCEPTIONS)


def _marker_margins(profiles: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Positive for the genes that mark these types against the rest."""
    spared = _exceptions(row)
    lowest = np.partition(profiles[row], spared, axis=0)[spared]
    shown, highest = lowest > MARKER_LEVEL, np.zeros(len(lowest))
    highest[shown] = np.partition(profiles[np.ix_(~row, shown)], -1 - spared, axis=0)[-1 - spared]
    return lowest - np.maximum(MARKER_FOLD * highest, MARKER_LEVEL)


def _known_members(levels: np.ndarray, genes: Genes) -> np.ndarray:
    """Types by known lineages. A type is in those whose genes it shows best, and their parents."""
    markers, known = known_markers(genes), known_lineages()
    scores = np.zeros((len(levels), len(known)))
    places: dict[str | None, int] = {lineage.name: place for place, lineage in enumerate(known)}
    for place, lineage in enumerate(known):
        columns = markers.columns[lineage.name][: max(lineage.defining, NAMING_GENES)]
        if lineage.defining and DEFINING in markers.tier[columns] and lineage.name != CYCLING:
            shown = levels[:, columns] / levels[:, columns].max(axis=0).clip(1)
            scores[:, place] = shown.sum(axis=1) / max(len(columns), NAMING_GENES)
        # CCR7 and SELL make no B cell a naive T cell: a type must show some of the parent's genes.
        if (of_parent := scores[:, places.get(lineage.parent, place)]).max() >= NAMING_SCORE:
            scores[:, place] *= of_parent >= NAMING_SCORE / 2
    rivals = np.maximum(scores.max(axis=0), scores.max(axis=1, keepdims=True))
    best = scores >= np.maximum(NEAR_BEST * rivals, NAMING_SCORE)
    # Hormone receptors make no neuron a breast cell: an organ's own lineages come in company.
    organs = [tuple({*x.tissues} - {*ANYWHERE}) for x in known]
    found = Counter(compress(organs, best.any(axis=0)))
    best &= np.array([len(organ) != 1 or found[organ] > 1 for organ in organs])
    for lineage in reversed(known):
        if lineage.parent:
            best[:, places[lineage.parent]] |= best[:, places[lineage.name]]
    return best


def _known_name(known: np.ndarray, row: np.ndarray, weights: np.ndarray) -> str:
    """The narrowest known lineage that holds these types and no other, tiny ones perhaps apart."""
    doubts = weights * np.where(known.any(axis=1), 1, EXCEPTIONS)
    misfits = doubts @ (known != row[:, None])
    best = len(misfits) - 1 - int(misfits[::-1].argmin())
    fits = misfits[best] <= EXCEPTIONS * (weights[row].sum() - 1) and known[row, best].mean() > 0.5
    return known_lineages()[best].name if fits else ""


def _shared_words(words: list[list[str]], row: np.ndarray) -> str:
    """'Pvalb' for Pvalb Gabrg1 and Pvalb Tpbg, unless another type is named in the same way."""
    first, *rest = (words[code] for code in np.flatnonzero(row))
    shared = [word for word in first if all(word in other for other in rest)]
    leading = shared[:1] == first[:1]
    for other in (words[code] for code in np.flatnonzero(~row)):
        if set(shared) <= set(other) and (not leading or other[:1] == first[:1]):
            return ""
    return " ".join(shared)


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name} (lineage)", taken) if name in taken else name
