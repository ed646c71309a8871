"""Tell genes from antibodies and controls, and put a file's assays side by side."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.names import cd_name
from panelsmith.genes.table import share_known
from panelsmith.io.dataset import Dataset, Layer, Modality
from panelsmith.io.matrix import MemoryMatrix, spread_rows

FEWEST_SHARED = 0.8
FLY_GENES = ("run", "row", "col", "min", "tag")
MOST_ANTIBODIES = 1_000
KIND_COLUMN = re.compile(r"(feature.?types?|modality)(-.*)?", re.IGNORECASE)
KINDS = {  # As Cell Ranger, Xenium and others state them.
    "antibody": r"antibody( capture)?|adt|ab|abseq|prot|protein( expression)?",
    "control": r"negative control \w+|genomic control|(unassigned|deprecated|blank) codeword",
    "other": r"(crispr guide|multiplexing|antigen) capture|custom|hto|peaks|atac",
}
NAMES = {  # As the instruments and pipelines write them.
    "control": r"(\w+_)?(blank|neg(ative|prb|probe)|false(code)?|systemcontrol|no.?target"
    r"|neg(ative)?.?(control|ctrl)(.?(probe|codeword))?)[-_. ]?(\d+|wtx)?"
    r"|(negcontrol(probe|codeword)?|(unassigned|deprecated)codeword|intergenic.region|antisense)"
    r"[-_.].*",
    "other": r"(gspikein.)?ercc[-_.]\d.*|hto[-_.].*|ercc\d{5}|sirv\d+|(rna.)?spike.?(in)?[-_.]?\d+"
    r"|(hto|hashtag|cmo)[-_. ]?\d+"
    r"|(x?[-_]{2})?(no.feature|ambiguous|too.low.aqual|not.aligned|alignment.not.unique)"
    r"|n.(unmapped|multimapping|nofeature|ambiguous)|unassigned_\D+"
    r"|(chr\w+|\d\d?|[xy])[-:_]\d{3,}[-_]\d{3,}",
    "antibody": r".*\Wpabo|.*total.?seq.*",
}
ASIDE = {
    "antibody": "Kept apart from the genes, as antibodies",
    "control": "Kept apart from the genes, as controls that measure the background",
    "other": "Left out for being neither genes nor antibodies",
}
# The names that the field gives to whole assays. A word within another name tells nothing.
ANTIBODY_ASSAY = re.compile(
    r"(x_)?(adts?|cite(.?seq)?|prot|(surface.)?proteins?|antibod(y|ies)|abseq|ab)"
    r"(.?(capture|expression|counts?|raw|clr|dsb|norm\w*|data))*.?\d*",
    re.IGNORECASE,
)
DERIVED_ASSAY = re.compile(
    r"(atac.?)?(gene.?|tf.?)?(activit(y|ies)|score(s|matrix)?)|atac|peaks|chromvar|motifs?|regulons?"
    r"|aucell|crispr|guides?|gdo|hto|ercc|airr|vdj|prediction\.score\..*",
    re.IGNORECASE,
)
# Numbers about a cell or a gene that are not measurements.
ANNOTATION = re.compile(
    r"(?!.*[ACGT]{8})[a-z_. ]*(cluster|label|cell.?type|annotation|barcode)s?([_. ]\D*)?"
    r"|(leiden|louvain|.*_res\.)[_.\d]*"
    r"|(class|type|batch|donor|sample|patient|plate|population|index|id|time|fov|area|volume)(.?id)?"
    r"|n_?(count|feature|gene|umi)s?(_.*)?|(percent|pct)[._].*|(grand.)?totals?(.counts)?|sum"
    r"|(umap|t.?sne)[._ ]?\d|.*centroid.*|cent(er|re)_[xy]"
    r"|(gene.?|transcript.?)?length|start|end|chr|chromosome|entrez.*|gene.?id"
    r"|(base)?means?|n.cells.*|dispersions.*|variance|gc.content|strand|p.?val(ue)?|unnamed: \d+",
    re.IGNORECASE,
)
# Words that no gene's name holds. Cells are named with them too, so they count only among genes.
ABOUT_CELLS = re.compile(
    r"(?:^|[_. ]|(?<=[a-z])(?=[A-Z]))(?i:ids?|index|idx|ident|number|scores?|counts?|clusters?"
    r"|labels?|types?|batch|donor|sample|patient|age|sex|day|stage|condition|group|replicate|lane"
    r"|well|tag|phase|doublets?|size|factor|depth|reads|umis?|mito|ratio|fraction|total|pseudotime"
    r"|slide|column|width|height|diameter|perimeter|run|subject|treatment|mouse|animal|tissue|region"
    r"|genotype|experiment|library|channel|pool|dose|weight|layer|intensity|dapi|mean|max|min|median"
    r"|time(point)?|section|slice|row|col|area|volume|bmi|bregma|[hd]pf|image(row|col)|genes"
    r"|(pca?|umap|t.?sne|harmony)_?\d+)(?![a-z-])"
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
        if not DERIVED_ASSAY.fullmatch(key) and _sort(table)[0].isin(["", "antibody"]).any()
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
    if others := [key for key in assays if key not in modalities and assays[key]]:
        notes.append(f"Left out for being neither genes nor antibodies: {name_some(others)}.")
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
        if part.layer.modality == "antibody" and has[shared].mean() >= FEWEST_SHARED:
            shared &= has
    if not shared.all():
        notes.append(f"Left out {(~shared).sum():,} cells that were not measured in every assay.")
    obs, layers = obs[shared], {}
    for part in parts:
        if part.cells.equals(obs.index):
            layers[part.name] = part.layer
        elif obs.index.isin(part.cells).all():
            values = part.layer.matrix.rows(slice(None))[part.cells.get_indexer(obs.index)]
            layers[part.name] = replace(part.layer, matrix=MemoryMatrix(values))
        else:
            covered = np.sum(obs.index.isin(part.cells))
            notes.append(
                f"Left out {part.name}, which covers only {covered:,} of {len(obs):,} cells. "
                "To use it, save those cells alone."
            )
    return Dataset(name, obs, layers, tuple(dict.fromkeys(notes)))


def sort_features(source: Dataset) -> Dataset:
    """Leave only genes in each matrix. Antibodies get their own, "X (antibodies)" beside "X".

    Among the genes, antibodies and controls would swamp each cell's total and be offered as probes.
    """
    layers, antibodies, notes, controls = {}, {}, list(source.notes), []
    for key, layer in source.layers.items():
        kinds, titles = _sort(layer.features)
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
            kinds = kinds if key in layers else kinds.replace("antibody", "")  # Apart from none.
        if (kinds == "control").any():
            controls.append(_only(layer, kinds == "control", "rna"))
        for kind, start in ASIDE.items():
            counts = titles[kinds == kind].value_counts(sort=False).items()
            if listed := name_some((f"{one} ({n:,})" if n > 1 else one for one, n in counts), 4):
                notes.append(f"{start}: {listed}.")
    if controls:  # Of several matrices, the one with counts.
        source = replace(source, controls=min(controls, key=_has_fractions))
    return replace(source, layers=layers | antibodies, notes=tuple(dict.fromkeys(notes)))


def _has_fractions(layer: Layer) -> bool:
    return bool((layer.matrix.rows(spread_rows(layer.matrix.shape[0])).data % 1).any())


def without_annotations(source: Dataset) -> Dataset:
    """Move the numbers of a table that describe its cells from the matrix to the cell table.

    They are no known gene, and have a telling name, or values unlike the counts around them.
    """
    layer = source.layers["X"]
    names = layer.features.index.astype(str)
    are_known = share_known(names) > 0.5
    odd = np.array([bool(ABOUT_CELLS.search(n) or ANNOTATION.fullmatch(n)) for n in names])
    if odd.mean() > 0.5 and share_known(names[~odd]) <= 0.5:
        odd[:] = False  # The genes themselves go by such names: sample_1, sample_2.
    if not are_known:
        odd &= ~names.isin(FLY_GENES)
    has_x = names.isin(["x", "X"]).any()
    is_axis = names.isin([*"xyzXYZ"]) & (has_x or are_known)
    if layer.modality == "rna" and are_known:
        some = layer.matrix.rows(spread_rows(layer.matrix.shape[0])).tocsc()
        columns = np.split(some.data, some.indptr[1:-1])
        fractional = np.array([((one % 1 != 0) | (one < 0)).any() for one in columns])
        distinct = np.array([len(np.unique(one)) >= max(50, some.shape[0] - 1) for one in columns])
        is_word = names.str.fullmatch(r"[A-Za-z][a-z]*([_. ].*)?")  # Not Rn45s or tdTomato.
        odd |= is_word & fractional & (fractional.mean() < 0.1)
        odd |= is_word & distinct & (distinct[~odd].sum() < 0.02 * len(names))
    odd[odd] = [not (share_known([name]) or cd_name(name)) for name in names[odd]]
    odd |= is_axis
    if not odd.any() or odd.all():
        return source
    values = layer.matrix.rows(slice(None))
    moved = pd.DataFrame(values[:, odd].toarray(), source.obs.index, names[odd])
    layer = Layer(MemoryMatrix(values[:, ~odd]), layer.features[~odd], layer.modality)
    obs = source.obs.assign(**{key: column.to_numpy() for key, column in moved.items()})
    note = f"Taken as facts about the cells, and not as genes: {name_some(moved)}."
    return replace(source, obs=obs, layers={"X": layer}, notes=(*source.notes, note))


def is_control(name: str) -> bool:
    """Whether this is the name of a blank or a negative control."""
    return bool(re.fullmatch(NAMES["control"], name, re.IGNORECASE))


def _only(layer: Layer, wanted: pd.Series, modality: Modality) -> Layer:
    columns, matrix = np.flatnonzero(wanted), cast(MemoryMatrix, layer.matrix)
    part = matrix if wanted.all() else matrix.narrowed(columns)
    return Layer(part, layer.features.iloc[columns], modality)


def _sort(features: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each feature's kind, '' for a gene, and what the file calls it: its type, or its name."""
    titles = pd.Series(features.index.astype(str), dtype=object)
    kinds = _matching(titles, NAMES)
    if (kinds == "antibody").mean() > 0.5 > (kinds == "antibody").all():
        kinds = kinds.replace("antibody", "")  # Antibodies alone, and not all of them tagged.
    for name, column in features.items():
        if KIND_COLUMN.fullmatch(str(name)):
            types = pd.Series(column.astype(object).map(str).str.strip().to_numpy(), dtype=object)
            stated = _matching(types, KINDS)
            kinds, titles = kinds.mask(stated != "", stated), titles.mask(stated != "", types)
    return kinds, titles


def _matching(texts: pd.Series, patterns: Mapping[str, str]) -> pd.Series:
    pattern = re.compile("|".join(f"(?P<{k}>{p})" for k, p in patterns.items()), re.IGNORECASE)
    found = map(pattern.fullmatch, texts)
    return pd.Series([one.lastgroup if one else "" for one in found], dtype=object)
