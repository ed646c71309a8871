"""A sort plan: its result, and what that means in sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from panelsmith.assays.facs.assay import HYPOTHESIS
from panelsmith.assays.facs.channels import DUMP
from panelsmith.assays.facs.colours.conjugates import usual_detector
from panelsmith.assays.facs.gates import MIN_PURITY, MIN_RECOVERY, Outcome
from panelsmith.assays.facs.markers import markers_of
from panelsmith.assays.facs.own_strategy import place_strategy
from panelsmith.assays.facs.result import MIN_RELIABLE_CELLS, SortResult
from panelsmith.assays.facs.staining import UNSTAINED
from panelsmith.errors import PanelsmithError, counted, name_all, name_some

CLEAN_PURITY, LOW_RECOVERY = 0.9, 0.5
MODELLED = (
    "The plots and figures show modelled stains, whose brightness in each type follows its mean "
    "RNA. Single cells' RNA has too many dropouts to be gated."
)
STAINED_TOO = 0.5
"""A target with this share of the brightest type's level of a dumped marker is dumped with it."""


def percent(share: float) -> str:
    """With enough digits that a rare type is not 0%, nor an impure tube 100%."""
    if math.isnan(share):
        return "–"
    if 0 < share < 0.095:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "under 0.0001%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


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


