"""A finished sort plan: its gates, their figures on test cells, and what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from panelsmith.assays.facs import verdict
from panelsmith.assays.facs.assay import HYPOTHESIS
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
from panelsmith.assays.facs.markers import markers_of, parting_markers
from panelsmith.assays.facs.other_cells import read_markers
from panelsmith.assays.facs.own_strategy import place_strategy
from panelsmith.assays.facs.placement import has_valley
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sort_cells import SortCells, samples_of
from panelsmith.assays.facs.staining import UNSTAINED
from panelsmith.errors import PanelsmithError, name_all, name_some
from panelsmith.io.dataset import Dataset
from panelsmith.reference.join import parts_of
from panelsmith.reference.load import Data, as_source
from panelsmith.reference.reference import Reference

STAINED_TOO = 0.5
"""A target with this share of the brightest type's level of a dumped marker is dumped with it."""


@dataclass(frozen=True, eq=False)
class OwnStrategy:
    """The user's gates as a `plan` of their own, with its `table` of thresholds and its figures
    `by_donor`. A `change` is named only if it gives a real gain, and `changed` is what it collects.
    RNA cannot judge the `unscored` markers."""

    plan: SortPlan
    outcome: Outcome
    change: str | None
    changed: Outcome | None
    unscored: list[str]
    sentence: str


