"""The types of a reference as a tree of lineages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from panelsmith.errors import name_some
from panelsmith.reference.summary import TypeSummary

ROOT = "All cells"


@dataclass(frozen=True, eq=False)
class Lineages:
    """A tree whose first nodes are the types, in their order, and whose last is the root.

    The nodes between are the lineages. Each comes after all of its descendants. `members` is nodes
    by types. `names` are unique, and `column` names the coarser labels that gave the tree, if any.
    """

    names: tuple[str, ...]
    members: np.ndarray
    column: str | None = None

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
        parents, latest = np.full(len(self.names), -1), np.arange(self.members.shape[1])
        for node in range(self.members.shape[1], len(self.names)):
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


def infer_lineages(
    types: tuple[str, ...], summary: TypeSummary, renamed: Mapping[str, str]
) -> Lineages:
    from scipy.cluster.hierarchy import linkage

    genes = np.argsort(-summary.mean.var(axis=0), kind="stable")[:1000]
    profiles = summary.mean[:, genes] - summary.mean[:, genes].mean(axis=0)
    members = list(np.eye(len(types), dtype=bool))
    for one, other, *_ in linkage(profiles, "average", "correlation"):
        members.append(members[int(one)] | members[int(other)])
    names = [name_some(np.array(types)[row], len(types)) for row in members[len(types) : -1]]
    return Lineages((*types, *(renamed.get(n, n) for n in names), ROOT), np.array(members))