class SortPlan(SortResult):
    """Each target's `gates` and `outcomes`; tables by gate (`table`), target (`summary`), antibody
    (`stains`) and donor (`by_donor`); and the verdict (`headline`, `warnings`, `sentences`)."""

    def adjusted(
        self,
        *,
        frequencies: Mapping[str, float] | None = None,
        thresholds: Mapping[str, Mapping[str, float]] | None = None,
        strategies: Mapping[str, str] | None = None,
    ) -> SortPlan:
        """The same markers, scored at other frequencies or thresholds (see `SortSettings`)."""
        given = {"frequencies": frequencies, "thresholds": thresholds, "strategies": strategies}
        changes = {
            name: {self._target(target): value for target, value in values.items()}
            for name, values in given.items()
            if values is not None
        }
        plan = replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]
        for target, text in (strategies or {}).items():
            self.score(text, target)
        for target, edits in (thresholds or {}).items():
            keys, features = [gate.key for gate in self.proposed[str(target)]], self.reference.genes
            named = [key for key in edits if key[-1:] in "+-" and key[:-1] in features.names]
            if unknown := sorted(set(edits) - {*keys, *named}):
                raise PanelsmithError(
                    f"{target} has no gate {name_some(unknown)}. "
                    f"Its gates are: {name_some(keys) or 'none'}."
                )
        return plan

    def score(self, gates: str, target: str | None = None) -> OwnStrategy:
        """Judge your own `gates`, such as 'CD3+ CD4+ CD25 high CD127 low', as the plan's were."""
        if target is None and len(self.targets) > 1:
            raise PanelsmithError(f"Say which target the gates are for: {name_some(self.targets)}.")
        name = self._target(self.targets[0] if target is None else target)
        typed = place_strategy(self.candidates, self.settings, name, str(gates))
        own, better = map(replace(self, ungated=())._with, (typed.placed, typed.changed))
        outcome, change, changed = own.outcomes[name], None, None
        advice = "No single change would clearly improve it."
        if better._improved_targets(own):
            changed = better.outcomes[name]
            change = _change(outcome, changed)
            advice = f"The one change that would help most: {change}, for {_figures(changed)}."
        if typed.unscored:
            advice += f" {_side_unknown(name, typed.unscored)}, so that gate is not scored."
        sentence = (
            f"Your strategy for {name}, {outcome.strategy}, gives {_figures(outcome)}; the plan "
            f"gives {_figures(self.outcomes[name])}. {advice}"
        )
        return OwnStrategy(own, outcome, change, changed, typed.unscored, sentence)

    @cached_property
    def own_strategies(self) -> dict[str, OwnStrategy | str]:
        """Each of the user's strategies, or why it cannot be scored."""
        scored: dict[str, OwnStrategy | str] = {}
        for target in filter(self.settings.strategies.get, self.targets):
            try:
                scored[target] = self.score(self.settings.strategies[target], target)
            except PanelsmithError as error:
                scored[target] = f"Your strategy for {target} was not scored. {error}"
        return scored

    @property
    def sentences(self) -> list[str]:
        """The whole verdict: the headline, each target's details, and the warnings."""
        details = [line for target in self.targets for line in self.details(target)]
        return [self.headline, *details, *self.comparisons, *self.warnings]

    @property
    def headline(self) -> str:
        """The answer in a sentence, and the worst donor."""
        answer = " ".join([*self._answer(), *self._worst_donors()])
        return f"Judging by RNA: {answer}" if self.is_hypothesis else answer

    def _answer(self) -> Iterator[str]:
        settings, outcomes = self.settings, list(self.outcomes.values())
        edited = any(gate.edited for gates in self.gates.values() for gate in gates)
        corrected = settings.frequencies and not settings.tune_to_frequencies
        forced = settings.require or DUMP in self.colours or settings.purity_weight < 0.5
        # Only an unconstrained search can show that no gate works.
        failure = "These gates fall short" if edited or corrected or forced else "No gate works"
        if len(outcomes) == 1:
            yield _single_answer(outcomes[0], failure)
            return
        tubes = [
            f"{one.target} ({percent(one.purity)} pure, {percent(one.recovery)} recovered)"
            for one in outcomes
            if one.works
        ]
        if tubes:
            verb = "sorts" if len(self.colours) == 1 else "sort"
            yield f"{counted(len(self.colours), 'colour')} {verb} {name_some(tubes, 3)}."
        if failed := [f"{o.target} (mixed with {o.obstacle})" for o in outcomes if not o.works]:
            yield f"{failure} for {name_some(failed, 3)}."

    def _worst_donors(self) -> Iterator[str]:
        """Where purity and recovery are lowest, the lower of the two first."""
        gated = [target for target, gates in self.gates.items() if gates]
        if not (self.donor_kind and gated):
            return
        table = self.by_donor[self.by_donor["target"].isin(gated)]
        figures = sorted(("purity", "recovery"), key=lambda figure: table[figure].min())
        first, second = (
            f"{row.name}, with {_figures(row)}" + (f" for {row.target}" if len(gated) > 1 else "")
            for row in (table.iloc[int(table[figure].argmin())] for figure in figures)
        )
        yield f"The worst {self.donor_kind} is {first}."
        if second != first:
            yield f"The lowest {figures[1]} is in {second}."

    def details(self, target: str) -> list[str]:
        """One target's figures, what else is in its tube, and the number of cells to stain."""
        one = self.outcomes[target]
        purity, recovery = percent(one.purity), percent(one.recovery)
        if not self.is_hypothesis:
            purity += " (likely {} to {})".format(*map(percent, one.purity_range))
            recovery += " (likely {} to {})".format(*map(percent, one.recovery_range))
        others = [f"{name} ({percent(share)})" for name, share in one.contaminants.items()]
        rest = f"Also collected: {name_some(others, 3)}." if others else "No other cell passed."
        return [
            f"{target}: from {percent(one.frequency)} of the sample to a purity of {purity}, with "
            f"a recovery of {recovery}. {rest}",
            _amount_to_stain(one, self.settings.cells_wanted),
        ]

    @property
    def departure_offer(self) -> str:
        """What a `departure` from the usual gates would give; empty if there is none."""
        if not (other := self.departure):
            return ""
        gaining = [other.outcomes[name] for name in other._improved_targets(self._as_proposed)]
        tubes = [f"{one.strategy} gives {one.target} {_figures(one)}" for one in gaining]
        return f"Unusual gates do clearly better in this reference: {'; '.join(tubes)}."

    @property
    def comparisons(self) -> list[str]:
        """A verdict on any departure from the usual gates, and on the user's own strategies."""
        own = [s if isinstance(s, str) else s.sentence for s in self.own_strategies.values()]
        return [*filter(None, [self.departure_offer]), *own]

    @cached_property
    def warnings(self) -> list[str]:
        """What to know before trusting the figures, and what to try where no gate works."""
        lines = [*self._stain_warnings()]
        for target, outcome in self.outcomes.items():
            lines += [*self._figure_warnings(outcome), *self._gate_warnings(target)]
            if not outcome.works:
                lines.append(self._next_steps(outcome))
        return lines

    def _stain_warnings(self) -> Iterator[str]:
        if self.is_hypothesis:
            yield HYPOTHESIS
        known = self.stains[self.stains["fluorophore"] != ""]
        reagents = known["marker"] + " " + known["fluorophore"]
        detectors = known["fluorophore"].map(usual_detector)
        for _, same in known.groupby(detectors, sort=False):
            if same["colour"].nunique() > 1:
                yield (
                    f"{name_all(reagents[same.index])} share a detector on a conventional sorter, "
                    "which cannot tell them apart. Get one of them in another colour."
                )
        if detectors[known["dump"]].nunique() > 1:
            dumped = name_all(reagents[known["dump"]])
            yield f"A dump channel needs one fluorophore, but you have {dumped}."
        markers = self.candidates.markers.loc[self.markers]
        inside = markers["name"][~markers["stainable"].astype(bool)]
        if self.is_hypothesis and len(inside):
            yield (
                f"Not known as a surface stain: {name_all(inside)}. A marker inside the cell needs "
                "fixation, so the sorted cells would be dead."
            )

    def _figure_warnings(self, outcome: Outcome) -> Iterator[str]:
        target, cells, kind = outcome.target, outcome.tested, "test cell"
        if self.is_hypothesis:
            cells, kind = self.reference.summary.sizes[self.reference.type_code(target)], "cell"
        if cells < MIN_RELIABLE_CELLS:
            yield f"The figures for {target} rest on {counted(cells, kind)}, too few to rely on."
        if not outcome.works:
            return
        if outcome.recovery < LOW_RECOVERY:
            yield f"The gates lose most of {target}, and the cells kept may not be typical of it."
        if not any(gate.sign == "+" for gate in self.gates[target]):
            yield (
                f"No positive marker on offer gives a good tube of {target}. Its gates only "
                "remove other cells, so debris and types that the reference lacks will pass too."
            )
        donors = self.donors_of(target)
        poor = donors.index[(donors["purity"] < MIN_PURITY) | (donors["recovery"] < MIN_RECOVERY)]
        if len(donors) > 1 and len(poor):
            yield (
                f"For {target}, purity is under {MIN_PURITY:.0%} or recovery under "
                f"{MIN_RECOVERY:.0%} in {name_some(poor)}."
            )

    def _gate_warnings(self, target: str) -> Iterator[str]:
        candidates, markers, gates = self.candidates, markers_of(self.reference), self.gates[target]
        names, gated = markers["name"], [gate.marker for gate in gates]
        if edited := [gate.label for gate in gates if gate.edited]:
            yield f"For {target}, your own threshold is used at {name_some(edited)}."
        used = [name for key in (*gated, *self.ungated) for name in self.channels[key].features]
        if unknown := [names[name] for name in used if not candidates.side(target, name)]:
            yield (
                f"{_side_unknown(target, unknown)}. It is gated only on a side that you give, so "
                "check it in a pilot stain."
            )
        levels = candidates.staining.levels.loc[target]
        dumped = self.channels[DUMP].features if DUMP in gated else ()
        if own := [names[m] for m in dumped if levels[markers["antigen"][m]] >= STAINED_TOO]:
            yield f"{target} itself stains for {name_all(own)}. Take that out of the dump channel."
        sources = candidates.spillover(target)
        if follow := [f"{names[m]} follows {names[sources[m]]}" for m in sources if m in gated]:
            yield (
                f"Within {target}, {name_all(follow)} closely, which suggests spillover. Check "
                "the file's compensation, or these gates will lie elsewhere on the sorter."
            )
        for key, threshold in self.settings.thresholds.get(target, {}).items():
            if key not in [gate.key for gate in gates]:
                yield f"{target} has no gate {key} for your threshold to move."
            elif self._is_off_scale(threshold):
                yield (
                    f"Your threshold for {key} in {target} is not used: on a modelled stain, even "
                    f"negative cells lie at {UNSTAINED:g}."
                )

    def _next_steps(self, outcome: Outcome) -> str:
        steps, obstacle = [], outcome.obstacle
        if any(step.gate.edited for step in outcome.steps):
            steps.append("reset your thresholds")
        if obstacle and (missing := self.candidates.missing_markers(outcome.target, obstacle)):
            steps.append(f"allow {' or '.join(missing)}, in which it differs from {obstacle}")
        if len(self.colours) >= self.settings.max_markers:
            steps.append("add a colour, or put negative markers in a dump channel")
        if outcome.steps:
            steps.append(f"favour {'recovery' if outcome.loses_target else 'purity'}")
        steps.append(f"sort it together with {obstacle} and separate them afterwards")
        steps.append("or use a reporter, or a reference with other antibodies")
        return f"For {outcome.target}, try next: {'; '.join(steps)}."

    @property
    def notes(self) -> tuple[str, ...]:
        """Which markers and cells the plan rests on."""
        return (*self.marker_notes, *([MODELLED] if self.is_hypothesis else self._cell_notes()))

    def _cell_notes(self) -> Iterator[str]:
        cells, searched, kind = self.candidates.cells, self.candidates.searched, self.donor_kind
        yield (
            f"Gates were chosen on {counted(int(searched.sum()), 'cell')}; purity and recovery "
            f"come from {(~searched).sum():,} others, the test cells."
        )
        if (total := round(cells.weights.sum())) > len(searched):
            yield f"These are a sample, weighted to the true numbers of all {total:,} cells."
        if strays := round(cells.sizes()[len(self.reference.types) :].sum()):
            yield f"Unlabelled or left out, but counted as contaminants: {counted(strays, 'cell')}."
        if self.settings.donor == "auto" and cells.donor_column != self.reference.donors.column:
            donor, coarser = self.reference.donors.column, cells.donor_column
            yield f"Each {donor} has too few cells to set gates on, so the plan goes by {coarser}."
        if kind:
            yield f"Figures by {kind} count all cells, not only test cells, so may be optimistic."
        if self.is_placed:
            yield (
                f"Thresholds are set anew for each {kind}, from its own peaks and without its "
                f"labels. The numbers and plots are on the scale of a typical {kind}."
            )
            if fixed := [self.names[c] for c in self.colours if not self.channels[c].placement]:
                yield f"One threshold for all did better for {name_all(fixed)}."


