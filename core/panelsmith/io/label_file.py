"""Add cell labels from a second file."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from panelsmith.errors import NeedsAnswer, PanelsmithError, counted, name_some
from panelsmith.files.archives import File
from panelsmith.files.tables import (
    NUMBER,
    are_row_numbers,
    parse_number,
    read_rows,
    read_table,
    with_header,
)
from panelsmith.io.dataset import Dataset
from panelsmith.parameters import public

CELL_ID_HEADING = re.compile(
    r"|.*barcodes?|(cell|obs|row).?(id|name|index)?s?|ids?|_?index", re.IGNORECASE
)
BARCODE = re.compile(r"[ACGT]{8}")
MARKED_BARCODE = r"^(?P<before>.*?)(?<![ACGT])(?P<barcode>[ACGT]{12,})(?P<after>.*)$"
NUMBERED_MARKS = {" ", *(f" {dash}{number}" for dash in "-." for number in range(1000))}
SAMPLE_HEADING = re.compile(r"(sample|library|batch|gsm)(.?(id|name))?|orig.ident", re.IGNORECASE)
GATES = "gate"
LABEL_HEADING = re.compile(
    r"(?i)cell.?type|label|cluster|population|annot|class|leiden|louvain|^gate$"
)
NO_GATE = re.compile(
    r"(?i)doublet|outlier|qc|filter|pass|keep|primary|tissue|male|sex|batch|stim|treat|control"
    r"|ctrl|sample|donor|count|fov|replicate|condition"
)
IN_GATE = ("true", "1", "yes", "y", "x", "wahr", "vrai")
OUT_OF_GATE = ("false", "0", "no", "n", "falsch", "faux")
MIN_BARCODES_MATCHED = 0.1  # Unrelated 10x runs share a few per cent of their barcodes.
# From the strictest. R turns the dash into a dot. A suffix other than 1 names another sample.
SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda cell: cell,
    lambda cell: cell.upper().replace(".", "-").removesuffix("-1"),
)


@public()
def join_labels(source: Dataset, content: File, name: str, *, by_position: bool = False) -> Dataset:
    """The source with the table's columns added to `obs`, and a note of how many cells matched.

    Parameters
    ----------
    source
        The cells, from `open_source`.
    content
        The table of labels, as a path or as bytes. Its rows are matched to cells by id.
    name
        What to call the table in messages.
    by_position
        Whether the rows are in the order of the cells. Used only if the cells have no ids.
    """
    table = read_table(content, name)
    if not source.has_cell_ids:
        if table.shape[1] == 1:
            table = _with_gaps(table, content, name, len(source.obs))
        return _join_by_position(source, table, name, by_position)
    if field_ids(source.obs) is not None and (ids := field_ids(with_header(table))) is not None:
        is_key = table.iloc[0].str.fullmatch(r"(?i)fov|cell.?id")
        table = table.loc[:, ~is_key].set_axis(range(1, 1 + (~is_key).sum()), axis="columns")
        names = pd.Series(source.obs.index, field_ids(source.obs)).groupby(level=0).first()
        table.insert(0, 0, ["cell", *names.reindex(ids).fillna("")])
    if found := _match_ids([str(cell) for cell in source.obs.index], table):
        return _join_by_id(source, table, name, *found)
    example = source.obs.index[0]
    if (column := _id_like_column(table)) is not None:
        raise PanelsmithError(
            f"No cell of {name} is in {source.name}: it lists cells such as "
            f"{table[column].iloc[-1]}, and the counts have {example}. Use the labels of this "
            "sample, with the same names for the cells."
        )
    raise PanelsmithError(
        f"{name} does not say which cell each label belongs to. Give it one row for each cell, "
        f"with the cell's id (such as {example}) beside its type."
    )


def field_ids(table: pd.DataFrame) -> pd.Index | None:
    """CosMx's cells as Seurat and squidpy name them: 7_2 is cell 7 of field 2."""
    headings = {str(heading).lower().replace("_", ""): heading for heading in table}
    if not {"fov", "cellid"} <= set(headings):
        return None
    cells = table["cell_ID" if "cell_ID" in table else headings["cellid"]]
    return pd.Index(cells.astype(str) + "_" + table[headings["fov"]].astype(str))


def _match_ids(own: list[str], table: pd.DataFrame) -> tuple[int, pd.Index, pd.Index] | None:
    """The column with most of the `own` ids, and both sides' ids in one spelling."""
    columns, most, best = _possible_id_columns(table), 0, None
    for spell in SPELLINGS:
        cells = pd.Index([spell(cell) for cell in own])
        if most == len(own) or (best and cells.nunique() < len(set(own))):
            break
        for column in columns:
            ids = pd.Index([spell(cell) for cell in table[column]])
            if (matches := cells.isin(ids).sum()) > most:
                most, best = matches, (column, cells, ids)
    for column in columns if most < len(own) / 2 else ():
        ids = _by_barcode(own, table, column)
        if (matches := pd.Index(own).isin(ids).sum()) > most:
            most, best = matches, (column, pd.Index(own), ids)
    return best


