"""Keep some of a file's cells by the values of any column, and say when that is advisable."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.io.dataset import Dataset
from panelsmith.io.matrix import Matrix, as_positions, row_chunks, stack
from panelsmith.reference.join import parts_of

NO_VALUE = "(empty)"
PRIMARY = "is_primary_data"
NUCLEI = re.compile(r"nucle(us|i)|sn|.*\b(sn[-_ ]?(rna|seq)|single[-_ ]nucle).*", re.IGNORECASE)
WHOLE_CELLS = re.compile(
    r"(whole[-_ ])?cells?|sc|.*\b(sc[-_ ]?(rna|seq)|single[-_ ]cell).*", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Subset(Dataset):
    """Some cells of the `whole` file. Its matrices stay where they are."""

    whole: Dataset | None = None


@dataclass(frozen=True, eq=False)
class _SomeRows:
    matrix: Matrix
    kept: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.kept), self.matrix.shape[1]

    @cached_property
    def _chunk_ends(self) -> list[int]:
        return [chunk.stop for chunk in row_chunks(self.matrix)]

    def rows(self, which: slice | np.ndarray) -> sparse.csr_matrix:
        positions = self.kept[as_positions(which, len(self.kept))]
        if not isinstance(which, slice):
            return self.matrix.rows(positions)
        # Reading whole ranges and discarding rows is quicker than seeking each row on disk.
        runs = np.split(positions, np.searchsorted(positions, self._chunk_ends))
        blocks = [self.matrix.rows(slice(r[0], r[-1] + 1))[r - r[0]] for r in runs if len(r)]
        return stack(blocks, self.shape[1])


def whole_files(source: Dataset) -> tuple[Dataset, ...]:
    """The files that a Dataset is made of, each with all of its cells."""
    return tuple(getattr(part, "whole", part) for part in parts_of(source))


def column_values(column: pd.Series) -> pd.Categorical:
    """Each cell's value as the text by which it is kept."""
    codes, values = pd.factorize(column)
    texts = [str(value).strip() or NO_VALUE for value in pd.Series(values).convert_dtypes()]
    numbers, names = pd.factorize(pd.Index([*texts, NO_VALUE]))
    return pd.Categorical.from_codes(numbers[codes], names).remove_unused_categories()


def kept_parts(source: Dataset, keep: Mapping[str, Sequence[str]]) -> tuple[Dataset, ...]:
    """Each file with the cells that have one of the values in every column that the file has."""
    files = whole_files(source)
    masks = [np.ones(len(file.obs), dtype=bool) for file in files]
    for column, wanted in keep.items():
        found = {
            number: column_values(file.obs[column])
            for number, file in enumerate(files)
            if column in file.obs
        }
        if not found:
            raise PanelsmithError(
                f"There is no column '{column}' to keep cells by. "
                f"Choose among {name_some(source.obs.columns, 20)}."
            )
        known = [*dict.fromkeys(name for values in found.values() for name in values.categories)]
        for value in wanted or [""]:
            if not _matching(known, [value]):
                raise PanelsmithError(
                    f"No cell has '{value}' in '{column}'. Choose among {name_some(known, 20)}."
                )
        for number, values in found.items():
            masks[number] &= values.isin(_matching(known, wanted))
    return tuple(_subset(file, mask, keep) for file, mask in zip(files, masks, strict=True))


def _matching(known: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Letter case counts only where it tells values apart."""
    loose = {value.strip().casefold() for value in wanted if value not in known}
    return [name for name in known if name in wanted or name.casefold() in loose]


def _subset(file: Dataset, mask: np.ndarray, keep: Mapping[str, Sequence[str]]) -> Dataset:
    if mask.all():
        return file
    rule = describe_kept({column: keep[column] for column in keep if column in file.obs})
    if not mask.any():
        raise PanelsmithError(f"{file.name} has no cell whose {rule}. Keep more values.")
    rows = np.flatnonzero(mask)
    some = file.only(rows, lambda matrix: _SomeRows(matrix, rows))
    note = f"Kept at your request: the {len(rows):,} of {len(mask):,} cells whose {rule}."
    some = replace(some, notes=(*file.notes, note))
    return Subset(**{part.name: getattr(some, part.name) for part in fields(Dataset)}, whole=file)


def describe_kept(keep: Mapping[str, Sequence[str]]) -> str:
    """Such as: 'tissue' is lung or trachea."""
    return name_all(f"'{column}' is {' or '.join(values)}" for column, values in keep.items())


@dataclass(frozen=True)
class Mixture:
    """Cells that had better not be pooled. `remedies` name the values of `column` to keep."""

    sentence: str
    column: str
    remedies: Mapping[str, Sequence[str]]


def mixtures(obs: pd.DataFrame) -> list[Mixture]:
    """Whether these cells mix nuclei with whole cells, and whether some are there twice."""
    found = [*_nuclei_with_cells(obs)][:1]
    if PRIMARY in obs:
        sizes = column_values(obs[PRIMARY]).value_counts()
        first, copies = (
            _matching([*sizes.index], words) for words in (["True", "1"], ["False", "0"])
        )
        if first and copies:
            sentence = (
                f"'{PRIMARY}' marks {counted(sizes[copies].sum(), 'cell')} as copies of cells that "
                "are published elsewhere, perhaps in this very reference. A cell that is here "
                "twice makes the scores look better than they are."
            )
            found.append(Mixture(sentence, PRIMARY, {"the primary cells": first}))
    return found


def _nuclei_with_cells(obs: pd.DataFrame) -> Iterator[Mixture]:
    for name, column in obs.items():
        if pd.api.types.is_numeric_dtype(column) or column.iloc[:2000].nunique() > 100:
            continue
        sizes = column_values(column).value_counts()
        nuclei, cells = ([*filter(kind.fullmatch, sizes.index)] for kind in (NUCLEI, WHOLE_CELLS))
        if nuclei and cells:
            sentence = (
                f"By '{name}', {sizes[nuclei].sum():,} nuclei are mixed with "
                f"{counted(sizes[cells].sum(), 'whole cell')}. Nuclei hold other transcripts, so a "
                "gene can seem to mark a type when it marks the preparation."
            )
            yield Mixture(sentence, str(name), {"the whole cells": cells, "the nuclei": nuclei})