def _figures(one: Outcome | pd.Series) -> str:
    return f"{percent(one.purity)} purity and {percent(one.recovery)} recovery"


def _single_answer(one: Outcome, failure: str) -> str:
    if one.works:
        verb = "sorts" if one.purity >= CLEAN_PURITY else "enriches"
        return f"{one.strategy} {verb} {one.target} to {_figures(one)}."
    tried = f"{one.strategy} gives {_figures(one)}" if one.steps else "no marker sets it apart"
    return f"{failure} for {one.target}: {tried}. Hardest to remove: {one.obstacle}."


def _amount_to_stain(outcome: Outcome, wanted: int) -> str:
    if math.isnan(cells := outcome.cells_to_stain(wanted)):
        return f"The gates keep no cell of {outcome.target}, however many are stained."
    step = 10 ** max(len(str(cells)) - 2, 0)  # Rounded up to two digits.
    rounded = math.ceil(cells / step) * step
    amount = f"{rounded / 1e6:,g} million" if rounded >= 1e6 else f"{rounded:,}"
    return (
        f"To collect {wanted:,} of them, stain at least {amount} live cells, "
        "and more for what washing and the sorter lose."
    )


def _side_unknown(target: str, markers: Sequence[str]) -> str:
    return f"RNA cannot tell whether {target} is positive or negative for {name_all(markers)}"


def _change(before: Outcome, after: Outcome) -> str:
    old, new = ({step.gate.label for step in one.steps} for one in (before, after))
    removed, added = name_all(sorted(old - new)), name_all(sorted(new - old))
    if removed and added:
        return f"use {added} in place of {removed}"
    return f"add {added}" if added else f"drop {removed}" if removed else "move a threshold"
