"""The channels that may be gated, with the bonuses and costs that favour the usual gates."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from panelsmith.assays.facs.channels import DUMP, Channel, Sign, Word, channels_of
from panelsmith.assays.facs.gate_score import Cut, GateProblem
from panelsmith.assays.facs.gates import REAL_GAIN, Gate
from panelsmith.assays.facs.markers import ROUTINE, markers_of
from panelsmith.assays.facs.phenotypes import LINEAGE_ANTIGENS
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sort_cells import HELD_OUT, SortCells, hold_out
from panelsmith.assays.facs.staining import (
    SATURATION,
    Staining,
    StainModel,
    measured_staining,
    read_stained,
)
from panelsmith.reference.reference import Reference

PROTEIN_COSTS = REAL_GAIN * np.array([1, 2, 2]) / 3
RNA_COSTS = REAL_GAIN * np.array([1, 2, 3])
"""What a routine antigen, another CD antigen and any other marker must add to F. A lineage antigen
is free. An antibody that was measured is known to work, and a gene is not."""
ONE_THRESHOLD_COST = 0.015  # For a marker whose threshold is not placed within each donor.
LINEAGE_BONUS, SUBSET_BONUS = 0.1, REAL_GAIN
"""The F that may be given up for the usual gate of a lineage, such as CD3+, and of its subset."""
RNA_GATE_COST = REAL_GAIN / 2  # Each further gate is a bet that protein follows RNA.
TIE_BREAK = 0.1  # What is left of the costs when the usual gates are turned off.
REQUIRED_BONUS = 10.0
SPILLOVER_COST = 0.03  # For a positive gate on another marker's light.
MAX_CHANNELS = 700
MAX_DUMPED_LOSS = 0.2


@dataclass(frozen=True, eq=False)
class Candidates:
    """`channels` are cut from `cells`, of which those in `searched` may steer the choice.

    `markers` describes each channel's marker, as `markers_of` does.
    """

    reference: Reference
    targets: tuple[str, ...]
    cells: SortCells
    searched: np.ndarray
    staining: Staining
    markers: pd.DataFrame
    channels: tuple[Channel, ...]

    def with_dump(self, members: Sequence[str]) -> Candidates:
        """With these markers in one colour, and so in no other."""
        name = f"Dump ({', '.join(self.markers['name'][m].split(' (')[0] for m in members)})"
        row = pd.DataFrame({"name": name, "antigen": DUMP, "standing": ROUTINE}, [DUMP])
        antigens = self.markers["antigen"]
        gone = antigens.index[antigens.isin(antigens[list(members)])]
        channels = [channel for channel in self.channels if channel.marker not in gone]
        channels += channels_of(DUMP, tuple(members), self.cells, self.searched)
        return replace(self, markers=pd.concat([self.markers, row]), channels=tuple(channels))

    def side(self, target: str, marker: str) -> int:
        """1 if the target is positive for a marker, -1 if negative, and 0 if RNA cannot tell."""
        return int(self.staining.sides.loc[target].get(self.markers["antigen"][marker], -1))

    def usual_gates(self, target: str) -> dict[tuple[str, bool], float]:
        """The antigen and side of each usual gate that is on offer, in order, and its bonus."""
        offered, sides = set(self.markers["antigen"]), self.staining.sides.loc[target]
        gates = {
            (antigen, condition.positive): SUBSET_BONUS if condition.of_subset else LINEAGE_BONUS
            for antigen, condition in self.staining.usual_gates(target, offered)
        }
        # Measured stains show whether T cells contaminate. From RNA, they are gated out by custom.
        is_leukocyte = gates and sides.get("CD45", 1) > 0 and not self.cells.is_protein
        if is_leukocyte and "CD3" in offered and sides["CD3"] < 0:
            return {("CD3", False): RNA_GATE_COST} | gates
        return gates

    def problem(
        self, settings: SortSettings, required: Mapping[str, str], *, usual: bool = True
    ) -> GateProblem:
        """`required` gives each antigen that must be used the sign that it must have, if any.
        Unless `usual`, routine antigens and the usual gates are not favoured."""
        targets, protein = self.targets, self.cells.is_protein
        cells = self.cells.part(self.searched).at_frequencies(settings.frequencies_of(targets))
        markers = self.markers.loc[[channel.marker for channel in self.channels]]
        antigens, codes = markers["antigen"].to_numpy(), [*map(cells.populations.index, targets)]
        # Targets by channels by sides by levels: the cuts that one of these words describes.
        possible, graded = (
            np.array([[channel.named(code, *words) for channel in self.channels] for code in codes])
            for words in (("−", "low", "+", "high"), ("low", "high"))
        )
        sides = self.staining.sides.reindex(index=targets, columns=antigens, fill_value=-1)
        supported = sides.to_numpy()[..., None] == [-1, 1]
        if protein:  # A gate above the background is called +, so the target must be stained.
            supported[..., 0] = True
            supported[..., 1] = np.transpose([one.is_stained[codes] for one in self.channels])
        else:  # A middling mean may be a positive minority, and a + gate would lose the rest.
            levels = self.staining.levels.reindex(index=targets, columns=antigens).to_numpy()
            supported[..., 1] &= levels >= SATURATION
        allowed = possible & supported[..., None]
        bonus = np.full(supported.shape, 0.0 if protein else -RNA_GATE_COST)
        for k, target in enumerate(targets):
            bonus[k, markers.index.isin([*self.spillover(target)]), 1] = -SPILLOVER_COST
            for (antigen, positive), value in self.usual_gates(target).items():
                own = antigens == antigen
                bonus[k, own, int(positive)] = value if usual else 0
                if usual:
                    allowed[k, own, int(positive)] = possible[k, own, int(positive)]
                    allowed[k, own, 0] &= positive | ~graded[k, own, 0]
        for antigen, sign in required.items():
            own = antigens == antigen
            for k, positive in self._gated_by(antigen, sign):
                allowed[k, own] = False
                allowed[k, own, int(positive)] = possible[k, own, int(positive)]
                # Where RNA cannot tell the side, the user's word is not put to the test.
                allowed[k, own, int(positive)] |= not sides.to_numpy()[k, own].any()
                bonus[k, own, int(positive)] = REQUIRED_BONUS
        passing = np.array([channel.passing for channel in self.channels])
        dimmest = passing[:, cells.sizes() > 0].min(axis=1)
        return GateProblem(
            bins=np.array([channel.bins for channel in self.channels]),
            weights=cells.weights,
            donors=cells.donors,
            wanted=np.array([cells.is_a(target) for target in targets]),
            antigens=pd.factorize(antigens)[0],
            costs=self._costs(markers, 1 if usual else TIE_BREAK),
            allowed=allowed,
            bonus=bonus,
            graded=graded,
            defining=np.array([passing[:, code] - dimmest >= 0.5 for code in codes]),
            max_markers=settings.max_markers,
            purity_weight=settings.purity_weight,
        )

    def _costs(self, markers: pd.DataFrame, weight: float) -> np.ndarray:
        """What each channel must add to F. `weight` scales the part for an unfamiliar antigen."""
        by_standing = PROTEIN_COSTS if self.cells.is_protein else RNA_COSTS
        costs = weight * by_standing[markers["standing"].to_numpy(dtype=int)]
        stained = self.staining.levels.columns[self.staining.levels.any()]
        costs[markers["antigen"].isin([*LINEAGE_ANTIGENS.intersection(stained), DUMP])] = 0
        fixed = np.array([channel.placement is None for channel in self.channels])
        return np.asarray(costs if fixed.all() else costs + ONE_THRESHOLD_COST * fixed)

    def _gated_by(self, antigen: str, sign: str) -> list[tuple[int, bool]]:
        """The targets that take a required antigen, and its side: all take the dump channel, and
        otherwise the one does that suits it best."""
        if antigen == DUMP:
            return [(k, False) for k in range(len(self.targets))]
        levels, sides = (
            table.loc[list(self.targets), antigen].to_numpy()
            for table in (self.staining.levels, self.staining.sides)
        )
        suitability = {"+": sides + levels, "-": -sides - levels, "": 2 * np.abs(sides) + levels}
        best = int(suitability[sign].argmax())
        return [(best, sign == "+" if sign else sides[best] > 0)]

    def spillover(self, target: str) -> dict[str, str]:
        """The markers that only follow another antigen's brighter channel in a target, and that."""
        return self.cells.spillover(target, markers_of(self.reference)["antigen"])

    def missing_markers(self, target: str, other: str) -> list[str]:
        """Up to two markers that are not on offer, and in which two types clearly differ."""
        reference, summary, known = (
            self.reference,
            self.reference.summary,
            markers_of(self.reference),
        )
        if other not in reference.types:
            return []
        pair = [reference.type_code(target), reference.type_code(other)]
        gap = np.ptp(summary.mean[pair], axis=0) / np.sqrt(summary.variance[pair].mean(0) + 1e-9)
        missing = known["stainable"] & ~known["antigen"].isin(self.markers["antigen"])
        found = known.assign(gap=gap)[missing & reference.donors.measured.all(axis=0) & (gap >= 1)]
        found = found.sort_values(["gap", "name"], ascending=[False, True])
        return found.drop_duplicates("antigen")["name"].tolist()[:2]

    def gate(self, target: str, cut: Cut, word: Word | None = None) -> Gate:
        channel = self.channels[cut.marker]
        sign: Sign = "+" if cut.positive else "-"
        threshold = float(channel.levels[cut.level])
        name = self.markers["name"][channel.marker]
        boundaries = channel.boundaries_for(self.cells.populations.index(target))
        return Gate(channel.marker, name, sign, threshold, word or boundaries.word(sign, threshold))

    def in_order(self, target: str, cuts: Iterable[Cut]) -> list[Cut]:
        """Down the lineages: the dump channel and CD45, the usual gates, and then first those that
        a wider lineage of the target passes. A marker's two cuts stay together."""
        code, tree = self.cells.populations.index(target), self.reference.lineages
        ancestors = tree.members[tree.path(code)]
        first = [DUMP, "CD45", *(antigen for antigen, _ in self.usual_gates(target))]

        def rank(cut: Cut) -> tuple[float, ...]:
            channel = self.channels[cut.marker]
            antigen, above = self.markers["antigen"][channel.marker], channel.passing[:, cut.level]
            passing = above if cut.positive else 1 - above
            passed = ~(ancestors & (passing[: ancestors.shape[1]] < 0.5)).any(axis=1)
            place = [*first, antigen].index(antigen)
            return place, not cut.positive, -passed.sum(), passing @ self.cells.sizes()

        ranked = sorted(sorted(cuts), key=rank)
        return sorted(ranked, key=lambda cut: [c.marker for c in ranked].index(cut.marker))


