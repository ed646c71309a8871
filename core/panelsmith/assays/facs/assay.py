"""What FACS can stain in a reference, under the names that cytometrists use."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.genes.identify import gene_facts, table_for
from panelsmith.genes.match import match_genes
from panelsmith.genes.names import ANTIBODY_TAG
from panelsmith.io.dataset import Modality
from panelsmith.options import Names, as_names, option, options, settle
from panelsmith.reference.load import build_reference
from panelsmith.reference.reference import Reading, Reference
from panelsmith.reference.values import choose_layer, judge
from panelsmith.selection.design import GENES, Assay, AssayLimits

HYPOTHESIS = (
    "This is a hypothesis from RNA, which is a weak guide to surface protein. Test it with a pilot "
    "stain, and set each threshold on stained controls."
)
# Antigens of everyday immunophenotyping and tissue sorting, in human and mouse: the usual name,
# then the genes and other names. The list is model-labelled. Isoforms have no gene of their own.
_ROUTINE = """
CD1a; CD1c; CD1d CD1D1; CD2; CD3 CD3D CD3E CD3G; CD4; CD5; CD7; CD8 CD8A CD8B CD8B1; CD9; CD10 MME;
CD11b ITGAM; CD11c ITGAX; CD13 ANPEP; CD14; CD15; CD16 FCGR3A FCGR3B FCGR3; CD19; CD20 MS4A1;
CD21 CR2; CD22; CD23 FCER2 FCER2A; CD24 CD24A; CD25 IL2RA; CD26 DPP4; CD27; CD28; CD29 ITGB1;
CD31 PECAM1; CD33; CD34; CD36; CD38; CD39 ENTPD1; CD40; CD41 ITGA2B; CD42b GP1BA; CD43 SPN; CD44;
CD45 PTPRC; CD45RA; CD45RO; CD45RB; B220 CD45R; CD48; CD49a ITGA1; CD49b ITGA2; CD49d ITGA4;
CD49f ITGA6; CD56 NCAM1; CD57; CD61 ITGB3; CD62L SELL; CD64 FCGR1A FCGR1; CD66b CEACAM8; CD69;
CD71 TFRC; CD73 NT5E; CD80; CD86; CD90 THY1; CD94 KLRD1; CD95 FAS; CD103 ITGAE; CD105 ENG;
CD115 CSF1R; CD117 KIT c-Kit; CD122 IL2RB; CD123 IL3RA; CD127 IL7R; CD133 PROM1; CD135 FLT3;
CD138 SDC1; CD140a PDGFRA; CD140b PDGFRB; CD141 THBD; CD144 CDH5; CD146 MCAM; CD150 SLAMF1;
CD161 KLRB1; CD163; CD172a SIRPA; CD183 CXCR3; CD184 CXCR4; CD185 CXCR5; CD192 CCR2; CD194 CCR4;
CD196 CCR6; CD197 CCR7; CD206 MRC1; CD235a GYPA; CD271 NGFR; CD278 ICOS; CD279 PDCD1 PD-1;
CD303 CLEC4C; CD304 NRP1; CD314 KLRK1 NKG2D; CD324 CDH1; CD326 EPCAM; CD335 NCR1 NKp46; CX3CR1;
HLA-DR HLA-DRA HLA-DRB1 HLA-DRB5; MHC-II H2-Aa H2-Ab1 H2-Eb1 I-A/I-E; IgD IGHD; IgM IGHM;
TCRab TRAC TRBC1 TRBC2 TCRb; TCRgd TRDC TCRyd; FceRI FCER1A FceRIa; KLRG1; XCR1; Podoplanin PDPN;
NK1.1 KLRB1C; F4/80 ADGRE1 EMR1; Ly-6C LY6C1 LY6C2; Ly-6G; Sca-1 LY6A; Siglec-F; Siglec-H; Ter-119
"""
ISOFORMS = ("CD45RA", "CD45RO", "CD45RB", "B220")
# Class I MHC is on every nucleated cell, so whatever its RNA shows, no cell stains negative for it.
ON_EVERY_CELL = re.compile(r"B2M|HLA-[ABCE]|H2-[KD]1", re.IGNORECASE)

_GREEK = str.maketrans({"α": "a", "β": "b", "γ": "g", "δ": "d", "ε": "e"})
# CD45.1 and CD90.2 are mouse alleles with antibodies of their own; any other ".1" numbers a clone.
_CD_NAME = re.compile(r"(?<![a-z0-9])(?:CD(?:45|90)\.[12]|CD\d+(?:[a-z]+\d*)?)", re.IGNORECASE)
_NOT_A_STAIN = re.compile(
    r"^(?:[fsb]sc|[fs]s[ -](?:lin|log|int|peak|tof|[ahw]\b)|(?:hdr-?)?time$|width$|event|dna\d?\b)"
    r"|^(?:cent(?:er|re)|offset|residual|cell.?length|beads?|l[/ -]?d)$|scatter"
    r"|viab|live.?/?.?dead|^(?:live|dead)\b|zombie|ghost|\bfv[sd]|dapi|7.?aad|^pi\b|sytox|cisplatin"
    r"|isotype|control|ctrl|(?:mouse|rat|hamster|rabbit).?igg|^igg\d\w?(?:.?k(?:appa)?)?$"
    r"|hashtag|^(?:hto|cmo)[- ]?\w*$|^dump\b",
    re.IGNORECASE,
)
ROUTINE, CD_ANTIGEN, OTHER = range(3)
MOST_ANTIBODIES = 500


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.translate(_GREEK)).upper()


_USUAL_NAMES = {
    _squashed(name): entry.split()[0] for entry in _ROUTINE.split(";") for name in entry.split()
}


def routine_name(name: str) -> str | None:
    """The usual name of a routine antigen, from that name, a synonym or a gene symbol."""
    return _USUAL_NAMES.get(_squashed(name))


def antigen_key(name: str) -> str:
    """What an antibody binds, the same for 'CD8a', 'anti-human CD8 FITC' and 'CD8_TotalSeqB'."""
    bare = ANTIBODY_TAG.sub("", name.strip()).translate(_GREEK)
    cd_name = _CD_NAME.search(bare)
    first_word = re.split(r"[ _(|]", bare)[0]
    usual = routine_name(bare) or routine_name(cd_name.group() if cd_name else first_word)
    return _squashed(usual or (cd_name.group() if cd_name else bare)) or name


def is_stain(channel: str) -> bool:
    """False for scatter, time, viability dyes, isotype controls and sample tags."""
    spellings = (channel, ANTIBODY_TAG.sub("", channel))
    return not any(_NOT_A_STAIN.search(name.replace("_", " ").strip()) for name in spellings)


def measures_protein(reading: Reading) -> bool:
    """Whether the matrix holds antibody counts or cytometry channels, rather than RNA."""
    kind, names = reading.scan.sample.transform.kind, reading.genes.names
    if kind in ("antibody", "intensity") or reading.stored.modality != "rna":
        return True
    # Already transformed, and in a format that does not say what was measured.
    few = kind == "log" and len(names) <= MOST_ANTIBODIES
    return few and bool(
        names.str.contains(r"(?:^|[-_ ])CD\d", case=False).mean() > 0.5
        or names.str.match("[FS]SC-[AHW]").any()
    )


def antibody_layer(reading: Reading) -> str | None:
    """The file's best matrix of antibody counts, if it has one and RNA is what was read."""
    modalities = {layer.modality for layer in reading.source.layers.values()}
    if "antibody" not in modalities or measures_protein(reading):
        return None
    name = choose_layer(reading.source, prefer="antibody")
    return name if judge(reading.source.layers[name]).kind in ("antibody", "log") else None


