"""Genes that make poor markers and those that a probe cannot tell apart.

The patterns follow the nomenclature of human and mouse. The lists within them are model-labelled.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from panelsmith.genes.identify import Genes


@dataclass(frozen=True)
class Family:
    """Genes whose whole symbol, in capitals, matches `pattern`."""

    title: str
    members: str
    pattern: str


# R turns the hyphen of a symbol into a dot, and Seurat swaps it with an underscore.
_COPY = r"(?:P\d+|[-._]PS\d*)?"
FAMILIES = {
    "mitochondrial": Family(
        "Mitochondrial",
        "the MT- genes and their copies in the nucleus",
        r"MT[-._:].+|MTRNR2L\d+|MT(?:ND\dL?|CO\d|ATP\d|CYB)P\d+",
    ),
    "ribosomal": Family(
        "Ribosomal",
        "the RPL and RPS proteins, their pseudogenes and ribosomal RNA",
        rf"(?:RP[LS]\d{{1,2}}(?:[AXY]?L?\d?|RT)|RPLP\d|RPSA|FAU|UBA52|RACK1|GNB2L1){_COPY}"
        r"|RNA?(?:18|28|45)S\w*|GM42418|AY036118",
    ),
    "stress": Family(
        "Dissociation stress",
        "the immediate early and heat shock genes, such as FOS, JUN and HSPA1A",
        r"FOSB?|JUN[BD]?|EGR1|ATF3|IER[235]|DUSP1|ZFP36|BTG2|KLF6|NR4A1|PPP1R15A|SOCS3"
        rf"|HSP(?:A1[AB]|A[68]|90A[AB]1|90B1|[DEH]1){_COPY}|DNAJ[AB]1",
    ),
    "sex": Family(
        "Sex-linked",
        "XIST and the genes of the Y chromosome that every male cell expresses",
        r"XIST|TSIX|RPS4Y\d|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|NLGN4Y|PRKY|TMSB4Y|TXLNGY|USP9Y|UTY|ZFY",
    ),
    "ubiquitous": Family(
        "Housekeeping",
        "ACTB, B2M, GAPDH, MALAT1, the respiratory chain and the like",
        r"(?:ACTB|ACTG1|B2M|GAPDH|MALAT1|NEAT1|EEF1(?:A1|B2|D|G)|EEF2|EIF1|UB[BC]|TPT1|PTMA|PPIA"
        r"|ATP5[A-P]\w*|COX(?:4I1|5[AB]|6[AB]1|6C|7A2|7[BC]|8A)|NDUF[ABCSV]\d+|UQCR\w+|TOMM7"
        r"|BTF3|CFL1|DDX5|EIF3[A-M]|HNRNP\w+|MYL6|NACA|NPM1|OAZ1|PABPC1|PFN1|SERF2"
        rf"|TMSB(?:4X|10)|FTL1?|FTH1|H3F3[AB]|H3[-._]3[AB]){_COPY}",
    ),
    "unnamed": Family(
        "Unnamed",
        "loci that go by a clone's name, such as RP11-290F20.3 and Gm9846",
        r"(?:RP\d+|CT[ABCD]|XXBAC|LA16C|CH\d+|KB)[-._]\w+\.\d+|[A-Z]{2}\d{6}\.\d+|GM\d{3,}",
    ),
    "mhc": Family(
        "HLA or H2",
        "the HLA genes, or H2 in mouse",
        r"HLA[-._](?:[A-Z]|D[A-Z]{2}\d?)|H2[-._](?:[KDLQTM][\d.]*|[AEO][AB]\d?|DM[AB]\d?)",
    ),
    "linc": Family("LINC", "the non-coding LINC genes", r"LINC[-._\d].*"),
}

# Recent duplicates, whose transcripts share so much sequence that a probe binds them all.
_TWINS = r"""
    AKR1C[1-4] AMY[12][ABC]\d? APOBEC3[AB] C4[AB] CCL3(?:L\d)? CCL4(?:L\d)? CCL21[ABC] CD8B2?
    CEACAM[356] CELA2[AB] CELA3[AB] CGB\d CHIL[34] CLEC18[ABC] CSH(?:[12]|L1)|GH[12] CTRB[12]
    CXCL[123] CYP3A[457] CYP11B[12] DEFA[13]B? DEFA\d\d FCGR1[ABC]P? FCGR2[ABC] FCGR3[AB]
    GSTA[1235] HBA[12]|HBA[-._]A[12] HB[BD]|HBB[-._]B[ST12] HBG[12] HLA[-._][ABC] HLA[-._]DRB\d
    HLA[-._]DQA\d HLA[-._]DQB\d HPR? IFITM[123] IGHA[12] IGHG[1-4P] IGLC\d|IGLL5 INS[12]
    KIR[23]D[LS]\d KLRC[123] KRT6[ABC] LY6C[12] LYZ[12] MT1[A-HMX]|MT2A MZT2[AB] OPN1[LM]W\d?
    ORM[12] PF4(?:V1)? PGA[345] PRSS[123]|TRY(?:[45]|10) REG1[AB] REG3[AG] SAA[12] SCGB2A[12]
    SERPINA1[A-E] SERPINB[34] SFTPA[12] SMN[12] SULT1A[1-4] TPS(?:AB1|B2|D1) TRBC[12] TRGC[12]
    TUBA1[ABC] TUBB2[AB] UGT1A\d+ UGT2B\d+ XCL[12]
"""
_ANY_TWIN = re.compile("|".join(_TWINS.split()))  # Ten times faster, for having no groups.
_TWIN_GROUPS = re.compile("|".join(f"({group})" for group in _TWINS.split()))


@lru_cache(maxsize=4)
def _capitals(genes: Genes) -> list[str]:
    return [symbol.upper() for symbol in genes.symbols]


@lru_cache(maxsize=4 * len(FAMILIES))
def family_members(genes: Genes, family: str) -> np.ndarray:
    """Mask of the genes whose symbol puts them in a family."""
    matches = re.compile(FAMILIES[family].pattern).fullmatch
    return np.fromiter(map(matches, _capitals(genes)), bool, len(genes))


@lru_cache(maxsize=4)
def twin_groups(genes: Genes) -> np.ndarray:
    """A number for each gene, which near-identical paralogues and repeats of a symbol share."""
    found = (
        _ANY_TWIN.fullmatch(name) and _TWIN_GROUPS.fullmatch(name) for name in _capitals(genes)
    )
    keys = [m.lastindex if m else symbol for symbol, m in zip(genes.symbols, found, strict=True)]
    return pd.factorize(np.array(keys, dtype=object))[0]
