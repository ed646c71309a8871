"""Plan the colours of a sort or of an analysis panel."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.colours.antigens import (
    LEVELS,
    believed_level,
    known_level,
    level_word,
    measure_antigens,
)
from panelsmith.assays.facs.colours.assign import (
    NEWER_DYE_COST,
    PURCHASE_COST,
    ColourProblem,
    assign_dyes,
)
from panelsmith.assays.facs.colours.cytometers import USUAL_CYTOMETER, cytometer_from, detectors_of
from panelsmith.assays.facs.colours.dyes import VIABILITY, Optics, dye_named, dye_table
from panelsmith.assays.facs.colours.findings import ColourPlan
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.colours.stains import DUMP, LIVE_DEAD, Stain, list_stains
from panelsmith.assays.facs.markers import describe_markers, measures_protein, with_antibodies
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.errors import PanelsmithError, name_all
from panelsmith.parameters import public
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.selection.panel import Panel

STRAY_OVERLAP = 0.02  # Markers that never meet still share doublets and odd cells.


@public(ColourSettings)
def plan_colours(
    data: Data,
    markers: str | Sequence[str] | SortPlan | Panel,
    *,
    label: str | None = None,
    cytometer: str | os.PathLike[str] = USUAL_CYTOMETER,
    antibodies: Sequence[str] = (),
    **options: Any,
) -> ColourPlan:
    """Give each marker a fluorophore, or check a panel that has them.

    Antibody counts are used if the file has them. A sort brings its own reference.

    Parameters
    ----------
    markers
        Up to 30 antigens or genes, a `SortPlan`, or a FACS `Panel`. An entry with a dye, such as
        'CD4 APC', keeps that dye.
    antibodies
        The conjugates that the lab owns, which are used first; else those of the sort or panel.
    """
    settings = ColourSettings(cytometer=cytometer_from(cytometer), **options)
    owned = Facs(antibodies).antibodies
    if isinstance(markers, SortPlan):
        owned = owned or list(markers.antibodies["antibody"])
        return design_colours(markers.reference, settings, owned, markers)
    reference = load_reference(data, label, prefer="antibody")
    if isinstance(markers, Panel):
        owned = owned or getattr(markers.design.assay, "antibodies", ())
        markers = panel_markers(reference, markers)
    return design_colours(reference, replace(settings, markers=markers), owned)  # type: ignore[arg-type]


def panel_markers(reference: Reference, panel: Panel) -> list[str]:
    """A panel's markers, by their usual names."""
    names = describe_markers(reference.reading)["name"]
    return [names.get(gene, gene) for gene in (*panel.base, *panel.genes)]


def design_colours(
    reference: Reference,
    settings: ColourSettings,
    antibodies: Sequence[str] = (),
    sort: SortPlan | None = None,
) -> ColourPlan:
    """The colours of `settings.markers`, on top of those of a `sort`."""
    reference = sort.reference if sort else with_antibodies(reference)
    stains = list_stains(reference, settings, antibodies, sort)
    optics = Optics(*detectors_of(settings.cytometer, settings.spectral))
    antigens, overlap = _antigens(reference, stains, settings)
    prices = {
        colour: _prices([stain for stain in stains if stain.colour == colour], optics, bool(sort))
        for colour in dict.fromkeys(stain.colour for stain in stains)
    }
    # A fixed dye that the table lacks, or that no detector reads, is reported and not modelled.
    fixed = {stain.colour for stain in stains if stain.fixed}
    colours = [colour for colour, price in prices.items() if np.isfinite(price).any()]
    spare = [] if LIVE_DEAD in fixed else [LIVE_DEAD]
    unplaced = [colour for colour in prices if colour not in (*colours, *fixed, *spare)]
    for chosen in (colours, [colour for colour in colours if colour not in spare]):
        if unplaced and chosen is colours:
            break
        problem = _problem(optics, antigens, overlap, {colour: prices[colour] for colour in chosen})
        dyes = assign_dyes(problem)
        crowded = problem.clashes(dyes[:, None], dyes).sum(axis=1) > 1
        unplaced = [colour for colour in np.array(chosen)[crowded] if colour not in fixed]
        if not unplaced:
            protein = measures_protein(reference.reading)
            assigned = pd.Series(dyes, chosen)
            return ColourPlan(settings, tuple(stains), antigens, problem, assigned, protein)
    usable = len(set(optics.detector[optics.detector >= 0]))
    raise PanelsmithError(
        f"This cytometer has no detector left for {name_all(unplaced[-1:])}: the markers need "
        f"{len(prices.keys() - spare)} colours, and our dyes suit {usable} of its detectors. Use "
        "fewer markers, a dump channel, or another cytometer."
    )


