"""Numbers in a table of cells that are no measurements: shapes, places, embeddings and labels."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import cast

import numpy as np

from panelsmith.errors import name_some
from panelsmith.genes.entries import is_type_name
from panelsmith.genes.names import antibody_target, cd_name
from panelsmith.genes.table import gene_of_protein, share_known
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.features import kinds_of
from panelsmith.io.matrix import MemoryMatrix, spread_rows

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
    r"|eccentricity|solidity|circularity|elongation|density|extent|orientation|axis|radius|px|um"
    r"|[a-z]+ness|[a-z]+icity|convex|hull|feret|euler|aspect|shape"
    r"|confidence|coords?|pos|position|(meta)?clusters?|kmeans|flowsom|phenograph|phate|pacmap"
    r"|(pca?|umap|t.?sne|harmony|dim|embedding)_?\d+|umap|t.?sne)(?![a-z-])"
)
FLY_GENES = ("run", "row", "col", "min", "tag", "um", "px")
# Measured, though in no table of genes: a cytometer's channels, and reporters.
MEASURED = re.compile(
    r"(?i).*([-_. ][AHW]|\d\d(Di|Dd)|[gycrb]fp\d?|tomato|cherry|cre(ert2)?|wpre|lacz|luc)|[FS]SC.*"
)
GENE_SPELLING = re.compile(r"[A-Z\d][A-Za-z]*\d[\w.-]*|[A-Z][A-Z\d.-]+|(?i:g(ene)?.?\d+)")
MOST_CLUSTERS = 500


def without_annotations(source: Dataset) -> Dataset:
    """Move the numbers that describe cells from the matrix to the cell table.

    They are no known gene, and have a telling name, or values unlike the measurements beside them.
    """
    layer = source.layers["X"]
    names, is_fcs = layer.features.index.astype(str), "channel" in layer.features
    are_known = share_known(names) > 0.5
    odd = np.array([bool(ABOUT_CELLS.search(n) or ANNOTATION.fullmatch(n)) for n in names])
    if np.mean(odd & names.str.contains(r"\d$")) > 0.5 and share_known(names[~odd]) <= 0.5:
        odd[:] = False  # The genes themselves go by such names: sample_1, sample_2.
    if not are_known:
        odd &= ~names.isin(FLY_GENES)
    channels = layer.features["channel"] if is_fcs else names
    measured = np.array([bool(MEASURED.fullmatch(channel)) for channel in channels])
    if layer.modality == "intensity":
        odd &= ~measured
    measured |= (kinds_of(layer.features)[0] != "").to_numpy()  # Controls are set apart later.
    some = layer.matrix.rows(spread_rows(layer.matrix.shape[0])).toarray()
    is_gate = np.isin(some, (0, 1)).all(axis=0) & some.any(axis=0) & ~measured
    # Among counts, a rare gene has only zeros and ones too, so there the name must tell.
    if np.median(np.mean(some % 1 != 0, axis=0)) < 0.9:
        is_gate[is_gate] = [is_type_name(name) for name in names[is_gate]]
    if not (odd | is_gate).all():
        odd |= _unlike_the_rest(some, layer, ~odd & ~is_gate, measured)
    odd[odd] = [not _is_known(name) for name in names[odd]]
    odd |= is_gate & (is_gate.sum() > 1)
    odd |= names.isin([*"xyzXYZ"]) & (names.isin(["x", "X"]).any() or are_known)
    if not odd.any() or odd.all():
        return source
    values = cast(MemoryMatrix, layer.matrix)
    moved = values.narrowed(np.flatnonzero(odd)).rows(slice(None)).toarray()
    obs = source.obs.assign(**dict(zip(names[odd], moved.T, strict=True)))
    layer = Layer(values.narrowed(np.flatnonzero(~odd)), layer.features[~odd], layer.modality)
    note = f"Taken as facts about the cells, and not as genes: {name_some(names[odd])}."
    return replace(source, obs=obs, layers={"X": layer}).noted(note)


def _is_known(name: str) -> bool:
    target = antibody_target(name.rpartition(":")[2].strip())
    return bool(share_known([target]) or cd_name(name) or gene_of_protein(target))


def _unlike_the_rest(
    some: np.ndarray, layer: Layer, usual: np.ndarray, measured: np.ndarray
) -> np.ndarray:
    """The columns whose values are of another kind than the `usual` ones.

    Tools add their columns before or after the genes. Between known genes, a name that is spelt
    like a gene's is therefore spared.
    """
    names = layer.features.index.astype(str)
    inner = (k for k in range(len(names)) if measured[k] or _is_known(names[k]))
    outer = (k for k in reversed(range(len(names))) if measured[k] or _is_known(names[k]))
    first, last = next(inner, len(names)), next(outer, -1)
    is_outside = (np.arange(len(names)) < first) | (np.arange(len(names)) > last)
    is_outside &= last - first + 1 >= usual.sum() / 3 > 0
    is_word = np.array([not GENE_SPELLING.fullmatch(name) for name in names])

    def rare(has: np.ndarray) -> np.ndarray:
        """The columns with a property that nine in ten of the measurements lack."""
        rest = has[usual & ~is_outside]
        return has & (rest.mean() < 0.1 if len(rest) else False)

    low, high, middle = some.min(axis=0), some.max(axis=0), np.median(some, axis=0)
    whole, filled = (some % 1 == 0).all(axis=0), (some != 0).mean(axis=0)
    # An embedding lies about zero. Noise on a stain does too, but its stained cells do not.
    is_centred = (low < -0.3 * high) & (high > 0)
    is_embedding = rare(is_centred) | (is_centred & (low < 2 * low[~is_outside].min(initial=0)))
    is_small = high - low < np.median((high - low)[usual]) / 30
    # Cluster numbers start near 0, and even the last has many cells. A gene's top count is rare.
    last_share = (some == high).mean(axis=0)
    are_codes = whole & (low >= -1) & (low <= 1) & (high >= 1) & (high <= MOST_CLUSTERS)
    is_flat = (high > 1) & (last_share * high > 0.3) & (last_share * len(some) >= 10)
    distinct = 1 + (np.diff(np.sort(some, axis=0), axis=0) > 0).sum(axis=0)
    odd = rare(low < 0) | (rare(~whole) & ((some % 1 != 0).mean(axis=0) > 0.5))
    odd |= rare(distinct > max(50, len(some) - 2))  # An id.
    odd |= rare(whole) & are_codes & (is_outside | (filled > 0.5))
    odd = (odd & (is_word | is_outside)) | (is_outside & (is_embedding | (are_codes & is_flat)))
    if layer.modality == "intensity":
        odd |= is_outside & is_small & (are_codes | (filled == 1))
    elif whole[usual].mean() > 0.5 or np.median(filled[usual]) < 0.7:  # Counts, perhaps scaled.
        is_large = middle > 3 * np.median(np.abs(some[:, usual & ~is_outside]).sum(axis=1))
        odd |= rare(low < 0) | (is_outside & (filled > 0.5) & (is_word | is_large))
    return odd & ~measured
