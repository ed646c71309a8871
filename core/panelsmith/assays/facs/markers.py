"""The features of a reference as a cytometrist sees and names them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from panelsmith.assays.facs.reagents import read_reagent
from panelsmith.genes.identify import gene_facts, table_for
from panelsmith.genes.match import match_genes
from panelsmith.genes.names import ANTIBODY_TAG
from panelsmith.genes.table import gene_of_protein
from panelsmith.io.fcs import raw_detectors
from panelsmith.reference.load import load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import choose_layer, judge

# Antigens of everyday immunophenotyping and tissue sorting, in human and mouse: the usual name,
# then the genes and other names. The list is model-labelled. Isoforms have no gene of their own.
_ROUTINE = """
CD1a; CD1c; CD1d CD1D1; CD2; CD3 CD3D CD3E CD3G; CD4; CD5; CD7; CD8 CD8A CD8B CD8B1; CD9; CD10 MME;
CD11b ITGAM; CD11c ITGAX; CD13 ANPEP; CD14; CD15; CD16 FCGR3A FCGR3B FCGR3; CD19; CD20 MS4A1;
CD21 CR2; CD22; CD23 FCER2 FCER2A; CD24 CD24A; CD25 IL2RA IL-2Ra; CD26 DPP4; CD27; CD28; CD29 ITGB1;
CD31 PECAM1; CD33; CD34; CD36; CD38; CD39 ENTPD1; CD40; CD41 ITGA2B; CD42b GP1BA; CD43 SPN; CD44;
CD45 PTPRC; CD45RA; CD45RO; CD45RB; B220 CD45R; CD48; CD49a ITGA1; CD49b ITGA2; CD49d ITGA4;
CD49f ITGA6; CD56 NCAM1; CD57; CD61 ITGB3; CD62L SELL; CD64 FCGR1A FCGR1; CD66b CEACAM8; CD69;
CD71 TFRC; CD73 NT5E; CD80; CD86; CD90 THY1; CD94 KLRD1; CD95 FAS; CD103 ITGAE; CD105 ENG;
CD115 CSF1R; CD117 KIT c-Kit; CD122 IL2RB; CD123 IL3RA; CD127 IL7R IL-7Ra; CD133 PROM1; CD135 FLT3;
CD138 SDC1; CD140a PDGFRA; CD140b PDGFRB; CD141 THBD; CD144 CDH5; CD146 MCAM; CD150 SLAMF1;
CD161 KLRB1; CD163; CD172a SIRPA; CD183 CXCR3; CD184 CXCR4; CD185 CXCR5; CD192 CCR2; CD194 CCR4;
CD196 CCR6; CD197 CCR7; CD206 MRC1; CD235a GYPA; CD271 NGFR; CD278 ICOS; CD279 PDCD1 PD-1;
CD303 CLEC4C; CD304 NRP1; CD314 KLRK1 NKG2D; CD324 CDH1; CD326 EPCAM; CD335 NCR1 NKp46; CX3CR1;
HLA-DR HLA-DRA HLA-DRB1 HLA-DRB5; MHC-II H2-Aa H2-Ab1 H2-Eb1 I-A/I-E MHC-class-II; IgD IGHD;
IgM IGHM; TCRab TRAC TRBC1 TRBC2 TCRb abTCR; TCRgd TRDC TCRyd gdTCR; FceRI FCER1A FceRIa; KLRG1;
XCR1; Podoplanin PDPN; NK1.1 KLRB1C; F4/80 ADGRE1 EMR1; Ly-6C LY6C1 LY6C2; Ly-6G; Sca-1 LY6A;
Siglec-F; Siglec-H; Ter-119; HLA-ABC MHC-I MHC-class-I HLA-class-I HLA-I;
NTPDase3 ENTPD3; DLK1 Pref-1; GLUT2 SLC2A2; GP2; TM4SF4; LGR5; P2RY12; TMEM119; ACSA-2 ATP1B2;
GLAST SLC1A3 ACSA-1; NG2 CSPG4; LYVE1; FOLR2; MERTK; FAP; TIM-4 TIMD4; GPR56 ADGRG1
"""
_ISOFORM = "Not used, as gene counts cannot tell isoforms apart"
NOT_BY_RNA = dict.fromkeys(("CD45RA", "CD45RO", "CD45RB", "B220"), _ISOFORM)
NOT_BY_RNA["HLAABC"] = "Not used, as every nucleated cell stains for it, whatever its RNA shows"
# From an antigen, in capitals and without gaps, to its gene. An allele is read as the whole gene.
_GENE_NAMES = {
    r"^(?:HU?|M|A)(?=CD\d|PDL?\d)": "",
    r"^(CD45|CD90|THY1)[12]$": r"\1",
    r"^H2([KD])[BDK]$": r"H2-\g<1>1",
    r"^IA[BDK]$": "H2-Ab1",
    r"^HLA(D[PQ])$": r"HLA-\1A1",
    r"^(?:TCR)?V([ABDG]\d+)$": r"TR\1",
    r"^INTEGRIN|^(?=[AB]\w{1,2}INTEGRIN$)": "ITG",
    r"INTEGRIN$": "",
    r"^TR([ABDG])(?=\d)": r"TR\1V",
    r"^GALECTIN": "LGALS",
    r"^CLAUDIN": "CLDN",
    r"^AQUAPORIN": "AQP",
    r"^CATHEPSIN": "CTS",
    r"^GLYCOPHORIN": "GYP",
    r"^(?:CYTO)?KERATIN": "KRT",
}
_IN_MOUSE = {"INS": "Ins2", "LYZ": "Lyz2"}
# Class I MHC is on every nucleated cell, so whatever its RNA shows, no cell stains negative for it.
ON_EVERY_CELL = re.compile(r"B2M|HLA-[ABCE]|H2-[KD]1", re.IGNORECASE)

_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon"}
# CD45.1 and CD90.2 are mouse alleles with antibodies of their own; any other ".1" numbers a clone.
_CD_NAME = re.compile(
    r"(?<![a-z0-9])(?:CD(?:45|90)\.[12]|CD45[- ]R[ABO]\b|CD[- ]?\d+(?:[a-z]+\d*)?)", re.IGNORECASE
)
# Channels that report on the run or on the state of a cell, under their makers' names.
_NEVER_A_GATE = re.compile(
    r"(?<![a-z])(?:time(?:stamp| ?[lm]sw)?|t[lm]sw|clock|ticks?|dna ?\d?|live|dead|via|amine"
    r"|fv[sd]|7.?aad|aqua|beads?|nuclei|(?<!\d)l[/ -]?d(?:aqua|nir|blue|violet|uv)?|pi(?!\d))"
    r"(?![a-z])|^(?:hdr.?t|event|(?:\d+pd |pd\d+\w* )?(?:bc|eq) ?\d+|near.?ir)"
    r"|viab|vital|live.?/?.?dead|zombie|ghost|via(?:dye|krome|probe)|viobility|fixable|annexin"
    r"|dapi|hoechst|draq|sytox|syto ?\d|to.?pro.?\d|yo.?pro|propidium|fx.?cycle|dye.?cycle|vybrant"
    r"|helix.?np|calcein|cis.?(?:platin|pt)|intercalator|iridium|rhodium|barcode"
    r"|(?<!\d)(?:ir.?19[13]|19[13].?ir|rh.?103|103.?rh)(?!\d)"
    r"|^(?:cent(?:er|re)|offset|residual|width|cell.?length)$",
    re.IGNORECASE,
)
# What an imaging cytometer or an analysis has computed.
_COMPUTED = re.compile(
    r"(?<![a-z])(?:u.?map|(?:opt|[tv]i?).?sne|phate|pacmap|trimap|(?:embed|flow)som|phenograph"
    r"|pca|(?:meta)?cluster|leiden|louvain|size|eccentricity|moment|diffusivity|correlation"
    r"|(?:max|total).intensity|cent(?:er|re).of.mass|delta.com|light.?loss|imaging|aspect.ratio"
    r"|circularity|diameter|perimeter|gradient|saturated|autofluor\w*)(?![a-z])"
    r"|^(?:pc.?[1-4]|area(?: .*)?|af-[ah])$",
    re.IGNORECASE,
)
_NEVER_AN_ANTIBODY = re.compile(r"time|\(?(?:ir19[13]|rh103)", re.IGNORECASE)  # Of detectors.
_NO_ANTIBODY = re.compile(
    r"^(?:[vb]?[fsb]sc|[fs]s[ -](?:lin|log|int|peak|tof|[ahw]\b)|[fs]s$)|scatter"
    r"|isotype|control|ctrl|(?:mouse|rat|hamster|rabbit).?igg|^igg\d\w?(?:.?k(?:appa)?)?$"
    r"|hashtag|^(?:hto|cmo)[- ]?\w*$|^dump\b|^(?:19[4-8]pt|pt19[4-8]|140ce|ce140)(?:di)?$",
    re.IGNORECASE,
)
ROUTINE, CD_ANTIGEN, OTHER = range(3)
MAX_ANTIBODIES = 500
NEVER_A_GATE = "Not a stain: time, DNA, viability, a raw detector or a computed value"


def _spelt(name: str) -> str:
    """Greek letters, written out or not, as their first Latin one."""
    name = name.translate(str.maketrans(_GREEK))
    return re.sub(f"(?i)[- ]?({'|'.join(_GREEK.values())})", lambda found: found[1][0], name)


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", _spelt(name)).upper()


_USUAL_NAMES = {
    _squashed(name): entry.split()[0] for entry in _ROUTINE.split(";") for name in entry.split()
}


def routine_name(name: str) -> str | None:
    """The usual name of a routine antigen, from that name, a synonym or a gene symbol."""
    return _USUAL_NAMES.get(_squashed(name))


def _bare(name: str) -> str:
    """Without a fluorophore or the tags of antibody sequencing."""
    untagged = ANTIBODY_TAG.sub("", name.rpartition("::")[2].strip())
    return read_reagent(untagged).antigen or untagged


def _readings(name: str) -> Iterator[str]:
    """What a reagent may bind, the likeliest first: without its clone, or named in brackets."""
    yield (bare := _bare(name))
    if cd_name := _CD_NAME.search(_spelt(bare)):
        yield re.sub("[- ]", "", cd_name[0])
    outside = re.sub(r"\(.*?\)|\[.*?]", " ", bare).strip()
    yield outside
    while (shorter := re.sub(r"[ _|]+[^ _|]*(?:\d[^ _|]+|[^ _|]\d)$", "", outside)) != outside:
        yield (outside := shorter)
    yield from re.findall(r"\((.*?)\)", bare)
    yield outside.partition("/")[0]


def _as_gene(name: str) -> str:
    name = _squashed(name)
    for antigen, gene in _GENE_NAMES.items():
        name = re.sub(antigen, gene, name)
    return name


def antigen_key(name: str) -> str:
    """What an antibody binds, the same for 'CD8a', 'anti-human CD8 FITC' and 'CD8_TotalSeqB'."""
    readings = list(_readings(name))
    likely = readings[1:2] if _CD_NAME.search(_spelt(readings[0])) else readings
    genes = [*filter(None, map(gene_of_protein, likely))]
    usual = filter(None, map(routine_name, [*likely, *genes]))
    return _squashed(next(usual, None) or [*genes, readings[1]][0]) or name


def is_never_a_gate(channel: str) -> bool:
    """Whether it is time, DNA, viability or a computed value, whatever else its name holds."""
    name = channel.replace("_", " ").strip()
    return bool(_NEVER_A_GATE.search(name) or _COMPUTED.search(name))


def is_stain(channel: str) -> bool:
    """False also for scatter, isotype controls and sample tags."""
    spellings = (channel, ANTIBODY_TAG.sub("", channel), _bare(channel))
    return not is_never_a_gate(channel) and not any(
        _NO_ANTIBODY.search(name.replace("_", " ").strip()) for name in spellings
    )


def measures_protein(reference: Reference) -> bool:
    """Whether the matrix holds antibody counts or cytometry channels, rather than RNA."""
    reading = reference.reading
    kind, names = reading.scan.sample.transform.kind, reading.genes.names
    if kind in ("antibody", "intensity") or reading.stored.modality != "rna":
        return True
    # Already transformed, and in a format that does not say what was measured.
    few = kind == "log" and len(names) <= MAX_ANTIBODIES
    return few and bool(
        names.str.contains(r"(?:^|[-_ ])CD\d", case=False).mean() > 0.5
        or names.str.match("[FS]SC-[AHW]").any()
    )


def antibody_layer(reference: Reference) -> str | None:
    """The file's best matrix of antibody counts, if it has one and RNA is what was read."""
    layers = reference.source.layers
    if measures_protein(reference) or all(one.modality != "antibody" for one in layers.values()):
        return None
    name = choose_layer(reference.source, prefer="antibody")
    return name if judge(layers[name]).kind in ("antibody", "log") else None


