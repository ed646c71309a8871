"""Which of a lab's conjugates go together, before any cytometer is chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from panelsmith.assays.facs.colours.cytometers import USUAL_CYTOMETER, detectors_of
from panelsmith.assays.facs.colours.dyes import Optics, dye_named, dye_table
from panelsmith.assays.facs.reagents import colour_key


@cache
def usual_detector(dye: str) -> str:
    """The same for dyes that a conventional sorter cannot tell apart, such as APC and AF647."""
    optics = Optics(*detectors_of(USUAL_CYTOMETER))
    name = dye_named(dye)
    place = optics.detector[dye_table().index.get_loc(name)] if name else -1
    return optics.detectors.index[place] if place >= 0 else name or colour_key(dye)


def choose_conjugates(owned: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """One of its own dyes for each marker that has any, with as few shared detectors as can be."""
    offers = {
        name: {usual_detector(dye): dye for dye in dyes if dye}
        for name, dyes in owned.items()
        if any(dyes)
    }
    detectors = sorted({detector for dyes in offers.values() for detector in dyes})
    fits = [[detector in dyes for detector in detectors] for dyes in offers.values()]
    matrix = np.reshape(fits, (len(offers), len(detectors)))
    places = dict(zip(*linear_sum_assignment(matrix, maximize=True), strict=True))
    return {
        name: dyes.get(detectors[places.get(row, 0)]) or next(iter(dyes.values()))
        for row, (name, dyes) in enumerate(offers.items())
    }
