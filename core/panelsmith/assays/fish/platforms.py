"""The limits of each FISH platform, and where each of them comes from.

None of them was tried on a vendor's portal, which is why all of them can be edited.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Platform = Literal["xenium", "merscope", "cosmx", "other"]
LimitName = Literal["min_counts", "max_counts", "min_length", "max_genes", "max_load"]

_ADVICE = "Advice for Xenium, read second-hand; not a ban."
_MFISHTOOLS = "The Allen Institute's mfishtools, not the vendor."


@dataclass(frozen=True)
class Family:
    """Genes whose whole symbol matches `pattern`, in any letter case."""

    title: str
    members: str
    pattern: str
    source: str = _ADVICE


# R turns the hyphen of a symbol into a dot, and Seurat swaps it with an underscore.
FAMILIES = {
    "mitochondrial": Family("Mitochondrial", "the MT- genes", r"MT[-._].+"),
    "ribosomal": Family(
        "Ribosomal protein",
        "the RPL and RPS proteins",
        r"(?:RP[LS]\d{1,2}(?:[AXY]?L?\d?|RT)|RPLP\d|RPSA|FAU|UBA52)(?:P\d+|[-._]PS\d*)?",
    ),
    "mhc": Family(
        "HLA or H2",
        "the HLA genes, or H2 in mouse",
        r"HLA[-._](?:[A-Z]|D[A-Z]{2}\d?)|H2[-._](?:[KDLQTM][\d.]*|[AEO][AB]\d?|DM[AB]\d?)",
    ),
    "ubiquitous": Family(
        "High everywhere",
        "ACTB, B2M, EEF1A1, GAPDH, NEAT1 and MALAT1",
        r"ACTB|B2M|EEF1A1|GAPDH|NEAT1|MALAT1",
        f"{_ADVICE} We add MALAT1.",
    ),
    "linc": Family("LINC", "the non-coding LINC genes", r"LINC[-._\d].*", _MFISHTOOLS),
}


@dataclass(frozen=True)
class Limit:
    """A threshold, or None for no rule, and the reason to believe it."""

    value: float | None
    source: str


@dataclass(frozen=True)
class Preset:
    """`max_add_on` takes the place of `max_genes` when there is a base panel."""

    title: str
    limits: Mapping[LimitName, Limit]
    families: tuple[str, ...]
    max_add_on: int | None = None


_NOTE = "10x note CG000643, read second-hand"
_BORROWED = "Borrowed from Xenium: none was found for this platform."
_USUAL_FAMILIES = ("mitochondrial", "ribosomal", "mhc", "ubiquitous")

_XENIUM: dict[LimitName, Limit] = {
    "min_counts": Limit(0.1, f"{_NOTE}."),
    "max_counts": Limit(100, f"{_NOTE}; 50 for a Chromium v2 reference."),
    "min_length": Limit(None, "No figure was found for this platform."),
    "max_genes": Limit(480, "Xenium takes 480 alone, or 100 on a base panel (unverified)."),
    "max_load": Limit(
        3000,
        "Ours: no vendor figure was found. It leaves room for a base panel and 100 more genes.",
    ),
}
_OTHER: dict[LimitName, Limit] = {
    **_XENIUM,
    "min_counts": Limit(0.1, _BORROWED),
    "max_counts": Limit(100, _BORROWED),
    "max_genes": Limit(None, "Enter your platform's."),
}
_THOUSAND = Limit(1000, "The largest panels hold about 1,000 (unverified).")

PRESETS: dict[Platform, Preset] = {
    "xenium": Preset("Xenium", _XENIUM, _USUAL_FAMILIES, max_add_on=100),
    "merscope": Preset(
        "MERSCOPE",
        {
            **_OTHER,
            "min_length": Limit(960, _MFISHTOOLS),
            "max_genes": _THOUSAND,
        },
        (*_USUAL_FAMILIES, "linc"),
    ),
    "cosmx": Preset("CosMx", {**_OTHER, "max_genes": _THOUSAND}, _USUAL_FAMILIES),
    "other": Preset("Other", _OTHER, _USUAL_FAMILIES),
}
