"""The file's own map of its cells, a UMAP or a t-SNE, which is kept in two columns of `obs`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError

EMBEDDINGS = {"UMAP": "umap", "t-SNE": "t.?sne"}


def with_embedding(
    obs: pd.DataFrame, keys: Iterable[str], read: Callable[[str], Any]
) -> pd.DataFrame:
    """Add the best map among a file's reductions. One that cannot be read costs only a picture."""
    keys = sorted(keys, key=len)
    for kind, pattern in EMBEDDINGS.items():
        for key in (key for key in keys if re.search(pattern, key, re.IGNORECASE)):
            with suppress(PanelsmithError, ValueError, TypeError):
                points = np.asarray(read(key), dtype=np.float32)
                if points.ndim == 2 and points.shape[0] == len(obs) and points.shape[1] >= 2:
                    return obs.assign(**{f"{kind}_{axis + 1}": points[:, axis] for axis in (0, 1)})
    return obs


def embedding(obs: pd.DataFrame) -> tuple[str, np.ndarray] | None:
    """The kind of map in a table of cells, and its points. A cell without one has NaN."""
    for kind, pattern in EMBEDDINGS.items():
        axes = [
            [name for name in obs if re.fullmatch(f"_?(x_)?{pattern}.?[{axis}]", str(name), re.I)]
            for axis in ("1x", "2y")
        ]
        if all(axes):
            points = obs[[axes[0][-1], axes[1][-1]]].apply(pd.to_numeric, errors="coerce")
            return kind, points.to_numpy(dtype=float, na_value=np.nan)
    return None