def with_antibodies(reference: Reference) -> Reference:
    """The same cells and types, read from the file's antibody counts if it has any."""
    return load_reference(reference, layer=antibody_layer(reference))


def markers_of(reference: Reference) -> pd.DataFrame:
    """For each feature, its usual `name`, its `antigen`, its `standing` (routine, another CD
    antigen or neither), the `fluorophore` that the file gives it, whether it is `stainable`, and
    whether it is `barred` even from a lab's list.

    Features with the same `antigen`, such as CD3D and CD3E or two clones of CD4, need one antibody.
    """
    return reference.derived(_describe_channels if measures_protein(reference) else _describe_genes)


def _describe_channels(reference: Reference) -> pd.DataFrame:
    names, features = reference.genes.names, reference.reading.stored.features
    detectors = features["channel"].astype(str).tolist() if "channel" in features else names
    pairs = list(zip(names, detectors, strict=True))
    antigens = [antigen_key(name) for name in names]
    routine = np.array([bool(routine_name(antigen)) for antigen in antigens])
    # A detector may be named after a dye, such as DAPI, and still hold an antibody.
    barred = np.array([is_never_a_gate(name.removesuffix(f"({d})")) for name, d in pairs])
    barred |= [name != d and bool(_NEVER_AN_ANTIBODY.match(d)) for name, d in pairs]
    barred |= np.isin(detectors, raw_detectors(detectors))
    if "is_clock" in features:
        barred |= features["is_clock"].eq(True).to_numpy()
    stainable = ~barred & (routine | np.array([is_stain(name) for name in names]))
    # The width of a pulse is no amount of stain, and its height repeats its area.
    stainable &= [not re.search("-[HW]$", d) or f"{d[:-1]}A" not in detectors for d in detectors]
    # Where most detectors were given a marker's name, one without it held no antibody.
    named = np.array([name != d and bool(read_reagent(name).antigen) for name, d in pairs])
    if named[stainable].sum() > stainable.sum() / 2:
        stainable &= named
    dyes = [read_reagent(name).fluorophore or read_reagent(d).fluorophore for name, d in pairs]
    shown = pd.Series([_usual_name(name) for name in names], names)
    twins = shown.groupby(shown).transform(lambda same: len(set(map(antigen_key, same.index))) > 1)
    return pd.DataFrame(
        {
            "name": shown.where(~twins.astype(bool), names),
            "antigen": antigens,
            "standing": np.where(routine, ROUTINE, CD_ANTIGEN),
            "fluorophore": dyes,
            "stainable": stainable,
            "barred": barred,
        },
        names,
    )


