"""The colours on offer for a sort, and the choice among them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.assays.facs.channels import DUMP, Channel, Sign, channels_of
from panelsmith.assays.facs.gate_score import Cut, GateProblem
from panelsmith.assays.facs.gate_search import GateSearch
from panelsmith.assays.facs.gates import LEAST_RECOVERY, Gate
from panelsmith.assays.facs.markers import ROUTINE
from panelsmith.assays.facs.sort_cells import SortCells
from panelsmith.progress import Progress, silent

# What a routine antigen, another CD antigen and any other surface gene must add to F. An antibody
# that was measured is known to work; a gene is not, so there the known antigens get a real lead.
PROTEIN_COSTS = np.array([0.0, 0.003, 0.003])
RNA_COSTS = np.array([0.0, 0.05, 0.1])
ONE_THRESHOLD_COST = 0.015  # For a marker whose threshold is not placed within each donor.
# Sequencing misses transcripts in cells that a stain would catch, so on RNA lost target cells are
# partly an artefact. Counted in full, they favour abundant genes over specific ones.
RNA_PURITY_ODDS = 3.0
MOST_CHANNELS = 700


@dataclass(frozen=True, eq=False)
class Candidates:
    """`channels` are cut from `cells`, of which those in `searched` may steer the choice.

    `markers` describes each channel's marker, as `describe_markers` does.
    """

    cells: SortCells
    searched: np.ndarray
    markers: pd.DataFrame
    channels: tuple[Channel, ...] = ()

    def with_markers(self, markers: pd.DataFrame, cells: SortCells) -> Candidates:
        """Also these, read from `cells`. Of many, each keeps only its best ways to be placed."""
        ways = max(2, MOST_CHANNELS // max(len(markers), 1))
        channels = [
            channel
            for marker in markers.index
            for channel in self._clearest(
                channels_of(marker, (marker,), cells, self.searched), ways
            )
        ]
        described = pd.concat([self.markers, markers]) if self.channels else markers
        return replace(self, cells=cells, markers=described, channels=(*self.channels, *channels))

    def _clearest(self, channels: list[Channel], count: int) -> list[Channel]:
        """The channel with one threshold for all, and those in which populations scatter least."""
        codes = self.cells.codes[self.searched]

        def scatter(channel: Channel) -> float:
            means = np.bincount(codes, channel.bins) / np.maximum(np.bincount(codes), 1)
            return float(np.var(channel.bins - means[codes]) / (np.var(channel.bins) or 1))

        return [channels[0], *sorted(channels[1:], key=scatter)[: count - 1]]

    def with_dump(self, members: Sequence[str]) -> Candidates:
        """With these markers in one colour, and so in no other."""
        name = f"Dump ({', '.join(self.markers['name'][m].split(' (')[0] for m in members)})"
        row = pd.DataFrame({"name": name, "antigen": DUMP, "standing": ROUTINE}, [DUMP])
        antigens = self.markers["antigen"]
        gone = antigens.index[antigens.isin(antigens[list(members)])]
        channels = [channel for channel in self.channels if channel.marker not in gone]
        channels += channels_of(DUMP, tuple(members), self.cells, self.searched)
        return replace(self, markers=pd.concat([self.markers, row]), channels=tuple(channels))

    def problem(
        self,
        targets: Sequence[str],
        max_markers: int,
        purity_weight: float,
        frequencies: Mapping[str, float],
        required: Mapping[str, str],
    ) -> GateProblem:
        """Every gate on offer has a true name: -, low, + or high. `required` gives each antigen
        that must be used the sign that it must have, if any."""
        cells, protein = self.cells.part(self.searched), self.cells.is_protein
        cells = cells.at_frequencies(frequencies)
        markers = self.markers.loc[[channel.marker for channel in self.channels]]
        allowed = np.array([channel.named("−", "low", "+", "high") for channel in self.channels])
        dumped = np.asarray(markers.index == DUMP)
        allowed[dumped, 1] = False
        passing = np.array([channel.passing for channel in self.channels])
        codes = [cells.populations.index(target) for target in targets]
        fixed = np.array([channel.placement is None for channel in self.channels])
        costs = (PROTEIN_COSTS if protein else RNA_COSTS)[markers["standing"].to_numpy(dtype=int)]
        odds = purity_weight / (1 - purity_weight) * (1 if protein else RNA_PURITY_ODDS)
        needed = np.zeros((len(targets), len(markers)), dtype=bool)
        for antigen, sign in required.items():
            own = np.asarray(markers["antigen"] == antigen)
            if sign:
                allowed[own, int(sign == "-")] = False
            clearest = np.argmax([_contrast(passing[own], code) for code in codes])
            needed[slice(None) if antigen == DUMP else clearest] |= own
        return GateProblem(
            bins=np.array([channel.bins for channel in self.channels]),
            weights=cells.weights,
            donors=cells.donors,
            wanted=np.array([cells.codes == code for code in codes]),
            antigens=pd.factorize(markers["antigen"])[0],
            costs=costs + ONE_THRESHOLD_COST * fixed * (not fixed.all()),
            allowed=allowed,
            shaded=np.array([channel.named("low", "high") for channel in self.channels]),
            defining=np.array([allowed[:, 1] & _positive(passing, cells, code) for code in codes]),
            required=needed,
            spilled=np.array([markers.index.isin([*cells.spillover(name)]) for name in targets]),
            max_markers=max_markers,
            purity_weight=odds / (1 + odds),
            two_sided=protein,
        )

    def gate(self, cut: Cut) -> Gate:
        channel = self.channels[cut.marker]
        sign: Sign = "+" if cut.positive else "-"
        threshold = float(channel.levels[cut.level])
        name = self.markers["name"][channel.marker]
        return Gate(channel.marker, name, sign, threshold, channel.shades.word(sign, threshold))


def _contrast(passing: np.ndarray, code: int) -> float:
    """How far the best cut on some channels sets one population apart from the rest."""
    return float(np.abs(passing[:, code] - passing.mean(axis=1)).max())


def _positive(passing: np.ndarray, cells: SortCells, code: int) -> np.ndarray:
    """Channels by levels: where a population is positive. A stain must part most of it from most
    of another; a gene must show in a tenth of it, and twice as often as in the other cells."""
    own, sizes = passing[:, code], np.delete(cells.sizes(), code)
    others = np.delete(passing, code, axis=1)
    if cells.is_protein:
        return np.asarray(own - others[:, sizes > 0].min(axis=1, initial=1) >= 0.5)
    return np.asarray((own >= LEAST_RECOVERY) & (own * sizes.sum() >= 2 * (sizes @ others)))


@dataclass(frozen=True, eq=False)
class Choice:
    """Each target's cuts on the channels of `candidates`, in the order of the gating tree."""

    candidates: Candidates
    cuts: list[list[Cut]]
    merit: float

    @property
    def channels(self) -> list[Channel]:
        places = dict.fromkeys(cut.marker for cuts in self.cuts for cut in cuts)
        return [self.candidates.channels[place] for place in places]


def choose(candidates: Candidates, problem: GateProblem, progress: Progress = silent) -> Choice:
    search = GateSearch(problem)
    best = search.run(progress)
    return Choice(candidates, search.as_tree(best), search.merit(best))


def worth_dumping(roomy: Choice, codes: Sequence[int], spared: Collection[str]) -> list[str]:
    """The markers of a plan with colours to spare that only remove cells which no target wants."""
    candidates, cuts = roomy.candidates, [cut for some in roomy.cuts for cut in some]
    found = []
    for place in dict.fromkeys(cut.marker for cut in cuts):
        channel, own = candidates.channels[place], [cut for cut in cuts if cut.marker == place]
        negative = all(candidates.gate(cut).word == "−" for cut in own)
        lost = channel.passing[list(codes), max(cut.level for cut in own)].max()
        antigen = candidates.markers["antigen"][channel.marker]
        if negative and lost < 0.2 and antigen not in spared:
            found.append(channel.marker)
    return found
