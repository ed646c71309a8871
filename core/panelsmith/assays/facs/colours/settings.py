"""The user's choices about colours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator

from panelsmith.assays.facs.assay import ANTIBODIES, Entries
from panelsmith.assays.facs.colours.cytometers import (
    USUAL_CYTOMETER,
    checked_cytometer,
    cytometer_from,
    presets,
)
from panelsmith.options import CommandLine, option, options


@options
class ColourSettings:
    """The markers to colour, and the cytometer."""

    markers: Entries = option(
        (),
        "The markers of an analysis panel. One written with a dye, such as CD4 APC, keeps it, so "
        "you can have your own panel checked.",
        ANTIBODIES,
    )
    cytometer: Annotated[str, AfterValidator(checked_cytometer)] = option(
        USUAL_CYTOMETER,
        f"One of {', '.join(presets())}; or your own layout, as a file or with one laser a line.",
        CommandLine(words="NAME_OR_FILE", parse=cytometer_from),
    )
    spectral: bool | None = option(
        None,
        "Whether the cytometer unmixes spectra; else judged by its number of detectors.",
        CommandLine(words="YES_OR_NO"),
    )
    fixed: Mapping[str, str] = option(
        {}, "A marker, and the dye that it must have.", CommandLine("--fix", ("MARKER", "DYE"))
    )
    dump: Entries = option((), "Markers of unwanted cells, to share one colour.", ANTIBODIES)
    viability: str = option(
        "auto", "The viability dye: auto, none, or a name such as DAPI.", CommandLine(words="DYE")
    )
    levels: Mapping[str, Literal["dim", "medium", "bright"]] = option(
        {},
        "A marker, and whether it is dim, medium or bright, if you know better than the reference.",
        CommandLine("--level", ("MARKER", "LEVEL")),
    )
