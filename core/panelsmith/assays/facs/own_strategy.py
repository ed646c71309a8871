"""Score gates that the user typed, and find the one change that would help most."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from panelsmith.assays.facs.candidates import Candidates
from panelsmith.assays.facs.channels import DUMP, Channel, Word, as_gated
from panelsmith.assays.facs.gate_score import Cut, Cuts, TargetScore
from panelsmith.assays.facs.gates import Gate, Outcome, run_gates, strategy
from panelsmith.assays.facs.markers import (
    NEVER_A_GATE,
    NOT_BY_RNA,
    describe_markers,
    match_antibodies,
    why_unusable,
)
from panelsmith.assays.facs.reagents import parse_antibodies, read_reagent
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.facs.sort_cells import sort_cells
from panelsmith.errors import PanelsmithError
from panelsmith.reference.reference import Reference

EXAMPLE = "CD3+ CD4+ CD25 high CD127 low"
LONGEST = 300
LEAST_GAIN = 0.005
_LOW = r"(?:low?|dull)"
_WORDS: Mapping[str, tuple[Word, ...]] = {
    rf"{_LOW}/(?:-|neg)|(?:-|neg)/(?:{_LOW}|dim)|dim/(?:-|neg)|{_LOW}": ("low",),
    r"\+\++|high|hi|bright|bri": ("high",),
    r"dim|mid|int(?:ermediate)?": ("+", "low"),
    r"\+(?:ve)?|pos(?:itive)?": ("+",),
    r"-(?:ve)?|neg(?:ative)?": ("−",),
}
_WORD = re.compile(
    f"(?:{'|'.join(f'({form})' for form in _WORDS)})" r"(?-i:(?![a-z])|(?=cd))", re.I
)
_BETWEEN = re.compile(r"^(?:[\s,;/&>→]|(?:and|live|singlets?|single cells)\b)+", re.IGNORECASE)
_CD_ALONE = re.compile(r"(?i)h?CD\d+(?: ?R[ABO]| ?alpha| ?beta|[a-zα-ε]\d?|[.-]\d|/\d+)?")

Term = tuple[tuple[str, ...], tuple[Word, ...]]
"""The features that a typed marker may mean, and its word."""


@dataclass(frozen=True, eq=False)
class OwnStrategy:
    """What the typed gates collect, and what they would with the `change`, if any helps."""

    outcome: Outcome
    change: str | None
    changed: Outcome | None


def read_strategy(text: str, features_of: Callable[[str], list[str]]) -> list[Term]:
    """Markers, each followed by its word. A hyphen may be a minus or part of a name (HLA-DR-), so
    each reading is tried until the whole line makes sense."""
    text = re.sub("[‐-―−⁻]", "-", text.replace("⁺", "+"))
    if len(text) > LONGEST:
        raise PanelsmithError(f"A strategy has at most {LONGEST} letters, such as {EXAMPLE}.")
    stuck: list[str] = []

    @cache
    def terms(rest: str) -> tuple[Term, ...] | None:
        if not (rest := _BETWEEN.sub("", rest).rstrip(" .")):
            return ()
        for start in range(1, len(rest)):
            if (word := _WORD.match(rest, start)) and (
                found := features_of(rest[:start].strip(" ^_"))
            ):
                after = terms(rest[word.end() :])
                if after is not None:
                    return (tuple(found), list(_WORDS.values())[(word.lastindex or 1) - 1]), *after
        stuck.append(rest)
        return None

    if read := terms(text):
        return list(read)
    raise PanelsmithError(
        f"The strategy cannot be read from '{min(stuck, key=len, default=text)}' on. Name markers "
        f"that the reference has, each followed by +, −, high, low or dim, as in {EXAMPLE}."
    )


def _is_one_marker(name: str) -> bool:
    """An antibody is found by a part of its name, so 'CD19- Foo' must not pass for one."""
    antigen = re.sub(r"\(.*?\)", "", read_reagent(name).antigen).strip()
    if re.search(r"(?i)CD\d", antigen):
        return "+" not in name and bool(_CD_ALONE.fullmatch(antigen))
    inner_word = any(antigen[word.end() :][:1] == " " for word in _WORD.finditer(antigen))
    return "+" not in name and not inner_word and len(parse_antibodies(name)) == 1


def score_strategy(
    reference: Reference, candidates: Candidates, settings: SortSettings, target: str, text: str
) -> OwnStrategy:
    """Each threshold gets its best place among those that its word allows. As for the plan, that
    is decided on the searched cells and judged on the others."""
    markers = describe_markers(reference.reading)

    def features_of(name: str) -> list[str]:
        is_dump = re.match(r"(?i)(dump|lin(eage)?)\b( \(.*\))?$", name)
        if is_dump and DUMP in candidates.markers.index:
            return [DUMP]
        if shown := markers.index[(markers["name"] == name) & ~markers["barred"]].tolist():
            return shown
        if name not in markers.index and not _is_one_marker(name):
            return []
        found = match_antibodies([name], reference.reading, markers)[name]
        if is_dump and not found:
            raise PanelsmithError(
                f"{name} stands for the dump channel, and this plan has none. List its markers as "
                "the dump channel, or write each with its own −."
            )
        why = why_unusable(name, found, markers, reference.reading)
        if why in (NEVER_A_GATE, *NOT_BY_RNA.values()):
            raise PanelsmithError(f"Leave {name} out of the strategy. {why}.")
        return found

    terms = read_strategy(text, features_of)
    everywhere = markers.index[reference.donors.measured.all(axis=0)]
    if partial := [name for some, _ in terms for name in some if name not in (*everywhere, DUMP)]:
        raise PanelsmithError(
            f"Not every file measured {partial[0]}. Leave it out of the strategy."
        )
    offered = {channel.marker for channel in candidates.channels}
    if new := sorted({name for features, _ in terms for name in features} - offered):
        cells = sort_cells(
            reference, list(dict.fromkeys([*candidates.cells.markers, *new])), settings.donor
        )
        known = candidates.markers.drop(new, errors="ignore")
        candidates = replace(candidates, markers=known).with_markers(markers.loc[new], cells)
    return _Scorer(candidates, settings, target, terms, offered).result()


class _Scorer:
    def __init__(
        self,
        candidates: Candidates,
        settings: SortSettings,
        target: str,
        terms: Sequence[Term],
        offered: set[str],
    ) -> None:
        self.candidates, self.settings, self.target = candidates, settings, target
        self.offered = np.array([channel.marker in offered for channel in candidates.channels])
        self.frequencies = settings.frequencies_of(settings.targets)
        problem = candidates.problem([target], 1, settings.purity_weight, self.frequencies, {})
        problem = replace(
            problem, defining=np.zeros_like(problem.defining), shaded=np.zeros_like(problem.shaded)
        )
        allowed = problem.allowed.copy()
        self.words: dict[tuple[int, bool], Word] = {}
        self.groups: dict[tuple[str, ...], list[int]] = {}
        for features, words in terms:
            places = [
                k for k, channel in enumerate(candidates.channels) if channel.marker in features
            ]
            self.groups[features] = places
            for place in places:
                for word in words:
                    side = word in ("+", "high")
                    allowed[place, int(side)] = _room(candidates.channels[place], word)
                    self.words[place, side] = word
        self.free = TargetScore(problem, 0, by_donor=True)
        self.typed = TargetScore(replace(problem, allowed=allowed), 0, by_donor=True)

    def placed(self) -> Cuts:
        """Of an antigen's chains, clones and ways of placing, the best beside the other gates."""
        cuts: Cuts = frozenset()
        for places in [*self.groups.values()] * 2:
            others, options = frozenset(cut for cut in cuts if cut.marker not in places), []
            for place in places:
                sides = [side for side in (True, False) if (place, side) in self.words]
                own = {self.typed.best_cut(others, place, side)[1] for side in sides}
                options.append(self.typed.tuned(others | own))
            cuts = max(options, key=self.worth)
        return cuts

    def worth(self, cuts: Cuts) -> float:
        costs = self.typed.problem.costs[list({cut.marker for cut in cuts})].sum()
        return self.typed.merit(cuts) - float(costs)

    def changes(self, cuts: Cuts) -> Iterator[tuple[Cuts, Cut | None, Cut | None]]:
        """Cuts after one change, with the cut that went and the one that came."""
        problem, typed = self.typed.problem, self.typed
        used = list({cut.marker for cut in cuts})
        unused = np.flatnonzero(self.offered & ~np.isin(problem.antigens, problem.antigens[used]))
        has_room = len(used) < self.settings.max_markers
        for old in [*sorted(cuts), *[None] * has_room]:
            rest = cuts - {old}
            if old:
                yield typed.tuned(rest), old, None
                for side in (True, False):
                    new = self.free.best_cut(rest, old.marker, side)[1]
                    if self.candidates.gate(new).word != self.gate(old).word:
                        yield rest | {new}, old, new
            promise = (typed.gains(rest) - problem.costs)[unused]
            for place in unused[np.argsort(-promise, kind="stable")[:5]]:
                more = typed.extended(rest, [int(place)])
                if added := [cut for cut in more if cut.marker == place]:
                    yield more, old, added[0]

    def gate(self, cut: Cut) -> Gate:
        gate = self.candidates.gate(cut)
        return replace(gate, word=self.words.get(cut[:2], gate.word))

    def outcome(self, cuts: Cuts, new: Cut | None = None) -> Outcome:
        order = list(self.words)
        ordered = sorted(cuts, key=lambda cut: [*order, cut[:2]].index(cut[:2]))
        gates = [self.candidates.gate(cut) if cut == new else self.gate(cut) for cut in ordered]
        channels = [self.candidates.channels[k] for k in dict.fromkeys(c.marker for c in ordered)]
        cells = as_gated(self.candidates.cells, channels).part(~self.candidates.searched)
        return run_gates(cells.at_frequencies(self.frequencies), self.target, gates)

    def result(self) -> OwnStrategy:
        cuts = self.placed()
        outcome = self.outcome(cuts)
        better, old, new = max(self.changes(cuts), key=lambda change: self.worth(change[0]))
        if self.typed.score(better) < self.typed.score(cuts) + LEAST_GAIN:
            return OwnStrategy(outcome, None, None)
        gone = strategy([self.gate(old)]) if old else ""
        come = strategy([self.candidates.gate(new)]) if new else ""
        change = (
            f"use {come} in place of {gone}"
            if old and new
            else f"add {come}"
            if new
            else f"drop {gone}"
        )
        return OwnStrategy(outcome, change, self.outcome(better, new))


def _room(channel: Channel, word: Word) -> np.ndarray:
    """The levels that a typed word allows. "High" starts where the negative cells end, and above
    a dimmer positive population if there is one."""
    levels, shades = channel.levels, channel.shades
    if word == "high":
        tiers = shades.bright < shades.brightest
        room = levels > shades.bright if tiers else levels >= min(shades.negative, shades.bright)
    else:
        room = np.logical_or(*channel.named(word, "−" if word == "low" else word))
    return np.asarray(room if room.any() else levels == levels[-1 if word == "high" else 0])
