"""Score gates that the user typed, and find the one change that would help most."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from panelsmith.assays.facs.candidates import Candidates, Choice, read_candidates
from panelsmith.assays.facs.channels import DUMP, Channel, Word
from panelsmith.assays.facs.gate_score import Cut, Cuts, TargetScore
from panelsmith.assays.facs.markers import (
    NEVER_A_GATE,
    NOT_BY_RNA,
    markers_of,
    match_antibodies,
    why_unusable,
)
from panelsmith.assays.facs.reagents import parse_antibodies, read_reagent
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.errors import PanelsmithError, name_all

EXAMPLE = "CD3+ CD4+ CD25 high CD127 low"
MAX_LETTERS = 300
TRIED_ADDITIONS = 5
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


class Term(NamedTuple):
    """A marker as typed, the features that it may mean, and its words."""

    name: str
    features: tuple[str, ...]
    words: tuple[Word, ...]


class TypedGates(NamedTuple):
    """The user's gates as `placed`, and after the best change. RNA cannot judge the `unscored`."""

    placed: Choice
    changed: Choice
    unscored: list[str]


def read_strategy(text: str, features_of: Callable[[str], list[str]]) -> list[Term]:
    """Markers, each followed by its word. A hyphen may be a minus or part of a name (HLA-DR-), so
    of all readings of the line the one is taken with the fewest unknown markers."""
    text = re.sub("[‐-―−⁻]", "-", text.replace("⁺", "+"))
    if len(text) > MAX_LETTERS:
        raise PanelsmithError(f"A strategy has at most {MAX_LETTERS} letters, such as {EXAMPLE}.")
    stuck: list[str] = []

    @cache
    def terms(rest: str) -> tuple[Term, ...] | None:
        if not (rest := _BETWEEN.sub("", rest).rstrip(" .")):
            return ()
        readings = []
        for start in range(1, len(rest)):
            if word := _WORD.match(rest, start):
                name = rest[:start].strip(" ^_")
                found, words = features_of(name), [*_WORDS.values()][(word.lastindex or 1) - 1]
                is_name = found or re.fullmatch(r"[\w./-]+", name)
                if is_name and (after := terms(rest[word.end() :])) is not None:
                    readings.append((Term(name, tuple(found), words), *after))
                    if all(term.features for term in readings[-1]):
                        break
        stuck.extend([] if readings else [rest])
        return min(readings, key=lambda read: sum(not t.features for t in read), default=None)

    if not (read := terms(text)):
        raise PanelsmithError(
            f"The strategy cannot be read from '{min(stuck, key=len, default=text)}' on. Follow "
            f"each marker by +, −, high, low or dim, as in {EXAMPLE}."
        )
    if unknown := [term.name for term in read if not term.features]:
        raise PanelsmithError(
            f"The reference has no marker {name_all(unknown)}. Check the spelling, or leave that "
            "gate out to have the others scored."
        )
    return list(read)


def _is_one_marker(name: str) -> bool:
    """An antibody is found by a part of its name, so 'CD19- Foo' must not pass for one."""
    antigen = re.sub(r"\(.*?\)", "", read_reagent(name).antigen).strip()
    if re.search(r"(?i)CD\d", antigen):
        return "+" not in name and bool(_CD_ALONE.fullmatch(antigen))
    inner_word = any(antigen[word.end() :][:1] == " " for word in _WORD.finditer(antigen))
    return "+" not in name and not inner_word and len(parse_antibodies(name)) == 1


def place_strategy(
    candidates: Candidates, settings: SortSettings, target: str, text: str
) -> TypedGates:
    """Each threshold gets the best place, on the searched cells, that its word allows."""
    reference = candidates.reference
    markers = markers_of(reference)

    def features_of(name: str) -> list[str]:
        is_dump = re.match(r"(?i)(dump|lin(eage)?)\b( \(.*\))?$", name)
        if is_dump and DUMP in candidates.markers.index:
            return [DUMP]
        if shown := markers.index[(markers["name"] == name) & ~markers["barred"]].tolist():
            return shown
        if name not in markers.index and not _is_one_marker(name):
            return []
        found = match_antibodies([name], reference)[name]
        if is_dump and not found:
            raise PanelsmithError(
                f"{name} stands for the dump channel, and this plan has none. List its markers as "
                "the dump channel, or write each with its own −."
            )
        why = why_unusable(name, found, reference)
        if why in (NEVER_A_GATE, *NOT_BY_RNA.values()):
            raise PanelsmithError(f"Leave {name} out of the strategy. {why}.")
        return found

    terms = read_strategy(text, features_of)
    everywhere = markers.index[reference.donors.measured.all(axis=0)]
    typed = [name for term in terms for name in term.features if name != DUMP]
    if missing := [name for name in typed if name not in everywhere]:
        raise PanelsmithError(f"Not every file measured {missing[0]}. Leave that gate out.")
    offered = {channel.marker for channel in candidates.channels}
    if not set(markers["antigen"][typed]) <= set(candidates.markers["antigen"][[*offered]]):
        dump = [channel for channel in candidates.channels if channel.marker == DUMP]
        known = candidates.markers.drop(DUMP, errors="ignore")
        wider = pd.concat([known, markers.loc[sorted(set(typed) - set(known.index))]])
        candidates = read_candidates(reference, wider, candidates.targets, settings, wider.index)
        if dump:
            pooled = candidates.with_dump(dump[0].features)
            candidates = replace(pooled, channels=(*candidates.channels, *dump))
    return _Placer(replace(candidates, targets=(target,)), settings, terms).result(offered)


