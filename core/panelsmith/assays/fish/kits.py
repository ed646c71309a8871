"""The kits of RNAscope and HCR, and the rounds and channels that a user has with one."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.genes.lists import genes_from
from panelsmith.options import CommandLine, as_names, option, options

KitName = Literal["multiplex", "hiplex", "hcr"]

MOST_PLANNED = 48
"""Four hybridisations of HiPlex's twelve. Larger panels are decoded, and need no plan."""
STOKES_SHIFT = 25
"""Opal and Vivid dyes are named for their emission, and others for a line about 25 nm below it."""
EMISSION = {
    "blue": 460,
    **dict.fromkeys(("fitc", "fluorescein", "gfp", "cy2", "green"), 520),
    **dict.fromkeys(("cy3", "tritc", "rfp", "orange", "yellow"), 570),
    **dict.fromkeys(("texasred", "txred", "mcherry", "cy3.5", "red"), 615),
    **dict.fromkeys(("cy5", "farred"), 670),
    "cy5.5": 700,
    **dict.fromkeys(("cy7", "nearinfrared", "nir"), 775),
}
BACKGROUND = {520: 1.0, 570: 0.3, 620: 0.15, 670: 0.0, 700: 0.0, 775: 0.6}
"""By emission in nm. Tissue glows most in green, and most cameras are weak in the near infrared."""
SAME_COLOUR = 30
"""Dyes whose emission is at most so many nm apart are seen through one filter."""
INSEPARABLE = 15
"""Closer than this, in nm, not even a spectral detector parts two dyes."""


@dataclass(frozen=True)
class Kit:
    """Probes are sold with one of the `tags`, which the vendor calls a `tag_word`.

    `dyes` are those of the whole kit, in the order in which a smaller set takes them. If
    `tag_is_place`, a tag fixes the round and the dye; otherwise any tag can have any dye. `facts`
    says what we assume about the kit, and how sure each point is.
    """

    title: str
    tag_word: str
    tags: tuple[str, ...]
    dyes: tuple[str, ...]
    between_rounds: str
    facts: str
    tag_is_place: bool = False


KITS: dict[KitName, Kit] = {
    "multiplex": Kit(
        "RNAscope Multiplex",
        "probe channel",
        ("C1", "C2", "C3", "C4"),
        ("Opal 520", "Opal 570", "Opal 690", "Opal 620"),
        "The kit has one round, so each further round needs another section or your own stripping.",
        "The kit takes four probes, sold as C1 to C4, each with any dye (second-hand). We take a "
        "catalogue name without a suffix to mean C1 (unverified).",
    ),
    "hiplex": Kit(
        "RNAscope HiPlex",
        "tail",
        tuple(f"T{number}" for number in range(1, 13)),
        ("488", "550", "650", "750"),
        "Between rounds, cleave the dyes. Image DAPI in every round, to align the rounds.",
        "The kit takes twelve probes, sold as T1 to T12, in three or four colours (second-hand). "
        "We assume that the tails run through the dyes round by round (unverified), so compare the "
        "grid with your kit's manual before you order.",
        tag_is_place=True,
    ),
    "hcr": Kit(
        "HCR",
        "amplifier",
        ("B1", "B2", "B3", "B4", "B5"),
        ("488", "546", "647", "594", "750"),
        "Between rounds, strip the probes. Image DAPI in every round, to align the rounds.",
        "Each gene takes one amplifier, B1 to B5, as in open probe designers. The dyes, and that "
        "an amplifier can be used again after stripping, are unverified.",
    ),
}
USUAL_CHANNELS = 4


def _entries(value: Any) -> tuple[str, ...]:
    """Names, from a list or from text with commas."""
    entries = re.split(r"[,;\n]", value) if isinstance(value, str) else as_names(value)
    return as_names(filter(None, map(str.strip, entries)))


def _channels(value: Any) -> int | tuple[str, ...] | None:
    """A small number counts the channels; a larger one, such as 488, names one. DAPI is none."""
    names = tuple(name for name in _entries(value) if name.lower() not in ("dapi", "hoechst"))
    if len(names) == 1 and re.fullmatch(r"-?\d\d?(\.\d+)?|True|False", names[0]):
        if not names[0].isdigit() or not int(names[0]):
            raise PanelsmithError(f"channels must be 1 or more, or their names; got {value!r}.")
        return int(names[0])
    return names or None


