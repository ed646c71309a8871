"""Tell genes from antibodies and controls, and put a file's assays side by side."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.names import cd_name
from panelsmith.genes.table import share_known
from panelsmith.io.dataset import Dataset, Layer, Modality
from panelsmith.io.matrix import MemoryMatrix, spread_rows

MIN_WITH_ANTIBODIES = 0.8
MOST_ANTIBODIES = 1_000
TYPE_COLUMN = re.compile(r"(feature.?types?|modality)(-.*)?", re.IGNORECASE)
FEATURE_TYPES = {  # As Cell Ranger, Xenium and others state them.
    "antibody": r"antibody( capture)?|adt|ab|abseq|prot|protein( expression)?",
    "control": r"negative control \w+|genomic control|(unassigned|blank) codeword",
    "other": r"(crispr guide|multiplexing|antigen) capture|custom|hto|peaks|atac"
    r"|deprecated codeword",
}
FEATURE_NAMES = {  # As the instruments and pipelines write them.
    "control": r"(\w+_)?(blank|neg(ative|prb|probe)|false(code)?|systemcontrol|no.?target"
    r"|neg(ative)?.?(control|ctrl)(.?(probe|codeword))?)[-_. ]?(\d+|wtx)?"
    r"|(negcontrol(probe|codeword)?|unassignedcodeword|intergenic.region|antisense)"
    r"[-_.].*",
    "other": r"(gspikein.)?ercc[-_.]\d.*|hto[-_.].*|ercc\d{5}|sirv\d+|(rna.)?spike.?(in)?[-_.]?\d+"
    r"|(hto|hashtag|cmo)[-_. ]?\d+|deprecatedcodeword[-_.].*"
    r"|(x?[-_]{2})?(no.feature|ambiguous|too.low.aqual|not.aligned|alignment.not.unique)"
    r"|n.(unmapped|multimapping|nofeature|ambiguous)|unassigned_\D+"
    r"|(chr\w+|\d\d?|[xy])[-:_]\d{3,}[-_]\d{3,}",
    "antibody": r".*\Wpabo|.*total.?seq.*",
}
SET_ASIDE = {
    "antibody": "Kept apart from the genes, as antibodies",
    "control": "Kept apart from the genes, as controls that measure the background",
    "other": "Left out, as neither genes nor antibodies",
}
# The names that the field gives to whole assays. A word within another name tells nothing.
ANTIBODY_ASSAY = re.compile(
    r"(x_)?(adts?|cite(.?seq)?|prot|(surface.)?proteins?|antibod(y|ies)|abseq|ab)"
    r"(.?(capture|expression|counts?|raw|clr|dsb|norm\w*|data))*.?\d*",
    re.IGNORECASE,
)
# Negative probes bind as genes' probes do. Blank codewords measure only the errors of decoding.
BEST_CONTROLS = (r"neg.*(probe|prb)|negative.?\d|antisense|no.?target", r"neg|blank|false")
DERIVED_ASSAY = re.compile(
    r"(atac.?)?(gene.?|tf.?)?(activit(y|ies)|score(s|matrix)?)|atac|peaks|chromvar|motifs?|regulons?"
    r"|aucell|crispr|guides?|gdo|hto|ercc|airr|vdj|prediction\.score\..*",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Part:
    """A matrix under its full name, such as RNA/counts, and the cells that its rows belong to."""

    name: str
    layer: Layer
    cells: pd.Index


def are_antibodies(assay: str, features: Sequence[object]) -> bool:
    """Whether an assay has a standard name for antibodies, or features that are named like them."""
    if len(features) > MOST_ANTIBODIES or assay.casefold() == "rna":
        return False
    named = sum(bool(cd_name(str(name))) for name in features)
    return bool(ANTIBODY_ASSAY.fullmatch(assay)) or named > len(features) / 2


def _modalities(assays: Mapping[str, Sequence[Part]]) -> dict[str, Modality]:
    """What each assay measures, RNA first. One that is neither genes nor antibodies is missing."""
    tables = {key: parts[0].layer.features for key, parts in assays.items() if parts}
    names = {
        key: table.index
        for key, table in tables.items()
        if not DERIVED_ASSAY.fullmatch(key) and kinds_of(table)[0].isin(["", "antibody"]).any()
    }
    antibodies = [key for key in names if are_antibodies(key, names[key])]
    others = [key for key in names if key not in antibodies]
    widest = max((names[key] for key in others), key=len, default=pd.Index([]))
    genes = [
        key
        for key in sorted(others, key=lambda key: key.casefold() != "rna")
        if key.casefold() in ("rna", "")
        or names[key].isin(widest).mean() > 0.5
        or share_known(names[key].astype(str)) > 0.5
    ]
    return {key: "rna" if key in genes else "antibody" for key in genes + antibodies}


def assemble(
    name: str, obs: pd.DataFrame, assays: Mapping[str, Sequence[Part]], notes: Sequence[str]
) -> Dataset:
    """A Dataset of the cells that have both genes and antibodies, if that is nearly all of them."""
    modalities, notes = _modalities(assays), list(notes)
    aside = {key: own[-1] for key, own in assays.items() if key not in modalities and own}
    blanks = {k: p for k, p in aside.items() if (kinds_of(p.layer.features)[0] == "control").all()}
    if blanks:
        notes.append(f"{SET_ASIDE['control']}: {name_some(blanks)}.")
    if others := [key for key in aside if key not in blanks]:
        notes.append(f"{SET_ASIDE['other']}: {name_some(others)}.")
    parts = [
        part if modality == "rna" else replace(part, layer=replace(part.layer, modality=modality))
        for key, modality in modalities.items()
        for part in assays[key]
    ]
    if not parts:
        raise PanelsmithError(
            " ".join([f"{name} holds no expression matrix.", *notes, "Save it with its counts."])
        )
    main = [part.cells for part in parts if part.layer.modality == parts[0].layer.modality]
    shared = obs.index.isin(max(main, key=len))
    for part in parts:
        has = obs.index.isin(part.cells)
        if part.layer.modality == "antibody" and has[shared].mean() >= MIN_WITH_ANTIBODIES:
            shared &= has
    if not shared.all():
        notes.append(f"Left out {(~shared).sum():,} cells that were not measured in every assay.")
    obs, layers = obs[shared], {}
    for part in parts:
        if (covered := obs.index.isin(part.cells).sum()) == len(obs):
            layers[part.name] = _aligned(part, obs)
        else:
            notes.append(
                f"Left out {part.name}, which covers only {covered:,} of {len(obs):,} cells. "
                "To use it, save those cells alone."
            )
    controls = [_aligned(part, obs) for part in blanks.values() if obs.index.isin(part.cells).all()]
    return Dataset(name, obs, layers, tuple(dict.fromkeys(notes)), controls=side_by_side(controls))


def _aligned(part: Part, obs: pd.DataFrame) -> Layer:
    if part.cells.equals(obs.index):
        return part.layer
    values = part.layer.matrix.rows(slice(None))[part.cells.get_indexer(obs.index)]
    return replace(part.layer, matrix=MemoryMatrix(values))


def side_by_side(layers: Sequence[Layer]) -> Layer | None:
    """Several narrow matrices of the same cells as one."""
    if not layers:
        return None
    values = sparse.hstack([layer.matrix.rows(slice(None)) for layer in layers], format="csr")
    return Layer(MemoryMatrix(values), pd.concat([layer.features for layer in layers]))


def sort_features(source: Dataset) -> Dataset:
    """Leave only genes in each matrix. Antibodies get their own, "X (antibodies)" beside "X".

    Among the genes, antibodies and controls would swamp each cell's total and be offered as probes.
    """
    layers, antibodies, notes, controls = {}, {}, list(source.notes), []
    for key, layer in source.layers.items():
        kinds, titles = kinds_of(layer.features)
        if layer.modality != "rna":
            kinds = kinds.replace("antibody", "")
        # Cell Ranger calls any library that it does not know "Custom".
        if (kinds == "").all() or not kinds.isin(["", "antibody"]).any():
            layers[key] = layer
            continue
        if (kinds == "").any():
            layers[key] = _only(layer, kinds == "", layer.modality)
        if (kinds == "antibody").any():
            part = _only(layer, kinds == "antibody", "antibody")
            antibodies[f"{key} (antibodies)" if key in layers else key] = part
            if key not in layers:  # There are no genes to keep them apart from, so no note.
                kinds = kinds.replace("antibody", "")
        if (kinds == "control").any():
            controls.append(_only(layer, kinds == "control", "rna"))
        for kind, start in SET_ASIDE.items():
            counts = titles[kinds == kind].value_counts(sort=False).items()
            if listed := name_some((f"{one} ({n:,})" if n > 1 else one for one, n in counts), 4):
                notes.append(f"{start}: {listed}.")
    if controls:  # Of several matrices, the one with counts.
        source = replace(source, controls=min(controls, key=_has_fractions))
    return replace(source, layers=layers | antibodies, notes=tuple(dict.fromkeys(notes)))


def _has_fractions(layer: Layer) -> bool:
    return bool((layer.matrix.rows(spread_rows(layer.matrix.shape[0])).data % 1).any())


def negative_controls(source: Dataset) -> Layer | None:
    """The controls that measure the background best: negative probes, or else blank codewords."""
    if (controls := source.controls) is None:
        return None
    titles = kinds_of(controls.features)[1] + " " + controls.features.index.astype(str)
    kinds = (titles.map(re.compile(rule, re.IGNORECASE).search).notna() for rule in BEST_CONTROLS)
    return next((_only(controls, kind, "rna") for kind in kinds if kind.any()), None)


def is_control(name: str) -> bool:
    """Whether this is the name of a blank or a negative control."""
    return bool(re.fullmatch(FEATURE_NAMES["control"], name, re.IGNORECASE))


def _only(layer: Layer, wanted: pd.Series, modality: Modality) -> Layer:
    columns, matrix = np.flatnonzero(wanted), cast(MemoryMatrix, layer.matrix)
    part = matrix if wanted.all() else matrix.narrowed(columns)
    return Layer(part, layer.features.iloc[columns], modality)


def kinds_of(features: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each feature's kind, '' for a gene, and what the file calls it: its type, or its name."""
    titles = pd.Series(features.index.astype(str), dtype=object)
    kinds = _matching(titles, FEATURE_NAMES)
    if (kinds == "antibody").mean() > 0.5 > (kinds == "antibody").all():
        kinds = kinds.replace("antibody", "")  # Antibodies alone, and not all of them tagged.
    for name, column in features.items():
        if TYPE_COLUMN.fullmatch(str(name)):
            types = pd.Series(column.astype(object).map(str).str.strip().to_numpy(), dtype=object)
            stated = _matching(types, FEATURE_TYPES)
            kinds, titles = kinds.mask(stated != "", stated), titles.mask(stated != "", types)
    return kinds, titles


def _matching(texts: pd.Series, patterns: Mapping[str, str]) -> pd.Series:
    pattern = re.compile("|".join(f"(?P<{k}>{p})" for k, p in patterns.items()), re.IGNORECASE)
    found = map(pattern.fullmatch, texts)
    return pd.Series([one.lastgroup if one else "" for one in found], dtype=object)
