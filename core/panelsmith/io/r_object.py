"""Walk an object that rdata has parsed, converting only the parts that are asked for.

Converting a whole Seurat object fails on its record of commands, and copies graphs and images that
are of no use here.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from panelsmith.errors import PanelsmithError
from panelsmith.io.dataset import check_loaded_size
from panelsmith.io.matrix import check_indices

NULL_SLOT = "\x01NULL\x01"
BYTES_PER_NUMBER = 40  # While rdata expands a range.
# Kinds of value that rdata lacks, and kinds that are stored alike: a raw vector as a string, a
# package as a namespace, and the base namespace and an unbound value as the global environment.
READ_AS = {24: 9, 248: 249, 250: 253, 252: 253}


@dataclass(frozen=True, eq=False)
class RObject:
    """One R value. A missing slot or element is R's NULL, which is false."""

    parsed: Any = None

    @cached_property
    def _target(self) -> Any:
        target = self.parsed
        while target is not None and target.info.type.name == "REF":
            target = target.referenced_object
        return target

    @property
    def kind(self) -> str:
        return "NILVALUE" if self._target is None else self._target.info.type.name

    def __bool__(self) -> bool:
        return self.kind != "NILVALUE" and not (self.kind == "SYM" and self.text() == NULL_SLOT)

    @cached_property
    def _attributes(self) -> dict[str, RObject]:
        return dict(RObject(self._target.attributes)._pairs()) if self else {}

    def slot(self, *path: str) -> RObject:
        """An attribute or S4 slot; with several names, a slot of that slot."""
        found = self._attributes.get(path[0], RObject())
        return found.slot(*path[1:]) if path[1:] else found

    @property
    def class_name(self) -> str:
        return next(iter(self.slot("class").strings()), "")

    def items(self) -> dict[str, RObject]:
        """The elements of a list or environment by name; those without one by their number."""
        if self.kind == "LIST":
            return dict(self._pairs())
        if self.kind == "ENV":
            environment = self._target.value
            chains = [RObject(environment.frame), *RObject(environment.hash_table).elements()]
            return {key: value for chain in chains for key, value in chain._pairs()}
        elements = self.elements()
        names = self.slot("names").strings() or [""] * len(elements)
        numbered = enumerate(zip(names, elements, strict=False), start=1)
        return {name or str(number): element for number, (name, element) in numbered}

    def elements(self) -> list[RObject]:
        return [RObject(element) for element in self._target.value] if self.kind == "VEC" else []

    def text(self) -> str:
        """A symbol's name."""
        return _decode(self._target.value) or ""

    def strings(self) -> list[str]:
        """A character vector, with '' for NA. Anything else is empty."""
        return [_decode(char) or "" for char in self._target.value] if self.kind == "STR" else []

    def numbers(self) -> np.ndarray:
        """A numeric or logical vector, with NaN for NA."""
        values = self._target.value
        return (
            values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
        )

    def column(self) -> Any:
        """A vector or factor as a column of a table; None for anything more involved."""
        if self.class_name == "Rle":
            return self.slot("values").column().repeat(self.slot("lengths").numbers())
        if self.kind == "STR":
            return np.array([_decode(char) for char in self._target.value], dtype=object)
        if self.kind not in ("INT", "REAL", "LGL"):
            return None
        if self.slot("levels"):
            levels = np.array([None, *(text or None for text in self.slot("levels").strings())])
            return pd.Categorical(levels[np.nan_to_num(self.numbers()).astype(int)])
        return self.numbers()

    def table(self, index: list[str]) -> pd.DataFrame:
        """The plain columns of a data.frame or a Bioconductor DataFrame with these rows."""
        elements = (self.slot("listData") or self).items()
        columns = {key: element.column() for key, element in elements.items()}
        plain = {key: c for key, c in columns.items() if c is not None and len(c) == len(index)}
        return pd.DataFrame(plain, index=pd.Index(index, dtype=object))

    def row_names(self) -> list[str]:
        """Of a table; none if its rows are only numbered."""
        return (self.slot("row.names") or self.slot("rownames")).strings()

    def dimension_names(self) -> tuple[list[str], list[str]]:
        """Of a matrix: the names of its rows and of its columns, or none."""
        names = (self.slot("Dimnames") or self.slot("dimnames")).elements()
        return (names[0].strings(), names[1].strings()) if len(names) == 2 else ([], [])

    def transposed_matrix(self) -> Any:
        """Cells by genes from R's genes by cells, without a copy; None if this is no matrix."""
        if self.slot("seed") and self.class_name == "DelayedMatrix":
            return self.slot("seed").transposed_matrix()
        if self.kind in ("INT", "REAL", "LGL") and self.slot("dim"):
            shape = tuple(self.slot("dim").numbers().astype(int))
            return self.numbers().reshape(shape[::-1]) if len(shape) == 2 else None
        if not (self.slot("Dim") and self.slot("x")):
            return None
        shape, values = tuple(self.slot("Dim").numbers()[::-1]), self.slot("x").numbers()
        i, j, p = (self.slot(key) for key in "ijp")
        if i and p:
            return sparse.csr_matrix((values, i.numbers(), p.numbers()), shape)
        if j and p:
            return sparse.csc_matrix((values, j.numbers(), p.numbers()), shape)
        if i and j:
            return sparse.csr_matrix((values, (j.numbers(), i.numbers())), shape)
        return values.reshape(shape)

    def _pairs(self) -> Iterator[tuple[str, RObject]]:
        link = self
        while link.kind == "LIST":
            tag, (value, rest) = RObject(link._target.tag), link._target.value
            yield (tag.text() if tag else ""), RObject(value)
            link = RObject(rest)