def _usual_name(feature: str) -> str:
    """'CD56' for CD56(NCAM)_TotalSeqB, and 'CD197 (CCR7)' for CCR7."""
    bare = _bare(feature)
    if not read_reagent(feature).antigen:
        return feature
    if cd_name := _CD_NAME.match(bare):
        return bare if bare[cd_name.end() :].startswith(("/", "+")) else f"CD{cd_name[0][2:]}"
    usual = routine_name(bare) or ""
    return f"{usual} ({bare})" if usual.startswith("CD") else bare


def _describe_genes(reference: Reference) -> pd.DataFrame:
    facts = gene_facts(reference.genes)
    symbols = pd.Series(reference.genes.symbols, facts.index, dtype=object)
    routine = symbols.map(routine_name)
    routine = routine.mask((routine == "F4/80") & (reference.genes.species == "human"))
    numbered = (facts["cd_name"] != "") & facts["cd_name"].map(routine_name).isna()
    usual = routine.where(routine.notna(), facts["cd_name"].where(numbered, symbols))
    surface = facts["surface"] | routine.notna()
    if reference.genes.species is None:  # In another species, a matching alias is chance.
        named = table_for(reference.genes).named
        surface &= routine.notna() | np.array([bool(named(symbol)) for symbol in symbols])
    same = usual.str.upper() == symbols.str.upper()
    return pd.DataFrame(
        {
            "name": usual.where(same, usual + " (" + symbols + ")"),
            "antigen": [re.sub(r"[\W_]", "", name).upper() or name for name in usual],
            "standing": np.select([routine.notna(), numbered], [ROUTINE, CD_ANTIGEN], OTHER),
            "stainable": surface & ~symbols.str.fullmatch(ON_EVERY_CELL),
            "fluorophore": "",
            "barred": False,
        }
    )


