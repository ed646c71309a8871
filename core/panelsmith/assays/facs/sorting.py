"""Plan a sort."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.assays.facs.assay import Facs, Stock
from panelsmith.assays.facs.candidates import Candidates, Choice, choose, worth_dumping
from panelsmith.assays.facs.channels import DUMP, Channel
from panelsmith.assays.facs.colours.conjugates import choose_conjugates
from panelsmith.assays.facs.gate_score import MOST_GATES
from panelsmith.assays.facs.markers import (
    ROUTINE,
    describe_markers,
    match_antibodies,
    why_unusable,
    with_antibodies,
)
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.facs.reagents import read_reagent
from panelsmith.assays.facs.settings import MOST_COLOURS, SortSettings
from panelsmith.assays.facs.sort_cells import SortCells, hold_out, sort_cells
from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.io.dataset import Modality
from panelsmith.options import as_names, check_whole
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import SMALL_TYPE, Reference
from panelsmith.reference.values import Values

RARELY_SEEN = 0.05
SPARE_COLOURS = 4
SIGNS = {"+": "+", "-": "-", "−": "-"}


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
    """Find gates that collect `target`, one type or several, with `max_markers` between them.

    `antibodies` limits the choice to the lab's own, and `options` are those of `SortSettings`.
    Antibody counts are used if the file has them, unless `values` or a loaded reference names
    another matrix.
    """
    check_whole("max_markers", max_markers, 1, MOST_COLOURS)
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
    return plan.adjusted(
        frequencies=settings.frequencies,
        thresholds=settings.thresholds,
        strategies=settings.strategies,
    )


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
    if settings.prefer_antibodies and (reference := with_antibodies(loaded)) is not loaded:
        notes.append(
            f"The plan uses the file's antibody counts ({reference.reading.layer}), not its RNA."
        )
    stock, targets = facs.usable_stock(reference), current_targets(reference, settings)
    markers, asked, marker_notes = _on_offer(reference, stock, settings)
    if facs.antibodies:  # An antibody in the fridge needs no proof that it exists.
        markers = markers.assign(standing=ROUTINE)
    cells = sort_cells(reference, list(markers.index), settings.donor)
    searched = ~hold_out(cells, reference.source.obs.index, settings.seed)
    named = [name for features in asked.values() for name in features]
    markers = markers[_often_seen(cells.part(searched)) | markers.index.isin(named)]
    candidates = Candidates(cells, searched, markers).with_markers(markers, cells)
    choice = _choose(candidates, targets, settings, asked, part(progress, 0.1, 1))

    proposed = {
        name: tuple(map(choice.candidates.gate, cuts))
        for name, cuts in zip(targets, choice.cuts, strict=True)
    }
    dyes = {
        feature: [
            *filter(None, (read_reagent(e).fluorophore for e in asked if feature in asked[e]))
        ]
        or stock.fluorophores(feature)
        or [markers["fluorophore"][feature]]
        for channel in choice.channels
        for feature in channel.features
    }
    if settings.proposes_dump and all(channel.marker != DUMP for channel in choice.channels):
        notes.append("No dump channel is proposed, as none would improve on these colours.")
    notes += [*marker_notes, *_cell_notes(reference, choice, settings.donor)]
    return SortPlan(
        proposed=proposed,
        settings=settings,
        reference=reference,
        candidates=choice.candidates,
        channels={channel.marker: channel for channel in _to_draw(choice)},
        fluorophores=choose_conjugates(dyes),
        antibodies=stock.account,
        notes=tuple(notes),
    )


def _on_offer(
    reference: Reference, stock: Stock, settings: SortSettings
) -> tuple[pd.DataFrame, dict[str, list[str]], list[str]]:
    """The markers to choose among, the features of each required or dumped entry, and notes.

    Markers are in the order of their names, so that ties never follow the order of the file.
    """
    reading, notes = reference.reading, list(stock.notes)
    markers = describe_markers(reading)
    excluded = match_antibodies(settings.exclude, reading, markers)
    if unknown := [entry for entry, found in excluded.items() if not found]:
        notes.append(f"Excluded, but not in the reference: {name_all(unknown)}.")
    avoided = markers["antigen"][[name for found in excluded.values() for name in found]]
    allowed = ~markers["antigen"].isin(avoided) & ~markers["barred"]
    everywhere = reference.donors.measured.all(axis=0)
    if partial := markers["name"][markers.index.isin(stock.markers.index) & ~everywhere].tolist():
        notes.append(f"Not measured in every file, so not used: {name_some(partial)}.")
    asked = dict(match_antibodies([*settings.require, *settings.dumped], reading, markers))
    for entry, found in asked.items():
        asked[entry] = [name for name in found if (allowed & everywhere)[name]]
        if not asked[entry]:
            why = why_unusable(entry, found, markers, reading)
            why = why or ("Not in every file" if allowed[found].any() else "It is also excluded")
            where = "required" if entry in settings.require else "in the dump channel"
            raise PanelsmithError(f"{entry} cannot be {where}. {why}.")
    if added := [entry for entry, found in asked.items() if found[0] not in stock.markers.index]:
        notes.append(f"Also used, as you asked: {name_all(added)}.")
    listed = [*stock.markers.index, *(name for found in asked.values() for name in found)]
    markers = markers[allowed & everywhere & markers.index.isin(listed)]
    if markers.empty:
        raise PanelsmithError(
            "Every usable marker is excluded, or not in every file. Exclude fewer."
        )
    return markers.sort_index(), asked, notes


def _choose(
    candidates: Candidates,
    targets: Sequence[str],
    settings: SortSettings,
    asked: dict[str, list[str]],
    progress: Progress,
) -> Choice:
    """The search, with the required markers and the dump channel."""
    antigens, colours = candidates.markers["antigen"], settings.max_markers
    required = {antigens[asked[entry][0]]: SIGNS.get(entry[-1], "") for entry in settings.require}
    shares = settings.for_search().frequencies_of(targets)

    def search(
        among: Candidates, colours: int, required: dict[str, str], progress: Progress
    ) -> Choice:
        problem = among.problem(targets, colours, settings.purity_weight, shares, required)
        return choose(among, problem, progress)

    if both := [entry for entry in settings.dumped if antigens[asked[entry][0]] in required]:
        raise PanelsmithError(f"{name_all(both)} is both required and dumped. Keep one of the two.")
    needed = len(required) + bool(settings.dumped)
    if needed > min(colours, MOST_GATES):
        raise PanelsmithError(
            f"The required markers{' and the dump channel' * bool(settings.dumped)} need "
            f"{needed} colours, and there is room for {min(colours, MOST_GATES)}. Require fewer"
            f"{', or add colours' * (colours < MOST_GATES)}."
        )
    if settings.dumped:
        brightest = pd.Series(candidates.cells.values.sum(axis=0).A1, candidates.cells.markers)
        members = [max(asked[entry], key=brightest.__getitem__) for entry in settings.dumped]
        members = list(antigens[members].drop_duplicates().index)
        return search(candidates.with_dump(members), colours, {**required, DUMP: "-"}, progress)
    if not settings.proposes_dump:
        return search(candidates, colours, required, progress)
    plain = search(candidates, colours, required, part(progress, 0, 0.3))
    roomy = search(candidates, colours + SPARE_COLOURS, required, part(progress, 0.3, 0.7))
    codes = [candidates.cells.populations.index(target) for target in targets]
    if len(members := worth_dumping(roomy, codes, required)) < 2:
        return plain
    pooled = search(candidates.with_dump(members), colours, required, part(progress, 0.7, 1))
    return max(plain, pooled, key=lambda choice: choice.merit)


def _often_seen(cells: SortCells) -> np.ndarray:
    """Which markers show in some population. Most surface genes are silent in any one tissue."""
    seen = cells.values != 0
    shares = [seen[cells.codes == code].mean(axis=0) for code in np.unique(cells.codes)]
    highest = np.asarray(np.max(shares, axis=0)).ravel()
    return np.asarray(highest >= min(RARELY_SEEN, highest.max()))


def _to_draw(choice: Choice) -> list[Channel]:
    """The plan's colours. A lone one gets a second axis: the known antigen that varies most."""
    used, markers = choice.channels, choice.candidates.markers
    if len(used) != 1:
        return used
    taken = markers["antigen"][used[0].marker]
    others = [c for c in choice.candidates.channels if markers["antigen"][c.marker] != taken]
    others.sort(key=lambda channel: (markers["standing"][channel.marker], -channel.bins.std()))
    return [*used, *others[:1]]