def with_antibodies(reference: Reference) -> Reference:
    """The same cells and types, read from the file's antibody counts if it has any."""
    if (layer := antibody_layer(reference.reading)) is None:
        return reference
    settings = replace(reference.settings, label=reference.reading.label, layer=layer)
    return build_reference(reference.source, replace(settings, values="auto"))


def describe_markers(reading: Reading) -> pd.DataFrame:
    """For each feature, its usual `name`, its `antigen`, its `standing`, and if it is `stainable`.

    Features with the same `antigen`, such as CD3D and CD3E or two clones of CD4, need one antibody.
    """
    return _describe_channels(reading) if measures_protein(reading) else _describe_genes(reading)


def _describe_channels(reading: Reading) -> pd.DataFrame:
    names = reading.genes.names
    antigens = [antigen_key(name) for name in names]
    stainable = np.array([is_stain(name) for name in names])
    features = reading.stored.features
    if "channel" in features:
        # Where most detectors were given a marker's name, one without it held no antibody.
        named = features["channel"].astype(str).to_numpy() != names
        if named[stainable].sum() > stainable.sum() / 2:
            stainable &= named
    standing = [ROUTINE if routine_name(antigen) else CD_ANTIGEN for antigen in antigens]
    columns = {"name": names, "antigen": antigens, "standing": standing, "stainable": stainable}
    return pd.DataFrame(columns, names)


def _describe_genes(reading: Reading) -> pd.DataFrame:
    facts = gene_facts(reading.genes)
    symbols = pd.Series(reading.genes.symbols, facts.index, dtype=object)
    routine = symbols.map(routine_name)
    usual = routine.where(routine.notna(), facts["cd_name"].where(facts["cd_name"] != "", symbols))
    surface = facts["surface"] | routine.notna()
    if reading.genes.species is None:  # In another species, a matching alias is chance.
        named = table_for(reading.genes).named
        surface &= routine.notna() | np.array([bool(named(symbol)) for symbol in symbols])
    same = usual.str.upper() == symbols.str.upper()
    return pd.DataFrame(
        {
            "name": usual.where(same, usual + " (" + symbols + ")"),
            "antigen": [re.sub(r"[\W_]", "", name).upper() or name for name in usual],
            "standing": np.select(
                [routine.notna(), facts["cd_name"] != ""], [ROUTINE, CD_ANTIGEN], OTHER
            ),
            "stainable": surface & ~symbols.str.fullmatch(ON_EVERY_CELL),
        }
    )


def match_antibodies(
    entries: Sequence[str], reading: Reading, markers: pd.DataFrame
) -> Mapping[str, list[str]]:
    """The features that each antibody stains: none, one, or the chains or clones of an antigen."""
    antigens = markers["antigen"].to_numpy()
    found = {
        entry: [entry]
        if entry in markers.index
        else markers.index[antigens == antigen_key(entry)].tolist()
        for entry in entries
    }
    by_gene = match_genes([entry for entry in entries if not found[entry]], reading.genes)
    found.update({entry: [gene] for entry, gene in by_gene.matched.items()})
    return found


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
