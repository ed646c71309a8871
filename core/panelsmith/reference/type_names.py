"""Find the same cell type under the different names that several files give it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
from natsort import natsorted

from panelsmith.errors import name_some
from panelsmith.reference.donors import Donors
from panelsmith.reference.summary import TypeSummary, total

GREEK = str.maketrans({"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon"})
NUMBERED = re.compile(r"(cluster|c)?[ _-]?\d+", re.IGNORECASE)
COMPARED_GENES = 500
MIN_CORRELATION = 0.5


def _words(name: str) -> list[str]:
    """Without case, separators, plurals and the word "cell". A minus sign is kept."""
    words = re.split(r"[\s_.]+|-(?=\w)", name.casefold().translate(GREEK))
    words = [re.sub(r"(?<=[^\Ws]{2})s$", "", word.removesuffix("+")) for word in words]
    return [word for word in words if word not in ("", "cell")] or [name]


def unite_labels(
    labels: Sequence[pd.Categorical], files: Sequence[str]
) -> tuple[pd.Categorical, dict[str, str]]:
    """The labels of all files, and the spellings that gave way to an earlier file's.

    Cluster 3 of one file is not cluster 3 of another, so numbers get the name of their file.
    """
    if len(labels) == 1:
        return labels[0], {}
    first: dict[str, str] = {}
    spellings, renamed = {}, []
    for own, file in zip(labels, files, strict=True):
        keys = {name: " ".join(_words(name)) for name in own.categories}
        counts, names = Counter(keys.values()), []
        for name, key in keys.items():
            if NUMBERED.fullmatch(name):
                name = f"{file}: {name}"
            elif counts[key] == 1 and first.setdefault(key, name) != name:
                spellings[name] = first[key]
                name = first[key]
            names.append(name)
        renamed.append(names)
    types = pd.Index(natsorted({name for names in renamed for name in names}))
    codes = [
        np.append(types.get_indexer(names), -1)[own.codes]
        for own, names in zip(labels, renamed, strict=True)
    ]
    spellings = {other: name for other, name in spellings.items() if other not in types}
    return pd.Categorical.from_codes(np.concatenate(codes), types), spellings


def cells_by_file(blocks: Sequence[TypeSummary], donors: Donors) -> np.ndarray:
    """Files by types: the number of cells."""
    sizes = np.zeros((len(donors.files), len(blocks[0].sizes)), dtype=np.intp)
    np.add.at(sizes, donors.block_files, [block.sizes for block in blocks])
    return sizes


def propose_matches(
    types: Sequence[str], blocks: Sequence[TypeSummary], donors: Donors
) -> dict[str, str]:
    """For each type that seems to be one of an earlier file under another name, that name.

    Its cells must resemble that type's more than any other's there. Either the reverse holds too,
    or the names share a word, as a subtype's does with the whole. Nothing is proposed if its
    name is nearer to that of another type there.
    """
    present = cells_by_file(blocks, donors) >= 2
    if len(present) == 1 or present.all():
        return {}
    in_file = donors.block_files == np.arange(len(present))[:, None]
    means = [total([*compress(blocks, own)]).mean for own in in_file]
    matches: dict[str, str] = {}
    for later, earlier in zip(*np.tril_indices(len(present), -1), strict=True):
        ours, theirs = np.flatnonzero(present[later]), np.flatnonzero(present[earlier])
        shared = donors.measured[later] & donors.measured[earlier]
        if min(len(ours), len(theirs), shared.sum()) < 2:
            continue
        alike = _resemblance(means[later][ours][:, shared], means[earlier][theirs][:, shared])
        for row, column in enumerate(alike.argmax(axis=1)):
            name, other = types[ours[row]], types[theirs[column]]
            own = present[:, ours[row]]
            apart = own.argmax() == later and not (own & present[:, theirs[column]]).any()
            mutual = alike[:, column].argmax() == row
            common = [len(_stems(name) & _stems(types[code])) for code in theirs.tolist()]
            named = common[column] > 0
            similar = alike[row, column] > (MIN_CORRELATION / 2 if named else MIN_CORRELATION)
            if apart and similar and (mutual or named) and common[column] == max(common):
                matches.setdefault(name, matches.get(other, other))
    return matches


def _stems(name: str) -> set[str]:
    return {word[:4] for word in _words(name.rpartition(": ")[2].replace("/", " "))}


def _resemblance(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Correlations of the types of two files, by how each differs from the rest of its own file."""
    ours, theirs = (means - means.mean(axis=0) for means in (ours, theirs))
    genes = np.argsort(-ours.std(axis=0) * theirs.std(axis=0), kind="stable")[:COMPARED_GENES]
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.corrcoef(ours[:, genes], theirs[:, genes])
    return np.nan_to_num(alike[: len(ours), len(ours) :])


def unshared_notes(
    types: Sequence[str], blocks: Sequence[TypeSummary], donors: Donors
) -> list[str]:
    """Name the types that only one of several files has, and those that look like another's."""
    if len(donors.files) == 1:
        return []
    alone = np.array(types)[(cells_by_file(blocks, donors) > 0).sum(axis=0) == 1]
    notes = [f"In one file only: {name_some(alone)}."] if len(alone) else []
    if matches := propose_matches(types, blocks, donors):
        pairs = name_some(f"{name} like {other}" for name, other in matches.items())
        notes.append(
            f"Some types look like one of another file: {pairs}. If they are the same, merge "
            "them, or the panel will try to tell them apart."
        )
    return notes
