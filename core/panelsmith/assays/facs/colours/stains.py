"""What goes into the tube, from a list of markers or from a sort."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from panelsmith.assays.facs.colours.dyes import VIABILITY, dye_named, dye_table
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.markers import antigen_key, markers_of, match_antibodies, routine_name
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.facs.reagents import read_reagent
from panelsmith.errors import PanelsmithError, name_all
from panelsmith.genes.table import gene_of_protein, is_known_gene
from panelsmith.reference.reference import Reference

MAX_MARKERS, MAX_DUMPED = 30, 15
_VIABILITY = re.compile(r"(?i)viab|live\W*dead|^L/?D\b|zombie|ghost|fixable|via(krome|dye)|sytox")
DUMP, LIVE_DEAD = "Dump", "Viability"


@dataclass(frozen=True)
class Stain:
    """One antibody, reporter or viability dye. Those with the same `colour` share a dye.

    `feature` is its column in the reference, if it has one. `owned` are the dyes in which the lab
    has it, and `density` is the user's word for it. `needs_fmo` is None unless a sort's gates
    decide that.
    """

    marker: str
    colour: str
    feature: str = ""
    fixed: str = ""
    needs_fmo: bool | None = None
    owned: tuple[str, ...] = ()
    density: str = ""

    @cached_property
    def key(self) -> str:
        return antigen_key(self.feature or self.marker)

    def is_called(self, name: str) -> bool:
        spellings = (self.marker.upper(), self.colour.upper())
        return name.strip().upper() in spellings or antigen_key(name) == self.key

    def choice_in(self, choices: Mapping[str, str]) -> str:
        """The user's last choice for this stain, under any of its names."""
        return next((choices[name] for name in reversed([*choices]) if self.is_called(name)), "")


def list_stains(
    reference: Reference, settings: ColourSettings, antibodies: Sequence[str], sort: SortPlan | None
) -> list[Stain]:
    """The markers, then the dump's, then the viability dye, with their fixed and owned dyes."""
    entries = [*settings.markers, *settings.dump]
    viability = [entry for entry in entries if _is_viability(entry)]
    if not sort and len(entries) == len(viability):
        raise PanelsmithError("There are no markers to colour. List some, such as CD3, CD4, CD8.")
    if len(entries) - len(viability) > MAX_MARKERS + min(len(settings.dump), MAX_DUMPED):
        raise PanelsmithError(
            f"Colours are planned for up to {MAX_MARKERS} markers, and {MAX_DUMPED} in a dump "
            f"channel; got {len(entries):,}. List fewer."
        )
    if len(viability) > 1:
        raise PanelsmithError(f"{name_all(viability)} are all viability dyes. Keep one.")
    listed = _of_list(reference, [entry for entry in entries if entry not in viability], settings)
    stains = _each_once([*(_of_sort(sort) if sort else ()), *listed])
    stains.sort(key=lambda stain: stain.colour == DUMP)
    if (dye := next(iter(viability), settings.viability.strip())).lower() not in ("none", ""):
        dye = re.sub(r"(?i)^(viability|live.?dead|auto)$|^viability\W+(?!dye)", "", dye)
        stains.append(Stain(LIVE_DEAD, LIVE_DEAD, fixed=dye, needs_fmo=False))
    # The dye that an FCS file names is one that the lab has, too.
    in_file = markers_of(reference)["fluorophore"]
    owned = [(antigen_key(entry), read_reagent(entry).fluorophore) for entry in antibodies]
    owned += [(antigen_key(name), dye) for name, dye in in_file[in_file != ""].items()]
    owned += [(antigen_key(LIVE_DEAD), entry) for entry in filter(_is_viability, antibodies)]
    return [
        replace(
            stain,
            owned=tuple(dict.fromkeys(dye for key, dye in owned if dye and key == stain.key)),
            fixed=stain.choice_in(settings.fixed) or stain.fixed,
            density=stain.choice_in(settings.levels),
        )
        for stain in stains
    ]


def _use(entry: str) -> str:
    return str(dye_table()["use"].get(dye_named(entry), ""))


def _is_viability(entry: str) -> bool:
    return _use(entry) in VIABILITY or bool(_VIABILITY.search(entry))


def _of_sort(sort: SortPlan) -> list[Stain]:
    """A required or dumped marker that was written with a dye keeps it."""
    entries = (*sort.settings.require, *sort.settings.dump)
    typed = {antigen_key(entry): read_reagent(entry).fluorophore for entry in entries}
    return [
        Stain(
            marker=row["marker"],
            colour=DUMP if row["dump"] else row["marker"],
            feature=row["in_file"],
            fixed=typed.get(antigen_key(row["in_file"]), ""),
            needs_fmo=row["needs_fmo"],
        )
        for row in sort.stains.to_dict("records")
    ]


def _of_list(reference: Reference, entries: list[str], settings: ColourSettings) -> list[Stain]:
    antigens, stains = markers_of(reference)["antigen"], []
    for entry, found in match_antibodies(entries, reference).items():
        name, dye = read_reagent(entry)
        if _use(entry) == "reporter":
            name, dye = entry, entry
        elif not name:
            raise PanelsmithError(f"{entry} is a fluorophore with no antigen beside it. Add one.")
        elif not (found or dye or _is_antigen(name) or name in settings.fixed):
            raise PanelsmithError(
                f"{name} is not in the reference, and is no antigen that we know. Check its "
                f"spelling, or write it with its dye, such as '{name} PE'."
            )
        # Of an antigen's chains or clones, the brightest.
        found = [*antigens.index[antigens.isin(antigens[found])]]
        columns = reference.genes.positions(found)
        feature = found[reference.summary.mean[:, columns].max(axis=0).argmax()] if found else ""
        dumped = entry in settings.dump or name.lower() == "dump"
        stains.append(Stain(name, DUMP if dumped else name, feature, dye))
    return stains


def _is_antigen(name: str) -> bool:
    return bool(routine_name(name) or gene_of_protein(name) or is_known_gene(antigen_key(name)))


def _each_once(stains: list[Stain]) -> list[Stain]:
    """One antibody an antigen. A later mention may add its dye, or move it to the dump."""
    kept: dict[str, Stain] = {}
    for stain in stains:
        first = kept.setdefault(stain.key, stain)
        if len(dyes := {dye_named(dye) or dye for dye in (first.fixed, stain.fixed) if dye}) > 1:
            raise PanelsmithError(
                f"{stain.marker} is listed with {name_all(sorted(dyes))}. Keep one, or put both "
                "among your lab's antibodies to let the plan choose."
            )
        colour = DUMP if stain.colour == DUMP else first.colour
        kept[stain.key] = replace(first, fixed=first.fixed or stain.fixed, colour=colour)
    return list(kept.values())