def _cell_notes(reference: Reference, choice: Choice, donor: str | None) -> list[str]:
    cells, searched = choice.candidates.cells, choice.candidates.searched
    notes = [
        f"Gates were chosen on {counted(int(searched.sum()), 'cell')}; purity and recovery come "
        f"from {(~searched).sum():,} others, the test cells."
    ]
    if (total := round(cells.weights.sum())) > len(searched):
        notes.append(f"These are a sample, weighted to the true numbers of all {total:,} cells.")
    if strays := round(cells.sizes()[len(reference.types) :].sum()):
        notes.append(
            "Unlabelled or left out, but still in the tube as contaminants: "
            f"{counted(strays, 'cell')}."
        )
    if reference.transform.kind == "antibody":
        notes.append("Gates use antibody counts as measured, as a sorter sees each channel alone.")
    kind, names = cells.donor_column or "file", choice.candidates.markers["name"]
    if donor == "auto" and cells.donor_column != reference.donors.column:
        notes.append(
            f"Each {reference.donors.column} has too few cells to set gates on, so the plan goes "
            f"by {kind}."
        )
    if len(cells.donor_names) > 1:
        notes.append(
            f"The figures for each {kind} count all of its cells, not only its test cells, so for "
            "a rare type they are a little optimistic."
        )
    if any(channel.placement for channel in choice.channels):
        fixed = [names[channel.marker] for channel in choice.channels if not channel.placement]
        notes.append(
            f"Thresholds are set anew for each {kind}, from its own peaks and without its labels. "
            "The numbers and plots are those of a typical one, with the others lined up on it."
            + f" One threshold for all did better for {name_all(fixed)}."
            * bool(fixed)
        )
    return notes