def _antigens(
    reference: Reference, stains: list[Stain], settings: ColourSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each colour's `level`, `density` and `needs_fmo`, and the overlap of each pair."""
    features = list(dict.fromkeys(stain.feature for stain in stains if stain.feature))
    measured, shares = measure_antigens(reference, features)
    protein, rows = measures_protein(reference.reading), []
    for stain in stains:
        known = "bright" if stain.colour == LIVE_DEAD else known_level(stain.key)
        level = believed_level(measured["level"].get(stain.feature), known, protein)
        given = [word for name, word in settings.levels.items() if stain.is_called(name)]
        valley = measured["valley"].get(stain.feature) or known == level_word(level) == "bright"
        needs_fmo = not valley if stain.needs_fmo is None else stain.needs_fmo
        rows.append((stain.colour, LEVELS[given[-1]] if given else level, needs_fmo))
    table = pd.DataFrame(rows, columns=["colour", "level", "needs_fmo"])
    antigens = table.groupby("colour", sort=False).agg({"level": "min", "needs_fmo": "any"})
    # What the reference lacks may be on any cell, and dead or dumped cells are gated out first.
    feature = {stain.colour: stain.feature for stain in stains} | {DUMP: "", LIVE_DEAD: ""}
    columns = [feature[colour] for colour in antigens.index]
    overlap = pd.DataFrame(shares, features, features).reindex(index=columns, columns=columns)
    overlap = pd.DataFrame(overlap.fillna(1).to_numpy(), antigens.index, antigens.index)
    overlap.loc[:, overlap.columns.isin([DUMP, LIVE_DEAD])] = 0
    return antigens.assign(density=antigens["level"].map(level_word)), overlap


def _prices(stains: list[Stain], optics: Optics, live: bool) -> np.ndarray:
    """What each dye costs for one colour. DNA dyes are proposed only for `live` cells."""
    dyes = dye_table()
    if stains[0].colour == LIVE_DEAD:
        offered = dict.fromkeys(VIABILITY if live else ["fixable"], 0.0)
    else:
        offered = {"common": 0.0, "newer": NEWER_DYE_COST}
    lacking = sum(~dyes.index.isin([*map(dye_named, stain.owned)]) for stain in stains)
    bought = dyes["use"].map(offered).fillna(np.inf).to_numpy() + PURCHASE_COST * lacking
    price = np.where(lacking < len(stains), PURCHASE_COST * lacking, bought)
    if fixed := [stain.fixed for stain in stains if stain.fixed]:
        price = np.where(dyes.index == dye_named(fixed[0]), 0, np.inf)
    return np.where(optics.detector >= 0, price, np.inf)


def _problem(
    optics: Optics, antigens: pd.DataFrame, overlap: pd.DataFrame, prices: dict[str, np.ndarray]
) -> ColourProblem:
    colours = list(prices)
    levels = antigens["level"][colours].to_numpy()
    shared = np.maximum(overlap.loc[colours, colours].to_numpy(), STRAY_OVERLAP)
    price = np.reshape([*prices.values()], (len(colours), len(optics.detector)))
    return ColourProblem(optics, levels, shared * (1 - np.eye(len(colours))), price)
