"""Plan a sort."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.assays.facs.assay import Facs, match_antibodies, with_antibodies
from panelsmith.assays.facs.gate_search import BINS, Cut, GateProblem, search_gates
from panelsmith.assays.facs.gates import Gate, with_shades
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.facs.settings import MOST_COLOURS, SortSettings
from panelsmith.assays.facs.sort_cells import Measurement, SortCells, hold_out, sort_cells
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.io.dataset import Modality
from panelsmith.options import as_names, check_whole
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import SMALL_TYPE, Reference
from panelsmith.reference.values import Values

# What a routine antigen, another CD antigen and any other surface gene must add to F. An antibody
# that was measured is known to work; a gene is not, so there the known antigens get a real lead.
PROTEIN_COSTS = np.array([0.0, 0.003, 0.003])
RNA_COSTS = np.array([0.0, 0.05, 0.1])
# Sequencing misses transcripts in cells that a stain would catch, so on RNA lost target cells are
# partly an artefact. Counted in full, they favour abundant genes over specific ones.
RNA_PURITY_ODDS = 3.0
RARELY_SEEN = 0.05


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
    if reference.settings.layer is not None or reference.settings.values != "auto":
        settings = replace(settings, prefer_antibodies=False)
    for name in settings.targets:
        reference.type_code(name)
    plan = design_sort(reference, Facs(antibodies), settings, part(progress, 0.2, 1))
    return plan.adjusted(frequencies=settings.frequencies, thresholds=settings.thresholds)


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
    markers, marker_notes = _candidates(reference, facs, settings.exclude)
    measured, targets = Measurement.of(reference), current_targets(reference, settings)
    if reference.transform.kind == "antibody":
        notes.append("Gates use antibody counts as measured, as a sorter sees each channel alone.")
    tube = sort_cells(reference, reference.genes.positions(list(markers.index)))
    held = hold_out(tube, reference.source.obs.index, settings.seed)
    training = tube.part(~held).at_frequencies(settings.for_search().frequencies_of(targets))
    training = training.with_markers(_often_seen(training))
    markers = markers.loc[training.markers]

    levels, bins = _binned(training)
    odds = settings.purity_weight / (1 - settings.purity_weight)
    odds *= 1 if measured.is_protein else RNA_PURITY_ODDS
    problem = GateProblem(
        bins=bins,
        weights=training.weights,
        wanted=np.array([training.is_a(target) for target in targets]),
        antigens=pd.factorize(markers["antigen"])[0],
        costs=(PROTEIN_COSTS if measured.is_protein else RNA_COSTS)[markers["standing"]],
        max_markers=settings.max_markers,
        purity_weight=odds / (1 + odds),
        two_sided=measured.is_protein,
    )
    found = search_gates(problem, part(progress, 0.1, 1))

    def gate(cut: Cut) -> Gate:
        marker, threshold = markers.index[cut.marker], float(levels[cut.marker, cut.level])
        return Gate(marker, markers["name"][marker], "+" if cut.positive else "-", threshold)

    proposed = {
        name: with_shades(training, name, [gate(cut) for cut in cuts])
        for name, cuts in zip(targets, found, strict=True)
    }
    shown = _to_draw(training, markers, proposed)
    return SortPlan(
        proposed=proposed,
        settings=settings,
        held_out=tube.with_markers(shown).part(held),
        measured=measured,
        types=reference.types,
        names=markers["name"][shown].to_dict(),
        notes=(*notes, *marker_notes, *_tube_notes(tube, held, len(reference.types))),
    )


def _candidates(
    reference: Reference, facs: Facs, exclude: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The markers to choose among, by name, so that ties never follow the order of the file."""
    stock = facs.usable_stock(reference)
    markers, notes = stock.markers, list(stock.notes)
    matches = match_antibodies(exclude, reference.reading, markers)
    if unknown := [entry for entry, found in matches.items() if not found]:
        notes.append(f"Excluded, but not in the reference: {name_some(unknown)}.")
    excluded = markers.index.isin([name for found in matches.values() for name in found])
    markers = markers[~markers["antigen"].isin(markers["antigen"][excluded])]
    if markers.empty:
        raise PanelsmithError("Every usable marker is excluded. Exclude fewer.")
    return markers.sort_index(), notes


def _often_seen(tube: SortCells) -> list[str]:
    """Markers that show in some population. Most surface genes are silent in any one tissue."""
    seen = tube.values != 0
    shares = [seen[tube.codes == code].mean(axis=0) for code in np.unique(tube.codes)]
    highest = np.asarray(np.max(shares, axis=0)).ravel()
    return tube.markers[highest >= min(RARELY_SEEN, highest.max())].tolist()


def _binned(tube: SortCells) -> tuple[np.ndarray, np.ndarray]:
    """Each marker's possible thresholds, and for each cell how many of them it lies above.

    Thresholds are evenly spaced on the axis, and rounded first, so the printed ones are those used.
    """
    levels = np.empty((len(tube.markers), BINS - 1))
    bins = np.empty((len(tube.markers), len(tube.codes)), dtype=np.uint8)
    values, scale = tube.values, tube.scale
    for k, (start, end) in enumerate(zip(values.indptr[:-1], values.indptr[1:], strict=True)):
        stored = values.data[start:end]
        present = np.append(stored, 0) if len(stored) < len(tube.codes) else stored
        ends = scale.to_axis(np.array([present.min(), present.max()]))
        spaced = scale.from_axis(np.linspace(ends[0], ends[1], BINS - 1, endpoint=False))
        digits = 10.0 ** (2 - np.floor(np.log10(np.maximum(np.abs(spaced), 1e-6))))
        spaced = np.round(np.round(spaced * digits) / digits, 8)
        if (stored == np.round(stored)).all():
            spaced = np.floor(spaced)
        elif present.min() == 0:
            spaced[spaced < stored.min()] = 0  # Any threshold down there means "detected".
        levels[k] = spaced
        bins[k] = np.searchsorted(spaced, 0)
        bins[k, values.indices[start:end]] = np.searchsorted(spaced, stored)
    return levels, bins


def _to_draw(
    tube: SortCells, markers: pd.DataFrame, gates: Mapping[str, Sequence[Gate]]
) -> list[str]:
    """The plan's markers. A lone one gets a second axis: the known antigen that varies most."""
    used = list(dict.fromkeys(gate.marker for some in gates.values() for gate in some))
    if len(used) != 1:
        return used
    logs = tube.values.arcsinh()
    spread = np.asarray(logs.power(2).mean(axis=0) - np.square(logs.mean(axis=0))).ravel()
    ranked = markers.assign(calm=-spread).sort_values(["standing", "calm"], kind="stable")
    return [*used, *ranked.index[ranked["antigen"] != markers["antigen"][used[0]]][:1]]


def _tube_notes(tube: SortCells, held: np.ndarray, types: int) -> list[str]:
    notes = [
        f"Gates were chosen on {counted(int((~held).sum()), 'cell')}; purity and recovery come "
        f"from {held.sum():,} others."
    ]
    if (total := round(tube.weights.sum())) > len(held):
        notes.append(f"These are a sample, weighted to the true numbers of all {total:,} cells.")
    if strays := round(tube.sizes()[types:].sum()):
        notes.append(
            "Unlabelled or left out, but still in the tube as contaminants: "
            f"{counted(strays, 'cell')}."
        )
    return notes
