"""The output of an imaging run: Xenium, MERSCOPE or CosMx, or a new segmentation of one."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, counted
from panelsmith.files.archives import File, Members
from panelsmith.files.tables import read_content, read_table, tidy, with_header
from panelsmith.io.dataset import BYTES_PER_ENTRY, LOAD_LIMIT, Dataset
from panelsmith.io.label_file import field_ids
from panelsmith.io.positions import position_columns
from panelsmith.io.tenx import beside

COUNTS = {
    "xenium": r".*cell_feature_matrix(\.h5(\.gz)?|/matrix\.mtx(\.gz)?|\.tar\.gz)",
    "merscope": r".*cell_by_gene[^/.]*\.csv(\.gz)?",
    "cosmx": r".*exprMat_file[^/.]*\.csv(\.gz)?",
}
# Baysor's and proseg's counts are known by the table of cells beside them.
RESEGMENTED = re.compile(r".*counts\.(loom|tsv|csv|parquet)(\.gz)?")
CELL_TABLES = {"xenium": ("cells",), "": ("cell_stats", "cell-metadata")}
OBS_ID_COLUMNS = (
    r"cell.?id",
    r"entity.?id",
    r"(cell.?)?barcodes?",
    r"cell|(cell.?)?name",
    r"instance.?id",
)
ROW_NUMBER = re.compile(r"\d{1,7}(\.0)?")
ROW_NAME = "row_name"  # What the file called the cells that took their ids from a column.
RUN_ID_HEADING = re.compile(r"|Unnamed: 0|column 1|cell(.?id)?|entity.?id|barcode", re.IGNORECASE)


def platform_of(path: str) -> str:
    """The platform whose counts have this name; else nothing."""
    return next((key for key in COUNTS if re.fullmatch(COUNTS[key], path, re.IGNORECASE)), "")


def find_runs(members: Members) -> list[str]:
    """The files of runs' counts. Of several forms, the quickest to read comes first."""
    runs = [
        path
        for path in sorted(members)
        if platform_of(path) or (RESEGMENTED.fullmatch(path) and _cell_table(members, path))
    ]
    return sorted(runs, key=lambda path: ".tar" in path)


def _cell_table(members: Members, counts: str) -> str | None:
    stem = re.sub(r"/matrix\.mtx.*", "", counts)
    return beside(members, stem, CELL_TABLES.get(platform_of(counts), ("metadata",)))


def with_cell_table(source: Dataset, members: Members, counts: str) -> Dataset:
    """Add the table of cells, which holds the positions. Rows are joined by id if they have one."""
    source = with_own_ids(replace(source, platform=platform_of(counts)))
    path = _cell_table(members, counts)
    if not source.platform and position_columns(source.obs):
        return source
    if path is None:
        note = "The run's table of cells is not beside its counts, so the cells have no positions."
        return source.noted(note)
    table = _read_cells(members[path](), path)
    ids, own = field_ids(table), field_ids(source.obs)
    if ids is None or own is None:
        column = next(filter(RUN_ID_HEADING.fullmatch, table), table.columns[0])
        ids = pd.Index([tidy(str(cell)).strip() for cell in table.pop(column)])
        own = source.obs.index
    if not (source.has_cell_ids or source.platform) and len(ids) == len(own):
        note = f"The counts have no ids, and follow the order of {path}."
        obs, own = source.obs.set_axis(ids), ids
        source = replace(source, obs=obs, has_cell_ids=True).noted(note)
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
    return replace(source.noted(note) if missing else source, obs=obs)


def _read_cells(file: File, name: str) -> pd.DataFrame:
    """Ids stay text: MERSCOPE's are too long for any number."""
    content = read_content(file, name)
    if content.startswith(b"PAR1"):
        return read_parquet(content, name)
    with suppress(ValueError):  # As the instrument wrote it, a table is read far more quickly.
        header = pd.read_csv(BytesIO(content), nrows=0)
        texts = dict.fromkeys(filter(RUN_ID_HEADING.fullmatch, header), str)
        if axes := position_columns(header):
            return pd.read_csv(
                BytesIO(content),
                dtype=texts | dict.fromkeys(axes, float),
                usecols=list(header),
                index_col=False,
                low_memory=False,
            )
    return with_header(read_table(content, name))


def read_parquet(content: bytes, name: str) -> pd.DataFrame:
    """The table, with its ids as text."""
    from pyarrow import parquet

    stored = parquet.ParquetFile(BytesIO(content))
    LOAD_LIMIT.check(stored.metadata.num_rows * len(stored.schema) * BYTES_PER_ENTRY, name)
    table = stored.read().to_pandas(ignore_metadata=True)
    for key, column in table.items():
        if len(column) and isinstance(column.iloc[0], bytes):
            table[key] = column.str.decode("utf-8")
    return table


def with_own_ids(source: Dataset) -> Dataset:
    """Where cells go by their row numbers, take the ids from a column that has one for each."""
    obs = source.obs
    keys = [key for rule in OBS_ID_COLUMNS for key in obs if re.fullmatch(rule, str(key), re.I)]
    has_choice = keys or any(str(row).endswith(".0") for row in obs.index[:1])
    if source.platform or not has_choice or not all(map(ROW_NUMBER.fullmatch, map(str, obs.index))):
        return source
    choices = (*(pd.Index(obs[key]) for key in keys), field_ids(obs), obs.index)
    ids = next((one for one in choices if one is not None and one.is_unique), obs.index)
    texts = pd.Index([str(one).removesuffix(".0") for one in ids.tolist()], dtype=object)
    if ids.hasnans or texts.equals(obs.index):
        return source
    obs = obs.assign(**{ROW_NAME: obs.index.to_numpy()}).set_axis(texts)
    return replace(source, obs=obs, has_cell_ids=True)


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
    note = f"Left out cell 0 of {counted(len(obs) - len(kept), 'field')}: the counts outside cells."
    return replace(source, obs=obs).noted(note).only(kept)
