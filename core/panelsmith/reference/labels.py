"""Find the column that names each cell's type, and read it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import chain

import numpy as np
import pandas as pd
from natsort import natsorted

from panelsmith.errors import PanelsmithError, name_some

MOST_TYPES = 1_000
MINUS_ONE = frozenset({"-1", "-1.0"})  # What clustering tools call the cells that fit no cluster.
NO_LABEL = frozenset(
    {"", "-", "?", "nan", "na", "n/a", "<na>", "#n/a", "null", "none", "(none)"}
    | {"unknown", "unlabeled", "unlabelled", "unassigned", "unannotated", "unclassified"}
)
LABEL_NAMES = (
    r"^cell.?types?$",
    r"cell.?type|cell.?class|cell.?label",
    r"annot|(^|[._ ])type$",
    r"subclass",
    r"label|^class(.?name)?$|cluster.?name|population|gating|^gate$|^active.?ident|^idents?$",
    r"class|supertype",
    r"cluster|leiden|louvain|_res\.|flowsom|phenograph|kmeans",
)
NOT_LABEL_NAMES = (
    r"ontology|_id$|batch|donor|sample|patient|orig\.ident|sex|phase|library|^n_?[cfg]"
    r"|reference|tissue|suspension|assay|condition|treatment|^stim|disease|study|data.?set|platform"
    r"|individual|subject|replicate|section|^fov$|counts?$|^total|^n_?umi|area|^age$|^image$"
    r"|region|anatom|parcellation|genotype|specimen|matrix|colou?r$|order$|accession|outlier"
)
# CS20230722_CLAS_01, CL:0000084 or #1f77b4, which stand beside the names that people read.
CODE = re.compile(r"[A-Z]{2,3}[:_]?\d{7,}\S*|#[0-9a-fA-F]{6}")


def read_labels(obs: pd.DataFrame, column: str, keep_minus_one: bool = False) -> pd.Categorical:
    """A column as text in natural order, with unlabelled cells missing."""
    if column not in obs.columns:
        near = get_close_matches(str(column), [str(name) for name in obs.columns], n=3)
        choices = name_some(near or label_columns(obs))
        advice = f"Try {choices}." if choices else "This file has no labels yet; add a label file."
        raise PanelsmithError(f"There is no column '{column}' among the cell annotations. {advice}")
    codes, values = pd.factorize(obs[column])
    names = [_as_text(value) for value in values]
    blank = NO_LABEL if keep_minus_one else NO_LABEL | MINUS_ONE
    types = pd.Index(natsorted({name for name in names if name.casefold() not in blank}))
    lookup = np.append(types.get_indexer(names), -1)
    return pd.Categorical.from_codes(lookup[codes], types)


def _as_text(value: object) -> str:
    # A numeric column with gaps is stored as floats; cluster 3 must not become "3.0".
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value).strip()


def label_columns(obs: pd.DataFrame) -> list[str]:
    """The columns that could name cell types, the most likely first."""

    def doubt(name: str) -> tuple[bool, int, bool]:
        unlikely = bool(re.search(NOT_LABEL_NAMES, str(name), re.IGNORECASE))
        is_code = bool(CODE.fullmatch(str(obs[name].dropna().iloc[0])))
        return unlikely or is_code, _name_rank(name, obs), pd.api.types.is_numeric_dtype(obs[name])

    return sorted((name for name in obs.columns if _groups_cells(obs[name])), key=doubt)


def _groups_cells(column: pd.Series) -> bool:
    return not _is_measured(column) and 2 <= column.nunique() <= min(MOST_TYPES, len(column) // 2)


def _is_measured(column: pd.Series) -> bool:
    return pd.api.types.is_float_dtype(column) and bool((column.dropna() % 1 != 0).any())


def propose_label(obs: pd.DataFrame, preferred: Sequence[str] = ()) -> str | None:
    """The column most likely to hold cell types, one of the `preferred` if any will do.

    Donors, conditions and measurements sort cells into groups too, but are never taken for types.
    """
    plausible = (name for name in label_columns(obs) if _is_plausible(name, obs))
    return next(chain(label_columns(obs[list(preferred)]), plausible), None)


def too_fine_columns(obs: pd.DataFrame) -> dict[str, int]:
    """Columns that are named like labels but have too many types to be proposed, and how many."""
    named = [name for name in obs if _name_rank(name, obs) < len(LABEL_NAMES)]
    worded = [name for name in named if _is_plausible(name, obs) and not _is_measured(obs[name])]
    types = {name: obs[name].nunique() for name in worded}
    return {name: n for name, n in types.items() if min(MOST_TYPES, len(obs) // 2) < n < len(obs)}


def _is_plausible(name: str, obs: pd.DataFrame) -> bool:
    if (rank := _name_rank(name, obs)) < len(LABEL_NAMES):
        return rank < 2 or not re.search(NOT_LABEL_NAMES, str(name).removesuffix("_id"), re.I)
    unlikely = re.search(NOT_LABEL_NAMES, str(name), re.IGNORECASE)
    return not unlikely and not pd.api.types.is_numeric_dtype(obs[name])


def _name_rank(name: str, obs: pd.DataFrame) -> int:
    """The first of `LABEL_NAMES` that a column's name fits; their number if it fits none.

    Allen's tables end most headings with _label, which then says nothing.
    """
    suffixed = sum(str(column).endswith("_label") for column in obs.columns) > 2
    stem = str(name).removesuffix("_label") if suffixed else str(name)
    fits = [bool(re.search(pattern, stem, re.IGNORECASE)) for pattern in LABEL_NAMES]
    return [*fits, True].index(True)
