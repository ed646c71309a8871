"""The output of an imaging run: Xenium, MERSCOPE or CosMx."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted
from panelsmith.files.archives import File, Members
from panelsmith.files.tables import read_content, read_table, tidy, with_header
from panelsmith.io.dataset import Dataset, check_loaded_size
from panelsmith.io.label_file import field_ids
from panelsmith.io.positions import position_columns
from panelsmith.io.tenx import beside

# Each platform's counts. Xenium writes them in several forms, of which the first is the quickest.
COUNTS = (
    ("xenium", r"(.*cell_feature_matrix)\.h5(\.gz)?"),
    ("xenium", r"(.*cell_feature_matrix)/matrix\.mtx(\.gz)?"),
    ("xenium", r"(.*cell_feature_matrix)\.tar\.gz"),
    ("merscope", r"(.*cell_by_gene[^/.]*)\.csv(\.gz)?"),
    ("cosmx", r"(.*exprMat_file[^/.]*)\.csv(\.gz)?"),
)
ID_HEADING = re.compile(r"|Unnamed: 0|column 1|cell(.?id)?|entity.?id|barcode", re.IGNORECASE)
BYTES_PER_ENTRY = 16


def find_runs(paths: Iterable[str]) -> dict[str, tuple[str, str]]:
    """For the file of each run's counts, the platform and the name that its forms share."""
    runs: dict[str, tuple[str, str]] = {}
    for platform, pattern in COUNTS:
        for path in sorted(paths):
            found = re.fullmatch(pattern, path, re.IGNORECASE)
            if found and (platform, found[1]) not in runs.values():
                runs[path] = platform, found[1]
    return runs


def with_cell_table(source: Dataset, members: Members, platform: str, stem: str) -> Dataset:
    """Add the vendor's table of cells, which holds the positions. Rows are joined by id."""
    source = replace(source, platform=platform)
    path = beside(members, stem, ("cells",) if platform == "xenium" else ("metadata",))
    if path is None:
        note = "The run's table of cells is not beside its counts, so the cells have no positions."
        return replace(source, notes=(*source.notes, note))
    table = _read_cells(members[path](), path)
    ids, own = field_ids(table), field_ids(source.obs)
    if ids is None or own is None:
        column = next(filter(ID_HEADING.fullmatch, table), table.columns[0])
        ids, own = (
            pd.Index([tidy(str(cell)).strip() for cell in table.pop(column)]),
            source.obs.index,
        )
    table = table.set_axis(ids)
    if ids.has_duplicates:  # The same row twice does no harm.
        table = table[~table.reset_index(names="").duplicated().to_numpy()]
    missing = int((~own.isin(ids)).sum())
    if table.index.has_duplicates or missing > len(own) / 2:
        raise PanelsmithError(
            f"{path} does not list each cell of {source.name} once, by its id (such as {own[0]}). "
            "Take the counts and the table of cells from the same run."
        )
    table = table.reindex(own).set_axis(source.obs.index)
    obs = pd.concat([source.obs, table.loc[:, ~table.columns.isin(source.obs.columns)]], axis=1)
    note = f"{path} gives no position for {counted(missing, 'cell')}."
    return replace(source, obs=obs, notes=(*source.notes, *[note] * bool(missing)))


def _read_cells(file: File, name: str) -> pd.DataFrame:
    """Ids stay text: MERSCOPE's are too long for any number."""
    content = read_content(file, name)
    if content.startswith(b"PAR1"):
        from pyarrow import parquet

        stored = parquet.ParquetFile(BytesIO(content))
        check_loaded_size(stored.metadata.num_rows * len(stored.schema) * BYTES_PER_ENTRY, name)
        table = stored.read().to_pandas(ignore_metadata=True)
        for key, column in table.items():
            if len(column) and isinstance(column.iloc[0], bytes):
                table[key] = column.str.decode("utf-8")
        return table
    with suppress(ValueError):  # As the instrument wrote it, a table is read far more quickly.
        header = pd.read_csv(BytesIO(content), nrows=0)
        texts = dict.fromkeys(filter(ID_HEADING.fullmatch, header), str)
        if axes := position_columns(header):
            return pd.read_csv(
                BytesIO(content),
                dtype=texts | dict.fromkeys(axes, float),
                usecols=list(header),
                index_col=False,
                low_memory=False,
            )
    return with_header(read_table(content, name))


def with_whole_cells(source: Dataset) -> Dataset:
    """CosMx numbers cells within each field, and books what lay outside them to cell 0."""
    obs = source.obs
    if "fov" not in obs or "cell_ID" not in (obs.index.name, *obs):
        return source
    if obs.index.name == "cell_ID" and "cell_ID" not in obs:
        obs = obs.assign(cell_ID=obs.index.to_numpy())
        obs = obs.set_axis(field_ids(obs))
    kept = np.flatnonzero(obs["cell_ID"].astype(str) != "0")
    if len(kept) == len(obs):
        return replace(source, obs=obs)
    note = f"Left out cell 0 of {counted(len(obs) - len(kept), 'field')}, which is no cell."
    return replace(source, obs=obs, notes=(*source.notes, note)).only(kept)
