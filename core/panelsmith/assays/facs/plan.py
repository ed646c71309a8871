"""A finished sort plan: its gates, their figures on held-out cells, and what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from panelsmith.assays.facs.assay import HYPOTHESIS
from panelsmith.assays.facs.gates import Gate, GateView, Outcome, gate_views, run_gates, strategy
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sort_cells import Measurement, SortCells, read_markers
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.reference.load import Data, as_source

FEW_TESTED = 20
CLEAN, LOW_RECOVERY = 0.9, 0.5


def percent(share: float) -> str:
    """With enough digits that a rare type is not 0%, nor an impure tube 100%."""
    if 0 < share < 0.095:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "under 0.0001%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def headline(outcomes: Sequence[Outcome], markers: int, *, best_effort: bool) -> str:
    """The answer for all targets. Only the search's `best_effort` can show that no gate works."""
    failure = "No gate works" if best_effort else "These gates fall short"
    if len(outcomes) == 1:
        return _verdict(outcomes[0], failure)
    good = [outcome for outcome in outcomes if outcome.works]
    failed = [outcome for outcome in outcomes if not outcome.works]
    sentences = []
    if good:
        tubes = [
            f"{one.target} ({percent(one.purity)} pure, {percent(one.recovery)} recovered)"
            for one in good
        ]
        verb = "sorts" if markers == 1 else "sort"
        sentences.append(f"{counted(markers, 'marker')} {verb} {name_some(tubes, 3)}.")
    if failed:
        blocked = [f"{outcome.target} (in the way: {outcome.obstacle})" for outcome in failed]
        sentences.append(f"{failure} for {name_some(blocked, 3)}.")
    return " ".join(sentences)


def _verdict(outcome: Outcome, failure: str) -> str:
    gates = strategy([step.gate for step in outcome.steps])
    figures = f"{percent(outcome.purity)} purity and {percent(outcome.recovery)} recovery"
    if outcome.works:
        verb = "sorts" if outcome.purity >= CLEAN else "enriches"
        return f"{gates} {verb} {outcome.target} to {figures}."
    tried = f"{gates} gives {figures}" if outcome.steps else "no marker sets it apart"
    return f"{failure} for {outcome.target}: {tried}. In the way: {outcome.obstacle}."


def describe(outcome: Outcome) -> str:
    """One target's figures with their uncertainty, and what else is in its tube."""
    purity, recovery = (
        f"{percent(share)} (likely {percent(low)} to {percent(high)})"
        for share, (low, high) in (
            (outcome.purity, outcome.purity_range),
            (outcome.recovery, outcome.recovery_range),
        )
    )
    others = [f"{name} ({percent(share)})" for name, share in outcome.contaminants.items()]
    rest = f"Also collected: {name_some(others, 3)}." if others else "No other cell got through."
    return (
        f"{outcome.target}: from {percent(outcome.frequency)} of the sample to a purity of "
        f"{purity}, with a recovery of {recovery}. {rest}"
    )


def caveats(outcome: Outcome) -> list[str]:
    """What weakens one target's result, and what to try."""
    lines = []
    if outcome.tested < FEW_TESTED:
        lines.append(
            f"The figures for {outcome.target} rest on {counted(outcome.tested, 'held-out cell')} "
            "of that type, too few to rely on."
        )
    if edited := [step.gate.label for step in outcome.steps if step.gate.edited]:
        lines.append(f"For {outcome.target}, your own threshold is used at {name_some(edited)}.")
    if not outcome.works:
        trade = "recovery" if outcome.loses_target else "purity"
        remedy = f"favour {trade} or add colours" if outcome.steps else "other markers are needed"
        lines.append(f"To part {outcome.target} from {outcome.obstacle}, {remedy}.")
    elif outcome.recovery < LOW_RECOVERY:
        lines.append(
            f"The gates lose most of {outcome.target}, and the cells kept may not be typical of it."
        )
    return lines