class _Placer:
    """`typed` scores the cuts that the typed words allow, and `free` any that a plan could use."""

    def __init__(self, candidates: Candidates, settings: SortSettings, terms: list[Term]) -> None:
        self.candidates, channels, [target] = candidates, candidates.channels, candidates.targets
        problem = candidates.problem(settings, {}, usual=settings.usual_gates)
        self.free, allowed = TargetScore(problem, 0, by_donor=True), problem.allowed.copy()
        self.words: dict[tuple[int, bool], Word] = {}
        self.groups: dict[tuple[str, ...], list[int]] = {}
        self.unscored, code = [], candidates.cells.populations.index(target)
        antigens = markers_of(candidates.reference)["antigen"]
        offer = candidates.markers["antigen"][[channel.marker for channel in channels]]
        for name, features, words in terms:
            # On RNA one gene stands for all chains of its antigen.
            same = offer.isin(antigens.reindex(features)) & (not candidates.cells.is_protein)
            places = np.flatnonzero(same | offer.index.isin(features)).tolist()
            if not candidates.side(target, channels[places[0]].marker):
                self.unscored.append(name)
                continue
            self.groups[features] = places
            for place, word in product(places, words):
                side = word in ("+", "high")
                allowed[0, place, int(side)] = _levels_for(channels[place], code, word)
                self.words[place, side] = word
        self.typed = TargetScore(replace(problem, allowed=allowed), 0, by_donor=True)

    def placed(self) -> Cuts:
        """Of an antigen's chains, clones and placement rules, the best beside the other gates."""
        cuts: Cuts = frozenset()
        for places in [*self.groups.values()] * 2:
            others, options = frozenset(cut for cut in cuts if cut.marker not in places), []
            for place in places:
                sides = [side for side in (True, False) if (place, side) in self.words]
                own = {self.typed.best_cut(others, place, side)[1] for side in sides}
                options.append(self.typed.tuned(others | own))
            cuts = max(options, key=self.objective)
        return cuts

    def objective(self, cuts: Cuts) -> float:
        costs = self.typed.problem.costs[list({cut.marker for cut in cuts})].sum()
        return self.typed.objective(cuts) - float(costs)

    def changes(self, cuts: Cuts, offered: set[str]) -> Iterator[tuple[Cuts, Cut | None]]:
        """The cuts after each change, and any cut that got another word. A usual gate stays."""
        problem, typed = self.typed.problem, self.typed
        gate = partial(self.candidates.gate, self.candidates.targets[0])
        used = list({cut.marker for cut in cuts})
        on_offer = [channel.marker in offered for channel in self.candidates.channels]
        unused = np.flatnonzero(~np.isin(problem.antigens, problem.antigens[used]) & on_offer)
        open_to_change = [c for c in sorted(cuts) if typed.bonus[c.marker, int(c.positive)] <= 0]
        yield cuts, None
        for old in [*open_to_change, *([None] if len(used) < problem.max_markers else [])]:
            rest = cuts - {old}
            if old:
                yield typed.tuned(rest), None
                for side in (True, False):
                    score, new = self.free.best_cut(rest, old.marker, side)
                    if score > 0 and gate(new).word != gate(old).word:
                        yield rest | {new}, new
            promise = (typed.gains(rest) - problem.costs)[unused]
            for place in unused[np.argsort(-promise, kind="stable")[:TRIED_ADDITIONS]]:
                yield typed.extended(rest, [int(place)]), None

    def result(self, offered: set[str]) -> TypedGates:
        def choice(cuts: Cuts, reworded: Cut | None = None) -> Choice:
            order = sorted(cuts, key=lambda cut: [*self.words, cut[:2]].index(cut[:2]))
            words = {cut: self.words[cut[:2]] for cut in cuts - {reworded} if cut[:2] in self.words}
            return Choice(self.candidates, [order], words=words)

        cuts = self.placed()
        best = max(self.changes(cuts, offered), key=lambda change: self.objective(change[0]))
        return TypedGates(choice(cuts), choice(*best), self.unscored)


def _levels_for(channel: Channel, code: int, word: Word) -> np.ndarray:
    """The levels that a typed word allows. "High" starts where the negative cells end, and above
    a dimmer positive population if there is one."""
    levels, boundaries = channel.levels, channel.boundaries
    if channel.scale.kind == "modelled":
        found = channel.named(code, "+")[1]
    elif word == "high":
        tiers = boundaries.bright < boundaries.brightest
        found = (
            levels > boundaries.bright
            if tiers
            else levels >= min(boundaries.negative, boundaries.bright)
        )
    else:
        found = np.logical_or(*channel.named(code, word, "−" if word == "low" else word))
    return np.asarray(found if found.any() else levels == levels[-1 if word == "high" else 0])