def _join_by_id(
    source: Dataset, table: pd.DataFrame, name: str, column: int, cells: pd.Index, ids: pd.Index
) -> Dataset:
    if cells.has_duplicates and cells[cells.duplicated()].isin(ids).any():
        raise PanelsmithError(
            f"Several cells of {source.name} are called {cells[cells.duplicated()][0]}, so labels "
            "cannot be matched to them. Give each cell a name of its own, such as sample_barcode."
        )
    if ids[0] in cells or BARCODE.search(table[column].iloc[0]):
        labels = _without_header(table, column)
    else:
        labels, ids = with_header(table), ids[1:]
    labels = labels.drop(columns=labels.columns[column]).set_axis(ids)
    used = labels[ids.isin(cells)]
    if used.index.has_duplicates:  # The same row twice does no harm.
        used = used[~pd.MultiIndex.from_arrays([used.index, *used.to_numpy().T]).duplicated()]
    if used.index.has_duplicates:
        raise PanelsmithError(
            f"{name} lists {used.index[used.index.duplicated()][0]} more than once, with different "
            "entries. If it covers several samples, keep only this sample's rows."
        )
    if len(used) < MIN_BARCODES_MATCHED * min(len(cells), len(labels)) and BARCODE.search(cells[0]):
        raise PanelsmithError(
            f"Only {len(used):,} of the {len(labels):,} barcodes of {name} are in {source.name}, "
            "as two different samples would share by chance. Use the labels of this sample."
        )
    note = f"{len(used):,} of {counted(len(cells), 'cell')} were found in {name} by their id"
    note += "." if len(used) == len(cells) else "; the others have no label from it."
    if unused := int((~ids.isin(cells)).sum()):
        note += f" {counted(unused, 'row')} of it matched no cell."
    return add_columns(source, used.reindex(cells), name, note)


def _by_barcode(own: list[str], table: pd.DataFrame, column: int) -> pd.Index:
    """The ids as the matrix spells them, where the two files mark a barcode's sample differently.

    s1:AAACx, liver_AAAC-1 and AAAC-1_2 are a barcode and a mark. Each mark of the table stands for
    the one mark of the matrix that has most of its barcodes, which two samples never share.
    """
    cells, rows = (pd.Series(ids).str.extract(MARKED_BARCODE) for ids in (own, table[column]))
    for part in (cells, rows):
        part["mark"] = part.pop("before") + " " + part.pop("after")
    if cells["mark"].isna().any() or {*cells["mark"], *rows["mark"].dropna()} <= NUMBERED_MARKS:
        return pd.Index(table[column])  # Cell Ranger's -2 is never the sample -1.
    for k in table:
        if k != column and SAMPLE_HEADING.fullmatch(table[k].iloc[0]):
            rows["mark"] += " " + table[k]
    pairs = rows.dropna().reset_index().merge(cells.assign(id=own), on="barcode")
    shared = pairs.groupby(["mark_x", "mark_y"])["id"].transform("size")
    smaller = np.minimum(
        pairs["mark_x"].map(rows["mark"].value_counts()),
        pairs["mark_y"].map(cells["mark"].value_counts()),
    )
    pairs = pairs[shared > smaller / 2]
    pairs = pairs[pairs.groupby("mark_x")["mark_y"].transform("nunique") == 1]
    found = pairs.drop_duplicates("index").set_index("index")["id"].reindex(rows.index)
    return pd.Index(found.fillna(table[column] + " "))


def _possible_id_columns(table: pd.DataFrame) -> list[int]:
    """Cluster numbers must not be taken for the ids of cells that are numbered too."""
    named = [k for k in table if CELL_ID_HEADING.fullmatch(table[k].iloc[0])]
    if headed := [k for k in named if table[k].iloc[0]]:
        named = headed + [k for k in named if not are_row_numbers(table[k].tolist()[1:])]
    distinct = [k for k in table if table[k].nunique() > len(table) / 3]
    worded = [k for k in distinct if not NUMBER.fullmatch(table[k].iloc[-1])]
    first = [0] if 0 in distinct and not named else []
    return list(dict.fromkeys([*named, *worded, *first]))


def _id_like_column(table: pd.DataFrame) -> int | None:
    for column in table:
        cells = table[column].iloc[1:]
        heading = table[column].iloc[0]
        named = (
            bool(heading and CELL_ID_HEADING.fullmatch(heading))
            and cells.nunique() > len(cells) / 3
        )
        if len(cells) and (named or (cells.is_unique and not cells.str.fullmatch(NUMBER).any())):
            return int(column)
    return None


def _with_gaps(table: pd.DataFrame, content: File, name: str, cells: int) -> pd.DataFrame:
    """In a single column, an empty line is a cell without a label if that makes the count right."""
    column = [next(filter(None, row), "") for row in read_rows(content, name)]
    wanted = cells + _has_header(table)
    return pd.DataFrame(column) if len(table) < wanted == len(column) else table


