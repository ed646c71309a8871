"""What FACS asks of a panel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from panelsmith.assays.facs.markers import (
    markers_of,
    match_antibodies,
    measures_protein,
    why_unusable,
)
from panelsmith.assays.facs.phenotypes import LINEAGE_ANTIGENS
from panelsmith.assays.facs.reagents import antibodies_from, parse_antibodies, read_reagent
from panelsmith.assays.facs.staining import backbone
from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.io.dataset import Modality
from panelsmith.io.fcs import UNMIX, raw_detectors
from panelsmith.options import CommandLine, as_names, option, options
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Assay, AssayLimits, Design

ANTIBODIES = CommandLine(words="NAMES", parse=antibodies_from)
HYPOTHESIS = (
    "This is a hypothesis from RNA, which is a weak guide to surface protein. Any figures are a "
    "best case. Test it with a pilot stain, and set each threshold on stained controls."
)
USABLE, DOUBTFUL = "Can be used", "Used because you listed it, but not known as a surface stain"


def _entries(given: object) -> tuple[str, ...]:
    given = parse_antibodies(given) if isinstance(given, str) else given
    return as_names(filter(None, (entry.strip() for entry in as_names(given))))


Entries = Annotated[Sequence[str], BeforeValidator(_entries)]


@dataclass(frozen=True, eq=False)
class Stock:
    """The `markers` that may be stained, as rows of `markers_of`, and how they were chosen.

    `entries` accounts for each entry of the lab's list: its `antibody`, `fluorophore`, the
    `features` that it stains and its `fate`.
    """

    markers: pd.DataFrame
    entries: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def account(self) -> pd.DataFrame:
        """The entries, for people to read."""
        names = self.markers["name"]
        stained = [", ".join(dict.fromkeys(names[found])) for found in self.entries["features"]]
        return self.entries.assign(features=stained).rename(columns={"features": "read_as"})

    def fluorophores(self, feature: str) -> list[str]:
        """Those in which the lab has this marker."""
        pairs = zip(self.entries["fluorophore"], self.entries["features"], strict=True)
        return list(dict.fromkeys(dye for dye, features in pairs if dye and feature in features))


@options
class Facs(Assay):
    """A FACS experiment. It uses the lab's `antibodies` or, without any, any surface marker."""

    kind: ClassVar[str] = "facs"
    modality: ClassVar[Modality] = "antibody"

    antibodies: Entries = option(
        (), "The lab's own, as you write them: CD8 APC, HLA-DR-PE, a gene or a channel.", ANTIBODIES
    )

    def describe(self, reference: Reference, design: Design) -> list[str]:
        listed = f"a list of {len(self.antibodies):,} antibodies" if self.antibodies else ""
        return [f"For FACS, the choice was limited to {listed or 'markers that can be stained'}."]

    def usual_names(self, reference: Reference) -> dict[str, str]:
        """What a cytometrist calls each feature, such as 'CD56 (NCAM1)'."""
        return markers_of(reference)["name"].to_dict()

    def stock(self, reference: Reference) -> Stock:
        """What this experiment can stain in a reference. It may be nothing."""
        markers, entries = markers_of(reference), _account(self.antibodies, reference)
        if self.antibodies:
            listed = markers.index.isin([name for found in entries["features"] for name in found])
            used = sum(map(bool, entries["features"]))
            fates = entries[entries["fate"] != USABLE].groupby("fate", sort=False)["antibody"]
            notes = [f"Only your antibodies are used: {used} of {len(entries)}."]
            notes += [f"{fate}: {name_all(names)}." for fate, names in fates]
            return Stock(markers[listed], entries, tuple(notes))
        stainable, notes = markers["stainable"], []
        if not measures_protein(reference):
            notes.append(f"Only surface markers are used: {stainable.sum():,} of the genes.")
        elif others := markers.index[~stainable].tolist():
            notes.append(f"Not stains, so never chosen as colours: {name_some(others, 12)}.")
        return Stock(markers[stainable], entries, tuple(notes))

    def usable_stock(self, reference: Reference) -> Stock:
        """The stock, or an error if it is empty."""
        stock = self.stock(reference)
        if len(stock.markers):
            return stock
        features = reference.reading.stored.features
        if raw_detectors(map(str, features.get("channel", features.index))):
            raise PanelsmithError(f"The file holds raw spectral detectors, not stains. {UNMIX}")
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
        if not measures_protein(reference):
            notes.append(HYPOTHESIS)
        routine = reference.genes.names.isin(ranked.index[ranked["antigen"].isin(LINEAGE_ANTIGENS)])
        return AssayLimits(allowed, notes=tuple(notes), routine=allowed & routine)

    def limits_for(self, reference: Reference, design: Design) -> AssayLimits:
        """The usual gates of the types of interest come first."""
        limits = self.limits(reference)
        columns = np.flatnonzero(limits.allowed & reference.donors.measured.all(axis=0))
        offered = dict(zip(markers_of(reference)["antigen"].iloc[columns], columns, strict=True))
        usual = reference.derived(backbone, frozenset(offered), tuple(design.targets))
        return replace(limits, first=tuple(int(offered[antigen]) for antigen in usual))


def _account(entries: Sequence[str], reference: Reference) -> pd.DataFrame:
    markers, rows = markers_of(reference), []
    for entry, found in match_antibodies(entries, reference).items():
        fault = why_unusable(entry, found, reference)
        usable = [] if fault else [name for name in found if not markers["barred"][name]]
        fate = fault or (USABLE if markers["stainable"][usable].any() else DOUBTFUL)
        rows.append((entry, read_reagent(entry).fluorophore, usable, fate))
    return pd.DataFrame(rows, columns=["antibody", "fluorophore", "features", "fate"])
