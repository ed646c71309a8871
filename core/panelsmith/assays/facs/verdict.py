"""What a sort plan means, in sentences."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from panelsmith.assays.facs.colours.conjugates import usual_detector
from panelsmith.assays.facs.gates import LEAST_RECOVERY, USABLE, Gate, Outcome, strategy
from panelsmith.errors import counted, name_all, name_some

MIN_RELIABLE_CELLS = 20
CLEAN, LOW_RECOVERY = 0.9, 0.5


def percent(share: float) -> str:
    """With enough digits that a rare type is not 0%, nor an impure tube 100%."""
    if math.isnan(share):
        return "–"
    if 0 < share < 0.095:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "under 0.0001%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def headline(outcomes: Sequence[Outcome], colours: int, *, best_effort: bool) -> str:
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
        verb = "sorts" if colours == 1 else "sort"
        sentences.append(f"{counted(colours, 'colour')} {verb} {name_some(tubes, 3)}.")
    if failed:
        blocked = [f"{outcome.target} (in the way: {outcome.obstacle})" for outcome in failed]
        sentences.append(f"{failure} for {name_some(blocked, 3)}.")
    return " ".join(sentences)


def _figures(outcome: Outcome) -> str:
    return f"{percent(outcome.purity)} purity and {percent(outcome.recovery)} recovery"


def _verdict(outcome: Outcome, failure: str) -> str:
    gates = strategy([step.gate for step in outcome.steps])
    if outcome.works:
        verb = "sorts" if outcome.purity >= CLEAN else "enriches"
        return f"{gates} {verb} {outcome.target} to {_figures(outcome)}."
    tried = f"{gates} gives {_figures(outcome)}" if outcome.steps else "no marker sets it apart"
    return f"{failure} for {outcome.target}: {tried}. In the way: {outcome.obstacle}."


def worst_donors(by_donor: pd.DataFrame, kind: str) -> str:
    """Where purity and recovery are lowest, the lower first. `kind` is such as 'study'."""
    figures = sorted(("purity", "recovery"), key=lambda figure: by_donor[figure].min())
    rows = [by_donor.iloc[int(by_donor[figure].argmin())] for figure in figures]
    several = by_donor["target"].nunique() > 1
    first, second = (
        f"{row.name}, with {percent(row.purity)} purity and {percent(row.recovery)} recovery"
        + (f" for {row.target}" if several else "")
        for row in rows
    )
    other = "" if first == second else f" The lowest {figures[1]} is in {second}."
    return f"The worst {kind} is {first}.{other}"


def describe(outcome: Outcome, is_hypothesis: bool) -> str:
    """One target's figures, with their uncertainty if measured, and what else is in its tube."""
    purity, recovery = (
        percent(share) + ("" if is_hypothesis else f" (likely {percent(low)} to {percent(high)})")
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


def cells_to_stain(wanted: int, frequency: float, recovery: float) -> float:
    """Live single cells, if the sorter lost none. NaN if the gates keep none of the target."""
    return (
        math.ceil(round(wanted / (frequency * recovery), 3)) if frequency * recovery else math.nan
    )


def staining(outcome: Outcome, wanted: int) -> str:
    """How many cells to stain, rounded up to two digits."""
    cells = cells_to_stain(wanted, outcome.frequency, outcome.recovery)
    if math.isnan(cells):
        return f"The gates keep no cell of {outcome.target}, however many are stained."
    step = 10 ** max(len(str(cells)) - 2, 0)
    rounded = math.ceil(cells / step) * step
    amount = f"{rounded / 1e6:,g} million" if rounded >= 1e6 else f"{rounded:,}"
    return (
        f"To collect {wanted:,} of them, stain at least {amount} live cells, "
        "and more for what washing and the sorter lose."
    )


def caveats(outcome: Outcome, by_donor: pd.DataFrame, rna_cells: int | None) -> list[str]:
    """What weakens one target's result. On RNA, the reference has `rna_cells` of the target."""
    lines = []
    if (cells := rna_cells or outcome.tested) < MIN_RELIABLE_CELLS:
        lines.append(
            f"The figures for {outcome.target} rest on "
            f"{counted(cells, 'cell' if rna_cells else 'test cell')} of that type, "
            "too few to rely on."
        )
    if edited := [step.gate.label for step in outcome.steps if step.gate.edited]:
        lines.append(f"For {outcome.target}, your own threshold is used at {name_some(edited)}.")
    if not outcome.works:
        return lines
    if outcome.recovery < LOW_RECOVERY:
        lines.append(
            f"The gates lose most of {outcome.target}, and the cells kept may not be typical of it."
        )
    if not any(step.gate.sign == "+" for step in outcome.steps):
        lines.append(
            f"No positive marker on offer gives a good tube of {outcome.target}. Its gates only "
            "remove other cells, so debris and types that the reference lacks will pass too."
        )
    poor = by_donor.index[(by_donor["purity"] < USABLE) | (by_donor["recovery"] < LEAST_RECOVERY)]
    if len(by_donor) > 1 and len(poor):
        lines.append(
            f"For {outcome.target}, purity is under {USABLE:.0%} or recovery under "
            f"{LEAST_RECOVERY:.0%} in {name_some(poor)}."
        )
    return lines


def next_steps(outcome: Outcome, *, out_of_colours: bool, helpers: Sequence[str]) -> str:
    """For gates that do not work. `helpers` are markers not on offer that part the obstacle."""
    steps = []
    if any(step.gate.edited for step in outcome.steps):
        steps.append("reset your thresholds")
    if helpers:
        steps.append(f"allow {' or '.join(helpers)}, in which it differs from {outcome.obstacle}")
    if out_of_colours:
        steps.append("add a colour, or put negative markers in a dump channel")
    if outcome.steps:
        steps.append(f"favour {'recovery' if outcome.loses_target else 'purity'}")
    steps.append(f"sort it together with {outcome.obstacle} and part them afterwards")
    return (
        f"For {outcome.target}, try next: {'; '.join(steps)}; or use a reporter, or a reference "
        "with other antibodies."
    )


def side_unknown(target: str, markers: Sequence[str]) -> str:
    return f"RNA cannot tell whether {target} is positive or negative for {name_all(markers)}"


def change(gone: Gate | None, come: Gate | None) -> str:
    if gone and come:
        return f"use {come.label} in place of {gone.label}"
    return f"add {come.label}" if come else f"drop {strategy([gone] if gone else [])}"


def comparison(
    own: Outcome,
    ours: Outcome,
    change: str | None,
    changed: Outcome | None,
    unscored: Sequence[str],
) -> str:
    """The user's strategy beside the plan, and the change that would help it most."""
    gates = strategy([step.gate for step in own.steps])
    advice = "No single change would clearly improve it."
    if changed:
        advice = f"The one change that would help most: {change}, for {_figures(changed)}."
    if unscored:
        advice += f" {side_unknown(own.target, unscored)}, so that is left out of these figures."
    return (
        f"Your strategy for {ours.target}, {gates}, gives {_figures(own)}; the plan gives "
        f"{_figures(ours)}. {advice}"
    )


def departure(outcomes: Sequence[Outcome]) -> str:
    """Gates that leave the usual antigens, for the targets that gain by it."""
    tubes = [
        f"{strategy([step.gate for step in one.steps])} gives {one.target} {_figures(one)}"
        for one in outcomes
    ]
    return f"Unusual gates do clearly better in this reference: {'; '.join(tubes)}."


def colour_clashes(stains: pd.DataFrame) -> list[str]:
    """Markers in different colours of the plan that one detector reads, and a dump in several."""
    known = stains[stains["fluorophore"] != ""]
    reagents = known["marker"] + " " + known["fluorophore"]
    detectors = known["fluorophore"].map(usual_detector)
    lines = [
        f"{name_all(reagents[same.index])} share a detector on a conventional sorter, which cannot "
        "tell them apart. Get one of them in another colour."
        for _, same in known.groupby(detectors, sort=False)
        if same["colour"].nunique() > 1
    ]
    if detectors[known["dump"]].nunique() > 1:
        dumped = name_all(reagents[known["dump"]])
        lines.append(f"A dump channel needs one fluorophore, but you have {dumped}.")
    return lines