Entries = Annotated[Sequence[str], BeforeValidator(_entries)]
Tag = Annotated[str, AfterValidator(lambda tag: tag.strip(" -").upper())]
LISTED = CommandLine(words="NAMES", parse=_entries)


@options
class Imaging:
    """How a few genes are imaged with RNAscope or HCR."""

    kit: Literal["auto", "multiplex", "hiplex", "hcr"] = option(
        "auto", "RNAscope Multiplex, RNAscope HiPlex or HCR; else the one that fits the genes."
    )
    channels: Annotated[int | tuple[str, ...] | None, BeforeValidator(_channels)] = option(
        None,
        "Your microscope's channels besides DAPI: how many of the kit's, or their names, such as "
        "'488, Cy3, Opal 690'.",
    )
    rounds: int | None = option(
        None, "The rounds of imaging; else as few as hold the genes.", ge=1, le=MOST_PLANNED
    )
    owned_probes: Mapping[str, Tag] = option(
        {},
        "A gene whose probe you own, and its channel, tail or amplifier: C2, T5 or B3.",
        CommandLine("--owned-probe", ("GENE", "TAG")),
    )
    in_round: Mapping[str, int] = option(
        {}, "A gene, and the round that it must be in.", CommandLine(words=("GENE", "ROUND"))
    )
    in_channel: Mapping[str, str] = option(
        {}, "A gene, and the channel that it must be in.", CommandLine(words=("GENE", "CHANNEL"))
    )
    read_together: Annotated[Sequence[Entries], AfterValidator(tuple)] = option(
        (),
        "Groups of genes that you will compare in one image. Each group shares a round.",
        CommandLine(words="GENES", parse=lambda text: [genes_from(text)]),
    )
    background: Mapping[str, float] = option(
        {},
        "A channel, and how hard a dim gene is to see in it: 0 as in far red, 1 as in green.",
        CommandLine(words=("CHANNEL", "LEVEL")),
    )
    probe_tags: Entries = option(
        (),
        "Your kit's probe channels, tails or amplifiers, if not the usual ones. HiPlex's run "
        "through your channels, round by round.",
        LISTED,
    )
    positive_controls: Entries = option(
        ("POLR2A", "PPIB", "UBC"), "The genes of the positive control, dimmest first.", LISTED
    )
    negative_control: str = option("dapB", "The probe of the negative control.", min_length=1)

    @property
    def channel_count(self) -> int:
        channels = self.channels or USUAL_CHANNELS
        return channels if isinstance(channels, int) else len(channels)


