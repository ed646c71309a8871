"""The usual gates of the common lineages, and the populations that bear them out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

# Model-labelled, for human and mouse. The gates are drawn in this order. Those in brackets must
# hold too, but are drawn only if they help. A bar parts alternatives, the usual one first. An
# indented line is a subset of the line above. Antigens are spelt as `antigen_key` spells them.
_TABLE = """
T cells: CD3+ (CD45+ CD19|CD20- CD14-)
  CD4 T cells: CD4+ (CD8-)
  CD8 T cells: CD8+ (CD4-)
  Gamma-delta T cells: TCRGD+ (CD4-)
  NKT cells: NK11|CD56+
B cells: CD19|CD20|B220+ (CD45+ CD3- CD14- CD56- SIGLECH-)
NK cells: CD3- CD56|NK11|CD335|CD94+ (CD45+ CD19- CD14-)
Neutrophils: CD66B|LY6G|CD15+ (CD3- CD19-)
Monocytes: CD14|LY6C+ (CD45+ CD19- CD56-)
Non-classical monocytes: HLADR+ CD16+ (CD3- CD14- CD19- CD56|CD335|CD94-)
Macrophages: F480|CD64|CD163|CD206+ (CD45+ CD3- CD19-)
Dendritic cells: CD1C|XCR1+ (CD45+ CD3- CD14- CD19|CD20-)
Plasmacytoid dendritic cells: CD123|CD303|SIGLECH+ (CD45+ CD3- CD11C- CD14- CD19|CD20-)
Mast cells: CD117+ (CD45+ FCERI+ CD3- CD34-)
Plasma cells: CD138+ (CD38+ CD3- CD326-)
Blood progenitors: CD34+ (CD45+ CD3- CD14- CD144-)
Platelets: CD41|CD42B+ (CD3- CD14-)
Erythroid cells: CD235A|TER119+ (CD3- CD14-)
Endothelial cells: CD31+ (CD45- CD3- CD14- CD326-)
Epithelial cells: CD326+ (CD45- CD31-)
Fibroblasts: CD140A+ (CD45- CD31- CD326-)
Mural cells: CD140B+ (CD45- CD31- CD140A- CD326-)
"""
# With these, a lineage is routinely divided.
_SUBSETS = "CD45RA CD45RO CD197 CD62L CD44 CD27 CD25 CD127 CD95 CD69 IGD IGM CD11B MHCII TCRAB"
# A cell has these or lacks them, so their stains show a valley unless they are dim.
BIMODAL = ("CD3", "CD4", "CD8", "CD14", "CD19", "CD20", "CD45", "B220", "LY6G", "TER119")

MIN_POSITIVE = 0.2
"""A population is positive for an antigen from this share of the brightest one's level."""
MAX_NEGATIVE = 0.6
"""What a phenotype lacks may reach this share of what defines it: labels and stains leak."""
MIN_SUBSET_LEVEL = 0.25
"""Subsets are compared within their lineage, whose brightest counts as at least this."""


class Condition(NamedTuple):
    """Any of `antigens` is there, if `positive`; else none is."""

    antigens: tuple[str, ...]
    positive: bool
    drawn: bool
    of_subset: bool


@dataclass(frozen=True)
class Phenotype:
    conditions: tuple[Condition, ...]
    subsets: list[Phenotype]


def _phenotypes() -> list[Phenotype]:
    lineages: list[Phenotype] = []
    for indent, gates, others in re.findall(r"(?m)^( *).+: ([^(\n]+)(.*)", _TABLE):
        conditions = tuple(
            Condition(tuple(names.split("|")), sign == "+", drawn, bool(indent))
            for text, drawn in ((gates, True), (others, False))
            for names, sign in re.findall(r"([\w|]+)([+-])", text)
        )
        (lineages[-1].subsets if indent else lineages).append(Phenotype(conditions, []))
    return lineages


PHENOTYPES = _phenotypes()
LINEAGE_ANTIGENS = frozenset([*re.findall(r"(\w+)(?=[|+]|-[ )])", _TABLE), *_SUBSETS.split()])


def match_phenotypes(levels: pd.DataFrame) -> dict[str, list[Condition]]:
    """Each population's conditions: those of its lineage, then of its subset, if it fits any.

    `levels` is populations by antigens, as shares of the brightest population's.
    """
    found: dict[str, list[Condition]] = {name: [] for name in levels.index}
    for lineage, members in _best_fits(PHENOTYPES, levels):
        within = members / members.max().clip(lower=MIN_SUBSET_LEVEL)
        for phenotype, some in [(lineage, members), *_best_fits(lineage.subsets, within)]:
            for name in some.index:
                found[name] += phenotype.conditions
    return found


def _best_fits(
    phenotypes: list[Phenotype], levels: pd.DataFrame
) -> Iterator[tuple[Phenotype, pd.DataFrame]]:
    """Each phenotype, with the rows that fit it better than any other."""
    fits = [np.zeros(len(levels)), *(_fit(phenotype, levels) for phenotype in phenotypes)]
    best = np.argmax(fits, axis=0) - 1
    for place in np.unique(best[best >= 0]):
        yield phenotypes[place], levels[best == place]


def _fit(phenotype: Phenotype, levels: pd.DataFrame) -> np.ndarray:
    """The level of the defining antigen, less the highest that should be absent; 0 for a misfit.

    An antigen that was not measured contradicts nothing.
    """
    defining, absent = np.zeros((2, len(levels)))
    fits = np.ones(len(levels), dtype=bool)
    for antigens, positive, drawn, _ in phenotype.conditions:
        if measured := [name for name in antigens if name in levels]:
            level = levels[measured].to_numpy().max(axis=1)
            if positive:
                fits &= level >= MIN_POSITIVE
                defining = level if drawn else defining
            else:
                absent = np.maximum(absent, level)
    return np.asarray((defining - absent) * (fits & (absent <= MAX_NEGATIVE * defining)))
