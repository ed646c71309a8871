"""Where the cells lie, and on which section."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.files.tables import parse_number
from panelsmith.genes.names import squeezed
from panelsmith.io.dataset import Dataset
from panelsmith.io.matrix import spread_rows

OBSM_KEYS = (
    "global",
    "spatial_global",
    "spatial_fov",
    "spatial",
    "X_spatial",
    "X_spatial_coords",
    "xy",
)
# Headings without their punctuation, with a star for x or y, the best first. CosMx's local
# positions come last, since they start anew in each field.
GLOBAL_COLUMNS = ("center*globalpx", "*slidemm", "*globalpx", "global*", "*global")
CENTRE_COLUMNS = ("*centroid", "centroid*", "center*", "centre*", "spatial*", "*location", "sdim*")
PLAIN_COLUMNS = ("*", "centroid*um", "*um", "*px", "*coord", "coord*", "pos*", "*pos", "*position")
XY_COLUMNS = (*GLOBAL_COLUMNS, *CENTRE_COLUMNS, *PLAIN_COLUMNS, "cell*", "center*localpx")
SECTION = re.compile(r"(brain|tissue)?(section|slice)(id|name|label|number|index)?")
SAMPLE = re.compile(
    r"(sample|library|slide|run|batch|donor|patient|animal|mouse|embryo|tissue|region|dataset|fov)"
    r"(id|name)?|origident|bregma|image"
)
MOST_SECTIONS = 2_000
CELLS_JUDGED = 5_000
MIXED = 0.15  # Samples overlap past this share of their area, and of their cells' neighbours.


def position_columns(table: pd.DataFrame, forms: tuple[str, ...] = XY_COLUMNS) -> list[object]:
    """The headings of x and y, or none."""
    headings = {squeezed(str(heading)): heading for heading in table}
    for form in forms:
        pair = [form.replace("*", axis) for axis in "xy"]
        if set(pair) <= set(headings):
            return [headings[name] for name in pair]
    return []


def with_positions(source: Dataset, stated: np.ndarray | None = None) -> Dataset:
    """Set `xy` from the cell table, or from the array that the file has for it; and `sections`."""
    if source.xy is not None:
        return source
    obs, xy = source.obs, None
    fits = stated is not None and stated.shape[:-1] == (len(obs),)
    if fits and not position_columns(obs, GLOBAL_COLUMNS):
        xy = pd.DataFrame(stated).iloc[:, :2]
    elif columns := position_columns(obs):
        xy = obs[columns]
    if xy is None or xy.shape[1] != 2:
        return source
    numbers = np.column_stack([_numbers(xy.iloc[:, axis]) for axis in (0, 1)])
    numbers[~np.isfinite(numbers).all(axis=1)] = np.nan
    if np.isnan(numbers).all():
        return source
    return replace(source, xy=numbers, sections=_sections(obs, numbers))


def coincide(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two maps show one tissue: their cells lie far closer than after a small shift."""
    from scipy.spatial import KDTree

    few, many = sorted((xy[~np.isnan(xy[:, 0])] for xy in (first, second)), key=len)
    tree, some = KDTree(many, balanced_tree=False), few[spread_rows(len(few))]
    shift = np.median(tree.query(many[spread_rows(len(many))], k=2)[0][:, 1]) * np.array([2.5, 1.3])
    return bool(np.median(tree.query(some)[0]) < np.median(tree.query(some + shift)[0]) / 2)


def _number(cell: object) -> float:
    """A position in any notation. A lone comma is a decimal comma."""
    try:
        return parse_number(re.sub(r"^([^.,]*),(?=[^.,]*$)", r"\1.", str(cell)))
    except PanelsmithError:
        return np.nan


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    numbers[np.isnan(numbers)] = [_number(cell) for cell in column[np.isnan(numbers)]]
    return numbers


def _sections(obs: pd.DataFrame, xy: np.ndarray) -> np.ndarray | None:
    """By a column of sections, and by each column of samples whose cells lie on one another."""
    columns = [(squeezed(str(heading)), column) for heading, column in obs.items()]
    columns = [pair for rule in (SECTION, SAMPLE) for pair in columns if rule.fullmatch(pair[0])]
    placed = ~np.isnan(xy[:, 0])
    groups, parts = np.zeros(len(obs), dtype=np.int64), []
    for heading, column in columns:
        codes, names = pd.factorize(column, use_na_sentinel=False)
        if heading == "region" and not all(re.search(r"\d", str(name)) for name in names):
            continue  # Parts of the anatomy, and not the instrument's region_0 and region_1.
        finer, found = pd.factorize(groups * len(names) + codes)
        if not groups.max() + 1 < len(found) <= MOST_SECTIONS:
            continue
        if SECTION.fullmatch(heading) or _overlap(xy[placed], finer[placed], groups[placed]):
            groups = finer
            parts.append(np.array([str(name) for name in names], dtype=object)[codes])
    return reduce(lambda first, second: first + " / " + second, parts) if parts else None


def _overlap(xy: np.ndarray, parts: np.ndarray, groups: np.ndarray) -> bool:
    """Whether parts of one group lie on one another. Fields and tissue layers only touch."""
    by_part = pd.DataFrame(xy).groupby(parts)
    low, high = (by_part.quantile(share).to_numpy() for share in (0.02, 0.98))
    group = pd.Series(groups).groupby(parts).first().to_numpy()
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    shared = sides.clip(0).prod(axis=2) * (group[:, None] == group)
    own = shared.diagonal()
    if shared.sum() - own.sum() <= MIXED * own.sum():
        return False
    from scipy.spatial import KDTree

    apart = np.column_stack([xy, groups * (2 * np.ptp(xy) + 1)])
    some = apart[:: max(1, len(xy) // CELLS_JUDGED)]
    nearest = KDTree(apart, balanced_tree=False).query(some, k=2)[1]
    return bool(np.mean(parts[nearest[:, 0]] != parts[nearest[:, 1]]) > MIXED)
