"""Positive markers of types and lineages, and the quota of places that they get."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from panelsmith.reference.reference import Reference
from panelsmith.selection import constants
from panelsmith.selection.donors import donor_votes, weighted_mean
from panelsmith.selection.priors import confirmed_markers
from panelsmith.selection.problem import Problem
from panelsmith.selection.profiles import (
    detectable,
    highest_other,
    say_of,
    share_lacking,
    shares_seen,
)


@dataclass(frozen=True, eq=False)
class Expression:
    """Types by genes, with one vote for each donor: the `mean` log value, the share of cells in
    which a gene is `seen`, and that share less its spread between donors (`surely_seen`)."""

    mean: np.ndarray
    seen: np.ndarray
    surely_seen: np.ndarray


def _expression(reference: Reference) -> Expression:
    blocks = reference.blocks
    if len(blocks) == 1 or not reference.transform.is_rna:
        seen = shares_seen(reference)
        return Expression(reference.summary.mean, seen, seen)
    cells = np.array(np.broadcast_arrays(*(block.cells for block in blocks)), dtype=np.float32)
    means = np.array([block.mean for block in blocks], dtype=np.float32)
    rates = np.array([block.detection_rate for block in blocks], dtype=np.float32)
    votes = donor_votes(cells) + 1e-6 * cells
    seen = weighted_mean(rates, votes, 0)
    excess = (rates - seen) ** 2 - seen * (1 - seen) / np.maximum(cells, 1)
    spread = np.sqrt(np.maximum(weighted_mean(excess, votes, 0), 0))
    return Expression(weighted_mean(means, votes, 0), seen, seen - spread)


@dataclass(frozen=True, eq=False)
class Specificity:
    """For each gene, the `node` of the lineage tree that it marks best, and how well.

    `exclusivity` is the cosine between its amounts in the types and a gene that is on in that node
    alone. The node is the root if the gene marks none. With the shares of cells that show it,

        score = exclusivity^EXCLUSIVITY_POWER * inside * (1 - outside)^BREADTH_POWER
    """

    node: np.ndarray
    exclusivity: np.ndarray
    score: np.ndarray


def specificity_of(reference: Reference) -> Specificity:
    return reference.derived(_specificity)


def _specificity(reference: Reference) -> Specificity:
    summary, tree = reference.summary, reference.lineages
    expression = reference.derived(_expression)
    say = say_of(reference).astype(np.float32)
    members = tree.members.astype(np.float32)
    weights, genes = members * say, len(reference.genes)
    found = Specificity(np.full(genes, tree.root), np.zeros(genes), np.zeros(genes))
    columns = np.flatnonzero(detectable(reference))
    for some in np.array_split(columns, 1 + len(columns) * len(members) // 10**6):
        mean, seen = (x[:, some].astype(np.float32) for x in (expression.mean, expression.seen))
        # A stain has a background in every cell, which is no part of its amount.
        zero = mean.min(axis=0).clip(max=0 if reference.transform.is_rna else None)
        amount = np.exp(mean - mean.max(axis=0)) - np.exp(zero - mean.max(axis=0))
        cosines = weights @ amount / np.sqrt(np.outer(weights.sum(axis=1), say @ amount**2) + 1e-12)
        cells = members @ summary.detected[:, some].astype(np.float32)
        cosines *= cells >= constants.FEWEST_MARKED_CELLS
        cosines[tree.root] = 1e-3
        nodes = cosines.round(5).argmax(axis=0)
        inside, outside = (
            weighted_mean(seen, x, 0) for x in (weights[nodes].T, say[:, None] - weights[nodes].T)
        )
        exclusivity = (
            cosines.max(axis=0) * (nodes != tree.root) * summary.known[:, some].all(axis=0)
        )
        rarity = (1 - outside).clip(0) ** constants.BREADTH_POWER
        found.node[some], found.exclusivity[some] = nodes, exclusivity
        score = exclusivity**constants.EXCLUSIVITY_POWER * inside * rarity
        found.score[some] = score.round(5)
    return found


@dataclass(frozen=True, eq=False)
class ClearMarkers:
    """Arrays are the `types` that must stand out by some genes.

    A gene is `clear` if it is seen in far more of a type's cells than of any other's, or is far
    brighter there. `strength` is its lead in mean log value over the next type, plus half that
    value: of two specific genes, the brighter is the better probe.
    """

    types: np.ndarray
    clear: np.ndarray
    strength: np.ndarray

    @classmethod
    def of(
        cls, reference: Reference, weights: np.ndarray, types: np.ndarray, columns: np.ndarray
    ) -> ClearMarkers:
        """A type that need not be told from another may share its marker with it."""
        summary, expression = reference.summary, reference.derived(_expression)
        mean, seen = expression.mean[:, columns], expression.seen[:, columns]
        surely = expression.surely_seen[np.ix_(types, columns)]
        step = (mean[types] - highest_other(mean, weights, types)).round(5)
        on_off = surely - highest_other(seen, weights, types) >= constants.CLEAR_GAP - 1e-6
        bright = (step >= math.log(constants.BRIGHT_FOLD)) & (surely >= 0.5)
        bright &= step**2 >= summary.variance[np.ix_(types, columns)]
        clear = (on_off | bright) & summary.known[:, columns].all(axis=0)
        clear &= summary.sizes[types, None] >= constants.TINY_TYPE
        return cls(types, clear, step + mean[types].round(5) / 2)

    def ranked(self, prior: np.ndarray) -> list[np.ndarray]:
        """For each type, the places of its clear markers, the best first."""
        return [
            found[np.argsort(-strength[found] * np.sqrt(prior[found]), kind="stable")]
            for found, strength in zip(map(np.flatnonzero, self.clear), self.strength, strict=True)
        ]


def clear_markers(problem: Problem, prior: np.ndarray) -> list[np.ndarray]:
    """For each wanted type, the columns of its clear markers, allowed or not, the best first."""
    key = problem.weights.astype(bool).tobytes(), tuple(problem.wanted.tolist())
    columns, markers = problem.reference.derived(_all_clear_markers, *key)
    return [columns[places] for places in markers.ranked(prior[columns])]


def _all_clear_markers(
    reference: Reference, matter: bytes, types: tuple[int, ...]
) -> tuple[np.ndarray, ClearMarkers]:
    weights = np.frombuffer(matter, dtype=bool).reshape(len(reference.types), -1)
    columns, codes = reference.genes.by_name(np.flatnonzero(detectable(reference))), np.array(types)
    clear = [
        some[ClearMarkers.of(reference, weights, codes, some).clear.any(axis=0)]
        for some in np.array_split(columns, 1 + len(columns) * len(weights) // 10**6)
    ]
    columns = np.concatenate(clear)
    return columns, ClearMarkers.of(reference, weights, codes, columns)


class Quota:
    """Hands out places to the markers of types and lineages.

    The next place goes to the highest score * prior * (types in the node) / (1 + its markers so
    far)^2, much as seats go to parties. So a class is marked before its subclasses. In an imager,
    a marker also counts by the share of cells that lack it, since it crowds all the others. By
    eye, no gene stands for another lineage than it is known for, as CD4 would for monocytes.
    """

    def __init__(self, problem: Problem, prior: np.ndarray, best: dict[int, int]) -> None:
        """`best` has each type's best marker, which leads its type however bright it is."""
        specificity, members = specificity_of(problem.reference), problem.reference.lineages.members
        self.node, score = specificity.node.copy(), specificity.score * prior
        if not problem.by_eye:
            score *= share_lacking(problem.reference).round(6)
        elif problem.design.known_markers:
            for gene, types in confirmed_markers(problem.reference).types.items():
                score[gene] *= members[self.node[gene], types].any() or gene in problem.preferred
        seen = shares_seen(problem.reference)
        for code, gene in best.items():
            self.node[gene] = code
            undimmed = prior[gene] * specificity.exclusivity[gene] ** 2 * seen[code, gene]
            score[gene] = 1.01 * score[self.node == code].max(initial=undimmed)
        importance = np.zeros(members.shape[1])
        importance[problem.wanted] = problem.weights[problem.wanted].mean(axis=1)
        importance *= say_of(problem.reference)
        votes = members @ importance
        markers = (score >= constants.WEAKEST_MARKER) & (votes[self.node] > 0)
        self.markers = problem.by_name(np.flatnonzero(markers))
        self._votes = (score * votes[self.node])[self.markers]
        self._members, self._held = members.astype(np.float32), np.zeros(len(members))
        self._power = constants.SECOND_MARKER_POWERS[problem.by_eye]

    def count(self, genes: np.ndarray | list[int]) -> None:
        """A marker also counts in part for a node that has nearly the same types as its own."""
        nodes, counts = np.unique(self.node[genes], return_counts=True)
        shared, sizes = self._members @ self._members[nodes].T, self._members.sum(axis=1)
        self._held += (shared / (sizes[:, None] + sizes[nodes] - shared)) ** 3 @ counts

    def best(self, free: np.ndarray) -> int | None:
        held = self._held[self.node[self.markers]]
        claims = free[self.markers] * self._votes / (1 + held) ** self._power
        return int(self.markers[claims.argmax()]) if claims.any() else None


def marked_types(reference: Reference, column: int) -> list[str]:
    """The types in which a gene is on, above a clear step to the rest. A mere shift marks none."""
    summary = reference.summary
    order = np.argsort(-summary.mean[:, column].round(9), kind="stable")
    if (sure := summary.sizes[order] >= constants.TINY_TYPE).sum() < 2:
        return []
    order = order[sure]
    steps = -np.diff(summary.mean[order, column])
    if reference.transform.is_rna:
        seen = summary.detection_rate[order, column]
        least, rest = np.minimum.accumulate(seen)[:-1], np.maximum.accumulate(seen[::-1])[-2::-1]
        # A very bright marker is detected in every type, through the RNA that its cells spill.
        clear = ((least - rest >= 0.2) & (rest <= 0.4)) | (steps >= math.log(constants.BRIGHT_FOLD))
        clear &= (np.arange(1, len(order)) <= max(3, len(order) / 2)) | (rest <= 0.1)
    else:
        variance = summary.variance[order, column]
        clear = steps**2 > (variance[:-1] + variance[1:]) / 2
    high = int(np.argmax(steps * clear)) + 1 if clear.any() else 0
    return [reference.types[code] for code in order[:high]]
