"""Find the samples of a folder or archive, as GEO and Cell Ranger lay them out, and join them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import pandas as pd

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.genes.table import WHOLE_GENOME
from panelsmith.io import dataset as limits
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.features import sort_features
from panelsmith.io.matrix import MemoryMatrix, stack

MTX = re.compile(r"\.mtx(\.\w+)?$", re.IGNORECASE)
ALL_BARCODES = 500_000  # Raw matrices list every possible barcode, the same in each sample.
FORMATS = (  # The first that a folder has is read.
    r"mtx",
    r"h5|h5ad|h5mu|loom|rds|rda|rdata|fcs|zip|tar|tgz",
    r"csv|tsv|txt|xlsx",
)
ASIDE = re.compile(r"(?i)molecule_info|readme|filelist|meta.?data|annotation|labels|cell.?types?\.")
FILLER = re.compile(
    r"(?i)(\.(mtx|h5|h5ad|loom|rds|csv|tsv|txt|tar|tgz|zip|gz|bz2|xz|zst))+$|\bouts/"
    r"|(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|(count.)?matrix|counts"
    r"|cell_feature_matrix|cell_by_gene|exprMat_file"
)


def choose_samples(paths: Sequence[str], name: str) -> list[str]:
    """The files that hold the cells: one, or one for each sample."""
    found: list[str] = []
    for endings in FORMATS:
        pattern = re.compile(rf"(?i)\.({endings})(\.(gz|bz2|xz|zst))?$")
        found = found or sorted(filter(pattern.search, paths))
    aside = {path for path in found if ASIDE.search(path.rpartition("/")[2])}
    found = [path for path in found if path not in aside or MTX.search(path)] or found
    found = [path for path in found if f"{path}.gz" not in found]
    filtered = [path for path in found if re.search(r"(?<!un)filtered|cell_feature", path)]
    if filtered:  # A sample that has only its raw matrix is kept, if GEO numbers it.
        numbers = set(map(_accession, filtered))
        lone = [path for path in found if _accession(path) not in {*numbers, ""}]
        found = sorted({*filtered, *lone})
    numbered = [path for path in found if _accession(path)]
    from_geo = len({*map(_accession, numbered)}) == len(numbered) > 1
    found = numbered if from_geo else found
    are_runs = all(MTX.search(path) or path.endswith(".h5") for path in found)
    if len(found) > 1 and not (from_geo or are_runs):
        raise _several(found, name)
    return found


def _accession(path: str) -> str:
    found = re.search(r"GSM\d+", path)
    return found[0] if found else ""


def _several(paths: Sequence[str], name: str) -> PanelsmithError:
    return PanelsmithError(
        f"{name} holds several files ({name_some(paths, 4)}) that do not seem to be samples of one "
        "study. Open the one with the counts, or add each as a reference of its own."
    )


def join_samples(paths: Sequence[str], read: Callable[[str], Dataset], name: str) -> Dataset:
    """The cells of all samples, on the features that all have, with a column `sample`."""
    titles = _titles(paths)
    samples, size = {}, 0
    for title, path in zip(titles, paths, strict=True):
        samples[title] = sample = sort_features(read(path)).only(slice(None))
        stored = (cast(MemoryMatrix, layer.matrix).values for layer in sample.layers.values())
        size += sum(values.data.nbytes + values.indices.nbytes for values in stored)
        limits.check_loaded_size(size, name)
    genes = {title: _keys(next(iter(one.layers.values()))) for title, one in samples.items()}
    widest = max(genes.values(), key=len)
    odd = [title for title, keys in genes.items() if widest.isin(keys).mean() < 0.3]
    notes = [f"Left out for having other genes than the rest: {name_some(odd)}."] if odd else []
    samples = {title: sample for title, sample in samples.items() if title not in odd}
    first, *others = samples.values()
    same_cells = any(first.obs.index.equals(other.obs.index) for other in others)
    if (
        same_cells
        and not first.platform
        and not all(map(_accession, paths))
        and len(first.obs) < ALL_BARCODES
    ):
        raise _several(paths, name)  # Such as spliced and unspliced counts.
    layers = {}
    for key in dict.fromkeys(key for sample in samples.values() for key in sample.layers):
        parts = [sample.layers[key] for sample in samples.values() if key in sample.layers]
        if len(parts) == len(samples):
            layers[key] = _join(parts, notes)
        else:
            notes.append(f"Left out, because not every sample has it: {key}.")
    if not layers:
        raise _several(paths, name)
    obs = pd.concat(
        one.obs.rename(columns={"sample": "sample (before)"})
        .assign(sample=title)
        .set_axis(f"{title}_" + one.obs.index.astype(str))
        for title, one in samples.items()
    ).astype({"sample": "category"})
    notes += [note for sample in samples.values() for note in sample.notes]
    notes.insert(0, f"Joined the cells of {len(samples)} samples: {name_some(samples, 4)}.")
    joined = tuple(dict.fromkeys(key for one in samples.values() for key in one.joined_columns))
    blanks = [sample.controls for sample in samples.values() if sample.controls]
    source = Dataset(name, obs, layers, tuple(dict.fromkeys(notes)), joined_columns=joined)
    controls = _join(blanks, []) if len(blanks) == len(samples) else None
    return replace(source, controls=controls, platform=first.platform)


def _titles(paths: Sequence[str]) -> list[str]:
    """What tells the samples apart: 'GSM1_liver' from run/GSM1_liver_matrix.mtx.gz."""
    parts = [[one.strip("_-. ") for one in FILLER.sub("", path).split("/")] for path in paths]
    common = set.intersection(*map(set, parts))
    titles = ["_".join(dict.fromkeys(p for p in one if p and p not in common)) for one in parts]
    return titles if all(titles) and len(set(titles)) == len(paths) else list(paths)


def _keys(layer: Layer) -> pd.MultiIndex:
    """Each feature's id or else its name, and which of those that share it it is."""
    keys = pd.Series(list(layer.features.get("gene_ids", layer.features.index)))
    return pd.MultiIndex.from_arrays([keys, keys.groupby(keys).cumcount()])


def _join(parts: Sequence[Layer], notes: list[str]) -> Layer:
    """A gene that a sample lacks is zero there only if the sample lists just what it detected.

    Otherwise it may not have been measured, and is left out.
    """
    keys = [_keys(part) for part in parts]
    blocks = [part.matrix.rows(slice(None)) for part in parts]
    listed = keys[0].append(keys[1:])
    kept = ~listed.duplicated()
    for own, block in zip(keys, blocks, strict=True):
        if len(own) <= WHOLE_GENOME or not block.getnnz(axis=0).all():
            kept &= listed.isin(own)
    if lost := listed.nunique() - kept.sum():
        notes.append(f"Left out {counted(lost, 'gene')} that not every sample has.")
    for number, own in enumerate(keys):
        blocks[number].resize(blocks[number].shape[0], len(own) + 1)  # Zeros, at position -1.
        blocks[number] = blocks[number][:, own.get_indexer(listed[kept])]
    features = pd.concat([part.features for part in parts])[kept]
    return Layer(MemoryMatrix(stack(blocks, len(features))), features, parts[0].modality)