@dataclass(frozen=True, eq=False)
class Layout:
    """The places for genes: `rounds` by `channels`, which run from green to infrared.

    Each channel has its `emission` in nm and its `background`. Where a tag fixes the place,
    `tags` has one for every place, round by round.
    """

    kit: Kit
    channels: tuple[str, ...]
    emission: np.ndarray
    background: np.ndarray
    rounds: int
    tags: tuple[str, ...]
    notes: tuple[str, ...]

    def channel(self, name: str) -> int:
        """The position of the channel with this name, or else of this colour."""
        names, gaps = [*map(str.casefold, self.channels)], abs(self.emission - emission_of(name))
        if name.strip().casefold() in names:
            return names.index(name.strip().casefold())
        if gaps.min() <= SAME_COLOUR:
            return int(gaps.argmin())
        among = name_all(self.channels)
        raise PanelsmithError(f"There is no channel '{name}'. Choose among {among}.")

    @property
    def rounds_per_hybridisation(self) -> int:
        """Where a tag fixes the place, the probes of so many rounds go on the section at once."""
        return max(len(set(self.tags)) // len(self.channels), 1)

    @property
    def title(self) -> str:
        size = f"{counted(self.rounds, 'round')} of {counted(len(self.channels), 'channel')}"
        return f"{self.kit.title}, {size}"


def emission_of(name: str) -> float:
    """The wavelength in nm at which a channel or dye of this name is seen; NaN if unknown."""
    text = re.sub(r"[\s_-]", "", name.lower())
    if number := re.search(r"(?<!\d)[4-8]\d\d(?!\d)", text):
        return int(number[0]) + (0 if re.search("opal|vivid", text) else STOKES_SHIFT)
    return EMISSION.get(text, math.nan)


def kit_for(imaging: Imaging, platform: str, genes: int) -> Kit:
    """The user's kit. For RNAscope it is else HiPlex, unless one round holds the genes."""
    if imaging.kit != "auto" or platform == "hcr":
        return KITS["hcr" if imaging.kit == "auto" else imaging.kit]
    for kit in KITS.values():
        if set(imaging.owned_probes.values()) & set(kit.tags):
            return kit
    one_round = genes <= imaging.channel_count and imaging.rounds in (None, 1)
    return KITS["multiplex" if one_round else "hiplex"]


def layout_for(imaging: Imaging, platform: str, genes: int) -> Layout:
    """The kit, channels and rounds for this many genes. Refuses what cannot hold them."""
    if genes > MOST_PLANNED:
        raise PanelsmithError(
            f"A plan of rounds and channels takes up to {MOST_PLANNED} genes, base panel included; "
            f"this one has {genes:,}. Lower m, or choose a platform such as Xenium or MERSCOPE."
        )
    kit = kit_for(imaging, platform, genes)
    channels, emission, notes = _spectrum(imaging, kit)
    rounds = imaging.rounds or math.ceil(genes / len(channels))
    if genes > rounds * len(channels):
        raise PanelsmithError(
            f"{counted(genes, 'gene')} do not fit in {counted(rounds, 'round')} of "
            f"{counted(len(channels), 'channel')}. Allow more rounds, or take fewer genes."
        )
    tags = tuple(tag.upper() for tag in imaging.probe_tags) or kit.tags
    if kit.tag_is_place:
        tags = tags if imaging.probe_tags else _tails(kit, emission)
        if genes > len(tags):
            notes.append(
                f"With these channels one hybridisation takes {len(tags)} probes. Further rounds "
                "use the tails again, after you strip the section and hybridise anew (unverified)."
            )
        # One block of tails for each round. Blocks with an owned tail are used first.
        blocks = np.resize(tags, (math.ceil(len(tags) / len(channels)), len(channels)))
        is_owned = np.isin(blocks, list(imaging.owned_probes.values())).any(axis=1)
        rounds = imaging.rounds or max(rounds, int(is_owned.sum()))
        blocks = blocks[np.sort(np.argsort(~is_owned, kind="stable")[:rounds])]
        tags = tuple(np.resize(blocks, rounds * len(channels)).tolist())
    background = np.interp(emission, list(BACKGROUND), list(BACKGROUND.values()))
    layout = Layout(kit, channels, emission, background, rounds, tags, tuple(notes))
    background[[*map(layout.channel, imaging.background)]] = [*imaging.background.values()]
    return layout


def _spectrum(imaging: Imaging, kit: Kit) -> tuple[tuple[str, ...], np.ndarray, list[str]]:
    """The channels from green to infrared, the emission of each, and what was assumed."""
    asked = imaging.channel_count
    names = imaging.channels if isinstance(imaging.channels, tuple) else kit.dyes[:asked]
    if asked > (most := min(len(names), len(imaging.probe_tags or kit.dyes))):
        raise PanelsmithError(
            f"{kit.title} has {most} channels in a round; got {asked}. Use fewer channels and more "
            f"rounds, or name your own channels and a {kit.tag_word} for each."
        )
    emission, notes = np.array([emission_of(name) for name in names], dtype=float), []
    if unknown := [name for name in names if math.isnan(emission_of(name))]:
        emission = np.linspace(min(BACKGROUND), EMISSION["farred"], len(names))
        notes.append(
            f"The colour of {name_some(unknown)} is not known, so your channels are taken to run "
            "from green to far red as you listed them. Put the wavelength in each name to be sure."
        )
    order = np.argsort(emission, kind="stable")
    for k in np.flatnonzero(np.diff(emission[order]) < INSEPARABLE):
        pair = name_all(names[at] for at in order[k : k + 2])
        raise PanelsmithError(f"The channels {pair} are one colour. Keep one of them.")
    return tuple(names[k] for k in order), emission[order], notes


def _tails(kit: Kit, emission: np.ndarray) -> tuple[str, ...]:
    """The tails that these channels can see, in the kit of three colours if that has them all."""
    dyes = np.array([emission_of(dye) for dye in kit.dyes])
    seen = abs(emission[:, None] - dyes).argmin(axis=1)
    if len(set(seen)) < len(seen):
        seen = np.arange(len(seen))
    return tuple(np.reshape(kit.tags, (-1, max(3, seen.max() + 1)))[:, seen].ravel().tolist())
