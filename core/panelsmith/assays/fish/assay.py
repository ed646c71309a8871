"""What FISH asks of a panel."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ValidationInfo

from panelsmith.assays.fish.crowding import budget_in_force, crowding_budget, crowding_notes
from panelsmith.assays.fish.platforms import FAMILIES, PRESETS, LimitName, Platform, Preset
from panelsmith.assays.fish.rules import screen_genes
from panelsmith.assays.fish.vendor_names import read_designable
from panelsmith.errors import PanelsmithError, name_some
from panelsmith.options import CommandLine, Names, check_positive, option, options
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import GENES, Assay, AssayLimits

LARGEST_ZIP = 2_000  # In megabytes; beyond it a zip needs extensions that not every reader has.


def _limit(value: Any, about: ValidationInfo) -> float | str | None:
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


Setting = Annotated[float | Literal["auto"] | None, BeforeValidator(_limit)]


@options
class Fish(Assay):
    """A FISH experiment. A limit is a number, "auto" for the platform's preset, or None."""

    kind: ClassVar[str] = "fish"

    max_load: Setting = option("auto", "The panel's most transcripts per 10,000 in any one type.")
    platform: Platform = option("xenium", "Sets the limits that are left at auto.")
    min_counts: Setting = option("auto", "A gene's brightest type needs this mean count.")
    max_counts: Setting = option("auto", "No type may pass this mean count of a gene.")
    min_length: Setting = option("auto", "The shortest gene, in nucleotides.")
    max_genes: Setting = option("auto", "The largest panel that can be ordered.")
    families: Literal["auto"] | Names = option(
        "auto",
        f"Gene families to avoid, among {', '.join(FAMILIES)}.",
        CommandLine(words="NAMES", parse=_families),
    )
    rescue: Names = option((), "Genes that may be chosen whatever rule they break.", GENES)
    designable: Mapping[str, str] = option(
        {},
        "The vendor's list of designable genes, from read_designable.",
        CommandLine(words="FILE", parse=read_designable),
        repr=False,
    )
    efficiency: float = option(1.0, "The share of the reference's counts that is detected.", gt=0)
    max_cells: int = option(50_000, "The most cells in the reference for Xenium.", ge=1)
    max_megabytes: float = option(
        500.0, "The largest size of that reference.", gt=0, le=LARGEST_ZIP
    )

    def __post_init__(self) -> None:
        if unknown := [name for name in self.avoided if name not in FAMILIES]:
            raise PanelsmithError(
                f"families must be among {', '.join(FAMILIES)}; got {name_some(unknown)}."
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

    def most_genes(self, *, on_base: bool) -> float | None:
        """How many genes can be ordered, alone or on top of a base panel."""
        add_on = self.preset.max_add_on if on_base and self.max_genes == "auto" else None
        return add_on or self.limit("max_genes")

    def limits(self, reference: Reference) -> AssayLimits:
        """The genes that may be chosen from this reference, and the crowding budget."""
        screen = screen_genes(reference, self)
        notes = [*screen.notes, *crowding_notes(reference, self)]
        if self.efficiency > 1 or (self.efficiency < 1 and not reference.has_counts):
            notes.append(
                f"The detection efficiency of {self.efficiency:g} has no effect: it works by "
                "thinning counts, so it needs counts and a value under 1."
            )
        budget = crowding_budget(reference, self)
        return AssayLimits(screen.allowed, budget, min(self.efficiency, 1.0), tuple(notes))

    def describe(self, reference: Reference) -> list[str]:
        limits = {
            "mean counts per cell of at least {:g} in some type": self.limit("min_counts"),
            "at most {:g} in any type": self.limit("max_counts"),
            "transcripts of at least {:g} nucleotides": self.limit("min_length"),
            "a summed load of at most {:g} per 10,000 in each type": budget_in_force(
                reference, self
            ),
            "a detection efficiency of {:g}": self.efficiency,
        }
        stated = [words.format(value) for words, value in limits.items() if value is not None]
        avoided = (
            f" These gene families were avoided: {name_some(self.avoided)}." if self.avoided else ""
        )
        return [f"The limits set for FISH ({self.platform}) were {name_some(stated)}.{avoided}"]
