"""What FACS asks of a panel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from panelsmith.assays.facs.markers import (
    ISOFORMS,
    antigen_key,
    describe_markers,
    match_antibodies,
    measures_protein,
)
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.io.dataset import Modality
from panelsmith.options import Names, as_names, option, options, settle
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import GENES, Assay, AssayLimits

HYPOTHESIS = (
    "This is a hypothesis from RNA, which is a weak guide to surface protein. Test it with a pilot "
    "stain, and set each threshold on stained controls."
)


@dataclass(frozen=True, eq=False)
class Stock:
    """The `markers` that may be stained, as rows of `describe_markers`, and how they were chosen.

    `matches` gives the features found for each entry of the lab's list.
    """

    markers: pd.DataFrame
    matches: Mapping[str, list[str]]
    notes: tuple[str, ...]


@options
class Facs(Assay):
    """A FACS experiment. It uses the lab's `antibodies` or, without any, any surface marker."""

    kind: ClassVar[str] = "facs"
    modality: ClassVar[Modality] = "antibody"

    antibodies: Names = option(
        (), "The lab's own, by antigen (CD56, anti-CD3 FITC), gene or name in the file.", GENES
    )

    def __post_init__(self) -> None:
        names = (entry.strip() for entry in as_names(self.antibodies))
        settle(self, antibodies=as_names(filter(None, names)))

    def describe(self, reference: Reference) -> list[str]:
        listed = f"a list of {len(self.antibodies):,} antibodies" if self.antibodies else ""
        return [f"For FACS, the choice was limited to {listed or 'markers that can be stained'}."]

    def stock(self, reference: Reference) -> Stock:
        """What this experiment can stain in a reference. It may be nothing."""
        markers = describe_markers(reference.reading)
        protein = measures_protein(reference.reading)
        stainable = markers["stainable"]
        matches = match_antibodies(self.antibodies, reference.reading, markers)
        if self.antibodies:
            chosen = markers.index.isin([name for found in matches.values() for name in found])
            notes = _list_notes(matches, markers.index[chosen & ~stainable], protein)
            return Stock(markers[chosen], matches, notes)
        if not protein:
            notes = (f"Only surface markers are used: {stainable.sum():,} of the genes.",)
        elif others := markers.index[~stainable].tolist():
            notes = (f"Not stains, so never chosen as colours: {name_some(others, 12)}.",)
        else:
            notes = ()
        return Stock(markers[stainable], matches, notes)

    def usable_stock(self, reference: Reference) -> Stock:
        """The stock, or an error if it is empty."""
        stock = self.stock(reference)
        if len(stock.markers):
            return stock
        if self.antibodies:
            raise PanelsmithError(
                f"The reference measures none of your antibodies ({name_some(self.antibodies)}). "
                "Check their names, or empty the list to use any surface marker."
            )
        raise PanelsmithError(
            "No feature of this reference is a known human or mouse surface marker. List the "
            "antibodies that you can stain, by their names in the file."
        )

    def limits(self, reference: Reference) -> AssayLimits:
        """One feature an antibody: of CD3D, CD3E and CD3G, the one that best parts the types."""
        stock = self.usable_stock(reference)
        columns, summary = reference.genes.positions(list(stock.markers.index)), reference.summary
        noise = summary.variance[:, columns].mean(axis=0) + 1e-9
        ranked = stock.markers.assign(contrast=summary.mean[:, columns].var(axis=0) / noise)
        ranked = ranked.sort_index().sort_values("contrast", ascending=False, kind="stable")
        kept = ~ranked["antigen"].duplicated() | ranked.index.isin(self.antibodies)
        allowed = np.asarray(reference.genes.names.isin(ranked.index[kept]))
        notes = list(stock.notes)
        if repeats := int((~kept).sum()):
            notes.append(
                f"Set aside as a second chain or clone of an antigen: {counted(repeats, 'marker')}."
            )
        if not measures_protein(reference.reading):
            notes.append(HYPOTHESIS)
        return AssayLimits(allowed, notes=tuple(notes))


def _list_notes(
    matches: Mapping[str, list[str]], doubtful: pd.Index, protein: bool
) -> tuple[str, ...]:
    missing = [entry for entry, found in matches.items() if not found]
    isoforms = [entry for entry in missing if not protein and antigen_key(entry) in ISOFORMS]
    notes = [f"Only your antibodies are used: {len(matches) - len(missing)} of {len(matches)}."]
    for names, words in (
        ([entry for entry in missing if entry not in isoforms], "Not found in the reference"),
        (isoforms, "Gene counts cannot tell isoforms apart, so these are not used"),
        (doubtful.tolist(), "Used because you listed them, but not known as surface stains"),
    ):
        if names:
            notes.append(f"{words}: {name_some(names)}.")
    return tuple(notes)