def read_candidates(
    reference: Reference,
    markers: pd.DataFrame,
    targets: tuple[str, ...],
    settings: SortSettings,
    named: Collection[str],
) -> Candidates:
    """From rows of `markers_of`. On RNA an antigen keeps one of its genes, and is offered
    only if it is `named` or some target's side is known."""
    cells, antigens = reference.derived(read_stained, tuple(markers.index), settings.donor)
    if cells.is_protein:
        read = reference.derived(_measured, tuple(markers.index), settings.donor, settings.seed)
        searched, staining, channels = read
        return Candidates(reference, targets, cells, searched, staining, markers, channels)
    model = StainModel(cells, antigens, len(reference.types))
    amount = pd.Series(cells.values.sum(axis=0).A1, cells.markers)[markers.index]
    markers = markers.loc[amount.sort_values(ascending=False, kind="stable").index]
    sides = model.staining.sides[markers["antigen"]]
    useful = (sides.loc[list(targets)].any() & (sides.nunique() > 1)).to_numpy()
    useful = useful | markers["antigen"].isin(markers["antigen"][list(named)]).to_numpy()
    markers = (markers[useful] if useful.any() else markers[:1]).drop_duplicates("antigen")
    cells = model.stained_cells(markers["antigen"].sort_index(), targets)
    searched = np.arange(len(cells.codes)) % round(1 / HELD_OUT) > 0
    channels = _channels(list(cells.markers), cells, searched)
    return Candidates(reference, targets, cells, searched, model.staining, markers, channels)