def match_antibodies(entries: Sequence[str], reference: Reference) -> dict[str, list[str]]:
    """The features that each antibody stains: none, one, or the chains or clones of an antigen."""
    markers = markers_of(reference)
    antigens, protein = markers["antigen"].to_numpy(), measures_protein(reference)

    def stained(entry: str) -> list[str]:
        antigen = read_reagent(entry).antigen
        if entry in markers.index and (antigen or protein):  # APC is a gene too.
            return [entry]
        if not antigen or (is_never_a_gate(entry) and antigen not in markers.index):
            return []
        key = antigen_key(entry)
        key = "HLADR" if key == "MHCII" and key not in antigens else key
        if key not in antigens and not protein and routine_name(gene := _as_gene(antigen)):
            key = antigen_key(gene)
        if same := markers.index[antigens == key].tolist():
            return same
        if key in NOT_BY_RNA:
            return []
        texts = [*filter(None, _readings(entry))]
        spellings = [name for text in texts for name in (text, _squashed(text))]
        if gene := next(filter(None, map(gene_of_protein, texts)), ""):
            spellings = [gene, _IN_MOUSE.get(gene, gene)]  # TCF1 is also a former symbol of HNF1A.
        elif not protein:
            spellings += map(_as_gene, texts)
        genes = match_genes(spellings, reference.genes).matched
        return [genes[name] for name in spellings if name in genes][:1]

    return {entry: stained(entry) for entry in entries}


def why_unusable(entry: str, found: list[str], reference: Reference) -> str:
    """Why an antibody that stains the features in `found` can be no gate; empty if it can."""
    if found and not markers_of(reference)["barred"][found].all():
        return ""
    if found or is_never_a_gate(entry):
        return NEVER_A_GATE
    if not read_reagent(entry).antigen:
        return "A fluorophore with no antigen beside it"
    if antigen_key(entry) in NOT_BY_RNA and not measures_protein(reference):
        return NOT_BY_RNA[antigen_key(entry)]
    return "Not found in the reference"
