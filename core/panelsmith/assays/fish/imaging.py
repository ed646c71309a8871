"""Plan the rounds and channels in which RNAscope or HCR images a panel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, permutations
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from panelsmith.assays.fish.kits import Imaging, Layout, layout_for
from panelsmith.assays.fish.placement import Placement, PlacementCosts, place_genes
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.rules import why_no_molecules
from panelsmith.assays.fish.vendor_names import matched, panel_names
from panelsmith.errors import PanelsmithError, name_all, name_some
from panelsmith.options import declared
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.selection.markers import markers_by_type
from panelsmith.selection.panel import Panel

BRIGHT_COUNTS = 10.0
"""A gene with more counts per cell is drawn to a channel with background, a dimmer one away."""
DIM_COUNTS = 4.0
"""Under so many dots in a cell, background can hide a gene."""
HIGH_BACKGROUND = 0.5
ON_SHARE = 0.2
"""A gene is on where it has this share of its highest level. Less is mostly ambient RNA."""
BLEED_RATIO = 10.0
"""From this ratio, the little light that passes a neighbour's filter rivals the neighbour's own."""
HARMLESS_RATIO = 3.0
"""The cost of bleeding starts here, so that no plan sits just under `BLEED_RATIO` for nothing."""
NEIGHBOUR_NM = 110  # Channels whose emission is further apart do not bleed into each other.
BLEED_COST, SAME_TYPE_COST, GROUP_COST = 4.0, 1.0, 100.0
"""The costs of a tenfold brighter neighbour, of splitting a type's markers between rounds, and of
splitting two genes that are read together. A gene in green costs 1 for each tenfold of dimness."""
PREFIXES = {"human": "Hs-", "mouse": "Mm-"}


class Risk(NamedTuple):
    """What may go wrong for a `gene`.

    "background": it is dim, and its channel has much background. "bleed": the `other` gene in the
    next channel is `ratio` times brighter in a `cell_type`. "apart": it is to be read with the
    `other`, which is in another round.
    """

    kind: Literal["background", "bleed", "apart"]
    gene: str
    other: str = ""
    cell_type: str = ""
    ratio: float = np.nan


@dataclass(frozen=True, eq=False)
class ImagingPlan:
    """`table` has a row for each `gene`, by `round` (from 1) and `channel`.

    Its other columns are the `tag` (C2, T5 or B3), the `probe` as it is sold, whether it is
    `owned` or was `fixed` by the user, the types that it is `on_in`, and its `brightness`, in the
    `unit`. `levels` is types by genes, as a share of each gene's highest level, with the design's
    `targets` first. `controls` has a row for each probe of a control slide. The plan is `proven`
    if no other costs less.
    """

    table: pd.DataFrame
    controls: pd.DataFrame
    levels: pd.DataFrame
    targets: tuple[str, ...]
    risks: tuple[Risk, ...]
    layout: Layout
    unit: str
    proven: bool
    notes: tuple[str, ...]

    @property
    def order(self) -> pd.DataFrame:
        """Each `probe` to buy or to take from the freezer, its `use`, `round` and `channel`."""
        use = np.where(self.table["owned"], "target, already owned", "target")
        rows = pd.concat([self.table.assign(use=use), self.controls], ignore_index=True)
        columns = ["probe", "use", "gene", "tag", "round", "channel"]
        return rows[columns].astype({"round": "Int64"}).fillna({"channel": ""})


@dataclass(frozen=True, eq=False)
class _Imaged:
    """The genes to image: their `names` in the panel, and arrays of types by these genes.

    `counts` are 0 for a gene that the reference lacks. `levels` are shares of a gene's highest.
    """

    reference: Reference
    names: list[str]
    symbols: list[str]
    counts: np.ndarray
    levels: np.ndarray

    def find(self, entries: Sequence[str]) -> dict[str, int]:
        """The position of each entry that names one of these genes. Its own spelling wins."""
        known = {n.casefold(): k for ns in (self.symbols, self.names) for k, n in enumerate(ns)}
        meant = matched(self.reference, entries).matched
        names = ((e, name.casefold()) for e in entries for name in (meant.get(e, e), e))
        return {entry: known[name] for entry, name in names if name in known}

    def chosen(self, choices: Mapping[str, Any]) -> dict[int, Any]:
        """The user's choices by position, without those for other genes."""
        return {place: choices[entry] for entry, place in self.find(list(choices)).items()}

    @cached_property
    def ratios(self) -> np.ndarray:
        """Types by genes by genes: how many times brighter the first is, where both are on."""
        counts = np.where(self.levels >= ON_SHARE, self.counts, np.nan)
        return np.nan_to_num(counts[:, :, None] / counts[:, None].clip(1e-9))


