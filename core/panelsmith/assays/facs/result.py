"""The gates of a sort, and their figures on the test cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from panelsmith.assays.facs.candidates import Candidates, Choice
from panelsmith.assays.facs.channels import DUMP, Channel, as_gated
from panelsmith.assays.facs.gate_tree import GateNode, GateView, gate_view, gating_tree
from panelsmith.assays.facs.gates import (
    AGREEING_DONORS,
    REAL_GAIN,
    Gate,
    Outcome,
    f_score,
    in_each_donor,
    passing,
    run_gates,
    strategy,
    windowed,
)
from panelsmith.assays.facs.other_cells import read_markers
from panelsmith.assays.facs.phenotypes import BIMODAL
from panelsmith.assays.facs.placement import has_valley
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sort_cells import SortCells, samples_of
from panelsmith.assays.facs.staining import UNSTAINED
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.io.dataset import Dataset
from panelsmith.reference.join import parts_of
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference

MIN_RELIABLE_CELLS = 20
"""With fewer test cells of a target, one cell more or less passes for a real gain."""


@dataclass(frozen=True, eq=False)
class SortResult:
    """Ordered gates for each target.

    `proposed` are the gates as the search left them, and `gates` those with the user's thresholds.
    `channels` are the plan's colours, and perhaps one more to draw a lone marker against.
    `fluorophores` are known for some of the features to stain. `antibodies` accounts for the
    lab's list. `ungated` are required markers whose side RNA cannot tell, and `unusual` are the
    gates that purity and recovery alone would choose.
    """

    proposed: Mapping[str, tuple[Gate, ...]]
    settings: SortSettings
    reference: Reference
    candidates: Candidates
    channels: Mapping[str, Channel]
    fluorophores: Mapping[str, str]
    antibodies: pd.DataFrame
    marker_notes: tuple[str, ...] = ()
    ungated: tuple[str, ...] = ()
    unusual: Choice | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.proposed)

    @property
    def is_hypothesis(self) -> bool:
        """Whether the plan rests on RNA alone."""
        return not self.candidates.cells.is_protein

    @cached_property
    def gates(self) -> Mapping[str, tuple[Gate, ...]]:
        def edited(gate: Gate, target: str) -> Gate:
            edits, code = self.settings.thresholds.get(target, {}), self.reference.type_code(target)
            threshold = float(edits.get(gate.key, gate.threshold))
            if threshold == gate.threshold or self._is_off_scale(threshold):
                return gate
            word = self.channels[gate.marker].boundaries_for(code).word(gate.sign, threshold)
            return replace(gate, threshold=threshold, word=word, edited=True)

        return {
            target: windowed([edited(gate, target) for gate in gates])
            for target, gates in self.proposed.items()
        }

    def _is_off_scale(self, threshold: float) -> bool:
        """Such as an amount of RNA, which says nothing of a modelled stain."""
        return self.is_hypothesis and threshold < UNSTAINED

    @property
    def colours(self) -> list[str]:
        """The channels to stain."""
        gated = [gate.marker for gates in self.gates.values() for gate in gates]
        return list(dict.fromkeys([*gated, *self.ungated]))

    @property
    def markers(self) -> list[str]:
        """The features to stain, each once."""
        return [feature for colour in self.colours for feature in self.channels[colour].features]

    @property
    def names(self) -> Mapping[str, str]:
        """The usual name of each marker."""
        return self.candidates.markers["name"].to_dict()

    @property
    def unit(self) -> str:
        return next(iter(self.candidates.cells.scales.values())).unit

    @property
    def donor_kind(self) -> str | None:
        """What the donors are called, such as 'study'; None if there is only one."""
        cells = self.candidates.cells
        return (cells.donor_column or "file") if len(cells.donor_names) > 1 else None

    @property
    def is_placed(self) -> bool:
        """Whether any threshold is set anew in each donor."""
        return any(self.channels[colour].placement for colour in self.colours)

    @cached_property
    def cells(self) -> SortCells:
        return as_gated(self.candidates.cells, list(self.channels.values()))

    @cached_property
    def held_out(self) -> SortCells:
        """The test cells, which the search never saw."""
        return self.cells.part(~self.candidates.searched)

    @cached_property
    def tube(self) -> SortCells:
        """The test cells, weighted to the frequencies of the real sample."""
        targets = (*self.targets, *self.settings.targets)
        return self.held_out.at_frequencies(self.settings.frequencies_of(targets))

    @cached_property
    def outcomes(self) -> Mapping[str, Outcome]:
        return {target: run_gates(self.tube, target, gates) for target, gates in self.gates.items()}

    @cached_property
    def by_donor(self) -> pd.DataFrame:
        """Purity and recovery for each target and donor, the worst first; empty for a donor with
        too few cells. A quarter of a donor would be too few, so the searched cells count too."""
        shares = self.settings.frequencies
        return pd.concat(
            in_each_donor(self.cells, target, gates, shares.get(target))
            for target, gates in self.gates.items()
        )

    def donors_of(self, target: str) -> pd.DataFrame:
        return self.by_donor[self.by_donor["target"] == target]

    @property
    def thresholds_by_donor(self) -> pd.DataFrame:
        """Each gate's threshold in each donor's own values."""
        columns = {
            f"{target}: {gate.label}": self.channels[gate.marker].by_donor(gate.threshold)
            for target, gates in self.gates.items()
            for gate in gates
        }
        return pd.DataFrame(columns, pd.Index(self.cells.donor_names, name="donor"))

    @cached_property
    def departure(self) -> Self | None:
        """Gates that leave the usual antigens, if a target really gains by them and none loses."""
        if self.unusual is None:
            return None
        usual, other = self._as_proposed, self._with(self.unusual)
        loses = any(other._gain(usual, target) < -REAL_GAIN / 2 for target in self.targets)
        differs = set(other.colours) != set(self.colours)
        return other if differs and not loses and other._improved_targets(usual) else None

    @cached_property
    def _as_proposed(self) -> Self:
        return replace(self, settings=replace(self.settings, thresholds={}))

    def _with(self, choice: Choice) -> Self:
        """Other gates for the same cells."""
        return replace(
            self,
            proposed=choice.gates,
            candidates=choice.candidates,
            channels={key: self.channels[key] for key in self.ungated} | choice.channels,
            settings=replace(self.settings, thresholds={}, strategies={}),
            unusual=None,
        )

    def _gain(self, other: Self, target: str) -> float:
        """In F on the test cells."""
        ours, theirs = (
            f_score(one.purity, one.recovery, self.settings.purity_weight)
            for one in (self.outcomes[target], other.outcomes[target])
        )
        return float(ours - theirs)

    def _improved_targets(self, other: Self) -> list[str]:
        """Those with a real gain over other gates, which holds across donors."""

        def holds(target: str) -> bool:
            ours, theirs = (
                f_score(rows["purity"], rows["recovery"], self.settings.purity_weight)
                for rows in (self.donors_of(target), other.donors_of(target))
            )
            return bool(((ours - theirs).dropna() > 0).mean() >= AGREEING_DONORS)

        tested = [name for name, one in self.outcomes.items() if one.tested >= MIN_RELIABLE_CELLS]
        return [name for name in tested if self._gain(other, name) >= REAL_GAIN and holds(name)]

    def _needs_fmo(self, colour: str) -> bool:
        """Whether a gate on it lies in no clear valley. RNA shows none, so custom decides."""
        if self.is_hypothesis:
            return self.candidates.markers["antigen"][colour] not in BIMODAL
        to_axis, weights = self.channels[colour].scale.to_axis, self.cells.weights
        places = to_axis(self.cells.column(colour))
        for gates in self.gates.values():
            for step, gate in enumerate(gates):
                if gate.marker == colour:
                    rows, place = passing(self.cells, gates[:step]), to_axis(gate.threshold)
                    if not has_valley(places[rows], weights[rows], float(place)):
                        return True
        return False

    @cached_property
    def stains(self) -> pd.DataFrame:
        """One row an antibody. Those of a dump channel have the same `colour`."""
        names, dyes = self.names, self.fluorophores
        rows = [
            (number, names[key], dyes.get(key, ""), colour == DUMP, key, self._needs_fmo(colour))
            for number, colour in enumerate(self.colours, start=1)
            for key in self.channels[colour].features
        ]
        columns = ["colour", "marker", "fluorophore", "dump", "in_file", "needs_fmo"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def table(self) -> pd.DataFrame:
        """One row a gate, with the tube's purity and recovery after it. Step 0 is before any."""
        unit = self.unit + (" (hypothesis)" if self.is_hypothesis else "")
        rows: list[tuple[object, ...]] = []
        for target, outcome in self.outcomes.items():
            rows.append(
                (target, 0, "before sorting", "", "", np.nan, "", 1.0, outcome.frequency, 1.0)
            )
            for number, step in enumerate(outcome.steps, start=1):
                gate = step.gate
                rule = (gate.label, gate.marker, gate.side, gate.threshold, unit)
                rows.append((target, number, *rule, step.passed, step.purity, step.recovery))
        columns = "target step gate marker keep threshold unit passed purity recovery"
        return pd.DataFrame(rows, columns=columns.split())

    @property
    def summary(self) -> pd.DataFrame:
        """One row a target."""
        return pd.DataFrame(
            {
                "target": target,
                "gates": strategy(self.gates[target]),
                "frequency": outcome.frequency,
                "purity": outcome.purity,
                "recovery": outcome.recovery,
                "f1": outcome.f1,
                "works": outcome.works,
                "main_contaminant": next(iter(outcome.contaminants.index), ""),
                "cells_to_stain": outcome.cells_to_stain(self.settings.cells_wanted),
            }
            for target, outcome in self.outcomes.items()
        )

    @property
    def tree(self) -> list[GateNode]:
        """The plots of all targets. An edit that parts two targets' gates parts their branches."""
        return gating_tree(self.gates)

    def lineage(self, node: GateNode) -> str:
        """The reference's lineage whose types, and no others, mostly pass a plot; or ''."""
        tree, sizes = self.reference.lineages, self.cells.sizes()
        passes = self.cells.sizes(passing(self.cells, node.above + node.gates)) > sizes / 2
        same = (tree.members == passes[: tree.members.shape[1]]).all(axis=1)
        return next((tree.names[k] for k in tree.inner if same[k]), "")

    def view(self, node: GateNode) -> GateView:
        return gate_view(node, self.tube, self.names, self.outcomes[node.targets[0]].obstacle)

    def apply(self, other: Data, target: str | None = None) -> np.ndarray:
        """Mask of the cells of `other` that the plan collects: for `target`, or for any target.

        Markers are found by name, and no labels are needed. A threshold that was placed in each
        donor is placed anew in each donor of `other`, so give whole samples. On RNA, a cell is
        collected if the type that it resembles most would be.
        """
        targets = self.targets if target is None else [self._target(target)]
        return np.concatenate([self._collect(file, targets) for file in parts_of(as_source(other))])

    def _collect(self, source: Dataset, targets: Sequence[str]) -> np.ndarray:
        gates = [gate for name in targets for gate in self.gates[name]]
        channels = [self.channels[key] for key in dict.fromkeys(gate.marker for gate in gates)]
        features = [name for channel in channels for name in channel.features]
        read = read_markers(source, features, self.reference, self.candidates.cells)
        samples = samples_of(source, self.cells.donor_column)
        values = {
            c.marker: c.placed_anew(read[list(c.features)].to_numpy(), samples) for c in channels
        }
        # A target without gates joins no union: its tube would hold the whole sample.
        paths = [self.gates[name] for name in targets if self.gates[name]]
        kept = [np.all([gate.passes(values[gate.marker]) for gate in path], 0) for path in paths]
        return np.any(kept, axis=0) if kept else np.ones(len(read), dtype=bool)

    def _target(self, name: object) -> str:
        if str(name) not in self.targets:
            raise PanelsmithError(
                f"'{name}' is not a target of this plan. Choose among {name_some(self.targets)}."
            )
        return str(name)
