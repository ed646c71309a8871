"""A finished sort plan: its gates, their figures on test cells, and what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from panelsmith.assays.facs import verdict
from panelsmith.assays.facs.assay import HYPOTHESIS
from panelsmith.assays.facs.candidates import Candidates
from panelsmith.assays.facs.channels import DUMP, Channel, as_gated
from panelsmith.assays.facs.gate_tree import GateNode, GateView, gate_view, gating_tree
from panelsmith.assays.facs.gates import Gate, Outcome, in_each_donor, run_gates, strategy, windowed
from panelsmith.assays.facs.markers import describe_markers, parting_markers
from panelsmith.assays.facs.other_cells import Measurement, read_markers
from panelsmith.assays.facs.own_strategy import OwnStrategy, score_strategy
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sort_cells import SortCells, samples_of
from panelsmith.errors import PanelsmithError, name_all, name_some
from panelsmith.io.dataset import Dataset
from panelsmith.reference.join import parts_of
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference


@dataclass(frozen=True, eq=False)
class SortPlan:
    """Ordered gates for each target.

    `proposed` are the gates as the search left them, and `gates` those with the user's thresholds.
    `channels` are the plan's colours, and perhaps one more to draw a lone marker against.
    `fluorophores` are known for some of the features to stain. `antibodies` accounts for the
    lab's list.
    """

    proposed: Mapping[str, tuple[Gate, ...]]
    settings: SortSettings
    reference: Reference
    candidates: Candidates
    channels: Mapping[str, Channel]
    fluorophores: Mapping[str, str]
    antibodies: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.proposed)

    @property
    def is_hypothesis(self) -> bool:
        """Whether the plan rests on RNA alone."""
        return not self.candidates.cells.is_protein

    @cached_property
    def gates(self) -> Mapping[str, tuple[Gate, ...]]:
        def edited(gate: Gate, edits: Mapping[str, float]) -> Gate:
            threshold = float(edits.get(gate.key, gate.threshold))
            word = self.channels[gate.marker].shades.word(gate.sign, threshold)
            return replace(gate, threshold=threshold, word=word, edited=threshold != gate.threshold)

        return {
            target: windowed([edited(g, self.settings.thresholds.get(target, {})) for g in gates])
            for target, gates in self.proposed.items()
        }

    @property
    def colours(self) -> list[str]:
        """The channels that are gated on."""
        return list(dict.fromkeys(gate.marker for gates in self.gates.values() for gate in gates))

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
        return self.held_out.at_frequencies(self.settings.frequencies_of(self.targets))

    @cached_property
    def outcomes(self) -> Mapping[str, Outcome]:
        return {target: run_gates(self.tube, target, gates) for target, gates in self.gates.items()}

    @cached_property
    def by_donor(self) -> pd.DataFrame:
        """Purity and recovery for each donor and target. A quarter of a donor would be too few
        cells, so these count the searched ones too."""
        shares = self.settings.frequencies
        return pd.concat(
            in_each_donor(self.cells, target, gates, shares.get(target))
            for target, gates in self.gates.items()
        )

    @property
    def thresholds_by_donor(self) -> pd.DataFrame:
        """Each gate's threshold in each donor's own values."""
        columns = {
            f"{target}: {gate.label}": self.channels[gate.marker].by_donor(gate.threshold)
            for target, gates in self.gates.items()
            for gate in gates
        }
        return pd.DataFrame(columns, pd.Index(self.cells.donor_names, name="donor"))

    @property
    def headline(self) -> str:
        """The answer in a sentence, and the worst donor."""
        settings, outcomes = self.settings, list(self.outcomes.values())
        edited = any(gate.edited for gates in self.gates.values() for gate in gates)
        corrected = bool(settings.frequencies) and not settings.tune_to_frequencies
        forced = bool(settings.require) or DUMP in self.colours
        best_effort = not (edited or corrected or forced or settings.purity_weight < 0.5)
        answer = verdict.headline(outcomes, len(self.colours), best_effort=best_effort)
        gated = self.by_donor[self.by_donor["target"].map(self.gates.__getitem__).map(bool)]
        if self.donor_kind and len(gated):
            answer += f" {verdict.worst_donors(gated, self.donor_kind)}"
        return f"Judging by RNA: {answer}" if self.is_hypothesis else answer

    @cached_property
    def warnings(self) -> list[str]:
        """What to know before trusting the figures, and what to try where no gate works."""
        lines = [HYPOTHESIS] * self.is_hypothesis + verdict.colour_clashes(self.stains)
        markers = self.candidates.markers.loc[self.markers]
        if self.is_hypothesis and len(
            inside := markers["name"][~markers["stainable"].astype(bool)]
        ):
            lines.append(
                f"Not known as a surface stain: {name_all(inside)}. A marker inside the cell needs "
                "fixation, so the sorted cells would be dead."
            )
        for target, outcome in self.outcomes.items():
            lines += verdict.caveats(outcome, self.by_donor[self.by_donor["target"] == target])
            lines += self._spillover(target)
            keys = [gate.key for gate in self.gates[target]]
            if idle := [key for key in self.settings.thresholds.get(target, {}) if key not in keys]:
                lines.append(f"{target} has no gate {name_all(idle)} for your threshold to move.")
            if not outcome.works:
                full = len(self.colours) >= self.settings.max_markers
                helpers = self._helpers(outcome)
                lines.append(verdict.next_steps(outcome, out_of_colours=full, helpers=helpers))
        return lines

    def _spillover(self, target: str) -> list[str]:
        sources, names = self.candidates.cells.spillover(target), self.names
        follow = dict.fromkeys(
            f"{gate.name} follows {names.get(sources[gate.marker], sources[gate.marker])}"
            for gate in self.gates[target]
            if gate.marker in sources
        )
        return [
            f"Within {target}, {name_all(follow)}, as spillover does. If the file is not "
            "compensated, these gates will lie elsewhere on a sorter that is."
        ] * bool(follow)

    def _helpers(self, outcome: Outcome) -> list[str]:
        if outcome.obstacle not in self.reference.types:
            return []
        markers = describe_markers(self.reference.reading)
        others = markers["stainable"] & ~markers["antigen"].isin(self.candidates.markers["antigen"])
        others &= self.reference.donors.measured.all(axis=0)
        return parting_markers(
            self.reference, markers[others], outcome.target, str(outcome.obstacle)
        )

    def details(self, target: str) -> list[str]:
        """One target's figures, and the number of cells to stain."""
        outcome = self.outcomes[target]
        amount = verdict.staining(outcome, self.settings.cells_wanted, self.is_hypothesis)
        return [verdict.describe(outcome), amount]

    @cached_property
    def comparisons(self) -> list[str]:
        """A verdict on each of the user's own strategies."""
        lines = []
        for target, text in self.settings.strategies.items():
            if target in self.targets:
                try:
                    lines.append(
                        verdict.comparison(self.score(text, target), self.outcomes[target])
                    )
                except PanelsmithError as error:
                    lines.append(f"Your strategy for {target} was not scored. {error}")
        return lines

    @property
    def sentences(self) -> list[str]:
        """The whole verdict: the headline, each target's details, and the warnings."""
        details = [line for target in self.targets for line in self.details(target)]
        return [self.headline, *details, *self.comparisons, *self.warnings]

    @property
    def stains(self) -> pd.DataFrame:
        """One row an antibody. Those of a dump channel have the same `colour`."""
        names = self.names
        rows = [
            (number, names[feature], self.fluorophores.get(feature, ""), colour == DUMP, feature)
            for number, colour in enumerate(self.colours, start=1)
            for feature in self.channels[colour].features
        ]
        return pd.DataFrame(rows, columns=["colour", "marker", "fluorophore", "dump", "in_file"])

    @property
    def table(self) -> pd.DataFrame:
        """One row a gate, with the tube's purity and recovery after it. Step 0 is before any."""
        unit = self.unit + (" (hypothesis)" if self.is_hypothesis else "")
        rows: list[tuple[object, ...]] = []
        for target, outcome in self.outcomes.items():
            rows.append((target, 0, "before sorting", "", "", np.nan, "", 1, outcome.frequency, 1))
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
                "cells_to_stain": verdict.cells_to_stain(
                    self.settings.cells_wanted, outcome.frequency, outcome.recovery
                ),
            }
            for target, outcome in self.outcomes.items()
        )

    @property
    def tree(self) -> list[GateNode]:
        """The plots of all targets. An edit that parts two targets' gates parts their branches."""
        return gating_tree(self.gates)

    def view(self, node: GateNode) -> GateView:
        return gate_view(node, self.tube, self.names, self.outcomes[node.targets[0]].obstacle)

    def score(self, gates: str, target: str | None = None) -> OwnStrategy:
        """Judge your own `gates`, such as 'CD3+ CD4+ CD25 high CD127 low', as the plan's were."""
        if target is None and len(self.targets) > 1:
            raise PanelsmithError(f"Say which target the gates are for: {name_some(self.targets)}.")
        name = self._target(self.targets[0] if target is None else target)
        settings = replace(self.settings, targets=self.targets)
        return score_strategy(self.reference, self.candidates, settings, name, str(gates))

    def adjusted(
        self,
        *,
        frequencies: Mapping[str, float] | None = None,
        thresholds: Mapping[str, Mapping[str, float]] | None = None,
        strategies: Mapping[str, str] | None = None,
    ) -> SortPlan:
        """The same markers, scored at other frequencies or thresholds (see `SortSettings`)."""
        settings = self.settings
        if frequencies is not None:
            shares = {self._target(target): share for target, share in frequencies.items()}
            settings = replace(settings, frequencies=shares)
        if strategies is not None:
            typed = {self._target(target): text for target, text in strategies.items()}
            settings = replace(settings, strategies=typed)
            for target, text in typed.items():
                self.score(text, target)
        if thresholds is not None:
            edits = {self._target(target): dict(values) for target, values in thresholds.items()}
            for target, values in edits.items():
                keys = [gate.key for gate in self.proposed[target]]
                if unknown := [key for key in values if key not in keys]:
                    raise PanelsmithError(
                        f"{target} has no gate {name_some(unknown)}. "
                        f"Its gates are: {name_some(keys) or 'none'}."
                    )
            settings = replace(settings, thresholds=edits)
        return replace(self, settings=settings)

    def apply(self, other: Data, target: str | None = None) -> np.ndarray:
        """Mask of the cells of `other` that the plan collects: for `target`, or for any target.

        Markers are found by name, and no labels are needed. A threshold that was placed in each
        donor is placed anew in each donor of `other`, so give whole samples.
        """
        targets = self.targets if target is None else [self._target(target)]
        return np.concatenate([self._collect(file, targets) for file in parts_of(as_source(other))])

    def _collect(self, source: Dataset, targets: Sequence[str]) -> np.ndarray:
        gates = [gate for name in targets for gate in self.gates[name]]
        channels = [self.channels[key] for key in dict.fromkeys(gate.marker for gate in gates)]
        features = [name for channel in channels for name in channel.features]
        needs_totals = any(gate.threshold > 0 for gate in gates)
        read = read_markers(source, features, Measurement.of(self.reference), needs_totals)
        samples = samples_of(source, self.cells.donor_column)
        values = {
            c.marker: c.placed_anew(read[list(c.features)].to_numpy(), samples) for c in channels
        }
        collected = np.zeros(len(read), dtype=bool)
        for name in targets:
            kept = np.ones(len(read), dtype=bool)
            for gate in self.gates[name]:
                kept &= gate.passes(values[gate.marker])
            # A target without gates joins no union: its tube would hold the whole sample.
            if self.gates[name] or not gates:
                collected |= kept
        return collected

    def _target(self, name: object) -> str:
        if str(name) not in self.targets:
            raise PanelsmithError(
                f"'{name}' is not a target of this plan. Choose among {name_some(self.targets)}."
            )
        return str(name)