def _measured(
    reference: Reference, markers: tuple[str, ...], donor: str | None, seed: int
) -> tuple[np.ndarray, Staining, tuple[Channel, ...]]:
    """All that no target changes: the searched cells, how they stain, and the channels."""
    cells, antigens = reference.derived(read_stained, markers, donor)
    searched = ~hold_out(cells, reference.source.obs.index, seed)
    staining = measured_staining(cells.part(searched), antigens, len(reference.types))
    return searched, staining, _channels(markers, cells, searched)


def _channels(
    markers: Sequence[str], cells: SortCells, searched: np.ndarray
) -> tuple[Channel, ...]:
    """Each marker with one threshold for all donors, and with the placement rules that leave least
    variance within the populations: as many as `MAX_CHANNELS` has room for."""
    codes, per_marker = cells.codes[searched], max(2, MAX_CHANNELS // len(markers))

    def within_variance(channel: Channel) -> float:
        means = np.bincount(codes, channel.bins) / np.maximum(np.bincount(codes), 1)
        return float(np.var(channel.bins - means[codes]) / (np.var(channel.bins) or 1))

    kept = []
    for marker in markers:
        fixed, *placed = channels_of(marker, (marker,), cells, searched)
        kept += [fixed, *sorted(placed, key=within_variance)[: per_marker - 1]]
    return tuple(kept)


@dataclass(frozen=True, eq=False)
class Choice:
    """Each target's cuts on the channels of `candidates`, in the order of the gating tree.

    A cut that the user typed keeps its `words`, wherever its threshold lies.
    """

    candidates: Candidates
    cuts: Sequence[Sequence[Cut]]
    objective: float = 0.0
    words: Mapping[Cut, Word] = field(default_factory=dict)

    @property
    def gates(self) -> dict[str, tuple[Gate, ...]]:
        return {
            name: tuple(self.candidates.gate(name, cut, self.words.get(cut)) for cut in cuts)
            for name, cuts in zip(self.candidates.targets, self.cuts, strict=True)
        }

    @property
    def channels(self) -> dict[str, Channel]:
        used = (self.candidates.channels[cut.marker] for cuts in self.cuts for cut in cuts)
        return {channel.marker: channel for channel in used}

    def dumpable(self, spared: Collection[str]) -> list[str]:
        """The markers that only remove cells which no target wants."""
        candidates, antigens = self.candidates, self.candidates.markers["antigen"]
        codes = [candidates.cells.populations.index(target) for target in candidates.targets]
        needed = set(spared)
        for cut in (cut for cuts in self.cuts for cut in cuts):
            channel = candidates.channels[cut.marker]
            if cut.positive or channel.passing[codes, cut.level].max() >= MAX_DUMPED_LOSS:
                needed.add(antigens[channel.marker])
        return [marker for marker in self.channels if antigens[marker] not in needed]