@public(Imaging)
def plan_imaging(reference: Reference, panel: Panel, **options: Any) -> ImagingPlan:
    """Give each gene of a small panel its round, channel and probe, for RNAscope or HCR.

    Bright genes go where tissue glows, a bright gene is not beside a dim one in the same cells,
    and genes that are read together share a round. A base panel is imaged too.
    Options that are not given are those of the panel's `Fish` assay.
    """
    if not isinstance(reference, Reference) or not isinstance(panel, Panel):
        raise PanelsmithError("Give a Reference from load_reference, then a Panel.")
    fish = panel.design.assay if isinstance(panel.design.assay, FishSettings) else FishSettings()
    imaging = Imaging(**{name: getattr(fish, name) for name in declared(Imaging)} | options)
    imaged, layout = _imaged(reference, panel), layout_of(reference, panel, imaging, fish.platform)
    owned = imaged.chosen(imaging.owned_probes)
    costs = _costs(imaged, panel, layout, [*imaging.read_together, *panel.design.together])
    costs = _with_choices(costs, imaged, imaging, layout, owned)
    fixed = dict.fromkeys([*imaging.owned_probes, *imaging.in_round, *imaging.in_channel])
    if (placement := place_genes(costs)) is None:
        raise PanelsmithError(
            f"No plan keeps the places of {name_all(fixed)} in {layout.title}: two of them need "
            f"the same place or {layout.kit.tag_word} in one round. Free one, or allow more rounds."
        )
    notes, symbols = list(layout.notes), np.array(imaged.symbols)
    named = dict.fromkeys(chain(fixed, *imaging.read_together))
    if outside := [entry for entry in named if not imaged.find([entry])]:
        notes.append(f"Not in the panel, so not placed: {name_some(outside)}.")
    if len(unknown := symbols[~imaged.counts.any(axis=0)]):
        notes.append(f"The reference does not tell how bright these are: {name_some(unknown)}.")
    if untagged := [symbols[k] for k in range(len(panel.genes), len(symbols)) if k not in owned]:
        notes.append(
            f"Say which {layout.kit.tag_word} you own of {name_some(untagged)}, of the base panel. "
            "Until then the order lists them as probes to buy."
        )
    moved = {*imaged.chosen(imaging.in_round), *imaged.chosen(imaging.in_channel)}
    table = _table(imaged, panel, layout, placement, owned)
    table["fixed"] = table.index.isin(moved)
    levels = pd.DataFrame(imaged.levels, list(reference.types), imaged.symbols)
    return ImagingPlan(
        table=table.reset_index(drop=True),
        controls=_controls(imaging, layout, set(table["tag"]), reference.genes.species),
        levels=levels.loc[list(dict.fromkeys([*panel.wanted, *reference.types])), table["gene"]],
        targets=tuple(panel.design.targets),
        risks=tuple(_risks(imaged, layout, costs, placement)),
        layout=layout,
        unit="counts per 10,000" if why_no_molecules(reference) else "counts per cell",
        proven=placement.proven,
        notes=tuple(notes),
    )


def imaged_genes(reference: Reference, panel: Panel) -> list[str]:
    """Every gene that takes a channel: the panel, then the base panel, known to the file or not."""
    return [*panel.genes, *panel.base, *matched(reference, panel.design.base).unmatched]


def layout_of(reference: Reference, panel: Panel, imaging: Imaging, platform: str) -> Layout:
    """The kit, channels and rounds for a panel. Owned probes of other genes are ignored."""
    imaged = _imaged(reference, panel)
    owned = {gene: imaging.owned_probes[gene] for gene in imaged.find(list(imaging.owned_probes))}
    layout = layout_for(replace(imaging, owned_probes=owned), platform, len(imaged.names))
    for gene, tag in owned.items():
        if tag not in layout.tags:
            raise PanelsmithError(
                f"{layout.title} has no {layout.kit.tag_word} '{tag}' for {gene}. Choose among "
                f"{name_all(dict.fromkeys(layout.tags))}, or change the kit, rounds or channels."
            )
    return layout


