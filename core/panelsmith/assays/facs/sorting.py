"""Plan a sort."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.assays.facs.assay import Facs, Stock
from panelsmith.assays.facs.candidates import Candidates, Choice, read_candidates
from panelsmith.assays.facs.channels import DUMP, Channel
from panelsmith.assays.facs.colours.conjugates import choose_conjugates
from panelsmith.assays.facs.gate_score import MAX_GATES
from panelsmith.assays.facs.gate_search import GateSearch
from panelsmith.assays.facs.markers import (
    ROUTINE,
    markers_of,
    match_antibodies,
    why_unusable,
    with_antibodies,
)
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.facs.reagents import read_reagent
from panelsmith.assays.facs.settings import MAX_COLOURS, SortSettings
from panelsmith.errors import PanelsmithError, name_all, name_some
from panelsmith.io.dataset import Modality
from panelsmith.options import as_names, check_whole
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import SMALL_TYPE, Reference
from panelsmith.reference.values import Values

ADJUSTABLE = ("frequencies", "thresholds", "strategies")  # Without a new search.
SPARE_COLOURS = 4  # A search with this many more shows which markers a dump channel could hold.
SIGNS = {"+": "+", "-": "-", "−": "-"}


@public(SortSettings, without=("targets", "colours", "reserved"))
def plan_sort(
    data: Data,
    label: str | None,
    target: str | Iterable[str],
    max_markers: int = 4,
    *,
    values: Values = "auto",
    antibodies: Sequence[str] = (),
    progress: Progress = silent,
    **options: Any,
) -> SortPlan:
    """Find the gates that collect one type or several.

    Antibody counts are used if the file has them, unless `values` or a loaded reference names
    another matrix.

    Parameters
    ----------
    target
        The type to sort, or a list of them. Each gets its own tube.
    max_markers
        The most colours, for all targets together.
    antibodies
        The lab's own, such as "CD8 APC". Only these may be chosen.
    """
    check_whole("max_markers", max_markers, 1, MAX_COLOURS)
    if twice := {"targets", "colours", "reserved"} & set(options):
        raise PanelsmithError(f"Give target and max_markers, not {name_some(sorted(twice))}.")
    settings = SortSettings(as_names(target), max_markers, 0, **options)
    if not settings.targets:
        raise PanelsmithError("target names no type. Give one type, or a list of them.")
    prefer: Modality = "antibody" if settings.prefer_antibodies else "rna"
    reference = load_reference(
        data, label, values=values, prefer=prefer, progress=part(progress, 0, 0.2)
    )
    if "donor" not in options and reference.settings.donor != "auto":
        settings = replace(settings, donor=reference.donors.column)
    if reference.settings.layer is not None or reference.settings.values != "auto":
        settings = replace(settings, prefer_antibodies=False)
    for name in settings.targets:
        reference.type_code(name)
    plan = design_sort(reference, Facs(antibodies), settings, part(progress, 0.2, 1))
    return plan.adjusted(**{name: getattr(settings, name) for name in ADJUSTABLE})


def current_targets(reference: Reference, settings: SortSettings) -> tuple[str, ...]:
    """The chosen targets that still exist, or else the first type with a fair number of cells."""
    if targets := tuple(name for name in settings.targets if name in reference.types):
        return targets
    sizes = reference.summary.sizes
    return (reference.types[int(np.minimum(sizes, 2 * SMALL_TYPE).argmax())],)


def design_sort(
    reference: Reference, facs: Facs, settings: SortSettings, progress: Progress = silent
) -> SortPlan:
    """The plan for some settings, with its tables and sentences."""
    progress(0, "Reading markers")
    notes = []
    if gone := [name for name in settings.targets if name not in reference.types]:
        notes.append(f"No longer a type of the reference, so not sorted: {name_some(gone)}.")
    loaded = reference
    if settings.prefer_antibodies and (reference := loaded.derived(with_antibodies)) is not loaded:
        notes.append(f"Planned from the antibody counts ({reference.reading.layer}), not the RNA.")
    stock, targets = facs.usable_stock(reference), current_targets(reference, settings)
    markers, asked, marker_notes = _on_offer(reference, stock, settings)
    if facs.antibodies:  # An antibody in the fridge needs no proof that it exists.
        markers = markers.assign(standing=ROUTINE)
    named = [name for features in asked.values() for name in features]
    candidates = read_candidates(reference, markers, targets, settings, named)
    asked = {e: list(candidates.markers.index.intersection(some)) for e, some in asked.items()}
    choice, unusual, ungated = _choose(candidates, settings, asked, part(progress, 0.1, 1))
    channels = _to_draw(choice, ungated)
    dyes = {}
    for colour in (*choice.channels, *ungated):
        for feature in channels[colour].features:
            typed = [read_reagent(entry).fluorophore for entry in asked if feature in asked[entry]]
            owned = stock.fluorophores(feature) or [markers["fluorophore"][feature]]
            dyes[feature] = typed if any(typed) else owned
    if settings.proposes_dump and DUMP not in choice.channels:
        notes.append("No dump channel is proposed, as none would improve on these colours.")
    return SortPlan(
        proposed=choice.gates,
        settings=settings,
        reference=reference,
        candidates=choice.candidates,
        channels=channels,
        fluorophores=choose_conjugates(dyes),
        antibodies=stock.account,
        marker_notes=(*notes, *marker_notes),
        ungated=ungated,
        unusual=unusual,
    )


def _on_offer(
    reference: Reference, stock: Stock, settings: SortSettings
) -> tuple[pd.DataFrame, dict[str, list[str]], list[str]]:
    """The markers to choose among, the features of each required or dumped entry, and notes.

    Markers are in the order of their names, so that ties never follow the order of the file.
    """
    markers, notes = markers_of(reference), list(stock.notes)
    excluded = match_antibodies(settings.exclude, reference)
    if unknown := [entry for entry, found in excluded.items() if not found]:
        notes.append(f"Excluded, but not in the reference: {name_all(unknown)}.")
    avoided = markers["antigen"][[name for found in excluded.values() for name in found]]
    allowed = ~markers["antigen"].isin(avoided) & ~markers["barred"]
    everywhere = reference.donors.measured.all(axis=0)
    if partial := markers["name"][markers.index.isin(stock.markers.index) & ~everywhere].tolist():
        notes.append(f"Not measured in every file, so not used: {name_some(partial)}.")
    asked = match_antibodies([*settings.require, *settings.dumped], reference)
    for entry, found in asked.items():
        asked[entry] = [name for name in found if (allowed & everywhere)[name]]
        if not asked[entry]:
            why = why_unusable(entry, found, reference)
            why = why or ("Not in every file" if allowed[found].any() else "It is also excluded")
            where = "required" if entry in settings.require else "in the dump channel"
            raise PanelsmithError(f"{entry} cannot be {where}. {why}.")
    if added := [entry for entry, found in asked.items() if found[0] not in stock.markers.index]:
        notes.append(f"Also used, as you asked: {name_all(added)}.")
    listed = [*stock.markers.index, *(name for found in asked.values() for name in found)]
    markers = markers[allowed & everywhere & markers.index.isin(listed)]
    if markers.empty:
        raise PanelsmithError("Every usable marker is excluded or missing. Exclude fewer.")
    return markers.sort_index(), asked, notes


def _choose(
    candidates: Candidates, settings: SortSettings, asked: dict[str, list[str]], progress: Progress
) -> tuple[Choice, Choice | None, tuple[str, ...]]:
    """The gates, those that the figures alone would choose, and the required markers that take a
    colour but no gate, because RNA cannot tell their side."""
    antigens, colours = candidates.markers["antigen"], settings.max_markers
    required = {antigens[asked[entry][0]]: SIGNS.get(entry[-1], "") for entry in settings.require}
    if both := [entry for entry in settings.dumped if antigens[asked[entry][0]] in required]:
        raise PanelsmithError(f"{name_all(both)} is both required and dumped. Keep one of the two.")
    if settings.dumped:
        brightest = pd.Series(candidates.cells.values.sum(axis=0).A1, candidates.cells.markers)
        members = [max(asked[entry], key=brightest.__getitem__) for entry in settings.dumped]
        candidates = candidates.with_dump(list(antigens[members].drop_duplicates().index))
        required[DUMP] = "-"
    if len(required) > (room := min(colours, MAX_GATES)):
        raise PanelsmithError(
            f"The required markers and any dump channel need {len(required)} colours, and there is "
            f"room for {room}. Require fewer{', or add colours' if colours < MAX_GATES else ''}."
        )
    ungated = tuple(
        marker
        for marker, antigen in antigens.items()
        if required.get(antigen) == ""
        and not any(candidates.side(target, marker) for target in candidates.targets)
    )
    required = {key: sign for key, sign in required.items() if key not in set(antigens[[*ungated]])}

    def search(
        among: Candidates, spare: int, report: Progress, start: Choice | None = None
    ) -> Choice:
        problem = among.problem(settings.for_search(), required, usual=start is None)
        finder = GateSearch(replace(problem, max_markers=colours + spare - len(ungated)))
        best = finder.run(report, None if start is None else tuple(map(frozenset, start.cuts)))
        paths = list(map(among.in_order, among.targets, best))
        return Choice(among, finder.share_thresholds(paths), finder.objective(best))

    choice = search(candidates, 0, part(progress, 0, 0.3 if settings.proposes_dump else 0.8))
    if settings.proposes_dump:
        roomy = search(candidates, SPARE_COLOURS, part(progress, 0.3, 0.6))
        if len(members := roomy.dumpable(required)) > 1:
            pooled = search(candidates.with_dump(members), 0, part(progress, 0.6, 0.8))
            choice = max(choice, pooled, key=lambda one: one.objective)
    if settings.usual_gates and not candidates.cells.is_protein:  # A model's gain is no evidence.
        return choice, None, ungated
    unusual = search(choice.candidates, 0, part(progress, 0.8, 1), choice)
    return (choice, unusual, ungated) if settings.usual_gates else (unusual, None, ungated)


def _to_draw(choice: Choice, ungated: Sequence[str]) -> dict[str, Channel]:
    """The plan's colours. A lone one gets a second axis: the known antigen that varies most."""
    markers, offered = choice.candidates.markers, choice.candidates.channels
    used = choice.channels | {one.marker: one for one in offered if one.marker in ungated}
    if len(used) != 1:
        return used
    [taken] = markers["antigen"][list(used)]
    others = [channel for channel in offered if markers["antigen"][channel.marker] != taken]
    others.sort(key=lambda channel: (markers["standing"][channel.marker], -channel.bins.std()))
    return used | {channel.marker: channel for channel in others[:1]}