@dataclass(frozen=True, eq=False)
class SortPlan:
    """Ordered gates for each target.

    `proposed` are the gates as the search left them, and `gates` those with the user's thresholds.
    `held_out` are cells that the search never saw.
    """

    proposed: Mapping[str, tuple[Gate, ...]]
    settings: SortSettings
    held_out: SortCells
    measured: Measurement
    types: tuple[str, ...]
    names: Mapping[str, str]
    """The usual name of each marker of `held_out`."""
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.proposed)

    @property
    def is_hypothesis(self) -> bool:
        """Whether the plan rests on RNA alone."""
        return not self.measured.is_protein

    @cached_property
    def gates(self) -> Mapping[str, tuple[Gate, ...]]:
        def edited(gate: Gate, edits: Mapping[str, float]) -> Gate:
            threshold = float(edits.get(gate.key, gate.threshold))
            return replace(gate, threshold=threshold, edited=threshold != gate.threshold)

        return {
            target: tuple(edited(gate, self.settings.thresholds.get(target, {})) for gate in gates)
            for target, gates in self.proposed.items()
        }

    @property
    def markers(self) -> list[str]:
        """The features to stain, each once."""
        return list(dict.fromkeys(gate.marker for gates in self.gates.values() for gate in gates))

    @cached_property
    def tube(self) -> SortCells:
        """The held-out cells, weighted to the frequencies of the real sample."""
        return self.held_out.at_frequencies(self.settings.frequencies_of(self.targets))

    @cached_property
    def outcomes(self) -> Mapping[str, Outcome]:
        return {target: run_gates(self.tube, target, gates) for target, gates in self.gates.items()}

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        settings = self.settings
        edited = any(gate.edited for gates in self.gates.values() for gate in gates)
        corrected = bool(settings.frequencies) and not settings.tune_to_frequencies
        best_effort = not (edited or corrected or settings.purity_weight < 0.5)
        answer = headline(list(self.outcomes.values()), len(self.markers), best_effort=best_effort)
        return f"Judging by RNA: {answer}" if self.is_hypothesis else answer

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting the figures."""
        return self.warnings_for(*self.targets)

    def warnings_for(self, *targets: str) -> list[str]:
        """The warnings that concern some of the targets."""
        doubts = [line for target in targets for line in caveats(self.outcomes[target])]
        return [HYPOTHESIS, *doubts] if self.is_hypothesis else doubts

    @property
    def sentences(self) -> list[str]:
        """The whole verdict: the headline, each target's details, and the warnings."""
        return [self.headline, *map(describe, self.outcomes.values()), *self.warnings]

    @property
    def table(self) -> pd.DataFrame:
        """One row a gate, with the tube's purity and recovery after it. Step 0 is before any."""
        unit = self.measured.scale.unit + (" (hypothesis)" if self.is_hypothesis else "")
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
            }
            for target, outcome in self.outcomes.items()
        )

    def views(self, target: str) -> list[GateView]:
        """One target's plots."""
        return gate_views(self.tube, self.names, self.outcomes[target])

    def adjusted(
        self,
        *,
        frequencies: Mapping[str, float] | None = None,
        thresholds: Mapping[str, Mapping[str, float]] | None = None,
    ) -> SortPlan:
        """The same markers, scored at other frequencies or thresholds (see `SortSettings`)."""
        settings = self.settings
        if frequencies is not None:
            shares = {self._target(target): share for target, share in frequencies.items()}
            settings = replace(settings, frequencies=shares)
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

        Markers are found by name, and no labels are needed.
        """
        targets = self.targets if target is None else [self._target(target)]
        gates = [gate for name in targets for gate in self.gates[name]]
        markers = list(dict.fromkeys(gate.marker for gate in gates))
        needs_totals = self.measured.scale.per_total and any(gate.threshold > 0 for gate in gates)
        values = read_markers(as_source(other), markers, self.measured, needs_totals)
        collected = np.zeros(len(values), dtype=bool)
        for name in targets:
            kept = np.ones(len(values), dtype=bool)
            for gate in self.gates[name]:
                kept &= gate.passes(values[gate.marker].to_numpy())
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