def _has_header(table: pd.DataFrame) -> bool:
    """A label recurs, and a heading does not. The count of rows is no guide: it may be wrong."""
    return not any(first and (table[k] == first).sum() > 1 for k, first in table.iloc[0].items())


def _join_by_position(source: Dataset, table: pd.DataFrame, name: str, agreed: bool) -> Dataset:
    cells = len(source.obs)
    labels = with_header(table) if _has_header(table) else _without_header(table, None)
    if len(labels) != cells:
        raise PanelsmithError(
            f"{name} has {counted(len(labels), 'row')} of labels, but {source.name} has "
            f"{counted(cells, 'cell')}, which have no ids to match them by. Export one label "
            "for every cell, or give both files a column of ids."
        )
    if not agreed:
        raise NeedsAnswer(
            f"{source.name} has no cell ids, so the {cells:,} labels can be matched only by their "
            "order. Confirm that the rows are in the same order as the cells, or add ids."
        )
    numbers = pd.to_numeric(labels.iloc[:, 0], errors="coerce")
    is_numbered = numbers.min() in (0, 1) and (np.diff(np.sort(numbers)) == 1).all()
    if labels.shape[1] > 1 and is_numbered:  # The rows say where they belong, even once sorted.
        labels = labels.iloc[np.argsort(numbers.to_numpy()), 1:]
    note = f"The {cells:,} labels of {name} were matched to the cells by their order."
    return add_columns(source, labels, name, note)


def _without_header(table: pd.DataFrame, ids: int | None) -> pd.DataFrame:
    only_one = table.shape[1] - (ids is not None) == 1
    names = ["label" if only_one and k != ids else f"column {k + 1}" for k in table]
    return table.set_axis(names, axis="columns")


def add_columns(source: Dataset, labels: pd.DataFrame, name: str, note: str) -> Dataset:
    """The new columns come first. One that was there under the same name stays, renamed."""
    columns = {key: _typed(values) for key, values in labels.replace("", None).items()}
    columns = {key: values for key, values in columns.items() if pd.notna(values).any()}
    if not columns:
        raise PanelsmithError(f"{name} lists cells, but no labels. Add a column with their types.")
    renamed: dict[str, str] = {}
    for key in (str(key) for key in columns if key in source.obs):
        renamed[key] = f"{key} (before)"
        while renamed[key] in source.obs:
            renamed[key] += "'"
    if renamed:
        note += f" What the file had under the same name is now {name_some(renamed.values())}."
    obs = source.obs.rename(columns=renamed)
    for position, (key, values) in enumerate(columns.items()):
        obs.insert(position, key, values)
    joined = tuple(map(str, columns))
    return with_gates(replace(source, obs=obs, joined_columns=joined).noted(note))


def with_gates(source: Dataset) -> Dataset:
    """Where each gate has a column of yes and no, label every cell with its smallest gate."""
    columns = [key for key in source.joined_columns or source.obs if isinstance(key, str)]
    gates = {key: _members(source.obs[key]) for key in columns if not NO_GATE.search(key)}
    inside = pd.DataFrame({key: cells for key, cells in gates.items() if cells is not None})
    has_labels = any(LABEL_HEADING.search(key) and key not in inside for key in columns)
    if inside.shape[1] < 2 or has_labels:
        return source
    inside = inside[inside.sum().sort_values(kind="stable").index]
    codes = np.where(inside.any(axis=1), inside.to_numpy().argmax(axis=1), -1)
    labels = pd.Categorical.from_codes(codes, inside.columns).remove_unused_categories()
    note = f"The column '{GATES}' names each cell's smallest gate among {name_some(inside)}."
    joined = (GATES, *source.joined_columns) if source.joined_columns else ()
    obs = source.obs.assign(**{GATES: labels})
    return replace(source, obs=obs, joined_columns=joined).noted(note)


def _members(column: pd.Series) -> np.ndarray | None:
    """Which cells a column says yes to; None if it says anything but yes and no."""
    if column.iloc[:100].nunique() > 2:
        return None
    codes, values = pd.factorize(column)
    words = [str(value).casefold().removesuffix(".0") for value in values]
    if not set(words) <= {*IN_GATE, *OUT_OF_GATE} or set(words) <= set(OUT_OF_GATE):
        return None
    return np.array([*(word in IN_GATE for word in words), False])[codes]


def _typed(column: pd.Series) -> np.ndarray | pd.Categorical:
    """Measurements become numbers. Clusters 1.1 and 1.10 are labels, and stay apart as text."""
    codes, texts = pd.factorize(column)
    if len(texts) > max(20, column.count() / 2):
        numbers = np.array(pd.to_numeric(texts, errors="coerce"), dtype=float)
        unusual = np.isnan(numbers) & ~texts.isin(["NA", "NaN", "nan"])
        with suppress(PanelsmithError):
            numbers[unusual] = [parse_number(text) for text in texts[unusual]]
            return np.append(numbers, np.nan)[codes]
    return pd.Categorical.from_codes(codes, texts)
