"""Each FISH platform's limits, and the user's edits to them.

A new platform is a name in `Platform` and an entry in `PRESETS`. No limit was tried on a vendor's
portal, which is why each names its source and can be edited.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PositiveInt, ValidationInfo

from panelsmith.assays.fish.kits import Imaging
from panelsmith.assays.fish.vendor_names import probe_sets_from, read_designable
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.options import CommandLine, Names, check_positive, option, options
from panelsmith.selection.design import GENES

Platform = Literal["xenium", "xenium-prime", "merscope", "cosmx", "rnascope", "hcr", "other"]
LimitName = Literal["min_counts", "max_counts", "min_length", "max_genes", "max_load"]

_ADVICE = "Advice for Xenium, read second-hand; not a ban."
_MFISHTOOLS = "The Allen Institute's mfishtools, not the vendor."
FAMILY_SOURCES = {
    "mitochondrial": _ADVICE,
    "ribosomal": _ADVICE,
    "mhc": _ADVICE,
    "ubiquitous": f"{_ADVICE} We add genes of the same kind.",
    "linc": _MFISHTOOLS,
}


@dataclass(frozen=True)
class Limit:
    """A threshold, or None for no rule, and the reason to believe it."""

    value: float | None
    source: str


@dataclass(frozen=True)
class Preset:
    """One platform's limits, and the gene `families` that it avoids.

    `max_add_on` replaces `max_genes` when there is a base panel. A vendor that `has_designer` takes
    a list with ids, and the labelled counts. `probe_sets` is a gene's full number, where fewer can
    be ordered to dim it. A platform that is read by eye has a `usual_size` of a few genes, and its
    standard probe may span `full_probe` nucleotides.
    """

    title: str
    limits: Mapping[LimitName, Limit]
    families: tuple[str, ...] = ("mitochondrial", "ribosomal", "mhc", "ubiquitous")
    max_add_on: int | None = None
    has_designer: bool = False
    probe_sets: int | None = None
    usual_size: int | None = None
    full_probe: int | None = None


_NOTE = "10x note CG000643, read second-hand"
_BORROWED = "Borrowed from Xenium: none was found for this platform."

_XENIUM: dict[LimitName, Limit] = {
    "min_counts": Limit(0.1, f"{_NOTE}."),
    "max_counts": Limit(100, f"{_NOTE}; 50 for a Chromium v2 reference."),
    "min_length": Limit(None, "No figure was found for this platform."),
    "max_genes": Limit(480, "Xenium takes 480 alone, or 100 on a base panel (unverified)."),
    "max_load": Limit(
        3000,
        "Ours: no vendor figure was found. It leaves room for a base panel and 100 more genes, "
        "and comes on top of a base panel of thousands.",
    ),
}
_OTHER: dict[LimitName, Limit] = {
    **_XENIUM,
    "min_counts": Limit(0.1, _BORROWED),
    "max_counts": Limit(100, _BORROWED),
    "max_genes": Limit(None, "Enter your platform's."),
}
_BY_EYE: dict[LimitName, Limit] = {
    "min_counts": Limit(0.5, "Ours: a dimmer gene is missing from most cells, even of its type."),
    "max_counts": Limit(None, "Bright markers are welcome when genes are read by eye."),
    "min_length": Limit(300, "About the shortest target that vendors accept (unverified)."),
    "max_genes": Limit(10, "Ours: two rounds of five amplifiers. Set more rounds for more genes."),
    "max_load": Limit(None, "Each gene has a colour of its own, so crowding hardly matters."),
}
_BY_EYE_FAMILIES = ("mitochondrial", "ribosomal", "ubiquitous")
_THOUSAND = Limit(1000, "The largest custom panels hold about 1,000 (unverified).")
_PRIME = Limit(100, "Prime takes 100 on top of its panel of 5,000 (unverified).")

PRESETS: dict[Platform, Preset] = {
    "xenium": Preset("Xenium v1", _XENIUM, max_add_on=100, has_designer=True, probe_sets=8),
    "xenium-prime": Preset(
        "Xenium Prime", {**_XENIUM, "max_genes": _PRIME}, has_designer=True, probe_sets=3
    ),
    "merscope": Preset(
        "MERSCOPE",
        {**_OTHER, "min_length": Limit(960, _MFISHTOOLS), "max_genes": _THOUSAND},
        tuple(FAMILY_SOURCES),
    ),
    "cosmx": Preset("CosMx", {**_OTHER, "max_genes": _THOUSAND}),
    "rnascope": Preset(
        "RNAscope",
        {**_BY_EYE, "max_genes": Limit(12, "Multiplex takes 4 and HiPlex 12 (second-hand).")},
        _BY_EYE_FAMILIES,
        usual_size=4,
        full_probe=1000,
    ),
    "hcr": Preset("HCR", _BY_EYE, _BY_EYE_FAMILIES, usual_size=4),
    "other": Preset("Other", _OTHER),
}
LARGEST_ZIP = 2_000  # In megabytes; beyond it a zip needs extensions that not every reader has.


def _as_limit(value: Any, about: ValidationInfo) -> float | str | None:
    name = str(about.field_name)
    if value in (None, 0 if name.startswith("min") else math.inf):
        return None
    if value == "auto":
        return "auto"
    with suppress(ValueError, TypeError):
        value = float(value)
    check_positive(name, value)
    return float(value)


def _families(text: str) -> list[str]:
    return [word for word in text.lower().replace(",", " ").split() if word != "none"]


Setting = Annotated[float | Literal["auto"] | None, BeforeValidator(_as_limit)]


@options
class PlatformSettings:
    """A limit is a number, "auto" for the platform's preset, or None."""

    max_load: Setting = option(
        "auto", "The crowding budget: the panel's most transcripts per 10,000 in any one type."
    )
    platform: Platform = option("xenium", "Sets the limits that are left at auto.")
    min_counts: Setting = option("auto", "A gene's brightest type needs this mean count.")
    max_counts: Setting = option("auto", "No type may pass this mean count of a gene.")
    min_length: Setting = option("auto", "The shortest gene, in nucleotides.")
    max_genes: Setting = option("auto", "The largest panel that can be ordered.")
    families: Literal["auto"] | Names = option(
        "auto",
        f"Gene families to avoid, among {', '.join(FAMILY_SOURCES)}.",
        CommandLine(words="NAMES", parse=_families),
    )
    rescue: Names = option(
        (), "Genes that may be chosen whatever rule they break, or family they are in.", GENES
    )
    designable: Mapping[str, str] = option(
        {},
        "The vendor's list of designable genes, from read_designable.",
        CommandLine(words="FILE", parse=read_designable),
        repr=False,
    )
    efficiency: float = option(1.0, "The share of the reference's counts that is detected.", gt=0)
    max_cells: int = option(
        50_000, "The most cells in the reference for the vendor; common types are sampled.", ge=1
    )
    max_megabytes: float = option(
        500.0, "The largest size of the reference for the vendor, in MB.", gt=0, le=LARGEST_ZIP
    )
    probe_sets: Mapping[str, PositiveInt] = option(
        {},
        "Xenium: a gene, and the number of probe sets to order for it. Fewer sets dim it.",
        CommandLine(words=("GENE", "SETS")),
    )
    base_probe_sets: Mapping[str, PositiveInt] = option(
        {},
        "Xenium: the base panel's numbers of probe sets, from read_probe_sets.",
        CommandLine("--base", parse=probe_sets_from),
        repr=False,
    )
    full_probe_sets: int | None = option(
        None, "Xenium: the probe sets of a gene that is not dimmed; else the platform's.", ge=1
    )

    def __post_init__(self) -> None:
        if unknown := [name for name in self.avoided if name not in FAMILY_SOURCES]:
            raise PanelsmithError(
                f"families must be among {', '.join(FAMILY_SOURCES)}; got {name_some(unknown)}."
            )
        low, high = self.limit("min_counts"), self.limit("max_counts")
        if low and high and low >= high:
            raise PanelsmithError(
                f"The lowest counts allowed ({low:g}) must be below the highest ({high:g}). "
                "Change one of the two."
            )

    @property
    def preset(self) -> Preset:
        return PRESETS[self.platform]

    @property
    def avoided(self) -> tuple[str, ...]:
        """The families to avoid."""
        return self.preset.families if self.families == "auto" else tuple(self.families)

    def limit(self, name: LimitName) -> float | None:
        """The value in force: the user's, or else the preset's."""
        value = getattr(self, name)
        return self.preset.limits[name].value if value == "auto" else value

    def source(self, name: LimitName) -> str:
        """Where the value in force comes from."""
        return self.preset.limits[name].source if getattr(self, name) == "auto" else "Your setting."


@options
class FishSettings(Imaging, PlatformSettings):
    """The platform's limits and, for genes that are read by eye, how they are imaged."""

    @property
    def by_eye(self) -> bool:
        return self.preset.usual_size is not None

    @property
    def full_sets(self) -> int:
        """The probe sets of a gene that is not dimmed."""
        return self.full_probe_sets or self.preset.probe_sets or 1

    def size_limit(self, *, on_base: bool) -> Limit:
        """How many genes can be ordered, alone or on top of a base panel."""
        if self.max_genes == "auto" and self.by_eye and self.rounds:
            return Limit(self.rounds * self.channel_count, "Your rounds hold that many.")
        add_on = self.preset.max_add_on if on_base and self.max_genes == "auto" else None
        return Limit(add_on or self.limit("max_genes"), self.source("max_genes"))