@dataclass(frozen=True, eq=False)
class SortPlan:
    """Ordered gates for each target.

    `proposed` are the gates as the search left them, and `gates` those with the user's thresholds.
    `channels` are the plan's colours, and perhaps one more to draw a lone marker against.
    `fluorophores` are known for some of the features to stain. `antibodies` accounts for the
    lab's list. `ungated` are required markers whose side RNA cannot tell, and `free` are the gates
    that purity and recovery alone would choose.
    """

    proposed: Mapping[str, tuple[Gate, ...]]
    settings: SortSettings
    reference: Reference
    candidates: Candidates
    channels: Mapping[str, Channel]
    fluorophores: Mapping[str, str]
    antibodies: pd.DataFrame
    notes: tuple[str, ...] = ()
    ungated: tuple[str, ...] = ()
    free: Choice | None = None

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
            word = self.channels[gate.marker].shades_for(code).word(gate.sign, threshold)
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
        lines = [HYPOTHESIS] if self.is_hypothesis else []
        lines += verdict.colour_clashes(self.stains)
        markers = self.candidates.markers.loc[self.markers]
        if self.is_hypothesis and len(
            inside := markers["name"][~markers["stainable"].astype(bool)]
        ):
            lines.append(
                f"Not known as a surface stain: {name_all(inside)}. A marker inside the cell needs "
                "fixation, so the sorted cells would be dead."
            )
        for target, outcome in self.outcomes.items():
            size = self.reference.summary.sizes[self.reference.type_code(target)]
            donors = self.by_donor[self.by_donor["target"] == target]
            lines += verdict.caveats(outcome, donors, int(size) if self.is_hypothesis else None)
            lines += self._doubts(target)
            keys = [gate.key for gate in self.gates[target]]
            edits = self.settings.thresholds.get(target, {})
            if off := [key for key in keys if key in edits and self._is_off_scale(edits[key])]:
                lines.append(
                    f"Your threshold for {name_all(off)} in {target} is not used: on a modelled "
                    f"stain, even negative cells lie at {UNSTAINED:g}."
                )
            if idle := [key for key in edits if key not in keys]:
                lines.append(f"{target} has no gate {name_all(idle)} for your threshold to move.")
            if not outcome.works:
                full = len(self.colours) >= self.settings.max_markers
                helpers = self._helpers(outcome)
                lines.append(verdict.next_steps(outcome, out_of_colours=full, helpers=helpers))
        return lines

    def _doubts(self, target: str) -> list[str]:
        """Sides that RNA cannot tell, dumped markers that the target has, and spillover."""
        candidates, markers, lines = self.candidates, markers_of(self.reference), []
        names, gated = markers["name"], [gate.marker for gate in self.gates[target]]
        used = [name for key in (*gated, *self.ungated) for name in self.channels[key].features]
        if unknown := [names[name] for name in used if not candidates.side(target, name)]:
            lines.append(
                f"{verdict.side_unknown(target, unknown)}. It is gated only on a side that you "
                "give, so check it in a pilot stain."
            )
        levels = candidates.staining.levels.loc[target]
        dumped = self.channels[DUMP].features if DUMP in gated else ()
        if own := [names[m] for m in dumped if levels[markers["antigen"][m]] >= STAINED_TOO]:
            lines.append(
                f"{target} itself stains for {name_all(own)}. Take that out of the dump channel."
            )
        sources = candidates.spillover(target)
        if follow := [f"{names[m]} follows {names[sources[m]]}" for m in sources if m in gated]:
            lines.append(
                f"Within {target}, {name_all(follow)}, as spillover does. If the file is not "
                "compensated, these gates will lie elsewhere on a sorter that is."
            )
        return lines

    def _helpers(self, outcome: Outcome) -> list[str]:
        if outcome.obstacle not in self.reference.types:
            return []
        markers = markers_of(self.reference)
        others = markers["stainable"] & ~markers["antigen"].isin(self.candidates.markers["antigen"])
        others &= self.reference.donors.measured.all(axis=0)
        return parting_markers(
            self.reference, markers[others], outcome.target, str(outcome.obstacle)
        )

    def details(self, target: str) -> list[str]:
        """One target's figures, and the number of cells to stain."""
        outcome = self.outcomes[target]
        amount = verdict.staining(outcome, self.settings.cells_wanted)
        return [verdict.describe(outcome, self.is_hypothesis), amount]

    @cached_property
    def own_strategies(self) -> dict[str, OwnStrategy | PanelsmithError]:
        """Each of the user's strategies, or why it cannot be scored."""
        scored: dict[str, OwnStrategy | PanelsmithError] = {}
        for target in filter(self.settings.strategies.get, self.targets):
            try:
                scored[target] = self.score(self.settings.strategies[target], target)
            except PanelsmithError as error:
                scored[target] = error
        return scored

    @property
    def comparisons(self) -> list[str]:
        """A verdict on any departure from the usual gates, and on the user's own strategies."""
        own = [
            one.sentence
            if isinstance(one, OwnStrategy)
            else f"Your strategy for {target} was not scored. {one}"
            for target, one in self.own_strategies.items()
        ]
        return [*(self.departure.notes if self.departure else ()), *own]

    @cached_property
    def departure(self) -> SortPlan | None:
        """Gates that leave the usual antigens, if a target really gains by them and none loses."""
        if self.free is None:
            return None
        usual = replace(self, settings=replace(self.settings, thresholds={}))
        other = usual._with(self.free)
        loses = any(other._gain(usual, target) < -REAL_GAIN / 2 for target in self.targets)
        gains = [target for target in self.targets if other._beats(usual, target)]
        differs = set(other.colours) != set(self.colours)
        outcomes = [other.outcomes[target] for target in gains]
        return (
            replace(other, notes=(verdict.departure(outcomes),))
            if gains and differs and not loses
            else None
        )

    def _with(self, choice: Choice) -> SortPlan:
        """Other gates for the same cells."""
        return replace(
            self,
            proposed=choice.gates,
            candidates=choice.candidates,
            channels={key: self.channels[key] for key in self.ungated} | choice.channels,
            settings=replace(self.settings, thresholds={}, strategies={}),
            free=None,
        )

    def _gain(self, other: SortPlan, target: str) -> float:
        """In F on the test cells."""
        ours, theirs = (
            f_score(one.purity, one.recovery, self.settings.purity_weight)
            for one in (self.outcomes[target], other.outcomes[target])
        )
        return float(ours - theirs)

    def _beats(self, other: SortPlan, target: str) -> bool:
        """By a real gain, which holds across donors."""
        ours, theirs = (
            f_score(rows["purity"], rows["recovery"], self.settings.purity_weight)
            for rows in (plan.by_donor[plan.by_donor["target"] == target] for plan in (self, other))
        )
        agreeing = ((ours - theirs).dropna() > 0).mean()
        return self._gain(other, target) >= REAL_GAIN and bool(agreeing >= AGREEING_DONORS)

    @property
    def sentences(self) -> list[str]:
        """The whole verdict: the headline, each target's details, and the warnings."""
        details = [line for target in self.targets for line in self.details(target)]
        return [self.headline, *details, *self.comparisons, *self.warnings]

    @cached_property
    def stains(self) -> pd.DataFrame:
        """One row an antibody. Those of a dump channel have the same `colour`. One `needs_fmo` if
        a gate on it lies in no clear valley, or was planned from RNA."""
        names, vague = self.names, set(self.colours if self.is_hypothesis else ())
        for gates in self.gates.values():
            for step, gate in enumerate(gates):
                reached, axis = passing(self.cells, gates[:step]), self.channels[gate.marker].scale
                places = axis.to_axis(
                    np.append(self.cells.column(gate.marker)[reached], gate.threshold)
                )
                if not has_valley(places[:-1], self.cells.weights[reached], places[-1]):
                    vague.add(gate.marker)
        rows = [
            (
                number,
                names[key],
                self.fluorophores.get(key, ""),
                colour == DUMP,
                key,
                colour in vague,
            )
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

    def lineage(self, node: GateNode) -> str:
        """The reference's lineage whose types, and no others, mostly pass a plot; or ''."""
        tree, sizes = self.reference.lineages, self.cells.sizes()
        passes = self.cells.sizes(passing(self.cells, node.above + node.gates)) > sizes / 2
        same = (tree.members == passes[: tree.members.shape[1]]).all(axis=1)
        return next((tree.names[k] for k in tree.inner if same[k]), "")

    def view(self, node: GateNode) -> GateView:
        return gate_view(node, self.tube, self.names, self.outcomes[node.targets[0]].obstacle)

    def score(self, gates: str, target: str | None = None) -> OwnStrategy:
        """Judge your own `gates`, such as 'CD3+ CD4+ CD25 high CD127 low', as the plan's were."""
        if target is None and len(self.targets) > 1:
            raise PanelsmithError(f"Say which target the gates are for: {name_some(self.targets)}.")
        name = self._target(self.targets[0] if target is None else target)
        typed = place_strategy(self.candidates, self.settings, name, str(gates))
        named = partial(typed.placed.candidates.gate, name)

        def as_typed(gate: Gate) -> Gate:
            if typed.come and gate == named(typed.come):
                return gate
            return replace(gate, word=typed.words.get((gate.marker, gate.sign == "+"), gate.word))

        own, better = (
            replace(plan, proposed={name: tuple(map(as_typed, plan.proposed[name]))})
            for plan in map(replace(self, ungated=())._with, (typed.placed, typed.changed))
        )
        change, changed = None, None
        if better._beats(own, name):
            gone, come = (as_typed(named(cut)) if cut else None for cut in (typed.gone, typed.come))
            change, changed = verdict.change(gone, come), better.outcomes[name]
        outcome = own.outcomes[name]
        sentence = verdict.comparison(outcome, self.outcomes[name], change, changed, typed.unscored)
        return OwnStrategy(own, outcome, change, changed, typed.unscored, sentence)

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
                known = [
                    *keys,
                    *(name + sign for name in self.reference.genes.names for sign in "+-"),
                ]
                if unknown := sorted(set(values) - set(known)):
                    raise PanelsmithError(
                        f"{target} has no gate {name_some(unknown)}. "
                        f"Its gates are: {name_some(keys) or 'none'}."
                    )
            settings = replace(settings, thresholds=edits)
        return replace(self, settings=settings)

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
