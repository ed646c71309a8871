"""Where each cell came from: its donor and its file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from panelsmith.errors import name_some
from panelsmith.reference.labels import read_labels

DONOR_NAMES = (
    r"donor|patient|individual|subject|participant|(^|[._ ])(mouse|animal|ind)([._ ]?(id|name))?$",
    r"(^|[._ ])(bio)?sample([._ ]?(id|name|uuid))?$|orig[._]ident|specimen|replicate",
    r"^(study|data.?set|platform)([._ ]?(id|name))?$",
    r"batch|(^|[._ ])(library|run|lane|plate)([._ ]?(id|name|uuid))?$",
)
# A column such as donor_sex does not identify a donor.
DONOR_TRAITS = (
    r"(^|[._ ])(sex|age|gender|bmi|type|status|living|cause|ethnicity|clusters?)($|[._ ])"
)
NOT_STATED = "not stated"
MIN_SHARE_ELSEWHERE, ENOUGH_CELLS_ELSEWHERE = 0.1, 20
MAX_BLOCKS = 8
BLOCKS_BYTES = 400_000_000
BYTES_PER_TYPE_AND_GENE = 48


@dataclass(frozen=True, eq=False)
class Donors:
    """A donor belongs to one file, and a file that names no donors counts as one.

    `codes` give the donor of every cell in `Dataset.obs`; `file` and `block` give each donor's.
    A block is one donor, or several of one file that are summarised together. `columns` has each
    file's donor column, and `measured` is a mask of files by genes.
    """

    columns: tuple[str | None, ...]
    names: tuple[str, ...]
    codes: np.ndarray
    files: tuple[str, ...]
    file: np.ndarray
    block: np.ndarray
    measured: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @property
    def column(self) -> str | None:
        """The column of donors, in the first file that has one."""
        return next(filter(None, self.columns), None)

    @property
    def block_files(self) -> np.ndarray:
        """Each block's file."""
        return self.file[np.unique(self.block, return_index=True)[1]]

    @property
    def notes(self) -> list[str]:
        if self.column is None:
            return []
        columns = name_some(f"'{name}'" for name in dict.fromkeys(self.columns) if name)
        blocks = len(self.block_files)
        pooled = f", pooled into {blocks} groups" if blocks < len(self) else ""
        return [f"The cells come from {len(self):,} donors or samples, by {columns}{pooled}."]


def donor_columns(obs: pd.DataFrame, label: str | None = None) -> list[str]:
    """The columns whose name suggests a donor, a sample, a study or a batch, in that order."""
    names = [
        name
        for pattern in DONOR_NAMES
        for name in obs.columns
        if re.search(pattern, str(name), re.IGNORECASE)
        and not re.search(DONOR_TRAITS, str(name), re.IGNORECASE)
        and name != label
        and 2 <= obs[name].nunique() <= len(obs) // 10
    ]
    return list(dict.fromkeys(names))


def propose_donor(
    obs: pd.DataFrame, label: str | None, labels: pd.Categorical | None
) -> tuple[str | None, list[str]]:
    """The likeliest column within whose groups types can be compared, and a note if none is."""
    columns = donor_columns(obs, label)
    for column in columns:
        if labels is None or _shares_types(read_labels(obs, column), labels):
            return column, []
    note = (
        f"{name_some(repr(str(name)) for name in columns)} goes with the cell type, so types "
        "cannot be compared within a donor. Batch effects may pass for differences between types."
    )
    return None, [note] if columns else []


def _shares_types(donors: pd.Categorical, labels: pd.Categorical) -> bool:
    """Whether at least half of the types have a fair number of cells beyond their main donor."""
    counts = pd.DataFrame({"type": labels.codes, "donor": donors.codes})[labels.codes >= 0]
    by_type = counts.value_counts().groupby("type")
    beyond = by_type.sum() - by_type.max()
    needed = np.minimum(MIN_SHARE_ELSEWHERE * by_type.sum(), ENOUGH_CELLS_ELSEWHERE)
    return bool((beyond >= needed).mean() >= 0.5)


def read_donors(
    tables: Sequence[pd.DataFrame],
    columns: Sequence[str | None],
    files: Sequence[str],
    measured: np.ndarray,
    types: int,
) -> Donors:
    """The donors of each file's table of cells, in as many blocks as `types` leave room for."""
    fit = BLOCKS_BYTES // (BYTES_PER_TYPE_AND_GENE * (types + 1) * measured.shape[1])
    each = max(1, int(np.clip(fit, 2, MAX_BLOCKS)) // len(files))
    names: list[str] = []
    block: list[int] = []
    codes, file = [], []
    for number, (obs, column, name) in enumerate(zip(tables, columns, files, strict=True)):
        own, own_codes = [name], np.zeros(len(obs), dtype=np.intp)
        if column is not None:
            donors = read_labels(obs, column)
            own = [*donors.categories, *([NOT_STATED] if donors.isna().any() else [])]
            own_codes = donors.codes.astype(np.intp) % len(own)
            own = [f"{name}: {donor}" for donor in own] if len(files) > 1 else own
        codes.append(own_codes + len(names))
        block += list(_deal(np.bincount(own_codes), each) + max(block, default=-1) + 1)
        file += [number] * len(own)
        names += own
    places = np.array(file), np.array(block)
    return Donors(
        tuple(columns), tuple(names), np.concatenate(codes), tuple(files), *places, measured
    )


def _deal(sizes: np.ndarray, blocks: int) -> np.ndarray:
    """A block for each donor: the largest donors first, each to the block with fewest cells."""
    if len(sizes) <= blocks:
        return np.arange(len(sizes))
    block, filled = np.empty(len(sizes), dtype=np.intp), np.zeros(blocks)
    for donor in np.argsort(-sizes, kind="stable"):
        block[donor] = filled.argmin()
        filled[block[donor]] += sizes[donor]
    return block
