"""What a crowding budget costs, and whether selecting for detection efficiency helps.

    python benchmarks/fish_selection.py [FILE.h5ad ...]

The two samples are always used. Further files need counts and a `cell_type` column. Types under 50
cells are left out. Panels are chosen on 70% of the cells and scored on the rest, in five splits, by
the macro F1 of a logistic regression. No other FISH rule is applied.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedShuffleSplit

import panelsmith as ps
from panelsmith.evaluation.classify import amounts, as_measured
from panelsmith.install import sample_path

SPLITS, SMALLEST_TYPE = 5, 50
CROWDED_GENES = 50
EFFICIENCY, THINNED_SIZES, THINNINGS = 0.2, (10, 25, 50), 3


def load(path: Path, label: str = "cell_type") -> ps.Reference:
    data = ad.read_h5ad(path)
    labels = data.obs[label].astype(str)
    kept = (labels.map(labels.value_counts()) >= SMALLEST_TYPE) & (labels != "(none)")
    return ps.load_reference(data[kept.to_numpy()].copy(), label)


def training_parts(
    whole: ps.Reference, count: int, share: float
) -> Iterator[tuple[ps.Reference, np.ndarray]]:
    """References of a share of each type's cells, with their masks."""
    codes = whole.sample.codes
    splitter = StratifiedShuffleSplit(count, train_size=share, random_state=0)
    for rows, _ in splitter.split(codes, codes):
        train = np.isin(np.arange(len(codes)), rows)
        yield whole.with_cells(whole.sample.take(train)), train


def held_out_f1(values: np.ndarray, codes: np.ndarray, train: np.ndarray) -> float:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(max_iter=300).fit(values[train], codes[train])
    return float(f1_score(codes[~train], model.predict(values[~train]), average="macro"))


def chosen(
    part: ps.Reference, m: int, max_load: float | None = None, efficiency: float = 1
) -> np.ndarray:
    """The columns of a panel under these limits alone."""
    fish = ps.Fish(
        max_load=max_load,
        platform="other",
        min_counts=None,
        max_counts=None,
        families=(),
        efficiency=efficiency,
    )
    return part.genes.positions(ps.select_panel(part, m=m, assay=fish).genes)


def crowding(whole: ps.Reference, part: ps.Reference, train: np.ndarray) -> dict[str, float]:
    free = chosen(part, CROWDED_GENES)
    half = part.summary.per_10k[:, free].sum(axis=1).max() / 2
    panels = {"no budget": free, "half the load": chosen(part, CROWDED_GENES, max_load=half)}
    cells = whole.sample
    return {name: held_out_f1(cells.values(p), cells.codes, train) for name, p in panels.items()}


def thinning(whole: ps.Reference, part: ps.Reference, train: np.ndarray) -> dict[str, float]:
    """Both panels are scored on the same thinned cells, from their own counts alone."""
    cells, rng, scores = whole.sample, np.random.default_rng(0), {}
    for m in THINNED_SIZES:
        panels = [chosen(part, m, efficiency=share) for share in (1, EFFICIENCY)]
        columns = np.union1d(*panels)
        counts = amounts(cells, columns).astype(int)
        draws = [rng.binomial(counts, EFFICIENCY) for _ in range(THINNINGS)]
        for name, panel in zip(("plain", "for 0.2"), panels, strict=True):
            seen = [as_measured(x[:, np.isin(columns, panel)], cells.transform) for x in draws]
            scores[f"{m} {name}"] = float(
                np.mean([held_out_f1(x, cells.codes, train) for x in seen])
            )
    return scores


def main() -> None:
    paths = [sample_path("pbmc3k"), sample_path("baron_pancreas_h1"), *map(Path, sys.argv[1:])]
    rows: dict[str, dict[tuple[str, int], dict[str, float]]] = {"crowding": {}, "thinning": {}}
    for path in paths:
        whole = load(path)
        for split, (part, train) in enumerate(training_parts(whole, SPLITS, 0.7)):
            for test in (crowding, thinning):
                rows[test.__name__][path.stem, split] = test(whole, part, train)
    for title, results in rows.items():
        table = pd.DataFrame(results).T.groupby(level=0, sort=False).mean()
        table.loc["mean"] = table.mean()
        print(f"Held-out macro F1: {title}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