def _imaged(reference: Reference, panel: Panel) -> _Imaged:
    names = imaged_genes(reference, panel)
    if not reference.transform.is_rna:
        raise PanelsmithError("A plan of rounds and channels needs a reference of RNA.")
    summary, columns = reference.summary, reference.genes.names.get_indexer(names)
    counts = summary.per_10k if why_no_molecules(reference) else summary.raw_mean
    # The mean of the logarithms is far less sensitive to a few doublets than the mean count.
    typical = np.expm1(summary.mean[:, columns].clip(0)) * (columns >= 0)
    return _Imaged(
        reference,
        names,
        list(panel_names(reference, panel.design).labels(names).values()),
        counts[:, columns] * (columns >= 0),
        typical / typical.max(axis=0).clip(1e-9),
    )


def _costs(
    imaged: _Imaged, panel: Panel, layout: Layout, groups: list[Sequence[str]]
) -> PlacementCosts:
    genes, peak = len(imaged.names), imaged.counts.max(axis=0)
    dimness = np.log10(BRIGHT_COUNTS / np.where(peak > 0, peak, BRIGHT_COUNTS))
    bleed = BLEED_COST * np.log10((imaged.ratios.max(axis=0) / HARMLESS_RATIO).clip(1))
    beside, apart = np.triu(bleed + bleed.T, 1), np.zeros((genes, genes))
    for _, markers in markers_by_type(imaged.reference, panel).groupby("cell_type")["gene"]:
        first, *others = map(imaged.names.index, markers)
        for other in others:
            apart[min(first, other), max(first, other)] += SAME_TYPE_COST / len(others)
    for group in groups:
        for pair in combinations(sorted(set(imaged.find(group).values())), 2):
            apart[pair] += GROUP_COST
    adjacent = np.eye(len(layout.channels), k=1, dtype=bool)
    near = abs(np.subtract.outer(layout.emission, layout.emission)) <= NEIGHBOUR_NM
    allowed = np.ones((genes, layout.rounds, len(layout.channels)), dtype=bool)
    channel = np.outer(dimness, layout.background)
    return PlacementCosts(channel, beside, apart, near & (adjacent | adjacent.T), allowed)


def _with_choices(
    costs: PlacementCosts, imaged: _Imaged, imaging: Imaging, layout: Layout, owned: dict[int, str]
) -> PlacementCosts:
    """Allow each gene only the places that the user, or a probe that they own, leaves it."""
    allowed = costs.allowed.copy()
    for gene, number in imaged.chosen(imaging.in_round).items():
        if not 1 <= number <= layout.rounds:
            raise PanelsmithError(
                f"{imaged.symbols[gene]} is to be in round {number}, but the plan is for "
                f"{layout.title}. Move the gene, or allow more rounds."
            )
        allowed[gene, np.arange(layout.rounds) != number - 1] = False
    for gene, name in imaged.chosen(imaging.in_channel).items():
        allowed[gene, :, np.arange(len(layout.channels)) != layout.channel(name)] = False
    if not layout.kit.tag_is_place:
        sharing = ([gene for gene in owned if owned[gene] == tag] for tag in layout.tags)
        return replace(costs, allowed=allowed, exclusive=tuple(filter(None, sharing)))
    for gene, tag in owned.items():
        allowed[gene] &= np.reshape(layout.tags, allowed.shape[1:]) == tag
        if not allowed[gene].any():
            raise PanelsmithError(
                f"Your probe for {imaged.symbols[gene]} has the tail {tag}, which fixes its round "
                "and channel. Let it stay there, or order a new probe."
            )
    return replace(costs, allowed=allowed)