def _decode(char: Any) -> str | None:
    is_latin1 = char.info.gp & 4  # R marks each string with its encoding.
    return (
        None
        if char.value is None
        else char.value.decode("latin-1" if is_latin1 else "utf-8", "replace")
    )


def matrix_values(matrix: RObject, key: str, notes: list[str]) -> Any:
    """Cells by genes. None if the matrix is empty or kept elsewhere, which adds to `notes`."""
    values = matrix.transposed_matrix()
    check_indices(values)
    if values is None and matrix:
        notes.append(
            f"The matrix {key} is kept outside this file ({matrix.class_name}); in R, "
            "as(matrix, 'dgCMatrix') brings it in."
        )
    return values if values is not None and all(values.shape) else None


def parse(content: bytes, name: str) -> RObject:
    """The object of an unpacked .rds file, or the list of an .rda file."""
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data
    from rdata.parser._xdr import ParserXDR

    class Parser(ParserXDR):
        def parse_R_object(self, refs: Any = None, code: Any = None, info_int: Any = None) -> Any:  # type: ignore[override]
            place = self.file.tell() + 3
            if info_int is None and (kind := self.file.getbuffer()[place]) in READ_AS:
                self.file.getbuffer()[place] = READ_AS[kind]
            return super().parse_R_object(refs, code, info_int)

        def expand_altrep_to_object(self, info: Any, state: Any) -> Any:
            if RObject(state).kind == "REAL" and len(state.value) == 3:  # A range: 1:n.
                check_loaded_size(int(state.value[0]) * BYTES_PER_NUMBER, name)
            return super().expand_altrep_to_object(info, state)

    start = content.find(b"X\n", 0, 7)
    try:
        with warnings.catch_warnings(action="ignore"):  # About the ending of the file's name.
            if start < 0:
                return RObject(parse_data(content).object)
            stored = memoryview(content)[start + 2 :]
            parser = Parser(stored, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
            with parser.file:
                return RObject(parser.parse_all().object)
    except PanelsmithError:
        raise
    except (NotImplementedError, KeyError, RecursionError) as error:
        raise PanelsmithError(
            f"{name} holds a part that only R can read. In R, keep just the counts and the cell "
            "annotations (for Seurat, with DietSeurat), and save that with saveRDS."
        ) from error
    except (ValueError, IndexError, AssertionError) as error:
        raise PanelsmithError(f"{name} is cut short or damaged. Copy or save it again.") from error
