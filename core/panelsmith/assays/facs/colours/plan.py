"""Plan the colours of a sort or of an analysis panel."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.colours.antigens import describe_antigens
from panelsmith.assays.facs.colours.assign import ColourProblem, assign_dyes
from panelsmith.assays.facs.colours.cytometers import USUAL_CYTOMETER, cytometer_from, detectors_of
from panelsmith.assays.facs.colours.dyes import VIABILITY, Optics, dye_named, dye_table
from panelsmith.assays.facs.colours.findings import ColourPlan
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.colours.stains import DUMP, LIVE_DEAD, Stain, list_stains
from panelsmith.assays.facs.markers import markers_of, measures_protein, with_antibodies
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.errors import PanelsmithError
from panelsmith.parameters import public
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.selection.panel import Panel

PURCHASE_COST = 1e3  # Less than a clash, and more than any gain in resolution.
SHARING_COST = 1e2  # For a dump whose detector takes no viability dye, where no other is free.
MIN_EXCITATION = 0.5
NEWER_DYE_COST = 0.1  # A dye that is sold for few antigens must be clearly better.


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
    names = markers_of(reference)["name"]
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
    antigens, overlap = describe_antigens(reference, stains)
    prices = {
        colour: _prices([stain for stain in stains if stain.colour == colour], optics, bool(sort))
        for colour in antigens.index
    }
    fixed = {stain.colour for stain in stains if stain.fixed}

    def solve(prices: dict[str, np.ndarray]) -> tuple[ColourProblem, pd.Series, bool]:
        """With whether the colours that were free to choose all found a place of their own."""
        # A fixed dye that the table lacks, or that no detector reads, is reported and not modelled.
        names = [colour for colour, price in prices.items() if np.isfinite(price).any()]
        price = np.reshape([prices[name] for name in names], (len(names), len(optics.detector)))
        levels, shared = antigens["level"][names].to_numpy(), overlap.loc[names, names].to_numpy()
        problem = ColourProblem(optics, levels, shared, price)
        dyes = assign_dyes(problem)
        alone = np.array(names)[optics.clashes(dyes[:, None], dyes).sum(axis=1) == 1]
        return problem, pd.Series(dyes, names), prices.keys() <= {*alone, *fixed}

    problem, dyes, fits = solve(prices)
    if not fits and LIVE_DEAD in prices and (DUMP in prices or LIVE_DEAD not in fixed):
        # Viability gives way: into the dump's detector, or else out of the panel.
        viability = prices.pop(LIVE_DEAD)
        if DUMP in prices:
            shares = np.isin(optics.detector, optics.detector[np.isfinite(viability)])
            prices[DUMP] = prices[DUMP] + SHARING_COST * ~shares
        problem, dyes, fits = solve(prices)
        if fits and DUMP in dyes:
            rows = np.arange(len(viability))
            held = {name: np.where(rows == row, 0, np.inf) for name, row in dyes.items()}
            beside = optics.detector == optics.detector[dyes[DUMP]]
            held[LIVE_DEAD] = np.where(beside | (LIVE_DEAD in fixed), viability, np.inf)
            problem, dyes, _ = solve(held)
    if not fits:
        usable = len(set(optics.detector[optics.detector >= 0]))
        raise PanelsmithError(
            f"This cytometer cannot hold these {len(prices)} colours: our dyes suit {usable} of "
            "its detectors. Use fewer markers or fixed dyes, a dump channel, or another cytometer."
        )
    return ColourPlan(settings, tuple(stains), antigens, problem, dyes, measures_protein(reference))


def _prices(stains: list[Stain], optics: Optics, live: bool) -> np.ndarray:
    """What each dye costs for one colour. DNA dyes are proposed only for `live` cells."""
    dyes = dye_table()
    if stains[0].colour == LIVE_DEAD:
        offered = dict.fromkeys(VIABILITY if live else ["fixable"], 0.0)
    else:
        offered = {"common": 0.0, "newer": NEWER_DYE_COST}
    lacking = sum(~dyes.index.isin([*map(dye_named, stain.owned)]) for stain in stains)
    bought = dyes["use"].map(offered).fillna(np.inf).to_numpy() + PURCHASE_COST * lacking
    # BUV661 glows under a red laser too, but nobody buys it for one.
    bought[optics.excitation[np.arange(len(dyes)), optics.detector] <= MIN_EXCITATION] = np.inf
    price = np.where(lacking < len(stains), PURCHASE_COST * lacking, bought)
    if fixed := [stain.fixed for stain in stains if stain.fixed]:
        price = np.where(dyes.index == dye_named(fixed[0]), 0, np.inf)
    return np.where(optics.detector >= 0, price, np.inf)