def _tags(layout: Layout, placement: Placement, owned: dict[int, str]) -> list[str]:
    """Each gene's tag. A channel keeps its tag if it can, so one amplifier serves every round."""
    if layout.kit.tag_is_place:
        by_place = np.reshape(layout.tags, (layout.rounds, -1))
        return by_place[placement.rounds, placement.channels].tolist()
    tags, usual = dict(owned), {placement.channels[gene]: tag for gene, tag in owned.items()}
    for gene in np.lexsort((placement.channels, placement.rounds)).tolist():
        taken = {tags[g] for g in tags if placement.rounds[g] == placement.rounds[gene]}
        own = usual.get(placement.channels[gene])
        free = (tag for tag in layout.tags if tag not in taken)
        tags[gene] = owned.get(gene) or min(free, key=lambda t: (t != own, t in usual.values()))
        usual.setdefault(placement.channels[gene], tags[gene])
    return [tags[gene] for gene in range(len(tags))]


def _probe(symbol: str, tag: str, layout: Layout, species: str | None) -> str:
    if layout.kit.tag_word == "amplifier":
        return f"{symbol} ({', '.join(filter(None, [species, tag]))})"
    return f"{PREFIXES.get(species or '', '')}{symbol}-{tag}"


def _table(
    imaged: _Imaged, panel: Panel, layout: Layout, placement: Placement, owned: dict[int, str]
) -> pd.DataFrame:
    reference, tags = imaged.reference, _tags(layout, placement, owned)
    named = panel_names(reference, panel.design).of(imaged.names)
    # A catalogue goes by today's symbols, and a transgene such as GFP is of no species.
    sold = named["todays"].where(named["todays"] != "", named["symbol"])
    is_native = named.index.isin(reference.genes.names) | (named["id"] != "")
    species = [reference.genes.species if native else None for native in is_native]
    on_in = [
        [reference.types[code] for code in np.argsort(-levels) if levels[code] >= ON_SHARE]
        for levels in imaged.levels.T
    ]
    table = pd.DataFrame(
        {
            "gene": imaged.symbols,
            "round": placement.rounds + 1,
            "channel": [layout.channels[channel] for channel in placement.channels],
            "tag": tags,
            "probe": [_probe(s, t, layout, n) for s, t, n in zip(sold, tags, species, strict=True)],
            "todays_symbol": sold.to_numpy(),
            "on_in": [name_some(types, 3) for types in on_in],
            "brightness": np.where(imaged.counts.any(axis=0), imaged.counts.max(axis=0), np.nan),
            "owned": [gene in owned for gene in range(len(tags))],
        }
    )
    return table.iloc[np.lexsort((placement.channels, placement.rounds))].copy()


def _controls(
    imaging: Imaging, layout: Layout, used: set[str], species: str | None
) -> pd.DataFrame:
    """The negative on every tag in use, and one positive gene on each of the first tags."""
    tags = sorted(dict.fromkeys(layout.tags), key=lambda tag: tag not in used)
    tags = tags[: max(len(used), len(layout.channels))]
    genes = map(str.capitalize if species == "mouse" else str, imaging.positive_controls)
    positive, negative = zip(genes, tags, strict=False), imaging.negative_control
    rows = [(_probe(g, t, layout, species), "positive control", g, t) for g, t in positive]
    rows += [(_probe(negative, t, layout, None), "negative control", negative, t) for t in tags]
    return pd.DataFrame(rows, columns=["probe", "use", "gene", "tag"])


def _risks(
    imaged: _Imaged, layout: Layout, costs: PlacementCosts, placement: Placement
) -> Iterator[Risk]:
    symbols, rounds, channels = imaged.symbols, placement.rounds, placement.channels
    for gene, peak in enumerate(imaged.counts.max(axis=0)):
        if 0 < peak < DIM_COUNTS and layout.background[channels[gene]] >= HIGH_BACKGROUND:
            yield Risk("background", symbols[gene])
    for gene, other in permutations(range(len(symbols)), 2):
        code = imaged.ratios[:, other, gene].argmax()
        name, ratio = imaged.reference.types[code], float(imaged.ratios[code, other, gene])
        if rounds[gene] != rounds[other]:
            if costs.apart[gene, other] >= GROUP_COST:
                yield Risk("apart", symbols[gene], symbols[other])
        elif costs.neighbours[channels[gene], channels[other]] and ratio >= BLEED_RATIO:
            yield Risk("bleed", symbols[gene], symbols[other], name, ratio)
