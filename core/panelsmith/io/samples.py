"""Join the samples of a folder or archive."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import cast

import numpy as np
import pandas as pd

from panelsmith.errors import counted, name_some
from panelsmith.genes.table import WHOLE_GENOME
from panelsmith.io.dataset import LOAD_LIMIT, Dataset, Layer
from panelsmith.io.features import sort_features
from panelsmith.io.folders import populations, sample_names, several_files
from panelsmith.io.matrix import MemoryMatrix, spread_rows, stack, widen
from panelsmith.io.positions import coincide, with_positions

ALL_BARCODES = 500_000  # Raw matrices list every possible barcode, the same in each sample.
FEWEST_SHARED = 0.3  # With a smaller share of the genes, a file is no sample of the same assay.
SAMPLE_NUMBER = re.compile(r"(?i)(?:GSM|region|sample|section|slide|donor|patient|rep)[-_ ]?\d+")


def join_samples(paths: Sequence[str], read: Callable[[str], Dataset], name: str) -> Dataset:
    """The cells of all samples, on the features that all have, with a column `sample`."""
    path_of = dict(zip(sample_names(paths), paths, strict=True))
    samples, size = {}, 0
    for title, path in path_of.items():
        samples[title] = sample = with_positions(sort_features(read(path))).only(slice(None))
        stored = (cast(MemoryMatrix, layer.matrix).values for layer in sample.layers.values())
        size += sum(values.data.nbytes + values.indices.nbytes for values in stored)
        LOAD_LIMIT.check(size, name)
    genes = {title: _keys(next(iter(one.layers.values()))) for title, one in samples.items()}
    widest = max(genes.values(), key=len)
    odd = [title for title, keys in genes.items() if widest.isin(keys).mean() < FEWEST_SHARED]
    notes = (
        [f"Left out, because their genes differ from the rest: {name_some(odd)}."] if odd else []
    )
    samples = {title: sample for title, sample in samples.items() if title not in odd}
    for pair in combinations(samples, 2):
        both = [path_of[title] for title in pair]
        if _same_cells(both, *(samples[title] for title in pair)):
            raise several_files(both, name)
    layers = {}
    for key in dict.fromkeys(key for sample in samples.values() for key in sample.layers):
        parts = [sample.layers[key] for sample in samples.values() if key in sample.layers]
        if len(parts) == len(samples):
            layers[key] = _join(parts, notes)
        else:
            notes.append(f"Left out, because not every sample has it: {key}.")
    if not layers:
        raise several_files(paths, name)
    obs = pd.concat(
        one.obs.rename(columns={"sample": "sample (before)"})
        .assign(sample=title)
        .set_axis(f"{title}_" + one.obs.index.astype(str))
        for title, one in samples.items()
    ).astype({"sample": "category"})
    if named := dict(zip(path_of, populations(paths), strict=False)):
        notes.append("The files are named like cell types, which the column 'population' holds.")
        for place, column in enumerate(("donor", "population")):
            of_sample = {title: pair[place] for title, pair in named.items()}
            if column not in obs and any(of_sample.values()):
                obs[column] = obs["sample"].map(of_sample).astype("category")
    notes += [note for sample in samples.values() for note in sample.notes]
    told = f"{len(samples)} samples, which the column 'sample' names: {name_some(samples, 4)}"
    notes.insert(0, f"Joined the cells of {told}.")
    joined = tuple(dict.fromkeys(key for one in samples.values() for key in one.joined_columns))
    blanks = [sample.controls for sample in samples.values() if sample.controls]
    source = Dataset(name, obs, layers, tuple(dict.fromkeys(notes)), joined_columns=joined)
    controls = _join(blanks, []) if len(blanks) == len(samples) else None
    return replace(source, controls=controls, platform=next(iter(samples.values())).platform)


def _same_cells(paths: Sequence[str], first: Dataset, second: Dataset) -> bool:
    """Whether two files, not numbered as two samples, have the same barcodes or cells in place."""
    if SAMPLE_NUMBER.findall(paths[0]) != SAMPLE_NUMBER.findall(paths[1]):
        return False
    if first.xy is not None and second.xy is not None:
        return coincide(first.xy, second.xy)
    few, many = sorted((first.obs.index, second.obs.index), key=len)
    if first.platform or not first.has_cell_ids or len(many) >= ALL_BARCODES:
        return False
    shared = np.mean([cell in many for cell in few[spread_rows(len(few))]])
    return few.equals(many) or bool(shared > 0.5 and re.search("[ACGT]{12}", str(few[0])))


def _keys(layer: Layer) -> pd.MultiIndex:
    """Each feature's id or else its name, with a number that tells repeats apart."""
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
        places = listed[kept].get_indexer(own)
        blocks[number] = widen(blocks[number][:, places >= 0], places[places >= 0], kept.sum())
    features = pd.concat([part.features for part in parts])[kept]
    return Layer(MemoryMatrix(stack(blocks, len(features))), features, parts[0].modality)
